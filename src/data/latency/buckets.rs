//! Latencies that were counted in buckets. Each call takes the top of its bucket, which is the safe way.

use super::{Latencies, LatencyFormat, Reading, response, succeeded};
use crate::data::dialect::{self, unit_in, words};
use crate::data::{Error, excerpt};
use base64::Engine;
use hdrhistogram::serialization::Deserializer;
use indexmap::IndexMap;
use std::path::Path;

/// The most calls in a file, and the most buckets.
const COUNT_LIMIT: f64 = 1e15;
const BUCKET_LIMIT: usize = 20_000_000;

/// A message, and the line that it is about.
type Fault = (u64, String);

pub(super) fn format(start: &str) -> Option<LatencyFormat> {
    let is_header = |line: &str| words(line).concat().starts_with("valuepercentiletotalcount");
    if dialect::lines(start).take(200).any(|(_, line)| is_header(line)) {
        Some(LatencyFormat::HdrTable)
    } else if start.contains(",HIST") {
        Some(LatencyFormat::HdrLog)
    } else {
        (start.contains("_bucket{") && start.contains("le=\"") || start.contains("# TYPE "))
            .then_some(LatencyFormat::Prometheus)
    }
}

pub(super) fn read(
    path: &Path,
    text: &str,
    format: LatencyFormat,
    reading: &Reading,
    all: &mut Latencies,
) -> Result<(), Error> {
    let lines = (1..).zip(dialect::lines(text)).map(|(number, (_, line))| (number, line.trim()));
    let lines = lines.filter(|(_, line)| !line.starts_with('#') && !dialect::is_blank(line));
    all.format = format;
    match format {
        LatencyFormat::HdrTable => read_table(lines, reading, all),
        // jHiccup records nanoseconds. No other writer says what it records.
        LatencyFormat::HdrLog => {
            read_log(lines, reading, text.contains("with jHiccup").then_some(1e-9), all)
        }
        _ => read_prometheus(lines, reading, all),
    }
    .map_err(|(line, message)| Error::at(path, line, message))
}

/// The calls in a bucket, from its cumulative `count` and the one `before`.
fn fresh(count: f64, before: &mut f64) -> Result<u64, String> {
    if !(*before..COUNT_LIMIT).contains(&count) {
        return Err(format!(
            "its count of {count} is below the {before} before it, or above 1e15; counts must be cumulative"
        ));
    }
    Ok(count as u64 - std::mem::replace(before, count) as u64)
}

fn read_table<'a>(
    lines: impl Iterator<Item = (u64, &'a str)>,
    reading: &Reading,
    all: &mut Latencies,
) -> Result<(), Fault> {
    let mut rows =
        lines.skip_while(|(_, line)| !words(line).concat().starts_with("valuepercentile"));
    let separator = rows
        .next()
        .and_then(|(_, header)| header.bytes().find(|byte| b",;".contains(byte)))
        .unwrap_or(b' ');
    let (mut before, mut last) = (0.0, (0, 0.0));
    for (number, line) in rows {
        let cells: Vec<_> =
            dialect::cells(line, separator).into_iter().map(dialect::number).collect();
        let (value, share, count) = match cells[..] {
            [Some(value), Some(share), Some(count), ..] if value >= 0.0 => (value, share, count),
            // Load generators print their totals below the table.
            _ if last.1 >= 1.0 && !words(line).concat().starts_with("valuepercentile") => continue,
            _ if last.1 >= 1.0 => {
                return Err((number, "a second table begins here; keep one in a file".into()));
            }
            _ => {
                return Err((
                    number,
                    format!(
                        "expected a value, a percentile and a count, found `{}`",
                        excerpt(line)
                    ),
                ));
            }
        };
        let unit = reading.unit(None, &value.to_string()).map_err(|message| (number, message))?;
        let count = fresh(count, &mut before).map_err(|message| (number, message))?;
        all.series(Latencies::ALL)
            .expect("it is the first")
            .runs
            .push((response(value * unit, true), count));
        last = (number, share);
    }
    if last.1 < 1.0 {
        Err((
            last.0,
            "the table ends before its last percentile, so its slowest calls are missing".into(),
        ))
    } else {
        Ok(())
    }
}

fn read_log<'a>(
    lines: impl Iterator<Item = (u64, &'a str)>,
    reading: &Reading,
    states: Option<f64>,
    all: &mut Latencies,
) -> Result<(), Fault> {
    let (mut buckets, mut total) = (0, 0.0);
    for (number, line) in lines
        .skip_while(|(_, line)| !line.contains(",HIST"))
        .filter(|(_, line)| !line.starts_with("\"StartTimestamp"))
    {
        let tag =
            line.strip_prefix("Tag=").and_then(|rest| rest.split(',').next()).unwrap_or("untagged");
        let bytes = base64::engine::general_purpose::STANDARD
            .decode(line.rsplit(',').next().unwrap_or(line))
            .ok();
        let histogram =
            bytes.and_then(|bytes| Deserializer::new().deserialize::<u64, _>(&mut &bytes[..]).ok());
        let histogram = histogram
            .ok_or((number, "its histogram cannot be decoded as HdrHistogram V2".to_string()))?;
        let unit = reading
            .unit(states, &format!("{} (its maximum, as recorded)", histogram.max()))
            .map_err(|message| (number, message))?;
        let series = all.series(tag).map_err(|limit| (number, limit.into()))?;
        series.timed = true;
        for bucket in histogram.iter_recorded() {
            series.runs.push((
                response(bucket.value_iterated_to() as f64 * unit, true),
                bucket.count_at_value(),
            ));
            (buckets, total) = (buckets + 1, total + bucket.count_at_value() as f64);
        }
        if buckets > BUCKET_LIMIT || total > COUNT_LIMIT {
            return Err((number, "it passes the limit of 2e7 buckets or 1e15 calls".into()));
        }
    }
    Ok(())
}

