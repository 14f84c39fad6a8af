//! Plans in readable form: as tables, as CSV and as timelines.

use super::Report;
use super::chart::{Axis, Chart, Guide, Mark, Series, Style, Unit};
use super::text::{counted, cut, file_name, number, percent, seconds, table};
use super::tidy::{Csv, cell};
use crate::analysis::Timeline;
use crate::engine::Time;
use crate::model::{Activity, Model, Workflow};
use crate::plan::{Caveats, StepPlan, Timing, WorkflowPlan};
use crate::policy::{Attempt, Invocation};
use crate::stats::Interval;
use crate::study::PolicyResult;
use std::io::{self, Write};

/// The most calls that a table lists one by one, or a timeline draws.
const CALLS: usize = 36;
/// The most plans that are shown step by step.
const PLANS: usize = 12;

/// One policy's plan for one workflow.
struct Shown<'a> {
    model: &'a Model,
    workflow: &'a Workflow,
    plan: &'a WorkflowPlan,
    invocations: &'a [Invocation],
}

/// One call that a plan may make.
struct Call<'a> {
    step: usize,
    activity: &'a str,
    service: &'a str,
    attempt: Attempt,
    /// The chance that a visit makes it.
    starts: Option<f64>,
    plan: &'a StepPlan,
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

    fn activity(&self, step: usize) -> &'a Activity {
        &self.model.activities[self.workflow.steps()[step]]
    }

    fn calls(&self) -> impl Iterator<Item = Call<'a>> {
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

    fn is_dynamic(&self) -> bool {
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

    /// Each step as a bar that ends at its deadline.
    fn deadlines(&self, title: String) -> Option<Chart> {
        let mut series = ["critical path", "other"].map(|name| Series::new(name, Vec::new()));
        let (timeline, mut categories, mut labels) =
            (Timeline::new(self.workflow.flow(), &|_| 1.0), Vec::new(), Vec::new());
        let mut reached = vec![0f64; timeline.spans().len() + 2];
        for span in timeline.spans() {
            let (low, mut high) = (reached[span.from], reached[span.from]);
            if let Some(step) = span.step.filter(|&step| step < CALLS) {
                let (timing, due) = self.plan.steps[step]
                    .timing
                    .and_then(|timing| Some((timing, timing.deadline?)))?;
                high = due.secs();
                series[usize::from(!timing.critical)].marks.push(Mark {
                    x: step as f64,
                    y: high,
                    interval: Some(Interval { low: low.min(high), high }),
                });
                categories.push(self.activity(step).name.clone());
                labels.push(due.to_string());
            }
            span.to.iter().for_each(|&to| reached[to] = reached[to].max(high));
        }
        series[1].colour = 5;
        let notes = vec![
            format!("workflow {}", self.workflow.name),
            "each step's deadline, if all before it use their time".into(),
        ];
        (!categories.is_empty())
            .then(|| spans(title, notes, "Time since arrival", (categories, labels), series.into()))
    }

    /// Each call as a bar from its offset to the end of its step's time.
    fn timeline(&self, title: String) -> Option<Chart> {
        let alone = self.plan.steps.len() == 1;
        let offsets = |call: &Call| {
            call.plan
                .schedule
                .attempts()
                .iter()
                .map(|attempt| attempt.offset)
                .max()
                .unwrap_or_default()
        };
        let longest = self.calls().map(|call| offsets(&call)).max()?;
        let otherwise = self
            .workflow
            .deadline
            .filter(|_| alone)
            .unwrap_or_default()
            .max(longest.scaled(1.25))
            .max(Time(1));
        let mut series =
            ["always started", "started if there is no reply yet", "step cannot meet its share"]
                .map(|name| Series::new(name, Vec::new()));
        let (mut categories, mut labels, slotted) =
            (Vec::new(), Vec::new(), self.plan.steps.iter().all(|step| step.slot.is_some()));
        for call in self.calls().take(CALLS) {
            let (start, length) =
                call.plan.slot.map_or((Time::ZERO, otherwise), |slot| (slot.start, slot.length));
            let (from, to) = (
                start + call.attempt.offset,
                start
                    + length
                        .min(call.attempt.offset + call.attempt.timeout)
                        .max(call.attempt.offset),
            );
            let kind = match call.plan.slot {
                Some(slot) if !slot.is_feasible() => 2,
                _ => usize::from(call.attempt.offset > call.plan.schedule.attempts()[0].offset),
            };
            series[kind].marks.push(Mark {
                x: categories.len() as f64,
                y: from.secs(),
                interval: Some(Interval { low: from.secs(), high: to.secs() }),
            });
            categories.push(if alone || call.activity == call.service {
                call.service.into()
            } else {
                format!("{}: {}", call.activity, call.service)
            });
            labels.push(call.starts.map(percent).unwrap_or_default());
        }
        let (calls, mut notes) =
            (self.calls().count(), vec![format!("workflow {}", self.workflow.name)]);
        let independent =
            if self.plan.caveats.dependent { " if calls were independent" } else { "" };
        notes.extend(
            labels
                .iter()
                .any(|label| !label.is_empty())
                .then(|| format!("the share of visits that make each call{independent}")),
        );
        notes.extend((calls > CALLS).then(|| format!("the first {CALLS} of {calls} calls")));
        notes.extend(self.is_dynamic().then(|| "with no time in hand".into()));
        let deadline = self.workflow.deadline.filter(|_| alone || slotted && calls <= CALLS);
        let label =
            if slotted || alone { "Time since arrival" } else { "Time since the step began" };
        let series = series
            .into_iter()
            .zip([0, 5, 1])
            .map(|(series, colour)| Series { colour, ..series })
            .collect();
        let guides = deadline
            .map(|time| Guide { on_x: false, value: time.secs(), label: "deadline".into() })
            .into_iter()
            .collect();
        let chart = Chart { guides, ..spans(title, notes, label, (categories, labels), series) };
        (slotted || longest > Time::ZERO || alone && deadline.is_some()).then_some(chart)
    }
}

