//! Plans how one workflow invokes its services: shares out its deadline and its target, and gives
//! each step a schedule.

use super::cache::Cache;
use super::curve::{Curve, Recipe, Task};
use super::direct::{self, Aim, Freedom, Step};
use super::dynamic::{Allowance, Window, WindowStep};
use super::predict::{self, Caveats};
use super::uniform::{self, Uniform};
use super::{Binding, Slot, StepPlan, WorkflowPlan, proactive};
use crate::analysis::{Candidates, Span, Timeline};
use crate::engine::{Key, Time};
use crate::model::{
    Activity, Delay, Flow, Hedge, Invoke, Losers, Method, Model, Planning, PolicySettings,
    Strategy, Workflow, limits,
};
use crate::policy::{Invocation, Policy, Schedule};
use rayon::prelude::*;
use std::sync::Arc;

/// The annealing moves for each step of a workflow.
const MOVES: usize = 2_000;

#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    /// What is planned on, and the model with all of its records.
    pub model: &'a Model,
    pub whole: &'a Model,
    pub settings: &'a PolicySettings,
    pub binding: Option<&'a Binding>,
    pub seed: u64,
    pub cache: &'a Cache,
}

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
}

impl Planner<'_> {
    fn key(&self) -> Key {
        Key::new(self.seed).named("planning")
    }

    fn activity(&self, workflow: &Workflow, step: usize) -> &Activity {
        &self.model.activities[workflow.steps()[step]]
    }

    fn planning(&self, workflow: &Workflow, step: usize) -> Option<&Planning> {
        match self.settings.invoke_of(workflow.steps()[step]) {
            Invoke::Planned(planning) => Some(planning),
            _ => None,
        }
    }

    /// The services that a step may call: those that `select` kept, or else all in their listed order.
    /// With `most`, the first of the kept, or else those with the lowest mean times.
    fn shortlist(&self, workflow: &Workflow, step: usize, most: Option<usize>) -> Vec<usize> {
        if let Some(binding) = self.binding {
            let ranked = binding.ranked[&workflow.steps()[step]].iter().copied();
            return ranked.take(most.unwrap_or(usize::MAX)).collect();
        }
        let activity = self.activity(workflow, step);
        let mut listed: Vec<usize> = (0..activity.services.len()).collect();
        if let Some(most) = most {
            // The bits of non-negative floats sort as the floats do.
            listed.sort_by_cached_key(|&index| {
                self.model.services[activity.services[index]].time.mean().to_bits()
            });
            listed.truncate(most);
            listed.sort_unstable();
        }
        listed
    }

    /// The schedule of a step that has no target to plan for.
    fn given(&self, workflow: &Workflow, step: usize) -> Schedule {
        let listed = self.shortlist(workflow, step, None);
        match self.settings.invoke_of(workflow.steps()[step]) {
            Invoke::Sequential { timeout } => Schedule::sequential(listed, *timeout),
            Invoke::Schedule(offsets) => {
                Schedule::of(listed.into_iter().zip(offsets.iter().copied()))
            }
            Invoke::Planned(Planning { strategy: Strategy::Parallel, shortlist, .. }) => {
                Schedule::parallel(self.shortlist(workflow, step, *shortlist))
            }
            &Invoke::Hedge(Hedge { count, delay: Delay::Fixed(delay) }) => {
                uniform::schedule(&listed, count, delay)
            }
            &Invoke::Hedge(Hedge { count, delay: Delay::Quantile(share) }) => {
                let all = Candidates::new(self.model, self.activity(workflow, step), Time::ZERO);
                uniform::schedule(&listed, count, all.0[listed[0]].law.quantile(share))
            }
            Invoke::First | Invoke::Planned(_) | Invoke::Hedge(_) => {
                Schedule::parallel([listed[0]])
            }
        }
    }

    /// Whether `workflow` is planned as a whole.
    pub fn is_direct(&self, workflow: &Workflow) -> bool {
        let mut plannings =
            (0..workflow.steps().len()).filter_map(|step| self.planning(workflow, step));
        workflow.target.is_some()
            && (self.is_uniform(workflow)
                || plannings.any(|planning| planning.method == Method::Direct))
    }

    fn is_uniform(&self, workflow: &Workflow) -> bool {
        workflow
            .steps()
            .iter()
            .any(|&activity| self.settings.invoke_of(activity).planned_hedge().is_some())
    }

    fn caveats(&self, workflow: &Workflow, policy: &Policy) -> Caveats {
        let caveats = Caveats::of(self.model, workflow);
        Caveats {
            dependent: caveats.dependent || predict::reacts(self.model, workflow, policy),
            ..caveats
        }
    }

    fn plan_uniform(&self, workflow: &Workflow, aim: Aim, policy: &mut Policy) -> WorkflowPlan {
        let step = |(step, &activity): (usize, &usize)| uniform::Step {
            all: Candidates::new(self.model, &self.model.activities[activity], Time::ZERO),
            listed: self.shortlist(workflow, step, None),
            plan: self
                .settings
                .invoke_of(activity)
                .planned_hedge()
                .ok_or_else(|| self.given(workflow, step)),
        };
        let (steps, caveats): (Vec<_>, _) = (
            workflow.steps().iter().enumerate().map(step).collect(),
            self.caveats(workflow, policy),
        );
        // Persistence alone has a formula too, for one service whose losers cost nothing.
        let persists = |&activity: &usize| {
            let (own, service) = (
                &self.model.activities[activity],
                &self.model.services[self.model.activities[activity].services[0]],
            );
            own.services.len() == 1
                && policy.rules(activity).is_none()
                && service.error == 0.0
                && (own.compensation_of(service) == 0.0 || policy.losers == Losers::Abort)
                && self.model.contexts_of(workflow).is_none()
        };
        let exact = workflow.flow().visits() == [1.0]
            && (!caveats.dependent || persists(&workflow.steps()[0]))
            && !matches!(
                self.model.services_of(workflow).next().map(|service| &service.time),
                Some(crate::model::Distribution::Cycle(_))
            );
        let (schedules, prediction) =
            Uniform { model: self.model, workflow, steps, base: policy, exact, seed: self.seed }
                .plan(aim);
        policy.invocations.push(schedules.iter().cloned().map(Invocation::Fixed).collect());
        WorkflowPlan {
            steps: schedules.into_iter().map(|schedule| StepPlan::new(schedule, None)).collect(),
            planned_miss: prediction
                .and_then(|prediction| prediction.on_time_rate)
                .map(|rate| 1.0 - rate),
            prediction,
            caveats: Caveats { dependent: false, ..caveats },
            ..WorkflowPlan::default()
        }
    }

    /// Appends the workflow's invocations to `policy`. Without an `aim`, planners do not hedge.
    pub fn plan(&self, workflow: &Workflow, aim: Option<Aim>, policy: &mut Policy) -> WorkflowPlan {
        if let Some(aim) = aim.filter(|_| self.is_direct(workflow)) {
            return if self.is_uniform(workflow) {
                self.plan_uniform(workflow, aim, policy)
            } else {
                self.plan_direct(workflow, aim, policy)
            };
        }
        let (indices, caveats) = (0..workflow.steps().len(), self.caveats(workflow, policy));
        let planned = indices.clone().any(|step| self.planning(workflow, step).is_some());
        let Some((deadline, target)) =
            workflow.deadline.zip(workflow.target).filter(|_| planned && aim.is_some())
        else {
            let plan =
                self.plan_given(workflow, caveats, !predict::reacts(self.model, workflow, policy));
            policy.invocations.push(
                plan.steps.iter().map(|step| Invocation::Fixed(step.schedule.clone())).collect(),
            );
            return plan;
        };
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

    fn plan_direct(&self, workflow: &Workflow, aim: Aim, policy: &mut Policy) -> WorkflowPlan {
        let freedom = |step: usize| match self.planning(workflow, step) {
            Some(planning) => Freedom::Planned {
                usable: self.shortlist(workflow, step, planning.shortlist),
                adapts: planning.strategy == Strategy::Adaptive,
            },
            None => Freedom::Given(self.given(workflow, step)),
        };
        let (freedom, losers): (Vec<_>, _) =
            ((0..workflow.steps().len()).map(freedom).collect(), self.settings.losers);
        let mut caveats = self.caveats(workflow, policy);
        let planned = direct::plan(
            self.model,
            workflow,
            &freedom,
            (aim, policy),
            caveats.dependent,
            self.seed,
        );
        policy.invocations.push(planned.steps.iter().map(Step::invocation).collect());
        let timeline = Timeline::new(workflow.flow(), &|_| 1.0);
        let (pace, deadline) = (timeline.share(|_| 1.0), workflow.deadline.unwrap_or_default());
        let step = |((step, all), span): ((&Step, &Candidates), &Span)| {
            let (schedule, by_time_left) = match step {
                Step::Fixed(schedule) => (schedule.clone(), None),
                Step::Adaptive(table) => {
                    (table.at(deadline.scaled(pace[span.from])).clone(), Some(table.clone()))
                }
            };
            let expected = (!caveats.dependent).then(|| all.expected(&schedule, losers));
            StepPlan { by_time_left, ..StepPlan::new(schedule, expected) }
        };
        let mut steps: Vec<StepPlan> =
            planned.steps.iter().zip(&planned.candidates).zip(timeline.steps()).map(step).collect();
        if let ([only], Aim::Budget(_, budget), [1.0]) =
            (&mut steps[..], aim, &workflow.flow().visits()[..])
        {
            only.slot =
                Some(Slot { start: Time::ZERO, length: deadline, budget, miss: planned.miss });
        }
        caveats.dependent = false;
        let by_formula = || {
            predict::predict(
                self.model,
                workflow,
                &planned.candidates.iter().collect::<Vec<_>>(),
                &steps,
            )
        };
        let prediction = planned.prediction.or_else(by_formula);
        // Retries can do better than every service at once.
        let retries = workflow
            .steps()
            .iter()
            .any(|&activity| self.settings.client_of(activity).retry.count > 0);
        let limits = if matches!(aim, Aim::Budget(..)) && !retries {
            predict::attainable(self.whole, workflow, self.seed)
        } else {
            WorkflowPlan::default()
        };
        WorkflowPlan { prediction, planned_miss: Some(planned.miss), steps, caveats, ..limits }
    }

    /// Schedules that the user gave are predicted only where the formulas have something to say.
    fn plan_given(&self, workflow: &Workflow, caveats: Caveats, formulas: bool) -> WorkflowPlan {
        let indices = 0..workflow.steps().len();
        let wanted = self.binding.is_some() || formulas && !caveats.waits && !caveats.changes;
        let applies = wanted && indices.len() <= limits::PLANNED_STEPS;
        let candidates = indices
            .clone()
            .filter(|_| applies)
            .map(|step| Candidates::new(self.model, self.activity(workflow, step), Time::ZERO));
        let candidates: Vec<Candidates> = candidates.collect();
        let step = |step: usize| {
            let schedule = self.given(workflow, step);
            let expected =
                candidates.get(step).map(|all| all.expected(&schedule, self.settings.losers));
            StepPlan::new(schedule, expected)
        };
        let steps: Vec<StepPlan> = indices.map(step).collect();
        let prediction =
            predict::predict(self.model, workflow, &candidates.iter().collect::<Vec<_>>(), &steps);
        WorkflowPlan { steps, prediction, caveats, ..WorkflowPlan::default() }
    }

    /// Eq. 6 asks that the product of the visits' chances reach the target. By Jensen's inequality it
    /// does if each reaches the target's root by the expected number of visits. Loops take half of
    /// the miss budget, for running more rounds than they have time for.
    fn share_out(&self, workflow: &Workflow, deadline: Time, target: f64) -> Shares {
        let (visits, mut loops) = (workflow.flow().visits(), 0.0);
        workflow.flow().traffic(1.0, &mut |flow, entries| {
            loops += if matches!(flow, Flow::Loop { repeat, .. } if *repeat > 0.0) {
                entries
            } else {
                0.0
            }
        });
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
        let mut shares = Shares {
            times: proactive::place(&timeline.share(|_| 1.0), deadline),
            timeline,
            visits,
            curves,
        };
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
        shares.times = match lambda {
            Some(lambda) => {
                // Eq. 11.
                let mean = costs.iter().sum::<f64>() / costs.len() as f64;
                let weight = |step: usize| {
                    lambda + (1.0 - lambda) * if mean > 0.0 { costs[step] / mean } else { 1.0 }
                };
                proactive::place(&shares.timeline.share(weight), deadline)
            }
            None => {
                let (step, stream) = (
                    |step: usize| (&*shares.curves[step], shares.visits[step]),
                    &mut self.key().named(&workflow.name).stream(),
                );
                proactive::anneal(
                    &shares.timeline,
                    shares.times.clone(),
                    step,
                    MOVES * costs.len(),
                    stream,
                )
            }
        };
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
