//! Sweeps and comparisons: plans each policy, simulates all on the same draws, and sums them up.
//!
//! Results do not depend on the number of threads, timings aside. Work runs on the current
//! [`rayon`] thread pool.

mod evidence;
mod frame;
mod metrics;
mod replications;
mod results;
mod stability;
mod warmup;

pub use evidence::{Cover, Judgement};
pub use frame::{Frame, Record};
pub use results::{Difference, PointResult, PolicyResult, Row, Scope, Tail};

use crate::engine::Time;
use crate::model::{Experiment, Fault, Point, PolicySettings};
use crate::plan::{self, Plan};
use crate::sim::{self, Ended, Options, Simulator, Watch};
use rayon::prelude::*;
use replications::Replications;
use std::time::Instant;

/// Why a study cannot be run.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The experiment is not valid.
    #[error("{}", .0.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Fault>),
    /// A replication could not be run to its end.
    #[error(transparent)]
    Simulation(#[from] sim::Error),
}

/// How a study is run. Nothing here changes a policy's results.
#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    /// The policies to run, by name; all if empty.
    pub only: &'a [String],
    /// Whether every event goes through the calendar, with no running ahead.
    pub calendar_only: bool,
    /// Called from any thread with each further share of a point's work that is done.
    pub progress: Option<&'a (dyn Fn(f64) + Sync)>,
}

impl Settings<'_> {
    /// Whether `policy` is among those to run.
    pub fn includes(&self, policy: &PolicySettings) -> bool {
        self.only.is_empty() || self.only.contains(&policy.name)
    }
}

/// Runs every point of a sweep.
///
/// # Errors
/// That of the first point that cannot be run.
pub fn sweep(points: &[Point], settings: Settings) -> Result<Vec<PointResult>, Error> {
    let run = |point: &Point| {
        Ok(PointResult { values: point.values.clone(), ..compare(&point.experiment, settings)? })
    };
    points.par_iter().with_max_len(1).map(run).collect::<Vec<_>>().into_iter().collect()
}

/// Compares the policies of one experiment.
///
/// # Errors
/// If it is not valid, or simulated time runs out or stands still.
pub fn compare(experiment: &Experiment, settings: Settings) -> Result<PointResult, Error> {
    experiment.validate().map_err(Error::Invalid)?;
    // The pilot sees every policy, so that leaving one out does not change the others' results.
    let needed =
        |policy: &&PolicySettings| settings.includes(policy) || warmup::needs_pilot(experiment);
    let timed_plan = |policy| {
        let started = Instant::now();
        (policy, plan::plan(&experiment.model, policy), started.elapsed())
    };
    let mut plans: Vec<_> = experiment.policies.par_iter().filter(needed).map(timed_plan).collect();
    let warmup = warmup::choose(
        experiment,
        &plans.iter().map(|(_, plan, _)| &plan.policy).collect::<Vec<_>>(),
    )?;
    plans.retain(|(policy, ..)| settings.includes(policy));

    let options = Options { run_ahead: !settings.calendar_only, ..options(experiment, warmup) };
    let share = 1.0 / plans.len() as f64;
    let progress =
        |done: f64| settings.progress.into_iter().for_each(|progress| progress(done * share));
    let runs = plans
        .par_iter()
        .with_max_len(1)
        .map(|(_, plan, _)| Replications::run(experiment, &plan.policy, options, &progress));
    let runs = runs.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>, _>>()?;

    let results = plans.into_iter().zip(&runs).map(|((policy, plan, planning), runs)| {
        results::summarise(experiment, &policy.name, plan, planning, runs)
    });
    let policies: Vec<PolicyResult> = results.collect();
    let differences = results::differences(&experiment.model, &policies, &runs);
    Ok(PointResult { values: Vec::new(), warmup, policies, differences })
}

fn options(experiment: &Experiment, warmup: Time) -> Options {
    Options {
        warmup,
        horizon: experiment.horizon,
        sustain_load: experiment.sustains_load(),
        run_ahead: true,
    }
}

/// Runs the replications behind a result again, and calls `each` with the replication and every
/// measured instance. Draws are keyed, so these are the very same instances.
///
/// # Errors
/// If `plan` is not for this experiment.
pub fn instances(
    experiment: &Experiment,
    plan: &Plan,
    warmup: Time,
    mut each: impl FnMut(u32, &Ended),
) -> Result<(), Error> {
    let simulator = Simulator::new(&experiment.model, &plan.policy, options(experiment, warmup))?;
    for replication in 0..experiment.replications {
        let watch = Watch { ended: Some(&mut |ended| each(replication, ended)), progress: None };
        simulator.watch(experiment.seed, replication, watch)?;
    }
    Ok(())
}
