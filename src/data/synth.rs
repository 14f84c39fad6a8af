//! Synthetic traces in the style of WS-DREAM's second data set.
//!
//! The log of a response time is a sum of effects of the service, the user, the pair of them, the
//! user in a time slice, and noise with spikes. The constants were fitted to summary figures of the
//! real set (see `docs/traces.md`); no record comes from it.

use super::trace::{AXIS_LIMIT, Builder, Layout, RECORD_LIMIT, Trace};
use crate::engine::{Key, exponential};
use rand::RngExt;
use rand_distr::StandardNormal;
use statrs::distribution::{ContinuousCDF, Normal};
use std::io::{self, Write};

/// The size and the seed of a synthetic trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Synth {
    /// The callers.
    pub users: u32,
    /// The services. Adding some leaves the others as they were.
    pub services: u32,
    /// The time slices.
    pub slices: u32,
    /// The root of its draws.
    pub seed: u64,
}

/// The real set's users and slices, and 300 services.
impl Default for Synth {
    fn default() -> Synth {
        Synth { users: 142, services: 300, slices: 64, seed: 1 }
    }
}

/// What one user's calls to one service have in common.
struct Pair {
    log_time: f64,
    timeout: f64,
}

/// Shares that cover `0..1` evenly for any number of indices, so that a small trace is typical too.
fn spread(key: Key, step: f64, index: u32) -> f64 {
    (key.stream().random::<f64>() + step * f64::from(index)).fract().clamp(1e-3, 1.0 - 1e-3)
}

fn normal_quantile(share: f64) -> f64 {
    Normal::standard().inverse_cdf(share)
}

/// Rises from 0 to 1 over the `top` share of ranks.
fn ramp(rank: f64, top: f64) -> f64 {
    ((rank - (1.0 - top)) / top).max(0.0)
}

const GOLDEN: f64 = 0.618_033_988_749_895;
const SILVER: f64 = std::f64::consts::SQRT_2 - 1.0;

impl Synth {
    /// Checks the size against the limits of a trace.
    ///
    /// # Errors
    /// The limits.
    pub fn check(&self) -> Result<(), &'static str> {
        let records = f64::from(self.users) * f64::from(self.services) * f64::from(self.slices);
        let fits = self.users.max(self.slices) as usize <= AXIS_LIMIT
            && u64::from(self.users) * u64::from(self.services) <= 10_000_000
            && self.services <= 1_000_000;
        match fits && (1.0..=RECORD_LIMIT as f64).contains(&records) {
            true => Ok(()),
            false => {
                Err("a synthetic trace has from 1 to 65,536 users and slices, 1 to 1e6 services, \
                          and at most 1e7 pairs of a user and a service and 2e8 records")
            }
        }
    }

    /// The trace, which must have passed [`Synth::check`].
    pub fn trace(&self) -> Trace {
        let mut builder = Builder::default();
        self.generate(|numbers, millis| builder.add(numbers, millis * 1_000))
            .expect("the size was checked");
        builder.finish(Layout::Records, true)
    }

    /// Writes the trace as `user service slice seconds`, under a comment that calls it synthetic.
    ///
    /// # Errors
    /// If writing fails.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let Synth { users, services, slices, seed } = self;
        let mut out = io::BufWriter::with_capacity(1 << 18, out);
        let size = format!("--users {users} --services {services} --slices {slices} --seed {seed}");
        writeln!(out, "# Synthetic, not measured: slackline data synth {size}")?;
        self.generate(|[user, service, slice], millis| {
            writeln!(out, "{user} {service} {slice} {}.{:03}", millis / 1_000, millis % 1_000)
        })?;
        out.flush()
    }

    fn pairs(&self, key: Key) -> Vec<Vec<Pair>> {
        let (speeds, outages, users) = (key.named("speed"), key.named("outage"), key.named("user"));
        let service = |service: u32| {
            let rank = spread(speeds, GOLDEN, service);
            let (speed, outage) =
                (normal_quantile(rank), normal_quantile(spread(outages, SILVER, service)));
            (-1.01 + 0.77 * speed + 1.81 * ramp(rank, 0.17), -5.3 + 1.92 * speed + 2.75 * outage)
        };
        let services: Vec<(f64, f64)> = (0..self.services).map(service).collect();
        let user = |user: u32| {
            let rank = spread(users, GOLDEN, user);
            let slowness = 0.57 * normal_quantile(rank) + 2.7 * ramp(rank, 0.1).powi(2);
            let mut stream = users.with(user.into()).stream();
            let pair = |&(log_time, log_odds): &(f64, f64)| {
                let route: f64 = stream.sample(StandardNormal);
                let timeout = 1.0 / (1.0 + (-log_odds - 0.72 * route).exp());
                Pair { log_time: log_time + slowness + 0.62 * route, timeout }
            };
            services.iter().map(pair).collect()
        };
        (0..self.users).map(user).collect()
    }

    /// Calls `each` with user, service and slice, and the milliseconds.
    fn generate<E>(&self, mut each: impl FnMut([u32; 3], u32) -> Result<(), E>) -> Result<(), E> {
        let key = Key::new(self.seed).named("synthetic trace");
        let (pairs, presence, records) =
            (self.pairs(key), key.named("presence"), key.named("record"));
        for slice in 0..self.slices {
            for (user, pairs) in (0..).zip(&pairs) {
                let rank = spread(presence, SILVER, user);
                let present = (0.1 + 2.2 * rank).min(0.47 + 0.66 * rank);
                let context = records.with(user.into()).with(slice.into());
                let spell = 0.2 * context.named("spell").stream().sample::<f64, _>(StandardNormal);
                for (service, pair) in (0..).zip(pairs) {
                    let mut stream = context.instance(service.into()).stream();
                    // The first context is complete, so that every service has a record.
                    if stream.random::<f64>() >= present && (user, slice) != (0, 0) {
                        continue;
                    }
                    let spike = if stream.random::<f64>() < 0.16 {
                        0.87 * exponential(&mut stream)
                    } else {
                        0.0
                    };
                    let noise = 0.2 * stream.sample::<f64, _>(StandardNormal);
                    let millis = (1e3 * (pair.log_time + spell + noise + spike).exp() + 0.5) as u32;
                    let timed_out = stream.random::<f64>() < pair.timeout || millis >= 19_900;
                    each([user, service, slice], if timed_out { 20_000 } else { millis.max(1) })?;
                }
            }
        }
        Ok(())
    }
}
