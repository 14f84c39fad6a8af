//! The kernel: time, the event calendar and keyed random streams. It knows nothing of workflows.

mod calendar;
mod random;
mod slab;
mod time;

pub use calendar::{Calendar, When};
pub use random::{Chance, Key, Stream, below, exponential};
pub use slab::{Handle, Slab};
pub use time::Time;
