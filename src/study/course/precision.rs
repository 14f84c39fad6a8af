//! How long a run must be to decide its targets, or else to know each miss rate within a tenth of its
//! budget, and to give its latencies intervals.

use super::pilot::Pilot;
use crate::engine::{Key, Time};
use crate::model::Period;
use crate::sim::{self, Line, Setup};
use crate::stats::Verdict;
use crate::study::bounds::Evidence;
use crate::study::replications::{Measured, Replications};

/// The runs of a pilot. Lengths are for a study of as many replications.
pub(super) const RUNS: u32 = 10;
/// The study is at most this many times as long as the pilot that sizes it, effort allowing.
const REACH: f64 = 5.0;
/// A pilot is decisive if it is wrong at most this often.
const RISK: f64 = 0.01;
/// The share of the miss budget within which a miss rate that is too close to call should be known.
const PRECISION: f64 = 0.1;
/// What the instances of a workflow should be worth as independent ones, so that 25 lie beyond its p99;
/// and what they get where that is cheap.
const WORTH: f64 = 2_500.0;
const AMPLE: f64 = 10_000.0;

/// A tail is heavy if a pilot has not met this share of the mean square of the work.
const HEAVY: f64 = 0.1;

/// Lengths are in simulated seconds; for lone instances, in instances.
pub(super) struct Request<'a> {
    pub warmup: Time,
    pub cool_down: Time,
    pub unstable: &'a [Line],
    /// The first pilot's length, and the most that a pilot may have.
    pub first: f64,
    pub most: f64,
    /// A length that is still cheap.
    pub cheap: f64,
}

/// The length that a replication needs.
pub(super) fn needed(pilot: &Pilot, request: &Request) -> Result<f64, sim::Error> {
    let mut length = request.first;
    loop {
        let runs = run(pilot, request, length)?;
        if runs.samples.iter().any(|sample| sample.overflowed) {
            return Ok(length);
        }
        let evidence = Evidence::new(&pilot.model, pilot.policy(), &runs, request.unstable);
        let (mut for_targets, mut for_figures): (f64, f64) = (0.0, 0.0);
        for workflow in 0..pilot.model.workflows.len() {
            for_targets = for_targets.max(factor_for_target(pilot, &evidence, workflow));
            for_figures =
                for_figures.max(factor_for_figures(&evidence, workflow, request.cheap / length));
        }
        let next = (length * (for_targets / REACH).clamp(1.5, 5.0)).min(request.most);
        if for_targets <= REACH.max(for_figures) || next < 1.5 * length {
            return Ok(length * for_targets.max(for_figures));
        }
        length = next;
    }
}

/// How many times as long as the pilot a study must be for the verdict on `workflow`.
fn factor_for_target(pilot: &Pilot, evidence: &Evidence, workflow: usize) -> f64 {
    let Some(target) = pilot.model.workflows[workflow].target else { return 0.0 };
    let Some(bounds) = evidence.long_run_bounds(workflow, 0.025) else { return REACH * REACH };
    let precise = ((bounds.high - bounds.low) / 2.0 / (PRECISION * (1.0 - target))).powi(2);
    let decisive =
        Verdict::of(evidence.long_run_bounds(workflow, RISK), target) != Verdict::Undecided;
    // No length shows that there is never a miss.
    if decisive || target == 1.0 { precise.min(REACH) } else { precise }
}

/// The same for its latencies. So many times as long is `cheap`.
fn factor_for_figures(evidence: &Evidence, workflow: usize, cheap: f64) -> f64 {
    let own = &evidence.model.workflows[workflow];
    if !evidence.model.queues(own) || evidence.is_held_up(workflow) {
        return 0.0;
    }
    let worth = evidence.worth(workflow).max(1.0);
    // Under a heavy tail, a longer run meets longer calls and is worth little more.
    let heavy = |&pool: &usize| evidence.work(pool).unmet_share(2) > HEAVY;
    let least = if evidence.model.pools_of(own).iter().any(heavy) { 0.0 } else { WORTH };
    cheap.clamp(least / worth, AMPLE / worth)
}

fn run(pilot: &Pilot, request: &Request, length: f64) -> Result<Replications, sim::Error> {
    let mut model = pilot.model.clone();
    let mut periods = vec![Period::as_written(Time::ZERO)];
    if model.workflows[0].arrivals.is_alone() {
        model.workflows[0].instances = Some(length.ceil() as u64);
    } else {
        for workflow in &mut model.workflows {
            workflow.instances = None;
            workflow.duration = Some(Time::from_secs(length).max(Time(1)));
        }
        let all: Vec<usize> = (0..model.workflows.len()).collect();
        periods = model.periods(&all, &pilot.rates, request.warmup, request.cool_down);
    }
    let setup = Setup { periods, unstable: request.unstable.to_vec(), ..Setup::default() };
    let runs = std::sync::Mutex::new(Replications::default());
    pilot.runs(
        (&model, setup),
        Key::new(length.to_bits()).named("precision"),
        RUNS,
        |run, tally| {
            let measured =
                Measured::new((&model, false), &pilot.plan, Some(tally), run, Default::default());
            runs.lock().expect("no thread panics").add(measured);
        },
    )?;
    let mut runs = runs.into_inner().expect("no thread panics");
    runs.sort();
    Ok(runs)
}
