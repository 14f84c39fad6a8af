//! What a person reads: tables, notes and advice.

pub(super) mod advice;
pub(super) mod bindings;
pub(super) mod doubts;
pub(super) mod loads;
pub(super) mod matches;
pub(super) mod notes;
pub(super) mod plans;
pub(super) mod terminal;
pub(super) mod trace;
