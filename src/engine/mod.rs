//! Time, and within the crate the event calendar and keyed random streams. It knows nothing of workflows.

mod calendar;
pub(crate) mod random;
mod slab;
mod time;

pub(crate) use calendar::{Calendar, When};
pub(crate) use random::{Chance, Key, Stream, below, exponential};
pub(crate) use slab::{Handle, Slab};
pub use time::Time;
