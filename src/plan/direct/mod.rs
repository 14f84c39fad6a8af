//! Plans for the workflow's own deadline and target, with none shared out among activities.
//!
//! On a joint trace schedules are fitted to the contexts themselves. Where no formula gives the chance
//! of a miss, simulation settles its price.

mod adaptive;
mod descent;
mod fixed;
pub(super) mod price;
mod schedules;
mod stage;
mod values;

pub use adaptive::ByTimeLeft;

use super::Prediction;
use super::shares::problem::Tables;
use super::trials::margin;
use super::trials::trial::{self, Figures};
use crate::analysis::{Candidates, round_tick};
use crate::engine::{Key, Time};
use crate::model::{Flow, Model, Service, Workflow};
use crate::policy::{Invocation, Policy, Schedule};
use adaptive::Adaptive;
use fixed::Fixed;
use price::{Tried, scan, search};
use stage::{Outlook, Stage};
use std::sync::Arc;

/// Flows of at most this many steps always get a fixed plan too, in case that is the cheaper.
const SHORT: usize = 12;
/// A loop that repeats more surely than this would take too long to work backwards through.
const ROUNDS: f64 = 2_000.0;

/// The most by which planning for worse services may multiply the cost.
const INSURANCE: f64 = 3.0;

/// How much may be missed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Aim {
    /// At most the first share; or if every service at once leaves little of that, up to the second.
    Budget(f64, f64),
    /// From 0 for what first services alone miss to 1 for what all at once do, on a log scale.
    Effort(f64),
}

impl Aim {
    /// The first share, if it leaves room for records that the plan will not have seen.
    pub fn for_later(self) -> Option<f64> {
        match self {
            Aim::Budget(aim, most) if aim < most => Some(aim),
            _ => None,
        }
    }

    /// What a budget comes to, given the `least` that any plan misses.
    pub fn relaxed(aim: f64, most: f64, least: f64) -> f64 {
        aim.max((0.75 * least + 0.25 * most).min(most))
    }
}

/// How one step is to be planned.
pub(super) enum Freedom {
    Given(Schedule),
    /// Among these services: one schedule, or if it `adapts`, one for each time left.
    Planned {
        usable: Vec<usize>,
        adapts: bool,
    },
}

/// A step's plan.
#[derive(Clone)]
pub(super) enum Step {
    Fixed(Schedule),
    Adaptive(Arc<ByTimeLeft>),
}

impl Step {
    pub fn invocation(&self) -> Invocation {
        match self {
            Step::Fixed(schedule) => Invocation::Fixed(schedule.clone()),
            Step::Adaptive(table) => Invocation::Chosen(table.clone()),
        }
    }
}

pub(super) struct Planned {
    pub steps: Vec<Step>,
    pub candidates: Vec<Candidates>,
    /// Its figures, unless the usual formulas give them.
    pub prediction: Option<Prediction>,
    pub miss: f64,
    cost: f64,
}

/// The tick and the deadline's cell. Rounding loses half a tick a visit, so long flows get more cells.
fn grid(requests: &[stage::Request], visits: f64, deadline: Time) -> (Time, usize) {
    let tick = match requests {
        [(all, Ok(usable))] if visits == 1.0 => Tables::tick(
            all,
            usable,
            Time(deadline.0 / (12_000 / usable.len() as u64).clamp(400, 6_000)),
        ),
        _ => {
            let services: usize =
                requests.iter().map(|(_, usable)| usable.as_ref().map_or(1, Vec::len)).sum();
            round_tick(Time(
                deadline.0
                    / (50.0 * visits).clamp(1_500.0, 8_000.0).min(2e7 / services as f64).max(200.0)
                        as u64,
            ))
        }
    };
    (tick, (deadline.0 / tick.0) as usize)
}

/// Plans `workflow` as if no call had to wait. Where its calls are `dependent`, trials under the other
/// decisions of `base` settle the price of a miss.
pub(super) fn plan(
    model: &Model,
    workflow: &Workflow,
    freedom: &[Freedom],
    (aim, base): (Aim, &Policy),
    dependent: bool,
    seed: u64,
) -> Planned {
    let plan =
        |worsening| plan_for(model, workflow, freedom, (aim, base), (dependent, worsening), seed);
    let careful = plan(margin::WORSENING);
    if dependent || aim.for_later().is_none() {
        return careful;
    }
    // Formulas take the further failures at their word, where trials see that they never come. So a backup
    // that has to leave early enough to fire every time would be paid for on an assumption alone.
    let plain = plan(0.0);
    let is_fair = |planned: &Planned| planned.cost <= INSURANCE * plain.cost;
    if is_fair(&careful) {
        return careful;
    }
    Some(plan(margin::WORSENING / 4.0)).filter(is_fair).unwrap_or(plain)
}

