//! One quality of a workflow, as a formula in the qualities of its tasks.

use crate::model::{Flow, Routes, Task, chance_of_any, chances_to_be_first};
use std::collections::BTreeMap;

/// The most branches of an `any` whose every combination is weighed.
const ENUMERATED: usize = 8;

/// Each operand is a value's index with its weight; in a product, its exponent.
type Terms = Vec<(usize, f64)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Op {
    Sum,
    Product,
    Max,
}

/// Values 0 to `tasks` are the tasks' own. Each gate adds one, and the last is the workflow's.
/// No value falls when a task's rises.
pub(super) struct Circuit {
    pub tasks: usize,
    pub gates: Vec<(Op, Terms)>,
}

/// What parts that are all done make of a quality.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quality {
    Time,
    Cost,
    Reliability,
}

/// Room to evaluate a circuit in.
#[derive(Default)]
pub(super) struct Scratch {
    pub values: Vec<f64>,
    /// Where each value has its lanes, if it depends on the task that is varied.
    places: Vec<Option<usize>>,
    lanes: Vec<f64>,
}

#[inline(always)]
fn power(base: f64, exponent: f64) -> f64 {
    match exponent {
        1.0 => base,
        2.0 => base * base,
        3.0 => base * base * base,
        _ => base.powf(exponent),
    }
}

impl Op {
    fn neutral(self) -> f64 {
        f64::from(self == Op::Product)
    }

    #[inline(always)]
    fn apply(self, so_far: f64, value: f64, weight: f64) -> f64 {
        match self {
            Op::Sum => so_far + weight * value,
            Op::Product => so_far * power(value, weight),
            Op::Max if value > so_far => value,
            Op::Max => so_far,
        }
    }
}

impl Circuit {
    /// `task_of` gives each step's task.
    pub fn new(flow: &Flow, task_of: &[usize], tasks: usize, quality: Quality) -> Circuit {
        let mut circuit = Circuit { tasks, gates: Vec::new() };
        let terms = circuit.lay(flow, task_of, quality);
        circuit.gate(if quality == Quality::Reliability { Op::Product } else { Op::Sum }, terms);
        circuit
    }

    fn gate(&mut self, op: Op, terms: Terms) -> usize {
        let mut merged = BTreeMap::new();
        terms.into_iter().for_each(|(value, weight)| *merged.entry(value).or_default() += weight);
        self.gates.push((op, merged.into_iter().filter(|&(_, weight)| weight > 0.0).collect()));
        self.tasks + self.gates.len() - 1
    }

    fn value(&mut self, op: Op, terms: Terms) -> usize {
        if let [(only, 1.0)] = terms[..] { only } else { self.gate(op, terms) }
    }

    fn latest(&mut self, values: impl Iterator<Item = usize>) -> Terms {
        let terms: Terms = values.map(|value| (value, 1.0)).collect();
        if terms.len() < 2 { terms } else { vec![(self.gate(Op::Max, terms), 1.0)] }
    }

