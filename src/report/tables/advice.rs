//! What `hedge` tells an engineer.

use super::{doubts, notes};
use crate::analysis::Candidates;
use crate::engine::Time;
use crate::model::{Half, Model};
use crate::report::text::{grouped, number, percent, significant};
use crate::report::{Report, printable};
use crate::stats::Verdict;
use crate::study::{Basis, Cover, Drift, Judgement, Scope};
use serde::Serialize;
use std::fmt;

/// The answer for one call: the first policy of its scenario is today's, and the second the plan.
#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    /// The deadline, in seconds.
    pub deadline: f64,
    /// How the records were replayed.
    pub replayed: String,
    /// The share of the records that are on time.
    pub on_time_today: f64,
    /// How that differs between their halves, if beyond chance.
    pub drift_today: Option<Drift>,
    /// When each call of the plan leaves, in seconds, unless a reply has come.
    pub offsets: Vec<f64>,
    /// Whether the plan is advised: it is met, or it reaches the target on the records that it was fitted
    /// to and is not missed.
    pub feasible: bool,
    /// Its share on time, on all records.
    pub on_time_rate: f64,
    /// Its calls per request.
    pub calls_per_request: f64,
    /// Its verdict.
    pub judgement: Judgement,
    /// The persistence that was stated.
    pub persistence: Option<f64>,
    /// The highest persistence at which it reaches the target, on the records of its verdict.
    pub holds_up_to_persistence: Option<f64>,
}

/// The share of the one call of `model` that misses its deadline without a hedge.
fn late_alone(model: &Model) -> f64 {
    let deadline = model.workflows[0].deadline.unwrap_or(Time::NEVER);
    Candidates::new(model, &model.activities[0], Time::ZERO).0[0].law.late(deadline)
}

impl Advice {
    /// Whether the one call of `model` may reach its target as it is: in each half of its records, or at
    /// the bottoms of its buckets. No hedge is then advised.
    pub fn needs_no_hedge(model: &Model) -> bool {
        let budget = 1.0 - model.workflows[0].target.unwrap_or(0.0);
        let best_case = model.best_case().filter(|_| !model.has_closed_loop(&model.workflows[0]));
        let model = best_case.as_ref().unwrap_or(model);
        let reaches =
            |half| late_alone(model.half(half).as_ref().unwrap_or(model)) <= budget + 1e-12;
        late_alone(model) <= budget + 1e-12
            && [Half::Fitted, Half::HeldOut].into_iter().all(reaches)
    }
}

impl Report<'_> {
    /// Sums up a scenario of one activity with one service, and the policies of today and of a plan.
    pub(crate) fn advice(&self) -> Option<Advice> {
        let model = &self.scenario.points[0].experiment.model;
        let [today, planned, ..] = &self.points[0].policies[..] else { return None };
        let (workflow, plan) = (&model.workflows[0], &planned.plan.workflows[0]);
        let judgement = planned.judgements.first()?.clone();
        let figure = |metric| {
            planned.get(&Scope::workflow(&workflow.name).0, metric).map(|figure| figure.value)
        };
        let persistence = model.activities[0].persistence;
        let held_out =
            (judgement.basis == Basis::HeldOut).then(|| model.half(Half::HeldOut)).flatten();
        let attempts = plan.steps[0].schedule.attempts();
        let falls_short = plan.infeasible().is_some_and(|steps| steps > 0);
        Some(Advice {
            deadline: workflow.deadline?.secs(),
            replayed: notes::replayed(model.services[0].time.recorded()?),
            on_time_today: 1.0 - late_alone(model),
            drift_today: today.judgements.first()?.drift,
            offsets: attempts.iter().map(|attempt| attempt.offset.secs()).collect(),
            feasible: match judgement.verdict {
                Verdict::Met => true,
                Verdict::Undecided => !falls_short,
                Verdict::Missed => false,
            },
            on_time_rate: figure("on_time_rate")?,
            calls_per_request: figure("calls_mean")?,
            persistence,
            holds_up_to_persistence: highest_persistence(
                &judgement,
                persistence.unwrap_or(0.0),
                late_alone(held_out.as_ref().unwrap_or(model)),
            ),
            judgement,
        })
    }
}

/// Misses grow evenly with persistence: from those that were judged at the `stated` one, to those of a
/// call `alone` at 1.
fn highest_persistence(judgement: &Judgement, stated: f64, alone: f64) -> Option<f64> {
    let (judged, budget) = (1.0 - judgement.on_time_rate, 1.0 - judgement.target);
    if judged > budget {
        None
    } else if alone <= budget {
        Some(1.0)
    } else {
        Some(stated + (1.0 - stated) * (budget - judged) / (alone - judged))
    }
}

impl Advice {
    fn plan_lines(&self) -> Vec<(&'static str, String)> {
        let share = percent(self.on_time_rate);
        if !self.feasible {
            return vec![(
                "Plan",
                format!("none reaches the target: the best found gets {share} on time"),
            )];
        } else if self.offsets.len() == 1 {
            let is_met = self.judgement.verdict == Verdict::Met;
            return vec![(
                "Plan",
                format!(
                    "no hedge is {}",
                    if is_met { "needed" } else { "advised on this evidence" }
                ),
            )];
        }
        let later: Vec<String> =
            self.offsets[1..].iter().map(|&offset| Time::from_secs(offset).to_string()).collect();
        let load = format!(
            "{} ({} calls a request), which the servers are taken to bear without slowing",
            percent(self.calls_per_request - 1.0),
            number(self.calls_per_request)
        );
        let plan =
            format!("call again at {} if no reply has come: {share} on time", later.join(", "));
        vec![("Plan", plan), ("Extra load", load)]
    }

    fn verdict_lines(&self) -> Vec<(&'static str, String)> {
        let judged = &self.judgement;
        let records = match judged.covers {
            Cover::IndependentCalls(count) | Cover::LikePeriod(count) => grouped(count as u64),
            _ => "its".into(),
        };
        let which = match judged.basis {
            Basis::Given => "records",
            Basis::HeldOut => "held-out records",
            Basis::Fitted => "records, those that the plan was fitted to included",
        };
        let bounds = judged.bounds.map_or(String::new(), |bounds| {
            format!(" ({} to {})", percent(bounds.low), percent(bounds.high))
        });
        let share = percent(judged.on_time_rate);
        let mut lines =
            vec![("Verdict", format!("{}: {share}{bounds} on {records} {which}", judged.verdict))];
        if let Some(reason) = &judged.reason {
            lines.push(("", printable(&reason.to_string())));
        }
        if let Some(needed) = judged.records_needed {
            let about = if judged.on_time_rate > judged.target { "about" } else { "at least" };
            lines.push(("", format!("a verdict needs {about} {} records in all", grouped(needed))));
        }
        lines
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let today = format!(
            "{} on time within {}; the target is {}",
            percent(self.on_time_today),
            Time::from_secs(self.deadline),
            percent(self.judgement.target)
        );
        let mut lines = vec![("Replayed", self.replayed.clone()), ("Today", today)];
        if let Some(drift) = self.drift_today {
            lines.push(("", doubts::drifts(drift)));
        }
        lines.extend(self.plan_lines());
        lines.extend(self.verdict_lines());
        if let Some(share) = self.holds_up_to_persistence
            && self.feasible
            && share < 1.0
            && self.offsets.len() > 1
        {
            let share = percent(significant(share, 2));
            lines.push(("Holds while", format!("at most {share} of slow requests would be as slow on any try; see --persistence")));
        }
        lines.iter().try_for_each(|(label, text)| writeln!(f, "  {label:<12}{text}"))
    }
}
