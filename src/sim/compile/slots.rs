//! The slots of time in which recovery from an outage is followed, from the end of its faults.

use crate::engine::Time;
use crate::model::{Model, Workflow};

/// Even slots, for twice the time that recovery may take. Then each is a tenth longer than the last, so
/// that a relapse is seen however late it comes.
#[derive(Clone, Copy, Debug)]
pub struct Slots {
    first: Time,
}

impl Slots {
    /// How many are even.
    pub const EVEN: usize = 40;
    const GROWTH: f64 = 1.1;

    /// Those of `workflow`.
    pub fn of(model: &Model, workflow: &Workflow) -> Slots {
        // However short the time that is allowed, the slots must see some arrivals.
        let gap = |_| Time::from_secs(1.0 / model.rate(workflow));
        let half =
            workflow.recover_within.max(workflow.recover_within.map(gap)).unwrap_or_default();
        Slots { first: Time((half.0 / (Slots::EVEN as u64 / 2)).max(1)) }
    }

    /// The slot that holds the time so long `since` the faults.
    pub fn index(self, since: Time) -> usize {
        let even = since.0 / self.first.0;
        if even < Slots::EVEN as u64 {
            return even as usize;
        }
        Slots::EVEN + (even as f64 / Slots::EVEN as f64).log(Slots::GROWTH) as usize
    }

    /// When the slot with this `index` begins.
    pub fn start(self, index: usize) -> Time {
        match index.checked_sub(Slots::EVEN) {
            None | Some(0) => self.first * index as u64,
            Some(later) => {
                (self.first * Slots::EVEN as u64).scaled(Slots::GROWTH.powi(later as i32))
            }
        }
    }
}
