//! What is measured: one table of metrics, and the figures of one replication by it.

mod measure;
mod metric;
mod sources;
mod table;

pub(super) use measure::{Key, Part, measure};
pub(crate) use metric::Quantity;
pub(super) use metric::{Metric, Spread};
pub(crate) use table::describe;
