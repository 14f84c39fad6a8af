//! A model and a policy, as dense tables.

use super::rank::Ranks;
use super::slots::Slots;
use crate::engine::{Chance, Key, Time};
use crate::model::{Client, Model, Outage, Pace, Period};
use crate::policy::{Deadlines, Invocation, Policy};
use crate::sim::draw::player::Lead;
use crate::sim::draw::responder::Responder;
use crate::sim::draw::sampler::ContextPicker;
use crate::sim::options::Options;
use crate::sim::setup::{Line, Setup};
use std::ops::Range;

/// A flow is a graph of nodes along which tokens move. The steps of all workflows take the first
/// node numbers, and the gateways follow.
pub struct Program<'a> {
    pub model: &'a Model,
    pub policy: &'a Policy,
    pub options: Options,
    pub setup: Setup,
    pub ranks: Ranks,
    pub workflows: Vec<Graph<'a>>,
    pub steps: Vec<Step<'a>>,
    pub gateways: Vec<Gateway>,
    /// For each node, a number above those of all the nodes that follow it, loops aside.
    pub upstream: Vec<u32>,
    pub sites: Vec<Site<'a>>,
    /// How many pairs of a caller and its target there are. Each has a state for its client's rules.
    pub client_states: usize,
    pub pools: Vec<PoolUse>,
    /// The lines in which calls can wait, in rising order, if the setup speaks of any.
    pub lines: Vec<Line>,
}

impl Program<'_> {
    #[inline(always)]
    pub fn gateway(&self, node: u32) -> &Gateway {
        &self.gateways[node as usize - self.steps.len()]
    }

    /// Whether some step skips the calendar in a stream that a backlog can cut.
    pub fn runs_ahead_of_a_cut(&self) -> bool {
        let watched = self.workflows.iter().filter(|graph| graph.is_watched);
        let mut steps = watched.flat_map(|graph| &self.steps[graph.steps.clone()]);
        steps.any(|step| step.mode != Mode::Core)
    }
}

/// What a run asks of a pool.
#[derive(Clone, Copy)]
pub struct PoolUse {
    /// That of the streams that use it.
    pub period: Period,
    /// Whether the time that its calls spend in each state is counted.
    pub keeps_states: bool,
    /// Whether the setup looks at its backlog, or knows that to grow.
    pub is_watched: bool,
}

/// What is compiled for a workflow as a whole.
pub struct Graph<'a> {
    pub entry: u32,
    pub steps: Range<usize>,
    pub sites: Range<usize>,
    pub period: Period,
    /// Instances that arrive in one of these, or from `judged_before` on, are not judged.
    pub outages: Vec<Outage>,
    pub judged_before: Time,
    pub slots: Slots,
    /// Whether it can call a line that is unstable.
    pub held_up: bool,
    /// Whether it is in a group of streams with a watched pool, whose backlog can cut the run.
    pub is_watched: bool,
    /// The cells of memory that an instance keeps: the policy's, then those of joins and loops.
    pub cells: usize,
    /// Whether any of them is still in use when an instance completes.
    pub leaves_cells_set: bool,
    /// Whether it never touches the calendar and meets no other workflow.
    pub runs_in_cohorts: bool,
    pub deadline: Time,
    /// Prices of escalation are summed as multiples of this, so that their order does not matter.
    pub price_unit: f64,
    /// The length of the windows of results over time.
    pub window: Option<Time>,
    pub pools: Vec<usize>,
    /// Set if a verdict needs misses by context.
    pub contexts: Option<ContextPicker<'a>>,
    /// The logs by whose blocks of time a verdict needs them.
    pub leads: Vec<Lead<'a>>,
}

/// Who works a step's visits out. All give the same results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The core, event by event.
    Core,
    /// One call, at once. If it `queues`, tokens reach its pool in order.
    Direct { candidate: u32, queues: bool },
    /// One call to a pool that is reached out of order. The calendar only says whose turn it is.
    Turn { candidate: u32 },
    /// Any schedule of calls that never wait, at once.
    Race,
}

