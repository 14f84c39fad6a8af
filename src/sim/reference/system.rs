//! Instances, visits and calls.

use super::flows::Walk;
use super::pools::{Begin, Pool};
use crate::engine::{Chance, Key, Time, below};
use crate::model::{Arrivals, Ending, Losers, Removal, Replicas};
use crate::policy::{Attempt, Invocation, Job, PoolPolicy, Progress, Situation};
use crate::sim::compile::program::{Program, Step};
use crate::sim::draw::{arrivals::Source, player::Trail, sampler::Draw};
use crate::sim::{CallTally, Ended, Outcome};
use rand::RngExt;
use std::collections::{BTreeMap, HashMap, VecDeque};

/// A workflow, the number of an instance, and a step.
type VisitId = (usize, u64, usize);

struct Instance<'a> {
    walk: Walk<'a>,
    draw: Draw,
    is_measured: bool,
    memory: Vec<u64>,
    /// Its earliest loss, and its visit that was furthest above the usual time.
    loss: Option<(Time, usize, Outcome)>,
    slowest: Option<(i64, usize)>,
}

struct Visit {
    frame: usize,
    start: Time,
    due: Time,
    draw: Draw,
    schedule: Vec<Attempt>,
    /// The calls that are still to be made, with their times.
    planned: VecDeque<(Time, Attempt)>,
    retries: u32,
    calls: Vec<usize>,
    trail: Option<Trail>,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Own(Ending),
    Rejected,
    Dropped,
    TimedOut,
}

struct Call {
    visit: VisitId,
    number: usize,
    candidate: usize,
    site: usize,
    pool: usize,
    is_measured: bool,
    draw: Draw,
    due: Time,
    entered: Time,
    work: Time,
    end: End,
    /// Until when its caller waits for it, while it does; and what the caller last heard of it.
    awaited_until: Option<Time>,
    heard: Option<End>,
    /// When its sandbox was created, and how long that took to start.
    sandbox: Option<Time>,
    starting: Time,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Next {
    Completion(usize),
    Deadline,
    Timeout(usize),
    Launch,
    Arrival,
    Tick(usize),
    QuantumEnd(usize),
}

pub struct System<'a> {
    program: &'a Program<'a>,
    now: Time,
    sources: Vec<Source<'a>>,
    arrivals: Vec<Vec<Time>>,
    instances: BTreeMap<(usize, u64), Instance<'a>>,
    visits: BTreeMap<VisitId, Visit>,
    calls: Vec<Call>,
    pools: Vec<Pool>,
    /// By service, when each idle sandbox was created and since when it is idle.
    sandboxes: Vec<Vec<(Time, Time)>>,
    /// By workflow and activity, the tokens spent and the replica whose turn it is.
    clients: HashMap<(usize, usize), (f64, usize)>,
    pub ended: Vec<Ended>,
    /// By site.
    pub tallies: Vec<CallTally>,
}

/// Runs the first replication. Of `program` it takes the draws, and the numbers of steps and sites.
pub fn simulate<'a>(program: &'a Program<'a>, seed: u64) -> System<'a> {
    let model = program.model;
    let key = Key::new(seed).with(0);
    let source =
        |(index, own)| Source::new(own, model.surges(index), key, program.workflows[index].period);
    let pools = model.pools.iter().zip(&program.policy.pools);
    let pools = pools.map(|(pool, own)| Pool::new(own.clone(), pool.servers, pool.waiting_room));
    let mut system = System {
        program,
        now: Time::ZERO,
        sources: model.workflows.iter().enumerate().map(source).collect(),
        arrivals: vec![Vec::new(); model.workflows.len()],
        instances: BTreeMap::new(),
        visits: BTreeMap::new(),
        calls: Vec::new(),
        pools: pools.chain([Pool::new(PoolPolicy::default(), u32::MAX, None)]).collect(),
        sandboxes: vec![Vec::new(); model.services.len()],
        clients: HashMap::new(),
        ended: Vec::new(),
        tallies: vec![CallTally::default(); program.sites.len()],
    };
    for index in (0..model.workflows.len()).filter(|&own| model.workflows[own].arrivals.is_alone())
    {
        while system.arrive(index) {
            system.run();
        }
    }
    for (index, workflow) in model.workflows.iter().enumerate() {
        let source = &mut system.sources[index];
        system.arrivals[index] = match workflow.arrivals {
            Arrivals::Alone => Vec::new(),
            Arrivals::Closed { clients, .. } => {
                let thinks = program.workflows[index].period.warmup > Time::ZERO;
                let think = |client| source.think(u64::MAX - client).filter(|_| thinks);
                (0..clients.into())
                    .map(|own| workflow.start + think(own).unwrap_or_default())
                    .collect()
            }
            _ => Vec::from_iter(source.next()),
        };
    }
    system.run();
    system
}

