//! What is simulated, as plain data: services, pools, activities, workflows and policy settings.
//!
//! Parts refer to each other by their index in the [`Model`]. [`Model::validate`] checks a model
//! that was built in code; one that was read from a scenario is already valid.

mod arrivals;
mod call_log;
mod client;
mod deadlines;
mod distribution;
mod fault;
mod figure;
mod flow;
mod generator;
mod holdout;
pub mod limits;
mod period;
mod recorded;
mod routes;
mod selection;
mod serving;
mod settings;
mod validate;
mod validate_experiment;

pub use arrivals::{Arrivals, RateStep};
pub(crate) use call_log::{CallLog, Chronology, Ending, LogClock, LoggedCall};
pub use client::{Budget, Client, Delay, Hedge, Replicas, Retry};
pub use deadlines::{Allocation, DeadlineSettings, Removal, Slack, Soft};
pub use distribution::Distribution;
pub use fault::{Effect, Fault};
pub(crate) use fault::{Outage, Pace};
pub use figure::Selection;
pub(crate) use figure::{ChartSettings, Claim, Quantity, Reduce, Source, Test};
pub use flow::{Flow, Task};
pub(crate) use flow::{chance_of_any, chances_to_be_first};
pub(crate) use generator::Generator;
pub(crate) use holdout::Half;
pub(crate) use period::Period;
pub use recorded::Holdout;
pub(crate) use recorded::{Context, Contexts, DataSet, Recorded, Response};
pub(crate) use routes::Stage;
pub use routes::{Routes, State};
pub use selection::{Breeding, Qos, Selecting, Selector};
pub use serving::{AdmissionRule, Estimator, Order, Sandbox, Serving, Sharing};
pub use settings::{
    Annealing, Choice, Experiment, Invoke, Losers, Method, Planning, Point, PolicySettings, Shift,
    Strategy, Warmup,
};
pub use validate::Violation;

use crate::engine::Time;
use std::sync::Arc;

/// Workflows, and the services and servers that they share.
#[derive(Clone, Debug, Default)]
pub struct Model {
    /// The traces that services replay.
    pub data: Vec<DataSet>,
    /// Groups of servers.
    pub pools: Vec<Pool>,
    /// Things that can be called.
    pub services: Vec<Service>,
    /// Things to get done.
    pub activities: Vec<Activity>,
    /// Orders in which they are done.
    pub workflows: Vec<Workflow>,
    /// What is drawn afresh for each replication: see [`Model::generate`].
    pub generators: Vec<Generator>,
    /// Faults that last for a while.
    pub faults: Vec<Fault>,
}

/// Identical servers behind one waiting line.
#[derive(Clone, Debug)]
pub struct Pool {
    /// Its name in results.
    pub name: String,
    /// How many calls it works on at once.
    pub servers: u32,
    /// How many calls can wait. One more is rejected. `None` is no limit.
    pub waiting_room: Option<u32>,
}

impl Pool {
    /// The servers of a pool that is only there for its sandboxes.
    pub const UNLIMITED: u32 = u32::MAX;

    /// A pool in which any number of calls can wait.
    pub fn new(name: impl Into<String>, servers: u32) -> Pool {
        Pool { name: name.into(), servers, waiting_room: None }
    }
}

/// Something that can be called.
#[derive(Clone, Debug)]
pub struct Service {
    /// Its name in results, and the key of its draws.
    pub name: String,
    /// How long a call takes, waiting aside.
    pub time: Distribution,
    /// Whether a call takes its instance's own duration, where the workflow has [`Workflow::durations`].
    /// Formulas and planners go by `time`.
    pub own_time: bool,
    /// The pool that does its work. Without one, calls never wait.
    pub pool: Option<usize>,
    /// The price of each call started.
    pub cost: f64,
    /// The chance that a call never replies.
    pub failure: f64,
    /// The chance that a call ends in an error, of which its caller is told.
    pub error: f64,
    /// The work after which it does, in place of the call's own.
    pub error_time: Option<Time>,
    /// The price of a surplus reply, in place of the activity's.
    pub compensation: Option<f64>,
    /// What its pool expects a call to take, in place of the mean.
    pub estimate: Option<Time>,
    /// What it runs in. It needs a pool.
    pub sandbox: Option<Sandbox>,
    /// How it behaves later on, in order of time.
    pub changes: Vec<Change>,
}

