//! Replays a log of measured calls: each call takes the record that its caller would have met.

use super::sampler::{Draw, another};
use crate::engine::{Key, Stream, Time, below};
use crate::model::{CallLog, Ending, LoggedCall, Model};
use std::ops::Range;

/// A call is drawn afresh if the nearest record is more than this many usual gaps away.
const REACH: u64 = 50;

/// Picks the call of a lead's log from which an instance sets out.
#[derive(Clone, Copy)]
pub struct Lead<'a> {
    service: usize,
    pub log: &'a CallLog,
    purpose: Key,
}

impl<'a> Lead<'a> {
    /// `None` unless `service` replays a log.
    pub fn new(model: &'a Model, service: usize) -> Option<Self> {
        let purpose = Key::default().named("lead").named(&model.services[service].name);
        Some(Lead { service, log: model.log_of(service)?, purpose })
    }

    #[inline(always)]
    fn pick(&self, instance: Key) -> usize {
        below(self.log.calls.len(), &mut instance.join(self.purpose).stream())
    }

    /// Which of so many `blocks` of time the instance sets out from.
    pub fn block(&self, instance: Key, blocks: usize) -> usize {
        let place = self.pick(instance);
        let rank = if self.log.by_caller { self.log.calls[place].rank as usize } else { place };
        rank * blocks / self.log.calls.len()
    }
}

/// Where the calls of a visit have got to in the logs of one lead.
#[derive(Clone, Copy)]
pub struct Trail {
    lead: usize,
    /// The service of the latest call, and the place of its record.
    service: usize,
    place: usize,
    pub call: LoggedCall,
    /// When the first call was made, in the log and in the run.
    began: (Time, Time),
}

/// One service's log at one step.
pub struct Player<'a> {
    service: usize,
    log: &'a CallLog,
    lead: Lead<'a>,
    /// The steps before this one that list the service, and all that do. No two take the same record.
    earlier_steps: u64,
    steps: u64,
}

impl<'a> Player<'a> {
    /// The player at `step`, which is one of the `listing_steps` of `service`. `None` unless that
    /// replays a log.
    pub fn new(
        model: &'a Model,
        service: usize,
        lead: usize,
        listing_steps: &[usize],
        step: usize,
    ) -> Option<Self> {
        Some(Player {
            service,
            log: model.log_of(service)?,
            lead: Lead::new(model, lead)?,
            earlier_steps: listing_steps.partition_point(|&other| other < step) as u64,
            steps: listing_steps.len() as u64,
        })
    }

    /// The record of a call that is made at `now`, after those of its visit that left `trail`.
    #[inline]
    pub fn play(&self, draw: Draw, now: Time, trail: Option<Trail>, stream: &mut Stream) -> Trail {
        let followed = trail.filter(|trail| trail.lead == self.lead.service);
        let place = match &followed {
            Some(trail) => self.repeat(trail, now, stream),
            // The visit has been in another log, and its first record here may be spent.
            None if trail.is_some() && draw.round >> Draw::REPEAT > 0 => self.any(stream),
            None => self.first(draw, now, stream),
        };
        let call = self.log.calls[place];
        let began = followed.map_or((call.start, now), |trail| trail.began);
        Trail { lead: self.lead.service, service: self.service, place, call, began }
    }

    fn any(&self, stream: &mut Stream) -> usize {
        below(self.log.calls.len(), stream)
    }

    /// The nearest record to `moment` `among` these, unless the log says nothing of that time.
    fn near(&self, among: Range<usize>, moment: Time) -> Option<usize> {
        let reach = self.log.clock()?.resolution * REACH;
        let place = self.log.nearest(among, moment)?;
        (self.log.calls[place].start.0.abs_diff(moment.0) <= reach.0).then_some(place)
    }

    /// The record of a visit's first call.
    #[inline]
    fn first(&self, draw: Draw, now: Time, stream: &mut Stream) -> usize {
        let (picked, clock) = (self.lead.pick(draw.key), self.log.clock());
        let earlier_visits = self.earlier_steps + draw.round * self.steps;
        let is_lead = self.service == self.lead.service;
        if is_lead && earlier_visits == 0 && (now == draw.arrival || clock.is_none()) {
            return picked;
        }
        let setting_out = &self.lead.log.calls[picked];
        let own = self.log.of_caller(setting_out.caller);
        if own.is_empty() {
            return self.any(stream);
        }
        let moment = setting_out.start + (now - draw.arrival);
        match self.near(own.clone(), moment) {
            Some(place) => own.start + (place - own.start + earlier_visits as usize) % own.len(),
            None => own.start + below(own.len(), stream),
        }
    }

    /// The record of a later call: of the same caller, and of those not yet passed the nearest in time.
    fn repeat(&self, trail: &Trail, now: Time, stream: &mut Stream) -> usize {
        let own = self.log.of_caller(trail.call.caller);
        if own.is_empty() {
            return self.any(stream);
        }
        let used = (trail.service == self.service).then_some(trail.place);
        if let Some(clock) = self.log.clock() {
            let is_passed = |call: &LoggedCall| call.start <= trail.call.start;
            let unused = used.map_or_else(
                || own.start + self.log.calls[own.clone()].partition_point(is_passed),
                // The next call follows an error so soon that the same record may be the nearest.
                |used| {
                    used + usize::from(
                        !(clock.errors_cluster && trail.call.ending == Ending::Error),
                    )
                },
            );
            let moment = trail.began.0 + (now - trail.began.1);
            if let Some(place) = self.near(unused..own.end, moment) {
                return place;
            }
        }
        another(own, used, stream)
    }
}
