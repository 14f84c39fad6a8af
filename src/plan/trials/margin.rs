//! The room that a plan leaves for records that it has not seen.

use crate::analysis::{Candidates, later_bounds};
use crate::engine::Time;
use crate::model::{Model, Workflow};
use crate::sim::WorkflowTally;
use crate::stats::{RISK, Ratio};

/// The held-out half differs from the fitted one by about a quarter of the margin that its verdict needs.
const BETWEEN_HALVES: f64 = 1.25;
/// A period can be worse throughout, which no scatter within it shows. So there is always room for this
/// share of further misses. It was chosen on WS-DREAM.
const GROWTH: f64 = 0.2;
/// How much more often than in its records a service is taken to fail. It was chosen on WS-DREAM, where
/// anything from half of this to twice as much holds on later records, at costs within a tenth.
pub(crate) const WORSENING: f64 = 0.01;

/// The share of misses to aim at on the `fitted` half, where its blocks cannot validate a plan. That is
/// half of the `budget`; or less where records are replayed by time, since each miss then hangs on a few
/// of them, and their count scatters in both halves.
pub(crate) fn aim_within(fitted: &Model, workflow: &Workflow, budget: f64) -> f64 {
    let traces = fitted.services_of(workflow).filter_map(|service| service.time.recorded());
    let timed = traces.filter(|own| own.log.as_ref().is_some_and(|log| log.clock().is_some()));
    let allowed = budget * timed.map(|own| own.measured).min().unwrap_or(0) as f64;
    // The most misses with which a verdict can still be met.
    let provable = allowed - 2.0 * allowed.sqrt() - 1.0;
    if provable < 1.0 {
        return budget / 2.0;
    }
    // The count that stays below that by 2.5 standard errors of the difference between two halves.
    let spread = 2.5 * std::f64::consts::SQRT_2;
    let count = (((spread * spread + 4.0 * provable).sqrt() - spread) / 2.0).powi(2);
    budget * (count / allowed).clamp(0.1, 0.5)
}

/// What the trial `runs` of a plan show on the `fitted` half of a joint trace: its share of misses, with
/// all contexts counting alike, and the margin by which that must stay under the budget for its verdict on
/// the other half to be met. The margin follows the scatter between blocks of time.
pub(crate) fn validate<'a>(
    fitted: &Model,
    workflow: &Workflow,
    runs: impl Iterator<Item = &'a WorkflowTally>,
) -> Option<(f64, f64)> {
    let (data, contexts) = fitted.contexts_of(workflow)?;
    let mut counts = vec![[0; 2]; contexts.list().len()];
    for run in runs {
        for (sum, [instances, misses]) in counts.iter_mut().zip(&run.contexts) {
            *sum = [sum[0] + instances, sum[1] + misses];
        }
    }
    let drawn = counts.iter().filter(|[instances, _]| *instances > 0);
    let each: Vec<Ratio> =
        drawn.map(|&[instances, misses]| Ratio::single(misses as f64 / instances as f64)).collect();
    let miss = Ratio::pooled(&each).value()?;
    let for_verdict = 1.0 - miss - later_bounds(data, contexts, &counts, 1.0 - miss, RISK).low;
    Some((miss, (BETWEEN_HALVES * for_verdict).max(GROWTH * miss)))
}

/// Makes the recorded services of a step fail more often, by at `most` this share, so that its plan keeps
/// a backup for one that has never failed yet. A backup that never fires is free. With few services, that is
/// done only as far as it adds at most `allowed` to the chance that none of the `usable` replies within
/// the `deadline`.
pub(crate) fn worsen(
    model: &Model,
    activity: usize,
    all: &mut Candidates,
    usable: &[usize],
    deadline: Time,
    (most, allowed): (f64, f64),
) {
    let is_recorded = |&service: &usize| model.services[service].time.recorded().is_some();
    let recorded: Vec<bool> = model.activities[activity].services.iter().map(is_recorded).collect();
    let none_replies = |extra: f64| -> f64 {
        let late = |&index: &usize| {
            let late = all.0[index].law.late(deadline);
            if recorded[index] { late + extra * (1.0 - late) } else { late }
        };
        usable.iter().map(late).product()
    };
    let mut ladder = [1.0, 0.25, 0.0625].into_iter().map(|factor| factor * most);
    let Some(extra) = ladder.find(|&extra| none_replies(extra) - none_replies(0.0) <= allowed)
    else {
        return;
    };
    for (candidate, _) in all.0.iter_mut().zip(recorded).filter(|(_, recorded)| *recorded) {
        candidate.law.fail_more(extra);
    }
}
