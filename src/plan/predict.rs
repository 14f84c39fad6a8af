//! What the formulas say of a planned workflow.

use super::trial::{self, Figures};
use super::{StepPlan, WorkflowPlan};
use crate::analysis::{Candidates, chance_within, reach};
use crate::engine::Time;
use crate::model::{Distribution, Model, Workflow};
use crate::policy::{Invocation, Policy, Schedule};
use crate::stats::Histogram;
use serde::Serialize;

/// A workflow's figures, from formulas or from a planner's trials. See [`Caveats`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Prediction {
    /// The chance of being on time. It is not worked out for generated workflows of several steps.
    pub on_time_rate: Option<f64>,
    /// Whether that is only a lower bound, as in a `dag` whose paths share tasks.
    pub at_least: bool,
    /// The calls of an instance.
    pub calls: f64,
    /// The cost of an instance.
    pub cost: f64,
}

impl Prediction {
    /// The figures of a plan that misses the deadline with the chance `miss`.
    pub(super) fn new(miss: f64, calls: f64, cost: f64) -> Prediction {
        Prediction { on_time_rate: Some(1.0 - miss), at_least: false, calls, cost }
    }
}

/// How a workflow departs from what the formulas assume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Caveats {
    /// Its calls depend on each other: they replay a joint trace or a cycle, their slowness persists, or
    /// a client reacts to how they go.
    pub dependent: bool,
    /// Its calls can wait for a server.
    pub waits: bool,
    /// Its services change during a run.
    pub changes: bool,
}

impl Caveats {
    pub(super) fn of(model: &Model, workflow: &Workflow) -> Caveats {
        let services = || model.services_of(workflow);
        let cycles = services().any(|service| matches!(service.time, Distribution::Cycle(_)));
        Caveats {
            dependent: model.samples_jointly(workflow)
                || cycles && services().nth(1).is_some()
                || errs_or_persists(model, workflow),
            waits: services().any(|service| service.pool.is_some()),
            changes: !model.disruptions.is_empty()
                || services().any(|service| !service.changes.is_empty()),
        }
    }
}

/// What a prediction for calls that never wait leaves out of workflow `index`, if anything. `caveats`
/// are those that its planner has not dealt with by trials.
pub(super) fn unmodelled(
    model: &Model,
    policy: &Policy,
    index: usize,
    caveats: Caveats,
) -> Option<&'static str> {
    let workflow = &model.workflows[index];
    let reasons = [
        (caveats.waits, "waiting for servers"),
        (caveats.changes, "faults, or services that change"),
        (
            policy.in_flight.is_some() && !workflow.arrivals.is_alone(),
            "a cap on instances in flight",
        ),
        (policy.deadlines[index].is_some(), "escalation"),
        (
            caveats.dependent && reacts(model, workflow, policy),
            "errors, persistence or a client's rules",
        ),
    ];
    reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}

/// Whether errors, persistence or a client's rules tie the calls of a visit together.
pub(super) fn reacts(model: &Model, workflow: &Workflow, policy: &Policy) -> bool {
    workflow.steps().iter().any(|&activity| policy.rules(activity).is_some())
        || errs_or_persists(model, workflow)
}

fn errs_or_persists(model: &Model, workflow: &Workflow) -> bool {
    workflow.steps().iter().any(|&activity| model.activities[activity].persistence > Some(0.0))
        || model.services_of(workflow).any(|service| service.can_err())
}

/// The chance of being on time under each step's `schedule`, and whether it is a lower bound.
fn on_time<'a>(
    model: &Model,
    workflow: &Workflow,
    step: impl Fn(usize) -> (&'a Candidates, &'a Schedule),
) -> Option<(f64, bool)> {
    // A convolution for every replication would take longer than all the rest.
    let deadline =
        workflow.deadline.filter(|_| !model.is_generated() || workflow.steps().len() == 1)?;
    let completion = chance_within(workflow.flow(), deadline, &|index, first, tick, count| {
        step(index).0.waiting_from(step(index).1, first, tick, count)
    });
    Some((completion.chance, completion.at_least))
}

pub(super) fn predict(
    model: &Model,
    workflow: &Workflow,
    candidates: &[&Candidates],
    steps: &[StepPlan],
) -> Option<Prediction> {
    let expected = steps.iter().map(|step| step.expected.as_ref()).collect::<Option<Vec<_>>>()?;
    let visits =
        reach(workflow.flow(), &expected.iter().map(|visit| visit.success).collect::<Vec<_>>());
    let (on_time_rate, at_least) =
        on_time(model, workflow, |step| (candidates[step], &steps[step].schedule)).unzip();
    Some(Prediction {
        on_time_rate,
        at_least: at_least.unwrap_or(false),
        calls: visits.iter().zip(&expected).map(|(visits, visit)| visits * visit.calls).sum(),
        cost: visits.iter().zip(&expected).map(|(visits, visit)| visits * visit.cost).sum(),
    })
}

/// A plan that has only the limits of any policy: what comes of calling every service at once, if none
/// has to wait. Where no formula gives that, the model is replayed.
pub(super) fn attainable(model: &Model, workflow: &Workflow, seed: u64) -> WorkflowPlan {
    let activities = || workflow.steps().iter().map(|&activity| &model.activities[activity]);
    let all: Vec<Schedule> =
        activities().map(|activity| Schedule::parallel(0..activity.services.len())).collect();
    let (budget, mut best) = (1.0 - workflow.target.unwrap_or(0.0), None);
    if !Caveats::of(model, workflow).dependent || model.is_generated() {
        let candidates: Vec<_> =
            activities().map(|activity| Candidates::new(model, activity, Time::ZERO)).collect();
        best = on_time(model, workflow, |step| (&candidates[step], &all[step]));
        if model.is_generated() || best.is_none_or(|(chance, _)| 1.0 - chance <= budget) {
            return WorkflowPlan {
                best_attainable: best.map(|best| best.0),
                ..WorkflowPlan::default()
            };
        }
    }
    let calls = activities().map(|activity| activity.services.len()).max().unwrap_or(1) as f64;
    let runs = trial::idle_runs(
        model,
        workflow,
        all.into_iter().map(Invocation::Fixed).collect(),
        &Policy::first(model),
        budget.min(0.002) * calls,
        seed,
    );
    let (counted, mut latency) = (runs.iter().map(|run| &run.workflows[0]), Histogram::default());
    counted.clone().for_each(|counted| latency.merge(&counted.latency));
    let [arrived, completed] =
        [counted.clone().map(|run| run.arrived()).sum::<u64>(), latency.count()]
            .map(|count| count as f64);
    let best = best
        .filter(|&(_, at_least)| !at_least)
        .map_or(1.0 - Figures::of(model, workflow, counted).miss, |best| best.0);
    let share = Some((1.0 - budget) * arrived / completed)
        .filter(|&share| share <= 1.0 && 1.0 - best > budget);
    let attainable_deadline = share.and_then(|share| latency.quantiles([share])).map(|[time]| time);
    WorkflowPlan { best_attainable: Some(best), attainable_deadline, ..WorkflowPlan::default() }
}
