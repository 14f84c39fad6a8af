//! What `run`, `sweep`, `plan`, `reproduce` and `merge` share: from a request to its units and results.

use super::args::{ScaleArgs, StudyArgs};
use super::console::{Failure, say, warn};
use super::papers;
use crate::data::read_text;
use crate::report::{BUILD, Folder, Units, VERSION, Written, printable};
use crate::scenario::{self, Overrides, Scenario, unknown};
use crate::study::{self, PointResult, Settings, Shard};
use indexmap::IndexSet;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The file of a shard's units.
pub(super) const UNITS: &str = "units.bin";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Source {
    File { path: PathBuf, text: String, vary: Vec<String> },
    Papers { name: Option<String>, data: Option<PathBuf>, full: bool },
}

/// All that decides a command's results. A shard stores it, so that `merge` can do the same.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Job {
    pub source: Source,
    pub set: Vec<String>,
    pub policies: Vec<String>,
    /// What relative paths start from.
    pub folder: PathBuf,
}

impl Job {
    pub fn new(source: Source, args: &StudyArgs) -> Job {
        let set =
            args.set.iter().cloned().chain(args.seed.map(|seed| format!("seed={seed}"))).collect();
        Job {
            source,
            set,
            policies: args.policy.clone(),
            folder: std::env::current_dir().unwrap_or_default(),
        }
    }

    pub fn of_file(path: &Path, vary: &[String], args: &StudyArgs) -> Result<Job, Failure> {
        let text = read_text(path, scenario::LIMIT)?;
        Ok(Job::new(Source::File { path: path.into(), text, vary: vary.into() }, args))
    }

    pub fn settings(&self) -> Settings<'_> {
        Settings { only: &self.policies, ..Settings::default() }
    }

    /// Its scenarios that have a policy to run. A file has one.
    pub fn load(&self) -> Result<Vec<Scenario>, Failure> {
        let spinner = ProgressBar::new_spinner()
            .with_message("reading")
            .with_finish(ProgressFinish::AndClear);
        spinner.enable_steady_tick(Duration::from_millis(120));
        let mut scenarios = match &self.source {
            Source::File { path, text, vary } => vec![Scenario::parse(
                text,
                path,
                &Overrides { set: self.set.clone(), vary: vary.clone(), full: false },
            )?],
            Source::Papers { name, data, full } => {
                papers::load(name.as_deref(), data.as_deref(), *full, &self.set)?
            }
        };
        let known: IndexSet<&str> = scenarios
            .iter()
            .flat_map(|one| &one.points[0].experiment.policies)
            .map(|policy| policy.name.as_str())
            .collect();
        if let Some(name) = self.policies.iter().find(|name| !known.contains(name.as_str())) {
            return Err(unknown("policy", name, known).into());
        }
        scenarios.retain(|one| {
            one.points[0].experiment.policies.iter().any(|policy| self.settings().includes(policy))
        });
        Ok(scenarios)
    }

    /// Units of one build can stand in for each other if this is the same. Where files are does not
    /// matter. `version` is that of the Slackline that runs them.
    pub fn fingerprint(&self, scenarios: &[Scenario], version: &str) -> String {
        let part = |one: &Scenario| {
            let digests: Vec<_> = one.inputs.iter().map(|input| &input.sha256).collect();
            // The order of the file's entries matters too, and JSON objects do not keep it.
            let order = one.points[0]
                .experiment
                .policies
                .iter()
                .map(|policy| &policy.name)
                .chain(&one.axes);
            json!([one.resolved, digests, order.collect::<Vec<_>>()])
        };
        let text = if let Source::File { text, .. } = &self.source {
            text.replace('\r', "")
        } else {
            String::new()
        };
        let policies: std::collections::BTreeSet<_> = self.policies.iter().collect();
        let all = json!([version, text, policies, scenarios.iter().map(part).collect::<Vec<_>>()]);
        Sha256::digest(all.to_string()).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
    }

    /// The units that an interrupted run into `out` had finished.
    pub fn resume(&self, scenarios: &[Scenario], out: &Path, scale: &ScaleArgs) -> Units {
        // What came through a pipe or from a folder has no digest, and may have changed.
        let known =
            scenarios.iter().flat_map(|one| &one.inputs).all(|input| input.sha256.is_some());
        let units = Units::open(
            known.then(|| {
                out.join(format!(
                    ".slackline-{}-{BUILD}.units",
                    self.fingerprint(scenarios, VERSION)
                ))
            }),
            scale.shard.is_some(),
        );
        if units.count() > 0 {
            warn(format_args!(
                "note: resuming from {} finished units of an interrupted run",
                units.count()
            ));
        }
        units
    }

    pub fn run_shard(
        &self,
        scenarios: &[Scenario],
        shard: Shard,
        units: Units,
        out: &Path,
    ) -> Result<(), Failure> {
        for (index, scenario) in scenarios.iter().enumerate() {
            with_progress(
                scenario,
                Settings { journal: Some(&units.of(index)), ..self.settings() },
                shard.count,
                |settings| study::run_shard(&scenario.points, shard, settings),
            )?;
        }
        let mut folder = Folder::open(out)?;
        folder.add(UNITS, |file| units.write(file))?;
        folder.commit(json!({ "format": 1, "shard": shard, "fingerprint": self.fingerprint(scenarios, VERSION), "job": self }))?;
        units.close();
        say(format_args!(
            "Wrote shard {shard} to {}. Join all with: slackline merge DIR... --out DIR\n",
            out.display()
        ));
        Ok(())
    }
}

