//! An upper bound on the fitness of a set of bindings, in which every task is on its own.
//!
//! Time is at least that of any mix of paths, and reliability at most a chord of the exponential in
//! the tasks' risks, −ln reliability. That makes fitness and limits linear, and Lagrange multipliers
//! then move the limits into the fitness.

use super::circuit::Op;
use super::problem::{Problem, Triple};

/// A candidate that a task still has: its number, then its time, cost, risk and utility.
pub(super) type Choice = (usize, [f64; 4]);

/// Below this, a reliability has no logarithm to work with.
const LEAST: f64 = 1e-300;

pub(super) fn risk(reliability: f64) -> f64 {
    -reliability.max(LEAST).ln()
}

/// The intercept and the fall of the line that is above exp(−risk) between two risks.
fn chord((low, high): (f64, f64)) -> (f64, f64) {
    let width = (high - low).max(1e-100);
    let fall = (-low).exp() * -(-width).exp_m1() / width;
    ((-low).exp() + fall * low, fall)
}

/// How far that line is above the curve, at most.
pub(super) fn chord_error(risks: (f64, f64)) -> f64 {
    let (intercept, fall) = chord(risks);
    intercept - fall * risk(fall) - fall
}

pub(super) struct Relaxation<'a> {
    problem: &'a Problem,
    domains: &'a [Vec<Choice>],
    /// What each task's time, cost and risk count for in the workflow's.
    pub counts: Vec<Triple>,
    /// Linear fitness is `base`, less `slopes` times those sums, plus the utilities.
    pub base: f64,
    pub slopes: Triple,
    /// The most that each sum may be, and the size of a large breach.
    pub limits: Triple,
    units: Triple,
    /// The candidates that have been looked at.
    pub work: usize,
}

/// The multipliers of the limits, and the share of each operand of the time circuit.
#[derive(Clone)]
pub(super) struct Duals {
    prices: Triple,
    shares: Vec<Vec<f64>>,
}

impl Duals {
    pub fn new(problem: &Problem) -> Duals {
        let shares = problem.circuits[0].gates.iter().map(|(op, terms)| {
            terms
                .iter()
                .map(|&(_, w)| if *op == Op::Max { 1.0 / terms.len() as f64 } else { w })
                .collect()
        });
        Duals { prices: [0.0; 3], shares: shares.collect() }
    }
}

impl<'a> Relaxation<'a> {
    /// The bound holds for bindings whose risk is within `risks`. `ends` has every value of the
    /// reliability circuit at its best and at its worst.
    pub fn new(
        problem: &'a Problem,
        domains: &'a [Vec<Choice>],
        ends: [&[f64]; 2],
        risks: (f64, f64),
        limits: Triple,
    ) -> Self {
        let [_, costs, reliabilities] = &problem.circuits;
        let line = |value: usize| chord((risk(ends[0][value]), risk(ends[1][value])));
        let middle = |gate: usize| {
            (ends[0][domains.len() + gate].midpoint(ends[1][domains.len() + gate])).max(LEAST)
        };
        // A choice's reliability is under its branches' chords, and its risk above a tangent.
        let hazards = reliabilities.weigh_back(|gate, operand| match &reliabilities.gates[gate] {
            (Op::Sum, terms) => terms[operand].1 * line(terms[operand].0).1 / middle(gate),
            (_, terms) => terms[operand].1,
        });
        let choices = reliabilities.gates.iter().enumerate().filter(|(_, (op, _))| *op == Op::Sum);
        let offset: f64 = choices
            .map(|(gate, (_, terms))| {
                let most: f64 = terms.iter().map(|&(value, p)| p * line(value).0).sum();
                hazards[domains.len() + gate] * (risk(middle(gate)) + 1.0 - most / middle(gate))
            })
            .sum();
        let costs = costs.weigh_back(|gate, operand| costs.gates[gate].1[operand].1);
        let ((intercept, fall), [time, cost, reliability]) = (chord(risks), problem.slopes);
        let most_risk = if limits[2] < -LEAST { risk(-limits[2]) - offset } else { f64::INFINITY };
        let spread = risk(ends[1][ends[1].len() - 1]) - risk(ends[0][ends[0].len() - 1]);
        Relaxation {
            problem,
            domains,
            counts: (0..domains.len()).map(|task| [0.0, costs[task], hazards[task]]).collect(),
            base: problem.base - reliability * (intercept - fall * offset),
            slopes: [time, cost, -reliability * fall],
            limits: [limits[0], limits[1], most_risk],
            units: [problem.range[0], problem.range[1], spread.max(1e-9)],
            work: 0,
        }
    }

    fn follow(&mut self, shares: &[Vec<f64>]) {
        let times = self.problem.circuits[0].weigh_back(|gate, operand| shares[gate][operand]);
        self.counts.iter_mut().zip(times).for_each(|(counts, time)| counts[0] = time);
        self.work += 8 * self.problem.circuits[0].size();
    }

    /// What a candidate of `task` adds to the bound.
    #[inline(always)]
    pub fn worth(&self, task: usize, duals: &Duals) -> impl Fn(&Choice) -> f64 + use<> {
        let [a, b, c] =
            [0, 1, 2].map(|k| (self.slopes[k] + duals.prices[k]) * self.counts[task][k]);
        let per_task = self.problem.per_task;
        move |(_, [time, cost, risk, utility])| per_task * utility - a * time - b * cost - c * risk
    }

