//! Input past a limit, and runs that go wrong.
#![cfg(unix)]

use crate::support::*;
use std::io::Write;

const QUEUE: &str = "services.s = { time.exponential.mean = 1, servers = 1 }
    workflows.w = { flow = 's', arrivals.poisson = 0.5, instances = 2000, deadline = 5 }\n";

/// Runs a line of shell in which `$S` is the command.
fn shell(sandbox: &Sandbox, line: &str) -> (Option<i32>, String) {
    let mut command = std::process::Command::new("sh");
    let output = command
        .args(["-c", line])
        .env("S", env!("CARGO_BIN_EXE_slackline"))
        .current_dir(sandbox.path(""))
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[test]
fn input_past_a_limit_is_refused_within_a_gigabyte() {
    let sandbox = Sandbox::new();
    sandbox.write("queue.toml", QUEUE);
    sandbox.write(
        "deep.toml",
        format!("workflows.w.flow = {}{}", "[".repeat(100_000), "]".repeat(100_000)),
    );
    sandbox.write("long.toml", format!("services.s.time.samples = [{}]", "1,".repeat(8_000_000)));
    sandbox.write("deep.bpmn", "<a>".repeat(100_000));
    sandbox.write("deep.json", format!("{{\"workflow\":{}", "[".repeat(100_000)));
    std::fs::File::create(sandbox.path("huge.csv")).unwrap().set_len(1 << 32).unwrap();
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    member.write_all("0 0 0 1\n".repeat(1 << 20).as_bytes()).unwrap();
    sandbox.write("bomb.gz", member.finish().unwrap().repeat(1_000));
    for (arguments, cause) in [
        ("run deep.toml", "deep.toml:1"),
        ("import deep.bpmn --out -", "nested"),
        ("import deep.json --out -", "deep.json:1"),
        ("run long.toml", "1,500,000 values"),
        ("run huge.csv", "limit"),
        ("hedge huge.csv --deadline 1 --target 0.9", "limit"),
        ("data inspect huge.csv", "limit"),
        ("data inspect bomb.gz", "limit"),
        ("hedge bomb.gz --deadline 1 --target 0.9", "limit"),
        ("sweep queue.toml --vary seed=1:1000 --vary replications=1:1000", "100000 points"),
        ("run queue.toml --set workflows.w.instances=1e11", "instances"),
    ] {
        let (status, text) = shell(&sandbox, &format!("ulimit -v 1000000; $S {arguments}"));
        assert!(status == Some(2) && text.contains(cause), "{arguments}: {status:?} {text:.500}");
    }
}

#[test]
fn an_overloaded_pool_ends_as_unstable_within_a_gigabyte() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", format!("replications = 2\n{QUEUE}policies = {{ edf.discipline = 'edf', hedged = {{ invoke.hedge.delay = 1, retry = 1 }} }}"));
    let line = "ulimit -v 1000000; $S run s.toml --threads 2 --no-charts --set workflows.w.arrivals.poisson=20 --set workflows.w.instances=1e9";
    let (status, text) = shell(&sandbox, line);
    assert!(status == Some(0) && text.contains("Pool s is unstable"), "{text}");
}

#[test]
fn a_run_that_is_killed_or_cannot_write_leaves_earlier_results_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", QUEUE);
    sandbox.succeeds("run s.toml --out o --no-charts");
    let before = sandbox.files("o");
    // A limit on file size stands in for a full disk, and kills the process unless it is ignored.
    let (status, text) = shell(
        &sandbox,
        "trap '' XFSZ; ulimit -f 64; $S run s.toml --out o --seed 2 --events >/dev/null",
    );
    assert!(status == Some(2) && text.contains("cannot write to o/events.csv"), "{text}");
    assert_eq!(sandbox.files("o"), before);
    assert_ne!(
        shell(&sandbox, "ulimit -f 64; $S run s.toml --out o --seed 2 --events >/dev/null").0,
        Some(0)
    );
    assert!(
        before
            .iter()
            .all(|(name, bytes)| std::fs::read(sandbox.path("o").join(name)).unwrap() == *bytes)
    );
    // This run would take hours.
    mentions(
        &sandbox.fails("run s.toml --set workflows.w.instances=1e10 --out s.toml/o"),
        &["cannot write"],
    );
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", QUEUE);
    assert_eq!(
        shell(&sandbox, "$S run s.toml --no-charts --out o | true; $S --help | true"),
        (Some(0), String::new())
    );
    assert!(sandbox.path("o/summary.csv").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_is_lost_is_an_error() {
    let (status, said) = shell(&Sandbox::new(), "$S schema > /dev/full");
    assert_eq!(status, Some(2));
    mentions(&said, &["standard output"]);
}

#[test]
fn a_thousand_workflows_run_within_half_a_gigabyte() {
    let sandbox = Sandbox::new();
    let mut text = "replications = 3\nservices.s = { time.lognormal = { mean = 0.02, sigma = 2 }, servers = 200 }\n".to_owned();
    for index in 0..1_000 {
        text += &format!(
            "workflows.w{index} = {{ flow = 's', arrivals.poisson = 2, instances = 50, deadline = 9, target = 0.5 }}\n"
        );
    }
    for index in 1..=5 {
        text += &format!("policies.p{index}.timeout = {index}\n");
    }
    sandbox.write("s.toml", text);
    let (status, text) = shell(&sandbox, "ulimit -d 500000; $S run s.toml --threads 2 --no-charts");
    assert!(status == Some(0) && text.contains("988 more workflows"), "{status:?} {text:.500}");
}
