//! `reproduce`: runs the papers' figures, and judges their claims.

use super::args::{OutputArgs, ReproduceArgs};
use super::console::{Failure, say, warn};
use super::job::{Job, Source, announce, in_pool, simulate};
use crate::report::{ClaimRow, Folder, Report, Units, add_figures_page};
use crate::scenario::Scenario;
use crate::study::Settings;
use serde_json::json;
use std::path::Path;

pub(super) fn reproduce(args: &ReproduceArgs) -> Result<(), Failure> {
    let job = Job::new(
        Source::Papers { name: args.name.clone(), data: args.data.clone(), full: args.full },
        &args.study,
    );
    let out = args.study.folder(args.name.as_deref().unwrap_or("papers"), args.scale.subfolder());
    Folder::check(&out)?;
    in_pool(args.study.output.threads, || {
        let scenarios = job.load()?;
        let units = job.resume(&scenarios, &out, &args.scale);
        match args.scale.shard {
            Some(shard) => job.run_shard(&scenarios, shard, units, &out),
            None => {
                conclude(&job, scenarios, (&units, args.scale.precision), &args.study.output, &out)
                    .map(|()| units.close())
            }
        }
    })
}

/// Runs the figures, shows their claims and writes them to `out`.
pub(super) fn conclude(
    job: &Job,
    mut scenarios: Vec<Scenario>,
    (units, precision): (&Units, Option<f64>),
    args: &OutputArgs,
    out: &Path,
) -> Result<(), Failure> {
    let mut results = Vec::new();
    for (index, scenario) in scenarios.iter_mut().enumerate() {
        results.push(simulate(
            scenario,
            Settings { journal: Some(&units.of(index)), precision, ..job.settings() },
        )?);
        let report = Report::new(scenario, &results[index]);
        let synthetic = if report.is_synthetic() { " (synthetic data)" } else { "" };
        let claims: String = report.claims().iter().map(ClaimRow::to_string).collect();
        if !args.json {
            let source = scenario.source.as_ref().map_or("", |source| source.citation.as_str());
            say(format_args!(
                "{}: {}{synthetic}\nAfter {source}\n{claims}\n",
                scenario.name, scenario.title
            ));
        }
    }

    // The charts and the claims stand together; each figure's tables have a folder of their own.
    let (mut top, mut folders, mut figures) = (Folder::open(out)?, Vec::new(), Vec::new());
    for (scenario, points) in scenarios.iter().zip(&results) {
        let (report, mut folder) =
            (Report::new(scenario, points), Folder::open(&out.join(&scenario.name))?);
        report.add_tables(&mut folder)?;
        folders.push((folder, report.manifest()));
        let (charts, problems) =
            if args.no_charts { Default::default() } else { report.declared_charts() };
        problems.iter().for_each(warn);
        let svgs = report.add_charts(charts, &mut top)?;
        figures.push((report, svgs));
    }
    let claims: Vec<ClaimRow> = figures.iter().flat_map(|(report, _)| report.claims()).collect();
    if !args.json {
        say(format_args!("{}\n", ClaimRow::tally(&claims)));
    }
    ClaimRow::add_all(&claims, &mut top)?;
    add_figures_page(&figures, &mut top)?;
    for (folder, manifest) in folders {
        let path = folder.path().to_owned();
        announce(&path, &folder.commit(manifest)?, true);
    }
    let names: Vec<&String> = scenarios.iter().map(|scenario| &scenario.name).collect();
    let full = matches!(job.source, Source::Papers { full: true, .. });
    announce(out, &top.commit(json!({ "format": 1, "figures": names, "full": full }))?, args.json);
    if args.json {
        say(format_args!("{:#}\n", json!({ "claims": claims })));
    }
    Ok(())
}
