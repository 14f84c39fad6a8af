//! The manual's commands and scenarios, the schema, and the HTML report.

use crate::support::*;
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
fn the_schema_accepts_every_bundled_scenario_and_has_the_readers_keys() {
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
    for table in ["data", "registries", "pools", "services", "activities", "workflows", "policies"]
    {
        // For a key that is like no other, the reader lists those that it knows.
        let message = refusal(&format!("{table}.x.qqqqqqqq = 1"));
        let listed = message
            .split("`qqqqqqqq`")
            .nth(1)
            .unwrap()
            .lines()
            .next()
            .unwrap()
            .split('`')
            .skip(1)
            .step_by(2);
        let known = &schema["properties"][table]["additionalProperties"]["anyOf"][0]["properties"];
        listed.for_each(|key| assert!(known.get(key).is_some(), "{table}: {key}"));
    }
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
