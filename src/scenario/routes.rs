//! Reads `routes`: states that lead to each other by chance, with any loops and exits.
//!
//! States are eliminated one at a time, as in turning an automaton into a regular expression. What is
//! left is a nested flow with the same paths and probabilities.

use super::field::Field;
use super::flow;
use super::parts::Parts;
use super::problem::unknown;
use crate::model::{Flow, limits};
use indexmap::IndexMap;
use std::collections::{BTreeMap, BTreeSet};

/// The way from one state to another: its probability, what is done on it, and how large that is.
#[derive(Clone)]
struct Way {
    chance: f64,
    parts: Vec<Flow>,
    size: usize,
    depth: usize,
}

impl Way {
    fn new(chance: f64, flow: Flow) -> Way {
        let (mut size, depth) = (0, flow.depth());
        flow.traffic(0.0, &mut |_, _| size += 1);
        Way {
            chance,
            size,
            depth,
            parts: if flow == Flow::Sequence(Vec::new()) { Vec::new() } else { vec![flow] },
        }
    }

    fn flow(mut self) -> Flow {
        if self.parts.len() == 1 { self.parts.remove(0) } else { Flow::Sequence(self.parts) }
    }

    fn then(mut self, next: &Way) -> Way {
        self.parts.extend_from_slice(&next.parts);
        Way {
            chance: self.chance * next.chance,
            size: self.size + next.size,
            depth: self.depth.max(next.depth),
            ..self
        }
    }

    fn or(self, other: Way) -> Way {
        let chance = self.chance + other.chance;
        let branches = [self, other].into_iter().flat_map(|way| {
            let share = way.chance / chance;
            match way.flow() {
                Flow::Xor(inner) => inner.into_iter().map(|(p, flow)| (p * share, flow)).collect(),
                flow => vec![(share, flow)],
            }
        });
        Way::new(chance, Flow::Xor(branches.collect()))
    }

    /// Any number of rounds of a way that leads back to its start, none included.
    fn repeated(self) -> Way {
        let (repeat, body) = (self.chance, Box::new(self.flow()));
        Way::new(
            1.0 / (1.0 - repeat),
            Flow::Xor(vec![
                (repeat, Flow::Loop { body, repeat }),
                (1.0 - repeat, Flow::Sequence(Vec::new())),
            ]),
        )
    }
}

/// Ways by their two ends, and the same ends the other way round.
#[derive(Default)]
struct Graph {
    ways: BTreeMap<(usize, usize), Way>,
    back: BTreeSet<(usize, usize)>,
}

impl Graph {
    fn add(&mut self, from: usize, to: usize, way: Way) {
        if way.chance > 0.0 {
            let way =
                if let Some(other) = self.ways.remove(&(from, to)) { other.or(way) } else { way };
            self.ways.insert((from, to), way);
            self.back.insert((to, from));
        }
    }

    fn take(&mut self, from: usize, to: usize) -> Option<Way> {
        self.back.remove(&(to, from));
        self.ways.remove(&(from, to))
    }

    /// The other nodes that lead to `node`, and those that it leads to.
    fn neighbours(&self, node: usize) -> [Vec<usize>; 2] {
        let (range, other) =
            ((node, 0)..(node + 1, 0), |ends: &(usize, usize)| (ends.1 != node).then_some(ends.1));
        [
            self.back.range(range.clone()).filter_map(other).collect(),
            self.ways.range(range).map(|way| way.0).filter_map(other).collect(),
        ]
    }

