//! Turns a model and a policy into dense tables, and decides what may be accelerated.

pub mod build;
mod claims;
pub mod link;
mod modes;
pub mod program;
pub mod rank;
pub mod slots;
mod steps;