pub struct Step<'a> {
    pub mode: Mode,
    pub next: u32,
    /// Whether the tokens that are still moving when a visit opens can neither come before it nor see it.
    pub opens_in_order: bool,
    /// The cell that counts the rounds of the innermost loop, or `NONE`.
    pub round: u32,
    /// The site of its activity's first service; those of the other `services` follow.
    pub site: u32,
    pub services: usize,
    pub rank: u64,
    /// The mean time of the first service, if the workflow has a deadline.
    pub usual: Option<Time>,
    pub invocation: &'a Invocation,
    pub client: &'a Client,
    /// The index of its client's state. All steps of a workflow that do one activity share it.
    pub client_state: usize,
    pub client_keys: ClientKeys,
    /// Whether a call's record depends on those that the visit's earlier calls took.
    pub replays_logs: bool,
    /// The workflow's deadline.
    pub deadline: Time,
    /// Set if its instances can be escalated.
    pub escalation: Option<Escalation<'a>>,
}

/// The purposes of a client's draws.
#[derive(Clone, Copy)]
pub struct ClientKeys {
    pub replica: Key,
    pub hedge: Key,
    pub jitter: Key,
}

/// How a step's visits get their deadlines, and what one is worth.
pub struct Escalation<'a> {
    pub deadlines: &'a dyn Deadlines,
    /// The deadline, if it is the same at every visit.
    pub fixed: Option<Time>,
    /// The step's number in its workflow, and the cells of the loops around it, outermost first.
    pub step: usize,
    pub loops: Vec<u32>,
    /// The price of undoing a visit, in [`Graph::price_unit`]s.
    pub price: u64,
    /// Whether a visit counts as work.
    pub is_work: bool,
}

/// One service at one step.
pub struct Site<'a> {
    pub responder: Responder<'a>,
    pub service: usize,
    pub pool: Option<usize>,
    /// The same; or for a service without a pool, the index after those of the model's pools.
    pub resource: u32,
    /// Its place among the program's lines, and whether that line is unstable.
    pub line: Option<usize>,
    pub unstable: bool,
    /// What becomes of a call whose deadline has passed when its turn comes.
    pub when_late: WhenLate,
    pub has_sandbox: bool,
    /// The stretches of time in which its calls make no progress.
    pub stalls: Pace,
    /// Whether a call simply does its work when its turn comes, and only its counters hear of it.
    pub is_plain: bool,
    /// What its pool's policy may know of a call. The time allowed is the workflow's deadline, unless
    /// each visit has one of its own.
    pub allowed: Option<Time>,
    pub estimate: Time,
    pub priority: i64,
    pub overhead: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenLate {
    Serve,
    /// The pool turns it away.
    Reject,
    /// Its instance is to be escalated at this point, so the call is not made.
    Drop,
}

/// A node that routes tokens, and takes no time.
#[repr(u8)]
pub enum Gateway {
    /// A token to each target.
    Fork { targets: Vec<u32> },
    /// Waits for so many `branches`. It keeps the number seen in `cell`, and the latest one's time in
    /// the cell after it.
    Join { cell: u32, branches: u64, next: u32 },
    /// To one of the targets. `round` is the cell of the innermost loop, or `NONE`.
    Choice { purpose: Key, round: u32, chances: Vec<Chance>, targets: Vec<u32> },
    /// To one or more of the `targets`: the first by `firsts`, and each later one by its own chance. The
    /// token of a branch that is not taken goes straight to the `join`.
    Any { purpose: Key, round: u32, firsts: Vec<Chance>, targets: Vec<(Chance, u32)>, join: u32 },
    /// Ends a round of a loop of `routes`.
    EndRound { round: u32, next: u32 },
    /// Ends a round of a loop, and goes to its `body` `again` or on to the `next` node.
    Repeat { purpose: Key, round: u32, again: Chance, body: u32, next: u32 },
}
