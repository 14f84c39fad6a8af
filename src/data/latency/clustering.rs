//! How far the slow calls of a file go together, in time or by caller.

use crate::engine::Time;
use crate::model::{Ending, LoggedCall, Response};

/// The shares of the calls that are not slow, for each sense of the word. No deadline is known here.
const SHARES: [f64; 6] = [0.5, 0.9, 0.97, 0.99, 0.997, 0.999];
/// The standard errors by which a count must exceed chance.
pub(super) const BEYOND_CHANCE: f64 = 4.0;

/// Whether errors follow each other more often than chance would have it, in calls that are in order of time.
pub(super) fn errors_cluster(calls: &[LoggedCall]) -> bool {
    let errs = |call: &LoggedCall| call.ending == Ending::Error;
    let errors = calls.iter().filter(|call| errs(call)).count() as f64;
    let pairs = calls.windows(2).filter(|pair| pair.iter().all(errs)).count() as f64;
    let by_chance = errors * errors / calls.len() as f64;
    pairs > by_chance + 2.0 + BEYOND_CHANCE * by_chance.sqrt()
}

/// For each of the shares, the slowest reply that is not slow.
pub(super) struct Thresholds(pub [Response; SHARES.len()]);

impl Thresholds {
    pub fn of(calls: &[LoggedCall]) -> Thresholds {
        let sample = calls.iter().step_by(calls.len() / 100_000 + 1);
        let mut sorted: Vec<Response> = sample.map(|call| call.response).collect();
        sorted.sort_unstable();
        let replies = &sorted[..sorted.partition_point(|response| response.replies())];
        Thresholds(SHARES.map(|share| {
            let at = replies.get((share * sorted.len() as f64) as usize).or(replies.last());
            at.copied().unwrap_or(Response::reply(Time::ZERO))
        }))
    }

    /// The time within which 99% of the calls have a reply, or all that ever do.
    pub fn slow(&self) -> Time {
        self.0[3].time()
    }

    /// How often a hedge fails to save a slow call, summed over the senses of slow. The hedge leaves
    /// half-way to the threshold, and takes the nearest later record.
    pub fn clustering(&self, calls: &[LoggedCall]) -> f64 {
        self.unsaved(calls, false)
    }

    /// The same if it stays with its caller, of calls that are grouped by caller.
    pub fn clustering_by_caller(&self, calls: &[LoggedCall]) -> f64 {
        self.unsaved(calls, true)
    }

    fn unsaved(&self, calls: &[LoggedCall], by_caller: bool) -> f64 {
        let share = |threshold: &Response| {
            let delay = threshold.time().scaled(0.5);
            let slow: Vec<usize> =
                (0..calls.len()).filter(|&place| calls[place].response > *threshold).collect();
            let is_unsaved = |place: &&usize| {
                let (own, later) = (&calls[**place], &calls[**place + 1..]);
                let is_own = |call: &LoggedCall| !by_caller || call.caller == own.caller;
                let early =
                    later.partition_point(|call| is_own(call) && call.start < own.start + delay);
                let around = &later[early.saturating_sub(1)..later.len().min(early + 1)];
                let hedge = around.iter().filter(|call| is_own(call));
                let hedge = hedge.min_by_key(|call| call.start.0.abs_diff((own.start + delay).0));
                hedge.is_none_or(|hedge| hedge.response > Response::reply(delay))
            };
            let probes = slow.iter().step_by(slow.len() / 5_000 + 1);
            probes.clone().filter(is_unsaved).count() as f64 / (probes.len() + 1) as f64
        };
        self.0[1..].iter().map(share).sum()
    }

    /// Whether some of the `groups` of the calls, such as callers, have more slow ones than chance would give.
    pub fn groups_differ(&self, calls: &[LoggedCall], groups: &[u32]) -> bool {
        let count = groups.iter().max().map_or(0, |&last| last as usize + 1);
        if count <= 1 {
            return false;
        }
        let counts = |above: Option<Response>| {
            let mut counts = vec![0.0; count];
            for (_, &group) in
                calls.iter().zip(groups).filter(|(call, _)| Some(call.response) > above)
            {
                counts[group as usize] += 1.0;
            }
            counts
        };
        let (all, total) = (counts(None), calls.len() as f64);
        self.0.iter().any(|&threshold| {
            let slow = counts(Some(threshold));
            let share = slow.iter().sum::<f64>() / total;
            // The pairs of one group's calls that are both above the share, less those that are both below.
            let (mut excess, mut pairs) = (0.0, 0.0);
            for (slow, all) in slow.iter().zip(&all) {
                let own = slow - all * share;
                excess +=
                    (own * own - slow * (1.0 - share).powi(2) - (all - slow) * share * share) / 2.0;
                pairs += all * (all - 1.0) / 2.0;
            }
            // Its tail is long where groups or slow pairs are few.
            excess > 2.0 + 1.5 * BEYOND_CHANCE * share * (1.0 - share) * f64::sqrt(pairs)
        })
    }
}
