//! The completion probability and the cost of a schedule.
//!
//! After Bach, Tariq, Koldehofe and Rothermel (2015). With R the chance of a reply within a time and
//! τ the offsets, a visit is still waiting at t with probability S(t) = Π (1 − R(t − τ)), and makes
//! Σ S(τ) calls. Calls are taken to be independent and never to wait.

use super::Law;
use crate::engine::Time;
use crate::model::{Activity, Losers, Model};
use crate::policy::{Attempt, Schedule};

/// Who wins is resolved down to stretches of time in which the visit ends with this probability.
const RESOLUTION: f64 = 1e-4;

/// One of an activity's services.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// When it replies.
    pub law: Law,
    /// The price of a call.
    pub cost: f64,
    /// The price of a surplus reply.
    pub compensation: f64,
    /// Whether it only stands for time in transit, and so counts as no call.
    pub transit: bool,
}

/// An activity's services, in their listed order.
#[derive(Clone, Debug)]
pub struct Candidates(pub Vec<Candidate>);

/// What a visit comes to, on average.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expected {
    /// The chance that each attempt starts.
    pub starts: Vec<f64>,
    /// The calls made.
    pub calls: f64,
    /// The price of the calls and of the surplus replies.
    pub cost: f64,
    /// The chance of a reply at any time.
    pub success: f64,
}

impl Candidates {
    /// The services of `activity`, as they are at `now`.
    pub fn new(model: &Model, activity: &Activity, now: Time) -> Candidates {
        let candidate = |&index: &usize| {
            let service = &model.services[index];
            let (time, scale, failure) = service.behaviour_at(now);
            let law = Law::new(time, scale * activity.scale, failure);
            Candidate {
                law,
                cost: service.cost,
                compensation: activity.compensation_of(service),
                transit: activity.transit,
            }
        };
        Candidates(activity.services.iter().map(candidate).collect())
    }

    /// The chance that an attempt, if started, has brought no reply that counts by `time`.
    fn silent(&self, attempt: &Attempt, time: Time) -> f64 {
        let since = if time == Time::NEVER { time } else { time - attempt.offset };
        if time < attempt.offset {
            1.0
        } else {
            self.0[attempt.candidate].law.late(since.min(attempt.timeout))
        }
    }

    /// The chance that a visit has no reply by `time`.
    pub fn waiting(&self, schedule: &Schedule, time: Time) -> f64 {
        schedule.attempts().iter().map(|attempt| self.silent(attempt, time)).product()
    }

    /// [`Candidates::waiting`] at `count` times, a `tick` apart from `first` on.
    pub fn waiting_from(
        &self,
        schedule: &Schedule,
        first: Time,
        tick: Time,
        count: usize,
    ) -> Vec<f64> {
        let mut waiting = vec![1.0; count];
        for attempt in schedule.attempts() {
            // Once a visit has all but surely ended, further calls change nothing.
            let (from, to) = (
                (attempt.offset - first).0.div_ceil(tick.0) as usize,
                waiting.partition_point(|&late| late > 1e-20),
            );
            let times = (from..to)
                .map(|cell| (first + tick * cell as u64 - attempt.offset).min(attempt.timeout));
            waiting
                .iter_mut()
                .skip(from)
                .zip(self.0[attempt.candidate].law.along(times))
                .for_each(|(all, own)| *all *= own);
        }
        waiting
    }

    /// The chance that each attempt starts.
    pub fn starts(&self, schedule: &Schedule) -> Vec<f64> {
        let start = |own: &Attempt| -> f64 {
            let earlier = schedule.attempts().iter().take_while(|other| other.offset < own.offset);
            earlier.map(|other| self.silent(other, own.offset)).product()
        };
        schedule.attempts().iter().map(start).collect()
    }

    /// The calls of a visit whose attempts have these chances to start.
    pub fn calls(&self, starts: &[f64]) -> f64 {
        if self.0[0].transit { 0.0 } else { starts.iter().sum() }
    }

    /// The calls and the cost of a visit.
    pub fn expected(&self, schedule: &Schedule, losers: Losers) -> Expected {
        self.expected_to(schedule, losers, RESOLUTION)
    }

    /// The cost of a visit, quickly: where it matters who wins, that is resolved only coarsely.
    pub fn rough_cost(&self, schedule: &Schedule, losers: Losers) -> f64 {
        self.expected_to(schedule, losers, 0.05).cost
    }

