//! Reads `[data]`, and the files that a scenario names.

use super::Input;
use super::field::Field;
use crate::data::{
    self, Latencies, Layout, Missing, Reading, Registry, RequestColumns, Requests, Sampling, Synth,
    Timeout, Trace,
};
use crate::engine::Time;
use crate::model::Holdout;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Origin {
    File(PathBuf, Option<Layout>),
    Synthetic(Synth),
}

/// Reads each file once, however many points of a sweep use it.
pub(super) struct Files {
    folder: PathBuf,
    traces: HashMap<Origin, Arc<Trace>>,
    latencies: HashMap<(PathBuf, Reading), Arc<Latencies>>,
    /// What a command has read already, for the scenario's one file of latencies.
    pub given: Option<Arc<Latencies>>,
    arrivals: HashMap<(PathBuf, RequestColumns), Arc<Requests>>,
    pub registries: HashMap<(PathBuf, Option<PathBuf>), Arc<Registry>>,
    /// Digests are worked out beside the reading, since for a large trace they take a while.
    read: BTreeMap<PathBuf, JoinHandle<Option<String>>>,
}

impl Files {
    pub fn new(folder: &Path) -> Files {
        Files {
            folder: folder.into(),
            traces: HashMap::new(),
            latencies: HashMap::new(),
            given: None,
            arrivals: HashMap::new(),
            registries: HashMap::new(),
            read: BTreeMap::new(),
        }
    }

    pub fn read(self) -> Vec<Input> {
        self.read
            .into_iter()
            .map(|(path, digest)| Input {
                path: path.to_string_lossy().into(),
                sha256: digest.join().ok().flatten(),
            })
            .collect()
    }

    /// A path in the file is relative to the file. One on the command line is relative to the
    /// working folder, unless only the file's folder has it.
    pub fn path(&mut self, field: Field) -> Option<PathBuf> {
        let (given, typed) = (Path::new(field.text()?), field.node.place.source > 0);
        let beside = self.folder.join(given);
        let path =
            if typed && (given.exists() || !beside.exists()) { given.into() } else { beside };
        self.read.entry(path.clone()).or_insert_with_key(|path| {
            let path = path.clone();
            // A pipe can be read only once.
            thread::spawn(move || path.is_file().then(|| data::digest(&path).ok()).flatten())
        });
        Some(path)
    }

    fn trace(&mut self, origin: Origin, field: Field) -> Option<Arc<Trace>> {
        if !self.traces.contains_key(&origin) {
            let trace = match &origin {
                Origin::File(path, layout) => {
                    Trace::read(path, *layout).map_err(|error| field.fail_here(error)).ok()?
                }
                Origin::Synthetic(synth) => synth
                    .check()
                    .map(|()| synth.trace())
                    .map_err(|limit| field.fail_here(limit))
                    .ok()?,
            };
            self.traces.insert(origin.clone(), Arc::new(trace));
        }
        self.traces.get(&origin).cloned()
    }

    fn latencies(&mut self, key: (PathBuf, Reading), field: Field) -> Option<Arc<Latencies>> {
        if let Some(known) = self.given.as_ref().or(self.latencies.get(&key)) {
            return Some(known.clone());
        }
        let read = Latencies::read(&key.0, &key.1).map_err(|error| field.fail_here(error)).ok()?;
        Some(self.latencies.entry(key).or_insert(Arc::new(read)).clone())
    }

    pub fn requests(&mut self, path: Field, columns: RequestColumns) -> Option<Arc<Requests>> {
        let key = (self.path(path)?, columns);
        if !self.arrivals.contains_key(&key) {
            let read =
                Requests::read(&key.0, &key.1).map_err(|error| path.fail_here(error)).ok()?;
            self.arrivals.insert(key.clone(), Arc::new(read));
        }
        self.arrivals.get(&key).cloned()
    }
}

pub(super) fn unit(field: Field) -> Option<Time> {
    Reading::parse_unit(field.text()?).map_or_else(|rule| field.refuse(rule), Some)
}

