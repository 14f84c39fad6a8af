//! The best fixed schedules for a whole flow.
//!
//! Convolution gives the chance of a miss, and by how much each step's time changes it. Every step then
//! gets the best schedule under that penalty, and the price of a miss moves, until both settle.

use super::price::{Tried, search};
use super::schedules::{under_penalty, within_budget};
use super::stage::{Outlook, Stage};
use crate::analysis::{chance_on_grid, leverage};
use crate::engine::Key;
use crate::model::Flow;
use rayon::prelude::*;

const ROUNDS: usize = 20;

pub(super) struct Fixed<'a> {
    pub flow: &'a Flow,
    pub stages: &'a [Stage],
    pub visits: &'a [f64],
    pub key: Key,
}

impl Fixed<'_> {
    fn judge(&self, plan: Vec<Outlook>) -> Tried<Vec<Outlook>> {
        let cost =
            plan.iter().zip(self.visits).map(|(outlook, visits)| visits * outlook.cost).sum();
        let miss = match (&plan[..], self.visits) {
            ([only], [1.0]) => only.late(self.stages[0].last),
            _ => {
                1.0 - chance_on_grid(self.flow, self.stages[0].last, &|step, cell| {
                    plan[step].late(cell)
                })
            }
        };
        Tried { plan, miss, cost }
    }

    /// Every service at once, which no plan can beat for speed.
    pub fn at_once(&self) -> Tried<Vec<Outlook>> {
        self.judge(self.stages.par_iter().map(|stage| stage.outlook(stage.at_once())).collect())
    }

    /// No hedging at all.
    pub fn first_alone(&self) -> Tried<Vec<Outlook>> {
        self.judge(self.stages.iter().map(|stage| stage.outlook(stage.only(0))).collect())
    }

    /// Each step's best answer to its `penalty`.
    fn respond(
        &self,
        plan: &[Outlook],
        (round, kicks): (usize, usize),
        penalty: impl Fn(usize, usize) -> f64 + Sync,
    ) -> Tried<Vec<Outlook>> {
        let respond = |(step, (stage, old)): (usize, (&Stage, &Outlook))| {
            let stream = &mut self.key.with(step as u64).with(round as u64).stream();
            let offsets = under_penalty(
                stage,
                stage.last,
                |cell| penalty(step, cell),
                &old.offsets,
                kicks,
                stream,
            );
            if offsets == old.offsets { old.clone() } else { stage.outlook(offsets) }
        };
        self.judge(self.stages.par_iter().zip(plan).enumerate().map(respond).collect())
    }

    /// The cheapest plan found that misses with a chance of at most `aim`, or else the surest.
    pub fn plan(&self, aim: f64) -> Tried<Vec<Outlook>> {
        let (surest, last) = (self.at_once(), self.stages[0].last);
        if surest.miss > aim {
            return surest;
        } else if let ([stage], [1.0]) = (self.stages, self.visits) {
            return surest.better(
                self.judge(vec![stage.outlook(within_budget(stage, aim, &mut self.key.stream()))]),
                aim,
            );
        }
        // Far from the aim, convolution gives no direction. A penalty that rises as a tail bound does gets near.
        let rate = -aim.clamp(1e-15, 0.3).ln() / last as f64;
        let (mut plan, mut round) = (surest.plan.clone(), 0);
        let start = search(surest.cost.max(1e-9) / 100.0, aim, (10, 0.5), |price| {
            round += 1;
            let tried =
                self.respond(&plan, (round, 2), |_, cell| price * (rate * cell as f64).exp_m1());
            plan.clone_from(&tried.plan);
            tried
        });
        let (plan, price) = start.plan;
        let mut current = Tried { plan, miss: start.miss, cost: start.cost };
        let expected = |outlook: &Outlook, penalty: &dyn Fn(usize) -> f64| {
            (0..=last)
                .map(|cell| outlook.late(cell) * (penalty(cell + 1) - penalty(cell)))
                .sum::<f64>()
        };
        let spent = current.plan.iter().zip(self.visits).map(|(one, visits)| {
            visits * expected(one, &|cell| price * (rate * cell as f64).exp_m1())
        });
        let (mut spent, mut price) = (Some(spent.sum::<f64>()), 0.0);

        let (mut best, mut over) = (surest.better(current.clone(), aim), None);
        let (mut penalties, mut pace, mut direction) = (Vec::<Vec<f64>>::new(), 0.5f64, 0.0f64);
        for round in round + 1..=round + ROUNDS {
            // Measured against the miss itself, the penalties change little from round to round.
            let gains = leverage(self.flow, last, &|step, cell| current.plan[step].late(cell));
            let size = (current.miss * (1.0 - current.miss)).max(aim * 0.01).max(1e-13);
            let blend = if penalties.is_empty() { 1.0 } else { 0.4 };
            penalties.resize(gains.len(), vec![0.0; last + 2]);
            for ((penalty, gain), visits) in penalties.iter_mut().zip(&gains).zip(self.visits) {
                for (cell, penalty) in penalty.iter_mut().enumerate() {
                    *penalty += blend
                        * ((gain[0] - gain.get(cell).unwrap_or(&0.0)) / size / visits.max(1e-9)
                            - *penalty);
                }
            }
            if let Some(spent) = spent.take() {
                let steps = current.plan.iter().zip(&penalties).zip(self.visits);
                price = spent
                    / steps
                        .map(|((one, penalty), visits)| {
                            visits * expected(one, &|cell| penalty[cell])
                        })
                        .sum::<f64>()
                        .max(1e-3);
            }
            current = self.respond(
                &current.plan,
                (round, if round % 4 == 0 { 3 } else { 0 }),
                |step, cell| price * penalties[step][cell],
            );
            let error = (current.miss.max(1e-30) / aim.max(1e-20)).ln() + 0.005;
            pace = (pace
                * if error * std::mem::replace(&mut direction, error) < 0.0 { 0.5 } else { 1.3 })
            .min(1.5f64);
            price *= (pace * error.clamp(-1.0, 1.0)).exp();
            over = if current.miss > aim { Some(current.clone()) } else { over };
            best = best.better(current.clone(), aim);
        }
        match over.filter(|over| over.cost < best.cost) {
            Some(over) => self.between(best, &over.plan, aim),
            None => best,
        }
    }

    /// Takes as many steps from a cheaper plan as the aim allows.
    fn between(
        &self,
        mut best: Tried<Vec<Outlook>>,
        cheaper: &[Outlook],
        aim: f64,
    ) -> Tried<Vec<Outlook>> {
        let (sure, mut counts) = (best.plan.clone(), (0, cheaper.len()));
        while counts.1 - counts.0 > 1 {
            let count = counts.0.midpoint(counts.1);
            let mixed = self.judge([&cheaper[..count], &sure[count..]].concat());
            *if mixed.miss <= aim { &mut counts.0 } else { &mut counts.1 } = count;
            best = best.better(mixed, aim);
        }
        best
    }
}
