//! Counts what happens. Nothing here can change it.

pub mod census;
pub mod counters;
pub mod ledger;
pub mod tally;
