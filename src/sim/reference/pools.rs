//! A pool under any discipline, as a list of the calls that are in it.

use crate::engine::Time;
use crate::model::Sharing;
use crate::policy::{Admission, Job, PoolPolicy, PoolView};
use std::collections::BTreeMap;

/// Under processor sharing, work is kept in this many parts of a nanosecond.
const PARTS: i128 = 1 << 30;

pub struct Guest {
    pub job: Job,
    /// Its rank, and its number in order of joining the line.
    order: (u64, u64),
    /// Its work, once it has had a turn.
    pub work: Option<Time>,
    since: Option<Time>,
    /// The server that runs it, or has set it aside at this time.
    server: Option<usize>,
    set_aside: u64,
    /// Under processor sharing, the parts that were left when the pool last changed.
    left: i128,
    kept: Vec<u64>,
}

/// Gives the call with this number its first turn, and returns its work.
pub type Begin<'b> = &'b mut dyn FnMut(usize) -> Time;

pub struct Pool {
    policy: PoolPolicy,
    servers: usize,
    room: usize,
    rules: Vec<Box<dyn Admission>>,
    /// By the numbers of their calls.
    pub guests: BTreeMap<usize, Guest>,
    counter: u64,
    pub now: Time,
    changed: Time,
    pub next_tick: Time,
}

impl PoolView for Pool {
    fn servers(&self) -> u32 {
        self.servers as u32
    }

    fn present(&self) -> usize {
        self.guests.len()
    }

    fn jobs(&self) -> Vec<(Job, Option<u32>)> {
        let view =
            |own: &Guest| (Job { used: self.used(own), ..own.job }, own.server.map(|at| at as u32));
        self.guests.values().map(view).collect()
    }
}

impl Pool {
    pub fn new(policy: PoolPolicy, servers: u32, waiting_room: Option<u32>) -> Pool {
        let room = waiting_room.unwrap_or(u32::MAX).min(policy.queue_limit.unwrap_or(u32::MAX));
        Pool {
            rules: policy.admission.iter().map(|make| make()).collect(),
            policy,
            servers: servers as usize,
            room: room as usize,
            guests: BTreeMap::new(),
            counter: 0,
            now: Time::ZERO,
            changed: Time::ZERO,
            next_tick: Time::ZERO,
        }
    }

