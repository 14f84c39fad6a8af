//! The order of events of one class at one instant.

use crate::model::{Model, limits};
use crate::policy::{Invocation, Policy};
use crate::sim::event::Class;

/// Packs workflow, instance, step and call into one word. The ranks of the parts are or-ed together.
/// A rank only orders events; it never names anything.
#[derive(Clone, Copy)]
pub struct Ranks {
    workflow_shift: u32,
    instance_shift: u32,
    step_shift: u32,
}

impl Ranks {
    /// Gives instance numbers all the bits that the rest leaves.
    pub fn new(model: &Model, policy: &Policy) -> Ranks {
        let bits = |count: usize| count.next_power_of_two().ilog2();
        let most_steps = model.workflows.iter().map(|workflow| workflow.steps().len()).max();
        let most_services = model.activities.iter().map(|activity| activity.services.len()).max();
        let schedules = policy.invocations.iter().flatten().filter_map(Invocation::fixed);
        let longest_schedule = schedules.map(|schedule| schedule.attempts().len()).max();
        let most_calls = most_services.max(longest_schedule).unwrap_or(0) + limits::TRIES as usize;
        let step_shift = bits(most_calls);
        Ranks {
            workflow_shift: Class::RANK_BITS - bits(model.workflows.len()),
            instance_shift: step_shift + bits(most_steps.unwrap_or(0)),
            step_shift,
        }
    }

    #[inline(always)]
    pub fn instance(self, workflow: u32, number: u64) -> u64 {
        let below_workflow = (1 << self.workflow_shift) - 1;
        u64::from(workflow) << self.workflow_shift
            | (number << self.instance_shift) & below_workflow
    }

    /// A new instance comes after all that its workflow already has.
    pub fn arrival(self, workflow: usize) -> u64 {
        ((workflow as u64 + 1) << self.workflow_shift) - 1
    }

    pub fn step(self, step: usize) -> u64 {
        (step as u64) << self.step_shift
    }

    /// That of the call with this `number` in its visit.
    #[inline(always)]
    pub fn call(self, number: u32) -> u64 {
        u64::from(number).min((1 << self.step_shift) - 1)
    }
}