    /// The terms of the sum, or for reliability the product, that `flow` comes to.
    fn lay(&mut self, flow: &Flow, task_of: &[usize], quality: Quality) -> Terms {
        let weighted = |terms: Terms, by: f64| terms.into_iter().map(move |(v, w)| (v, w * by));
        let parts: Vec<Terms> =
            flow.parts().iter().map(|part| self.lay(part, task_of, quality)).collect();
        let mut parts = parts.into_iter();
        match (flow, quality) {
            (Flow::Step(step), _) => vec![(task_of[*step], 1.0)],
            (Flow::Loop { repeat, .. }, _) => {
                parts.flat_map(|body| weighted(body, 1.0 / (1.0 - repeat))).collect()
            }
            (Flow::Xor(branches), Quality::Reliability) => {
                let mixed = parts.zip(branches).map(|(b, (p, _))| (self.value(Op::Product, b), *p));
                let mixed = mixed.collect();
                vec![(self.gate(Op::Sum, mixed), 1.0)]
            }
            (Flow::Routes(routes), Quality::Reliability) => {
                self.reliability_of(routes, parts.collect())
            }
            (Flow::Any(branches), Quality::Reliability) => {
                self.reliability_of_any(branches, parts.collect())
            }
            (Flow::Any(branches), Quality::Time) => self.time_of_any(branches, parts.collect()),
            (Flow::Xor(_) | Flow::Any(_) | Flow::Routes(_), _) => {
                let entered = parts.zip(flow.entries_of_parts());
                entered.flat_map(|(part, entries)| weighted(part, entries)).collect()
            }
            (Flow::And(_), Quality::Time) => {
                let ends: Vec<usize> = parts.map(|part| self.value(Op::Sum, part)).collect();
                self.latest(ends.into_iter())
            }
            (Flow::Dag(tasks), Quality::Time) => {
                let mut ends = Vec::new();
                for (task, mut terms) in tasks.iter().zip(&mut parts) {
                    terms.extend(self.latest(task.after.iter().map(|&before| ends[before])));
                    ends.push(self.value(Op::Sum, terms));
                }
                let last = ends.into_iter().zip(Task::successors(tasks));
                self.latest(last.filter(|(_, next)| next.is_empty()).map(|(end, _)| end))
            }
            (Flow::Sequence(_) | Flow::And(_) | Flow::Dag(_), _) => parts.flatten().collect(),
        }
    }

    /// The time of an `any` whose branches come to `parts`: for each set of branches that can be taken,
    /// that of its longest. With too many sets, all branches count as taken.
    fn time_of_any(&mut self, branches: &[(f64, Flow)], parts: Vec<Terms>) -> Terms {
        let times: Vec<usize> = parts.into_iter().map(|part| self.value(Op::Sum, part)).collect();
        let possible = times.into_iter().zip(branches).filter(|(_, (chance, _))| *chance > 0.0);
        let possible: Vec<(usize, f64)> =
            possible.map(|(time, (chance, _))| (time, *chance)).collect();
        if possible.len() > ENUMERATED {
            return self.latest(possible.into_iter().map(|(time, _)| time));
        }
        let mut terms = Vec::new();
        for set in 1..1usize << possible.len() {
            let mut taken = Vec::new();
            let mut chance_of_set = 1.0 / chance_of_any(branches);
            for (branch, &(time, chance)) in possible.iter().enumerate() {
                if set >> branch & 1 == 1 {
                    taken.push(time);
                    chance_of_set *= chance;
                } else {
                    chance_of_set *= 1.0 - chance;
                }
            }
            if chance_of_set > 0.0 {
                terms.push((self.latest(taken.into_iter())[0].0, chance_of_set));
            }
        }
        terms
    }

    /// The reliability of an `any` whose branches come to `parts`. It is a choice of the first branch
    /// to be taken, beside which each later one is taken or not.
    fn reliability_of_any(&mut self, branches: &[(f64, Flow)], parts: Vec<Terms>) -> Terms {
        let certain = self.gate(Op::Product, Vec::new());
        let mut later = certain;
        let mut choices = Vec::new();
        let chances = branches.iter().map(|(chance, _)| *chance).zip(chances_to_be_first(branches));
        for (part, (chance, first)) in parts.into_iter().zip(chances).rev() {
            let taken = self.value(Op::Product, part);
            choices.push((self.gate(Op::Product, vec![(taken, 1.0), (later, 1.0)]), first));
            let maybe = self.gate(Op::Sum, vec![(taken, chance), (certain, 1.0 - chance)]);
            later = self.gate(Op::Product, vec![(maybe, 1.0), (later, 1.0)]);
        }
        vec![(self.gate(Op::Sum, choices), 1.0)]
    }