impl<'a> System<'a> {
    fn step(&self, (workflow, _, step): VisitId) -> &'a Step<'a> {
        &self.program.steps[self.program.workflows[workflow].steps.start + step]
    }

    fn set_clock(&mut self, time: Time) {
        self.now = time;
        for pool in &mut self.pools {
            pool.now = time;
        }
    }

    /// Everything that could come next: its time, its class, whom it is for, and what it is.
    fn next(&self) -> Option<(Time, u8, VisitId, usize, Next)> {
        let mut all = Vec::new();
        let of_call = |time, class, call: usize, next| {
            (time, class, self.calls[call].visit, self.calls[call].number, next)
        };
        for (index, pool) in self.pools.iter().enumerate() {
            all.extend(
                pool.ends()
                    .into_iter()
                    .map(|(call, time)| of_call(time, 0, call, Next::Completion(call))),
            );
            all.extend(
                pool.quantum_ends()
                    .into_iter()
                    .map(|(call, time)| of_call(time, 4, call, Next::QuantumEnd(call))),
            );
            all.extend(pool.tick_time().map(|time| (time, 4, (0, 0, 0), index, Next::Tick(index))));
        }
        for (&id, visit) in &self.visits {
            if self.step(id).escalation.is_some()
                && self.program.policy.removal == Removal::AtDeadline
            {
                all.push((visit.due.max(visit.start), 1, id, 0, Next::Deadline));
            }
            for &call in &visit.calls {
                all.extend(
                    self.calls[call]
                        .awaited_until
                        .map(|time| of_call(time, 2, call, Next::Timeout(call))),
                );
            }
            all.extend(visit.planned.front().map(|&(time, _)| (time, 3, id, 0, Next::Launch)));
        }
        for (workflow, times) in self.arrivals.iter().enumerate() {
            all.extend(
                times.iter().map(|&time| (time, 3, (workflow, u64::MAX, 0), 0, Next::Arrival)),
            );
        }
        all.into_iter().filter(|next| next.0 != Time::NEVER).min()
    }

    /// Runs until nothing is left or the horizon is reached, and then turns the clock back.
    fn run(&mut self) {
        let horizon = self.program.options.horizon.unwrap_or(Time::NEVER);
        while let Some((time, class, id, _, next)) = self.next() {
            if (time, class) >= (horizon, 3) {
                self.cut(horizon);
                break;
            }
            self.set_clock(time);
            match next {
                Next::Completion(call) => self.complete(call),
                Next::Deadline => self.close(id, Err(Outcome::Failed)),
                Next::Timeout(call) => {
                    self.abandon(&[call], self.program.policy.losers);
                    self.hear(call, End::TimedOut);
                }
                Next::Launch => self.launch(id),
                Next::Tick(pool) => self.at_pool(pool, |pool, begin| pool.tick(begin)),
                Next::QuantumEnd(call) => {
                    self.at_pool(self.calls[call].pool, |pool, begin| pool.end_quantum(call, begin))
                }
                Next::Arrival => {
                    let place = self.arrivals[id.0].iter().position(|&own| own == time).unwrap();
                    self.arrivals[id.0].remove(place);
                    if self.arrive(id.0) {
                        self.arrivals[id.0].extend(self.sources[id.0].next());
                    }
                }
            }
        }
        self.set_clock(Time::ZERO);
        self.sandboxes.fill(Vec::new());
        for pool in &mut self.pools {
            pool.next_tick = Time::ZERO;
        }
    }

    fn cut(&mut self, horizon: Time) {
        self.set_clock(horizon);
        for call in 0..self.calls.len() {
            if self.has_begun(call) == Some(false) {
                self.remove(call, false);
            }
        }
        self.remove_all(&Vec::from_iter(0..self.calls.len()));
        for (workflow, number, step) in Vec::from_iter(self.visits.keys().copied()) {
            self.visits.remove(&(workflow, number, step));
            self.instances.get_mut(&(workflow, number)).unwrap().lose(
                horizon,
                step,
                Outcome::Unfinished,
            );
            self.move_on(workflow, number);
        }
    }

