//! What is on the calendar.

use crate::engine::Handle;

/// Two whole words, because the processor stalls on a wide copy of narrow fields just written.
#[derive(Clone, Copy)]
pub(super) struct Packed {
    /// The call that completes, or the visit that launches or times out.
    subject: Handle,
    /// The kind, and above it the attempt that times out or the workflow that has an arrival.
    code: u64,
}

pub(super) enum Event {
    /// A call's work ends.
    Completion(Handle),
    /// The call of a visit that makes only one reaches its pool.
    Entry(Handle),
    /// A visit's next calls are due.
    Launch(Handle),
    /// A visit stops waiting for one of its attempts.
    Timeout(Handle, u32),
    /// An instance of this workflow arrives.
    Arrival(u32),
}

impl Event {
    #[inline(always)]
    pub fn pack(self) -> Packed {
        let (subject, kind, number) = match self {
            Event::Completion(call) => (call, 0, 0),
            Event::Launch(visit) => (visit, 1, 0),
            Event::Timeout(visit, attempt) => (visit, 2, attempt),
            Event::Entry(call) => (call, 3, 0),
            Event::Arrival(workflow) => (Handle::default(), 4, workflow),
        };
        Packed { subject, code: u64::from(number) << 32 | kind }
    }
}

impl Packed {
    #[inline(always)]
    pub fn unpack(self) -> Event {
        let number = (self.code >> 32) as u32;
        match self.code as u32 {
            0 => Event::Completion(self.subject),
            1 => Event::Launch(self.subject),
            2 => Event::Timeout(self.subject, number),
            3 => Event::Entry(self.subject),
            _ => Event::Arrival(number),
        }
    }
}
