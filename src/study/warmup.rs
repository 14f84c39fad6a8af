//! Chooses the warm-up from short pilot runs.

use super::try_each;
use crate::analysis::loads;
use crate::engine::{Key, Time};
use crate::model::{Arrivals, Experiment, Model, Warmup, Workflow};
use crate::policy::Policy;
use crate::sim::{self, Ended, Options, Simulator, Watch};
use crate::stats::{Ratio, settling_bins};
use rand::Rng;
use rayon::prelude::*;

const RUNS: u32 = 4;
const BINS: usize = 100;
/// A pilot is made this much longer until the time it takes to settle is a small part of it.
const GROWTH: u64 = 4;

/// Only queues fed by streams that are the same all along have a steady state to wait for.
pub(super) fn needs_pilot(experiment: &Experiment) -> bool {
    let model = &experiment.model;
    let queueing = || model.workflows.iter().filter(|workflow| model.queues(workflow));
    let steady =
        |workflow: &Workflow| !workflow.arrivals.is_finite() && workflow.start == Time::ZERO;
    experiment.warmup == Warmup::Auto
        && experiment.horizon.is_none()
        && queueing().next().is_some()
        && model.workflows.iter().all(steady)
        && !model.changes()
}

/// One warm-up for all `policies`: the longest that any needs.
pub(super) fn choose(experiment: &Experiment, policies: &[&Policy]) -> Result<Time, sim::Error> {
    match experiment.warmup {
        Warmup::Fixed(warmup) => Ok(warmup),
        Warmup::Auto if !needs_pilot(experiment) => Ok(Time::ZERO),
        Warmup::Auto => Ok(try_each(policies.par_iter(), |policy| settle(experiment, policy))?
            .into_iter()
            .max()
            .unwrap_or_default()),
    }
}

/// Arrivals a second; for closed-loop clients, if they never had to wait.
fn rate(model: &Model, workflow: &Workflow) -> f64 {
    let Arrivals::Closed { clients, think } = &workflow.arrivals else {
        return workflow.arrivals.steady_rate().unwrap_or(0.0);
    };
    let time = |&activity: &usize| model.usual_time(activity);
    let work: f64 = workflow
        .steps()
        .iter()
        .zip(workflow.flow().visits())
        .map(|(step, visits)| time(step) * visits)
        .sum();
    f64::from(*clients) / (work + think.mean()).clamp(1e-6, 1e6)
}

fn settle(experiment: &Experiment, policy: &Policy) -> Result<Time, sim::Error> {
    let (mut model, mut policy) = (experiment.model.clone(), policy.clone());
    let kept = (0..model.workflows.len()).filter(|&index| model.queues(&model.workflows[index]));
    (policy.invocations, policy.deadlines) = kept
        .map(|index| (policy.invocations[index].clone(), policy.deadlines[index].clone()))
        .collect::<Vec<_>>()
        .into_iter()
        .unzip();
    model.workflows.retain(|workflow| experiment.model.queues(workflow));
    let overloaded = loads(&model, &policy)
        .iter()
        .zip(&model.pools)
        .any(|(load, pool)| load.least > 1.0 - 1e-9 && pool.waiting_room.is_none());
    if overloaded {
        return Ok(Time::ZERO);
    }
    let total_rate: f64 = model.workflows.iter().map(|workflow| rate(&model, workflow)).sum();
    let instances: f64 =
        model.workflows.iter().map(|workflow| workflow.expected_instances().unwrap_or(1e4)).sum();
    // The pilots cost about a tenth of the study at most, unless the study is tiny.
    let most =
        (instances * f64::from(experiment.replications) / 400.0).clamp(instances.min(2e3), 2e5);
    let mut length =
        Time::from_secs(instances.clamp(200.0, 2e3) / total_rate).clamp(Time(1_000), Time(1 << 58));
    loop {
        for workflow in &mut model.workflows {
            (workflow.duration, workflow.instances) =
                (Some(length), Some(20 * most as u64 + 10_000));
        }
        let pilot = pilot(&model, &policy, experiment.seed, length)?;
        let settled = pilot.warmup * 4 <= length
            && pilot.latency * 20 <= length
            && pilot.fewest >= 2.0 * BINS as f64;
        if settled || pilot.instances > most || length > Time(1 << 56) {
            return Ok(if pilot.interferes {
                pilot.warmup.max(pilot.latency * 3).min(length)
            } else {
                Time::ZERO
            });
        }
        length = length * GROWTH;
    }
}

#[derive(Default)]
struct Pilot {
    warmup: Time,
    /// The longest mean latency of a workflow.
    latency: Time,
    /// Whether any call waited or was turned away.
    interferes: bool,
    /// The instances of a run, in all and of the workflow that has fewest.
    instances: f64,
    fewest: f64,
}

fn pilot(model: &Model, policy: &Policy, seed: u64, length: Time) -> Result<Pilot, sim::Error> {
    let simulator = Simulator::new(model, policy, Options::default())?;
    let (seed, per_bin) =
        (Key::new(seed).named("pilot").stream().next_u64(), BINS as f64 / length.0 as f64);
    let mut pilot = Pilot { fewest: f64::MAX, ..Pilot::default() };
    let run = |run: u32| {
        let mut series = vec![[Ratio::default(); BINS]; model.workflows.len()];
        let mut ended = |ended: &Ended| {
            let bin = &mut series[ended.workflow]
                [((ended.arrival.0 as f64 * per_bin) as usize).min(BINS - 1)];
            *bin = Ratio::new(bin.total + (ended.end - ended.arrival).0 as f64, bin.count + 1.0);
        };
        let tally =
            simulator.watch(seed, run, Watch { ended: Some(&mut ended), progress: None })?;
        Ok((
            series,
            tally
                .pools
                .iter()
                .flat_map(|pool| pool.halves)
                .any(|calls| calls.delayed + calls.rejected > 0),
        ))
    };
    let all = try_each::<_, _, sim::Error>((0..RUNS).into_par_iter(), run)?;
    pilot.interferes = all.iter().any(|&(_, interferes)| interferes);
    for workflow in 0..model.workflows.len() {
        let runs: Vec<_> = all.iter().map(|(series, _)| series[workflow]).collect();
        let all = Ratio::pooled(runs.as_flattened());
        let (mean, instances) = (all.value().unwrap_or(0.0), all.count / f64::from(RUNS));
        let means: Vec<Vec<f64>> = runs
            .iter()
            .map(|run| run.iter().map(|bin| bin.value().unwrap_or(mean)).collect())
            .collect();
        pilot.warmup = pilot.warmup.max(Time::from_nanos(settling_bins(&means) / per_bin));
        pilot.latency = pilot.latency.max(Time::from_nanos(mean));
        (pilot.instances, pilot.fewest) =
            (pilot.instances + instances, pilot.fewest.min(instances));
    }
    Ok(pilot)
}
