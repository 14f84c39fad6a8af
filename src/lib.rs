//! Which policy gets a workflow of services done by its deadline, how surely, and at what cost?
//!
//! Slackline simulates workflows whose activities call services, replayed from traces or drawn from
//! distributions, with or without queues. It runs every policy on the same random draws.
//!
//! # From a scenario
//! ```
//! use slackline::scenario::{Overrides, Scenario};
//! use slackline::study::{self, Settings};
//!
//! let text = r#"
//!     services.db.time = { exponential = { mean = "1s" } }
//!     activities.read.services = ["db", "db"]
//!     workflows.page = { flow = "read", deadline = "4s" }
//!     policies.single = {}
//!     policies.hedged.invoke = { schedule = [0, "1s"] }
//! "#;
//! let scenario = Scenario::parse(text, "page.toml".as_ref(), &Overrides::default())?;
//! let result = study::compare(&scenario.points[0].experiment, Settings::default())?;
//!
//! let misses = |policy| result.policy(policy)?.get("workflow:page", "miss_rate");
//! assert!(misses("hedged").unwrap().value < misses("single").unwrap().value / 10.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # From code
//! A [`model::Model`] is plain data. [`sim::Simulator`] runs single replications of it under any
//! [`policy::Policy`], and [`study::compare`] adds warm-up, intervals and verdicts.
//! ```
//! use slackline::model::*;
//! use slackline::study::{self, Settings};
//!
//! let mut model = Model::default();
//! model.pools.push(Pool::new("desk", 1));
//! let time = Distribution::Exponential { mean: 1.0 };
//! model.services.push(Service { pool: Some(0), ..Service::new("clerk", time) });
//! model.activities.push(Activity::new("serve", vec![0]));
//! let mut customer = Workflow::new("customer", Flow::Step(0));
//! customer.arrivals = Arrivals::Poisson(0.5);
//! model.workflows.push(customer);
//!
//! let result = study::compare(&Experiment::new(model), Settings::default())?;
//! let latency = result.policies[0].get("workflow:customer", "latency_mean").unwrap();
//! assert!((latency.value - 2.0).abs() < 2.0 * latency.margin().unwrap());
//! # Ok::<(), study::Error>(())
//! ```
//!
//! # What is public
//! | Module | Has |
//! |---|---|
//! | [`scenario`] | TOML files, to experiments |
//! | [`model`] | what is simulated, as plain data |
//! | [`policy`] | run-time decisions, and the traits for one's own |
//! | [`plan`] | from a policy's settings to those decisions |
//! | [`sim`] | single replications |
//! | [`study`] | comparisons and sweeps, with intervals and verdicts |
//! | [`report`] | their tables and files |
//! | [`engine`], [`stats`] | time, and estimates with their intervals |
//!
//! Later releases will add fields and variants. Begin a struct from its `new` or its `Default`, as the
//! examples do, and give a `match` a last arm for the rest.
//!
//! # Features
//! Both are on by default. `charts` draws SVG and PNG and writes the HTML report, and `cli` is the
//! `slackline` command.

// Much of `data` and `report` serves the command alone.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod analysis;
#[cfg(feature = "cli")]
mod cli;
mod data;
pub mod engine;
pub mod model;
pub mod plan;
pub mod policy;
pub mod report;
pub mod scenario;
pub mod sim;
pub mod stats;
pub mod study;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as command;

/// What the crate's own tests and benchmarks need besides. Any release may change it.
#[doc(hidden)]
pub mod internals {
    pub use crate::analysis::Candidates;
    pub use crate::data::{
        Criteria, Latencies, Missing, Profile, Reading, Registry, Requests, Sampling, Synth,
        Timeout, Trace, TraceSummary, read_text,
    };
    pub use crate::engine::random::{Key, Stream, exponential};
}
