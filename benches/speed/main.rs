//! Speed, as ratios within one run: `cargo bench --bench speed`, with `-- SECTION` for one part.

mod breadth;
mod odem;
mod odem_calendar;

use odem::Network;
use slackline::internals::{Synth, Trace};
use slackline::scenario::{Overrides, Scenario};
use slackline::study::{self, PolicyResult, Settings};
use std::cell::Cell;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

/// The best of several times for each job, in seconds. They take turns, so that a busy spell of the
/// machine falls on all alike.
fn race<const N: usize>(rounds: usize, jobs: [&dyn Fn(); N]) -> [f64; N] {
    let mut best = [f64::MAX; N];
    for _ in 0..rounds {
        for (best, job) in best.iter_mut().zip(jobs) {
            let started = Instant::now();
            job();
            *best = best.min(started.elapsed().as_secs_f64());
        }
    }
    best
}

fn bundled(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("scenarios/{name}.toml"))
}

fn load(name: &str, set: &[&str]) -> Scenario {
    let set = set.iter().map(|&text| text.into()).collect();
    Scenario::load(&bundled(name), &Overrides { set, ..Overrides::default() })
        .expect("it is bundled")
}

/// Through the library, on one thread.
fn library(scenario: &Scenario, settings: Settings) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("a thread starts");
    black_box(pool.install(|| study::sweep(&scenario.points, settings)).expect("it runs"));
}

/// Through the command, with its files and charts.
fn command(name: &str, threads: u32) {
    let out = tempfile::tempdir().expect("there is a folder for temporary files");
    let mut command = Command::new(env!("CARGO_BIN_EXE_slackline"));
    command
        .arg("run")
        .arg(bundled(name))
        .args(["--threads", &threads.to_string(), "--out"])
        .arg(out.path());
    assert!(command.stdout(Stdio::null()).status().expect("it starts").success());
}

fn queues() {
    println!("model      odem-rs  command  two threads  library  calendar only");
    let models = [
        ("mm1", 0.9, 1, false, 10.0),
        ("tandem", 0.8, 10, false, 50.0),
        ("fork-join", 0.5, 2, true, 2.875),
    ];
    for (name, rate, stations, side_by_side, mean) in models {
        let scenario = load(name, &[]);
        let experiment = &scenario.points[0].experiment;
        let customers =
            experiment.model.workflows[0].instance_limit() * u64::from(experiment.replications);
        let [peer, one, two, ahead, calendar] = race(
            15,
            [
                &|| {
                    assert!(
                        (odem::mean_latency(Network { rate, stations, side_by_side }, customers)
                            / mean
                            - 1.0)
                            .abs()
                            < 0.05
                    )
                },
                &|| command(name, 1),
                &|| command(name, 2),
                &|| library(&scenario, Settings::default()),
                &|| library(&scenario, Settings { calendar_only: true, ..Settings::default() }),
            ],
        );
        let [command, threads, ahead, calendar] =
            [peer / one, one / two, peer / ahead, peer / calendar];
        println!(
            "{name:9} {peer:6.2} s {command:7.2}x {threads:11.2}x {ahead:7.2}x {calendar:13.2}x"
        );
    }
}

