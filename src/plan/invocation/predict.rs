//! What the formulas say of a planned workflow.

use crate::analysis::{Candidates, chance_within, reach};
use crate::engine::Time;
use crate::model::{Distribution, Model, Workflow};
use crate::plan::trials::trial::{self, Figures};
use crate::plan::{StepPlan, WorkflowPlan};
use crate::policy::needs::{self, Need, Needs};
use crate::policy::{Invocation, Policy, Schedule};
use crate::stats::Histogram;
use enumset::enum_set;
use serde::Serialize;

/// A workflow's figures, from formulas or from a planner's trials.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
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
    pub(crate) fn new(miss: f64, calls: f64, cost: f64) -> Prediction {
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

/// What the formulas for independent calls that never wait support.
const SUPPORTED: Needs =
    enum_set!(Need::ROUTING | Need::LongRoutes | Need::TIMES | Need::SCHEDULING | Need::Failures);
/// What ties the calls of a visit together.
const REACTIONS: Needs = enum_set!(Need::Errors | Need::Persistence | Need::CLIENT_RULES);

impl Caveats {
    pub(crate) fn of(model: &Model, workflow: &Workflow) -> Caveats {
        let needs = needs::of_workflow(model, workflow);
        let services = || model.services_of(workflow);
        let cycles = services().any(|service| matches!(service.time, Distribution::Cycle(_)));
        Caveats {
            dependent: model.samples_jointly(workflow)
                || cycles && services().nth(1).is_some()
                || !needs.is_disjoint(REACTIONS),
            waits: needs.contains(Need::Waiting),
            changes: !needs.is_disjoint(Need::CHANGING),
        }
    }
}

/// What a prediction for calls that never wait leaves out of workflow `index`, if anything. `caveats`
/// are those that its planner has not dealt with by trials.
pub(crate) fn unmodelled(
    model: &Model,
    policy: &Policy,
    index: usize,
    caveats: Caveats,
) -> Option<&'static str> {
    let mut supported = SUPPORTED;
    if !caveats.dependent {
        supported |= REACTIONS;
    }
    if model.workflows[index].arrivals.is_alone() {
        supported |= Need::Cap;
    }
    needs::declined(needs::under_policy(model, policy, index), supported)
}

/// Whether errors, persistence or a client's rules tie the calls of a visit together.
pub(crate) fn reacts(model: &Model, workflow: &Workflow, policy: &Policy) -> bool {
    let clients =
        workflow.steps().iter().map(|&activity| needs::of_client(policy.client(activity)));
    !(needs::of_workflow(model, workflow) | clients.sum::<Needs>()).is_disjoint(REACTIONS)
}

/// The chance of being on time under each step's `schedule`, and whether it is a lower bound.
fn on_time<'a>(
    model: &Model,
    workflow: &Workflow,
    step: impl Fn(usize) -> (&'a Candidates, &'a Schedule),
) -> Option<(f64, bool)> {
    if needs::of_flow(workflow.flow()).contains(Need::LongRoutes) {
        return None;
    }
    // A convolution for every replication would take longer than all the rest.
    let deadline =
        workflow.deadline.filter(|_| !model.is_generated() || workflow.steps().len() == 1)?;
    let completion = chance_within(workflow.flow(), deadline, &|index, first, tick, count| {
        step(index).0.waiting_from(step(index).1, first, tick, count)
    });
    Some((completion.chance, completion.at_least))
}

pub(crate) fn predict(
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
pub(crate) fn attainable(model: &Model, workflow: &Workflow, seed: u64) -> WorkflowPlan {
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
