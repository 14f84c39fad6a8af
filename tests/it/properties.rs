//! What holds for every model.

use crate::random_models::{network, scenario};
use crate::support::*;
use proptest::prelude::*;
use slackline::engine::Time;
use slackline::model::{Warmup, limits};
use slackline::plan::plan;
use slackline::sim::{Options, Outcome, Simulator, Tally};

pub fn config(cases: u32) -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn tally(text: &str, run_ahead: bool) -> Tally {
    tally_with(text, run_ahead, 0)
}

fn tally_with(text: &str, run_ahead: bool, stretches: usize) -> Tally {
    let experiment = &load(text).points[0].experiment;
    let policy = plan(&experiment.model, &experiment.policies[0], 1).unwrap().policy;
    let warmup = if let Warmup::Fixed(warmup) = experiment.warmup { warmup } else { Time::ZERO };
    let options = Options {
        window: Some(Time(u64::MAX / 2)),
        warmup,
        horizon: experiment.horizon,
        sustain_load: experiment.sustains_load(),
        run_ahead,
        stretches,
    };
    Simulator::new(&experiment.model, &policy, options).unwrap().run(experiment.seed, 0).unwrap()
}

fn is_the_same_ahead(text: &str) -> bool {
    let [ahead, calendar] = [true, false].map(|ahead| tally(text, ahead));
    // Calls that run ahead are not in flight, so the limit on those may cut a run later, or never.
    ahead == calendar || calendar.overflowed
}

/// Running ahead changes which slots instances get, and so whose old timers they would meet.
#[test]
fn an_instance_is_not_escalated_in_the_turn_of_one_that_has_ended() {
    assert!(is_the_same_ahead(
        "seed = 168
         warmup = 6
         services.s0.time = 0
         services.s1 = { time = { samples = [0, 2] }, servers = 1, failure = 0 }
         services.s4 = { time = { samples = [1, 0] }, failure = 0 }
         activities.a0 = { services = ['s1'], compensation = 7, persistence = 0.0 }
         activities.a1 = { services = ['s0'], compensation = 7, persistence = 0.1 }
         workflows.w0 = { flow = { dag = { a = { flow = 's4' }, b = { flow = 'a0' }, c = { flow = 's0', after = ['a'] }, d = { flow = 's0', after = ['a', 'b'] } } }, arrivals = { closed = { clients = 3, think = 1 } }, instances = 13, deadline = 7 }
         workflows.w1 = { flow = { xor = [{ p = 0.3, flow = 's0' }, { p = 0.7, flow = { loop = { flow = 's4', repeat = 0.4 } } }] }, arrivals = { every = 2 }, instances = 1, deadline = 2 }
         policies.p = { activities.a0.invoke.schedule = [0], invoke = 'first', losers = 'run', deadlines = { given = { a0 = 2, a1 = 4 } }, slack = 'none' }"
    ));
}

#[test]
fn instances_that_wait_for_a_turn_are_unfinished_when_the_run_is_cut() {
    let tally = tally(
        "warmup = 0
         services.s = { time = 1, servers = 1 }
         workflows.w = { flow = ['s', 's'], arrivals = { every = '1us' }, instances = 900_000 }",
        true,
    );
    assert!(tally.overflowed);
    assert_eq!(tally.workflows[0].count(Outcome::Unfinished), limits::IN_FLIGHT as u64 + 1);
}

proptest! {
    #![proptest_config(config(1500))]

    #[test]
    fn running_ahead_changes_nothing(text in scenario(true)) {
        prop_assert!(is_the_same_ahead(&text.replace('@', "s")));
    }

    #[test]
    fn taking_turns_and_settling_deadlines_ahead_change_nothing(text in network()) {
        prop_assert!(is_the_same_ahead(&text));
    }

    /// Keeping stretches puts a station, which can run any discipline, in place of each plain pool.
    #[test]
    fn a_station_serves_in_order_of_arrival_as_a_plain_pool_does(text in scenario(true)) {
        let text = text.replace('@', "s");
        let (plain, station) = (tally(&text, true), tally_with(&text, true, 5));
        let same = plain.workflows == station.workflows && plain.pools == station.pools;
        prop_assert!(same || station.overflowed);
    }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn every_instance_ends_in_one_way(text in scenario(true), horizon in prop::option::of(7..40)) {
        let cut = horizon.map(|horizon| format!("horizon = {horizon}\n")).unwrap_or_default();
        let text = cut + &text.replace('@', "s");
        let (scenario, tally) = (load(&text), tally(&text, true));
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
        let [short, long] = ["ms", "s"].map(|unit| tally(&text.replace('@', unit), true));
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
