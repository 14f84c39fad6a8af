//! Binds one service to each activity by time, cost and reliability.
//!
//! After Cheng, "Hierarchical Cloud Service Workflow Scheduling Optimization Schema using Heuristic
//! Generic Algorithm". A *task* is an activity, however many steps invoke it. Waiting is left out.

mod best;
mod circuit;
mod problem;
mod relaxation;
mod searches;

use crate::analysis::replies;
use crate::engine::Key;
use crate::model::{Model, Qos, Selecting, Selector, Workflow, limits};
use crate::policy::needs::{self, Need};
use indexmap::IndexSet;
use problem::Problem;
use rayon::prelude::*;
use std::collections::BTreeMap;

/// The candidates that `best` looks at before it settles for a gap: about a second's work.
const EFFORT: usize = 400_000_000;
/// The limits on time at which the front is sought.
const FRONT_POINTS: usize = 32;

/// The services that a workflow's activities are bound to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Binding {
    /// By activity: the bound service and then the runners-up, by their places in its list.
    pub ranked: BTreeMap<usize, Vec<usize>>,
    /// What the workflow comes to with them.
    pub qos: Qos,
    /// The best of each quality that any binding gives.
    pub ideal: Qos,
    /// The objective's value.
    pub fitness: f64,
    /// Whether it keeps to the limits. If not, it is the nearest to them that was found.
    pub feasible: bool,
    /// Whether it is proven that no binding does.
    pub hopeless: bool,
    /// A proven limit on how much fitter another binding is, as a share of this one's fitness.
    pub gap: Option<f64>,
    /// How many bindings there are; infinite past 1e308.
    pub bindings: f64,
}

/// The problem of a workflow, and the activity of each task.
fn pose(
    model: &Model,
    workflow: &Workflow,
    settings: &Selecting,
) -> Result<(Problem, Vec<usize>), String> {
    let supported = Need::FLAT | Need::LongRoutes;
    if let Some(reason) = needs::declined(needs::of_workflow(model, workflow), supported) {
        return Err(format!(
            "`select` cannot handle {reason}, which workflow `{}` has",
            workflow.name
        ));
    }
    let mut activities = IndexSet::new();
    let task_of: Vec<usize> =
        workflow.steps().iter().map(|&activity| activities.insert_full(activity).0).collect();
    let candidates = |&activity: &usize| {
        let activity = &model.activities[activity];
        let qos = |&service: &usize| {
            let service = &model.services[service];
            let (time, scale, failure) = service.behaviour_at(crate::engine::Time::ZERO);
            let (mean, chance) = replies(time);
            // Adding 0 clears the sign of a zero, whose bits would sort last.
            let qos = [mean * scale * activity.scale, service.cost + 0.0, chance * (1.0 - failure)];
            qos[0].is_finite().then_some(qos).ok_or_else(|| {
                format!(
                    "`select` goes by mean times, and service `{}` has none that is finite",
                    service.name
                )
            })
        };
        activity.services.iter().map(qos).collect::<Result<Vec<_>, _>>()
    };
    let tasks = activities.iter().map(candidates).collect::<Result<Vec<_>, _>>()?;
    Ok((
        Problem::new(workflow.flow(), &task_of, &tasks, settings),
        activities.into_iter().collect(),
    ))
}

/// Each activity keeps its `kept` best services.
pub(super) fn select(
    model: &Model,
    workflow: &Workflow,
    settings: &Selecting,
    kept: impl Fn(usize) -> usize,
    key: Key,
) -> Result<Binding, String> {
    let (problem, activities) = pose(model, workflow, settings)?;
    let (bindings, scratch) = (problem.bindings(), &mut Default::default());
    let pool = |task: usize, candidate: usize| {
        let pool = model.services[model.activities[activities[task]].services[candidate]].pool?;
        Some((pool, model.pools[pool].servers))
    };
    let (binding, bound) = match settings.selector {
        Selector::Genetic(breeding) => {
            (searches::genetic(&problem, breeding, &mut key.stream()), None)
        }
        Selector::Sjfr => (searches::sjfr(&problem, pool), None),
        Selector::Exhaustive if bindings > limits::BINDINGS => {
            return Err(format!(
                "workflow `{}` has {bindings:.2e} bindings, and `exhaustive` takes at most {:e}; `best` needs no such limit",
                workflow.name,
                limits::BINDINGS
            ));
        }
        Selector::Exhaustive => (searches::exhaustive(&problem), Some(None)),
        Selector::Best { gap } => {
            let (binding, bound) = best::best(&problem, gap, EFFORT);
            (binding, Some(bound))
        }
    };
    let (score, qos) = (problem.score(&binding, scratch), problem.totals(&binding, scratch).into());
    let ranked = |(task, &activity): (usize, &usize)| {
        if kept(activity) == 1 {
            return (activity, vec![binding[task]]);
        }
        let mut others: Vec<_> =
            problem.alternatives(&binding, task, scratch).enumerate().collect();
        others.remove(binding[task]);
        others.sort_by(|(_, a), (_, b)| {
            a.excess.total_cmp(&b.excess).then(b.fitness.total_cmp(&a.fitness))
        });
        let all = [binding[task]].into_iter().chain(others.into_iter().map(|other| other.0));
        (activity, all.take(kept(activity)).collect())
    };
    let (feasible, fitness) = (score.excess == 0.0, score.fitness.clamp(0.0, problem.scale()));
    let gap = |bound: f64| Some((bound - fitness) / fitness.max(1e-9)).filter(|&gap| gap > 1e-10);
    Ok(Binding {
        ranked: activities.iter().enumerate().map(ranked).collect(),
        qos,
        ideal: problem.ideal.into(),
        fitness,
        feasible,
        hopeless: !feasible
            && (bound == Some(None) || problem.score_of(problem.ideal, 0.0).excess > 0.0),
        gap: bound.filter(|_| feasible).map(|bound| bound.and_then(gap).unwrap_or(0.0)),
        bindings,
    })
}

/// Bindings that are the cheapest found for their time, from the fastest to the cheapest. All have
/// at least `reliability`. It is empty if a service has no finite mean time.
pub fn front(model: &Model, workflow: &Workflow, reliability: Option<f64>) -> Vec<Qos> {
    let solve = |weights: [f64; 3], time: Option<f64>| {
        let limits = Qos { time, cost: None, reliability };
        let settings =
            Selecting { weights: weights.into(), limits, ..Selecting::new(Selector::BEST) };
        let (problem, scratch) =
            (pose(model, workflow, &settings).ok()?.0, &mut Default::default());
        let binding = best::best(&problem, 1e-3, EFFORT / 100).0;
        (problem.score(&binding, scratch).excess == 0.0)
            .then(|| Qos::from(problem.totals(&binding, scratch)))
    };
    let Some((fast, cheap)) = solve([1.0, 1e-6, 0.0], None).zip(solve([1e-6, 1.0, 0.0], None))
    else {
        return Vec::new();
    };
    // Cost falls fastest near the least time, so the limits are closest there.
    let limit = |point: usize| {
        fast.time + (cheap.time - fast.time) * (point as f64 / FRONT_POINTS as f64).powf(1.5)
    };
    let inner = (0..FRONT_POINTS)
        .into_par_iter()
        .filter_map(|point| solve([1e-6, 1.0, 0.0], Some(limit(point))));
    let mut points: Vec<Qos> = inner.chain([fast, cheap]).collect();
    points.sort_by(|a, b| a.time.total_cmp(&b.time).then(a.cost.total_cmp(&b.cost)));
    points.dedup_by(|later, earlier| later.cost >= earlier.cost);
    points
}
