//! Sweeps and comparisons: plans each policy, simulates all on the same draws, and sums them up.
//!
//! Results do not depend on the number of threads, timings aside. Work runs on the current
//! [`rayon`] thread pool.

mod bounds;
mod claims;
mod contest;
mod course;
mod differences;
mod doubt;
mod evidence;
mod frame;
mod metrics;
mod over_time;
mod records;
mod recovery;
mod replications;
mod results;
mod stability;
mod summary;
mod trust;
mod units;
mod unmet;

pub(crate) use claims::Judged;
pub use claims::{Finding, judge};
pub(crate) use course::Length;
pub use doubt::Doubt;
pub use evidence::{Basis, Cover, Judgement};
pub(crate) use frame::{Frame, Record};
pub(crate) use metrics::{Quantity, describe};
pub(crate) use over_time::Window;
pub(crate) use records::Drift;
pub(crate) use recovery::Recovery;
pub use results::{Difference, PointResult, PolicyResult, Row, Scope};
pub use trust::Untrusted;
pub(crate) use units::{Journal, Shard, Unit};

use crate::model::{Experiment, Model, Point, PolicySettings, Violation};
use crate::plan::{self, Cache};
use crate::policy::Policy;
use crate::sim::{self, Ended, Options, Stretch, Watch};
use contest::Contest;
use rayon::prelude::*;

/// The most points of a generated model that are run together.
const GROUP: usize = 256;

/// Why a study cannot be run.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The experiment is not valid.
    #[error("{}", .0.iter().map(Violation::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Violation>),
    /// [`Settings::custom`] or [`Settings::only`] names a policy that the experiment does not have.
    #[error("{0}")]
    UnknownPolicy(String),
    /// A policy could not be planned.
    #[error(transparent)]
    Planning(#[from] plan::Error),
    /// A replication could not be run to its end.
    #[error(transparent)]
    Simulation(#[from] sim::Error),
}

/// The name of a policy, and a change to its run-time decisions: an invocation, a discipline or an
/// admission rule of one's own.
pub type Custom<'a> = (&'a str, &'a (dyn Fn(&Model, &mut Policy) + Sync));

/// How a study is run. Only `custom` and `precision` change a figure.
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
    /// Changes that are made to policies once they are planned.
    pub custom: &'a [Custom<'a>],
    /// If set, replications are added until half of the interval of every workflow's share on time, mean
    /// latency and mean cost is at most this share of the figure.
    pub precision: Option<f64>,
    /// Where finished units are found and kept.
    pub journal: Option<&'a dyn Journal>,
    /// Called from any thread with each further share of a point's work that is done.
    pub progress: Option<&'a (dyn Fn(f64) + Sync)>,
}

impl Settings<'_> {
    /// A misspelt name would leave a policy as it was, or run none.
    fn check_names(&self, experiment: &Experiment) -> Result<(), Error> {
        let known = experiment.policies.iter().map(|policy| policy.name.as_str());
        let unknown =
            |name| Error::UnknownPolicy(crate::scenario::unknown("policy", name, known.clone()));
        for (name, _) in self.custom {
            if !known.clone().any(|own| own == *name) {
                return Err(unknown(name));
            }
        }
        if !experiment.policies.iter().any(|policy| self.includes(policy)) {
            return Err(unknown(&self.only[0]));
        }
        Ok(())
    }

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
    let cache = Cache::default();
    let all =
        try_each(groups(points).into_par_iter(), |group| run_group(&group, &cache, settings))?;
    let results = all.into_iter().flatten().zip(points);
    Ok(results
        .map(|(result, point)| PointResult { values: point.values.clone(), ..result })
        .collect())
}

/// The numbered experiments that are run together. Those of a generated model draw the same workflow in
/// a replication, and can share the work of planning it.
fn groups(points: &[Point]) -> Vec<Vec<(usize, &Experiment)>> {
    let all: Vec<_> = points.iter().map(|point| &point.experiment).enumerate().collect();
    all.chunks(if all.iter().any(|(_, one)| one.model.is_generated()) { GROUP } else { 1 })
        .map(Vec::from)
        .collect()
}

