//! The planners of Bach et al.: each step gets a share of the deadline and of the target, and a schedule for it.

pub(super) mod anneal;
pub(super) mod brute;
pub(super) mod cache;
pub(super) mod curve;
pub(super) mod dynamic;
pub(super) mod proactive;
pub(super) mod problem;

use super::invocation::planner::Planner;
use super::invocation::predict::{self, Caveats};
use super::{Slot, StepPlan, WorkflowPlan};
use crate::analysis::{Candidates, Span, Timeline};
use crate::engine::{Key, Time};
use crate::model::{Flow, Planning, Strategy, Workflow};
use crate::policy::{Invocation, Policy};
use curve::{Curve, Recipe, Task};
use dynamic::{Allowance, Window, WindowStep};
use rayon::prelude::*;
use std::sync::Arc;

/// The annealing moves for each step of a workflow.
const MOVES: usize = 2_000;

/// A workflow's deadline and target, shared out among its steps.
struct Shares {
    timeline: Timeline,
    /// When each boundary is.
    times: Vec<Time>,
    /// The expected visits to each step, and its curve.
    visits: Vec<f64>,
    curves: Vec<Arc<Curve>>,
}

impl Shares {
    fn length(&self, span: &Span) -> Time {
        proactive::length(span, |boundary| self.times[boundary]).unwrap_or_default()
    }

    /// Moves the boundaries so that time in transit, which no plan can shorten, has what it needs, and
    /// the other steps share the rest by `weight`.
    fn place(&mut self, deadline: Time, weight: impl Fn(usize) -> f64) {
        let transit = |step: usize| {
            let Task { all, budget, .. } = &self.curves[step].task;
            let first = Some(&all.0[0]).filter(|first| first.transit)?;
            Some((first.law.quantile(1.0 - budget) + Time(2)).secs() / deadline.secs())
        };
        let longest = |weight: &dyn Fn(usize) -> f64| self.timeline.paths(weight)[0].1;
        let fixed = longest(&|step| transit(step).unwrap_or(0.0));
        let others = longest(&|step| transit(step).map_or(weight(step), |_| 0.0));
        let places = match fixed > 0.0 && fixed < 1.0 && others > 0.0 {
            true => self
                .timeline
                .share(|step| transit(step).unwrap_or(weight(step) * (1.0 - fixed) / others)),
            false => self.timeline.share(weight),
        };
        self.times = proactive::place(&places, deadline);
    }
}

