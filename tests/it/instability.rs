//! Pools whose backlog grows without bound, at once or after a collapse.

use crate::support::*;
use slackline::stats::Verdict;
use slackline::study::{Doubt, PolicyResult};

const EXP: &str = "time.exponential.mean = 1";

fn mm1(rate: f64, service: &str, workflow: &str, rest: &str) -> String {
    format!(
        "services.s = {{ {EXP}, servers = 1{service} }}
         workflows.w = {{ flow = 's', arrivals.poisson = {rate}, {workflow} }}
         {rest}"
    )
}

#[test]
fn only_the_instances_that_wait_at_an_unstable_pool_are_late() {
    let text = "services = { main.time = 0.1, audit = { time = 1, servers = 1 } }
         workflows.w = { flow.xor = [{ p = 0.95, flow = 'main' }, { p = 0.05, flow = 'audit' }], arrivals.poisson = 25, deadline = '1h', target = 0.9 }";
    let result = run(text);
    agrees(result.of("miss_rate"), 0.05);
    assert_eq!((verdict(&result), &result.unstable[..]), (Verdict::Met, &["audit".into()][..]));
    // The audits leave at 1 a second, and not at the 1.25 at which they come.
    agrees(result.of("throughput"), 0.95 * 25.0 + 1.0);
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", text);
    assert_eq!(sandbox.status("run s.toml --no-charts --require").0, 1);
}

#[test]
fn an_urgent_class_does_well_at_a_pool_that_starves_another() {
    let result = run(&format!(
        "services.s = {{ {EXP}, servers = 1 }}
         workflows.w = {{ flow = 's', arrivals.poisson = 0.5, priority = 1, deadline = 2, target = 0.5 }}
         workflows.batch = {{ flow = 's', arrivals.poisson = 0.7, deadline = 1e6, target = 0.5 }}
         policies.p.discipline.priority.preempt = true"
    ));
    agrees(result.of("miss_rate"), (-1f64).exp());
    let verdicts: Vec<Verdict> = result.judgements.iter().map(|judged| judged.verdict).collect();
    assert_eq!(verdicts, [Verdict::Met, Verdict::Missed]);
}

#[test]
fn a_short_steady_overload_is_missed_and_told_how_to_be_a_burst() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", mm1(3.0, "", "duration = 30, deadline = 900, target = 0.9", ""));
    let out = sandbox.succeeds("run s.toml --no-charts");
    mentions(&out, &[" 0%", "missed", "rates = [{ duration = 30, rate = 3 }]"]);
    mentions(&sandbox.read("results/s/summary.csv"), &["transient_on_time_rate,1,"]);
    let burst = mm1(3.0, "", "deadline = 900, target = 0.9", "")
        .replace("poisson = 3", "rates = [{ duration = 30, rate = 3 }]");
    assert_eq!(verdict(&run(&burst)), Verdict::Met);
}

#[test]
fn the_work_of_errors_is_load() {
    let text = mm1(0.5, ", error = { chance = 0.1, after = 21 }", "instances = 2000", "");
    assert_eq!(run(&text).unstable, ["s"]);
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", text);
    mentions(&sandbox.succeeds("check s.toml"), &["1.5  overloaded"]);
}

#[test]
fn retries_and_aborted_hedges_are_stable_exactly_below_a_load_of_one() {
    let workflow = "deadline = 2000, target = 0.5, instances = 20_000";
    for seed in 0..4 {
        // A visit makes 1.39 calls. The time-out never fires, and leaves the formulas without an answer
        // for what follows it.
        let retried = |load: f64| {
            let policy = format!(
                "seed = {seed}\nservices.a.time = 1\npolicies.p = {{ retry = 2, activities.a.timeout = 5 }}"
            );
            let text = mm1(load / 1.39, ", error = 0.3", workflow, &policy);
            run(&format!(
                "activities.a.services = ['a']\n{}",
                text.replace("flow = 's'", "flow = ['a', 's']")
            ))
        };
        assert_eq!([0.96, 1.03].map(|load| retried(load).unstable.len()), [0, 1], "{seed}");
        let policy =
            format!("seed = {seed}\npolicies.p = {{ invoke.hedge.delay = 3, losers = 'abort' }}");
        let hedged = run(&mm1(0.96, "", workflow, &policy));
        assert!(hedged.unstable.is_empty() && hedged.metastable.is_empty(), "{seed}");
    }
}

#[test]
fn an_overload_that_a_distant_limit_holds_in_check_is_not_unstable() {
    let result = run(&mm1(
        1.5,
        "",
        "instances = 50_000",
        "policies.p = { timeout = 4000, losers = 'abort' }",
    ));
    assert!(result.unstable.is_empty());
    // The server is never idle, so it completes one call a second.
    assert!((result.of("throughput").value - 1.0).abs() < 0.01);
}

fn retrying(rate: f64, timeout: u32, service: &str, seed: u32) -> PolicyResult {
    let policy = format!("seed = {seed}\npolicies.p = {{ timeout = {timeout}, retry = 3 }}");
    run(&mm1(rate, service, "deadline = 200, target = 0.99, instances = 5000", &policy))
}

