//! Faults that last for a while.

use super::{Model, Workflow};
use crate::engine::Time;

/// A fault, from one instant of the run's clock until another.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// When it begins.
    pub from: Time,
    /// When it is over.
    pub to: Time,
    /// What it does.
    pub effect: Effect,
}

/// What a fault does.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Effect {
    /// The calls of these services make no progress.
    Stall(Vec<usize>),
    /// Calls that are made to these services take this many times as long.
    Slow(Vec<usize>, f64),
    /// This workflow's instances arrive this many times as fast.
    Surge(usize, f64),
}

impl Effect {
    /// Its name in scenarios and charts.
    pub fn name(&self) -> &'static str {
        match self {
            Effect::Stall(_) => "stall",
            Effect::Slow(..) => "slow",
            Effect::Surge(..) => "surge",
        }
    }
}

/// Stretches of time in which something runs at another speed, in rising order.
#[derive(Clone, Debug, Default)]
pub struct Pace(Vec<(Time, Time, f64)>);

impl Pace {
    /// Where stretches overlap, their factors multiply.
    fn new(stretches: Vec<(Time, Time, f64)>) -> Pace {
        let mut edges: Vec<Time> = stretches.iter().flat_map(|&(from, to, _)| [from, to]).collect();
        edges.sort_unstable();
        edges.dedup();
        let factor = |at: Time| {
            stretches.iter().filter(|one| (one.0..one.1).contains(&at)).map(|one| one.2).product()
        };
        Pace(edges.windows(2).map(|ends| (ends[0], ends[1], factor(ends[0]))).collect())
    }

    /// Whether the speed is always 1.
    pub fn is_even(&self) -> bool {
        self.0.is_empty()
    }

    /// The factor at `now`.
    pub fn at(&self, now: Time) -> f64 {
        self.0.iter().find(|one| (one.0..one.1).contains(&now)).map_or(1.0, |one| one.2)
    }

    /// How much of `begin..end` passes at a speed of 0.
    pub fn stopped(&self, begin: Time, end: Time) -> Time {
        let stops = self.0.iter().filter(|one| one.2 == 0.0);
        stops.fold(Time::ZERO, |sum, &(from, to, _)| sum + (end.min(to) - begin.max(from)))
    }

    /// How long it takes, from `start`, to do what takes `work` at speed 1.
    pub fn stretch(&self, start: Time, mut work: Time) -> Time {
        let mut now = start;
        for &(from, to, speed) in self.0.iter().filter(|one| one.1 > start) {
            if now + work <= from && now < from {
                break;
            }
            (work, now) = (work - (from - now), now.max(from));
            let done = (to - now).scaled(speed);
            if work <= done && speed > 0.0 {
                work = work.scaled(1.0 / speed);
                break;
            }
            (work, now) = (work - done, to);
        }
        (now + work - start).min(Time::LIMIT)
    }
}

/// A stretch of time in which a workflow that gives [`Workflow::recover_within`] may miss its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outage {
    /// The first arrival that a fault can catch before its deadline.
    pub from: Time,
    /// When the last of its faults is over.
    pub over: Time,
    /// When the workflow must have recovered.
    pub until: Time,
}

impl Model {
    /// The outages of `workflow`, in order. Those that would overlap are joined.
    pub fn outages(&self, workflow: &Workflow) -> Vec<Outage> {
        let Some(allowed) = workflow.recover_within else { return Vec::new() };
        let exposed = workflow.deadline.unwrap_or_default() - Time(1);
        let mut faults: Vec<&Fault> = self.faults.iter().collect();
        faults.sort_by_key(|fault| fault.from);
        let mut outages: Vec<Outage> = Vec::new();
        for fault in faults {
            let own =
                Outage { from: fault.from - exposed, over: fault.to, until: fault.to + allowed };
            match outages.last_mut() {
                Some(last) if own.from <= last.until => {
                    *last = Outage {
                        over: last.over.max(own.over),
                        until: last.until.max(own.until),
                        ..*last
                    };
                }
                _ => outages.push(own),
            }
        }
        outages
    }

    /// When the last fault is over, and the last change to a service is made.
    pub fn last_change(&self) -> Time {
        let changes = self.services.iter().flat_map(|service| &service.changes);
        let ends = self.faults.iter().map(|fault| fault.to);
        changes.map(|change| change.at).chain(ends).max().unwrap_or_default()
    }

    fn pace(&self, factor: impl Fn(&Effect) -> Option<f64>) -> Pace {
        Pace::new(
            self.faults
                .iter()
                .filter_map(|one| Some((one.from, one.to, factor(&one.effect)?)))
                .collect(),
        )
    }

    /// The speed at which the calls of `service` progress.
    pub fn stalls(&self, service: usize) -> Pace {
        self.pace(|effect| {
            matches!(effect, Effect::Stall(all) if all.contains(&service)).then_some(0.0)
        })
    }

    /// The factor on the time of a call to `service`, by when it is made.
    pub fn slowdowns(&self, service: usize) -> Pace {
        self.pace(|effect| match effect {
            Effect::Slow(all, factor) if all.contains(&service) => Some(*factor),
            _ => None,
        })
    }

    /// The speed at which instances of `workflow` arrive.
    pub fn surges(&self, workflow: usize) -> Pace {
        self.pace(|effect| match *effect {
            Effect::Surge(own, factor) if own == workflow => Some(factor),
            _ => None,
        })
    }

    /// Whether anything behaves differently later on.
    pub fn changes(&self) -> bool {
        !self.faults.is_empty() || self.services.iter().any(|service| !service.changes.is_empty())
    }
}
