//! The only statement of the rules: how tokens move, and how scopes, visits and calls begin and end.
//!
//! A scope owns visits, and a visit owns calls. An ending goes up, as a return value: a call that ends
//! may end its visit, which its scope then hears of. A cancellation goes down, as a call of a method.

pub mod calls;
mod client;
pub mod flow;
pub mod scope;
pub mod visit;
pub mod visits;
