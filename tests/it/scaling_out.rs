//! Shards, resuming, precision, and policies from outside the crate.

use crate::support::*;
use slackline::model::Model;
use slackline::policy::{Job, Policy};
use slackline::report::BUILD;
use slackline::study::{self, Settings};
use std::sync::Arc;

const SCENARIO: &str = "replications = 5
    data.ws.synthetic = { services = 4, users = 20, slices = 8 }
    services.db = { time.exponential.mean = 0.1, servers = 1 }
    activities.a.services = ['ws/0', 'ws/1', 'ws/2']
    workflows.w = { flow = 'a', deadline = 2, target = 0.8, instances = 500 }
    workflows.q = { flow = 'db', arrivals.poisson = '$rate', instances = 500 }
    policies = { plain = {}, planned.invoke = 'staggered' }
    parameters.rate = 1
    sweep.rate = [2, 5, 8]";

fn sharded(sandbox: &Sandbox, command: &str, count: u32) -> String {
    let run =
        |index| sandbox.succeeds(&format!("{command} --shard {index}/{count} --out s{index}"));
    (1..=count).for_each(|index| drop(run(index)));
    (1..=count).rev().map(|index| format!(" s{index}")).collect()
}

#[test]
fn merged_shards_equal_the_whole_run() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", SCENARIO);
    for (command, count, files) in [
        (
            "sweep s.toml --vary rate=3,6,9 --seed 4",
            4,
            &["summary.csv", "differences.csv", "verdicts.csv", "plans.csv"][..],
        ),
        ("run s.toml --set rate=2 --policy plain", 7, &["summary.csv"]),
        ("reproduce bach-fig8 --set replications=2", 3, &["claims.csv", "bach-fig8/summary.csv"]),
    ] {
        sandbox.succeeds(&format!("{command} --no-charts --out whole"));
        let shards = sharded(&sandbox, command, count);
        sandbox.succeeds(&format!("merge{shards} --no-charts --out merged"));
        for file in files {
            assert_eq!(
                sandbox.read(&format!("merged/{file}")),
                sandbox.read(&format!("whole/{file}")),
                "{command}: {file}"
            );
        }
    }
}

#[test]
fn a_merge_uses_the_stored_units_and_runs_none() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", SCENARIO);
    let shards = sharded(&sandbox, "run s.toml", 2);
    std::fs::remove_file(sandbox.path("s.toml")).unwrap();
    ["a", "b"]
        .iter()
        .for_each(|out| drop(sandbox.succeeds(&format!("merge{shards} --no-charts --out {out}"))));
    // Two runs would never take the very same time.
    assert_eq!(sandbox.read("a/timing.csv"), sandbox.read("b/timing.csv"));
}

#[test]
fn wrong_shards_are_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", SCENARIO);
    sharded(&sandbox, "run s.toml", 3);
    sandbox.succeeds("run s.toml --shard 2/3 --seed 9 --out other");
    for (shards, parts) in [
        ("s1", &["missing: 2/3, 3/3"][..]),
        ("s1 s2 s3 s2", &["2/3 is given twice"]),
        ("s1 other s3", &["2/3 in other does not match"]),
        ("s1 s2 nowhere", &["nowhere is not"]),
    ] {
        mentions(&sandbox.fails(&format!("merge {shards} --out m")), parts);
    }
    sandbox.write("s3/units.bin", "");
    mentions(&sandbox.fails("merge s1 s2 s3 --out m"), &["3/3 in s3 is damaged"]);
    assert!(!sandbox.path("m").exists());
}

#[test]
fn an_interrupted_run_resumes_from_its_finished_units() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", SCENARIO);
    sandbox.succeeds("run s.toml --no-charts --out whole");
    sharded(&sandbox, "run s.toml", 2);
    // A shard's units, cut off within the last, are what an interrupted run leaves.
    let manifest: serde_json::Value =
        serde_json::from_str(&sandbox.read("s1/manifest.json")).unwrap();
    let (units, journal) = (
        std::fs::read(sandbox.path("s1/units.bin")).unwrap(),
        format!("o/.slackline-{}-{BUILD}.units", manifest["fingerprint"].as_str().unwrap()),
    );
    std::fs::create_dir(sandbox.path("o")).unwrap();
    sandbox.write(&journal, &units[..units.len() - 5]);
    assert_eq!(sandbox.status("run s.toml --no-charts --out o --seed 2").2, "");
    mentions(
        &sandbox.status("run s.toml --no-charts --out o").2,
        &["resuming from 7 finished units"],
    );
    assert_eq!(sandbox.read("o/summary.csv"), sandbox.read("whole/summary.csv"));
    assert!(!sandbox.path(&journal).exists());
}

#[test]
fn replications_are_added_until_the_intervals_are_tight() {
    let scenario = load(
        "services.s = { time.exponential.mean = 1, servers = 1 }\nworkflows.w = { flow = 's', arrivals.poisson = 0.7, instances = 5000 }",
    );
    let result = study::compare(
        &scenario.points[0].experiment,
        Settings { precision: Some(0.01), ..Settings::default() },
    )
    .unwrap();
    let latency = result.policies[0].of("latency_mean");
    assert!(result.replications > 50 && result.precise == Some(true), "{}", result.replications);
    assert!((0.005..=0.01).contains(&(latency.margin().unwrap() / latency.value)), "{latency:?}");
    agrees(latency, 1.0 / 0.3);
}

#[test]
fn a_discipline_of_ones_own_is_compared_on_the_same_draws() {
    let scenario = load(
        "services.s = { time.exponential.mean = 1, servers = 1 }
         workflows = { w = { flow = 's', arrivals.poisson = 0.4, deadline = 3 }, v = { flow = 's', arrivals.poisson = 0.4, deadline = 30 } }
         policies = { fifo = {}, edf.discipline.edf.preempt = false, own = {} }",
    );
    let edf = |_: &Model, policy: &mut Policy| {
        policy.pools[0].ranking = Some(Arc::new(|job: &Job| job.due.0))
    };
    let result = study::compare(
        &scenario.points[0].experiment,
        Settings { custom: &[("own", &edf)], ..Settings::default() },
    )
    .unwrap();
    let [fifo, edf, own] = [0, 1, 2].map(|index| result.policies[index].of("latency_mean"));
    assert!(own == edf && own.value < fifo.value);
}