    /// The bound, and what is left of each limit by the choices that give it, which go to `picks`.
    pub fn bound(&mut self, duals: &Duals, picks: &mut Vec<Choice>) -> (f64, Triple) {
        let mut left = self.limits;
        let limited = (0..3).filter(|&k| left[k].is_finite());
        let mut bound = self.base + limited.map(|k| duals.prices[k] * left[k]).sum::<f64>();
        picks.clear();
        for (task, domain) in self.domains.iter().enumerate() {
            let worth = self.worth(task, duals);
            let (most, pick) = domain.iter().fold((f64::MIN, &domain[0]), |best, choice| {
                if worth(choice) > best.0 { (worth(choice), choice) } else { best }
            });
            (0..3).for_each(|k| left[k] -= self.counts[task][k] * pick.1[k]);
            picks.push(*pick);
            (bound, self.work) = (bound + most, self.work + domain.len() + 4);
        }
        (bound, left)
    }

    /// Lowers the bound, and stops early once it is at `floor`. `see` gets bindings worth trying.
    pub fn tighten(
        &mut self,
        duals: &mut Duals,
        rounds: usize,
        floor: f64,
        mut see: impl FnMut(&[Choice]),
    ) {
        let forks = self.problem.circuits[0].gates.iter().any(|(op, _)| *op == Op::Max);
        self.follow(&duals.shares);
        for round in 0..if forks { rounds } else { 1 } {
            if self.price(duals, floor) <= floor {
                return;
            }
            if forks {
                self.mix(duals, round, &mut see);
            }
        }
    }

    /// The ellipsoid method, which needs no step sizes and knows how far it is from the least bound.
    fn price(&mut self, duals: &mut Duals, floor: f64) -> f64 {
        let (scale, picks) = (self.problem.scale(), &mut Vec::new());
        let radii = [0, 1, 2]
            .map(|k| if self.limits[k].is_finite() { 30.0 * scale / self.units[k] } else { 0.0 });
        let mut shape =
            [0, 1, 2].map(|i| [0, 1, 2].map(|j| f64::from(i == j) * radii[i] * radii[i]));
        let mut best = (self.bound(duals, picks).0, duals.prices);
        duals.prices = [0.0; 3];
        for _ in 0..600 {
            let negative = (0..3).find(|&k| duals.prices[k] < 0.0);
            let (slope, depth) = match negative {
                Some(at) => ([0, 1, 2].map(|k| -f64::from(k == at)), -duals.prices[at]),
                None => {
                    let (bound, left) = self.bound(duals, picks);
                    best = if bound < best.0 { (bound, duals.prices) } else { best };
                    if duals.prices == [0.0; 3] && left.iter().all(|&left| left >= 0.0) {
                        break;
                    }
                    (left.map(|left| if left.is_finite() { left } else { 0.0 }), bound - best.0)
                }
            };
            let step = shape.map(|row| (0..3).map(|k| row[k] * slope[k]).sum::<f64>());
            let reach = (0..3).map(|k| step[k] * slope[k]).sum::<f64>().max(0.0).sqrt();
            if best.0 <= floor
                || reach <= depth + if negative.is_some() { 0.0 } else { 1e-6 * scale }
            {
                break;
            }
            let cut = depth / reach;
            let (shift, grow) = ((1.0 + 3.0 * cut) / 4.0, 9.0 / 8.0 * (1.0 - cut * cut));
            for (i, row) in shape.iter_mut().enumerate() {
                duals.prices[i] -= shift * step[i] / reach;
                for (j, entry) in row.iter_mut().enumerate() {
                    *entry = grow
                        * (*entry
                            - 2.0 * shift / (1.0 + cut) * step[i] * step[j] / (reach * reach));
                }
            }
        }
        duals.prices = best.1;
        best.0
    }

    /// Shifts weight to the branches that take longest, by exponentiated gradient.
    fn mix(&mut self, duals: &mut Duals, round: usize, see: &mut impl FnMut(&[Choice])) {
        const STEPS: usize = 16;
        let (circuit, picks, values) =
            (&self.problem.circuits[0], &mut Vec::new(), &mut Vec::new());
        let mut best = (f64::MAX, Vec::new());
        for step in 0..STEPS {
            let bound = self.bound(duals, picks).0;
            if bound < best.0 {
                best = (bound, duals.shares.clone());
                see(picks);
            }
            values.clear();
            values.extend(picks.iter().map(|pick| pick.1[0]));
            for ((op, terms), shares) in circuit.gates.iter().zip(&mut duals.shares) {
                let mean: f64 =
                    terms.iter().zip(&*shares).map(|(term, share)| share * values[term.0]).sum();
                if *op == Op::Max && mean > 0.0 {
                    let rate = 2.0 / (1.0 + round as f64 + step as f64 / 4.0);
                    for (term, share) in terms.iter().zip(&mut *shares) {
                        *share = (*share * (rate * (values[term.0] / mean - 1.0).min(1.0)).exp())
                            .max(1e-4);
                    }
                    let total: f64 = shares.iter().sum();
                    shares.iter_mut().for_each(|share| *share /= total);
                }
                values.push(mean);
            }
            self.follow(&duals.shares);
        }
        duals.shares = best.1;
        self.follow(&duals.shares);
    }
}
