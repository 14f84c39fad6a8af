//! Results over time, and whether a system recovers from its faults.

use super::replications::Replications;
use crate::analysis::round_tick;
use crate::engine::Time;
use crate::model::{Experiment, Model};
use crate::sim::WindowTally;
use crate::stats::{Estimate, Interval, Ratio, Verdict};
use serde::Serialize;
use std::ops::Range;

/// A system has recovered if its share on time is back to within this of what it was,
const SHARE: f64 = 0.02;
/// and its mean latency to within this factor.
const LATENCY: f64 = 2.0;

/// The instances that arrived in one stretch of time.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Window {
    /// When it begins, in seconds.
    pub from: f64,
    /// When it ends.
    pub to: f64,
    /// How many arrived, in a mean replication.
    pub arrived: f64,
    /// Their share on time.
    pub on_time_rate: Estimate,
    /// The mean latency of those that completed.
    pub latency_mean: Option<Estimate>,
}

/// How a workflow does after the last fault, against before the first.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Recovery {
    /// Met if it recovered, and missed if it did not.
    pub verdict: Verdict,
    /// The share on time before, if anything was measured then.
    pub before: Option<f64>,
    /// The least share that counts as recovered: a little below that, or else the target or 1.
    pub needed: f64,
    /// The share on time in the last quarter of the run after the faults.
    pub after: Option<f64>,
    /// If it recovered, the seconds from the end of the faults to the first window that was as before.
    pub time: Option<f64>,
}

/// One workflow's results over time.
#[derive(Clone, Debug, Default, Serialize)]
pub struct OverTime {
    /// Those in which anything arrived. There are none without a `window` or a fault.
    pub windows: Vec<Window>,
    /// Set if the model has faults.
    pub recovery: Option<Recovery>,
}

/// The length of a window: as given, or for a model with faults about a hundredth of the run.
pub(super) fn window(experiment: &Experiment) -> Option<Time> {
    let last = experiment.model.disruptions.iter().map(|fault| fault.to).max();
    let automatic = |last: Time| round_tick(Time(experiment.span().unwrap_or(last * 3).0 / 100));
    experiment.window.or(last.map(automatic))
}

pub(super) fn summarise(
    model: &Model,
    runs: &Replications,
    workflow: usize,
    length: Time,
) -> OverTime {
    let all = || runs.samples.iter().map(|sample| &sample.windows[workflow][..]);
    let count = all().map(<[_]>::len).max().unwrap_or(0);
    let ratios = |windows: &Range<usize>, figure: fn(&WindowTally) -> Ratio| -> Vec<Ratio> {
        let own = |run: &[WindowTally]| -> Vec<Ratio> {
            run.iter().take(windows.end).skip(windows.start).map(figure).collect()
        };
        all().map(|run| Ratio::pooled(&own(run))).collect()
    };
    let share = |windows: &Range<usize>| {
        ratios(windows, |one| Ratio::new(one.on_time as f64, one.arrived as f64))
    };
    let latency = |windows: &Range<usize>| {
        Estimate::mean(&ratios(windows, |one| {
            Ratio::new(one.latency as f64 / 1e9, one.completed as f64)
        }))
    };
    let within = |estimate: Estimate, most: f64| Estimate {
        interval: estimate.interval.map(|bounds| bounds.clamp(0.0, most)),
        ..estimate
    };
    let window = |index: usize| {
        let shares = share(&(index..index + 1));
        Some(Window {
            from: (length * index as u64).secs(),
            to: (length * (index as u64 + 1)).secs(),
            arrived: Ratio::pooled(&shares).count / shares.len() as f64,
            on_time_rate: within(Estimate::mean(&shares)?, 1.0),
            latency_mean: latency(&(index..index + 1)).map(|mean| within(mean, f64::MAX)),
        })
    };
    let windows: Vec<Window> = (0..count).filter_map(window).collect();

    let (faults, own) = (&model.disruptions, &model.workflows[workflow]);
    let recover = |(first, last): (Time, Time)| {
        // Instances that arrive just before a fault are caught by it. A long deadline says little
        // about how long before.
        let exposed = own.deadline.unwrap_or_default().min(Time(first.0 / 2));
        let earlier = 0..((first - exposed).0 / length.0) as usize;
        let calm = (last.0.div_ceil(length.0) as usize).min(count);
        let later = count - (count - calm).div_ceil(4)..count;
        let before = Ratio::pooled(&share(&earlier)).value();
        let needed = before.or(own.target).unwrap_or(1.0) - SHARE;
        let (after, usual) = (
            Estimate::mean(&share(&later)),
            latency(&earlier).map_or(f64::MAX, |mean| mean.value * LATENCY),
        );
        let quick = latency(&later)
            .and_then(|mean| mean.interval)
            .map(|Interval { low, high }| Interval { low: -high, high: -low });
        let verdict = match (
            Verdict::of(after.and_then(|after| after.interval), needed),
            Verdict::of(quick, -usual),
        ) {
            (Verdict::Missed, _) | (_, Verdict::Missed) => Verdict::Missed,
            (Verdict::Met, Verdict::Met) => Verdict::Met,
            _ => Verdict::Undecided,
        };
        let is_back = |one: &&Window| {
            one.from >= last.secs()
                && one.on_time_rate.value >= needed
                && one.latency_mean.is_some_and(|mean| mean.value <= usual)
        };
        let time = windows
            .iter()
            .find(is_back)
            .filter(|_| verdict == Verdict::Met)
            .map(|one| one.from - last.secs());
        Recovery { verdict, before, needed, after: after.map(|after| after.value), time }
    };
    let span =
        faults.iter().map(|fault| fault.from).min().zip(faults.iter().map(|fault| fault.to).max());
    OverTime { recovery: span.filter(|_| count > 0).map(recover), windows }
}
