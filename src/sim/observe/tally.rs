//! What a replication counts. Sums are integers wherever running ahead can change their order.

use crate::engine::Time;
use crate::model::{Model, Workflow, limits};
use crate::sim::instance::Outcome;
use crate::sim::setup::Line;
use crate::stats::Histogram;
use serde::{Deserialize, Serialize};
use std::ops::AddAssign;

/// The measured instances of one replication.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tally {
    /// By workflow.
    pub workflows: Vec<WorkflowTally>,
    /// By pool.
    pub pools: Vec<PoolTally>,
    /// By service. Only pools with a discipline, an admission rule or sandboxes keep these.
    pub states: Vec<StateTally>,
    /// By pool, as many as [`crate::sim::Options::stretches`] asks for, in order of their starts.
    pub stretches: Vec<Vec<Stretch>>,
    /// Whether the run was cut because too much was in flight.
    pub overflowed: bool,
    /// By line, if the run takes a census.
    pub backlog: Vec<Backlog>,
}

impl Tally {
    /// If the run overflowed, the pool whose waiting calls made it so.
    pub fn flooded_pool(&self, model: &Model) -> Option<usize> {
        let waiting =
            |pool: usize| self.pools[pool].at_overflow.saturating_sub(model.pools[pool].servers);
        let worst =
            (0..self.pools.len()).max_by_key(|&pool| (waiting(pool), self.pools[pool].queued))?;
        let flooded = waiting(worst) as usize > limits::BACKLOG / 100;
        (self.overflowed && flooded).then_some(worst)
    }
}

/// The calls of one line over time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    /// The line.
    pub line: Line,
    /// How many were waiting or being served, on average in each bin. A run that is cut has fewer bins.
    pub calls: Vec<f64>,
}

/// The instances of one workflow.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct WorkflowTally {
    /// How many ended in each way, in the order of [`Outcome::ALL`].
    pub outcomes: [u64; 6],
    /// The latencies of those that completed.
    pub latency: Histogram,
    /// By step.
    pub steps: Vec<StepTally>,
    /// For a workflow with a target on a joint trace, the instances and the misses in each context.
    pub contexts: Vec<[u64; 2]>,
    /// The same in each block of time, for each of [`Model::ordered_leads`].
    pub blocks: Vec<Vec<[u64; 2]>>,
    /// With [`crate::sim::Options::window`], those that arrived in each window.
    pub windows: Vec<WindowTally>,
    /// The visits that escalated instances had finished.
    pub escalated_activities: u64,
    /// The price of undoing those.
    pub escalation_cost: f64,
    /// Those that count towards its target.
    pub judged: Share,
    /// The misses of those that arrived in an outage.
    pub outage_misses: u64,
    /// For each outage, those that arrived in each of its slots of time.
    pub recoveries: Vec<Vec<Share>>,
    /// What it adds to the figures of activities and services.
    pub period: PeriodTally,
}

/// Some instances that are judged. One is not if it arrives in an outage, or its deadline is past the
/// horizon. One that needs a reply from an unstable line is not on time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// All of them.
    pub arrived: u64,
    /// Those on time.
    pub on_time: u64,
}

/// The instances of one workflow that arrived in its [`crate::model::Period`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PeriodTally {
    /// How many ended in each way, in the order of [`Outcome::ALL`].
    pub outcomes: [u64; 6],
    /// By step. At a pool, the work is that within the period, whoever it was for.
    pub steps: Vec<StepTally>,
    /// The completions that the period stands for.
    pub completed: u64,
    /// Its nanoseconds.
    pub length: u128,
}

/// The instances that arrived in one stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowTally {
    /// All of them.
    pub arrived: u64,
    /// Those on time.
    pub on_time: u64,
    /// Those on time or late.
    pub completed: u64,
    /// The nanoseconds that those took.
    pub latency: u128,
}

