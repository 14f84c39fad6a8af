//! Checks on public data that is not part of the project. They run with
//! `SLACKLINE_DATA=FOLDER cargo test -- --ignored`; `docs/architecture.md` says what the folder holds.

use crate::support::*;
use slackline::internals::{Requests, Timeout, Trace, TraceSummary};
use slackline::study::{self, PointResult, Settings};
use std::path::PathBuf;

pub fn data(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SLACKLINE_DATA").expect("SLACKLINE_DATA names the data folder"))
        .join(name)
}

pub fn real_trace() -> String {
    format!("data.ws.path={}", data("wsdream/rtdata-300.txt.gz").display())
}

fn hedging(setting: &str) -> PointResult {
    let services = "activities.book.services=['ws/3525', 'ws/3375', 'ws/2925', 'ws/2055']";
    compare(&bundled(
        "hedging",
        &[&real_trace(), services, "workflows.trip.instances=5e6", setting],
    ))
}

fn has(result: &PointResult, policy: &str, figures: [f64; 3]) {
    for (metric, reference) in ["miss_rate", "calls_mean", "cost_mean"].into_iter().zip(figures) {
        agrees(result.policy(policy).unwrap().figure("workflow:trip", metric), reference);
    }
}

#[test]
#[ignore = "needs the real trace"]
fn hedging_on_complete_contexts_has_the_reference_values() {
    let result = hedging("data.ws.missing=drop");
    has(&result, "staggered", [0.05161, 1.37821, 39.078]);
    has(&result, "parallel", [0.04648, 4.0, 303.79]);
    has(&result, "single", [0.07033, 1.0, 1.0]);
    has(&result, "sequential", [0.10534, 1.32840, 43.828]);
    agrees(result.policy("sequential").unwrap().figure("workflow:trip", "failed"), 0.09749 * 5e6);
    assert_eq!(result.policies[0].judgements[0].covers, study::Cover::SameCallers(3313));
}

#[test]
#[ignore = "needs the real trace"]
fn hedging_on_independent_calls_has_the_reference_values() {
    let result = hedging("data.ws.sampling=independent");
    has(&result, "staggered", [0.000_190, 1.30758, 31.515]);
    has(&result, "parallel", [0.000_059, 4.0, 302.94]);
}

#[test]
#[ignore = "needs the real trace"]
fn hedging_with_gaps_filled_misses_about_four_in_a_hundred() {
    let miss = hedging("seed=1").policy("staggered").unwrap().figure("workflow:trip", "miss_rate");
    assert!((miss.value - 0.041).abs() < 0.001, "{miss:?}");
}

#[test]
#[ignore = "needs the real traces"]
fn both_layouts_load_whole() {
    let summary =
        |name| TraceSummary::new(&Trace::read(&data(name), None).unwrap(), Timeout::WSDREAM);
    let records = summary("wsdream/rtdata-300.txt.gz");
    assert_eq!(
        (records.records + records.unmeasured, records.unmeasured, records.timeouts),
        (2_023_996, 7_215, 204_319)
    );
    assert_eq!((records.users, records.services.len(), records.slices), (142, 300, 64));
    let matrix = summary("wsdream/rtMatrix-100x500.txt");
    assert_eq!(
        (matrix.users, matrix.services.len(), matrix.records + matrix.unmeasured),
        (100, 500, 50_000)
    );
    let official = summary("wsdream/rtdata_head_official.txt");
    assert_eq!(official.records + official.unmeasured, 1_000);
}

#[test]
#[ignore = "needs the real arrivals"]
fn dated_arrivals_load_whole() {
    let path = data("serverless/AzureLLMInferenceTrace_code.csv");
    assert_eq!(
        Requests::read(&path, &Default::default()).unwrap().list.len(),
        std::fs::read_to_string(&path).unwrap().lines().count() - 1
    );
}

#[test]
#[ignore = "needs the real trace"]
fn predictions_are_the_reference_values() {
    let services = "activities.book.services=['ws/3525', 'ws/3375', 'ws/2925', 'ws/2055']";
    let result =
        compare(&bundled("hedging", &[&real_trace(), services, "data.ws.sampling=independent"]));
    for (policy, miss, calls, cost) in
        [("staggered", 0.000_190, 1.30758, 31.515), ("parallel", 0.000_059, 4.0, 302.94)]
    {
        let predicted = result.policy(policy).unwrap().plan.workflows[0].prediction.unwrap();
        assert!((1.0 - predicted.on_time_rate.unwrap() - miss).abs() < 1e-6, "{predicted:?}");
        assert!(
            (predicted.calls - calls).abs() < 1e-5 && (predicted.cost / cost - 1.0).abs() < 5e-5,
            "{predicted:?}"
        );
    }
}

#[test]
#[ignore = "needs the real trace"]
fn annealing_is_nearly_as_good_as_brute_force_where_there_is_a_schedule() {
    let scenario = bundled("papers/bach-fig9", &[&real_trace(), "seed=7", "replications=20"]);
    let settings = Settings { plan_only: true, keep_replications: true, ..Settings::default() };
    let mut ratios = Vec::new();
    for point in study::sweep(&scenario.points, settings).unwrap() {
        let column = |policy, metric| {
            &point
                .policy(policy)
                .unwrap()
                .rows
                .iter()
                .find(|row| row.metric == metric)
                .unwrap()
                .replications
        };
        let pairs = column("brute force", "predicted_calls")
            .iter()
            .zip(column("fraction, temperature shift", "predicted_calls"));
        let feasible = pairs
            .zip(column("brute force", "infeasible_steps"))
            .filter(|(_, infeasible)| **infeasible == 0.0);
        ratios.extend(feasible.map(|((brute, annealed), _)| brute / annealed));
    }
    assert!(
        ratios.len() > 80 && ratios.iter().sum::<f64>() / ratios.len() as f64 >= 0.996,
        "{ratios:?}"
    );
    assert!(ratios.iter().all(|&ratio| ratio < 1.005), "{ratios:?}");
}
