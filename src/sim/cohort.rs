//! Moves many instances that never touch the calendar through their flow together, node by node.
//!
//! The rules at each node are the interpreter's. Only the order of the work differs: one short loop
//! per node, whose iterations the processor can overlap.

use super::counters::SiteCounters;
use super::direct::{self, Servers};
use super::instance::Instance;
use super::interpreter::{Interpreter, draw};
use super::program::{NONE, Program, Rule, Step};
use super::race::Racer;
use super::run_ahead::Mode;
use crate::engine::Time;
use crate::model::Response;
use std::collections::BinaryHeap;

#[derive(Clone, Copy)]
struct Token {
    /// Its instance's place in the cohort.
    member: usize,
    time: Time,
}

pub(super) struct Cohort<'a> {
    program: &'a Program<'a>,
    /// The tokens that wait at each node, in the order in which they came.
    waiting: Vec<Vec<Token>>,
    /// The nodes that have any, upstream first, so that branches meet again before they go on.
    due: BinaryHeap<(u32, u32)>,
    spare: Vec<Vec<Token>>,
    responses: Vec<Response>,
    racers: Vec<Racer>,
}

impl<'a> Cohort<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let waiting = vec![Vec::new(); program.upstream.len()];
        Cohort {
            program,
            waiting,
            due: BinaryHeap::new(),
            spare: Vec::new(),
            responses: Vec::new(),
            racers: Vec::new(),
        }
    }

    /// Takes `members`, which are of one phase and in the order of their arrival, to their ends.
    pub fn advance(
        &mut self,
        interpreter: &mut Interpreter<'a>,
        members: &mut [Instance],
        entry: u32,
    ) {
        let program = self.program;
        let mut tokens = self.spare.pop().unwrap_or_default();
        tokens.extend(
            members.iter().enumerate().map(|(member, i)| Token { member, time: i.arrival }),
        );
        self.send(entry, &tokens, members);
        while let Some((_, node)) = self.due.pop() {
            tokens.clear();
            self.spare.push(std::mem::replace(
                &mut tokens,
                std::mem::take(&mut self.waiting[node as usize]),
            ));
            if let Some(step) = program.steps.get(node as usize) {
                self.visit(interpreter, node, step, &mut tokens, members);
                self.send(step.next, &tokens, members);
                continue;
            }
            let gateway = program.gateway(node);
            match gateway.rule {
                Rule::Fork => {
                    let more = gateway.targets.len() as u32 - 1;
                    tokens.iter().for_each(|token| members[token.member].tokens += more);
                    gateway.targets.iter().for_each(|&target| self.send(target, &tokens, members));
                }
                Rule::Join { .. } => {
                    let words = &mut interpreter.words[..];
                    keep(&mut tokens, |_, t| {
                        gateway.pass(&mut members[t.member], words, t.time).map(|(_, time)| time)
                    });
                    self.send(gateway.targets[0], &tokens, members);
                }
                Rule::Choice { .. } | Rule::Repeat { .. } => {
                    for &token in &tokens {
                        let passed = gateway.pass(
                            &mut members[token.member],
                            &mut interpreter.words,
                            token.time,
                        );
                        passed.inspect(|&(target, _)| self.send(target, &[token], members));
                    }
                }
            }
        }
        tokens.clear();
        self.spare.push(tokens);
    }

    #[inline(always)]
    fn send(&mut self, node: u32, tokens: &[Token], members: &mut [Instance]) {
        if node == NONE {
            return tokens.iter().for_each(|token| members[token.member].retire_token(token.time));
        }
        let waiting = &mut self.waiting[node as usize];
        if waiting.is_empty() && !tokens.is_empty() {
            *waiting = self.spare.pop().unwrap_or_default();
            self.due.push((self.program.upstream[node as usize], node));
        }
        waiting.extend_from_slice(tokens);
    }
}

/// Keeps the tokens that `pass` gives a new time.
#[inline(always)]
fn keep(tokens: &mut Vec<Token>, mut pass: impl FnMut(usize, Token) -> Option<Time>) {
    let (all, mut kept) = (&mut tokens[..], 0);
    for index in 0..all.len() {
        let token = all[index];
        if let Some(time) = pass(index, token) {
            all[kept] = Token { time, ..token };
            kept += 1;
        }
    }
    tokens.truncate(kept);
}

impl<'a> Cohort<'a> {
    #[inline(never)]
    fn visit(
        &mut self,
        interpreter: &mut Interpreter<'a>,
        node: u32,
        step: &'a Step,
        tokens: &mut Vec<Token>,
        members: &mut [Instance],
    ) {
        if let (Mode::Race, Some(schedule)) = (step.mode, step.invocation.fixed()) {
            let (racers, place) = (&mut self.racers, (step.site, members[0].phase));
            racers.clear();
            racers.extend(tokens.iter().map(|token| {
                Racer::new(draw(&members[token.member], &interpreter.words, step.round), token.time)
            }));
            interpreter.race.run(
                self.program,
                place,
                schedule,
                racers,
                &mut interpreter.calls.counters,
            );
            return keep(tokens, |index, t| {
                members[t.member].conclude(node, step, t.time, racers[index].reply())
            });
        }
        let Mode::Single { candidate, queues } = step.mode else {
            return keep(tokens, |_, t| {
                interpreter.visit(&mut members[t.member], NONE, node, step, t.time)
            });
        };
        let (site, words) =
            (&self.program.sites[(step.site + candidate) as usize], &interpreter.words[..]);
        self.responses.clear();
        self.responses.extend(tokens.iter().map(|token| {
            site.respond(draw(&members[token.member], words, step.round), token.time)
        }));
        let counters = interpreter.calls.counters.at(step.site + candidate, members[0].phase);
        let servers = queues.then(|| &mut interpreter.servers[site.pool as usize]);
        serve(node, step, tokens, members, &self.responses, servers, counters);
    }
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
        let reply =
            direct::single(token.time, responses[index], None, servers.as_deref_mut(), &mut sums);
        members[token.member].conclude(node, step, token.time, reply)
    });
    *counters = sums;
}
