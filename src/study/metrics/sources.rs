//! What one replication has counted of each part of the model, for the metrics to be read from.

use crate::engine::Time;
use crate::model::{Model, Pool, Workflow};
use crate::sim::{CallTally, Outcome, PoolTally, Spending, StateTally, Tally, WorkflowTally};
use crate::stats::Ratio;

pub fn count(count: u64) -> Ratio {
    Ratio::single(count as f64)
}

pub fn seconds(nanos: u128) -> f64 {
    nanos as f64 / 1e9
}

/// So many nanoseconds, in seconds for each of `count` things.
pub fn mean_time(nanos: u128, count: u64) -> Ratio {
    Ratio::new(seconds(nanos), count as f64)
}

/// How many things were in some state on average, if they spent so many nanoseconds in it within a `window`.
pub fn mean_number(nanos: u128, window: u128) -> Ratio {
    Ratio::new(seconds(nanos), seconds(window))
}

pub fn share(part: u64, whole: u64) -> Ratio {
    Ratio::new(part as f64, whole as f64)
}

pub fn time(time: Option<Time>) -> Ratio {
    time.map_or(Ratio::default(), |time| Ratio::single(time.secs()))
}

/// The calls whose waits are known.
pub fn admitted(calls: &CallTally) -> u64 {
    calls.started - calls.rejected - calls.unserved
}

pub struct OfWorkflow<'a> {
    pub workflow: &'a Workflow,
    pub tally: &'a WorkflowTally,
    pub spent: Spending,
}

impl<'a> OfWorkflow<'a> {
    pub fn new(model: &'a Model, index: usize, tally: &'a Tally) -> Self {
        let workflow = &model.workflows[index];
        let tally = &tally.workflows[index];
        OfWorkflow { workflow, tally, spent: tally.spending(model, workflow) }
    }

    pub fn ended(&self, outcome: Outcome) -> Ratio {
        count(self.tally.count(outcome))
    }

    /// How many were on time or late.
    pub fn completed(&self) -> u64 {
        self.tally.latency.count()
    }

    pub fn per_instance(&self, total: f64) -> Ratio {
        Ratio::new(total, self.tally.arrived() as f64)
    }

    pub fn latency_within(&self, share: f64) -> Ratio {
        time(self.tally.latency.quantiles([share]).map(|[time]| time))
    }

    /// The same with the rank rounded down, where ours is rounded up.
    pub fn latency_by_rank(&self, percent: u64) -> Ratio {
        self.latency_within((self.completed() * percent / 100) as f64 / self.completed() as f64)
    }
}

/// Sums over the steps that do one activity.
#[derive(Clone, Copy, Default)]
pub struct OfActivity {
    pub calls: CallTally,
    pub replies: u64,
    pub latency: u128,
    pub misses: u64,
    pub escalated: u64,
    /// The instances, the misses and the escalations of the workflows that have it.
    pub instances: u64,
    pub all_misses: u64,
    pub all_escalated: u64,
    last_workflow: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct OfService {
    pub calls: CallTally,
    pub states: StateTally,
    /// The nanoseconds over which its pool was measured.
    pub window: u128,
}

pub struct OfPool<'a> {
    pub pool: &'a Pool,
    pub tally: &'a PoolTally,
}

impl OfPool<'_> {
    /// It is not defined for a pool that is only there for its sandboxes.
    pub fn utilization(&self) -> Ratio {
        let servers = if self.pool.servers == Pool::UNLIMITED { 0 } else { self.pool.servers };
        Ratio::new(seconds(self.tally.calls.work), seconds(self.tally.window) * f64::from(servers))
    }
}

/// By activity, and by service.
pub fn of_activities_and_services(
    model: &Model,
    tally: &Tally,
) -> (Vec<OfActivity>, Vec<OfService>) {
    let mut activities = vec![OfActivity::default(); model.activities.len()];
    let mut services = Vec::new();
    for (index, service) in model.services.iter().enumerate() {
        services.push(OfService {
            calls: CallTally::default(),
            states: tally.states.get(index).copied().unwrap_or_default(),
            window: service.pool.map_or(0, |pool| tally.pools[pool].window),
        });
    }
    for (index, (workflow, counted)) in model.workflows.iter().zip(&tally.workflows).enumerate() {
        let outcomes = counted.period.outcomes;
        let arrived: u64 = outcomes.iter().sum();
        for (&activity, step) in workflow.steps().iter().zip(&counted.period.steps) {
            let sums = &mut activities[activity];
            sums.replies += step.replies;
            sums.latency += step.latency;
            sums.misses += step.misses;
            sums.escalated += step.escalated;
            if sums.last_workflow != Some(index) {
                sums.last_workflow = Some(index);
                sums.instances += arrived;
                sums.all_escalated += outcomes[Outcome::Escalated as usize];
                sums.all_misses += arrived - outcomes[Outcome::OnTime as usize];
            }
            for (&service, &calls) in model.activities[activity].services.iter().zip(&step.calls) {
                sums.calls += calls;
                services[service].calls += calls;
            }
        }
    }
    (activities, services)
}