/// Runs one shard's units of a sweep, for [`Settings::journal`] to keep. A [`sweep`] whose journal has
/// those of all shards gives the results.
///
/// # Errors
/// That of the first point that cannot be run.
pub(crate) fn run_shard(points: &[Point], shard: Shard, settings: Settings) -> Result<(), Error> {
    let (units, cache) = (
        points.iter().map(|point| u64::from(point.experiment.replications)).sum(),
        Cache::default(),
    );
    let size = |group: &[(usize, &Experiment)]| {
        group.iter().map(|(_, one)| u64::from(one.replications)).sum::<u64>()
    };
    let numbered = groups(points)
        .into_iter()
        .scan(0, |first, group| Some((std::mem::replace(first, *first + size(&group)), group)));
    let run = |(first, group): (u64, Vec<(usize, &Experiment)>)| {
        // Within a group, units are numbered a replication at a time.
        let most = group.iter().map(|(_, one)| one.replications).max().unwrap_or(0);
        let all = (0..most)
            .flat_map(|replication| (0..group.len()).map(move |place| (replication, place)));
        let all = all
            .filter(|&(replication, place)| replication < group[place].1.replications)
            .zip(first..);
        let own: Vec<(u32, usize)> =
            all.filter(|&(_, unit)| shard.has(unit, units)).map(|(own, _)| own).collect();
        let needed = |(place, &one)| {
            own.iter()
                .any(|unit| unit.1 == place)
                .then(|| Contest::new(one, &cache, settings))
                .transpose()
        };
        let contests = try_each(group.par_iter().enumerate(), needed)?;
        run_units(&own, |place, replication, cache| {
            contests[place]
                .as_ref()
                .map_or(Ok(()), |contest| contest.unit(replication, cache).map(drop))
        })
    };
    try_each(numbered.collect::<Vec<_>>().into_par_iter(), run).map(drop)
}

/// Runs `units`, each a replication and a place in a group. Those of one replication share a cache.
fn run_units(
    units: &[(u32, usize)],
    run: impl Fn(usize, u32, &Cache) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let replication = |units: &[(u32, usize)]| {
        let cache = Cache::default();
        try_each(units.par_iter(), |&(replication, place)| run(place, replication, &cache))
            .map(drop)
    };
    try_each(units.chunk_by(|a, b| a.0 == b.0).collect::<Vec<_>>().into_par_iter(), replication)
        .map(drop)
}

/// Compares the policies of one experiment.
///
/// # Errors
/// If it is not valid, or simulated time runs out or stands still.
pub fn compare(experiment: &Experiment, settings: Settings) -> Result<PointResult, Error> {
    Ok(run_group(&[(0, experiment)], &Cache::default(), settings)?.remove(0))
}

fn run_group(
    group: &[(usize, &Experiment)],
    cache: &Cache,
    settings: Settings,
) -> Result<Vec<PointResult>, Error> {
    let contests = try_each(group.par_iter(), |&one| Contest::new(one, cache, settings))?;
    let mut rounds: Vec<_> = contests.iter().map(|contest| 0..contest.replications()).collect();
    while rounds.iter().any(|round| !round.is_empty()) {
        let mut units: Vec<_> = rounds
            .iter()
            .enumerate()
            .flat_map(|(place, round)| round.clone().map(move |replication| (replication, place)))
            .collect();
        units.sort_unstable();
        run_units(&units, |place, replication, cache| {
            contests[place].unit(replication, cache).map(|unit| contests[place].add(unit))
        })?;
        rounds = contests
            .iter()
            .zip(rounds)
            .map(|(contest, round)| round.end..contest.wanted(round.end))
            .collect();
    }
    contests.into_iter().zip(rounds).map(|(contest, round)| contest.finish(round.end)).collect()
}

/// The first `count` stretches of work at each pool, in the first replication behind a result.
///
/// # Errors
/// If `result` is not of this experiment.
pub(crate) fn stretches(
    experiment: &Experiment,
    result: &PolicyResult,
    count: usize,
) -> Result<Vec<Vec<Stretch>>, Error> {
    let model = experiment.model.generate(experiment.seed, 0);
    let model = result.course.sized(&model);
    let options = Options { stretches: count, ..Options::default() };
    let simulator = result.course.simulator(&model, &result.plan.policy, options)?;
    Ok(simulator.run(experiment.seed, 0)?.stretches)
}

/// Runs the replications behind a result again, and calls `each` with the replication and every
/// measured instance. Draws are keyed, so these are the very same instances.
///
/// # Errors
/// If `result` is not of this experiment.
pub fn instances(
    experiment: &Experiment,
    result: &PolicyResult,
    mut each: impl FnMut(u32, &Ended),
) -> Result<(), Error> {
    let settings = experiment.policies.iter().find(|policy| policy.name == result.name);
    for replication in 0..experiment.replications {
        let model = experiment.model.generate(experiment.seed, replication);
        let own = settings
            .filter(|_| model.is_generated())
            .map(|settings| plan::plan(&model, settings, experiment.seed))
            .transpose()?;
        let (model, plan) = (result.course.sized(&model), own.as_ref().unwrap_or(&result.plan));
        let simulator = result.course.simulator(&model, &plan.policy, Options::default())?;
        simulator.watch(
            experiment.seed,
            replication,
            Watch { ended: Some(&mut |ended| each(replication, ended)), progress: None },
        )?;
    }
    Ok(())
}
