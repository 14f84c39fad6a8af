//! One instance's way through its flow, as a tree of the blocks that it is within.

use crate::engine::{Chance, Key, Stream};
use crate::model::{Flow, State, chances_to_be_first};
use crate::sim::compile::link::gateway_purpose;
use std::collections::HashMap;

/// A block by its address, and which of its states or loops is meant.
type Spot = (*const Flow, usize);

struct Frame<'a> {
    flow: &'a Flow,
    /// The frame around it, and which part of that it is.
    parent: Option<(usize, usize)>,
    /// The loops around it, outermost first.
    loops: Vec<Spot>,
    /// The parts that have ended, and how many it waits for.
    ended: Vec<usize>,
    branches: usize,
}

pub struct Walk<'a> {
    key: Key,
    purposes: HashMap<Spot, Key>,
    frames: Vec<Frame<'a>>,
    rounds: HashMap<Spot, u64>,
    /// The frames of the steps that have been reached, with their numbers, for the caller to take.
    pub reached: Vec<(usize, usize)>,
}

/// Lists the places that draw, in the order in which they get their keys.
fn list_draws(flow: &Flow, spots: &mut Vec<Spot>) {
    let mut parts: Vec<(usize, &Flow)> = flow.parts().into_iter().enumerate().collect();
    if matches!(flow, Flow::Sequence(_) | Flow::Dag(_) | Flow::Routes(_)) {
        parts.reverse();
    }
    for (index, part) in parts {
        match flow {
            Flow::Loop { .. } => spots.push((flow, 0)),
            Flow::Routes(routes) if routes.states()[index].next.len() > 1 => {
                spots.push((flow, index))
            }
            _ => {}
        }
        list_draws(part, spots);
    }
    if matches!(flow, Flow::Xor(_) | Flow::Any(_)) {
        spots.push((flow, 0));
    }
}

fn pick(weights: impl Iterator<Item = f64> + Clone, stream: &mut Stream) -> usize {
    Chance::pick(&Chance::cumulative(weights), stream)
}

impl<'a> Walk<'a> {
    pub fn begin(flow: &'a Flow, key: Key) -> Self {
        let mut spots = Vec::new();
        list_draws(flow, &mut spots);
        let purposes = spots.into_iter().zip((1..).map(gateway_purpose)).collect();
        let mut walk =
            Walk { key, purposes, frames: Vec::new(), rounds: HashMap::new(), reached: Vec::new() };
        walk.enter(flow, None, Vec::new());
        walk
    }

    /// The rounds that each loop around a frame has finished, outermost first.
    pub fn rounds(&self, frame: usize) -> Vec<u64> {
        self.frames[frame].loops.iter().map(|spot| *self.rounds.get(spot).unwrap_or(&0)).collect()
    }

    fn stream(&self, spot: Spot, frame: usize) -> Stream {
        let round = self.rounds(frame).pop().unwrap_or(0);
        self.key.join(self.purposes[&spot]).round(round).stream()
    }

    fn enter(&mut self, flow: &'a Flow, parent: Option<(usize, usize)>, loops: Vec<Spot>) {
        let frame = self.frames.len();
        self.frames.push(Frame { flow, parent, loops, ended: Vec::new(), branches: 0 });
        let first_parts: Vec<usize> = match flow {
            Flow::Step(step) => return self.reached.push((frame, *step)),
            _ if flow.parts().is_empty() => return self.leave(frame),
            Flow::Sequence(_) | Flow::Loop { .. } | Flow::Routes(_) => vec![0],
            Flow::And(parts) => (0..parts.len()).collect(),
            Flow::Dag(tasks) => {
                (0..tasks.len()).filter(|&task| tasks[task].after.is_empty()).collect()
            }
            Flow::Xor(branches) => {
                vec![pick(
                    branches.iter().map(|branch| branch.0),
                    &mut self.stream((flow, 0), frame),
                )]
            }
            Flow::Any(branches) => {
                let stream = &mut self.stream((flow, 0), frame);
                let first = pick(chances_to_be_first(branches).into_iter(), stream);
                let taken =
                    |&part: &usize| part == first || Chance::new(branches[part].0).happens(stream);
                (first..branches.len()).filter(taken).collect()
            }
        };
        self.frames[frame].branches = first_parts.len();
        for part in first_parts {
            self.enter_part(frame, part);
        }
    }

    fn enter_part(&mut self, frame: usize, part: usize) {
        let flow = self.frames[frame].flow;
        let mut loops = self.frames[frame].loops.clone();
        match flow {
            Flow::Loop { .. } => loops.push((flow, 0)),
            Flow::Routes(routes) => {
                let stage =
                    routes.stages().iter().find(|stage| stage.states.contains(&part)).unwrap();
                if stage.repeat > 0.0 {
                    loops.push((flow, stage.states.start));
                }
            }
            _ => {}
        }
        self.enter(flow.parts()[part], Some((frame, part)), loops);
    }

    /// The block of `frame` has been got through.
    pub fn leave(&mut self, frame: usize) {
        let Some((parent, part)) = self.frames[frame].parent else { return };
        let flow = self.frames[parent].flow;
        self.frames[parent].ended.push(part);
        let ended = self.frames[parent].ended.clone();
        let next: Vec<usize> = match flow {
            Flow::Step(_) => unreachable!(),
            Flow::Sequence(parts) => (part + 1..parts.len()).take(1).collect(),
            Flow::And(_) | Flow::Any(_) | Flow::Xor(_)
                if ended.len() < self.frames[parent].branches =>
            {
                return;
            }
            Flow::And(_) | Flow::Any(_) | Flow::Xor(_) => Vec::new(),
            Flow::Dag(tasks) if ended.len() == tasks.len() => Vec::new(),
            Flow::Dag(tasks) => {
                for (index, task) in tasks.iter().enumerate() {
                    if task.after.contains(&part)
                        && task.after.iter().all(|own| ended.contains(own))
                    {
                        self.enter_part(parent, index);
                    }
                }
                return;
            }
            Flow::Loop { repeat, .. } => {
                let again = Chance::new(*repeat).happens(&mut self.stream((flow, 0), frame));
                *self.rounds.entry((flow, 0)).or_default() += 1;
                Vec::from_iter(again.then_some(0))
            }
            Flow::Routes(routes) => {
                let State { next, .. } = &routes.states()[part];
                let way = match next.len() {
                    1 => 0,
                    _ => pick(next.iter().map(|way| way.0), &mut self.stream((flow, part), frame)),
                };
                let to = next[way].1;
                let stage =
                    routes.stages().iter().find(|stage| stage.states.contains(&part)).unwrap();
                if to.is_none_or(|to| !(part + 1..stage.states.end).contains(&to)) {
                    *self.rounds.entry((flow, stage.states.start)).or_default() += 1;
                }
                Vec::from_iter(to)
            }
        };
        match next[..] {
            [part] => self.enter_part(parent, part),
            _ => self.leave(parent),
        }
    }
}
