//! Tries plans by simulation, and decides how much room they must leave.

pub(super) mod margin;
pub(super) mod trial;
