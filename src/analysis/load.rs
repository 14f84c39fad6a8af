//! The load that arrivals offer to each pool.

use super::reach;
use crate::engine::Time;
use crate::model::{Activity, Client, Losers, Model, Removal, Replicas, Service};
use crate::policy::needs::{self, Need};
use crate::policy::{Attempt, Policy};

/// Work offered per server and second. A pool is overloaded from 1 on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// From the calls that every visit makes first, and their retries after errors, at the mean rate of
    /// arrival.
    pub nominal: f64,
    /// From steady streams, if every hedge and retry were sent and no instance were lost.
    pub worst: f64,
    /// The same, without the calls that a deadline or an admission rule keeps from piling up.
    pub most: f64,
    /// From the calls of steady streams that are sure to be made, and never to be taken back.
    pub least: f64,
    /// Whether it has users whose load is not counted: closed-loop clients, lone instances, or workflows
    /// with needs that these formulas do not know.
    pub partial: bool,
}

impl Load {
    /// Whether anything that streams or clients do could keep the pool overloaded.
    pub fn can_overload(&self) -> bool {
        self.worst >= 1.0 - 1e-9 || self.partial
    }
}

/// How one step calls its services.
struct Visit<'a> {
    model: &'a Model,
    policy: &'a Policy,
    activity: &'a Activity,
    client: Client,
    /// Its schedule, unless that is chosen during the run.
    attempts: Option<&'a [Attempt]>,
}

impl Visit<'_> {
    fn service(&self, candidate: usize) -> &Service {
        &self.model.services[self.activity.services[candidate]]
    }

    fn times_out(&self) -> bool {
        self.client.timeout != Time::NEVER
            || self.attempts.is_some_and(|all| all.iter().any(|one| one.timeout != Time::NEVER))
    }

    fn can_be_turned_away(&self) -> bool {
        let mut pools = self.activity.services.iter().filter_map(|&s| self.model.services[s].pool);
        pools.any(|pool| self.policy.turns_away_at(self.model, pool))
    }

    /// The service of a visit that is one call, and its retries.
    fn only(&self) -> Option<&Service> {
        let listed = self.client.replicas == Replicas::Listed || self.activity.services.len() == 1;
        match self.attempts {
            Some([only]) if listed => Some(self.service(only.candidate)),
            _ => None,
        }
    }

    /// The calls that errors make of one. A budget holds them to its ratio.
    fn tries(&self) -> f64 {
        let error = self.only().map_or(0.0, |service| service.error);
        let tries: f64 = (0..=self.client.retry.count as i32).map(|retry| error.powi(retry)).sum();
        tries.min(self.client.budget.map_or(f64::MAX, |budget| 1.0 + budget.ratio))
    }

    /// The chance of a reply, where no call waits too long or is turned away.
    fn success(&self) -> f64 {
        let first = self.attempts.map_or(0, |all| all[0].candidate);
        let replies = |service: &Service| {
            (1.0 - service.behaviour_at(Time::NEVER).2) * super::replies(&service.time).1
        };
        match self.client.replicas {
            Replicas::Listed => (replies(self.service(first)) * self.tries()).min(1.0),
            _ => (0..self.activity.services.len())
                .map(|candidate| replies(self.service(candidate)))
                .fold(1.0, f64::min),
        }
    }

    /// The calls that it makes to `candidate`: surely, at once as planned, and at most.
    fn calls(&self, candidate: usize) -> [f64; 3] {
        // Replicas share all calls evenly.
        let spread = self.client.replicas != Replicas::Listed;
        let share = if spread { 1.0 / self.activity.services.len() as f64 } else { 1.0 };
        let retries = f64::from(self.client.retry.count);
        let Some(all) = self.attempts else {
            return [0.0, f64::from(candidate == 0 || spread) * share, 1.0 + retries];
        };
        let own = || all.iter().filter(|attempt| spread || attempt.candidate == candidate);
        let at_once = own().filter(|attempt| attempt.offset == all[0].offset).count() as f64;
        let mut most = if own().count() > 0 { own().count() as f64 + retries } else { 0.0 };
        if let Some(budget) = self.client.budget {
            most = most.min(1.0 + budget.ratio);
        }
        let gated = self.client.budget.is_some()
            || self.client.hedge_chance < 1.0
            || self.client.hedge_only_idle;
        let kept = self.policy.losers == Losers::Run || all.len() == 1 && !self.times_out();
        let balanced = self.client.replicas == Replicas::LeastLoaded && share < 1.0;
        let sure = match gated {
            _ if !kept || balanced => 0.0,
            true => f64::from(spread || all[0].candidate == candidate),
            false => at_once * self.tries(),
        };
        [sure * share, at_once * self.tries() * share, most * if balanced { 1.0 } else { share }]
    }
}

