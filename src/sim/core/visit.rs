//! The record of a visit, and how it makes one call.

use super::calls::{Calls, Sent};
use super::client::{self, ClientState, Replicated};
use crate::engine::{Slab, Time};
use crate::model::{Ending, Replicas, Response};
use crate::policy::{Attempt, Schedule};
use crate::sim::compile::program::{Program, Site, Step};
use crate::sim::draw::player::Trail;
use crate::sim::draw::sampler::Draw;
use crate::sim::event::{Class, Event, NONE, Token};
use crate::sim::instance::Phase;
use crate::sim::resource::call::{Call, CallState, Ticket};

/// What a visit begins with.
#[derive(Clone, Copy)]
pub struct Opening<'a> {
    pub token: Token,
    pub schedule: &'a Schedule,
    pub start: Time,
    /// Its deadline on the clock.
    pub due: Time,
    pub draw: Draw,
    pub rank: u64,
    pub phase: Phase,
}

pub struct Visit<'a> {
    pub opening: Opening<'a>,
    /// When its next call is due; `NEVER` if none is.
    pub next_launch: Time,
    /// The attempts of its schedule that are behind it, and the retries that it has begun.
    attempts: u32,
    pub retries: u32,
    /// The calls that it has made, those that it waits for, and those that were turned away.
    pub made: u32,
    pub awaited: u32,
    pub rejected: u32,
    /// The list of all its calls, oldest first.
    pub first_call: u32,
    last_call: u32,
}

/// What all visits make their calls with.
pub struct Callers<'a> {
    program: &'a Program<'a>,
    pub clients: Vec<ClientState>,
    /// By visit, for those that replay logs.
    trails: Vec<Option<Trail>>,
    /// Room for the candidates that a visit has called.
    called: Vec<usize>,
}

impl<'a> Visit<'a> {
    #[inline(always)]
    pub fn new(opening: Opening<'a>, first_launch: Time) -> Self {
        Visit {
            opening,
            next_launch: first_launch,
            attempts: 0,
            retries: 0,
            made: 0,
            awaited: 0,
            rejected: 0,
            first_call: NONE,
            last_call: NONE,
        }
    }

    /// Makes the call that is due `now`, unless the client holds it back. The visit is in slot `index`.
    #[inline(always)]
    pub fn make_next_call(
        &mut self,
        index: u32,
        step: &Step,
        callers: &mut Callers,
        calls: &mut Calls,
        now: Time,
    ) -> Option<Sent> {
        let attempt = self.take_attempt(now);
        let candidate = self.target(step, attempt.candidate, callers, calls)?;
        let program = callers.program;
        let site_index = step.site + candidate as u32;
        let site = &program.sites[site_index as usize];
        let draw = self.draw_of_next_call(step, site_index, &calls.world.calls);
        let (response, ending) = if step.replays_logs {
            callers.replay(index, self.made == 0, site, draw, now)
        } else {
            site.responder.respond_after(draw, now, &mut None)
        };
        let rank = self.opening.rank | program.ranks.call(self.made);
        let timeout = attempt.timeout.min(step.client.timeout);
        let call = Call {
            state: CallState::Waiting,
            end: ending.into(),
            work: response.time(),
            site: site_index,
            pool: site.resource,
            is_plain: site.is_plain,
            rank,
            phase: self.opening.phase,
            due: self.opening.due,
            entered: now,
            started: Time::NEVER,
            ticket: Ticket::default(),
            visit: index,
            token: self.opening.token,
            next_of_visit: NONE,
            is_awaited: true,
            has_timeout: timeout != Time::NEVER,
        };
        let (call, sent) = calls.send(call, site, draw);
        match self.last_call {
            NONE => self.first_call = call.index(),
            last => calls.world.calls[last].next_of_visit = call.index(),
        }
        self.last_call = call.index();
        self.made += 1;
        let Sent::Accepted { replies_by } = sent else {
            self.rejected += 1;
            calls.counters.at(site_index, self.opening.phase).reject();
            return Some(Sent::Rejected);
        };
        self.awaited += 1;
        // A call that is sure to reply in time needs no timer.
        let limit = now + timeout;
        if timeout == Time::NEVER || replies_by <= limit {
            return Some(sent);
        }
        calls.world.calendar.push(Class::Timeout.at(limit, rank), Event::Timeout(call));
        Some(Sent::Accepted { replies_by: Time::NEVER })
    }

