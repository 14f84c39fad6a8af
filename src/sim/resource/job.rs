//! What stations keep of the calls that they have taken.

use crate::engine::{Time, When};
use crate::policy::Job;
use std::ops::{Index, IndexMut};

/// The lower goes first. It is a rank, and below that a number in order of arrival, from 1.
pub type Urgency = u128;

#[derive(Clone, Copy)]
pub struct JobState {
    /// What the pool's policy knows. Its `used` leaves out the turn that is under way.
    pub known: Job,
    pub urgency: Urgency,
    /// When its timer rings; `LAST` if it is not set.
    pub timer: When,
    /// When the turn that is under way began, or `NEVER`.
    pub running_since: Time,
    /// The server time that it has had within the period.
    pub in_period: Time,
    pub worker: u32,
}

impl JobState {
    #[inline(always)]
    pub fn is_running(&self) -> bool {
        self.running_since != Time::NEVER
    }
}

/// By the slots of their calls, for all stations together. In a long line both records have left the
/// cache, and this way they are fetched side by side.
pub struct Jobs {
    states: Vec<JobState>,
    /// For each job, the number that it keeps for each admission rule.
    kept: Vec<u64>,
    most_rules: usize,
}

impl Jobs {
    pub fn new(most_rules: usize) -> Jobs {
        Jobs { states: Vec::new(), kept: Vec::new(), most_rules }
    }

    /// Makes room for the `call` in this slot, which a station may be about to take.
    #[inline(always)]
    pub fn begin(&mut self, call: u32, known: Job) {
        let state = JobState {
            known,
            urgency: 0,
            timer: When::LAST,
            running_since: Time::NEVER,
            in_period: Time::ZERO,
            worker: 0,
        };
        match self.states.get_mut(call as usize) {
            Some(slot) => *slot = state,
            None => {
                self.states.resize(call as usize + 1, state);
                self.kept.resize(self.states.len() * self.most_rules, 0);
            }
        }
    }

    pub fn kept(&mut self, call: u32, rule: usize) -> &mut u64 {
        &mut self.kept[call as usize * self.most_rules + rule]
    }
}

impl Index<u32> for Jobs {
    type Output = JobState;

    #[inline(always)]
    fn index(&self, call: u32) -> &JobState {
        &self.states[call as usize]
    }
}

impl IndexMut<u32> for Jobs {
    #[inline(always)]
    fn index_mut(&mut self, call: u32) -> &mut JobState {
        &mut self.states[call as usize]
    }
}
