//! The control flow of a workflow.

use super::routes::Routes;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

/// Nested control flow. An empty sequence takes no time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Flow {
    /// A visit to an activity. See [`super::Workflow::new`] for what the index means.
    Step(usize),
    /// One after another.
    Sequence(Vec<Flow>),
    /// All at once, until the last ends.
    And(Vec<Flow>),
    /// One of these, each with its probability.
    Xor(Vec<(f64, Flow)>),
    /// Each of these with its own probability, given that at least one is taken; side by side, until
    /// the last ends.
    Any(Vec<(f64, Flow)>),
    /// The body, and after each round again with probability `repeat`.
    Loop {
        /// What is repeated.
        body: Box<Flow>,
        /// The chance of another round.
        repeat: f64,
    },
    /// Tasks that each start when those they wait for have ended. [`Flow::dag`] orders them.
    Dag(Vec<Task>),
    /// States that lead to each other by chance.
    Routes(Routes),
}

/// A node of a [`Flow::Dag`].
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    /// Its name in messages.
    pub name: String,
    /// What it does.
    pub flow: Flow,
    /// The tasks that it waits for, by index.
    pub after: Vec<usize>,
}

impl Flow {
    /// A graph of `tasks` given in any order. Each is moved behind those it waits for.
    ///
    /// # Errors
    /// The names along a cycle, each waiting for the next.
    pub fn dag(tasks: Vec<Task>) -> Result<Flow, Vec<String>> {
        let successors = Task::successors(&tasks);
        let mut waiting: Vec<usize> = tasks.iter().map(|task| task.after.len()).collect();
        let mut ready: BinaryHeap<_> =
            (0..tasks.len()).filter(|&task| waiting[task] == 0).map(Reverse).collect();
        let mut position = vec![usize::MAX; tasks.len()];
        let mut placed = 0;
        while let Some(Reverse(task)) = ready.pop() {
            position[task] = placed;
            placed += 1;
            for &next in &successors[task] {
                waiting[next] -= 1;
                if waiting[next] == 0 {
                    ready.push(Reverse(next));
                }
            }
        }
        if placed < tasks.len() {
            return Err(cycle(&tasks, &waiting));
        }
        let mut tasks: Vec<(usize, Task)> = position.iter().copied().zip(tasks).collect();
        tasks.sort_by_key(|(position, _)| *position);
        let renumbered = tasks.into_iter().map(|(_, task)| Task {
            after: task.after.iter().map(|&before| position[before]).collect(),
            ..task
        });
        Ok(Flow::Dag(renumbered.collect()))
    }

    /// The most blocks that are within each other.
    pub fn depth(&self) -> usize {
        self.parts().into_iter().map(|part| part.depth() + 1).max().unwrap_or(0)
    }

    /// The flows directly inside this one.
    pub fn parts(&self) -> Vec<&Flow> {
        match self {
            Flow::Step(_) => Vec::new(),
            Flow::Sequence(parts) | Flow::And(parts) => parts.iter().collect(),
            Flow::Xor(branches) | Flow::Any(branches) => {
                branches.iter().map(|(_, flow)| flow).collect()
            }
            Flow::Loop { body, .. } => vec![body],
            Flow::Dag(tasks) => tasks.iter().map(|task| &task.flow).collect(),
            Flow::Routes(routes) => routes.states().iter().map(|state| &state.flow).collect(),
        }
    }

    pub(crate) fn parts_mut(&mut self) -> Vec<&mut Flow> {
        match self {
            Flow::Step(_) => Vec::new(),
            Flow::Sequence(parts) | Flow::And(parts) => parts.iter_mut().collect(),
            Flow::Xor(branches) | Flow::Any(branches) => {
                branches.iter_mut().map(|(_, flow)| flow).collect()
            }
            Flow::Loop { body, .. } => vec![body],
            Flow::Dag(tasks) => tasks.iter_mut().map(|task| &mut task.flow).collect(),
            Flow::Routes(routes) => routes.flows_mut().collect(),
        }
    }

    /// How often each of its parts is expected to be entered for each entry to it, if none fails.
    pub(crate) fn entries_of_parts(&self) -> Vec<f64> {
        match self {
            Flow::Step(_) => Vec::new(),
            Flow::Sequence(parts) | Flow::And(parts) => vec![1.0; parts.len()],
            Flow::Dag(tasks) => vec![1.0; tasks.len()],
            Flow::Xor(branches) => branches.iter().map(|(chance, _)| *chance).collect(),
            Flow::Any(branches) => {
                let some = chance_of_any(branches);
                branches.iter().map(|(chance, _)| chance / some).collect()
            }
            Flow::Loop { repeat, .. } => vec![1.0 / (1.0 - repeat)],
            Flow::Routes(routes) => routes.visits().to_vec(),
        }
    }

