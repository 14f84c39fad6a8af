//! Which columns of a table give the time, the outcome, the label and the caller of a call.

use super::layouts::Layout;
use super::outcome::{Outcome, failure};
use super::stamps::{self, Stamped};
use super::{LatencyFormat, Reading, Taken};
use crate::data::dialect::{self, unit_in, words};
use crate::data::{Error, Row, Table, parse_duration};
use crate::model::Ending;

/// The words of a heading that name a caller, from the most telling on.
const CALLERS: [&str; 13] = [
    "caller",
    "client",
    "user",
    "tenant",
    "customer",
    "account",
    "remoteaddr",
    "source",
    "ip",
    "hostname",
    "region",
    "zone",
    "device",
];
const ADDRESSES: [&str; 4] = ["path", "url", "uri", "request_uri"];
/// The words for a part of a call's time.
const PARTS: [&str; 8] =
    ["connect", "dns", "tls", "ttfb", "firstbyte", "queue", "wait", "upstream"];

fn find_caller(header: &[String], times: &[usize]) -> Option<usize> {
    let is_other = |column: &usize| {
        let heading = &header[*column];
        times.contains(column)
            || unit_in(heading).is_some()
            || says(heading, &["agent", "port", "time", "error", "status", "count"])
    };
    let columns = (0..header.len()).filter(|column| !is_other(column));
    CALLERS.iter().find_map(|&word| columns.clone().find(|&column| says(&header[column], &[word])))
}

pub(super) struct Columns {
    pub format: LatencyFormat,
    /// The time of a call is the sum of these.
    pub times: Vec<usize>,
    pub unit: Option<f64>,
    /// Whether the unit is known only as long as the times are whole numbers.
    whole_times: bool,
    pub label: Option<usize>,
    /// Whether the label is an address, whose query is left out.
    pub is_address: bool,
    pub method: Option<usize>,
    /// A call has succeeded if all these say so. A test's own `verdict` overrules them, since it may expect
    /// a 404.
    outcomes: Vec<(usize, Outcome)>,
    verdicts: Vec<usize>,
    /// When the call was made, by whom, and on which thread of a load test.
    pub stamp: Option<(usize, Stamped)>,
    pub caller: Option<usize>,
    pub thread: Option<usize>,
    /// Its address and its method, where the label does not have them.
    pub kind: [Option<usize>; 2],
    /// Which metric a row has, where there are several.
    pub metric: Option<usize>,
    /// How many calls a row stands for.
    pub count: Option<usize>,
    pub hides_failures: bool,
}

fn says(heading: &str, names: &[&str]) -> bool {
    let mut all = words(heading);
    all.extend(all.windows(2).map(<[String]>::concat).collect::<Vec<_>>());
    all.iter().any(|word| names.contains(&word.as_str()))
}

/// The columns whose headings speak of latency, as plainly as any does.
pub(super) fn time_columns(header: &[String]) -> Vec<usize> {
    let plain = [
        "latency",
        "latencies",
        "elapsed",
        "duration",
        "responsetime",
        "requesttime",
        "rt",
        "rtt",
        "took",
    ];
    let named: Vec<usize> =
        (0..header.len()).filter(|&column| says(&header[column], &plain)).collect();
    let bare = |heading: &String| {
        unit_in(heading).is_some()
            && words(heading).iter().all(|word| word == "time" || unit_in(word).is_some())
    };
    if named.is_empty() {
        (0..header.len())
            .filter(|&column| bare(&header[column]) && words(&header[column]) != ["s"])
            .collect()
    } else {
        named
    }
}

/// Whether a heading speaks of a figure over many calls.
fn is_summary(heading: &str) -> bool {
    let is_percentile = |word: &String| {
        word.strip_prefix('p').is_some_and(|rest| rest.len() > 1 && rest.parse::<u32>().is_ok())
    };
    says(heading, &["avg", "average", "mean", "median", "max", "percentile", "quantile"])
        || words(heading).iter().any(is_percentile)
}

