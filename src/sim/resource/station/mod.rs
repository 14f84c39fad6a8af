//! A pool under any discipline and any admission rules. Plain FIFO has a quicker one.

mod front;
mod line;
mod scheduler;
mod sharing;
mod workers;

pub use front::Station;