/// The calls of a workflow's instances, and what was paid for them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spending {
    /// The calls that were started.
    pub calls: u64,
    /// Their price.
    pub invocation: f64,
    /// The price of the surplus replies.
    pub compensation: f64,
    /// The price of undoing escalated instances.
    pub escalation: f64,
}

impl Spending {
    /// The three prices together.
    pub fn cost(&self) -> f64 {
        self.invocation + self.compensation + self.escalation
    }
}

impl WorkflowTally {
    /// What the measured instances of `workflow` spent.
    pub fn spending(&self, model: &Model, workflow: &Workflow) -> Spending {
        let mut spent = Spending { escalation: self.escalation_cost, ..Spending::default() };
        for (&activity, step) in workflow.steps().iter().zip(&self.steps) {
            let activity = &model.activities[activity];
            for (&service, counted) in activity.services.iter().zip(&step.calls) {
                let service = &model.services[service];
                spent.calls += if activity.transit { 0 } else { counted.started };
                spent.invocation += counted.started as f64 * service.cost;
                spent.compensation += counted.surplus as f64 * activity.compensation_of(service);
            }
        }
        spent
    }

    /// How many instances arrived.
    pub fn arrived(&self) -> u64 {
        self.outcomes.iter().sum()
    }

    /// How many ended in `outcome`.
    pub fn count(&self, outcome: Outcome) -> u64 {
        self.outcomes[outcome as usize]
    }
}

/// The visits to one step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepTally {
    /// The visits that got a reply.
    pub replies: u64,
    /// The nanoseconds that those took.
    pub latency: u128,
    /// The instances that missed their deadline because of this step.
    pub misses: u64,
    /// Those of them that were escalated here.
    pub escalated: u64,
    /// The calls to each of the activity's services.
    pub calls: Vec<CallTally>,
}

/// Some calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallTally {
    /// How many were started.
    pub started: u64,
    /// How many had to wait.
    pub delayed: u64,
    /// How many their pool turned away, on arrival or when their turn came. Their waits are not counted.
    pub rejected: u64,
    /// How many were still waiting when the run was cut. Their waits are not counted.
    pub unserved: u64,
    /// How many replied when no reply was wanted.
    pub surplus: u64,
    /// The nanoseconds that they waited.
    pub wait: u128,
    /// The nanoseconds of work done on them.
    pub work: u128,
}

impl AddAssign for CallTally {
    fn add_assign(&mut self, other: CallTally) {
        self.started += other.started;
        self.delayed += other.delayed;
        self.rejected += other.rejected;
        self.unserved += other.unserved;
        self.surplus += other.surplus;
        self.wait += other.wait;
        self.work += other.work;
    }
}

/// The use of one pool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolTally {
    /// The calls of the instances that arrived in the period, and the work within it.
    pub calls: CallTally,
    /// The nanoseconds of waiting within the period, whoever waited.
    pub queued: u128,
    /// The nanoseconds of the period.
    pub window: u128,
    /// The calls that were waiting or being served when the run was cut for overflowing.
    pub at_overflow: u32,
}

/// The time that one service's calls and sandboxes spend in each state, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateTally {
    /// The calls that were admitted.
    pub calls: u64,
    /// Their time before their first turn.
    pub queued: u128,
    /// Their time in the start of a sandbox.
    pub starting: u128,
    /// Their time at work, stalls included.
    pub running: u128,
    /// Their time between turns.
    pub preempted: u128,
    /// The calls that needed a new sandbox.
    pub cold: u64,
    /// The time that sandboxes were held by a call.
    pub held: u128,
    /// The time that they were idle.
    pub idle: u128,
    /// How many expired.
    pub expired: u64,
    /// How long those had lived.
    pub lifetime: u128,
}

/// A server works on one call without a break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stretch {
    /// From when.
    pub from: Time,
    /// Until when.
    pub to: Time,
    /// The server, counted from 0.
    pub worker: u32,
    /// The service that was called.
    pub service: usize,
}
