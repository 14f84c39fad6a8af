//! Moves the tokens of one scope through its flow, and hands each visit to the core or to a fast path.

use crate::engine::{Handle, Time, When};
use crate::model::Removal;
use crate::sim::compile::program::{Mode, Program, Step};
use crate::sim::core::flow::{self, draw};
use crate::sim::core::scope::{Scope, Ties};
use crate::sim::core::visit::Opening;
use crate::sim::core::visits::{Closed, Visits};
use crate::sim::event::{Class, Event, NONE, Token};
use crate::sim::fast::direct::{self, Servers};
use crate::sim::fast::race::{Race, Racer};
use crate::sim::instance::{Instance, Loss, Outcome, VisitEnd};

pub struct Interpreter<'a> {
    program: &'a Program<'a>,
    pub visits: Visits<'a>,
    ties: Ties,
    /// By pool, for the calls that skip the core.
    pub servers: Vec<Servers>,
    race: Race,
    /// The cells of all instances in flight.
    pub memory: Vec<u64>,
    /// Tokens that have left a gateway, each with its node and its time.
    moving: Vec<(u32, Time)>,
    /// The calendar's time, and the next event that is kept outside it.
    pub now: Time,
    pub bound: When,
}

impl<'a> Interpreter<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        Interpreter {
            program,
            visits: Visits::new(program),
            ties: Ties::default(),
            servers: program.model.pools.iter().map(Servers::new).collect(),
            race: Race::default(),
            memory: Vec::new(),
            moving: Vec::new(),
            now: Time::ZERO,
            bound: When::LAST,
        }
    }

    /// Moves a token from `node`, and all that it forks, until each ends or waits for the calendar.
    /// A token has its own `time`, which runs ahead of the calendar's.
    #[inline(always)]
    pub fn advance(&mut self, scope: &mut Scope, handle: Handle, mut node: u32, mut time: Time) {
        let program = self.program;
        loop {
            let mut moved = None;
            if let Some(step) = program.steps.get(node as usize) {
                moved = self.visit(scope, handle, node, step, time).map(|end| (step.next, end));
            } else if node == NONE {
                scope.instance.retire_token(time);
            } else {
                // The token that is sent last moves first.
                let send = |_: &mut Instance, node, time| {
                    if let Some(other) = moved.replace((node, time)) {
                        self.moving.push(other);
                    }
                };
                flow::pass(
                    program.gateway(node),
                    &mut scope.instance,
                    &mut self.memory,
                    time,
                    send,
                );
            }
            let Some(next) = moved.or_else(|| self.moving.pop()) else { return };
            (node, time) = next;
        }
    }

    /// Begins a visit. Returns when its token moves on, if that is known now.
    #[inline(always)]
    fn visit(
        &mut self,
        scope: &mut Scope,
        handle: Handle,
        node: u32,
        step: &'a Step,
        start: Time,
    ) -> Option<Time> {
        let token = Token::new(handle.index(), node);
        let end = match step.mode {
            Mode::Core => {
                let closed = self.open(scope, handle, token, step, start)?;
                return self.take_end(scope, closed);
            }
            Mode::Turn { .. } => {
                let when = Class::Arrival.at(start, self.rank(scope) | step.rank);
                self.visits.calls.world.calendar.push(when, Event::Turn(token));
                return None;
            }
            Mode::Direct { candidate, queues } => {
                self.direct(scope, step, candidate, queues, start)
            }
            Mode::Race => self.race(&scope.instance, step, start),
        };
        scope.instance.conclude(node, step.usual, start, end)
    }

    #[inline(always)]
    fn rank(&self, scope: &Scope) -> u64 {
        self.program.ranks.instance(scope.instance.workflow, scope.instance.number)
    }

    #[inline(always)]
    fn deadline(&self, instance: &Instance, step: &Step, now: Time) -> Time {
        let pools = &self.visits.calls.pools;
        flow::deadline(step, instance, &self.memory, |pool| pools[pool].present(), now)
    }

    /// Opens a visit in the core. Returns it if it is over at once.
    #[inline(always)]
    fn open(
        &mut self,
        scope: &mut Scope,
        handle: Handle,
        token: Token,
        step: &'a Step,
        start: Time,
    ) -> Option<Closed> {
        let instance = &scope.instance;
        let rank = self.rank(scope);
        let opening = Opening {
            token,
            start,
            due: self.deadline(instance, step, start),
            schedule: flow::schedule(self.program, step, instance, &mut self.memory, start),
            draw: draw(instance, &self.memory, step.round),
            rank: rank | step.rank,
            phase: instance.phase,
        };
        if step.escalation.is_some() {
            self.ties.tie(scope, self.visits.records.next_free());
            if self.program.policy.removal == Removal::AtDeadline {
                scope.ring_by(opening.due.max(start), handle, rank, &mut self.visits);
            }
        }
        let is_first = step.opens_in_order || self.moving.is_empty();
        let is_next = |when: When| is_first && when.time() == self.now && when < self.bound;
        self.visits.open(opening, step, is_next)
    }

    /// Settles a visit of one call at once.
    #[inline(always)]
    fn direct(
        &mut self,
        scope: &mut Scope,
        step: &Step,
        candidate: u32,
        queues: bool,
        start: Time,
    ) -> VisitEnd {
        let instance = &scope.instance;
        let site = &self.program.sites[(step.site + candidate) as usize];
        let response = site.responder.respond(draw(instance, &self.memory, step.round), start);
        let due = self.deadline(instance, step, start);
        let servers = site.pool.filter(|_| queues).map(|pool| &mut self.servers[pool]);
        let counters = self.visits.calls.counters.at(step.site + candidate, instance.phase);
        let Some(escalation) = &step.escalation else {
            return direct::one_call(start, response, None, servers, counters);
        };
        let removal = self.program.policy.removal;
        let end = direct::one_call(start, response, Some((due, removal)), servers, counters);
        scope.judge(escalation, end, due, removal)
    }

    /// Settles a visit whose calls never wait at once.
    #[inline(never)]
    fn race(&mut self, instance: &Instance, step: &'a Step, start: Time) -> VisitEnd {
        let schedule = flow::schedule(self.program, step, instance, &mut self.memory, start);
        let mut racer = [Racer::new(draw(instance, &self.memory, step.round), start)];
        let counters = &mut self.visits.calls.counters;
        self.race.run(self.program, step, instance.phase, schedule, &mut racer, counters);
        racer[0].end()
    }

    /// Makes the call of a token whose turn at its pool has come, and moves it on.
    #[inline(always)]
    pub fn take_turn(&mut self, scope: &mut Scope, handle: Handle, node: u32, now: Time) {
        let step = &self.program.steps[node as usize];
        let Mode::Turn { candidate } = step.mode else { unreachable!("no other step takes turns") };
        let end = self.direct(scope, step, candidate, true, now);
        if let Some(reply) = scope.instance.conclude(node, step.usual, now, end) {
            self.advance(scope, handle, step.next, reply);
        }
    }

    /// Moves on the token whose visit the core has `closed`.
    #[inline(always)]
    pub fn resume(&mut self, scope: &mut Scope, handle: Handle, closed: Closed) {
        let next = self.program.steps[closed.token.step() as usize].next;
        if let Some(reply) = self.take_end(scope, closed) {
            self.advance(scope, handle, next, reply);
        }
    }

    /// Returns when the visit's token moves on, if it does. Under deadlines, the loss of one branch
    /// ends them all.
    #[inline(always)]
    fn take_end(&mut self, scope: &mut Scope, closed: Closed) -> Option<Time> {
        let Closed { visit, token, start, due, mut end, winner } = closed;
        let step = &self.program.steps[token.step() as usize];
        if !self.program.setup.unstable.is_empty() && winner != NONE {
            scope.instance.held_up |= self.program.sites[winner as usize].unstable;
        }
        if let Some(escalation) = &step.escalation {
            self.ties.untie(scope, visit);
            end = scope.judge(escalation, end, due, self.program.policy.removal);
            if let Err(loss) = end {
                self.ties.cancel(scope, &mut self.visits, loss.time);
            }
        }
        scope.instance.conclude(token.step(), step.usual, start, end)
    }

    /// Answers a scope's timer, and escalates its instance if a deadline has passed.
    pub fn check_deadlines(&mut self, scope: &mut Scope, handle: Handle, now: Time) {
        scope.timer = Time::NEVER;
        let Some((due, step)) = self.ties.earliest_deadline(scope, &self.visits) else { return };
        if due > now {
            scope.ring_by(due, handle, self.rank(scope), &mut self.visits);
        } else {
            self.ties.cancel(scope, &mut self.visits, now);
            scope.instance.lose(step, Loss { time: now, outcome: Outcome::Escalated });
        }
    }
}
