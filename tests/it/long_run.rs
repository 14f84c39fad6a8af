//! Default runs are long enough to be right: they wait for the steady state, or say that they have not.

use crate::support::*;
use slackline::stats::Verdict;
use slackline::study::{Doubt, PolicyResult, Untrusted};

const EXP: &str = "time.exponential.mean = 1";

/// A service `s` and a workflow `w` that calls it.
fn queue(service: &str, rate: f64, workflow: &str, rest: &str) -> PolicyResult {
    run(&format!(
        "services.s = {{ {service} }}
         workflows.w = {{ flow = 's', arrivals.poisson = {rate}, {workflow} }}
         {rest}"
    ))
}

fn untrusted(result: &PolicyResult, metric: &str) -> Option<Untrusted> {
    let row = result.rows.iter().find(|row| row.scope.0 == "workflow:w" && row.metric == metric);
    assert_eq!(row.unwrap().untrusted.is_some(), row.unwrap().estimate.interval.is_none());
    row.unwrap().untrusted
}

#[test]
fn a_waiting_room_that_fills_late_is_waited_for() {
    // It gains a call in every 26, so it is full after 39,000.
    let service = format!("{EXP}, servers = 1, waiting_room = 1500");
    let result = queue(&service, 1.04, "deadline = 1000, target = 0.5", "");
    assert_eq!((verdict(&result), result.of("on_time_rate").value), (Verdict::Missed, 0.0));
    assert!(result.unstable.is_empty() && result.lengths[0].warmup > 37_500.0);
    agrees(result.of("latency_mean"), 1501.0 - 25.0);
}

#[test]
fn many_servers_are_filled_before_they_are_measured() {
    let service = "time.exponential.mean = 60, servers = 12_000, waiting_room = 0";
    let result = queue(service, 250.0, "deadline = '1h', target = 0.9", "");
    let lost = (1..=12_000).fold(1.0, |lost, n| 15e3 * lost / (f64::from(n) + 15e3 * lost));
    agrees(result.of("miss_rate"), lost);
    assert_eq!(verdict(&result), Verdict::Missed);
}

#[test]
fn the_cold_starts_of_an_empty_start_are_not_counted() {
    let service = format!("{EXP}, sandbox = {{ start = 8, keep_alive = '5min' }}");
    let result = queue(&service, 30.0, "deadline = 5, target = 0.99", "");
    // A call is late if it is cold, or takes over 5 s.
    let cold = result.figure("service:s", "cold_start_rate").value;
    assert!(cold < 1e-3, "{cold}");
    agrees(result.of("miss_rate"), cold + (-5f64).exp());
    assert_eq!(verdict(&result), Verdict::Met);
}

#[test]
fn a_load_too_near_one_to_settle_is_never_met() {
    // The truth is 1 - exp(-1) = 63%.
    let workflow = "deadline = 10_000, target = 0.7, instances = 200_000";
    let result = queue(&format!("{EXP}, servers = 1"), 0.9999, workflow, "");
    assert!(matches!(reason(&result), Some(Doubt::Unsettled(_))), "{:?}", result.judgements);
    assert_eq!(untrusted(&result, "latency_mean"), Some(Untrusted::Unsettled));
    assert!(verdict(&result) == Verdict::Undecided && result.unstable.is_empty());
}

#[test]
fn a_length_that_the_user_fixed_is_kept_and_said_to_be_too_short() {
    let service = "time.exponential.mean = 100, servers = 900, waiting_room = 0";
    for (length, rest) in [
        ("duration = 50", "warmup = 0"),
        ("instances = 500", "warmup = 5"),
        ("start = 0", "horizon = 80"),
    ] {
        let result = queue(service, 12.0, &format!("deadline = 40, target = 0.28, {length}"), rest);
        // A third would be on time, but a quarter of those are turned away in the long run.
        assert!(result.of("on_time_rate").value > 0.3 && result.of("arrived").value < 1e3);
        assert!(matches!(reason(&result), Some(Doubt::TooShort { .. })), "{rest}");
        assert_eq!(verdict(&result), Verdict::Undecided);
    }
    assert_eq!(verdict(&queue(service, 12.0, "deadline = 40, target = 0.28", "")), Verdict::Missed);
}