    /// Returns false if the workflow's arrivals are over.
    fn arrive(&mut self, workflow: usize) -> bool {
        let source = &mut self.sources[workflow];
        let Some(phase) = source.admit(self.now) else { return false };
        let number = source.number;
        source.number += 1;
        let draw = Draw { key: source.key.instance(number), number, round: 0, arrival: self.now };
        let mut instance = Instance {
            walk: Walk::begin(self.program.model.workflows[workflow].flow(), draw.key),
            draw,
            is_measured: phase.is_measured(),
            memory: vec![0; self.program.policy.memory],
            loss: None,
            slowest: None,
        };
        let in_flight = self.instances.keys().filter(|own| own.0 == workflow).count() as u64;
        if self.program.policy.in_flight.is_some_and(|cap| in_flight >= cap) {
            instance.walk.reached.clear();
            instance.lose(self.now, 0, Outcome::Rejected);
        }
        self.instances.insert((workflow, number), instance);
        self.move_on(workflow, number);
        true
    }

    /// Begins the visits that an instance has reached, and ends it if it has none.
    fn move_on(&mut self, workflow: usize, number: u64) {
        let now = self.now;
        let deadline = self.program.model.workflows[workflow].deadline.unwrap_or(Time::NEVER);
        let mut instance = self.instances.remove(&(workflow, number)).unwrap();
        let elapsed = now - instance.draw.arrival;
        for (frame, step) in std::mem::take(&mut instance.walk.reached) {
            let rounds = instance.walk.rounds(frame);
            let round = rounds.last().copied().unwrap_or(0);
            let repeating = rounds.iter().position(|&count| count > 0);
            let present = |pool: usize| self.pools[pool].guests.len() as u32;
            let allowed = match &self.program.policy.deadlines[workflow] {
                Some(own) => own.due(Progress { step, elapsed, repeating, present: &present }),
                None => deadline,
            };
            let schedule = match &self.program.policy.invocations[workflow][step] {
                Invocation::Fixed(schedule) => schedule,
                Invocation::Chosen(own) => {
                    own.choose(Situation { now, elapsed, round, memory: &mut instance.memory })
                }
            };
            let visit = Visit {
                frame,
                start: now,
                due: instance.draw.arrival + allowed,
                draw: Draw { round, ..instance.draw },
                schedule: schedule.attempts().to_vec(),
                planned: schedule.attempts().iter().map(|&own| (now + own.offset, own)).collect(),
                retries: 0,
                calls: Vec::new(),
                trail: None,
            };
            self.visits.insert((workflow, number, step), visit);
        }
        if self.visits.keys().any(|own| (own.0, own.1) == (workflow, number)) {
            self.instances.insert((workflow, number), instance);
            return;
        }
        let (outcome, cause) = match instance.loss {
            Some((_, step, outcome)) => (outcome, Some(step)),
            None if elapsed > deadline => (Outcome::Late, instance.slowest.map(|own| own.1)),
            None => (Outcome::OnTime, None),
        };
        let own = &self.program.model.workflows[workflow];
        if instance.is_measured {
            let cause = cause.filter(|_| !own.steps().is_empty());
            self.ended.push(Ended {
                workflow,
                number,
                arrival: instance.draw.arrival,
                end: now,
                outcome,
                cause,
            });
        }
        if let Some(think) = self.sources[workflow].think(number) {
            let answer = if instance.loss.is_some() { own.answer_time } else { Time::ZERO };
            self.arrivals[workflow].push(now + answer + think);
        }
    }

    /// Ends a visit with a reply, or without.
    fn close(&mut self, id: VisitId, mut result: Result<(), Outcome>) {
        let (workflow, number, step) = id;
        let policy = self.program.policy;
        let escalates = policy.deadlines[workflow].is_some();
        let visit = &self.visits[&id];
        let (frame, start, due) = (visit.frame, visit.start, visit.due);
        let is_removed = escalates
            && policy.removal == Removal::AtDeadline
            && result.is_err()
            && self.has_hope(id);
        if !is_removed {
            let visit = self.visits.remove(&id).unwrap();
            self.abandon(&visit.calls, policy.losers);
            self.stop_waiting(&visit);
        }
        let is_late = result.is_ok() && policy.removal == Removal::AtEnd && self.now > due;
        if escalates && (is_late || result == Err(Outcome::Failed)) {
            result = Err(Outcome::Escalated);
        }
        if escalates && result.is_err() {
            let others = self
                .visits
                .extract_if((workflow, number, 0)..(workflow, number + 1, 0), |_, _| true);
            let others: Vec<Visit> = others.map(|(_, visit)| visit).collect();
            self.remove_all(&Vec::from_iter(others.iter().flat_map(|own| own.calls.clone())));
            others.iter().for_each(|visit| self.stop_waiting(visit));
        }
        let usual = self.step(id).usual.unwrap_or_default();
        let instance = self.instances.get_mut(&(workflow, number)).unwrap();
        match result {
            Ok(()) => {
                let excess = (self.now - start).0 as i64 - usual.0 as i64;
                if instance.slowest.is_none_or(|(most, first)| (excess, first) > (most, step)) {
                    instance.slowest = Some((excess, step));
                }
                instance.walk.leave(frame);
            }
            Err(outcome) => instance.lose(self.now, step, outcome),
        }
        self.move_on(workflow, number);
    }

