//! A scope: an instance of a flow, and the visits that end with it if it is cancelled.
//!
//! Visits are tied to their scope only where something can cancel it, which a missed deadline does. A
//! scope has one timer, not one for each visit. It is set for the earliest deadline, is left alone
//! when a visit ends in time, and is set anew if it rings too early.

use super::visits::Visits;
use crate::engine::{Handle, Time};
use crate::model::Removal;
use crate::sim::compile::program::Escalation;
use crate::sim::event::{Class, Event, NONE};
use crate::sim::instance::{Instance, Loss, Outcome, SunkWork, VisitEnd};
use crate::sim::resource::call::CallState;

pub struct Scope {
    pub instance: Instance,
    /// The first of the open visits that are tied to it.
    first_visit: u32,
    /// When its timer rings; `NEVER` if it is not set.
    pub timer: Time,
    pub sunk: SunkWork,
}

/// A visit's neighbours among those of its scope.
#[derive(Clone, Copy)]
struct Siblings {
    before: u32,
    after: u32,
}

/// The ties between scopes and their open visits.
#[derive(Default)]
pub struct Ties {
    /// By visit.
    siblings: Vec<Siblings>,
    /// Room for the visits of a scope that is cancelled.
    cancelled: Vec<u32>,
}

impl Ties {
    pub fn tie(&mut self, scope: &mut Scope, visit: u32) {
        let own = Siblings { before: NONE, after: scope.first_visit };
        if self.siblings.len() <= visit as usize {
            self.siblings.resize(visit as usize + 1, own);
        }
        self.siblings[visit as usize] = own;
        if own.after != NONE {
            self.siblings[own.after as usize].before = visit;
        }
        scope.first_visit = visit;
    }

    pub fn untie(&mut self, scope: &mut Scope, visit: u32) {
        let Siblings { before, after } = self.siblings[visit as usize];
        match before {
            NONE => scope.first_visit = after,
            _ => self.siblings[before as usize].after = after,
        }
        if after != NONE {
            self.siblings[after as usize].before = before;
        }
    }

    fn visits_of(&self, scope: &Scope) -> impl Iterator<Item = u32> {
        let some = |visit: u32| (visit != NONE).then_some(visit);
        std::iter::successors(some(scope.first_visit), move |&visit| {
            some(self.siblings[visit as usize].after)
        })
    }

    /// The earliest deadline among a scope's open visits, and the step that has it.
    pub fn earliest_deadline(&self, scope: &Scope, visits: &Visits) -> Option<(Time, u32)> {
        let openings = self.visits_of(scope).map(|visit| &visits.records[visit].opening);
        openings.map(|own| (own.due.max(own.start), own.token.step())).min()
    }

    /// Ends all open visits of a scope, and removes all their calls, waiting or in service. It is left
    /// with one token.
    pub fn cancel(&mut self, scope: &mut Scope, visits: &mut Visits, now: Time) {
        let mut cancelled = std::mem::take(&mut self.cancelled);
        cancelled.extend(self.visits_of(scope));
        cancelled.sort_unstable_by_key(|&visit| visits.records[visit].opening.rank);
        // Waiting calls go first, so that none takes the server of another.
        for state in [CallState::Waiting, CallState::Working] {
            for &visit in &cancelled {
                let first = visits.records[visit].first_call;
                visits.calls.for_each(first, |calls, call| calls.remove_if(call, state, now));
            }
        }
        for visit in cancelled.drain(..) {
            visits.give_up(visit, now);
        }
        self.cancelled = cancelled;
        scope.first_visit = NONE;
        scope.instance.tokens = 1;
    }
}

impl Scope {
    #[inline(always)]
    pub fn new(instance: Instance) -> Scope {
        Scope { instance, first_visit: NONE, timer: Time::NEVER, sunk: SunkWork::default() }
    }

    /// Makes sure that the timer of the scope with this `handle` and `rank` rings by `due`.
    #[inline(always)]
    pub fn ring_by(&mut self, due: Time, handle: Handle, rank: u64, visits: &mut Visits) {
        if due < self.timer {
            self.timer = due;
            let calendar = &mut visits.calls.world.calendar;
            calendar.push_late(Class::Deadline.at(due, rank), Event::Deadline(handle));
        }
    }

    /// Takes the `end` of a visit that was `due`. It is a loss if the instance is to be removed: an
    /// instance with deadlines is escalated in place of failing.
    #[inline(always)]
    pub fn judge(
        &mut self,
        escalation: &Escalation,
        end: VisitEnd,
        due: Time,
        removal: Removal,
    ) -> VisitEnd {
        let escalated = |time| Err(Loss { time, outcome: Outcome::Escalated });
        match end {
            Ok(reply) => {
                self.sunk.visits += u64::from(escalation.is_work);
                self.sunk.price += u128::from(escalation.price);
                if reply > due && removal == Removal::AtEnd { escalated(reply) } else { end }
            }
            Err(Loss { time, outcome: Outcome::Failed }) => escalated(time),
            Err(_) => end,
        }
    }
}