/// The same, for recorded services that fail more often by the share `worsening`.
fn plan_for(
    model: &Model,
    workflow: &Workflow,
    freedom: &[Freedom],
    (aim, base): (Aim, &Policy),
    (dependent, worsening): (bool, f64),
    seed: u64,
) -> Planned {
    let losers = base.losers;
    let (flow, visits, deadline) =
        (workflow.flow(), workflow.flow().visits(), workflow.deadline.unwrap_or_default());
    let request = |(&activity, freedom): (&usize, &Freedom)| {
        let usable = match freedom {
            Freedom::Given(schedule) => Err(schedule.clone()),
            Freedom::Planned { usable, .. } => Ok(usable.clone()),
        };
        (Candidates::new(model, &model.activities[activity], Time::ZERO), usable)
    };
    let as_recorded: Vec<_> = workflow.steps().iter().zip(freedom).map(request).collect();
    let mut requests = as_recorded.clone();
    for (&activity, (all, usable)) in workflow.steps().iter().zip(&mut requests) {
        if let (Some(aim), Ok(usable)) = (aim.for_later(), usable) {
            let allowed = 0.25 * aim / visits.iter().sum::<f64>();
            margin::worsen(model, activity, all, usable, deadline, (worsening, allowed));
        }
    }
    let grid = grid(&requests, visits.iter().sum(), deadline);
    let (stages, key) =
        (Stage::all(model, workflow, requests, grid, losers), Key::new(seed).named("direct"));
    let fixed = Fixed { flow, stages: &stages, visits: &visits, key };
    let single = visits == [1.0];
    // The contexts give the figures of one visit, unless more than the trace ties its calls together.
    let counted = single
        && stages[0].is_joint()
        && !crate::plan::invocation::predict::reacts(model, workflow, base);
    let fixed_steps = |plan: &[Outlook]| -> Vec<Step> {
        stages
            .iter()
            .zip(plan)
            .map(|(stage, one)| Step::Fixed(stage.schedule(&one.offsets)))
            .collect()
    };
    let run = |steps: &[Step], aim: f64| {
        trial::alone(model, workflow, steps.iter().map(Step::invocation).collect(), base, aim, seed)
    };
    // Where some plan can, a plan has to pass validation on the blocks of the fitted records.
    let validated = match aim {
        Aim::Budget(_, most) if aim.for_later().is_some() && stages.iter().any(Stage::is_joint) => {
            let surest = run(&fixed_steps(&fixed.at_once().plan), most);
            surest.later.is_some_and(|later| surest.miss + later <= most).then_some(most)
        }
        _ => None,
    };
    let simulate = |steps: Vec<Step>, aim: f64| {
        let Figures { miss, margin, later, cost, calls } = run(&steps, aim);
        let margin =
            later.filter(|_| validated.is_some()).map_or(margin, |later| later.max(margin));
        Tried { plan: (steps, Some(Prediction::new(miss, calls, cost))), miss: miss + margin, cost }
    };
    let by_formula = |Tried { plan, miss, cost }: Tried<Vec<Outlook>>| Tried {
        plan: (fixed_steps(&plan), None),
        miss,
        cost,
    };

    // Under load an effort is tried on the real queues, so formulas are enough to make its plan.
    let may_try = matches!(aim, Aim::Budget(..));
    let simulated = may_try && (dependent && !counted || validated.is_some());
    let surest = by_formula(fixed.at_once());
    let floor = surest.miss;
    let rough = if let Aim::Budget(aim, _) = aim { aim } else { 0.01 };
    let surest = if simulated { simulate(surest.plan.0, rough) } else { surest };
    // More calls meet more of the errors that end a visit, so all at once are not always the surest.
    let refuses = may_try && model.services_of(workflow).any(Service::has_refusals);
    let surest = match refuses {
        true => surest.better(simulate(fixed_steps(&fixed.first_alone().plan), rough), 0.0),
        false => surest,
    };
    let aim = match aim {
        Aim::Budget(aim, most) => validated.unwrap_or(Aim::relaxed(aim, most, surest.miss)),
        Aim::Effort(effort) => {
            let lazy = fixed.first_alone().miss.max(1e-9);
            lazy.powf(1.0 - effort) * surest.miss.max(1e-4 * lazy).powf(effort) * 1.001
        }
    };
    // Near what all services at once miss, the cost is steep, and a plan is worth finding more closely.
    let close = validated.map_or(0.1, |_| (0.2 * (1.0 - surest.miss / aim)).clamp(0.01, 0.1));
    let plan_fixed = || match simulated {
        true if single && validated.is_some() => scan(floor, aim.max(floor), |budget| {
            simulate(fixed_steps(&fixed.plan(budget).plan), aim)
        }),
        true => unpriced(search(1.0 / aim.max(1e-12), aim, (6, close), |price| {
            simulate(
                fixed_steps(&fixed.plan((1.0 / price).clamp(floor, floor.max(0.99))).plan),
                aim,
            )
        })),
        false => by_formula(fixed.plan(aim)),
    };
    let adapts = |step: usize| matches!(freedom[step], Freedom::Planned { adapts: true, .. });
    let plan_adaptive = || {
        let holds = |step: usize| matches!(freedom[step], Freedom::Planned { adapts: false, .. });
        let held = (0..stages.len()).any(holds).then(|| fixed.plan(aim).plan);
        let held: Vec<_> = (0..stages.len())
            .map(|step| held.as_ref().filter(|_| holds(step)).map(|plan| &plan[step]))
            .collect();
        let (adaptive, simulated) =
            (Adaptive::new(flow, &stages, &held, aim, key), simulated || may_try && flow.forks());
        unpriced(search(
            adaptive.price,
            aim,
            if simulated { (8, close) } else { (6, 0.03) },
            |price| {
                let Tried { plan: (choices, calls), miss, cost } = adaptive.at(price);
                let step =
                    |table: ByTimeLeft| match table.rows.iter().all(|row| row.1 == table.late) {
                        true => Step::Fixed(table.late),
                        false => Step::Adaptive(Arc::new(table)),
                    };
                let steps = adaptive.tables(&choices, deadline).into_iter().map(step).collect();
                let prediction = Some(Prediction::new(miss, calls, cost));
                if simulated {
                    simulate(steps, aim)
                } else {
                    Tried { plan: (steps, prediction), miss, cost }
                }
            },
        ))
    };
    let mut best = surest;
    if best.miss <= aim || flow.forks() || refuses {
        let adaptive = (!single && (0..stages.len()).any(adapts) && rounds(flow) <= ROUNDS)
            .then(plan_adaptive);
        if adaptive
            .as_ref()
            .is_none_or(|tried| tried.miss > aim || stages.len() <= SHORT || flow.forks())
        {
            best = best.better(plan_fixed(), aim);
        }
        best = adaptive.into_iter().fold(best, |best, other| best.better(other, aim));
    }
    let (steps, mut prediction) = best.plan;
    if let ([Step::Fixed(schedule)], true) = (&steps[..], counted) {
        // What is predicted is for the services as they were recorded.
        let stage = Stage::all(model, workflow, as_recorded.clone(), grid, losers).remove(0);
        let outlook = stage.outlook(stage.offsets(schedule));
        prediction = Some(Prediction::new(outlook.late(stage.last), outlook.calls, outlook.cost));
    }
    let miss = prediction
        .and_then(|prediction| prediction.on_time_rate)
        .map_or(best.miss, |rate| 1.0 - rate);
    Planned {
        steps,
        candidates: as_recorded.into_iter().map(|(all, _)| all).collect(),
        prediction,
        miss,
        cost: best.cost,
    }
}

fn unpriced<T>(Tried { plan: (plan, _), miss, cost }: Tried<(T, f64)>) -> Tried<T> {
    Tried { plan, miss, cost }
}

/// How often the induction goes through the innermost loop's body.
fn rounds(flow: &Flow) -> f64 {
    let inner = flow.parts().into_iter().map(rounds).fold(1.0, f64::max);
    match flow {
        Flow::Loop { repeat, .. } => inner * (1e-8f64.ln() / repeat.ln()).max(1.0),
        Flow::Routes(routes) => inner * routes.passages() as f64 / routes.states().len() as f64,
        _ => inner,
    }
}
