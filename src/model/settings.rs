//! What to compare on a model, and for how long.

use super::{Allocation, Client, DeadlineSettings, Delay, Hedge, Model, Selecting, Serving};
use crate::engine::Time;
use std::collections::BTreeMap;

/// When to call which of an activity's services.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Invoke {
    /// The first service alone.
    #[default]
    First,
    /// The next service when one times out. The last can time out too.
    Sequential {
        /// How long each call is given.
        timeout: Time,
    },
    /// Start offsets, in the services' listed order. [`Time::NEVER`] leaves a service out, and so
    /// does the end of the list.
    Schedule(Vec<Time>),
    /// The first service, and extra calls at even gaps.
    Hedge(Hedge),
    /// As a planner finds best for the workflow's deadline and target.
    Planned(Planning),
}

impl Invoke {
    /// The hedge, if its count and delay are to be planned.
    pub fn planned_hedge(&self) -> Option<Hedge> {
        match *self {
            Invoke::Hedge(hedge @ Hedge { delay: Delay::Planned(_), .. }) => Some(hedge),
            _ => None,
        }
    }

    /// A planner with its default settings.
    pub fn planned(strategy: Strategy) -> Invoke {
        Invoke::Planned(Planning::new(strategy))
    }
}

/// A planner of invocation, and its settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Planning {
    /// What kind of plan it makes.
    pub strategy: Strategy,
    /// How it searches for one activity's offsets.
    pub method: Method,
    /// Whether each activity is asked to reach the target by itself. Otherwise the product of their
    /// chances must reach it.
    pub per_activity: bool,
    /// How many of an activity's services it may use: those with the lowest mean times.
    pub shortlist: Option<usize>,
}

impl Planning {
    /// The default settings.
    pub fn new(strategy: Strategy) -> Planning {
        Planning {
            strategy,
            method: match strategy {
                Strategy::Staggered | Strategy::Adaptive => Method::Direct,
                _ => Method::Anneal(Annealing::default()),
            },
            per_activity: false,
            shortlist: None,
        }
    }
}

/// The kinds of plan.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Strategy {
    /// The fewest services that meet an even share of the deadline, at once. Without a target, all.
    Parallel,
    /// Fixed offsets. Without a target, the first service alone.
    Staggered,
    /// Offsets by the time that an instance has left. Without a target, the first service alone.
    Adaptive,
    /// Offsets that are planned during the run, a window of activities at a time. Without a target,
    /// the first service alone.
    Dynamic {
        /// The part of the deadline that is shared evenly; the rest goes by cost.
        lambda: f64,
        /// The activities in a window.
        window: usize,
    },
}

/// The searches for one activity's offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Direct optimisation for the whole workflow, with no share of the deadline for each activity.
    Direct,
    /// Simulated annealing.
    Anneal(Annealing),
    /// All schedules on ever finer grids.
    BruteForce,
}

/// The neighbourhood and the length of an annealing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Annealing {
    /// How many services a move changes.
    pub choice: Choice,
    /// How it changes them.
    pub shift: Shift,
    /// The moves of one search.
    pub moves: u32,
}

impl Default for Annealing {
    fn default() -> Annealing {
        Annealing { choice: Choice::Fraction, shift: Shift::Temperature, moves: 50_000 }
    }
}

/// How many services a move changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// A share that falls with the temperature.
    Temperature,
    /// A fixed fraction.
    Fraction,
}

/// How a move changes an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    /// To a random place.
    Random,
    /// By a fixed step.
    Fixed,
    /// By up to a distance that falls with the temperature.
    Temperature,
}

/// What becomes of a call that is no longer wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Losers {
    /// It runs to its end, and its reply is compensated.
    #[default]
    Run,
    /// It is dropped if it is still waiting, and otherwise runs.
    Dequeue,
    /// It is removed at once.
    Abort,
}

/// A policy as the user describes it. Planning turns it into a [`crate::policy::Policy`].
#[derive(Clone, Debug, Default)]
pub struct PolicySettings {
    /// Its name in results.
    pub name: String,
    /// How a service is bound to each activity. Without it, services go in their listed order.
    pub select: Option<Selecting>,
    /// How activities are invoked.
    pub invoke: Invoke,
    /// Exceptions to `invoke`, by activity.
    pub invoke_by_activity: BTreeMap<usize, Invoke>,
    /// The rules under which activities are called.
    pub client: Client,
    /// Exceptions to `client`, by activity.
    pub client_by_activity: BTreeMap<usize, Client>,
    /// What becomes of calls that lose or time out.
    pub losers: Losers,
    /// The deadlines of activities. Without them nothing is escalated.
    pub deadlines: Option<DeadlineSettings>,
    /// How pools are run.
    pub serving: Serving,
    /// Exceptions to `serving`, by pool.
    pub serving_by_pool: BTreeMap<usize, Serving>,
    /// The most instances of a workflow that may be in flight. One more is rejected on arrival.
    pub in_flight: Option<u64>,
}

