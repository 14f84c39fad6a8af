//! Why a run cannot decide a target, and what would.

use super::course::{Leg, Settling};
use crate::engine::Time;
use serde::{Serialize, Serializer};
use std::fmt;

/// The stretches, each as long as the model's memory, that all replications together must have.
const STRETCHES: f64 = 30.0;
/// The most of a run that its start may take.
const START: f64 = 0.05;

const STATE_PERSISTENCE: &str = "Dense records with fine time stamps would decide it; or state the share of slow requests that would be as slow on any try, as `--persistence` or as an activity's `persistence`";

/// Why a verdict is not what its bounds alone would make it, or why they leave it open.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Doubt {
    /// Pilots of this length, started empty and overfull, had not met.
    Unsettled(Time),
    /// The run is short against what the model remembers. It needs about this warm-up and length.
    #[expect(missing_docs, reason = "the variant's docs name them")]
    TooShort { warmup: Time, length: Time, capped: bool },
    /// This pool falls by chance into a state that it does not leave.
    Collapses(String),
    /// A run was cut at the limit on what is in flight.
    Cut,
    /// The share includes a fault or a timeline, and so depends on a length that the user has not given.
    NeedsLength,
    /// No instance could be judged.
    NothingJudged,
    /// It had not recovered from a fault in this time, which is all that is allowed.
    RecoversLate(Time),
    /// The runs do not show whether it had.
    RecoveryUnknown(Time),
    /// Calls too rare to have been met could cause the misses that decide it.
    HeavyTail,
    /// A data set may have failures that were not read, for this reason.
    Unread(String),
    /// A call is repeated, and its records have no times to show what a repeat would meet.
    Untimed,
    /// They have times, but too few or too coarse for a repeat after this delay.
    Sparse(Time),
    /// A trace has only so many time slices to judge on, which say too little of a later period.
    FewSlices(usize),
    /// The share differs too much between the periods of a trace.
    Unsteady,
    /// The recorded misses come in too few bursts.
    Bursts,
    /// The halves of a file differ beyond chance, and one misses the target.
    #[expect(missing_docs, reason = "its name says all")]
    Drifts { later_is_worse: bool },
    /// A histogram gives these shares at the two edges of its buckets, and their verdicts differ.
    #[expect(missing_docs, reason = "the variant's docs name them")]
    Buckets { least: f64, most: f64 },
    /// A closed loop gives these shares for arrivals that do not wait, and as it was recorded.
    #[expect(missing_docs, reason = "the variant's docs name them")]
    ClosedLoop { least: f64, most: f64 },
    /// The bounds hold the target. A run so many times as long would probably decide it.
    TooClose(Option<u64>),
}

impl Doubt {
    /// Whether so many `replications` of `leg` are too little to speak for the long run.
    pub(super) fn of_length(leg: &Leg, replications: usize) -> Option<Doubt> {
        let memory = match leg.settling {
            Settling::Unasked => return None,
            Settling::NotWithin(tried) => return Some(Doubt::Unsettled(tried)),
            Settling::Takes(memory) => memory,
        };
        let stretches = replications as f64 * (leg.measured_for.secs() / memory.secs()).max(1.0);
        let few = stretches < STRETCHES && replications > 1;
        (few || start_share(leg) > START).then(|| Doubt::TooShort {
            warmup: if leg.steady { memory * 2 } else { Time::ZERO },
            length: memory.scaled(if leg.steady { 10.0 } else { 1.0 / START }),
            capped: leg.length.capped,
        })
    }
}

/// The share of the measured time in which the start had not been forgotten.
pub(super) fn start_share(leg: &Leg) -> f64 {
    let Settling::Takes(memory) = leg.settling else { return 0.0 };
    (memory.secs() - leg.length.warmup).max(0.0) / leg.measured_for.secs().max(1e-9)
}

