//! Where an instance can skip the calendar.
//!
//! A call to a service without a pool meets nobody. At a FIFO pool, a call that nothing but its own
//! deadline can remove is settled as it enters, by the times at which the servers come free. Such
//! calls must be handled in the order in which they enter. Often the flow brings them in that order,
//! and elsewhere they take turns on the calendar.

use super::program::NONE;
use crate::model::{Arrivals, Client, Distribution, Flow, Model, Removal, Service, Workflow};
use crate::policy::{Invocation, Policy, Schedule};
use std::ops::Range;

/// How a step's visits are simulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    /// One call. If it `queues`, its pool is entered in order.
    Single { candidate: u32, queues: bool },
    /// One call to a pool that is reached out of order. The calendar only says whose turn it is.
    Turn { candidate: u32 },
    /// Any schedule of calls that never wait.
    Race,
    /// Event by event. `single` is the candidate if the step makes one plain call, else `NONE`.
    Calendar { single: u32 },
}

/// The rules of a step, unless its schedule alone decides its calls. An error hastens the next call,
/// so services that have errors bring rules with them.
pub(super) fn rules<'a>(
    model: &Model,
    policy: &'a Policy,
    activity: usize,
    invocation: &Invocation,
) -> Option<&'a Client> {
    let errs = model.activities[activity]
        .services
        .iter()
        .any(|&service| model.services[service].can_err());
    policy
        .rules(activity)
        .or((errs && invocation.fixed().and_then(Schedule::single).is_none())
            .then_some(&Client::PLAIN))
}

/// The mode of each step of each workflow. Without `ahead`, all are on the calendar.
pub(super) fn modes(
    model: &Model,
    policy: &Policy,
    managed: &[bool],
    ahead: bool,
) -> Vec<Vec<Mode>> {
    let steps = |index| Steps::new(model, policy, index, managed);
    let mut workflows: Vec<_> = (0..model.workflows.len()).map(steps).collect();
    if ahead {
        let mut entrances = vec![Entrances::default(); model.pools.len()];
        workflows.iter_mut().for_each(Steps::time_deadlines);
        let streams = workflows.iter().filter(|steps| !steps.workflow.arrivals.is_alone());
        streams.for_each(|steps| steps.count_entrances(&mut entrances));
        while workflows.iter_mut().any(|steps| steps.tie_forks(&mut entrances)) {}
        workflows.iter_mut().for_each(|steps| steps.choose(&entrances));
    }
    workflows.into_iter().map(|steps| steps.modes).collect()
}

/// For each workflow, whether it can be run by itself without a calendar. Closed-loop clients need
/// one for their arrivals.
pub(super) fn apart(model: &Model, modes: &[Vec<Mode>], ahead: bool) -> Vec<bool> {
    let pools = |w: &Workflow| if w.arrivals.is_alone() { Vec::new() } else { model.pools_of(w) };
    let mut users = vec![0; model.pools.len()];
    model.workflows.iter().flat_map(pools).for_each(|pool| users[pool] += 1);
    let apart = |(workflow, modes): (&Workflow, &Vec<Mode>)| {
        ahead
            && !modes.iter().any(|mode| matches!(mode, Mode::Calendar { .. } | Mode::Turn { .. }))
            && !matches!(workflow.arrivals, Arrivals::Closed { .. })
            && pools(workflow).iter().all(|&pool| users[pool] == 1)
    };
    model.workflows.iter().zip(modes).map(apart).collect()
}

/// The places from which a pool is called.
#[derive(Clone, Copy, Default)]
struct Entrances {
    all: usize,
    /// Those that are a workflow's first step, and so enter as instances arrive.
    on_arrival: usize,
    /// Whether the calls of any cannot be settled as they enter.
    unsettled: bool,
}

/// An order in which tokens come to a place, both in simulated time and as they are handled.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    /// That of their instances' arrivals, which is also the order at one instant.
    Arrival,
    /// That of their turns at this step. Instances have overtaken each other, so it holds only as
    /// long as no two tokens come at one instant.
    Turns(usize),
}

struct Steps<'a> {
    model: &'a Model,
    workflow: &'a Workflow,
    index: usize,
    policy: &'a Policy,
    managed: &'a [bool],
    modes: Vec<Mode>,
    /// For each step, whether it needs the calendar's watch over its deadline.
    timed: Vec<bool>,
    /// The steps of each outermost fork, if an escalation in one branch ends the others.
    forks: Vec<Range<usize>>,
}

