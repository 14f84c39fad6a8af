//! A station's front door: it admits calls, and hands them to its discipline.

use super::scheduler::{self, Scheduler};
use super::sharing::ProcessorSharing;
use crate::engine::{Time, When};
use crate::model::{Period, Sharing};
use crate::policy::{self, Job, PoolView};
use crate::sim::compile::program::Program;
use crate::sim::observe::tally::Stretch;
use crate::sim::resource::call::{Admission, Call, CallEnd, Usage};
use crate::sim::resource::world::World;

enum Discipline<'a> {
    Scheduled(Scheduler<'a>),
    Shared(ProcessorSharing),
}

pub struct Station<'a> {
    rules: Vec<Box<dyn policy::Admission>>,
    discipline: Discipline<'a>,
    servers: u32,
    /// The calls that are here, waiting or served, and the most that can be.
    pub present: u32,
    capacity: u32,
    period: Period,
    pub last_end: Time,
}

/// A station, as its admission rules see it.
struct View<'v> {
    discipline: &'v Discipline<'v>,
    world: &'v World<'v>,
    servers: u32,
    present: u32,
    now: Time,
}

impl PoolView for View<'_> {
    fn servers(&self) -> u32 {
        self.servers
    }

    fn present(&self) -> usize {
        self.present as usize
    }

    fn jobs(&self) -> Vec<(Job, Option<u32>)> {
        let jobs = &self.world.jobs;
        let mut all = Vec::with_capacity(self.present as usize + 1);
        match self.discipline {
            Discipline::Scheduled(scheduler) => scheduler.for_each_job(|job, worker| {
                let used = scheduler::used(&jobs[job], self.now);
                all.push((Job { used, ..jobs[job].known }, worker));
            }),
            Discipline::Shared(sharing) => {
                for job in sharing.jobs() {
                    let used = sharing.used(job, self.world, self.now);
                    all.push((Job { used, ..jobs[job].known }, None));
                }
            }
        }
        all
    }
}

/// What a pool's policy may know of a `call` that arrives.
#[inline(always)]
fn job_of(program: &Program, call: &Call) -> Job {
    let site = &program.sites[call.site as usize];
    let time_left = if call.due == Time::NEVER { Time::NEVER } else { call.due - call.entered };
    Job {
        class: call.site as usize,
        arrival: call.entered,
        due: call.due,
        allowed: site.allowed.unwrap_or(time_left),
        overhead: site.overhead,
        estimate: site.estimate,
        priority: site.priority,
        used: Time::ZERO,
    }
}

impl<'a> Station<'a> {
    pub fn new(program: &'a Program<'a>, pool: usize, capacity: u32) -> Self {
        let policy = &program.policy.pools[pool];
        let servers = program.model.pools[pool].servers;
        let period = program.pools[pool].period;
        let discipline = match policy.sharing {
            Sharing::Processor => Discipline::Shared(ProcessorSharing::new(servers, period)),
            _ => Discipline::Scheduled(Scheduler::new(program, pool)),
        };
        Station {
            rules: policy.admission.iter().map(|make| make()).collect(),
            discipline,
            servers,
            present: 0,
            capacity,
            period,
            last_end: Time::ZERO,
        }
    }

    #[inline(never)]
    pub fn request(&mut self, call: u32, world: &mut World, now: Time) -> Admission {
        world.jobs.begin(call, job_of(world.program, &world.calls[call]));
        if self.present == self.capacity || !self.all_rules_admit(call, world, now) {
            return Admission::Rejected;
        }
        self.present += 1;
        match &mut self.discipline {
            Discipline::Scheduled(scheduler) => scheduler.add(call, world, now),
            Discipline::Shared(sharing) => sharing.add(call, world, now),
        }
        Admission::Accepted { ends_by: Time::NEVER }
    }

    /// If one rule turns the call away, those that had admitted it let it go again.
    #[inline(always)]
    fn all_rules_admit(&mut self, call: u32, world: &mut World, now: Time) -> bool {
        let Station { servers, present, .. } = *self;
        for rule in 0..self.rules.len() {
            let view = View { discipline: &self.discipline, world, servers, present, now };
            let Some(number) = self.rules[rule].admit(&world.jobs[call].known, &view) else {
                for earlier in 0..rule {
                    let kept = *world.jobs.kept(call, earlier);
                    self.rules[earlier].release(&world.jobs[call].known, kept, false);
                }
                return false;
            };
            *world.jobs.kept(call, rule) = number;
        }
        true
    }

    #[inline(never)]
    pub fn ring(&mut self, call: u32, world: &mut World, when: When) -> bool {
        let job = &mut world.jobs[call];
        if job.timer != when {
            return false;
        }
        job.timer = When::LAST;
        match &mut self.discipline {
            Discipline::Scheduled(scheduler) => scheduler.ring(call, world, when.time()),
            Discipline::Shared(sharing) => sharing.ring(call, world, when.time()),
        }
    }

    #[inline(never)]
    pub fn release(&mut self, index: u32, world: &mut World, now: Time) -> Usage {
        self.present -= 1;
        self.last_end = now;
        match &mut self.discipline {
            Discipline::Scheduled(scheduler) => scheduler.remove(index, world, now),
            Discipline::Shared(sharing) => sharing.remove(index, world, now),
        }
        let work = world.jobs[index].known.used;
        for (number, rule) in self.rules.iter_mut().enumerate() {
            let call = &world.calls[index];
            let replied = call.started <= now && work == call.work && call.end == CallEnd::Reply;
            // Rules learn how long calls run, which a cold start is no part of.
            let ran = Job { used: work - world.starting_time(index), ..world.jobs[index].known };
            rule.release(&ran, *world.jobs.kept(index, number), replied);
        }
        let job = &world.jobs[index];
        let is_within = job.known.arrival >= self.period.from && now <= self.period.until;
        Usage::Pieces { work, in_period: if is_within { work } else { job.in_period } }
    }

    pub fn tick(&mut self, world: &mut World, now: Time) {
        if let Discipline::Scheduled(scheduler) = &mut self.discipline {
            scheduler.tick(world, now);
        }
    }

    pub fn ends_now(&self, call: u32, world: &World, now: Time) -> bool {
        match &self.discipline {
            Discipline::Scheduled(_) => scheduler::ends_now(call, world, now),
            Discipline::Shared(sharing) => sharing.ends_now(call, world, now),
        }
    }

    pub fn restart(&mut self) {
        self.last_end = Time::ZERO;
        match &mut self.discipline {
            Discipline::Scheduled(scheduler) => scheduler.restart(),
            Discipline::Shared(sharing) => sharing.restart(),
        }
    }

    pub fn into_stretches(self) -> Vec<Stretch> {
        match self.discipline {
            Discipline::Scheduled(scheduler) => scheduler.into_stretches(),
            Discipline::Shared(_) => Vec::new(),
        }
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        self.present == 0
            && match &self.discipline {
                Discipline::Scheduled(scheduler) => scheduler.is_idle(),
                Discipline::Shared(sharing) => sharing.jobs().next().is_none(),
            }
    }
}
