//! `export`: a policy as a client's configuration, simulated as the client will follow it.

use super::args::{ClientArgs, StudyArgs};
use super::console::{Failure, say};
use super::job::{Job, announce, in_pool, simulate};
use crate::model::Invoke;
use crate::plan::Target;
use crate::report::{Folder, Report, configuration};
use crate::study::Settings;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  slackline export order.toml --to envoy --policy hedged")]
pub(super) struct ExportArgs {
    /// The scenario, a TOML file
    file: PathBuf,
    /// The kind of client
    #[arg(long, value_name = "CLIENT", value_parser = super::args::target())]
    to: Target,
    /// Export hedges or retries of an activity with compensation too
    #[arg(long)]
    allow_compensation: bool,
    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    study: StudyArgs,
}

pub(super) fn export(args: &ExportArgs) -> Result<(), Failure> {
    in_pool(args.study.output.threads, || {
        let job = Job::of_file(&args.file, &[], &args.study)?;
        let mut scenario = job.load()?.remove(0);
        let out = args.study.folder(&scenario.name, Some("export".into()));
        Folder::check(&out)?;
        let [point] = &mut scenario.points[..] else {
            return Err(format!(
                "a client has one configuration; choose a value of {} with --set",
                scenario.axes.join(" and ")
            )
            .into());
        };
        let experiment = &mut point.experiment;
        if experiment.model.is_generated() {
            return Err("a random workflow has no one plan to export".into());
        }
        // A policy that only calls the first service is the baseline.
        let mut chosen: Vec<_> =
            experiment.policies.iter().filter(|policy| job.settings().includes(policy)).collect();
        let names: Vec<&str> = chosen.iter().map(|policy| policy.name.as_str()).collect();
        if chosen.len() > 1 {
            chosen.retain(|policy| {
                policy.invoke != Invoke::First
                    || !policy.client.is_plain()
                    || !policy.client_by_activity.is_empty()
            });
        }
        let [given] = chosen[..] else {
            return Err(format!("choose one of {} with --policy", names.join(", ")).into());
        };
        let (mut exported, changes) = args.to.nearest(&experiment.model, given)?;
        exported.name = format!("{} as {}", given.name, args.to.name());
        experiment.policies = vec![given.clone(), exported];
        scenario.claims.clear();

        let points = simulate(&mut scenario, Settings::default())?;
        let (model, report) =
            (&scenario.points[0].experiment.model, Report::new(&scenario, &points));
        let config = configuration(
            args.to,
            model,
            &points[0].policies[1].plan,
            args.client.method.as_deref(),
            args.allow_compensation,
        )?;
        let mut folder = Folder::open(&out)?;
        report.add_tables(&mut folder)?;
        folder.add(args.to.file(), |file| writeln!(file, "{config:#}"))?;
        report.add_page(
            if args.study.output.no_charts { Vec::new() } else { report.usual_charts() },
            &mut folder,
        )?;
        let mut manifest = report.manifest();
        manifest["command"] = "export".into();
        let written = folder.commit(manifest)?;
        if args.study.output.json {
            say(format_args!(
                "{:#}\n",
                json!({ "configuration": config, "changes": changes, "results": report.json() })
            ));
        } else {
            let changes: String = changes
                .iter()
                .map(|change| format!("As {}, {change}.\n", args.to.name()))
                .collect();
            let called = model.activities.iter().filter(|activity| !activity.transit);
            let named = called.clone().count() > 1
                || called.clone().any(|activity| activity.name.contains('/'));
            let remark = args.client.remark(args.to, !named);
            say(format_args!("{report}{changes}\n{config:#}\n{remark}"));
        }
        announce(&out, &written, args.study.output.json);
        Ok(())
    })
}
