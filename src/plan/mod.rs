//! Offline planning: from a policy's settings to the decisions that the simulator follows.
//!
//! The planners of invocation are those of Bach, Tariq, Koldehofe and Rothermel (2015). They take
//! calls to be independent and never to wait; [`Caveats`] says where a model is otherwise.

mod anneal;
mod brute;
mod cache;
mod curve;
mod dynamic;
mod invocation;
mod predict;
mod proactive;
mod problem;

pub use brute::Stop;
pub use cache::Cache;
pub use predict::{Caveats, Prediction};

use crate::analysis::Expected;
use crate::engine::Time;
use crate::model::{Model, PolicySettings};
use crate::policy::{Policy, Schedule};

/// A policy, ready to run, and what is expected of it.
#[derive(Clone)]
pub struct Plan {
    /// Its run-time decisions.
    pub policy: Policy,
    /// By workflow.
    pub workflows: Vec<WorkflowPlan>,
}

/// The plan of one workflow.
#[derive(Clone, Debug, Default)]
pub struct WorkflowPlan {
    /// By step.
    pub steps: Vec<StepPlan>,
    /// What the formulas give, where they apply.
    pub prediction: Option<Prediction>,
    /// For a workflow with a planner and a target, the chance of being on time if every service is
    /// called at once, which no policy can beat. It is for calls that never wait; a joint
    /// trace is replayed for it.
    pub best_attainable: Option<f64>,
    /// Where the model is not as the formulas assume.
    pub caveats: Caveats,
}

impl WorkflowPlan {
    /// How many steps cannot meet their share of the target; `None` if nothing was planned.
    pub fn infeasible(&self) -> Option<usize> {
        let slots = || self.steps.iter().filter_map(|step| step.slot);
        slots().next().map(|_| slots().filter(|slot| !slot.is_feasible()).count())
    }
}

/// The plan of one step.
#[derive(Clone, Debug)]
pub struct StepPlan {
    /// Its schedule. For a step that is planned during the run, that of an instance with no time in
    /// hand.
    pub schedule: Schedule,
    /// What a visit comes to, if calls are independent and never wait.
    pub expected: Option<Expected>,
    /// Its share of the deadline and of the target, if a planner shared them out.
    pub slot: Option<Slot>,
    /// Why brute force stopped, if that made the schedule.
    pub stop: Option<Stop>,
}

/// What a step is asked to do, and how its schedule does.
#[derive(Clone, Copy, Debug, PartialEq)]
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
pub fn plan(model: &Model, settings: &PolicySettings, seed: u64) -> Plan {
    plan_with(model, settings, seed, &Cache::default())
}

/// The same as [`plan`], sharing work with other plans through `cache`, which changes no result.
pub fn plan_with(model: &Model, settings: &PolicySettings, seed: u64, cache: &Cache) -> Plan {
    let mut policy = Policy { invocations: Vec::new(), losers: settings.losers, memory: 0 };
    let planner = invocation::Planner { model, settings, seed, cache };
    let workflows =
        model.workflows.iter().map(|workflow| planner.plan(workflow, &mut policy)).collect();
    Plan { policy, workflows }
}
