//! Slackline.
pub mod engine;
pub mod model;
pub mod policy;
pub mod sim;
pub mod stats;
