//! `reproduce`: the papers' figures, which are scenarios built into the command.

use super::args::ReproduceArgs;
use super::run::{announce, in_pool, simulate};
use super::{Failure, say, warn};
use crate::report::{ClaimRow, Folder, Report};
use crate::scenario::{Overrides, Scenario, unknown};
use serde_json::json;
use std::path::Path;

macro_rules! figures {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../scenarios/papers/", $name, ".toml")))),*]
    };
}

/// A figure's name begins with its paper's.
const FIGURES: &[(&str, &str)] = &figures![
    "bach-fig8",
    "bach-fig9",
    "bach-fig10",
    "bach-fig11",
    "bach-fig12",
    "son-fig10",
    "son-order",
    "son-branches",
    "cheng-fig5",
    "sledge-scheduling",
    "sledge-admission",
    "sledge-fig6"
];

fn paper(figure: &str) -> &str {
    figure.split_once('-').map_or(figure, |(paper, _)| paper)
}

fn load(name: &str, text: &str, args: &ReproduceArgs) -> Result<Scenario, Failure> {
    let data = args.data.iter().filter(|_| text.contains("[data.ws]"));
    let data = data
        .map(|path| format!("data.ws.path={}", toml::Value::from(path.to_string_lossy().as_ref())));
    let overrides = Overrides {
        set: data.chain(args.study.sets()).collect(),
        full: args.full,
        ..Overrides::default()
    };
    Ok(Scenario::parse(text, Path::new(&format!("{name}.toml")), &overrides)?)
}

pub(super) fn reproduce(args: &ReproduceArgs) -> Result<(), Failure> {
    let wanted = |name: &str| {
        args.name.as_ref().is_none_or(|wanted| wanted == name || wanted == paper(name))
    };
    let figures: Vec<_> = FIGURES.iter().filter(|(name, _)| wanted(name)).collect();
    if let Some(name) = args.name.as_ref().filter(|_| figures.is_empty()) {
        let known: indexmap::IndexSet<&str> =
            FIGURES.iter().flat_map(|&(name, _)| [paper(name), name]).collect();
        return Err(unknown("paper or figure", name, known).into());
    }
    let (study, out) = (&args.study, args.study.folder(args.name.as_deref().unwrap_or("papers")));
    Folder::check(&out)?;
    in_pool(study, || {
        let mut scenarios = figures
            .iter()
            .map(|(name, text)| load(name, text, args))
            .collect::<Result<Vec<_>, _>>()?;
        study.check_policies(&scenarios)?;
        scenarios.retain(|scenario| {
            scenario.points[0]
                .experiment
                .policies
                .iter()
                .any(|policy| study.settings().includes(policy))
        });
        let mut results = Vec::new();
        for scenario in &scenarios {
            results.push(simulate(scenario, study.settings())?);
            let report = Report::new(scenario, &results[results.len() - 1]);
            let synthetic = if report.is_synthetic() { " (synthetic data)" } else { "" };
            let claims: String = report.claims().iter().map(ClaimRow::to_string).collect();
            say(if study.json {
                String::new()
            } else {
                format!("{}: {}{synthetic}\n{claims}\n", scenario.name, scenario.title)
            });
        }

        // The charts and the claims stand together; each figure's tables have a folder of their own.
        let (mut top, mut folders, mut claims) = (Folder::open(&out)?, Vec::new(), Vec::new());
        for (scenario, points) in scenarios.iter().zip(&results) {
            let (report, mut folder) =
                (Report::new(scenario, points), Folder::open(&out.join(&scenario.name))?);
            report.add_tables(&mut folder)?;
            folders.push((folder, report.manifest()));
            claims.extend(report.claims());
            if !study.no_charts {
                let (charts, problems) = report.declared_charts();
                problems.iter().for_each(warn);
                report.add_charts(charts, &mut top)?;
            }
        }
        ClaimRow::add_all(&claims, &mut top)?;
        for (folder, manifest) in folders {
            let path = folder.path().to_owned();
            announce(&path, &folder.commit(manifest)?, true);
        }
        let names: Vec<&String> = scenarios.iter().map(|scenario| &scenario.name).collect();
        announce(
            &out,
            &top.commit(json!({ "format": 1, "figures": names, "full": args.full }))?,
            study.json,
        );
        say(if study.json {
            format!("{:#}\n", json!({ "claims": claims }))
        } else {
            String::new()
        });
        Ok(())
    })
}
