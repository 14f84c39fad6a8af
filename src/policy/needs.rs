//! What a model and a policy ask of whoever works them out.
//!
//! A fast path, a formula or a planner lists the needs that it supports, and declines the rest. The
//! functions here name every field of what they look at. A new field therefore does not compile until
//! somebody has decided what it needs, and a new need is declined everywhere until it is listed.

use super::{Attempt, Invocation, Policy, PoolPolicy};
use crate::engine::Time;
use crate::model::{
    Activity, Client, Flow, Model, Pool, Replicas, Retry, Service, Sharing, Workflow, limits,
};
use enumset::{EnumSet, EnumSetType, enum_set};

/// One feature that a shortcut may not know. Of several, the first is given as the reason to decline.
#[derive(Debug, EnumSetType)]
pub enum Need {
    Waiting,
    WaitingRooms,
    Faults,
    Failures,
    Errors,
    Sandboxes,
    Changes,
    Cap,
    Disciplines,
    Admission,
    Escalation,
    DeadlinesByLoad,
    Timeouts,
    Retries,
    Budgets,
    HedgeGates,
    Replicas,
    Persistence,
    Records,
    OwnTimes,
    Schedules,
    ScheduledTimeouts,
    ChosenSchedules,
    Forks,
    Choices,
    Loops,
    LongRoutes,
}

/// Some needs: those that a model has, or those that a shortcut supports.
pub type Needs = EnumSet<Need>;

impl Need {
    /// The blocks of a flow that only route tokens.
    pub const ROUTING: Needs = enum_set!(Need::Forks | Need::Choices | Need::Loops);
    /// Ways to come by a call's time that ask for no state.
    pub const TIMES: Needs = enum_set!(Need::Records | Need::OwnTimes);
    /// Calls that leave at times which are set when the visit begins.
    pub const SCHEDULING: Needs =
        enum_set!(Need::Schedules | Need::ScheduledTimeouts | Need::ChosenSchedules);
    /// What a client does besides following its schedule.
    pub const CLIENT_RULES: Needs = enum_set!(
        Need::Timeouts | Need::Retries | Need::Budgets | Need::HedgeGates | Need::Replicas
    );
    /// Pools, however they are run.
    pub const POOLS: Needs = enum_set!(
        Need::Waiting | Need::WaitingRooms | Need::Disciplines | Need::Admission | Need::Sandboxes
    );
    /// Behaviour that depends on the clock.
    pub const CHANGING: Needs = enum_set!(Need::Faults | Need::Changes);
    /// Deadlines of activities.
    pub const DEADLINES: Needs = enum_set!(Need::Escalation | Need::DeadlinesByLoad);

    /// Any flow of visits, whatever their services, pools and clients do. A planner that knows these
    /// needs makes its plan on an idle system, or by trials, and lists its caveats.
    pub const FLAT: Needs = enum_set!(
        Need::ROUTING
            | Need::TIMES
            | Need::SCHEDULING
            | Need::CLIENT_RULES
            | Need::POOLS
            | Need::CHANGING
            | Need::DEADLINES
            | Need::Failures
            | Need::Errors
            | Need::Persistence
            | Need::Cap
    );

    /// How a message names it, as in "the formulas leave out ...".
    pub fn reason(self) -> &'static str {
        match self {
            Need::Waiting => "waiting for servers",
            Need::WaitingRooms => "waiting rooms",
            Need::Faults => "faults",
            Need::Failures => "calls that fail",
            Need::Errors => "calls that end in errors",
            Need::Sandboxes => "cold starts",
            Need::Changes => "services that change",
            Need::Cap => "a cap on instances in flight",
            Need::Disciplines => "disciplines other than FIFO",
            Need::Admission => "admission rules",
            Need::Escalation => "escalation",
            Need::DeadlinesByLoad => "deadlines that look at the pools",
            Need::Timeouts | Need::ScheduledTimeouts => "time-outs",
            Need::Retries => "retries",
            Need::Budgets => "budgets",
            Need::HedgeGates => "gates on hedges",
            Need::Replicas => "a choice among replicas",
            Need::Persistence => "persistence",
            Need::Records => "recorded times",
            Need::OwnTimes => "the times of recorded requests",
            Need::Schedules => "visits of several calls",
            Need::ChosenSchedules => "schedules that are chosen during the run",
            Need::Forks => "branches that run side by side",
            Need::Choices => "choices",
            Need::Loops => "loops",
            Need::LongRoutes => "`routes` with so many states and rounds",
        }
    }
}

/// Why something that supports only these needs must decline, if it must.
pub fn declined(needs: Needs, supported: Needs) -> Option<&'static str> {
    let unsupported = needs - supported;
    unsupported.iter().next().map(Need::reason)
}

/// The needs whose condition holds.
fn those<const N: usize>(conditions: [(Need, bool); N]) -> Needs {
    let mut needs = Needs::empty();
    for (need, holds) in conditions {
        if holds {
            needs |= need;
        }
    }
    needs
}

/// What a call to `service` needs, under any policy.
pub fn of_service(model: &Model, service: &Service) -> Needs {
    let Service {
        name: _,
        time,
        own_time,
        pool,
        cost: _,
        failure,
        error: _,
        error_time: _,
        compensation: _,
        estimate: _,
        sandbox,
        changes,
    } = service;
    let mut needs = those([
        (Need::Records, time.recorded().is_some()),
        (Need::OwnTimes, *own_time),
        (Need::Failures, *failure > 0.0 || changes.iter().any(|change| change.failure > Some(0.0))),
        (Need::Errors, service.can_err()),
        (Need::Sandboxes, sandbox.is_some()),
        (Need::Changes, !changes.is_empty()),
    ]);
    if let Some(pool) = *pool {
        let Pool { name: _, servers: _, waiting_room } = model.pools[pool];
        needs |= those([(Need::Waiting, true), (Need::WaitingRooms, waiting_room.is_some())]);
    }
    needs
}

