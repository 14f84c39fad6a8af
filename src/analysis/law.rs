//! The chance that a call has no reply yet.

use crate::engine::Time;
use crate::model::{Distribution, Response};
use statrs::function::{erf::erfc, gamma::gamma_ur};
use std::sync::Arc;

/// When a call replies, if it never has to wait. A trace's records count as independent draws.
#[derive(Clone, Debug)]
pub struct Law {
    shape: Shape,
    scale: f64,
    failure: f64,
}

#[derive(Clone, Debug)]
enum Shape {
    /// Equally likely, in rising order.
    Listed(Arc<[Response]>),
    Smooth(Distribution),
    Mixture(Vec<(f64, Shape)>),
}

/// The largest of 1, 2 or 5 times a power of ten nanoseconds that is at most `most`, and at least 1.
/// Measured times and round offsets fall on such a grid.
pub fn round_tick(most: Time) -> Time {
    let power = 10u64.pow(most.0.max(1).ilog10());
    Time([5, 2].into_iter().find(|&factor| most.0 / power >= factor).unwrap_or(1) * power)
}

/// The mean time in seconds of the replies that `time` gives, and the chance of one. A trace that has
/// none gives the time of its time-outs.
pub fn replies(time: &Distribution) -> (f64, f64) {
    let Some(recorded) = time.recorded() else { return (time.mean(), 1.0) };
    let replied = recorded.responses.iter().filter(|response| response.replies());
    let (sum, count) = replied.fold((0.0, 0.0), |(sum, n), one| (sum + one.time().secs(), n + 1.0));
    (if count > 0.0 { sum / count } else { time.mean() }, count / recorded.responses.len() as f64)
}

impl Shape {
    fn new(distribution: &Distribution) -> Shape {
        let mut listed: Vec<Response> = match distribution {
            Distribution::Trace(recorded) if recorded.responses.is_sorted() => {
                return Shape::Listed(recorded.responses.clone());
            }
            Distribution::Trace(recorded) => recorded.responses.to_vec(),
            Distribution::Constant(time) => vec![Response::reply(*time.min(&Time::LIMIT))],
            Distribution::Cycle(times) | Distribution::Samples(times) => {
                times.iter().map(|&time| Response::reply(time.min(Time::LIMIT))).collect()
            }
            Distribution::Mixture(parts) => {
                return Shape::Mixture(
                    parts.iter().map(|(p, part)| (*p, Shape::new(part))).collect(),
                );
            }
            Distribution::LogNormal { median: only, sigma: 0.0 } => {
                vec![Response::reply(Time::from_secs(*only))]
            }
            Distribution::Uniform { min, max } if min == max => {
                vec![Response::reply(Time::from_secs(*min))]
            }
            smooth => return Shape::Smooth(smooth.clone()),
        };
        listed.sort_unstable();
        Shape::Listed(listed.into())
    }

    fn late(&self, time: Time, scale: f64) -> f64 {
        let x = time.secs() / scale;
        match *self {
            Shape::Listed(ref all) => {
                let early =
                    all.partition_point(|one| one.replies() && one.time().scaled(scale) <= time);
                (all.len() - early) as f64 / all.len() as f64
            }
            Shape::Mixture(ref parts) => {
                parts.iter().map(|(p, part)| p * part.late(time, scale)).sum()
            }
            Shape::Smooth(_) if time == Time::ZERO => 1.0,
            Shape::Smooth(_) if time == Time::NEVER => 0.0,
            Shape::Smooth(Distribution::Uniform { min, max }) => {
                ((max - x) / (max - min)).clamp(0.0, 1.0)
            }
            Shape::Smooth(Distribution::Exponential { mean }) => (-x / mean).exp(),
            Shape::Smooth(Distribution::LogNormal { median, sigma }) => {
                erfc((x / median).ln() / (sigma * std::f64::consts::SQRT_2)) / 2.0
            }
            Shape::Smooth(Distribution::Gamma { shape, scale }) => {
                gamma_ur(shape, (x / scale).clamp(1e-300, 1e300))
            }
            Shape::Smooth(Distribution::Weibull { shape, scale }) => {
                (-(x / scale).powf(shape)).exp()
            }
            Shape::Smooth(Distribution::Pareto { shape, scale }) => {
                (scale / x).min(1.0).powf(shape)
            }
            Shape::Smooth(_) => unreachable!("the others are listed"),
        }
    }
}

impl Law {
    /// Draws from `time`, multiplied by `scale`, that get no reply with the chance of `failure`.
    pub fn new(time: &Distribution, scale: f64, failure: f64) -> Law {
        Law { shape: Shape::new(time), scale, failure }
    }

    /// Makes this share of the calls that would have replied fail.
    pub fn fail_more(&mut self, share: f64) {
        self.failure += share * (1.0 - self.failure);
    }

    /// The chance that a call fails, whatever its time.
    pub fn failure(&self) -> f64 {
        self.failure
    }

    /// The chance of no reply by `time`, that instant included. At [`Time::NEVER`], of none at all.
    pub fn late(&self, time: Time) -> f64 {
        self.failure + (1.0 - self.failure) * self.shape.late(time, self.scale)
    }

    /// The time by which this `share` of the replies has come.
    pub fn quantile(&self, share: f64) -> Time {
        let (silent, mut ends) = (self.late(Time::NEVER), (0, Time::LIMIT.0));
        while ends.0 < ends.1 {
            let middle = ends.0.midpoint(ends.1);
            match self.late(Time(middle)) <= silent + (1.0 - share) * (1.0 - silent) + 1e-15 {
                true => ends.1 = middle,
                false => ends.0 = middle + 1,
            }
        }
        Time(ends.0)
    }

    /// [`Law::late`] at the first `count` multiples of `tick`, from 0.
    pub fn table(&self, tick: Time, count: usize) -> Vec<f64> {
        self.along((0..count as u64).map(|cell| tick * cell)).collect()
    }

    /// [`Law::late`] at each of some `times` that never fall.
    pub fn along(&self, times: impl Iterator<Item = Time>) -> impl Iterator<Item = f64> {
        let mut early = 0;
        times.map(move |time| {
            let Shape::Listed(all) = &self.shape else { return self.late(time) };
            let by_then = |one: &Response| one.replies() && one.time().scaled(self.scale) <= time;
            // Galloping is quick both where a step passes no record and where it passes many.
            let mut reach = 1;
            while all.get(early + reach - 1).is_some_and(by_then) {
                reach *= 2;
            }
            early += reach / 2
                + all[early + reach / 2..all.len().min(early + reach - 1)].partition_point(by_then);
            self.failure + (1.0 - self.failure) * ((all.len() - early) as f64 / all.len() as f64)
        })
    }

    /// A time of which every reply's is a multiple, given that `step` must be one too. It is 1 ns
    /// where there is nothing coarser.
    pub fn lattice(&self, step: Time) -> Time {
        let Shape::Listed(all) = &self.shape else { return Time(1) };
        let mut step = step.0;
        for response in all
            .chunk_by(|a, b| a == b)
            .map(|same| same[0])
            .take_while(|response| response.replies())
        {
            let mut other = response.time().scaled(self.scale).0;
            other = other.checked_rem(step).unwrap_or(other);
            while other > 0 {
                (step, other) = (other, step % other);
            }
            if step == 1 {
                break;
            }
        }
        Time(step)
    }
}
