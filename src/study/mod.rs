//! Sweeps and comparisons: plans each policy, simulates all on the same draws, and sums them up.
//!
//! Results do not depend on the number of threads, timings aside. Work runs on the current
//! [`rayon`] thread pool.

mod claims;
mod contest;
mod evidence;
mod frame;
mod metrics;
mod over_time;
mod replications;
mod results;
mod sledge;
mod stability;
mod warmup;

pub use claims::{Finding, Judged, judge};
pub use evidence::{Basis, Cover, Judgement};
pub use frame::{Frame, Record};
pub use over_time::{OverTime, Recovery, Window};
pub use results::{Difference, PointResult, PolicyResult, Row, Scope, Tail};

use crate::engine::Time;
use crate::model::{Experiment, Fault, Point, PolicySettings};
use crate::plan::{self, Cache};
use crate::sim::{self, Ended, Options, Simulator, Stretch, Watch};
use contest::Contest;
use rayon::prelude::*;

/// The most points of a generated model that are run together.
const GROUP: usize = 256;

/// Why a study cannot be run.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The experiment is not valid.
    #[error("{}", .0.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Fault>),
    /// A policy could not be planned.
    #[error(transparent)]
    Planning(#[from] plan::Error),
    /// A replication could not be run to its end.
    #[error(transparent)]
    Simulation(#[from] sim::Error),
}

/// How a study is run. Nothing here changes a figure.
#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    /// The policies to run, by name; all if empty.
    pub only: &'a [String],
    /// Whether policies are planned and predicted, and not simulated.
    pub plan_only: bool,
    /// Whether every event goes through the calendar, with no running ahead.
    pub calendar_only: bool,
    /// Whether rows keep each replication's value, which claims need.
    pub keep_replications: bool,
    /// Called from any thread with each further share of a point's work that is done.
    pub progress: Option<&'a (dyn Fn(f64) + Sync)>,
}

impl Settings<'_> {
    /// Whether `policy` is among those to run.
    pub fn includes(&self, policy: &PolicySettings) -> bool {
        self.only.is_empty() || self.only.contains(&policy.name)
    }
}

/// Runs `each` on any free thread, and returns the results in order, or the first error in order.
fn try_each<T: Send, U: Send, E: Send>(
    items: impl IndexedParallelIterator<Item = T>,
    each: impl Fn(T) -> Result<U, E> + Sync + Send,
) -> Result<Vec<U>, E> {
    items.with_max_len(1).map(each).collect::<Vec<_>>().into_iter().collect()
}

/// Runs every point of a sweep.
///
/// # Errors
/// That of the first point that cannot be run.
pub fn sweep(points: &[Point], settings: Settings) -> Result<Vec<PointResult>, Error> {
    let experiments: Vec<&Experiment> = points.iter().map(|point| &point.experiment).collect();
    let (size, cache) = (
        if experiments.iter().any(|e| e.model.is_generated()) { GROUP } else { 1 },
        Cache::default(),
    );
    let groups =
        try_each(experiments.par_chunks(size), |group| run_group(group, &cache, settings))?;
    let results = groups.into_iter().flatten().zip(points);
    Ok(results
        .map(|(result, point)| PointResult { values: point.values.clone(), ..result })
        .collect())
}

/// Compares the policies of one experiment.
///
/// # Errors
/// If it is not valid, or simulated time runs out or stands still.
pub fn compare(experiment: &Experiment, settings: Settings) -> Result<PointResult, Error> {
    Ok(run_group(&[experiment], &Cache::default(), settings)?.remove(0))
}

/// Runs a replication at all points before the next, since they draw the same workflow and can share
/// the work of planning it.
fn run_group(
    group: &[&Experiment],
    cache: &Cache,
    settings: Settings,
) -> Result<Vec<PointResult>, Error> {
    let contests =
        try_each(group.par_iter(), |experiment| Contest::new(experiment, cache, settings))?;
    let run = |replication: u32| {
        let cache = Cache::default();
        try_each(contests.par_iter(), |contest| contest.run(replication, &cache)).map(drop)
    };
    let replications = contests.iter().map(Contest::replications).max().unwrap_or(0);
    try_each((0..replications).into_par_iter(), run)?;
    Ok(contests.into_iter().map(Contest::finish).collect())
}

fn options(experiment: &Experiment, warmup: Time) -> Options {
    Options {
        warmup,
        horizon: experiment.horizon,
        window: over_time::window(experiment),
        sustain_load: experiment.sustains_load(),
        ..Options::default()
    }
}

/// The first `count` stretches of work at each pool, in the first replication behind a result.
///
/// # Errors
/// If `result` is not of this experiment.
pub fn stretches(
    experiment: &Experiment,
    result: &PolicyResult,
    warmup: Time,
    count: usize,
) -> Result<Vec<Vec<Stretch>>, Error> {
    let (model, options) = (
        experiment.model.generate(experiment.seed, 0),
        Options { stretches: count, ..options(experiment, warmup) },
    );
    Ok(Simulator::new(&model, &result.plan.policy, options)?.run(experiment.seed, 0)?.stretches)
}

/// Runs the replications behind a result again, and calls `each` with the replication and every
/// measured instance. Draws are keyed, so these are the very same instances.
///
/// # Errors
/// If `result` is not of this experiment.
pub fn instances(
    experiment: &Experiment,
    result: &PolicyResult,
    warmup: Time,
    mut each: impl FnMut(u32, &Ended),
) -> Result<(), Error> {
    let settings = experiment.policies.iter().find(|policy| policy.name == result.name);
    for replication in 0..experiment.replications {
        let model = experiment.model.generate(experiment.seed, replication);
        let own = settings
            .filter(|_| model.is_generated())
            .map(|settings| plan::plan(&model, settings, experiment.seed))
            .transpose()?;
        let simulator = Simulator::new(
            &model,
            &own.as_ref().unwrap_or(&result.plan).policy,
            options(experiment, warmup),
        )?;
        simulator.watch(
            experiment.seed,
            replication,
            Watch { ended: Some(&mut |ended| each(replication, ended)), progress: None },
        )?;
    }
    Ok(())
}
