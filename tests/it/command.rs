//! The command, as a user runs it.

use crate::support::*;
use slackline::model::Selection;
use slackline::report::read_frame;
use std::fs;

const SMALL: &str = "
    parameters.lambda = 0.4
    services.s = { time = { exponential = { mean = 1 } }, servers = 2 }
    activities.a.services = ['s', 's']
    workflows.w = { flow = 'a', arrivals = { poisson = '$lambda' }, instances = 2000, deadline = 4, target = 0.99 }
    policies = { plain = {}, hedged = { invoke = { schedule = [0, 1] }, losers = 'abort' } }";

fn small() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", SMALL);
    sandbox
}

#[test]
fn the_main_job_compares_policies_and_writes_csv_and_charts() {
    let sandbox = Sandbox::new();
    let out = sandbox.succeeds(&format!("run {}", bundled_path("hedging").display()));
    mentions(&out, &["parallel", "sequential", "staggered", "synthetic", "Latencies cover only"]);
    let files = sandbox.files("results/hedging");
    assert!(files["summary.csv"].starts_with(b"policy,scope,metric,value,low,high\n"));
    assert!(files["latency_tail.png"].starts_with(b"\x89PNG"));
    mentions(
        &sandbox.read("results/hedging/latency_tail.svg"),
        &["staggered", "deadline", "synthetic data"],
    );
    mentions(&sandbox.read("results/hedging/plans.csv"), &["staggered,trip,1,book,ws/8,0.4,"]);
    let manifest: serde_json::Value = serde_json::from_slice(&files["manifest.json"]).unwrap();
    assert_eq!(manifest["inputs"][0]["sha256"].as_str().unwrap().len(), 64);
}

#[test]
fn every_template_runs_in_an_empty_folder_and_is_never_overwritten() {
    let sandbox = Sandbox::new();
    for template in ["hedging", "queue", "workflow"] {
        sandbox.succeeds(&format!("new {template}"));
        sandbox.succeeds(&format!("run {template}.toml --set replications=2 --no-charts"));
        mentions(&sandbox.fails(&format!("new {template}")), &["exists already"]);
    }
    mentions(
        &sandbox.succeeds("check queue.toml --set lambda=1.25"),
        &["server", "1.25", "overloaded"],
    );
}

#[test]
fn a_sweep_of_mm1_follows_its_curve() {
    let sandbox = Sandbox::new();
    sandbox.succeeds(&format!(
        "sweep {} --vary lambda=0.1:0.9:0.1 --out o",
        bundled_path("mm1").display()
    ));
    let frame = read_frame(&sandbox.path("o/summary.csv")).unwrap();
    let means =
        frame.select(&Selection { metric: "latency_mean".into(), ..Selection::default() }).unwrap();
    assert_eq!(
        means.iter().map(|mean| mean.cell(0)).collect::<Vec<_>>().join(" "),
        "0.1 0.2 0.3 0.4 0.5 0.6 0.7 0.8 0.9"
    );
    for mean in means {
        let (estimate, rate) = (mean.row.estimate, mean.cell(0).parse::<f64>().unwrap());
        assert!(
            (estimate.value - 1.0 / (1.0 - rate)).abs() < 4.0 * estimate.margin().unwrap() / 2.262,
            "{rate}: {estimate:?}"
        );
    }
    mentions(&sandbox.read("o/latency_mean.svg"), &["lambda", "Mean latency (s)"]);
}

#[test]
fn results_do_not_depend_on_threads_or_on_what_else_is_run() {
    let sandbox = small();
    let summary = |arguments: &str| {
        sandbox.succeeds(&format!("sweep s.toml --no-charts {arguments}"));
        sandbox.read("results/s/summary.csv")
    };
    let whole = summary("--vary lambda=0.4,0.8 --threads 1");
    assert_eq!(summary("--vary lambda=0.4,0.8 --threads 5"), whole);
    let part: Vec<&str> = whole.lines().filter(|line| line.starts_with("0.8,hedged")).collect();
    assert_eq!(
        summary("--vary lambda=0.8 --policy hedged").lines().skip(1).collect::<Vec<_>>(),
        part
    );
    assert_ne!(summary("--vary lambda=0.4,0.8 --seed 2"), whole);
}

#[test]
fn require_fails_unless_every_target_is_met() {
    let status = |policy: &str| {
        small().status(&format!("run s.toml --no-charts --require --policy {policy}")).0
    };
    assert_eq!([status("plain"), status("hedged")], [1, 0]);
}

