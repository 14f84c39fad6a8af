//! The figures of pools, services and activities cover one period, without fill or drain.

use crate::random_models::config;
use crate::support::*;
use proptest::prelude::*;
use slackline::stats::Verdict;

#[test]
fn many_servers_are_as_busy_as_their_load_however_short_the_run() {
    for length in ["start = 0", "instances = 4000", "duration = 8"] {
        let result = run(&format!(
            "services.s = {{ time.lognormal = {{ mean = 0.8, sigma = 1.2 }}, servers = 500 }}
             workflows.w = {{ flow = 's', arrivals.poisson = 500, {length} }}"
        ));
        let figures = [result.figure("pool:s", "utilization").value, result.of("throughput").value];
        assert!(
            (figures[0] - 0.8).abs() < 0.025 && (figures[1] - 500.0).abs() < 10.0,
            "{figures:?}"
        );
    }
}

/// Priority only moves the waiting about, if the classes' times are alike.
#[test]
fn classes_count_by_their_traffic_and_not_by_their_instances() {
    for (urgent, routine) in
        [("start = 0", "start = 0"), ("instances = 20_000", "instances = 20_000")]
    {
        let result = run(&format!(
            "services.s = {{ time.exponential.mean = 1, servers = 1 }}
             workflows.urgent = {{ flow = 's', arrivals.poisson = 0.05, priority = 1, {urgent} }}
             workflows.routine = {{ flow = 's', arrivals.poisson = 0.65, {routine} }}
             policies.p.discipline = 'priority'"
        ));
        agrees(result.figure("pool:s", "wait_mean"), 0.7 / 0.3);
        agrees(result.figure("activity:s", "latency_mean"), 1.0 / 0.3);
    }
}

#[test]
fn an_instance_whose_deadline_is_past_the_horizon_is_not_judged() {
    // Of the arrivals at 0 to 99, those up to 70 are judged. Every fourth of them is late.
    let result = run("horizon = 100
         services.s.time.cycle = [1, 1, 20, 50]
         workflows.w = { flow = 's', arrivals.every = 1, deadline = 30, target = 0.5 }");
    assert_eq!(result.of("on_time_rate").value, 54.0 / 71.0);
    assert_eq!((result.of("arrived").value, verdict(&result)), (100.0, Verdict::Met));
    let none = run(
        "horizon = 10\nservices.s.time = 1\nworkflows.w = { flow = 's', arrivals.every = 1, deadline = 11, target = 0.5 }",
    );
    assert_eq!(verdict(&none), Verdict::Undecided);
}

#[test]
fn waits_are_those_of_calls_that_began() {
    for discipline in ["fifo", "sjf"] {
        let result = run(&format!(
            "horizon = 10
             services.s = {{ time = 4, servers = 1 }}
             workflows.w = {{ flow = 's', arrivals.at = [0, 0, 2, 3, 3] }}
             policies.p.discipline = '{discipline}'"
        ));
        // They begin at 0, 4 and 8, and two more have waited 7 each.
        assert_eq!(result.figure("pool:s", "wait_mean").value, 10.0 / 3.0);
        assert_eq!(result.figure("pool:s", "queue_length_mean").value, 2.4);
    }
}

#[test]
fn a_stalled_server_is_not_busy() {
    for servers in [", servers = 1", ""] {
        let result = run(&format!(
            "horizon = 100
             services.s = {{ time = 6{servers} }}
             workflows.w = {{ flow = 's', arrivals.at = [8, 97] }}
             faults = [{{ stall = 's', from = 10, to = 60 }}, {{ stall = 's', from = 99, to = 200 }}]"
        ));
        assert_eq!(result.figure("service:s", "busy_time").value, 8.0);
        let busy = result.get("pool:s", "utilization").map(|busy| busy.value);
        assert_eq!(busy, (!servers.is_empty()).then_some(0.08));
    }
}

const POOLS: usize = 3;

/// A stream with its rate, its length, and the services that it calls in turn.
fn stream() -> impl Strategy<Value = (f64, &'static str, Vec<usize>)> {
    let lengths = ["", "", ", instances = 3000", ", instances = 500", ", start = 40"];
    let rates = [0.02, 0.3, 1.0, 4.0];
    let services = prop::collection::vec(0..2 * POOLS, 1..4);
    (prop::sample::select(rates.to_vec()), prop::sample::select(lengths.to_vec()), services)
}

proptest! {
    #![proptest_config(config(40))]

    /// The arrival rates and the service times come from the model, and not from the run.
    #[test]
    fn littles_law_and_the_utilization_law_hold_for_every_pool(
        streams in prop::collection::vec(stream(), 2..5),
        pools in prop::collection::vec((prop::sample::select(vec![1u32, 2, 40]), 0.2..0.8f64), POOLS),
        discipline in prop::sample::select(vec!["'fifo'", "'priority'", "'edf'", "'processor_sharing'", "'sjf'"]),
        seed in 0..1000,
    ) {
        // Services 2p and 2p + 1 share pool p, and the second takes three times as long.
        let rate_of = |service: usize| -> f64 {
            streams.iter().map(|(rate, _, calls)| rate * calls.iter().filter(|&&own| own == service).count() as f64).sum()
        };
        let mut text = format!("seed = {seed}\npolicies.p.discipline = {discipline}\n");
        for (pool, (servers, load)) in pools.iter().enumerate() {
            let time = load * f64::from(*servers) / (rate_of(2 * pool) + 3.0 * rate_of(2 * pool + 1)).max(0.01);
            text += &format!(
                "pools.p{pool}.servers = {servers}
                 services.s{} = {{ time.exponential.mean = {time}, pool = 'p{pool}' }}
                 services.s{} = {{ time = {}, pool = 'p{pool}' }}\n",
                2 * pool, 2 * pool + 1, 3.0 * time
            );
        }
        let starts = streams.iter().all(|(_, length, _)| !length.contains("instances"));
        for (index, (rate, length, calls)) in streams.iter().enumerate() {
            let flow: Vec<String> = calls.iter().map(|service| format!("s{service}")).collect();
            let length = if length.contains("start") && !starts { "" } else { length };
            text += &format!("workflows.w{index} = {{ flow = {flow:?}, arrivals.poisson = {rate}, priority = {index}, deadline = {}{length} }}\n", 50 + 99 * index);
        }
        let result = run(&text);
        for (pool, (_, load)) in pools.iter().enumerate() {
            let rate = rate_of(2 * pool) + rate_of(2 * pool + 1);
            let figure = |metric| result.get(&format!("pool:p{pool}"), metric);
            let Some(busy) = figure("utilization") else {
                prop_assert_eq!(rate, 0.0);
                continue;
            };
            let margin = busy.margin().unwrap_or(0.02);
            prop_assert!((busy.value - load).abs() <= 2.2 * margin, "{busy:?} against {load} in\n{text}");
            let [queue, wait] = ["queue_length_mean", "wait_mean"].map(|metric| figure(metric).unwrap());
            // A figure from one or two spells of waiting has no interval, and can be off by such a spell.
            let margin = queue.margin().unwrap_or(queue.value.max(rate * wait.value).min(0.05) / 2.0);
            prop_assert!((queue.value - rate * wait.value).abs() <= 2.2 * margin + 1e-9, "{queue:?}, {wait:?} in\n{text}");
        }
    }
}
