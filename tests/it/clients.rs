//! Hedges, replicas, errors, retries, budgets and timed faults.

use crate::support::*;
use slackline::stats::Verdict;
use slackline::study::PolicyResult;

fn alone(service: &str, policy: &str) -> PolicyResult {
    run(&format!(
        "services.s = {{ {service} }}
         workflows.w = {{ flow = 's', instances = 40_000, deadline = 15 }}
         policies.p = {{ {policy} }}"
    ))
}

const EXPONENTIAL: &str = "time.exponential.mean = 1";

#[test]
fn a_hedge_calls_the_same_service_again_with_a_draw_of_its_own() {
    for (hedge, sent) in [
        ("delay = 1", 1.0),
        ("quantile = 0.632120558828", 1.0),
        ("delay = 1, probability = 0.25", 0.25),
    ] {
        let (result, late) =
            (alone(EXPONENTIAL, &format!("invoke.hedge = {{ {hedge} }}")), sent * f64::exp(-1.0));
        agrees(result.of("latency_mean"), 1.0 - late / 2.0);
        agrees(result.of("calls_mean"), 1.0 + late);
    }
    let two = alone(EXPONENTIAL, "invoke.hedge = { count = 2, delay = 1 }");
    agrees(two.of("calls_mean"), 1.0 + f64::exp(-1.0) + f64::exp(-3.0));
}

