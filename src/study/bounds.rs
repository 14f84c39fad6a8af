//! How much the replications of one policy can vouch for: bounds on a share, and what a run has not met.

use super::metrics::Part;
use super::replications::Replications;
use super::unmet::PoolWork;
use crate::engine::Time;
use crate::model::{Model, Pool};
use crate::policy::Policy;
use crate::sim::{Line, Place};
use crate::stats::{Estimate, Interval, Ratio, binomial_interval, student_quantile};
use std::sync::OnceLock;

/// The replications of one policy, with what it takes to weigh them.
pub(super) struct Evidence<'a> {
    pub model: &'a Model,
    pub policy: &'a Policy,
    pub runs: &'a Replications,
    unstable: &'a [Line],
    /// The places of each workflow that wait in an unstable line.
    held_up: Vec<Vec<Place>>,
    /// For each pool, the places from which streams call it, and their work once it is asked for.
    callers: Vec<Vec<Place>>,
    works: Vec<OnceLock<PoolWork<'a>>>,
    /// For each activity, the first workflow and step that it stands at.
    first_steps: Vec<Option<(usize, usize)>>,
    /// [`Evidence::worth`] by workflow, once it is asked for.
    worths: Vec<OnceLock<f64>>,
}

/// The t interval of the pooled share of `parts`, with `risk` at each end.
pub(super) fn student(parts: &[Ratio], risk: f64) -> Option<Interval> {
    let estimate = Estimate::mean(parts)?;
    let margin = standard_error(parts)? * student_quantile(1.0 - risk, freedom(parts));
    Some(estimate.within(margin).interval?.clamp(0.0, 1.0))
}

fn freedom(parts: &[Ratio]) -> usize {
    parts.iter().filter(|part| part.count > 0.0).count().saturating_sub(1)
}

fn standard_error(parts: &[Ratio]) -> Option<f64> {
    Some(Estimate::mean(parts)?.margin()? / student_quantile(0.975, freedom(parts)))
}

/// How many independent values of this `variance` would give a mean as sure as that of `parts`.
pub(super) fn worth_of(parts: &[Ratio], variance: f64) -> Option<f64> {
    standard_error(parts).filter(|&error| error > 0.0).map(|error| variance / (error * error))
}

impl<'a> Evidence<'a> {
    pub fn new(
        model: &'a Model,
        policy: &'a Policy,
        runs: &'a Replications,
        unstable: &'a [Line],
    ) -> Self {
        let mut held_up = vec![Vec::new(); model.workflows.len()];
        let mut callers = vec![Vec::new(); model.pools.len()];
        let queueing =
            (0..model.workflows.len()).filter(|&index| model.queues(&model.workflows[index]));
        for place in queueing.flat_map(|index| Place::all(model, policy, index)) {
            let Some(line) = place.line(model, policy) else { continue };
            if unstable.binary_search(&line).is_ok() {
                held_up[place.workflow].push(place);
            }
            callers[line.pool].push(place);
        }
        let mut first_steps = vec![None; model.activities.len()];
        for (index, workflow) in model.workflows.iter().enumerate() {
            for (step, &activity) in workflow.steps().iter().enumerate() {
                first_steps[activity].get_or_insert((index, step));
            }
        }
        let worths = vec![OnceLock::new(); model.workflows.len()];
        let works = model.pools.iter().map(|_| OnceLock::new()).collect();
        Evidence { model, policy, runs, unstable, held_up, callers, works, first_steps, worths }
    }

    pub fn first_step(&self, activity: usize) -> Option<(usize, usize)> {
        self.first_steps[activity]
    }

    pub fn held_up(&self, workflow: usize) -> &[Place] {
        &self.held_up[workflow]
    }

    pub fn is_held_up(&self, workflow: usize) -> bool {
        !self.held_up[workflow].is_empty()
    }

