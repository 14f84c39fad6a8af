//! The event loop, and the beginning and the end of each instance that takes part in it.

use super::interpreter::Interpreter;
use super::workflow::{PROGRESS, WorkflowRun};
use crate::engine::{Calendar, Handle, Key, Slab, Time, When};
use crate::model::{Arrivals, limits};
use crate::sim::compile::program::Program;
use crate::sim::core::scope::Scope;
use crate::sim::core::visits::Closed;
use crate::sim::event::{Class, Event, Token};
use crate::sim::instance::{Instance, Loss, Outcome, Phase};
use crate::sim::observe::census::Bins;
use crate::sim::options::{Error, Watch};

/// How often closed-loop clients may start over without time passing, beyond once each.
const SPINS: u32 = 1_000;
/// So many cells of memory take the room of one call.
const CELLS_OF_A_CALL: usize = 32;

pub struct Run<'a, 'w> {
    pub program: &'a Program<'a>,
    pub workflows: Vec<WorkflowRun<'a>>,
    pub scopes: Slab<Scope>,
    pub interpreter: Interpreter<'a>,
    pub bins: Bins,
    pub watch: Watch<'w>,
    /// Nothing happens from here on. It moves to the present when the run must stop.
    pub end: When,
    /// If the run was cut because too much was in flight, the calls that were at each pool.
    pub overflow: Option<Vec<u32>>,
    pub error: Option<Error>,
}

impl<'a, 'w> Run<'a, 'w> {
    pub fn new(program: &'a Program<'a>, key: Key, watch: Watch<'w>) -> Self {
        let workflows = 0..program.workflows.len();
        Run {
            program,
            workflows: workflows.map(|index| WorkflowRun::new(program, index, key)).collect(),
            scopes: Slab::default(),
            interpreter: Interpreter::new(program),
            bins: Bins::new(program),
            watch,
            end: When::LAST,
            overflow: None,
            error: None,
        }
    }

    fn calendar(&mut self) -> &mut Calendar<Event> {
        &mut self.interpreter.visits.calls.world.calendar
    }

    /// Runs an open stream to its last arrival. Its next arrival is kept outside the calendar, which
    /// saves two operations.
    #[inline(never)]
    pub fn run_open_stream(&mut self, workflow: usize) {
        let rank = self.program.ranks.arrival(workflow);
        let mut next = self.workflows[workflow].source.next();
        while let Some(time) = next {
            let when = Class::Arrival.at(time, rank);
            self.handle_events(when);
            if when >= self.end {
                return;
            }
            // The stream's next arrival comes after all that this instance does now.
            self.interpreter.now = time;
            self.interpreter.bound = self.end;
            next = self.arrive(workflow, time);
        }
    }

    /// Handles the remaining events, and ends whatever is in flight if the run is cut.
    #[inline(never)]
    pub fn drain(&mut self) {
        self.handle_events(When::LAST);
        if self.end != When::LAST && self.error.is_none() {
            self.cut(self.end.time());
        }
    }

    #[inline(always)]
    fn handle_events(&mut self, before: When) {
        self.interpreter.bound = before.min(self.end);
        loop {
            let bound = self.interpreter.bound;
            let Some((when, event)) = self.calendar().pop_before(bound) else { return };
            let now = when.time();
            self.interpreter.now = now;
            let visits = &mut self.interpreter.visits;
            let closed = match event {
                Event::Launch(visit) => visits.launch(visit, now),
                Event::Work(call) => visits.ring(call, when),
                Event::Timeout(call) => visits.time_out(call, now),
                Event::Turn(token) => {
                    self.take_turn(token, now);
                    None
                }
                _ => {
                    self.handle_rare(event, now);
                    None
                }
            };
            if let Some(closed) = closed {
                self.resume(closed);
            }
            if self.calendar().is_crowded() {
                self.drop_stale_events();
            }
        }
    }

