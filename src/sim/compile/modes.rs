//! Where an instance can skip the calendar.
//!
//! A call to a service without a pool meets nobody. At a FIFO pool, a call that nothing but its own
//! deadline can remove is settled as it enters, by the times at which the servers come free. Such
//! calls must be handled in the order in which they enter. Often the flow brings them in that order,
//! and elsewhere they take turns on the calendar.

use super::program::{Mode, Program};
use crate::model::{Arrivals, Distribution, Flow, Model, Removal, Service, Workflow};
use crate::policy::needs::{self, Need, Needs};
use crate::policy::{Policy, Schedule};
use enumset::enum_set;
use std::ops::Range;

/// What every fast path supports of a call.
const DRAWN: Needs = enum_set!(Need::Failures | Need::Changes | Need::Persistence | Need::TIMES);
/// What the direct path supports.
const ONE_CALL: Needs = enum_set!(DRAWN | Need::Errors | Need::Waiting | Need::Escalation);
/// What it supports of a lone instance that makes one call at a time, and so always finds a server.
const ONE_LONE_CALL: Needs = enum_set!(ONE_CALL | Need::WaitingRooms);
/// What a race supports.
const RACE: Needs = enum_set!(DRAWN | Need::SCHEDULING);
/// The flows through which tokens can run ahead.
const FLOWS: Needs = enum_set!(Need::ROUTING | Need::LongRoutes);
/// What leaves a call's work as its service's distribution has it.
const USUAL_TIME: Needs = enum_set!(
    Need::Waiting
        | Need::Escalation
        | Need::Persistence
        | Need::Failures
        | Need::Errors
        | Need::Records
);
/// What leaves a call sure of a reply.
const SURE_REPLY: Needs =
    enum_set!(Need::Waiting | Need::Escalation | Need::Persistence | Need::OwnTimes);

/// Whether anything may skip the calendar. An instance that had would be counted past a horizon, and
/// its calls would be missed by deadlines that look at the pools.
fn may_run_ahead(program: &Program) -> bool {
    let mut deadlines = program.policy.deadlines.iter().flatten();
    program.options.run_ahead
        && program.options.horizon.is_none()
        && !deadlines.any(|deadlines| deadlines.observes_pools())
}

/// The mode of each step of each workflow.
pub fn choose_modes(program: &Program) -> Vec<Vec<Mode>> {
    let model = program.model;
    if !may_run_ahead(program) {
        let all_core = |workflow: &Workflow| vec![Mode::Core; workflow.steps().len()];
        return model.workflows.iter().map(all_core).collect();
    }
    let mut workflows: Vec<Steps> =
        (0..model.workflows.len()).map(|index| Steps::new(program, index)).collect();
    let mut entrances = vec![Entrances::default(); model.pools.len()];
    for steps in &mut workflows {
        steps.leave_deadlines_to_the_core();
        if !steps.workflow.arrivals.is_alone() {
            steps.count_entrances(&mut entrances);
        }
    }
    while workflows.iter_mut().any(|steps| steps.tie_forks(&mut entrances)) {}
    workflows.into_iter().map(|steps| steps.choose(&entrances)).collect()
}

/// For each workflow, whether it can be run by itself without a calendar. Closed-loop clients need
/// one for their arrivals, and a cap for the number in flight.
pub fn runs_in_cohorts(program: &Program, modes: &[Vec<Mode>]) -> Vec<bool> {
    let model = program.model;
    let policy = program.policy;
    let shared_pools = |workflow: &Workflow| match workflow.arrivals {
        Arrivals::Alone => Vec::new(),
        _ => model.pools_of(workflow),
    };
    let mut users = vec![0; model.pools.len()];
    for pool in model.workflows.iter().flat_map(shared_pools) {
        users[pool] += 1;
    }
    let is_allowed = may_run_ahead(program) && !policy.escalates() && policy.in_flight.is_none();
    let in_cohorts = |(workflow, modes): (&Workflow, &Vec<Mode>)| {
        is_allowed
            && modes.iter().all(|mode| matches!(mode, Mode::Direct { .. } | Mode::Race))
            && !matches!(workflow.arrivals, Arrivals::Closed { .. })
            && shared_pools(workflow).iter().all(|&pool| users[pool] == 1)
    };
    model.workflows.iter().zip(modes).map(in_cohorts).collect()
}

