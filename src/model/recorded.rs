//! Trace records, ready to replay.

use super::{CallLog, Ending};
use crate::engine::Time;
use std::ops::Range;
use std::sync::Arc;

/// How a call went: how long it held its server, and whether it then replied.
///
/// Replies sort by time, ahead of all calls without one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Response(u64);

impl Response {
    const SILENT: u64 = 1 << 63;

    /// A reply after `time`, which is at most [`Time::LIMIT`].
    #[inline]
    pub fn reply(time: Time) -> Response {
        Response(time.0)
    }

    /// No reply, after `time` of work.
    #[inline]
    pub fn silence(time: Time) -> Response {
        Response(time.0 | Response::SILENT)
    }

    /// How long the work takes.
    #[inline]
    pub fn time(self) -> Time {
        Time(self.0 & !Response::SILENT)
    }

    /// Whether a reply follows.
    #[inline]
    pub fn replies(self) -> bool {
        self.0 & Response::SILENT == 0
    }
}

/// What a trace holds for one service.
#[derive(Clone, Debug)]
pub struct Recorded {
    /// The data set, by index in the model.
    pub data: usize,
    /// Under joint sampling, the response in each of the data set's contexts. Otherwise every
    /// record, in rising order.
    pub responses: Arc<[Response]>,
    /// How many of them were measured rather than filled in.
    pub measured: usize,
    /// How many of those are held out, where gaps were filled.
    pub measured_held_out: Option<usize>,
    /// Which of them are kept from planning, if the trace is split. Neither half is empty.
    pub held_out: Option<Arc<[bool]>>,
    /// The same records as measured calls, where their order or their errors matter.
    pub log: Option<Arc<CallLog>>,
    /// The worst way in which a call of the log ends.
    pub worst: Ending,
    /// Where these are a cautious reading, the most hopeful: the bottoms of a histogram's buckets, or a
    /// closed loop as it was recorded.
    pub best_case: Option<Arc<Recorded>>,
}

impl Recorded {
    /// Plain `responses` of data set number `data`, all measured and none held out.
    pub fn new(data: usize, responses: Arc<[Response]>) -> Recorded {
        Recorded {
            data,
            measured: responses.len(),
            measured_held_out: None,
            responses,
            held_out: None,
            log: None,
            worst: Ending::Reply,
            best_case: None,
        }
    }
}

/// Who called, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context {
    /// The caller's number in the trace.
    pub user: u32,
    /// The time slice's number in the trace.
    pub slice: u32,
}

/// The contexts that an instance can draw, sorted by user and slice.
#[derive(Clone, Debug)]
pub struct Contexts {
    list: Vec<Context>,
    same_user: Vec<Range<usize>>,
}

impl Contexts {
    /// Takes contexts that are sorted and distinct.
    pub fn new(list: Vec<Context>) -> Contexts {
        debug_assert!(list.is_sorted());
        let mut same_user = Vec::with_capacity(list.len());
        for group in list.chunk_by(|a, b| a.user == b.user) {
            let range = same_user.len()..same_user.len() + group.len();
            same_user.extend(std::iter::repeat_n(range, group.len()));
        }
        Contexts { list, same_user }
    }

    /// All of them.
    #[inline]
    pub fn list(&self) -> &[Context] {
        &self.list
    }

    /// The contexts that have the same user as `context`, itself included.
    #[inline]
    pub fn of_same_user(&self, context: usize) -> Range<usize> {
        self.same_user[context].clone()
    }

    /// The time slices, in rising order.
    pub fn slices(&self) -> Vec<u32> {
        let mut slices: Vec<u32> = self.list.iter().map(|context| context.slice).collect();
        slices.sort_unstable();
        slices.dedup();
        slices
    }

    /// How many users there are.
    pub fn users(&self) -> usize {
        self.list.chunk_by(|a, b| a.user == b.user).count()
    }
}

/// Which records are kept from planning, and so whom a verdict on a trace covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Holdout {
    /// The same callers, later.
    #[default]
    Later,
    /// New callers.
    Users,
    /// The same callers, with no records kept from planning.
    None,
}

/// A trace, as a model uses it.
#[derive(Clone, Debug, Default)]
pub struct DataSet {
    /// Its name in the scenario, and the key of its draws.
    pub name: String,
    /// The contexts, under joint sampling.
    pub contexts: Option<Arc<Contexts>>,
    /// Whom a verdict covers.
    pub holdout: Holdout,
    /// Whether it is a file of measured latencies.
    pub latencies: bool,
    /// Why it may have failures that count as successes or not at all, and what would settle that.
    pub unread: Option<String>,
    /// Whether the trace says that it was generated rather than measured.
    pub synthetic: bool,
    /// The share of the replayed records that were missing, and were taken from other users.
    pub filled: f64,
    /// The share of the trace's contexts that were left out because they lack a record.
    pub dropped: f64,
}
