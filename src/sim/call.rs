//! The records of visits and calls that are on the calendar.

use super::counters::Phase;
use super::instance::Outcome;
use super::player::Trail;
use super::pool::Links;
use super::program::{NONE, Program};
use super::sampler::Draw;
use crate::engine::{Handle, Time};
use crate::model::{Ending, Response};
use crate::policy::Schedule;

/// What a call has for the time of its start, while a station has it and before it reaches its pool.
pub(super) const AT_STATION: Time = Time(u64::MAX - 2);
pub(super) const UNSENT: Time = Time(u64::MAX - 1);

/// When a visit got its reply; or when it lost all hope of one, and how.
pub(super) type Reply = Result<Time, (Time, Outcome)>;

/// What every visit begins with.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    pub start: Time,
    /// Its deadline on the clock.
    pub due: Time,
    /// The site of the activity's first service.
    pub site: u32,
    pub draw: Draw,
    pub phase: Phase,
}

/// The token that waits for a visit.
#[derive(Clone, Copy)]
pub(super) struct Waiter {
    pub instance: u32,
    pub step: u32,
}

impl Waiter {
    pub const NONE: Waiter = Waiter { instance: NONE, step: NONE };
}

/// A visit that has ended.
pub(super) struct Closed {
    pub waiter: Waiter,
    pub start: Time,
    pub due: Time,
    pub reply: Reply,
    /// The site whose call ended it, or `NONE`.
    pub site: u32,
}

pub(super) struct Visit<'a> {
    pub opening: Opening,
    pub waiter: Waiter,
    pub rank: u64,
    pub schedule: &'a Schedule,
    /// Whether a client's rules decide its calls.
    pub ruled: bool,
    pub launched: u32,
    /// The calls that could still bring a reply.
    pub hopes: u32,
    /// Whether any call got past a waiting room.
    pub admitted: bool,
    pub trail: Option<Trail>,
}

pub(super) struct Call {
    /// Its visit. A visit of one plain call has no record of its own, and names its token here.
    pub visit: Handle,
    pub waiter: Waiter,
    pub site: u32,
    pub pool: u32,
    pub rank: u64,
    pub response: Response,
    pub entered: Time,
    /// `NEVER` while it waits, and `UNSENT` before that.
    pub started: Time,
    /// The last instant at which its reply counts.
    pub limit: Time,
    pub due: Time,
    pub phase: Phase,
    /// What its caller is told when it ends without a reply.
    pub ending: Ending,
    pub links: Links,
}

impl Call {
    #[inline(always)]
    pub fn new(
        program: &Program,
        opening: &Opening,
        candidate: u32,
        rank: u64,
        entered: Time,
        trail: &mut Option<Trail>,
    ) -> Call {
        let site = &program.sites[(opening.site + candidate) as usize];
        let (response, ending) = site.respond_after(opening.draw, entered, trail);
        Call {
            visit: Handle::default(),
            waiter: Waiter::NONE,
            site: opening.site + candidate,
            pool: site.pool,
            rank,
            response,
            entered,
            started: UNSENT,
            limit: Time::NEVER,
            due: opening.due,
            phase: opening.phase,
            ending,
            links: Links::NONE,
        }
    }
}

/// A visit that has begun.
#[derive(Clone, Copy)]
pub(super) enum Open {
    /// One of a single plain call, known by that call.
    Single(Handle),
    Visit(Handle),
}
