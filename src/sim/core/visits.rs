//! The one state machine of visits: when each call leaves, and what follows when one ends.
//!
//! | A call that is awaited | Its visit |
//! |---|---|
//! | replies | ends, and its other calls are losers |
//! | is refused | fails |
//! | errs, or is rejected | makes the next call of its schedule at once, and may retry |
//! | times out | may retry |
//! | is silent | waits for its time-out; without one, it cannot retry |
//! | is dropped | cannot retry |
//!
//! A visit fails when it awaits no call, and has none left to make.

use super::calls::{Calls, Sent};
use super::client;
use super::visit::{Callers, Opening, Visit};
use crate::engine::{Handle, Slab, Time, When};
use crate::model::Losers;
use crate::sim::compile::program::{Program, Step};
use crate::sim::event::{Class, Event, NONE, Token};
use crate::sim::instance::{Loss, Outcome, VisitEnd, failed};
use crate::sim::resource::call::{Call, CallEnd, CallState};

/// A visit that has ended, for its scope to hear of.
pub struct Closed {
    /// The slot that it had.
    pub visit: u32,
    pub token: Token,
    pub start: Time,
    pub due: Time,
    pub end: VisitEnd,
    /// The site whose reply ended it, or `NONE`.
    pub winner: u32,
}

pub struct Visits<'a> {
    program: &'a Program<'a>,
    pub records: Slab<Visit<'a>>,
    pub calls: Calls<'a>,
    callers: Callers<'a>,
}

