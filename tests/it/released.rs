//! What a release stored still opens, and the programs that it showed still compile. The files under
//! `tests/released` are that release's own, and are never edited.

use crate::support::*;
use std::fs;
use std::path::Path;

#[rustfmt::skip]
#[path = "../released/programs/front_page.rs"]
mod front_page;
#[rustfmt::skip]
#[path = "../released/programs/own_discipline.rs"]
#[expect(dead_code, reason = "it only has to compile")]
mod own_discipline;
#[rustfmt::skip]
#[path = "../released/programs/own_invocation.rs"]
#[expect(dead_code, reason = "it only has to compile")]
mod own_invocation;

/// The released manual names this field.
#[test]
fn running_ahead_can_be_turned_off_as_the_released_manual_says() {
    let options = slackline::sim::Options { run_ahead: false, ..Default::default() };
    assert_ne!(options.run_ahead, slackline::sim::Options::default().run_ahead);
}

/// A folder with a copy of what format 1 stored.
fn format_1() -> Sandbox {
    let (sandbox, stored) =
        (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/format-1"));
    fs::copy(stored.join("queue.toml"), sandbox.path("queue.toml")).unwrap();
    for folder in ["results", "shard-1", "shard-2"] {
        fs::create_dir(sandbox.path(folder)).unwrap();
        for entry in fs::read_dir(stored.join(folder)).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), sandbox.path(folder).join(entry.file_name())).unwrap();
        }
    }
    sandbox
}

#[test]
fn released_results_are_plotted_and_replaced() {
    let sandbox = format_1();
    sandbox.succeeds("plot results --x rate --y latency_mean --out mean.svg");
    mentions(&sandbox.read("mean.svg"), &["<svg", "rate"]);
    sandbox.succeeds("run queue.toml --no-charts --out results");
    assert!(sandbox.files("results").keys().all(|name| !name.contains("kept")));
    mentions(&sandbox.read("results/manifest.json"), &["\"build\""]);
}

#[test]
fn the_units_of_another_build_are_run_again_and_never_mixed_in() {
    let sandbox = format_1();
    sandbox.succeeds("run queue.toml --no-charts --out whole");
    sandbox.succeeds("run queue.toml --shard 2/2 --out own-2");
    // A later build stores units that this one could read: here, those of another seed.
    sandbox.succeeds("run queue.toml --shard 1/2 --out later-1");
    sandbox.succeeds("run queue.toml --shard 1/2 --seed 7 --out other");
    let manifest = |folder: &str| -> serde_json::Value {
        serde_json::from_str(&sandbox.read(&format!("{folder}/manifest.json"))).unwrap()
    };
    let mut later = manifest("later-1");
    later["build"] = "another".into();
    later["files"] = manifest("other")["files"].clone();
    sandbox.write("later-1/manifest.json", later.to_string());
    fs::copy(sandbox.path("other/units.bin"), sandbox.path("later-1/units.bin")).unwrap();
    fs::remove_file(sandbox.path("queue.toml")).unwrap();

    for (shards, foreign) in [
        ("shard-1 shard-2", "2 of the 2"),
        ("own-2 shard-1", "1 of the 2"),
        ("later-1 own-2", "1 of the 2"),
    ] {
        let (status, _, notes) =
            sandbox.status(&format!("merge {shards} --no-charts --out merged"));
        assert_eq!(status, 0, "{notes}");
        mentions(&notes, &["another build", foreign, "run again"]);
        assert_eq!(sandbox.read("merged/summary.csv"), sandbox.read("whole/summary.csv"));
    }
    mentions(&sandbox.fails("merge other shard-2 --out merged"), &["does not match"]);
}