/// The mean work of a call in seconds: in a warm sandbox, and at most in a new one. A service that
/// changes is judged by how it ends up.
fn work(service: &Service, activity: &Activity) -> (f64, f64) {
    let (time, scale, _) = service.behaviour_at(Time::NEVER);
    let scale = scale * activity.scale;
    let own = time.mean() * scale;
    let warm = match service.error_time {
        Some(after) if service.error == 1.0 => after.secs(),
        Some(after) => (1.0 - service.error) * own + service.error * after.secs(),
        None => own,
    };
    let start = service.sandbox.as_ref().map_or(0.0, |sandbox| {
        sandbox.start.mean() + sandbox.cold_time.as_ref().map_or(0.0, |cold| cold.mean() * scale)
    });
    (warm, warm + start)
}

/// The load of each pool under `policy`.
pub fn loads(model: &Model, policy: &Policy) -> Vec<Load> {
    let mut loads = vec![Load::default(); model.pools.len()];
    for (index, workflow) in model.workflows.iter().enumerate() {
        if model.pools_of(workflow).is_empty() {
            continue;
        }
        if !(Need::FLAT | Need::LongRoutes).is_superset(needs::under_policy(model, policy, index)) {
            for pool in model.pools_of(workflow) {
                loads[pool].partial = true;
            }
            continue;
        }
        let steps = workflow.steps().iter().zip(&policy.invocations[index]);
        let steps: Vec<Visit> = steps
            .map(|(&activity, invocation)| Visit {
                model,
                policy,
                activity: &model.activities[activity],
                client: *policy.client(activity),
                attempts: invocation.fixed().map(|schedule| schedule.attempts()),
            })
            .collect();
        let escalates = policy.deadlines[index].is_some();
        let removes = escalates && policy.removal != Removal::AtEnd;
        let sure_success = |visit: &Visit| {
            let unknown =
                visit.times_out() || visit.can_be_turned_away() || visit.attempts.is_none();
            if unknown { 0.0 } else { visit.success() }
        };
        let all_visits = workflow.flow().visits();
        let visits_after = |success: Vec<f64>| match success.iter().all(|&chance| chance == 1.0) {
            true => all_visits.clone(),
            false => reach(workflow.flow(), &success),
        };
        // What one step loses, the later ones do not get. Several calls are taken to lose nothing.
        let usual = visits_after(
            steps.iter().map(|one| one.only().map_or(1.0, |_| one.success())).collect(),
        );
        let sure = visits_after(steps.iter().map(sure_success).collect());
        let mean_rate = workflow.arrivals.mean_rate();
        let steady_rate = workflow.arrivals.steady_rate().unwrap_or(0.0);
        for (step, visit) in steps.iter().enumerate() {
            for candidate in 0..visit.activity.services.len() {
                let service = visit.service(candidate);
                let [least, first, most] = visit.calls(candidate);
                let Some(pool) = service.pool.filter(|_| most > 0.0) else { continue };
                let (warm, cold) = work(service, visit.activity);
                let servers = f64::from(model.pools[pool].servers);
                // No calls are no load, even if their mean time is infinite.
                let offered =
                    |calls: f64, work: f64| if calls > 0.0 { calls * work / servers } else { 0.0 };
                let load = &mut loads[pool];
                load.nominal += offered(mean_rate.unwrap_or(0.0) * usual[step] * first, warm);
                load.partial |= mean_rate.is_none();
                let worst = offered(steady_rate * all_visits[step] * most, cold);
                load.worst += worst;
                let has_rules = policy.pools[pool].turns_away();
                if policy.caps_backlog() || has_rules && policy.turns_away_at(model, pool) {
                    continue;
                }
                let leaves_losers = policy.losers == Losers::Run && visit.only().is_none();
                if !removes || leaves_losers {
                    load.most += worst;
                }
                let own_cold_time =
                    service.sandbox.as_ref().is_some_and(|own| own.cold_time.is_some());
                if !escalates && !own_cold_time {
                    load.least += offered(steady_rate * sure[step] * least, warm);
                }
            }
        }
    }
    loads
}
