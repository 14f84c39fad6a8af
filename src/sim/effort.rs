//! How much work a run is, by a count that is the same on every machine.
//!
//! A unit is one call that runs ahead in a cohort. The other weights are rounded from timings.

use super::compile::program::{Mode, Program, Step};
use super::observe::tally::WorkflowTally;
use crate::model::Sharing;
use crate::policy::Invocation;
use crate::policy::needs::{self, Need};

/// The effort of one instance of `workflow`. `seen` is an earlier run, which knows how many calls a visit
/// makes; `crowd` is how many calls are in flight, since a long calendar is slower.
pub fn effort(program: &Program, workflow: usize, seen: Option<&WorkflowTally>, crowd: f64) -> f64 {
    let graph = &program.workflows[workflow];
    let visits = program.model.workflows[workflow].flow().visits();
    let crowding = 1.0 + (crowd / 8.0).max(1.0).log2() / 4.0;
    let mut total = if graph.runs_in_cohorts { 0.5 } else { 2.0 * crowding };
    if graph.contexts.is_some() || !graph.leads.is_empty() || graph.window.is_some() {
        total += 1.0;
    }
    for (number, step) in program.steps[graph.steps.clone()].iter().enumerate() {
        let each_call = match step.mode {
            Mode::Direct { queues: false, .. } | Mode::Race => 1.5,
            Mode::Direct { .. } if crowd < 2.0 => 1.0,
            Mode::Direct { .. } => crowding * crowding,
            Mode::Turn { .. } => 3.0 * crowding,
            Mode::Core => {
                (of_client(program, workflow, number) + of_pools(program, step)) * crowding
            }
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

/// The effort of a call in the core, by what its caller has to decide.
fn of_client(program: &Program, workflow: usize, step: usize) -> f64 {
    let needs = needs::of_step(program.model, program.policy, workflow, step);
    let has_schedule = !needs.is_disjoint(Need::SCHEDULING);
    if !needs.is_disjoint(Need::CLIENT_RULES) || has_schedule && needs.contains(Need::Errors) {
        14.0
    } else if has_schedule {
        8.0
    } else {
        4.0
    }
}

/// What the most laborious of its pools adds to that.
fn of_pools(program: &Program, step: &Step) -> f64 {
    let mut most: f64 = 0.0;
    for site in &program.sites[step.site as usize..][..step.services] {
        let Some(pool) = site.pool.filter(|&pool| program.pools[pool].keeps_states) else {
            continue;
        };
        let quanta = match program.policy.pools[pool].sharing {
            Sharing::Quantum(quantum) => site.estimate.0 as f64 / quantum.0 as f64,
            _ => 0.0,
        };
        most = most.max(10.0 + 4.0 * quanta.min(1e6));
    }
    most
}
