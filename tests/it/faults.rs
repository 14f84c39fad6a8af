//! Runs that cover their faults, and verdicts on recovery.

use crate::support::*;
use slackline::stats::Verdict;
use slackline::study::{Doubt, PolicyResult};

/// At load 0.6, the backlog of a stall of 40 s takes 60 s to clear.
fn stalled(workflow: &str) -> String {
    format!(
        "services.s = {{ time.exponential.mean = '10ms', servers = 1 }}
         workflows.w = {{ flow = 's', arrivals.poisson = 60, deadline = 0.5, target = 0.99, {workflow} }}
         faults = [{{ stall = 's', from = 900, to = 940 }}]"
    )
}

fn recovery(result: &PolicyResult) -> Verdict {
    result.over_time[0].recovery.unwrap().verdict
}

#[test]
fn a_default_run_covers_a_late_fault_and_leaves_the_share_to_the_users_length() {
    let result = run(&stalled("start = 0"));
    assert_eq!(
        (verdict(&result), reason(&result)),
        (Verdict::Undecided, Some(&Doubt::NeedsLength))
    );
    assert!(result.of("latency_max").value > 39.0 && recovery(&result) == Verdict::Met);
    // About 99 s of arrivals are late.
    let verdicts =
        [5_000, 20_000].map(|seconds| verdict(&run(&stalled(&format!("duration = {seconds}")))));
    assert_eq!(verdicts, [Verdict::Missed, Verdict::Met]);
}

#[test]
fn recover_within_excuses_the_fault_if_the_workflow_is_back_by_then() {
    let result = run(&stalled("recover_within = 90"));
    assert!(verdict(&result) == Verdict::Met && result.of("on_time_rate").value > 0.9999);
    agrees(result.of("fault_misses"), 60.0 * 99.0);
    assert!((result.of("recovery_time").value - 61.0).abs() < 5.0);
    // The few misses past the allowance vanish in a long run, and it is missed all the same.
    let late = run(&stalled("recover_within = 50, duration = 10_000"));
    assert!(late.of("on_time_rate").value > 0.995);
    assert!(
        verdict(&late) == Verdict::Missed && matches!(reason(&late), Some(Doubt::RecoversLate(_)))
    );
    assert_ne!(verdict(&run(&stalled("recover_within = 61"))), Verdict::Met);
}

#[test]
fn the_instances_of_an_outage_are_counted_beside_the_share() {
    // Arrivals at 10 to 19 are late. Those at 9 to 22 could have been, and are not judged.
    let result = run("services.s.time = 0.5
         workflows.w = { flow = 's', arrivals.every = 1, duration = 100, deadline = 1.25, target = 0.9, recover_within = 3 }
         faults = [{ stall = 's', from = 10, to = 20 }]");
    let figures = ["on_time_rate", "transient_on_time_rate", "fault_misses"]
        .map(|metric| result.of(metric).value);
    assert_eq!((figures, verdict(&result)), ([1.0, 0.9, 10.0], Verdict::Met));
}

#[test]
fn a_fault_past_a_fixed_end_is_an_error() {
    for text in [
        stalled("duration = 600"),
        stalled("instances = 1000"),
        format!("horizon = 900\n{}", stalled("start = 0")),
    ] {
        mentions(&refusal(&text), &["begins at 900 s", "the run is over"]);
    }
}

#[test]
fn a_change_that_comes_late_is_covered_too() {
    let result = run("services.s = { time = 0.1, changes = [{ at = '2h', scale = 30 }] }
         workflows.w = { flow = 's', arrivals.poisson = 5, deadline = 1, target = 0.99 }");
    assert!(result.of("late").value > 1_000.0 && verdict(&result) != Verdict::Met);
}

#[test]
fn nothing_has_recovered_while_a_rarely_used_pool_is_collapsed() {
    let text = |target: &str| {
        format!(
            "services = {{ cache.time = '2ms', db = {{ time.exponential.mean = '50ms', servers = 1 }} }}
             workflows.w = {{ flow.xor = [{{ p = 0.99, flow = 'cache' }}, {{ p = 0.01, flow = 'db' }}], arrivals.poisson = 800, duration = 200, deadline = 5{target} }}
             faults = [{{ stall = 'db', from = 30, to = 60 }}]
             policies.p = {{ timeout = 2, retry = 3 }}"
        )
    };
    for target in ["", ", target = 0.9"] {
        let result = run(&text(target));
        assert_eq!((recovery(&result), result.unstable.len()), (Verdict::Missed, 1));
    }
}

#[test]
fn recovery_is_judged_against_the_miss_budget() {
    // A change leaves 1% failing for good: within two points of before, and five times the budget.
    let result = run("services.s = { time = 0.1, changes = [{ at = 30, failure = 0.01 }] }
         workflows.w = { flow = 's', arrivals.poisson = 200, duration = 120, deadline = 1, target = 0.998 }
         faults = [{ stall = 's', from = 30, to = 35 }]");
    assert_eq!(recovery(&result), Verdict::Missed);
}

#[test]
fn a_relapse_after_the_allowed_time_is_missed() {
    // The calls that are slowed come to the queue a minute later, on top of the others.
    let result = run("services = { up.time = 2, s = { time.exponential.mean = '10ms', servers = 1 } }
         workflows.w = { flow = ['up', 's'], arrivals.poisson = 70, deadline = 3, target = 0.99, recover_within = 5 }
         faults = [{ slow = 'up', factor = 40, from = 500, to = 520 }]");
    assert!(
        verdict(&result) == Verdict::Missed
            && matches!(reason(&result), Some(Doubt::RecoversLate(_)))
    );
}

#[test]
fn a_run_that_ends_within_the_allowed_time_does_not_know() {
    let result = run(&stalled("recover_within = 90, duration = 970"));
    assert!(
        verdict(&result) == Verdict::Undecided
            && matches!(reason(&result), Some(Doubt::RecoveryUnknown(_)))
    );
}
