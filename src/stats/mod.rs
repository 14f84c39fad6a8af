//! Mergeable tallies, intervals, verdicts, and tests of whether a backlog has settled.

mod histogram;
mod interval;
pub mod settling;

pub use histogram::{Histogram, Recorder};
pub use interval::{
    Estimate, Interval, RISK, Ratio, Verdict, binomial_interval, standard_deviation,
    student_quantile,
};
