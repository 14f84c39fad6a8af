//! Which intervals can be trusted. The others are left out, with the reason.

use super::bounds::Evidence;
use super::course::work;
use super::metrics::{Key, Part};
use crate::engine::Time;
use crate::sim::Place;
use crate::stats::{Estimate, Ratio};
use serde::Serialize;
use std::fmt;

/// The independent instances that must lie beyond a quantile.
const BEYOND: f64 = 8.0;
/// The most of a margin by which unmet calls may move a mean.
const BIAS: f64 = 1.0 / 3.0;

/// A share of a figure that is too small to mislead.
const NEGLIGIBLE: f64 = 2e-3;

/// Why a figure has no interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Untrusted {
    /// The run has not settled, or is too short for its model.
    Unsettled,
    /// The mean hangs on calls that are too rare to have been met, or has an infinite variance.
    HeavyTail,
    /// Too few independent instances lie beyond the quantile.
    FewBeyond,
    /// Most replications saw nothing of it.
    FewEvents,
}

impl fmt::Display for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Untrusted::Unsettled => "the run is too short to forget its start",
            Untrusted::HeavyTail => {
                "the mean hangs on very rare, very long calls, and is probably too low"
            }
            Untrusted::FewBeyond => "too few independent instances or busy periods reach that far",
            Untrusted::FewEvents => "most replications saw none",
        })
    }
}

/// Why the interval of a figure cannot be trusted, if it cannot. `column` has it in each replication.
pub(super) fn examine(
    evidence: &Evidence,
    key: Key,
    estimate: Estimate,
    column: &[Ratio],
) -> Option<Untrusted> {
    // Replications that agree exactly leave nothing to chance.
    let margin = estimate.margin().filter(|&margin| margin > 0.0)?;
    let bias = match (key.part, key.metric().name) {
        (Part::Workflow(_), "on_time_rate" | "miss_rate") => return None,
        (Part::Workflow(workflow), _) if let Some(share) = key.metric().quantile => {
            return (evidence.beyond(workflow, share) < BEYOND).then_some(Untrusted::FewBeyond);
        }
        (Part::Workflow(workflow), "latency_mean") => {
            let own = &evidence.model.workflows[workflow];
            let instances = Ratio::pooled(column).count;
            let steps =
                own.flow().visits().into_iter().enumerate().filter(|(_, visits)| *visits > 0.0);
            // The steps of one activity share its calls.
            let mut by_activity = std::collections::BTreeMap::new();
            for (step, visits) in steps {
                by_activity.entry(own.steps()[step]).or_insert((step, 0.0)).1 += visits;
            }
            let biases = by_activity.into_values().map(|(step, visits)| {
                visits * visit_bias(evidence, workflow, step, instances * visits)
            });
            biases.sum()
        }
        (Part::Activity(activity), "latency_mean") => {
            let (workflow, step) = evidence.first_step(activity)?;
            visit_bias(evidence, workflow, step, Ratio::pooled(column).count)
        }
        (Part::Activity(activity), "wait_mean") => {
            let (workflow, step) = evidence.first_step(activity)?;
            step_wait_bias(evidence, workflow, step)
        }
        (Part::Pool(pool), "wait_mean" | "queue_length_mean") => {
            estimate.value * wait_bias(evidence, pool)
        }
        (Part::Pool(pool), "utilization" | "busy_time") if evidence.work(pool).is_infinite(2) => {
            f64::INFINITY
        }
        (Part::Pool(pool), "utilization" | "busy_time") => {
            estimate.value * evidence.work(pool).unmet_share(1)
        }
        _ => 0.0,
    };
    let seen = column.iter().filter(|part| part.total != 0.0).count();
    if 2 * seen < column.len() && !evidence.model.is_generated() {
        Some(Untrusted::FewEvents)
    } else {
        (bias > (BIAS * margin).max(NEGLIGIBLE * estimate.value)).then_some(Untrusted::HeavyTail)
    }
}

/// The share by which the mean wait at `pool` may be too low. A wait goes by the square of the work, so
/// its variance goes by the fourth power.
fn wait_bias(evidence: &Evidence, pool: usize) -> f64 {
    let work = evidence.work(pool);
    // What is unmet can be nearly all, and the figure then too low many times over.
    let unmet = work.unmet_share(2);
    if work.is_infinite(4) { 1e9 } else { unmet / (1.0 - unmet).max(1e-9) }
}

/// The seconds by which the mean wait at a step may be too low.
fn step_wait_bias(evidence: &Evidence, workflow: usize, step: usize) -> f64 {
    let model = evidence.model;
    let first = evidence.policy.candidates(model, workflow, step)[0];
    let place = Place { workflow, step, candidate: first };
    let Some(line) = place.line(model, evidence.policy) else { return 0.0 };
    let mean = |part, metric| evidence.runs.pooled(part, metric).value().unwrap_or(0.0);
    // Other classes at the pool may wait far longer.
    let wait = mean(Part::Pool(line.pool), "wait_mean")
        .min(mean(Part::Workflow(workflow), "latency_mean"));
    wait * wait_bias(evidence, line.pool)
}

/// The seconds by which the mean of so many `visits` to a step may be too low. Nothing is claimed of a
/// visit that a second call, a time-out or a deadline cuts short.
fn visit_bias(evidence: &Evidence, workflow: usize, step: usize, visits: f64) -> f64 {
    let (model, policy) = (evidence.model, evidence.policy);
    let rules = policy.rules(model.workflows[workflow].steps()[step]);
    if rules.is_some_and(|client| client.timeout != Time::NEVER)
        || policy.deadlines[workflow].is_some()
    {
        return 0.0;
    }
    let waiting = step_wait_bias(evidence, workflow, step);
    let single = policy.invocations[workflow][step].fixed().and_then(|schedule| schedule.single());
    let Some(candidate) = single.filter(|_| !model.is_generated()) else { return waiting };
    let work = work(model, policy, Place { workflow, step, candidate });
    match work.time.recorded() {
        // A trace's time-outs are no latencies, and its other records are bounded by them.
        Some(_) => waiting,
        None if work.moment(2).is_infinite() => f64::INFINITY,
        None => waiting + work.unmet(visits, 0.0, 1),
    }
}