/// One server at load 0.85, with a time-out, a retry and a queue limit that all fire. Its calls are set
/// against the customers of a plain M/M/1 queue in odem-rs.
fn rules() {
    println!("limit by        timed out  rejected  retries  against odem-rs");
    for (name, room, rule) in
        [("waiting_room", ", waiting_room = 10", ""), ("admission", "", ", admission.queue = 10")]
    {
        let text = format!(
            "services.s = {{ time.exponential.mean = 1, servers = 1{room} }}
             workflows.w = {{ flow = 's', arrivals.poisson = 0.87, deadline = 30, instances = 500_000 }}
             policies.p = {{ timeout = 12, retry = {{ count = 1, backoff = 1 }}{rule} }}"
        );
        let scenario = Scenario::parse(&text, Path::new("rules.toml"), &Overrides::default())
            .expect("it is valid");
        let experiment = &scenario.points[0].experiment;
        let result =
            study::compare(experiment, Settings::default()).expect("it runs").policies.remove(0);
        let figure = |scope, metric| result.get(scope, metric).expect("it is measured").value;
        assert!((figure("pool:s", "utilization") - 0.85).abs() < 0.02);
        let calls = figure("service:s", "calls");
        let customers = calls as u64 * u64::from(experiment.replications);
        let network = Network { rate: 0.9, stations: 1, side_by_side: false };
        let [peer, own] = race(
            15,
            [&|| assert!(odem::mean_latency(network, customers) > 9.0), &|| {
                library(&scenario, Settings::default())
            }],
        );
        let timed_out = 100.0 * figure("service:s", "surplus_replies") / calls;
        let rejected = 100.0 * figure("pool:s", "rejected") / calls;
        let retries = 100.0 * (1.0 - figure("workflow:w", "arrived") / calls);
        println!("{name:14} {timed_out:9.1}% {rejected:8.1}% {retries:7.1}% {:15.2}x", peer / own);
    }
}

/// The seconds that SimPy takes for each customer, and its figure; nothing if it is not installed.
fn simpy(customers: f64, arguments: &[f64]) -> Option<(f64, f64)> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/simpy_models.py");
    let output = Command::new("python3")
        .arg(script)
        .args([customers].iter().chain(arguments).map(f64::to_string))
        .output()
        .ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let (seconds, figure) = text.trim().split_once(' ')?;
    Some((seconds.parse::<f64>().ok()? / customers, figure.parse().ok()?))
}

/// The models that need the calendar. Every peer has to agree with our figure.
fn peers() {
    println!("model             odem-rs  against odem-rs  against SimPy");
    let cases = [
        ("replicas", "hedged", 0.8),
        ("bqn", "ed", 2.0),
        ("bqn", "bqn", 4.0),
        ("bqn", "bqn", 8.0),
        ("bqn", "ed", 10.0),
    ];
    for (name, policy, rate) in cases {
        let (queues, lambda) = (name == "bqn", format!("lambda={rate}"));
        let scenario = load(
            name,
            &[lambda.as_str(), "workflows.order.instances=25_000"][..if queues { 2 } else { 0 }],
        );
        let (only, experiment) = ([policy.to_owned()], &scenario.points[0].experiment);
        let settings = Settings { only: &only, ..Settings::default() };
        let result = study::compare(experiment, settings).expect("it runs").policies.remove(0);
        let ours = result
            .rows
            .iter()
            .find(|row| row.metric == if queues { "on_time_rate" } else { "latency_mean" })
            .expect("it is measured")
            .estimate
            .value;
        let agrees = |figure: f64| {
            assert!((figure / ours - 1.0).abs() < 0.04, "{name}: {figure} against {ours}")
        };
        let deadlines = queues.then(|| {
            std::array::from_fn(|index| {
                result
                    .get(&format!("activity:a{}", index + 1), "deadline")
                    .expect("it has one")
                    .value
            })
        });
        let customers = (experiment.model.workflows[0].instance_limit()
            * u64::from(experiment.replications)) as usize;
        let peer = || {
            agrees(deadlines.map_or_else(
                || odem_calendar::hedged_latency(customers),
                |all| odem_calendar::share_on_time(rate, all, customers),
            ))
        };
        let arguments: Vec<f64> =
            deadlines.iter().flat_map(|all| [rate].into_iter().chain(*all)).collect();
        // SimPy times itself, so that starting Python does not count.
        let slow = Cell::new(f64::NAN);
        let python = || {
            if let Some((each, figure)) = simpy(1e5, &arguments) {
                agrees(figure);
                slow.set(slow.get().min(each * customers as f64));
            }
        };
        let [peer, own, _] = race(5, [&peer, &|| library(&scenario, settings), &python]);
        println!(
            "{:16} {peer:6.2} s {:15.2}x {:13.0}x",
            format!("{name} {policy} {rate}"),
            peer / own,
            slow.get() / own
        );
    }
}

