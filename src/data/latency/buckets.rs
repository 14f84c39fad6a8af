//! Latencies that were counted in buckets. A call is known only to lie between the edges of its own.

use super::{COUNT_LIMIT, Latencies, LatencyFormat, Reading, prometheus};
use crate::data::dialect::{self, words};
use crate::data::{Error, excerpt};
use crate::model::Ending;
use base64::Engine;
use hdrhistogram::serialization::Deserializer;
use std::path::Path;

/// The most buckets in a file.
const BUCKET_LIMIT: usize = 20_000_000;

/// A message, and the line that it is about.
pub(super) type Violation = (u64, String);

/// Whether a line ends in an encoded histogram, and not only in a word such as HISTORY.
fn has_histogram(line: &str) -> bool {
    let encoded = line.rsplit_once(",HIST").map(|(_, rest)| rest.trim());
    encoded.is_some_and(|rest| {
        rest.len() > 20
            && rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
    })
}

pub(super) fn format(start: &str) -> Option<LatencyFormat> {
    let is_header = |line: &str| words(line).concat().starts_with("valuepercentiletotalcount");
    if dialect::lines(start).take(200).any(|(_, line)| is_header(line)) {
        Some(LatencyFormat::HdrTable)
    } else if dialect::lines(start).any(|(_, line)| has_histogram(line)) {
        Some(LatencyFormat::HdrLog)
    } else {
        (start.contains("_bucket{") && start.contains("le=\"")
            || start.contains("# TYPE ")
            || prometheus::is_answer(start))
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
    all.taken.time.push("the top of each bucket".into());
    match format {
        // wrk2 prints milliseconds.
        LatencyFormat::HdrTable => read_table(
            lines,
            reading,
            text.contains("Detailed Percentile spectrum").then_some(1e-3),
            all,
        )
        .map(|()| count_wrk_failures(text, all)),
        // jHiccup records nanoseconds. No other writer says what it records.
        LatencyFormat::HdrLog => {
            read_log(lines, reading, text.contains("with jHiccup").then_some(1e-9), all)
        }
        _ if prometheus::is_answer(text) => prometheus::read_answer(text, reading, all),
        _ => prometheus::read(lines, reading, all),
    }
    .map_err(|(line, message)| Error::at(path, line, message))
}

/// The calls in a bucket, from its cumulative `count` and the one `before`.
pub(super) fn fresh(count: f64, before: &mut f64) -> Result<u64, String> {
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
    states: Option<f64>,
    all: &mut Latencies,
) -> Result<(), Violation> {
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
        let unit = reading.unit(states, &value.to_string()).map_err(|message| (number, message))?;
        let count = fresh(count, &mut before).map_err(|message| (number, message))?;
        let series = all.series(Latencies::ALL).expect("it is the first");
        // The first row is the least value, and a value can stand in several rows.
        let bottom =
            series.runs.last().map_or(value * unit, |run| run.response.time().0 as f64 - 1.0);
        series.add_bucket(bottom, value * unit, Ending::Reply, count);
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
) -> Result<(), Violation> {
    let (mut buckets, mut total) = (0, 0.0);
    for (number, line) in lines
        .skip_while(|(_, line)| !has_histogram(line))
        .filter(|(_, line)| !line.starts_with("\"StartTimestamp"))
    {
        let tag =
            line.strip_prefix("Tag=").and_then(|rest| rest.split(',').next()).unwrap_or("untagged");
        let bytes = base64::engine::general_purpose::STANDARD
            .decode(line.rsplit(',').next().unwrap_or(line))
            .ok();
        let histogram =
            bytes.and_then(|bytes| Deserializer::new().deserialize::<u64, _>(&mut &bytes[..]).ok());
        let histogram = histogram.ok_or_else(|| match line.contains(",HISTF") {
            true => (number, "its histogram is damaged".to_string()),
            false => (number, "it is an HdrHistogram log of version 1, and only version 2 is read; have HistogramLogProcessor write its table of percentiles".into()),
        })?;
        let unit = reading
            .unit(states, &format!("{} (its maximum, as recorded)", histogram.max()))
            .map_err(|message| (number, message))?;
        let series = all.series(tag).map_err(|limit| (number, limit.into()))?;
        series.is_in_order = true;
        for bucket in histogram.iter_recorded() {
            let top = bucket.value_iterated_to();
            let bottom = histogram.lowest_equivalent(top) as f64 * unit - 1.0;
            series.add_bucket(bottom, top as f64 * unit, Ending::Reply, bucket.count_at_value());
            (buckets, total) = (buckets + 1, total + bucket.count_at_value() as f64);
        }
        if buckets > BUCKET_LIMIT || total > COUNT_LIMIT {
            return Err((number, "it passes the limit of 2e7 buckets or 1e15 calls".into()));
        }
    }
    Ok(())
}

/// Counts the failures that wrk prints below its table. A reply with a bad status is in the table like any
/// other, and the table may leave out the first seconds, so it is scaled to the replies that were good.
fn count_wrk_failures(text: &str, all: &mut Latencies) {
    let numbers = |mark: &str| -> Vec<u64> {
        let line = dialect::lines(text).find_map(|(_, line)| line.split_once(mark));
        let words = line
            .into_iter()
            .flat_map(|(before, after)| before.split(' ').chain(after.split([' ', ','])));
        words
            .filter_map(|word| word.parse().ok())
            .map(|count: u64| count.min(COUNT_LIMIT as u64))
            .collect()
    };
    let [sockets, statuses] = ["Socket errors:", "Non-2xx or 3xx responses:"]
        .map(|mark| numbers(mark).into_iter().take(4).sum::<u64>());
    let Some(series) = all.series.values_mut().next().filter(|_| sockets + statuses > 0) else {
        return;
    };
    let counted: u64 = series.runs.iter().map(|run| run.count).sum();
    let good = numbers("requests in")
        .first()
        .map_or(counted, |&requests| requests)
        .saturating_sub(statuses);
    let (mut seen, mut kept) = (0, 0);
    for (run, lower) in series.runs.iter_mut().zip(&mut series.lower_edges) {
        seen += u128::from(run.count);
        run.count = (seen * u128::from(good) / u128::from(counted.max(1))) as u64 - kept;
        lower.count = run.count;
        kept += run.count;
    }
    // wrk does not say whether a bad status was one that a client would repeat.
    series.add_bucket(0.0, 0.0, Ending::Refusal, statuses);
    series.lost = sockets;
    all.taken.outcome.push("the errors below the table".into());
}
