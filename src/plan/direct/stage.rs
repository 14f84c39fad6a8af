//! One step's services, tabulated on a grid of time.

use crate::analysis::{Candidates, Law};
use crate::engine::{Key, Time};
use crate::model::{Losers, Model, Response, Workflow};
use crate::policy::Schedule;
use rand::RngExt;
use rayon::prelude::*;
use std::collections::HashMap;
use std::sync::Arc;

/// Smaller chances count as none, which keeps their products out of the slow subnormal range.
pub(super) const NEGLIGIBLE: f32 = 1e-15;
/// The offset of a service that is left out.
pub(super) const OUT: usize = usize::MAX / 4;

/// The start of each of a stage's services, in cells.
pub(super) type Offsets = Vec<usize>;

pub(super) struct Service {
    /// Its place in the activity's list.
    candidate: usize,
    /// The chance of no reply by each cell, up to the deadline. At 0 it is 1, since calls that start
    /// together do not stop each other.
    pub late: Arc<[f64]>,
    /// The chance of no reply ever.
    pub silent: f64,
    /// What it costs if it is started and loses.
    pub weight: f64,
    /// On a joint trace, the cell of its reply in each context; [`Stage::NEVER`] for none.
    pub replies: Vec<u32>,
}

pub(super) struct Stage {
    pub tick: Time,
    /// The deadline's cell.
    pub last: usize,
    pub all: Candidates,
    /// Those that may be called. With a `given` schedule there are none.
    pub services: Vec<Service>,
    pub given: Option<Schedule>,
    /// The compensation that the winner needs none of; with unequal prices, the lowest.
    pub saving: f64,
    pub one_price: bool,
    pub losers: Losers,
}

/// What a schedule comes to.
#[derive(Clone)]
pub(super) struct Outlook {
    pub offsets: Offsets,
    pub cost: f64,
    pub calls: f64,
    /// The chance of no reply by each cell, for as long as that changes, and of none ever.
    pub waiting: Vec<f64>,
    pub silent: f64,
}

impl Outlook {
    pub fn late(&self, cell: usize) -> f64 {
        self.waiting[cell.min(self.waiting.len() - 1)]
    }
}

/// A step's services: its whole list, and either those that a planner may use or its schedule.
pub(super) type Request = (Candidates, Result<Vec<usize>, Schedule>);

impl Stage {
    pub const NEVER: u32 = u32::MAX / 4;

    /// The stage of each step. Steps share the table of a service that they use at the same scale.
    pub fn all(
        model: &Model,
        workflow: &Workflow,
        requests: Vec<Request>,
        (tick, last): (Time, usize),
        losers: Losers,
    ) -> Vec<Stage> {
        let activity = |step: usize| &model.activities[workflow.steps()[step]];
        let name = |step: usize, all: &Candidates, candidate: usize| {
            let (scale, failure) = (activity(step).scale, all.0[candidate].law.failure());
            (activity(step).services[candidate], scale.to_bits(), failure.to_bits())
        };
        let mut laws: HashMap<_, &Law> = HashMap::new();
        for (step, (all, usable)) in requests.iter().enumerate() {
            laws.extend(
                usable
                    .iter()
                    .flatten()
                    .map(|&candidate| (name(step, all, candidate), &all.0[candidate].law)),
            );
        }
        let table = |(name, law): (_, &Law)| {
            let mut late = law.table(tick, last + 1);
            late[0] = 1.0;
            (name, Arc::<[f64]>::from(late))
        };
        let tables: HashMap<_, _> = laws.into_par_iter().map(table).collect();
        let stage = |(step, (all, usable)): (usize, Request)| {
            let price = |candidate: usize| {
                if losers == Losers::Abort { 0.0 } else { all.0[candidate].compensation }
            };
            let listed = usable.clone().unwrap_or_default();
            let mut replies =
                replies(model, workflow, step, &all, &listed, (tick, last)).into_iter();
            let service = |&candidate: &usize| {
                let silent = all.0[candidate].law.late(Time::NEVER);
                Service {
                    candidate,
                    late: tables[&name(step, &all, candidate)].clone(),
                    silent,
                    weight: all.0[candidate].cost + price(candidate) * (1.0 - silent),
                    replies: replies.next().unwrap_or_default(),
                }
            };
            let saving =
                listed.iter().map(|&candidate| price(candidate)).reduce(f64::min).unwrap_or(0.0);
            let (services, one_price) =
                (listed.iter().map(service).collect(), listed.iter().all(|&c| price(c) == saving));
            Stage { tick, last, services, given: usable.err(), saving, one_price, losers, all }
        };
        requests.into_par_iter().enumerate().map(stage).collect()
    }

    pub fn is_joint(&self) -> bool {
        self.services.first().is_some_and(|service| !service.replies.is_empty())
    }

    /// What a visit costs that calls `service` and no other.
    pub fn cost_alone(&self, service: &Service) -> f64 {
        service.weight - self.saving * (1.0 - service.silent)
    }

    pub fn at_once(&self) -> Offsets {
        vec![0; self.services.len()]
    }

    /// Service `index` alone.
    pub fn only(&self, index: usize) -> Offsets {
        (0..self.services.len()).map(|other| if other == index { 0 } else { OUT }).collect()
    }

    pub fn schedule(&self, offsets: &[usize]) -> Schedule {
        let called = self.services.iter().zip(offsets).filter(|&(_, &offset)| offset != OUT);
        self.given.clone().unwrap_or_else(|| {
            Schedule::of(called.map(|(service, &at)| (service.candidate, self.tick * at as u64)))
        })
    }