/// The places from which a pool is called.
#[derive(Clone, Copy, Default)]
struct Entrances {
    all: usize,
    /// Those that are a workflow's first step, and so enter as instances arrive.
    on_arrival: usize,
    /// Whether any of them needs the core, which then has all of the pool's calls.
    need_core: bool,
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

/// The steps of one workflow.
struct Steps<'a> {
    model: &'a Model,
    policy: &'a Policy,
    workflow: &'a Workflow,
    index: usize,
    needs: Vec<Needs>,
    /// For each step, whether it is left to the core whatever it needs itself.
    left_to_core: Vec<bool>,
    /// The steps of each outermost fork, if an escalation in one branch ends the others.
    forks: Vec<Range<usize>>,
    modes: Vec<Mode>,
}

impl<'a> Steps<'a> {
    fn new(program: &Program<'a>, index: usize) -> Self {
        let model = program.model;
        let workflow = &model.workflows[index];
        let count = workflow.steps().len();
        let mut steps = Steps {
            model,
            policy: program.policy,
            workflow,
            index,
            needs: (0..count)
                .map(|step| needs::of_step(model, program.policy, index, step))
                .collect(),
            left_to_core: vec![!FLOWS.is_superset(needs::of_flow(workflow.flow())); count],
            forks: Vec::new(),
            modes: vec![Mode::Core; count],
        };
        // Only calls in the core can be counted at their pool, or seen to come from an unstable line.
        let is_observed =
            |pool: usize| program.pools[pool].is_watched || program.pools[pool].keeps_states;
        for step in 0..count {
            steps.left_to_core[step] |= steps.pools(step).any(is_observed);
        }
        steps
    }

    /// Whether a fast path that supports these needs may take `step`.
    fn fits(&self, step: usize, supported: Needs) -> bool {
        !self.left_to_core[step] && supported.is_superset(self.needs[step])
    }

    /// The candidate that `step` calls, which must make one call.
    fn only_candidate(&self, step: usize) -> u32 {
        let schedule = self.policy.invocations[self.index][step].fixed();
        schedule.and_then(Schedule::single).expect("the step makes one call") as u32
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

    /// The distribution of the work of the one call at `step`, if nothing else has a say in it.
    fn usual_time(&self, step: usize) -> Option<&'a Distribution> {
        let service = self.called(step)[0];
        let is_usual = USUAL_TIME.is_superset(self.needs[step]) && service.error_time.is_none();
        is_usual.then_some(&service.time)
    }

    /// Whether the one call at `step` is sure to hold its server for some time.
    fn takes_time(&self, step: usize) -> bool {
        self.model.activities[self.workflow.steps()[step]].scale >= 1.0
            && self.usual_time(step).is_some_and(Distribution::is_positive)
    }

    /// Marks the steps whose deadlines cannot be settled ahead, whatever their pools.
    fn leave_deadlines_to_the_core(&mut self) {
        let Some(deadlines) = &self.policy.deadlines[self.index] else { return };
        let at_deadline = self.policy.removal == Removal::AtDeadline;
        for step in 0..self.modes.len() {
            // Whether a call without work is in time can hang on the order of deadlines at one instant.
            let waits = self.needs[step].contains(Need::Waiting);
            self.left_to_core[step] |= at_deadline && waits && !self.takes_time(step);
        }
        self.forks = outermost_forks(self.workflow.flow());
        for fork in self.forks.clone() {
            // Branches that can only be lost at one shared deadline need not know of each other.
            let shared = deadlines.fixed(fork.start);
            let is_alike = |step| self.fits(step, SURE_REPLY) && deadlines.fixed(step) == shared;
            if !at_deadline || shared.is_none() || !fork.clone().all(is_alike) {
                self.left_to_core[fork].fill(true);
            }
        }
    }

    fn count_entrances(&self, entrances: &mut [Entrances]) {
        let mut first = self.workflow.flow();
        while let Flow::Sequence(parts) = first
            && let Some(part) = parts.first()
        {
            first = part;
        }
        for step in 0..self.modes.len() {
            for pool in self.pools(step) {
                entrances[pool].all += 1;
                entrances[pool].on_arrival += usize::from(*first == Flow::Step(step));
                entrances[pool].need_core |= !self.fits(step, ONE_CALL);
            }
        }
    }

