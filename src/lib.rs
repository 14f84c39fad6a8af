//! Slackline.
pub mod analysis;
pub mod cli;
pub mod data;
pub mod engine;
pub mod model;
pub mod plan;
pub mod policy;
pub mod report;
pub mod scenario;
pub mod sim;
pub mod stats;
pub mod study;
