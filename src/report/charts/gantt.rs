//! What each server of a pool did, over the first stretch of a run.

use super::timelines::spans;
use crate::report::Report;
use crate::report::drawing::{Chart, Mark, Series};
use crate::report::text::file_name;
use crate::stats::Interval;
use crate::study;
use indexmap::IndexMap;

/// The most that are drawn.
const STRETCHES: usize = 300;
const WORKERS: u32 = 32;
const CHARTS: usize = 12;

impl Report<'_> {
    /// A Gantt chart for each policy and pool, by name, from the first replication after its warm-up.
    pub fn gantt_charts(&self) -> Vec<(String, Chart)> {
        let mut charts = Vec::new();
        for (experiment, point, policy) in self.policies().take(CHARTS) {
            let pools = study::stretches(experiment, policy, STRETCHES).unwrap_or_default();
            for (index, (pool, stretches)) in experiment.model.pools.iter().zip(pools).enumerate() {
                // Later stretches were not kept, so the chart ends where they could begin.
                let end = stretches.get(STRETCHES - 1).map_or(f64::MAX, |last| last.from.secs());
                let mut series = IndexMap::<usize, Series>::new();
                let workflows = experiment.model.workflows.iter().zip(&policy.lengths);
                let users =
                    workflows.filter(|(own, _)| experiment.model.pools_of(own).contains(&index));
                let start = users.map(|(_, length)| length.warmup).fold(0.0, f64::max);
                for stretch in stretches.iter().filter(|stretch| stretch.worker < WORKERS) {
                    let (low, high) =
                        (stretch.from.secs() - start, stretch.to.secs().min(end) - start);
                    let fresh =
                        Series::new(&experiment.model.services[stretch.service].name, Vec::new())
                            .numbered(stretch.service);
                    series.entry(stretch.service).or_insert(fresh).marks.push(Mark {
                        x: stretch.worker.into(),
                        y: low,
                        interval: Some(Interval { low, high }),
                    });
                }
                let Some(last) = stretches
                    .iter()
                    .map(|stretch| stretch.worker.min(WORKERS - 1))
                    .max()
                    .filter(|_| charts.len() < CHARTS)
                else {
                    continue;
                };
                let rows =
                    (0..=last).map(|worker| (format!("server {worker}"), String::new())).unzip();
                let notes = vec![
                    format!("pool {}", pool.name),
                    "the start of the first replication".into(),
                ];
                let mut series: Vec<Series> = series.into_values().take(16).collect();
                // Short stretches are drawn last, or long ones would hide them.
                series.sort_by_key(|series| series.marks.len());
                let chart = spans(
                    self.plan_title(&point.values, &policy.name),
                    notes,
                    "Time since the warm-up",
                    rows,
                    series,
                );
                charts.push((
                    file_name(&format!("gantt-{}-{}-{}", charts.len() + 1, policy.name, pool.name)),
                    chart,
                ));
            }
        }
        charts
    }
}
