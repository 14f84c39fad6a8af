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
//! # Layers
//! Each module uses only those before it: [`engine`], [`stats`], [`model`], [`policy`],
//! [`analysis`], [`sim`], [`plan`], [`data`], [`scenario`], [`study`], [`report`], [`cli`].

pub mod analysis;
pub mod cli;
pub mod data;
pub mod engine;
pub mod model;
pub mod plan;
pub mod policy;
pub mod report;
pub mod scenario;
pub mod sim;
pub mod stats;
pub mod study;