/// The labels and the value of `a="x",b="y"} 3`.
fn labels(mut rest: &str) -> Option<(Vec<(&str, &str)>, f64)> {
    let mut labels = Vec::new();
    loop {
        rest = rest.trim_start_matches([',', ' ']);
        if let Some(after) = rest.strip_prefix('}') {
            labels.sort_unstable();
            return Some((labels, after.split_whitespace().next()?.parse().ok()?));
        }
        let ((name, after), mut escaped) = (rest.split_once("=\"")?, false);
        let end = after.find(|c| {
            let ends = c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            ends
        })?;
        labels.push((name, &after[..end]));
        rest = &after[end + 1..];
    }
}

/// Whether a label says how calls ended, and if so whether as a gRPC code.
fn is_status(name: &str) -> Option<bool> {
    let http = [
        "status",
        "status_code",
        "code",
        "response_code",
        "http_status_code",
        "http_response_status_code",
    ];
    ["grpc_code", "grpc_status"]
        .contains(&name)
        .then_some(true)
        .or(http.contains(&name).then_some(false))
}

fn read_prometheus<'a>(
    lines: impl Iterator<Item = (u64, &'a str)>,
    reading: &Reading,
    all: &mut Latencies,
) -> Result<(), Fault> {
    // Of two scrapes in one file, the later counts.
    let mut histograms: IndexMap<_, IndexMap<u64, (u64, f64)>> = IndexMap::new();
    for (number, line) in lines {
        let Some((metric, rest)) = line
            .split_once('{')
            .and_then(|(name, rest)| Some((name.trim().strip_suffix("_bucket")?, rest)))
        else {
            continue;
        };
        let bucket = labels(rest).and_then(|(mut labels, count)| {
            let top: f64 =
                labels.remove(labels.iter().position(|label| label.0 == "le")?).1.parse().ok()?;
            Some((labels, top.max(0.0), count))
        });
        let (labels, top, count) = bucket.ok_or((
            number,
            format!(
                "expected a bucket such as `name_bucket{{le=\"0.1\"}} 3`, found `{}`",
                excerpt(line)
            ),
        ))?;
        histograms.entry((metric, labels)).or_default().insert(top.to_bits(), (number, count));
    }
    // Histograms of sizes stand beside those of times.
    if histograms.keys().any(|(metric, _)| unit_in(metric).is_some()) {
        histograms.retain(|(metric, _), _| unit_in(metric).is_some());
    }
    let mut values: IndexMap<(&str, &str), Option<&str>> = IndexMap::new();
    for (metric, &(name, value)) in histograms
        .keys()
        .flat_map(|(metric, labels)| labels.iter().map(move |label| (*metric, label)))
    {
        values.entry((metric, name)).or_insert(Some(value)).take_if(|first| *first != value);
    }
    for ((metric, labels), mut buckets) in histograms {
        buckets.sort_unstable_keys();
        let line = buckets[buckets.len() - 1].0;
        if !buckets.contains_key(&f64::INFINITY.to_bits()) {
            return Err((
                line,
                "this histogram has no bucket `le=\"+Inf\"`, so its slowest calls are missing"
                    .into(),
            ));
        }
        let unit = reading
            .unit(unit_in(metric), &format!("those of {metric}"))
            .map_err(|message| (line, message))?;
        let replied = labels
            .iter()
            .all(|&(name, value)| is_status(name).is_none_or(|grpc| succeeded(value, grpc)));
        // A series is known by the labels that set it apart.
        let own = labels
            .iter()
            .filter(|(name, _)| is_status(name).is_none() && values[&(metric, *name)].is_none());
        let own: Vec<String> = own.map(|(name, value)| format!("{name}={value}")).collect();
        let label =
            if own.is_empty() { metric.into() } else { format!("{metric}{{{}}}", own.join(",")) };
        let (series, mut before, mut below) =
            (all.series(&label).map_err(|limit| (line, limit.into()))?, 0.0, 0.0);
        for (top, (number, count)) in buckets {
            // Calls above the last bound may have taken any time, so they count as no reply.
            let (top, count) = (
                f64::from_bits(top),
                fresh(count, &mut before).map_err(|message| (number, message))?,
            );
            below = if top.is_finite() { top } else { below };
            series.runs.push((response(below * unit, replied && top.is_finite()), count));
        }
    }
    Ok(())
}