pub(super) fn in_pool<T: Send>(
    threads: Option<u16>,
    work: impl FnOnce() -> Result<T, Failure> + Send,
) -> Result<T, Failure> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads.map_or(0, usize::from))
        .build()?
        .install(work)
}

/// The bar goes to standard error, and only to a terminal. The work is one of so many `parts`.
fn with_progress<T>(
    scenario: &Scenario,
    settings: Settings,
    parts: u32,
    work: impl FnOnce(Settings) -> Result<T, study::Error>,
) -> Result<T, Failure> {
    const TICKS: f64 = 1e12;
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%, {eta} left")?;
    let bar = ProgressBar::new(TICKS as u64 / u64::from(parts))
        .with_style(style)
        .with_message(printable(&scenario.name));
    let progress = |share: f64| bar.inc((share * TICKS / scenario.points.len() as f64) as u64);
    let done = work(Settings {
        progress: Some(&progress),
        keep_replications: !scenario.claims.is_empty(),
        ..settings
    });
    bar.finish_and_clear();
    Ok(done?)
}

/// Runs a scenario, and notes in it how many replications that took.
pub(super) fn simulate(
    scenario: &mut Scenario,
    settings: Settings,
) -> Result<Vec<PointResult>, Failure> {
    let points =
        with_progress(scenario, settings, 1, |settings| study::sweep(&scenario.points, settings))?;
    for (point, result) in scenario.points.iter_mut().zip(&points).filter(|_| !settings.plan_only) {
        point.experiment.replications = result.replications;
    }
    Ok(points)
}

pub(super) fn announce(out: &Path, written: &Written, quiet: bool) {
    for kept in &written.set_aside {
        warn(format_args!(
            "note: a file that was not an earlier result, or had been changed, is now {}",
            out.join(kept).display()
        ));
    }
    let is_chart = |name: &&String| name.ends_with(".svg") || name.ends_with(".png");
    let mut files: Vec<String> = written
        .files
        .iter()
        .filter(|name| !is_chart(name) && *name != "manifest.json")
        .cloned()
        .collect();
    let charts: Vec<&str> =
        written.files.iter().filter_map(|name| name.strip_suffix(".svg")).collect();
    files.extend((!charts.is_empty()).then(|| format!("and as SVG and PNG {}", charts.join(", "))));
    if !quiet {
        say(format_args!("\nWrote to {}: {}\n", out.display(), files.join(", ")));
    }
}
