//! A pool under any discipline, with admission rules and sandboxes. Plain FIFO has a quicker one.

mod line;
mod timers;
mod workers;

use super::counters::{Phase, Spent};
use super::event::Packed;
use super::program::{NONE, Program};
use super::sampler::Draw;
use super::sandboxes::Sandboxes;
use super::site::SiteJob;
use super::tally::Stretch;
use crate::engine::{Calendar, Handle, Slab, Time};
use crate::model::{Period, Removal, Response, Sharing};
use crate::policy::{Admission, Job, PoolPolicy, PoolView};
use line::Line;
use workers::{Urgency, Workers};

/// Virtual time under processor sharing is kept to this many binary places of a nanosecond.
const PLACES: u32 = 30;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Running,
    /// In the common line, or set aside by its worker.
    Preempted,
}

/// A call, as it comes to a station.
#[derive(Clone, Copy)]
pub(super) struct Visitor {
    pub call: Handle,
    pub site: u32,
    pub rank: u64,
    pub phase: Phase,
    pub response: Response,
    pub due: Time,
    pub draw: Draw,
}

struct Slot {
    visitor: Visitor,
    job: Job,
    state: State,
    urgency: Urgency,
    kept: [u64; PoolPolicy::RULES],
    /// Its work, of which the first part is the start of its sandbox.
    work: Time,
    starting: Time,
    worker: u32,
    /// When it first ran, and when it last began to.
    first: Time,
    since: Time,
    timer: Time,
    /// The server time that it has had within the period.
    in_period: Time,
    /// When its sandbox was created, if it has one.
    sandbox: Option<Time>,
    /// Whether its deadline had passed when its turn came.
    expired: bool,
}

/// What a station needs of the simulation around it.
pub(super) struct World<'w> {
    pub now: Time,
    pub calendar: &'w mut Calendar<Packed>,
    pub sandboxes: &'w mut [Sandboxes],
}

pub(super) struct Station<'a> {
    program: &'a Program<'a>,
    index: u32,
    policy: &'a PoolPolicy,
    servers: u32,
    capacity: usize,
    rules: Vec<Box<dyn Admission>>,
    slots: Slab<Slot>,
    present: usize,
    arrivals: u64,
    /// Under processor sharing, all jobs by the virtual time at which they end.
    line: Line,
    workers: Workers,
    /// Workers that run without a quantum, because nobody was waiting.
    unsliced: Vec<u32>,
    /// Whether a tick is on the calendar, and the earliest that the next can be.
    ticking: bool,
    next_tick: Time,
    /// The work that a job present all along would have had, and when that was worked out.
    virtual_time: (u128, Time),
    /// That work when the period began and when it ended, or until then so far.
    virtual_period: [u128; 2],
    period: Period,
    now: Time,
    /// The first stretches of work after the warm-up, if they are wanted.
    pub stretches: Vec<Stretch>,
}

impl PoolView for Station<'_> {
    fn servers(&self) -> u32 {
        self.servers
    }

    fn present(&self) -> usize {
        self.present
    }

    fn jobs(&self) -> Vec<(Job, Option<u32>)> {
        let bound = (0..).zip(&self.workers.all).flat_map(|(number, worker)| {
            worker
                .own
                .iter()
                .chain([&worker.running])
                .filter(|&&job| job != NONE)
                .map(move |&job| (job, Some(number)))
        });
        let all = bound.chain(self.line.jobs().map(|job| (job, None)));
        all.map(|(job, worker)| (Job { used: self.used(job), ..self.slots[job].job }, worker))
            .collect()
    }
}

/// The lowest urgency of a call that one with this `urgency` is strictly ahead of in rank.
fn behind(urgency: Urgency) -> Urgency {
    urgency | u128::from(u64::MAX)
}

impl<'a> Station<'a> {
    pub fn new(program: &'a Program<'a>, index: usize) -> Self {
        let (pool, policy) = (&program.model.pools[index], &program.policy.pools[index]);
        Station {
            program,
            index: index as u32,
            policy,
            servers: pool.servers,
            capacity: pool
                .waiting_room
                .map_or(usize::MAX, |room| room as usize + pool.servers as usize),
            rules: policy.admission.iter().take(PoolPolicy::RULES).map(|make| make()).collect(),
            slots: Slab::default(),
            present: 0,
            arrivals: 0,
            line: Line::default(),
            workers: Workers::new(
                pool.servers,
                matches!(policy.sharing, Sharing::Preemptive | Sharing::Tick(_)),
            ),
            unsliced: Vec::new(),
            ticking: false,
            next_tick: Time::ZERO,
            virtual_time: (0, Time::ZERO),
            virtual_period: [0; 2],
            period: program.pool_periods[index],
            now: Time::ZERO,
            stretches: Vec::new(),
        }
    }

