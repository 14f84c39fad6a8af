//! What a replication counts. Sums are integers wherever running ahead can change their order.

use super::instance::Outcome;
use super::program::{NONE, Program};
use crate::engine::Time;
use crate::model::{Model, Workflow};
use crate::stats::Histogram;
use std::ops::AddAssign;

/// The measured instances of one replication.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    /// By workflow.
    pub workflows: Vec<WorkflowTally>,
    /// By pool.
    pub pools: Vec<PoolTally>,
    /// By service. Only pools with a discipline, an admission rule or sandboxes keep these.
    pub states: Vec<StateTally>,
    /// By pool, as many as [`super::Options::stretches`] asks for, in order of their starts.
    pub stretches: Vec<Vec<Stretch>>,
    /// Whether the run was cut at [`crate::model::limits::IN_FLIGHT`].
    pub overflowed: bool,
}

/// The instances of one workflow.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkflowTally {
    /// How many ended in each way, in the order of [`Outcome::ALL`].
    pub outcomes: [u64; 6],
    /// The latencies of those that completed.
    pub latency: Histogram,
    /// By step.
    pub steps: Vec<StepTally>,
    /// For a workflow with a target on a joint trace, the instances and the misses in each context.
    pub contexts: Vec<[u64; 2]>,
    /// With [`super::Options::window`], those that arrived in each window.
    pub windows: Vec<WindowTally>,
    /// The visits that escalated instances had finished.
    pub escalated_activities: u64,
    /// The price of undoing those.
    pub escalation_cost: f64,
    /// The nanoseconds over which the instances were measured.
    pub window: u128,
}

/// The instances that arrived in one stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct CallTally {
    /// How many were started.
    pub started: u64,
    /// How many had to wait.
    pub delayed: u64,
    /// How many found the waiting room full.
    pub rejected: u64,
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
        self.surplus += other.surplus;
        self.wait += other.wait;
        self.work += other.work;
    }
}

/// The use of one pool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolTally {
    /// The calls of the earlier and the later half of the measured instances.
    pub halves: [CallTally; 2],
    /// The nanoseconds of work within the window, whoever it was for.
    pub busy: u128,
    /// The nanoseconds of waiting within the window, whoever waited.
    pub queued: u128,
    /// The nanoseconds from the warm-up to the end of the pool's workflows.
    pub window: u128,
}

/// The time that one service's calls and sandboxes spend in each state, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateTally {
    /// The calls that were admitted.
    pub calls: u64,
    /// Their time queued, starting, running and preempted.
    pub times: [u128; 4],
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

impl StateTally {
    #[inline]
    pub(super) fn count(&mut self, times: [Time; 4]) {
        self.calls += 1;
        self.times.iter_mut().zip(times).for_each(|(sum, time)| *sum += u128::from(time.0));
    }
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

/// Which of three sets of counters an instance adds to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Phase {
    Early,
    Late,
    Unmeasured,
}

#[derive(Clone, Copy, Default)]
pub(super) struct SiteCounters {
    calls: CallTally,
    /// The visits that this site's reply ended, and their nanoseconds.
    wins: u64,
    latency: u128,
    /// Of an unmeasured call, the part after the warm-up still counts towards its pool's use.
    from: Time,
}

impl SiteCounters {
    #[inline(always)]
    pub fn win_if(&mut self, wins: bool, latency: Time) {
        self.wins += u64::from(wins);
        self.latency += u128::from(std::hint::select_unpredictable(wins, latency.0, 0));
    }

    #[inline(always)]
    pub fn surplus(&mut self, surplus: bool) {
        self.calls.surplus += u64::from(surplus);
    }

    pub fn reject(&mut self) {
        self.calls.started += 1;
        self.calls.rejected += 1;
    }

    /// Counts a call from the times at which it entered its pool, started and ended.
    #[inline(always)]
    pub fn served(&mut self, mut times: [Time; 3]) {
        if self.from > Time::ZERO {
            std::hint::cold_path();
            times = times.map(|time| time.max(self.from));
        }
        let [entered, started, ended] = times;
        self.work(Time(ended.0 - started.0));
        self.calls.delayed += u64::from(started > entered);
        self.calls.wait += u128::from(started.0 - entered.0);
    }

    /// A call that never waits.
    #[inline(always)]
    pub fn work(&mut self, work: Time) {
        self.calls.started += 1;
        self.calls.work += u128::from(work.0);
    }
}

/// The counters of a running replication, by site and phase.
pub(super) struct Counters {
    sites: Vec<[SiteCounters; 3]>,
}

impl Counters {
    pub fn new(program: &Program) -> Counters {
        let measured = SiteCounters::default();
        let unmeasured = SiteCounters { from: program.options.warmup, ..measured };
        Counters { sites: vec![[measured, measured, unmeasured]; program.sites.len()] }
    }

    #[inline(always)]
    pub fn at(&mut self, site: u32, phase: Phase) -> &mut SiteCounters {
        &mut self.sites[site as usize][phase as usize]
    }

    /// Adds the sites' counts to their steps and pools. A pool that streams use does not count lone
    /// instances, which run on a system of their own.
    pub fn finish(&self, program: &Program, tally: &mut Tally) {
        let model = program.model;
        let mut streamed = vec![false; model.pools.len()];
        for (workflow, graph) in model.workflows.iter().zip(&program.workflows) {
            graph.pools.iter().for_each(|&pool| streamed[pool] |= !workflow.arrivals.is_alone());
        }
        let mut sites = program.sites.iter().zip(&self.sites);
        for (index, workflow) in model.workflows.iter().enumerate() {
            let (counted, alone) = (&mut tally.workflows[index], workflow.arrivals.is_alone());
            for (step, &activity) in counted.steps.iter_mut().zip(workflow.steps()) {
                let listed = model.activities[activity].services.len();
                for (site, [early, late, unmeasured]) in sites.by_ref().take(listed) {
                    let mut calls = early.calls;
                    calls += late.calls;
                    step.calls.push(calls);
                    step.replies += early.wins + late.wins;
                    step.latency += early.latency + late.latency;
                    if site.pool != NONE && streamed[site.pool as usize] != alone {
                        let pool = &mut tally.pools[site.pool as usize];
                        pool.halves[0] += early.calls;
                        pool.halves[1] += late.calls;
                        pool.busy += calls.work + unmeasured.calls.work;
                        pool.queued += calls.wait + unmeasured.calls.wait;
                    }
                }
            }
            for &pool in program.workflows[index].pools.iter().filter(|&&pool| !streamed[pool]) {
                tally.pools[pool].window += counted.window;
            }
        }
    }
}
