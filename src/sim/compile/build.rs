//! Compiles a model and a policy.

use super::link::link;
use super::modes::{choose_modes, runs_in_cohorts};
use super::program::{Graph, PoolUse, Program};
use super::rank::Ranks;
use super::slots::Slots;
use super::steps::{add_steps, price_unit};
use crate::engine::Time;
use crate::model::{Effect, Model, Period, Workflow};
use crate::policy::{Invocation, Policy};
use crate::sim::draw::player::Lead;
use crate::sim::draw::sampler::ContextPicker;
use crate::sim::options::{Error, Options};
use crate::sim::setup::{Line, Place, Setup};

pub fn compile<'a>(
    model: &'a Model,
    policy: &'a Policy,
    options: Options,
    setup: Setup,
) -> Result<Program<'a>, Error> {
    check_fit(model, policy)?;
    let periods = periods(model, options, &setup);
    let mut program = Program {
        model,
        policy,
        options,
        ranks: Ranks::new(model, policy),
        workflows: Vec::new(),
        steps: Vec::new(),
        gateways: Vec::new(),
        upstream: Vec::new(),
        sites: Vec::new(),
        client_states: 0,
        pools: pool_uses(model, policy, options, &setup, &periods),
        lines: Vec::new(),
        setup,
    };
    let modes = choose_modes(&program);
    let in_cohorts = runs_in_cohorts(&program, &modes);
    let watched = watched_workflows(&program);
    let mut ranges = Vec::new();
    for (index, modes) in modes.iter().enumerate() {
        let first_step = program.steps.len();
        let first_site = program.sites.len();
        add_steps(&mut program, index, modes);
        ranges.push((first_step..program.steps.len(), first_site..program.sites.len()));
    }
    program.upstream = vec![0; program.steps.len()];
    for (index, (steps, sites)) in ranges.into_iter().enumerate() {
        let workflow = &model.workflows[index];
        let linked = link(&mut program, workflow.flow(), steps.start);
        let has_windows = options.window > Some(Time::ZERO) && !workflow.arrivals.is_alone();
        let judged_contexts = workflow.target.and(model.contexts_of(workflow));
        program.workflows.push(Graph {
            entry: linked.entry,
            steps,
            sites,
            period: periods[index],
            outages: model.outages(workflow),
            judged_before: judged_before(workflow, options.horizon),
            slots: Slots::of(model, workflow),
            held_up: false,
            is_watched: watched[index],
            cells: linked.cells,
            leaves_cells_set: policy.memory > 0 || linked.has_loops,
            runs_in_cohorts: in_cohorts[index],
            deadline: workflow.deadline.unwrap_or(Time::NEVER),
            price_unit: price_unit(model, workflow),
            window: options.window.filter(|_| has_windows),
            pools: model.pools_of(workflow),
            contexts: judged_contexts.and_then(|(data, _)| ContextPicker::new(data)),
            leads: judged_leads(model, workflow),
        });
    }
    if program.setup.census.is_some() || !program.setup.unstable.is_empty() {
        find_lines(&mut program);
    }
    Ok(program)
}

/// A policy is public data, and may have been made for another model.
fn check_fit(model: &Model, policy: &Policy) -> Result<(), Error> {
    let step_fits = |(&activity, invocation): (&usize, &Invocation)| {
        let Some(schedule) = invocation.fixed() else { return true };
        let services = model.activities[activity].services.len();
        let attempts = schedule.attempts();
        !attempts.is_empty() && attempts.iter().all(|attempt| attempt.candidate < services)
    };
    for (index, workflow) in model.workflows.iter().enumerate() {
        let steps = workflow.steps();
        let fits = index < policy.deadlines.len()
            && policy.pools.len() == model.pools.len()
            && policy.invocations.get(index).is_some_and(|invocations| {
                invocations.len() == steps.len() && steps.iter().zip(invocations).all(step_fits)
            });
        if !fits {
            return Err(Error::Policy(workflow.name.clone()));
        }
    }
    Ok(())
}

