//! The verdict on a target.

use super::bounds::Evidence;
use super::course::Leg;
use super::doubt::{Doubt, start_share};
use super::metrics::Part;
use super::records::{self, Drift};
use crate::analysis::later_bounds;
use crate::model::{Arrivals, Holdout};
use crate::stats::{Interval, RISK, Verdict, binomial_interval};
use serde::Serialize;
use std::fmt;

/// The fewest time slices that say anything of a later period.
const SLICES: usize = 4;

/// A workflow's share on time, against its target.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Judgement {
    /// The workflow's name.
    pub workflow: String,
    /// The wanted share.
    pub target: f64,
    /// The measured share.
    pub on_time_rate: f64,
    /// What the evidence allows, the trace's own uncertainty included.
    #[serde(flatten)]
    pub bounds: Option<Interval>,
    /// What follows from that.
    pub verdict: Verdict,
    /// Why it is undecided, or missed in spite of its share.
    pub reason: Option<Doubt>,
    /// Whom or what it covers.
    pub covers: Cover,
    /// Which records it rests on.
    pub basis: Basis,
    /// If too few records leave it undecided, about how many the trace needs in all, at this share.
    pub records_needed: Option<u64>,
    /// How the halves of a file of latencies differ, if that is beyond chance.
    pub drift: Option<Drift>,
}

impl Judgement {
    /// Whom it covers and on what evidence, to follow "covers" in a sentence.
    pub fn scope(&self) -> String {
        let basis = match self.basis {
            Basis::Given => "",
            Basis::HeldOut => " that the plan was not fitted to",
            Basis::Fitted => ", to which the plan was fitted, so it is optimistic",
        };
        let counted =
            !matches!(self.covers, Cover::Model | Cover::OneReplication | Cover::Unstable);
        format!("{}{}", self.covers, if counted { basis } else { "" })
    }
}

/// How a policy stands to the records on which it is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Basis {
    /// It was not fitted to any.
    Given,
    /// It was fitted to others.
    HeldOut,
    /// It was fitted to these.
    Fitted,
}

/// What a verdict is a statement about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cover {
    /// The model as given.
    Model,
    /// Nothing: a queue was run once, and its instances are not independent.
    OneReplication,
    /// The long run, in which every instance that waits at an unstable pool is late.
    Unstable,
    /// The trace's callers at a later time, given this many contexts.
    SameCallers(usize),
    /// The same at the one time that the trace has.
    OneMoment(usize),
    /// New callers, given this many.
    NewCallers(usize),
    /// Calls that are independent, given this many records.
    IndependentCalls(usize),
    /// A period like that which was recorded, given this many records in order of time.
    LikePeriod(usize),
}

impl fmt::Display for Cover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cover::Model => write!(f, "the model as given"),
            Cover::OneReplication => {
                write!(
                    f,
                    "nothing: instances that share a queue or a random workflow need 2 or more `replications`"
                )
            }
            Cover::Unstable => write!(
                f,
                "the long run, in which every instance that waits at an unstable pool is late"
            ),
            Cover::SameCallers(count) => write!(
                f,
                "the trace's callers at a later time, on the evidence of {count} contexts"
            ),
            Cover::OneMoment(count) => write!(
                f,
                "the trace's callers at its one time slice and at no other, on the evidence of {count} contexts"
            ),
            Cover::NewCallers(count) => write!(f, "new callers, on the evidence of {count} users"),
            Cover::IndependentCalls(count) => write!(
                f,
                "calls that are independent of each other, on the evidence of about {count} records"
            ),
            Cover::LikePeriod(count) => write!(
                f,
                "a period like the recorded one, on the evidence of about {count} records in blocks of time"
            ),
        }
    }
}

/// What bears on a verdict besides the share.
pub(super) struct Circumstances<'a> {
    pub leg: &'a Leg,
    pub basis: Basis,
    /// A pool of the workflow that has collapsed into a state that is bounded.
    pub collapsed: Option<&'a str>,
    /// Whether it recovered from its faults in the time that it gives.
    pub recovered: Option<Verdict>,
}

