//! How a replication is run and watched, and why it can fail.

use super::instance::Ended;
use crate::engine::Time;

/// How a replication is run.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Instances that arrive before this time are not measured.
    pub warmup: Time,
    /// When the run is cut. Without a horizon it drains.
    pub horizon: Option<Time>,
    /// Whether streams that share pools are measured over one period, and go on until all are done.
    pub sustain_load: bool,
    /// Whether instances may skip the calendar. It changes the speed alone.
    pub run_ahead: bool,
    /// How many of each pool's first stretches of work are kept. It changes no other result.
    pub stretches: usize,
    /// The length of the windows in which instances are also counted, by their arrival.
    pub window: Option<Time>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            warmup: Time::ZERO,
            horizon: None,
            sustain_load: false,
            run_ahead: true,
            stretches: 0,
            window: None,
        }
    }
}

/// Why a replication cannot be run to its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The clock ran out.
    #[error(
        "workflow `{0}` runs past the clock's range of 292 years; \
         use fewer instances, shorter times or a lighter tail"
    )]
    Clock(String),
    /// Closed-loop clients would start instances for ever without time passing.
    #[error(
        "the clients of workflow `{0}` start over and over at one instant; give them a `think` time or an `overhead`"
    )]
    Spinning(String),
    /// The policy was made for another model.
    #[error(
        "the policy does not fit workflow `{0}`: each step needs a schedule of its own services"
    )]
    Policy(String),
}

/// Watches a replication. Neither hook can change it.
#[derive(Default)]
pub struct Watch<'a> {
    /// Called with each measured instance when its end is known.
    pub ended: Option<&'a mut dyn FnMut(&Ended)>,
    /// Called now and then with the number of instances measured since the last call.
    pub progress: Option<&'a dyn Fn(u64)>,
}
