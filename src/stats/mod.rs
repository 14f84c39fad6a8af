//! Mergeable tallies, intervals, verdicts and the choice of a warm-up.

mod histogram;
mod interval;
mod warmup;

pub use histogram::Histogram;
pub use interval::{
    Estimate, Interval, Ratio, Verdict, binomial_interval, standard_deviation, student_quantile,
};
pub use warmup::settling_bins;
