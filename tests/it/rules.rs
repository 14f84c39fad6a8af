//! Each rule holds in one way, whatever other rules stand beside it.

use crate::support::*;
use slackline::model::Model;
use slackline::policy::{Job, Policy, PoolView};
use slackline::stats::Verdict;
use slackline::study::{self, PolicyResult, Settings};
use std::sync::Arc;

/// The results of a scenario under a `policy`, which must be the same with a time-out that never fires.
fn with_and_without_a_timeout(model: &str, policy: &str) -> PolicyResult {
    let text = format!(
        "{model}\npolicies.p = {{ {policy} }}\npolicies.q = {{ timeout = '1000h', {policy} }}"
    );
    let [plain, timed] = <[_; 2]>::try_from(compare(&load(&text)).policies).ok().unwrap();
    for metric in
        ["on_time", "late", "escalated", "rejected", "failed", "calls_mean", "latency_mean"]
    {
        let [plain, timed] =
            [&plain, &timed].map(|own| own.get("workflow:w", metric).map(|own| own.value));
        assert_eq!(plain, timed, "{metric}");
    }
    plain
}

/// The first service is busy two thirds of the time, by Erlang's loss formula.
#[test]
fn a_rejection_is_told_so_the_next_call_leaves_at_once() {
    let result = with_and_without_a_timeout(
        "warmup = 0
         services = { a = { time = 1, servers = 1, waiting_room = 0 }, b.time = 0.1 }
         activities.x.services = ['a', 'b']
         workflows.w = { flow = 'x', arrivals.poisson = 2, instances = 5000, deadline = 2 }",
        "invoke.schedule = [0, 5]",
    );
    assert_eq!(result.of("on_time_rate").value, 1.0);
    agrees(result.of("calls_mean"), 1.0 + 2.0 / 3.0);
}

#[test]
fn calls_with_one_offset_leave_together_even_if_the_first_takes_no_time() {
    let result = with_and_without_a_timeout(
        "services = { a.time = 0, b.time = 1 }
         activities.x.services = ['a', 'b']
         workflows.w = { flow = 'x', instances = 10 }",
        "invoke = 'parallel'",
    );
    assert_eq!(result.of("calls_mean").value, 2.0);
}

#[test]
fn a_stable_system_with_much_in_flight_is_not_cut() {
    for servers in ["", ", servers = 400_000"] {
        let result = with_and_without_a_timeout(
            &format!(
                "replications = 1
                 services.a = {{ time = 30{servers} }}
                 workflows.w = {{ flow = 'a', arrivals.poisson = 10_000, instances = 320_000, deadline = 31 }}"
            ),
            "losers = 'run'",
        );
        assert!(result.of("on_time_rate").value == 1.0 && !result.overflowed);
    }
}

/// The third instance's turn comes at 4, after its deadline.
#[test]
fn a_call_that_is_dropped_at_its_start_is_not_waited_for() {
    let model = "services.a = { time = 2, servers = 1 }
         workflows.w = { flow = 'a', arrivals.at = [0, 0, 0], deadline = 3 }";
    let policy = "deadlines = 'ud', escalate = 'start'";
    assert_eq!(with_and_without_a_timeout(model, policy).of("escalated").value, 1.0);
    assert_eq!(
        ends(&format!("{model}\npolicies.p = {{ {policy}, timeout = 50 }}")),
        [2.0, 4.0, 4.0]
    );
}

#[test]
fn an_expired_call_is_a_rejection_like_any_other() {
    let model = "services.a = { time = 2, servers = 1 }
         workflows.w = { flow = 'a', arrivals.at = [0, 0, 0], deadline = 3 }";
    for (policy, rejections) in
        [("admission = 'expired'", 1.0), ("admission = 'expired', retry = 3", 4.0)]
    {
        let result = with_and_without_a_timeout(model, policy);
        assert_eq!(result.of("rejected").value, 1.0);
        assert_eq!(result.figure("pool:a", "rejected").value, rejections);
        assert_eq!(result.figure("service:a", "calls").value, 2.0 + rejections);
        // The two that were served waited 0 and 2.
        assert_eq!(result.figure("pool:a", "wait_mean").value, 1.0);
    }
}

#[test]
fn a_visit_of_hundreds_of_calls_ends() {
    let result = run(&format!(
        "services.a = {{ time = 1, failure = 1, error = 0.5 }}
         activities.x.services = {:?}
         workflows.w = {{ flow = 'x', arrivals.poisson = 1, instances = 100 }}
         policies.p = {{ invoke = 'parallel', timeout = 5 }}",
        ["a"; 300]
    ));
    assert_eq!([result.of("arrived").value, result.of("failed").value], [100.0, 100.0]);
}