#[test]
fn a_budget_that_starts_full_is_spent_before_it_is_measured() {
    let policy = "policies.p = { retry = 5, budget = { ratio = 0.1, burst = 3000 } }";
    let result = queue("time = 0.001, error = 0.3", 1.0, "deadline = 1, target = 0.9", policy);
    agrees(result.of("on_time_rate"), 0.7 * 1.1);
    assert_eq!(verdict(&result), Verdict::Missed);
}

#[test]
fn a_call_too_rare_for_a_short_run_still_counts() {
    // One call in a million holds the server for 40,000 s, and over 4% of the instances wait for it.
    let service = "time.mixture = [{ p = 0.999999, time = 0.01 }, { p = 0.000001, time = 40_000 }], servers = 1";
    for seed in 0..4 {
        let fixed = queue(
            service,
            1.0,
            "deadline = 5, target = 0.99, instances = 2000",
            &format!("seed = {seed}"),
        );
        assert_ne!(verdict(&fixed), Verdict::Met);
    }
    assert_eq!(verdict(&queue(service, 1.0, "deadline = 5, target = 0.99", "")), Verdict::Missed);
}

#[test]
fn a_high_quantile_of_a_busy_queue_is_right() {
    let result = queue(&format!("{EXP}, servers = 1"), 0.95, "start = 0", "");
    let (p99, truth) = (result.of("latency_p99"), 20.0 * 100f64.ln());
    assert!((p99.value - truth).abs() < 1.5 * p99.margin().unwrap(), "{p99:?}");
    assert!(p99.margin().unwrap() < 0.12 * truth, "{p99:?}");
}

#[test]
fn intervals_that_cannot_be_trusted_are_left_out() {
    let heavy =
        queue("time.pareto = { shape = 3, mean = 1 }, servers = 1", 0.5, "instances = 9000", "");
    assert_eq!(untrusted(&heavy, "latency_mean"), Some(Untrusted::HeavyTail));
    let alone = queue("time.pareto = { shape = 1.8, mean = 1 }", 0.5, "instances = 9000", "");
    assert_eq!(untrusted(&alone, "latency_mean"), Some(Untrusted::HeavyTail));
    assert_eq!(untrusted(&alone, "latency_p99"), None);
    let busy = queue(&format!("{EXP}, servers = 1"), 0.9, "instances = 9000", "");
    assert_eq!(untrusted(&busy, "latency_p999"), Some(Untrusted::FewBeyond));
    assert_eq!(untrusted(&busy, "latency_mean"), None);
}

#[test]
fn rare_misses_of_lone_instances_get_a_run_that_decides_them() {
    // The truth is 1.7 in a million.
    let result = run(&format!(
        "services.s.{EXP}\nworkflows.w = {{ flow = 's', deadline = 13.3, target = 0.99999 }}"
    ));
    assert!(verdict(&result) == Verdict::Met && result.lengths[0].instances > Some(30_000));
}

#[test]
fn the_report_says_what_was_chosen_and_what_would_decide() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        format!("services.s = {{ {EXP}, servers = 1 }}\nworkflows.w = {{ flow = 's', arrivals.poisson = 0.9, deadline = 500, target = 0.9 }}"),
    );
    mentions(
        &sandbox.succeeds("run s.toml --no-charts --require"),
        &["warm-up", "run for", " met "],
    );
    let short = sandbox.succeeds("run s.toml --no-charts --set workflows.w.instances=100");
    mentions(&short, &["100 instances", "w is undecided: the run is too short", "a `duration` of"]);
    mentions(&sandbox.read("results/s/verdicts.csv"), &["reason", "too short"]);
}

