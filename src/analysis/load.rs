//! The load that arrivals offer to each pool.

use crate::engine::Time;
use crate::model::{Losers, Model, Removal, Replicas, Workflow};
use crate::policy::{Attempt, Policy};

/// Work offered per server and second. A pool is overloaded from 1 on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// From the calls that every visit makes first, at the mean rate of arrival.
    pub nominal: f64,
    /// From steady streams, if every hedge were sent and no instance were lost. Calls that a deadline or
    /// an admission rule keeps from piling up are not counted.
    pub most: f64,
    /// From steady streams that lose no instance and take back no call.
    pub least: f64,
    /// Whether closed-loop clients or lone instances use it too, whose load is not counted.
    pub partial: bool,
}

/// The load of each pool under `policy`.
pub fn loads(model: &Model, policy: &Policy) -> Vec<Load> {
    let mut loads = vec![Load::default(); model.pools.len()];
    for ((workflow, invocations), deadlines) in
        model.workflows.iter().zip(&policy.invocations).zip(&policy.deadlines)
    {
        let (mean_rate, steady_rate) =
            (workflow.arrivals.mean_rate(), workflow.arrivals.steady_rate());
        let removes = deadlines.is_some() && policy.removal != Removal::AtEnd;
        let refused = policy.in_flight.is_some()
            || model.pools_of(workflow).iter().any(|&pool| policy.pools[pool].turns_away());
        let certain = deadlines.is_none()
            && !refused
            && !can_lose(model, workflow)
            && workflow.steps().iter().all(|&activity| policy.rules(activity).is_none())
            && invocations
                .iter()
                .filter_map(|i| i.fixed())
                .flat_map(|s| s.attempts())
                .all(|a| a.timeout == Time::NEVER);
        for ((&activity, visits), invocation) in
            workflow.steps().iter().zip(workflow.flow().visits()).zip(invocations)
        {
            let attempts = invocation.fixed().map(|schedule| schedule.attempts());
            let (client, listed) = (
                policy.rules(activity).copied().unwrap_or_default(),
                &model.activities[activity].services,
            );
            // Replicas share all calls evenly.
            let spread = (client.replicas != Replicas::Listed).then(|| 1.0 / listed.len() as f64);
            for (candidate, &service) in listed.iter().enumerate() {
                let service = &model.services[service];
                let own = |attempt: &&Attempt| spread.is_some() || attempt.candidate == candidate;
                // The calls that a visit makes to it at once, and at most.
                let [first, most] =
                    attempts.map_or([usize::from(candidate == 0 || spread.is_some()), 1], |all| {
                        let mine = || all.iter().filter(own);
                        [mine().filter(|one| one.offset == all[0].offset).count(), mine().count()]
                    });
                let Some(pool) = service.pool.filter(|_| most > 0) else { continue };
                let [first, most] = [first as f64, most as f64 + f64::from(client.retry.count)]
                    .map(|calls| calls * spread.unwrap_or(1.0));
                let kept =
                    attempts.is_some_and(|all| all.len() == 1 || policy.losers == Losers::Run);
                // A service that changes is judged by how it ends up.
                let (time, scale, _) = service.behaviour_at(Time::NEVER);
                // Cold starts are counted only towards the most.
                let start = service.sandbox.as_ref().map_or(0.0, |sandbox| {
                    sandbox.start.mean()
                        + sandbox.cold_time.as_ref().map_or(0.0, |cold| cold.mean())
                });
                let work = visits * time.mean() * scale * model.activities[activity].scale
                    / f64::from(model.pools[pool].servers);
                let offered = |rate: Option<f64>, counts: bool| {
                    rate.filter(|_| counts && visits > 0.0).map_or(0.0, |rate| rate * work)
                };
                let open = policy.in_flight.is_none() && !policy.pools[pool].turns_away();
                let load = &mut loads[pool];
                load.nominal += first * offered(mean_rate, true);
                load.most += most
                    * offered(
                        steady_rate,
                        open && (!removes || kept && attempts.is_some_and(|all| all.len() > 1)),
                    );
                load.most += steady_rate.filter(|_| open && start > 0.0).map_or(0.0, |rate| {
                    rate * visits * start / f64::from(model.pools[pool].servers)
                });
                load.least += first * offered(steady_rate, kept && certain);
                load.partial |= mean_rate.is_none();
            }
        }
    }
    loads
}

/// Whether a call of `workflow` can go without a reply.
fn can_lose(model: &Model, workflow: &Workflow) -> bool {
    model.services_of(workflow).any(|service| {
        service.behaviour_at(Time::NEVER).2 > 0.0
            || service.pool.is_some_and(|pool| model.pools[pool].waiting_room.is_some())
            || service
                .time
                .recorded()
                .is_some_and(|trace| trace.responses.iter().any(|r| !r.replies()))
    })
}
