//! Puts the calls of a file in order of time, and settles what the file leaves open: whether its stamps
//! are starts or ends, and whether its callers differ.
//!
//! Where two readings are possible, both are tried, and that under which a second call helps least is kept.

use super::clustering::{Thresholds, errors_cluster};
use super::stamps::Stamped;
use super::{closed_loop, lulls};
use crate::engine::{Key, Time, below};
use crate::model::{CallLog, Chronology, LogClock, LoggedCall};
use indexmap::IndexSet;
use rand::seq::SliceRandom;

/// The tolerance for two calls of one thread to count as overlapping, besides the clock's tick.
const JITTER: Time = Time::from_millis(2);

/// A clock is coarse if its tick is longer than this, and than a usual call.
const COARSE: Time = Time::from_millis(50);

/// The calls to one thing, in the order of their rows. Each has its stamp for a start, and its thread
/// for a rank.
pub(super) struct Rows {
    pub calls: Vec<LoggedCall>,
    /// What the stamps are, if they are times.
    pub stamped: Option<Stamped>,
    /// The ways to group them, each with a number for each call: by caller, by what was called, and so on.
    pub groupings: Vec<Vec<u32>>,
    /// Whether the file is an access log, whose traffic is seldom a closed loop.
    pub is_access_log: bool,
}

/// Calls in order of time, with what is known of that.
pub(super) struct Sequence {
    pub calls: Vec<LoggedCall>,
    pub chronology: Chronology,
    pub by_caller: bool,
    /// For a closed loop, the calls as its file has them.
    pub as_recorded: Option<Box<Sequence>>,
}

/// Whether the calls were sorted by their latency, as ab's are, so that their rows say nothing of time.
fn is_sorted_by_latency(calls: &[LoggedCall]) -> bool {
    let times = || calls.iter().map(|call| call.response).filter(|response| response.replies());
    calls.len() >= 20 && (times().is_sorted() || times().rev().is_sorted())
}

impl Rows {
    /// Leaves only their order, so that each call is drawn on its own.
    pub fn untie(&mut self) {
        self.stamped = None;
        self.groupings.clear();
    }

    /// Gives one caller to the calls that are alike in each grouping whose groups differ. Returns whether
    /// there is any such.
    fn group(&mut self, thresholds: &Thresholds) -> bool {
        self.groupings.retain(|groups| thresholds.groups_differ(&self.calls, groups));
        for groups in &self.groupings {
            let mut callers = IndexSet::<_, rustc_hash::FxBuildHasher>::default();
            for (call, &group) in self.calls.iter_mut().zip(groups) {
                // A lone grouping keeps its numbers, which all labels of the file share.
                call.caller = match self.groupings.len() {
                    1 => group,
                    _ => callers.insert_full((call.caller, group)).0 as u32,
                };
            }
        }
        !self.groupings.is_empty()
    }

    pub fn arrange(mut self) -> Sequence {
        let thresholds = Thresholds::of(&self.calls);
        let mut by_caller = self.group(&thresholds);
        let has_order = !is_sorted_by_latency(&self.calls);
        if !has_order {
            self.calls.shuffle(&mut Key::new(0).named("rows").stream());
        }
        let stamps = || self.calls.iter().map(|call| call.start);
        let span = stamps().max().unwrap_or_default() - stamps().min().unwrap_or_default();
        // Stamps that span hardly more than a slow call show no bursts, and are likelier some other duration.
        let Some(stamped) = self.stamped.filter(|_| span > thresholds.slow() * 10) else {
            if self.stamped.is_none() {
                self.calls.sort_by_key(|call| call.start);
            }
            let has_order = has_order || self.stamped.is_none() && span > Time::ZERO;
            return Sequence {
                by_caller,
                as_recorded: None,
                chronology: if has_order { Chronology::Order } else { Chronology::Unknown },
                calls: self.calls,
            };
        };
        self.calls.sort_by_key(|call| call.start);
        let tick = spread_ties(&mut self.calls, stamped);
        let stamped = match stamped {
            Stamped::Either => stamped_by_threads(&self.calls, tick + JITTER),
            known => known,
        };
        let (mut calls, mut stamps_are_ends) = (self.calls, false);
        // Of the calls that began before the first end, a file has only the slow ones. That is no burst.
        let mut early = 0;
        if stamped != Stamped::Start {
            let from_ends = from_ends(&calls);
            let before = from_ends.partition_point(|call| call.start < calls[0].start);
            if stamped == Stamped::End
                || thresholds.clustering(&from_ends[before..]) > thresholds.clustering(&calls)
            {
                (calls, stamps_are_ends, early) = (from_ends, true, before);
            }
        }
        make_distinct(&mut calls);
        let mut clock = LogClock {
            resolution: tick.max(usual_gap(&calls)),
            stamps_are_ends,
            opened: false,
            is_partial: false,
            errors_cluster: errors_cluster(&calls),
        };
        let usual = thresholds.0[0].time();
        let opened = if tick > usual.max(COARSE) {
            lulls::fill(&calls, tick, usual)
        } else {
            closed_loop::open(&calls, early, &thresholds, self.is_access_log)
        };
        if by_caller {
            let mut grouped = calls.clone();
            grouped.sort_by_key(|call| call.caller);
            let own_gap = usual_gap(&grouped);
            // Where each caller has few calls, a repeat cannot follow both its caller and its time.
            by_caller = own_gap <= thresholds.slow().scaled(0.1)
                || thresholds.clustering_by_caller(&grouped) >= thresholds.clustering(&calls);
            clock.is_partial = !by_caller;
            if by_caller {
                clock.resolution = clock.resolution.max(own_gap);
            }
        }
        let recorded =
            Sequence { calls, chronology: Chronology::Clock(clock), by_caller, as_recorded: None };
        let Some(calls) = opened else { return recorded };
        let chronology = Chronology::Clock(LogClock { opened: true, ..clock });
        Sequence { calls, chronology, by_caller, as_recorded: Some(Box::new(recorded)) }
    }
}