    /// Removes the nodes below `start`, each time the one that adds the fewest ways. Fails with a node
    /// that is never left, or with none if the flow grows too large.
    fn reduce(mut self, start: usize) -> Result<Flow, Option<usize>> {
        let copies = |graph: &Graph, node: usize| {
            graph.neighbours(node).iter().map(Vec::len).product::<usize>()
        };
        let mut ranks: Vec<usize> = (0..start).map(|node| copies(&self, node)).collect();
        let (mut left, mut size): (BTreeSet<_>, usize) =
            (ranks.iter().copied().zip(0..).collect(), 0);
        while let Some((_, node)) = left.pop_first() {
            let ([before, after], round) = (self.neighbours(node), self.take(node, node));
            if after.is_empty() && !before.is_empty() {
                return Err(Some(node));
            }
            let round = round.filter(|_| !after.is_empty()).map(Way::repeated);
            let onward: Vec<_> =
                after.iter().filter_map(|&to| Some((to, self.take(node, to)?))).collect();
            for &from in &before {
                let mut way =
                    round.iter().fold(self.take(from, node).expect("it leads here"), Way::then);
                for (index, (to, next)) in onward.iter().enumerate() {
                    let own = if index + 1 < onward.len() {
                        way.clone()
                    } else {
                        Way { parts: std::mem::take(&mut way.parts), ..way }
                    };
                    size += next.size + if index > 0 { own.size } else { 0 };
                    if size > 10 * limits::STEPS || own.depth.max(next.depth) > limits::NESTING {
                        return Err(None);
                    }
                    self.add(from, *to, own.then(next));
                }
            }
            for other in before.into_iter().chain(after).filter(|&other| other < start) {
                left.remove(&(ranks[other], other));
                ranks[other] = copies(&self, other);
                left.insert((ranks[other], other));
            }
        }
        self.take(start, start + 1).map(Way::flow).ok_or(Some(0))
    }
}

/// A state is `NAME = NEXT`, which does the activity of that name, or `NAME = { flow = ..., next = NEXT }`.
/// NEXT is a state, or a list of `{ p = ..., to = ... }`; without a state the flow ends. It begins at the first.
pub(super) fn read<'a>(block: Field<'a>, parts: &mut Parts<'a, '_>) -> Option<Flow> {
    let states: IndexMap<&str, Field> = block.entries().into_iter().collect();
    if !(1..=limits::STATES).contains(&states.len()) {
        return block.refuse(format_args!("must have from 1 to {} states", limits::STATES));
    }
    // Each state has a node before its flow and one after.
    let (mut graph, start, nothing) =
        (Graph::default(), 2 * states.len(), |chance| Way::new(chance, Flow::Sequence(Vec::new())));
    let node =
        |field: Field| {
            let name = field.text()?;
            field.found(states.get_index_of(name).map(|state| 2 * state).ok_or_else(|| {
                Some(unknown("state of these `routes`:", name, states.keys().copied()))
            }))
        };
    let branch = |field: Field| {
        let table = field.table(&["p", "to"]);
        table.require("p").and_then(Field::share).zip(table.get("to").map_or(Some(start + 1), node))
    };
    let mut state = |(index, (&name, &field)): (usize, (&&'a str, &Field<'a>))| {
        let table = field.node.entries().map(|_| field.table(&["flow", "next"]));
        let (own, next) =
            table.map_or((None, Some(field)), |table| (table.get("flow"), table.get("next")));
        let own = match own {
            Some(own) => flow::read(own, parts),
            None => field.found_at_key(parts.activity(name)).map(Flow::Step),
        };
        let mut branches = match next {
            Some(next) if next.node.as_text().is_some() => vec![(1.0, node(next)?)],
            Some(next) => next.list(branch)?,
            None => Vec::new(),
        };
        branches.extend(branches.is_empty().then_some((1.0, start + 1)));
        let sum: f64 = branches.iter().map(|branch| branch.0).sum();
        if (sum - 1.0).abs() > 1e-6 {
            return field.refuse(format_args!("has probabilities that sum to {sum:.6}, not 1"));
        }
        graph.add(2 * index, 2 * index + 1, Way::new(1.0, own?));
        branches
            .into_iter()
            .for_each(|(chance, to)| graph.add(2 * index + 1, to, nothing(chance / sum)));
        Some(())
    };
    states
        .iter()
        .enumerate()
        .map(&mut state)
        .collect::<Vec<_>>()
        .into_iter()
        .collect::<Option<()>>()?;
    graph.add(start, 0, nothing(1.0));
    graph.reduce(start).map_or_else(
        |stuck| match stuck {
            Some(node) => states[node / 2].refuse("is in a loop that is never left"),
            None => block.refuse("has too many different paths to be written out as a nested flow"),
        },
        Some,
    )
}
