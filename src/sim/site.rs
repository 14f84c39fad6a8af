//! One service at one step, and how its calls go.

use super::program::NONE;
use super::sampler::{Draw, Sampler};
use crate::engine::{Chance, Key, Time};
use crate::model::{Activity, Flow, Model, Pace, Response, Workflow};
use std::collections::HashMap;

/// How a service behaves from some instant on.
struct Behaviour<'a> {
    from: Time,
    sampler: Sampler<'a>,
    scale: f64,
    failure: Chance,
}

pub(super) struct Site<'a> {
    first: Behaviour<'a>,
    later: Vec<Behaviour<'a>>,
    /// Whether a draw from the first sampler is all there is to a call.
    plain: bool,
    purpose: Key,
    /// The key of what all calls of a visit share.
    pub visit: Key,
    odd: Box<Odd>,
    pub pool: u32,
    pub service: u32,
    /// Its place among the program's lines, and whether that line is unstable.
    pub line: u32,
    pub unstable: bool,
    pub job: SiteJob,
    pub cold: Option<Box<Cold<'a>>>,
}

/// What most services lack.
struct Odd {
    persistence: Chance,
    /// The chance of an error, and its work.
    error: (Chance, Option<Time>),
    slowdowns: Pace,
    stalls: Pace,
}

/// What a pool's policy may know of the site's calls.
#[derive(Clone, Copy)]
pub(super) struct SiteJob {
    /// The workflow's deadline, unless each visit has one of its own.
    pub allowed: Option<Time>,
    pub estimate: Time,
    pub priority: i64,
    pub overhead: Time,
}

/// A call in a new sandbox.
pub(super) struct Cold<'a> {
    start: Sampler<'a>,
    time: Option<Sampler<'a>>,
    purpose: Key,
}

impl Cold<'_> {
    /// The time to start, and that with the call's work, which would be `warm` in an old sandbox.
    pub fn draw(&self, draw: Draw, warm: Time) -> (Time, Time) {
        let stream = &mut draw.stream(self.purpose);
        let start = self.start.sample(draw, stream).time();
        (start, start + self.time.as_ref().map_or(warm, |time| time.sample(draw, stream).time()))
    }
}