    #[inline(never)]
    fn handle_rare(&mut self, event: Event, now: Time) {
        let calls = &mut self.interpreter.visits.calls;
        match event {
            Event::Arrival(workflow) => {
                if let Some(next) = self.arrive(workflow, now) {
                    self.schedule_arrival(workflow, next);
                }
            }
            Event::Deadline(scope) => {
                if has_timer(&self.scopes, scope, now) {
                    self.interpreter.check_deadlines(&mut self.scopes[scope.index()], scope, now);
                    self.finish_if_done(scope.index());
                }
            }
            Event::Tick(pool) => calls.pools[pool].tick(&mut calls.world, now),
            Event::Census => {
                self.bins.end_bin(self.program, &calls.counters, calls.present(), now);
                self.schedule_census(now);
            }
            Event::Launch(_) | Event::Work(_) | Event::Timeout(_) | Event::Turn(_) => {
                unreachable!("the event loop handles these itself")
            }
        }
    }

    #[cold]
    fn drop_stale_events(&mut self) {
        let mut calendar = std::mem::take(self.calendar());
        let visits = &self.interpreter.visits;
        calendar.sweep(|when, event| match *event {
            Event::Launch(visit) => visits.is_due(visit, when.time()),
            Event::Work(call) => visits.calls.has_timer(call, when),
            Event::Timeout(call) => visits.awaits(call),
            Event::Deadline(scope) => has_timer(&self.scopes, scope, when.time()),
            Event::Turn(_) | Event::Tick(_) | Event::Arrival(_) | Event::Census => true,
        });
        *self.calendar() = calendar;
    }

    #[inline(always)]
    fn resume(&mut self, closed: Closed) {
        let slot = closed.token.scope();
        let handle = self.scopes.handle(slot);
        self.interpreter.resume(&mut self.scopes[slot], handle, closed);
        self.finish_if_done(slot);
    }

    #[inline(never)]
    fn take_turn(&mut self, token: Token, now: Time) {
        let handle = self.scopes.handle(token.scope());
        self.interpreter.take_turn(&mut self.scopes[token.scope()], handle, token.step(), now);
        self.finish_if_done(token.scope());
    }

    pub fn schedule_arrival(&mut self, workflow: usize, time: Time) {
        let when = Class::Arrival.at(time, self.program.ranks.arrival(workflow));
        self.calendar().push(when, Event::Arrival(workflow));
    }

    /// Asks for the end of the bin that begins `now`, if the census has one left.
    pub fn schedule_census(&mut self, now: Time) {
        if let Some(census) = self.program.setup.census
            && now < census.bin * census.bins.into()
        {
            self.calendar().push(Class::Tick.at(now + census.bin, 0), Event::Census);
        }
    }

    /// Starts an instance of a stream, and returns when its next one arrives.
    #[inline(always)]
    fn arrive(&mut self, workflow: usize, now: Time) -> Option<Time> {
        let phase = self.workflows[workflow].source.admit(now)?;
        self.start(workflow, phase, now);
        let records = self.interpreter.visits.calls.world.calls.peak();
        let cells = self.interpreter.memory.len() / CELLS_OF_A_CALL;
        let held = self.scopes.peak().max(records).max(cells);
        if held > limits::BACKLOG {
            self.cut_if_overflowing(held, now);
        }
        self.workflows[workflow].source.next()
    }

    #[inline(always)]
    pub fn start(&mut self, workflow: usize, phase: Phase, now: Time) {
        let own = &mut self.workflows[workflow];
        let graph = own.graph;
        let number = own.source.number;
        own.source.number += 1;
        own.in_flight += 1;
        let cells = own.take_cells(&mut self.interpreter.memory);
        let instance = Instance::new(workflow, own.source.key, number, now, phase, cells);
        let handle = self.scopes.insert(Scope::new(instance));
        let scope = &mut self.scopes[handle.index()];
        if self.program.policy.in_flight.is_some_and(|cap| own.in_flight > cap) {
            let loss = Loss { time: now, outcome: Outcome::Rejected };
            scope.instance.lose(graph.steps.start as u32, loss);
        } else {
            self.interpreter.advance(scope, handle, graph.entry, now);
        }
        self.finish_if_done(handle.index());
        if number.is_multiple_of(PROGRESS) {
            self.workflows[workflow].report_progress(&self.watch);
        }
    }

