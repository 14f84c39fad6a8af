//! Decisions made during a run. A policy observes and decides; it never sees the future.

mod admission;
mod deadlines;
pub(crate) mod needs;
mod schedule;
mod serving;

pub use deadlines::{Deadlines, Progress};
pub use schedule::{Attempt, Schedule};
pub use serving::{Admission, AdmissionMaker, Job, PoolPolicy, PoolView, Ranking};

use crate::engine::Time;
use crate::model::{Client, Losers, Model, Removal, Replicas, limits};
use std::sync::Arc;

/// What a policy knows when an instance reaches a step.
#[derive(Debug)]
#[non_exhaustive]
pub struct Situation<'a> {
    /// The clock.
    pub now: Time,
    /// The time since the instance arrived.
    pub elapsed: Time,
    /// How many rounds the innermost loop around the step has finished in this instance.
    pub round: u64,
    /// The instance's [`Policy::memory`] words, zero at its start. Steps that can run at the same
    /// time must not share a word, because the simulator may take them in either order.
    pub memory: &'a mut [u64],
}

/// Chooses a schedule for each visit to a step.
pub trait Chooser: Send + Sync {
    /// The schedule for a visit that begins in `situation`.
    fn choose(&self, situation: Situation<'_>) -> &Schedule;
}

/// A list of schedules, and a closure that picks one by index.
impl<F: Fn(Situation<'_>) -> usize + Send + Sync> Chooser for (Vec<Schedule>, F) {
    fn choose(&self, situation: Situation<'_>) -> &Schedule {
        &self.0[self.1(situation)]
    }
}

/// How one step calls its services.
#[derive(Clone)]
pub enum Invocation {
    /// The same way at every visit.
    Fixed(Schedule),
    /// As decided at each visit.
    Chosen(Arc<dyn Chooser>),
}

impl Invocation {
    /// The schedule, if it is always the same.
    pub fn fixed(&self) -> Option<&Schedule> {
        match self {
            Invocation::Fixed(schedule) => Some(schedule),
            Invocation::Chosen(_) => None,
        }
    }
}

/// All the run-time decisions for one model.
#[derive(Clone)]
pub struct Policy {
    /// How each step of each workflow calls its services.
    pub invocations: Vec<Vec<Invocation>>,
    /// The rules under which each activity is called. One without an entry has none.
    pub clients: Vec<Client>,
    /// What becomes of calls that lose or time out.
    pub losers: Losers,
    /// How many words each instance keeps for its choosers.
    pub memory: usize,
    /// For each workflow, what gives its visits deadlines. Without that it is never escalated.
    pub deadlines: Vec<Option<Arc<dyn Deadlines>>>,
    /// When an instance that misses one is removed.
    pub removal: Removal,
    /// How each pool is run.
    pub pools: Vec<PoolPolicy>,
    /// The most instances of a workflow that may be in flight. One more is rejected on arrival.
    pub in_flight: Option<u64>,
}

impl Policy {
    /// Whether any workflow can be escalated.
    pub fn escalates(&self) -> bool {
        self.deadlines.iter().any(Option::is_some)
    }

    /// The rules under which `activity` is called, which may be none.
    pub fn client(&self, activity: usize) -> &Client {
        self.clients.get(activity).unwrap_or(&Client::PLAIN)
    }

    /// The rules of `activity`, if it has any.
    pub fn rules(&self, activity: usize) -> Option<&Client> {
        self.clients.get(activity).filter(|client| !client.is_plain())
    }

    /// Whether `pool` turns calls away before its backlog is so long that a run is cut. A higher limit
    /// is as good as none.
    pub(crate) fn turns_away_at(&self, model: &Model, pool: usize) -> bool {
        let own = &self.pools[pool];
        let mut rooms = model.pools[pool].waiting_room.into_iter().chain(own.queue_limit);
        own.drops_expired
            || !own.admission.is_empty()
            || rooms.any(|room| (room as usize) < limits::BACKLOG)
    }

    /// The same for the cap on instances.
    pub(crate) fn caps_backlog(&self) -> bool {
        self.in_flight.is_some_and(|cap| cap < limits::BACKLOG as u64)
    }

    /// Which of its activity's services a step of a workflow can call.
    pub fn candidates(&self, model: &Model, workflow: usize, step: usize) -> Vec<usize> {
        let activity = model.workflows[workflow].steps()[step];
        let services = model.activities[activity].services.len();
        match &self.invocations[workflow][step] {
            Invocation::Fixed(schedule)
                if self
                    .rules(activity)
                    .is_none_or(|client| client.replicas == Replicas::Listed) =>
            {
                schedule.attempts().iter().map(|attempt| attempt.candidate).collect()
            }
            _ => (0..services).collect(),
        }
    }

    /// The policy that calls each activity's first service alone: a start for one's own.
    pub fn first(model: &Model) -> Policy {
        let first = Invocation::Fixed(Schedule::parallel([0]));
        let invocations = model.workflows.iter().map(|w| vec![first.clone(); w.steps().len()]);
        Policy {
            invocations: invocations.collect(),
            clients: Vec::new(),
            losers: Losers::Run,
            memory: 0,
            deadlines: vec![None; model.workflows.len()],
            removal: Removal::AtDeadline,
            pools: vec![PoolPolicy::default(); model.pools.len()],
            in_flight: None,
        }
    }
}