    /// Leaves a whole fork to the core if one of its calls is there, and with it the fork's pools.
    /// Returns whether that changed anything.
    fn tie_forks(&mut self, entrances: &mut [Entrances]) -> bool {
        let alone = self.workflow.arrivals.is_alone();
        let mut changed = false;
        for fork in self.forks.clone() {
            if self.left_to_core[fork.start] {
                continue;
            }
            let pools: Vec<usize> = fork.clone().flat_map(|step| self.pools(step)).collect();
            if pools.iter().any(|&pool| alone || entrances[pool].need_core) {
                for pool in pools {
                    entrances[pool].need_core |= !alone;
                }
                self.left_to_core[fork].fill(true);
                changed = true;
            }
        }
        changed
    }

    fn choose(mut self, entrances: &[Entrances]) -> Vec<Mode> {
        let alone = self.workflow.arrivals.is_alone();
        let steps = 0..self.modes.len();
        let always_finds_a_server = alone
            && !self.workflow.flow().forks()
            && steps.clone().all(|step| self.fits(step, ONE_LONE_CALL));
        for step in steps {
            if always_finds_a_server || self.fits(step, ONE_CALL - Need::Waiting) {
                let candidate = self.only_candidate(step);
                self.modes[step] = Mode::Direct { candidate, queues: false };
            } else if self.fits(step, RACE) {
                self.modes[step] = Mode::Race;
            }
        }
        if !alone {
            self.follow(self.workflow.flow(), Some(Order::Arrival), entrances);
        }
        self.modes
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
            Flow::Xor(branches) | Flow::Any(branches) => {
                for (_, branch) in branches {
                    self.follow(branch, order, entrances);
                }
                None
            }
            Flow::Routes(routes) => {
                // Only the first state can be sure of an order, unless a loop leads back to it.
                let mut order = order.filter(|_| routes.stages()[0].repeat == 0.0);
                for state in routes.states() {
                    self.follow(&state.flow, order.take(), entrances);
                }
                None
            }
            Flow::Loop { body, .. } => self.follow(body, None, entrances),
            Flow::Dag(tasks) => {
                let mut after_task = Vec::with_capacity(tasks.len());
                for task in tasks {
                    let order = joined(task.after.iter().map(|&before| after_task[before]), order);
                    after_task.push(self.follow(&task.flow, order, entrances));
                }
                joined(after_task.into_iter(), order)
            }
        }
    }

    fn follow_step(
        &mut self,
        step: usize,
        order: Option<Order>,
        entrances: &[Entrances],
    ) -> Option<Order> {
        if !self.fits(step, ONE_CALL) {
            return None;
        }
        let Some(pool) = self.called(step)[0].pool else {
            let is_constant = matches!(self.usual_time(step), Some(Distribution::Constant(_)));
            return order.filter(|_| is_constant);
        };
        let Entrances { all, on_arrival, need_core } = entrances[pool];
        if need_core {
            return None;
        }
        let candidate = self.only_candidate(step);
        let order = match order {
            Some(order) if all == 1 || on_arrival == all => {
                self.modes[step] = Mode::Direct { candidate, queues: true };
                order
            }
            _ => {
                self.modes[step] = Mode::Turn { candidate };
                Order::Turns(step)
            }
        };
        let keeps_order = self.model.pools[pool].servers == 1
            && (order == Order::Arrival || self.takes_time(step));
        keeps_order.then_some(order)
    }
}

/// The order after a join of `branches`; without any, that `before` it.
fn joined(branches: impl Iterator<Item = Option<Order>>, before: Option<Order>) -> Option<Order> {
    branches.reduce(|a, b| if a == b { a } else { None }).unwrap_or(before)
}

/// The steps of each block of several branches side by side that is within no other.
fn outermost_forks(flow: &Flow) -> Vec<Range<usize>> {
    fn walk(flow: &Flow, next_step: &mut usize, forks: &mut Vec<Range<usize>>) {
        if let Flow::Step(_) = flow {
            *next_step += 1;
        } else if flow.is_fork() {
            let steps = *next_step..*next_step + flow.visits().len();
            *next_step = steps.end;
            if !steps.is_empty() {
                forks.push(steps);
            }
        } else {
            for part in flow.parts() {
                walk(part, next_step, forks);
            }
        }
    }
    let mut forks = Vec::new();
    walk(flow, &mut 0, &mut forks);
    forks
}
