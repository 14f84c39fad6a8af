//! The one interface to pools.

use super::call::{Admission, Call, CallState, Usage};
use super::fifo::Fifo;
use super::station::Station;
use super::world::World;
use crate::engine::{Handle, Time, When};
use crate::model::Sharing;
use crate::policy::Schedule;
use crate::sim::compile::program::Program;
use crate::sim::observe::tally::Stretch;

pub enum Pool<'a> {
    Fifo(Fifo),
    /// Any other discipline, or admission rules that look at the calls.
    Station(Box<Station<'a>>),
}

impl<'a> Pool<'a> {
    /// The model's pools, and after them one without limits for the services that have none.
    pub fn all(program: &'a Program<'a>) -> Vec<Pool<'a>> {
        let forecasts = forecasts(program);
        let mut pools = Vec::new();
        for (index, pool) in program.model.pools.iter().enumerate() {
            let policy = &program.policy.pools[index];
            let room = pool.waiting_room.into_iter().chain(policy.queue_limit).min();
            let capacity = pool.servers.saturating_add(room.unwrap_or(u32::MAX));
            let is_fifo = policy.ranking.is_none()
                && policy.sharing == Sharing::ToCompletion
                && policy.admission.is_empty();
            // Only a station knows which server does what.
            if is_fifo && program.options.stretches == 0 {
                pools.push(Pool::Fifo(Fifo::new(pool.servers, capacity, forecasts[index])));
            } else {
                pools.push(Pool::Station(Box::new(Station::new(program, index, capacity))));
            }
        }
        pools.push(Pool::Fifo(Fifo::new(u32::MAX, u32::MAX, false)));
        pools
    }

    /// A call arrives. The pool gives it its first turn by [`World::begin`], now or later, and sets it
    /// a timer for the end of its work.
    #[inline(always)]
    pub fn request(&mut self, call: Handle, world: &mut World, now: Time) -> Admission {
        match self {
            Pool::Fifo(fifo) => fifo.request(call, world, now),
            Pool::Station(station) => station.request(call.index(), world, now),
        }
    }

    /// Answers a call's timer, which may be out of date. Returns whether its work is done.
    #[inline(always)]
    pub fn ring(&mut self, call: u32, world: &mut World, when: When) -> bool {
        match self {
            Pool::Fifo(_) => true,
            Pool::Station(station) => station.ring(call, world, when),
        }
    }

    /// A call leaves the line or its server, finished or not. The server goes to the next. `call` is a
    /// copy of its record, from before it left.
    #[inline(always)]
    pub fn release(&mut self, index: u32, call: &Call, world: &mut World, now: Time) -> Usage {
        match self {
            Pool::Fifo(fifo) => fifo.release(index, call, world, now),
            Pool::Station(station) => station.release(index, world, now),
        }
    }

    /// Whether a call's work ends at this very instant.
    pub fn ends_now(&self, index: u32, world: &World, now: Time) -> bool {
        let call = &world.calls[index];
        match self {
            Pool::Fifo(_) => call.state == CallState::Working && call.started + call.work <= now,
            Pool::Station(station) => station.ends_now(index, world, now),
        }
    }

    /// Whether the timer of a call that is here is still set for `when`.
    pub fn has_timer(&self, call: u32, world: &World, when: When) -> bool {
        match self {
            Pool::Fifo(_) => true,
            Pool::Station(_) => world.jobs[call].timer == when,
        }
    }

    pub fn tick(&mut self, world: &mut World, now: Time) {
        if let Pool::Station(station) = self {
            station.tick(world, now);
        }
    }

    /// The calls that wait or are served.
    pub fn present(&self) -> u32 {
        match self {
            Pool::Fifo(fifo) => fifo.present(),
            Pool::Station(station) => station.present,
        }
    }

    /// When a call last left.
    pub fn last_end(&self) -> Time {
        match self {
            Pool::Fifo(fifo) => fifo.last_end,
            Pool::Station(station) => station.last_end,
        }
    }

    /// Readies an empty pool for a clock that starts afresh.
    pub fn restart(&mut self) {
        match self {
            Pool::Fifo(fifo) => fifo.restart(),
            Pool::Station(station) => station.restart(),
        }
    }

    /// Its first stretches of work after the warm-up, if they were asked for.
    pub fn into_stretches(self) -> Vec<Stretch> {
        match self {
            Pool::Fifo(_) => Vec::new(),
            Pool::Station(station) => station.into_stretches(),
        }
    }

    /// Whether it has no call, and all its servers back.
    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        match self {
            Pool::Fifo(fifo) => fifo.is_idle(),
            Pool::Station(station) => station.is_idle(),
        }
    }
}

/// For each pool, whether it can and should tell a waiting call by when it will be done. That saves the
/// timers of time-outs and hedges, and holds if no call's work can grow when its turn comes.
fn forecasts(program: &Program) -> Vec<bool> {
    let mut is_wanted = vec![false; program.pools.len()];
    let mut is_possible = vec![true; program.pools.len()];
    for step in &program.steps {
        let is_one_call = step.invocation.fixed().and_then(Schedule::single).is_some();
        for site in &program.sites[step.site as usize..][..step.services] {
            if let Some(pool) = site.pool {
                is_wanted[pool] |= !is_one_call || step.client.timeout != Time::NEVER;
                is_possible[pool] &= !site.has_sandbox && site.stalls.is_even();
            }
        }
    }
    is_wanted.into_iter().zip(is_possible).map(|(wanted, possible)| wanted && possible).collect()
}
