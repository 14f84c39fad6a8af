//! Visits and their calls, event by event.

use super::call::{AT_STATION, Call, Closed, Open, Opening, Reply, Visit, Waiter};
use super::census::Bins;
use super::client::Clients;
use super::counters::Counters;
use super::escalation::Guard;
use super::event::{Event, Packed};
use super::instance::Outcome;
use super::pool::{Entry, Pool};
use super::program::{NONE, Program};
use super::rank::{Class, Ranks};
use super::stations::Stations;
use crate::engine::{Calendar, Handle, Slab, Time, When};
use crate::model::{Ending, Losers, Removal, Response};
use crate::policy::{Attempt, Schedule};

pub(super) struct Calls<'a> {
    pub program: &'a Program<'a>,
    pub clients: Clients,
    pub calendar: Calendar<Packed>,
    pub counters: Counters,
    pub bins: Bins,
    pub pools: Vec<Pool>,
    pub stations: Stations<'a>,
    pub visits: Slab<Visit<'a>>,
    pub calls: Slab<Call>,
    /// Each visit's calls, by attempt. It is kept only if calls can be `taken_back`.
    pub launched: Vec<Vec<Handle>>,
    taken_back: bool,
    /// Whether a call is dropped when it would start after its deadline.
    drops_expired: bool,
    /// Whether the model has faults.
    disrupted: bool,
    /// By instance, if it can be escalated.
    pub guards: Vec<Guard>,
    /// The present, and the next event that is kept outside the calendar.
    pub now: Time,
    pub bound: When,
}