#[test]
fn slowness_that_persists_is_not_hedged_away() {
    let result = run("services.s.time.exponential.mean = 1
         activities.a = { services = ['s'], persistence = 0.3 }
         workflows.w = { flow = 'a', instances = 100_000, deadline = 3 }
         policies.p.invoke.hedge.delay = 1");
    agrees(result.of("miss_rate"), 0.3 * f64::exp(-3.0) + 0.7 * f64::exp(-5.0));
}

#[test]
fn a_planned_hedge_has_the_longest_delay_that_meets_the_target() {
    let result = run("services.s.time.exponential.mean = 1
         workflows.w = { flow = 's', deadline = 5, target = 0.999 }
         policies.p.invoke.hedge.count = 1");
    assert_eq!(result.plan.workflows[0].steps[0].schedule.attempts()[1].offset.secs(), 3.092);
    let long = run("services.s.time.lognormal = { median = 1, sigma = 1.5 }
         workflows.w = { flow = ['s', 's', 's'], deadline = 15, target = 0.99, instances = 50_000 }
         policies.p.invoke = 'hedge'");
    assert!(
        (0.99..0.994).contains(&long.of("on_time_rate").value),
        "{:?}",
        long.of("on_time_rate")
    );
}

fn replicas(count: usize, rate: f64, policy: &str) -> PolicyResult {
    let names: Vec<String> = (0..count).map(|index| format!("s{index}")).collect();
    let services: String = names
        .iter()
        .map(|name| format!("services.{name} = {{ {EXPONENTIAL}, servers = 1 }}\n"))
        .collect();
    run(&format!(
        "{services}activities.a.services = {names:?}
         workflows.w = {{ flow = 'a', arrivals.poisson = {rate}, instances = 40_000 }}
         policies.p = {{ {policy} }}"
    ))
}

#[test]
fn copies_to_two_of_four_servers_at_random_have_the_known_mean() {
    agrees(
        replicas(4, 2.0, "invoke.hedge.delay = 0, replicas = 'random', losers = 'abort'")
            .of("latency_mean"),
        0.85,
    );
}

#[test]
fn the_choice_among_replicas_follows_theory() {
    agrees(replicas(2, 1.0, "replicas = 'random'").of("latency_mean"), 2.0);
    // In turn, each is E2/M/1, whose root solves s (2 - s)² = 1.
    let turns = replicas(2, 1.0, "replicas = 'round_robin'").of("latency_mean");
    agrees(turns, 1.0 / (1.0 - (3.0 - 5f64.sqrt()) / 2.0));
    // The shortest queue lies between that and M/M/2.
    let shortest = replicas(2, 1.0, "replicas = 'least_loaded'").of("latency_mean").value;
    assert!(4.0 / 3.0 < shortest && shortest < turns.value - 0.1, "{shortest}");
}

#[test]
fn a_hedge_only_to_idle_servers_never_waits() {
    let text = "services = { a = { time = 10, servers = 1 }, b = { time = 3, servers = 1 } }
        activities.x.services = ['a', 'b']
        workflows.w = { flow = 'x', arrivals.at = [0, 1, 3] }
        policies.p.invoke.hedge = { delay = 1, idle = true }";
    // The second finds b busy at 2; the third finds it free again at 4.
    assert_eq!(ends(text), [4.0, 20.0, 7.0]);
}

#[test]
fn an_error_sends_the_next_call_at_once_and_its_time_out_never_comes() {
    let text = |policy: &str| {
        format!(
            "services = {{ a = {{ time = 9, error = {{ chance = 1, after = 1 }} }}, b.time = 8, c.time = 1 }}
             activities.x.services = ['a', 'b', 'c']
             workflows.w = {{ flow = 'x', arrivals.at = [0] }}
             policies.p = {{ {policy} }}"
        )
    };
    assert_eq!(ends(&text("invoke.hedge = { count = 2, delay = 5 }")), [7.0]);
    assert_eq!(ends(&text("invoke.schedule = [0, 3], timeout = 8")), [9.0]);
    assert_eq!(ends(&text("invoke.sequential.timeout = 4")), [6.0]);
}

#[test]
fn a_call_that_the_budget_does_not_retry_fails_at_once() {
    let text = "services.s = { time = 1, error = { chance = 1, after = '4ms' } }
        workflows.w = { flow = 's', arrivals.at = [0], deadline = 15 }
        policies.p = { retry = 3, budget = { ratio = 0, burst = 0 } }";
    assert_eq!((ends(text), run(text).of("failed").value), (vec![0.004], 1.0));
}

#[test]
fn retries_back_off_and_follow_theory() {
    let failing = "time = 1, error = 1";
    let pauses = "retry = { count = 3, backoff = 1, multiplier = 3, max_backoff = 5 }";
    let text = format!(
        "services.s = {{ {failing} }}\nworkflows.w = {{ flow = 's', arrivals.at = [0] }}\npolicies.p = {{ {pauses} }}"
    );
    assert_eq!(ends(&text), [4.0 + 1.0 + 3.0 + 5.0]);

    let result =
        alone("time = 1, error = 0.5", "retry = { count = 1, backoff = 2, jitter = 'full' }");
    agrees(result.of("on_time_rate"), 0.75);
    agrees(result.of("latency_mean"), (0.5 * 1.0 + 0.25 * 3.0) / 0.75);
    agrees(alone(EXPONENTIAL, "timeout = 1, retry = 2").of("miss_rate"), f64::exp(-3.0));
    // Every visit would retry, and a tenth can.
    assert!((alone(failing, "retry = 5, budget = 0.1").of("calls_mean").value - 1.1).abs() < 3e-4);
}

#[test]
fn faults_stall_slow_and_surge() {
    let text = |service: &str, arrivals: &str, fault: &str| {
        format!(
            "faults = [{{ {fault} }}]\nservices.s = {{ time = 2{service} }}\nworkflows.w = {{ flow = 's', {arrivals} }}"
        )
    };
    let (stall, three) = ("stall = 's', from = 1, to = 11", "arrivals.at = [0, 5, 20]");
    assert_eq!(ends(&text("", three, stall)), [12.0, 13.0, 22.0]);
    assert_eq!(ends(&text(", servers = 1", three, stall)), [12.0, 14.0, 22.0]);
    assert_eq!(
        ends(&text("", three, "slow = 's', factor = 3, from = 1, to = 11")),
        [2.0, 11.0, 22.0]
    );
    let surge =
        text("", "arrivals.every = 2, duration = 11", "surge = 'w', factor = 2, from = 4, to = 8");
    assert_eq!(
        ends(&surge),
        [0.0, 2.0, 4.0, 5.0, 6.0, 7.0, 8.0, 10.0].map(|arrival| arrival + 2.0)
    );
    mentions(&refusal(&text("", three, "stall = 'z', from = 1, to = 2")), &["`z`", "test.toml:1"]);
}

#[test]
fn a_long_deadline_hides_no_backlog_from_the_verdict_on_recovery() {
    let result = run("services.s = { time = 1, servers = 1 }
         workflows.w = { flow = 's', arrivals.poisson = 0.5, duration = 1000, deadline = '1h', target = 0.5 }
         faults = [{ surge = 'w', from = 500, to = 900, factor = 4 }]");
    assert_eq!((result.of("on_time_rate_before").value, result.of("recovered").value), (1.0, 0.0));
}

#[test]
fn retries_turn_a_stall_into_a_storm() {
    let result = compare(&bundled("storm", &[]));
    for (policy, least, most, verdict) in [
        ("no_retries", 0.99, 1.0, Verdict::Met),
        ("retries", 0.0, 0.0, Verdict::Missed),
        ("budget", 0.98, 1.0, Verdict::Met),
        ("drop_expired", 0.995, 1.0, Verdict::Met),
    ] {
        let own = &result.policy(policy).unwrap().over_time[0];
        let late: Vec<f64> = own
            .windows
            .iter()
            .filter(|one| one.from >= 8_000.0)
            .map(|one| one.on_time_rate.value)
            .collect();
        let share = late.iter().sum::<f64>() / 40.0;
        assert!(late.len() == 40 && (least..=most).contains(&share), "{policy}: {share}");
        assert_eq!(own.recovery.unwrap().verdict, verdict, "{policy}");
    }
}

#[test]
fn what_is_exported_is_what_was_simulated() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        "services.s.time.exponential.mean = 1
         activities.a = { services = ['s', 's', 's'], compensation = 5 }
         workflows.w = { flow = 'a', deadline = 5, target = 0.999 }
         policies = { best.invoke = 'staggered', again = { timeout = 2, retry = { count = 9, backoff = '10ms' } } }",
    );
    mentions(&sandbox.fails("export s.toml --to grpc"), &["best, again", "--policy"]);
    mentions(
        &sandbox.fails("export s.toml --to grpc --policy best"),
        &["`a`", "--allow-compensation"],
    );
    mentions(
        &sandbox.fails("export s.toml --to envoy --policy again --set policies.again.budget=0.1"),
        &["`budget`", "overload"],
    );
    let export = |rest: &str| -> serde_json::Value {
        serde_json::from_str(
            &sandbox
                .succeeds(&format!("export s.toml --allow-compensation --json --no-charts {rest}")),
        )
        .unwrap()
    };
    let grpc = export("--to grpc --policy best --method shop.Cart/Get");
    let config = &grpc["configuration"]["methodConfig"][0];
    assert_eq!(
        (config["timeout"].as_str(), config["name"][0]["method"].as_str()),
        (None, Some("Get"))
    );
    let delay: f64 = config["hedgingPolicy"]["hedgingDelay"]
        .as_str()
        .unwrap()
        .trim_end_matches('s')
        .parse()
        .unwrap();
    let calls = 0..config["hedgingPolicy"]["maxAttempts"].as_u64().unwrap();
    let miss = calls.map(|call| (call as f64 * delay - 5.0).min(0.0)).sum::<f64>().exp();
    assert!((0.0005..=0.00105).contains(&miss), "{config}");

    let retry =
        &export("--to grpc --policy again")["configuration"]["methodConfig"][0]["retryPolicy"];
    assert_eq!(
        (retry["maxAttempts"].as_u64(), retry["initialBackoff"].as_str()),
        (Some(5), Some("0.01s"))
    );
    let route = &export("--to envoy --policy again")["configuration"]["routes"][0]["route"];
    assert!(route["retry_policy"]["per_try_timeout"] == "2s" && route["hedge_policy"].is_null());
    assert_eq!(
        export("--to json --policy best")["configuration"]["steps"][0]["calls"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
}

#[test]
fn an_export_is_simulated_as_its_client_balances_calls() {
    let sandbox = Sandbox::new();
    let share = |arrivals: &str, policy: &str, client: &str| {
        sandbox.write(
            "s.toml",
            format!(
                "services = {{ a.time = 0.01, b.time = 0.01, slow.time = 9 }}
                 activities.call.services = ['a', 'b', 'slow']
                 workflows.w = {{ flow = 'call', deadline = 1{arrivals} }}
                 policies.p = {{ {policy} }}"
            ),
        );
        let answer = sandbox.succeeds(&format!("export s.toml --to {client} --json --no-charts"));
        let answer: serde_json::Value = serde_json::from_str(&answer).unwrap();
        let rows = answer["results"]["points"][0]["policies"][1]["summary"].as_array().unwrap();
        rows.iter().find(|row| row["metric"] == "on_time_rate").unwrap()["value"].as_f64().unwrap()
    };
    let hedge = "invoke.hedge.delay = 0.5";
    // A gRPC hedge returns to the slow server one time in three, and Envoy's never does.
    for (arrivals, policy, client, truth) in [
        ("", hedge, "grpc", 8.0 / 9.0),
        (", arrivals.poisson = 200", hedge, "grpc", 8.0 / 9.0),
        (", arrivals.every = 10", hedge, "grpc", 1.0),
        ("", hedge, "envoy", 1.0),
        ("", "retry = 1", "envoy", 2.0 / 3.0),
        ("", "retry = 1", "grpc", 1.0),
    ] {
        let share = share(arrivals, policy, client);
        assert!((share - truth).abs() < 0.005, "{arrivals}, {policy}, {client}: {share}");
    }
}

#[test]
fn an_envoy_route_catches_its_own_calls_alone() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        "services.s.time = 1
         activities = { 'a.Pay'.services = ['s'], 'a.Pay/Refund'.services = ['s'] }
         workflows.w = { flow = ['a.Pay', 'a.Pay/Refund'], deadline = 5 }",
    );
    sandbox.succeeds("export s.toml --to envoy --no-charts --out o");
    let config: serde_json::Value = serde_json::from_str(&sandbox.read("o/envoy.json")).unwrap();
    assert_eq!(config["routes"][0]["match"]["path"], "/a.Pay/Refund");
    assert_eq!(config["routes"][1]["match"]["prefix"], "/a.Pay/");
}

#[test]
fn no_command_deletes_its_input_or_anothers_export() {
    let sandbox = Sandbox::new();
    let times: String =
        (0..4_000).map(|row| if row % 20 == 7 { "900\n" } else { "10\n" }).collect();
    sandbox.write("t.csv", format!("latency_ms\n{times}"));
    let hedge =
        "hedge t.csv --deadline 300ms --target 99% --persistence 0 --no-charts --out o --export";
    sandbox.succeeds(&format!("{hedge} grpc"));
    let [config, scenario] = ["o/grpc.json", "o/scenario.toml"].map(|name| sandbox.read(name));
    sandbox.succeeds(&format!("{hedge} envoy"));
    sandbox.succeeds(
        "run o/scenario.toml --no-charts --out o --events --set workflows.request.instances=50",
    );
    assert_eq!(
        [sandbox.read("o/grpc.json"), sandbox.read("o/scenario.toml")],
        [config.clone(), scenario]
    );
    assert!(sandbox.path("o/envoy.json").exists());

    // A result of the last run is the input of the next.
    let events = sandbox.read("o/events.csv");
    sandbox.write("s.toml", "services.s.time = 1\nworkflows.w = { flow = 's', deadline = 2, arrivals.trace = { path = 'o/events.csv', column = 'end' } }\npolicies.p.retry = 1");
    sandbox.succeeds("export s.toml --to grpc --no-charts --out o");
    assert_eq!(
        [sandbox.read("o/events.csv"), sandbox.read("o/grpc.kept-1.json")],
        [events, config]
    );
}
