//! The calls that a run is too short to have met, and what they would do to its figures.
//!
//! A call can be rare because its time is, or because it is made on a rare branch, after a rare error or in
//! a new sandbox. So the calls of each kind are those that the model expects, and not only those seen.

use super::course::work;
use super::metrics::Part;
use super::replications::Replications;
use crate::analysis::{Candidates, Work};
use crate::engine::Time;
use crate::model::{Distribution, Model, Replicas};
use crate::policy::Policy;
use crate::sim::Place;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// Calls to a service that were seen this often need no formula.
const OFTEN: f64 = 1_000.0;

/// Calls of one kind at a pool.
struct Kind<'a> {
    time: Cow<'a, Distribution>,
    scale: f64,
    cap: f64,
    /// How many all replications together should have.
    calls: f64,
}

impl Kind<'_> {
    fn work(&self) -> Work<'_> {
        Work { time: &self.time, scale: self.scale, cap: self.cap }
    }
}

/// All the work that streams bring to one pool.
#[derive(Default)]
pub(super) struct PoolWork<'a> {
    kinds: Vec<Kind<'a>>,
    /// The seconds for which all replications together watched it.
    pub seconds: f64,
}

impl<'a> PoolWork<'a> {
    /// `places` are those that wait at `pool`.
    pub fn new(
        model: &'a Model,
        policy: &Policy,
        runs: &Replications,
        pool: usize,
        places: &[Place],
    ) -> Self {
        let total = |part, metric| runs.pooled(part, metric).total;
        let seconds = runs.pooled(Part::Pool(pool), "queue_length_mean").count;
        let mut visits = BTreeMap::new();
        let mut expected = BTreeMap::<(usize, u64, u64), (Work, f64)>::new();
        for &place in places {
            let (workflow, service) = (&model.workflows[place.workflow], place.service(model));
            let seen = runs.workflows[place.workflow].arrived as f64;
            let instances = workflow.arrivals.steady_rate().map_or(seen, |rate| rate * seconds);
            let visits = visits.entry(place.workflow).or_insert_with(|| workflow.flow().visits());
            let rarely_called = total(Part::Service(service), "calls") < OFTEN;
            let calls =
                instances * visits[place.step] * calls_a_visit(model, policy, place, rarely_called);
            let work = work(model, policy, place);
            expected
                .entry((service, work.scale.to_bits(), work.cap.to_bits()))
                .or_insert((work, 0.0))
                .1 += calls;
        }
        let mut kinds = Vec::new();
        for (&(index, ..), &(Work { time, scale, cap }, mut calls)) in &expected {
            let service = &model.services[index];
            if expected.range((index, 0, 0)..(index + 1, 0, 0)).count() == 1 {
                calls = calls.max(total(Part::Service(index), "calls"));
            }
            kinds.push(Kind { time: Cow::Borrowed(time), scale, cap, calls });
            if let Some(after) = service.error_time {
                let time = Cow::Owned(Distribution::Constant(after));
                kinds.push(Kind { time, scale: 1.0, cap, calls: calls * service.error });
            }
            if let Some(sandbox) = &service.sandbox {
                // At the least, the call after a gap of a whole keep-alive is cold.
                let after_a_gap = calls * (-calls / seconds * sandbox.keep_alive.secs()).exp();
                let calls = after_a_gap.max(total(Part::Service(index), "cold_start_rate"));
                for time in sandbox.cold_time.iter().chain([&sandbox.start]) {
                    kinds.push(Kind { time: Cow::Borrowed(time), scale: 1.0, cap, calls });
                }
            }
        }
        kinds.retain(|kind| kind.calls > 0.0);
        PoolWork { kinds, seconds }
    }

    /// Whether the mean of the work to this `power` is infinite.
    pub fn is_infinite(&self, power: i32) -> bool {
        self.kinds.iter().any(|kind| kind.work().moment(power).is_infinite())
    }

    /// The sum of the work to this `power`, over the unmet calls that are longer than `at_least`.
    pub fn unmet(&self, at_least: f64, power: i32) -> f64 {
        self.kinds
            .iter()
            .map(|kind| kind.calls * kind.work().unmet(kind.calls, at_least, power))
            .sum()
    }

    /// The share of the mean of the work to this `power` that is unmet.
    pub fn unmet_share(&self, power: i32) -> f64 {
        let whole: f64 = self.kinds.iter().map(|kind| kind.calls * kind.work().moment(power)).sum();
        match whole {
            0.0 => 0.0,
            f64::INFINITY => 1.0,
            _ => self.unmet(0.0, power) / whole,
        }
    }

    /// The share of all calls that take longer than so many `seconds`.
    pub fn share_longer_than(&self, seconds: f64) -> f64 {
        let all: f64 = self.kinds.iter().map(|kind| kind.calls).sum();
        self.kinds.iter().map(|kind| kind.calls / all * kind.work().exceeds(seconds)).sum()
    }
}

/// The calls that a visit makes to `place`, retries aside. Later calls are counted only `in_full`, and
/// as if none had to wait.
fn calls_a_visit(model: &Model, policy: &Policy, place: Place, in_full: bool) -> f64 {
    let activity = &model.activities[place.activity(model)];
    if policy.rules(place.activity(model)).is_some_and(|client| client.replicas != Replicas::Listed)
    {
        return 1.0 / activity.services.len() as f64;
    }
    let Some(schedule) = policy.invocations[place.workflow][place.step].fixed() else {
        return f64::from(place.candidate == 0);
    };
    let attempts = schedule.attempts();
    let chances = if in_full && attempts.len() > 1 {
        Candidates::new(model, activity, Time::ZERO).starts(schedule)
    } else {
        attempts.iter().map(|attempt| f64::from(attempt.offset == attempts[0].offset)).collect()
    };
    let own =
        attempts.iter().zip(chances).filter(|(attempt, _)| attempt.candidate == place.candidate);
    own.map(|(_, chance)| chance).sum()
}
