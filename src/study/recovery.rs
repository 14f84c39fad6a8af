//! Whether a workflow recovers from its faults.

use super::bounds::student;
use super::over_time::{Window, Windows};
use crate::engine::Time;
use crate::model::{Model, Workflow};
use crate::sim::{Share, Slots};
use crate::stats::settling::mean;
use crate::stats::{Estimate, Interval, Ratio, Verdict, standard_deviation, student_quantile};
use serde::Serialize;

/// Without a target, a workflow has recovered if its share on time is within this of what it was,
const SHARE: f64 = 0.02;
/// and with or without one, its mean latency within this factor.
const LATENCY: f64 = 2.0;

/// How a workflow does after the last fault, against before the first.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Recovery {
    /// Met if it recovered, and missed if it did not.
    pub verdict: Verdict,
    /// The share on time before, if anything was measured then.
    pub before: Option<f64>,
    /// The least share that counts as recovered: the target if that was reached before, and else a little
    /// below the share before.
    pub needed: f64,
    /// The share on time in the last quarter of the run after the faults.
    pub after: Option<f64>,
    /// If it recovered, the seconds from the end of the faults until it was as before.
    pub time: Option<f64>,
    /// Whether the backlog at one of its pools still grows, or is caught in a collapse.
    pub backlog: bool,
    /// With `recover_within`, whether it recovered from each fault in that time.
    pub in_time: Option<Verdict>,
}

/// The worse of two verdicts.
fn worse(a: Verdict, b: Verdict) -> Verdict {
    match (a, b) {
        (Verdict::Missed, _) | (_, Verdict::Missed) => Verdict::Missed,
        (Verdict::Met, Verdict::Met) => Verdict::Met,
        _ => Verdict::Undecided,
    }
}

/// `rows` are the windows in which anything arrived.
pub(super) fn judge(
    model: &Model,
    workflow: usize,
    windows: &Windows,
    rows: &[Window],
    backlog: bool,
) -> Option<Recovery> {
    let own = &model.workflows[workflow];
    let first = model.faults.iter().map(|fault| fault.from).min()?;
    let last = model.faults.iter().map(|fault| fault.to).max()?;
    // Instances that arrive just before a fault are caught by it. A long deadline says little about how
    // long before.
    let exposed = own.deadline.unwrap_or_default().min(Time(first.0 / 2));
    let earlier = 0..((first - exposed).0 / windows.length.0) as usize;
    let calm = (last.0.div_ceil(windows.length.0) as usize).min(windows.count);
    let later = windows.count - (windows.count - calm).div_ceil(4)..windows.count;

    let before = Ratio::pooled(&windows.shares(&earlier)).value();
    let needed = match (own.target, before) {
        (Some(target), Some(before)) if before < target => before - SHARE.min(1.0 - target),
        (Some(target), _) => target,
        (None, before) => before.unwrap_or(1.0) - SHARE,
    };
    let usual = windows.latency(&earlier).map_or(f64::MAX, |mean| mean.value * LATENCY);
    let after = Estimate::mean(&windows.shares(&later));
    let quickness = windows.latency(&later).and_then(|mean| mean.interval);
    let quickness = quickness.map(|Interval { low, high }| Interval { low: -high, high: -low });
    let on_time = Verdict::of(after.and_then(|after| after.interval), needed);
    let verdict =
        if backlog { Verdict::Missed } else { worse(on_time, Verdict::of(quickness, -usual)) };

    let is_back = |one: &&Window| {
        one.from >= last.secs()
            && one.on_time_rate.value >= needed
            && one.latency_mean.is_some_and(|mean| mean.value <= usual)
    };
    let mut time = rows.iter().find(is_back).map(|one| one.from - last.secs());
    let mut in_time = None;
    if let Some(allowed) = own.recover_within {
        // The end of the run counts only if it is past the time that is allowed.
        let overdue = windows.length * later.start as u64 >= last + allowed;
        let mut all =
            if overdue && verdict == Verdict::Missed { Verdict::Missed } else { Verdict::Met };
        let mut longest = Some(0.0);
        for outage in 0..model.outages(own).len() {
            let samples = windows.runs.samples.iter();
            let runs: Vec<&[Share]> =
                samples.map(|sample| &sample.recoveries[workflow][outage][..]).collect();
            let (verdict, time) = within(model, own, allowed, &runs);
            all = worse(all, verdict);
            longest = longest.zip(time).map(|(a, b)| f64::max(a, b));
        }
        (in_time, time) = (Some(all), longest);
    }
    Some(Recovery {
        verdict,
        before,
        needed,
        after: after.map(|after| after.value),
        time: time.filter(|_| verdict == Verdict::Met),
        backlog,
        in_time,
    })
}

