//! Moves many instances that never touch the calendar through their flow together, node by node.
//!
//! The rules at each node are those for one instance. Only the order of the work differs: one short
//! loop per node, whose iterations the processor can overlap.

use super::direct::{self, Servers};
use super::race::{Race, Racer};
use crate::engine::Time;
use crate::model::Response;
use crate::sim::compile::program::{Gateway, Mode, Program, Step};
use crate::sim::core::flow::{self, draw};
use crate::sim::event::NONE;
use crate::sim::instance::Instance;
use crate::sim::observe::counters::{Counters, SiteCounters};
use std::collections::BinaryHeap;

#[derive(Clone, Copy)]
struct Token {
    /// Its instance's place in the cohort.
    member: usize,
    time: Time,
}

/// The tokens that wait at each node, in the order in which they came.
struct Waiting<'a> {
    program: &'a Program<'a>,
    at_node: Vec<Vec<Token>>,
    /// The nodes that have any, upstream first, so that branches meet again before they go on.
    nodes: BinaryHeap<(u32, u32)>,
    /// Empty lists that have room.
    spare: Vec<Vec<Token>>,
}

pub struct Cohort<'a> {
    program: &'a Program<'a>,
    /// Instances of one phase, in the order of their arrival, and the cells of them all.
    pub members: Vec<Instance>,
    memory: Vec<u64>,
    waiting: Waiting<'a>,
    race: Race,
    responses: Vec<Response>,
    racers: Vec<Racer>,
}

impl Waiting<'_> {
    #[inline(always)]
    fn add(&mut self, node: u32, tokens: &[Token]) {
        let waiting = &mut self.at_node[node as usize];
        if waiting.is_empty() && !tokens.is_empty() {
            *waiting = self.spare.pop().unwrap_or_default();
            self.nodes.push((self.program.upstream[node as usize], node));
        }
        waiting.extend_from_slice(tokens);
    }

    /// Sends `tokens` to `node`, which may be the end of the flow.
    #[inline(always)]
    fn send(&mut self, node: u32, tokens: &[Token], members: &mut [Instance]) {
        if node != NONE {
            return self.add(node, tokens);
        }
        for token in tokens {
            members[token.member].retire_token(token.time);
        }
    }

    fn recycle(&mut self, mut tokens: Vec<Token>) {
        tokens.clear();
        self.spare.push(tokens);
    }
}

