//! The backlog of each line over time, and the ballast with which a pilot starts overfull.

use super::call::{Call, Opening, UNSENT};
use super::calls::Calls;
use super::counters::Phase;
use super::event::Event;
use super::program::NONE;
use super::rank::Class;
use super::sampler::Draw;
use super::tally::Backlog;
use crate::engine::{Handle, Key, Time};

/// The bins so far.
#[derive(Default)]
pub(super) struct Bins {
    pub backlog: Vec<Backlog>,
    /// By line, the nanoseconds for which its calls had been present at the end of the last bin.
    presence: Vec<u128>,
    last: Time,
}

impl Calls<'_> {
    /// Brings in the ballast, and asks for the first bin.
    pub fn set_up(&mut self, key: Key) {
        let program = self.program;
        let key = key.named("ballast");
        for &(place, count) in &program.setup.ballast {
            let step = &program.steps[program.workflows[place.workflow].steps.start + place.step];
            let key = key.with(place.workflow as u64);
            for number in 0..u64::from(count) {
                let draw = Draw::new(key.instance(number), number);
                let opening = Opening {
                    start: Time::ZERO,
                    due: step.deadline,
                    site: step.site,
                    draw,
                    phase: Phase::Neither,
                };
                let call =
                    Call::new(program, &opening, place.candidate as u32, 0, Time::ZERO, &mut None);
                let call = self.calls.insert(Call { visit: Handle::NONE, ..call });
                self.stations.note_draw(call, draw);
                if self.enter(call.index(), Time::ZERO).is_none() {
                    self.calls.remove(call.index());
                }
            }
        }
        if let Some(census) = program.setup.census {
            let empty = |&line| Backlog { line, calls: Vec::new() };
            self.bins.backlog = program.lines.iter().map(empty).collect();
            self.bins.presence = vec![0; program.lines.len()];
            self.calendar.push(Class::Tick.at(census.bin, 0), Event::Census.pack());
        }
    }

    /// Ends a bin, and asks for the next.
    #[cold]
    pub fn take_census(&mut self, now: Time) {
        let program = self.program;
        let mut presence = vec![0; program.lines.len()];
        for (index, site) in program.sites.iter().enumerate().filter(|(_, site)| site.line != NONE)
        {
            presence[site.line as usize] += self.counters.presence(index);
        }
        for call in self.calls.live() {
            let Call { site, entered, started, .. } = self.calls[call];
            let line = program.sites[site as usize].line;
            if line != NONE && started != UNSENT {
                presence[line as usize] += u128::from((now - entered).0);
            }
        }
        let length = (now - self.bins.last).0 as f64;
        for (line, backlog) in self.bins.backlog.iter_mut().enumerate() {
            backlog.calls.push((presence[line] - self.bins.presence[line]) as f64 / length);
        }
        (self.bins.presence, self.bins.last) = (presence, now);
        let census = program.setup.census.expect("a census was asked for");
        if now < census.bin * census.bins.into() {
            self.calendar.push(Class::Tick.at(now + census.bin, 0), Event::Census.pack());
        }
    }
}
