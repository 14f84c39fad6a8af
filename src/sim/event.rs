//! What is on the calendar, and in which order at one instant.

use crate::engine::{Handle, Time, When};

/// No index: the end of a list, or of a flow.
pub const NONE: u32 = u32::MAX;

/// One branch of a scope, at a step. It is one word, so that an [`Event`] is two.
#[derive(Clone, Copy)]
pub struct Token(u64);

impl Token {
    #[inline(always)]
    pub fn new(scope: u32, step: u32) -> Token {
        Token(u64::from(step) << 32 | u64::from(scope))
    }

    #[inline(always)]
    pub fn scope(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn step(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// An event is never taken off the calendar. Whoever handles it checks that it still stands.
///
/// It is two whole words, because the processor stalls on a wide copy of narrow fields that were just
/// written.
#[derive(Clone, Copy)]
pub enum Event {
    /// This visit's next calls are due.
    Launch(Handle),
    /// The timer that a pool has set for this call: for the end of its work, or of its quantum.
    Work(Handle),
    /// This call's caller stops waiting for it.
    Timeout(Handle),
    /// This scope's timer for the deadlines of its visits.
    Deadline(Handle),
    /// A token that has run ahead reaches a pool.
    Turn(Token),
    /// This pool's scheduler ticks.
    Tick(usize),
    /// An instance of this workflow arrives.
    Arrival(usize),
    /// A bin of the census ends.
    Census,
}

/// The classes of event, in the order in which they are handled at one instant.
#[derive(Clone, Copy)]
pub enum Class {
    Completion,
    Deadline,
    Timeout,
    /// A call's start, hedges and retries included, or an instance's.
    Arrival,
    /// A scheduler's tick, or the end of a quantum.
    Tick,
}

impl Class {
    /// The bits that are left for ranks within a class.
    pub const RANK_BITS: u32 = 61;

    /// The place in the calendar of this class's event for the subject with `rank`.
    #[inline(always)]
    pub fn at(self, time: Time, rank: u64) -> When {
        When::new(time, (self as u64) << Class::RANK_BITS | rank)
    }
}
