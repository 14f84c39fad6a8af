//! Intervals, warm-up, verdicts and instability.

use crate::support::*;
use slackline::stats::Verdict;
use slackline::study::{Cover, PolicyResult};

fn mm1(rate: f64, head: &str, workflow: &str) -> String {
    format!(
        "{head}
         services.s = {{ time = {{ exponential = {{ mean = 1 }} }}, servers = 1 }}
         workflows.w = {{ flow = 's', arrivals = {{ poisson = {rate} }}, {workflow} }}"
    )
}

#[test]
fn about_95_in_100_intervals_cover_the_truth() {
    let results: Vec<PolicyResult> = (0..200)
        .map(|seed| run(&mm1(0.9, &format!("seed = {seed}"), "instances = 20_000, deadline = 30")))
        .collect();
    for (metric, truth) in [("latency_mean", 10.0), ("miss_rate", (-3f64).exp())] {
        let intervals = results.iter().map(|result| result.of(metric).interval.unwrap());
        let covered =
            intervals.filter(|interval| (interval.low..=interval.high).contains(&truth)).count();
        // Three standard deviations below 190, and not all.
        assert!((181..200).contains(&covered), "{metric}: {covered}");
    }
}

#[test]
fn the_warm_up_removes_the_bias_of_an_empty_start() {
    let mean = |warmup: &str| {
        run(&mm1(0.9, &format!("replications = 4000\nwarmup = {warmup}"), "instances = 200"))
            .of("latency_mean")
    };
    agrees(mean("'auto'"), 10.0);
    assert!(mean("0").interval.unwrap().high < 8.0);
}

#[test]
fn an_overloaded_pool_is_unstable_and_has_no_steady_mean() {
    for rate in [1.0, 1.1] {
        let result = run(&mm1(rate, "", "instances = 5000, deadline = 1e6, target = 0.5"));
        assert_eq!(result.unstable, ["s"]);
        assert_eq!(
            (result.get("workflow:w", "latency_mean"), result.figure("pool:s", "unstable").value),
            (None, 1.0)
        );
        assert_eq!(result.judgements[0].verdict, Verdict::Missed);
    }
    assert!(run(&mm1(0.99, "", "instances = 5000")).unstable.is_empty());
}

#[test]
fn a_pool_behind_an_unstable_one_is_not_blamed() {
    let result = run(
        "services = { a = { time = { exponential = { mean = 1 } }, servers = 1 }, b = { time = { exponential = { mean = 0.8 } }, servers = 1 } }
         workflows.w = { flow = ['a', 'b'], arrivals = { poisson = 1.5 } }",
    );
    assert_eq!(result.unstable, ["a"]);
}

#[test]
fn hedges_that_overload_a_pool_are_found_out() {
    let result = compare(&load(
        "services.s = { time = { exponential = { mean = 1 } }, servers = 1 }
         activities.a.services = ['s', 's']
         workflows.w = { flow = 'a', arrivals = { poisson = 0.75 } }
         policies.run.invoke.schedule = [0, 0.5]
         policies.abort = { invoke = { schedule = [0, 0.5] }, losers = 'abort' }",
    ));
    assert_eq!(
        result.policies.iter().map(|policy| policy.unstable.len()).collect::<Vec<_>>(),
        [1, 0]
    );
}

#[test]
fn no_miss_shows_three_nines_only_from_2995_instances() {
    let verdict = |instances: u32| {
        let text = format!(
            "replications = 1\nservices.s.time = 1\nworkflows.w = {{ flow = 's', instances = {instances}, deadline = 2, target = '99.9%' }}"
        );
        run(&text).judgements[0].verdict
    };
    assert_eq!([2994, 2995].map(verdict), [Verdict::Undecided, Verdict::Met]);
}

#[test]
fn one_replication_of_a_queue_decides_nothing() {
    let result = run(&mm1(0.5, "replications = 1", "deadline = 100, target = 0.5"));
    assert_eq!(
        (result.judgements[0].verdict, result.judgements[0].covers),
        (Verdict::Undecided, Cover::OneReplication)
    );
    assert_eq!(result.of("on_time_rate").interval, None);
}

#[test]
fn pairing_makes_a_difference_surer_than_either_figure() {
    let result = compare(&load(
        "services.s.time.exponential.mean = 1
         activities.a.services = ['s', 's']
         workflows.w = { flow = 'a', instances = 200_000 }
         policies = { plain = {}, hedged.invoke.schedule = [0, 4] }",
    ));
    let difference = result
        .differences
        .iter()
        .find(|difference| difference.row.metric == "latency_mean")
        .unwrap()
        .row
        .estimate;
    assert!((difference.value + (-4f64).exp() / 2.0).abs() < 2.2 * difference.margin().unwrap());
    assert!(
        difference.margin().unwrap()
            < result.policies[0].of("latency_mean").margin().unwrap() / 2.0
    );
}
