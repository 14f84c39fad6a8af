//! Random draws: when instances arrive, and how calls go. Nothing here keeps state between calls.

pub mod arrivals;
pub mod player;
pub mod responder;
pub mod sampler;
