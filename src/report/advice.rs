//! What `hedge` tells an engineer.

use super::Report;
use super::text::{grouped, number, percent};
use crate::analysis::Candidates;
use crate::engine::Time;
use crate::model::Half;
use crate::stats::Verdict;
use crate::study::{Basis, Judgement, Scope};
use serde::Serialize;
use std::fmt;

/// The answer for one call: the first policy of its scenario is today's, and the second the plan.
#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    /// The deadline, in seconds.
    pub deadline: f64,
    /// The share of the records that are on time.
    pub on_time_today: f64,
    /// When each call of the plan leaves, in seconds, unless a reply has come.
    pub offsets: Vec<f64>,
    /// Whether the plan reaches the target on the records that it was fitted to.
    pub feasible: bool,
    /// Its share on time, on all records.
    pub on_time_rate: f64,
    /// Its calls per request.
    pub calls_per_request: f64,
    /// Its verdict.
    pub judgement: Judgement,
    /// The persistence that it was planned for.
    pub persistence: f64,
    /// The highest persistence at which it reaches the target, on the records of its verdict.
    pub holds_up_to_persistence: Option<f64>,
}

impl Report<'_> {
    /// Sums up a scenario of one activity with one service, and the policies of today and of a plan.
    pub fn advice(&self) -> Option<Advice> {
        let (model, planned) =
            (&self.scenario.points[0].experiment.model, self.points[0].policies.get(1)?);
        let (workflow, plan, judgement) =
            (&model.workflows[0], &planned.plan.workflows[0], planned.judgements.first()?.clone());
        let (deadline, schedule, activity) =
            (workflow.deadline?, &plan.steps[0].schedule, &model.activities[0]);
        let figure = |metric| {
            planned.get(&Scope::workflow(&workflow.name).0, metric).map(|figure| figure.value)
        };
        let judged = Candidates::new(
            model.half(Half::HeldOut).as_ref().unwrap_or(model),
            activity,
            Time::ZERO,
        );
        let (alone, hedged, budget) = (
            judged.0[0].law.late(deadline),
            judged.waiting(schedule, deadline),
            1.0 - judgement.target,
        );
        Some(Advice {
            deadline: deadline.secs(),
            on_time_today: 1.0
                - Candidates::new(model, activity, Time::ZERO).0[0].law.late(deadline),
            offsets: schedule.attempts().iter().map(|attempt| attempt.offset.secs()).collect(),
            feasible: plan.infeasible() == Some(0),
            on_time_rate: figure("on_time_rate")?,
            calls_per_request: figure("calls_mean")?,
            persistence: activity.persistence,
            holds_up_to_persistence: (hedged <= budget)
                .then(|| if alone <= budget { 1.0 } else { (budget - hedged) / (alone - hedged) }),
            judgement,
        })
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Judgement {
            target, on_time_rate, bounds, verdict, basis, records_needed, covers, ..
        } = self.judgement;
        let mut line = |label: &str, text: String| writeln!(f, "  {label:<12}{text}");
        line(
            "Today",
            format!(
                "{} on time within {}; the target is {}",
                percent(self.on_time_today),
                Time::from_secs(self.deadline),
                percent(target)
            ),
        )?;
        let later: Vec<String> =
            self.offsets[1..].iter().map(|&offset| Time::from_secs(offset).to_string()).collect();
        let hedges = format!("call again at {} if no reply has come", later.join(", "));
        match (self.feasible, later.is_empty()) {
            (false, _) => line(
                "Plan",
                format!(
                    "none reaches the target: the surest gets {} on time",
                    percent(self.on_time_rate)
                ),
            )?,
            (true, true) => line("Plan", "no hedge is needed".into())?,
            (true, false) => {
                line("Plan", format!("{hedges}: {} on time", percent(self.on_time_rate)))?;
                let extra = percent(self.calls_per_request - 1.0);
                line(
                    "Extra load",
                    format!(
                        "{extra} ({} calls a request), which the servers are taken to bear without slowing",
                        number(self.calls_per_request)
                    ),
                )?;
            }
        }
        let records = if let crate::study::Cover::IndependentCalls(count) = covers {
            grouped(count as u64)
        } else {
            "its".into()
        };
        let which = if basis == Basis::HeldOut {
            "held-out records"
        } else {
            "records, to which the plan was fitted"
        };
        let bounds = bounds.map_or(String::new(), |bounds| {
            format!(" ({} to {})", percent(bounds.low), percent(bounds.high))
        });
        line(
            "Verdict",
            format!("{verdict}: {}{bounds} on {records} {which}", percent(on_time_rate)),
        )?;
        if let Some(reason) = &self.judgement.reason {
            line("", super::printable(&reason.to_string()))?;
        }
        if let Some(needed) = records_needed {
            line(
                "",
                format!(
                    "a verdict needs {} {} records in all",
                    if on_time_rate > target { "about" } else { "at least" },
                    grouped(needed)
                ),
            )?;
        }
        match self
            .holds_up_to_persistence
            .filter(|_| self.feasible && !later.is_empty() && verdict != Verdict::Missed)
        {
            Some(share) if share < 1.0 => line(
                "Holds while",
                format!(
                    "at most {} of slow requests would be as slow on any try; see --persistence",
                    percent(super::text::significant(share, 2))
                ),
            ),
            _ => Ok(()),
        }
    }
}
