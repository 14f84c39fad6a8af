//! How the calls to one service from one step go: how much work each is, and how it ends.

use super::player::{Player, Trail};
use super::sampler::{Draw, Sampler};
use crate::engine::{Chance, Key, Time};
use crate::model::{Activity, Ending, Model, Pace, Response, Service, Workflow};

/// How a service behaves from some instant on.
struct Behaviour<'a> {
    from: Time,
    sampler: Sampler<'a>,
    /// Whether the service's own time is in force, and not that of a change.
    is_usual: bool,
    scale: f64,
    failure: Chance,
}

/// What most services lack.
struct Extras<'a> {
    changes: Vec<Behaviour<'a>>,
    player: Option<Player<'a>>,
    persistence: Chance,
    error: Chance,
    /// The work of a call that ends in an error, in place of its own.
    error_time: Option<Time>,
    slowdowns: Pace,
    /// The times of a new sandbox: to start, and to do the work.
    cold_start: Option<Sampler<'a>>,
    cold_time: Option<Sampler<'a>>,
    cold_purpose: Key,
    /// The key of what all calls of a visit share.
    visit: Key,
}

/// The place from which a service is called.
pub struct Caller<'a> {
    pub workflow: &'a Workflow,
    pub activity: &'a Activity,
    /// The key of what all calls of a visit share, and that of this service's calls.
    pub visit: Key,
    pub purpose: Key,
    /// Whether another place takes the service's record in the instance's context.
    pub repeated: bool,
    pub player: Option<Player<'a>>,
}

pub struct Responder<'a> {
    first: Behaviour<'a>,
    /// Whether a draw from the first sampler is all there is to a call.
    is_plain: bool,
    purpose: Key,
    extras: Box<Extras<'a>>,
}

/// A call in a new sandbox.
pub struct ColdCall {
    pub start: Time,
    /// Its work after that, unless it is the same as in a warm one.
    pub work: Option<Time>,
}

impl<'a> Behaviour<'a> {
    fn new(model: &'a Model, service: &'a Service, caller: &Caller<'a>, from: Time) -> Self {
        let (time, scale, no_reply) = service.behaviour_at(from);
        let is_usual = std::ptr::eq(time, &service.time);
        let sampler = match &caller.workflow.durations {
            Some(own) if service.own_time && is_usual && !own.is_empty() => Sampler::Cycle(own),
            _ => Sampler::new(time, &model.data, caller.repeated),
        };
        // Errors are drawn apart, so they are taken out of the chance of no reply.
        let failure = (no_reply - service.error) / (1.0 - service.error).max(1e-300);
        Behaviour {
            from,
            sampler,
            is_usual,
            scale: scale * caller.activity.scale,
            failure: Chance::new(failure.clamp(0.0, 1.0)),
        }
    }
}

impl<'a> Responder<'a> {
    pub fn new(model: &'a Model, service_index: usize, caller: Caller<'a>) -> Self {
        let service = &model.services[service_index];
        let behaviour = |from| Behaviour::new(model, service, &caller, from);
        let first = behaviour(Time::ZERO);
        let sandbox = service.sandbox.as_ref();
        let sampler = |time| Sampler::new(time, &[], false);
        let extras = Extras {
            changes: service.changes.iter().map(|change| behaviour(change.at)).collect(),
            player: caller.player,
            persistence: Chance::new(caller.activity.persistence.unwrap_or(0.0)),
            error: Chance::new(service.error),
            error_time: service.error_time,
            slowdowns: model.slowdowns(service_index),
            cold_start: sandbox.map(|sandbox| sampler(&sandbox.start)),
            cold_time: sandbox.and_then(|sandbox| sandbox.cold_time.as_ref()).map(sampler),
            cold_purpose: caller.purpose.named("sandbox"),
            visit: caller.visit,
        };
        let is_plain = extras.changes.is_empty()
            && extras.player.is_none()
            && first.scale == 1.0
            && [first.failure, extras.persistence, extras.error] == [Chance::NONE; 3]
            && extras.slowdowns.is_even();
        Responder { first, is_plain, purpose: caller.purpose, extras: Box::new(extras) }
    }

    /// Whether its calls leave a trail.
    pub fn replays_a_log(&self) -> bool {
        self.extras.player.is_some()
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
        if self.is_plain {
            let response = self.first.sampler.sample(draw, &mut draw.stream(self.purpose));
            return (response, ending_of(response));
        }
        // Passing its parts lets the draw stay in registers on the plain path.
        self.respond_in_full(draw.key, draw.number, draw.round, draw.arrival, now, trail)
    }

    fn behaviour_at(&self, now: Time) -> &Behaviour<'a> {
        let changes = &self.extras.changes;
        let made = changes.partition_point(|change| change.from <= now);
        changes[..made].last().unwrap_or(&self.first)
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
        let extras = &self.extras;
        let behaviour = self.behaviour_at(now);
        let of_visit = draw.without_repeats();
        let persists = extras.persistence != Chance::NONE
            && extras.persistence.happens(&mut of_visit.stream(extras.visit.with(0)));
        let mut stream =
            if persists { of_visit.stream(extras.visit) } else { draw.stream(self.purpose) };
        let (mut time, mut ending) = match &extras.player {
            Some(player) if behaviour.is_usual => {
                let played = match *trail {
                    Some(first) if persists || first.call.in_backlog => first,
                    before => player.play(draw, now, before, &mut stream),
                };
                *trail = Some(played);
                (played.call.response.time(), played.call.ending)
            }
            _ => {
                let response = behaviour.sampler.sample(draw, &mut stream);
                (response.time(), ending_of(response))
            }
        };
        time = time.scaled(behaviour.scale * extras.slowdowns.at(now));
        if ending == Ending::Reply && behaviour.failure.happens(&mut stream) {
            ending = Ending::Silence;
        }
        if extras.error != Chance::NONE
            && extras.error.happens(&mut draw.stream(self.purpose.with(1)))
        {
            time = extras.error_time.unwrap_or(time);
            ending = ending.max(Ending::Error);
        }
        match ending {
            Ending::Reply => (Response::reply(time), ending),
            _ => (Response::silence(time), ending),
        }
    }

    /// How the call that was `made` at this time goes in a new sandbox. Its work is scaled as it would
    /// be in a warm one.
    pub fn respond_cold(&self, draw: Draw, made: Time) -> ColdCall {
        let extras = &self.extras;
        let stream = &mut draw.stream(extras.cold_purpose);
        let mut sample = |sampler: &Sampler| sampler.sample(draw, stream).time();
        let start = extras.cold_start.as_ref().map_or(Time::ZERO, &mut sample);
        let scale = self.behaviour_at(made).scale * extras.slowdowns.at(made);
        let work = extras.cold_time.as_ref().map(|time| sample(time).scaled(scale));
        ColdCall { start, work }
    }
}

#[inline(always)]
fn ending_of(response: Response) -> Ending {
    if response.replies() { Ending::Reply } else { Ending::Silence }
}