impl<'a> Steps<'a> {
    fn new(model: &'a Model, policy: &'a Policy, index: usize, managed: &'a [bool]) -> Self {
        let workflow = &model.workflows[index];
        let (count, (modes, forks)) = (workflow.steps().len(), Default::default());
        let timed = vec![false; count];
        let steps = Steps { model, workflow, index, policy, managed, modes, timed, forks };
        let single = |step| steps.single(step).map_or(NONE, |single| single as u32);
        let modes = (0..count).map(|step| Mode::Calendar { single: single(step) }).collect();
        Steps { modes, ..steps }
    }

    /// Marks the steps whose deadlines cannot be settled ahead, whatever their pools.
    fn time_deadlines(&mut self) {
        let Some(deadlines) = &self.policy.deadlines[self.index] else { return };
        let at_deadline = self.policy.removal == Removal::AtDeadline;
        // Whether a call without work is in time can hang on the order of deadlines at one instant.
        let settles = |step| {
            self.single(step).is_some()
                && (!at_deadline || self.called(step)[0].pool.is_none() || self.takes_time(step))
        };
        self.timed = (0..self.modes.len()).map(|step| !settles(step)).collect();
        self.forks = outermost_forks(self.workflow.flow());
        for fork in self.forks.clone() {
            // Branches that can only be lost at one shared deadline need not know of each other.
            let shared = deadlines.fixed(fork.start).filter(|_| at_deadline);
            let alike = |step: usize| {
                !self.timed[step] && deadlines.fixed(step) == shared && self.always_replies(step)
            };
            if shared.is_none() || !fork.clone().all(alike) {
                self.timed[fork].fill(true);
            }
        }
    }

    fn is_ruled(&self, step: usize) -> bool {
        rules(
            self.model,
            self.policy,
            self.workflow.steps()[step],
            &self.policy.invocations[self.index][step],
        )
        .is_some()
    }

    fn single(&self, step: usize) -> Option<usize> {
        self.policy.invocations[self.index][step]
            .fixed()
            .and_then(Schedule::single)
            .filter(|_| !self.is_ruled(step))
    }

