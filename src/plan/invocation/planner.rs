//! Plans how one workflow invokes its services: as given, as a whole, or by shares of its deadline.

use super::predict::{self, Caveats};
use super::uniform;
use crate::analysis::{Candidates, Span, Timeline};
use crate::engine::Time;
use crate::model::{
    Activity, Delay, Hedge, Invoke, Method, Model, Planning, PolicySettings, Strategy, Workflow,
    limits,
};
use crate::plan::direct::{self, Aim, Freedom, Step};
use crate::plan::shares::cache::Cache;
use crate::plan::{Binding, Slot, StepPlan, WorkflowPlan};
use crate::policy::needs::{self, Need};
use crate::policy::{Invocation, Policy, Schedule};

#[derive(Clone, Copy)]
pub(crate) struct Planner<'a> {
    /// What is planned on, and the model with all of its records.
    pub model: &'a Model,
    pub whole: &'a Model,
    pub settings: &'a PolicySettings,
    pub binding: Option<&'a Binding>,
    pub seed: u64,
    pub cache: &'a Cache,
}

impl Planner<'_> {
    pub fn activity(&self, workflow: &Workflow, step: usize) -> &Activity {
        &self.model.activities[workflow.steps()[step]]
    }

    pub fn planning(&self, workflow: &Workflow, step: usize) -> Option<&Planning> {
        match self.settings.invoke_of(workflow.steps()[step]) {
            Invoke::Planned(planning) => Some(planning),
            _ => None,
        }
    }

    /// The services that a step may call: those that `select` kept, or else all in their listed order.
    /// With `most`, the first of the kept, or else those with the lowest mean times.
    pub fn shortlist(&self, workflow: &Workflow, step: usize, most: Option<usize>) -> Vec<usize> {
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
    pub fn given(&self, workflow: &Workflow, step: usize) -> Schedule {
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

    /// Why `workflow` cannot be planned as its settings ask, if it cannot.
    pub fn refusal(&self, workflow: &Workflow) -> Option<String> {
        let is_planned = workflow.target.is_some()
            && (self.is_uniform(workflow)
                || (0..workflow.steps().len()).any(|step| self.planning(workflow, step).is_some()));
        if !is_planned {
            return None;
        }
        let reason = needs::declined(needs::of_workflow(self.model, workflow), Need::FLAT)?;
        Some(format!(
            "the planners cannot handle {reason}, which workflow `{}` has; give a `schedule`, or a `hedge` with a `delay`",
            workflow.name
        ))
    }

    fn is_uniform(&self, workflow: &Workflow) -> bool {
        workflow
            .steps()
            .iter()
            .any(|&activity| self.settings.invoke_of(activity).planned_hedge().is_some())
    }

    pub fn caveats(&self, workflow: &Workflow, policy: &Policy) -> Caveats {
        let caveats = Caveats::of(self.model, workflow);
        Caveats {
            dependent: caveats.dependent || predict::reacts(self.model, workflow, policy),
            ..caveats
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
        self.plan_shared(workflow, (deadline, target), caveats, policy)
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
}
