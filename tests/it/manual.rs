//! The manual's commands and scenarios, the schema, and the HTML report.

use crate::support::*;
use serde_json::Value;
use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

/// Each fenced block, with what follows its opening fence.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

/// Follows each page in a folder that has what a clone has. A `toml` block that begins with a file's name
/// is saved, an `sh` block is run, and each line of a `text` block must be in what that printed.
#[cfg(unix)]
#[test]
fn the_manuals_commands_print_what_it_says() {
    let (mut commands, binary) = (0, Path::new(env!("CARGO_BIN_EXE_slackline")).parent().unwrap());
    for path in [files(".", "md"), files("docs", "md"), files("docs/guides", "md")].concat() {
        let (sandbox, page, mut printed) =
            (Sandbox::new(), fs::read_to_string(&path).unwrap(), String::new());
        ["scenarios", "datasets"].iter().for_each(|name| {
            std::os::unix::fs::symlink(root().join(name), sandbox.path(name)).unwrap()
        });
        let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        for (kind, text) in blocks(&page) {
            match (
                kind,
                text.lines()
                    .next()
                    .and_then(|line| line.strip_prefix("# "))
                    .filter(|name| name.ends_with(".toml")),
            ) {
                ("toml", Some(name)) => drop(sandbox.write(name, text)),
                ("sh", _) => {
                    let search = format!("{}:{}", binary.display(), std::env::var("PATH").unwrap());
                    let output = std::process::Command::new("sh")
                        .args(["-ec", text])
                        .env("PATH", search)
                        .current_dir(sandbox.path(""))
                        .output()
                        .unwrap();
                    assert!(
                        output.status.success(),
                        "{}: {text}\n{}",
                        path.display(),
                        String::from_utf8_lossy(&output.stderr)
                    );
                    (printed, commands) = (String::from_utf8(output.stdout).unwrap(), commands + 1);
                }
                ("text", _) => text.lines().for_each(|line| {
                    assert!(
                        squeezed(&printed).contains(&squeezed(line)),
                        "{}: `{line}` is not in:\n{printed}",
                        path.display()
                    )
                }),
                _ => {}
            }
        }
        for link in page
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|link| !link.contains("://"))
        {
            assert!(
                path.with_file_name(link).exists() || link.is_empty(),
                "{}: {link}",
                path.display()
            );
        }
    }
    assert!(commands > 15, "{commands}");
}

#[test]
fn the_schema_accepts_every_bundled_scenario() {
    let (mut schemas, mut compiler, schema) =
        (boon::Schemas::new(), boon::Compiler::new(), slackline::scenario::schema());
    compiler.add_resource("urn:scenario", schema.clone()).unwrap();
    let index = compiler.compile("urn:scenario", &mut schemas).unwrap();
    let accepts = |text: &str| {
        schemas.validate(&toml::from_str(text).unwrap(), index).map_err(|error| error.to_string())
    };
    for path in ["scenarios", "scenarios/papers", "scenarios/templates"]
        .map(|folder| files(folder, "toml"))
        .concat()
    {
        assert_eq!(accepts(&fs::read_to_string(&path).unwrap()), Ok(()), "{}", path.display());
    }
    assert!(
        accepts("services.s.tme = 1").is_err() && accepts("policies.p.invoke = 'best'").is_err()
    );
}

/// Every key that `schema` declares, at any depth, with its schema.
fn keys<'a>(schema: &'a Value, all: &mut Vec<(&'a str, &'a Value)>) {
    match schema {
        Value::Object(entries) => {
            if entries.get("additionalProperties") == Some(&Value::Bool(false)) {
                let own = entries["properties"].as_object().unwrap();
                all.extend(own.iter().map(|(name, schema)| (name.as_str(), schema)));
            }
            entries.values().for_each(|inner| keys(inner, all));
        }
        Value::Array(items) => items.iter().for_each(|inner| keys(inner, all)),
        _ => {}
    }
}