fn replay() {
    let scenario = load(
        "hedging",
        &[
            "policies.planned.invoke=first",
            "workflows.trip={ flow = 'book', instances = 160_000, deadline = 1 }",
        ],
    );
    let [ahead, calendar] = race(
        5,
        [&|| library(&scenario, Settings::default()), &|| {
            library(&scenario, Settings { calendar_only: true, ..Settings::default() })
        }],
    );
    println!(
        "hedging: {:.1} million instances a second, {:.1}x the calendar",
        8.0 / ahead,
        calendar / ahead
    );
}

/// The slowest of a scenario's policies and points, in millions of calls a second on one thread.
fn slowest(scenario: &Scenario) -> f64 {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("a thread starts");
    let rates = || -> Vec<f64> {
        let points =
            pool.install(|| study::sweep(&scenario.points, Settings::default())).expect("it runs");
        let rate = |policy: &PolicyResult| {
            let calls: f64 = policy
                .rows
                .iter()
                .filter(|row| row.metric == "calls")
                .map(|row| row.estimate.value)
                .sum();
            let seconds = policy
                .timing
                .iter()
                .find(|row| row.metric == "simulate_seconds")
                .expect("it was simulated");
            calls * f64::from(scenario.points[0].experiment.replications)
                / seconds.estimate.value
                / 1e6
        };
        points.iter().flat_map(|point| &point.policies).map(rate).collect()
    };
    let best = (0..5)
        .map(|_| rates())
        .reduce(|best, next| best.iter().zip(next).map(|(best, next)| best.max(next)).collect());
    best.into_iter().flatten().fold(f64::MAX, f64::min)
}

fn calendar() {
    for name in ["bqn", "edge", "simfaas"] {
        println!("{name}: at least {:.1} million calls a second", slowest(&load(name, &[])));
    }
}

/// An M/M/c queue of two classes at load 0.9, and one that 100,000 calls keep waiting.
fn scaling() {
    println!(
        "discipline         1,000 servers  100,000 waiting  (time of a call, against 15 servers)"
    );
    for discipline in [
        "'fifo'",
        "'edf'",
        "'sledge'",
        "'priority'",
        "'sjf'",
        "'processor_sharing'",
        "{ round_robin = { quantum = 1 } }",
    ] {
        let rate = |servers: u32, arrivals: &str| {
            let workflow = |deadline| {
                format!(
                    "{{ flow = 's', arrivals = {arrivals}, instances = 400_000, deadline = {deadline} }}"
                )
            };
            let text = format!(
                "replications = 1\nwarmup = 0\nservices.s = {{ time.exponential.mean = 1, servers = {servers}, waiting_room = 1e6 }}
                 workflows = {{ a = {}, b = {} }}\npolicies.p.discipline = {discipline}", workflow(5), workflow(50)
            );
            slowest(
                &Scenario::parse(&text, Path::new("scaling.toml"), &Overrides::default())
                    .expect("it is valid"),
            )
        };
        let small = rate(15, "{ poisson = 6.75 }");
        let (wide, deep) = (
            small / rate(1_000, "{ poisson = 450 }"),
            small / rate(15, "{ closed = { clients = 50_000 } }"),
        );
        println!(
            "{:18} {wide:12.1}x {deep:15.1}x",
            discipline.trim_matches(['\'', '{', ' ']).split(' ').next().unwrap_or("")
        );
    }
}

fn loading() {
    let file = tempfile::NamedTempFile::new().expect("there is a folder for temporary files");
    Synth { services: 4_500, ..Synth::default() }.write(&file).expect("there is room");
    let lines = || {
        std::fs::read(file.path())
            .expect("it was written")
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count()
    };
    let [count, read] = race(
        5,
        [&|| assert!(lines() > 30_000_000), &|| {
            drop(Trace::read(file.path(), None).expect("it is valid"))
        }],
    );
    println!("30 million lines: read in {read:.2} s, {:.1}x the time to count them", read / count);
}

fn main() {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let sections: [(&str, fn()); 8] = [
        ("queues", queues),
        ("rules", rules),
        ("peers", peers),
        ("breadth", breadth::breadth),
        ("replay", replay),
        ("calendar", calendar),
        ("scaling", scaling),
        ("loading", loading),
    ];
    for (name, section) in sections {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            section();
        }
    }
}