#[test]
fn a_policy_has_the_same_sized_run_alone_and_on_any_threads() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        format!(
            "services.s = {{ {EXP}, servers = 2 }}
             workflows.w = {{ flow = 's', arrivals.poisson = 1, deadline = 8, target = 0.9 }}
             workflows.v = {{ flow = 's', arrivals.closed = {{ clients = 1, think = 5 }} }}
             policies = {{ plain = {{}}, twice.invoke.hedge.delay = 0, edf.discipline = 'edf' }}"
        ),
    );
    let summary = |options: &str| {
        sandbox.succeeds(&format!("{options} --no-charts --out o"));
        sandbox.read("o/summary.csv")
    };
    let whole = summary("run s.toml --threads 1");
    assert_eq!(summary("run s.toml --threads 3"), whole);
    assert!(summary("run s.toml --policy edf").lines().all(|line| whole.contains(line)));
    for index in 1..=2 {
        sandbox.succeeds(&format!("run s.toml --shard {index}/2 --out s{index}"));
    }
    assert_eq!(summary("merge s1 s2"), whole);
}

#[test]
fn long_calls_count_however_they_come_to_be_rare() {
    // Each holds the server for 300 s once in ten million calls, and 0.24% of the instances wait for that.
    let quick = "time.exponential.mean = 0.01, pool = 'p'";
    let cases = [
        format!("services = {{ s = {{ {quick} }}, long = {{ time = 300, pool = 'p' }} }}\nworkflows.w.flow.xor = [{{ p = 0.9999999, flow = 's' }}, {{ p = 1e-7, flow = 'long' }}]"),
        format!("services.s = {{ {quick}, error = {{ chance = 1e-7, after = 300 }} }}\nworkflows.w.flow = 's'"),
        format!("services.s = {{ {quick}, sandbox = {{ start = 300, keep_alive = 0.4 }} }}\nworkflows.w.flow = 's'"),
        format!(
            "services = {{ s = {{ {quick}, failure = 1e-7 }}, long = {{ time = 300, pool = 'p' }} }}
             activities.a.services = ['s', 'long']\nworkflows.w.flow = 'a'\npolicies.p.invoke.schedule = [0, 900]"
        ),
    ];
    let judged = |case: &str| {
        verdict(&run(&format!(
            "pools.p.servers = 1\n{case}
             workflows.w.arrivals.poisson = 40\nworkflows.w.deadline = 2\nworkflows.w.target = 0.999\nworkflows.w.duration = 3000"
        )))
    };
    for case in cases {
        assert_ne!(judged(&case), Verdict::Met, "{case}");
        assert_eq!(judged(&case.replace("300", "0.5")), Verdict::Met, "{case}");
    }
}

#[test]
fn a_run_has_whole_cycles_of_the_streams_that_arrive_by_the_clock() {
    let text = |every: &str| {
        format!(
            "services = {{ s = {{ time = 0.1, pool = 'p' }}, backup = {{ time = 300, pool = 'p' }} }}
             pools.p.servers = 1
             workflows.w = {{ flow = 's', arrivals.poisson = 5, deadline = 3, target = 0.9999 }}
             workflows.backup = {{ flow = 'backup', arrivals.every = '{every}' }}"
        )
    };
    // A backup and the backlog behind it take 600 s, of which all but the last 6 make instances late.
    let result = run(&text("7h"));
    assert!((result.of("miss_rate").value * 25_200.0 / 594.0 - 1.0).abs() < 0.02);
    let too_rare = run(&text("20d").replace("target", "instances = 50_000, target"));
    assert_eq!(verdict(&too_rare), Verdict::Undecided);
}

#[test]
fn clockwork_that_just_keeps_up_is_met() {
    let result = run("services.s = { time = 2, servers = 1 }
         workflows.w = { flow = 's', arrivals.every = 2, deadline = 3, target = 0.99 }");
    assert_eq!(verdict(&result), Verdict::Met);
}
