//! Measured calls with what ties them together: when each began, who made it, and how it ended.

use super::{Model, Response, Workflow};
use crate::engine::Time;
use std::ops::Range;
use std::sync::Arc;

/// The blocks of time into which a log with a clock is cut, to see how its share scatters.
const BLOCKS: usize = 20;
/// The most blocks of a log that has only an order.
const MOST_BLOCKS: usize = 200;
/// The most records that are looked at to tell whether a log is dense enough.
const PROBES: usize = 2_000;

/// How a call ends, as its caller sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// With a reply.
    Reply,
    /// With nothing, so that only a time-out tells the caller.
    Silence,
    /// With an error that is worth another call, such as a 503.
    Error,
    /// With an error that no client repeats, such as a 404. It ends the visit.
    Refusal,
}

/// One measured call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoggedCall {
    /// When it began, on the clock of its file.
    pub start: Time,
    /// How long it took, and whether it replied.
    pub response: Response,
    /// How it ended.
    pub ending: Ending,
    /// Whether it waited in a backlog, behind which a repeat would wait too.
    pub in_backlog: bool,
    /// Who made it; 0 for all, unless the log is [`CallLog::by_caller`].
    pub caller: u32,
    /// Its place among all calls in order of time, from 0.
    pub rank: u32,
    /// Whether it is kept from planning.
    pub held_out: bool,
}

/// What a file says of when its calls were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chronology {
    /// Nothing, as in a histogram.
    Unknown,
    /// Only their order.
    Order,
    /// Their times.
    Clock(LogClock),
}

/// How the times of a log were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogClock {
    /// The shortest delay that they can speak for: the clock's tick, or the usual gap between records.
    pub resolution: Time,
    /// Whether the file's stamps were taken for the ends of calls.
    pub stamps_are_ends: bool,
    /// Whether the calls came from a closed loop, and now stand for arrivals that do not wait.
    pub opened: bool,
    /// Whether they miss something that ties calls together: failures without times, or callers who differ.
    pub is_partial: bool,
    /// Whether errors come in bursts, so that a call right after one may meet the same.
    pub errors_cluster: bool,
}

/// The measured calls to one service.
#[derive(Clone, Debug)]
pub struct CallLog {
    /// By caller, and then by start.
    pub calls: Vec<LoggedCall>,
    /// What is known of their times.
    pub chronology: Chronology,
    /// Whether callers differ, or kinds of call, so that a repeat stays with its own.
    pub by_caller: bool,
    /// The starts of the calls at each tenth of their order.
    deciles: [Time; 9],
}

impl CallLog {
    /// Takes at least one call, in the order of [`CallLog::calls`].
    pub fn new(calls: Vec<LoggedCall>, chronology: Chronology, by_caller: bool) -> CallLog {
        let mut deciles = [Time::ZERO; 9];
        for call in &calls {
            let tenth = call.rank as usize * 10 / calls.len();
            if let Some(decile) = deciles.get_mut(tenth) {
                *decile = call.start.max(*decile);
            }
        }
        CallLog { calls, chronology, by_caller, deciles }
    }

    /// The calls that are held out, or the others. There must be some.
    pub(super) fn half(&self, held_out: bool) -> CallLog {
        let mut calls: Vec<LoggedCall> = Vec::with_capacity(self.calls.len() / 2 + 1);
        calls.extend(self.calls.iter().filter(|call| call.held_out == held_out));
        if self.chronology != Chronology::Unknown && held_out {
            let earlier = (self.calls.len() - calls.len()) as u32;
            for call in &mut calls {
                call.rank -= earlier;
            }
        }
        CallLog::new(calls, self.chronology, self.by_caller)
    }

    /// How its times were read, if it has any.
    #[inline]
    pub fn clock(&self) -> Option<LogClock> {
        match self.chronology {
            Chronology::Clock(clock) => Some(clock),
            _ => None,
        }
    }

    /// Whether one call of a request says something about the next.
    pub fn ties_calls(&self) -> bool {
        self.clock().is_some() || self.by_caller
    }

    /// The places of the calls that `caller` made.
    pub fn of_caller(&self, caller: u32) -> Range<usize> {
        if !self.by_caller {
            return 0..self.calls.len();
        }
        let from = self.calls.partition_point(|call| call.caller < caller);
        from..from + self.calls[from..].partition_point(|call| call.caller == caller)
    }