    fn count(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn is_shared(&self) -> bool {
        self.policy.sharing == Sharing::Processor
    }

    /// The parts that each guest has got since the pool last changed.
    fn shared_since_change(&self) -> i128 {
        let guests = self.guests.len().max(1);
        i128::from((self.now - self.changed).0) * PARTS * guests.min(self.servers) as i128
            / guests as i128
    }

    fn note_change(&mut self) {
        let got = self.shared_since_change();
        for guest in self.guests.values_mut() {
            guest.left -= got;
        }
        self.changed = self.now;
    }

    fn used(&self, guest: &Guest) -> Time {
        if self.is_shared() {
            let left = (guest.left - self.shared_since_change()).max(0) / PARTS;
            return guest.work.unwrap() - Time(left as u64);
        }
        guest.job.used + guest.since.map_or(Time::ZERO, |since| self.now - since)
    }

    /// When a guest ends, if it is running and nothing changes.
    pub fn end(&self, guest: &Guest) -> Option<Time> {
        if self.is_shared() {
            let guests = self.guests.len();
            let wait = guest.left.max(0) * guests as i128 / guests.min(self.servers) as i128;
            return Some(self.changed + Time(((wait + PARTS / 2) / PARTS) as u64));
        }
        Some(guest.since? + (guest.work? - guest.job.used))
    }

    /// The calls that can end next, with their times.
    pub fn ends(&self) -> Vec<(usize, Time)> {
        let mut all: Vec<_> = self.guests.iter().collect();
        if self.is_shared() {
            all.sort_by_key(|(_, guest)| (guest.left, guest.order.1));
            all.truncate(1);
        }
        all.into_iter().filter_map(|(&call, guest)| Some((call, self.end(guest)?))).collect()
    }

    fn running(&self) -> impl Iterator<Item = (usize, &Guest)> {
        self.guests
            .iter()
            .filter(|(_, guest)| guest.since.is_some())
            .map(|(&call, guest)| (call, guest))
    }

    fn first_in_line(&self) -> Option<usize> {
        let line = self.guests.iter().filter(|(_, guest)| guest.server.is_none());
        line.min_by_key(|(_, guest)| guest.order).map(|(&call, _)| call)
    }

    /// The calls that will have to give their servers up for the line, with their times.
    pub fn quantum_ends(&self) -> Vec<(usize, Time)> {
        let (Sharing::Quantum(quantum), Some(_)) = (self.policy.sharing, self.first_in_line())
        else {
            return Vec::new();
        };
        let end = |since: Time| since + quantum * (self.now - since).0.div_ceil(quantum.0).max(1);
        self.running().map(|(call, guest)| (call, end(guest.since.unwrap()))).collect()
    }

    /// The next tick, if it has something to do.
    pub fn tick_time(&self) -> Option<Time> {
        let Sharing::Tick(tick) = self.policy.sharing else { return None };
        let rank = self.guests[&self.first_in_line()?].order.0;
        let time = (tick * self.now.0.div_ceil(tick.0)).max(self.next_tick);
        self.running().any(|(_, guest)| guest.order.0 > rank).then_some(time)
    }

    fn run(&mut self, call: usize, server: usize, begin: Begin) {
        let guest = self.guests.get_mut(&call).unwrap();
        guest.work = guest.work.or_else(|| Some(begin(call)));
        guest.since = Some(self.now);
        guest.server = Some(server);
    }

    /// Stops a call, and returns its server. It goes back into the line.
    fn pause(&mut self, call: usize) -> usize {
        let guest = self.guests.get_mut(&call).unwrap();
        guest.job.used = guest.job.used + (self.now - guest.since.take().unwrap());
        guest.server.take().unwrap()
    }

    fn fill(&mut self, server: usize, begin: Begin) {
        let own = self.guests.iter().filter(|(_, guest)| guest.server == Some(server));
        let own = own.max_by_key(|(_, guest)| guest.set_aside).map(|(&call, _)| call);
        if let Some(call) = own.or(self.first_in_line()) {
            self.run(call, server, begin);
        }
    }

    /// Returns whether the call is admitted.
    pub fn enter(&mut self, call: usize, job: Job, begin: Begin) -> bool {
        if self.guests.len() >= self.servers + self.room {
            return false;
        }
        let mut rules = std::mem::take(&mut self.rules);
        let kept: Vec<u64> = rules.iter_mut().map_while(|rule| rule.admit(&job, self)).collect();
        self.rules = rules;
        if kept.len() < self.rules.len() {
            for (rule, kept) in self.rules.iter_mut().zip(kept) {
                rule.release(&job, kept, false);
            }
            return false;
        }
        self.note_change();
        let order = (self.policy.ranking.as_ref().map_or(0, |own| own.rank(&job)), self.count());
        let work = self.is_shared().then(|| begin(call));
        let left = work.map_or(0, |work| i128::from(work.0) * PARTS);
        let guest = Guest { job, order, work, since: None, server: None, set_aside: 0, left, kept };
        self.guests.insert(call, guest);
        if self.is_shared() {
            return true;
        }
        let is_idle = |&server: &usize| self.running().all(|(_, own)| own.server != Some(server));
        let last = self.running().map(|(call, guest)| (guest.order, call)).max();
        if let Some(server) = (0..self.servers).find(is_idle) {
            self.run(call, server, begin);
        } else if let (Sharing::Preemptive, Some(((rank, _), last))) = (self.policy.sharing, last)
            && rank > order.0
        {
            let server = self.pause(last);
            self.run(call, server, begin);
        }
        true
    }

    /// Returns the server time that the call has had. The `starting` of its sandbox was part of that.
    pub fn leave(&mut self, call: usize, starting: Time, replies: bool, begin: Begin) -> Time {
        let guest = &self.guests[&call];
        let is_done = self.end(guest).is_some_and(|end| end <= self.now);
        let used = if is_done { guest.work.unwrap() } else { self.used(guest) };
        self.note_change();
        let guest = self.guests.remove(&call).unwrap();
        for (rule, &kept) in self.rules.iter_mut().zip(&guest.kept) {
            let job = Job { used: used - starting, ..guest.job };
            rule.release(&job, kept, replies && Some(used) == guest.work);
        }
        if guest.since.is_some() {
            self.fill(guest.server.unwrap(), begin);
        }
        used
    }

    pub fn end_quantum(&mut self, call: usize, begin: Begin) {
        let server = self.pause(call);
        self.guests.get_mut(&call).unwrap().order.1 = self.count();
        self.fill(server, begin);
    }

    pub fn tick(&mut self, begin: Begin) {
        let Sharing::Tick(tick) = self.policy.sharing else { unreachable!() };
        self.next_tick = self.now + tick;
        let mut running: Vec<_> = self.running().map(|(call, own)| (own.server, call)).collect();
        running.sort_unstable();
        for (_, call) in running {
            if let Some(first) = self.first_in_line()
                && self.guests[&first].order.0 < self.guests[&call].order.0
            {
                let server = self.pause(call);
                let set_aside = self.count();
                let guest = self.guests.get_mut(&call).unwrap();
                guest.server = Some(server);
                guest.set_aside = set_aside;
                self.run(first, server, begin);
            }
        }
    }
}
