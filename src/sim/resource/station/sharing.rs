//! Processor sharing: all calls share the servers equally, and each gets at most one.
//!
//! *Virtual time* is the work that a call which was present all along would have had. A call ends when
//! that has grown by its own work.

use super::line::Line;
use crate::engine::Time;
use crate::model::Period;
use crate::sim::event::Class;
use crate::sim::resource::job::Urgency;
use crate::sim::resource::world::World;

/// Virtual time is kept to this many binary places of a nanosecond.
const PLACES: u32 = 30;
/// Below a job's virtual end, its urgency has so many bits of its number in order of arrival.
const TIE_BITS: u32 = 32;

pub struct ProcessorSharing {
    servers: u32,
    present: u32,
    arrivals: u32,
    /// All jobs, by the virtual time at which they end.
    line: Line,
    /// When a job last came or left, and the virtual time then.
    changed: Time,
    virtual_time: u128,
    period: Period,
    /// The virtual time when the period began and when it ended, or until then so far.
    virtual_period: [u128; 2],
}

fn virtual_end(urgency: Urgency) -> u128 {
    urgency >> TIE_BITS
}

impl ProcessorSharing {
    pub fn new(servers: u32, period: Period) -> Self {
        ProcessorSharing {
            servers,
            present: 0,
            arrivals: 0,
            line: Line::default(),
            changed: Time::ZERO,
            virtual_time: 0,
            period,
            virtual_period: [0; 2],
        }
    }

    /// Each job's share of a server, as a fraction.
    fn share(&self) -> (u128, u128) {
        let jobs = self.present.max(1);
        (jobs.min(self.servers).into(), jobs.into())
    }

    fn virtual_time_at(&self, time: Time) -> u128 {
        let (busy, jobs) = self.share();
        let passed = u128::from((time - self.changed).0) << PLACES;
        self.virtual_time + if passed == 0 || busy == jobs { passed } else { passed * busy / jobs }
    }

    /// Only a change in the number of jobs moves the virtual clock, so nothing else can affect rounding.
    fn advance(&mut self, now: Time) {
        let virtual_now = self.virtual_time_at(now);
        for (index, edge) in [self.period.from, self.period.until].into_iter().enumerate() {
            if now <= edge {
                self.virtual_period[index] = virtual_now;
            } else if self.changed < edge {
                self.virtual_period[index] = self.virtual_time_at(edge);
            }
        }
        self.virtual_time = virtual_now;
        self.changed = now;
    }

    /// The nanosecond nearest to the end of the job with this `urgency`, if no job comes or leaves.
    fn end(&self, urgency: Urgency) -> Time {
        let (busy, jobs) = self.share();
        let left = virtual_end(urgency).saturating_sub(self.virtual_time);
        let stretched = if busy == jobs { left } else { left * jobs / busy };
        let wait = (stretched + (1 << (PLACES - 1))) >> PLACES;
        (self.changed + Time(wait.min(u64::MAX.into()) as u64)).min(Time::LIMIT)
    }

    /// Only the next job to end needs a timer.
    fn time_first(&self, world: &mut World) {
        if let Some((first, urgency)) = self.line.first() {
            world.ring_by(first, Class::Completion, self.end(urgency));
        }
    }

    pub fn add(&mut self, job: u32, world: &mut World, now: Time) {
        self.advance(now);
        self.present += 1;
        self.arrivals = self.arrivals.wrapping_add(1);
        let end = self.virtual_time + (u128::from(world.begin(job, now).0) << PLACES);
        let urgency = end << TIE_BITS | Urgency::from(self.arrivals);
        world.jobs[job].urgency = urgency;
        self.line.push(job, urgency);
        self.time_first(world);
    }

    /// Returns whether the job's work is done.
    pub fn ring(&mut self, job: u32, world: &mut World, now: Time) -> bool {
        let is_first = self.line.first().is_some_and(|(first, _)| first == job);
        if is_first && self.ends_now(job, world, now) {
            return true;
        }
        self.time_first(world);
        false
    }

    pub fn ends_now(&self, job: u32, world: &World, now: Time) -> bool {
        self.end(world.jobs[job].urgency) <= now
    }

    /// The server time that a job has had.
    pub fn used(&self, job: u32, world: &World, now: Time) -> Time {
        let left = virtual_end(world.jobs[job].urgency).saturating_sub(self.virtual_time_at(now));
        world.calls[job].work - Time((left >> PLACES) as u64)
    }

    /// Takes a job out, and leaves in it the server time that it has had.
    pub fn remove(&mut self, index: u32, world: &mut World, now: Time) {
        let work = world.calls[index].work;
        let used =
            if self.ends_now(index, world, now) { work } else { self.used(index, world, now) };
        self.advance(now);
        let job = &mut world.jobs[index];
        let virtual_start = virtual_end(job.urgency) - (u128::from(work.0) << PLACES);
        let [from, until] = self.virtual_period;
        job.known.used = used;
        job.in_period = Time((until.saturating_sub(from.max(virtual_start)) >> PLACES) as u64);
        self.line.remove(index, job.urgency);
        self.present -= 1;
        self.time_first(world);
    }

    pub fn jobs(&self) -> impl Iterator<Item = u32> {
        self.line.jobs()
    }

    pub fn restart(&mut self) {
        self.changed = Time::ZERO;
        self.virtual_time = 0;
    }
}
