//! States that lead to each other by chance, with any loops and exits.

use super::flow::{Flow, Task};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;
use std::ops::Range;

/// The chance of still going round that formulas neglect.
const NEGLECTED: f64 = 1e-10;
/// Rounds are counted until they come to so many passages through a state.
const MOST_PASSAGES: usize = 1_000_000;

/// A state of [`Routes`].
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    /// Its name in messages.
    pub name: String,
    /// What it does.
    pub flow: Flow,
    /// The chance of each state to come next, by its index; `None` ends the routes.
    pub next: Vec<(f64, Option<usize>)>,
}

impl State {
    /// The chance that the routes end with it.
    pub(crate) fn chance_to_end(&self) -> f64 {
        self.next.iter().filter(|(_, to)| to.is_none()).map(|(chance, _)| chance).sum()
    }
}

/// The block of a [`Flow::Routes`]. It begins at its first state.
///
/// The states are kept in an order in which a way back never leaves its stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Routes {
    states: Vec<State>,
    stages: Vec<Stage>,
    visits: Vec<f64>,
}

/// States that can all be reached from each other, which are one loop; or one state that is in none.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stage {
    pub states: Range<usize>,
    /// The share of its rounds that lead to another. A round ends with each way back. It is 0 where
    /// there is no loop.
    pub repeat: f64,
    /// The rounds after which it has all but surely been left.
    pub rounds: usize,
}

impl Stage {
    /// Whether the way from one of its states `to` another, or out, ends a round.
    pub fn ends_round(&self, from: usize, to: Option<usize>) -> bool {
        to.is_none_or(|to| to <= from || to >= self.states.end)
    }
}

impl Routes {
    /// Routes from the first of `states`. Those that cannot be reached are left out. The chances of
    /// each state's `next` count as shares of their sum; without any, it ends the routes.
    ///
    /// # Errors
    /// The index of a state that is in a loop which is never left, or that leads to no state of these.
    pub fn new(mut states: Vec<State>) -> Result<Routes, usize> {
        let count = states.len();
        for (index, state) in states.iter_mut().enumerate() {
            state.next.retain(|&(chance, _)| chance > 0.0);
            if state.next.is_empty() {
                state.next.push((1.0, None));
            }
            let sum: f64 = state.next.iter().map(|(chance, _)| chance).sum();
            for (chance, to) in &mut state.next {
                *chance /= sum;
                if to.is_some_and(|to| to >= count) {
                    return Err(index);
                }
            }
        }
        let groups = ordered_groups(&states);
        let mut place = vec![usize::MAX; count];
        for (new, &old) in groups.iter().flatten().enumerate() {
            place[old] = new;
        }
        let mut routes = Routes { states: Vec::new(), stages: Vec::new(), visits: Vec::new() };
        let mut unplaced: Vec<Option<State>> = states.into_iter().map(Some).collect();
        for group in groups {
            let range = routes.states.len()..routes.states.len() + group.len();
            for mut state in group.iter().filter_map(|&old| unplaced[old].take()) {
                for (_, to) in &mut state.next {
                    *to = to.map(|old| place[old]);
                }
                routes.states.push(state);
            }
            let mut ways = routes.states[range.clone()].iter().flat_map(|state| &state.next);
            if ways.all(|(_, to)| to.is_some_and(|to| range.contains(&to))) {
                return Err(group[0]);
            }
            routes.stages.push(Stage { states: range, repeat: 0.0, rounds: 1 });
        }
        routes.visits = routes.visits_with(&vec![1.0; routes.states.len()]);
        routes.stages = routes.stages.iter().map(|stage| routes.measured(stage)).collect();
        Ok(routes)
    }

    /// Its states.
    pub fn states(&self) -> &[State] {
        &self.states
    }

    pub(crate) fn flows_mut(&mut self) -> impl Iterator<Item = &mut Flow> {
        self.states.iter_mut().map(|state| &mut state.flow)
    }

    /// Its stages, each before those that it leads to.
    pub(crate) fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// How often each state is expected to be entered, if none fails.
    pub(crate) fn visits(&self) -> &[f64] {
        &self.visits
    }

    /// The same, given the chance of getting `through` each state. This solves the traffic equations,
    /// by Gaussian elimination in the order of the states.
    pub(crate) fn visits_with(&self, through: &[f64]) -> Vec<f64> {
        let count = self.states.len();
        let mut sources = vec![Vec::new(); count];
        for (from, state) in self.states.iter().enumerate() {
            for &(chance, to) in &state.next {
                if let Some(to) = to {
                    sources[to].push((from, through[from] * chance));
                }
            }
        }
        // Each state's visits are a constant, plus so many for each visit to a later state.
        let mut visits = vec![0.0; count];
        let mut of_later: Vec<Vec<(usize, f64)>> = Vec::new();
        let mut row = vec![0.0; count];
        for stage in &self.stages {
            let states = stage.states.clone();
            for state in states.clone() {
                let mut constant = f64::from(state == 0);
                for &(from, chance) in &sources[state] {
                    if from < states.start {
                        constant += chance * visits[from];
                    } else {
                        row[from] += chance;
                    }
                }
                for earlier in states.start..state {
                    let weight = std::mem::take(&mut row[earlier]);
                    if weight > 0.0 {
                        constant += weight * visits[earlier];
                        for &(later, share) in &of_later[earlier] {
                            row[later] += weight * share;
                        }
                    }
                }
                let leaves = (1.0 - std::mem::take(&mut row[state])).max(1e-30);
                visits[state] = constant / leaves;
                let later =
                    (state + 1..states.end).map(|later| (later, std::mem::take(&mut row[later])));
                of_later.push(
                    later
                        .filter(|&(_, weight)| weight > 0.0)
                        .map(|(later, weight)| (later, weight / leaves))
                        .collect(),
                );
            }
            for state in states.rev() {
                let from_later =
                    of_later[state].iter().map(|&(later, share)| share * visits[later]);
                visits[state] += from_later.sum::<f64>();
            }
        }
        visits
    }

