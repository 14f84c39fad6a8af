//! An instance of a workflow, and how it ends.

use super::event::NONE;
use crate::engine::{Key, Time};

/// How an instance ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Completed by its deadline, or without one.
    OnTime,
    /// Completed after its deadline.
    Late,
    /// Removed when it missed an activity's deadline.
    Escalated,
    /// Turned away by every pool that one of its visits called.
    Rejected,
    /// Left with no hope of a reply.
    Failed,
    /// Still in flight when the run was cut.
    Unfinished,
}

impl Outcome {
    /// Every outcome.
    pub const ALL: [Outcome; 6] = {
        use Outcome::*;
        [OnTime, Late, Escalated, Rejected, Failed, Unfinished]
    };

    /// Its name in results.
    pub fn name(self) -> &'static str {
        ["on_time", "late", "escalated", "rejected", "failed", "unfinished"][self as usize]
    }
}

/// The record of one instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ended {
    /// Its workflow.
    pub workflow: usize,
    /// Its number in the workflow, from 0, warm-up included.
    pub number: u64,
    /// When it arrived.
    pub arrival: Time,
    /// When its last branch ended.
    pub end: Time,
    /// How it ended.
    pub outcome: Outcome,
    /// The step that is blamed, unless it was on time.
    pub cause: Option<usize>,
}

/// Which figures an instance counts towards, by the time of its arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Phase {
    /// Those of its workflow, and those of the period: of pools, services and activities.
    Both,
    Workflow,
    Period,
    Neither,
}

impl Phase {
    #[inline(always)]
    pub fn new(measured: bool, in_period: bool) -> Phase {
        match (measured, in_period) {
            (true, true) => Phase::Both,
            (true, false) => Phase::Workflow,
            (false, true) => Phase::Period,
            (false, false) => Phase::Neither,
        }
    }

    #[inline(always)]
    pub fn is_measured(self) -> bool {
        matches!(self, Phase::Both | Phase::Workflow)
    }

    #[inline(always)]
    pub fn in_period(self) -> bool {
        matches!(self, Phase::Both | Phase::Period)
    }
}

/// When a visit lost all hope of a reply, and what that makes of its instance.
#[derive(Clone, Copy)]
pub struct Loss {
    pub time: Time,
    pub outcome: Outcome,
}

/// When a visit got its reply, if it did.
pub type VisitEnd = Result<Time, Loss>;

/// The end of a visit that has failed at `time`.
#[inline(always)]
pub fn failed(time: Time) -> VisitEnd {
    Err(Loss { time, outcome: Outcome::Failed })
}

/// The work that an instance has finished, which is thrown away if it is escalated.
#[derive(Clone, Copy, Default)]
pub struct SunkWork {
    pub visits: u64,
    /// The price of undoing them, in its workflow's unit of price.
    pub price: u128,
}

/// One passage through a flow.
#[derive(Clone, Copy)]
pub struct Instance {
    pub workflow: u32,
    pub number: u64,
    pub key: Key,
    pub arrival: Time,
    pub phase: Phase,
    /// Where its cells begin in the memory of all instances in flight.
    pub memory: usize,
    /// The branches that are under way. It ends with the last.
    pub tokens: u32,
    pub end: Time,
    /// `OnTime` until a branch is lost.
    pub outcome: Outcome,
    /// The step to blame for a miss, and the weight of the case against it.
    pub cause: u32,
    cause_weight: i64,
    /// Whether it has needed a reply from an unstable line.
    pub held_up: bool,
}

impl Instance {
    /// Instance `number` of a workflow whose instances' keys have the root `key`.
    #[inline(always)]
    pub fn new(
        workflow: usize,
        key: Key,
        number: u64,
        arrival: Time,
        phase: Phase,
        memory: usize,
    ) -> Self {
        Instance {
            workflow: workflow as u32,
            number,
            key: key.instance(number),
            arrival,
            phase,
            memory,
            tokens: 1,
            end: arrival,
            outcome: Outcome::OnTime,
            cause: NONE,
            cause_weight: i64::MIN,
            held_up: false,
        }
    }

    #[inline(always)]
    pub fn latency(&self) -> Time {
        Time(self.end.0 - self.arrival.0)
    }

    /// Keeps the step with the greatest weight, and of equals the first, whatever the order in which
    /// they come. Returns whether that is now `step`.
    #[inline(always)]
    fn blame(&mut self, step: u32, weight: i64) -> bool {
        // Which step is slowest is random, so this is written without branches.
        let is_worse =
            (weight > self.cause_weight) | (weight == self.cause_weight) & (step < self.cause);
        let before = (self.cause, self.cause_weight);
        (self.cause, self.cause_weight) =
            std::hint::select_unpredictable(is_worse, (step, weight), before);
        is_worse
    }

    /// Ends a branch at `step`. The earliest such loss decides the outcome, and outweighs any delay.
    pub fn lose(&mut self, step: u32, loss: Loss) {
        if self.outcome == Outcome::OnTime {
            self.cause_weight = i64::MIN;
        }
        let earliness = -(loss.time.min(Time::LIMIT).0 as i64);
        if self.blame(step, earliness) {
            self.outcome = loss.outcome;
        }
        self.retire_token(loss.time);
    }

    #[inline(always)]
    pub fn retire_token(&mut self, time: Time) {
        self.tokens -= 1;
        self.end = self.end.max(time);
    }

    /// Takes the `end` of a visit to `step` that began at `start`. Returns when its token moves on, if
    /// it does. A late instance is blamed on the visit that exceeds its `usual` time most.
    #[inline(always)]
    pub fn conclude(
        &mut self,
        step: u32,
        usual: Option<Time>,
        start: Time,
        end: VisitEnd,
    ) -> Option<Time> {
        match end {
            Ok(reply) => {
                if let Some(usual) = usual
                    && self.outcome == Outcome::OnTime
                {
                    let excess = (reply.0 - start.0).wrapping_sub(usual.0) as i64;
                    self.blame(step, excess);
                }
                Some(reply)
            }
            Err(loss) => {
                self.lose(step, loss);
                None
            }
        }
    }
}
