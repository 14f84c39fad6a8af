//! Fast paths. They define nothing: each gives what the core would, for the needs that it supports.

pub mod cohort;
pub mod direct;
pub mod race;
