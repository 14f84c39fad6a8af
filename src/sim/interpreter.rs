//! What each node of a flow does with a token.

use super::call::{Opening, Reply, Waiter};
use super::calls::Calls;
use super::direct::{self, Servers};
use super::event::Event;
use super::instance::Instance;
use super::program::{Gateway, NONE, Program, Rule, Step, Watched};
use super::race::{Race, Racer};
use super::rank::Class;
use super::run_ahead::Mode;
use super::sampler::Draw;
use crate::engine::{Chance, Time};
use crate::model::Removal;
use crate::policy::{Invocation, Progress, Schedule, Situation};

pub(super) struct Interpreter<'a> {
    pub program: &'a Program<'a>,
    pub calls: Calls<'a>,
    /// The pools that are entered in order.
    pub servers: Vec<Servers>,
    pub race: Race,
    /// The words of all instances in flight.
    pub words: Vec<u64>,
    /// Tokens that forks have made, each with its node and its time.
    forked: Vec<(u32, Time)>,
}

#[inline(always)]
pub(super) fn draw(instance: &Instance, words: &[u64], round: u32) -> Draw {
    let round = if round == NONE { 0 } else { words[instance.words + round as usize] };
    Draw { key: instance.key, number: instance.number, round, arrival: instance.arrival }
}

