//! Results over time: `over_time.csv`, its chart, and what is said of recovery.

use crate::report::Report;
use crate::report::drawing::{Axis, Chart, Guide, Mark, Series, Style, Unit};
use crate::report::files::tidy::{Csv, cell};
use crate::report::text::{percent, seconds};
use crate::stats::Verdict;
use crate::study::{Recovery, Window};
use std::io::{self, Write};

pub(crate) fn recovery(
    workflow: &str,
    Recovery { verdict, before, needed, after, time, backlog, .. }: Recovery,
) -> String {
    let Some(after) = after else {
        return format!(
            "Nothing of {workflow} arrives after the faults, so a longer run must show whether it recovers"
        );
    };
    let against = before.map_or_else(
        || "and nothing was measured before the faults".into(),
        |before| format!("against {} before", percent(before)),
    );
    let shares = format!("{} on time at the end, {against}", percent(after));
    match (verdict, time) {
        (Verdict::Met, Some(0.0) | None) => format!("Recovered: {workflow} has {shares}"),
        (Verdict::Met, Some(time)) => {
            format!("Recovered within {} of the faults: {workflow} has {shares}", seconds(time))
        }
        (Verdict::Missed, _) if backlog && after >= needed => {
            format!("Not recovered: the backlog at a pool of {workflow} does not come down")
        }
        (Verdict::Missed, _) if after >= needed => {
            format!("Not recovered: {workflow} stays over twice as slow as before")
        }
        (Verdict::Missed, _) => format!("Not recovered: {workflow} has {shares}"),
        (Verdict::Undecided, _) => {
            format!("Recovery is undecided, since replications differ: {workflow} has {shares}")
        }
    }
}

impl Report<'_> {
    pub(crate) fn write_over_time(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = [
            "policy",
            "workflow",
            "from",
            "to",
            "arrived",
            "on_time_rate",
            "low",
            "high",
            "latency_mean",
        ];
        let mut csv = Csv::new(out, &self.scenario.axes, &columns)?;
        for (experiment, point, policy) in self.policies() {
            for (workflow, own) in experiment.model.workflows.iter().zip(&policy.over_time) {
                for &Window { from, to, arrived, on_time_rate: rate, latency_mean } in &own.windows
                {
                    let (low, high) = rate.interval.map(|bounds| (bounds.low, bounds.high)).unzip();
                    let figures = [from, to, arrived, rate.value].map(Some).into_iter().chain([
                        low,
                        high,
                        latency_mean.map(|mean| mean.value),
                    ]);
                    let cells = [policy.name.clone(), workflow.name.clone()]
                        .into_iter()
                        .chain(figures.map(cell));
                    csv.row(&point.values, &cells.collect::<Vec<_>>())?;
                }
            }
        }
        csv.finish()
    }

    /// The share on time by time of arrival; without a deadline or a lost instance, the mean latency.
    pub(crate) fn over_time(&self, index: usize) -> Option<Chart> {
        let model = &self.scenario.points[0].experiment.model;
        let windows = || {
            self.policies().filter_map(|(_, point, policy)| {
                Some((Report::keys(point, policy), &policy.over_time.get(index)?.windows))
            })
        };
        let shares = model.workflows[index].deadline.is_some()
            || windows().flat_map(|all| all.1).any(|one| one.on_time_rate.value < 1.0);
        let mark = |one: &Window| {
            let y = if shares { one.on_time_rate } else { one.latency_mean? };
            Some(Mark { x: one.from.midpoint(one.to), y: y.value, interval: None })
        };
        let series: Vec<Series> = windows()
            .enumerate()
            .map(|(number, (keys, all))| Series {
                pattern: number,
                ..Series::new(keys.join(", "), all.iter().filter_map(mark).collect())
                    .numbered(number)
            })
            .collect();
        let guides = model.faults.iter().take(6).flat_map(|fault| {
            [(fault.from, ""), (fault.to, fault.effect.name())].map(|(time, label)| Guide {
                on_x: true,
                value: time.secs(),
                label: label.into(),
            })
        });
        (series.len() <= 16 && series.iter().any(|series| !series.marks.is_empty())).then(|| {
            Chart {
                title: self.scenario.title.clone(),
                notes: vec![format!("workflow {}", model.workflows[index].name)],
                style: Style::Lines,
                x: Axis { label: "Time of arrival".into(), unit: Unit::Seconds, log: false },
                y: match shares {
                    true => Axis { label: "On time".into(), unit: Unit::Share, log: false },
                    false => Axis { label: "Mean latency".into(), unit: Unit::Seconds, log: false },
                },
                categories: Vec::new(),
                series,
                guides: guides.collect(),
            }
        })
    }
}
