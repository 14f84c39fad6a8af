//! Latencies with a row for each call: JMeter, k6, hey, and any other table.

use super::{Latencies, LatencyFormat, Reading, response, succeeded};
use crate::data::dialect::{self, Dialect, unit_in, words};
use crate::data::{Error, Row, Table, parse_duration, wsdream};
use serde::Deserialize;
use std::borrow::Cow;
use std::path::Path;

const K6_METRIC: &str = "http_req_duration";

/// How a column says that a call went well.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Success,
    Http,
    Grpc,
    /// By being empty, or saying no.
    Error,
}

struct Columns {
    format: LatencyFormat,
    time: usize,
    label: Option<usize>,
    outcomes: Vec<(usize, Outcome)>,
    /// When the call was made.
    stamp: Option<usize>,
    /// Which metric a row has, where there are several.
    metric: Option<usize>,
    unit: Option<f64>,
}

/// The columns whose headings speak of latency, as plainly as any does.
fn time_columns(header: &[String]) -> Vec<usize> {
    let says = |heading: &String, names: &[&str]| {
        let mut all = words(heading);
        all.extend(all.windows(2).map(<[String]>::concat).collect::<Vec<_>>());
        all.iter().any(|word| names.contains(&word.as_str()))
    };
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

pub(super) fn recognises(start: &str) -> bool {
    let by_rows = |dialect: Dialect| {
        let header = dialect.header.unwrap_or_default();
        let is_trace = wsdream::named_columns(&header).is_some();
        !is_trace && (dialect.width == 1 || !time_columns(&header).is_empty())
    };
    start.trim_start().starts_with('{')
        || Dialect::by_heading(start, &["elapsed", "metric_value"]).is_some()
        || Dialect::sniff(start).is_some_and(by_rows)
}

/// Whether `table` has JMeter's headings. Its times are then in milliseconds.
pub(in crate::data) fn is_jmeter(table: &Table) -> bool {
    let has = |name: &str| table.column(name).is_some();
    has("elapsed")
        && has("timeStamp")
        && ["label", "responseCode", "threadName"].into_iter().any(has)
}

impl Outcome {
    /// What the column under `heading` says of a call, if anything.
    fn headed(heading: &str) -> Option<Outcome> {
        let fillers = ["http", "response", "request", "is", "has", "message", "msg", "count"];
        let words = words(heading).into_iter().filter(|word| !fillers.contains(&word.as_str()));
        match words.collect::<String>().as_str() {
            "success" | "successful" | "succeeded" | "ok" | "expected" | "expectedresponse" => {
                Some(Outcome::Success)
            }
            "grpcstatus" | "grpccode" | "grpcstatuscode" => Some(Outcome::Grpc),
            "status" | "statuscode" | "code" | "responsecode" | "httpstatus" | "httpcode"
            | "outcome" | "result" => Some(Outcome::Http),
            "error" | "errors" | "err" | "iserror" | "errorcode" | "failed" | "failure"
            | "failures" | "timeout" | "timedout" => Some(Outcome::Error),
            _ => None,
        }
    }
}

impl Columns {
    fn find(table: &Table, reading: &Reading) -> Result<Columns, Error> {
        let (header, first) =
            (table.header(), |names: &[&str]| names.iter().find_map(|name| table.column(name)));
        let (format, time, unit) = match (
            table.column("elapsed"),
            table.column("metric_value"),
            table.column("response-time"),
        ) {
            (time, ..) if is_jmeter(table) => (LatencyFormat::Jmeter, time, Some(1e-3)),
            (_, time @ Some(_), _) if table.column("metric_name").is_some() => {
                (LatencyFormat::K6, time, Some(1e-3))
            }
            (.., time @ Some(_)) if table.column("DNS+dialup").is_some() => {
                (LatencyFormat::Hey, time, Some(1.0))
            }
            _ => (LatencyFormat::Table, None, None),
        };
        let time = match (&reading.column, time, &time_columns(header)[..]) {
            (Some(name), ..) => table.find_column(name)?,
            (_, Some(time), _) | (.., &[time]) => time,
            _ if table.width() == 1 => 0,
            _ => {
                let has = if header.is_empty() {
                    format!(
                        "{} columns without headings (if a comma marks decimals, add a heading)",
                        table.width()
                    )
                } else {
                    format!("the columns {}", header.join(", "))
                };
                return Err(table.error(format_args!("it has {has}, and it is not plain which holds the latency; name or number it as `--column`, or as `column` in a scenario")));
            }
        };
        let given = |name: &Option<String>| {
            name.as_ref()
                .map(|name| (name != "none").then(|| table.find_column(name)).transpose())
                .transpose()
        };
        let kind = |column: usize| Outcome::headed(header.get(column)?);
        let mut outcomes: Vec<_> = match given(&reading.outcome_column)? {
            Some(column) => column
                .map(|column| (column, kind(column).unwrap_or(Outcome::Http)))
                .into_iter()
                .collect(),
            None => (0..header.len()).filter_map(|column| Some((column, kind(column)?))).collect(),
        };
        // A test that expects a 404 says so itself.
        if outcomes.iter().any(|outcome| outcome.1 == Outcome::Success) {
            outcomes.retain(|outcome| outcome.1 == Outcome::Success);
        }
        Ok(Columns {
            format,
            time,
            label: given(&reading.label_column)?.unwrap_or_else(|| {
                first(&["label", "name", "service", "endpoint", "operation", "route"])
            }),
            outcomes,
            stamp: first(&["timestamp", "offset", "start"]).filter(|&stamp| stamp != time),
            metric: table.column("metric_name").filter(|_| format == LatencyFormat::K6),
            unit: unit.or_else(|| unit_in(header.get(time)?)),
        })
    }

    fn succeeded(&self, row: &Row) -> Result<bool, Error> {
        let mut all = true;
        for &(column, outcome) in &self.outcomes {
            let cell = row.text(column);
            all &= match outcome {
                Outcome::Success => {
                    dialect::flag(cell).ok_or_else(|| row.unexpected(column, "true or false"))?
                }
                Outcome::Error => {
                    cell.is_empty()
                        || dialect::flag(cell) == Some(false)
                        || ["-", "none", "null", "nil", "na", "n/a", "nan", "0.0"]
                            .iter()
                            .any(|none| cell.eq_ignore_ascii_case(none))
                }
                Outcome::Http if cell.parse().is_ok_and(|code: u8| (1..100).contains(&code)) => {
                    return Err(row.error(format_args!("`{cell}` is no HTTP status; head its column `success`, `error` or `grpc_status`, or set the outcome column to `none`")));
                }
                _ => succeeded(cell, outcome == Outcome::Grpc),
            };
        }
        Ok(all)
    }

    /// The nanoseconds of a row, and whether a reply came.
    fn call(&self, row: &Row, unit: &Result<f64, String>) -> Result<(f64, bool), Error> {
        let (cell, succeeded) = (row.text(self.time), self.succeeded(row)?);
        match row.number(self.time) {
            Ok(time) if time >= 0.0 => {
                Ok((time * unit.as_ref().map_err(|message| row.error(message))?, succeeded))
            }
            _ if !succeeded || dialect::is_lost(cell) => Ok((0.0, false)),
            Ok(_) => Err(row.unexpected(self.time, "a time that is not negative (or `timeout`)")),
            Err(error) => parse_duration(cell)
                .ok()
                .filter(|_| cell.ends_with('s'))
                .map(|time| (time.0 as f64, true))
                .ok_or(error),
        }
    }
}

pub(super) fn read(
    path: &Path,
    text: String,
    reading: &Reading,
    all: &mut Latencies,
) -> Result<(), Error> {
    if text.trim_start().starts_with('{') {
        return read_k6_lines(path, &text, reading, all);
    } else if text.trim_start().starts_with('<') {
        return Err(Error::new(path, "it is XML; have JMeter save its results as CSV"));
    }
    let dialect = Dialect::by_heading(&text, &["elapsed", "metric_value"])
        .filter(|dialect| dialect.width > 3)
        .or_else(|| Dialect::sniff(&text));
    let table = Table::new(path, text, dialect)?;
    let columns = Columns::find(&table, reading)?;
    let (mut unit, mut stamps) = (None, Vec::<Vec<f64>>::new());
    all.format = columns.format;
    table.rows(|row| {
        if columns
            .metric
            .is_some_and(|metric| ![K6_METRIC, "grpc_req_duration"].contains(&row.text(metric)))
            || row.repeats_header(columns.time)
        {
            return Ok(());
        }
        row.refuse_total()?;
        let (nanos, replied) = columns.call(
            &row,
            unit.get_or_insert_with(|| reading.unit(columns.unit, row.text(columns.time))),
        )?;
        let label = columns.label.map_or(Latencies::ALL, |label| row.text(label));
        all.series(label)
            .map_err(|limit| row.error(limit))?
            .runs
            .push((response(nanos, replied), 1));
        if let Some(stamp) = columns.stamp.and_then(|stamp| dialect::number(row.text(stamp))) {
            stamps.resize(all.series.len(), Vec::new());
            stamps[all.series.get_index_of(label).unwrap_or(0)].push(stamp);
        }
        Ok(())
    })?;
    for (index, series) in all.series.values_mut().enumerate() {
        if let Some(stamps) = stamps
            .get(index)
            .filter(|stamps| stamps.len() == series.runs.len() && !stamps.is_sorted())
        {
            let mut timed: Vec<_> = stamps.iter().zip(&series.runs).collect();
            timed.sort_by(|a, b| a.0.total_cmp(b.0));
            series.runs = timed.into_iter().map(|(_, &run)| run).collect();
        }
        // A file that was sorted by latency has lost its order in time.
        let times = || series.runs.iter().filter(|run| run.0.replies()).map(|run| run.0.time());
        series.timed = series.runs.len() < 20 || !times().is_sorted() && !times().rev().is_sorted();
    }
    Ok(())
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: Cow<'a, str>,
    metric: Cow<'a, str>,
    data: Point,
}

#[derive(Deserialize)]
struct Point {
    value: Option<f64>,
    tags: Option<Tags>,
}

#[derive(Default, Deserialize)]
struct Tags {
    name: Option<String>,
    expected_response: Option<String>,
}

fn read_k6_lines(
    path: &Path,
    text: &str,
    reading: &Reading,
    all: &mut Latencies,
) -> Result<(), Error> {
    let unit = reading.unit(Some(1e-3), "").map_err(|message| Error::new(path, message))?;
    all.format = LatencyFormat::K6;
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| line.contains(K6_METRIC)) {
        let line: Line = serde_json::from_str(line).map_err(|error| {
            Error::at(path, number, format_args!("expected a line of `k6 --out json`: {error}"))
        })?;
        if let Some(value) =
            line.data.value.filter(|_| line.kind == "Point" && line.metric == K6_METRIC)
        {
            let Tags { name, expected_response } = line.data.tags.unwrap_or_default();
            let series = all
                .series(name.as_deref().unwrap_or(Latencies::ALL))
                .map_err(|limit| Error::at(path, number, limit))?;
            series.runs.push((
                response(value * unit, expected_response.is_none_or(|expected| expected == "true")),
                1,
            ));
            series.timed = true;
        }
    }
    Ok(())
}
