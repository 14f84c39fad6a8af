//! A visit of one call, worked out at once without the calendar.

use crate::engine::Time;
use crate::model::{Pool, Removal, Response};
use crate::sim::instance::{VisitEnd, failed};
use crate::sim::observe::counters::SiteCounters;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// When the servers of a FIFO pool come free.
pub struct Servers {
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

    /// When a call that enters at `now` gets its server, which is then `next`.
    #[inline(always)]
    fn start(&mut self, now: Time) -> Time {
        if self.count > 1 {
            self.next = soonest(&mut self.others, self.count, self.next, now);
        }
        now.max(self.next)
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

/// A visit that is one call. It waits its turn if there are `servers`, and may have a deadline, with
/// the moment at which an overdue call is removed.
#[inline(always)]
pub fn one_call(
    now: Time,
    mut response: Response,
    deadline: Option<(Time, Removal)>,
    mut servers: Option<&mut Servers>,
    counters: &mut SiteCounters,
) -> VisitEnd {
    if deadline.is_some_and(|(due, removal)| now >= due && removal == Removal::AtDeadline) {
        return failed(now);
    }
    let start = servers.as_deref_mut().map_or(now, |servers| servers.start(now));
    let mut end = start + response.time();
    match deadline {
        Some((due, Removal::AtDeadline)) if end > due => {
            end = due;
            response = Response::silence(Time::ZERO);
        }
        Some((due, Removal::AtStart)) if start > due => {
            end = start;
            response = Response::silence(Time::ZERO);
        }
        _ => {}
    }
    // A call that is removed while it waits leaves its server as it was.
    let (start, free) =
        if deadline.is_some() { (start.min(end), start.max(end)) } else { (start, end) };
    if let Some(servers) = servers {
        servers.next = free;
    }
    counters.served(now, start, end);
    if !response.replies() {
        return failed(end);
    }
    counters.win_if(true, Time(end.0 - now.0));
    Ok(end)
}
