//! Visits whose calls never wait, worked out at once without the calendar.

use super::call::Reply;
use super::counters::{Counters, Phase};
use super::instance::Outcome;
use super::player::Trail;
use super::program::{NONE, Program};
use super::sampler::Draw;
use crate::engine::Time;
use crate::model::{Losers, Response};
use crate::policy::Schedule;
use std::hint::select_unpredictable;

/// One visit. Its other times count from its start.
#[derive(Clone, Copy)]
pub(super) struct Racer {
    draw: Draw,
    start: Time,
    reply: Time,
    /// When the last of its calls can no longer bring a reply.
    hopeless: Time,
    winner: u32,
}

impl Racer {
    #[inline(always)]
    pub fn new(draw: Draw, start: Time) -> Racer {
        Racer { draw, start, reply: Time::NEVER, hopeless: Time::ZERO, winner: NONE }
    }

    #[inline(always)]
    pub fn reply(&self) -> Reply {
        let start = self.start;
        if self.winner == NONE {
            Err((start + self.hopeless, Outcome::Failed))
        } else {
            Ok(start + self.reply)
        }
    }
}

/// Works out any number of visits that share a schedule, one attempt at a time. Which call wins is
/// random, so the loops are written without branches on it.
#[derive(Default)]
pub(super) struct Race {
    /// The visits that have no reply yet.
    waiting: Vec<usize>,
    /// The calls made, with their visits, and where each attempt's calls end.
    calls: Vec<(usize, Response)>,
    ends: Vec<usize>,
    /// By visit, once a call replays a log.
    trails: Vec<Option<Trail>>,
}

impl Race {
    /// `site` is that of the activity's first service.
    #[inline(never)]
    pub fn run(
        &mut self,
        program: &Program,
        (site, phase): (u32, Phase),
        schedule: &Schedule,
        racers: &mut [Racer],
        counters: &mut Counters,
    ) {
        let Race { waiting, calls, ends, trails } = self;
        trails.clear();
        waiting.clear();
        waiting.extend(0..racers.len());
        calls.clear();
        ends.clear();
        let (attempts, mut offset) = (schedule.attempts(), Time::ZERO);
        for (number, &attempt) in (0..).zip(attempts) {
            if std::mem::replace(&mut offset, attempt.offset) != attempt.offset {
                let mut kept = 0;
                for index in 0..waiting.len() {
                    let visit = waiting[index];
                    waiting[kept] = visit;
                    kept += usize::from(racers[visit].reply > offset);
                }
                waiting.truncate(kept);
                if kept == 0 {
                    break;
                }
            }
            let site = &program.sites[site as usize + attempt.candidate];
            let (from, repeat) = (calls.len(), schedule.repeat(number as usize));
            let call = |visit: usize, trail: &mut Option<Trail>| {
                let Racer { draw, start, .. } = racers[visit];
                (visit, site.respond_after(draw.repeated(repeat), start + offset, trail).0)
            };
            if site.replays_a_log() {
                trails.resize(racers.len(), None);
                calls.extend(waiting.iter().map(|&visit| call(visit, &mut trails[visit])));
            } else {
                calls.extend(waiting.iter().map(|&visit| call(visit, &mut None)));
            }
            for &(visit, response) in &calls[from..] {
                let racer = &mut racers[visit];
                let end = offset + response.time();
                let wins =
                    response.replies() & (response.time() <= attempt.timeout) & (end < racer.reply);
                (racer.reply, racer.winner) =
                    select_unpredictable(wins, (end, number), (racer.reply, racer.winner));
                racer.hopeless = racer.hopeless.max(if attempt.timeout == Time::NEVER {
                    end
                } else {
                    offset + attempt.timeout
                });
            }
            ends.push(calls.len());
        }

        let (aborts, mut from) = (program.policy.losers == Losers::Abort, 0);
        for ((number, attempt), &end) in (0..).zip(attempts).zip(&*ends) {
            let counters = counters.at(site + attempt.candidate as u32, phase);
            let mut sums = *counters;
            for &(visit, response) in &calls[std::mem::replace(&mut from, end)..end] {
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
        }
    }
}