pub(super) fn judge(
    evidence: &Evidence,
    index: usize,
    around: &Circumstances,
) -> Option<Judgement> {
    let (model, merged) = (evidence.model, &evidence.runs.workflows[index]);
    let workflow = &model.workflows[index];
    let target = workflow.target?;
    let measured = evidence.runs.pooled(Part::Workflow(index), "on_time_rate").value();
    let share = measured.unwrap_or(0.0);
    // Bounds that are not exact get half of the risk.
    let risk = if evidence.is_independent(index) { RISK } else { RISK / 2.0 };
    // A start that was not forgotten may have had no misses at all.
    let settled = 1.0 - start_share(around.leg).min(0.5);
    let simulated = evidence.long_run_bounds(index, risk).map(|bounds| Interval {
        low: if settled < 1.0 { (1.0 - (1.0 - bounds.low) / settled).max(0.0) } else { bounds.low },
        ..bounds
    });
    let binomial = |trials: usize, risk: f64| binomial_interval(share, trials as f64, risk);
    let by_blocks = records::block_bounds(evidence, index, RISK / 2.0);
    let mut few_slices = None;
    let (traced, covers) = match (model.contexts_of(workflow), merged.records) {
        _ if evidence.is_held_up(index) && share == 0.0 => (None, Cover::Unstable),
        _ if simulated.is_none() && measured.is_some() => (None, Cover::OneReplication),
        (Some((data, contexts)), _) => {
            let later = later_bounds(data, contexts, &merged.contexts, share, RISK);
            let measured =
                records::measured_contexts(evidence, index).filter(|_| data.filled > 0.0);
            let count = measured.unwrap_or(usize::MAX).min(contexts.list().len());
            let covers = match (data.holdout, contexts.slices().len()) {
                (Holdout::Users, _) => Cover::NewCallers(contexts.users()),
                (_, 1) if around.basis != Basis::HeldOut => Cover::OneMoment(count),
                (_, slices) => {
                    few_slices = (slices < SLICES).then_some(Doubt::FewSlices(slices));
                    Cover::SameCallers(count)
                }
            };
            (Some(later.hull(binomial(count.max(1), RISK))), covers)
        }
        (None, Some(records)) if by_blocks.is_some() => {
            (Some(binomial(records, RISK)), Cover::LikePeriod(records))
        }
        (None, Some(records)) => (Some(binomial(records, RISK)), Cover::IndependentCalls(records)),
        (None, None) if evidence.is_held_up(index) => (None, Cover::Unstable),
        (None, None) => (None, Cover::Model),
    };
    let if_even = simulated.map(|bounds| traced.map_or(bounds, |traced| bounds.hull(traced)));
    let bounds = if_even.map(|bounds| by_blocks.map_or(bounds, |blocks| bounds.hull(blocks)));
    let by_bounds = Verdict::of(bounds, target);
    let (mut verdict, mut reason) = match measured {
        None if evidence.is_held_up(index) => (Verdict::Missed, None),
        None => (Verdict::Undecided, Some(Doubt::NothingJudged)),
        Some(_) => weigh(evidence, index, around, by_bounds),
    };
    if verdict == Verdict::Met && few_slices.is_some() {
        (verdict, reason) = (Verdict::Undecided, few_slices);
    }
    let drift = records::drift(evidence, index).filter(|_| around.basis != Basis::HeldOut);
    let one_half_misses = drift.filter(|drift| drift.earlier.min(drift.later) < target);
    if let Some(drift) = one_half_misses.filter(|_| verdict != Verdict::Missed) {
        verdict = Verdict::Undecided;
        reason = reason.or(Some(Doubt::Drifts { later_is_worse: drift.later < drift.earlier }));
    } else if by_bounds != Verdict::of(if_even, target) {
        reason = reason.or(Some(Doubt::Bursts));
    }
    let needed = match covers {
        Cover::IndependentCalls(have)
        | Cover::OneMoment(have)
        | Cover::SameCallers(have)
        | Cover::LikePeriod(have) => {
            trials_needed(share, target).filter(|&count| count > have as u64)
        }
        _ => None,
    };
    let is_open = |bounds: Interval| Verdict::of(Some(bounds), target) == Verdict::Undecided;
    if matches!(covers, Cover::SameCallers(_)) && needed.is_none() && traced.is_some_and(is_open) {
        reason = reason.or(Some(Doubt::Unsteady));
    }
    // Where the simulation alone would decide, it is the records that are lacking.
    if let Some(simulated) = simulated
        && reason.is_none()
        && verdict == Verdict::Undecided
        && needed.is_none()
        && Verdict::of(Some(simulated), target) == Verdict::Undecided
    {
        let without_tail = Verdict::of(evidence.bounds(index, risk), target);
        reason = Some(
            match without_tail == Verdict::Met
                && evidence.unmet_misses(index) > 0.1 * (1.0 - target)
            {
                true => Doubt::HeavyTail,
                false => Doubt::TooClose(factor_needed(share, simulated, target)),
            },
        );
    }
    Some(Judgement {
        workflow: workflow.name.clone(),
        target,
        on_time_rate: share,
        bounds,
        verdict,
        reason,
        covers,
        basis: around.basis,
        drift,
        records_needed: needed
            .filter(|_| by_bounds == Verdict::Undecided)
            .map(|count| count * if around.basis == Basis::HeldOut { 2 } else { 1 }),
    })
}

