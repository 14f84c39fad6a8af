//! In which order a pool works, whom it turns away, and the sandboxes that functions run in.

use super::Distribution;
use crate::engine::Time;

/// How one pool is run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Serving {
    /// Who is next.
    pub order: Order,
    /// When a call has to give its server up.
    pub sharing: Sharing,
    /// Rules that must all admit a call.
    pub admission: Vec<AdmissionRule>,
}

/// Which waiting call is served next. Of equals, the one that came first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// The one that came first.
    #[default]
    Arrival,
    /// The earliest deadline: the activity's if it has one, else the workflow's.
    Deadline,
    /// The highest priority of a workflow.
    Priority,
    /// The shortest estimate.
    Estimate,
}

/// When a call has to give its server up. It resumes where it stopped, and switching is free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sharing {
    /// Never.
    #[default]
    ToCompletion,
    /// At once, to a call that is strictly ahead in the order. The last in the order gives way, and
    /// can resume on any server.
    Preemptive,
    /// As in Sledge: at each multiple of this tick, every busy server may take one call that is
    /// strictly ahead of its own. It finishes those that it has started before it takes another.
    Tick(Time),
    /// After each such quantum, if another waits: round robin.
    Quantum(Time),
    /// All calls share the servers equally, each getting at most one.
    Processor,
}

/// A rule on which calls a pool takes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum AdmissionRule {
    /// Sledge's: each call reserves its estimate over its relative deadline, of a server.
    Share {
        /// How calls are estimated.
        estimator: Estimator,
        /// The share of the servers that is kept back.
        overhead: f64,
    },
    /// Only if, by a forecast in order of deadline, every call would still be on time.
    LookAhead {
        /// How calls are estimated.
        estimator: Estimator,
        /// Time to spare, beyond the pool's tick and the client's overhead.
        margin: Time,
    },
    /// Only if fewer than this many wait, or a server is free.
    Queue(u32),
    /// A call whose deadline has passed when its turn comes is dropped.
    Expired,
}

/// Estimates a call by a percentile of the latest of its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimator {
    /// From 0 to 99.
    pub percentile: u32,
    /// How many running times are kept. With 0, the configured estimate stands.
    pub window: u32,
}

/// What a call to a function needs besides a server. A sandbox holds one call at a time.
#[derive(Clone, Debug)]
pub struct Sandbox {
    /// How long a new one takes to start, on the call's server.
    pub start: Distribution,
    /// How long a call takes in a new one, in place of the service's time.
    pub cold_time: Option<Distribution>,
    /// How long an idle one is kept. A call takes the idle one that was created last.
    pub keep_alive: Time,
}
