//! Plans in readable form: as tables and as CSV.

use crate::engine::Time;
use crate::model::{Activity, Model, Workflow};
use crate::plan::{Caveats, StepPlan, Timing, WorkflowPlan};
use crate::policy::{Attempt, Invocation};
use crate::report::Report;
use crate::report::files::tidy::{Csv, cell};
use crate::report::text::{counted, cut, number, percent, seconds, table};
use crate::study::PolicyResult;
use std::io::{self, Write};

/// The most calls that a table lists one by one, or a timeline draws.
pub(crate) const CALLS: usize = 36;
/// The most plans that are shown step by step.
pub(crate) const PLANS: usize = 12;

/// One policy's plan for one workflow.
pub(crate) struct Shown<'a> {
    pub model: &'a Model,
    pub workflow: &'a Workflow,
    pub plan: &'a WorkflowPlan,
    pub invocations: &'a [Invocation],
}

/// One call that a plan may make.
pub(crate) struct Call<'a> {
    pub step: usize,
    pub activity: &'a str,
    pub service: &'a str,
    pub attempt: Attempt,
    /// The chance that a visit makes it.
    pub starts: Option<f64>,
    pub plan: &'a StepPlan,
}

impl<'a> Shown<'a> {
    fn all(model: &'a Model, policy: &'a PolicyResult) -> impl Iterator<Item = Shown<'a>> {
        let plans = policy.plan.workflows.iter().zip(&policy.plan.policy.invocations);
        model.workflows.iter().zip(plans).map(move |(workflow, (plan, invocations))| Shown {
            model,
            workflow,
            plan,
            invocations,
        })
    }

    pub(crate) fn activity(&self, step: usize) -> &'a Activity {
        &self.model.activities[self.workflow.steps()[step]]
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = Call<'a>> {
        self.plan.steps.iter().enumerate().flat_map(move |(step, plan)| {
            let activity = self.activity(step);
            plan.schedule.attempts().iter().enumerate().map(move |(index, &attempt)| Call {
                step,
                activity: &activity.name,
                service: &self.model.services[activity.services[attempt.candidate]].name,
                attempt,
                starts: plan.expected.as_ref().map(|expected| expected.starts[index]),
                plan,
            })
        })
    }

    pub(crate) fn is_dynamic(&self) -> bool {
        self.invocations.iter().any(|invocation| invocation.fixed().is_none())
    }

    /// A row for each call, or if they are many, for each step.
    fn table(&self) -> String {
        let by_call = self.calls().nth(CALLS).is_none();
        // Steps of one plain call to their namesakes have no schedule worth showing.
        let plain = self.calls().all(|call| {
            call.plan.schedule.single().is_some()
                && call.plan.slot.is_none()
                && call.activity == call.service
        });
        let mut rows = Vec::new();
        for call in self.calls() {
            let first = call.attempt == call.plan.schedule.attempts()[0];
            let (slot, expected) =
                (call.plan.slot.filter(|_| first), call.plan.expected.as_ref().filter(|_| first));
            let own = [
                Some(call.service.into()),
                Some(call.attempt.offset.to_string()),
                (call.attempt.timeout != Time::NEVER).then(|| call.attempt.timeout.to_string()),
                call.starts.map(percent),
            ];
            let of_step = [
                (!by_call).then(|| call.plan.schedule.attempts().len().to_string()),
                slot.map(|slot| slot.length.to_string()),
                slot.map(|slot| percent(slot.miss)),
                expected.map(|expected| number(expected.calls)),
                expected.map(|expected| number(expected.cost)),
                slot.filter(|slot| !slot.is_feasible()).map(|_| "infeasible".into()),
            ];
            let timing = call.plan.timing.filter(|_| first);
            let overloaded = |timing: Timing| {
                timing.load.filter(|&load| load > 1.0 - 1e-9).map(|_| "overloaded".into())
            };
            let of_queue = [
                timing.and_then(|timing| timing.load).map(number),
                timing.map(|timing| seconds(timing.service)),
                timing.and_then(|timing| timing.time.map(seconds).or(overloaded(timing))),
                timing.and_then(|timing| timing.deadline).map(|due| due.to_string()),
                timing.filter(|timing| timing.overrun > 0.0).map(|timing| percent(timing.overrun)),
                timing.filter(|timing| timing.critical).map(|_| "critical".into()),
            ];
            let own = own.map(|cell| cell.filter(|_| !plain));
            let of_step = of_step.map(|cell| cell.filter(|_| !plain || call.plan.timing.is_none()));
            let cells = [first.then(|| call.activity.into())]
                .into_iter()
                .chain(own.map(|cell| cell.filter(|_| by_call)))
                .chain(of_step)
                .chain(of_queue);
            rows.extend((by_call || first).then(|| cells.map(Option::unwrap_or_default).collect()));
        }
        let header = [
            "activity",
            "service",
            "offset",
            "time-out",
            "started",
            "services",
            "time given",
            "miss",
            "calls",
            "cost",
            "",
            "load",
            "service time",
            "mean time",
            "deadline",
            "overrun",
            "",
        ];
        table(&header, &cut(rows, 120), 2)
    }
}

