//! Formulas: what can be said about a model without simulating it.

mod load;

pub use load::{Load, loads};