/// A sentence without its full stop, to follow a verdict and a colon.
impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Doubt::Unsettled(tried) => write!(
                f,
                "pilots that started empty and overfull had not met after {tried}, so the long run is not known. A pool is probably at the edge of its capacity, or a service time has a very heavy tail; more servers, less load or a limit on waiting would decide it"
            ),
            Doubt::TooShort { warmup, length, capped } => {
                write!(f, "the run is too short to forget its start. It needs ")?;
                if *warmup > Time::ZERO {
                    write!(f, "a `warmup` of {warmup} and ")?;
                }
                write!(f, "a `duration` of {length}")?;
                f.write_str(match capped {
                    true => ", which is more than a default run may spend",
                    false => {
                        "; without `instances`, `duration`, `horizon` and `warmup` it sizes itself"
                    }
                })
            }
            Doubt::Collapses(pool) => write!(
                f,
                "pool {pool} collapses by chance, or after one of its own rare long calls, and stays so, which one run from empty does not show. A retry budget, fewer retries or more servers would decide it"
            ),
            Doubt::Cut => write!(
                f,
                "runs were cut at the limit on calls in flight. Less traffic on fewer servers, or a shorter fault, would decide it"
            ),
            Doubt::NeedsLength => write!(
                f,
                "a share that includes a fault, a change or a burst depends on the length of the run. Give the workflow a `duration`; where there are only faults, `recover_within` also does"
            ),
            Doubt::NothingJudged => write!(
                f,
                "no instance arrived outside the faults with its deadline before the horizon. A longer run would decide it"
            ),
            Doubt::RecoversLate(allowed) => {
                write!(f, "it has not recovered {allowed} after a fault")
            }
            Doubt::RecoveryUnknown(allowed) => write!(
                f,
                "the runs do not show that it has recovered {allowed} after a fault. More `replications`, a run that goes on past that time, or a longer `recover_within` would decide it"
            ),
            Doubt::Unread(reason) => f.write_str(reason),
            Doubt::Untimed => write!(
                f,
                "the records have no times, so they cannot show whether a second call would be as slow as the first. {STATE_PERSISTENCE}"
            ),
            Doubt::Sparse(delay) => write!(
                f,
                "the records cannot show what a second call would meet {delay} after the first: their clock is too coarse, they are too sparse, in all or for each caller, or some are missing. {STATE_PERSISTENCE}"
            ),
            Doubt::FewSlices(slices) => write!(
                f,
                "a later period cannot be told from fewer than 4 time slices, and it is judged on {slices}. A longer trace would decide it; `holdout = \"users\"` judges new callers instead"
            ),
            Doubt::Unsteady => write!(
                f,
                "the bounds that the trace allows for a later period hold the target, and no longer run narrows them. A surer policy or more records would decide it"
            ),
            Doubt::Bursts => write!(
                f,
                "its misses come in bursts, and the records have too few of those. A longer recording would decide it"
            ),
            Doubt::Drifts { later_is_worse } => write!(
                f,
                "the {} half of the records misses the target, and differs from the other beyond chance. Records of a period like the one to come would decide it",
                if *later_is_worse { "later" } else { "earlier" }
            ),
            Doubt::ClosedLoop { least, most } => write!(
                f,
                "the test was a closed loop. Its own calls give {:.2}% on time, but arrivals that do not wait may get as little as {:.2}%. A test at a fixed rate of arrivals would decide it",
                100.0 * most,
                100.0 * least
            ),
            Doubt::Buckets { least, most } => write!(
                f,
                "a histogram says only that a time is within its bucket, which leaves between {:.2}% and {:.2}% on time. A bucket that ends at the deadline, or a record for each call, would decide it",
                100.0 * least,
                100.0 * most
            ),
            Doubt::HeavyTail => write!(
                f,
                "calls so long that the run may have met none could hold up enough instances to miss the target. A much longer `duration`, or a `timeout` with `losers = \"abort\"`, would decide it"
            ),
            Doubt::TooClose(Some(factor)) => write!(
                f,
                "its bounds hold the target. A run about {factor} times as long, by `instances` or `duration`, would decide it"
            ),
            Doubt::TooClose(None) => {
                write!(
                    f,
                    "its share is too close to the target for a longer run to be likely to help"
                )
            }
        }
    }
}

impl Serialize for Doubt {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
