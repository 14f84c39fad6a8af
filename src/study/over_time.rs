//! Results by the time at which instances arrive.

use super::recovery::Recovery;
use super::replications::Replications;
use crate::engine::Time;
use crate::sim::WindowTally;
use crate::stats::{Estimate, Ratio};
use serde::Serialize;
use std::ops::Range;

/// The instances that arrived in one stretch of time.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Window {
    /// When it begins, in seconds.
    pub from: f64,
    /// When it ends.
    pub to: f64,
    /// How many arrived, in a mean replication.
    pub arrived: f64,
    /// Their share on time.
    pub on_time_rate: Estimate,
    /// The mean latency of those that completed.
    pub latency_mean: Option<Estimate>,
}

/// One workflow's results over time.
#[derive(Clone, Debug, Default, Serialize)]
pub struct OverTime {
    /// Those in which anything arrived. There are none without a `window` or a fault.
    pub windows: Vec<Window>,
    /// Set if faults strike it, or a workflow that it meets.
    pub recovery: Option<Recovery>,
}

/// The windows of one workflow in all replications.
pub(super) struct Windows<'a> {
    pub runs: &'a Replications,
    workflow: usize,
    pub length: Time,
    pub count: usize,
}

impl<'a> Windows<'a> {
    pub fn new(runs: &'a Replications, workflow: usize, length: Time) -> Self {
        let count = runs.samples.iter().map(|sample| sample.windows[workflow].len()).max();
        Windows { runs, workflow, length, count: count.unwrap_or(0) }
    }

    /// A `figure` over some `windows`, in each replication.
    fn ratios(&self, windows: &Range<usize>, figure: fn(&WindowTally) -> Ratio) -> Vec<Ratio> {
        let over = |all: &[WindowTally]| {
            let own: Vec<Ratio> =
                all.iter().take(windows.end).skip(windows.start).map(figure).collect();
            Ratio::pooled(&own)
        };
        self.runs.samples.iter().map(|sample| over(&sample.windows[self.workflow])).collect()
    }

    pub fn shares(&self, windows: &Range<usize>) -> Vec<Ratio> {
        self.ratios(windows, |one| Ratio::new(one.on_time as f64, one.arrived as f64))
    }

    pub fn latency(&self, windows: &Range<usize>) -> Option<Estimate> {
        let mean = |one: &WindowTally| Ratio::new(one.latency as f64 / 1e9, one.completed as f64);
        Estimate::mean(&self.ratios(windows, mean))
    }

    /// Those in which anything arrived.
    pub fn rows(&self) -> Vec<Window> {
        let within = |estimate: Estimate, most: f64| Estimate {
            interval: estimate.interval.map(|bounds| bounds.clamp(0.0, most)),
            ..estimate
        };
        let row = |index: usize| {
            let shares = self.shares(&(index..index + 1));
            Some(Window {
                from: (self.length * index as u64).secs(),
                to: (self.length * (index as u64 + 1)).secs(),
                arrived: Ratio::pooled(&shares).count / shares.len() as f64,
                on_time_rate: within(Estimate::mean(&shares)?, 1.0),
                latency_mean: self.latency(&(index..index + 1)).map(|mean| within(mean, f64::MAX)),
            })
        };
        (0..self.count).filter_map(row).collect()
    }
}
