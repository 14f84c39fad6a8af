//! Pools of servers, behind one interface. A pool decides when each call works, and nothing else.

pub mod call;
mod fifo;
mod job;
pub mod pool;
mod sandboxes;
mod station;
pub mod world;