/// How a service treats the calls that are made from some instant on.
#[derive(Clone, Debug)]
pub struct Change {
    /// That instant on the run's clock.
    pub at: Time,
    /// How long a call takes, in place of the service's own time. It cannot be a trace.
    pub time: Option<Distribution>,
    /// A factor on that time.
    pub scale: f64,
    /// The chance that a call never replies, in place of the service's own.
    pub failure: Option<f64>,
}

impl Service {
    /// A service that costs 1, always replies and never makes a call wait.
    pub fn new(name: impl Into<String>, time: Distribution) -> Service {
        Service {
            name: name.into(),
            time,
            own_time: false,
            pool: None,
            cost: 1.0,
            failure: 0.0,
            error: 0.0,
            error_time: None,
            compensation: None,
            estimate: None,
            sandbox: None,
            changes: Vec::new(),
        }
    }

    /// The time of a call that is made at `now`, the factor on it, and the chance of no reply, errors included.
    pub fn behaviour_at(&self, now: Time) -> (&Distribution, f64, f64) {
        let (time, scale, failure) = match self.changes.iter().rfind(|change| change.at <= now) {
            Some(change) => (
                change.time.as_ref().unwrap_or(&self.time),
                change.scale,
                change.failure.unwrap_or(self.failure),
            ),
            None => (&self.time, 1.0, self.failure),
        };
        (time, scale, failure + self.error * (1.0 - failure))
    }

    /// What its pool expects a call to take.
    pub fn estimate_or_mean(&self) -> Time {
        self.estimate.unwrap_or_else(|| Time::from_secs(self.time.mean()))
    }

    /// Whether some of its records are errors that no client repeats.
    pub fn has_refusals(&self) -> bool {
        self.time.recorded().is_some_and(|recorded| recorded.worst == Ending::Refusal)
    }

    /// Whether a call can end in an error that its caller is told of.
    pub fn can_err(&self) -> bool {
        self.error > 0.0
            || self.time.recorded().is_some_and(|recorded| recorded.worst >= Ending::Error)
    }
}

/// A piece of work that any one of several services can do.
#[derive(Clone, Debug)]
pub struct Activity {
    /// Its name in results.
    pub name: String,
    /// Its interchangeable services. One that is listed twice can be called twice.
    pub services: Vec<usize>,
    /// The price of each surplus reply; 0 if the activity is idempotent.
    pub compensation: f64,
    /// The price of undoing a finished visit when its instance is escalated, if it is not that of
    /// compensation.
    pub escalation: Option<f64>,
    /// A factor on the times of its services, for work that is longer or shorter than usual.
    pub scale: f64,
    /// The share of visits whose slowness is their own: all their calls take the same draw. Where it is
    /// not given it is 0, and no verdict on measured latencies rests on that.
    pub persistence: Option<f64>,
    /// Whether it only stands for time in transit. Its visits then count as no calls and no work.
    pub transit: bool,
}

impl Activity {
    /// An idempotent activity.
    pub fn new(name: impl Into<String>, services: Vec<usize>) -> Activity {
        Activity {
            name: name.into(),
            services,
            compensation: 0.0,
            escalation: None,
            scale: 1.0,
            persistence: None,
            transit: false,
        }
    }

    /// The price of undoing a finished visit when its instance is escalated.
    pub fn escalation_cost(&self) -> f64 {
        self.escalation.unwrap_or(self.compensation)
    }

    /// The price of a surplus reply from `service`.
    pub fn compensation_of(&self, service: &Service) -> f64 {
        service.compensation.unwrap_or(self.compensation)
    }
}

