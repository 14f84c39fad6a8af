//! Plans as charts along an axis of time.

use crate::analysis::Timeline;
use crate::engine::Time;
use crate::report::Report;
use crate::report::drawing::{Axis, Chart, Guide, Mark, Series, Style, Unit};
use crate::report::tables::plans::{CALLS, Call, PLANS, Shown};
use crate::report::text::{file_name, percent};
use crate::stats::Interval;

impl Shown<'_> {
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
pub(crate) fn spans(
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

impl Report<'_> {
    /// Each plan as a timeline, by name.
    pub(crate) fn timelines(&self) -> Vec<(String, Chart)> {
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