/// The column of the times in a table that no known tool wrote.
fn find_time(table: &Table, reading: &Reading) -> Result<usize, Error> {
    let header = table.header();
    let candidates = match &reading.column {
        Some(name) => vec![table.find_column(name)?],
        None if table.width() == 1 => vec![0],
        None => time_columns(header),
    };
    let calls: Vec<usize> = candidates
        .iter()
        .copied()
        .filter(|&column| !header.get(column).is_some_and(|own| is_summary(own)))
        .collect();
    let export = "export a row for each call, or a histogram with its counts";
    if let Some(share) = ["percentile", "percentage", "quantile", "percentage served"]
        .iter()
        .find_map(|name| table.column(name))
    {
        return Err(table.error(format_args!("it has a column `{}`, so its rows are percentiles and not calls, and it does not say of how many; {export}", header[share])));
    }
    // The only column that speaks of latency may hold a part of it, beside the whole.
    let is_part = |time: usize| {
        let is_whole = |own: &String| {
            says(own, &["total"])
                || unit_in(own).is_some() && !says(own, &["start", "end", "timestamp"])
        };
        reading.column.is_none()
            && header.get(time).is_some_and(|own| says(own, &PARTS))
            && header.iter().any(|own| *own != header[time] && is_whole(own))
    };
    match (&calls[..], &candidates[..]) {
        (&[time], _) if !is_part(time) => Ok(time),
        ([], &[summary, ..]) => Err(table.error(format_args!(
            "its column `{}` sums up many calls, and says nothing of the slow ones; {export}",
            header[summary]
        ))),
        _ => {
            let has = if header.is_empty() {
                format!(
                    "{} columns without headings (if a comma marks decimals, add a heading)",
                    table.width()
                )
            } else {
                format!("the columns {}", header.join(", ").trim_start_matches(", "))
            };
            Err(table.error(format_args!("it has {has}, and it is not plain which holds the latency; name or number it as `--column`, or as `column` in a scenario")))
        }
    }
}

impl Columns {
    /// The headings of `table` may be the `keys` of its records.
    pub fn find(table: &Table, keys: bool, reading: &Reading) -> Result<Columns, Error> {
        let (header, layout) = (table.header(), Layout::of(table, keys));
        let first = |names: &[&str]| names.iter().find_map(|name| table.column(name));
        let times = match layout.filter(|_| reading.column.is_none()) {
            Some(layout) => layout.times.iter().filter_map(|name| table.column(name)).collect(),
            None => vec![find_time(table, reading)?],
        };
        let given = |name: &Option<String>| {
            name.as_ref()
                .map(|name| (name != "none").then(|| table.find_column(name)).transpose())
                .transpose()
        };
        let kind = |column: usize| Outcome::headed(header.get(column)?);
        let mut outcomes: Vec<(usize, Outcome)> = match (given(&reading.outcome_column)?, layout) {
            (Some(column), _) => {
                let kind = |column| {
                    kind(column).filter(|&kind| kind != Outcome::Status).unwrap_or(Outcome::Http)
                };
                column.map(|column| (column, kind(column))).into_iter().collect()
            }
            (None, Some(layout)) if !layout.outcomes.is_empty() => layout
                .outcomes
                .iter()
                .filter_map(|&(name, kind)| Some((table.column(name)?, kind)))
                .collect(),
            _ => (0..header.len()).filter_map(|column| Some((column, kind(column)?))).collect(),
        };
        // The status of the call itself outranks that of an upstream, which may have been retried.
        if outcomes.iter().any(|(_, kind)| *kind == Outcome::Http) {
            outcomes.retain(|(_, kind)| *kind != Outcome::Status);
        }
        let verdicts = outcomes
            .extract_if(.., |(_, kind)| *kind == Outcome::Success)
            .map(|own| own.0)
            .collect();
        let named = first(&["label", "name", "service", "endpoint", "operation", "route"]);
        let address = first(&ADDRESSES).filter(|_| keys || layout.is_some());
        let label = given(&reading.label_column)?.unwrap_or(named.or(address));
        let stamp = match (given(&reading.start_column)?, given(&reading.end_column)?) {
            (None, None) => stamps::find(table, layout, &times),
            (start, end) => start
                .flatten()
                .map(|column| (column, Stamped::Start))
                .or(end.flatten().map(|column| (column, Stamped::End))),
        };
        // A call that has a time of its own is one call, whatever else it counts.
        let is_one_call = layout.is_some()
            || first(&["timestamp", "offset", "start"])
                .is_some_and(|stamp| !times.contains(&stamp));
        let count = first(&["count", "counts", "calls", "requests", "frequency", "occurrences"])
            .filter(|_| !is_one_call);
        let caller = given(&reading.caller_column)?.unwrap_or_else(|| find_caller(header, &times));
        let format = layout
            .map_or(if keys { LatencyFormat::Json } else { LatencyFormat::Table }, |layout| {
                layout.format
            });
        let usual_unit = layout
            .filter(|layout| !layout.keys_only || reading.unit.is_none())
            .map(|layout| layout.unit);
        Ok(Columns {
            format,
            unit: header.get(times[0]).and_then(|heading| unit_in(heading)).or(usual_unit),
            whole_times: format == LatencyFormat::Envoy && reading.unit.is_none(),
            is_address: label.is_some() && label == address,
            method: table
                .column("method")
                .filter(|&method| label.is_some_and(|label| label != method)),
            label,
            outcomes,
            verdicts,
            metric: table.column("metric_name").filter(|_| format == LatencyFormat::K6),
            count,
            stamp: stamp.filter(|_| count.is_none()),
            caller: caller.filter(|_| count.is_none()),
            kind: [
                first(&ADDRESSES).filter(|&column| Some(column) != label),
                table.column("method").filter(|_| label.is_none()),
            ],
            thread: first(&["threadName", "thread", "thread_id", "vu", "worker"]),
            times,
            hides_failures: layout.is_some_and(|layout| layout.hides_failures),
        })
    }

