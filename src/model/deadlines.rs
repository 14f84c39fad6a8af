//! How a workflow's deadline is split among its activities, and when to give up.

use super::Workflow;
use crate::engine::Time;
use std::collections::BTreeMap;

/// The deadlines of activities. An instance that misses one is escalated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeadlineSettings {
    /// How they are fixed in advance.
    pub allocation: Allocation,
    /// The arrivals a second of every workflow that mean times are worked out for, in place of its own.
    pub rate: Option<f64>,
    /// Whether the mean time at a shared server follows the paper's rule, not the exact formula.
    pub printed_sharing: bool,
    /// What becomes of the time that an activity leaves unused.
    pub slack: Slack,
    /// Which deadlines may be overrun.
    pub soft: Option<Soft>,
    /// When an instance that has missed one is removed.
    pub removal: Removal,
}

impl DeadlineSettings {
    /// Whether any activity of `workflow` gets a deadline.
    pub fn apply_to(&self, workflow: &Workflow) -> bool {
        let given = |times: &BTreeMap<usize, Time>| {
            workflow.steps().iter().any(|step| times.contains_key(step))
        };
        workflow.deadline.is_some()
            || matches!(&self.allocation, Allocation::Given(times) if given(times))
    }
}

/// The ways to fix deadlines in advance. All count from the instance's start.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Allocation {
    /// UD: the workflow's deadline for every activity.
    #[default]
    Ultimate,
    /// ED: that, less the longest mean service time that still follows.
    Effective,
    /// BQN: each activity's service time, and slack in proportion to its mean time in its queue.
    Bqn {
        /// Whether a block of branches counts as its expectation, not as its longest branch.
        expected: bool,
    },
    /// A blend of two deadlines. `Shaped { reserve: 1.0, pace: 0.0 }` is ED.
    Shaped {
        /// The first is the workflow's, less this many times the mean service time that still follows.
        reserve: f64,
        /// The weight of the second: the workflow's, times the share of the service time that is done.
        pace: f64,
    },
    /// The shape, and the cap on instances in flight, that do best in trial runs.
    Tuned,
    /// These, by activity. The others have the workflow's.
    Given(BTreeMap<usize, Time>),
}

/// The ways to hand unused time on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slack {
    /// TSL: all to the next activity. That is what deadlines from the instance's start do.
    #[default]
    Total,
    /// None of it.
    None,
    /// PEX: in proportion to mean service time.
    Execution,
    /// PES: in proportion to the cost of escalation.
    Escalation,
    /// PLO: in proportion to the load at that moment.
    Load,
    /// EQS: all time beyond the service times to come, equally. It needs no allocation.
    Equal,
    /// EQF: the same, in proportion to mean service time.
    Flexibility,
}

/// Deadlines away from the critical path may be overrun.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Soft {
    /// Paths that are at most this much shorter than the critical one keep hard deadlines.
    pub distance: Time,
    /// The share of its deadline by which any other activity may overrun.
    pub overrun: f64,
}

/// When an instance that misses a deadline is removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Removal {
    /// At that instant, waiting or in service.
    #[default]
    AtDeadline,
    /// When its service would start. One that started in time goes on.
    AtStart,
    /// When its service has ended.
    AtEnd,
}
