//! One service at one step, and how its calls go.

use super::player::{Player, Trail};
use super::program::NONE;
use super::sampler::{Draw, Sampler};
use crate::engine::{Chance, Key, Time};
use crate::model::{Activity, Ending, Flow, Model, Pace, Response, Workflow};
use std::collections::HashMap;

/// How a service behaves from some instant on.
struct Behaviour<'a> {
    from: Time,
    sampler: Sampler<'a>,
    /// Whether the service's own time is in force, and not that of a change.
    is_usual: bool,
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
    odd: Box<Odd<'a>>,
    pub pool: u32,
    pub service: u32,
    /// Its place among the program's lines, and whether that line is unstable.
    pub line: u32,
    pub unstable: bool,
    pub job: SiteJob,
    pub cold: Option<Box<Cold<'a>>>,
}

/// What most services lack.
struct Odd<'a> {
    player: Option<Player<'a>>,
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
        (repeated, player): (bool, Option<Player<'a>>),
        (visit, purpose): (Key, Key),
    ) -> Self {
        let service = &model.services[index];
        let behaviour = |from: Time| {
            let (time, scale, failure) = service.behaviour_at(from);
            let is_usual = std::ptr::eq(time, &service.time);
            Behaviour {
                from,
                is_usual,
                sampler: match workflow
                    .durations
                    .as_ref()
                    .filter(|own| service.own_time && !own.is_empty() && is_usual)
                {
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
            player,
            persistence: Chance::new(activity.persistence.unwrap_or(0.0)),
            error: (Chance::new(service.error), service.error_time),
            slowdowns: model.slowdowns(index),
            stalls: model.stalls(index),
        });
        let plain = later.is_empty()
            && odd.player.is_none()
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

    /// How the only call of a visit goes, which is made at `now`.
    #[inline(always)]
    pub fn respond(&self, draw: Draw, now: Time) -> Response {
        self.respond_after(draw, now, &mut None).0
    }

    /// How a call that is made at `now` goes, after those of its visit that left `trail`.
    #[inline(always)]
    pub fn respond_after(
        &self,
        draw: Draw,
        now: Time,
        trail: &mut Option<Trail>,
    ) -> (Response, Ending) {
        if self.plain {
            let response = self.first.sampler.sample(draw, &mut draw.stream(self.purpose));
            return (response, if response.replies() { Ending::Reply } else { Ending::Silence });
        }
        // Passing its parts lets the draw stay in registers on the plain path.
        self.respond_in_full(draw.key, draw.number, draw.round, draw.arrival, now, trail)
    }

    /// Whether its calls leave a trail.
    pub fn replays_a_log(&self) -> bool {
        self.odd.player.is_some()
    }

    /// Failure is drawn after the time, so that it leaves the time as it was.
    #[inline(never)]
    fn respond_in_full(
        &self,
        key: Key,
        number: u64,
        round: u64,
        arrival: Time,
        now: Time,
        trail: &mut Option<Trail>,
    ) -> (Response, Ending) {
        let draw = Draw { key, number, round, arrival };
        let behaviour = self.later[..self.later.partition_point(|later| later.from <= now)]
            .last()
            .unwrap_or(&self.first);
        let of_visit = Draw { round: round & ((1 << Draw::REPEAT) - 1), ..draw };
        let persists = self.odd.persistence != Chance::NONE
            && self.odd.persistence.happens(&mut of_visit.stream(self.visit.with(0)));
        let mut stream =
            if persists { of_visit.stream(self.visit) } else { draw.stream(self.purpose) };
        let (mut time, mut ending) = match self.odd.player.as_ref().filter(|_| behaviour.is_usual) {
            Some(player) => {
                let played = match *trail {
                    Some(first) if persists || first.call.in_backlog => first,
                    before => player.play(draw, now, before, &mut stream),
                };
                *trail = Some(played);
                (played.call.response.time(), played.call.ending)
            }
            None => {
                let response = behaviour.sampler.sample(draw, &mut stream);
                (response.time(), if response.replies() { Ending::Reply } else { Ending::Silence })
            }
        };
        time = time.scaled(behaviour.scale * self.odd.slowdowns.at(now));
        if ending == Ending::Reply && behaviour.failure.happens(&mut stream) {
            ending = Ending::Silence;
        }
        let (chance, work) = self.odd.error;
        if chance != Chance::NONE && chance.happens(&mut draw.stream(self.purpose.with(1))) {
            time = work.unwrap_or(time);
            ending = ending.max(Ending::Error);
        }
        if self.pool == NONE {
            time = self.stalled(now, time);
        }
        let replies = ending == Ending::Reply;
        (if replies { Response::reply(time) } else { Response::silence(time) }, ending)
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
