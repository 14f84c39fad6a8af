//! Runs replications of a model under a run-time policy.
//!
//! # Order of events
//! At one instant: completions, then deadlines, then time-outs, then hedges and arrivals (at a
//! workflow or at a pool), then scheduler ticks. Within a class the order is by workflow, instance number and step,
//! never by when the event was scheduled. So a reply at the instant a hedge is due stops it.
//!
//! # Running ahead
//! An instance moves through its flow without the calendar for as long as that provably changes
//! nothing. [`Options::run_ahead`] turns this off; the results are the same to the last bit.

mod arrivals;
mod call;
mod calls;
mod census;
mod client;
mod cohort;
mod counters;
mod direct;
mod effort;
mod escalation;
mod event;
mod instance;
mod interpreter;
mod ledger;
mod player;
mod pool;
mod program;
mod race;
mod rank;
mod removal;
mod run;
mod run_ahead;
mod sampler;
mod sandboxes;
mod setup;
mod site;
mod slots;
mod station;
mod stations;
mod tally;

pub use instance::{Ended, Outcome};
pub use setup::{Census, Line, Place, Setup};
pub use slots::Slots;
pub use tally::{
    Backlog, CallTally, PeriodTally, PoolTally, Share, Spending, StateTally, StepTally, Stretch,
    Tally, WindowTally, WorkflowTally,
};

use crate::engine::{Key, Time};
use crate::model::Model;
use crate::policy::Policy;
use program::Program;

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

/// A valid model under one policy, compiled for speed.
pub struct Simulator<'a> {
    program: Program<'a>,
}

impl<'a> Simulator<'a> {
    /// Compiles `model`, which must have passed [`Model::validate`].
    ///
    /// # Errors
    /// If `policy` does not fit the model.
    pub fn new(model: &'a Model, policy: &'a Policy, options: Options) -> Result<Self, Error> {
        Simulator::with_setup(model, policy, options, Setup::default())
    }

    /// The same as [`Simulator::new`], with what pilots have decided.
    ///
    /// # Errors
    /// If `policy` does not fit the model.
    pub fn with_setup(
        model: &'a Model,
        policy: &'a Policy,
        options: Options,
        setup: Setup,
    ) -> Result<Self, Error> {
        Ok(Simulator { program: Program::compile(model, policy, options, setup)? })
    }

    /// The work of one instance of `workflow`, in units of about ten nanoseconds, with a `crowd` of calls
    /// in flight. A run that has been `seen` makes the figure better.
    pub fn effort(&self, workflow: usize, seen: Option<&WorkflowTally>, crowd: f64) -> f64 {
        effort::effort(&self.program, workflow, seen, crowd)
    }

    /// Runs one replication. Its draws depend on `seed` and `replication` alone, so two policies
    /// meet the same arrivals and the same response times.
    ///
    /// # Errors
    /// If simulated time runs out or stands still.
    pub fn run(&self, seed: u64, replication: u32) -> Result<Tally, Error> {
        self.watch(seed, replication, Watch::default())
    }

    /// The same as [`Simulator::run`], with hooks.
    ///
    /// # Errors
    /// If simulated time runs out or stands still.
    pub fn watch(&self, seed: u64, replication: u32, watch: Watch) -> Result<Tally, Error> {
        run::replicate(&self.program, Key::new(seed).with(replication.into()), watch)
    }
}
