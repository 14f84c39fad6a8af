//! `run`, `sweep`, `plan` and `check`.

use super::args::{CheckArgs, OutputArgs, RunArgs, StudyArgs};
use super::console::{Failure, say, warn};
use super::job::{Job, announce, in_pool, simulate};
use crate::model::{Point, PolicySettings};
use crate::plan::plan;
use crate::report::{ClaimRow, Folder, Report, load_table};
use crate::scenario::{Overrides, Scenario};
use crate::stats::Verdict;
use crate::study::{PointResult, PolicyResult, Settings};
use std::path::Path;
use std::process::ExitCode;

pub(super) fn run(args: &RunArgs, vary: &[String]) -> Result<ExitCode, Failure> {
    in_pool(args.study.output.threads, || {
        let job = Job::of_file(&args.file, vary, &args.study)?;
        let mut scenarios = job.load()?;
        if args.require
            && scenarios[0].points[0]
                .experiment
                .model
                .workflows
                .iter()
                .all(|workflow| workflow.target.is_none())
        {
            return Err("--require needs a workflow with a `target`".into());
        }
        let out = args.study.folder(&scenarios[0].name, args.scale.subfolder());
        Folder::check(&out)?;
        let units = job.resume(&scenarios, &out, &args.scale);
        if let Some(shard) = args.scale.shard {
            return job.run_shard(&scenarios, shard, units, &out).map(|()| ExitCode::SUCCESS);
        }
        let points = {
            let settings = Settings {
                journal: Some(&units.of(0)),
                precision: args.scale.precision,
                ..job.settings()
            };
            conclude(&mut scenarios[0], settings, &args.study.output, &out, args.events)?
        };
        units.close();
        let fails = |policy: &PolicyResult| {
            !policy.unstable.is_empty()
                || policy.judgements.iter().any(|judged| judged.verdict != Verdict::Met)
        };
        let failed = args.require && points.iter().flat_map(|point| &point.policies).any(fails);
        Ok(ExitCode::from(u8::from(failed)))
    })
}

pub(super) fn plan_only(file: &Path, args: &StudyArgs) -> Result<(), Failure> {
    in_pool(args.output.threads, || {
        let job = Job::of_file(file, &[], args)?;
        let mut scenario = job.load()?.remove(0);
        // A folder of its own, or a quick plan would replace the results of a long run.
        let out = args.folder(&scenario.name, Some("plan".into()));
        Folder::check(&out)?;
        conclude(
            &mut scenario,
            Settings { plan_only: true, ..job.settings() },
            &args.output,
            &out,
            false,
        )
        .map(drop)
    })
}

/// Runs a scenario, shows its results and writes them to `out`.
pub(super) fn conclude(
    scenario: &mut Scenario,
    settings: Settings,
    args: &OutputArgs,
    out: &Path,
    events: bool,
) -> Result<Vec<PointResult>, Failure> {
    let points = simulate(scenario, settings)?;
    let report = Report::new(scenario, &points);
    say(if args.json { format!("{:#}\n", report.json()) } else { report.to_string() });
    let (mut folder, mut charts) = (Folder::open(out)?, Vec::new());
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
        charts = [
            declared,
            report.usual_charts(),
            if events { report.gantt_charts() } else { Vec::new() },
        ]
        .concat();
    }
    report.add_page(charts, &mut folder)?;
    announce(out, &folder.commit(report.manifest())?, args.json);
    Ok(points)
}

pub(super) fn check(args: &CheckArgs) -> Result<(), Failure> {
    let scenario =
        Scenario::load(&args.file, &Overrides { set: args.set.clone(), ..Overrides::default() })?;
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
