//! Measured latencies, as load tests and metrics export them.

mod buckets;
mod columns;
mod convert;
mod layouts;
mod outcome;
mod prometheus;
mod records;

pub(super) use records::is_jmeter;

use super::source::{head, read_text};
use super::{Error, dialect, excerpt, wsdream};
use crate::engine::{Key, Time};
use crate::model::{Holdout, Recorded, Response};
use indexmap::IndexMap;
use rand::RngExt;
use rayon::prelude::*;
use std::fmt;
use std::path::Path;

/// The most text in a file, after decompression, and the most labels.
const TEXT_LIMIT: u64 = 400 << 20;
const LABEL_LIMIT: usize = 100_000;
/// The most calls that the counts of a file may add up to.
const COUNT_LIMIT: f64 = 1e15;
/// A histogram of more counts is replayed as this many evenly spaced quantiles.
const REPLAYED: u64 = 1 << 22;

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
}

impl fmt::Display for Taken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Times from {}", self.time.join(" + "))?;
        match &self.outcome[..] {
            [] => write!(f, "; no outcomes")?,
            all => write!(f, "; outcomes from {}", all.join(", "))?,
        }
        for (part, all) in [("labels", &self.label), ("counts", &self.count)] {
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

/// The calls to one thing.
#[derive(Clone, Debug, Default)]
struct Series {
    /// Each response with its count.
    runs: Vec<(Response, u64)>,
    /// Whether those are in order of time.
    timed: bool,
    /// Further calls that failed, at times that are not known.
    lost: u64,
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
}

/// One label's latencies, in a few figures.
#[derive(Clone, Debug, serde::Serialize)]
pub struct LatencySummary {
    /// What was called.
    pub label: String,
    /// The calls.
    pub records: u64,
    /// Those without a reply.
    pub no_reply: u64,
    /// The seconds by which 50, 90, 99 and 99.9% of the calls had a reply; none where fewer ever did.
    pub quantiles: [Option<f64>; 4],
    /// The slowest reply.
    pub max: Option<f64>,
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
        };
        match buckets::format(&text[..text.floor_char_boundary(1 << 22)]) {
            Some(format) => buckets::read(path, &text, format, reading, &mut all)?,
            None => records::read(path, text, reading, &mut all)?,
        }
        all.series.retain(|_, series| series.runs.iter().any(|run| run.1 > 0));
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

    /// The series of `label` with its index; a new one if need be.
    fn series(&mut self, label: &str) -> Result<(usize, &mut Series), &'static str> {
        let label = if label.is_empty() { "unlabelled" } else { label };
        let index = self
            .series
            .get_index_of(label)
            .unwrap_or_else(|| self.series.insert_full(label.into(), Series::default()).0);
        if index < LABEL_LIMIT {
            Ok((index, &mut self.series[index]))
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

    /// The runs of `name` in rising order, each with whether it is from the later half of its series.
    /// Where there is no order in time, each record goes to a half at random.
    fn sorted(&self, name: &str, timeout: Time) -> Vec<(Response, bool, u64)> {
        let (mut all, mut stream) = (Vec::new(), Key::new(0).named("halves").stream());
        for series in self.named(name) {
            let mut earlier = series.runs.iter().map(|run| run.1).sum::<u64>().div_ceil(2);
            let lost = [(false, series.lost.div_ceil(2)), (true, series.lost / 2)];
            let never = Response::silence(
                series.runs.iter().map(|run| run.0.time()).max().unwrap_or_default().min(timeout),
            );
            all.extend(
                lost.into_iter()
                    .filter(|own| own.1 > 0)
                    .map(|(later, count)| (never, later, count)),
            );
            for &(response, count) in &series.runs {
                let response =
                    if response.time() >= timeout { Response::silence(timeout) } else { response };
                let first = match series.timed {
                    true => count.min(earlier),
                    false => stream
                        .sample(rand_distr::Binomial::new(count, 0.5).expect("a half is a chance")),
                };
                earlier = earlier.saturating_sub(first);
                all.extend(
                    [(response, false, first), (response, true, count - first)]
                        .into_iter()
                        .filter(|run| run.2 > 0),
                );
            }
        }
        all.par_sort_unstable();
        all
    }

    /// Describes what `name` stands for. Records of `timeout` or more have no reply.
    pub fn summary(&self, name: &str, timeout: Time) -> LatencySummary {
        let all = self.sorted(name, timeout);
        let (records, replies) = (
            all.iter().map(|run| run.2).sum::<u64>(),
            &all[..all.partition_point(|run| run.0.replies())],
        );
        let at = |thousandths: u128| {
            let (rank, mut seen) = ((u128::from(records) * thousandths).div_ceil(1_000), 0);
            let reaches = |run: &&(Response, bool, u64)| {
                seen += u128::from(run.2);
                seen >= rank
            };
            replies.iter().find(reaches).map(|run| run.0.time().secs())
        };
        LatencySummary {
            label: name.into(),
            records,
            no_reply: records - replies.iter().map(|run| run.2).sum::<u64>(),
            quantiles: [500, 900, 990, 999].map(at),
            max: replies.last().map(|run| run.0.time().secs()),
        }
    }

    /// Prepares what `name` stands for, which must exist, as part of data set number `data` of a model.
    pub fn replay(&self, name: &str, timeout: Time, holdout: Holdout, data: usize) -> Recorded {
        let all = self.sorted(name, timeout);
        let total: u64 = all.iter().map(|run| run.2).sum();
        let (kept, mut seen) = (total.min(REPLAYED), 0);
        let (mut responses, mut marks) =
            (Vec::with_capacity(kept as usize), Vec::with_capacity(kept as usize));
        for (response, later, count) in all {
            // Rounding down gives each kept record the slowest of those that it stands for.
            seen += count;
            let length = if kept == total {
                seen
            } else {
                (u128::from(seen) * u128::from(kept) / u128::from(total)) as u64
            };
            responses.resize(length as usize, response);
            marks.resize(length as usize, later);
        }
        let split = holdout != Holdout::None && marks.contains(&true) && marks.contains(&false);
        Recorded {
            data,
            responses: responses.into(),
            measured: total as usize,
            held_out: split.then(|| marks.into()),
        }
    }
}

/// A call's response, from its time in nanoseconds.
fn response(nanos: f64, replied: bool) -> Response {
    let time = Time::from_nanos(nanos).min(Time::LIMIT);
    if replied { Response::reply(time) } else { Response::silence(time) }
}
