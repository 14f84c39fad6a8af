//! Any flow as spans between boundaries, which is how a deadline is shared out.

use crate::model::{Flow, Task};
use std::collections::HashMap;
use std::ops::Range;

/// The stretch of a [`Timeline`] that one step, or an empty branch, takes.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    /// The step.
    pub step: Option<usize>,
    /// The boundary at which it begins.
    pub from: usize,
    /// It ends at the earliest of these boundaries. Only in a `dag` are there several.
    pub to: Vec<usize>,
    /// How many visits it must have room for.
    pub rounds: f64,
    /// The first boundary of the outermost loop around it.
    pub loop_start: Option<usize>,
}

/// A flow's spans, each after all that it waits for. Branches share their first and last boundaries.
/// Boundaries are numbered so that every span goes from a lower to a higher one.
#[derive(Clone, Debug)]
pub struct Timeline {
    spans: Vec<Span>,
    boundaries: usize,
}

struct Layout<'a> {
    timeline: Timeline,
    rounds: &'a dyn Fn(f64) -> f64,
}

impl Timeline {
    /// Lays `flow` out. A loop gets room for `rounds(repeat)` rounds.
    pub fn new(flow: &Flow, rounds: &dyn Fn(f64) -> f64) -> Timeline {
        let mut layout = Layout { timeline: Timeline { spans: Vec::new(), boundaries: 2 }, rounds };
        layout.lay(flow, Span { step: None, from: 0, to: vec![1], rounds: 1.0, loop_start: None });
        let Timeline { mut spans, boundaries } = layout.timeline;
        // All spans into a boundary come before the first out of it, so that gives the order.
        let (mut numbers, mut next) = (vec![boundaries - 1; boundaries], 0..);
        for span in &spans {
            if numbers[span.from] == boundaries - 1 {
                numbers[span.from] = next.next().unwrap_or_default();
            }
        }
        for Span { from, to, loop_start, .. } in &mut spans {
            to.iter_mut()
                .chain([from])
                .chain(loop_start)
                .for_each(|boundary| *boundary = numbers[*boundary]);
        }
        Timeline { spans, boundaries }
    }

    /// These steps, one after another.
    pub fn chain(steps: Range<usize>) -> Timeline {
        Timeline::new(&Flow::Sequence(steps.map(Flow::Step).collect()), &|_| 1.0)
    }

    /// The tasks of a `dag`, each as the step of its own index.
    pub fn of_tasks(tasks: &[Task]) -> Timeline {
        let step = |(index, task): (usize, &Task)| Task {
            name: String::new(),
            flow: Flow::Step(index),
            after: task.after.clone(),
        };
        Timeline::new(&Flow::Dag(tasks.iter().enumerate().map(step).collect()), &|_| 1.0)
    }

    /// The span of each step.
    pub fn steps(&self) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(|span| span.step.is_some())
    }

    /// The heaviest of the `paths` that follow `span`.
    pub fn after(span: &Span, paths: &[(f64, f64)]) -> f64 {
        span.to.iter().map(|&to| paths[to].1).fold(0.0, f64::max)
    }

    /// The spans. Those of steps are in the order of the steps.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// For each boundary, the heaviest path that leads to it and the heaviest that follows it.
    pub fn paths(&self, weight: impl Fn(usize) -> f64) -> Vec<(f64, f64)> {
        let weight = |span: &Span| span.step.map_or(0.0, |step| weight(step) * span.rounds);
        let mut paths = vec![(0.0, 0.0); self.boundaries];
        for span in &self.spans {
            span.to.iter().for_each(|&to| {
                paths[to].0 = f64::max(paths[to].0, paths[span.from].0 + weight(span))
            });
        }
        for span in self.spans.iter().rev() {
            span.to.iter().for_each(|&to| {
                paths[span.from].1 = f64::max(paths[span.from].1, paths[to].1 + weight(span))
            });
        }
        paths
    }

    /// The place of each boundary, from 0 to 1, such that steps along the heaviest path get time in
    /// proportion to their `weight`, and no other step gets less.
    pub fn share(&self, weight: impl Fn(usize) -> f64) -> Vec<f64> {
        let place = |(before, after): (f64, f64)| {
            if before > 0.0 { before / (before + after) } else { 0.0 }
        };
        let mut places: Vec<f64> = self.paths(weight).into_iter().map(place).collect();
        places[self.boundaries - 1] = 1.0;
        places
    }
}

impl Layout<'_> {
    fn boundary(&mut self) -> usize {
        self.timeline.boundaries += 1;
        self.timeline.boundaries - 1
    }

    fn lay(&mut self, flow: &Flow, within: Span) {
        match flow {
            Flow::Step(step) => self.timeline.spans.push(Span { step: Some(*step), ..within }),
            _ if flow.parts().is_empty() => self.timeline.spans.push(within),
            Flow::Sequence(parts) => {
                let mut from = within.from;
                for (index, part) in parts.iter().enumerate() {
                    let to = if index + 1 < parts.len() {
                        vec![self.boundary()]
                    } else {
                        within.to.clone()
                    };
                    self.lay(
                        part,
                        Span { from: std::mem::replace(&mut from, to[0]), to, ..within },
                    );
                }
            }
            Flow::And(_) | Flow::Xor(_) | Flow::Any(_) => {
                for part in flow.parts() {
                    self.lay(part, within.clone());
                }
            }
            Flow::Routes(_) => self.lay(&flow.outline(), within),
            Flow::Loop { body, repeat } => {
                let (rounds, loop_start) = (
                    within.rounds * (self.rounds)(*repeat),
                    within.loop_start.or(Some(within.from)),
                );
                self.lay(body, Span { rounds, loop_start, ..within });
            }
            Flow::Dag(tasks) => {
                // Tasks that wait for the same ones start together.
                let mut shared = HashMap::from([(&[][..], within.from)]);
                let starts: Vec<usize> = tasks
                    .iter()
                    .map(|task| *shared.entry(&task.after).or_insert_with(|| self.boundary()))
                    .collect();
                for ((task, &from), next) in tasks.iter().zip(&starts).zip(Task::successors(tasks))
                {
                    let mut to: Vec<usize> = if next.is_empty() {
                        within.to.clone()
                    } else {
                        next.iter().map(|&task| starts[task]).collect()
                    };
                    to.sort_unstable();
                    to.dedup();
                    self.lay(&task.flow, Span { from, to, ..within });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_branch_gets_the_time_of_the_long_one() {
        let [a, b, c, d] = [0, 1, 2, 3].map(Flow::Step);
        let flow = Flow::Sequence(vec![
            Flow::And(vec![a, Flow::Sequence(vec![b, c])]),
            Flow::Loop { body: Box::new(d), repeat: 0.5 },
        ]);
        let timeline = Timeline::new(&flow, &|_| 2.0);
        let places = timeline.share(|_| 1.0);
        let spans: Vec<_> =
            timeline.spans().iter().map(|span| (places[span.from], places[span.to[0]])).collect();
        assert_eq!(spans, [(0.0, 0.5), (0.0, 0.25), (0.25, 0.5), (0.5, 1.0)]);
    }
}
