//! Hands calls to stations and takes them back.

use super::call::{AT_STATION, Call, Closed, UNSENT};
use super::calls::Calls;
use super::instance::Outcome;
use super::pool::Links;
use super::program::Program;
use super::sampler::Draw;
use super::sandboxes::Sandboxes;
use super::station::{Station, Visitor, World};
use super::tally::{StateTally, Stretch};
use crate::engine::{Handle, Key, Time};
use crate::model::{Period, Service};
use crate::policy::PoolView;

pub(super) struct Stations<'a> {
    program: &'a Program<'a>,
    /// By pool.
    all: Vec<Option<Box<Station<'a>>>>,
    /// By service.
    sandboxes: Vec<Sandboxes>,
    /// By call, if any service has cold starts to draw.
    draws: Option<Vec<Draw>>,
}

const NO_DRAW: Draw = Draw::new(Key::ZERO, 0);

impl<'a> Stations<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let (managed, services) = (program.managed.iter().enumerate(), &program.model.services);
        let keep_alive = services.iter().map(|service| {
            service.sandbox.as_ref().map_or(Time::ZERO, |sandbox| sandbox.keep_alive)
        });
        let period = |service: &Service| {
            service.pool.map_or(Period::as_written(Time::ZERO), |pool| program.pool_periods[pool])
        };
        let kept = keep_alive.zip(services.iter().map(period));
        let kept = kept.take(if program.managed.contains(&true) { usize::MAX } else { 0 });
        Stations {
            program,
            all: managed
                .map(|(pool, managed)| managed.then(|| Box::new(Station::new(program, pool))))
                .collect(),
            sandboxes: kept
                .map(|(keep_alive, period)| Sandboxes::new(keep_alive, period))
                .collect(),
            draws: services.iter().any(|service| service.sandbox.is_some()).then(Vec::new),
        }
    }

    #[inline(always)]
    pub fn note_draw(&mut self, call: Handle, draw: Draw) {
        if let Some(draws) = &mut self.draws {
            draws.resize(draws.len().max(call.index() as usize + 1), NO_DRAW);
            draws[call.index() as usize] = draw;
        }
    }

    pub fn is_timer(&self, station: u32, job: Handle, bits: u32) -> bool {
        self.all[station as usize].as_ref().is_some_and(|station| station.is_timer(job, bits))
    }

    /// Ends the sandboxes at `now`, and readies the stations for a clock that starts afresh.
    pub fn restart(&mut self, now: Time) {
        self.all.iter_mut().flatten().for_each(|station| station.restart());
        self.sandboxes.iter_mut().for_each(|sandboxes| sandboxes.clear(now));
    }

    /// The tallies by service and the stretches by pool, given when each pool's window `ends`.
    pub fn finish(mut self, ends: &[Time]) -> (Vec<StateTally>, Vec<Vec<Stretch>>) {
        for (sandboxes, service) in self.sandboxes.iter_mut().zip(&self.program.model.services) {
            service.pool.inspect(|&pool| sandboxes.clear(ends[pool]));
        }
        let stretches = self.all.into_iter().map(|station| {
            let mut stretches = station.map(|station| station.stretches).unwrap_or_default();
            stretches.sort_unstable();
            stretches.truncate(self.program.options.stretches);
            stretches
        });
        (self.sandboxes.into_iter().map(|sandboxes| sandboxes.tally).collect(), stretches.collect())
    }
}

impl<'a> Calls<'a> {
    #[inline(always)]
    fn station(&mut self, pool: u32, now: Time) -> (&mut Station<'a>, World<'_>) {
        let station = self.stations.all[pool as usize].as_mut().expect("the pool is managed");
        (
            station,
            World { now, calendar: &mut self.calendar, sandboxes: &mut self.stations.sandboxes },
        )
    }

    /// The calls that wait at a pool or are served there.
    pub fn present(&self, pool: usize) -> u32 {
        self.stations.all[pool]
            .as_ref()
            .map_or_else(|| self.pools[pool].present(), |station| station.present() as u32)
    }

    pub fn has_started(&self, call: u32) -> bool {
        let Call { pool, started, links, .. } = self.calls[call];
        match started {
            AT_STATION => self.stations.all[pool as usize]
                .as_ref()
                .is_some_and(|station| station.has_started(links.job())),
            _ => started < UNSENT,
        }
    }

    /// Whether a call that has started ends its work at this very instant.
    pub fn ends_at(&mut self, call: u32, now: Time) -> bool {
        let Call { pool, started, response, links, .. } = self.calls[call];
        if started == AT_STATION {
            self.station(pool, now).0.ends_at(links.job(), now)
        } else {
            started + response.time() <= now
        }
    }

    /// Returns false if the call is turned away.
    #[inline(never)]
    pub fn enter_station(&mut self, index: u32, now: Time) -> bool {
        let Call { pool, site, rank, phase, response, due, .. } = self.calls[index];
        let draw = self.stations.draws.as_ref().map_or(NO_DRAW, |draws| draws[index as usize]);
        let visitor =
            Visitor { call: self.calls.handle(index), site, rank, phase, response, due, draw };
        let (station, mut world) = self.station(pool, now);
        let Some(job) = station.enter(visitor, &mut world) else { return false };
        (self.calls[index].started, self.calls[index].links) = (AT_STATION, Links::of_job(job));
        true
    }

    /// Time spent preempted counts as waiting.
    #[inline(never)]
    pub fn leave_station(&mut self, index: u32, now: Time) {
        let Call { pool, site, phase, entered, links, .. } = self.calls[index];
        let (station, mut world) = self.station(pool, now);
        let used = station.leave(links.job(), &mut world);
        self.counters.at(site, phase).served_in_pieces(entered, now, used);
        self.discount_stalls(index, now - used.all, now);
        self.pools[pool as usize].last_end = now;
        self.calls.remove(index);
        self.sweep();
    }

    #[inline(never)]
    pub fn tick(&mut self, pool: u32, now: Time) {
        let (station, mut world) = self.station(pool, now);
        station.tick(&mut world);
    }

    #[inline(never)]
    pub fn ring_job(&mut self, pool: u32, job: Handle, now: Time) -> Option<Closed> {
        let (station, mut world) = self.station(pool, now);
        let (call, response, dropped) = station
            .is_timer(job, now.0 as u32)
            .then(|| station.ring(job.index(), &mut world))??;
        self.calls[call.index()].response = response;
        let closed = self.complete(call, now)?;
        Some(if dropped {
            Closed { reply: Err((now, Outcome::Rejected)), ..closed }
        } else {
            closed
        })
    }
}
