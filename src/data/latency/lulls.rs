//! Closed loops under a coarse clock, such as the whole seconds of k6's CSV. The gaps between calls are
//! lost there, but a stall still shows as ticks with too few calls, some of which are very slow.

use super::clustering::BEYOND_CHANCE;
use crate::engine::Time;
use crate::model::LoggedCall;

/// The ticks on each side that give the usual count, so that a ramp or a night is no lull.
const AROUND: usize = 60;
/// A clock with more ticks than this for each call says nothing by its counts.
const SPARSEST: u64 = 4;

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// `calls`, which are in order of their starts, with those that their lulls left out; `None` if there are none.
pub(super) fn fill(calls: &[LoggedCall], tick: Time, usual: Time) -> Option<Vec<LoggedCall>> {
    let first = calls.first()?.start;
    let ticks = (calls.last()?.start - first).0 / tick.0 + 1;
    if ticks > SPARSEST * calls.len() as u64 {
        return None;
    }
    // Where the calls of each tick begin.
    let edges: Vec<usize> = (0..=ticks)
        .map(|at| calls.partition_point(|call| call.start < first + tick * at))
        .collect();
    let counts: Vec<f64> = edges.windows(2).map(|ends| (ends[1] - ends[0]) as f64).collect();
    let (mut added, mut at) = (Vec::new(), 2);
    // The first and last ticks are cut short.
    while at + 2 < counts.len() {
        let around = &counts[at.saturating_sub(AROUND)..counts.len().min(at + AROUND)];
        let level = median(around.iter().copied());
        let scatter = (1.5 * median(around.iter().map(|count| (count - level).abs()))).max(1.0);
        let is_low = |count: &&f64| **count < level - BEYOND_CHANCE * scatter;
        let low = counts[at..counts.len() - 2].iter().take_while(is_low).count();
        // Starts that are worked out from coarse ends can stray into the next tick.
        let (from, to) = (at - 1, at + low + 1);
        let lacking: f64 = counts[from..to].iter().map(|count| level - count).sum();
        if low > 0 && lacking > BEYOND_CHANCE * scatter * ((to - from) as f64).sqrt() {
            added.extend(left_out(&calls[edges[from]..edges[to]], lacking, usual));
        }
        at += low + 1;
    }
    if added.is_empty() {
        return None;
    }
    added.extend_from_slice(calls);
    added.sort_by_key(|call| call.start);
    Some(added)
}

/// The `lacking` calls of a lull, as copies of those that it has, each by how far it overran the `usual`
/// time. There are none unless threads were kept by those calls, and not merely idle.
fn left_out(calls: &[LoggedCall], lacking: f64, usual: Time) -> Vec<LoggedCall> {
    let overrun = |call: &LoggedCall| (call.response.time() - usual * 2).secs();
    let total: f64 = calls.iter().map(overrun).sum();
    if total <= 0.5 * lacking * usual.secs() {
        return Vec::new();
    }
    let (mut copies, mut owed) = (Vec::new(), 0.5);
    for call in calls {
        owed += lacking * overrun(call) / total;
        copies.extend(std::iter::repeat_n(LoggedCall { in_backlog: true, ..*call }, owed as usize));
        owed = owed.fract();
    }
    copies
}
