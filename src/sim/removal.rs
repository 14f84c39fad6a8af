//! Calls that leave before their work is done: as losers, with their instance, or when a run is cut.

use super::call::{Call, Open, UNSENT, Waiter};
use super::calls::Calls;
use super::event::Event;
use super::program::NONE;
use crate::engine::{Handle, Time, When};
use crate::model::Losers;

impl Calls<'_> {
    /// Removes those of `calls` that the policy removes. Waiting calls go first, so that none takes
    /// the server of another. Work that ends at this very instant is left to reply.
    pub fn abandon(&mut self, calls: &[Handle], now: Time) {
        for &call in calls {
            if self.calls.holds(call) && !self.has_started(call.index()) {
                self.remove(call.index(), now);
            }
        }
        for &handle in calls.iter().filter(|_| self.program.policy.losers == Losers::Abort) {
            if self.calls.holds(handle) && !self.ends_at(handle.index(), now) {
                self.remove(handle.index(), now);
                self.sweep();
            }
        }
    }

    #[inline(always)]
    pub fn is_open(&self, visit: Open) -> bool {
        match visit {
            Open::Single(call) => self.calls.holds(call),
            Open::Visit(visit) => self.visits.holds(visit),
        }
    }

    /// Removes a visit's calls that have not started; or, `in_service`, all that is left of it.
    #[inline(always)]
    pub fn cancel(&mut self, visit: Open, in_service: bool, now: Time) {
        let remove = |this: &mut Self, call: Handle| {
            if this.calls.holds(call) && (in_service || !this.has_started(call.index())) {
                this.remove(call.index(), now);
            }
        };
        match visit {
            Open::Single(call) => remove(self, call),
            Open::Visit(visit) if self.visits.holds(visit) => {
                for attempt in 0..self.launched[visit.index() as usize].len() {
                    remove(self, self.launched[visit.index() as usize][attempt]);
                }
                if in_service {
                    self.close(visit.index(), now, Ok(now));
                }
            }
            Open::Visit(_) => {}
        }
    }

    #[inline(never)]
    fn remove(&mut self, call: u32, now: Time) {
        let Call { pool, started, response, .. } = self.calls[call];
        if started == UNSENT {
            return self.calls.remove(call);
        }
        if let Some(pool) = self.pools.get_mut(pool as usize) {
            pool.clear_by = pool.clear_by - (response.time() - (now - started));
        }
        self.retire(call, now);
    }

    /// Ends everything at `now`, counting the work done so far. Returns the tokens that were waiting.
    pub fn cut(&mut self, now: Time) -> Vec<Waiter> {
        let mut waiters = Vec::new();
        // Waiting calls go first, so that none takes the server of another.
        let (begun, waiting): (Vec<u32>, Vec<u32>) =
            self.calls.live().into_iter().partition(|&call| self.has_started(call));
        for (order, &call) in waiting.iter().chain(&begun).enumerate() {
            let Call { waiter, site, phase, entered, started, .. } = self.calls[call];
            if waiter.instance != NONE {
                waiters.push(waiter);
            }
            self.remove(call, now);
            if order < waiting.len() && started != UNSENT {
                self.counters.at(site, phase).take_back_wait(now - entered);
            }
        }
        while let Some((_, event)) = self.calendar.pop_before(When::LAST) {
            if let Event::Turn(waiter) = event.unpack() {
                waiters.push(waiter);
            }
        }
        self.stations.restart(now);
        waiters.extend(
            self.visits.live().into_iter().map(|visit| self.close(visit, now, Ok(now)).waiter),
        );
        waiters
    }
}
