//! Simulation against closed forms. Service is exponential with mean 1 unless a test says otherwise.

use crate::support::*;
use slackline::study::PolicyResult;

const EXP: &str = "time = { exponential = { mean = 1 } }";

fn queue(service: &str, rate: f64) -> PolicyResult {
    run(&format!(
        "services.s = {{ {service} }}
         workflows.w = {{ flow = 's', arrivals = {{ poisson = {rate} }}, instances = 200_000 }}"
    ))
}

#[test]
fn mm1_latency_is_exponential() {
    let result = queue(&format!("{EXP}, servers = 1"), 0.8);
    agrees(result.of("latency_mean"), 5.0);
    agrees(result.of("latency_p50"), 5.0 * 2f64.ln());
    agrees(result.of("latency_p90"), 5.0 * 10f64.ln());
    agrees(result.figure("pool:s", "utilization"), 0.8);
    agrees(result.figure("pool:s", "queue_length_mean"), 3.2);
}

#[test]
fn the_bundled_queues_have_their_means() {
    for (name, mean) in [("mm1", 10.0), ("tandem", 50.0), ("fork-join", 2.875)] {
        agrees(
            compare(&bundled(name, &[])).policies[0].figure("workflow:customer", "latency_mean"),
            mean,
        );
    }
}

#[test]
fn mmc_waits_as_erlang_c_says() {
    let result = queue(&format!("{EXP}, servers = 3"), 2.0);
    agrees(result.figure("pool:s", "wait_rate"), 4.0 / 9.0);
    agrees(result.figure("activity:s", "wait_mean"), 4.0 / 9.0);
}

/// The wait depends on the first two moments, so this checks each distribution too.
#[test]
fn mg1_waits_as_pollaczek_and_khinchine_say() {
    let cases = [
        ("{ constant = 1 }", 1.0, 1.0),
        ("{ samples = [0.5, 0.5, 2] }", 1.0, 1.5),
        ("{ uniform = { min = 0.5, max = 1.5 } }", 1.0, 13.0 / 12.0),
        ("{ exponential = { rate = 2 } }", 0.5, 0.5),
        ("{ lognormal = { mean = 1, sd = 0.5 } }", 1.0, 1.25),
        ("{ lognormal = { median = 1, sigma = 0.5 } }", 0.125f64.exp(), 0.5f64.exp()),
        ("{ gamma = { shape = 4, mean = 1 } }", 1.0, 1.25),
        ("{ weibull = { shape = 2, scale = 1 } }", std::f64::consts::PI.sqrt() / 2.0, 1.0),
        ("{ pareto = { shape = 6, scale = 1 } }", 1.2, 1.5),
        (
            "{ mixture = [{ p = 0.75, time = 0.5 }, { p = 0.25, time = { exponential = { mean = 2 } } }] }",
            0.875,
            2.1875,
        ),
    ];
    for (time, mean, square) in cases {
        let result = queue(&format!("time = {time}, servers = 1"), 0.5);
        agrees(result.figure("pool:s", "utilization"), 0.5 * mean);
        agrees(result.figure("pool:s", "wait_mean"), 0.5 * square / (2.0 * (1.0 - 0.5 * mean)));
    }
}

#[test]
fn mm1k_blocks_its_share() {
    let result = queue(&format!("{EXP}, servers = 1, waiting_room = 3"), 1.2);
    agrees(
        result.of("rejected"),
        200_000.0 * (1.0 - 1.2) * 1.2f64.powi(4) / (1.0 - 1.2f64.powi(5)),
    );
    assert!(result.unstable.is_empty());
}

#[test]
fn a_jackson_network_has_product_form() {
    let result = run(&format!(
        "services = {{ a = {{ {EXP}, servers = 1 }}, b = {{ {EXP}, servers = 1 }}, c = {{ {EXP}, servers = 1 }} }}
         [workflows.w]
         flow = [{{ loop = {{ flow = ['a', {{ xor = [{{ p = 0.25, flow = 'b' }}, {{ p = 0.75, flow = [] }}] }}], repeat = 0.5 }} }}, 'c']
         arrivals = {{ poisson = 0.3 }}
         instances = 50_000
         [workflows.other]
         flow = ['c', 'b']
         arrivals = {{ poisson = 0.2 }}
         instances = 2_000"
    ));
    // The stations see rates 0.6, 0.35 and 0.5, also after `other` has had its 2,000 instances.
    agrees(result.of("latency_mean"), 2.0 / 0.4 + 0.5 / 0.65 + 1.0 / 0.5);
    agrees(result.figure("workflow:other", "latency_mean"), 1.0 / 0.5 + 1.0 / 0.65);
}

#[test]
fn closed_clients_follow_the_machine_repair_model() {
    let result = run(&format!(
        "services.s = {{ {EXP}, servers = 1 }}
         [workflows.w]
         flow = 's'
         arrivals = {{ closed = {{ clients = 3, think = {{ exponential = {{ mean = 2 }} }} }} }}
         instances = 50_000"
    ));
    let throughput = 1.0 - 1.0 / (1.0 + 1.5 + 1.5 + 0.75);
    agrees(result.of("throughput"), throughput);
    agrees(result.of("latency_mean"), 3.0 / throughput - 2.0);
}

