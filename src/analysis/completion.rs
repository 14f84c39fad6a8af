//! How a whole flow completes, from how its visits do. Visits are taken to be independent.

use super::round_tick;
use crate::engine::Time;
use crate::model::{Flow, Task};
use realfft::RealFftPlanner;
use std::collections::BTreeSet;

/// The deadline is cut into at least this many cells.
const CELLS: u64 = 2_000;

/// The chance that a flow completes within its deadline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Completion {
    /// That chance.
    pub chance: f64,
    /// Whether it is only a lower bound: paths of a `dag` that share a task are treated as if they
    /// did not, and independent paths are the slower.
    pub at_least: bool,
}

/// A time, in two forms. Sums need it rounded to the grid, and the last term of a sum does not.
#[derive(Clone)]
struct Gridded {
    /// The chance that it is nearest to each multiple of the tick.
    nearest: Vec<f64>,
    /// The chance that it is within each of the times that lead in ticks up to the deadline.
    within: Vec<f64>,
}

struct Grid<'a> {
    tick: Time,
    deadline: Time,
    len: usize,
    waiting: &'a dyn Fn(usize, Time) -> f64,
    planner: RealFftPlanner<f64>,
    at_least: bool,
}

/// `waiting(step, time)` is the chance that a visit to the step has no reply by that time.
///
/// The result is exact for one step, and for times that are multiples of a round tick of at most
/// 1/2,000 of the deadline. Otherwise all terms of a sum but the last are rounded to such a tick.
pub fn chance_within(
    flow: &Flow,
    deadline: Time,
    waiting: &dyn Fn(usize, Time) -> f64,
) -> Completion {
    let parts = flow.parts();
    if let Flow::Step(step) = flow {
        return Completion { chance: 1.0 - waiting(*step, deadline), at_least: false };
    } else if let (Flow::Sequence(_), [only]) = (flow, &parts[..]) {
        return chance_within(only, deadline, waiting);
    }
    let tick = round_tick(Time(deadline.0 / CELLS));
    let len = (deadline.0 / tick.0) as usize + 1;
    let mut grid =
        Grid { tick, deadline, len, waiting, planner: RealFftPlanner::new(), at_least: false };
    let chance = grid.time_of(flow).within[len - 1].clamp(0.0, 1.0);
    Completion { chance, at_least: grid.at_least }
}

fn differences(cumulative: impl Iterator<Item = f64>) -> Vec<f64> {
    cumulative.scan(0.0, |last, total| Some(total - std::mem::replace(last, total))).collect()
}

fn running(parts: &[f64]) -> impl Iterator<Item = f64> {
    parts.iter().scan(0.0, |sum, part| {
        *sum += part;
        Some(*sum)
    })
}

