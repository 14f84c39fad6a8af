//! A pool that serves in order of arrival, and never interrupts a call.

use super::call::{Admission, Call, CallState, Ticket, Usage};
use super::world::World;
use crate::engine::{Handle, Time};
use crate::sim::event::{Class, Event, NONE};

/// Its line runs through the calls' own records, so that any of them can leave it at once.
pub struct Fifo {
    servers: u32,
    /// The most calls that can be here, waiting or served.
    capacity: u32,
    present: u32,
    /// The first in line, or `NONE`; and the last, if there is a first.
    first: u32,
    last: u32,
    /// By when all the calls that are here would have ended, even on one server, if that is kept.
    clear_by: Option<Time>,
    pub last_end: Time,
}

impl Fifo {
    /// A pool that `forecasts` tells a waiting call by when it will be done.
    pub fn new(servers: u32, capacity: u32, forecasts: bool) -> Fifo {
        Fifo {
            servers,
            capacity,
            present: 0,
            first: NONE,
            last: NONE,
            clear_by: forecasts.then_some(Time::ZERO),
            last_end: Time::ZERO,
        }
    }

    pub fn present(&self) -> u32 {
        self.present
    }

    #[inline(always)]
    pub fn request(&mut self, handle: Handle, world: &mut World, now: Time) -> Admission {
        if self.present == self.capacity {
            return Admission::Rejected;
        }
        let index = handle.index();
        let call = &mut world.calls[index];
        self.present += 1;
        if let Some(clear_by) = &mut self.clear_by {
            *clear_by = now.max(*clear_by) + call.work;
        }
        if self.present <= self.servers {
            return Admission::Accepted { ends_by: start(handle, world, now) };
        }
        call.ticket.ahead = self.last;
        call.ticket.behind = NONE;
        match self.first {
            NONE => self.first = index,
            _ => world.calls[self.last].ticket.behind = index,
        }
        self.last = index;
        Admission::Accepted { ends_by: self.clear_by.unwrap_or(Time::NEVER) }
    }

    #[inline(always)]
    pub fn release(&mut self, index: u32, call: &Call, world: &mut World, now: Time) -> Usage {
        self.present -= 1;
        self.last_end = now;
        if let Some(clear_by) = &mut self.clear_by {
            let work_left = call.work - (now - call.started);
            *clear_by = *clear_by - work_left;
        }
        if call.state == CallState::Waiting {
            self.withdraw(index, call, world);
            return Usage::Since(now);
        }
        let next = self.first;
        if next != NONE {
            // The first in line has nobody ahead, whatever its ticket says.
            self.first = world.calls[next].ticket.behind;
            start(world.calls.handle(next), world, now);
        }
        Usage::Since(call.started)
    }

    /// Takes a waiting call out of the line.
    fn withdraw(&mut self, index: u32, call: &Call, world: &mut World) {
        let Ticket { ahead, behind, .. } = call.ticket;
        if index == self.first {
            self.first = behind;
            return;
        }
        world.calls[ahead].ticket.behind = behind;
        match behind {
            NONE => self.last = ahead,
            _ => world.calls[behind].ticket.ahead = ahead,
        }
    }

    pub fn restart(&mut self) {
        self.clear_by = self.clear_by.and(Some(Time::ZERO));
        self.last_end = Time::ZERO;
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        self.present == 0 && self.first == NONE
    }
}

/// Returns when the call's work ends.
#[inline(always)]
fn start(call: Handle, world: &mut World, now: Time) -> Time {
    let rank = world.calls[call.index()].rank;
    let end = now + world.begin(call.index(), now);
    world.calendar.push(Class::Completion.at(end, rank), Event::Work(call));
    end
}
