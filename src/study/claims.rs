//! Judges claims against the results of a run.
//!
//! A quantity is worked out in each replication, so that ratios and differences are paired.

use super::{Frame, Record};
use crate::model::{Claim, Quantity, Reduce, Test};
use crate::stats::{Estimate, Interval, Ratio};
use indexmap::IndexMap;
use serde::Serialize;

/// What a run says of a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    /// The whole 95% interval agrees with it.
    Holds,
    /// The run cannot tell.
    Undecided,
    /// None of the interval agrees with it.
    Differs,
}

impl Finding {
    /// Its name in results.
    pub fn name(self) -> &'static str {
        ["holds", "undecided", "differs"][self as usize]
    }

    /// Without an interval, one replication has nothing to go on.
    fn of(estimate: Estimate, (low, high): (f64, f64)) -> Finding {
        match estimate.interval {
            Some(seen) if low <= seen.low && seen.high <= high => Finding::Holds,
            Some(seen) if seen.high < low || high < seen.low => Finding::Differs,
            _ => Finding::Undecided,
        }
    }
}

/// A claim, with what was measured.
#[derive(Clone, Debug)]
pub struct Judged {
    /// What follows from the run.
    pub finding: Finding,
    /// The figures behind it, each with its label; or why there are none.
    pub measured: Result<Vec<(String, Estimate)>, String>,
}

/// Judges `claim` on rows that have kept their replications.
pub fn judge(claim: &Claim, frame: &Frame) -> Judged {
    match test(&claim.test, frame) {
        Ok((finding, measured)) => Judged { finding, measured: Ok(measured) },
        Err(reason) => Judged { finding: Finding::Undecided, measured: Err(reason) },
    }
}

/// The mean over `records` in each replication that they all have.
fn means(records: &[&Record]) -> Vec<f64> {
    let count = records.iter().map(|record| record.row.replications.len()).min().unwrap_or(0);
    let mean = |replication: usize| {
        records.iter().map(|record| record.row.replications[replication]).sum::<f64>()
            / records.len() as f64
    };
    (0..count).map(mean).collect()
}

fn values(Quantity { selection, over }: &Quantity, frame: &Frame) -> Result<Vec<f64>, String> {
    let mut records = frame.select(selection)?;
    records.sort_by(|a, b| a.row.estimate.value.total_cmp(&b.row.estimate.value));
    Ok(match over {
        Reduce::Mean => means(&records),
        Reduce::Sum => means(&records).iter().map(|mean| mean * records.len() as f64).collect(),
        Reduce::Lowest => means(&records[..1]),
        Reduce::Highest => means(&records[records.len() - 1..]),
    })
}

fn estimate(parts: impl Iterator<Item = Ratio>) -> Result<Estimate, String> {
    let parts: Vec<Ratio> = parts.filter(|part| !(part.total + part.count).is_nan()).collect();
    Estimate::mean(&parts).ok_or_else(|| "the figure is not defined".into())
}

fn mean(values: &[f64]) -> Result<Estimate, String> {
    estimate(values.iter().copied().map(Ratio::single))
}

fn rise(lower: &[f64], higher: &[f64]) -> Result<Estimate, String> {
    estimate(lower.iter().zip(higher).map(|(lower, higher)| Ratio::single(higher - lower)))
}

fn test(test: &Test, frame: &Frame) -> Result<(Finding, Vec<(String, Estimate)>), String> {
    let within = |estimate: Estimate, range| {
        Ok((Finding::of(estimate, range), vec![(String::new(), estimate)]))
    };
    match test {
        Test::Near { of, range } => {
            let mut all = values(of, frame)?;
            if all.is_empty() && of.over == Reduce::Mean {
                // A spread has one value for all replications, so the selected rows are the sample.
                all =
                    frame.select(&of.selection)?.iter().map(|one| one.row.estimate.value).collect();
            }
            within(mean(&all)?, *range)
        }
        Test::Ratio { of, to, range } => {
            let pairs = values(of, frame)?.into_iter().zip(values(to, frame)?);
            within(estimate(pairs.map(|(of, to)| Ratio::new(of, to)))?, *range)
        }
        Test::Order(groups) => {
            let (mut finding, mut measured, mut below) =
                (Finding::Holds, Vec::new(), Vec::<Vec<f64>>::new());
            for group in groups {
                let own = group
                    .iter()
                    .map(|quantity| values(quantity, frame))
                    .collect::<Result<Vec<_>, _>>()?;
                for (quantity, values) in group.iter().zip(&own) {
                    measured.push((label(quantity, groups), mean(values)?));
                    for lower in &below {
                        finding = finding.max(Finding::of(
                            rise(lower, values)?,
                            (f64::MIN_POSITIVE, f64::INFINITY),
                        ));
                    }
                }
                below = own;
            }
            Ok((finding, measured))
        }
        Test::Minimum { of, along, range } => {
            let (column, mut groups) =
                (frame.column(along)?, IndexMap::<&str, Vec<&Record>>::new());
            frame
                .select(of)?
                .into_iter()
                .for_each(|record| groups.entry(record.cell(column)).or_default().push(record));
            let mut curve = Vec::new();
            for (place, records) in groups {
                let (place, values) = (
                    place.parse::<f64>().map_err(|_| format!("`{along}` is not a number"))?,
                    means(&records),
                );
                curve.push((place, mean(&values)?.value, values));
            }
            curve.sort_by(|a, b| a.1.total_cmp(&b.1));
            // The minimum could lie wherever the figure is not shown to be above the lowest seen.
            let (best, _, lowest) = &curve[0];
            let mut places = Interval { low: *best, high: *best };
            for (place, _, values) in &curve {
                if rise(lowest, values)?.interval.is_none_or(|rise| rise.low <= 0.0) {
                    places = places.hull(Interval { low: *place, high: *place });
                }
            }
            within(Estimate { value: *best, interval: Some(places) }, *range)
        }
    }
}

/// What sets a quantity apart from the others of its claim.
fn label(quantity: &Quantity, groups: &[Vec<Quantity>]) -> String {
    let own = &quantity.selection;
    let others = || groups.iter().flatten().map(|other| &other.selection);
    let differing =
        own.only.iter().filter(|&filter| others().any(|other| !other.only.contains(filter)));
    let mut parts: Vec<String> = differing
        .map(|(key, values)| {
            if key == "policy" || key == "scope" {
                values.join("/")
            } else {
                format!("{key} = {}", values.join("/"))
            }
        })
        .collect();
    parts.extend(own.scope.clone().filter(|_| others().any(|other| other.scope != own.scope)));
    parts.extend(others().any(|other| other.metric != own.metric).then(|| own.metric.clone()));
    parts.join(", ")
}
