//! Measured latencies, as load tests and metrics export them.

mod buckets;
mod chronology;
mod closed_loop;
mod clustering;
mod columns;
mod convert;
mod flatten;
mod layouts;
mod lulls;
mod outcome;
mod prometheus;
mod records;
mod replay;
mod stamps;

pub(super) use records::is_jmeter;
pub use replay::LatencySummary;

use super::source::{head, read_text};
use super::{Error, dialect, excerpt, wsdream};
use crate::engine::Time;
use crate::model::{Ending, Response};
use indexmap::IndexMap;
use stamps::Stamps;
use std::fmt;
use std::path::Path;

/// The most text in a file, after decompression, and the most labels.
const TEXT_LIMIT: u64 = 400 << 20;
const LABEL_LIMIT: usize = 100_000;
/// The most calls that the counts of a file may add up to.
const COUNT_LIMIT: f64 = 1e15;

/// What wrote a file of latencies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LatencyFormat {
    /// Any table, or a bare column.
    Table,
    /// JMeter's CSV or XML.
    Jmeter,
    /// k6's CSV or JSON lines.
    K6,
    /// hey's CSV.
    Hey,
    /// HdrHistogram's table of percentiles.
    HdrTable,
    /// HdrHistogram's interval log.
    HdrLog,
    /// Prometheus or OpenMetrics text, or the answer to a query.
    Prometheus,
    /// Any JSON with a record for each call.
    Json,
    /// ApacheBench's table for gnuplot.
    Ab,
    /// vegeta's CSV or JSON lines.
    Vegeta,
    /// ghz's JSON.
    Ghz,
    /// An access log of nginx.
    Nginx,
    /// An access log of Envoy.
    Envoy,
    /// An access log of HAProxy.
    Haproxy,
    /// An access log of an AWS Application Load Balancer.
    Alb,
}

impl LatencyFormat {
    fn is_access_log(self) -> bool {
        use LatencyFormat::*;
        matches!(self, Nginx | Envoy | Haproxy | Alb)
    }
}

impl fmt::Display for LatencyFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = [
            "table",
            "JMeter",
            "k6",
            "hey",
            "HdrHistogram table",
            "HdrHistogram log",
            "Prometheus",
            "JSON",
            "ab",
            "vegeta",
            "ghz",
            "nginx",
            "Envoy",
            "HAProxy",
            "ALB",
        ];
        f.write_str(names[*self as usize])
    }
}

/// What a user may have to say about a file. A column is given by its heading, or its number from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reading {
    /// The unit of the times, where the file does not state it.
    pub unit: Option<Time>,
    /// The column of the times.
    pub column: Option<String>,
    /// The column that says what was called.
    pub label_column: Option<String>,
    /// The column that says how a call ended, or `none`.
    pub outcome_column: Option<String>,
    /// The column that says when a call began, or `none`.
    pub start_column: Option<String>,
    /// Or that which says when it ended.
    pub end_column: Option<String>,
    /// The column that says who called, or `none`.
    pub caller_column: Option<String>,
    /// How many failed calls the file leaves out, or does not mark.
    pub failures: Option<u64>,
}

/// The columns or labels that were taken for each part of a call.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Taken {
    /// For its time; several are added up.
    pub time: Vec<String>,
    /// For how it ended.
    pub outcome: Vec<String>,
    /// For what was called.
    pub label: Vec<String>,
    /// For how many calls a row stands for.
    pub count: Vec<String>,
    /// For when it was made.
    pub stamp: Vec<String>,
    /// For who made it.
    pub caller: Vec<String>,
}

impl fmt::Display for Taken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Times from {}", self.time.join(" + "))?;
        match &self.outcome[..] {
            [] => write!(f, "; no outcomes")?,
            all => write!(f, "; outcomes from {}", all.join(", "))?,
        }
        for (part, all) in [
            ("labels", &self.label),
            ("counts", &self.count),
            ("time stamps", &self.stamp),
            ("callers", &self.caller),
        ] {
            if !all.is_empty() {
                write!(f, "; {part} from {}", all.join(", "))?;
            }
        }
        Ok(())
    }
}

impl Reading {
    /// The unit with this name, such as `ms`.
    ///
    /// # Errors
    /// What is wrong with it, to follow its name in a sentence.
    pub fn parse_unit(name: &str) -> Result<Time, &'static str> {
        let unit = dialect::unit_in(name)
            .filter(|_| dialect::words(name).len() == 1)
            .or(dialect::long_unit(name));
        unit.map(Time::from_secs).ok_or("must be s, ms, us or ns")
    }

    /// The nanoseconds in the unit, given the seconds in that which the file `states`.
    fn unit(&self, states: Option<f64>, example: &str) -> Result<f64, String> {
        match (states.map(Time::from_secs), self.unit) {
            (Some(stated), Some(given)) if stated != given => {
                Err(format!("its times are in units of {stated}, not {given}; leave the unit out"))
            }
            (Some(unit), _) | (_, Some(unit)) => Ok(unit.0 as f64),
            (None, None) => Err(format!(
                "it does not state the unit of times such as {}; give s, ms, us or ns as `--unit`, or as `unit` in a scenario",
                excerpt(example)
            )),
        }
    }
}

/// Calls that went alike.
#[derive(Clone, Copy, Debug)]
struct Run {
    response: Response,
    ending: Ending,
    count: u64,
}

