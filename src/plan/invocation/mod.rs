//! When each step calls which service: the choice of a planner, and what is predicted of its plan.

pub(super) mod load;
pub(super) mod planner;
pub(super) mod predict;
pub(super) mod target;
pub(super) mod uniform;