    fn stop_waiting(&mut self, visit: &Visit) {
        for &call in &visit.calls {
            self.calls[call].awaited_until = None;
        }
    }

    fn awaits_a_call(&self, id: VisitId) -> bool {
        self.visits[&id].calls.iter().any(|&call| self.calls[call].awaited_until.is_some())
    }

    /// Whether a visit could still get a reply.
    fn has_hope(&self, id: VisitId) -> bool {
        let visit = &self.visits[&id];
        let is_refused =
            visit.calls.iter().any(|&own| self.calls[own].heard == Some(End::Own(Ending::Refusal)));
        !is_refused && (self.awaits_a_call(id) || !visit.planned.is_empty())
    }

    fn client(&mut self, (workflow, _, step): VisitId) -> &mut (f64, usize) {
        let activity = self.program.model.workflows[workflow].steps()[step];
        self.clients.entry((workflow, activity)).or_default()
    }

    fn take_token(&mut self, id: VisitId) -> bool {
        let Some(budget) = self.step(id).client.budget else { return true };
        let spent = &mut self.client(id).0;
        let has_token = *spent + 1.0 <= budget.burst + 1e-9;
        *spent += f64::from(has_token);
        has_token
    }

    fn launch(&mut self, id: VisitId) {
        let step = self.step(id);
        let mut was_rejected = false;
        while let Some((_, attempt)) =
            self.visits.get_mut(&id).unwrap().planned.pop_front_if(|own| own.0 == self.now)
        {
            let visit = &self.visits[&id];
            let (is_first, is_retry, draw) =
                (visit.calls.is_empty(), visit.retries > 0, visit.draw);
            if let Some(budget) = step.client.budget.filter(|_| is_first) {
                self.client(id).0 = (self.client(id).0 - budget.ratio).max(0.0);
            }
            let is_hedge = self.awaits_a_call(id);
            let hedges = Chance::new(step.client.hedge_chance)
                .happens(&mut draw.stream(step.client_keys.hedge.with(0)));
            was_rejected = false;
            if (hedges || !is_hedge)
                && let Some(candidate) =
                    self.choose(id, attempt.candidate, is_hedge && step.client.hedge_only_idle)
                && (is_first || is_retry || self.take_token(id))
            {
                was_rejected = !self.call(id, candidate, attempt.timeout.min(step.client.timeout));
            }
        }
        self.go_on(id, was_rejected, true);
    }

    /// After an error or a rejection, the next call `leaves_now`.
    fn go_on(&mut self, id: VisitId, leaves_now: bool, may_retry: bool) {
        let step = self.step(id);
        let visit = self.visits.get_mut(&id).unwrap();
        if let Some(&(next, _)) = visit.planned.front().filter(|_| leaves_now) {
            for (time, _) in &mut visit.planned {
                *time = *time - (next - self.now);
            }
        }
        let (retries, retry) = (visit.retries, step.client.retry);
        if self.has_hope(id) {
            return;
        }
        if may_retry && retries < retry.count && self.take_token(id) {
            let visit = self.visits.get_mut(&id).unwrap();
            let random: f64 =
                visit.draw.stream(step.client_keys.jitter.with(retries.into())).random();
            let pause =
                retry.backoff.scaled(retry.multiplier.powi(retries as i32)).min(retry.max_backoff);
            let pause = pause.scaled(retry.jitter.0 + (retry.jitter.1 - retry.jitter.0) * random);
            visit.planned.push_back((
                self.now + pause,
                visit.schedule[retries as usize % visit.schedule.len()],
            ));
            visit.retries += 1;
            return;
        }
        let all_rejected =
            self.visits[&id].calls.iter().all(|&own| self.calls[own].heard == Some(End::Rejected));
        self.close(id, Err(if all_rejected { Outcome::Rejected } else { Outcome::Failed }));
    }