impl Run {
    fn new(nanos: f64, ending: Ending, count: u64) -> Run {
        let time = Time::from_nanos(nanos).min(Time::LIMIT);
        let replied = ending == Ending::Reply;
        let response = if replied { Response::reply(time) } else { Response::silence(time) };
        Run { response, ending, count }
    }
}

/// Who made a call, of what kind, and on which thread, each by its number in order of appearance.
#[derive(Clone, Copy, Debug)]
struct Origin {
    caller: u32,
    /// Its address and method, where those are not its label.
    kind: [u32; 2],
    thread: u32,
}

/// The calls to one thing.
#[derive(Clone, Debug, Default)]
struct Series {
    runs: Vec<Run>,
    /// Where runs are single calls, the number of each among all those of the file.
    rows: Vec<u32>,
    /// Where they are buckets, the same at their bottoms, and whether they are in order of time.
    lower_edges: Vec<Run>,
    is_in_order: bool,
    /// Further calls that failed, at times that are not known.
    lost: u64,
}

impl Series {
    /// Adds a bucket of calls that took more nanoseconds than its `bottom`, and at most its `top`. Above
    /// the last bound, calls may have taken any time or have had no reply.
    fn add_bucket(&mut self, bottom: f64, top: f64, ending: Ending, count: u64) {
        self.lower_edges.push(Run::new((bottom + 1.0).min(top), ending, count));
        self.runs.push(match top.is_finite() {
            true => Run::new(top, ending, count),
            false => Run::new(bottom, ending.max(Ending::Silence), count),
        });
    }
}

/// Latencies by label. A call that failed or timed out has no reply.
#[derive(Clone, Debug)]
pub struct Latencies {
    /// What wrote the file.
    pub format: LatencyFormat,
    /// What was taken for what.
    pub taken: Taken,
    /// Why it may have failures that were not counted, and what would settle that.
    pub unread: Option<String>,
    series: IndexMap<String, Series, rustc_hash::FxBuildHasher>,
    /// By row, where each is a single call.
    origins: Vec<Origin>,
    stamps: Option<Stamps>,
}

impl Latencies {
    /// The label that stands for all of a file.
    pub const ALL: &str = "all";

    /// Whether `path` holds latencies rather than a WS-DREAM trace. A pipe can be read only once, and is
    /// taken for a trace.
    pub fn recognises(path: &Path) -> bool {
        let start = path.is_file().then(|| head(path, &wsdream::NAMES).ok()).flatten();
        start.is_some_and(|start| buckets::format(&start).is_some() || records::recognises(&start))
    }

    /// Reads a plain, `.gz` or `.zip` file of any [`LatencyFormat`].
    ///
    /// # Errors
    /// If a line is broken, or the unit or a column is in doubt.
    pub fn read(path: &Path, reading: &Reading) -> Result<Latencies, Error> {
        let text = read_text(path, TEXT_LIMIT)?;
        let mut all = Latencies {
            format: LatencyFormat::Table,
            taken: Taken::default(),
            unread: None,
            series: IndexMap::default(),
            origins: Vec::new(),
            stamps: None,
        };
        match buckets::format(&text[..text.floor_char_boundary(1 << 22)]) {
            Some(format) => buckets::read(path, &text, format, reading, &mut all)?,
            None => records::read(path, text, reading, &mut all)?,
        }
        all.series.retain(|_, series| series.runs.iter().any(|run| run.count > 0));
        match (all.series.len(), reading.failures) {
            (0, _) => return Err(Error::new(path, "it has no measurements")),
            (_, None | Some(0)) => {}
            (1, Some(failures)) => all.series[0].lost += failures,
            _ => {
                return Err(Error::new(
                    path,
                    "it has several labels, and the failures could be of any; set the label column to `none`",
                ));
            }
        }
        Ok(all)
    }

    /// The series of `label`; a new one if need be.
    fn series(&mut self, label: &str) -> Result<&mut Series, &'static str> {
        let label = if label.is_empty() { "unlabelled" } else { label };
        let index = self
            .series
            .get_index_of(label)
            .unwrap_or_else(|| self.series.insert_full(label.into(), Series::default()).0);
        if index < LABEL_LIMIT {
            Ok(&mut self.series[index])
        } else {
            Err("it has more than 100,000 labels; set the label column to `none`")
        }
    }

    /// The labels, in order of appearance.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.series.keys().map(String::as_str)
    }

    /// The series that `name` stands for: a label, a Prometheus metric, or [`Latencies::ALL`].
    fn named(&self, name: &str) -> Vec<&Series> {
        let of_metric =
            |label: &str| label.split_once('{').is_some_and(|(metric, _)| metric == name);
        let pooled = || {
            self.series
                .iter()
                .filter(|(label, _)| name == Latencies::ALL || of_metric(label))
                .map(|entry| entry.1)
                .collect()
        };
        self.series.get(name).map_or_else(pooled, |series| vec![series])
    }

    /// Whether `name` is a label, a Prometheus metric, or [`Latencies::ALL`].
    pub fn has(&self, name: &str) -> bool {
        !self.named(name).is_empty()
    }

    /// Whether nothing in the file can tie one call to `name` to the next: no time, caller, kind or error.
    pub fn is_plain(&self, name: &str) -> bool {
        let mut runs = self.named(name).into_iter().flat_map(|series| &series.runs);
        self.stamps.is_none()
            && self.named(name).len() == 1
            && self.origins.iter().all(|origin| origin.caller == 0 && origin.kind == [0; 2])
            && runs.all(|run| run.ending < Ending::Error || run.count == 0)
    }
}
