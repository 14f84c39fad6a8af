//! Offline planning: from a policy's settings to the decisions that the simulator follows.
//!
//! The planners of Bach, Tariq, Koldehofe and Rothermel (2015) take calls to be independent and never
//! to wait; a plan's caveats say where a model is otherwise. `staggered` and `adaptive` assume neither.
//! Where a trace is split, plans see only the fitted half.

mod deadlines;
mod direct;
mod invocation;
mod select;
mod shares;
mod trials;

pub(crate) use direct::ByTimeLeft;
pub(crate) use invocation::predict::Caveats;
pub use invocation::predict::Prediction;
pub(crate) use invocation::target::Target;
pub use select::{Binding, front};
pub(crate) use shares::brute::Stop;
pub(crate) use shares::cache::Cache;

use crate::analysis::Expected;
use crate::engine::{Key, Time};
use crate::model::{Allocation, Half, Model, PolicySettings, Workflow};
use crate::policy::{Policy, Schedule};
use deadlines::{allocation, tuning};
use direct::Aim;
use invocation::planner::Planner;
use invocation::{load, predict};
use std::sync::Arc;
use trials::margin;

/// A policy, ready to run, and what is expected of it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Plan {
    /// Its run-time decisions.
    pub policy: Policy,
    /// By workflow.
    pub workflows: Vec<WorkflowPlan>,
}

/// The plan of one workflow.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WorkflowPlan {
    /// By step.
    pub steps: Vec<StepPlan>,
    /// The services that `select` chose.
    pub binding: Option<Binding>,
    /// What the formulas give, where they apply.
    pub prediction: Option<Prediction>,
    /// For a workflow with a planner and a target, the chance of being on time if every service is
    /// called at once, which no policy can beat. It is for calls that never wait; a joint
    /// trace is replayed for it.
    pub best_attainable: Option<f64>,
    /// If that is below the target, the deadline at which it would reach it, if any would.
    pub attainable_deadline: Option<Time>,
    /// For a plan of the whole workflow: the chance of a miss on the records that it was fitted to.
    pub planned_miss: Option<f64>,
    /// The workflow's target.
    pub target: Option<f64>,
    /// Where the model is not as the formulas assume.
    pub caveats: Caveats,
    /// What the formulas do not model, if that leaves it without a prediction or a mean time.
    pub declined: Option<&'static str>,
    /// With pools or deadlines, the mean latency in seconds from queueing formulas, if no instance
    /// is escalated. There is none if a pool is overloaded.
    pub mean_time: Option<f64>,
    /// Why that and the steps' mean times are not exact, if they are not.
    pub approximation: Option<&'static str>,
}

impl WorkflowPlan {
    /// How many steps cannot meet their share of the target; `None` if nothing was planned.
    pub fn infeasible(&self) -> Option<usize> {
        if let Some((miss, target)) = self.planned_miss.zip(self.target) {
            return Some(if miss > 1.0 - target + 1e-12 { self.steps.len() } else { 0 });
        }
        let slots = || self.steps.iter().filter_map(|step| step.slot);
        slots().next().map(|_| slots().filter(|slot| !slot.is_feasible()).count())
    }
}

impl StepPlan {
    fn new(schedule: Schedule, expected: Option<Expected>) -> StepPlan {
        StepPlan { schedule, by_time_left: None, expected, slot: None, timing: None, stop: None }
    }
}

/// The plan of one step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepPlan {
    /// Its schedule. For a step that is planned during the run, that of an instance with no time in
    /// hand.
    pub schedule: Schedule,
    /// Its schedules by the time left, if it adapts. `schedule` is then that of an instance on pace.
    pub by_time_left: Option<Arc<ByTimeLeft>>,
    /// What a visit comes to, if calls are independent and never wait.
    pub expected: Option<Expected>,
    /// Its share of the deadline and of the target, if a planner shared them out.
    pub slot: Option<Slot>,
    /// With pools or deadlines, its mean times and its deadline.
    pub timing: Option<Timing>,
    /// Why brute force stopped, if that made the schedule.
    pub stop: Option<Stop>,
}

/// A step's times by queueing formulas, in seconds, and its deadline.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Timing {
    /// The load on its pool, at the rate that was planned for.
    pub load: Option<f64>,
    /// The mean service time of a visit.
    pub service: f64,
    /// The mean time of a visit, waiting included.
    pub time: Option<f64>,
    /// Whether it is on the critical path.
    pub critical: bool,
    /// Its deadline from the instance's start, if all steps before it use their time.
    pub deadline: Option<Time>,
    /// The share by which that may be overrun.
    pub overrun: f64,
}

/// A policy cannot be planned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("policy `{policy}`: {reason}")]
#[non_exhaustive]
pub struct Error {
    /// Its name.
    pub policy: String,
    /// Why, and what would help.
    pub reason: String,
}

/// What a step is asked to do, and how its schedule does.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Slot {
    /// When it begins, from the start of the instance, if all before it use their time.
    pub start: Time,
    /// The time that a visit has.
    pub length: Time,
    /// The chance of no reply within that time that is allowed.
    pub budget: f64,
    /// That chance under the schedule.
    pub miss: f64,
}

impl Slot {
    /// Whether the schedule keeps to its budget. A planner's that cannot calls every service at once.
    pub fn is_feasible(&self) -> bool {
        self.miss <= self.budget * (1.0 + 1e-9)
    }
}