    fn expected_to(&self, schedule: &Schedule, losers: Losers, resolution: f64) -> Expected {
        let attempts = schedule.attempts();
        let starts = self.starts(schedule);
        let success = 1.0 - self.waiting(schedule, Time::NEVER);
        let called = || attempts.iter().map(|attempt| &self.0[attempt.candidate]).zip(&starts);
        let prices: Vec<f64> = called().map(|(candidate, _)| candidate.compensation).collect();
        let replies: f64 = called()
            .map(|(c, start)| start * (1.0 - c.law.late(Time::NEVER)) * c.compensation)
            .sum();
        let one_price = prices.first().filter(|&first| prices.iter().all(|price| price == first));
        // Every reply is compensated but the winner's. Aborted calls reply only in a tie.
        let compensation = match (one_price, losers) {
            (Some(0.0), _) => 0.0,
            (_, Losers::Abort) => Finish::new(self, attempts, &prices, resolution).tied,
            (Some(price), _) => replies - price * success,
            (None, _) => replies - Finish::new(self, attempts, &prices, resolution).winner,
        };
        let invocation: f64 = called().map(|(candidate, start)| start * candidate.cost).sum();
        Expected {
            calls: self.calls(&starts),
            cost: invocation + compensation.max(0.0),
            starts,
            success,
        }
    }
}

/// The expected compensation price of the winning reply, and of those that tie with it and lose.
struct Finish<'a> {
    candidates: &'a Candidates,
    attempts: &'a [Attempt],
    prices: &'a [f64],
    resolution: f64,
    winner: f64,
    tied: f64,
}

impl<'a> Finish<'a> {
    fn new(
        candidates: &'a Candidates,
        attempts: &'a [Attempt],
        prices: &'a [f64],
        resolution: f64,
    ) -> Self {
        let mut finish =
            Finish { candidates, attempts, prices, resolution, winner: 0.0, tied: 0.0 };
        let [zero, end] = [Time::ZERO, Time::LIMIT].map(|time| finish.silences(time));
        finish.instant(Time::ZERO, &vec![1.0; attempts.len()], &zero);
        finish.stretch((Time::ZERO, &zero), (Time::LIMIT, &end));
        finish
    }

    fn silences(&self, time: Time) -> Vec<f64> {
        self.attempts.iter().map(|attempt| self.candidates.silent(attempt, time)).collect()
    }

    /// Halves a stretch of time until one call alone can end in it, or it hardly matters which does.
    fn stretch(&mut self, (from, before): (Time, &[f64]), (to, after): (Time, &[f64])) {
        let ends = before.iter().product::<f64>() - after.iter().product::<f64>();
        let rivals = before.iter().zip(after).filter(|(before, after)| before > after).count();
        if to.0 - from.0 == 1 {
            self.instant(to, before, after);
        } else if rivals > 1 && ends > self.resolution {
            let middle = Time(from.0.midpoint(to.0));
            let between = self.silences(middle);
            self.stretch((from, before), (middle, &between));
            self.stretch((middle, &between), (to, after));
        } else if ends > 0.0 {
            let hazards = || {
                before.iter().zip(after).map(|(before, after)| (before / after.max(1e-300)).ln())
            };
            let priced: f64 =
                hazards().zip(self.prices).map(|(hazard, price)| hazard * price).sum();
            self.winner += ends * priced / hazards().sum::<f64>().max(f64::MIN_POSITIVE);
        }
    }

    /// Of the replies at one instant, the earliest in the schedule wins.
    fn instant(&mut self, now: Time, before: &[f64], after: &[f64]) {
        let waiting: f64 = before.iter().product();
        // The chance that none of the calls so far replies now; and of those that started earlier.
        let (mut unbeaten, mut sent) = (1.0, 1.0);
        for (index, attempt) in self.attempts.iter().enumerate().filter(|_| waiting > 0.0) {
            let replies = 1.0 - after[index] / before[index];
            self.winner += waiting * replies * unbeaten * self.prices[index];
            self.tied += waiting
                * replies
                * (if attempt.offset < now { 1.0 } else { sent } - unbeaten)
                * self.prices[index];
            unbeaten *= 1.0 - replies;
            if attempt.offset < now {
                sent = unbeaten;
            }
        }
    }
}