    /// Whether one instance of `workflow` says nothing about the next.
    pub fn is_independent(&self, workflow: usize) -> bool {
        let own = &self.model.workflows[workflow];
        let budgeted =
            |&activity: &usize| self.policy.rules(activity).is_some_and(|c| c.budget.is_some());
        let capped = self.policy.in_flight.is_some() && !own.arrivals.is_alone();
        !self.model.queues(own)
            && !self.model.is_generated()
            && !capped
            && !own.steps().iter().any(budgeted)
    }

    /// How many independent instances those of `workflow` are worth, by the scatter between replications:
    /// of its mean latency, and of the waits at its pools, which come in bursts.
    pub fn worth(&self, workflow: usize) -> f64 {
        *self.worths[workflow].get_or_init(|| self.weigh(workflow))
    }

    fn weigh(&self, workflow: usize) -> f64 {
        let merged = &self.runs.workflows[workflow];
        let instances = merged.arrived as f64;
        if self.is_independent(workflow) {
            return instances;
        }
        let own = &self.model.workflows[workflow];
        let pools = self.model.pools_of(own);
        // Latencies are tied together by waits, by sandboxes, or by the workflow that a replication drew.
        let tied =
            pools.iter().any(|&pool| self.runs.pooled(Part::Pool(pool), "wait_rate").total > 0.0)
                || self.model.services_of(own).any(|service| service.sandbox.is_some())
                || pools.is_empty()
                || self.model.is_generated();
        let latencies = self.runs.figure(Part::Workflow(workflow), "latency_mean");
        let by_latency = worth_of(&latencies, merged.latency.variance()).filter(|_| tied);
        let mut worth = by_latency.unwrap_or(instances);
        // Where calls are turned away, latencies show nothing. Full servers stay so for about as many
        // calls as the root of their number, and a full cap likewise.
        let mut burst =
            self.policy.in_flight.map_or(1.0, |cap| self.in_flight(workflow, cap).sqrt());
        for pool in pools {
            let Pool { servers, waiting_room, .. } = self.model.pools[pool];
            if waiting_room.is_some() || self.policy.pools[pool].turns_away() {
                let busy = self.runs.pooled(Part::Pool(pool), "utilization").value().unwrap_or(0.0);
                burst = burst.max((busy * f64::from(servers)).sqrt());
            }
            // The waits of a class that starves say nothing about the others.
            if self.unstable.iter().any(|line| line.pool == pool) {
                continue;
            }
            let waits = self.runs.figure(Part::Pool(pool), "wait_mean");
            let (mean, delayed) =
                (Ratio::pooled(&waits), self.runs.pooled(Part::Pool(pool), "wait_rate"));
            if let Some(bursts) = mean.value().and_then(|mean| worth_of(&waits, mean * mean)) {
                burst = burst.max(delayed.total / bursts * (instances / delayed.count).min(1.0));
            }
        }
        worth = worth.min(instances / burst);
        worth.max(self.runs.samples.len() as f64).min(instances)
    }

    /// The mean number of instances in flight under a `cap`, by Little's law, and at least 1.
    fn in_flight(&self, workflow: usize, cap: u64) -> f64 {
        let figure = |metric| self.runs.pooled(Part::Workflow(workflow), metric).value();
        let mean = figure("throughput").zip(figure("latency_mean")).map(|(rate, stay)| rate * stay);
        // Instances that fail are in flight too, and neither figure counts them.
        let merged = &self.runs.workflows[workflow];
        let all_completed = merged.latency.count() as f64 >= merged.arrived as f64;
        mean.filter(|_| all_completed).unwrap_or(cap as f64).max(1.0)
    }

    /// How many of those lie beyond the quantile of its latency for this `share`.
    pub fn beyond(&self, workflow: usize, share: f64) -> f64 {
        let completed = self.runs.workflows[workflow].latency.count() as f64;
        self.worth(workflow).min(completed) * (1.0 - share)
    }