impl Planner<'_> {
    fn key(&self) -> Key {
        Key::new(self.seed).named("planning")
    }

    pub fn plan_shared(
        &self,
        workflow: &Workflow,
        (deadline, target): (Time, f64),
        caveats: Caveats,
        policy: &mut Policy,
    ) -> WorkflowPlan {
        let shares = self.share_out(workflow, deadline, target);
        let step = |(span, curve): (&Span, &Arc<Curve>)| {
            let (task, length) = (&curve.task, shares.length(span));
            // A curve is worth its coarser search only where boundaries move.
            let (schedule, stop) = match task.recipe {
                Recipe::Search(_) if shares.times.len() > 2 => {
                    let rung = curve.rung(curve.within(length));
                    (rung.schedule.clone(), rung.stop)
                }
                _ => task.schedule(length),
            };
            let slot = Slot {
                start: shares.times[span.from],
                length,
                budget: task.budget,
                miss: task.all.waiting(&schedule, length),
            };
            let expected = Some(task.all.expected(&schedule, task.losers));
            StepPlan { slot: Some(slot), stop, ..StepPlan::new(schedule, expected) }
        };
        let steps: Vec<StepPlan> = shares
            .timeline
            .steps()
            .zip(&shares.curves)
            .collect::<Vec<_>>()
            .into_par_iter()
            .map(step)
            .collect();
        let mut invocations: Vec<_> =
            steps.iter().map(|step| Invocation::Fixed(step.schedule.clone())).collect();
        let windows = self.add_windows(workflow, &shares, deadline, &mut invocations);
        policy.memory = policy.memory.max(windows);
        policy.invocations.push(invocations);

        let candidates: Vec<&Candidates> =
            shares.curves.iter().map(|curve| &curve.task.all).collect();
        WorkflowPlan {
            prediction: (windows == 0)
                .then(|| predict::predict(self.model, workflow, &candidates, &steps))
                .flatten(),
            steps,
            caveats,
            ..predict::attainable(self.whole, workflow, self.seed)
        }
    }

    /// Eq. 6 asks that the product of the visits' chances reach the target. By Jensen's inequality it
    /// does if each reaches the target's root by the expected number of visits. Loops take half of
    /// the miss budget, for running more rounds than they have time for.
    fn share_out(&self, workflow: &Workflow, deadline: Time, target: f64) -> Shares {
        let visits = workflow.flow().visits();
        let loops = loops_entered(workflow.flow());
        let plannings =
            || (0..workflow.steps().len()).filter_map(|step| self.planning(workflow, step));
        let per_activity = plannings().all(|planning| planning.per_activity);
        let overrun = if loops > 0.0 { (1.0 - target) / 2.0 } else { 0.0 };
        let shared = -((target + overrun).ln() / visits.iter().sum::<f64>().max(1e-9)).exp_m1();
        let overrun = if per_activity { 1.0 - target } else { overrun / loops }.max(1e-12);
        let timeline =
            Timeline::new(workflow.flow(), &|repeat| (overrun.ln() / repeat.ln()).ceil().max(1.0));

        let curve = |step: usize| {
            let alone = self
                .planning(workflow, step)
                .map_or(per_activity, |planning| planning.per_activity);
            self.curve(workflow, step, if alone { 1.0 - target } else { shared }, Time::ZERO)
        };
        let curves = (0..visits.len()).into_par_iter().map(curve).collect();
        let mut shares = Shares { times: Vec::new(), timeline, visits, curves };
        shares.place(deadline, |_| 1.0);
        let lambda = plannings().find_map(|planning| {
            if let Strategy::Dynamic { lambda, .. } = planning.strategy {
                Some(lambda)
            } else {
                None
            }
        });
        let searches = plannings().any(|planning| planning.strategy != Strategy::Parallel);
        if !searches || shares.times.len() == 2 {
            return shares;
        }
        let at_even_split = |(span, curve): (&Span, &Arc<Curve>)| {
            curve.rung(curve.within(shares.length(span))).cost
        };
        let costs: Vec<f64> = shares
            .timeline
            .steps()
            .zip(&shares.curves)
            .collect::<Vec<_>>()
            .into_par_iter()
            .map(at_even_split)
            .collect();
        match lambda {
            Some(lambda) => {
                // Eq. 11.
                let mean = costs.iter().sum::<f64>() / costs.len() as f64;
                let weight = |step: usize| {
                    lambda + (1.0 - lambda) * if mean > 0.0 { costs[step] / mean } else { 1.0 }
                };
                shares.place(deadline, weight);
            }
            None => {
                let (step, stream) = (
                    |step: usize| (&*shares.curves[step], shares.visits[step]),
                    &mut self.key().named(&workflow.name).stream(),
                );
                shares.times = proactive::anneal(
                    &shares.timeline,
                    shares.times.clone(),
                    step,
                    MOVES * costs.len(),
                    stream,
                );
            }
        }
        shares
    }

    /// The curve of a step, with its services as they are at `now`.
    fn curve(&self, workflow: &Workflow, step: usize, budget: f64, now: Time) -> Arc<Curve> {
        let (activity, planning, losers) =
            (self.activity(workflow, step), self.planning(workflow, step), self.settings.losers);
        let recipe = match planning {
            None => Recipe::Given(self.given(workflow, step)),
            Some(Planning { strategy: Strategy::Parallel, .. }) => Recipe::Fewest,
            Some(planning) => Recipe::Search(planning.method),
        };
        let (most, key) =
            (planning.and_then(|planning| planning.shortlist), self.key().named(&activity.name));
        let shortlist = self.shortlist(workflow, step, most);
        let services = activity.services.iter().map(|&service| {
            let service = &self.model.services[service];
            let (time, scale, failure) = service.behaviour_at(now);
            (
                time,
                [scale, failure, service.cost, activity.compensation_of(service)].map(f64::to_bits),
            )
        });
        let (times, numbers): (Vec<_>, Vec<_>) = services.unzip();
        self.cache.curve(
            (recipe.clone(), shortlist.clone(), key, budget, losers, activity.scale, numbers),
            &times,
            || Task {
                all: Candidates::new(self.model, activity, now),
                shortlist,
                recipe,
                budget,
                losers,
                key,
            },
        )
    }

    /// Cuts each row of dynamic steps into windows, and returns how many there are.
    fn add_windows(
        &self,
        workflow: &Workflow,
        shares: &Shares,
        deadline: Time,
        invocations: &mut [Invocation],
    ) -> usize {
        let (spans, mut meeting) =
            (shares.timeline.steps().collect::<Vec<_>>(), vec![0; shares.times.len()]);
        for span in shares.timeline.spans() {
            span.to.iter().chain([&span.from]).for_each(|&boundary| meeting[boundary] += 1);
        }
        let size = |step: usize| match self.planning(workflow, step)?.strategy {
            Strategy::Dynamic { window, .. } => Some(window),
            _ => None,
        };
        // A loop's ends are not in a row with their neighbours, even where it has room for one round.
        let loop_edges = workflow.flow().loop_edges();
        let in_a_row = |&a: &usize, &b: &usize| {
            size(a) == size(b)
                && spans[a].to == [spans[b].from]
                && meeting[spans[b].from] == 2
                && !loop_edges.contains(&b)
        };
        let (steps, mut windows) = ((0..spans.len()).collect::<Vec<_>>(), 0);
        for steps in
            steps.chunk_by(in_a_row).filter_map(|row| Some(row.chunks(size(row[0])?))).flatten()
        {
            let services = steps.iter().flat_map(|&step| &self.activity(workflow, step).services);
            let mut changes: Vec<Time> = services
                .flat_map(|&service| &self.model.services[service].changes)
                .map(|change| change.at)
                .collect();
            changes.sort_unstable();
            changes.dedup();
            let era = |&now: &Time| {
                steps
                    .iter()
                    .map(|&step| self.curve(workflow, step, shares.curves[step].task.budget, now))
                    .collect()
            };
            let first_era = steps.iter().map(|&step| shares.curves[step].clone()).collect();
            let eras = [first_era]
                .into_iter()
                .chain(changes.iter().map(era))
                .map(|curves| self.cache.row(curves))
                .collect();
            let (last, nominal) = (
                spans[steps[steps.len() - 1]],
                steps.iter().fold(Time::ZERO, |sum, &step| sum + shares.length(spans[step])),
            );
            let allowance = match last.loop_start {
                Some(start) => Allowance::Share(
                    nominal.0 as f64 / (deadline - shares.times[start]).0.max(1) as f64,
                ),
                None => Allowance::Until(proactive::end(last, |boundary| shares.times[boundary])),
            };
            let window = Arc::new(Window { changes, eras, allowance, deadline, word: windows });
            for (position, &step) in steps.iter().enumerate() {
                invocations[step] =
                    Invocation::Chosen(Arc::new(WindowStep { window: window.clone(), position }));
            }
            windows += 1;
        }
        windows
    }
}

/// How many loops an instance is expected to enter.
fn loops_entered(flow: &Flow) -> f64 {
    let mut loops = 0.0;
    flow.traffic(1.0, &mut |flow, entries| match flow {
        Flow::Loop { repeat, .. } if *repeat > 0.0 => loops += entries,
        Flow::Routes(routes) => {
            for stage in routes.stages().iter().filter(|stage| stage.repeat > 0.0) {
                loops += entries * routes.exits(stage).iter().map(|(times, _)| times).sum::<f64>();
            }
        }
        _ => {}
    });
    loops
}