impl<'a> Visits<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let calls = Calls::new(program);
        Visits { program, records: Slab::default(), calls, callers: Callers::new(program) }
    }

    #[inline(always)]
    fn step_of(&self, visit: &Visit) -> &'a Step<'a> {
        &self.program.steps[visit.opening.token.step() as usize]
    }

    /// Begins a visit to `step` in the next free slot. It may lie ahead of the calendar.
    ///
    /// If its launch `is_next` of all events, that is handled here and now, which saves the calendar two
    /// operations. The visit may then be over at once.
    #[inline(always)]
    pub fn open(
        &mut self,
        opening: Opening<'a>,
        step: &Step,
        is_next: impl FnOnce(When) -> bool,
    ) -> Option<Closed> {
        let now = opening.start;
        let first_offset = opening.schedule.attempts().first().map(|first| first.offset);
        let when = Class::Arrival.at(now, opening.rank);
        let mut visit = Visit::new(opening, now);
        if first_offset != Some(Time::ZERO)
            || !is_next(when)
            || self.calls.world.calendar.has_before(when)
        {
            let index = self.records.insert(visit).index();
            self.launch_at(index, now + first_offset.unwrap_or_default());
            return None;
        }
        let index = self.records.next_free();
        let sent = visit.make_next_call(index, step, &mut self.callers, &mut self.calls, now);
        let only_waits = visit.next_launch == Time::NEVER && visit.awaited > 0;
        self.records.insert(visit);
        if only_waits { None } else { self.go_on_calling(index, sent, now) }
    }

    /// Whether a visit still means to make a call at `time`. An error may have hastened it.
    #[inline(always)]
    pub fn is_due(&self, visit: Handle, time: Time) -> bool {
        self.records.get(visit).is_some_and(|visit| visit.next_launch == time)
    }

    /// Makes the calls of a visit that are due, if they still are.
    #[inline(always)]
    pub fn launch(&mut self, visit: Handle, now: Time) -> Option<Closed> {
        if !self.is_due(visit, now) {
            return None;
        }
        self.go_on_calling(visit.index(), None, now)
    }

    /// Makes the calls that are due, after one that may just have been `sent`, and plans what follows.
    /// Calls with one offset leave together.
    #[inline(never)]
    fn go_on_calling(&mut self, index: u32, mut sent: Option<Sent>, now: Time) -> Option<Closed> {
        let step = self.step_of(&self.records[index]);
        let visit = &mut self.records[index];
        if visit.opening.schedule.attempts().is_empty() {
            return Some(self.give_up(index, now));
        }
        let mut first_reply_by = Time::NEVER;
        loop {
            if let Some(Sent::Accepted { replies_by }) = sent {
                first_reply_by = first_reply_by.min(replies_by);
            }
            if visit.next_launch != now {
                break;
            }
            sent = visit.make_next_call(index, step, &mut self.callers, &mut self.calls, now);
        }
        let next_launch = visit.next_launch;
        if next_launch == Time::NEVER {
            return if visit.awaited == 0 { self.retry_or_give_up(index, now) } else { None };
        }
        if let Some(Sent::Rejected) = sent {
            self.launch_at(index, now);
        } else if next_launch < first_reply_by {
            // A hedge needs no event if a reply is sure to come before it.
            self.launch_at(index, next_launch);
        }
        None
    }

    #[inline(never)]
    fn launch_at(&mut self, index: u32, time: Time) {
        let visit = &mut self.records[index];
        visit.next_launch = time.min(Time::LIMIT);
        let when = Class::Arrival.at(visit.next_launch, visit.opening.rank);
        self.calls.world.calendar.push(when, Event::Launch(self.records.handle(index)));
    }

    /// Answers the timer that a pool has set for a call, which may have done its work.
    #[inline(always)]
    pub fn ring(&mut self, handle: Handle, when: When) -> Option<Closed> {
        let call = self.calls.ring(handle, when)?;
        let Call { end, site, phase, visit, token, is_awaited, has_timeout, .. } = call;
        let now = when.time();
        if !is_awaited {
            self.calls.counters.at(site, phase).surplus(end == CallEnd::Reply);
            if visit == NONE {
                self.calls.world.calls.remove(handle.index());
            }
            return None;
        }
        if end == CallEnd::Reply {
            let closed = self.close(visit, Ok(now), now);
            self.calls.counters.at(site, phase).win_if(true, Time(now.0 - closed.start.0));
            return Some(Closed { token, winner: site, ..closed });
        }
        if end == CallEnd::Silence && has_timeout {
            // Its caller cannot know that the work has ended, and waits on.
            return None;
        }
        self.go_on_without(handle.index(), end, now)
    }

    /// Whether a caller still waits for this call.
    #[inline(always)]
    pub fn awaits(&self, call: Handle) -> bool {
        self.calls.world.calls.get(call).is_some_and(|call| call.is_awaited)
    }

    #[inline(always)]
    pub fn time_out(&mut self, call: Handle, now: Time) -> Option<Closed> {
        if !self.awaits(call) {
            return None;
        }
        if self.program.policy.losers != Losers::Run {
            self.calls.abandon_if(call.index(), CallState::Waiting, now);
            self.calls.abandon_if(call.index(), CallState::Working, now);
        }
        self.go_on_without(call.index(), CallEnd::TimedOut, now)
    }

    /// Decides what follows a call that was awaited, and has come to this `end` without a reply.
    #[inline(never)]
    fn go_on_without(&mut self, call: u32, end: CallEnd, now: Time) -> Option<Closed> {
        let call = &mut self.calls.world.calls[call];
        call.is_awaited = false;
        let index = call.visit;
        let visit = &mut self.records[index];
        visit.awaited -= 1;
        visit.rejected += u32::from(end == CallEnd::Rejected);
        if end == CallEnd::Refusal {
            return Some(self.give_up(index, now));
        }
        if visit.next_launch != Time::NEVER {
            if matches!(end, CallEnd::Error | CallEnd::Rejected) {
                self.launch_at(index, now);
            }
            return None;
        }
        if visit.awaited > 0 {
            return None;
        }
        match end {
            CallEnd::Silence | CallEnd::Dropped => Some(self.give_up(index, now)),
            _ => self.retry_or_give_up(index, now),
        }
    }

    #[inline(always)]
    fn retry_or_give_up(&mut self, index: u32, now: Time) -> Option<Closed> {
        let step = self.step_of(&self.records[index]);
        let visit = &mut self.records[index];
        if visit.retries == step.client.retry.count || !self.callers.pays_for_extra_call(step) {
            return Some(self.give_up(index, now));
        }
        let pause = client::backoff(step, visit.opening.draw, visit.retries);
        visit.retries += 1;
        self.launch_at(index, now + pause);
        None
    }

    /// Ends a visit without a reply.
    #[inline(never)]
    pub fn give_up(&mut self, index: u32, now: Time) -> Closed {
        let visit = &self.records[index];
        let all_rejected = visit.made > 0 && visit.rejected == visit.made;
        let rejected = Err(Loss { time: now, outcome: Outcome::Rejected });
        self.close(index, if all_rejected { rejected } else { failed(now) }, now)
    }

    /// Ends a visit. Its calls that are still at their pools are losers.
    #[inline(always)]
    fn close(&mut self, index: u32, end: VisitEnd, now: Time) -> Closed {
        let visit = self.records.remove(index);
        let Opening { token, start, due, .. } = visit.opening;
        self.calls.disown(visit.first_call, now);
        Closed { visit: index, token, start, due, end, winner: NONE }
    }
}