    /// Bounds on a workflow's share on time, for the run as it was, with `risk` at each end.
    ///
    /// Independent instances are binomial trials. Others miss in bursts, so the t interval over
    /// replications is used; since that collapses when misses are rare, it is widened to a binomial
    /// interval on as many trials as the instances are worth.
    pub fn bounds(&self, workflow: usize, risk: f64) -> Option<Interval> {
        let shares = self.runs.figure(Part::Workflow(workflow), "on_time_rate");
        let pooled = Ratio::pooled(&shares);
        let share = pooled.value()?;
        if self.is_held_up(workflow) && share == 0.0 {
            return Some(Interval { low: 0.0, high: 0.0 });
        } else if self.is_independent(workflow) {
            return Some(binomial_interval(share, pooled.count, risk));
        }
        let between = student(&shares, risk)?;
        let mut trials = worth_of(&shares, share * (1.0 - share)).unwrap_or(pooled.count);
        // Until misses are many, their own scatter says little. An unstable line makes many misses that
        // say nothing of the others, and latencies that say nothing at all.
        let rare = share.min(1.0 - share) * pooled.count < 100.0 * shares.len() as f64;
        if rare && !(self.is_held_up(workflow) && share < 1.0) {
            let judged = pooled.count / self.runs.workflows[workflow].arrived as f64;
            trials = trials.min(self.worth(workflow) * judged);
        }
        let trials = trials.max(shares.len() as f64).min(pooled.count);
        Some(between.hull(binomial_interval(share, trials, risk)))
    }

    /// The same bounds, with room for the misses that calls too rare to have been met would cause.
    pub fn long_run_bounds(&self, workflow: usize, risk: f64) -> Option<Interval> {
        let bounds = self.bounds(workflow, risk)?;
        Some(Interval { low: (bounds.low - self.unmet_misses(workflow)).max(0.0), ..bounds })
    }

    /// The work that streams bring to `pool`.
    pub fn work(&self, pool: usize) -> &PoolWork<'a> {
        self.works[pool].get_or_init(|| {
            PoolWork::new(self.model, self.policy, self.runs, pool, &self.callers[pool])
        })
    }

    /// The share of the instances that would be held up, until their pool has caught up, by calls that are
    /// too rare to have been met. Only a call that takes half of a client's patience can do that.
    pub fn unmet_misses(&self, workflow: usize) -> f64 {
        let own = &self.model.workflows[workflow];
        if !self.model.queues(own) {
            return 0.0;
        }
        let timeouts = own.steps().iter().filter_map(|&activity| self.policy.rules(activity));
        let patience = timeouts.map(|client| client.timeout).chain(own.deadline).min();
        let patience = patience.unwrap_or(Time::NEVER).secs();
        let at_pool = |pool: usize| {
            // A pool that is always busy holds back another class, or its own clients, and not this work.
            let busy = self.runs.pooled(Part::Pool(pool), "utilization").value().unwrap_or(0.0);
            let busy = if busy > 0.999 { 0.9 } else { busy.min(0.99) };
            let (work, Pool { servers, waiting_room, .. }) =
                (self.work(pool), &self.model.pools[pool]);
            let load = |at_least: f64| {
                work.unmet(at_least, 1) / (work.seconds * f64::from(*servers)).max(1e-9)
            };
            match waiting_room {
                Some(room) => {
                    let calls = self.runs.pooled(Part::Pool(pool), "wait_rate").count.max(1.0);
                    let mean = self.runs.pooled(Part::Pool(pool), "busy_time").total / calls;
                    let fills_the_room = 20.0 * mean * (1.0 + f64::from(*room));
                    load(fills_the_room.min(patience / 2.0))
                }
                None if own.arrivals.mean_rate().is_none() => load(patience / 2.0),
                None => load(patience / 2.0) / (1.0 - busy),
            }
        };
        let stable = |pool: &usize| {
            let mut held_up = self.held_up[workflow].iter();
            !held_up.any(|place| self.model.services[place.service(self.model)].pool == Some(*pool))
        };
        self.model.pools_of(own).into_iter().filter(stable).map(at_pool).sum()
    }
}
