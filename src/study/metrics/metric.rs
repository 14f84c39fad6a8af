//! The rows of the table of metrics.

use super::sources::{OfActivity, OfPool, OfService, OfWorkflow};
use crate::plan::{Timing, WorkflowPlan};
use crate::stats::Ratio;

/// What a metric's numbers are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// From 0 to 1.
    Share,
    Seconds,
    /// Any other mean, rate or flag.
    Number,
    /// Sums over a replication, which grow with its length.
    Count,
    TotalSeconds,
}

/// Where a metric comes from, which also says whose it is.
#[derive(Clone, Copy)]
pub enum Source {
    Workflow(fn(&OfWorkflow) -> Ratio),
    Activity(fn(&OfActivity) -> Ratio),
    Service(fn(&OfService) -> Ratio),
    /// Only of a service that has a sandbox.
    Sandbox(fn(&OfService) -> Ratio),
    Pool(fn(&OfPool) -> Ratio),
    /// From the plan of a workflow, and the policy's cap on instances, rather than from a run.
    Plan(fn(&WorkflowPlan, Option<u64>) -> Option<f64>),
    /// From the plan of an activity's first step.
    Step(fn(&Timing) -> Option<f64>),
    /// As the SledgeEDF paper's scripts define it, where a scenario asks for that.
    Sledge(fn(&OfWorkflow) -> Ratio),
    /// From all replications together, when they are summed up.
    Summary,
}

/// The figures of how a metric varies from one generated workflow to the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spread {
    None,
    /// `_median` and `_sd`.
    MedianAndDeviation,
    /// `_cv`.
    Variation,
}

pub struct Metric {
    /// Its name in results, and in words.
    pub name: &'static str,
    pub title: &'static str,
    pub quantity: Quantity,
    pub source: Source,
    /// Whether it grows with the length of an unstable run, and is then named `transient_`.
    pub grows_if_unstable: bool,
    /// Whether it is also given on the records that a plan has not seen, as `held_out_`.
    pub is_held_out: bool,
    /// The share of latencies within it, if it is a quantile of them.
    pub quantile: Option<f64>,
    pub spread: Spread,
}

pub const fn metric(
    name: &'static str,
    title: &'static str,
    quantity: Quantity,
    source: Source,
) -> Metric {
    Metric {
        name,
        title,
        quantity,
        source,
        grows_if_unstable: false,
        is_held_out: false,
        quantile: None,
        spread: Spread::None,
    }
}

impl Metric {
    pub const fn growing(self) -> Metric {
        Metric { grows_if_unstable: true, ..self }
    }

    pub const fn also_held_out(self) -> Metric {
        Metric { is_held_out: true, ..self }
    }

    pub const fn quantile(self, share: f64) -> Metric {
        Metric { quantile: Some(share), ..self.growing() }
    }

    pub const fn with_spread(self, spread: Spread) -> Metric {
        Metric { spread, ..self }
    }

    /// Whether it comes from formulas rather than from a run.
    pub fn is_planned(&self) -> bool {
        matches!(self.source, Source::Plan(_) | Source::Step(_))
    }
}