#[test]
fn a_collapse_that_a_short_run_would_not_see_is_never_met() {
    for seed in 0..3 {
        let result = retrying(0.5, 18, "", seed);
        assert_eq!((verdict(&result), &result.collapsed[..]), (Verdict::Missed, &["s".into()][..]));
    }
    // A waiting room bounds the backlog, and every call in it has timed out all the same.
    let bounded = retrying(0.5, 18, ", waiting_room = 300", 0);
    assert!(bounded.unstable.is_empty() && verdict(&bounded) != Verdict::Met);
    assert!(matches!(reason(&bounded), Some(Doubt::Collapses(_)) | None));
}

#[test]
fn a_remote_collapse_is_met_and_flagged() {
    let result = retrying(0.35, 80, "", 0);
    assert_eq!(verdict(&result), Verdict::Met);
    assert!(result.metastable[0].pool == "s" && result.metastable[0].tried > 5_000_000);
    assert_eq!(result.figure("pool:s", "metastable").value, 1.0);
    // With all its retries this load is 0.8, so there is no second state.
    assert!(retrying(0.2, 80, "", 0).metastable.is_empty());
}

#[test]
fn a_pool_that_one_of_its_own_rare_calls_would_tip_is_not_met() {
    let text = mm1(
        0.35,
        "",
        "deadline = 200, target = 0.99, instances = 5000",
        "policies.p = { timeout = 80, retry = 3 }",
    );
    let rare =
        "time.mixture = [{ p = 0.999999997, time.exponential.mean = 1 }, { p = 3e-9, time = 900 }]";
    assert_ne!(verdict(&run(&text.replace(EXP, rare))), Verdict::Met);
}

#[test]
fn clients_are_not_collapsed_by_all_beginning_at_once() {
    let result = run(&format!(
        "services.s = {{ {EXP}, servers = 1 }}
         workflows.w = {{ flow = 's', arrivals.closed = {{ clients = 800, think.exponential.mean = 2000 }}, deadline = 90, target = 0.99 }}
         policies.p = {{ timeout = 90, retry = 4 }}"
    ));
    assert!(verdict(&result) == Verdict::Met && result.unstable.is_empty());
}

#[test]
fn a_pool_is_not_unstable_for_what_never_happens_together_or_in_the_run() {
    let workflow = "deadline = 50, target = 0.9, duration = 20_000";
    let later =
        "workflows.v = { flow = 's', arrivals.poisson = 0.6, start = 30_000, duration = 20_000 }";
    for text in [
        mm1(0.6, "", workflow, later),
        mm1(0.6, ", changes = [{ at = 25_000, scale = 3 }]", workflow, ""),
    ] {
        let result = run(&text);
        assert!(verdict(&result) == Verdict::Met && result.unstable.is_empty(), "{text}");
    }
    // One call holds up more than may be in flight, and the load is 0.6.
    let flooded = run("services = { s = { time = 0.001, pool = 'p' }, long = { time = 900, pool = 'p' } }
         pools.p.servers = 1
         workflows.w = { flow = 's', arrivals.poisson = 500, deadline = 1, target = 0.5, duration = 2000 }
         workflows.v = { flow = 'long', arrivals.poisson = 0.0001 }");
    assert!(flooded.unstable.is_empty() && verdict(&flooded) != Verdict::Missed);
}

/// Each arrival waits a little longer than the last, until the bound is reached and nearly all are late.
#[test]
fn clockwork_that_creeps_up_to_its_bound_is_never_met() {
    for (service, gap, deadline, policy) in [
        ("time = 1, waiting_room = 1000", 0.999, 100, ""),
        ("time = 1, waiting_room = 1000", 0.999_999, 100, ""),
        ("time.cycle = [0.5, 1.5], waiting_room = 200", 0.999, 60, ""),
        ("time = 1", 0.999, 10_000, "admission.queue = 100_000"),
        ("time = 1", 0.999, 10_000, "admission.in_flight = 100_000"),
        // The load comes of a hedge that always leaves.
        ("time = 1, waiting_room = 1000", 1.999, 400, "invoke.hedge.delay = 0.1"),
    ] {
        let text = format!(
            "services.s = {{ {service}, servers = 1 }}
             workflows.w = {{ flow = 's', arrivals.every = {gap}, deadline = {deadline}, target = 0.9 }}
             policies.p = {{ {policy} }}"
        );
        assert_ne!(verdict(&run(&text)), Verdict::Met, "{text}");
    }
}

#[test]
fn a_limit_that_no_run_can_reach_does_not_hide_an_unstable_pool() {
    for (room, policy) in [
        (", waiting_room = 1e8", ""),
        ("", "policies.p.admission.queue = 1e8"),
        ("", "policies.p.admission.in_flight = 1e8"),
    ] {
        let result = run(&mm1(1.2, room, "deadline = 1e6, target = 0.5", policy));
        assert!(result.unstable == ["s"] && verdict(&result) == Verdict::Missed, "{room}{policy}");
    }
}