impl Sequence {
    /// The log, of which the later half is held out if it is to be `split`.
    pub fn into_log(mut self, split: bool) -> CallLog {
        let earlier = self.calls.len().div_ceil(2);
        for (rank, call) in self.calls.iter_mut().enumerate() {
            call.rank = rank as u32;
            call.held_out = split && rank >= earlier;
            if !self.by_caller {
                call.caller = 0;
            }
        }
        if self.by_caller {
            self.calls.sort_by_key(|call| call.caller);
        }
        CallLog::new(self.calls, self.chronology, self.by_caller)
    }
}

/// Spreads sorted calls that share a stamp evenly over the clock's tick, and returns that tick. Rows
/// are written as calls end, so their order would put the slow last among those that began together.
fn spread_ties(calls: &mut [LoggedCall], stamped: Stamped) -> Time {
    let (mut tick, mut stream) = (0, Key::new(0).named("ties").stream());
    for pair in calls.windows(2) {
        let mut gap = (pair[1].start - pair[0].start).0;
        while gap > 0 {
            (tick, gap) = (gap, tick % gap);
        }
    }
    for tied in calls.chunk_by_mut(|a, b| a.start == b.start) {
        if stamped != Stamped::End {
            tied.shuffle(&mut stream);
        }
        let step = Time(tick / tied.len() as u64);
        for (place, call) in tied.iter_mut().enumerate() {
            call.start = call.start + step * place as u64;
        }
    }
    Time(tick)
}

/// A thread makes one call at a time, so a reading under which its calls overlap is wrong.
fn stamped_by_threads(calls: &[LoggedCall], tolerance: Time) -> Stamped {
    let threads = calls.iter().map(|call| call.rank as usize).max().unwrap_or(0) + 1;
    let mut latest: Vec<Option<&LoggedCall>> = vec![None; threads];
    let (mut as_starts, mut as_ends) = (0, 0);
    for call in calls {
        if let Some(before) = latest[call.rank as usize].replace(call) {
            let room = call.start - before.start + tolerance;
            as_starts += usize::from(before.response.time() > room);
            as_ends += usize::from(call.response.time() > room);
        }
    }
    match (as_starts, as_ends) {
        (0, 10..) => Stamped::Start,
        (10.., 0) => Stamped::End,
        _ => Stamped::Either,
    }
}

/// The calls in order of their starts, if their stamps are ends. Chance settles ties, within a microsecond.
fn from_ends(calls: &[LoggedCall]) -> Vec<LoggedCall> {
    let mut stream = Key::new(0).named("starts").stream();
    let began = |call: &LoggedCall| {
        let start = call.start - call.response.time() + Time(below(1_000, &mut stream) as u64);
        LoggedCall { start, ..*call }
    };
    let mut calls: Vec<LoggedCall> = calls.iter().map(began).collect();
    calls.sort_by_key(|call| call.start);
    calls
}

/// Moves sorted calls by nanoseconds, so that no two start together.
fn make_distinct(calls: &mut [LoggedCall]) {
    let mut free = Time::ZERO;
    for call in calls {
        call.start = call.start.max(free);
        free = call.start + Time(1);
    }
}

/// The median gap between neighbours whose starts rise; for ever if there are none.
fn usual_gap(calls: &[LoggedCall]) -> Time {
    let pairs = calls.windows(2).step_by(calls.len() / 20_000 + 1);
    let mut gaps: Vec<Time> = pairs
        .map(|pair| {
            if pair[0].start < pair[1].start { pair[1].start - pair[0].start } else { Time::NEVER }
        })
        .collect();
    gaps.sort_unstable();
    gaps.get(gaps.len() / 2).copied().unwrap_or(Time::NEVER)
}
