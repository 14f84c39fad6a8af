//! A pool's servers and its waiting line.

use super::call::Call;
use super::program::NONE;
use crate::engine::{Slab, Time};
use crate::model;

/// A call's neighbours in a waiting line. The line runs through the calls themselves, so any of
/// them can leave it at once.
#[derive(Clone, Copy)]
pub(super) struct Links {
    ahead: u32,
    behind: u32,
}

impl Links {
    /// A call at a station is in no line here, and keeps the number of its job instead.
    pub fn of_job(job: u32) -> Links {
        Links { ahead: job, behind: NONE }
    }

    pub fn job(self) -> u32 {
        self.ahead
    }

    pub const NONE: Links = Links { ahead: NONE, behind: NONE };
}

/// What becomes of a call that reaches a pool.
pub(super) enum Entry {
    Starts,
    Waits,
    Rejected,
}

pub(super) struct Pool {
    idle: u32,
    /// Its servers and its waiting room together.
    capacity: u64,
    /// How many more calls can wait.
    room: u32,
    first: u32,
    last: u32,
    /// Whether a station stands in for it.
    pub managed: bool,
    /// By when all the calls that are here will have ended, even on one server.
    pub clear_by: Time,
    /// When a call last left.
    pub last_end: Time,
}

impl Pool {
    pub fn new((pool, &managed): (&model::Pool, &bool)) -> Pool {
        let room = pool.waiting_room.unwrap_or(u32::MAX);
        Pool {
            idle: pool.servers,
            capacity: u64::from(pool.servers) + u64::from(room),
            room,
            first: NONE,
            last: NONE,
            managed,
            clear_by: Time::ZERO,
            last_end: Time::ZERO,
        }
    }

    /// The calls that wait or are served.
    pub fn present(&self) -> u32 {
        (self.capacity - u64::from(self.idle) - u64::from(self.room)) as u32
    }

    /// Whether a call that enters now is sure to be let in.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        !self.managed && self.idle | self.room > 0
    }

    #[inline(always)]
    pub fn enter(&mut self, call: u32, calls: &mut Slab<Call>) -> Entry {
        if self.idle > 0 {
            self.idle -= 1;
            return Entry::Starts;
        }
        if self.room == 0 {
            return Entry::Rejected;
        }
        self.room -= 1;
        calls[call].links.ahead = self.last;
        match std::mem::replace(&mut self.last, call) {
            NONE => self.first = call,
            ahead => calls[ahead].links.behind = call,
        }
        Entry::Waits
    }

    /// Frees a server, and returns the call that takes it.
    #[inline(always)]
    pub fn release(&mut self, calls: &mut Slab<Call>) -> Option<u32> {
        let next = self.first;
        if next == NONE {
            self.idle += 1;
            return None;
        }
        self.withdraw(next, calls);
        Some(next)
    }

    /// Takes a waiting call out of the line.
    #[inline(always)]
    pub fn withdraw(&mut self, call: u32, calls: &mut Slab<Call>) {
        let Links { ahead, behind } = calls[call].links;
        self.room += 1;
        match ahead {
            NONE => self.first = behind,
            _ => calls[ahead].links.behind = behind,
        }
        match behind {
            NONE => self.last = ahead,
            _ => calls[behind].links.ahead = ahead,
        }
    }
}
