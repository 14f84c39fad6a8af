//! What a study returns.

use super::course::{Course, Length};
use super::evidence::Judgement;
use super::metrics::Part;
use super::over_time::OverTime;
use super::trust::Untrusted;
use crate::engine::Time;
use crate::model::Model;
use crate::plan::Plan;
use crate::stats::Estimate;
use serde::Serialize;
use std::borrow::Cow;

/// The results at one point of a sweep.
#[derive(Clone)]
#[non_exhaustive]
pub struct PointResult {
    /// The value of each swept key.
    pub values: Vec<String>,
    /// The longest warm-up of any workflow.
    pub warmup: Time,
    /// How many replications were run.
    pub replications: u32,
    /// If a precision was asked for, whether it was reached.
    pub precise: Option<bool>,
    /// Each policy's results.
    pub policies: Vec<PolicyResult>,
    /// Paired differences between them.
    pub differences: Vec<Difference>,
}

impl PointResult {
    /// The results of the policy with this name.
    pub fn policy(&self, name: &str) -> Option<&PolicyResult> {
        self.policies.iter().find(|policy| policy.name == name)
    }
}

/// The results of one policy.
#[derive(Clone)]
#[non_exhaustive]
pub struct PolicyResult {
    /// Its name.
    pub name: String,
    /// What was simulated.
    pub plan: Plan,
    /// Its figures. One that is not defined, such as the latency of no instance, is left out.
    pub rows: Vec<Row>,
    /// Its wall-clock figures.
    pub timing: Vec<Row>,
    /// A verdict for each workflow that has a target.
    pub judgements: Vec<Judgement>,
    /// The pools whose backlog grows without bound, by name.
    pub unstable: Vec<String>,
    /// The pools that would not come back from a long backlog, and did not fall into one by chance.
    pub metastable: Vec<Metastable>,
    /// The pools that fell into such a backlog by chance, in a pilot or in a replication.
    pub collapsed: Vec<String>,
    /// How long each workflow was run.
    pub lengths: Vec<Length>,
    /// Whether a replication was cut because too much was in flight.
    pub overflowed: bool,
    /// Each workflow's latency tail.
    pub tails: Vec<Tail>,
    /// Each workflow's results over time, if the experiment has a window or faults.
    pub over_time: Vec<OverTime>,
    pub(super) course: Course,
}

/// A pool with two states, that was only seen in the good one.
#[derive(Clone, Debug, Serialize)]
pub struct Metastable {
    /// Its name.
    pub pool: String,
    /// The instances that were run, pilots included, without a collapse.
    pub tried: u64,
}

impl PolicyResult {
    /// The figure `metric` of a `scope` such as `workflow:order`.
    pub fn get(&self, scope: &str, metric: &str) -> Option<Estimate> {
        self.rows
            .iter()
            .find(|row| row.metric == metric && row.scope.0 == scope)
            .map(|row| row.estimate)
    }
}

/// Rising times in seconds, each with the share of the arrived instances not completed by then.
pub type Tail = Vec<(f64, f64)>;

/// What a figure is about, as `KIND:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Scope(pub String);

impl Scope {
    /// The scope of a workflow.
    pub fn workflow(name: &str) -> Scope {
        Scope(format!("workflow:{name}"))
    }

    /// The scope of a pool.
    pub fn pool(name: &str) -> Scope {
        Scope(format!("pool:{name}"))
    }

    /// The kind and the name.
    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once(':').unwrap_or((&self.0, &self.0))
    }

    pub(super) fn of(model: &Model, part: Part) -> Scope {
        match part {
            Part::Workflow(index) => Scope::workflow(&model.workflows[index].name),
            Part::Activity(index) => Scope(format!("activity:{}", model.activities[index].name)),
            Part::Service(index) => Scope(format!("service:{}", model.services[index].name)),
            Part::Pool(index) => Scope::pool(&model.pools[index].name),
        }
    }
}

/// One figure.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// What it is about.
    pub scope: Scope,
    /// What it measures.
    pub metric: Cow<'static, str>,
    /// Its value and interval.
    #[serde(flatten)]
    pub estimate: Estimate,
    /// Why its interval is left out, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub untrusted: Option<Untrusted>,
    /// Its value in each replication, NaN where it has none, if those were kept.
    #[serde(skip)]
    pub replications: Vec<f64>,
}

impl Row {
    /// A row without its replications.
    pub fn new(scope: Scope, metric: impl Into<Cow<'static, str>>, estimate: Estimate) -> Row {
        Row { scope, metric: metric.into(), estimate, untrusted: None, replications: Vec::new() }
    }
}

/// A figure of one policy, less that of another on the same draws.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The policy.
    pub policy: String,
    /// The policy that is subtracted.
    pub baseline: String,
    /// The difference.
    #[serde(flatten)]
    pub row: Row,
}
