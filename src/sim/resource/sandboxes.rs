//! The sandboxes that functions run in.

use super::call::Call;
use crate::engine::Time;
use crate::model::Period;
use crate::sim::compile::program::{Program, Site};
use crate::sim::draw::sampler::Draw;
use crate::sim::observe::tally::StateTally;
use std::collections::BinaryHeap;

pub struct Sandboxes {
    /// By service. Both are empty if no pool keeps states.
    functions: Vec<Function>,
    pub states: Vec<StateTally>,
    /// By call, for those that need a sandbox.
    leases: Vec<Lease>,
}

/// The idle sandboxes of one service. They expire without an event: it is noticed when one is next wanted.
struct Function {
    keep_alive: Time,
    period: Period,
    /// When each was created, and in the lower half since when it is idle.
    idle: BinaryHeap<u128>,
}

#[derive(Clone, Copy)]
struct Lease {
    /// For the times of a new sandbox.
    draw: Draw,
    /// When the call's sandbox was created, once it has one, and how long that took to start.
    created: Option<Time>,
    starting: Time,
}

impl Sandboxes {
    pub fn new(program: &Program) -> Sandboxes {
        let mut functions = Vec::new();
        if program.pools.iter().any(|pool| pool.keeps_states) {
            for service in &program.model.services {
                let period = service.pool.map(|pool| program.pools[pool].period);
                functions.push(Function {
                    keep_alive: service.sandbox.as_ref().map_or(Time::ZERO, |own| own.keep_alive),
                    period: period.unwrap_or(Period::as_written(Time::ZERO)),
                    idle: BinaryHeap::new(),
                });
            }
        }
        let states = vec![StateTally::default(); functions.len()];
        Sandboxes { functions, states, leases: Vec::new() }
    }

    /// Notes a new call that will need a sandbox.
    pub fn expect(&mut self, call: u32, draw: Draw) {
        let lease = Lease { draw, created: None, starting: Time::ZERO };
        if self.leases.len() <= call as usize {
            self.leases.resize(call as usize + 1, lease);
        }
        self.leases[call as usize] = lease;
    }

    /// Gives a call an idle sandbox, or else a new one. Returns its work, with any cold start.
    pub fn take(&mut self, index: u32, call: &Call, site: &Site, now: Time) -> Time {
        let lease = &mut self.leases[index as usize];
        let tally = &mut self.states[site.service];
        lease.created = self.functions[site.service].take_newest(now, tally);
        if lease.created.is_some() {
            return call.work;
        }
        let cold = site.responder.respond_cold(lease.draw, call.entered);
        lease.created = Some(now);
        lease.starting = cold.start;
        tally.cold += u64::from(call.phase.in_period());
        cold.start + cold.work.unwrap_or(call.work)
    }

    pub fn starting_time(&self, call: u32) -> Time {
        self.leases[call as usize].starting
    }

    /// Takes back the sandbox of a call that leaves, if it has one.
    pub fn give_back(&mut self, index: u32, call: &Call, site: &Site, now: Time) {
        let Some(created) = self.leases[index as usize].created else { return };
        let function = &mut self.functions[site.service];
        self.states[site.service].held += u128::from(function.period.overlap(call.started, now).0);
        function.idle.push(u128::from(created.0) << 64 | u128::from(now.0));
    }

    /// Ends the idle sandboxes of each service at the time that `end` gives for it.
    pub fn clear(&mut self, end: impl Fn(usize) -> Time) {
        for (service, function) in self.functions.iter_mut().enumerate() {
            while function.take_newest(end(service), &mut self.states[service]).is_some() {}
        }
    }
}

impl Function {
    /// Takes the idle sandbox that was created last, and returns when that was. One that is idle for
    /// exactly its keep-alive is gone.
    fn take_newest(&mut self, now: Time, tally: &mut StateTally) -> Option<Time> {
        loop {
            let both = self.idle.pop()?;
            let created = Time((both >> 64) as u64);
            let idle_since = Time(both as u64);
            let expiry = idle_since + self.keep_alive;
            tally.idle += u128::from(self.period.overlap(idle_since, expiry.min(now)).0);
            if now < expiry {
                return Some(created);
            }
            if (self.period.from..self.period.until).contains(&expiry) {
                tally.expired += 1;
                tally.lifetime += u128::from((expiry - created).0);
            }
        }
    }
}
