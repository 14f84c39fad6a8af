//! The order in which a pool serves, and whom it admits.

use crate::engine::Time;
use crate::model::Sharing;
use std::sync::Arc;

/// What a pool knows of a call. It does not know the true work.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Job {
    /// Calls to one service from one step are of one class.
    pub class: usize,
    /// When it reached the pool.
    pub arrival: Time,
    /// Its deadline on the clock: the activity's if it has one, else the workflow's, else `NEVER`.
    pub due: Time,
    /// The same, as the time that it is allowed.
    pub allowed: Time,
    /// The time that its answer takes to reach the client.
    pub overhead: Time,
    /// The configured estimate of its work.
    pub estimate: Time,
    /// Its workflow's priority.
    pub priority: i64,
    /// The server time that it has had so far.
    pub used: Time,
}

/// Ranks a call when it arrives. The lowest rank is served first, and of equals the earliest.
pub trait Ranking: Send + Sync {
    /// The rank of `job`.
    fn rank(&self, job: &Job) -> u64;
}

impl<F: Fn(&Job) -> u64 + Send + Sync> Ranking for F {
    fn rank(&self, job: &Job) -> u64 {
        self(job)
    }
}

/// A pool, as an admission rule sees it.
pub trait PoolView {
    /// How many servers it has.
    fn servers(&self) -> u32;
    /// How many calls are in it.
    fn present(&self) -> usize;
    /// Each of them in no particular order, with the server that it is bound to, if any.
    fn jobs(&self) -> Vec<(Job, Option<u32>)>;
}

/// Decides which calls a pool takes. Each replication has one of its own.
pub trait Admission {
    /// `None` turns the call away. Otherwise, a number that the call keeps for this rule.
    fn admit(&mut self, job: &Job, pool: &dyn PoolView) -> Option<u64>;

    /// An admitted call leaves, with its number. It has `replied` if it ran to a good end; it may
    /// also have been removed, or turned away by a later rule.
    fn release(&mut self, _job: &Job, _kept: u64, _replied: bool) {}
}

impl<F: FnMut(&Job, &dyn PoolView) -> bool> Admission for F {
    fn admit(&mut self, job: &Job, pool: &dyn PoolView) -> Option<u64> {
        self(job, pool).then_some(0)
    }
}

/// Makes an admission rule for a replication.
pub type AdmissionMaker = Arc<dyn Fn() -> Box<dyn Admission> + Send + Sync>;

/// The run-time decisions of one pool. The default is FIFO, with everyone admitted.
#[derive(Clone, Default)]
pub struct PoolPolicy {
    /// Who is next; without it, who came first.
    pub ranking: Option<Arc<dyn Ranking>>,
    /// When a call has to give its server up.
    pub sharing: Sharing,
    /// Rules that must all admit a call.
    pub admission: Vec<AdmissionMaker>,
    /// The most calls that may wait. One more is rejected.
    pub queue_limit: Option<u32>,
    /// Whether a call is rejected if its deadline has passed when its turn comes.
    pub drops_expired: bool,
}

impl PoolPolicy {
    /// Whether it is FIFO, with everyone admitted.
    pub fn is_plain(&self) -> bool {
        self.ranking.is_none() && self.sharing == Sharing::ToCompletion && !self.turns_away()
    }

    /// Whether it can turn calls away.
    pub fn turns_away(&self) -> bool {
        self.drops_expired || self.queue_limit.is_some() || !self.admission.is_empty()
    }
}