#[test]
fn json_and_events_agree_with_the_summary() {
    let sandbox = small();
    let out = sandbox.succeeds("run s.toml --json --events --no-charts --policy plain");
    let json: serde_json::Value = serde_json::from_str(&out).unwrap();
    let rows = json["points"][0]["policies"][0]["summary"].as_array().unwrap();
    let late = rows.iter().find(|row| row["metric"] == "late").unwrap()["value"].as_f64().unwrap();
    let events = sandbox.read("results/s/events.csv");
    assert_eq!(
        (events.lines().count(), events.matches(",late,a\n").count()),
        (20_001, (late * 10.0).round() as usize)
    );
}

#[test]
fn a_new_run_replaces_its_own_files_and_keeps_all_others() {
    let sandbox = small();
    fs::create_dir(sandbox.path("o")).unwrap();
    sandbox.write("o/summary.csv", "mine");
    sandbox.succeeds("run s.toml --out o");
    sandbox.write("o/miss_rate.svg", "edited");
    sandbox.succeeds("run s.toml --out o --no-charts --policy plain");
    let names: Vec<String> = sandbox.files("o").into_keys().collect();
    assert_eq!(
        names,
        [
            "manifest.json",
            "miss_rate.svg",
            "plans.csv",
            "report.html",
            "summary.csv",
            "summary.kept-1.csv",
            "timing.csv",
            "verdicts.csv"
        ]
    );
    assert_eq!(sandbox.read("o/summary.kept-1.csv"), "mine");
}

#[test]
fn names_stay_text() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        r#"title = "<b>&\u0001"
           services.s.time = { exponential = { mean = 1 } }
           workflows = { "../x" = { flow = "s", deadline = 1 }, y = { flow = "s" } }
           policies = { "=1+1" = {}, "a,\"b\"" = {} }"#,
    );
    sandbox.succeeds("run s.toml --out o");
    mentions(&sandbox.read("o/summary.csv"), &["\n'=1+1,workflow:../x,"]);
    mentions(&sandbox.read("o/1-_x-miss_rate.svg"), &["&lt;b&gt;&amp;"]);
    sandbox.succeeds("plot o --x policy --y latency_p99 --out p.svg");
    mentions(&sandbox.read("p.svg"), &["\n=1+1\n", "a,&quot;b&quot;"]);
}

#[test]
fn plot_draws_what_is_selected_also_from_a_spreadsheets_copy() {
    let sandbox = small();
    sandbox.succeeds(
        "sweep s.toml --vary lambda=0.2,0.4 --vary services.s.servers=1,2 --out o --no-charts",
    );
    let plot = |csv: &str| {
        sandbox.succeeds(&format!("plot {csv} --x lambda --y wait_mean --scope pool:s --only policy=plain --log-y --out p.svg"));
        sandbox.read("p.svg")
    };
    let svg = plot("o/summary.csv");
    assert!(svg.contains("services.s.servers = 2") && !svg.contains("hedged"));
    let summary = sandbox.read("o/summary.csv").replace(',', ";");
    let (header, rows) = summary.split_once('\n').unwrap();
    sandbox.write(
        "o/copy.csv",
        format!("\u{feff}{header}\r\n{}", rows.replace('.', ",").replace('\n', "\r\n")),
    );
    assert_eq!(plot("o/copy.csv"), svg);
    mentions(&sandbox.fails("plot o --x lambda --y latency_men"), &["did you mean `latency_mean`"]);
}

/// The kernel's high-water mark of the command's memory, read while it waits to write its results.
#[cfg(target_os = "linux")]
#[test]
fn memory_follows_the_instances_in_flight() {
    use std::io::Read;
    use std::process::{Command, Stdio};
    let sandbox = small();
    let peak = |instances: &str| -> f64 {
        let mut command = Command::new(env!("CARGO_BIN_EXE_slackline"));
        // More output than a pipe holds keeps the process alive until it has been read.
        let title = format!("title={}", "x".repeat(100_000));
        let set = [
            &title,
            "replications=1",
            "policies.hedged.invoke.schedule.1=1e7",
            "workflows.w.deadline=1e8",
            instances,
        ];
        command.current_dir(sandbox.path("")).args([
            "run",
            "s.toml",
            "--no-charts",
            "--threads",
            "1",
            "--policy",
            "hedged",
        ]);
        let mut child = command
            .args(set.iter().flat_map(|set| ["--set", set]))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut out = child.stdout.take().unwrap();
        out.read_exact(&mut [0]).unwrap();
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        drop(out);
        assert!(child.wait().unwrap().success(), "a closed pipe is no error");
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    let [short, long] = ["workflows.w.instances=1e5", "workflows.w.instances=1e7"].map(peak);
    assert!(long < 1.25 * short, "{short} kB, then {long} kB");
}
