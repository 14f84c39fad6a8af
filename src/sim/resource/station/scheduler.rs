//! The disciplines under which a server works on one call at a time: by rank, with preemption, on
//! ticks, or in quanta.

use super::line::Line;
use super::workers::Workers;
use crate::engine::Time;
use crate::model::{Period, Sharing};
use crate::policy::PoolPolicy;
use crate::sim::compile::program::Program;
use crate::sim::event::{Class, Event, NONE};
use crate::sim::observe::tally::Stretch;
use crate::sim::resource::call::CallState;
use crate::sim::resource::job::{JobState, Urgency};
use crate::sim::resource::world::World;

pub struct Scheduler<'a> {
    pool: usize,
    policy: &'a PoolPolicy,
    period: Period,
    arrivals: u64,
    line: Line,
    workers: Workers,
    /// Workers that run without a quantum, because nobody was waiting.
    unsliced: Vec<u32>,
    /// Whether a tick is on the calendar, and the earliest that the next can be.
    is_ticking: bool,
    next_tick: Time,
    /// The first stretches of work after the warm-up, and how many are wanted.
    stretches: Vec<Stretch>,
    wanted_stretches: usize,
}

/// The lowest urgency of a call that one with this `urgency` is strictly ahead of in rank.
fn behind(urgency: Urgency) -> Urgency {
    urgency | u128::from(u64::MAX)
}

/// The server time that a job has had.
pub fn used(job: &JobState, now: Time) -> Time {
    job.known.used + (now - job.running_since)
}

/// Whether a job is running, and has had all the time that it needs.
pub fn ends_now(index: u32, world: &World, now: Time) -> bool {
    let job = &world.jobs[index];
    job.is_running() && (used(job, now) == world.calls[index].work || now >= Time::LIMIT)
}

impl<'a> Scheduler<'a> {
    pub fn new(program: &'a Program<'a>, pool: usize) -> Self {
        let policy = &program.policy.pools[pool];
        let preempts = matches!(policy.sharing, Sharing::Preemptive | Sharing::Tick(_));
        Scheduler {
            pool,
            policy,
            period: program.pools[pool].period,
            arrivals: 0,
            line: Line::default(),
            workers: Workers::new(program.model.pools[pool].servers, preempts),
            unsliced: Vec::new(),
            is_ticking: false,
            next_tick: Time::ZERO,
            stretches: Vec::new(),
            wanted_stretches: program.options.stretches,
        }
    }

    /// The urgency of a job with this `rank` that joins the line now.
    fn urgency(&mut self, rank: u64) -> Urgency {
        self.arrivals += 1;
        u128::from(rank) << 64 | u128::from(self.arrivals)
    }

    #[inline(always)]
    pub fn add(&mut self, job: u32, world: &mut World, now: Time) {
        let rank =
            self.policy.ranking.as_ref().map_or(0, |ranking| ranking.rank(&world.jobs[job].known));
        let urgency = self.urgency(rank);
        world.jobs[job].urgency = urgency;
        if let Some(worker) = self.workers.take_idle() {
            self.run(job, worker, world, now);
        } else if self.policy.sharing == Sharing::Preemptive
            && self.workers.slackest() > behind(urgency)
        {
            let worker = self.workers.find(0, self.workers.slackest()).expect("it is running");
            let preempted = self.pause(worker, world, now);
            self.line.push(preempted, world.jobs[preempted].urgency);
            self.run(job, worker, world, now);
        } else {
            self.line.push(job, urgency);
            // Now that somebody waits, every running job needs a quantum.
            while let Some(worker) = self.unsliced.pop() {
                let worker = &mut self.workers.all[worker as usize];
                worker.unsliced = false;
                let running = worker.running;
                self.set_timer(running, world, now);
            }
        }
        self.ask_for_tick(world, now);
    }

    /// Takes a job out, and leaves in it the server time that it has had.
    #[inline(always)]
    pub fn remove(&mut self, job: u32, world: &mut World, now: Time) {
        let JobState { worker, urgency, .. } = world.jobs[job];
        if world.jobs[job].is_running() {
            self.pause(worker, world, now);
            self.hand_on(worker, world, now);
        } else if !self.line.remove(job, urgency) {
            self.workers.all[worker as usize].own.retain(|&other| other != job);
        }
        self.ask_for_tick(world, now);
    }

    /// Returns whether the job's work is done. If its quantum is over, it goes to the back of the line.
    #[inline(always)]
    pub fn ring(&mut self, job: u32, world: &mut World, now: Time) -> bool {
        let JobState { running_since: since, worker, urgency, .. } = world.jobs[job];
        if !world.jobs[job].is_running() {
            return false;
        }
        if ends_now(job, world, now) {
            return true;
        }
        if let Sharing::Quantum(quantum) = self.policy.sharing
            && !self.line.is_empty()
            && now > since
            && (now - since).0.is_multiple_of(quantum.0)
        {
            self.pause(worker, world, now);
            world.jobs[job].urgency = self.urgency((urgency >> 64) as u64);
            self.line.push(job, world.jobs[job].urgency);
            self.hand_on(worker, world, now);
        } else {
            self.set_timer(job, world, now);
        }
        false
    }

