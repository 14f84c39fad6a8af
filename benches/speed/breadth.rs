//! Every command, planner and reader, at a usual size and at ten times that.

use rand::RngExt;
use slackline::internals::Key;
use slackline::internals::{Latencies, Registry, Requests, Synth, Trace};
use slackline::scenario::{Overrides, Scenario, import};
use slackline::study::{self, Settings};
use std::path::Path;
use std::process::{Command, Stdio};

/// A name, the arguments of the command, and the file `f` for a factor on the usual size.
type Case = (String, &'static str, Box<dyn Fn(usize) -> String>);

fn rows(count: usize, row: impl Fn(usize, f64) -> String) -> String {
    let mut stream = Key::new(count as u64).stream();
    (0..count).map(|index| row(index, (3.5 - 0.8 * stream.random::<f64>().ln()).exp())).collect()
}

/// A sequence of activities with four services each.
fn workflow(steps: usize, policy: &str) -> String {
    let services = rows(4 * steps, |n, ms| {
        format!(
            "services.s{n} = {{ time.lognormal = {{ median = {:.4}, sigma = 1 }}, cost = {} }}\n",
            ms.min(200.0) / 1e3,
            1 + n % 3
        )
    });
    let activities = rows(steps, |n, _| {
        format!(
            "activities.a{n}.services = {:?}\n",
            [0, 1, 2, 3].map(|own| format!("s{}", 4 * n + own))
        )
    });
    let flow: Vec<_> = (0..steps).map(|n| format!("a{n}")).collect();
    format!(
        "{services}{activities}workflows.w = {{ flow = {flow:?}, deadline = {}, target = 0.99 }}\npolicies.p = {{ {policy} }}",
        0.3 + 0.12 * steps as f64
    )
}

fn queue(instances: usize, policy: &str) -> String {
    let stream = |name: &str, deadline| {
        format!(
            "workflows.{name} = {{ flow = 's', arrivals.poisson = 1.7, instances = {instances}, deadline = {deadline} }}\n"
        )
    };
    format!(
        "services.s = {{ time.gamma = {{ shape = 0.7, mean = 1 }}, servers = 4 }}\n{}{}policies.p = {{ {policy} }}",
        stream("a", 4),
        stream("b", 20)
    )
}

fn cases() -> Vec<Case> {
    let mut all: Vec<Case> = Vec::new();
    let mut add = |name: &str, arguments, text: Box<dyn Fn(usize) -> String>| {
        all.push((name.into(), arguments, text))
    };
    for policy in [
        "discipline = 'fifo'",
        "discipline = 'edf'",
        "discipline = 'sledge'",
        "discipline = 'priority'",
        "discipline = 'sjf'",
        "discipline = 'processor_sharing'",
        "discipline.round_robin.quantum = 0.5",
        "admission = 'share'",
        "admission = 'look_ahead'",
        "timeout = 5, retry = 2, losers = 'abort'",
        "deadlines = 'bqn'",
        "deadlines = 'tuned'",
    ] {
        add(policy, "run f", Box::new(move |size| queue(10_000 * size, policy)));
    }
    for policy in [
        "invoke = 'parallel'",
        "invoke = 'staggered'",
        "invoke = 'adaptive'",
        "invoke = 'hedge'",
        "invoke = 'dynamic'",
        "invoke.staggered.method = 'anneal'",
        "select = 'best'",
        "select = 'genetic'",
    ] {
        add(policy, "plan f", Box::new(move |size| workflow(10 * size, policy)));
    }
    add("check", "check f", Box::new(|size| workflow(1_000 * size, "")));
    add(
        "sweep",
        "run f",
        Box::new(|size| format!("sweep.seed = '1:{}'\n{}", 10 * size, queue(1_000, ""))),
    );
    add("export", "export f --to grpc", Box::new(|size| workflow(2 * size, "invoke = 'hedge'")));
    let jmeter = |size| {
        "timeStamp,elapsed,label,success\n".to_owned()
            + &rows(100_000 * size, |n, ms| format!("{n},{ms:.0},a,true\n"))
    };
    add("hedge", "hedge f --deadline 300ms --target 99.9% --export grpc", Box::new(jmeter));
    let buckets = |n, _| {
        rows(20, |le, _| {
            format!(
                "t_ms_bucket{{id=\"{n}\",le=\"{}\"}} {le}\n",
                if le < 19 { le.to_string() } else { "+Inf".into() }
            )
        })
    };
    add("Prometheus", "data inspect f", Box::new(move |size| rows(1_000 * size, buckets)));
    let trace = |size| {
        let mut text = Vec::new();
        Synth { services: 30 * size as u32, ..Synth::default() }
            .write(&mut text)
            .expect("it is memory");
        String::from_utf8(text).expect("it is text")
    };
    add("WS-DREAM", "data inspect f", Box::new(trace));
    let request = |n: usize, ms| {
        format!(
            "2024-01-{:02} {:02}:{:02}:{:02},{ms:.1}\n",
            1 + n / 86_400,
            n / 3_600 % 24,
            n / 60 % 60,
            n % 60
        )
    };
    add(
        "requests",
        "check requests.toml",
        Box::new(move |size| "arrival,duration (ms)\n".to_owned() + &rows(100_000 * size, request)),
    );
    let job = |n: usize, ms| {
        format!(
            "<job id='{}' runtime='{ms:.2}'/><child ref='{0}'><parent ref='{}'/></child>",
            n + 1,
            n / 3
        )
    };
    add(
        "DAX",
        "import f --out -",
        Box::new(move |size| format!("<adag><job id='0'/>{}</adag>", rows(1_000 * size, job))),
    );
    let task = |n, _| {
        format!(
            "<task id='{n}'/><exclusiveGateway id='g{n}'/>{}",
            [(n, "", "g"), (n, "g", ""), (n + 1, "g", "")]
                .map(|(to, a, b)| format!("<sequenceFlow sourceRef='{a}{n}' targetRef='{b}{to}'/>"))
                .concat()
        )
    };
    let start = "<startEvent id='s'/><sequenceFlow sourceRef='s' targetRef='0'/>";
    add(
        "BPMN",
        "import f --out -",
        Box::new(move |size| {
            format!(
                "<definitions><process>{start}{}<endEvent id='{}'/></process></definitions>",
                rows(50 * size, task),
                50 * size
            )
        }),
    );
    let profile =
        |n, _| format!("s{n},finds item {} of kind {},In{},Out{}\n", n % 97, n % 13, n % 7, n % 11);
    add(
        "match",
        "match item --output Out1 --registry f.csv",
        Box::new(move |size| {
            "name,description,inputs,outputs\n".to_owned() + &rows(1_000 * size, profile)
        }),
    );
    all
}

/// The same work through the library, less the files.
fn library(name: &str, arguments: &str, folder: &Path) {
    let path = folder.join("f");
    match (name, arguments.split(' ').next()) {
        ("hedge" | "Prometheus", _) => {
            drop(Latencies::read(&path, &Default::default()).expect("it is valid"))
        }
        ("WS-DREAM", _) => drop(Trace::read(&path, None).expect("it is valid")),
        ("requests", _) => drop(Requests::read(&path, &Default::default()).expect("it is valid")),
        (_, Some("import")) => drop(import(&path).expect("it is valid")),
        (_, Some("match")) => {
            drop(Registry::read(&folder.join("f.csv"), None).expect("it is valid"))
        }
        (_, command) => {
            let scenario = Scenario::load(&path, &Overrides::default()).expect("it is valid");
            let settings = Settings { plan_only: command == Some("plan"), ..Settings::default() };
            (command != Some("check"))
                .then(|| study::sweep(&scenario.points, settings).expect("it runs"));
        }
    }
}

pub fn breadth() {
    println!("{:42} command ms   ten times   library ms   ten times", "");
    for (name, arguments, text) in cases() {
        let folder = tempfile::tempdir().expect("there is a folder for temporary files");
        let write = |name: &str, text: &str| {
            std::fs::write(folder.path().join(name), text).expect("there is room")
        };
        write(
            "requests.toml",
            "services.f.time = 'recorded'\nworkflows.w = { flow = 'f', arrivals.trace = 'f' }",
        );
        let [[command, own], [large_command, large_own]] = [1, 10].map(|size| {
            let text = text(size);
            ["f", "f.csv"].iter().for_each(|name| write(name, &text));
            let command = || {
                let mut command = Command::new(env!("CARGO_BIN_EXE_slackline"));
                let output = command
                    .args(arguments.split(' '))
                    .current_dir(folder.path())
                    .stdout(Stdio::null())
                    .output()
                    .expect("it starts");
                assert!(
                    output.status.success(),
                    "{name}: {}",
                    String::from_utf8_lossy(&output.stderr)
                );
            };
            super::race(
                if size == 1 { 2 } else { 1 },
                [&command, &|| library(&name, arguments, folder.path())],
            )
        });
        println!(
            "{name:42} {:10.0} {:10.1}x {:12.0} {:10.1}x",
            1e3 * command,
            large_command / command,
            1e3 * own,
            large_own / own
        );
    }
}