    /// The server time that a job has had.
    fn used(&self, job: u32) -> Time {
        let slot = &self.slots[job];
        match (self.policy.sharing, slot.state) {
            _ if slot.job.used == slot.work => slot.work,
            (Sharing::Processor, _) => {
                slot.work
                    - Time((slot.urgency.saturating_sub(self.virtual_time.0) >> PLACES) as u64)
            }
            (_, State::Running) => slot.job.used + (self.now - slot.since),
            _ => slot.job.used,
        }
    }

    pub fn has_started(&self, job: u32) -> bool {
        self.slots[job].state != State::Waiting
    }

    pub fn ends_at(&mut self, job: u32, now: Time) -> bool {
        self.advance(now);
        self.slots[job].state == State::Running && self.used(job) == self.slots[job].work
    }

    /// Whether the job is still here, with its timer set for a time that ends in these `bits`.
    pub fn is_timer(&self, job: Handle, bits: u32) -> bool {
        self.slots.holds(job)
            && self.slots[job.index()].timer != Time::NEVER
            && self.slots[job.index()].timer.0 as u32 == bits
    }

    #[inline(always)]
    fn advance(&mut self, now: Time) {
        self.now = now;
        if self.policy.sharing == Sharing::Processor {
            let (done, since) = self.virtual_time;
            let jobs = self.present.max(1) as u128;
            let done_by = |time: Time| {
                let passed = u128::from((time - since).0) << PLACES;
                done + passed * jobs.min(self.servers.into()) / jobs
            };
            self.virtual_time = (done_by(now), now);
            for (edge, done) in
                [self.period.from, self.period.until].into_iter().zip(&mut self.virtual_period)
            {
                if now <= edge {
                    *done = self.virtual_time.0;
                } else if since < edge {
                    *done = done_by(edge);
                }
            }
        }
    }

    /// Takes a call in, and returns its job; or turns it away.
    pub fn enter(&mut self, visitor: Visitor, world: &mut World) -> Option<u32> {
        self.advance(world.now);
        let (site, now) = (&self.program.sites[visitor.site as usize], world.now);
        let allowed = site.job.allowed.unwrap_or(if visitor.due == Time::NEVER {
            Time::NEVER
        } else {
            visitor.due - now
        });
        let SiteJob { estimate, priority, overhead, .. } = site.job;
        let job = Job {
            class: visitor.site as usize,
            arrival: now,
            due: visitor.due,
            allowed,
            overhead,
            estimate,
            priority,
            used: Time::ZERO,
        };
        let kept = if self.present < self.capacity { self.admit(&job)? } else { return None };
        self.arrivals += 1;
        self.present += 1;
        let urgency =
            u128::from(self.policy.ranking.as_ref().map_or(0, |ranking| ranking.rank(&job))) << 64
                | u128::from(self.arrivals);
        let (work, never) = (visitor.response.time(), Time::NEVER);
        let slot = Slot {
            visitor,
            job,
            state: State::Waiting,
            urgency,
            kept,
            work,
            starting: Time::ZERO,
            worker: 0,
            first: never,
            since: now,
            timer: never,
            in_period: Time::ZERO,
            sandbox: None,
            expired: false,
        };
        let job = self.slots.insert(slot).index();
        if self.policy.sharing == Sharing::Processor {
            self.begin(job, world);
            let slot = &mut self.slots[job];
            (slot.state, slot.urgency) =
                (State::Running, self.virtual_time.0 + (u128::from(slot.work.0) << PLACES));
            self.line.push(job, slot.urgency);
        } else if let Some(worker) = self.workers.take_idle() {
            self.run(job, worker, world);
        } else if self.policy.sharing == Sharing::Preemptive
            && self.workers.slackest() > behind(urgency)
        {
            let worker = self.workers.find(0, self.workers.slackest()).expect("it is running");
            let preempted = self.pause(worker);
            self.line.push(preempted, self.slots[preempted].urgency);
            self.run(job, worker, world);
        } else {
            self.line.push(job, urgency);
            while let Some(worker) = self.unsliced.pop() {
                let worker = &mut self.workers.all[worker as usize];
                worker.unsliced = false;
                let running = worker.running;
                self.set_timer(running, world);
            }
        }
        self.reschedule(world);
        Some(job)
    }

    fn admit(&mut self, job: &Job) -> Option<[u64; PoolPolicy::RULES]> {
        let (mut kept, mut rules) = ([0; PoolPolicy::RULES], std::mem::take(&mut self.rules));
        let refusal = rules
            .iter_mut()
            .zip(&mut kept)
            .position(|(rule, kept)| rule.admit(job, self).map(|number| *kept = number).is_none());
        rules
            .iter_mut()
            .zip(kept)
            .take(refusal.unwrap_or(0))
            .for_each(|(rule, kept)| rule.release(job, kept, false));
        self.rules = rules;
        refusal.is_none().then_some(kept)
    }

