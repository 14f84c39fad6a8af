//! What holds for every model.

use crate::random_models::{config, scenario};
use crate::support::*;
use proptest::prelude::*;
use slackline::engine::Time;
use slackline::model::Warmup;
use slackline::plan::plan;
use slackline::sim::{Options, Outcome, Simulator, Tally};

fn tally(text: &str) -> Tally {
    let experiment = &load(text).points[0].experiment;
    let policy = plan(&experiment.model, &experiment.policies[0], 1).unwrap().policy;
    let options = Options {
        warmup: if let Warmup::Fixed(warmup) = experiment.warmup { warmup } else { Time::ZERO },
        horizon: experiment.horizon,
        sustain_load: experiment.sustains_load(),
        ..Options::default()
    };
    Simulator::new(&experiment.model, &policy, options).unwrap().run(experiment.seed, 0).unwrap()
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn every_instance_ends_in_one_way(text in scenario(true), horizon in prop::option::of(7..40)) {
        let cut = horizon.map(|horizon| format!("horizon = {horizon}\n")).unwrap_or_default();
        let text = cut + &text.replace('@', "s");
        let (scenario, tally) = (load(&text), tally(&text));
        for (workflow, counted) in scenario.points[0].experiment.model.workflows.iter().zip(&tally.workflows) {
            let (arrived, on_time) = (counted.arrived(), counted.count(Outcome::OnTime));
            prop_assert_eq!(counted.latency.count(), on_time + counted.count(Outcome::Late));
            prop_assert_eq!(counted.steps.iter().map(|step| step.misses).sum::<u64>(), arrived - on_time);
            if horizon.is_none() {
                prop_assert_eq!(counted.count(Outcome::Unfinished), 0);
                prop_assert!(workflow.arrivals.is_finite() || Some(arrived) == workflow.instances);
            }
        }
        for (pool, counted) in scenario.points[0].experiment.model.pools.iter().zip(&tally.pools) {
            prop_assert!(counted.calls.work <= counted.window * u128::from(pool.servers));
        }
    }

    #[test]
    fn scaling_every_time_scales_latencies_and_changes_no_count(text in scenario(false)) {
        let [short, long] = ["ms", "s"].map(|unit| tally(&text.replace('@', unit)));
        for (short, long) in short.workflows.iter().zip(&long.workflows) {
            prop_assert_eq!(short.outcomes, long.outcomes);
            prop_assert_eq!(short.latency.max().map(|max| max * 1000), long.latency.max());
            for (short, long) in short.steps.iter().zip(&long.steps) {
                prop_assert_eq!((short.replies, short.latency * 1000), (long.replies, long.latency));
            }
        }
    }

    #[test]
    fn a_policy_differs_from_itself_by_exactly_zero(text in scenario(true)) {
        let text = text.replace('@', "s");
        let twin = text.lines().last().unwrap().replace("policies.p", "policies.twin");
        let result = compare(&load(&format!("{text}\n{twin}")));
        prop_assert!(!result.differences.is_empty());
        for difference in result.differences {
            prop_assert_eq!((difference.row.estimate.value, difference.row.estimate.margin().unwrap_or(0.0)), (0.0, 0.0));
        }
    }
}

#[test]
fn littles_law_holds_for_a_pool() {
    let result = run(
        "pools.p.servers = 2
         services = { a = { time = { uniform = [0, 2] }, pool = 'p' }, b = { time = 0.5, pool = 'p' } }
         workflows.w = { flow = ['a', 'b'], arrivals = { poisson = 1 }, instances = 100_000 }",
    );
    agrees(
        result.figure("pool:p", "queue_length_mean"),
        2.0 * result.figure("pool:p", "wait_mean").value,
    );
    agrees(result.figure("pool:p", "utilization"), 0.75);
}

#[test]
fn a_hedge_leaves_arrivals_and_first_draws_as_they_were() {
    let text = |services: &str| {
        format!(
            "services = {{ other.time.exponential.mean = 1, s.time.exponential.mean = 1 }}
             activities.a.services = {services}
             workflows.w = {{ flow = 'a', arrivals = {{ poisson = 1 }}, instances = 1000 }}
             policies.p.invoke = 'parallel'"
        )
    };
    let (plain, hedged) = (instances(&text("['s']")), instances(&text("['other', 's']")));
    assert!(
        plain
            .iter()
            .zip(&hedged)
            .all(|(plain, hedged)| plain.arrival == hedged.arrival && plain.end >= hedged.end)
    );
    let same = plain.iter().zip(&hedged).filter(|(plain, hedged)| plain.end == hedged.end).count();
    assert!((same as f64 - 500.0).abs() < 4.0 * 250f64.sqrt(), "{same}");
}

/// The larger of two independent exponential times has mean 1.5; of two equal ones, 1.
#[test]
fn identical_stations_are_uncorrelated_at_seed_zero_too() {
    let result = run("seed = 0
         services = { a.time.exponential.mean = 1, b.time.exponential.mean = 1 }
         workflows.w = { flow = { and = ['a', 'b'] }, instances = 100_000 }");
    agrees(result.of("latency_mean"), 1.5);
}
