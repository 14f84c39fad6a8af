//! How a whole flow completes, from how its visits do. Visits are taken to be independent.

use super::round_tick;
use crate::engine::Time;
use crate::model::{Flow, Routes, State, Task, chances_to_be_first};
use realfft::RealFftPlanner;

/// The deadline is cut into at least this many cells.
const CELLS: u64 = 2_000;

/// Further rounds of a loop are left out once they add less than this chance.
const NEGLECTED: f64 = 1e-13;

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
    /// The length of the second form.
    ends: usize,
    waiting: &'a Waiting<'a>,
    planner: RealFftPlanner<f64>,
    at_least: bool,
}

/// Given a step, a first time, a tick and a count: the chance that a visit to the step has no reply by
/// each of those times.
pub type Waiting<'a> = dyn Fn(usize, Time, Time, usize) -> Vec<f64> + 'a;

/// The chance that `flow` completes within `deadline`.
///
/// The result is exact for one step, and for times that are multiples of a round tick of at most
/// 1/2,000 of the deadline. Otherwise all terms of a sum but the last are rounded to such a tick.
pub fn chance_within(flow: &Flow, deadline: Time, waiting: &Waiting) -> Completion {
    let parts = flow.parts();
    if let Flow::Step(step) = flow {
        return Completion {
            chance: 1.0 - waiting(*step, deadline, Time(1), 1)[0],
            at_least: false,
        };
    } else if let (Flow::Sequence(_), [only]) = (flow, &parts[..]) {
        return chance_within(only, deadline, waiting);
    }
    let tick = round_tick(Time(deadline.0 / CELLS));
    let len = (deadline.0 / tick.0) as usize + 1;
    let mut grid = Grid {
        tick,
        deadline,
        len,
        ends: len,
        waiting,
        planner: RealFftPlanner::new(),
        at_least: false,
    };
    let chance = grid.time_of(flow).within[len - 1].clamp(0.0, 1.0);
    Completion { chance, at_least: grid.at_least }
}

/// The chance that a flow completes within `last` cells, where `waiting(step, cell)` is the chance that
/// a visit has no reply by that cell. In a `dag` it is a lower bound.
pub fn chance_on_grid(flow: &Flow, last: usize, waiting: &dyn Fn(usize, usize) -> f64) -> f64 {
    let waiting =
        |step: usize, _, _, cells: usize| (0..cells).map(|cell| waiting(step, cell)).collect();
    Grid::of_cells(last, &waiting).time_of(flow).nearest.iter().sum::<f64>().clamp(0.0, 1.0)
}

/// For each step, by how much [`chance_on_grid`] rises with its chance of a reply in each cell.
pub fn leverage(flow: &Flow, last: usize, waiting: &dyn Fn(usize, usize) -> f64) -> Vec<Vec<f64>> {
    let (waiting, mut gains) = (
        |step: usize, _, _, cells: usize| (0..cells).map(|cell| waiting(step, cell)).collect(),
        Vec::new(),
    );
    gains.resize(flow.visits().len(), Vec::new());
    Grid::of_cells(last, &waiting).pull(flow, vec![1.0; last + 1], &mut gains);
    gains
}

