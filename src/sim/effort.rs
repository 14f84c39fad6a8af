//! How much work a run is, by a count that is the same on every machine.
//!
//! A unit is one call that runs ahead in a cohort. The other weights are rounded from timings.

use super::program::{NONE, Program};
use super::run_ahead::Mode;
use super::tally::WorkflowTally;
use crate::model::Sharing;
use crate::policy::Invocation;

/// The effort of one instance of `workflow`. `seen` is an earlier run, which knows how many calls a visit
/// makes; `crowd` is how many calls are in flight, since a long calendar is slower.
pub(super) fn effort(
    program: &Program,
    workflow: usize,
    seen: Option<&WorkflowTally>,
    crowd: f64,
) -> f64 {
    let graph = &program.workflows[workflow];
    let visits = program.model.workflows[workflow].flow().visits();
    let crowding = 1.0 + (crowd / 8.0).max(1.0).log2() / 4.0;
    let mut total = if graph.apart { 0.5 } else { 2.0 * crowding };
    if graph.contexts.is_some() || !graph.leads.is_empty() || graph.window.is_some() {
        total += 1.0;
    }
    for (number, step) in program.steps[graph.steps.clone()].iter().enumerate() {
        let sites = &program.sites[step.site as usize..][..step.services];
        let mut station: f64 = 0.0;
        for site in sites.iter().filter(|site| site.pool != NONE) {
            let pool = site.pool as usize;
            let quanta = match program.policy.pools[pool].sharing {
                Sharing::Quantum(quantum) => site.job.estimate.0 as f64 / quantum.0 as f64,
                _ => 0.0,
            };
            if program.managed[pool] {
                station = station.max(10.0 + 4.0 * quanta.min(1e6));
            }
        }
        let each_call = match step.mode {
            Mode::Single { queues: false, .. } | Mode::Race => 1.5,
            Mode::Single { .. } if crowd < 2.0 => 1.0,
            Mode::Single { .. } => crowding * crowding,
            Mode::Turn { .. } => 3.0 * crowding,
            Mode::Calendar { single: NONE } if step.client.is_some() => (14.0 + station) * crowding,
            Mode::Calendar { single: NONE } => (8.0 + station) * crowding,
            Mode::Calendar { .. } => (4.0 + station) * crowding,
        };
        let at_once = match step.invocation {
            Invocation::Fixed(schedule) => {
                let all = schedule.attempts();
                all.iter().filter(|attempt| attempt.offset == all[0].offset).count()
            }
            Invocation::Chosen(_) => 1,
        };
        let counted = seen.filter(|seen| seen.arrived() > 0).map(|seen| {
            let calls: u64 = seen.steps[number].calls.iter().map(|calls| calls.started).sum();
            calls as f64 / seen.arrived() as f64
        });
        total += each_call * counted.unwrap_or(visits[number] * at_once as f64);
    }
    total
}
