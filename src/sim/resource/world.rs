//! What all pools work on, and what happens when a call's turn comes at any of them.

use super::call::{Call, CallEnd, CallState};
use super::job::Jobs;
use super::sandboxes::Sandboxes;
use crate::engine::{Calendar, Slab, Time};
use crate::sim::compile::program::{Program, WhenLate};
use crate::sim::event::{Class, Event};

pub struct World<'a> {
    pub program: &'a Program<'a>,
    pub calendar: Calendar<Event>,
    pub calls: Slab<Call>,
    pub jobs: Jobs,
    pub sandboxes: Sandboxes,
}

impl<'a> World<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let most_rules = program.policy.pools.iter().map(|pool| pool.admission.len()).max();
        World {
            program,
            jobs: Jobs::new(most_rules.unwrap_or(0)),
            calendar: Calendar::default(),
            calls: Slab::default(),
            sandboxes: Sandboxes::new(program),
        }
    }

    /// Gives a call its first turn. Returns the server time that it needs.
    #[inline(always)]
    pub fn begin(&mut self, index: u32, now: Time) -> Time {
        let call = &mut self.calls[index];
        call.state = CallState::Working;
        call.started = now;
        if call.is_plain {
            return call.work;
        }
        self.begin_in_full(index, now)
    }

    /// A call whose turn comes too late takes its server for no time. Any other may need a sandbox, and
    /// holds its server through stalls.
    #[inline(never)]
    fn begin_in_full(&mut self, index: u32, now: Time) -> Time {
        let call = &mut self.calls[index];
        let site = &self.program.sites[call.site as usize];
        if now > call.due && site.when_late != WhenLate::Serve {
            let rejects = site.when_late == WhenLate::Reject;
            call.end = if rejects { CallEnd::Rejected } else { CallEnd::Dropped };
            call.work = Time::ZERO;
            return call.work;
        }
        if site.has_sandbox {
            call.work = self.sandboxes.take(index, call, site, now);
        }
        if !site.stalls.is_even() {
            call.work = site.stalls.stretch(now, call.work);
        }
        call.work
    }

    /// Makes sure that the timer of a call at a station rings by `time`. One that rings earlier is left
    /// as it is, and is set anew then.
    #[inline(always)]
    pub fn ring_by(&mut self, index: u32, class: Class, time: Time) {
        let when = class.at(time.min(Time::LIMIT), self.calls[index].rank);
        let job = &mut self.jobs[index];
        if when < job.timer {
            job.timer = when;
            self.calendar.push(when, Event::Work(self.calls.handle(index)));
        }
    }

    /// A call that leaves gives back its sandbox, if it has one.
    #[inline(never)]
    pub fn give_back_sandbox(&mut self, index: u32, now: Time) {
        let call = &self.calls[index];
        let site = &self.program.sites[call.site as usize];
        if site.has_sandbox {
            self.sandboxes.give_back(index, call, site, now);
        }
    }

    /// The part of a call's work that was the start of its sandbox.
    #[inline]
    pub fn starting_time(&self, index: u32) -> Time {
        let site = &self.program.sites[self.calls[index].site as usize];
        if site.has_sandbox { self.sandboxes.starting_time(index) } else { Time::ZERO }
    }
}
