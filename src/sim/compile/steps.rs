//! Compiles the steps of a workflow, and a site for each service that they list.

use super::claims::repeated_calls;
use super::program::{ClientKeys, Escalation, Mode, Program, Site, Step, WhenLate};
use crate::engine::{Key, Time};
use crate::model::{Flow, Model, Removal, Workflow};
use crate::sim::draw::player::Player;
use crate::sim::draw::responder::{Caller, Responder};
use crate::sim::event::NONE;
use std::collections::HashMap;

/// Adds the steps of the workflow with this index, which are not linked yet.
pub fn add_steps(program: &mut Program, workflow_index: usize, modes: &[Mode]) {
    let model = program.model;
    let policy = program.policy;
    let workflow = &model.workflows[workflow_index];
    let deadlines = policy.deadlines[workflow_index].as_deref();
    let repeated = repeated_calls(model, workflow);
    let leads = model.leads(workflow);
    let listing_steps = listing_steps(model, workflow, |service| leads.contains_key(&service));
    let price_unit = price_unit(model, workflow);
    // Deadlines can look at the pools, and come before the calls of their instant.
    let opens_in_order = deadlines.is_none() && forks_in_order(workflow.flow());
    let mut earlier_visits = Occurrences::default();
    let mut client_states = HashMap::new();

    for (step, &activity_index) in workflow.steps().iter().enumerate() {
        let activity = &model.activities[activity_index];
        let visit = Key::default().named(&activity.name).with(earlier_visits.count(activity_index));
        let first_site = program.sites.len();
        let mut earlier_listings = Occurrences::default();
        for (&service, &repeated) in activity.services.iter().zip(&repeated[step]) {
            let name = &model.services[service].name;
            let player = listing_steps
                .get(&service)
                .and_then(|steps| Player::new(model, service, leads[&service], steps, step));
            let purpose = visit.named(name).with(earlier_listings.count(service));
            let caller = Caller { workflow, activity, visit, purpose, repeated, player };
            let site = site(program, service, caller, deadlines.is_some());
            program.sites.push(site);
        }
        let unused_state = program.client_states + client_states.len();
        let sites = &program.sites[first_site..];
        program.steps.push(Step {
            mode: modes[step],
            next: NONE,
            opens_in_order,
            round: NONE,
            site: first_site as u32,
            services: sites.len(),
            rank: program.ranks.step(step),
            usual: workflow.deadline.map(|_| Time::from_secs(model.usual_time(activity_index))),
            invocation: &policy.invocations[workflow_index][step],
            client: policy.client(activity_index),
            client_state: *client_states.entry(activity_index).or_insert(unused_state),
            client_keys: ClientKeys {
                replica: visit.named("replica"),
                hedge: visit.named("hedge"),
                jitter: visit.named("jitter"),
            },
            replays_logs: sites.iter().any(|site| site.responder.replays_a_log()),
            deadline: workflow.deadline.unwrap_or(Time::NEVER),
            escalation: deadlines.map(|deadlines| Escalation {
                deadlines,
                fixed: deadlines.fixed(step),
                step,
                loops: Vec::new(),
                price: (activity.escalation_cost() / price_unit).round() as u64,
                is_work: !activity.transit,
            }),
        });
    }
    program.client_states += client_states.len();
}

fn site<'a>(program: &Program<'a>, index: usize, caller: Caller<'a>, escalates: bool) -> Site<'a> {
    let model = program.model;
    let policy = program.policy;
    let service = &model.services[index];
    let workflow = caller.workflow;
    let when_late = if escalates && policy.removal == Removal::AtStart {
        WhenLate::Drop
    } else if service.pool.is_some_and(|pool| policy.pools[pool].drops_expired) {
        WhenLate::Reject
    } else {
        WhenLate::Serve
    };
    // The mean of a trace takes a while, and only a pool asks for it.
    let estimate = if service.pool.is_some() { service.estimate_or_mean() } else { Time::ZERO };
    let stalls = model.stalls(index);
    Site {
        service: index,
        pool: service.pool,
        resource: service.pool.unwrap_or(model.pools.len()) as u32,
        line: None,
        unstable: false,
        when_late,
        has_sandbox: service.sandbox.is_some(),
        is_plain: when_late == WhenLate::Serve && stalls.is_even() && service.sandbox.is_none(),
        stalls,
        allowed: (!escalates).then(|| workflow.deadline.unwrap_or(Time::NEVER)),
        estimate: estimate.scaled(caller.activity.scale),
        priority: workflow.priority,
        overhead: workflow.answer_time,
        responder: Responder::new(model, index, caller),
    }
}

/// Whether the tokens of every fork reach their steps in rising order.
fn forks_in_order(flow: &Flow) -> bool {
    let is_in_order = !flow.is_fork() || matches!(flow, Flow::And(_));
    is_in_order && flow.parts().into_iter().all(forks_in_order)
}

/// For each service that is `wanted`, the steps of `workflow` that list it.
fn listing_steps(
    model: &Model,
    workflow: &Workflow,
    wanted: impl Fn(usize) -> bool,
) -> HashMap<usize, Vec<usize>> {
    let mut listing: HashMap<usize, Vec<usize>> = HashMap::new();
    for (step, &activity) in workflow.steps().iter().enumerate() {
        for &service in model.activities[activity].services.iter().filter(|&&own| wanted(own)) {
            let steps = listing.entry(service).or_default();
            if steps.last() != Some(&step) {
                steps.push(step);
            }
        }
    }
    listing
}

/// A power of two of which the dearest escalation is about 2^62.
pub fn price_unit(model: &Model, workflow: &Workflow) -> f64 {
    let prices = workflow.steps().iter().map(|&index| model.activities[index].escalation_cost());
    2f64.powi(prices.fold(1e-200, f64::max).log2() as i32 - 62)
}

#[derive(Default)]
struct Occurrences(HashMap<usize, u64>);

impl Occurrences {
    /// Returns how often `index` has come up before.
    fn count(&mut self, index: usize) -> u64 {
        *self.0.entry(index).and_modify(|count| *count += 1).or_default()
    }
}
