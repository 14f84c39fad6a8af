//! Prometheus histograms: a scrape, or the answer to an instant query.

use super::buckets::{Violation, fresh};
use super::outcome::{Outcome, failure};
use super::{Latencies, Reading};
use crate::data::dialect::unit_in;
use crate::data::excerpt;
use crate::model::Ending;
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

/// The cumulative count of each bucket and its line, by the bits of its top.
type Buckets = IndexMap<u64, (u64, f64)>;
/// By metric and labels.
type Histograms<'a> = IndexMap<(&'a str, Vec<(&'a str, &'a str)>), Buckets>;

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

/// Whether `text` is what the query API answers.
pub(super) fn is_answer(text: &str) -> bool {
    text.trim_start().starts_with('{')
        && text[..text.floor_char_boundary(500)].contains("\"resultType\"")
}

pub(super) fn read_answer(
    text: &str,
    reading: &Reading,
    all: &mut Latencies,
) -> Result<(), Violation> {
    let answer: Value = serde_json::from_str(text)
        .map_err(|error| (error.line() as u64, format!("it is not valid JSON: {error}")))?;
    let refusal = || {
        (1, "it answers a query that gives no counts of buckets at one instant; ask `/api/v1/query` for `increase(NAME_bucket[1h])`".to_owned())
    };
    let mut histograms = Histograms::new();
    for series in answer["data"]["result"].as_array().ok_or_else(refusal)? {
        let number = |value: &Value| value.as_str()?.parse::<f64>().ok();
        let (top, count) =
            number(&series["metric"]["le"]).zip(number(&series["value"][1])).ok_or_else(refusal)?;
        let labels = series["metric"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| !["le", "__name__"].contains(&name.as_str()));
        let labels =
            labels.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?))).collect();
        let metric = series["metric"]["__name__"].as_str().unwrap_or("query");
        // An increase is extrapolated. Rounding its total up keeps the last slow call.
        let count = if top.is_finite() { count.floor() } else { count.ceil() };
        let buckets = histograms.entry((metric.trim_end_matches("_bucket"), labels)).or_default();
        buckets.insert(top.max(0.0).to_bits(), (1, count));
    }
    count(histograms, reading, all)
}

pub(super) fn read<'a>(
    lines: impl Iterator<Item = (u64, &'a str)>,
    reading: &Reading,
    all: &mut Latencies,
) -> Result<(), Violation> {
    // Of two scrapes in one file, the later counts.
    let mut histograms = Histograms::new();
    for (number, line) in lines {
        let Some((name, rest)) = line.split_once('{') else { continue };
        if name.ends_with("_rq_xx") && reading.failures.is_none() && counts_failures(rest) {
            all.unread = Some("Envoy counts failed requests beside its histograms, in which they pass for replies. Read its access log, or give their number as `--failures` or as `failures` in a scenario".into());
        }
        let Some(metric) = name.trim().strip_suffix("_bucket") else { continue };
        let bucket = labels(rest).and_then(|(mut labels, count)| {
            let top: f64 =
                labels.remove(labels.iter().position(|label| label.0 == "le")?).1.parse().ok()?;
            Some((labels, top.max(0.0), count))
        });
        let (labels, top, count) = bucket.ok_or_else(|| {
            (
                number,
                format!(
                    "expected a bucket such as `name_bucket{{le=\"0.1\"}} 3`, found `{}`",
                    excerpt(line)
                ),
            )
        })?;
        histograms.entry((metric, labels)).or_default().insert(top.to_bits(), (number, count));
    }
    count(histograms, reading, all)
}

/// Whether one of Envoy's counters by class of status has counted a failure.
fn counts_failures(rest: &str) -> bool {
    let failing =
        |&(name, class): &(&str, &str)| name == "envoy_response_code_class" && class >= "4";
    labels(rest).is_some_and(|(labels, count)| count > 0.0 && labels.iter().any(failing))
}

/// Whether `metric` is Envoy's time of a request, which is in milliseconds and does not say so.
fn is_envoys(metric: &str) -> bool {
    metric.starts_with("envoy_") && metric.ends_with("_rq_time")
}

fn unit_of(metric: &str) -> Option<f64> {
    if is_envoys(metric) { Some(1e-3) } else { unit_in(metric) }
}

fn count(
    mut histograms: Histograms,
    reading: &Reading,
    all: &mut Latencies,
) -> Result<(), Violation> {
    // Histograms of sizes, and Envoy's of connections, stand beside those of calls.
    for wanted in [is_envoys, |metric: &str| unit_of(metric).is_some()] {
        if histograms.keys().any(|(metric, _)| wanted(metric)) {
            histograms.retain(|(metric, _), _| wanted(metric));
        }
    }
    let mut values: IndexMap<(&str, &str), IndexSet<&str>> = IndexMap::new();
    for (metric, labels) in histograms.keys() {
        for &(name, value) in labels {
            values.entry((metric, name)).or_default().insert(value);
        }
    }
    // A label such as `cache_status` tells calls apart, unless it tells of a failure.
    let mut outcomes: IndexMap<(&str, &str), Outcome> = IndexMap::new();
    for (&key, own) in &values {
        let fails = |value: &&str| Outcome::Status.succeeded(value) == Some(false);
        let kind =
            Outcome::headed(key.1).filter(|&kind| kind != Outcome::Status || own.iter().any(fails));
        outcomes.extend(kind.map(|kind| (key, kind)));
    }
    let names: IndexSet<String> =
        outcomes.keys().map(|(_, name)| format!("`{}`", excerpt(name))).collect();
    all.taken.outcome.extend(names);
    for ((metric, labels), mut buckets) in histograms {
        buckets.sort_unstable_keys();
        let line = buckets[buckets.len() - 1].0;
        if !buckets.contains_key(&f64::INFINITY.to_bits()) {
            return Err((
                line,
                "this histogram has no bucket `le=\"+Inf\"`, so its slowest calls are missing"
                    .into(),
            ));
        } else if buckets.len() == 1 && buckets[0].1 > 0.0 {
            return Err((line, "this histogram has only the bucket `le=\"+Inf\"`, so it says nothing of how long calls took; give it buckets around the deadline".into()));
        }
        let unit = reading
            .unit(unit_of(metric), &format!("those of {metric}"))
            .map_err(|message| (line, message))?;
        let succeeded = |&(name, value): &(&str, &str)| {
            outcomes.get(&(metric, name)).is_none_or(|kind| kind.succeeded(value).unwrap_or(false))
        };
        let said = labels
            .iter()
            .filter_map(|&(name, value)| Some((*outcomes.get(&(metric, name))?, value)));
        let ending = if labels.iter().all(succeeded) { Ending::Reply } else { failure(said) };
        // A series is known by the labels that set it apart.
        let own = labels.iter().filter(|(name, _)| {
            !outcomes.contains_key(&(metric, *name)) && values[&(metric, *name)].len() > 1
        });
        let own: Vec<String> = own.map(|(name, value)| format!("{name}={value}")).collect();
        let label =
            if own.is_empty() { metric.into() } else { format!("{metric}{{{}}}", own.join(",")) };
        let series = all.series(&label).map_err(|limit| (line, limit.into()))?;
        let (mut before, mut below) = (0.0, 0.0);
        for (top, (number, count)) in buckets {
            let top = f64::from_bits(top);
            let count = fresh(count, &mut before).map_err(|message| (number, message))?;
            series.add_bucket(below * unit, top * unit, ending, count);
            below = top;
        }
    }
    Ok(())
}
