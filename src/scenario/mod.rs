//! Scenario files: TOML to experiments, with overrides, sweeps and errors that show their place.

mod client;
mod data;
mod deadlines;
mod distribution;
mod field;
mod figure;
mod flow;
mod form;
mod import;
mod keys;
mod node;
mod overrides;
mod parts;
mod policies;
mod problem;
mod registry;
mod routes;
mod schema;
mod selection;
mod serving;
mod workflow;

pub use import::{Imported, import};
pub use problem::Error;
pub(crate) use problem::unknown;
pub use schema::schema;

use crate::data::{Latencies, read_text};
use crate::model::{ChartSettings, Claim, Experiment, Point, Source, Warmup, limits};
use field::{Field, Reader, Table};
use node::Node;
use problem::{Problem, Sources};
use std::path::Path;
use std::sync::Arc;

/// The most text in a scenario file.
pub const LIMIT: u64 = 1 << 26;

/// Changes to a scenario, as the command line gives them. A key is a name from `[parameters]` or a
/// dotted path in the file.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// `KEY=VALUE` each.
    pub set: Vec<String>,
    /// `KEY=A,B,C` or `KEY=FROM:TO:STEP` each. If there are any, they replace the file's `[sweep]`.
    pub vary: Vec<String>,
    /// Whether the values in the file's `[full]` are set first.
    pub full: bool,
}

/// A scenario that has been read and found valid at every point of its sweep.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scenario {
    /// The file's name without its extension.
    pub name: String,
    /// Its `title`, or else its name.
    pub title: String,
    /// The keys that are swept.
    pub axes: Vec<String>,
    /// Every combination of their values; one point if there are none.
    pub points: Vec<Point>,
    /// The work that it reproduces.
    pub source: Option<Source>,
    /// The charts that it asks for.
    pub charts: Vec<ChartSettings>,
    /// What it claims of its results.
    pub claims: Vec<Claim>,
    /// The data files that it reads.
    pub inputs: Vec<Input>,
    /// The dotted paths of the values that are marked as made up.
    pub placeholders: Vec<String>,
    /// The file's content after the overrides.
    pub resolved: serde_json::Value,
}

/// A data file that a scenario reads.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Input {
    /// Where it is.
    pub path: String,
    /// The SHA-256 of its bytes, unless it is a pipe.
    pub sha256: Option<String>,
}

impl Scenario {
    /// Reads a scenario file and the data that it names.
    ///
    /// # Errors
    /// Every problem found, each with its place.
    pub fn load(path: &Path, overrides: &Overrides) -> Result<Scenario, Error> {
        Scenario::parse(&read_text(path, LIMIT)?, path, overrides)
    }

    /// Reads the `text` of a scenario as if it stood at `path`.
    ///
    /// # Errors
    /// Every problem found, each with its place.
    pub fn parse(text: &str, path: &Path, overrides: &Overrides) -> Result<Scenario, Error> {
        let mut sources = Sources::default();
        read(text, path, overrides, None, &mut sources).map_err(|problems| sources.report(problems))
    }

    /// The same for a scenario whose one file of `latencies` has been read.
    pub(crate) fn with_latencies(
        text: &str,
        path: &Path,
        latencies: Arc<Latencies>,
    ) -> Result<Scenario, Error> {
        let mut sources = Sources::default();
        read(text, path, &Overrides::default(), Some(latencies), &mut sources)
            .map_err(|problems| sources.report(problems))
    }
}

fn read(
    text: &str,
    path: &Path,
    overrides: &Overrides,
    latencies: Option<Arc<Latencies>>,
    sources: &mut Sources,
) -> Result<Scenario, Vec<Problem>> {
    let mut root = Node::parse(text, sources.add(&path.display().to_string(), text))
        .map_err(|problem| vec![problem])?;
    let sweep = overrides::apply(&mut root, overrides, sources)?;
    let mut files = data::Files::new(path.parent().unwrap_or(Path::new("")));
    files.given = latencies;
    let (mut points, mut charts, mut claims) = (Vec::new(), Vec::new(), Vec::new());
    let (mut placeholders, mut source) = (Vec::new(), None);
    for choice in sweep.choices() {
        let (reader, mut tree) = (Reader::default(), sweep.tree(&root, &choice)?);
        placeholders = tree.fill_placeholders();
        let top = reader.field(&tree, keys::SCENARIO).table();
        let experiment = experiment(reader.field(&tree, keys::SCENARIO), &top, &mut files);
        if points.is_empty() {
            charts = top.named("charts").into_iter().filter_map(figure::chart).collect();
            source = top.get("source").and_then(figure::source);
            let tolerance = source.as_ref().and_then(|source: &Source| source.tolerance);
            top.set(&mut claims, "claims", |field| {
                field.list(|claim| figure::claim(claim, tolerance))
            });
        }
        reader.finish()?;
        points.push(Point { values: sweep.labels(&choice), experiment });
    }
    let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Scenario {
        title: root.get("title").and_then(Node::as_text).unwrap_or(&name).into(),
        name,
        axes: sweep.keys(),
        points,
        source,
        charts,
        claims,
        inputs: files.read(),
        placeholders,
        resolved: root.to_json(),
    })
}

/// What cannot be read is reported and replaced by something valid, so that reading can go on.
fn experiment(root: Field, top: &Table, files: &mut data::Files) -> Experiment {
    top.get("title").map(Field::text);
    let horizon = top.get("horizon").and_then(Field::duration);
    let mut parts = parts::Parts::read(top, files);
    let workflows = top.named("workflows");
    if workflows.is_empty() && top.is_sound() {
        root.fail_here("there is no workflow; add `[workflows.NAME]` with a `flow`");
    }
    for (name, field) in workflows {
        let workflow = field.part("workflows", || workflow::read(name, field, horizon, &mut parts));
        parts.model.workflows.extend(workflow);
    }
    let faults =
        top.get("faults").and_then(|faults| faults.list(|fault| client::fault(fault, &parts)));
    parts.model.faults = faults.unwrap_or_default();
    let (policies, window) =
        (policies::read(top, &parts), top.get("window").and_then(Field::duration));
    let mut experiment = Experiment { horizon, window, ..Experiment::new(parts.finish()) };
    if !policies.is_empty() {
        experiment.policies = policies;
    }
    top.set(&mut experiment.sledge_figures, "derived", |field| field.word(&[("sledge", true)]));
    top.set(&mut experiment.seed, "seed", |field| field.whole(0..=u64::MAX));
    top.set(&mut experiment.replications, "replications", |field| {
        field.whole(1..=limits::REPLICATIONS)
    });
    top.set(&mut experiment.warmup, "warmup", |field| match field.is("auto") {
        true => Some(Warmup::Auto),
        false => field.duration().map(Warmup::Fixed),
    });
    if !experiment.model.workflows.is_empty() {
        experiment
            .validate()
            .err()
            .into_iter()
            .flatten()
            .for_each(|violation| root.locate(violation));
    }
    experiment
}