impl<'a> Calls<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        Calls {
            program,
            clients: Clients::default(),
            calendar: Calendar::default(),
            counters: Counters::new(program),
            bins: Bins::default(),
            pools: program.model.pools.iter().zip(&program.managed).map(Pool::new).collect(),
            stations: Stations::new(program),
            visits: Slab::default(),
            calls: Slab::default(),
            launched: Vec::new(),
            taken_back: program.policy.losers != Losers::Run || program.policy.escalates(),
            drops_expired: program.policy.removal == Removal::AtStart,
            disrupted: !program.model.disruptions.is_empty(),
            guards: Vec::new(),
            now: Time::ZERO,
            bound: When::LAST,
        }
    }

    /// The most calls that were ever in flight.
    pub fn peak(&self) -> usize {
        self.calls.peak()
    }

    /// Whether an event at `when` would be the very next.
    #[inline(always)]
    fn is_next(&self, when: When) -> bool {
        when.time() == self.now && when < self.bound && !self.calendar.has_before(when)
    }

    /// Begins a visit, now or later. Its first calls leave at once if the caller has nothing `earlier`
    /// to do, they are next, and the visit cannot end with them.
    #[inline(always)]
    pub fn open(
        &mut self,
        opening: Opening,
        schedule: &'a Schedule,
        waiter: Waiter,
        rank: u64,
        earlier: bool,
    ) -> Open {
        let (attempts, ruled) =
            (schedule.attempts(), self.program.steps[waiter.step as usize].client.is_some());
        let visit = Visit {
            opening,
            waiter,
            rank,
            schedule,
            ruled,
            launched: 0,
            hopes: 0,
            admitted: false,
            trail: None,
        };
        let visit = self.visits.insert(visit);
        if self.taken_back && self.launched.len() < self.visits.peak() {
            self.launched.push(Vec::new());
        }
        let due = opening.start + attempts.first().map_or(Time::ZERO, |first| first.offset);
        if ruled {
            self.begin_ruled(visit.index(), due);
        }
        let when = Class::Arrival.at(due, rank);
        let admitted = |first: &Attempt| {
            let pool = self.program.sites[opening.site as usize + first.candidate].pool;
            self.pools.get(pool as usize).is_none_or(Pool::has_room)
        };
        if !earlier && !ruled && self.is_next(when) && attempts.first().is_some_and(admitted) {
            self.launch_due(visit, due);
        } else {
            self.calendar.push(when, Event::Launch(visit).pack());
        }
        Open::Visit(visit)
    }

    /// Begins a visit of one call without a time-out. If the caller has nothing `earlier` to do,
    /// and the call's entry would be the very next event, it enters at once. Also returns a time by
    /// which it is then sure to have ended.
    #[inline(always)]
    pub fn open_single(
        &mut self,
        opening: Opening,
        candidate: u32,
        waiter: Waiter,
        rank: u64,
        earlier: bool,
    ) -> (Open, Time) {
        let call = self.calls.insert(Call {
            waiter,
            ..Call::new(self.program, &opening, candidate, rank, opening.start, &mut None)
        });
        self.stations.note_draw(call, opening.draw);
        let when = Class::Arrival.at(opening.start, rank);
        let next = !earlier && self.is_next(when);
        let ends_by = if next { self.enter(call.index(), opening.start) } else { None };
        if ends_by.is_none() {
            self.calendar.push(when, Event::Entry(call).pack());
        }
        (Open::Single(call), ends_by.unwrap_or(Time::NEVER))
    }

    #[inline(always)]
    pub fn enter_single(&mut self, handle: Handle, now: Time) -> Option<Closed> {
        if !self.calls.holds(handle) || self.enter(handle.index(), now).is_some() {
            return None;
        }
        let waiter = self.calls[handle.index()].waiter;
        self.reject(handle.index());
        let reply = Err((now, Outcome::Rejected));
        Some(Closed { waiter, start: now, due: Time::NEVER, reply, site: NONE })
    }

    /// Returns a time by which the call will have ended; nothing, with nothing changed, if the waiting
    /// room is full.
    #[inline(always)]
    pub fn enter(&mut self, index: u32, now: Time) -> Option<Time> {
        let Call { pool, response, .. } = self.calls[index];
        let Some(pool) = self.pools.get_mut(pool as usize) else {
            self.start(index, now);
            return Some(now + response.time());
        };
        if pool.managed {
            return self.enter_station(index, now).then_some(Time::NEVER);
        }
        let (entry, clear_by) =
            (pool.enter(index, &mut self.calls), pool.clear_by.max(now) + response.time());
        if let Entry::Rejected = entry {
            return None;
        }
        pool.clear_by = clear_by;
        match entry {
            Entry::Starts => self.start(index, now),
            _ => self.calls[index].started = Time::NEVER,
        }
        Some(clear_by)
    }

    fn reject(&mut self, index: u32) {
        self.counters.at(self.calls[index].site, self.calls[index].phase).reject();
        self.calls.remove(index);
    }

    /// Starts all the calls of a visit that are due.
    #[inline(always)]
    pub fn launch(&mut self, handle: Handle, now: Time) -> Option<Closed> {
        if !self.visits.holds(handle) {
            return None;
        } else if self.visits[handle.index()].ruled {
            return self.launch_ruled(handle, now);
        }
        self.launch_due(handle, now);
        self.give_up_if_hopeless(handle, now)
    }

    /// A hedge needs no timer if a reply is sure to come before it.
    #[inline(always)]
    fn launch_due(&mut self, handle: Handle, now: Time) {
        let mut replies_by = Time::NEVER;
        loop {
            let visit = &self.visits[handle.index()];
            let Some(attempt) = visit.schedule.attempts().get(visit.launched as usize) else {
                return;
            };
            let due = visit.opening.start + attempt.offset;
            if due > now {
                if due < replies_by || replies_by == Time::NEVER {
                    self.calendar
                        .push(Class::Arrival.at(due, visit.rank), Event::Launch(handle).pack());
                    self.sweep();
                }
                return;
            }
            let repeat = visit.schedule.repeat(visit.launched as usize);
            replies_by = replies_by.min(self.call(handle, attempt, repeat, now));
        }
    }

    /// Makes one call of a visit. Returns a time by which it is sure to have replied, within its
    /// time-out; else `NEVER`.
    #[inline(always)]
    pub fn call(&mut self, handle: Handle, attempt: &Attempt, repeat: u32, now: Time) -> Time {
        let visit = &mut self.visits[handle.index()];
        let (number, limit) = (visit.launched, now + attempt.timeout);
        let rank = visit.rank | Ranks::attempt(number);
        visit.launched += 1;
        let opening = Opening { draw: visit.opening.draw.repeated(repeat), ..visit.opening };
        let candidate = attempt.candidate as u32;
        let call = Call::new(self.program, &opening, candidate, rank, now, &mut visit.trail);
        let ending = if visit.ruled { call.ending } else { Ending::Silence };
        let replies = call.response.replies() && !self.drops_expired;
        let call = self.calls.insert(Call { visit: handle, limit, ending, ..call });
        self.stations.note_draw(call, opening.draw);
        if self.taken_back {
            self.launched[handle.index() as usize].push(call);
        }
        let Some(ends_by) = self.enter(call.index(), now) else {
            self.reject(call.index());
            return Time::NEVER;
        };
        let visit = &mut self.visits[handle.index()];
        (visit.hopes, visit.admitted) = (visit.hopes + 1, true);
        if replies && ends_by <= limit {
            return ends_by;
        } else if limit != Time::NEVER {
            self.calendar
                .push(Class::Timeout.at(limit, rank), Event::Timeout(handle, number).pack());
            self.sweep();
        }
        Time::NEVER
    }

    #[inline(always)]
    fn start(&mut self, index: u32, now: Time) {
        let call = &mut self.calls[index];
        call.started = now;
        if self.drops_expired
            && now > call.due
            && self.program.sites[call.site as usize].job.allowed.is_none()
        {
            // It takes its server for no time, and brings no reply.
            call.response = Response::silence(Time::ZERO);
        }
        let when = Class::Completion.at(now + call.response.time(), call.rank);
        self.calendar.push(when, Event::Completion(self.calls.handle(index)).pack());
    }

    /// Ends a call's work. Its reply wins, or is surplus.
    #[inline(always)]
    pub fn complete(&mut self, handle: Handle, now: Time) -> Option<Closed> {
        if !self.calls.holds(handle) {
            return None;
        }
        let Call {
            visit, waiter, site, response, entered, limit, due, phase, ending, rank, ..
        } = self.calls[handle.index()];
        self.retire(handle.index(), now);
        if waiter.instance != NONE {
            self.counters.at(site, phase).win_if(response.replies(), now - entered);
            let reply = if response.replies() { Ok(now) } else { Err((now, Outcome::Failed)) };
            return Some(Closed { waiter, start: entered, due, reply, site });
        }
        let wanted = self.visits.holds(visit) && now <= limit;
        if wanted && response.replies() {
            let start = self.visits[visit.index()].opening.start;
            self.counters.at(site, phase).win_if(true, now - start);
            return Some(Closed { site, ..self.close(visit.index(), now, Ok(now)) });
        }
        self.counters.at(site, phase).surplus(response.replies());
        if wanted && ending == Ending::Refusal {
            return Some(self.close(visit.index(), now, Err((now, Outcome::Failed))));
        } else if wanted && ending == Ending::Error {
            // Its time-out is void.
            let own = &mut self.visits[visit.index()];
            own.hopes -= 1;
            self.clients.void(visit.index(), rank);
            return self.go_on(visit, true, true, now);
        }
        // A caller with a time-out cannot know that the work has ended in silence, and waits on.
        if !wanted || limit != Time::NEVER {
            return None;
        }
        self.lose_hope(visit, false, now)
    }

    /// One call can no longer bring a reply, which its caller may be `told`.
    #[inline(always)]
    fn lose_hope(&mut self, visit: Handle, told: bool, now: Time) -> Option<Closed> {
        let own = &mut self.visits[visit.index()];
        own.hopes -= 1;
        if own.ruled {
            self.go_on(visit, false, told, now)
        } else {
            self.give_up_if_hopeless(visit, now)
        }
    }

    pub fn time_out(&mut self, visit: Handle, attempt: u32, now: Time) -> Option<Closed> {
        if !self.visits.holds(visit)
            || self.visits[visit.index()].ruled && self.clients.is_void(visit.index(), attempt)
        {
            return None;
        }
        if self.program.policy.losers != Losers::Run {
            let call = self.launched[visit.index() as usize][attempt as usize];
            self.abandon(&[call], now);
        }
        self.lose_hope(visit, true, now)
    }

    #[inline(always)]
    fn give_up_if_hopeless(&mut self, handle: Handle, now: Time) -> Option<Closed> {
        let visit = &self.visits[handle.index()];
        if visit.hopes > 0 || (visit.launched as usize) < visit.schedule.attempts().len() {
            return None;
        }
        Some(self.give_up(handle.index(), now))
    }

    pub fn give_up(&mut self, index: u32, now: Time) -> Closed {
        let visit = &self.visits[index];
        let rejected = visit.launched > 0 && !visit.admitted;
        let outcome = if rejected { Outcome::Rejected } else { Outcome::Failed };
        self.close(index, now, Err((now, outcome)))
    }

    #[inline(always)]
    pub fn close(&mut self, index: u32, now: Time, reply: Reply) -> Closed {
        if self.taken_back {
            let mut calls = std::mem::take(&mut self.launched[index as usize]);
            if self.program.policy.losers != Losers::Run
                && calls.iter().any(|&call| self.calls.holds(call))
            {
                self.abandon(&calls, now);
            }
            calls.clear();
            self.launched[index as usize] = calls;
        }
        let visit = &self.visits[index];
        let closed = Closed {
            waiter: visit.waiter,
            start: visit.opening.start,
            due: visit.opening.due,
            reply,
            site: NONE,
        };
        self.visits.remove(index);
        closed
    }

    /// Counts a call that leaves, finished or not, and hands its server on.
    #[inline(always)]
    pub fn retire(&mut self, index: u32, now: Time) {
        let Call { site, pool, entered, started, phase, .. } = self.calls[index];
        if started == AT_STATION {
            return self.leave_station(index, now);
        }
        self.counters.at(site, phase).served([entered, started.min(now), now]);
        self.discount_stalls(index, started.min(now), now);
        if let Some(pool) = self.pools.get_mut(pool as usize) {
            pool.last_end = now;
            if started == Time::NEVER {
                pool.withdraw(index, &mut self.calls);
            } else if let Some(next) = pool.release(&mut self.calls) {
                self.start(next, now);
            }
        }
        self.calls.remove(index);
    }

    /// A stalled server is not busy. The call has just been counted, as working from `started` to `now`.
    #[inline(always)]
    pub fn discount_stalls(&mut self, index: u32, started: Time, now: Time) {
        if self.disrupted {
            let Call { site, phase, .. } = self.calls[index];
            let stalls = self.program.sites[site as usize].stalls();
            let stalled = |begin, end| stalls.stopped(begin, end);
            self.counters.at(site, phase).take_back_stall(started, now, stalled);
        }
    }

    #[inline]
    pub fn sweep(&mut self) {
        self.calendar.sweep(|event| match event.unpack() {
            Event::Completion(call) | Event::Entry(call) => self.calls.holds(call),
            Event::Timeout(visit, _) | Event::Launch(visit) => self.visits.holds(visit),
            Event::Deadline(slot, time) => self.guards[slot as usize].timer == time,
            Event::Job(station, job, bits) => self.stations.is_timer(station, job, bits),
            Event::Turn(_) | Event::Arrival(_) | Event::Tick(_) | Event::Census => true,
        });
    }
}
