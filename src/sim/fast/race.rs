//! Visits whose calls never wait, worked out at once without the calendar.

use crate::engine::Time;
use crate::model::{Losers, Response};
use crate::policy::{Attempt, Schedule};
use crate::sim::compile::program::{Program, Site, Step};
use crate::sim::draw::player::Trail;
use crate::sim::draw::sampler::Draw;
use crate::sim::event::NONE;
use crate::sim::instance::{Phase, VisitEnd, failed};
use crate::sim::observe::counters::Counters;
use std::hint::select_unpredictable;

/// One visit. Its other times count from its start.
#[derive(Clone, Copy)]
pub struct Racer {
    draw: Draw,
    start: Time,
    reply: Time,
    /// When the last of its calls can no longer bring a reply.
    last_chance: Time,
    winner: u32,
}

impl Racer {
    #[inline(always)]
    pub fn new(draw: Draw, start: Time) -> Racer {
        Racer { draw, start, reply: Time::NEVER, last_chance: Time::ZERO, winner: NONE }
    }

    #[inline(always)]
    pub fn end(&self) -> VisitEnd {
        if self.winner == NONE {
            failed(self.start + self.last_chance)
        } else {
            Ok(self.start + self.reply)
        }
    }

    /// Takes the `response` to the attempt with this `number`.
    #[inline(always)]
    fn take(&mut self, number: u32, attempt: Attempt, response: Response) {
        let end = attempt.offset + response.time();
        let wins = response.replies() & (response.time() <= attempt.timeout) & (end < self.reply);
        (self.reply, self.winner) =
            select_unpredictable(wins, (end, number), (self.reply, self.winner));
        let has_timeout = attempt.timeout != Time::NEVER;
        let given_up = if has_timeout { attempt.offset + attempt.timeout } else { end };
        self.last_chance = self.last_chance.max(given_up);
    }
}

/// Works out any number of visits that share a schedule, one attempt at a time. Which call wins is
/// random, so the loops are written without branches on it.
#[derive(Default)]
pub struct Race {
    /// The visits that have no reply yet.
    waiting: Vec<usize>,
    /// The calls made, with their visits, and where each attempt's calls end.
    calls: Vec<(usize, Response)>,
    ends: Vec<usize>,
    /// By visit, once a call replays a log.
    trails: Vec<Option<Trail>>,
}

impl Race {
    /// Takes `racers`, which are visits to `step` in one `phase`, to their ends.
    #[inline(never)]
    pub fn run(
        &mut self,
        program: &Program,
        step: &Step,
        phase: Phase,
        schedule: &Schedule,
        racers: &mut [Racer],
        counters: &mut Counters,
    ) {
        self.trails.clear();
        self.calls.clear();
        self.ends.clear();
        self.waiting.clear();
        self.waiting.extend(0..racers.len());
        let mut offset = Time::ZERO;
        for (number, &attempt) in schedule.attempts().iter().enumerate() {
            if attempt.offset != offset {
                offset = attempt.offset;
                self.keep_waiting_at(offset, racers);
                if self.waiting.is_empty() {
                    break;
                }
            }
            let first_call = self.calls.len();
            let site = &program.sites[step.site as usize + attempt.candidate];
            self.call(site, offset, schedule.earlier_calls(number), racers);
            for &(visit, response) in &self.calls[first_call..] {
                racers[visit].take(number as u32, attempt, response);
            }
            self.ends.push(self.calls.len());
        }
        let aborts = program.policy.losers == Losers::Abort;
        let mut first_call = 0;
        for ((number, attempt), &end) in (0..).zip(schedule.attempts()).zip(&self.ends) {
            let counters = counters.at(step.site + attempt.candidate as u32, phase);
            // A copy lets the sums stay in registers.
            let mut sums = *counters;
            for &(visit, response) in &self.calls[first_call..end] {
                let Racer { reply, winner, .. } = racers[visit];
                let allowed =
                    if aborts { attempt.timeout.min(reply - attempt.offset) } else { Time::NEVER };
                sums.work(response.time().min(allowed));
                sums.surplus(
                    (number != winner) & response.replies() & (response.time() <= allowed),
                );
                sums.win_if(number == winner, reply);
            }
            *counters = sums;
            first_call = end;
        }
    }

    /// Keeps the visits that have no reply by `offset`.
    #[inline(always)]
    fn keep_waiting_at(&mut self, offset: Time, racers: &[Racer]) {
        let waiting = &mut self.waiting[..];
        let mut kept = 0;
        for index in 0..waiting.len() {
            let visit = waiting[index];
            waiting[kept] = visit;
            kept += usize::from(racers[visit].reply > offset);
        }
        self.waiting.truncate(kept);
    }

    /// Draws a call to `site` for each visit that waits, after so many `earlier` ones to it.
    #[inline(always)]
    fn call(&mut self, site: &Site, offset: Time, earlier: u32, racers: &[Racer]) {
        let Race { waiting, calls, trails, .. } = self;
        let call = |visit: usize, trail: &mut Option<Trail>| {
            let Racer { draw, start, .. } = racers[visit];
            (visit, site.responder.respond_after(draw.repeated(earlier), start + offset, trail).0)
        };
        if site.responder.replays_a_log() {
            trails.resize(racers.len(), None);
            calls.extend(waiting.iter().map(|&visit| call(visit, &mut trails[visit])));
        } else {
            calls.extend(waiting.iter().map(|&visit| call(visit, &mut None)));
        }
    }
}