impl<'a> Site<'a> {
    pub fn new(
        model: &'a Model,
        activity: &Activity,
        index: usize,
        (workflow, escalates): (&'a Workflow, bool),
        repeated: bool,
        (visit, purpose): (Key, Key),
    ) -> Self {
        let service = &model.services[index];
        let behaviour = |from: Time| {
            let (time, scale, failure) = service.behaviour_at(from);
            Behaviour {
                from,
                sampler: match workflow.durations.as_ref().filter(|own| {
                    service.own_time && !own.is_empty() && std::ptr::eq(time, &service.time)
                }) {
                    Some(own) => Sampler::Cycle(own),
                    None => Sampler::new(time, &model.data, repeated),
                },
                scale: scale * activity.scale,
                // Errors are drawn apart.
                failure: Chance::new(if service.error > 0.0 {
                    ((failure - service.error) / (1.0 - service.error).max(1e-300)).clamp(0.0, 1.0)
                } else {
                    failure
                }),
            }
        };
        let (first, later): (_, Vec<_>) = (
            behaviour(Time::ZERO),
            service.changes.iter().map(|change| behaviour(change.at)).collect(),
        );
        let odd = Box::new(Odd {
            persistence: Chance::new(activity.persistence),
            error: (Chance::new(service.error), service.error_time),
            slowdowns: model.slowdowns(index),
            stalls: model.stalls(index),
        });
        let plain = later.is_empty()
            && first.scale == 1.0
            && [first.failure, odd.persistence, odd.error.0] == [Chance::NONE; 3]
            && odd.slowdowns.is_even()
            && odd.stalls.is_even();
        let sampler = |time| Sampler::new(time, &[], false);
        let cold = service.sandbox.as_ref().map(|sandbox| {
            Box::new(Cold {
                start: sampler(&sandbox.start),
                time: sandbox.cold_time.as_ref().map(sampler),
                purpose: purpose.named("sandbox"),
            })
        });
        // The mean of a trace takes a while, and only a pool asks for it.
        let estimate = service
            .estimate
            .or(service.pool.map(|_| Time::from_secs(service.time.mean())))
            .unwrap_or_default();
        let allowed = (!escalates).then(|| workflow.deadline.unwrap_or(Time::NEVER));
        let job = SiteJob {
            allowed,
            estimate: estimate.scaled(activity.scale),
            priority: workflow.priority,
            overhead: workflow.answer_time,
        };
        Site {
            first,
            later,
            plain,
            purpose,
            visit,
            odd,
            pool: service.pool.map_or(NONE, |pool| pool as u32),
            service: index as u32,
            line: NONE,
            unstable: false,
            job,
            cold,
        }
    }

    /// How a call that is made at `now` goes.
    #[inline(always)]
    pub fn respond(&self, draw: Draw, now: Time) -> Response {
        match self.plain {
            true => self.first.sampler.sample(draw, &mut draw.stream(self.purpose)),
            false => self.respond_in_full(draw.key, draw.number, draw.round, now),
        }
    }

    /// Failure is drawn after the time, so that it leaves the time as it was.
    #[inline(never)]
    fn respond_in_full(&self, key: Key, number: u64, round: u64, now: Time) -> Response {
        let draw = Draw { key, number, round };
        let behaviour = self.later[..self.later.partition_point(|later| later.from <= now)]
            .last()
            .unwrap_or(&self.first);
        let (own, mut stream) =
            (Draw { round: round & ((1 << Draw::REPEAT) - 1), ..draw }, draw.stream(self.purpose));
        if self.odd.persistence != Chance::NONE
            && self.odd.persistence.happens(&mut own.stream(self.visit.with(0)))
        {
            stream = own.stream(self.visit);
        }
        let response = behaviour.sampler.sample(draw, &mut stream);
        let (mut time, errs) =
            (response.time().scaled(behaviour.scale * self.odd.slowdowns.at(now)), self.errs(draw));
        time = self.odd.error.1.filter(|_| errs).unwrap_or(time);
        time = if self.pool == NONE { self.stalled(now, time) } else { time };
        if response.replies() && !behaviour.failure.happens(&mut stream) && !errs {
            Response::reply(time)
        } else {
            Response::silence(time)
        }
    }

    /// Whether the call ends in an error.
    pub fn errs(&self, draw: Draw) -> bool {
        self.odd.error.0 != Chance::NONE
            && self.odd.error.0.happens(&mut draw.stream(self.purpose.with(1)))
    }

    /// The stretches of time in which its calls make no progress.
    pub fn stalls(&self) -> &Pace {
        &self.odd.stalls
    }

    /// How long `work` that begins at `now` holds its server.
    #[inline(always)]
    pub fn stalled(&self, now: Time, work: Time) -> Time {
        if self.plain { work } else { self.odd.stalls.stretch(now, work) }
    }
}

/// For each step and listed service, whether another place in the flow has the first claim to that
/// service's record in the instance's context. Draws must not depend on the policy, so the claim
/// goes to the place likeliest to be called: the earliest in its list, then in the flow. Places in
/// different branches of an `xor` do not compete.
pub(super) fn repeated_calls(model: &Model, workflow: &Workflow) -> Vec<Vec<bool>> {
    /// The branch taken at each enclosing `xor`, which is known by the number of its first step.
    type Branches = Vec<(usize, usize)>;
    fn walk(flow: &Flow, path: &mut Branches, paths: &mut Vec<Branches>) {
        let first = paths.len();
        match flow {
            Flow::Step(_) => paths.push(path.clone()),
            Flow::Xor(branches) => {
                for (branch, (_, flow)) in branches.iter().enumerate() {
                    path.push((first, branch));
                    walk(flow, path, paths);
                    path.pop();
                }
            }
            _ => flow.parts().iter().for_each(|part| walk(part, path, paths)),
        }
    }
    let mut paths = Vec::new();
    walk(workflow.flow(), &mut Vec::new(), &mut paths);
    let exclusive = |a: usize, b: usize| {
        paths[a].iter().zip(&paths[b]).find(|(a, b)| a != b).is_some_and(|(a, b)| a.0 == b.0)
    };

    let (mut repeated, mut places) = (Vec::new(), Vec::new());
    for (step, &activity) in workflow.steps().iter().enumerate() {
        let services = &model.activities[activity].services;
        repeated.push(vec![false; services.len()]);
        let traced = services
            .iter()
            .enumerate()
            .filter(|&(_, &s)| model.services[s].time.recorded().is_some());
        places.extend(traced.map(|(position, &service)| (position, step, service)));
    }
    places.sort_unstable();
    let mut claims: HashMap<usize, Vec<usize>> = HashMap::new();
    for (position, step, service) in places {
        let claims = claims.entry(service).or_default();
        match claims.iter().all(|&other| exclusive(step, other)) {
            true => claims.push(step),
            false => repeated[step][position] = true,
        }
    }
    repeated
}
