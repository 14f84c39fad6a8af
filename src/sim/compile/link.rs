//! Joins the steps of a workflow up with gateways, from the end of its flow backwards.

use super::program::{Gateway, Program};
use crate::engine::{Chance, Key};
use crate::model::{Flow, Routes, Stage, Task, chances_to_be_first};
use crate::sim::event::NONE;

/// A flow that has been linked.
pub struct Linked {
    pub entry: u32,
    /// The cells of memory that an instance needs.
    pub cells: usize,
    pub has_loops: bool,
}

/// Links `flow`, whose steps are in `program` from `first_step` on.
pub fn link(program: &mut Program, flow: &Flow, first_step: usize) -> Linked {
    let mut linker = Linker {
        cells: program.policy.memory,
        program,
        first_step,
        random_gateways: 0,
        has_loops: false,
        loops: Vec::new(),
        nodes: 0,
    };
    let entry = linker.link(flow, NONE);
    Linked { entry, cells: linker.cells, has_loops: linker.has_loops }
}

/// The purpose of the draws of a flow's gateway with this `number`, from 1 in the order of linking.
pub fn gateway_purpose(number: u64) -> Key {
    Key::default().named("gateway").with(number)
}

struct Linker<'p, 'a> {
    program: &'p mut Program<'a>,
    first_step: usize,
    cells: usize,
    random_gateways: u64,
    has_loops: bool,
    /// The cells of the loops that are being linked, outermost first.
    loops: Vec<u32>,
    /// The nodes that have been linked.
    nodes: u32,
}

impl Linker<'_, '_> {
    /// Returns the node at which `flow` is entered. It is left for `next`.
    fn link(&mut self, flow: &Flow, next: u32) -> u32 {
        match flow {
            Flow::Step(step) => self.step(self.first_step + step, next),
            Flow::Sequence(parts) => {
                let mut entry = next;
                for part in parts.iter().rev() {
                    entry = self.link(part, entry);
                }
                entry
            }
            Flow::And(parts) => {
                let join = self.join(parts.len(), next);
                let targets = parts.iter().map(|part| self.link(part, join)).collect();
                self.fork(targets, join)
            }
            Flow::Xor(branches) => {
                let targets = branches.iter().map(|(_, flow)| self.link(flow, next)).collect();
                self.choice(branches.iter().map(|(chance, _)| *chance), targets)
            }
            Flow::Loop { body, repeat } => self.repeat(body, *repeat, next),
            Flow::Any(branches) => self.any(branches, next),
            Flow::Dag(tasks) => self.dag(tasks, next),
            Flow::Routes(routes) => {
                let mut entries = vec![NONE; routes.states().len()];
                for stage in routes.stages().iter().rev() {
                    self.stage(routes, stage, &mut entries, next);
                }
                entries[0]
            }
        }
    }

    fn step(&mut self, node: usize, next: u32) -> u32 {
        let round = self.round();
        let step = &mut self.program.steps[node];
        step.next = next;
        step.round = round;
        if let Some(escalation) = &mut step.escalation {
            escalation.loops.clone_from(&self.loops);
        }
        self.nodes += 1;
        self.program.upstream[node] = self.nodes;
        node as u32
    }

    fn repeat(&mut self, body: &Flow, chance: f64, next: u32) -> u32 {
        let round = self.enter_loop();
        let purpose = self.purpose();
        let again = Chance::new(chance);
        // The gateway and the body lead to each other, so the gateway learns of the body afterwards.
        let gateway = |body| Gateway::Repeat { purpose, round, again, body, next };
        let node = self.add(gateway(NONE));
        let entry = self.link(body, node);
        self.replace(node, gateway(entry));
        self.loops.pop();
        entry
    }

    fn any(&mut self, branches: &[(f64, Flow)], next: u32) -> u32 {
        let join = self.join(branches.len(), next);
        let mut targets = Vec::new();
        for (chance, flow) in branches {
            targets.push((Chance::new(*chance), self.link(flow, join)));
        }
        let purpose = self.purpose();
        let firsts = Chance::cumulative(chances_to_be_first(branches).into_iter());
        self.add(Gateway::Any { purpose, round: self.round(), firsts, targets, join })
    }