    /// The chance of getting to the end, given that of getting `through` each state and its `visits`.
    pub(crate) fn completion(&self, through: &[f64], visits: &[f64]) -> f64 {
        let mut chance_of_end = 0.0;
        for (index, state) in self.states.iter().enumerate() {
            chance_of_end += visits[index] * through[index] * state.chance_to_end();
        }
        chance_of_end.min(1.0)
    }

    /// How often each way out of `stage` is expected to be taken, with where it leads.
    pub(crate) fn exits(&self, stage: &Stage) -> Vec<(f64, Option<usize>)> {
        let mut exits = Vec::new();
        for from in stage.states.clone() {
            for &(chance, to) in &self.states[from].next {
                if to.is_none_or(|to| to >= stage.states.end) {
                    exits.push((self.visits[from] * chance, to));
                }
            }
        }
        exits
    }

    /// `stage`, with its chance of another round and the rounds that it can take.
    fn measured(&self, stage: &Stage) -> Stage {
        let states = stage.states.clone();
        let mut returns = 0.0;
        for from in states.clone() {
            let back =
                self.states[from].next.iter().filter(|(_, to)| to.is_some_and(|to| to <= from));
            returns += self.visits[from] * back.map(|(chance, _)| chance).sum::<f64>();
        }
        let departures: f64 = self.exits(stage).iter().map(|(times, _)| times).sum();
        // From each state, the chance of still being within the stage after so many rounds.
        let mut stays = vec![1.0; states.len()];
        let mut rounds = 0;
        while stays.iter().any(|&chance| chance > NEGLECTED)
            && rounds * states.len() < MOST_PASSAGES
        {
            for from in states.clone().rev() {
                let onward = self.states[from]
                    .next
                    .iter()
                    .filter_map(|&(chance, to)| Some(chance * stays.get(to? - states.start)?));
                stays[from - states.start] = onward.sum();
            }
            rounds += 1;
        }
        let repeat = if returns > 0.0 { returns / (returns + departures) } else { 0.0 };
        Stage { states, repeat, rounds }
    }

    /// The passages through a state that a formula has to work out, to follow all its rounds.
    pub(crate) fn passages(&self) -> usize {
        self.stages.iter().map(|stage| stage.states.len() * stage.rounds).sum()
    }

    /// What can come before what, as loops and `dag`s in which each state stands once, as the `part`
    /// that is given for its index. Deadlines are shared out along it. It cannot be run: its branches
    /// are alternatives.
    pub(crate) fn outline(&self, part: impl Fn(usize) -> Flow) -> Flow {
        let task = |flow| Task { name: String::new(), flow, after: Vec::new() };
        let mut stage_of = Vec::new();
        for (index, stage) in self.stages.iter().enumerate() {
            stage_of.resize(stage.states.end, index);
        }
        let mut stages: Vec<Task> =
            self.stages.iter().map(|_| task(Flow::Sequence(Vec::new()))).collect();
        for (index, stage) in self.stages.iter().enumerate() {
            let first = stage.states.start;
            let mut within: Vec<Task> =
                stage.states.clone().map(|state| task(part(state))).collect();
            for from in stage.states.clone() {
                for to in self.states[from].next.iter().filter_map(|&(_, to)| to) {
                    let (after, before) = if stage_of[to] != index {
                        (&mut stages[stage_of[to]].after, index)
                    } else if to > from {
                        (&mut within[to - first].after, from - first)
                    } else {
                        continue;
                    };
                    if after.last() != Some(&before) {
                        after.push(before);
                    }
                }
            }
            stages[index].flow = if stage.repeat > 0.0 {
                Flow::Loop { body: Box::new(Flow::Dag(within)), repeat: stage.repeat }
            } else {
                within.remove(0).flow
            };
        }
        Flow::Dag(stages)
    }
}

/// The states that the first leads to, in groups that can all be reached from each other. Each group is
/// before those that it leads to, and within one every way leads on but those that close a loop.
fn ordered_groups(states: &[State]) -> Vec<Vec<usize>> {
    let mut graph = DiGraph::<(), ()>::new();
    for _ in states {
        graph.add_node(());
    }
    for (from, state) in states.iter().enumerate() {
        // Which way closes a loop with several entrances depends on the order of the search. That goes
        // by chances and names, so that the order in which they are written does not matter.
        let mut ways: Vec<(f64, usize)> =
            state.next.iter().filter_map(|&(chance, to)| Some((chance, to?))).collect();
        ways.sort_by(|a, b| {
            b.0.total_cmp(&a.0).then_with(|| states[a.1].name.cmp(&states[b.1].name))
        });
        for (_, to) in ways {
            graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ());
        }
    }
    let mut finished = vec![None; states.len()];
    if !states.is_empty() {
        let mut search = DfsPostOrder::new(&graph, NodeIndex::new(0));
        let mut order = 0;
        while let Some(node) = search.next(&graph) {
            finished[node.index()] = Some(order);
            order += 1;
        }
    }
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for nodes in kosaraju_scc(&graph) {
        let mut group: Vec<usize> = nodes.iter().map(|node| node.index()).collect();
        group.sort_by_key(|&state| std::cmp::Reverse(finished[state]));
        if finished[group[0]].is_some() {
            groups.push(group);
        }
    }
    // A search finishes with a group only after all those that it leads to.
    groups.sort_by_key(|group| std::cmp::Reverse(finished[group[0]]));
    groups
}