    /// The reliability of `routes` whose states come to `parts`. The states of a loop count by their
    /// expected visits, as the body of a `loop` does.
    fn reliability_of(&mut self, routes: &Routes, parts: Vec<Terms>) -> Terms {
        let certain = self.gate(Op::Product, Vec::new());
        let mut from_state = vec![certain; parts.len()];
        for stage in routes.stages().iter().rev() {
            let exits = routes.exits(stage);
            let entries = exits.iter().map(|(times, _)| times).sum::<f64>().max(f64::MIN_POSITIVE);
            let onward = |&(times, to): &(f64, Option<usize>)| {
                (to.map_or(certain, |to| from_state[to]), times / entries)
            };
            let mut terms = vec![(self.value(Op::Sum, exits.iter().map(onward).collect()), 1.0)];
            for state in stage.states.clone() {
                let visits = routes.visits()[state] / entries;
                terms.extend(parts[state].iter().map(|&(value, power)| (value, power * visits)));
            }
            let whole = self.gate(Op::Product, terms);
            from_state[stage.states.clone()].fill(whole);
        }
        vec![(from_state[0], 1.0)]
    }

    /// The work of one evaluation.
    pub fn size(&self) -> usize {
        self.tasks + self.gates.iter().map(|(_, terms)| terms.len()).sum::<usize>()
    }

    /// The workflow's value. All others are left in `values`.
    #[inline]
    pub fn evaluate(&self, tasks: impl Iterator<Item = f64>, values: &mut Vec<f64>) -> f64 {
        values.clear();
        values.extend(tasks);
        for (op, terms) in &self.gates {
            let apply =
                |so_far, &(value, weight): &(usize, f64)| op.apply(so_far, values[value], weight);
            values.push(terms.iter().fold(op.neutral(), apply));
        }
        values[values.len() - 1]
    }

    /// The workflow's value for each of the `choices` of `task`, with the other tasks as last
    /// evaluated in `scratch`. Only what depends on the task is worked out, for all choices at once.
    pub fn vary<'a>(&self, task: usize, choices: &[f64], scratch: &'a mut Scratch) -> &'a [f64] {
        let (Scratch { values, places, lanes }, width) = (scratch, choices.len());
        places.clear();
        places.resize(self.tasks, None);
        places[task] = Some(0);
        lanes.clear();
        lanes.extend_from_slice(choices);
        for (index, (op, terms)) in self.gates.iter().enumerate() {
            let varies = terms.iter().any(|&(value, _)| places[value].is_some());
            places.push((varies || index + 1 == self.gates.len()).then_some(lanes.len()));
            let Some(own) = places[self.tasks + index] else { continue };
            let fixed = terms.iter().filter(|&&(value, _)| places[value].is_none());
            lanes.resize(
                own + width,
                fixed.fold(op.neutral(), |x, &(v, w)| op.apply(x, values[v], w)),
            );
            let (before, own) = lanes.split_at_mut(own);
            for (place, weight) in terms.iter().filter_map(|&(v, w)| Some((places[v]?, w))) {
                let pairs = own.iter_mut().zip(&before[place..]);
                // With the operation known in each arm, its loop is vectorised.
                match (op, weight) {
                    (Op::Sum, _) => pairs.for_each(|(x, &y)| *x = Op::Sum.apply(*x, y, weight)),
                    (Op::Max, _) => pairs.for_each(|(x, &y)| *x = Op::Max.apply(*x, y, weight)),
                    (_, 1.0) => pairs.for_each(|(x, &y)| *x = Op::Product.apply(*x, y, 1.0)),
                    _ => pairs.for_each(|(x, &y)| *x = Op::Product.apply(*x, y, weight)),
                }
            }
        }
        &lanes[lanes.len() - width..]
    }

    /// Carries a weight of 1 from the workflow's value back to all others. `split` gives the share
    /// of a gate's weight that goes to one of its operands, by their numbers.
    pub fn weigh_back(&self, split: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let mut weights = vec![0.0; self.tasks + self.gates.len()];
        weights[self.tasks + self.gates.len() - 1] = 1.0;
        for (gate, (_, terms)) in self.gates.iter().enumerate().rev() {
            for (operand, &(value, _)) in terms.iter().enumerate() {
                weights[value] += weights[self.tasks + gate] * split(gate, operand);
            }
        }
        weights
    }
}