/// How far a workflow's predictions can be trusted, if not all the way.
pub(crate) fn caveat(
    workflow: &str,
    Caveats { dependent, waits, changes }: Caveats,
) -> Option<String> {
    let assumed = [
        (dependent, "calls are independent"),
        (waits, "no call waits"),
        (changes, "services stay as they begin"),
    ];
    let assumed: Vec<&str> =
        assumed.into_iter().filter_map(|(untrue, text)| untrue.then_some(text)).collect();
    (!assumed.is_empty()).then(|| {
        format!("* Plans and predictions for {workflow} assume that {}, which is not so here. Trust the simulation.", assumed.join(" and that "))
    })
}

/// Says that a planner could not meet a workflow's target, and what can be reached.
pub(crate) fn shortfall(workflow: &Workflow, plan: &WorkflowPlan, joint: bool) -> Option<String> {
    let (count, target) = (plan.infeasible()?, workflow.target?);
    if count == 0 && plan.best_attainable.is_none_or(|best| best >= target) {
        return None;
    }
    let mark = if plan.caveats.waits || plan.caveats.changes { "*" } else { "" };
    let steps = format!(
        "{} of {} cannot meet {} share of the target",
        counted(count, "step", "steps"),
        workflow.name,
        if count == 1 { "its" } else { "their" }
    );
    let later = plan
        .attainable_deadline
        .map_or("; no later deadline would reach the target".into(), |time| {
            format!("; the target needs a deadline of {time}")
        });
    let callers = if joint { " for these callers" } else { "" };
    Some(match plan.best_attainable {
        Some(best) if best < target => {
            format!(
                "Infeasible: no policy gets {} to {}{callers}. The best attainable is {}{mark}, with every service at once{later}",
                workflow.name,
                percent(target),
                percent(best)
            )
        }
        _ if plan.planned_miss.is_some() => format!(
            "Infeasible as planned: the surest plan found gets {} to {}",
            workflow.name,
            percent(1.0 - plan.planned_miss?)
        ),
        Some(best) => format!(
            "Infeasible as planned: {steps}. Every service at once would give {}{mark}",
            percent(best)
        ),
        None => format!("Infeasible as planned: {steps}"),
    })
}