/// A flow of activities, with its arrivals and its deadline.
#[derive(Clone, Debug)]
pub struct Workflow {
    /// Its name in results, and the key of its draws.
    pub name: String,
    pub(crate) flow: Flow,
    pub(crate) steps: Vec<usize>,
    /// When instances arrive.
    pub arrivals: Arrivals,
    /// How long each instance took where it was recorded, by its number.
    pub durations: Option<Arc<[Time]>>,
    /// When the arrivals begin.
    pub start: Time,
    /// How long they go on, warm-up aside.
    pub duration: Option<Time>,
    /// The most instances that a replication measures.
    pub instances: Option<u64>,
    /// How long an instance may take and be on time.
    pub deadline: Option<Time>,
    /// The wanted share of instances on time.
    pub target: Option<f64>,
    /// How soon after a fault it must do as well as before. Its target is then judged outside each
    /// fault and this time after it.
    pub recover_within: Option<Time>,
    /// Its rank where pools serve by priority; the highest goes first.
    pub priority: i64,
    /// The time that an answer takes to reach the client. The flow must end with a step of this
    /// length; an instance that never gets there still costs a closed-loop client the time.
    pub answer_time: Time,
}

impl Workflow {
    /// The instances that are measured where nothing else ends the arrivals. A study measures at
    /// least as many of a group of streams, and more where the answer needs them.
    pub const DEFAULT_INSTANCES: u64 = 10_000;

    /// A workflow of lone instances without a deadline. Each [`Flow::Step`] of `flow` holds the
    /// index of an activity.
    pub fn new(name: impl Into<String>, mut flow: Flow) -> Workflow {
        let mut steps = Vec::new();
        flow.number_steps(&mut steps);
        Workflow {
            name: name.into(),
            flow,
            steps,
            arrivals: Arrivals::Alone,
            durations: None,
            start: Time::ZERO,
            duration: None,
            instances: None,
            deadline: None,
            target: None,
            recover_within: None,
            priority: 0,
            answer_time: Time::ZERO,
        }
    }

    /// The flow. Each [`Flow::Step`] holds an index into [`Workflow::steps`].
    pub fn flow(&self) -> &Flow {
        &self.flow
    }

    /// The activity at each step. A step comes after all that it waits for.
    pub fn steps(&self) -> &[usize] {
        &self.steps
    }

    /// The number of measured instances after which arrivals stop, if they do not stop sooner.
    pub fn instance_limit(&self) -> u64 {
        let ends = self.duration.is_some() || self.arrivals.is_finite();
        self.instances.unwrap_or(if ends { u64::MAX } else { Workflow::DEFAULT_INSTANCES })
    }
}

impl Model {
    /// The services that `workflow` can call, once for each place that lists them.
    pub fn services_of<'a>(
        &'a self,
        workflow: &'a Workflow,
    ) -> impl Iterator<Item = &'a Service> + Clone {
        let listed =
            workflow.steps.iter().flat_map(|&activity| &self.activities[activity].services);
        listed.map(|&service| &self.services[service])
    }

    /// The mean time in seconds that `activity` takes on its first service, waiting aside.
    pub fn usual_time(&self, activity: usize) -> f64 {
        let activity = &self.activities[activity];
        self.services[activity.services[0]].time.mean() * activity.scale
    }

    /// The pools that `workflow` can use, in rising order.
    pub fn pools_of(&self, workflow: &Workflow) -> Vec<usize> {
        let mut pools: Vec<usize> = self.services_of(workflow).filter_map(|s| s.pool).collect();
        pools.sort_unstable();
        pools.dedup();
        pools
    }

    /// Whether instances of `workflow` can delay each other, which makes them correlated.
    pub fn queues(&self, workflow: &Workflow) -> bool {
        !workflow.arrivals.is_alone() && self.services_of(workflow).any(|s| s.pool.is_some())
    }

    /// Whether the calls of an instance of `workflow` take records that belong together: by context, by
    /// time or by caller.
    pub fn samples_jointly(&self, workflow: &Workflow) -> bool {
        let mut logs =
            self.services_of(workflow).filter_map(|service| service.time.recorded()?.log.as_ref());
        self.contexts_of(workflow).is_some() || logs.any(|log| log.ties_calls())
    }

    /// The first data set from which an instance of `workflow` draws a context.
    pub fn contexts_of(&self, workflow: &Workflow) -> Option<(&DataSet, &Contexts)> {
        self.services_of(workflow).find_map(|service| {
            let data = &self.data[service.time.recorded()?.data];
            Some((data, data.contexts.as_deref()?))
        })
    }
}