impl Grid<'_> {
    fn instant(&self, chance: f64) -> Gridded {
        Gridded {
            nearest: differences(std::iter::repeat_n(chance, self.len)),
            within: vec![chance; self.len],
        }
    }

    fn time_of(&mut self, flow: &Flow) -> Gridded {
        match flow {
            Flow::Step(step) => {
                let (tick, len, waiting) = (self.tick, self.len as u64, self.waiting);
                let done = |first: u64| {
                    (0..len).map(move |cell| 1.0 - waiting(*step, Time(first) + tick * cell))
                };
                Gridded {
                    nearest: differences(done(self.tick.0 / 2)),
                    within: done(self.deadline.0 % self.tick.0).collect(),
                }
            }
            Flow::Sequence(parts) => parts.iter().fold(self.instant(1.0), |sum, part| {
                let part = self.time_of(part);
                self.sum(&sum, &part)
            }),
            Flow::And(parts) => {
                parts.iter().fold(self.instant(1.0), |last, part| later(last, &self.time_of(part)))
            }
            Flow::Xor(branches) => branches
                .iter()
                .fold(self.instant(0.0), |all, (p, branch)| mix(all, *p, &self.time_of(branch))),
            Flow::Loop { body, repeat } => {
                // 1 + rB + (rB)² + ... is the product of 1 + (rB)^(2^k).
                let body = self.time_of(body);
                let (mut total, mut power) = (
                    mix(self.instant(0.0), 1.0 - repeat, &body),
                    mix(self.instant(0.0), *repeat, &body),
                );
                while power.nearest.iter().sum::<f64>() > 1e-13 {
                    let more = self.sum(&power, &total);
                    (total, power) = (mix(total, 1.0, &more), self.sum(&power, &power));
                }
                total
            }
            Flow::Dag(tasks) => {
                let (successors, mut ends) = (Task::successors(tasks), Vec::<Gridded>::new());
                self.at_least |= successors.iter().any(|next| next.len() > 1);
                for task in tasks {
                    let start = task
                        .after
                        .iter()
                        .fold(self.instant(1.0), |last, &before| later(last, &ends[before]));
                    let own = self.time_of(&task.flow);
                    ends.push(self.sum(&start, &own));
                }
                let last = ends.iter().zip(&successors).filter(|(_, next)| next.is_empty());
                last.fold(self.instant(1.0), |last, (end, _)| later(last, end))
            }
        }
    }

    fn sum(&mut self, first: &Gridded, second: &Gridded) -> Gridded {
        let size = (2 * self.len).next_power_of_two();
        let (forward, inverse) =
            (self.planner.plan_fft_forward(size), self.planner.plan_fft_inverse(size));
        let spectrum = |values: &[f64]| {
            let (mut padded, mut spectrum) = (values.to_vec(), forward.make_output_vec());
            padded.resize(size, 0.0);
            forward.process(&mut padded, &mut spectrum).expect("the sizes match");
            spectrum
        };
        let first = spectrum(&first.nearest);
        let convolve = |values: &[f64]| {
            let mut product: Vec<_> =
                spectrum(values).iter().zip(&first).map(|(a, b)| a * b / size as f64).collect();
            let mut result = inverse.make_output_vec();
            inverse.process(&mut product, &mut result).expect("the sizes match");
            result.truncate(self.len);
            result
        };
        Gridded { nearest: convolve(&second.nearest), within: convolve(&second.within) }
    }
}

fn later(first: Gridded, second: &Gridded) -> Gridded {
    Gridded {
        nearest: differences(
            running(&first.nearest).zip(running(&second.nearest)).map(|(a, b)| a * b),
        ),
        within: first.within.iter().zip(&second.within).map(|(a, b)| a * b).collect(),
    }
}

fn mix(mut sum: Gridded, weight: f64, part: &Gridded) -> Gridded {
    let (sums, parts) =
        (sum.nearest.iter_mut().chain(&mut sum.within), part.nearest.iter().chain(&part.within));
    sums.zip(parts).for_each(|(sum, part)| *sum += weight * part);
    sum
}

/// The expected visits to each step, given each visit's chance of `success`. A branch ends at its
/// first failure.
pub fn reach(flow: &Flow, success: &[f64]) -> Vec<f64> {
    /// Appends the visits per entry, and returns the chance of getting through.
    fn walk(flow: &Flow, success: &[f64], visits: &mut Vec<f64>) -> f64 {
        let mut part = |flow: &Flow, entries: &dyn Fn(f64) -> f64| {
            let (from, through) = (visits.len(), walk(flow, success, visits));
            visits[from..].iter_mut().for_each(|visits| *visits *= entries(through));
            through
        };
        match flow {
            Flow::Step(step) => {
                visits.push(1.0);
                success[*step]
            }
            Flow::Sequence(parts) => {
                parts.iter().fold(1.0, |alive, flow| alive * part(flow, &|_| alive))
            }
            Flow::And(parts) => parts.iter().map(|flow| part(flow, &|_| 1.0)).product(),
            Flow::Xor(branches) => branches.iter().map(|(p, flow)| p * part(flow, &|_| *p)).sum(),
            Flow::Loop { body, repeat } => {
                let rounds = |through: f64| 1.0 / (1.0 - repeat * through);
                let through = part(body, &rounds);
                through * (1.0 - repeat) * rounds(through)
            }
            Flow::Dag(tasks) => {
                let (mut ancestors, mut through) =
                    (Vec::<BTreeSet<usize>>::new(), Vec::<f64>::new());
                for task in tasks {
                    let own: BTreeSet<usize> = task
                        .after
                        .iter()
                        .flat_map(|&t| ancestors[t].iter().copied().chain([t]))
                        .collect();
                    let alive: f64 = own.iter().map(|&ancestor| through[ancestor]).product();
                    through.push(part(&task.flow, &|_| alive));
                    ancestors.push(own);
                }
                through.iter().product()
            }
        }
    }
    let mut visits = Vec::new();
    walk(flow, success, &mut visits);
    visits
}
