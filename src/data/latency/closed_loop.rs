//! Load tests whose threads wait for each reply. While the server stalls they send nothing, so their
//! records leave out the requests that the stall would have met.

use super::clustering::{BEYOND_CHANCE, Thresholds};
use crate::engine::Time;
use crate::model::{LoggedCall, Response};

/// A time without any call in flight is a break between two tests if it is this many mean gaps long.
const BREAK: f64 = 50.0;
/// The server has stalled if no call begins for this many mean gaps, while one is in flight.
const STALL: u64 = 10;
/// In an access log, a loop is closed only if no call is in flight for at most this share of the time.
const IDLE: f64 = 0.1;

/// The calls that arrivals at even gaps would have made, if `calls`, which are in order of their starts,
/// came from a closed loop that hid slow ones. The `early` ones at its start are no evidence of that.
pub(super) fn open(
    calls: &[LoggedCall],
    early: usize,
    thresholds: &Thresholds,
    is_access_log: bool,
) -> Option<Vec<LoggedCall>> {
    let (gaps, idle) = gaps(calls)?;
    let span: f64 = gaps.iter().map(|gap| gap.0 as f64).sum();
    let mean_gap = span / gaps.len() as f64;
    // In a closed loop, the next call is longer in coming while a slow one is in flight.
    let holds_back = |&threshold: &Response| {
        let slow =
            calls.iter().zip(&gaps).skip(early).filter(|(call, _)| call.response > threshold);
        let (mut count, mut waited) = (0.0, 0.0);
        for (call, &gap) in slow {
            count += 1.0;
            waited += gap.min(call.response.time()).0 as f64 / mean_gap;
        }
        waited > 1.1 * count + BEYOND_CHANCE * (count + 1.0f64).sqrt()
    };
    if is_access_log && idle > IDLE * span || !thresholds.0.iter().any(holds_back) {
        return None;
    }
    let step = Time::from_nanos(mean_gap).max(Time(1));
    let opened = at_even_gaps(calls, &gaps, step);
    // Even arrivals give more weight to quiet times, such as a ramp, and must not flatter the test for that.
    let share = |calls: &[LoggedCall], threshold: Response| {
        calls.iter().filter(|call| call.response > threshold).count() as f64 / calls.len() as f64
    };
    let is_no_better = |&above: &Response| share(&opened, above) >= 0.9 * share(calls, above);
    if thresholds.0.iter().all(is_no_better) {
        return Some(opened);
    }
    // So only the stalls are filled, and the other calls keep the share of the time that is left to them.
    let backlog: Vec<LoggedCall> = opened.iter().copied().filter(|call| call.in_backlog).collect();
    let (left, mut owed) = ((opened.len() - backlog.len()).min(calls.len()), 0);
    let is_kept = |_: &LoggedCall| {
        owed = owed % calls.len() + left;
        owed >= calls.len()
    };
    let mut calls: Vec<LoggedCall> = calls.iter().copied().filter(is_kept).chain(backlog).collect();
    calls.sort_by_key(|call| call.start);
    Some(calls)
}

/// The time from each call's start to the next, and the nanoseconds of that with no call in flight.
/// Breaks count as neither.
fn gaps(calls: &[LoggedCall]) -> Option<(Vec<Time>, f64)> {
    let span = calls.last()?.start - calls.first()?.start;
    let longest = span.scaled(BREAK / calls.len() as f64);
    let (mut busy_until, mut idle) = (Time::ZERO, 0.0);
    let gap = |pair: &[LoggedCall]| {
        busy_until = busy_until.max(pair[0].start + pair[0].response.time());
        let own = pair[1].start - busy_until;
        if own > longest {
            return Time::ZERO;
        }
        idle += own.0 as f64;
        pair[1].start - pair[0].start
    };
    let gaps: Vec<Time> = calls.windows(2).map(gap).collect();
    (gaps.len() > 1).then_some((gaps, idle))
}

/// A request takes as long as the latest call before it. In a stall that is the whole stall: the test has
/// not shown that the server can work off a backlog any faster than it arrives.
fn at_even_gaps(calls: &[LoggedCall], gaps: &[Time], step: Time) -> Vec<LoggedCall> {
    let (mut opened, mut offset) = (Vec::with_capacity(calls.len()), Time(step.0 / 2));
    for (call, &gap) in calls.iter().zip(gaps) {
        let in_backlog = gap.min(call.response.time()) > step * STALL;
        while offset < gap {
            opened.push(LoggedCall { start: call.start + offset, in_backlog, ..*call });
            offset = offset + step;
        }
        offset = offset - gap;
    }
    opened
}
