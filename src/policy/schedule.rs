//! When each of an activity's services is called.

use crate::engine::Time;

/// One call of a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// The service, by its position in the activity's list.
    pub candidate: usize,
    /// When it starts, from the start of the visit, unless a reply has come by then.
    pub offset: Time,
    /// How long after its start a reply still counts; [`Time::NEVER`] for no limit.
    pub timeout: Time,
}

/// The calls that a visit may make, in the order of their offsets.
///
/// The first reply ends the visit. Of two at one instant, the earlier in the schedule wins. Calls
/// with the same offset start together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    attempts: Vec<Attempt>,
    repeats: bool,
}

impl Schedule {
    /// A schedule of `attempts` in any order, less those that never start. A candidate may
    /// appear more than once; each of its calls has a draw of its own.
    pub fn new(attempts: impl IntoIterator<Item = Attempt>) -> Schedule {
        let mut attempts: Vec<_> =
            attempts.into_iter().filter(|a| a.offset < Time::NEVER).collect();
        attempts.sort_by_key(|attempt| (attempt.offset, attempt.candidate));
        let mut candidates: Vec<_> = attempts.iter().map(|attempt| attempt.candidate).collect();
        candidates.sort_unstable();
        Schedule { attempts, repeats: candidates.windows(2).any(|pair| pair[0] == pair[1]) }
    }

    /// Whether it calls some candidate more than once.
    #[inline]
    pub fn repeats(&self) -> bool {
        self.repeats
    }

    /// How many attempts before number `index` go to the same candidate.
    #[inline]
    pub fn earlier_calls(&self, index: usize) -> u32 {
        if !self.repeats {
            return 0;
        }
        let candidate = self.attempts[index].candidate;
        self.attempts[..index].iter().filter(|other| other.candidate == candidate).count() as u32
    }

    /// Each candidate at its offset, without time-outs. [`Time::NEVER`] leaves one out.
    pub fn staggered(offsets: impl IntoIterator<Item = Time>) -> Schedule {
        Schedule::of(offsets.into_iter().enumerate())
    }

    /// These candidates, each at its offset, without time-outs.
    pub fn of(calls: impl IntoIterator<Item = (usize, Time)>) -> Schedule {
        Schedule::new(calls.into_iter().map(|(candidate, offset)| Attempt {
            candidate,
            offset,
            timeout: Time::NEVER,
        }))
    }

    /// These candidates, all at once.
    pub fn parallel(candidates: impl IntoIterator<Item = usize>) -> Schedule {
        Schedule::of(candidates.into_iter().map(|candidate| (candidate, Time::ZERO)))
    }

    /// These candidates, each when the one before has timed out.
    pub fn sequential(candidates: impl IntoIterator<Item = usize>, timeout: Time) -> Schedule {
        let attempt = |(candidate, place)| Attempt { candidate, offset: timeout * place, timeout };
        Schedule::new(candidates.into_iter().zip(0..).map(attempt))
    }

    /// The calls, earliest first.
    #[inline]
    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    /// The candidate, if the schedule is one call that starts at once and has no time-out.
    pub fn single(&self) -> Option<usize> {
        match self.attempts[..] {
            [Attempt { candidate, offset: Time::ZERO, timeout: Time::NEVER }] => Some(candidate),
            _ => None,
        }
    }
}
