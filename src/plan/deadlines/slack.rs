//! Hands on the time that activities leave unused.
//!
//! A step has a planned start and a budget. What the instance is ahead of that start is its slack,
//! and the step gets a share of it: its weight, over the weights along the heaviest path from it on.

use crate::analysis::{Station, Timeline};
use crate::engine::Time;
use crate::model::{Flow, Model, Slack, Workflow};
use crate::policy::{Deadlines, Progress};

/// The load of at most this many of the steps to come is looked at. Later ones count as idle.
const LOOK_AHEAD: usize = 32;

struct Term {
    /// The latest start that leaves it its whole budget, and its deadline if it starts then or later.
    start: Time,
    end: Time,
    share: f64,
    /// The end of each loop around it, outermost first.
    loop_ends: Vec<Time>,
    /// A soft deadline's factor.
    stretch: f64,
    /// Its pool with the number of servers, the next step on the heaviest path, and how many follow.
    pool: Option<(usize, f64)>,
    next: Option<usize>,
    following: f64,
}

/// The deadlines of one workflow.
pub(crate) struct Allotment {
    terms: Vec<Term>,
    by_load: bool,
}

/// Appends each step's loop ends: the latest deadline of any step in the loop.
fn loop_ends(flow: &Flow, due: &[Time], ends: &mut Vec<Vec<Time>>) {
    let first = ends.len();
    match flow {
        Flow::Step(_) => ends.push(Vec::new()),
        _ => flow.parts().into_iter().for_each(|part| loop_ends(part, due, ends)),
    }
    if let Flow::Loop { .. } = flow
        && let Some(&end) = due[first..ends.len()].iter().max()
    {
        ends[first..].iter_mut().for_each(|ends| ends.insert(0, end));
    }
}

impl Allotment {
    /// `due` has the static deadlines, and `soft` a step's allowed overrun. Also returns the deadlines
    /// of an instance that uses all of its time.
    pub fn new(
        model: &Model,
        workflow: &Workflow,
        slack: Slack,
        stations: &[Station],
        due: Vec<Time>,
        soft: impl Fn(usize) -> Option<f64>,
    ) -> (Allotment, Vec<Time>) {
        let (timeline, latest) =
            (Timeline::new(workflow.flow(), &|_| 1.0), workflow.deadline.unwrap_or(Time::NEVER));
        let weight = |step: usize| match slack {
            Slack::Flexibility | Slack::Execution => stations[step].service,
            Slack::Escalation => model.activities[workflow.steps()[step]].escalation_cost(),
            _ => 1.0,
        };
        let (weights, counts, services) = (
            timeline.paths(weight),
            timeline.paths(|_| 1.0),
            timeline.paths(|step| stations[step].service),
        );
        // The first step of the longest row of steps from each boundary.
        let mut leaders = vec![None; counts.len()];
        for span in timeline.spans().iter().rev().filter(|span| {
            Timeline::after(span, &counts) + f64::from(span.step.is_some()) >= counts[span.from].1
        }) {
            leaders[span.from] = span.step.or_else(|| span.to.iter().find_map(|&to| leaders[to]));
        }
        let (mut ends, mut reached) = (Vec::new(), vec![Time::ZERO; counts.len()]);
        if matches!(slack, Slack::Equal | Slack::Flexibility) {
            ends.resize(due.len(), Vec::new());
        } else {
            loop_ends(&workflow.flow().outline(), &due, &mut ends);
        }
        let (mut allotment, mut nominal) =
            (Allotment { terms: Vec::new(), by_load: slack == Slack::Load }, Vec::new());
        for span in timeline.spans() {
            let mut end = reached[span.from];
            if let Some(step) = span.step {
                let (following, rest) =
                    (Timeline::after(span, &counts), Timeline::after(span, &weights));
                let share = match slack {
                    Slack::Total => 1.0,
                    Slack::None => 0.0,
                    _ if weight(step) + rest > 0.0 && rest.is_finite() => {
                        weight(step) / (weight(step) + rest)
                    }
                    _ => 1.0 / (1.0 + following),
                };
                let (start, last) = match slack {
                    Slack::Equal | Slack::Flexibility => {
                        let last = latest - Time::from_secs(Timeline::after(span, &services));
                        (last - Time::from_secs(stations[step].service), last)
                    }
                    _ => (end.min(due[step]), due[step]),
                };
                let term = Term {
                    start,
                    end: last,
                    share,
                    loop_ends: std::mem::take(&mut ends[step]),
                    stretch: 1.0 + soft(step).unwrap_or(0.0),
                    pool: stations[step]
                        .pool
                        .map(|(pool, _)| (pool, f64::from(model.pools[pool].servers))),
                    next: span
                        .to
                        .iter()
                        .find(|&&to| counts[to].1 >= following)
                        .and_then(|&to| leaders[to]),
                    following,
                };
                end = term.due(end, share);
                nominal.push(end);
                allotment.terms.push(term);
            }
            span.to.iter().for_each(|&to| reached[to] = reached[to].max(end));
        }
        (allotment, nominal)
    }

    /// A step weighs one more than the calls per server that it would find.
    fn share_by_load(&self, own: &Term, present: &dyn Fn(usize) -> u32) -> f64 {
        let load = |term: &Term| {
            term.pool.map_or(0.0, |(pool, servers)| f64::from(present(pool)) / servers)
        };
        let coming =
            std::iter::successors(Some(own), |term| term.next.map(|next| &self.terms[next]));
        (1.0 + load(own)) / (1.0 + own.following + coming.take(LOOK_AHEAD).map(load).sum::<f64>())
    }
}

impl Term {
    #[inline]
    fn due(&self, elapsed: Time, share: f64) -> Time {
        if share == 1.0 || self.end == Time::NEVER {
            self.end
        } else {
            self.end - (self.start - elapsed).scaled(1.0 - share)
        }
    }
}

impl Deadlines for Allotment {
    fn fixed(&self, step: usize) -> Option<Time> {
        let term = &self.terms[step];
        let fixed =
            term.share == 1.0 && !self.by_load && term.loop_ends.iter().all(|&end| end == term.end);
        fixed.then(|| {
            self.due(Progress { step, elapsed: Time::ZERO, repeating: None, present: &|_| 0 })
        })
    }

    fn observes_pools(&self) -> bool {
        self.by_load
    }

    fn due(&self, Progress { step, elapsed, repeating, present }: Progress<'_>) -> Time {
        let term = &self.terms[step];
        let due = match repeating.and_then(|depth| term.loop_ends.get(depth)) {
            Some(&end) => end,
            None => term.due(
                elapsed,
                if self.by_load { self.share_by_load(term, present) } else { term.share },
            ),
        };
        if due == Time::NEVER { due } else { due.scaled(term.stretch) }
    }
}
