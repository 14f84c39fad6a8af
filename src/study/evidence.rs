//! How sure a share on time is, and the verdict on a target.

use super::replications::Replications;
use crate::model::{Contexts, Holdout, Model};
use crate::stats::{Estimate, Interval, Ratio, Verdict, binomial_interval, student_quantile};
use serde::Serialize;
use std::fmt;

/// The chance that a verdict of met, or of missed, is wrong.
const RISK: f64 = 0.05;
/// The slices of a trace are cut into this many consecutive blocks, to see drift over time.
const BLOCKS: usize = 3;

/// A workflow's share on time, against its target.
#[derive(Clone, Debug, Serialize)]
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
    /// Whom or what it covers.
    pub covers: Cover,
    /// Which records it rests on.
    pub basis: Basis,
    /// If too few records leave it undecided, about how many the trace needs in all, at this share.
    pub records_needed: Option<u64>,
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
pub enum Cover {
    /// The model as given.
    Model,
    /// Nothing: a queue was run once, and its instances are not independent.
    OneReplication,
    /// The long run, in which an unstable pool makes nearly every instance late.
    Unstable,
    /// The trace's callers at a later time, given this many contexts.
    SameCallers(usize),
    /// New callers, given this many.
    NewCallers(usize),
    /// Calls that are independent, given this many records.
    IndependentCalls(usize),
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
                "the long run, in which the unstable pool makes nearly every instance late"
            ),
            Cover::SameCallers(count) => write!(
                f,
                "the trace's callers at a later time, on the evidence of {count} contexts"
            ),
            Cover::NewCallers(count) => write!(f, "new callers, on the evidence of {count} users"),
            Cover::IndependentCalls(count) => write!(
                f,
                "calls that are independent of each other, on the evidence of about {count} records"
            ),
        }
    }
}

/// The t interval of the pooled share of `parts`, with `risk` at each end.
fn student(parts: &[Ratio], risk: f64) -> Option<Interval> {
    let (estimate, freedom) =
        (Estimate::mean(parts)?, parts.iter().filter(|part| part.count > 0.0).count() - 1);
    let margin = estimate.margin()? * student_quantile(1.0 - risk, freedom)
        / student_quantile(0.975, freedom);
    Some(estimate.within(margin).interval?.clamp(0.0, 1.0))
}

/// Bounds on a workflow's share on time, for the model as given, with `risk` at each end.
///
/// Independent instances are binomial trials. Those that share a queue or a generated workflow miss in bursts, so the t
/// interval over replications is used; since that collapses when misses are rare, it is widened to
/// a binomial interval on as many trials as the instances are worth.
pub(super) fn on_time_bounds(
    model: &Model,
    runs: &Replications,
    workflow: usize,
    risk: f64,
) -> Option<Interval> {
    let shares = runs.of_workflow(workflow, "on_time_rate");
    let pooled = Ratio::pooled(&shares);
    let share = pooled.value()?;
    if !model.queues(&model.workflows[workflow]) && !model.is_generated() {
        return Some(binomial_interval(share, pooled.count, risk));
    }
    let between = student(&shares, risk)?;
    let worth = |parts: &[Ratio], variance: f64| {
        let freedom = parts.iter().filter(|part| part.count > 0.0).count().checked_sub(1)?;
        let error = Estimate::mean(parts)?.margin()? / student_quantile(0.975, freedom);
        (error > 0.0).then(|| variance / (error * error))
    };
    // Until misses are many, their own scatter says little, and that of the latency stands in.
    let rare = share.min(1.0 - share) * pooled.count < 100.0 * shares.len() as f64;
    let by_latency = rare.then(|| {
        worth(
            &runs.of_workflow(workflow, "latency_mean"),
            runs.workflows[workflow].latency.variance(),
        )
    });
    let trials = by_latency
        .flatten()
        .into_iter()
        .chain(worth(&shares, share * (1.0 - share)))
        .fold(pooled.count, f64::min);
    Some(between.hull(binomial_interval(share, trials.max(shares.len() as f64), risk)))
}

pub(super) fn judge(
    model: &Model,
    runs: &Replications,
    index: usize,
    unstable: bool,
    basis: Basis,
) -> Option<Judgement> {
    let (workflow, merged) = (&model.workflows[index], &runs.workflows[index]);
    let (target, share) = (
        workflow.target?,
        Ratio::pooled(&runs.of_workflow(index, "on_time_rate")).value().unwrap_or(0.0),
    );
    let simulated = on_time_bounds(model, runs, index, RISK);
    let binomial = |trials: usize, risk: f64| binomial_interval(share, trials as f64, risk);
    let (traced, covers) = match (model.contexts_of(workflow), merged.records) {
        _ if unstable => (None, Cover::Unstable),
        _ if simulated.is_none() => (None, Cover::OneReplication),
        // Misses cluster by user, and users are few: this bound is taken at the two-sided level.
        (Some((data, contexts)), _) if data.holdout == Holdout::Users => {
            (Some(binomial(contexts.users(), RISK / 2.0)), Cover::NewCallers(contexts.users()))
        }
        (Some((_, contexts)), _) => {
            let exact = binomial(contexts.list().len(), RISK);
            let drift = student(&by_block(contexts, &merged.contexts), RISK);
            (
                Some(drift.map_or(exact, |drift| exact.hull(drift))),
                Cover::SameCallers(contexts.list().len()),
            )
        }
        (None, Some(records)) => (Some(binomial(records, RISK)), Cover::IndependentCalls(records)),
        (None, None) => (None, Cover::Model),
    };
    let bounds = simulated
        .filter(|_| !unstable)
        .map(|bounds| traced.map_or(bounds, |traced| bounds.hull(traced)));
    let verdict = if unstable { Verdict::Missed } else { Verdict::of(bounds, target) };
    let needed = match covers {
        Cover::IndependentCalls(have) | Cover::SameCallers(have) => {
            trials_needed(share, target).filter(|&count| count > have as u64)
        }
        _ => None,
    };
    Some(Judgement {
        workflow: workflow.name.clone(),
        target,
        on_time_rate: share,
        bounds,
        verdict,
        covers,
        basis,
        records_needed: needed
            .filter(|_| verdict == Verdict::Undecided)
            .map(|count| count * if basis == Basis::HeldOut { 2 } else { 1 }),
    })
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

/// The share on time in each block of consecutive slices.
fn by_block(contexts: &Contexts, counts: &[[u64; 2]]) -> [Ratio; BLOCKS] {
    let mut slices: Vec<u32> = contexts.list().iter().map(|context| context.slice).collect();
    slices.sort_unstable();
    slices.dedup();
    let mut blocks = [Ratio::default(); BLOCKS];
    for (context, &[runs, misses]) in contexts.list().iter().zip(counts) {
        let block = &mut blocks
            [slices.partition_point(|&slice| slice < context.slice) * BLOCKS / slices.len()];
        *block = Ratio::new(block.total + (runs - misses) as f64, block.count + runs as f64);
    }
    blocks
}