    fn choose(&mut self, id: VisitId, listed: usize, needs_free_server: bool) -> Option<usize> {
        let step = self.step(id);
        let (replicas, count) = (step.client.replicas, step.services);
        let visit = &self.visits[&id];
        let called: Vec<usize> =
            visit.calls.iter().map(|&call| self.calls[call].candidate).collect();
        let stream = &mut visit.draw.stream(step.client_keys.replica.with(called.len() as u64));
        let mut open: Vec<usize> = (0..count).collect();
        if replicas == Replicas::Listed {
            open = vec![listed];
        } else if replicas == Replicas::RoundRobin && !called.is_empty() {
            open.rotate_left((called[called.len() - 1] + 1) % count);
        } else if matches!(replicas, Replicas::RoundRobin | Replicas::Rotation) {
            open.rotate_left(self.client(id).1 % count);
            self.client(id).1 += 1;
        }
        if matches!(replicas, Replicas::Random | Replicas::RoundRobin | Replicas::LeastLoaded) {
            open.retain(|own| !called[called.len() / count * count..].contains(own));
        }
        let load = |candidate: usize| match self.program.sites[step.site as usize + candidate].pool
        {
            Some(pool) => {
                self.pools[pool].guests.len() as f64
                    / f64::from(self.program.model.pools[pool].servers)
            }
            None => 0.0,
        };
        open.retain(|&own| !needs_free_server || load(own) < 1.0);
        let least = open.iter().map(|&own| load(own)).reduce(f64::min)?;
        open.retain(|&own| replicas != Replicas::LeastLoaded || load(own) == least);
        let is_ordered =
            matches!(replicas, Replicas::Listed | Replicas::RoundRobin | Replicas::Rotation);
        Some(open[if is_ordered { 0 } else { below(open.len(), stream) }])
    }

    /// Returns whether the call is admitted.
    fn call(&mut self, id: VisitId, candidate: usize, timeout: Time) -> bool {
        let now = self.now;
        let site_index = self.step(id).site as usize + candidate;
        let site = &self.program.sites[site_index];
        let workflow = &self.program.model.workflows[id.0];
        let visit = self.visits.get_mut(&id).unwrap();
        let earlier =
            visit.calls.iter().filter(|&&own| self.calls[own].candidate == candidate).count();
        let draw = visit.draw.repeated(earlier as u32);
        let (response, ending) = site.responder.respond_after(draw, now, &mut visit.trail);
        let pool = site.pool.unwrap_or(self.pools.len() - 1);
        let (index, due) = (self.calls.len(), visit.due);
        self.calls.push(Call {
            visit: id,
            number: visit.calls.len(),
            candidate,
            site: site_index,
            pool,
            is_measured: self.instances[&(id.0, id.1)].is_measured,
            draw,
            due,
            entered: now,
            work: response.time(),
            end: End::Own(ending),
            awaited_until: Some(now + timeout),
            heard: None,
            sandbox: None,
            starting: Time::ZERO,
        });
        visit.calls.push(index);
        let allowed = match self.program.policy.deadlines[id.0] {
            Some(_) if due != Time::NEVER => due - now,
            Some(_) => Time::NEVER,
            None => workflow.deadline.unwrap_or(Time::NEVER),
        };
        let (overhead, priority) = (workflow.answer_time, workflow.priority);
        let job = Job {
            class: site_index,
            arrival: now,
            due,
            allowed,
            overhead,
            estimate: site.estimate,
            priority,
            used: Time::ZERO,
        };
        self.count(index, |tally| tally.started += 1);
        let is_admitted = self.at_pool(pool, |pool, begin| pool.enter(index, job, begin));
        if !is_admitted {
            self.count(index, |tally| tally.rejected += 1);
            self.calls[index].awaited_until = None;
            self.calls[index].heard = Some(End::Rejected);
        }
        is_admitted
    }

    fn count(&mut self, call: usize, add: impl FnOnce(&mut CallTally)) {
        if self.calls[call].is_measured {
            add(&mut self.tallies[self.calls[call].site]);
        }
    }