    pub fn has_outcomes(&self) -> bool {
        !self.outcomes.is_empty() || !self.verdicts.is_empty()
    }

    /// What to tell the user of them.
    pub fn taken(&self, table: &Table) -> Taken {
        let name = |column: usize| table.heading(column);
        let outcomes = self.verdicts.iter().copied().chain(self.outcomes.iter().map(|own| own.0));
        Taken {
            time: self.times.iter().copied().map(name).collect(),
            outcome: outcomes.map(name).collect(),
            label: self.label.into_iter().map(name).collect(),
            count: self.count.into_iter().map(name).collect(),
            stamp: self.stamp.into_iter().map(|(column, _)| name(column)).collect(),
            caller: self.caller.into_iter().map(name).collect(),
        }
    }

    /// The cells that say how a call ended, each with its kind.
    fn said<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = (Outcome, &'a str)> {
        let is_grpc = self.metric.is_some_and(|metric| row.text(metric).starts_with("grpc"));
        self.outcomes.iter().map(move |&(column, outcome)| {
            let is_its_status = is_grpc && outcome == Outcome::Http;
            (if is_its_status { Outcome::Grpc } else { outcome }, row.text(column))
        })
    }

    fn succeeded(&self, row: &Row) -> Result<bool, Error> {
        let judged = self.verdicts.iter().any(|&column| !row.text(column).is_empty());
        let mut all = true;
        if judged || self.outcomes.is_empty() {
            for &column in &self.verdicts {
                all &= dialect::flag(row.text(column))
                    .ok_or_else(|| row.unexpected(column, "true or false"))?;
            }
            return Ok(all);
        }
        for (outcome, cell) in self.said(row) {
            all &= outcome.succeeded(cell).ok_or_else(|| {
                row.error(format_args!("`{cell}` is no HTTP status; head its column `success`, `error` or `grpc_status`, or set the outcome column to `none`"))
            })?;
        }
        Ok(all)
    }

    /// The nanoseconds of a row, and how it ended.
    pub fn call(&self, row: &Row, unit: &Result<f64, String>) -> Result<(f64, Ending), Error> {
        let succeeded = self.succeeded(row)?;
        let ending = if succeeded { Ending::Reply } else { failure(self.said(row)) };
        let mut nanos = 0.0;
        for &column in &self.times {
            let cell = row.text(column);
            nanos += match row.number(column) {
                Ok(time) if self.whole_times && time.fract() > 0.0 => {
                    return Err(row.error(format_args!("it has Envoy's keys, but Envoy writes whole milliseconds, and not {cell}; give s, ms, us or ns as `--unit`, or as `unit` in a scenario")));
                }
                Ok(time) if time >= 0.0 => {
                    time * unit.as_ref().map_err(|message| row.error(message))?
                }
                // Nothing says when its caller heard of it.
                _ if dialect::is_lost(cell) || ending == Ending::Error => {
                    return Ok((0.0, Ending::Silence));
                }
                _ if !succeeded => return Ok((0.0, ending)),
                // A load balancer that answers by itself has no time at a target.
                Ok(-1.0) if self.times.len() > 1 => 0.0,
                Ok(_) => {
                    return Err(
                        row.unexpected(column, "a time that is not negative (or `timeout`)")
                    );
                }
                Err(error) => {
                    parse_duration(cell).ok().filter(|_| cell.ends_with('s')).ok_or(error)?.0 as f64
                }
            };
        }
        Ok((nanos, ending))
    }
}
