//! Formulas: what can be said about a model without simulating it.

mod completion;
mod later;
mod law;
mod load;
mod network;
mod reach;
mod schedule;
mod tail;
mod timeline;

pub use completion::{chance_on_grid, chance_within, leverage};
pub use later::later_bounds;
pub use law::{Law, replies, round_tick};
pub use load::loads;
pub use network::{Calls, Fold, Network, Station, distances, fold, mean_time};
pub use reach::reach;
pub use schedule::{Candidates, Expected};
pub use tail::Work;
pub use timeline::{Span, Timeline};