/// By workflow. Lone instances each begin at time zero, and are all measured.
fn periods(model: &Model, options: Options, setup: &Setup) -> Vec<Period> {
    let mut periods = if !setup.periods.is_empty() {
        setup.periods.clone()
    } else if options.sustain_load {
        model.sustained_periods(options.warmup)
    } else {
        vec![Period::as_written(options.warmup); model.workflows.len()]
    };
    for (period, workflow) in periods.iter_mut().zip(&model.workflows) {
        if workflow.arrivals.is_alone() {
            *period = Period::as_written(Time::ZERO);
        }
    }
    periods
}

fn pool_uses(
    model: &Model,
    policy: &Policy,
    options: Options,
    setup: &Setup,
    periods: &[Period],
) -> Vec<PoolUse> {
    let mut uses = Vec::new();
    for pool in &policy.pools {
        uses.push(PoolUse {
            period: Period::as_written(Time::ZERO),
            keeps_states: !pool.is_plain() || options.stretches > 0,
            is_watched: setup.census.is_some() || !setup.ballast.is_empty(),
        });
    }
    for line in &setup.unstable {
        uses[line.pool].is_watched = true;
    }
    for (workflow, &period) in model.workflows.iter().zip(periods) {
        if !workflow.arrivals.is_alone() {
            for pool in model.pools_of(workflow) {
                uses[pool].period = period;
            }
        }
    }
    let mut with_states: Vec<_> =
        model.services.iter().filter(|own| own.sandbox.is_some()).collect();
    for fault in &model.faults {
        if let Effect::Stall(services) = &fault.effect {
            with_states.extend(services.iter().map(|&service| &model.services[service]));
        }
    }
    for pool in with_states.iter().filter_map(|service| service.pool) {
        uses[pool].keeps_states = true;
    }
    uses
}

/// For each workflow, whether it is in a group of streams with a watched pool.
fn watched_workflows(program: &Program) -> Vec<bool> {
    let model = program.model;
    let mut watched = vec![false; model.workflows.len()];
    if program.pools.iter().all(|pool| !pool.is_watched) {
        return watched;
    }
    for group in model.groups() {
        let mut pools = group.iter().flat_map(|&index| model.pools_of(&model.workflows[index]));
        let is_watched = pools.any(|pool| program.pools[pool].is_watched);
        for index in group {
            watched[index] = is_watched;
        }
    }
    watched
}

/// An instance whose deadline is past the horizon cannot be judged.
fn judged_before(workflow: &Workflow, horizon: Option<Time>) -> Time {
    match horizon.zip(workflow.deadline) {
        Some((horizon, deadline)) if deadline > horizon => Time::ZERO,
        Some((horizon, deadline)) => horizon - deadline + Time(1),
        None => Time::NEVER,
    }
}

fn judged_leads<'a>(model: &'a Model, workflow: &Workflow) -> Vec<Lead<'a>> {
    if workflow.target.is_none() {
        return Vec::new();
    }
    let leads = model.ordered_leads(workflow).into_iter();
    leads.filter_map(|(service, _)| Lead::new(model, service)).collect()
}

/// Tells each site its line, and whether that is unstable.
fn find_lines(program: &mut Program) {
    let model = program.model;
    let policy = program.policy;
    let places = (0..model.workflows.len()).flat_map(|index| Place::all(model, policy, index));
    let queued: Vec<(Place, Line)> =
        places.filter_map(|place| Some((place, place.line(model, policy)?))).collect();
    program.lines = queued.iter().map(|&(_, line)| line).collect();
    program.lines.sort_unstable();
    program.lines.dedup();
    for (place, line) in queued {
        let graph = &mut program.workflows[place.workflow];
        let step = &program.steps[graph.steps.start + place.step];
        let site = &mut program.sites[step.site as usize + place.candidate];
        site.line = program.lines.binary_search(&line).ok();
        site.unstable = program.setup.unstable.binary_search(&line).is_ok();
        graph.held_up |= site.unstable;
    }
}