impl<'a> Cohort<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let at_node = vec![Vec::new(); program.upstream.len()];
        Cohort {
            program,
            members: Vec::new(),
            memory: Vec::new(),
            waiting: Waiting { program, at_node, nodes: BinaryHeap::new(), spare: Vec::new() },
            race: Race::default(),
            responses: Vec::new(),
            racers: Vec::new(),
        }
    }

    /// Takes the members from `entry` to their ends. Each has so many `cells` of memory.
    pub fn advance(
        &mut self,
        entry: u32,
        cells: usize,
        servers: &mut [Servers],
        counters: &mut Counters,
    ) {
        self.memory.clear();
        self.memory.resize(self.members.len() * cells, 0);
        let mut tokens = self.waiting.spare.pop().unwrap_or_default();
        let members = self.members.iter().enumerate();
        tokens.extend(members.map(|(member, instance)| Token { member, time: instance.arrival }));
        self.waiting.send(entry, &tokens, &mut self.members);
        self.waiting.recycle(tokens);
        while let Some((_, node)) = self.waiting.nodes.pop() {
            let mut tokens = std::mem::take(&mut self.waiting.at_node[node as usize]);
            if let Some(step) = self.program.steps.get(node as usize) {
                self.visit(node, step, &mut tokens, servers, counters);
                self.waiting.send(step.next, &tokens, &mut self.members);
            } else {
                self.pass(self.program.gateway(node), &mut tokens);
            }
            self.waiting.recycle(tokens);
        }
    }

    #[inline(always)]
    fn pass(&mut self, gateway: &Gateway, tokens: &mut Vec<Token>) {
        let waiting = &mut self.waiting;
        let members = &mut self.members[..];
        let memory = &mut self.memory[..];
        match *gateway {
            Gateway::Fork { ref targets } => {
                for token in tokens.iter() {
                    members[token.member].tokens += targets.len() as u32 - 1;
                }
                for &target in targets {
                    waiting.send(target, tokens, members);
                }
            }
            Gateway::Join { cell, branches, next } => {
                keep(tokens, |_, token| {
                    flow::join(cell, branches, &mut members[token.member], memory, token.time)
                });
                waiting.send(next, tokens, members);
            }
            _ => {
                for &Token { member, time } in tokens.iter() {
                    let send = |instance: &mut Instance, node, time| match node {
                        NONE => instance.retire_token(time),
                        _ => waiting.add(node, &[Token { member, time }]),
                    };
                    flow::pass(gateway, &mut members[member], memory, time, send);
                }
            }
        }
    }

    /// Makes the visits of `tokens`, and keeps those that go on.
    #[inline(never)]
    fn visit(
        &mut self,
        node: u32,
        step: &'a Step,
        tokens: &mut Vec<Token>,
        servers: &mut [Servers],
        counters: &mut Counters,
    ) {
        let Mode::Direct { candidate, queues } = step.mode else {
            return self.race(node, step, tokens, counters);
        };
        let site = &self.program.sites[(step.site + candidate) as usize];
        let members = &mut self.members[..];
        let memory = &self.memory[..];
        self.responses.clear();
        self.responses.extend(tokens.iter().map(|token| {
            site.responder.respond(draw(&members[token.member], memory, step.round), token.time)
        }));
        let counters = counters.at(step.site + candidate, members[0].phase);
        let servers = site.pool.filter(|_| queues).map(|pool| &mut servers[pool]);
        serve(node, step, tokens, members, &self.responses, servers, counters);
    }

    fn race(
        &mut self,
        node: u32,
        step: &'a Step,
        tokens: &mut Vec<Token>,
        counters: &mut Counters,
    ) {
        let program = self.program;
        let members = &mut self.members[..];
        let memory = &mut self.memory[..];
        let phase = members[0].phase;
        self.racers.clear();
        self.racers.extend(
            tokens.iter().map(|token| {
                Racer::new(draw(&members[token.member], memory, step.round), token.time)
            }),
        );
        if let Some(schedule) = step.invocation.fixed() {
            self.race.run(program, step, phase, schedule, &mut self.racers, counters);
        } else {
            for (token, racer) in tokens.iter().zip(self.racers.chunks_mut(1)) {
                let member = &members[token.member];
                let schedule = flow::schedule(program, step, member, memory, token.time);
                self.race.run(program, step, phase, schedule, racer, counters);
            }
        }
        let racers = &self.racers[..];
        keep(tokens, |index, token| {
            members[token.member].conclude(node, step.usual, token.time, racers[index].end())
        });
    }
}

/// Keeps the tokens that `pass` gives a new time.
#[inline(always)]
fn keep(tokens: &mut Vec<Token>, mut pass: impl FnMut(usize, Token) -> Option<Time>) {
    let all = &mut tokens[..];
    let mut kept = 0;
    for index in 0..all.len() {
        let token = all[index];
        if let Some(time) = pass(index, token) {
            all[kept] = Token { time, ..token };
            kept += 1;
        }
    }
    tokens.truncate(kept);
}

/// A function of its own, so that the compiler can keep the sums in registers.
#[inline(never)]
fn serve(
    node: u32,
    step: &Step,
    tokens: &mut Vec<Token>,
    members: &mut [Instance],
    responses: &[Response],
    mut servers: Option<&mut Servers>,
    counters: &mut SiteCounters,
) {
    let mut sums = *counters;
    keep(tokens, |index, token| {
        let servers = servers.as_deref_mut();
        let end = direct::one_call(token.time, responses[index], None, servers, &mut sums);
        members[token.member].conclude(node, step.usual, token.time, end)
    });
    *counters = sums;
}
