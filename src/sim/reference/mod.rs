//! A naive simulator, written from the manual's rules, for tests alone.
//!
//! It has no calendar, timers or shortcuts: it looks at everything in flight to find what comes next,
//! and walks flows as they are written. With the real simulator it shares only the random draws, and
//! the policy's own decisions.

mod agreement;
mod flows;
mod pools;
#[path = "../../../tests/it/random_models.rs"]
#[allow(dead_code, reason = "the integration tests use the rest")]
mod random_models;
mod system;