#[test]
fn a_cold_call_is_scaled_as_a_warm_one_is() {
    for sandbox in ["cold_time = 1", ""] {
        let text = format!(
            "services.a = {{ time = 1, sandbox = {{ {sandbox} }}, changes = [{{ at = 100, scale = 2 }}] }}
             activities.x = {{ services = ['a'], scale = 10 }}
             workflows.w = {{ flow = 'x', arrivals.at = [0, 100, 200] }}
             faults = [{{ slow = 'a', factor = 3, from = 150, to = 250 }}]"
        );
        assert_eq!(ends(&text), [10.0, 120.0, 260.0]);
    }
}

#[test]
fn a_stall_holds_a_call_without_work_whether_or_not_it_has_a_pool() {
    for servers in ["", ", servers = 5"] {
        let text = format!(
            "services.a = {{ time = 0{servers} }}
             workflows.w = {{ flow = 'a', arrivals.at = [0, 2, 9] }}
             faults = [{{ stall = 'a', from = 1, to = 5 }}]"
        );
        assert_eq!(ends(&text), [0.0, 5.0, 9.0]);
    }
}

/// Every call errs, so each token buys one retry.
#[test]
fn a_budget_belongs_to_a_caller_and_its_target_however_many_steps_call_it() {
    let any = "{ any = [{ p = 0.5, flow = 'a' }, { p = 0.5, flow = 'a' }, { p = 1, flow = 'd' }] }";
    let routes = "{ routes = { a = [{ p = 0.5, to = 'd' }, { p = 0.5, to = 'b' }], b = { flow = 'a', next = 'd' }, d = [] } }";
    for (flow, visits) in [(any, 100.0), (routes, 100.0), ("{ and = ['d', 'd'] }", 200.0)] {
        let result = run(&format!(
            "warmup = 0
             services = {{ a.time = 1, d = {{ time = 1, error = 1 }} }}
             workflows.w = {{ flow = {flow}, arrivals.every = 10, instances = 100 }}
             policies.p = {{ retry = 1, budget = {{ ratio = 0, burst = 10 }} }}"
        ));
        assert_eq!(result.figure("service:d", "calls").value, visits + 10.0, "{flow}");
    }
}

#[test]
fn a_budget_or_a_cap_that_is_never_reached_leaves_a_target_met() {
    let budget = "budget = { ratio = 0.1, burst = 1e6 }";
    for (servers, length, policy) in [
        (", servers = 1", "", budget.into()),
        (", servers = 1", "", format!("{budget}, retry = 2")),
        ("", ", instances = 400", "admission.in_flight = 1e6".into()),
    ] {
        let rate = if servers.is_empty() { 100.0 } else { 0.5 };
        let result = run(&format!(
            "services.s = {{ time.exponential.mean = 1{servers} }}
             workflows.w = {{ flow = 's', arrivals.poisson = {rate}, deadline = 10, target = 0.9{length} }}
             policies.p = {{ {policy} }}"
        ));
        assert_eq!(verdict(&result), Verdict::Met, "{policy}");
    }
}

const ONE_POOL: &str = "services.a = { time = 1, servers = 1 }
     workflows.w = { flow = 'a', arrivals.at = [0, 5] }";

#[test]
fn a_fifth_admission_rule_counts() {
    let five_rules = |_: &Model, policy: &mut Policy| {
        for admits in [true, true, true, true, false] {
            let rule = move |_: &Job, _: &dyn PoolView| admits;
            policy.pools[0].admission.push(Arc::new(move || Box::new(rule)));
        }
    };
    let settings = Settings { custom: &[("default", &five_rules)], ..Settings::default() };
    let result = study::compare(&load(ONE_POOL).points[0].experiment, settings).unwrap();
    assert_eq!(result.policies[0].of("rejected").value, 2.0);
}

#[test]
fn a_misspelt_policy_in_the_settings_is_an_error() {
    let experiment = &load(ONE_POOL).points[0].experiment;
    let custom = Settings { custom: &[("defualt", &|_, _| {})], ..Settings::default() };
    let only = Settings { only: &["defualt".into()], ..Settings::default() };
    for settings in [custom, only] {
        let error = study::compare(experiment, settings).err().unwrap();
        mentions(&error.to_string(), &["`defualt`", "`default`"]);
    }
}
