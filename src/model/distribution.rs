//! Distributions of time.

use super::Recorded;
use crate::engine::Time;
use statrs::function::gamma::gamma;
use std::sync::Arc;

/// How long something takes. Parameters of type `f64` that are times are in seconds.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the parameters have their textbook names")]
#[non_exhaustive]
pub enum Distribution {
    /// Always the same.
    Constant(Time),
    /// These times in turn, by instance number.
    Cycle(Arc<[Time]>),
    /// One of these times, at random.
    Samples(Arc<[Time]>),
    /// Equally likely anywhere in a range.
    Uniform { min: f64, max: f64 },
    /// Memoryless.
    Exponential { mean: f64 },
    /// The logarithm is normal, with standard deviation `sigma`.
    LogNormal { median: f64, sigma: f64 },
    /// Gamma, of which Erlang is the case of a whole `shape`.
    Gamma { shape: f64, scale: f64 },
    /// Weibull.
    Weibull { shape: f64, scale: f64 },
    /// A power-law tail that starts at `scale`.
    Pareto { shape: f64, scale: f64 },
    /// One of several distributions, each with its probability. None may be a trace.
    Mixture(Vec<(f64, Distribution)>),
    /// A service's records in a trace.
    Trace(Arc<Recorded>),
}

impl Distribution {
    /// The mean in seconds, which can be infinite. A trace's time-outs count as its cap.
    pub fn mean(&self) -> f64 {
        self.moment(1)
    }

    /// The mean of the time raised to `power`, which can be infinite.
    pub fn moment(&self, power: i32) -> f64 {
        fn average(times: impl ExactSizeIterator<Item = Time>, power: i32) -> f64 {
            let count = times.len() as f64;
            match power {
                1 => times.map(|time| u128::from(time.0)).sum::<u128>() as f64 / 1e9 / count,
                _ => times.map(|time| time.secs().powi(power)).sum::<f64>() / count,
            }
        }
        let k = f64::from(power);
        let rising = |from: f64| (0..power).map(|i| from + f64::from(i)).product::<f64>();
        match *self {
            Distribution::Constant(time) => time.secs().powi(power),
            Distribution::Cycle(ref times) | Distribution::Samples(ref times) => {
                average(times.iter().copied(), power)
            }
            Distribution::Uniform { min, max } => {
                (0..=power).map(|i| min.powi(i) * max.powi(power - i)).sum::<f64>() / (k + 1.0)
            }
            Distribution::Exponential { mean } => mean.powi(power) * rising(1.0),
            Distribution::LogNormal { median, sigma } => {
                median.powi(power) * ((k * sigma).powi(2) / 2.0).exp()
            }
            Distribution::Gamma { shape, scale } => scale.powi(power) * rising(shape),
            Distribution::Weibull { shape, scale } => scale.powi(power) * gamma(1.0 + k / shape),
            Distribution::Pareto { shape, .. } if shape <= k => f64::INFINITY,
            Distribution::Pareto { shape, scale } => scale.powi(power) * shape / (shape - k),
            Distribution::Mixture(ref parts) => {
                let possible = parts.iter().filter(|(p, _)| *p > 0.0);
                possible.map(|(p, part)| p * part.moment(power)).sum()
            }
            Distribution::Trace(ref recorded) => {
                average(recorded.responses.iter().map(|response| response.time()), power)
            }
        }
    }

    /// Whether no draw is 0. One from a continuous distribution is at least a nanosecond.
    pub fn is_positive(&self) -> bool {
        match self {
            Distribution::Constant(time) => *time > Time::ZERO,
            Distribution::Cycle(times) | Distribution::Samples(times) => {
                !times.contains(&Time::ZERO)
            }
            Distribution::Mixture(parts) => parts.iter().all(|(_, part)| part.is_positive()),
            Distribution::Trace(recorded) => {
                recorded.responses.iter().all(|r| r.time() > Time::ZERO)
            }
            Distribution::Uniform { max, .. } if *max == 0.0 => false,
            _ => true,
        }
    }

    /// The records, if this is a trace.
    pub fn recorded(&self) -> Option<&Arc<Recorded>> {
        match self {
            Distribution::Trace(recorded) => Some(recorded),
            _ => None,
        }
    }

    pub(super) fn fault_without_trace(&self) -> Option<&'static str> {
        self.recorded().map(|_| "it cannot be a trace").or(self.fault())
    }

    /// What is wrong with the parameters, if anything.
    pub(super) fn fault(&self) -> Option<&'static str> {
        let positive = |values: &[f64]| {
            let valid = values.iter().all(|value| value.is_finite() && *value > 0.0);
            (!valid).then_some("its parameters must be above zero")
        };
        match *self {
            Distribution::Constant(_) => None,
            Distribution::Cycle(ref times) | Distribution::Samples(ref times) => {
                times.is_empty().then_some("it needs at least one time")
            }
            Distribution::Uniform { min, max } => {
                (!(0.0 <= min && min <= max && max.is_finite())).then_some("`min` is above `max`")
            }
            Distribution::Exponential { mean } => positive(&[mean]),
            Distribution::LogNormal { median, sigma: 0.0 } => positive(&[median]),
            Distribution::LogNormal { median, sigma } => positive(&[median, sigma]),
            Distribution::Gamma { shape, scale }
            | Distribution::Weibull { shape, scale }
            | Distribution::Pareto { shape, scale } => positive(&[shape, scale]),
            Distribution::Mixture(ref parts) => {
                if !super::validate::sums_to_one(parts.iter().map(|(p, _)| *p)) {
                    Some("the probabilities of a mixture must sum to 1")
                } else if parts.iter().any(|(_, part)| part.recorded().is_some()) {
                    Some("a trace cannot be part of a mixture")
                } else {
                    parts.iter().find_map(|(_, part)| part.fault())
                }
            }
            Distribution::Trace(ref recorded) => {
                recorded.responses.is_empty().then_some("its trace has no records")
            }
        }
    }
}
