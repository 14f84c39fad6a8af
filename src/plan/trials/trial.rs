//! Trial runs of a plan, on seeds of their own.

use super::margin;
use crate::engine::{Key, Time};
use crate::model::{Arrivals, Model, Workflow};
use crate::policy::{Invocation, Policy};
use crate::sim::{Options, Outcome, Simulator, Tally, WorkflowTally};
use rand::Rng;
use rayon::prelude::*;

/// The runs of a trial, and the most visits in all of them.
pub(crate) const RUNS: u32 = 8;
const VISITS: f64 = 4e6;
/// The misses that a trial should see at the aim.
const MISSES: f64 = 1_000.0;

/// What an instance comes to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Figures {
    pub miss: f64,
    /// Two standard errors of that.
    pub margin: f64,
    /// On a joint trace, the margin that records still to come ask for.
    pub later: Option<f64>,
    pub cost: f64,
    pub calls: f64,
}

impl Figures {
    pub fn of<'a>(
        model: &Model,
        workflow: &Workflow,
        runs: impl Iterator<Item = &'a WorkflowTally> + Clone,
    ) -> Figures {
        let sum = |figure: &dyn Fn(&WorkflowTally) -> f64| runs.clone().map(figure).sum::<f64>();
        let instances = sum(&|run| run.arrived() as f64).max(1.0);
        let misses = instances - sum(&|run| run.count(Outcome::OnTime) as f64);
        let validated = margin::validate(model, workflow, runs.clone());
        Figures {
            miss: validated.map_or(misses / instances, |(miss, _)| miss),
            margin: 2.0 * (misses * (1.0 - misses / instances) + 1.0).sqrt() / instances,
            later: validated.map(|(_, margin)| margin),
            cost: sum(&|run| run.spending(model, workflow).cost()) / instances,
            calls: sum(&|run| run.spending(model, workflow).calls as f64) / instances,
        }
    }
}

/// [`RUNS`] replications. One that cannot be run to its end is left out.
pub(crate) fn runs(model: &Model, policy: &Policy, options: Options, seed: u64) -> Vec<Tally> {
    let (simulator, seed) = (
        Simulator::new(model, policy, options).ok(),
        Key::new(seed).named("trial").stream().next_u64(),
    );
    (0..RUNS).into_par_iter().filter_map(|run| simulator.as_ref()?.run(seed, run).ok()).collect()
}

/// Lone instances of `workflow` whose calls never wait: enough to tell a miss rate of `aim`.
pub(crate) fn idle_runs(
    model: &Model,
    workflow: &Workflow,
    invocations: Vec<Invocation>,
    base: &Policy,
    aim: f64,
    seed: u64,
) -> Vec<Tally> {
    let (mut alone, visits) = (workflow.clone(), workflow.flow().visits().iter().sum::<f64>());
    (alone.arrivals, alone.duration, alone.start) = (Arrivals::Alone, None, Time::ZERO);
    alone.instances =
        Some(((MISSES / aim).max(4e4).min(VISITS / visits).max(1e3) / f64::from(RUNS)) as u64);
    let mut idle = Model { workflows: vec![alone], faults: Vec::new(), ..model.clone() };
    idle.services.iter_mut().for_each(|service| (service.pool, service.sandbox) = (None, None));
    runs(
        &idle,
        &Policy {
            invocations: vec![invocations],
            losers: base.losers,
            clients: base.clients.clone(),
            ..Policy::first(&idle)
        },
        Options::default(),
        seed,
    )
}

/// The figures of [`idle_runs`].
pub(crate) fn alone(
    model: &Model,
    workflow: &Workflow,
    invocations: Vec<Invocation>,
    base: &Policy,
    aim: f64,
    seed: u64,
) -> Figures {
    Figures::of(
        model,
        workflow,
        idle_runs(model, workflow, invocations, base, aim, seed)
            .iter()
            .map(|run| &run.workflows[0]),
    )
}

/// `model` with as many instances as make a trial of about `visits`, where its streams are steady.
pub(crate) fn shortened(model: &Model, visits: f64) -> Model {
    let each = |workflow: &Workflow| {
        workflow.expected_instances().unwrap_or(1e4) * workflow.flow().visits().iter().sum::<f64>()
    };
    let factor = visits / f64::from(RUNS) / model.workflows.iter().map(each).sum::<f64>().max(1.0);
    let mut short = model.clone();
    let changes = model.changes();
    for workflow in
        short.workflows.iter_mut().filter(|workflow| !changes && !workflow.arrivals.is_finite())
    {
        match workflow.duration {
            Some(duration) => {
                workflow.duration = Some(duration.scaled(factor.min(1.0)).max(Time(1)))
            }
            None => {
                workflow.instances =
                    Some((workflow.instance_limit() as f64 * factor.min(10.0)).max(100.0) as u64)
            }
        }
    }
    short
}
