//! Runs replications of a model under a run-time policy.
//!
//! # Order of events
//! At one instant: completions, then deadlines, then time-outs, then hedges and arrivals (at a
//! workflow or at a pool), then scheduler ticks. Within a class the order is by workflow, instance
//! number and step, never by when the event was scheduled. So a reply at the instant a hedge is due
//! stops it.
//!
//! # Running ahead
//! An instance moves through its flow without the calendar for as long as that provably changes
//! nothing. [`Options::run_ahead`] turns this off; the results are the same to the last bit.

// Each part uses only those before it. `docs/architecture.md` says what each is for.
mod event;
mod instance;
mod options;
mod setup;

mod draw;

mod compile;

mod observe;

mod resource;

mod core;

mod fast;

mod run;

#[cfg(test)]
mod reference;

mod effort;
mod simulator;

pub(crate) use compile::slots::Slots;
pub use instance::{Ended, Outcome};
pub(crate) use observe::tally::{Backlog, Share, Spending, StateTally, Stretch, WindowTally};
pub use observe::tally::{CallTally, PoolTally, StepTally, Tally, WorkflowTally};
pub use options::{Error, Options, Watch};
pub(crate) use setup::{Census, Line, Place, Setup};
pub use simulator::Simulator;
