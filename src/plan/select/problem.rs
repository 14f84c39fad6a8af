//! A selection problem: the candidates of each task, and what a binding is worth.

use super::circuit::{Circuit, Quality, Scratch};
use crate::model::{Flow, Selecting};

/// Time, cost and reliability, in that order.
pub(super) type Triple = [f64; 3];

/// 1 for a quality of which less is better.
pub(super) const SIGNS: Triple = [1.0, 1.0, -1.0];

/// Sums in another order differ by this share, which must not break a limit.
const ROUNDING: f64 = 1e-12;

pub(super) struct Problem {
    /// By task: each candidate's three qualities, and its utility among the task's candidates.
    pub tasks: Vec<[Vec<f64>; 4]>,
    pub circuits: [Circuit; 3],
    /// The best that the workflow can attain of each quality.
    pub ideal: Triple,
    /// Its distance from the worst; 1 if there is none.
    pub range: Triple,
    /// Fitness is `base`, less these times the qualities, plus `per_task` times the utilities.
    pub slopes: Triple,
    pub base: f64,
    pub per_task: f64,
    /// The limits times [`SIGNS`], so that less is better.
    pub limits: Triple,
}

/// How good a binding is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Score {
    /// The most by which it breaks a limit, as a share of that quality's range.
    pub excess: f64,
    pub fitness: f64,
}

impl Score {
    pub const WORST: Score = Score { excess: f64::INFINITY, fitness: 0.0 };

    /// Limits come first.
    #[inline(always)]
    pub fn beats(self, other: Score) -> bool {
        (self.excess < other.excess)
            | (self.excess == other.excess) & (self.fitness > other.fitness)
    }
}

/// A candidate for each task, and its score.
pub(super) type Scored = (Vec<usize>, Score);

/// The best and the worst of the values of quality number `quality`.
pub(super) fn extremes(values: impl Iterator<Item = f64>, quality: usize) -> (f64, f64) {
    let (low, high) = values.fold((f64::MAX, f64::MIN), |(l, h), v| (l.min(v), h.max(v)));
    if SIGNS[quality] > 0.0 { (low, high) } else { (high, low) }
}

impl Problem {
    pub fn new(
        flow: &Flow,
        task_of: &[usize],
        tasks: &[Vec<Triple>],
        settings: &Selecting,
    ) -> Problem {
        let weights = settings.weights.into_array();
        let weights = weights.map(|weight| weight / weights.iter().sum::<f64>());
        let columns = |candidates: &Vec<Triple>| {
            let [time, cost, reliability]: [Vec<f64>; 3] =
                [0, 1, 2].map(|k| candidates.iter().map(|candidate| candidate[k]).collect());
            let mut utility = vec![1.0; candidates.len()];
            for (k, values) in [&time, &cost, &reliability].into_iter().enumerate() {
                let (best, worst) = extremes(values.iter().copied(), k);
                for (utility, value) in utility.iter_mut().zip(values).filter(|_| best != worst) {
                    *utility -= weights[k] * (value - best) / (worst - best);
                }
            }
            [time, cost, reliability, utility]
        };
        let tasks: Vec<_> = tasks.iter().map(columns).collect();
        let circuits = [Quality::Time, Quality::Cost, Quality::Reliability]
            .map(|quality| Circuit::new(flow, task_of, tasks.len(), quality));
        let [ideal, worst] = [0, 1].map(|end| {
            [0, 1, 2].map(|k| {
                let ends = tasks.iter().map(|task| extremes(task[k].iter().copied(), k));
                circuits[k].evaluate(ends.map(|(best, worst)| [best, worst][end]), &mut Vec::new())
            })
        });
        let span =
            [0, 1, 2].map(|k| Some(worst[k] - ideal[k]).filter(|s| s.abs() > ROUNDING * ideal[k]));
        let slopes = [0, 1, 2]
            .map(|k| span[k].filter(|_| !settings.per_task).map_or(0.0, |span| weights[k] / span));
        let limits = settings.limits.into_array();
        Problem {
            base: f64::from(!settings.per_task) + (0..3).map(|k| slopes[k] * ideal[k]).sum::<f64>(),
            per_task: settings.per_task.into(),
            range: span.map(|span| span.map_or(1.0, f64::abs)),
            limits: [0, 1, 2]
                .map(|k| limits[k].map_or(f64::INFINITY, |l| l * (SIGNS[k] + ROUNDING))),
            tasks,
            circuits,
            ideal,
            slopes,
        }
    }

    pub fn candidates(&self, task: usize) -> usize {
        self.tasks[task][0].len()
    }

    pub fn bindings(&self) -> f64 {
        (0..self.tasks.len()).map(|task| self.candidates(task) as f64).product()
    }

    /// The highest fitness that there could be.
    pub fn scale(&self) -> f64 {
        (self.per_task * self.tasks.len() as f64).max(1.0)
    }

    #[inline(always)]
    pub fn score_of(&self, totals: Triple, utility: f64) -> Score {
        let (mut excess, mut fitness) = (0.0, self.base + self.per_task * utility);
        for k in 0..3 {
            let over = (SIGNS[k] * totals[k] - self.limits[k]) * (1.0 / self.range[k]);
            excess = if over > excess { over } else { excess };
            fitness -= self.slopes[k] * totals[k];
        }
        Score { excess, fitness }
    }

    pub fn column<'a>(&'a self, binding: &'a [usize], k: usize) -> impl Iterator<Item = f64> + 'a {
        self.tasks.iter().zip(binding).map(move |(task, &candidate)| task[k][candidate])
    }

    pub fn totals(&self, binding: &[usize], scratch: &mut [Scratch; 3]) -> Triple {
        [0, 1, 2]
            .map(|k| self.circuits[k].evaluate(self.column(binding, k), &mut scratch[k].values))
    }

    pub fn score(&self, binding: &[usize], scratch: &mut [Scratch; 3]) -> Score {
        self.score_of(self.totals(binding, scratch), self.column(binding, 3).sum())
    }

    /// The score of `binding` with each candidate of `task` in turn.
    #[inline]
    pub fn alternatives<'a>(
        &'a self,
        binding: &[usize],
        task: usize,
        scratch: &'a mut [Scratch; 3],
    ) -> impl Iterator<Item = Score> + Clone + use<'a> {
        self.totals(binding, scratch);
        let (own, mut next) = (&self.tasks[task], 0..3);
        let others = self.column(binding, 3).sum::<f64>() - own[3][binding[task]];
        let [time, cost, reliability] = scratch.each_mut().map(|scratch| {
            let k = next.next().unwrap_or_default();
            self.circuits[k].vary(task, &own[k], scratch)
        });
        let all = time.iter().zip(cost).zip(reliability).zip(&own[3]);
        all.map(move |(((&t, &c), &r), utility)| self.score_of([t, c, r], others + utility))
    }

    /// Puts the best candidate for `task` into `binding`, if that beats `score`, which it then replaces.
    #[inline]
    pub fn improve(
        &self,
        binding: &mut [usize],
        task: usize,
        score: &mut Score,
        scratch: &mut [Scratch; 3],
    ) -> bool {
        let alternatives = self.alternatives(binding, task, scratch);
        // A pass without branches is vectorised, and nearly always all there is to do.
        let better = alternatives.clone().fold(false, |any, other| any | other.beats(*score));
        for (candidate, other) in alternatives.enumerate().take_while(|_| better) {
            if other.beats(*score) {
                (binding[task], *score) = (candidate, other);
            }
        }
        better
    }
}