    /// The same flow with each block of `routes` in [outline](Routes::outline), for those who ask only
    /// what can come before what.
    pub(crate) fn outline(&self) -> Flow {
        if let Flow::Routes(routes) = self {
            return routes.outline(|state| routes.states()[state].flow.outline());
        }
        fn replace_routes(flow: &mut Flow) {
            if let Flow::Routes(_) = flow {
                *flow = flow.outline();
            } else {
                flow.parts_mut().into_iter().for_each(replace_routes);
            }
        }
        let mut outline = self.clone();
        replace_routes(&mut outline);
        outline
    }

    /// Calls `each` with this flow and every flow inside it, and how often an instance that meets
    /// no failure is expected to enter it. This solves the traffic equations.
    pub fn traffic(&self, entries: f64, each: &mut impl FnMut(&Flow, f64)) {
        each(self, entries);
        for (part, share) in self.parts().into_iter().zip(self.entries_of_parts()) {
            part.traffic(entries * share, each);
        }
    }

    /// The expected visits to each step, in step order, by an instance that meets no failure.
    pub fn visits(&self) -> Vec<f64> {
        let mut visits = Vec::new();
        self.traffic(1.0, &mut |flow, entries| {
            if let Flow::Step(_) = flow {
                visits.push(entries);
            }
        });
        visits
    }

    /// The first step of each loop, and the step after its last.
    pub fn loop_edges(&self) -> BTreeSet<usize> {
        let mut edges = BTreeSet::new();
        let mut steps = 0;
        self.outline().traffic(1.0, &mut |flow, _| match flow {
            Flow::Step(_) => steps += 1,
            Flow::Loop { .. } => edges.extend([steps, steps + flow.visits().len()]),
            _ => {}
        });
        edges
    }

    /// The depth of each step: 1 if it waits for none, else one more than the deepest that it waits
    /// for. Steps of one depth can run side by side.
    pub fn depths(&self) -> Vec<usize> {
        fn walk(flow: &Flow, before: usize, depths: &mut Vec<usize>) -> usize {
            match flow {
                Flow::Step(_) => *depths.push_mut(before + 1),
                Flow::Sequence(parts) => {
                    parts.iter().fold(before, |at, part| walk(part, at, depths))
                }
                Flow::Dag(tasks) => {
                    let mut ends: Vec<usize> = Vec::new();
                    for task in tasks {
                        let start = task.after.iter().map(|&t| ends[t]).fold(before, usize::max);
                        ends.push(walk(&task.flow, start, depths));
                    }
                    ends.into_iter().fold(before, usize::max)
                }
                _ => flow
                    .parts()
                    .iter()
                    .map(|part| walk(part, before, depths))
                    .fold(before, usize::max),
            }
        }
        let mut depths = Vec::new();
        walk(&self.outline(), 0, &mut depths);
        depths
    }

    /// Whether this block itself runs several branches side by side.
    pub fn is_fork(&self) -> bool {
        matches!(self, Flow::And(_) | Flow::Any(_) | Flow::Dag(_)) && self.parts().len() > 1
    }

    /// Whether an instance can be at two steps at once.
    pub fn forks(&self) -> bool {
        self.is_fork() || self.parts().iter().any(|part| part.forks())
    }

    /// Replaces each activity by the number of its step, and lists the activities in `steps`.
    pub(super) fn number_steps(&mut self, steps: &mut Vec<usize>) {
        if let Flow::Step(index) = self {
            let activity = std::mem::replace(index, steps.len());
            steps.push(activity);
        }
        for part in self.parts_mut() {
            part.number_steps(steps);
        }
    }
}

/// The chance that at least one of the `branches` of an `any` would be taken, if each were left to
/// its own chance.
pub(crate) fn chance_of_any(branches: &[(f64, Flow)]) -> f64 {
    -branches.iter().map(|(chance, _)| (-chance).ln_1p()).sum::<f64>().exp_m1()
}

/// The chance of each of the `branches` of an `any` to be the first that is taken. Each later one is
/// then taken by its own chance.
pub(crate) fn chances_to_be_first(branches: &[(f64, Flow)]) -> Vec<f64> {
    let mut none_so_far = 1.0 / chance_of_any(branches);
    let mut chances = Vec::new();
    for (chance, _) in branches {
        chances.push(none_so_far * chance);
        none_so_far *= 1.0 - chance;
    }
    chances
}

impl Task {
    /// For each of `tasks`, those that wait for it.
    pub fn successors(tasks: &[Task]) -> Vec<Vec<usize>> {
        let mut successors = vec![Vec::new(); tasks.len()];
        for (index, task) in tasks.iter().enumerate() {
            for &before in &task.after {
                successors[before].push(index);
            }
        }
        successors
    }
}

/// Every task that still waits, waits for another such task, so following them closes a cycle.
fn cycle(tasks: &[Task], waiting: &[usize]) -> Vec<String> {
    let mut seen_at = vec![None; tasks.len()];
    let mut path: Vec<String> = Vec::new();
    let mut next = waiting.iter().position(|&count| count > 0);
    while let Some(task) = next {
        path.push(tasks[task].name.clone());
        if let Some(start) = seen_at[task].replace(path.len() - 1) {
            return path.split_off(start);
        }
        next = tasks[task].after.iter().copied().find(|&before| waiting[before] > 0);
    }
    path
}