    #[inline(always)]
    fn finish_if_done(&mut self, slot: u32) {
        let scope = &self.scopes[slot];
        let instance = &scope.instance;
        if instance.tokens > 0 {
            return;
        }
        let Instance { number, arrival, end, outcome, .. } = *instance;
        let workflow = instance.workflow as usize;
        let own = &mut self.workflows[workflow];
        own.last_end = own.last_end.max(end);
        own.in_flight -= 1;
        own.return_cells(instance.memory, outcome != Outcome::OnTime, &mut self.interpreter.memory);
        own.ledger.count(std::slice::from_ref(instance), self.watch.ended.as_deref_mut());
        if outcome == Outcome::Escalated {
            own.ledger.escalate(instance, scope.sunk);
        }
        self.scopes.remove(slot);
        if end >= Time::LIMIT {
            self.abort(workflow, Error::Clock);
        } else if let Some(think) = own.source.think(number) {
            self.come_back(workflow, arrival, end + think, outcome);
        }
    }

    /// Schedules the next instance of a closed-loop client, whose last one came at `arrival`.
    #[inline(never)]
    fn come_back(&mut self, index: usize, arrival: Time, mut next: Time, outcome: Outcome) {
        let workflow = &self.program.model.workflows[index];
        if outcome != Outcome::OnTime {
            // The instance never reached the step that stands for its answer.
            next = next + workflow.answer_time;
        }
        if next == arrival
            && let Arrivals::Closed { clients, .. } = workflow.arrivals
            && self.workflows[index].spin(next) > SPINS + clients
        {
            return self.abort(index, Error::Spinning);
        }
        self.schedule_arrival(index, next);
    }

    /// Stops the run if the backlog at the watched pools shows a flood, or if it has `held` too much to
    /// go on.
    #[cold]
    fn cut_if_overflowing(&mut self, held: usize, now: Time) {
        let pools = &self.interpreter.visits.calls.pools;
        let mut present = 0;
        let mut waiting = 0;
        for (index, pool) in self.program.model.pools.iter().enumerate() {
            if self.program.pools[index].is_watched {
                present += pools[index].present() as usize;
                waiting += pools[index].present().saturating_sub(pool.servers) as usize;
            }
        }
        let is_flooded = present > limits::BACKLOG && waiting > limits::BACKLOG / 2;
        if is_flooded || held > limits::IN_FLIGHT {
            self.overflow = Some(pools.iter().map(|pool| pool.present()).collect());
            self.stop_at(now);
        }
    }

    /// Ends everything in flight at `now`, counting the work done so far.
    fn cut(&mut self, now: Time) {
        let visits = &mut self.interpreter.visits;
        visits.calls.cut(now);
        let mut tokens = Vec::new();
        for visit in visits.records.live() {
            tokens.push(visits.give_up(visit, now).token);
        }
        while let Some((_, event)) = visits.calls.world.calendar.pop_before(When::LAST) {
            if let Event::Turn(token) = event {
                tokens.push(token);
            }
        }
        for token in tokens {
            let loss = Loss { time: now, outcome: Outcome::Unfinished };
            self.scopes[token.scope()].instance.lose(token.step(), loss);
            self.finish_if_done(token.scope());
        }
        // Closed-loop clients have asked to come back.
        *self.calendar() = Calendar::default();
    }

    #[cold]
    pub fn abort(&mut self, workflow: usize, error: fn(String) -> Error) {
        let name = &self.program.model.workflows[workflow].name;
        self.error.get_or_insert_with(|| error(name.clone()));
        self.stop_at(Time::ZERO);
    }

    fn stop_at(&mut self, time: Time) {
        self.end = self.end.min(When::new(time, 0));
        self.interpreter.bound = self.interpreter.bound.min(self.end);
    }
}

fn has_timer(scopes: &Slab<Scope>, scope: Handle, time: Time) -> bool {
    scopes.get(scope).is_some_and(|scope| scope.timer == time)
}
