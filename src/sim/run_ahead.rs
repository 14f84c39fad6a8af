//! Where an instance can skip the calendar.
//!
//! A call to a service without a pool meets nobody. A FIFO pool whose calls are never abandoned
//! needs only the times at which its servers come free, provided that the calls are handled in the
//! order in which they enter it.

use super::program::NONE;
use crate::model::{Arrivals, Client, Distribution, Flow, Model, Service, Workflow};
use crate::policy::{Invocation, Policy, Schedule};

/// How a step's visits are simulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    /// One call. If it `queues`, its pool is entered in order.
    Single { candidate: u32, queues: bool },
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
        .any(|&service| model.services[service].error > 0.0);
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
    let steps = |(index, workflow)| {
        let mut steps = Steps { model, policy, index, workflow, managed, modes: Vec::new() };
        let on_calendar = |step| Mode::Calendar {
            single: steps.single(step).map_or(NONE, |single| single as u32),
        };
        steps.modes = (0..workflow.steps().len()).map(on_calendar).collect();
        steps
    };
    let mut workflows: Vec<_> = model.workflows.iter().enumerate().map(steps).collect();
    if ahead {
        let mut entrances = vec![Entrances::default(); model.pools.len()];
        let streams = workflows.iter().filter(|steps| !steps.workflow.arrivals.is_alone());
        streams.for_each(|steps| steps.count_entrances(&mut entrances));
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
            && !modes.iter().any(|mode| matches!(mode, Mode::Calendar { .. }))
            && !matches!(workflow.arrivals, Arrivals::Closed { .. })
            && pools(workflow).iter().all(|&pool| users[pool] == 1)
    };
    model.workflows.iter().zip(modes).map(apart).collect()
}

/// The places from which a pool is called.
#[derive(Clone, Copy, Default)]
struct Entrances {
    all: usize,
    /// Those that are a workflow's first step and make one call, and so enter as instances arrive.
    on_arrival: usize,
}

struct Steps<'a> {
    model: &'a Model,
    workflow: &'a Workflow,
    index: usize,
    policy: &'a Policy,
    managed: &'a [bool],
    modes: Vec<Mode>,
}

impl<'a> Steps<'a> {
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

    fn count_entrances(&self, entrances: &mut [Entrances]) {
        let mut first = self.workflow.flow();
        while let Flow::Sequence(parts) = first
            && let Some(part) = parts.first()
        {
            first = part;
        }
        for step in 0..self.modes.len() {
            let on_arrival = *first == Flow::Step(step) && self.single(step).is_some();
            for pool in self.called(step).iter().filter_map(|service| service.pool) {
                entrances[pool].all += 1;
                entrances[pool].on_arrival += usize::from(on_arrival);
            }
        }
    }

    fn choose(&mut self, entrances: &[Entrances]) {
        let (alone, steps) = (self.workflow.arrivals.is_alone(), 0..self.modes.len());
        let plain = self.model.pools_of(self.workflow).iter().all(|&pool| !self.managed[pool]);
        let one_call_at_a_time = plain
            && !self.workflow.flow().forks()
            && steps.clone().all(|step| self.single(step).is_some());
        for step in steps {
            if alone && one_call_at_a_time
                || !self.is_ruled(step) && self.called(step).iter().all(|s| s.pool.is_none())
            {
                let free = |candidate| Mode::Single { candidate: candidate as u32, queues: false };
                self.modes[step] = self.single(step).map_or(Mode::Race, free);
            }
        }
        if !alone {
            self.follow(self.workflow.flow(), true, entrances);
        }
    }

    /// Given whether instances enter `flow` in the order of their arrival without having touched
    /// the calendar, marks its pools and returns whether they also leave it so.
    fn follow(&mut self, flow: &Flow, ordered: bool, entrances: &[Entrances]) -> bool {
        if !ordered {
            return false;
        }
        match flow {
            Flow::Step(step) => {
                let Some(candidate) = self.single(*step) else { return false };
                let service = self.called(*step)[0];
                let constant =
                    matches!(service.time, Distribution::Constant(_)) && service.changes.is_empty();
                let Some(index) = service.pool else { return constant };
                let (pool, Entrances { all, on_arrival }) =
                    (&self.model.pools[index], entrances[index]);
                if self.managed[index] || pool.waiting_room.is_some() || all > 1 && on_arrival < all
                {
                    return false;
                }
                self.modes[*step] = Mode::Single { candidate: candidate as u32, queues: true };
                pool.servers == 1
            }
            Flow::Sequence(parts) => parts.iter().all(|part| self.follow(part, true, entrances)),
            Flow::And(parts) => {
                parts.iter().filter(|part| !self.follow(part, true, entrances)).count() == 0
            }
            Flow::Xor(branches) => {
                for (_, branch) in branches {
                    self.follow(branch, true, entrances);
                }
                false
            }
            Flow::Loop { .. } => false,
            Flow::Dag(tasks) => {
                let mut left = Vec::with_capacity(tasks.len());
                for task in tasks {
                    let ordered = task.after.iter().all(|&before| left[before]);
                    left.push(self.follow(&task.flow, ordered, entrances));
                }
                !left.contains(&false)
            }
        }
    }
}