/// Plans `settings` for a valid `model`. Searches that are random follow `seed`.
///
/// # Errors
/// If deadlines or a selection need mean times that the model does not have, or a search is too large.
pub fn plan(model: &Model, settings: &PolicySettings, seed: u64) -> Result<Plan, Error> {
    plan_with(model, settings, seed, &Cache::default())
}

/// The same as [`plan`], sharing work with other plans through `cache`, which changes no result.
///
/// # Errors
/// As [`plan`].
pub(crate) fn plan_with(
    model: &Model,
    settings: &PolicySettings,
    seed: u64,
    cache: &Cache,
) -> Result<Plan, Error> {
    let half = settings.is_fitted(model).then(|| model.half(Half::Fitted)).flatten();
    let (whole, model) = (model, half.as_ref().unwrap_or(model));
    let select = |workflow: &Workflow| {
        let key = Key::new(seed).named("selection").named(&workflow.name);
        let select = |select| select::select(model, workflow, &select, |a| settings.kept(a), key);
        settings
            .select
            .map(select)
            .transpose()
            .map_err(|reason| Error { policy: settings.name.clone(), reason })
    };
    let bindings = model.workflows.iter().map(select).collect::<Result<Vec<_>, _>>()?;
    let budget = |workflow: &Workflow| {
        let split = half.is_some()
            && whole.services_of(workflow).any(|service| service.time.recorded().is_some());
        let budget = 1.0 - workflow.target?;
        Some((if split { margin::aim_within(model, workflow, budget) } else { budget }, budget))
    };
    let planner = Planner { model, whole, settings, binding: None, seed, cache };
    if let Some(reason) = model.workflows.iter().find_map(|workflow| planner.refusal(workflow)) {
        return Err(Error { policy: settings.name.clone(), reason });
    }
    let invoke = |idle: &Model, aim: &dyn Fn(&Workflow) -> Option<Aim>| {
        let mut policy = base_policy(model, settings);
        let plan = |(workflow, binding): (&Workflow, &Option<Binding>)| {
            let plan = Planner { model: idle, binding: binding.as_ref(), ..planner }.plan(
                workflow,
                aim(workflow),
                &mut policy,
            );
            WorkflowPlan { binding: binding.clone(), target: workflow.target, ..plan }
        };
        let workflows = model.workflows.iter().zip(&bindings).map(plan).collect();
        Plan { policy, workflows }
    };
    let allocate = |mut plan: Plan, settings: &PolicySettings| {
        allocation::allocate(model, settings, &mut plan.workflows, &mut plan.policy).map(|()| plan)
    };
    let for_target =
        |workflow: &Workflow| budget(workflow).map(|(aim, most)| Aim::Budget(aim, most));
    let loaded =
        |workflow: &Workflow| planner.is_direct(workflow) && !model.pools_of(workflow).is_empty();
    let mut plan = match model.workflows.iter().any(loaded) {
        true => {
            let budgets: Vec<_> = model
                .workflows
                .iter()
                .map(|w| budget(w).filter(|_| loaded(w)).map(|budget| budget.0))
                .collect();
            load::settle(model, &budgets, seed, |idle, aim| {
                allocate(
                    invoke(idle, &|workflow| {
                        if loaded(workflow) { aim } else { for_target(workflow) }
                    }),
                    settings,
                )
            })?
        }
        false => allocate(invoke(model, &for_target), settings)?,
    };
    for (index, workflow) in model.workflows.iter().enumerate() {
        let own = &mut plan.workflows[index];
        let unmodelled = match loaded(workflow) {
            true => load::unmodelled(model, &plan.policy, workflow),
            false => predict::unmodelled(model, &plan.policy, index, own.caveats),
        };
        if own.prediction.is_some() && unmodelled.is_some() {
            (own.prediction, own.declined) = (None, unmodelled);
        }
    }
    if settings.deadlines.as_ref().is_none_or(|deadlines| deadlines.allocation != Allocation::Tuned)
    {
        return Ok(plan);
    }
    tuning::tune(model, seed, |allocation, rate, cap| {
        let (mut settings, mut plan) = (settings.clone(), plan.clone());
        settings
            .deadlines
            .iter_mut()
            .for_each(|own| (own.allocation, own.rate) = (allocation.clone(), rate.or(own.rate)));
        plan.policy.in_flight = cap.into_iter().chain(settings.in_flight).min();
        // The deadlines and the cap are tuned after the predictions were made.
        plan.workflows.iter_mut().for_each(|own| own.prediction = None);
        allocate(plan, &settings)
    })
}

/// The decisions that need no planning.
fn base_policy(model: &Model, settings: &PolicySettings) -> Policy {
    let removal =
        settings.deadlines.as_ref().map(|deadlines| deadlines.removal).unwrap_or_default();
    let pools = (0..model.pools.len())
        .map(|pool| settings.serving_by_pool.get(&pool).unwrap_or(&settings.serving).into())
        .collect();
    Policy {
        pools,
        in_flight: settings.in_flight,
        invocations: Vec::new(),
        clients: (0..model.activities.len())
            .map(|activity| *settings.client_of(activity))
            .collect(),
        losers: settings.losers,
        removal,
        ..Policy::first(model)
    }
}