/// Given the `gain` by when the last of `times` ends, the gain by when each of them does.
fn pull_later(times: &[&Gridded], gain: &[f64]) -> Vec<Vec<f64>> {
    let ended: Vec<Vec<f64>> = times
        .iter()
        .map(|time| running(&time.nearest).map(|sum| sum.max(1e-30)).collect())
        .collect();
    let all: Vec<f64> =
        (0..gain.len()).map(|cell| ended.iter().map(|own| own[cell]).product()).collect();
    let each = |own: &Vec<f64>| {
        let (mut pulled, mut sum) = (vec![0.0; gain.len()], 0.0);
        for cell in (0..gain.len()).rev() {
            sum += all[cell] / own[cell] * (gain[cell] - gain.get(cell + 1).unwrap_or(&0.0));
            pulled[cell] = sum;
        }
        pulled
    };
    ended.iter().map(each).collect()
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

impl<'a> Grid<'a> {
    /// Times that are whole cells need only their first form.
    fn of_cells(last: usize, waiting: &'a Waiting<'a>) -> Self {
        let (tick, deadline) = (Time(1), Time(last as u64));
        Grid {
            tick,
            deadline,
            len: last + 1,
            ends: 0,
            waiting,
            planner: RealFftPlanner::new(),
            at_least: false,
        }
    }

    /// The gain by one term of a sum, given that by the sum and the `other` term.
    fn pull_sum(&mut self, other: &Gridded, gain: &[f64]) -> Vec<f64> {
        let backwards =
            Gridded { nearest: gain.iter().rev().copied().collect(), within: Vec::new() };
        self.sum(other, &backwards).nearest.into_iter().rev().collect()
    }

    /// The chain rule, from the `gain` by the time of `flow` down to those of its steps.
    fn pull(&mut self, flow: &Flow, mut gain: Vec<f64>, steps: &mut [Vec<f64>]) {
        let (parts, scaled) =
            (flow.parts(), |gain: &[f64], by: f64| gain.iter().map(|one| one * by).collect());
        match flow {
            Flow::Step(step) => steps[*step] = gain,
            Flow::Xor(branches) => {
                branches.iter().for_each(|(p, branch)| self.pull(branch, scaled(&gain, *p), steps))
            }
            Flow::Loop { body, repeat } => {
                // The loop is (1 − r)B / (1 − rB), whose derivative is (1 − r + r·loop)² / (1 − r).
                let rest = mix(self.instant(1.0 - repeat), *repeat, &self.time_of(flow));
                let gain = (0..2).fold(gain, |gain, _| self.pull_sum(&rest, &gain));
                self.pull(body, scaled(&gain, 1.0 / (1.0 - repeat)), steps);
            }
            Flow::And(_) => {
                let times: Vec<Gridded> = parts.iter().map(|part| self.time_of(part)).collect();
                let gains = pull_later(&times.iter().collect::<Vec<_>>(), &gain);
                parts.iter().zip(gains).for_each(|(part, gain)| self.pull(part, gain, steps));
            }
            Flow::Any(branches) => {
                let times: Vec<Gridded> =
                    branches.iter().map(|branch| self.time_if_taken(branch)).collect();
                let gains = pull_later(&times.iter().collect::<Vec<_>>(), &gain);
                for ((part, gain), entries) in parts.iter().zip(gains).zip(flow.entries_of_parts())
                {
                    self.pull(part, scaled(&gain, entries), steps);
                }
            }
            Flow::Routes(routes) => {
                let times: Vec<Gridded> = parts.iter().map(|part| self.time_of(part)).collect();
                let to_end = self.times_to_end(routes, &times);
                for (state, entries) in routes.states().iter().zip(self.entry_times(routes, &times))
                {
                    let rest = mix(
                        self.time_after(state, &to_end),
                        state.chance_to_end(),
                        &self.instant(1.0),
                    );
                    let pulled = self.pull_sum(&rest, &gain);
                    let pulled = self.pull_sum(&entries, &pulled);
                    self.pull(&state.flow, pulled, steps);
                }
            }
            Flow::Sequence(_) => {
                let (mut start, mut times) = (self.instant(1.0), Vec::new());
                for part in &parts {
                    let own = self.time_of(part);
                    let end = self.sum(&start, &own);
                    times.push((std::mem::replace(&mut start, end), own));
                }
                for (part, (start, own)) in parts.iter().zip(times).rev() {
                    let pulled = self.pull_sum(&start, &gain);
                    self.pull(part, pulled, steps);
                    gain = self.pull_sum(&own, &gain);
                }
            }
            Flow::Dag(tasks) => {
                let (times, mut gains) =
                    (self.times_of(tasks), vec![vec![0.0; self.len]; tasks.len()]);
                let hand_back = |gains: &mut [Vec<f64>], before: &[usize], gain: &[f64]| {
                    let ends: Vec<&Gridded> = before.iter().map(|&task| &times[task][2]).collect();
                    for (&task, pulled) in before.iter().zip(pull_later(&ends, gain)) {
                        gains[task].iter_mut().zip(pulled).for_each(|(sum, one)| *sum += one);
                    }
                };
                let successors = Task::successors(tasks);
                hand_back(
                    &mut gains,
                    &(0..tasks.len())
                        .filter(|&task| successors[task].is_empty())
                        .collect::<Vec<_>>(),
                    &gain,
                );
                for (task, [start, own, _]) in tasks.iter().zip(&times).rev() {
                    let gain = gains.pop().unwrap_or_default();
                    let pulled = self.pull_sum(start, &gain);
                    self.pull(&task.flow, pulled, steps);
                    hand_back(&mut gains, &task.after, &self.pull_sum(own, &gain));
                }
            }
        }
    }

    /// When each task starts, how long it takes, and when it ends.
    fn times_of(&mut self, tasks: &[Task]) -> Vec<[Gridded; 3]> {
        let mut times = Vec::<[Gridded; 3]>::new();
        for task in tasks {
            let start = task
                .after
                .iter()
                .fold(self.instant(1.0), |last, &before| later(last, &times[before][2]));
            let own = self.time_of(&task.flow);
            let end = self.sum(&start, &own);
            times.push([start, own, end]);
        }
        times
    }

    /// The time of a branch of an `any` that is left to its own chance.
    fn time_if_taken(&mut self, (chance, flow): &(f64, Flow)) -> Gridded {
        mix(self.instant(1.0 - chance), *chance, &self.time_of(flow))
    }

    /// The time from the end of `state` on, by way of another state. `to_end` has that from each state.
    fn time_after(&self, state: &State, to_end: &[Gridded]) -> Gridded {
        let mut time = self.instant(0.0);
        for &(chance, to) in &state.next {
            if let Some(to) = to {
                time = mix(time, chance, &to_end[to]);
            }
        }
        time
    }

    /// The time from entering each state to the end of the `routes`, given the states' own `times`.
    /// Each pass through a stage adds the paths that take one more round.
    fn times_to_end(&mut self, routes: &Routes, times: &[Gridded]) -> Vec<Gridded> {
        let mut to_end = vec![self.instant(0.0); times.len()];
        for stage in routes.stages().iter().rev() {
            for _ in 0..stage.rounds {
                let before = total(&to_end[stage.states.clone()]);
                for index in stage.states.clone().rev() {
                    let state = &routes.states()[index];
                    let goes_on = self.sum(&times[index], &self.time_after(state, &to_end));
                    to_end[index] = mix(goes_on, state.chance_to_end(), &times[index]);
                }
                if before > 0.0
                    && total(&to_end[stage.states.clone()]) - before < NEGLECTED * before
                {
                    break;
                }
            }
        }
        to_end
    }

    /// When each state is entered, summed over all its visits.
    fn entry_times(&mut self, routes: &Routes, times: &[Gridded]) -> Vec<Gridded> {
        let mut entries = vec![self.instant(0.0); times.len()];
        // The entries that have not been followed through their state yet.
        let mut fresh = entries.clone();
        fresh[0] = self.instant(1.0);
        for stage in routes.stages() {
            for _ in 0..stage.rounds {
                for index in stage.states.clone() {
                    let entered = std::mem::replace(&mut fresh[index], self.instant(0.0));
                    let left = self.sum(&entered, &times[index]);
                    entries[index] = mix(entered, 1.0, &entries[index]);
                    for &(chance, to) in &routes.states()[index].next {
                        if let Some(to) = to {
                            fresh[to] = mix(fresh[to].clone(), chance, &left);
                        }
                    }
                }
                if total(&fresh[stage.states.clone()]) < NEGLECTED {
                    break;
                }
            }
        }
        entries
    }

    fn instant(&self, chance: f64) -> Gridded {
        Gridded {
            nearest: differences(std::iter::repeat_n(chance, self.len)),
            within: vec![chance; self.ends],
        }
    }

    fn time_of(&mut self, flow: &Flow) -> Gridded {
        match flow {
            Flow::Step(step) => {
                let done = |first: u64, count: usize| {
                    (self.waiting)(*step, Time(first), self.tick, count)
                        .into_iter()
                        .map(|late| 1.0 - late)
                };
                Gridded {
                    nearest: differences(done(self.tick.0 / 2, self.len)),
                    within: done(self.deadline.0 % self.tick.0, self.ends).collect(),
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
            Flow::Any(branches) => {
                // A choice of the first branch to be taken, beside which each later one is taken or not.
                let mut all = self.instant(0.0);
                let mut later_ones = self.instant(1.0);
                for ((chance, flow), first) in
                    branches.iter().zip(chances_to_be_first(branches)).rev()
                {
                    let own = self.time_of(flow);
                    all = mix(all, first, &later(own.clone(), &later_ones));
                    later_ones = later(later_ones, &mix(self.instant(1.0 - chance), *chance, &own));
                }
                all
            }
            Flow::Routes(routes) => {
                let times: Vec<Gridded> =
                    flow.parts().iter().map(|part| self.time_of(part)).collect();
                self.times_to_end(routes, &times).swap_remove(0)
            }
            Flow::Loop { body, repeat } => {
                // 1 + rB + (rB)² + ... is the product of 1 + (rB)^(2^k).
                let body = self.time_of(body);
                let (mut total, mut power) = (
                    mix(self.instant(0.0), 1.0 - repeat, &body),
                    mix(self.instant(0.0), *repeat, &body),
                );
                while power.nearest.iter().sum::<f64>() > NEGLECTED {
                    let more = self.sum(&power, &total);
                    (total, power) = (mix(total, 1.0, &more), self.sum(&power, &power));
                }
                total
            }
            Flow::Dag(tasks) => {
                let (successors, times) = (Task::successors(tasks), self.times_of(tasks));
                self.at_least |= successors.iter().any(|next| next.len() > 1);
                let last = times.iter().zip(&successors).filter(|(_, next)| next.is_empty());
                last.fold(self.instant(1.0), |last, ([.., end], _)| later(last, end))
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
        let within = if self.ends > 0 { convolve(&second.within) } else { Vec::new() };
        Gridded { nearest: convolve(&second.nearest), within }
    }
}

/// The sum of the chances that each of `times` is within the deadline.
fn total(times: &[Gridded]) -> f64 {
    times.iter().flat_map(|time| &time.nearest).sum()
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
