//! Sizes past which input is refused. All are well above real use.

/// Workflows in a model.
pub const WORKFLOWS: usize = 1_000;
/// Steps in a workflow.
pub const STEPS: usize = 200_000;
/// Visits that an instance is expected to make, and rounds that its loops are expected to take.
pub const VISITS: f64 = 1e7;
/// Instances of a workflow in a replication.
pub const INSTANCES: u64 = 10_000_000_000;
/// Calls at the pools that are unstable or may become so, most of them waiting. A run that passes it is cut.
pub const BACKLOG: usize = 250_000;
/// Instances or calls in flight. A run that passes it is cut.
pub const IN_FLIGHT: usize = 5_000_000;
/// Closed-loop clients of a workflow.
pub const CLIENTS: u32 = 200_000;
/// Replications of a sweep point.
pub const REPLICATIONS: u32 = 100_000;
/// Points in a sweep.
pub const SWEEP_POINTS: usize = 100_000;
/// Steps in a workflow whose invocation is planned or predicted.
pub const PLANNED_STEPS: usize = 2_000;
/// States of `routes`, times the rounds that their loops can take, whose invocation is planned or predicted.
pub const PLANNED_PASSAGES: usize = 20_000;
/// Services among which a planner chooses for one activity.
pub const PLANNED_SERVICES: usize = 200;
/// Round-robin quanta in the mean time of a call.
pub const QUANTA: f64 = 1e6;
/// Bindings that an exhaustive search goes through.
pub const BINDINGS: f64 = 1e10;
/// Genes that a genetic search draws, over all its generations.
pub const GENES: f64 = 1e9;
/// Hedges, and retries, of one visit.
pub const TRIES: u32 = 100;
/// Timed faults in a model.
pub const FAULTS: usize = 1_000;
/// Windows of results over time. Later instances count in the last.
pub const WINDOWS: u64 = 10_000;
/// Blocks of a flow within each other.
pub const NESTING: usize = 200;
/// States of `routes`, and flow nodes of an imported process.
pub const STATES: usize = 5_000;
/// Replications, times the activities, services and pools whose figures are kept for each.
pub const FIGURES: usize = 10_000_000;
/// Replications that are run for a precision.
pub const PRECISE_REPLICATIONS: usize = 10_000;