impl Report<'_> {
    /// Calls `each` with every plan and the place that it belongs to. A generated model is that of
    /// its first replication.
    pub(crate) fn each_plan<E>(
        &self,
        most: usize,
        mut each: impl FnMut(&[String], &str, Shown) -> Result<(), E>,
    ) -> Result<(), E> {
        self.policies().take(most).try_for_each(|(experiment, point, policy)| {
            let model = experiment.model.generate(experiment.seed, 0);
            Shown::all(&model, policy)
                .try_for_each(|shown| each(&point.values, &policy.name, shown))
        })
    }

    /// `plans.csv`: a row for every call that a policy may make.
    pub(crate) fn write_plans(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = [
            "policy",
            "workflow",
            "step",
            "activity",
            "service",
            "offset",
            "timeout",
            "started",
            "time_given",
            "miss",
            "miss_allowed",
            "feasible",
            "load",
            "mean_time",
            "deadline",
            "overrun",
            "critical",
        ];
        let mut csv = Csv::new(out, &self.scenario.axes, &columns)?;
        self.each_plan(usize::MAX, |values, policy, shown| {
            shown.calls().try_for_each(|Call { step, activity, service, attempt, starts, plan }| {
                let names =
                    [policy, &shown.workflow.name, &(step + 1).to_string(), activity, service]
                        .map(String::from);
                let times = [attempt.offset, attempt.timeout]
                    .map(|time| (time != Time::NEVER).then(|| time.secs()));
                let slot = plan.slot.map_or([None; 4], |slot| {
                    [slot.length.secs(), slot.miss, slot.budget, slot.is_feasible().into()]
                        .map(Some)
                });
                let timing = plan.timing.map_or([None; 5], |timing| {
                    let deadline = timing.deadline.map(Time::secs);
                    [
                        timing.load,
                        timing.time,
                        deadline,
                        deadline.map(|_| timing.overrun),
                        Some(timing.critical.into()),
                    ]
                });
                let numbers = times.into_iter().chain([starts]).chain(slot).chain(timing).map(cell);
                csv.row(values, &names.into_iter().chain(numbers).collect::<Vec<_>>())
            })
        })?;
        csv.finish()
    }

    /// `adaptive.csv`: each adapting step's calls, by the least time left at which they apply.
    pub(crate) fn write_adaptive(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = ["policy", "workflow", "step", "activity", "time_left", "service", "offset"];
        let mut csv = Csv::new(out, &self.scenario.axes, &columns)?;
        self.each_plan(usize::MAX, |values, policy, shown| {
            for (step, table) in shown
                .plan
                .steps
                .iter()
                .enumerate()
                .filter_map(|(step, plan)| Some((step, plan.by_time_left.as_ref()?)))
            {
                let (activity, rows) = (
                    shown.activity(step),
                    table.rows.iter().map(|(left, schedule)| (cell(Some(left.secs())), schedule)),
                );
                for (left, schedule) in [("late".to_owned(), &table.late)].into_iter().chain(rows) {
                    for attempt in schedule.attempts() {
                        let service =
                            &shown.model.services[activity.services[attempt.candidate]].name;
                        let (step, offset) =
                            ((step + 1).to_string(), cell(Some(attempt.offset.secs())));
                        csv.row(
                            values,
                            &[
                                policy,
                                &shown.workflow.name,
                                &step,
                                &activity.name,
                                &left,
                                service,
                                &offset,
                            ],
                        )?;
                    }
                }
            }
            io::Result::Ok(())
        })?;
        csv.finish()
    }

    pub(crate) fn plan_title(&self, values: &[String], policy: &str) -> String {
        let values =
            self.scenario.axes.iter().zip(values).map(|(key, value)| format!(", {key} = {value}"));
        format!("Policy {policy}{}", values.collect::<String>())
    }

    /// Each plan as a table.
    pub(crate) fn plan_tables(&self) -> String {
        let mut text = String::new();
        let Ok(()) = self.each_plan::<std::convert::Infallible>(PLANS, |values, policy, shown| {
            let dynamic = match shown.is_dynamic() {
                _ if shown.plan.steps.iter().any(|step| step.by_time_left.is_some()) => {
                    ", for an instance on an even pace (adaptive.csv has all)"
                }
                true => ", for an instance with no time in hand",
                false => "",
            };
            text += &format!(
                "{}, workflow {}{dynamic}\n{}",
                self.plan_title(values, policy),
                shown.workflow.name,
                shown.table()
            );
            text.extend(
                shown
                    .plan
                    .steps
                    .iter()
                    .filter_map(|step| step.stop)
                    .take(1)
                    .map(|stop| format!("  Brute force {stop}.\n")),
            );
            text.push('\n');
            Ok(())
        });
        if self.policies().nth(PLANS).is_some() {
            text + "The other plans are in plans.csv.\n\n"
        } else {
            text
        }
    }
}