/// What is left of the verdict that the bounds give, in these circumstances.
fn weigh(
    evidence: &Evidence,
    index: usize,
    around: &Circumstances,
    by_bounds: Verdict,
) -> (Verdict, Option<Doubt>) {
    let (model, samples) = (evidence.model, &evidence.runs.samples);
    let workflow = &model.workflows[index];
    let allowed = workflow.recover_within.unwrap_or_default();
    let cut = samples.iter().any(|sample| sample.overflowed) && !workflow.arrivals.is_alone();
    if evidence.is_held_up(index) && by_bounds == Verdict::Missed {
        return (Verdict::Missed, None);
    } else if cut {
        return (Verdict::Undecided, Some(Doubt::Cut));
    } else if around.leg.needs_length {
        return (Verdict::Undecided, Some(Doubt::NeedsLength));
    } else if around.recovered == Some(Verdict::Missed) && by_bounds != Verdict::Missed {
        return (Verdict::Missed, Some(Doubt::RecoversLate(allowed)));
    }
    let of_length = Doubt::of_length(around.leg, samples.len());
    // An empty start flatters a queue, so what it misses is missed. Cold sandboxes, and clients who all
    // begin at once, make the start the worst part.
    let harsh_start = model.services_of(workflow).any(|service| service.sandbox.is_some())
        || model.workflows.iter().any(|own| matches!(own.arrivals, Arrivals::Closed { .. }));
    if by_bounds == Verdict::Missed && !(harsh_start && of_length.is_some()) {
        return (Verdict::Missed, None);
    }
    let mut traces = model.services_of(workflow).filter_map(|service| service.time.recorded());
    let unread = traces.find_map(|trace| model.data[trace.data].unread.clone());
    let doubt = of_length
        .or(unread.map(Doubt::Unread))
        .or_else(|| records::blind_repeat(evidence, index))
        .or(around.collapsed.map(|pool| Doubt::Collapses(pool.into())))
        .or((around.recovered == Some(Verdict::Undecided))
            .then_some(Doubt::RecoveryUnknown(allowed)));
    (if doubt.is_some() { Verdict::Undecided } else { by_bounds }, doubt)
}

/// How many times as much evidence would put `bounds` on one side of the target, if the share stayed.
fn factor_needed(share: f64, bounds: Interval, target: f64) -> Option<u64> {
    let margin = if share > target { share - bounds.low } else { bounds.high - share };
    let ratio = margin / (share - target).abs();
    // Without a miss the margin shrinks with the count, and otherwise with its root.
    let factor = 2.0 * if share == 1.0 { ratio } else { ratio * ratio };
    (factor <= 1_000.0).then(|| factor.ceil() as u64)
}

/// The trials that would show `target` to be met if `share` of them were on time. For a share that is
/// no higher than the target, those that would show it without a miss.
fn trials_needed(share: f64, target: f64) -> Option<u64> {
    let share = if share > target { share } else { 1.0 };
    let enough = |trials: u64| binomial_interval(share, trials as f64, RISK).low >= target;
    let mut ends = (0, (0..40).map(|power| 1 << power).find(|&trials| enough(trials))?);
    while ends.1 - ends.0 > 1 {
        let middle = u64::midpoint(ends.0, ends.1);
        *if enough(middle) { &mut ends.1 } else { &mut ends.0 } = middle;
    }
    Some(ends.1)
}