    /// A job's first turn: it is dropped if that comes too late, and otherwise gets its sandbox.
    #[inline(always)]
    fn begin(&mut self, job: u32, world: &mut World) {
        let (slot, now) = (&mut self.slots[job], world.now);
        let site = &self.program.sites[slot.visitor.site as usize];
        slot.first = now;
        let escalates =
            self.program.policy.removal == Removal::AtStart && site.job.allowed.is_none();
        if now > slot.job.due && (self.policy.drops_expired || escalates) {
            (slot.work, slot.visitor.response, slot.expired) =
                (Time::ZERO, Response::silence(Time::ZERO), !escalates);
        } else if let Some(cold) = &site.cold {
            let sandboxes = &mut world.sandboxes[site.service as usize];
            slot.sandbox = Some(sandboxes.take(now).unwrap_or_else(|| {
                (slot.starting, slot.work) = cold.draw(slot.visitor.draw, slot.work);
                sandboxes.tally.cold += u64::from(slot.visitor.phase.in_period());
                now
            }));
        }
        slot.work = if slot.work == Time::ZERO { slot.work } else { site.stalled(now, slot.work) };
    }

    #[inline(always)]
    fn run(&mut self, job: u32, worker: u32, world: &mut World) {
        if self.slots[job].state == State::Waiting {
            self.begin(job, world);
        }
        let slot = &mut self.slots[job];
        (slot.state, slot.worker, slot.since) = (State::Running, worker, world.now);
        self.workers.all[worker as usize].running = job;
        self.workers.mark(worker, slot.urgency);
        self.set_timer(job, world);
    }

    /// Stops the job that `worker` runs, and returns it.
    #[inline(always)]
    fn pause(&mut self, worker: u32) -> u32 {
        let job = self.workers.all[worker as usize].running;
        let (used, slot) = (self.used(job), &mut self.slots[job]);
        (slot.job.used, slot.state) = (used, State::Preempted);
        slot.in_period = slot.in_period + self.period.overlap(slot.since, self.now);
        let (from, options) = (slot.since.max(self.period.warmup), self.program.options);
        if options.stretches > 0 && from < self.now {
            let service = self.program.sites[slot.visitor.site as usize].service as usize;
            self.stretches.push(Stretch { from, to: self.now, worker, service });
            if self.stretches.len() == 2 * options.stretches {
                self.stretches.sort_unstable();
                self.stretches.truncate(options.stretches);
            }
        }
        job
    }

    #[inline(always)]
    fn hand_on(&mut self, worker: u32, world: &mut World) {
        match self.workers.all[worker as usize].own.pop().or_else(|| self.line.pop()) {
            Some(next) => self.run(next, worker, world),
            None => self.workers.rest(worker),
        }
    }

    /// Takes a job out, finished or not, and returns the server time that it had.
    pub fn leave(&mut self, job: u32, world: &mut World) -> Spent {
        self.advance(world.now);
        let Slot { state, worker, urgency, .. } = self.slots[job];
        let on_worker = state == State::Running && self.policy.sharing != Sharing::Processor;
        if on_worker {
            self.pause(worker);
        } else if !self.line.remove(job, urgency) {
            self.workers.all[worker as usize].own.retain(|&other| other != job);
        }
        let (used, now, slot) = (self.used(job), world.now, &mut self.slots[job]);
        let (running, replied) = (
            Job { used: used - slot.starting, ..slot.job },
            used == slot.work && slot.visitor.response.replies(),
        );
        self.rules
            .iter_mut()
            .zip(slot.kept)
            .for_each(|(rule, kept)| rule.release(&running, kept, replied));
        let sandboxes =
            &mut world.sandboxes[self.program.sites[slot.visitor.site as usize].service as usize];
        if let Some(created) = slot.sandbox {
            sandboxes.put(created, slot.first, now);
        }
        if slot.visitor.phase.in_period() {
            let first = slot.first.min(now);
            sandboxes.tally.count([
                first - slot.job.arrival,
                used.min(slot.starting),
                running.used,
                now - first - used,
            ]);
        }
        let in_period = match self.policy.sharing {
            _ if slot.job.arrival >= self.period.from && now <= self.period.until => used,
            Sharing::Processor => {
                let entered = urgency - (u128::from(slot.work.0) << PLACES);
                let [from, until] = self.virtual_period;
                Time((until.saturating_sub(from.max(entered)) >> PLACES) as u64)
            }
            _ => slot.in_period,
        };
        self.slots.remove(job);
        self.present -= 1;
        if on_worker {
            self.hand_on(worker, world);
        }
        self.reschedule(world);
        Spent { all: used, in_period }
    }

    /// Forgets the clock, which lone instances start afresh.
    pub fn restart(&mut self) {
        (self.ticking, self.next_tick, self.virtual_time) = (false, Time::ZERO, (0, Time::ZERO));
    }
}