impl PolicySettings {
    /// A policy that invokes every activity in one way.
    pub fn new(name: impl Into<String>, invoke: Invoke) -> PolicySettings {
        PolicySettings { name: name.into(), invoke, ..PolicySettings::default() }
    }

    /// Whether its plans depend on the records of `model`, and so are judged on others where possible.
    pub fn is_fitted(&self, model: &Model) -> bool {
        let aimed = model.workflows.iter().filter(|workflow| workflow.target.is_some());
        let planned = aimed.flat_map(|workflow| workflow.steps()).any(|&activity| {
            matches!(
                self.invoke_of(activity),
                Invoke::Planned(_)
                    | Invoke::Hedge(Hedge { delay: Delay::Planned(_) | Delay::Quantile(_), .. })
            )
        });
        planned
            || self.select.is_some()
            || self
                .deadlines
                .as_ref()
                .is_some_and(|deadlines| deadlines.allocation == Allocation::Tuned)
    }

    /// How many services `select` leaves to `activity`.
    pub fn kept(&self, activity: usize) -> usize {
        match (self.select, self.invoke_of(activity)) {
            (None, _) => usize::MAX,
            (_, Invoke::First) => 1,
            (_, Invoke::Schedule(offsets)) => offsets.len(),
            (Some(select), _) => select.shortlist,
        }
    }

    /// The rules under which `activity` is called.
    pub fn client_of(&self, activity: usize) -> &Client {
        self.client_by_activity.get(&activity).unwrap_or(&self.client)
    }

    /// How `activity` is invoked.
    pub fn invoke_of(&self, activity: usize) -> &Invoke {
        self.invoke_by_activity.get(&activity).unwrap_or(&self.invoke)
    }
}

/// How long a run goes before it is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Warmup {
    /// As long as a pilot run shows is needed.
    #[default]
    Auto,
    /// This long.
    Fixed(Time),
}

impl Warmup {
    /// The time that is known before any pilot has run: zero, unless it is fixed.
    pub(crate) fn given(self) -> Time {
        match self {
            Warmup::Fixed(warmup) => warmup,
            Warmup::Auto => Time::ZERO,
        }
    }
}

/// A model and the policies to compare on it.
#[derive(Clone, Debug)]
pub struct Experiment {
    /// What is simulated.
    pub model: Model,
    /// What is compared.
    pub policies: Vec<PolicySettings>,
    /// The root of all random draws.
    pub seed: u64,
    /// How many independent runs each policy gets.
    pub replications: u32,
    /// How long each goes before it is measured.
    pub warmup: Warmup,
    /// When each is cut. Without a horizon a run drains.
    pub horizon: Option<Time>,
    /// The length of the windows of results over time. A model with faults has them in any case.
    pub window: Option<Time>,
    /// Whether results also have the figures as the SledgeEDF paper defines them.
    pub sledge_figures: bool,
}

impl Experiment {
    /// Whether streams are sustained: see [`Model::periods`]. A warm-up of zero asks
    /// for the run as written, not for a steady state.
    pub fn sustains_load(&self) -> bool {
        self.warmup != Warmup::Fixed(Time::ZERO)
    }

    /// About when the last measured instance arrives, warm-up aside, if that is known before a run.
    pub fn span(&self) -> Option<Time> {
        let end = |workflow: &super::Workflow| {
            let seconds = workflow
                .expected_instances()
                .zip(workflow.arrivals.mean_rate())
                .map(|(count, rate)| count / rate);
            Some(workflow.start + seconds.map(Time::from_secs).or(workflow.duration)?)
        };
        self.model.workflows.iter().filter_map(end).max().into_iter().chain(self.horizon).min()
    }

    /// Ten replications of the default policy, with seed 1.
    pub fn new(model: Model) -> Experiment {
        Experiment {
            model,
            policies: vec![PolicySettings::new("default", Invoke::First)],
            seed: 1,
            replications: 10,
            warmup: Warmup::Auto,
            horizon: None,
            window: None,
            sledge_figures: false,
        }
    }
}

/// One point of a sweep.
#[derive(Clone, Debug)]
pub struct Point {
    /// The value of each swept key, as results show it.
    pub values: Vec<String>,
    /// What is run there.
    pub experiment: Experiment,
}
