//! When the instances of a workflow arrive.

use super::Distribution;
use crate::engine::Time;
use std::sync::Arc;

/// An arrival process. Its times count from the workflow's `start`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Arrivals {
    /// Each instance runs alone, from time zero, on an empty system.
    Alone,
    /// A Poisson stream with this many arrivals a second.
    Poisson(f64),
    /// One arrival at zero and after each such interval.
    Every(Time),
    /// Arrivals at these times, in rising order.
    At(Arc<[Time]>),
    /// A Poisson stream whose rate follows a schedule.
    Rates {
        /// The schedule.
        steps: Vec<RateStep>,
        /// How many times it runs.
        repeat: u64,
    },
    /// Clients that each wait for an instance to end, think, and start the next.
    Closed {
        /// How many there are. All start at zero; where there is a warm-up, they think first.
        clients: u32,
        /// The pause between a client's instances.
        think: Distribution,
    },
}

/// A stretch of a rate schedule.
#[derive(Clone, Copy, Debug)]
pub struct RateStep {
    /// How long it lasts.
    pub duration: Time,
    /// Arrivals a second.
    pub rate: f64,
}

impl Arrivals {
    /// Whether each instance runs alone.
    pub fn is_alone(&self) -> bool {
        matches!(self, Arrivals::Alone)
    }

    /// Whether the process ends by itself.
    pub fn is_finite(&self) -> bool {
        matches!(self, Arrivals::At(_) | Arrivals::Rates { .. })
    }

    /// Arrivals a second, for a stream that would go on for ever whatever the system does.
    pub fn steady_rate(&self) -> Option<f64> {
        match self {
            Arrivals::Poisson(rate) => Some(*rate),
            Arrivals::Every(interval) => Some(1.0 / interval.secs()),
            _ => None,
        }
    }

    /// Arrivals a second over the whole process, where that does not depend on the system.
    pub fn mean_rate(&self) -> Option<f64> {
        let (count, seconds) = match self {
            Arrivals::At(times) => (times.len() as f64 - 1.0, (*times.last()? - times[0]).secs()),
            Arrivals::Rates { steps, .. } => (
                steps.iter().map(|step| step.rate * step.duration.secs()).sum(),
                steps.iter().map(|step| step.duration.secs()).sum(),
            ),
            _ => return self.steady_rate(),
        };
        (seconds > 0.0).then(|| count / seconds)
    }
}

impl super::Workflow {
    /// About how many instances a replication measures, if that is known before it runs.
    pub fn expected_instances(&self) -> Option<f64> {
        let limit = Some(self.instance_limit()).filter(|&limit| limit < u64::MAX);
        let in_duration = self.duration.zip(self.arrivals.mean_rate());
        let in_all = match &self.arrivals {
            Arrivals::At(times) => Some(times.len() as f64),
            Arrivals::Rates { steps, repeat } => {
                Some(steps.iter().map(|s| s.rate * s.duration.secs() * *repeat as f64).sum())
            }
            _ => None,
        };
        let counts =
            [limit.map(|n| n as f64), in_duration.map(|(t, rate)| t.secs() * rate), in_all];
        counts.into_iter().flatten().reduce(f64::min)
    }
}
