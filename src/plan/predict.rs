//! What the formulas say of a planned workflow.

use super::StepPlan;
use crate::analysis::{Candidates, chance_within, reach};
use crate::engine::Time;
use crate::model::{Arrivals, Distribution, Model, Workflow};
use crate::policy::{Invocation, Policy, Schedule};
use crate::sim::{Options, Outcome, Simulator};
use serde::Serialize;

/// The calls that are replayed to find the best attainable share.
const REPLAYED_CALLS: f64 = 4e6;

/// A workflow's figures, from formulas. They take calls to be independent and never to wait.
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

/// How a workflow departs from what the formulas assume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Caveats {
    /// Its calls depend on each other: they replay a joint trace, or a cycle.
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
            dependent: model.contexts_of(workflow).is_some()
                || cycles && services().nth(1).is_some(),
            waits: services().any(|service| service.pool.is_some()),
            changes: services().any(|service| !service.changes.is_empty()),
        }
    }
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
    let completion = chance_within(workflow.flow(), deadline, &|index, time| {
        step(index).0.waiting(step(index).1, time)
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

/// The share on time if every service is called at once and none has to wait. Where calls depend on
/// each other no formula gives it, so the trace is replayed.
pub(super) fn best_attainable(
    model: &Model,
    workflow: &Workflow,
    candidates: &[&Candidates],
    seed: u64,
) -> Option<f64> {
    let all: Vec<Schedule> =
        candidates.iter().map(|all| Schedule::parallel(0..all.0.len())).collect();
    if !Caveats::of(model, workflow).dependent || model.is_generated() {
        return on_time(model, workflow, |step| (candidates[step], &all[step]))
            .map(|(chance, _)| chance);
    }
    let calls: f64 = workflow
        .flow()
        .visits()
        .iter()
        .zip(candidates)
        .map(|(visits, all)| visits * all.0.len() as f64)
        .sum();
    let mut alone = workflow.clone();
    (alone.arrivals, alone.duration, alone.start) = (Arrivals::Alone, None, Time::ZERO);
    alone.instances = Some((REPLAYED_CALLS / calls).clamp(1e3, 5e5) as u64);
    let mut idle = Model { workflows: vec![alone], ..model.clone() };
    idle.services.iter_mut().for_each(|service| service.pool = None);
    let policy = Policy {
        invocations: vec![all.into_iter().map(Invocation::Fixed).collect()],
        ..Policy::first(&idle)
    };
    let tally = Simulator::new(&idle, &policy, Options::default())
        .and_then(|simulator| simulator.run(seed, u32::MAX))
        .ok()?;
    Some(tally.workflows[0].count(Outcome::OnTime) as f64 / tally.workflows[0].arrived() as f64)
}
