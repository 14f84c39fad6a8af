//! Visits that are worked out at once, without the calendar.

use super::calls::{Opening, Reply};
use super::instance::Outcome;
use super::program::Program;
use super::tally::{Counters, SiteCounters};
use crate::engine::Time;
use crate::model::{Losers, Response};
use crate::policy::Schedule;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// When the servers of a FIFO pool come free.
pub(super) struct Servers {
    count: u32,
    /// The server that was last used.
    next: Time,
    /// The other servers that have been used.
    others: BinaryHeap<Reverse<Time>>,
}

impl Servers {
    /// Returns when a call that enters at `now` starts.
    #[inline(always)]
    fn serve(&mut self, now: Time, work: Time) -> Time {
        if self.count > 1 {
            self.next = soonest(&mut self.others, self.count, self.next, now);
        }
        let start = now.max(self.next);
        self.next = start + work;
        start
    }
}

/// Puts the server that was last used back among the `others`, and takes out the soonest free.
#[inline(never)]
fn soonest(others: &mut BinaryHeap<Reverse<Time>>, count: u32, last: Time, now: Time) -> Time {
    let mut soonest = last;
    if let Some(mut other) = others.peek_mut()
        && other.0 < last
    {
        soonest = std::mem::replace(&mut other.0, last);
    }
    if soonest > now && others.len() + 1 < count as usize {
        others.push(Reverse(soonest));
        return Time::ZERO;
    }
    soonest
}

/// A visit that is one call. It waits its turn if there are `servers`.
#[inline(always)]
pub(super) fn single(
    now: Time,
    response: Response,
    servers: Option<&mut Servers>,
    counters: &mut SiteCounters,
) -> Reply {
    let start = servers.map_or(now, |servers| servers.serve(now, response.time()));
    let end = start + response.time();
    counters.served([now, start, end]);
    if !response.replies() {
        return Err((end, Outcome::Failed));
    }
    counters.win(Time(end.0 - now.0));
    Ok(end)
}

pub(super) struct Direct<'a> {
    program: &'a Program<'a>,
    pub pools: Vec<Servers>,
    responses: Vec<Response>,
}

impl<'a> Direct<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let idle = |count| Servers { count, next: Time::ZERO, others: BinaryHeap::new() };
        let pools = program.model.pools.iter().map(|pool| idle(pool.servers)).collect();
        Direct { program, pools, responses: Vec::new() }
    }

    /// A visit whose calls never wait. Times within it count from its start.
    #[inline(never)]
    pub fn race(&mut self, visit: Opening, schedule: &Schedule, counters: &mut Counters) -> Reply {
        let attempts = schedule.attempts();
        let (mut reply, mut winner, mut hopeless) = (Time::NEVER, usize::MAX, Time::ZERO);
        let mut last_offset = Time::NEVER;
        self.responses.clear();
        for (index, attempt) in attempts.iter().enumerate() {
            if reply <= attempt.offset && attempt.offset != last_offset {
                break;
            }
            last_offset = attempt.offset;
            let response =
                self.program.sites[visit.site as usize + attempt.candidate].respond(visit.draw);
            self.responses.push(response);
            let end = attempt.offset + response.time();
            let wins = response.replies() & (response.time() <= attempt.timeout) & (end < reply);
            (reply, winner) = std::hint::select_unpredictable(wins, (end, index), (reply, winner));
            let limited = attempt.timeout != Time::NEVER;
            hopeless = hopeless.max(if limited { attempt.offset + attempt.timeout } else { end });
        }
        let aborts = self.program.policy.losers == Losers::Abort;
        for (index, (attempt, response)) in attempts.iter().zip(&self.responses).enumerate() {
            let allowed =
                if aborts { attempt.timeout.min(reply - attempt.offset) } else { Time::NEVER };
            let counters = counters.at(visit.site + attempt.candidate as u32, visit.phase);
            counters.work(response.time().min(allowed));
            counters.surplus((index != winner) & response.replies() & (response.time() <= allowed));
        }
        let Some(winner) = attempts.get(winner) else {
            return Err((visit.start + hopeless, Outcome::Failed));
        };
        counters.at(visit.site + winner.candidate as u32, visit.phase).win(reply);
        Ok(visit.start + reply)
    }
}
