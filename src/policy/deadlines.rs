//! By when each visit must end.

use crate::engine::Time;

/// What is known when a visit is given its deadline.
#[non_exhaustive]
pub struct Progress<'a> {
    /// The step, by its number in the workflow.
    pub step: usize,
    /// The time since the instance arrived.
    pub elapsed: Time,
    /// The outermost loop around the step that is past its first round, counted from the outside.
    pub repeating: Option<usize>,
    /// The calls that wait at a pool or are served there, by the pool's index.
    pub present: &'a dyn Fn(usize) -> u32,
}

/// Gives the visits of one workflow their deadlines. An instance that misses one is escalated.
pub trait Deadlines: Send + Sync {
    /// The visit's deadline, from the instance's arrival; [`Time::NEVER`] for none.
    fn due(&self, progress: Progress<'_>) -> Time;

    /// The deadline of `step`, if it is the same at every visit. The simulator then need not ask.
    fn fixed(&self, _step: usize) -> Option<Time> {
        None
    }

    /// Whether it ever calls [`Progress::present`]. If not, instances may run ahead of the calendar.
    fn observes_pools(&self) -> bool {
        true
    }
}

impl<F: Fn(Progress<'_>) -> Time + Send + Sync> Deadlines for F {
    fn due(&self, progress: Progress<'_>) -> Time {
        self(progress)
    }
}
