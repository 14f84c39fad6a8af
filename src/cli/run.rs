//! `run`, `sweep` and `check`.

use super::args::{RunArgs, ScenarioArgs};
use super::{Failure, say, warn};
use crate::plan::plan;
use crate::report::{Folder, Report, Written, file_name, load_table};
use crate::scenario::{Overrides, Scenario, unknown};
use crate::stats::Verdict;
use crate::study::{self, PointResult, Settings};
use indicatif::{ProgressBar, ProgressStyle};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

pub(super) fn run(args: &RunArgs, vary: &[String]) -> Result<ExitCode, Failure> {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(args.threads.map_or(0, usize::from));
    threads.build()?.install(|| {
        let set =
            args.scenario.set.iter().cloned().chain(args.seed.map(|seed| format!("seed={seed}")));
        let scenario =
            load(&args.scenario.file, &Overrides { set: set.collect(), vary: vary.to_vec() })?;
        let experiment = &scenario.points[0].experiment;
        let policies = experiment.policies.iter().map(|policy| policy.name.as_str());
        if let Some(name) =
            args.policy.iter().find(|name| !policies.clone().any(|known| known == *name))
        {
            return Err(unknown("policy", name, policies).into());
        }
        if args.require
            && experiment.model.workflows.iter().all(|workflow| workflow.target.is_none())
        {
            return Err("--require needs a workflow with a `target`".into());
        }
        let out = args
            .out
            .clone()
            .unwrap_or_else(|| Path::new("results").join(file_name(&scenario.name)));
        Folder::check(&out)?;

        let points = simulate(&scenario, &args.policy)?;
        let report = Report::new(&scenario, &points);
        say(if args.json { format!("{:#}\n", report.json()) } else { report.to_string() });
        let mut folder = Folder::open(&out)?;
        report.add_tables(&mut folder)?;
        if args.events {
            report.add_events(&mut folder)?;
        }
        if !args.no_charts {
            report.add_charts(&mut folder)?;
        }
        announce(&out, &folder.commit(report.manifest())?, args.json);

        let mut judgements =
            points.iter().flat_map(|point| &point.policies).flat_map(|policy| &policy.judgements);
        Ok(ExitCode::from(u8::from(
            args.require && judgements.any(|judged| judged.verdict != Verdict::Met),
        )))
    })
}

fn load(file: &Path, overrides: &Overrides) -> Result<Scenario, Failure> {
    let spinner = ProgressBar::new_spinner()
        .with_message("reading")
        .with_finish(indicatif::ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(120));
    Ok(Scenario::load(file, overrides)?)
}

/// The bar goes to standard error, and only to a terminal.
fn simulate(scenario: &Scenario, only: &[String]) -> Result<Vec<PointResult>, Failure> {
    const TICKS: f64 = 1e12;
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%, {eta} left")?;
    let bar = ProgressBar::new(TICKS as u64).with_style(style).with_message("simulating");
    let progress = |share: f64| bar.inc((share * TICKS / scenario.points.len() as f64) as u64);
    let points = study::sweep(
        &scenario.points,
        Settings { only, progress: Some(&progress), ..Settings::default() },
    );
    bar.finish_and_clear();
    Ok(points?)
}

fn announce(out: &Path, written: &Written, quiet: bool) {
    for kept in &written.set_aside {
        warn(format_args!(
            "note: a file that was not an earlier result, or had been changed, is now {}",
            out.join(kept).display()
        ));
    }
    let mut files: Vec<String> =
        written.files.iter().filter(|name| name.ends_with(".csv")).cloned().collect();
    let charts: Vec<&str> =
        written.files.iter().filter_map(|name| name.strip_suffix(".svg")).collect();
    files.extend((!charts.is_empty()).then(|| format!("and as SVG and PNG {}", charts.join(", "))));
    if !quiet {
        say(format_args!("\nWrote to {}: {}\n", out.display(), files.join(", ")));
    }
}

pub(super) fn check(args: &ScenarioArgs) -> Result<(), Failure> {
    let scenario = load(&args.file, &Overrides { set: args.set.clone(), vary: Vec::new() })?;
    say(load_table(&scenario, |point| {
        let experiment = &scenario.points[point].experiment;
        experiment
            .policies
            .iter()
            .map(|policy| (policy.name.clone(), plan(&experiment.model, policy).policy))
            .collect()
    }));
    Ok(())
}