/// What `activity` needs, besides what its services do.
fn of_activity(activity: &Activity) -> Needs {
    let Activity {
        name: _,
        services: _,
        compensation: _,
        escalation: _,
        scale: _,
        persistence,
        transit: _,
    } = activity;
    those([(Need::Persistence, *persistence > Some(0.0))])
}

/// What the blocks of `flow` need.
pub fn of_flow(flow: &Flow) -> Needs {
    let mut needs = match flow {
        Flow::Step(_) | Flow::Sequence(_) => Needs::empty(),
        Flow::And(parts) => those([(Need::Forks, parts.len() > 1)]),
        Flow::Dag(tasks) => those([(Need::Forks, tasks.len() > 1)]),
        Flow::Xor(_) => Need::Choices.into(),
        Flow::Any(branches) => those([(Need::Choices, true), (Need::Forks, branches.len() > 1)]),
        Flow::Routes(routes) => those([
            (Need::Choices, true),
            (Need::Loops, routes.stages().iter().any(|stage| stage.repeat > 0.0)),
            (Need::LongRoutes, routes.passages() > limits::PLANNED_PASSAGES),
        ]),
        Flow::Loop { body: _, repeat: _ } => Need::Loops.into(),
    };
    for part in flow.parts() {
        needs |= of_flow(part);
    }
    needs
}

/// What every step of every workflow needs, under any policy.
fn of_model(model: &Model) -> Needs {
    let Model {
        data: _,
        pools: _,
        services: _,
        activities: _,
        workflows: _,
        generators: _,
        faults,
    } = model;
    those([(Need::Faults, !faults.is_empty())])
}

/// What `workflow` needs under any policy, with every service that it lists.
pub fn of_workflow(model: &Model, workflow: &Workflow) -> Needs {
    let Workflow {
        name: _,
        flow,
        steps,
        arrivals: _,
        durations: _,
        start: _,
        duration: _,
        instances: _,
        deadline: _,
        target: _,
        recover_within: _,
        priority: _,
        answer_time: _,
    } = workflow;
    let mut needs = of_model(model) | of_flow(flow);
    for &activity in steps {
        needs |= of_activity(&model.activities[activity]);
    }
    for service in model.services_of(workflow) {
        needs |= of_service(model, service);
    }
    needs
}

/// What the rules of `client` need.
pub fn of_client(client: &Client) -> Needs {
    let Client { replicas, timeout, retry, budget, hedge_chance, hedge_only_idle } = *client;
    let Retry { count, backoff: _, multiplier: _, max_backoff: _, jitter: _ } = retry;
    those([
        (Need::Replicas, replicas != Replicas::Listed),
        (Need::Timeouts, timeout != Time::NEVER),
        (Need::Retries, count > 0),
        (Need::Budgets, budget.is_some()),
        (Need::HedgeGates, hedge_chance < 1.0 || hedge_only_idle),
    ])
}

fn of_invocation(invocation: &Invocation) -> Needs {
    let schedule = match invocation {
        Invocation::Fixed(schedule) => schedule,
        Invocation::Chosen(_) => return Need::ChosenSchedules.into(),
    };
    let mut needs = those([(Need::Schedules, schedule.attempts().len() != 1)]);
    for &Attempt { candidate: _, offset, timeout } in schedule.attempts() {
        needs |= those([
            (Need::Schedules, offset != Time::ZERO),
            (Need::ScheduledTimeouts, timeout != Time::NEVER),
        ]);
    }
    needs
}

fn of_pool(pool: &PoolPolicy) -> Needs {
    let PoolPolicy { ranking, sharing, admission, queue_limit, drops_expired } = pool;
    those([
        (Need::Disciplines, ranking.is_some() || *sharing != Sharing::ToCompletion),
        (Need::Admission, !admission.is_empty() || queue_limit.is_some() || *drops_expired),
    ])
}

/// What a visit to one step of a workflow needs under `policy`, with the services that it can call.
pub fn of_step(model: &Model, policy: &Policy, workflow: usize, step: usize) -> Needs {
    let Policy {
        invocations,
        clients: _,
        losers: _,
        memory: _,
        deadlines,
        removal: _,
        pools,
        in_flight,
    } = policy;
    let activity_index = model.workflows[workflow].steps()[step];
    let activity = &model.activities[activity_index];
    let mut needs = of_model(model)
        | of_activity(activity)
        | of_invocation(&invocations[workflow][step])
        | of_client(policy.client(activity_index))
        | those([(Need::Cap, in_flight.is_some())]);
    if let Some(deadlines) = &deadlines[workflow] {
        needs |=
            those([(Need::Escalation, true), (Need::DeadlinesByLoad, deadlines.observes_pools())]);
    }
    for candidate in policy.candidates(model, workflow, step) {
        let service = &model.services[activity.services[candidate]];
        needs |= of_service(model, service);
        if let Some(pool) = service.pool {
            needs |= of_pool(&pools[pool]);
        }
    }
    needs
}

/// What the workflow with this index needs under `policy`, with every service that it lists.
pub fn under_policy(model: &Model, policy: &Policy, workflow: usize) -> Needs {
    let mut needs = of_workflow(model, &model.workflows[workflow]);
    for step in 0..model.workflows[workflow].steps().len() {
        needs |= of_step(model, policy, workflow, step);
    }
    needs
}
