//! Mergeable tallies, intervals, verdicts, and tests of whether a backlog has settled.

mod histogram;
mod interval;
pub mod settling;

pub use histogram::Histogram;
pub(crate) use histogram::Recorder;
pub use interval::{Estimate, Interval, Verdict};
pub(crate) use interval::{RISK, Ratio, binomial_interval, standard_deviation, student_quantile};
