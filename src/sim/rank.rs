//! The order of events at one instant.

use crate::engine::{Time, When};
use crate::model::Model;

/// The classes of event, in the order in which they are handled at one instant.
#[derive(Clone, Copy)]
pub(super) enum Class {
    Completion,
    Deadline,
    Timeout,
    /// A call's start, hedges included, or an instance's.
    Arrival,
    /// A scheduler's tick, or the end of a quantum.
    Tick,
}

const CLASS_SHIFT: u32 = 61;
const ATTEMPT_BITS: u32 = 8;

impl Class {
    /// The place of this class's event for the subject with `rank`.
    #[inline(always)]
    pub fn at(self, time: Time, rank: u64) -> When {
        When::new(time, (self as u64) << CLASS_SHIFT | rank)
    }
}

/// Packs workflow, instance, step and attempt into one word. Ranks of the parts are or-ed together.
#[derive(Clone, Copy)]
pub(super) struct Ranks {
    workflow_shift: u32,
    instance_shift: u32,
}

impl Ranks {
    /// Gives instance numbers all the bits that `model` leaves.
    pub fn new(model: &Model) -> Ranks {
        let bits = |count: usize| count.next_power_of_two().ilog2();
        let steps = model.workflows.iter().map(|w| w.steps().len()).max().unwrap_or(0);
        Ranks {
            workflow_shift: CLASS_SHIFT - bits(model.workflows.len()),
            instance_shift: ATTEMPT_BITS + bits(steps),
        }
    }

    #[inline(always)]
    pub fn instance(self, workflow: u32, number: u64) -> u64 {
        let below_workflow = (1 << self.workflow_shift) - 1;
        u64::from(workflow) << self.workflow_shift
            | (number << self.instance_shift) & below_workflow
    }

    /// A new instance comes after all that its workflow already has.
    pub fn arrival(self, workflow: u32) -> u64 {
        ((u64::from(workflow) + 1) << self.workflow_shift) - 1
    }

    pub fn step(step: usize) -> u64 {
        (step as u64) << ATTEMPT_BITS
    }

    #[inline(always)]
    pub fn attempt(attempt: u32) -> u64 {
        u64::from(attempt.min((1 << ATTEMPT_BITS) - 1))
    }
}