    /// The services that the policy can call at `step`.
    fn called(&self, step: usize) -> Vec<&'a Service> {
        let listed = &self.model.activities[self.workflow.steps()[step]].services;
        let candidates = self.policy.candidates(self.model, self.index, step).into_iter();
        candidates.map(|candidate| &self.model.services[listed[candidate]]).collect()
    }

    fn pools(&self, step: usize) -> impl Iterator<Item = usize> + use<'a> {
        self.called(step).into_iter().filter_map(|service| service.pool)
    }

    /// Whether each call of `step` is sure to hold its server for some time.
    fn takes_time(&self, step: usize) -> bool {
        let plain = |s: &Service| s.changes.is_empty() && !s.own_time && s.error_time.is_none();
        self.model.activities[self.workflow.steps()[step]].scale >= 1.0
            && self.called(step).iter().all(|service| plain(service) && service.time.is_positive())
    }

    fn always_replies(&self, step: usize) -> bool {
        self.called(step).iter().all(|s| {
            s.failure + s.error == 0.0 && s.changes.is_empty() && s.time.recorded().is_none()
        })
    }

    fn count_entrances(&self, entrances: &mut [Entrances]) {
        let mut first = self.workflow.flow();
        while let Flow::Sequence(parts) = first
            && let Some(part) = parts.first()
        {
            first = part;
        }
        for step in 0..self.modes.len() {
            let settles = self.single(step).is_some() && !self.timed[step];
            for pool in self.pools(step) {
                let plain = !self.managed[pool] && self.model.pools[pool].waiting_room.is_none();
                entrances[pool].all += 1;
                entrances[pool].on_arrival += usize::from(*first == Flow::Step(step));
                entrances[pool].unsettled |= !(settles && plain);
            }
        }
    }

    /// Puts a whole fork on the calendar if one of its calls is there, and with it the fork's pools.
    /// Returns whether that changed anything.
    fn tie_forks(&mut self, entrances: &mut [Entrances]) -> bool {
        let (alone, mut changed) = (self.workflow.arrivals.is_alone(), false);
        for fork in self.forks.clone() {
            if self.timed[fork.start] {
                continue;
            }
            let pools: Vec<usize> = fork.clone().flat_map(|step| self.pools(step)).collect();
            if pools.iter().any(|&p| alone || entrances[p].unsettled) {
                pools.iter().for_each(|&pool| entrances[pool].unsettled |= !alone);
                self.timed[fork].fill(true);
                changed = true;
            }
        }
        changed
    }

    fn choose(&mut self, entrances: &[Entrances]) {
        let (alone, steps) = (self.workflow.arrivals.is_alone(), 0..self.modes.len());
        let plain = self.model.pools_of(self.workflow).iter().all(|&pool| !self.managed[pool]);
        let one_call_at_a_time = plain
            && !self.workflow.flow().forks()
            && steps.clone().all(|step| self.single(step).is_some());
        for step in steps {
            let meets_nobody = alone && one_call_at_a_time
                || !self.is_ruled(step) && self.pools(step).next().is_none();
            if meets_nobody && !self.timed[step] {
                let free = |candidate| Mode::Single { candidate: candidate as u32, queues: false };
                self.modes[step] = self.single(step).map_or(Mode::Race, free);
            }
        }
        if !alone {
            self.follow(self.workflow.flow(), Some(Order::Arrival), entrances);
        }
    }

    /// Given the order in which tokens enter `flow`, if they have one, chooses the modes of its
    /// steps that queue, and returns the order in which tokens leave it.
    fn follow(
        &mut self,
        flow: &Flow,
        order: Option<Order>,
        entrances: &[Entrances],
    ) -> Option<Order> {
        match flow {
            Flow::Step(step) => self.follow_step(*step, order, entrances),
            Flow::Sequence(parts) => {
                parts.iter().fold(order, |order, part| self.follow(part, order, entrances))
            }
            Flow::And(parts) => {
                joined(parts.iter().map(|part| self.follow(part, order, entrances)), order)
            }
            Flow::Xor(branches) => {
                for (_, branch) in branches {
                    self.follow(branch, order, entrances);
                }
                None
            }
            Flow::Loop { body, .. } => self.follow(body, None, entrances),
            Flow::Dag(tasks) => {
                let mut left = Vec::with_capacity(tasks.len());
                for task in tasks {
                    let order = joined(task.after.iter().map(|&before| left[before]), order);
                    left.push(self.follow(&task.flow, order, entrances));
                }
                joined(left.into_iter(), order)
            }
        }
    }

    fn follow_step(
        &mut self,
        step: usize,
        order: Option<Order>,
        entrances: &[Entrances],
    ) -> Option<Order> {
        let candidate = self.single(step).filter(|_| !self.timed[step])? as u32;
        let service = self.called(step)[0];
        let Some(pool) = service.pool else {
            let constant = matches!(service.time, Distribution::Constant(_))
                && service.changes.is_empty()
                && !service.own_time;
            return order.filter(|_| constant);
        };
        let Entrances { all, on_arrival, unsettled } = entrances[pool];
        if unsettled {
            return None;
        }
        let order = order.filter(|_| all == 1 || on_arrival == all);
        self.modes[step] = match order {
            Some(_) => Mode::Single { candidate, queues: true },
            None => Mode::Turn { candidate },
        };
        let kept = |order: &Order| {
            self.model.pools[pool].servers == 1
                && (*order == Order::Arrival || self.takes_time(step))
        };
        order.or(Some(Order::Turns(step))).filter(kept)
    }
}

/// The order after a join of `branches`; without any, that `before` it.
fn joined(branches: impl Iterator<Item = Option<Order>>, before: Option<Order>) -> Option<Order> {
    branches.reduce(|a, b| a.filter(|_| a == b)).unwrap_or(before)
}

/// The steps of each `and` or `dag` of several branches that is within no other.
fn outermost_forks(flow: &Flow) -> Vec<Range<usize>> {
    fn walk(flow: &Flow, steps: &mut usize, forks: &mut Vec<Range<usize>>) {
        match flow {
            Flow::Step(_) => *steps += 1,
            Flow::And(_) | Flow::Dag(_) if flow.parts().len() > 1 => {
                let first = std::mem::replace(steps, *steps + flow.visits().len());
                forks.extend((first < *steps).then_some(first..*steps));
            }
            _ => flow.parts().iter().for_each(|part| walk(part, steps, forks)),
        }
    }
    let mut forks = Vec::new();
    walk(flow, &mut 0, &mut forks);
    forks
}
