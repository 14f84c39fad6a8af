//! Watches the deadlines of instances, and cancels the visits of those that are escalated.
//!
//! An instance has one timer, not one for each visit. It is set for the earliest deadline, is left
//! alone when a visit ends in time, and is set anew if it rings too early. A call that is sure
//! to end in time, given the work ahead of it, needs none.

use super::call::{Open, Reply, Waiter};
use super::calls::Calls;
use super::event::Event;
use super::instance::Outcome;
use super::program::Watched;
use super::rank::Class;
use crate::engine::Time;
use crate::model::Removal;

/// A visit with its deadline, or `NEVER` if it needs no timer, and its step.
type Watch = (Time, u32, Open);

/// What is kept of an instance that can be escalated.
#[derive(Default)]
pub(super) struct Guard {
    /// When its timer rings; `NEVER` if it is not set.
    pub timer: Time,
    /// Its last visit that began with no other open, and those since. Some may have ended.
    first: Option<Watch>,
    others: Vec<Watch>,
    /// The visits that it has finished, and the price of undoing them.
    pub finished: u64,
    pub sunk: u128,
}

impl Guard {
    /// Takes the result of a visit that was `due`. It is a loss if the instance is to be removed.
    #[inline(always)]
    pub fn judge(&mut self, watched: &Watched, reply: Reply, due: Time, removal: Removal) -> Reply {
        match reply {
            Ok(end) => {
                self.finished += u64::from(watched.counts);
                self.sunk += u128::from(watched.price);
                if end > due && removal == Removal::AtEnd {
                    Err((end, Outcome::Escalated))
                } else {
                    reply
                }
            }
            Err((time, Outcome::Failed)) => Err((time, Outcome::Escalated)),
            loss => loss,
        }
    }
}

impl Calls<'_> {
    /// Begins the watch over the instance in `slot`.
    #[inline(always)]
    pub fn reset_guard(&mut self, slot: u32) {
        if self.guards.len() <= slot as usize {
            self.guards.resize_with(slot as usize + 1, Guard::default);
        }
        let guard = &mut self.guards[slot as usize];
        (guard.timer, guard.first, guard.finished, guard.sunk) = (Time::NEVER, None, 0, 0);
        guard.others.clear();
    }

    /// Makes sure that the instance's timer rings by `due`.
    #[inline(always)]
    fn arm(&mut self, slot: u32, due: Time, rank: u64) {
        let guard = &mut self.guards[slot as usize];
        if due < guard.timer {
            guard.timer = due;
            self.calendar
                .push_late(Class::Deadline.at(due, rank), Event::Deadline(slot, due).pack());
            self.sweep();
        }
    }

    /// `due` is `NEVER` for a visit that needs no timer. One that is `alone` has no open siblings.
    /// `rank` is the instance's.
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
        let guard = &mut self.guards[slot as usize];
        if alone {
            guard.first = Some((due, step, visit));
            return guard.others.clear();
        }
        guard.others.push((due, step, visit));
        if guard.others.len() > 8 && guard.others.len() == guard.others.capacity() {
            self.forget_ended(slot);
        }
    }

    fn forget_ended(&mut self, slot: u32) {
        let mut others = std::mem::take(&mut self.guards[slot as usize].others);
        others.retain(|&(.., visit)| self.is_open(visit));
        others.reserve(others.len());
        self.guards[slot as usize].others = others;
    }

    /// Answers the timer. Returns the step whose deadline has passed, if one has.
    pub fn ring(&mut self, slot: u32, now: Time, rank: u64) -> Option<u32> {
        self.guards[slot as usize].timer = Time::NEVER;
        let guard = &self.guards[slot as usize];
        let open =
            guard.first.iter().chain(&guard.others).filter(|&&(.., visit)| self.is_open(visit));
        let (due, step) = open.map(|&(due, step, _)| (due, step)).min()?;
        if due > now {
            self.arm(slot, due, rank);
        }
        (due <= now).then_some(step)
    }

    /// Removes the instance's open visits and all their calls, waiting or in service.
    pub fn cancel_all(&mut self, slot: u32, now: Time) {
        let guard = &mut self.guards[slot as usize];
        if let (Some((.., only @ Open::Single(_))), []) = (guard.first, &guard.others[..]) {
            return self.cancel(only, true, now);
        }
        let (first, others) = (guard.first, std::mem::take(&mut guard.others));
        // Waiting calls go first, so that none takes the server of another.
        for in_service in [false, true] {
            first
                .iter()
                .chain(&others)
                .for_each(|&(.., visit)| self.cancel(visit, in_service, now));
        }
        self.guards[slot as usize].others = others;
    }
}