    /// The place of the call `among` these of one caller that began nearest to `moment`.
    pub fn nearest(&self, among: Range<usize>, moment: Time) -> Option<usize> {
        let calls = &self.calls[among.clone()];
        // The call is mostly near the front, where a search that doubles its reach stays in the cache.
        let mut reach = 8;
        while calls.get(reach).is_some_and(|call| call.start < moment) {
            reach *= 4;
        }
        let next = calls[..reach.min(calls.len())].partition_point(|call| call.start < moment);
        let candidates = next.saturating_sub(1)..(next + 1).min(calls.len());
        let nearest = candidates.min_by_key(|&place| calls[place].start.0.abs_diff(moment.0))?;
        Some(among.start + nearest)
    }

    /// Whether the log shows what becomes of a call that follows a slow one after `delay`: most slow calls
    /// have another that began about then.
    pub fn resolves(&self, delay: Time) -> bool {
        if self.clock().is_none_or(|clock| clock.is_partial || clock.resolution > delay) {
            return false;
        }
        let slow: Vec<usize> = (0..self.calls.len())
            .filter(|&place| self.calls[place].response > Response::reply(delay))
            .collect();
        let is_followed = |place: usize| {
            let (own, moment) = (self.calls[place].caller, self.calls[place].start + delay);
            self.nearest(place + 1..self.of_caller(own).end, moment)
                .is_some_and(|next| self.calls[next].start.0.abs_diff(moment.0) <= delay.0 / 2)
        };
        let probes = slow.iter().step_by(slow.len() / PROBES + 1);
        let followed = probes.clone().filter(|&&place| is_followed(place)).count();
        5 * followed >= 3 * probes.len()
    }

    /// Into how many blocks its order is cut. Without a clock nothing says how long a burst lasts, so
    /// blocks grow in number and in length alike.
    pub fn blocks(&self) -> usize {
        let count = match self.chronology {
            Chronology::Unknown => return 0,
            Chronology::Order => (self.calls.len().isqrt() / 2 * 2).clamp(BLOCKS, MOST_BLOCKS),
            Chronology::Clock(_) => BLOCKS,
        };
        count.min(self.calls.len())
    }

    /// Whether both logs of one file were made side by side, so that a moment or a caller of one is also
    /// one of the other.
    fn runs_with(&self, other: &CallLog) -> bool {
        if self.by_caller != other.by_caller {
            return false;
        } else if self.clock().is_none() || other.clock().is_none() {
            return self.by_caller && self.clock() == other.clock();
        }
        let slack = (self.deciles[8] - self.deciles[0]).0 / 8;
        self.deciles.iter().zip(other.deciles).all(|(own, other)| own.0.abs_diff(other.0) <= slack)
    }
}

impl Model {
    /// The log that `service` replays, if any.
    pub fn log_of(&self, service: usize) -> Option<&Arc<CallLog>> {
        self.services[service].time.recorded()?.log.as_ref()
    }

    /// Whether a service of `workflow` replays a test that was a closed loop.
    pub fn has_closed_loop(&self, workflow: &Workflow) -> bool {
        let logs = self.services_of(workflow).filter_map(|own| own.time.recorded()?.log.as_ref());
        logs.filter_map(|log| log.clock()).any(|clock| clock.opened)
    }

    /// Each service of `workflow` that replays a log, with its *lead*. An instance picks one call of each
    /// lead, and the services that ran beside the lead follow that call's moment and caller.
    pub fn leads(&self, workflow: &Workflow) -> indexmap::IndexMap<usize, usize> {
        let data = |service: usize| self.services[service].time.recorded().map(|own| own.data);
        let listed = workflow.steps().iter().flat_map(|&step| &self.activities[step].services);
        let mut leading: Vec<(usize, &CallLog)> = Vec::new();
        let mut leads = indexmap::IndexMap::new();
        for &service in listed {
            let Some(log) = self.log_of(service).filter(|_| !leads.contains_key(&service)) else {
                continue;
            };
            let beside = |&&(lead, own): &&(usize, &CallLog)| {
                data(lead) == data(service) && own.runs_with(log)
            };
            let lead = leading.iter().find(beside).map_or(service, |&(lead, _)| lead);
            if lead == service {
                leading.push((service, log));
            }
            leads.insert(service, lead);
        }
        leads
    }

    /// The leads of `workflow` that have an order in time, with their logs.
    pub fn ordered_leads(&self, workflow: &Workflow) -> Vec<(usize, &CallLog)> {
        let leads = self.leads(workflow).into_iter().filter(|(service, lead)| service == lead);
        leads
            .filter_map(|(lead, _)| Some((lead, &**self.log_of(lead)?)))
            .filter(|(_, log)| log.blocks() > 0)
            .collect()
    }
}