/// One entry of `[data]`.
pub(super) struct Source<'a> {
    pub field: Field<'a>,
    /// `None` if it could not be read, which has been reported.
    pub trace: Option<Arc<Trace>>,
    /// In place of a trace.
    pub latencies: Option<Arc<Latencies>>,
    pub sampling: Sampling,
    pub timeout: Timeout,
    pub holdout: Holdout,
}

pub(super) fn read<'a>(field: Field<'a>, files: &mut Files) -> Source<'a> {
    const READING: [&str; 8] = [
        "unit",
        "column",
        "label_column",
        "outcome_column",
        "start_column",
        "end_column",
        "caller_column",
        "failures",
    ];
    let table = field.table();
    let formats =
        [("records", Some(Layout::Records)), ("matrix", Some(Layout::Matrix)), ("latencies", None)];
    let format = table.get("format").and_then(|field| field.word(&formats));
    let [_, column, label_column, outcome_column, start_column, end_column, caller_column, _] =
        READING.map(|key| table.get(key).map(|field| field.node.plain()));
    let unit = table.get("unit").and_then(unit);
    let failures = table.get("failures").and_then(|field| field.whole(0..=1_000_000_000_000));
    let reading = Reading {
        unit,
        column,
        label_column,
        outcome_column,
        start_column,
        end_column,
        caller_column,
        failures,
    };
    let (mut trace, mut latencies) = (None, None);
    // A path wins over `synthetic`, so that `--set data.NAME.path=...` swaps real data in.
    match table.get("path").or_else(|| table.one_of(&["path", "synthetic"])) {
        Some(given) if given.key == "path" => {
            if let Some(path) = files.path(given) {
                let known = files.traces.contains_key(&Origin::File(path.clone(), None));
                match format.map_or_else(
                    || reading != Reading::default() || !known && Latencies::recognises(&path),
                    |layout| layout.is_none(),
                ) {
                    true => latencies = files.latencies((path, reading), given),
                    false => trace = files.trace(Origin::File(path, format.flatten()), given),
                }
            }
        }
        Some(given) => trace = files.trace(Origin::Synthetic(synthetic(given)), given),
        None => {}
    }
    let never = Timeout { from: Time::NEVER, cap: Time::NEVER };
    let mut missing = Missing::Fill;
    table.set(&mut missing, "missing", |f| {
        f.word(&[("fill", Missing::Fill), ("drop", Missing::Drop)])
    });
    let mut source = Source {
        field,
        trace,
        sampling: Sampling::Joint(missing),
        timeout: if latencies.is_some() { never } else { Timeout::WSDREAM },
        latencies,
        holdout: Holdout::Later,
    };
    let samplings = [("joint", source.sampling), ("independent", Sampling::Independent)];
    table.set(&mut source.sampling, "sampling", |f| f.word(&samplings));
    table.set(&mut source.timeout, "timeout", |f| {
        let time = if f.is_off() { Time::NEVER } else { f.duration()? };
        Some(Timeout { from: time, cap: time })
    });
    table.set(&mut source.holdout, "holdout", |f| match f.is_off() {
        true => Some(Holdout::None),
        false => f.word(&[("later", Holdout::Later), ("users", Holdout::Users)]),
    });
    if let Some(field) = table.get("holdout").filter(|field| field.is("users"))
        && source.latencies.is_some()
    {
        field.fail_here("a file of latencies is split by time; write `\"later\"`");
    }
    source
}

fn synthetic(field: Field) -> Synth {
    let (table, mut synth) = (field.table(), Synth::default());
    table.set(&mut synth.users, "users", |f| f.whole(1..=u32::MAX));
    table.set(&mut synth.services, "services", |f| f.whole(1..=u32::MAX));
    table.set(&mut synth.slices, "slices", |f| f.whole(1..=u32::MAX));
    table.set(&mut synth.seed, "seed", |f| f.whole(0..=u64::MAX));
    synth
}
