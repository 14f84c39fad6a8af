//! Watches the deadlines of instances, and cancels the visits of those that are escalated.
//!
//! An instance has one timer, not one for each visit. It is set for the earliest deadline, is left
//! alone when a visit ends in time, and is set anew if it rings too early. A call that is sure
//! to end in time, given the work ahead of it, needs none.

use super::call::{Open, Waiter};
use super::calls::Calls;
use super::event::Event;
use super::rank::Class;
use crate::engine::Time;

/// What is kept of an instance that can be escalated.
#[derive(Default)]
pub(super) struct Guard {
    /// When its timer rings; `NEVER` if it is not set.
    pub timer: Time,
    /// Its visits with their deadlines and steps. Some may have ended.
    visits: Vec<(Time, u32, Open)>,
    /// The visits that it has finished, and the price of undoing them.
    pub finished: u64,
    pub sunk: f64,
}

impl Calls<'_> {
    /// Begins or ends the watch over the instance in `slot`.
    pub fn reset_guard(&mut self, slot: u32) {
        if self.guards.len() <= slot as usize {
            self.guards.resize_with(slot as usize + 1, Guard::default);
        }
        let guard = &mut self.guards[slot as usize];
        (guard.timer, guard.finished, guard.sunk) = (Time::NEVER, 0, 0.0);
        guard.visits.clear();
    }

    /// Makes sure that the instance's timer rings by `due`.
    #[inline(always)]
    fn arm(&mut self, slot: u32, due: Time, rank: u64) {
        let (guard, due) = (&mut self.guards[slot as usize], due.max(self.now));
        if due < guard.timer {
            guard.timer = due;
            self.calendar.push(Class::Deadline.at(due, rank), Event::Deadline(slot, due).pack());
            self.sweep();
        }
    }

    /// `due` is `NEVER` for a visit that needs no timer. One that is `alone` has no open siblings.
    #[inline(always)]
    pub fn watch(
        &mut self,
        Waiter { instance: slot, step }: Waiter,
        visit: Open,
        due: Time,
        rank: u64,
        alone: bool,
    ) {
        if due != Time::NEVER {
            self.arm(slot, due, rank);
        }
        let visits = &mut self.guards[slot as usize].visits;
        if alone {
            visits.clear();
        }
        visits.push((due, step, visit));
        if visits.len() > 8 && visits.len() == visits.capacity() {
            self.forget_ended(slot);
        }
    }

    fn forget_ended(&mut self, slot: u32) {
        let mut visits = std::mem::take(&mut self.guards[slot as usize].visits);
        visits.retain(|&(.., visit)| self.is_open(visit));
        visits.reserve(visits.len());
        self.guards[slot as usize].visits = visits;
    }

    /// Answers the timer. Returns the step whose deadline has passed, if one has.
    pub fn ring(&mut self, slot: u32, now: Time, rank: u64) -> Option<u32> {
        self.guards[slot as usize].timer = Time::NEVER;
        let open =
            self.guards[slot as usize].visits.iter().filter(|&&(.., visit)| self.is_open(visit));
        let (due, step) = open.map(|&(due, step, _)| (due, step)).min()?;
        if due > now {
            self.arm(slot, due, rank);
        }
        (due <= now).then_some(step)
    }

    /// Removes the instance's open visits and all their calls, waiting or in service.
    pub fn cancel_all(&mut self, slot: u32, now: Time) {
        if let [(.., only @ Open::Single(_))] = self.guards[slot as usize].visits[..] {
            return self.cancel(only, true, now);
        }
        let visits = std::mem::take(&mut self.guards[slot as usize].visits);
        // Waiting calls go first, so that none takes the server of another.
        for in_service in [false, true] {
            visits.iter().for_each(|&(.., visit)| self.cancel(visit, in_service, now));
        }
        self.guards[slot as usize].visits = visits;
    }
}
