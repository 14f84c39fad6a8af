//! What a client decides besides its schedule: where a call goes, whether it is made, and the pause
//! before a retry. Each rule is a function of its own, and does nothing where it is not set.

use crate::engine::{Chance, Time, below};
use crate::model::{Budget, Replicas};
use crate::sim::compile::program::{Program, Step};
use crate::sim::draw::sampler::Draw;
use crate::sim::resource::pool::Pool;
use rand::RngExt;

/// What one caller remembers of one target.
#[derive(Clone, Copy, Default)]
pub struct ClientState {
    /// The tokens that are missing from a full budget.
    spent: f64,
    /// The next replica in turn.
    turn: usize,
}

impl ClientState {
    /// A visit makes its first call.
    #[inline(always)]
    pub fn earn(&mut self, budget: Budget) {
        self.spent = (self.spent - budget.ratio).max(0.0);
    }

    /// Takes a token for a hedge or a retry. Returns whether there was one to take.
    #[inline(always)]
    pub fn spend(&mut self, budget: Budget) -> bool {
        let has_token = self.spent + 1.0 <= budget.burst + 1e-9;
        if has_token {
            self.spent += 1.0;
        }
        has_token
    }

    fn take_turn(&mut self, services: usize) -> usize {
        let own = self.turn;
        self.turn = (own + 1) % services;
        own
    }
}

/// Whether the visit with this `draw` hedges at all.
#[inline(always)]
pub fn hedges(step: &Step, draw: Draw) -> bool {
    let chance = step.client.hedge_chance;
    chance >= 1.0 || Chance::new(chance).happens(&mut draw.stream(step.client_keys.hedge.with(0)))
}

/// The pause before a retry that so many `earlier` ones have preceded.
#[inline(always)]
pub fn backoff(step: &Step, draw: Draw, earlier: u32) -> Time {
    let retry = &step.client.retry;
    if retry.backoff == Time::ZERO {
        return Time::ZERO;
    }
    let growth = retry.multiplier.powi(earlier as i32).min(1e18);
    let pause = retry.backoff.scaled(growth).min(retry.max_backoff);
    let (low, high) = retry.jitter;
    let random: f64 = draw.stream(step.client_keys.jitter.with(earlier.into())).random();
    pause.scaled(low + (high - low) * random)
}

/// What a client sees of the services of one step.
pub struct Replicated<'r, 'a> {
    pub program: &'r Program<'a>,
    pub step: &'r Step<'a>,
    pub pools: &'r [Pool<'a>],
}

impl Replicated<'_, '_> {
    /// The calls per server at a candidate's pool; 0 where calls never wait.
    fn crowding(&self, candidate: usize) -> f64 {
        let Some(pool) = self.program.sites[self.step.site as usize + candidate].pool else {
            return 0.0;
        };
        f64::from(self.pools[pool].present()) / f64::from(self.program.model.pools[pool].servers)
    }

    pub fn has_free_server(&self, candidate: usize) -> bool {
        self.crowding(candidate) < 1.0
    }

    /// Where a visit's next call goes, after those that it has `called`, if the client and not the
    /// schedule says so. With `needs_free_server`, there may be nowhere.
    pub fn choose(
        &self,
        state: &mut ClientState,
        called: &[usize],
        needs_free_server: bool,
        draw: Draw,
    ) -> Option<usize> {
        let replicas = self.step.client.replicas;
        let services = self.step.services;
        let first = match (replicas, called.last()) {
            (Replicas::RoundRobin, Some(last)) => last + 1,
            (Replicas::RoundRobin, None) | (Replicas::Rotation, _) => state.take_turn(services),
            _ => 0,
        };
        // A visit comes back to a service only when it has called all.
        let avoided = match replicas {
            Replicas::Rotation | Replicas::Independent => &[],
            _ => &called[called.len() - called.len() % services..],
        };
        let mut open =
            (first..first + services).map(|place| place % services).filter(|candidate| {
                !avoided.contains(candidate)
                    && (!needs_free_server || self.has_free_server(*candidate))
            });
        if matches!(replicas, Replicas::RoundRobin | Replicas::Rotation) {
            return open.next();
        }
        let load = |candidate: usize| match replicas {
            Replicas::LeastLoaded => self.crowding(candidate),
            _ => 0.0,
        };
        let least = open.clone().map(load).reduce(f64::min)?;
        let mut best = open.filter(|&candidate| load(candidate) == least);
        let purpose = self.step.client_keys.replica.with(called.len() as u64);
        best.nth(below(best.clone().count(), &mut draw.stream(purpose)))
    }
}