    /// Links the states of one stage, and adds their `entries` to those of the later ones.
    fn stage(&mut self, routes: &Routes, stage: &Stage, entries: &mut [u32], exit: u32) {
        let round = (stage.repeat > 0.0).then(|| self.enter_loop());
        // A way back leads to a state that is not linked yet, so its gateway learns of that afterwards.
        let mut round_ends = Vec::new();
        for from in stage.states.clone().rev() {
            let state = &routes.states()[from];
            let mut targets = Vec::new();
            for &(_, to) in &state.next {
                if let Some(round) = round
                    && stage.ends_round(from, to)
                {
                    let node = self.add(Gateway::EndRound { round, next: NONE });
                    round_ends.push((node, to));
                    targets.push(node);
                } else {
                    targets.push(to.map_or(exit, |to| entries[to]));
                }
            }
            let after = match targets[..] {
                [only] => only,
                _ => self.choice(state.next.iter().map(|(chance, _)| *chance), targets),
            };
            entries[from] = self.link(&state.flow, after);
        }
        if let Some(round) = round {
            for (node, to) in round_ends {
                let next = to.map_or(exit, |to| entries[to]);
                self.replace(node, Gateway::EndRound { round, next });
            }
            self.loops.pop();
        }
    }

    fn dag(&mut self, tasks: &[Task], next: u32) -> u32 {
        let successors = Task::successors(tasks);
        let last_tasks = successors.iter().filter(|later| later.is_empty()).count();
        let end = self.join(last_tasks, next);
        let mut entries = vec![NONE; tasks.len()];
        for (index, task) in tasks.iter().enumerate().rev() {
            let targets = successors[index].iter().map(|&later| entries[later]).collect();
            let after = self.fork(targets, end);
            let entry = self.link(&task.flow, after);
            entries[index] = self.join(task.after.len(), entry);
        }
        let roots = tasks.iter().zip(entries).filter(|(task, _)| task.after.is_empty());
        self.fork(roots.map(|(_, entry)| entry).collect(), end)
    }

    /// The node that leads to all `targets`, or without any to `otherwise`.
    fn fork(&mut self, targets: Vec<u32>, otherwise: u32) -> u32 {
        match targets[..] {
            [] => otherwise,
            [only] => only,
            _ => self.add(Gateway::Fork { targets }),
        }
    }

    fn join(&mut self, branches: usize, next: u32) -> u32 {
        if branches <= 1 {
            return next;
        }
        let cell = self.reserve(2);
        self.add(Gateway::Join { cell, branches: branches as u64, next })
    }

    fn choice(&mut self, weights: impl Iterator<Item = f64> + Clone, targets: Vec<u32>) -> u32 {
        let purpose = self.purpose();
        let chances = Chance::cumulative(weights);
        self.add(Gateway::Choice { purpose, round: self.round(), chances, targets })
    }

    /// Returns the cell that counts the new loop's rounds.
    fn enter_loop(&mut self) -> u32 {
        let cell = self.reserve(1);
        self.loops.push(cell);
        self.has_loops = true;
        cell
    }

    /// The cell of the innermost loop.
    fn round(&self) -> u32 {
        self.loops.last().copied().unwrap_or(NONE)
    }

    fn reserve(&mut self, cells: usize) -> u32 {
        let first = self.cells;
        self.cells += cells;
        first as u32
    }

    fn purpose(&mut self) -> Key {
        self.random_gateways += 1;
        gateway_purpose(self.random_gateways)
    }

    fn add(&mut self, gateway: Gateway) -> u32 {
        self.nodes += 1;
        self.program.gateways.push(gateway);
        self.program.upstream.push(self.nodes);
        self.program.upstream.len() as u32 - 1
    }

    fn replace(&mut self, node: u32, gateway: Gateway) {
        self.program.gateways[node as usize - self.program.steps.len()] = gateway;
    }
}