/// Whether a workflow is back at its target the `allowed` time after one outage, and the mean seconds
/// that this takes, if the slots show it. `runs` has each replication's slots.
fn within(
    model: &Model,
    workflow: &Workflow,
    allowed: Time,
    runs: &[&[Share]],
) -> (Verdict, Option<f64>) {
    let (target, slots) = (workflow.target.unwrap_or(1.0), Slots::of(model, workflow));
    let tolerated = (2.0 * (1.0 - target)).min(1.0 - target / 2.0);
    let due = (0..).find(|&slot| slots.start(slot) >= allowed).unwrap_or(0);
    let shares = |from: usize, count: usize| -> Vec<Ratio> {
        let sum = |run: &&[Share]| {
            run.iter().skip(from).take(count).fold(Ratio::default(), |sum, one| {
                Ratio::new(sum.total + one.on_time as f64, sum.count + one.arrived as f64)
            })
        };
        runs.iter().map(sum).collect()
    };
    let [just_after, as_long_again] =
        [Slots::EVEN / 8, Slots::EVEN / 2].map(|count| shares(due, count));
    let Some(share) = Ratio::pooled(&as_long_again).value() else {
        return (Verdict::Undecided, None);
    };

    let counts: Vec<usize> = runs.iter().map(|run| slots_of_misses(run, tolerated)).collect();
    let times: Vec<f64> = counts.iter().map(|&count| slots.start(count).secs()).collect();
    let over = runs.iter().zip(&counts).all(|(run, &count)| count == 0 || count < run.len());
    let time = over.then(|| mean(&times));
    let Some(spread) = standard_deviation(&times) else { return (Verdict::Undecided, time) };
    // The slack keeps rounding from deciding a recovery that is exactly in time.
    let (count, limit) = (times.len() as f64, slots.start(due).secs() * (1.0 + 1e-9));
    let margin = spread * student_quantile(0.975, times.len() - 1);
    let below = |shares: &[Ratio], least, risk| {
        Verdict::of(student(shares, risk), least) == Verdict::Missed
    };
    let mut later_slots = due..runs.iter().map(|run| run.len()).max().unwrap_or(0);
    let late = mean(&times) - margin / count.sqrt() > limit
        || below(&just_after, target, 0.025)
        || below(&as_long_again, target, 0.025)
        || later_slots.any(|slot| below(&shares(slot, 1), 1.0 - tolerated, 1e-4));
    // Not the mean replication must be back in time, but nearly every one.
    let in_time = mean(&times) + margin * (1.0 + 1.0 / count).sqrt() <= limit && share >= target;
    let verdict = match (late, in_time) {
        (true, _) => Verdict::Missed,
        (false, true) => Verdict::Met,
        (false, false) => Verdict::Undecided,
    };
    (verdict, time)
}

/// The leading slots whose misses most exceed the share that is `tolerated`. Ordinary misses later on do
/// not add up to that.
fn slots_of_misses(slots: &[Share], tolerated: f64) -> usize {
    let (mut excess, mut most, mut count) = (0.0, 0.0, 0);
    for (index, slot) in slots.iter().enumerate() {
        excess += (slot.arrived - slot.on_time) as f64 - tolerated * slot.arrived as f64;
        if excess > most {
            (most, count) = (excess, index + 1);
        }
    }
    count
}