    /// Each busy worker in turn takes the first in line, if that is more urgent than its own.
    pub fn tick(&mut self, world: &mut World, now: Time) {
        let Sharing::Tick(tick) = self.policy.sharing else { return };
        self.is_ticking = false;
        let mut first_worker = 0;
        while let Some((job, urgency)) = self.line.first()
            && let Some(worker) = self.workers.find(first_worker, behind(urgency))
        {
            self.line.pop();
            let preempted = self.pause(worker, world, now);
            self.workers.all[worker as usize].own.push(preempted);
            self.run(job, worker, world, now);
            first_worker = worker + 1;
            self.next_tick = now + tick;
        }
        self.ask_for_tick(world, now);
    }

    /// Only a tick that could preempt somebody is simulated.
    #[inline(always)]
    fn ask_for_tick(&mut self, world: &mut World, now: Time) {
        if let Sharing::Tick(tick) = self.policy.sharing
            && !self.is_ticking
            && let Some((_, urgency)) = self.line.first()
            && self.workers.slackest() > behind(urgency)
        {
            let time = (tick * now.0.div_ceil(tick.0)).max(self.next_tick);
            world.calendar.push(Class::Tick.at(time, self.pool as u64), Event::Tick(self.pool));
            self.is_ticking = true;
        }
    }

    #[inline(always)]
    fn run(&mut self, index: u32, worker: u32, world: &mut World, now: Time) {
        if world.calls[index].state == CallState::Waiting {
            world.begin(index, now);
        }
        let job = &mut world.jobs[index];
        job.running_since = now;
        job.worker = worker;
        self.workers.all[worker as usize].running = index;
        self.workers.mark(worker, job.urgency);
        self.set_timer(index, world, now);
    }

    /// Makes sure that a running job's timer rings by the end of its work or of its quantum.
    #[inline(always)]
    fn set_timer(&mut self, index: u32, world: &mut World, now: Time) {
        let job = &world.jobs[index];
        let since = job.running_since;
        let end = since + (world.calls[index].work - job.known.used);
        if let Sharing::Quantum(quantum) = self.policy.sharing {
            let worker = &mut self.workers.all[job.worker as usize];
            if !self.line.is_empty() {
                let quantum_end = since + quantum * (now - since).0.div_ceil(quantum.0).max(1);
                if quantum_end < end {
                    return world.ring_by(index, Class::Tick, quantum_end);
                }
            } else if !worker.unsliced {
                worker.unsliced = true;
                self.unsliced.push(job.worker);
            }
        }
        world.ring_by(index, Class::Completion, end);
    }

    /// Stops the job that `worker` runs, and returns it.
    #[inline(always)]
    fn pause(&mut self, worker: u32, world: &mut World, now: Time) -> u32 {
        let index = self.workers.all[worker as usize].running;
        let job = &mut world.jobs[index];
        let since = std::mem::replace(&mut job.running_since, Time::NEVER);
        job.known.used = job.known.used + (now - since);
        job.in_period = job.in_period + self.period.overlap(since, now);
        let from = since.max(self.period.warmup);
        if self.wanted_stretches > 0 && from < now {
            let service = world.program.sites[job.known.class].service;
            self.stretches.push(Stretch { from, to: now, worker, service });
            if self.stretches.len() == 2 * self.wanted_stretches {
                self.keep_first_stretches();
            }
        }
        index
    }

    /// A worker finishes the jobs that it has set aside before it takes another.
    #[inline(always)]
    fn hand_on(&mut self, worker: u32, world: &mut World, now: Time) {
        match self.workers.all[worker as usize].own.pop().or_else(|| self.line.pop()) {
            Some(next) => self.run(next, worker, world, now),
            None => self.workers.rest(worker),
        }
    }

    /// Calls `each` with every job, and the worker that it is bound to, if any.
    pub fn for_each_job(&self, mut each: impl FnMut(u32, Option<u32>)) {
        for (number, worker) in (0..).zip(&self.workers.all) {
            for &job in &worker.own {
                each(job, Some(number));
            }
            if worker.running != NONE {
                each(worker.running, Some(number));
            }
        }
        for job in self.line.jobs() {
            each(job, None);
        }
    }

    pub fn restart(&mut self) {
        self.is_ticking = false;
        self.next_tick = Time::ZERO;
    }

    fn keep_first_stretches(&mut self) {
        self.stretches.sort_unstable();
        self.stretches.truncate(self.wanted_stretches);
    }

    pub fn into_stretches(mut self) -> Vec<Stretch> {
        self.keep_first_stretches();
        self.stretches
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        self.line.is_empty() && self.workers.are_all_idle()
    }
}
