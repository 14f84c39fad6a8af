//! A visit of one call, worked out at once without the calendar.

use super::call::Reply;
use super::instance::Outcome;
use super::tally::SiteCounters;
use crate::engine::Time;
use crate::model::{Pool, Response};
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
    pub fn new(pool: &Pool) -> Servers {
        Servers { count: pool.servers, next: Time::ZERO, others: BinaryHeap::new() }
    }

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
    counters.win_if(true, Time(end.0 - now.0));
    Ok(end)
}
