//! What is on the calendar.

use super::call::Waiter;
use crate::engine::{Handle, Time};

pub(super) enum Event {
    /// A call's work ends.
    Completion(Handle),
    /// The call of a visit that makes only one reaches its pool.
    Entry(Handle),
    /// A token that has run ahead reaches a pool.
    Turn(Waiter),
    /// A visit's next calls are due.
    Launch(Handle),
    /// A visit stops waiting for one of its attempts.
    Timeout(Handle, u32),
    /// The timer that the instance in this slot had set for this time.
    Deadline(u32, Time),
    /// The timer that this station's job had set, with the low bits of its time.
    Job(u32, Handle, u32),
    /// This station's tick.
    Tick(u32),
    /// An instance of this workflow arrives.
    Arrival(u32),
    /// A bin of the census ends.
    Census,
}

/// An event as two whole words, because the processor stalls on a wide copy of narrow fields that
/// were just written.
#[derive(Clone, Copy)]
pub(super) struct Packed {
    subject: u64,
    /// The kind, and above it a number.
    code: u64,
}

impl Event {
    #[inline(always)]
    pub fn pack(self) -> Packed {
        let (subject, kind, number) = match self {
            Event::Completion(call) => (call.to_bits(), 0, 0),
            Event::Entry(call) => (call.to_bits(), 1, 0),
            Event::Launch(visit) => (visit.to_bits(), 2, 0),
            Event::Timeout(visit, attempt) => (visit.to_bits(), 3, attempt),
            Event::Deadline(slot, time) => (time.0, 4, slot),
            Event::Arrival(workflow) => (0, 5, workflow),
            Event::Tick(station) => (0, 6, station),
            Event::Turn(Waiter { instance, step }) => (instance.into(), 7, step),
            Event::Census => (0, 8, 0),
            Event::Job(station, job, bits) => (job.to_bits(), 9 + u64::from(station), bits),
        };
        Packed { subject, code: u64::from(number) << 32 | kind }
    }
}

impl Packed {
    #[inline(always)]
    pub fn unpack(self) -> Event {
        let (handle, number) = (Handle::from_bits(self.subject), (self.code >> 32) as u32);
        match self.code as u32 {
            0 => Event::Completion(handle),
            1 => Event::Entry(handle),
            2 => Event::Launch(handle),
            3 => Event::Timeout(handle, number),
            4 => Event::Deadline(number, Time(self.subject)),
            5 => Event::Arrival(number),
            6 => Event::Tick(number),
            7 => Event::Turn(Waiter { instance: self.subject as u32, step: number }),
            8 => Event::Census,
            kind => Event::Job(kind - 9, handle, number),
        }
    }
}