    /// The attempt that is due `now`. The later ones keep their gaps to it. A retry goes through the
    /// schedule's services again.
    #[inline(always)]
    fn take_attempt(&mut self, now: Time) -> Attempt {
        let attempts = self.opening.schedule.attempts();
        self.next_launch = Time::NEVER;
        if self.retries > 0 {
            return attempts[(self.retries as usize - 1) % attempts.len()];
        }
        let attempt = attempts[self.attempts as usize];
        self.attempts += 1;
        if let Some(next) = attempts.get(self.attempts as usize) {
            self.next_launch = (now + (next.offset - attempt.offset)).min(Time::LIMIT);
        }
        attempt
    }

    /// Where the call that the schedule would send to `listed` goes, unless the client holds it back.
    #[inline(always)]
    fn target(
        &self,
        step: &Step,
        listed: usize,
        callers: &mut Callers,
        calls: &Calls,
    ) -> Option<usize> {
        let is_first = self.made == 0;
        let is_hedge = self.awaited > 0;
        if is_first && let Some(budget) = step.client.budget {
            callers.clients[step.client_state].earn(budget);
        }
        if is_hedge && !client::hedges(step, self.opening.draw) {
            return None;
        }
        let needs_free_server = is_hedge && step.client.hedge_only_idle;
        let candidate = if step.client.replicas == Replicas::Listed && !needs_free_server {
            listed
        } else {
            let wish = Wish { listed, needs_free_server, first_call: self.first_call };
            callers.choose_replica(step, wish, self.opening.draw, calls)?
        };
        // A retry was paid for when it was decided on.
        let is_paid = is_first || self.retries > 0 || callers.pays_for_extra_call(step);
        is_paid.then_some(candidate)
    }

    /// Each call of a visit to one service has a draw of its own.
    #[inline(always)]
    fn draw_of_next_call(&self, step: &Step, site: u32, records: &Slab<Call>) -> Draw {
        let may_repeat = || {
            self.retries > 0
                || self.opening.schedule.repeats()
                || step.client.replicas != Replicas::Listed
        };
        if self.made == 0 || !may_repeat() {
            return self.opening.draw;
        }
        let earlier = list(self.first_call, records).filter(|call| call.site == site);
        self.opening.draw.repeated(earlier.count() as u32)
    }
}

/// The calls of a visit, from its `first`.
fn list(first: u32, records: &Slab<Call>) -> impl Iterator<Item = &Call> {
    let record = move |index: u32| (index != NONE).then(|| &records[index]);
    std::iter::successors(record(first), move |call| record(call.next_of_visit))
}

/// What a visit asks of the choice of a replica.
struct Wish {
    /// The candidate that its schedule names.
    listed: usize,
    needs_free_server: bool,
    first_call: u32,
}

impl<'a> Callers<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let clients = vec![ClientState::default(); program.client_states];
        Callers { program, clients, trails: Vec::new(), called: Vec::new() }
    }

    /// Whether the client can afford a hedge or a retry, which is then paid for.
    #[inline(always)]
    pub fn pays_for_extra_call(&mut self, step: &Step) -> bool {
        step.client.budget.is_none_or(|budget| self.clients[step.client_state].spend(budget))
    }

    #[inline(never)]
    fn choose_replica(
        &mut self,
        step: &Step,
        wish: Wish,
        draw: Draw,
        calls: &Calls,
    ) -> Option<usize> {
        let services = Replicated { program: self.program, step, pools: &calls.pools };
        if step.client.replicas == Replicas::Listed {
            return services.has_free_server(wish.listed).then_some(wish.listed);
        }
        self.called.clear();
        for call in list(wish.first_call, &calls.world.calls) {
            self.called.push((call.site - step.site) as usize);
        }
        let state = &mut self.clients[step.client_state];
        services.choose(state, &self.called, wish.needs_free_server, draw)
    }

    /// The response to a call of `visit`, whose record depends on those that its earlier calls took.
    #[inline(never)]
    fn replay(
        &mut self,
        visit: u32,
        is_first: bool,
        site: &Site,
        draw: Draw,
        now: Time,
    ) -> (Response, Ending) {
        if self.trails.len() <= visit as usize {
            self.trails.resize(visit as usize + 1, None);
        }
        let trail = &mut self.trails[visit as usize];
        if is_first {
            *trail = None;
        }
        site.responder.respond_after(draw, now, trail)
    }
}