    /// Does something at a pool, which may give calls their first turn.
    fn at_pool<T>(&mut self, pool: usize, act: impl FnOnce(&mut Pool, Begin) -> T) -> T {
        let System { program, now, calls, sandboxes, pools, .. } = self;
        let (model, policy, now) = (program.model, program.policy, *now);
        act(&mut pools[pool], &mut |index| {
            let call = &mut calls[index];
            let site = &program.sites[call.site];
            if now > call.due
                && policy.deadlines[call.visit.0].is_some()
                && policy.removal == Removal::AtStart
            {
                call.end = End::Dropped;
                return Time::ZERO;
            } else if now > call.due && policy.pools.get(pool).is_some_and(|own| own.drops_expired)
            {
                call.end = End::Rejected;
                return Time::ZERO;
            }
            if let Some(sandbox) = &model.services[site.service].sandbox {
                let idle = &mut sandboxes[site.service];
                idle.retain(|&(_, since)| now < since + sandbox.keep_alive);
                idle.sort_unstable();
                call.sandbox = idle.pop().map(|(created, _)| created);
                if call.sandbox.is_none() {
                    let cold = site.responder.respond_cold(call.draw, call.entered);
                    call.sandbox = Some(now);
                    call.starting = cold.start;
                    call.work = cold.start + cold.work.unwrap_or(call.work);
                }
            }
            model.stalls(site.service).stretch(now, call.work)
        })
    }

    /// `None` unless the call is at its pool.
    fn has_begun(&self, call: usize) -> Option<bool> {
        Some(self.pools[self.calls[call].pool].guests.get(&call)?.work.is_some())
    }

    /// Takes a call out of its pool.
    fn remove(&mut self, index: usize, counts_wait: bool) {
        let Call { site, pool, entered, end, sandbox, starting, .. } = self.calls[index];
        let (now, service) = (self.now, self.program.sites[site].service);
        self.sandboxes[service].extend(sandbox.map(|created| (created, now)));
        let used = self.at_pool(pool, |pool, begin| {
            pool.leave(index, starting, end == End::Own(Ending::Reply), begin)
        });
        let stalled = self.program.model.stalls(service).stopped(now - used, now);
        self.count(index, |tally| {
            tally.work += u128::from((used - stalled).0);
            tally.rejected += u64::from(end == End::Rejected);
            tally.unserved += u64::from(!counts_wait);
            if counts_wait && end != End::Rejected {
                tally.wait += u128::from((now - entered - used).0);
                tally.delayed += u64::from(now - entered > used);
            }
        });
    }

    fn remove_all(&mut self, calls: &[usize]) {
        for has_begun in [false, true] {
            for &call in calls {
                if self.has_begun(call) == Some(has_begun) {
                    self.remove(call, true);
                }
            }
        }
    }

    fn abandon(&mut self, calls: &[usize], losers: Losers) {
        for &call in calls {
            if losers != Losers::Run && self.has_begun(call) == Some(false) {
                self.remove(call, true);
            }
        }
        for &call in calls.iter().filter(|_| losers == Losers::Abort) {
            let pool = &self.pools[self.calls[call].pool];
            if pool
                .guests
                .get(&call)
                .is_some_and(|own| pool.end(own).is_none_or(|end| end > self.now))
            {
                self.remove(call, true);
            }
        }
    }

    fn complete(&mut self, index: usize) {
        self.remove(index, true);
        let Call { end, awaited_until, .. } = self.calls[index];
        match awaited_until {
            None => self
                .count(index, |tally| tally.surplus += u64::from(end == End::Own(Ending::Reply))),
            Some(timeout) if timeout != Time::NEVER && end == End::Own(Ending::Silence) => {}
            Some(_) => self.hear(index, end),
        }
    }

    /// The caller stops waiting for a call.
    fn hear(&mut self, index: usize, end: End) {
        let call = &mut self.calls[index];
        call.awaited_until = None;
        call.heard = Some(end);
        let id = call.visit;
        match end {
            End::Own(Ending::Reply) => self.close(id, Ok(())),
            End::Own(Ending::Refusal) => self.close(id, Err(Outcome::Failed)),
            End::Own(Ending::Error) | End::Rejected => self.go_on(id, true, true),
            End::TimedOut => self.go_on(id, false, true),
            End::Own(Ending::Silence) | End::Dropped => self.go_on(id, false, false),
        }
    }
}

impl Instance<'_> {
    /// The earliest loss counts, and of those at one instant that of the first step.
    fn lose(&mut self, time: Time, step: usize, outcome: Outcome) {
        if self.loss.is_none_or(|(first, earliest, _)| (time, step) < (first, earliest)) {
            self.loss = Some((time, step, outcome));
        }
    }
}
