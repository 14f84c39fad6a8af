//! The sandboxes of one function, and the time that its calls spend in each state.

use super::tally::StateTally;
use crate::engine::Time;
use crate::model::Period;
use std::collections::BinaryHeap;

/// Idle sandboxes expire without an event: it is noticed when one is next wanted.
pub(super) struct Sandboxes {
    keep_alive: Time,
    period: Period,
    /// When each idle one was created, and in the lower half since when it is idle.
    idle: BinaryHeap<u128>,
    pub tally: StateTally,
}

impl Sandboxes {
    pub fn new(keep_alive: Time, period: Period) -> Sandboxes {
        Sandboxes { keep_alive, period, idle: BinaryHeap::new(), tally: StateTally::default() }
    }

    fn measured(&self, from: Time, to: Time) -> u128 {
        self.period.overlap(from, to).0.into()
    }

    /// Takes the idle one that was created last, and returns when that was. One that is idle for
    /// exactly its keep-alive is gone.
    pub fn take(&mut self, now: Time) -> Option<Time> {
        loop {
            let both = self.idle.pop()?;
            let (created, since) = (Time((both >> 64) as u64), Time(both as u64));
            let expiry = since + self.keep_alive;
            self.tally.idle += self.measured(since, expiry.min(now));
            if now < expiry {
                return Some(created);
            }
            if (self.period.from..self.period.until).contains(&expiry) {
                self.tally.expired += 1;
                self.tally.lifetime += u128::from((expiry - created).0);
            }
        }
    }

    /// Takes back one that a call has held `since` some time.
    pub fn put(&mut self, created: Time, since: Time, now: Time) {
        self.tally.held += self.measured(since, now);
        self.idle.push(u128::from(created.0) << 64 | u128::from(now.0));
    }

    /// Ends them all, at the end of a run.
    pub fn clear(&mut self, now: Time) {
        while self.take(now).is_some() {}
    }
}
