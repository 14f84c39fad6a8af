//! The figures of one replication.

use crate::model::{Model, Pool, Workflow};
use crate::plan::{Plan, WorkflowPlan};
use crate::sim::{CallTally, Outcome, Tally, WorkflowTally};
use crate::stats::Ratio;

/// A part of the model, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(super) enum Part {
    Workflow(usize),
    Activity(usize),
    Service(usize),
    Pool(usize),
}

pub(super) type Key = (Part, std::borrow::Cow<'static, str>);

pub(super) const QUANTILES: [(&str, f64); 4] =
    [("latency_p50", 0.5), ("latency_p90", 0.9), ("latency_p99", 0.99), ("latency_p999", 0.999)];

fn seconds(nanos: u128) -> f64 {
    nanos as f64 / 1e9
}

fn count(count: u64) -> Ratio {
    Ratio::single(count as f64)
}

fn wait(calls: &CallTally) -> Ratio {
    Ratio::new(seconds(calls.wait), admitted(calls))
}

/// The calls whose waits are known.
fn admitted(calls: &CallTally) -> f64 {
    (calls.started - calls.rejected - calls.unserved) as f64
}

#[derive(Clone, Copy, Default)]
struct ActivitySums {
    calls: CallTally,
    replies: u64,
    latency: u128,
    misses: u64,
    /// The instances and the misses of the workflows that have the activity.
    instances: u64,
    all_misses: u64,
    escalated: u64,
    all_escalated: u64,
    last_workflow: Option<usize>,
}

/// Calls `each` with every figure. Which figures there are depends on the model alone.
pub(super) fn measure(
    model: &Model,
    plan: &Plan,
    tally: Option<&Tally>,
    mut each: impl FnMut(Part, &'static str, Ratio),
) {
    let cap = plan.policy.in_flight;
    for (index, (workflow, plan)) in model.workflows.iter().zip(&plan.workflows).enumerate() {
        let mut each = |metric, ratio| each(Part::Workflow(index), metric, ratio);
        tally
            .inspect(|tally| measure_workflow(model, workflow, &tally.workflows[index], &mut each));
        each("in_flight_cap", cap.map_or(Ratio::default(), count));
        measure_plan(plan, each);
    }
    measure_timings(model, plan, &mut each);
    let Some(tally) = tally else { return };
    // Generated activities have other services in each replication.
    if !model.is_generated() {
        measure_calls(model, tally, &mut each);
    }
    measure_pools(model, tally, each);
}

/// Whether a figure comes from formulas rather than from a run.
pub(super) fn is_planned(metric: &str) -> bool {
    [
        "predict",
        "best_attainable",
        "infeasible",
        "analytic",
        "deadline",
        "critical",
        "fitness",
        "binding",
        "in_flight_cap",
    ]
    .iter()
    .any(|start| metric.starts_with(start))
}

fn measure_plan(plan: &WorkflowPlan, mut each: impl FnMut(&'static str, Ratio)) {
    let mut each =
        |metric, value: Option<f64>| each(metric, value.map_or(Ratio::default(), Ratio::single));
    each("predicted_on_time_rate", plan.prediction.and_then(|prediction| prediction.on_time_rate));
    each("predicted_calls", plan.prediction.map(|prediction| prediction.calls));
    each("predicted_cost", plan.prediction.map(|prediction| prediction.cost));
    let binding = plan.binding.as_ref();
    each("fitness", binding.map(|binding| binding.fitness));
    each("fitness_gap", binding.and_then(|binding| binding.gap));
    each("binding_time", binding.map(|binding| binding.qos.time));
    each("binding_cost", binding.map(|binding| binding.qos.cost));
    each("binding_reliability", binding.map(|binding| binding.qos.reliability));
    each("binding_within_limits", binding.map(|binding| binding.feasible.into()));
    each("bindings", binding.map(|binding| binding.bindings).filter(|count| count.is_finite()));
    each("best_attainable_on_time_rate", plan.best_attainable);
    each("best_attainable_deadline", plan.attainable_deadline.map(|time| time.secs()));
    each("analytic_latency_mean", plan.mean_time);
    each("analytic_is_approximate", plan.mean_time.and(plan.approximation).map(|_| 1.0));
    each("infeasible_steps", plan.infeasible().map(|count| count as f64));
    let flag = |set: bool| {
        (set && (plan.prediction.is_some() || plan.best_attainable.is_some())).then_some(1.0)
    };
    each("prediction_assumes_independence", flag(plan.caveats.dependent));
    each("prediction_assumes_no_waiting", flag(plan.caveats.waits));
    each("prediction_assumes_no_change", flag(plan.caveats.changes));
    each(
        "prediction_is_lower_bound",
        flag(plan.prediction.is_some_and(|prediction| prediction.at_least)),
    );
}

/// An activity that stands at several steps has the figures of its first.
fn measure_timings(model: &Model, plan: &Plan, mut each: impl FnMut(Part, &'static str, Ratio)) {
    let mut seen = vec![false; model.activities.len()];
    let steps = model
        .workflows
        .iter()
        .zip(&plan.workflows)
        .flat_map(|(workflow, plan)| workflow.steps().iter().zip(&plan.steps));
    for (&activity, step) in
        steps.filter(|&(&activity, _)| !std::mem::replace(&mut seen[activity], true))
    {
        let Some(timing) = step.timing else { continue };
        let figures = [
            ("deadline", timing.deadline.map(|due| due.secs())),
            ("analytic_load", timing.load),
            ("analytic_latency_mean", timing.time),
            ("critical", Some(timing.critical.into())),
        ];
        for (metric, value) in figures {
            each(Part::Activity(activity), metric, value.map_or(Ratio::default(), Ratio::single));
        }
    }
}

fn measure_calls(model: &Model, tally: &Tally, mut each: impl FnMut(Part, &'static str, Ratio)) {
    let mut activities = vec![ActivitySums::default(); model.activities.len()];
    let mut services = vec![CallTally::default(); model.services.len()];
    for (index, (workflow, counted)) in model.workflows.iter().zip(&tally.workflows).enumerate() {
        let outcomes = counted.period.outcomes;
        let arrived: u64 = outcomes.iter().sum();
        for (&activity, step) in workflow.steps().iter().zip(&counted.period.steps) {
            let sums = &mut activities[activity];
            (sums.replies, sums.latency, sums.misses) = (
                sums.replies + step.replies,
                sums.latency + step.latency,
                sums.misses + step.misses,
            );
            sums.escalated += step.escalated;
            if sums.last_workflow.replace(index) != Some(index) {
                sums.instances += arrived;
                sums.all_escalated += outcomes[Outcome::Escalated as usize];
                sums.all_misses += arrived - outcomes[Outcome::OnTime as usize];
            }
            for (&service, &calls) in model.activities[activity].services.iter().zip(&step.calls) {
                sums.calls += calls;
                services[service] += calls;
            }
        }
    }
    for (index, sums) in activities.iter().enumerate() {
        let mut each = |metric, ratio| each(Part::Activity(index), metric, ratio);
        each("latency_mean", Ratio::new(seconds(sums.latency), sums.replies as f64));
        each("wait_mean", wait(&sums.calls));
        each("calls_mean", Ratio::new(sums.calls.started as f64, sums.instances as f64));
        each("escalated", count(sums.escalated));
        each("escalated_share", Ratio::new(sums.escalated as f64, sums.all_escalated as f64));
        each("misses", count(sums.misses));
        each("miss_share", Ratio::new(sums.misses as f64, sums.all_misses as f64));
    }
    for (index, calls) in services.iter().enumerate() {
        let mut each = |metric, ratio| each(Part::Service(index), metric, ratio);
        each("calls", count(calls.started));
        let (service, states) =
            (&model.services[index], tally.states.get(index).copied().unwrap_or_default());
        for (metric, time) in ["queued_mean", "starting_mean", "running_mean", "preempted_mean"]
            .into_iter()
            .zip(states.times)
        {
            each(metric, Ratio::new(seconds(time), states.calls as f64));
        }
        if let (Some(pool), Some(_)) = (service.pool, &service.sandbox) {
            let window = seconds(tally.pools[pool].window);
            each("cold_start_rate", Ratio::new(states.cold as f64, states.calls as f64));
            each("sandboxes_mean", Ratio::new(seconds(states.held + states.idle), window));
            each("sandboxes_busy_mean", Ratio::new(seconds(states.held), window));
            each("sandboxes_idle_mean", Ratio::new(seconds(states.idle), window));
            each(
                "sandbox_lifetime_mean",
                Ratio::new(seconds(states.lifetime), states.expired as f64),
            );
        }
        each("surplus_replies", count(calls.surplus));
        each("busy_time", Ratio::single(seconds(calls.work)));
    }
}

fn measure_pools(model: &Model, tally: &Tally, mut each: impl FnMut(Part, &'static str, Ratio)) {
    for (index, (pool, counted)) in model.pools.iter().zip(&tally.pools).enumerate() {
        let mut each = |metric, ratio| each(Part::Pool(index), metric, ratio);
        let (calls, window) = (counted.calls, seconds(counted.window));
        let servers = if pool.servers == Pool::UNLIMITED { 0 } else { pool.servers };
        each("utilization", Ratio::new(seconds(calls.work), window * f64::from(servers)));
        each("busy_time", Ratio::single(seconds(calls.work)));
        each("queue_length_mean", Ratio::new(seconds(counted.queued), window));
        each("wait_mean", wait(&calls));
        each("wait_rate", Ratio::new(calls.delayed as f64, admitted(&calls)));
        each("rejected", count(calls.rejected));
    }
}

fn measure_workflow(
    model: &Model,
    workflow: &Workflow,
    counted: &WorkflowTally,
    mut each: impl FnMut(&'static str, Ratio),
) {
    let (arrived, on_time) = (counted.arrived() as f64, counted.count(Outcome::OnTime) as f64);
    let completed = on_time + counted.count(Outcome::Late) as f64;
    each("arrived", Ratio::single(arrived));
    Outcome::ALL
        .into_iter()
        .for_each(|outcome| each(outcome.name(), count(counted.count(outcome))));
    let judged = counted.judged;
    each("on_time_rate", Ratio::new(judged.on_time as f64, judged.arrived as f64));
    each("miss_rate", Ratio::new((judged.arrived - judged.on_time) as f64, judged.arrived as f64));
    each("transient_on_time_rate", Ratio::new(on_time, arrived));
    if workflow.recover_within.is_some() {
        each("fault_misses", count(counted.outage_misses));
    }
    each("latency_mean", Ratio::new(counted.latency.total(), completed));
    let quantiles = counted.latency.quantiles(QUANTILES.map(|(_, share)| share));
    for (index, (metric, _)) in QUANTILES.into_iter().enumerate() {
        each(
            metric,
            quantiles.map_or(Ratio::default(), |times| Ratio::single(times[index].secs())),
        );
    }
    each(
        "latency_max",
        counted.latency.max().map_or(Ratio::default(), |max| Ratio::single(max.secs())),
    );

    let spent = counted.spending(model, workflow);
    each("calls_mean", Ratio::new(spent.calls as f64, arrived));
    each("cost_mean", Ratio::new(spent.cost(), arrived));
    each("invocation_cost_mean", Ratio::new(spent.invocation, arrived));
    each("compensation_cost_mean", Ratio::new(spent.compensation, arrived));
    each("escalation_cost_mean", Ratio::new(spent.escalation, arrived));
    each("escalated_activities", count(counted.escalated_activities));
    if !workflow.arrivals.is_alone() {
        each(
            "throughput",
            Ratio::new(counted.period.completed as f64, seconds(counted.period.length)),
        );
    }
}
