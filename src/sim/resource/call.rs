//! The record of a call.

use crate::engine::Time;
use crate::model::Ending;
use crate::sim::event::Token;
use crate::sim::instance::Phase;

/// Where a call is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallState {
    /// In its pool's line, and not yet begun.
    Waiting,
    /// It has had its first turn. Its pool may interrupt it.
    Working,
    /// No longer at its pool. The record stays until its visit ends.
    Left,
}

/// How a call ends, for its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallEnd {
    Reply,
    /// With nothing, so that only a time-out tells the caller.
    Silence,
    /// With an error that is worth another call.
    Error,
    /// With an error that no client repeats.
    Refusal,
    /// Its pool turned it away, on arrival or when its turn came.
    Rejected,
    /// It would have started after its visit's deadline, and was not made.
    Dropped,
    TimedOut,
}

impl From<Ending> for CallEnd {
    #[inline(always)]
    fn from(ending: Ending) -> CallEnd {
        match ending {
            Ending::Reply => CallEnd::Reply,
            Ending::Silence => CallEnd::Silence,
            Ending::Error => CallEnd::Error,
            Ending::Refusal => CallEnd::Refusal,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Call {
    pub state: CallState,
    /// How it will end if it does all its work. That is final once it is `Working`.
    pub end: CallEnd,
    pub work: Time,
    pub site: u32,
    /// Its site's `resource`.
    pub pool: u32,
    /// Its site's, to save looking that up.
    pub is_plain: bool,
    pub rank: u64,
    pub phase: Phase,
    /// Its visit's deadline on the clock.
    pub due: Time,
    /// When it reached its pool, and when it had its first turn, or `NEVER`.
    pub entered: Time,
    pub started: Time,
    pub ticket: Ticket,
    /// Its visit, or `NONE` once that has ended, and the visit's next call.
    pub visit: u32,
    pub next_of_visit: u32,
    /// Its visit's token. With this copy, the scope can be fetched side by side with the visit.
    pub token: Token,
    /// Whether its caller still waits for it, and whether only until a time-out.
    pub is_awaited: bool,
    pub has_timeout: bool,
}

/// A call's neighbours in a FIFO line.
#[derive(Clone, Copy, Default)]
pub struct Ticket {
    pub ahead: u32,
    pub behind: u32,
}

/// A pool's answer to a call that arrives.
pub enum Admission {
    Rejected,
    /// It will have done its work by this time, which is `NEVER` if the pool cannot tell.
    Accepted {
        ends_by: Time,
    },
}

/// The server time that a call has had when it leaves.
pub enum Usage {
    /// All the time since then.
    Since(Time),
    /// This much in all, in any number of pieces, and this much within the pool's period.
    Pieces { work: Time, in_period: Time },
}