    /// The offsets that give `schedule`.
    pub fn offsets(&self, schedule: &Schedule) -> Offsets {
        let offset = |service: &Service| {
            let attempt = schedule.attempts().iter().find(|own| own.candidate == service.candidate);
            attempt.map_or(OUT, |attempt| (attempt.offset.0 / self.tick.0) as usize)
        };
        self.services.iter().map(offset).collect()
    }

    /// Reply times are rounded up to the grid, so the chances err on the safe side.
    pub fn outlook(&self, offsets: Offsets) -> Outlook {
        let called = || {
            self.services.iter().zip(offsets.iter().copied()).filter(|&(_, offset)| offset != OUT)
        };
        let (mut waiting, mut silent) =
            (vec![1.0; self.last + 1], called().map(|(service, _)| service.silent).product());
        if let Some(given) = &self.given {
            (0..)
                .zip(&mut waiting)
                .for_each(|(cell, late)| *late = self.all.waiting(given, self.tick * cell));
            silent = self.all.waiting(given, Time::NEVER);
        } else if self.is_joint() {
            let mut ends = vec![Stage::NEVER; self.services[0].replies.len()];
            for (service, offset) in called() {
                ends.iter_mut()
                    .zip(&service.replies)
                    .for_each(|(end, reply)| *end = (*end).min(reply + offset as u32));
            }
            let (mut counts, mut left) = (vec![0; self.last + 2], ends.len());
            ends.iter().for_each(|&end| counts[(end as usize).min(self.last + 1)] += 1);
            for (late, count) in waiting.iter_mut().zip(counts) {
                left -= count;
                *late = left as f64 / ends.len() as f64;
            }
            silent =
                ends.iter().filter(|&&end| end == Stage::NEVER).count() as f64 / ends.len() as f64;
        } else {
            let mut order: Vec<_> = called().collect();
            order.sort_by_key(|&(_, offset)| offset);
            for (service, offset) in order {
                let after = waiting.get_mut(offset..).unwrap_or_default();
                after.iter_mut().zip(&*service.late).for_each(|(all, own)| *all *= own);
                waiting.truncate(waiting.partition_point(|&late| late > f64::from(NEGLIGIBLE)) + 1);
            }
        }
        // What is cut off counts as no reply in time.
        let floor = waiting[waiting.len() - 1];
        waiting.truncate(waiting.partition_point(|&late| late > floor * 1.001 + 1e-10) + 1);
        let mut outlook = Outlook { cost: 0.0, calls: 0.0, waiting, silent, offsets: Vec::new() };
        for (service, offset) in called() {
            outlook.calls += outlook.late(offset);
            outlook.cost += outlook.late(offset) * service.weight;
        }
        outlook.cost = (outlook.cost - self.saving * (1.0 - silent)).max(0.0);
        if self.given.is_some() || !self.one_price && !self.is_joint() {
            let schedule = self.schedule(&offsets);
            (outlook.calls, outlook.cost) = (
                self.all.calls(&self.all.starts(&schedule)),
                self.all.rough_cost(&schedule, self.losers),
            );
        }
        Outlook { offsets, ..outlook }
    }
}

/// The cell of each listed service's reply in each context, if any of them replays a joint trace.
/// As in the simulator, a repeated call takes another slice of the same user.
fn replies(
    model: &Model,
    workflow: &Workflow,
    step: usize,
    all: &Candidates,
    listed: &[usize],
    (tick, last): (Time, usize),
) -> Vec<Vec<u32>> {
    let activity = &model.activities[workflow.steps()[step]];
    let behaviour =
        |candidate: usize| model.services[activity.services[candidate]].behaviour_at(Time::ZERO);
    let Some((data, contexts)) = listed.iter().find_map(|&candidate| {
        let data = behaviour(candidate).0.recorded()?.data;
        Some((data, model.data[data].contexts.as_deref()?))
    }) else {
        return Vec::new();
    };
    let of = |&candidate: &usize| {
        let ((time, scale, _), mut stream) =
            (behaviour(candidate), Key::new(candidate as u64).named("contexts").stream());
        let repeated = activity.services[..candidate].contains(&activity.services[candidate]);
        let recorded = time.recorded().filter(|recorded| recorded.data == data);
        let law = &all.0[candidate].law;
        let (table, silent) = (
            if recorded.is_none() { law.table(tick, last + 1) } else { Vec::new() },
            law.late(Time::NEVER),
        );
        let cell = |context: usize| {
            let (chance, slices) = (stream.random::<f64>(), contexts.of_same_user(context));
            let Some(recorded) = recorded else {
                return if chance < silent {
                    Stage::NEVER
                } else {
                    table.partition_point(|&late| late > chance).max(1) as u32
                };
            };
            let shift =
                if repeated && slices.len() > 1 { stream.random_range(1..slices.len()) } else { 0 };
            let response: Response =
                recorded.responses[slices.start + (context - slices.start + shift) % slices.len()];
            let cell = response
                .time()
                .scaled(scale * activity.scale)
                .0
                .div_ceil(tick.0)
                .clamp(1, last as u64 + 1);
            if response.replies() && chance >= law.failure() { cell as u32 } else { Stage::NEVER }
        };
        (0..contexts.list().len()).map(cell).collect()
    };
    listed.iter().map(of).collect()
}