impl<'a> Interpreter<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let (calls, servers) =
            (Calls::new(program), program.model.pools.iter().map(Servers::new).collect());
        Interpreter {
            program,
            calls,
            servers,
            race: Race::default(),
            words: Vec::new(),
            forked: Vec::new(),
        }
    }

    /// Moves a token from `node`, and all that it forks, until each ends or waits for the calendar.
    /// A token has its own time, which runs ahead of the calendar's. `slot` is where the calendar
    /// finds the instance again.
    #[inline(always)]
    pub fn advance(&mut self, instance: &mut Instance, slot: u32, node: u32, time: Time) {
        let program = self.program;
        let mut token = (node, time);
        loop {
            let (node, time) = token;
            let moved = if let Some(step) = program.steps.get(node as usize) {
                self.visit(instance, slot, node, step, time).map(|end| (step.next, end))
            } else if node == NONE {
                instance.retire_token(time);
                None
            } else {
                let gateway = program.gateway(node);
                if let Rule::Fork = gateway.rule {
                    instance.tokens += gateway.targets.len() as u32 - 1;
                    gateway.targets[1..]
                        .iter()
                        .rev()
                        .for_each(|&target| self.forked.push((target, time)));
                }
                gateway.pass(instance, &mut self.words, time)
            };
            let Some(next) = moved.or_else(|| self.forked.pop()) else { return };
            token = next;
        }
    }

    /// Makes the call of a token whose turn has come, and moves it on.
    #[inline(always)]
    pub fn take_turn(&mut self, instance: &mut Instance, slot: u32, node: u32, now: Time) {
        let step = &self.program.steps[node as usize];
        let Mode::Turn { candidate } = step.mode else { unreachable!("no other step takes turns") };
        let reply = self.single(instance, slot, step, (candidate, true), now);
        if let Some(end) = instance.conclude(node, step, now, reply) {
            self.advance(instance, slot, step.next, end);
        }
    }

    /// Returns when the token moves on, if that is known now.
    #[inline(always)]
    pub fn visit(
        &mut self,
        instance: &mut Instance,
        slot: u32,
        node: u32,
        step: &'a Step,
        start: Time,
    ) -> Option<Time> {
        let draw = draw(instance, &self.words, step.round);
        let mut opening =
            Opening { start, due: Time::NEVER, site: step.site, draw, phase: instance.phase };
        let instance_rank = || self.program.ranks.instance(instance.workflow, instance.number);
        let waiter = Waiter { instance: slot, step: node };
        let reply = match step.mode {
            Mode::Calendar { single } => {
                let instance_rank = instance_rank();
                let rank = instance_rank | step.rank;
                opening.due = self.due(instance, step, start);
                // Tokens take their steps in rising order, except that a dag's may not. And a deadline
                // that is due now comes before the entry, also one of another branch.
                let others = self.program.has_dag || step.watched.is_some();
                let earlier = others && !self.forked.is_empty() || opening.due <= start;
                let (visit, ends_by) = if single == NONE {
                    let schedule = self.schedule(instance, step, opening);
                    (self.calls.open(opening, schedule, waiter, rank, earlier), Time::NEVER)
                } else {
                    self.calls.open_single(opening, single, waiter, rank, earlier)
                };
                if step.watched.is_some() {
                    let timed =
                        ends_by > opening.due && self.program.policy.removal == Removal::AtDeadline;
                    self.calls.watch(
                        waiter,
                        visit,
                        if timed { opening.due.max(start) } else { Time::NEVER },
                        instance_rank,
                        instance.tokens == 1,
                    );
                }
                return None;
            }
            Mode::Turn { .. } => {
                let when = Class::Arrival.at(start, instance_rank() | step.rank);
                self.calls.calendar.push(when, Event::Turn(waiter).pack());
                return None;
            }
            Mode::Single { candidate, queues } => {
                self.single(instance, slot, step, (candidate, queues), start)
            }
            Mode::Race => {
                let schedule = self.schedule(instance, step, opening);
                let mut racer = [Racer::new(draw, start)];
                self.race.run(
                    self.program,
                    (step.site, instance.phase),
                    schedule,
                    &mut racer,
                    &mut self.calls.counters,
                );
                racer[0].reply()
            }
        };
        instance.conclude(node, step, start, reply)
    }

    /// Settles a visit of one call at once.
    #[inline(always)]
    fn single(
        &mut self,
        instance: &Instance,
        slot: u32,
        step: &Step,
        (candidate, queues): (u32, bool),
        start: Time,
    ) -> Reply {
        let (site, removal) =
            (&self.program.sites[(step.site + candidate) as usize], self.program.policy.removal);
        let response = site.respond(draw(instance, &self.words, step.round), start);
        let due = self.due(instance, step, start);
        let servers = queues.then(|| &mut self.servers[site.pool as usize]);
        let counters = self.calls.counters.at(step.site + candidate, instance.phase);
        let Some(watched) = &step.watched else {
            return direct::single(start, response, None, servers, counters);
        };
        let reply = direct::single(start, response, Some((due, removal)), servers, counters);
        self.calls.guards[slot as usize].judge(watched, reply, due, removal)
    }

    /// The deadline, on the clock, of a visit that begins `now`.
    #[inline(always)]
    fn due(&self, instance: &Instance, step: &Step, now: Time) -> Time {
        let own =
            |watched: &Watched| watched.fixed.unwrap_or_else(|| self.ask(instance, watched, now));
        instance.arrival + step.watched.as_ref().map_or(step.deadline, own)
    }

    #[inline(never)]
    fn ask(&self, instance: &Instance, watched: &Watched, now: Time) -> Time {
        watched.deadlines.due(Progress {
            step: watched.step,
            elapsed: now - instance.arrival,
            repeating: watched
                .loops
                .iter()
                .position(|&word| self.words[instance.words + word as usize] > 0),
            present: &|pool| self.calls.present(pool),
        })
    }

    #[inline(always)]
    fn schedule(&mut self, instance: &Instance, step: &'a Step, opening: Opening) -> &'a Schedule {
        match step.invocation {
            Invocation::Fixed(schedule) => schedule,
            Invocation::Chosen(chooser) => chooser.choose(Situation {
                now: opening.start,
                elapsed: opening.start - instance.arrival,
                round: opening.draw.round,
                memory: &mut self.words[instance.words..][..self.program.policy.memory],
            }),
        }
    }
}

impl Gateway {
    /// Where a token goes and when, unless a join holds it. Of a fork, the first branch.
    #[inline(always)]
    pub fn pass(
        &self,
        instance: &mut Instance,
        words: &mut [u64],
        mut time: Time,
    ) -> Option<(u32, Time)> {
        let branch = match self.rule {
            Rule::Fork => 0,
            Rule::Join { word, count } => {
                let words = &mut words[instance.words + word as usize..][..2];
                let (seen, latest) = (words[0] + 1, words[1].max(time.0));
                if seen < count {
                    (words[0], words[1]) = (seen, latest);
                    instance.retire_token(time);
                    return None;
                }
                (words[0], words[1], time) = (0, 0, Time(latest));
                0
            }
            Rule::Choice { purpose, round, ref chances } => {
                Chance::pick(chances, &mut draw(instance, words, round).stream(purpose))
            }
            Rule::Repeat { purpose, round, chance } => {
                let again = chance.happens(&mut draw(instance, words, round).stream(purpose));
                words[instance.words + round as usize] += 1;
                usize::from(again)
            }
        };
        Some((self.targets[branch], time))
    }
}
