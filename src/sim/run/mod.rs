//! One replication: arrivals, the event loop, and the tokens that both set moving.

mod ballast;
mod event_loop;
mod interpreter;
pub mod replication;
mod workflow;