#[test]
fn every_key_is_described_is_in_the_manual_and_has_a_reader() {
    let read = |paths: Vec<PathBuf>| -> String {
        let wanted = paths.iter().filter(|path| !path.ends_with("keys.rs"));
        wanted.map(|path| fs::read_to_string(path).unwrap()).collect()
    };
    let manual = read(files("docs", "md"));
    // Spans of code are between backticks, and so are fenced blocks.
    let code: String =
        manual.split('`').skip(1).step_by(2).map(|span| format!(" {span} ")).collect();
    let in_manual: HashSet<&str> = code.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let readers = read(files("src/scenario", "rs"));
    // A reader's last arm stands for these.
    let unnamed = ["closed", "random", "dynamic", "exhaustive", "fifo", "ud", "gap"];
    let schema = slackline::scenario::schema();
    let mut all = Vec::new();
    keys(&schema, &mut all);
    assert!(all.len() > 250);
    let missing: BTreeSet<&str> =
        all.iter().map(|key| key.0).filter(|name| !in_manual.contains(name)).collect();
    assert_eq!(missing, BTreeSet::new(), "the manual lacks these");
    for (name, schema) in all {
        assert!(schema["description"].as_str().is_some_and(|text| !text.is_empty()), "{name}");
        assert!(
            readers.contains(&format!("\"{name}\"")) || unnamed.contains(&name),
            "{name} is not read"
        );
    }
}

#[test]
fn giving_a_key_its_declared_default_changes_nothing() {
    let text = "services.s = { time = 1, servers = 1, sandbox = {}, changes = [{ at = 5 }] }
        activities.a.services = ['s']
        workflows.w = { flow = 'a', arrivals.closed.clients = 2, deadline = 5, target = 0.9 }
        policies.p = {}
        policies.q = { invoke.hedge = {}, retry.count = 1, budget.ratio = 0.1, discipline.edf = {}, admission.share = {} }
        policies.r = { invoke.dynamic = {}, deadlines.bqn.rate = 0.1, discipline.sledge = {}, admission.look_ahead = {} }";
    let read = |set: &[&str]| {
        format!("{:?}", load_with(Path::new("t.toml"), text, set).points[0].experiment)
    };
    let schema = slackline::scenario::schema();
    let paths = "services.s services.s.sandbox activities.a workflows.w workflows.w.arrivals.closed policies.p \
        policies.q.invoke.hedge policies.q.retry policies.q.budget policies.q.discipline.edf policies.q.admission.share \
        policies.r.invoke.dynamic policies.r.deadlines.bqn policies.r.discipline.sledge policies.r.admission.look_ahead";
    let mut tried = 0;
    for path in paths.split(' ').chain([""]) {
        let mut table = &schema;
        for name in path.split('.').filter(|name| !name.is_empty()) {
            let value = table["properties"].get(name).unwrap_or(&table["additionalProperties"]);
            table = value["anyOf"]
                .as_array()
                .unwrap()
                .iter()
                .find(|form| form["type"] == "object")
                .unwrap();
        }
        for (name, key) in table["properties"].as_object().unwrap() {
            if let Some(default) = key.get("default") {
                let set = format!("{path}.{name}={default}");
                assert_eq!(read(&[set.trim_start_matches('.')]), read(&[]), "{set}");
                tried += 1;
            }
        }
    }
    assert!(tried > 40, "{tried}");
}

#[test]
fn the_report_stands_alone_and_keeps_names_as_text() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        "title = '</title><script>'
         services = { '<b>' = { time = 0.9, servers = 1 }, quick.time = 2 }
         workflows.'<i>' = { flow = ['quick', '<b>'], arrivals.poisson = 1, deadline = 99, target = 0.5 }
         policies = { '<u>' = {}, other.timeout = 5 }",
    );
    sandbox.succeeds("run s.toml --out o");
    let page = sandbox.read("o/report.html");
    assert!(
        ["<script", "<b>", "<i>", "<u>", "src=", "href="]
            .iter()
            .all(|markup| !page.contains(markup))
    );
    assert!(
        ["Verdicts", "Results", "Charts", "Workflow", "Inputs"]
            .map(|name| page.find(&format!("<h2>{name}")).unwrap())
            .is_sorted()
    );
    mentions(&page, &["<svg", "The bottleneck is <strong>&lt;b&gt;</strong>", "class=\"met"]);
}

#[test]
fn every_command_has_help_with_an_example() {
    let sandbox = Sandbox::new();
    for command in
        "run sweep plan hedge export import reproduce check plot match new merge schema completions"
            .split(' ')
    {
        mentions(&sandbox.succeeds(&format!("{command} --help")), &["Example"]);
        mentions(&sandbox.succeeds("completions bash"), &[command]);
    }
}
