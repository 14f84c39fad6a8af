//! `run`, `sweep`, `plan` and `check`.

use super::args::{CheckArgs, RunArgs, StudyArgs};
use super::{Failure, say, warn};
use crate::model::{Point, PolicySettings};
use crate::plan::plan;
use crate::report::{ClaimRow, Folder, Report, Written, file_name, load_table};
use crate::scenario::{Overrides, Scenario, unknown};
use crate::stats::Verdict;
use crate::study::{self, PointResult, Settings};
use indexmap::IndexSet;
use indicatif::{ProgressBar, ProgressStyle};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

impl StudyArgs {
    pub fn sets(&self) -> impl Iterator<Item = String> {
        self.set.iter().cloned().chain(self.seed.map(|seed| format!("seed={seed}")))
    }

    pub fn settings(&self) -> Settings<'_> {
        Settings { only: &self.policy, ..Settings::default() }
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        self.out.clone().unwrap_or_else(|| Path::new("results").join(file_name(name)))
    }

    pub fn check_policies(&self, scenarios: &[Scenario]) -> Result<(), String> {
        let policies =
            scenarios.iter().flat_map(|scenario| &scenario.points[0].experiment.policies);
        let known: IndexSet<&str> = policies.map(|policy| policy.name.as_str()).collect();
        self.policy
            .iter()
            .find(|name| !known.contains(name.as_str()))
            .map_or(Ok(()), |name| Err(unknown("policy", name, known)))
    }

    pub fn load(&self, file: &Path, vary: &[String]) -> Result<Scenario, Failure> {
        let scenario = load(
            file,
            &Overrides { set: self.sets().collect(), vary: vary.to_vec(), full: false },
        )?;
        self.check_policies(std::slice::from_ref(&scenario))?;
        Ok(scenario)
    }
}

pub(super) fn in_pool<T: Send>(
    args: &StudyArgs,
    work: impl FnOnce() -> Result<T, Failure> + Send,
) -> Result<T, Failure> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(args.threads.map_or(0, usize::from))
        .build()?
        .install(work)
}

pub(super) fn run(args: &RunArgs, vary: &[String]) -> Result<ExitCode, Failure> {
    in_pool(&args.study, || {
        let scenario = args.study.load(&args.file, vary)?;
        if args.require
            && scenario.points[0]
                .experiment
                .model
                .workflows
                .iter()
                .all(|workflow| workflow.target.is_none())
        {
            return Err("--require needs a workflow with a `target`".into());
        }
        let points = study(
            &scenario,
            &args.study,
            args.study.settings(),
            &args.study.folder(&scenario.name),
            args.events,
        )?;
        let mut judgements =
            points.iter().flat_map(|point| &point.policies).flat_map(|policy| &policy.judgements);
        Ok(ExitCode::from(u8::from(
            args.require && judgements.any(|judged| judged.verdict != Verdict::Met),
        )))
    })
}

pub(super) fn plan_only(file: &Path, args: &StudyArgs) -> Result<(), Failure> {
    in_pool(args, || {
        let scenario = args.load(file, &[])?;
        // A folder of its own, or a quick plan would replace the results of a long run.
        let out = args.out.clone().unwrap_or_else(|| args.folder(&scenario.name).join("plan"));
        study(&scenario, args, Settings { plan_only: true, ..args.settings() }, &out, false)
            .map(drop)
    })
}

/// Runs a scenario, shows its results and writes them to `out`.
fn study(
    scenario: &Scenario,
    args: &StudyArgs,
    settings: Settings,
    out: &Path,
    events: bool,
) -> Result<Vec<PointResult>, Failure> {
    Folder::check(out)?;
    let points = simulate(scenario, settings)?;
    let report = Report::new(scenario, &points);
    say(if args.json { format!("{:#}\n", report.json()) } else { report.to_string() });
    let mut folder = Folder::open(out)?;
    report.add_tables(&mut folder)?;
    if !scenario.claims.is_empty() && !settings.plan_only {
        ClaimRow::add_all(&report.claims(), &mut folder)?;
    }
    if events {
        report.add_events(&mut folder)?;
    }
    if !args.no_charts {
        let (declared, problems) = report.declared_charts();
        problems.iter().filter(|_| !settings.plan_only).for_each(warn);
        report.add_charts(
            [
                report.usual_charts(),
                declared,
                if events { report.gantt_charts() } else { Vec::new() },
            ]
            .concat(),
            &mut folder,
        )?;
    }
    announce(out, &folder.commit(report.manifest())?, args.json);
    Ok(points)
}

fn load(file: &Path, overrides: &Overrides) -> Result<Scenario, Failure> {
    let spinner = ProgressBar::new_spinner()
        .with_message("reading")
        .with_finish(indicatif::ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(120));
    Ok(Scenario::load(file, overrides)?)
}

/// The bar goes to standard error, and only to a terminal.
pub(super) fn simulate(
    scenario: &Scenario,
    settings: Settings,
) -> Result<Vec<PointResult>, Failure> {
    const TICKS: f64 = 1e12;
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%, {eta} left")?;
    let bar = ProgressBar::new(TICKS as u64)
        .with_style(style)
        .with_message(crate::report::printable(&scenario.name));
    let progress = |share: f64| bar.inc((share * TICKS / scenario.points.len() as f64) as u64);
    let points = study::sweep(
        &scenario.points,
        Settings {
            progress: Some(&progress),
            keep_replications: !scenario.claims.is_empty(),
            ..settings
        },
    );
    bar.finish_and_clear();
    Ok(points?)
}

pub(super) fn announce(out: &Path, written: &Written, quiet: bool) {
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

pub(super) fn check(args: &CheckArgs) -> Result<(), Failure> {
    let scenario = load(&args.file, &Overrides { set: args.set.clone(), ..Overrides::default() })?;
    let policies = |point: &Point| {
        let experiment = &point.experiment;
        let planned = |policy: &PolicySettings| {
            plan(&experiment.model, policy, experiment.seed)
                .map(|plan| (policy.name.clone(), plan.policy))
        };
        // Only a model with pools has loads to show, or can fail to be planned for want of them.
        let shown = experiment
            .policies
            .iter()
            .filter(|policy| policy.deadlines.is_some() || !experiment.model.pools.is_empty());
        shown.map(planned).collect::<Result<Vec<_>, _>>()
    };
    say(load_table(
        &scenario,
        &scenario.points.iter().map(policies).collect::<Result<Vec<_>, _>>()?,
    ));
    Ok(())
}
