//! An instance of a workflow, and how it ends.

use super::call::Reply;
use super::counters::Phase;
use super::program::{NONE, Step};
use crate::engine::{Key, Time};

/// How an instance ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

#[derive(Clone, Copy)]
pub(super) struct Instance {
    pub workflow: u32,
    pub number: u64,
    pub key: Key,
    pub arrival: Time,
    pub phase: Phase,
    /// Where its words begin in the interpreter's.
    pub words: usize,
    /// The branches that are under way. It ends with the last.
    pub tokens: u32,
    pub end: Time,
    /// `OnTime` until a branch is lost.
    pub outcome: Outcome,
    /// The step to blame for a miss, and how much: see [`Instance::blame`].
    pub cause: u32,
    guilt: i64,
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
        words: usize,
    ) -> Self {
        Instance {
            workflow: workflow as u32,
            number,
            key: key.instance(number),
            arrival,
            phase,
            words,
            tokens: 1,
            end: arrival,
            outcome: Outcome::OnTime,
            cause: NONE,
            guilt: i64::MIN,
            held_up: false,
        }
    }

    #[inline(always)]
    pub fn latency(&self) -> Time {
        Time(self.end.0 - self.arrival.0)
    }

    /// Keeps the guiltiest step, and of equals the first, whatever the order in which they come.
    #[inline(always)]
    fn blame(&mut self, step: u32, guilt: i64) -> bool {
        let worse = (guilt > self.guilt) | (guilt == self.guilt) & (step < self.cause);
        (self.cause, self.guilt) =
            std::hint::select_unpredictable(worse, (step, guilt), (self.cause, self.guilt));
        worse
    }

    /// Ends a branch at `step`. The earliest such loss decides the outcome, and outweighs any delay.
    pub fn lose(&mut self, step: u32, time: Time, outcome: Outcome) {
        if self.outcome == Outcome::OnTime {
            self.guilt = i64::MIN;
        }
        if self.blame(step, -(time.min(Time::LIMIT).0 as i64)) {
            self.outcome = outcome;
        }
        self.retire_token(time);
    }

    #[inline(always)]
    pub fn retire_token(&mut self, time: Time) {
        self.tokens -= 1;
        self.end = self.end.max(time);
    }

    /// Takes the result of a visit. Returns when its token moves on, if it does.
    #[inline(always)]
    pub fn conclude(&mut self, node: u32, step: &Step, start: Time, reply: Reply) -> Option<Time> {
        match reply {
            Ok(end) => {
                if let Some(usual) = step.usual
                    && self.outcome == Outcome::OnTime
                {
                    self.blame(node, (end.0 - start.0).wrapping_sub(usual.0) as i64);
                }
                Some(end)
            }
            Err((time, outcome)) => {
                self.lose(node, time, outcome);
                None
            }
        }
    }
}
