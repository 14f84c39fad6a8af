//! The simulator, as its users see it.

use super::compile::build::compile;
use super::compile::program::Program;
use super::effort::effort;
use super::observe::tally::{Tally, WorkflowTally};
use super::options::{Error, Options, Watch};
use super::run::replication::replicate;
use super::setup::Setup;
use crate::engine::Key;
use crate::model::Model;
use crate::policy::Policy;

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
    pub(crate) fn with_setup(
        model: &'a Model,
        policy: &'a Policy,
        options: Options,
        setup: Setup,
    ) -> Result<Self, Error> {
        Ok(Simulator { program: compile(model, policy, options, setup)? })
    }

    /// The work of one instance of `workflow`, in units of about ten nanoseconds, with a `crowd` of calls
    /// in flight. A run that has been `seen` makes the figure better.
    pub(crate) fn effort(&self, workflow: usize, seen: Option<&WorkflowTally>, crowd: f64) -> f64 {
        effort(&self.program, workflow, seen, crowd)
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
        let key = Key::new(seed).with(replication.into());
        // Instances that run ahead would be counted past the instant at which a flood cuts the run. Such
        // a run is made again by the core alone. A hook must not see its instances twice.
        let may_be_cut = self.program.runs_ahead_of_a_cut();
        if may_be_cut && watch.ended.is_some() {
            return replicate(&self.without_fast_paths()?, key, watch);
        }
        let tally = replicate(&self.program, key, watch)?;
        if may_be_cut && tally.overflowed {
            return replicate(&self.without_fast_paths()?, key, Watch::default());
        }
        Ok(tally)
    }

    fn without_fast_paths(&self) -> Result<Program<'a>, Error> {
        let program = &self.program;
        let options = Options { run_ahead: false, ..program.options };
        compile(program.model, program.policy, options, program.setup.clone())
    }
}
