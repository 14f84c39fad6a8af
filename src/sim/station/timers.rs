//! The ends of work, quanta and ticks.
//!
//! A job has one timer, for the end of its work or of its quantum. Being preempted only makes that
//! later, so a timer is left as it is, and is set anew if it rings too early.

use super::{PLACES, Slot, State, Station, World, behind};
use crate::engine::{Handle, Time};
use crate::model::{Response, Sharing};
use crate::sim::event::Event;
use crate::sim::rank::Class;

impl Station<'_> {
    /// Makes sure that a running job's timer rings by the end of its work or of its quantum.
    #[inline(always)]
    pub(super) fn set_timer(&mut self, job: u32, world: &mut World) {
        let slot = &self.slots[job];
        let (mut class, mut time) = (Class::Completion, slot.since + (slot.work - slot.job.used));
        match self.policy.sharing {
            Sharing::Quantum(_) if self.line.is_empty() => {
                let listed =
                    std::mem::replace(&mut self.workers.all[slot.worker as usize].unsliced, true);
                self.unsliced.extend((!listed).then_some(slot.worker));
            }
            Sharing::Quantum(quantum) => {
                let end =
                    slot.since + quantum * (world.now - slot.since).0.div_ceil(quantum.0).max(1);
                (class, time) = if end < time { (Class::Tick, end) } else { (class, time) };
            }
            Sharing::Processor => {
                let (left, jobs) =
                    (slot.urgency.saturating_sub(self.virtual_time.0), self.present as u128);
                let wait =
                    (left * jobs / jobs.min(self.servers.into()) + (1 << (PLACES - 1))) >> PLACES;
                time = world.now + Time(wait.min(u64::MAX.into()) as u64);
            }
            _ => {}
        }
        let time = time.min(Time::LIMIT);
        if time < slot.timer {
            world.calendar.push(
                class.at(time, slot.visitor.rank),
                Event::Job(self.index, self.slots.handle(job), time.0 as u32).pack(),
            );
            self.slots[job].timer = time;
        }
    }

    /// After any change: times the next to finish under processor sharing, or asks for a tick if one
    /// could preempt somebody. No other tick is ever simulated.
    #[inline(always)]
    pub(super) fn reschedule(&mut self, world: &mut World) {
        let Some((first, urgency)) = self.line.first() else { return };
        match self.policy.sharing {
            Sharing::Processor => self.set_timer(first, world),
            Sharing::Tick(tick) if !self.ticking && self.workers.slackest() > behind(urgency) => {
                let time = (tick * world.now.0.div_ceil(tick.0)).max(self.next_tick);
                world
                    .calendar
                    .push(Class::Tick.at(time, self.index.into()), Event::Tick(self.index).pack());
                self.ticking = true;
            }
            _ => {}
        }
    }

    /// Each busy worker in turn takes the first in line, if that is more urgent than its own.
    pub fn tick(&mut self, world: &mut World) {
        let Sharing::Tick(tick) = self.policy.sharing else { return };
        (self.now, self.ticking, self.next_tick) = (world.now, false, world.now + tick);
        let mut from = 0;
        while let Some((job, urgency)) = self.line.first()
            && let Some(worker) = self.workers.find(from, behind(urgency))
        {
            self.line.pop();
            let preempted = self.pause(worker);
            self.workers.all[worker as usize].own.push(preempted);
            self.run(job, worker, world);
            from = worker + 1;
        }
        self.reschedule(world);
    }

    /// Answers a job's timer. If its work is done, returns its call, with its response and whether it
    /// was dropped by the pool.
    pub fn ring(&mut self, job: u32, world: &mut World) -> Option<(Handle, Response, bool)> {
        self.advance(world.now);
        self.slots[job].timer = Time::NEVER;
        let Slot { state, since, worker, urgency, work, .. } = self.slots[job];
        let done = match self.policy.sharing {
            _ if state != State::Running => return None,
            _ if world.now >= Time::LIMIT => true,
            Sharing::Processor => {
                // It is done if its end is nearest to this nanosecond.
                let jobs = self.present as u128;
                urgency.saturating_sub(self.virtual_time.0) * jobs / jobs.min(self.servers.into())
                    <= 1 << (PLACES - 1)
            }
            _ => self.used(job) == work,
        };
        match self.policy.sharing {
            Sharing::Processor if done => self.slots[job].job.used = work,
            Sharing::Processor => self.reschedule(world),
            _ if done => {}
            Sharing::Quantum(quantum)
                if !self.line.is_empty()
                    && world.now > since
                    && (world.now - since).0.is_multiple_of(quantum.0) =>
            {
                self.pause(worker);
                self.arrivals += 1;
                self.slots[job].urgency = urgency >> 64 << 64 | u128::from(self.arrivals);
                self.line.push(job, self.slots[job].urgency);
                self.hand_on(worker, world);
            }
            _ => self.set_timer(job, world),
        }
        let slot = &self.slots[job];
        done.then_some((slot.visitor.call, slot.visitor.response, slot.expired))
    }
}