#[test]
fn mm1_with_calls_aborted_after_a_time_loses_its_share() {
    let result = run(&format!(
        "services.s = {{ {EXP}, servers = 1 }}
         workflows.w = {{ flow = 's', arrivals = {{ poisson = 0.9 }}, instances = 50_000 }}
         policies.p = {{ invoke = {{ sequential = {{ timeout = 2 }} }}, losers = 'abort' }}"
    ));
    let e = (-0.1f64 * 2.0).exp();
    agrees(result.of("miss_rate"), 0.1 * e / (1.0 - 0.9 * e));
}

#[test]
fn mm1_with_calls_dropped_if_not_started_serves_the_rest() {
    let result = run(&format!(
        "services.s = {{ {EXP}, servers = 1 }}
         workflows.w = {{ flow = 's', arrivals = {{ poisson = 0.9 }}, instances = 50_000 }}
         policies.p = {{ invoke = {{ sequential = {{ timeout = 2 }} }}, losers = 'dequeue' }}"
    ));
    let e = (-0.1f64 * 2.0).exp();
    agrees(result.figure("pool:s", "utilization"), 0.9 * (1.0 - 0.1 * 0.9 * e / (1.0 - 0.81 * e)));
}

fn hedged(offsets: &[f64], deadline: f64) -> PolicyResult {
    run(&format!(
        "services.s = {{ {EXP} }}
         activities.a = {{ services = {:?}, compensation = 10 }}
         workflows.w = {{ flow = 'a', instances = 1_000_000, deadline = {deadline} }}
         policies.p.invoke.schedule = {offsets:?}",
        vec!["s"; offsets.len()]
    ))
}

#[test]
fn one_hedge_has_its_mean_calls_and_tail() {
    let (result, sent) = (hedged(&[0.0, 0.7], 2.0), (-0.7f64).exp());
    agrees(result.of("latency_mean"), 1.0 - sent / 2.0);
    agrees(result.of("calls_mean"), 1.0 + sent);
    agrees(result.of("cost_mean"), 1.0 + sent + 10.0 * sent);
    agrees(result.of("miss_rate"), (-(2.0 * 2.0 - 0.7f64)).exp());
}

#[test]
fn the_best_hedges_for_a_deadline_of_five_miss_one_in_a_thousand() {
    for (offsets, calls) in [(&[0.0, 3.0922][..], 1.0454), (&[0.0, 3.771, 4.321], 1.0307)] {
        let result = hedged(offsets, 5.0);
        agrees(result.of("miss_rate"), 0.001);
        agrees(result.of("calls_mean"), calls);
    }
}

#[test]
fn copies_to_two_of_four_servers_with_aborts() {
    let pairs = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)];
    let services: String =
        (0..4).map(|s| format!("services.s{s} = {{ {EXP}, servers = 1 }}\n")).collect();
    let activities =
        pairs.map(|(a, b)| format!("activities.a{a}{b}.services = ['s{a}', 's{b}']\n")).concat();
    let branches =
        pairs.map(|(a, b)| format!("{{ p = {}, flow = 'a{a}{b}' }}", 1.0 / 6.0)).join(", ");
    let result = run(&format!(
        "{services}{activities}
         workflows.w = {{ flow = {{ xor = [{branches}] }}, arrivals = {{ poisson = 2 }}, instances = 50_000 }}
         policies.p = {{ invoke = 'parallel', losers = 'abort' }}"
    ));
    agrees(result.of("latency_mean"), 0.85);
    assert!(result.unstable.is_empty());
}

#[test]
fn copies_that_run_on_help_only_at_a_light_load() {
    for (load, helps) in [(0.2, true), (0.36, false)] {
        let result = run(&format!(
            "services = {{ a = {{ {EXP}, servers = 1 }}, b = {{ {EXP}, servers = 1 }} }}
             activities.both.services = ['a', 'b']
             workflows.w = {{ flow = 'both', arrivals = {{ poisson = {} }}, instances = 50_000 }}
             policies.p.invoke = 'parallel'",
            2.0 * load
        ));
        agrees(result.of("latency_mean"), (4.0 + 2.0 * load) / (8.0 * (1.0 - 2.0 * load)));
        assert_eq!(result.of("latency_mean").value < 1.0 / (1.0 - load), helps);
    }
}

#[test]
fn twenty_steps_have_the_erlang_tail() {
    let result = run(&format!(
        "services.s = {{ {EXP} }}\nworkflows.w = {{ flow = {:?}, instances = 100_000 }}",
        ["s"; 20]
    ));
    agrees(result.of("latency_p999"), 36.7);
}

#[test]
fn an_instance_fails_when_all_of_its_calls_do() {
    let result = run("services.s = { time = 1, failure = 0.3 }
         activities.a = { services = ['s', 's'], compensation = 1 }
         workflows.w = { flow = 'a', instances = 50_000 }
         policies.p.invoke = 'parallel'");
    agrees(result.of("failed"), 50_000.0 * 0.09);
    agrees(result.of("compensation_cost_mean"), 0.49);
}

#[test]
fn a_rate_schedule_has_no_arrivals_in_its_gaps() {
    let all = instances(
        "services.s.time = 0.1
         [workflows.w]
         flow = 's'
         arrivals.rates = { steps = [{ duration = 1, rate = 10 }, { duration = 9, rate = 0 }], repeat = 1000 }",
    );
    assert!((all.len() as f64 - 1e4).abs() < 4.0 * 1e4f64.sqrt(), "{}", all.len());
    assert!(all.iter().all(|ended| ended.arrival.secs() % 10.0 < 1.0));
}
