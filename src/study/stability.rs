//! Finds the pools whose backlog grows without bound.

use super::replications::{Replications, Sample};
use crate::analysis::loads;
use crate::model::{Arrivals, Distribution, Model};
use crate::policy::Policy;
use crate::sim::CallTally;

/// Loads within this of 1 are taken as 1.
const ROUNDING: f64 = 1e-9;

/// The unstable pools, in rising order.
///
/// Where the formulas settle it, they do: no run is needed to know that a load above 1 cannot be
/// served, or that one below 1 can. Between the least and the most load that a policy can offer,
/// the runs decide.
pub(super) fn unstable_pools(model: &Model, policy: &Policy, runs: &Replications) -> Vec<usize> {
    let loads = loads(model, policy);
    let unbounded =
        || (0..model.pools.len()).filter(|&pool| model.pools[pool].waiting_room.is_none());
    // An overloaded pool throttles those behind it, so only the worst is certain.
    let worst = unbounded().map(|pool| loads[pool].least).fold(0.0, f64::max);
    let certain = |pool: usize| {
        loads[pool].least >= worst - ROUNDING
            && (worst > 1.0 + ROUNDING || worst > 1.0 - ROUNDING && is_random(model, pool))
    };
    let observed = |pool: usize| {
        let mut pooled = [CallTally::default(); 2];
        for Sample { halves, .. } in &runs.samples {
            pooled[0] += halves[pool][0];
            pooled[1] += halves[pool][1];
        }
        // Hedges can tip one replication into a backlog that feeds itself, and spare the others.
        let tipped = |halves: [CallTally; 2]| halves[1].started >= 1_000 && grows(halves, 2.5);
        loads[pool].most > 1.0 - ROUNDING
            && (grows(pooled, 1.5) || runs.samples.iter().any(|sample| tipped(sample.halves[pool])))
    };
    let mut unstable: Vec<usize> =
        unbounded().filter(|&pool| certain(pool) || observed(pool)).collect();
    if let Some(sample) =
        runs.samples.iter().find(|sample| sample.overflowed && unstable.is_empty())
    {
        let waited =
            |&pool: &usize| sample.halves[pool].iter().map(|calls| calls.wait).sum::<u128>();
        unstable.extend(unbounded().filter(|pool| waited(pool) > 0).max_by_key(waited));
    }
    unstable
}

/// Whether nearly all later calls wait, and `factor` times as long as the earlier ones. A backlog
/// that grows steadily gives a factor of 3.
fn grows([early, late]: [CallTally; 2], factor: f64) -> bool {
    let mean_wait = |calls: CallTally| calls.wait as f64 / calls.started as f64;
    late.delayed as f64 > 0.99 * late.started as f64 && mean_wait(late) > factor * mean_wait(early)
}

/// At a load of exactly 1, clockwork keeps up and anything random does not.
fn is_random(model: &Model, pool: usize) -> bool {
    let users =
        || model.workflows.iter().filter(|workflow| model.pools_of(workflow).contains(&pool));
    let fixed =
        |time: &Distribution| matches!(time, Distribution::Constant(_) | Distribution::Cycle(_));
    users().any(|workflow| matches!(workflow.arrivals, Arrivals::Poisson(_)))
        || model.services.iter().any(|service| service.pool == Some(pool) && !fixed(&service.time))
}
