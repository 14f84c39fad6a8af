//! The future-event list.

use super::Time;
use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// An event's place in the order: its time, then a rank that the model gives it. When the event
/// was scheduled plays no part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct When(u128);

impl When {
    /// After every event.
    pub const LAST: When = When(u128::MAX);

    /// At `time`; the lower rank goes first at one instant.
    #[inline]
    pub fn new(time: Time, rank: u64) -> When {
        When(u128::from(time.0) << 64 | u128::from(rank))
    }

    /// The instant.
    #[inline]
    pub fn time(self) -> Time {
        Time((self.0 >> 64) as u64)
    }
}

#[derive(Clone, Copy)]
struct Entry<E>(When, E);

impl<E> Ord for Entry<E> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

impl<E> PartialOrd for Entry<E> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    // One wide comparison, without the branches of a three-way one.
    #[inline]
    fn le(&self, other: &Self) -> bool {
        other.0 <= self.0
    }
}

impl<E> PartialEq for Entry<E> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<E> Eq for Entry<E> {}

/// The size up to which insertion into a sorted list beats a heap.
const NEAR: usize = 128;

/// Pending events, earliest first.
///
/// Events are never cancelled in place. The owner ignores those that have gone stale, and calls
/// [`Calendar::sweep`] so that distant ones do not pile up.
pub struct Calendar<E> {
    /// The earliest events, latest first. None is later than any in `far`.
    near: Vec<Entry<E>>,
    far: BinaryHeap<Entry<E>>,
    /// The places of the earliest event, and of the earliest in `far`; `LAST` without one.
    first: When,
    first_far: When,
    sweep_at: usize,
    is_crowded: bool,
}

impl<E> Default for Calendar<E> {
    fn default() -> Self {
        Calendar {
            near: Vec::with_capacity(NEAR),
            far: BinaryHeap::new(),
            first: When::LAST,
            first_far: When::LAST,
            sweep_at: 2 * NEAR,
            is_crowded: false,
        }
    }
}

impl<E: Copy> Calendar<E> {
    /// Schedules `event`.
    #[inline(always)]
    pub fn push(&mut self, when: When, event: E) {
        let mut hole = self.near.len();
        if hole == NEAR || self.first_far < when {
            return self.push_far(when, event);
        }
        self.near.push(Entry(when, event));
        if when <= self.first {
            self.first = when;
            return;
        }
        let near = &mut self.near[..];
        while hole > 0 && near[hole - 1].0 < when {
            near[hole] = near[hole - 1];
            hole -= 1;
        }
        near[hole] = Entry(when, event);
    }

    /// The same as [`Calendar::push`], but quicker for an event that is later than most.
    #[inline]
    pub fn push_late(&mut self, when: When, event: E) {
        if self.near.len() == NEAR || self.first_far < when {
            return self.push_far(when, event);
        }
        self.near.insert(self.near.partition_point(|entry| entry.0 >= when), Entry(when, event));
        self.first = self.first.min(when);
    }

    #[inline(never)]
    fn push_far(&mut self, when: When, event: E) {
        if self.near.len() < NEAR {
            self.far.push(Entry(when, event));
        } else {
            // Only the later half moves, so that the list goes on taking the events that come soon.
            self.far.extend(self.near.drain(..NEAR / 2));
            self.note_first_far();
            self.push(when, event);
        }
        self.is_crowded = self.far.len() >= self.sweep_at;
    }

    fn note_first_far(&mut self) {
        self.first_far = self.far.peek().map_or(When::LAST, |entry| entry.0);
    }

    #[inline(always)]
    fn note_first(&mut self) {
        self.first = self.near.last().map_or(self.first_far, |entry| entry.0);
    }

    /// Whether any event comes before `limit`.
    #[inline(always)]
    pub fn has_before(&self, limit: When) -> bool {
        self.first < limit
    }

    /// Takes the earliest event if it comes before `limit`.
    #[inline(always)]
    pub fn pop_before(&mut self, limit: When) -> Option<(When, E)> {
        if !self.has_before(limit) {
            return None;
        }
        let Entry(when, event) = match self.near.pop() {
            Some(entry) => entry,
            None => {
                let entry = self.far.pop()?;
                self.note_first_far();
                entry
            }
        };
        self.note_first();
        Some((when, event))
    }

    /// Whether it has doubled since the last sweep. Sweeping only then costs a constant time an event.
    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.is_crowded
    }

    /// Drops the distant events that are no longer `live`.
    pub fn sweep(&mut self, mut live: impl FnMut(When, &E) -> bool) {
        self.far.retain(|entry| live(entry.0, &entry.1));
        self.sweep_at = 2 * self.far.len().max(NEAR);
        self.is_crowded = false;
        self.note_first_far();
        self.note_first();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn pops_in_key_order(operations in prop::collection::vec((0..4u8, 0..50u64, 0..3u64), 0..1200)) {
            let mut calendar = Calendar::default();
            let mut sorted = Vec::new();
            for (operation, time, rank) in operations {
                let when = When::new(Time(time), rank);
                if operation > 0 {
                    if operation == 1 { calendar.push_late(when, ()) } else { calendar.push(when, ()) }
                    sorted.push(when);
                    sorted.sort_by(|a, b| b.cmp(a));
                } else {
                    let popped = calendar.pop_before(when).map(|(when, ())| when);
                    prop_assert_eq!(popped, sorted.pop_if(|first| *first < when));
                }
            }
        }
    }

    #[test]
    fn stale_events_do_not_pile_up() {
        let mut calendar = Calendar::default();
        for number in 0..10_000 {
            calendar.push(When::new(Time(number), 0), number);
            if calendar.is_crowded() {
                calendar.sweep(|_, &event| event == 777);
            }
        }
        assert!(calendar.far.len() <= 2 * NEAR);
        assert!(
            std::iter::from_fn(|| calendar.pop_before(When::LAST)).any(|(_, event)| event == 777)
        );
    }
}
