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

pub use completion::{Completion, Waiting, chance_on_grid, chance_within, leverage};
pub use later::later_bounds;
pub use law::{Law, replies, round_tick};
pub use load::{Load, loads};
pub use network::{Calls, Fold, Network, Station, distances, erlang_c, fold, mean_time};
pub use reach::reach;
pub use schedule::{Candidate, Candidates, Expected};
pub use tail::Work;
pub use timeline::{Span, Timeline};