/// A chart of bars along an axis of time, each with its name and its label.
pub(super) fn spans(
    title: String,
    notes: Vec<String>,
    axis: &str,
    (categories, labels): (Vec<String>, Vec<String>),
    mut series: Vec<Series>,
) -> Chart {
    series.retain(|series| !series.marks.is_empty());
    let (x, y) = (
        Axis { label: String::new(), unit: Unit::Plain, log: false },
        Axis { label: axis.into(), unit: Unit::Seconds, log: false },
    );
    Chart {
        title,
        notes,
        style: Style::Spans(labels),
        x,
        y,
        categories,
        series,
        guides: Vec::new(),
    }
}

/// How far a workflow's predictions can be trusted, if not all the way.
pub(super) fn caveat(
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
pub(super) fn shortfall(workflow: &Workflow, plan: &WorkflowPlan) -> Option<String> {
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
    Some(match plan.best_attainable {
        Some(best) if best < target => {
            format!(
                "Infeasible: no policy gets {} to {}. The best attainable is {}{mark}, with every service at once",
                workflow.name,
                percent(target),
                percent(best)
            )
        }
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
    fn each_plan<E>(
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
    pub(super) fn write_plans(&self, out: &mut dyn Write) -> io::Result<()> {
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

    pub(super) fn plan_title(&self, values: &[String], policy: &str) -> String {
        let values =
            self.scenario.axes.iter().zip(values).map(|(key, value)| format!(", {key} = {value}"));
        format!("Policy {policy}{}", values.collect::<String>())
    }

    /// Each plan as a table.
    pub(super) fn plan_tables(&self) -> String {
        let mut text = String::new();
        let Ok(()) = self.each_plan::<std::convert::Infallible>(PLANS, |values, policy, shown| {
            let dynamic =
                if shown.is_dynamic() { ", for an instance with no time in hand" } else { "" };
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

    /// Each plan as a timeline, by name.
    pub(super) fn timelines(&self) -> Vec<(String, Chart)> {
        let mut charts = Vec::new();
        let Ok(()) = self.each_plan::<std::convert::Infallible>(PLANS, |values, policy, shown| {
            let title = self.plan_title(values, policy);
            for (kind, chart) in
                [("timeline", shown.timeline(title.clone())), ("deadlines", shown.deadlines(title))]
            {
                let name = file_name(&format!("{kind}-{}-{policy}", charts.len() + 1));
                charts.extend(chart.filter(|_| charts.len() < PLANS).map(|chart| (name, chart)));
            }
            Ok(())
        });
        charts
    }
}
