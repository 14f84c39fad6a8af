//! Deadlines for the activities of a workflow.

pub(super) mod allocation;
pub(super) mod slack;
pub(super) mod tuning;
