//! The one table of metrics, in the order of their rows in results. A test looks for each in the manual.

use super::metric::Quantity::{Count, Number, Seconds, Share, TotalSeconds};
use super::metric::Source::{
    Activity, Plan, Pool, Sandbox, Service, Sledge, Step, Summary, Workflow,
};
use super::metric::{Metric, Quantity, Spread, metric};
use super::sources::{admitted, count, mean_number, mean_time, seconds, share, time};
use crate::plan::WorkflowPlan;
use crate::sim::Outcome;
use crate::stats::Ratio;

/// The SledgeEDF paper's analysis divides every count by this, however long the run was.
const SLEDGE_SECONDS: u64 = 15;

#[rustfmt::skip]
pub static METRICS: &[Metric] = &[
    metric("arrived", "Instances that arrived", Count, Workflow(|of| count(of.tally.arrived()))),
    metric("on_time", "Instances completed on time", Count, Workflow(|of| of.ended(Outcome::OnTime))),
    metric("late", "Instances completed late", Count, Workflow(|of| of.ended(Outcome::Late))),
    metric("escalated", "Escalated", Count, Workflow(|of| of.ended(Outcome::Escalated))),
    metric("rejected", "Rejected", Count, Workflow(|of| of.ended(Outcome::Rejected))),
    metric("failed", "Instances that failed", Count, Workflow(|of| of.ended(Outcome::Failed))),
    metric("unfinished", "Instances left unfinished", Count, Workflow(|of| of.ended(Outcome::Unfinished))),
    metric("on_time_rate", "Instances on time", Share, Workflow(|of| {
        share(of.tally.judged.on_time, of.tally.judged.arrived)
    })).also_held_out(),
    metric("miss_rate", "Instances not on time", Share, Workflow(|of| {
        share(of.tally.judged.arrived - of.tally.judged.on_time, of.tally.judged.arrived)
    })),
    metric("transient_on_time_rate", "Instances on time in this run", Share, Workflow(|of| {
        share(of.tally.count(Outcome::OnTime), of.tally.arrived())
    })),
    metric("fault_misses", "Misses during faults", Count, Workflow(|of| {
        of.workflow.recover_within.map_or(Ratio::default(), |_| count(of.tally.outage_misses))
    })),
    metric("latency_mean", "Mean latency", Seconds, Workflow(|of| {
        Ratio::new(of.tally.latency.total(), of.completed() as f64)
    })).growing(),
    metric("latency_p50", "Median latency", Seconds, Workflow(|of| of.latency_within(0.5))).quantile(0.5),
    metric("latency_p90", "90th percentile of latency", Seconds, Workflow(|of| of.latency_within(0.9))).quantile(0.9),
    metric("latency_p99", "99th percentile of latency", Seconds, Workflow(|of| of.latency_within(0.99))).quantile(0.99),
    metric("latency_p999", "99.9th percentile of latency", Seconds, Workflow(|of| of.latency_within(0.999))).quantile(0.999),
    metric("latency_max", "Longest latency", Seconds, Workflow(|of| time(of.tally.latency.max()))).growing(),
    metric("calls_mean", "Calls per instance", Number, Workflow(|of| of.per_instance(of.spent.calls as f64))).also_held_out(),
    metric("cost_mean", "Cost per instance", Number, Workflow(|of| of.per_instance(of.spent.cost())))
        .also_held_out().with_spread(Spread::MedianAndDeviation),
    metric("invocation_cost_mean", "Cost of calls per instance", Number, Workflow(|of| of.per_instance(of.spent.invocation))),
    metric("compensation_cost_mean", "Cost of surplus replies per instance", Number, Workflow(|of| of.per_instance(of.spent.compensation))),
    metric("escalation_cost_mean", "Cost of escalation per instance", Number, Workflow(|of| of.per_instance(of.spent.escalation))),
    metric("escalated_activities", "Escalated activities", Count, Workflow(|of| count(of.tally.escalated_activities))),
    metric("throughput", "Instances completed per second", Number, Workflow(|of| {
        let length = if of.workflow.arrivals.is_alone() { 0 } else { of.tally.period.length };
        Ratio::new(of.tally.period.completed as f64, seconds(length))
    })),

    metric("in_flight_cap", "Most instances admitted", Number, Plan(|_, cap| Some(cap? as f64))),
    metric("predicted_on_time_rate", "Expected share on time", Share, Plan(|plan, _| plan.prediction?.on_time_rate)),
    metric("predicted_calls", "Expected calls", Number, Plan(|plan, _| Some(plan.prediction?.calls)))
        .with_spread(Spread::MedianAndDeviation),
    metric("predicted_cost", "Expected cost", Number, Plan(|plan, _| Some(plan.prediction?.cost)))
        .with_spread(Spread::MedianAndDeviation),
    metric("fitness", "Fitness", Number, Plan(|plan, _| Some(plan.binding.as_ref()?.fitness))).with_spread(Spread::Variation),
    metric("fitness_gap", "Proven gap in fitness", Number, Plan(|plan, _| plan.binding.as_ref()?.gap)),
    metric("binding_time", "Response time of the binding", Seconds, Plan(|plan, _| Some(plan.binding.as_ref()?.qos.time))),
    metric("binding_cost", "Cost of the binding", Number, Plan(|plan, _| Some(plan.binding.as_ref()?.qos.cost))),
    metric("binding_reliability", "Reliability of the binding", Share, Plan(|plan, _| Some(plan.binding.as_ref()?.qos.reliability))),
    metric("binding_within_limits", "Binding within its limits", Number, Plan(|plan, _| Some(plan.binding.as_ref()?.feasible.into()))),
    metric("bindings", "Possible bindings", Number, Plan(|plan, _| {
        Some(plan.binding.as_ref()?.bindings).filter(|count| count.is_finite())
    })),
    metric("best_attainable_on_time_rate", "Best attainable share on time", Share, Plan(|plan, _| plan.best_attainable)),
    metric("best_attainable_deadline", "Best attainable deadline", Seconds, Plan(|plan, _| Some(plan.attainable_deadline?.secs()))),
    metric("analytic_latency_mean", "Mean latency by formulas", Seconds, Plan(|plan, _| plan.mean_time)),
    metric("analytic_is_approximate", "Formulas are approximate", Number, Plan(|plan, _| {
        flag(plan.mean_time.is_some() && plan.approximation.is_some())
    })),
    metric("infeasible_steps", "Infeasible steps", Number, Plan(|plan, _| Some(plan.infeasible()? as f64))),
    metric("prediction_assumes_independence", "Prediction assumes independence", Number, Plan(|plan, _| caveat(plan, plan.caveats.dependent))),
    metric("prediction_assumes_no_waiting", "Prediction assumes no waiting", Number, Plan(|plan, _| caveat(plan, plan.caveats.waits))),
    metric("prediction_assumes_no_change", "Prediction assumes no change", Number, Plan(|plan, _| caveat(plan, plan.caveats.changes))),
    metric("prediction_is_lower_bound", "Prediction is a lower bound", Number, Plan(|plan, _| flag(plan.prediction?.at_least))),

    metric("deadline", "Deadline", Seconds, Step(|timing| Some(timing.deadline?.secs()))),
    metric("analytic_load", "Load by formulas", Number, Step(|timing| timing.load)),
    metric("analytic_latency_mean", "Mean latency by formulas", Seconds, Step(|timing| timing.time)),
    metric("critical", "On the critical path", Number, Step(|timing| Some(timing.critical.into()))),

    metric("latency_mean", "Mean latency", Seconds, Activity(|of| mean_time(of.latency, of.replies))).growing(),
    metric("wait_mean", "Mean wait", Seconds, Activity(|of| mean_time(of.calls.wait, admitted(&of.calls)))).growing(),
    metric("calls_mean", "Calls per instance", Number, Activity(|of| share(of.calls.started, of.instances))),
    metric("escalated", "Escalated", Count, Activity(|of| count(of.escalated))),
    metric("escalated_share", "Share of the escalations", Share, Activity(|of| share(of.escalated, of.all_escalated))),
    metric("misses", "Misses caused", Count, Activity(|of| count(of.misses))),
    metric("miss_share", "Share of the misses caused", Share, Activity(|of| share(of.misses, of.all_misses))),

    metric("calls", "Calls", Count, Service(|of| count(of.calls.started))),
    metric("queued_mean", "Mean time queued", Seconds, Service(|of| mean_time(of.states.queued, of.states.calls))),
    metric("starting_mean", "Mean time starting", Seconds, Service(|of| mean_time(of.states.starting, of.states.calls))),
    metric("running_mean", "Mean time running", Seconds, Service(|of| mean_time(of.states.running, of.states.calls))),
    metric("preempted_mean", "Mean time preempted", Seconds, Service(|of| mean_time(of.states.preempted, of.states.calls))),
    metric("cold_start_rate", "Cold starts", Share, Sandbox(|of| share(of.states.cold, of.states.calls))),
    metric("sandboxes_mean", "Mean sandboxes", Number, Sandbox(|of| mean_number(of.states.held + of.states.idle, of.window))),
    metric("sandboxes_busy_mean", "Mean busy sandboxes", Number, Sandbox(|of| mean_number(of.states.held, of.window))),
    metric("sandboxes_idle_mean", "Mean idle sandboxes", Number, Sandbox(|of| mean_number(of.states.idle, of.window))),
    metric("sandbox_lifetime_mean", "Mean lifetime of a sandbox", Seconds, Sandbox(|of| mean_time(of.states.lifetime, of.states.expired))),
    metric("surplus_replies", "Surplus replies", Count, Service(|of| count(of.calls.surplus))),
    metric("busy_time", "Busy time", TotalSeconds, Service(|of| Ratio::single(seconds(of.calls.work)))),

    metric("utilization", "Utilization", Share, Pool(|of| of.utilization())),
    metric("busy_time", "Busy time", TotalSeconds, Pool(|of| Ratio::single(seconds(of.tally.calls.work)))),
    metric("queue_length_mean", "Mean queue length", Number, Pool(|of| mean_number(of.tally.queued, of.tally.window))).growing(),
    metric("wait_mean", "Mean wait", Seconds, Pool(|of| mean_time(of.tally.calls.wait, admitted(&of.tally.calls)))).growing(),
    metric("wait_rate", "Calls that wait", Share, Pool(|of| share(of.tally.calls.delayed, admitted(&of.tally.calls)))),
    metric("rejected", "Rejected", Count, Pool(|of| count(of.tally.calls.rejected))),

    metric("sledge_latency_p50", "Median latency", Seconds, Sledge(|of| of.latency_by_rank(50))),
    metric("sledge_latency_p90", "90th percentile of latency", Seconds, Sledge(|of| of.latency_by_rank(90))),
    metric("sledge_latency_p99", "99th percentile of latency", Seconds, Sledge(|of| of.latency_by_rank(99))),
    metric("sledge_latency_p100", "Longest latency", Seconds, Sledge(|of| of.latency_by_rank(100))),
    metric("sledge_accepted", "Requests accepted", Count, Sledge(|of| count(of.completed()))),
    metric("sledge_throughput", "Requests completed per second", Number, Sledge(|of| count(of.completed() / SLEDGE_SECONDS))),
    metric("sledge_on_time_rate", "Accepted requests on time", Share, Sledge(|of| share(of.tally.count(Outcome::OnTime), of.completed()))),

    metric("unstable", "Unstable", Number, Summary),
    metric("metastable", "Metastable", Number, Summary),
    metric("recovered", "Recovered", Number, Summary),
    metric("recovery_time", "Recovery time", Seconds, Summary),
    metric("on_time_rate_before", "Instances on time before the faults", Share, Summary),
    metric("on_time_rate_after", "Instances on time after the faults", Share, Summary),
    metric("plan_seconds", "Planning time", Seconds, Summary),
    metric("simulate_seconds", "Simulation time", Seconds, Summary),
    metric("instances_per_second", "Instances simulated per second", Number, Summary),
];

/// A row of 1 if `holds`, and else no row.
fn flag(holds: bool) -> Option<f64> {
    holds.then_some(1.0)
}

/// The flag of a caveat, if `plan` has a figure that it is about.
fn caveat(plan: &WorkflowPlan, applies: bool) -> Option<f64> {
    flag(applies && (plan.prediction.is_some() || plan.best_attainable.is_some()))
}

/// The title and the quantity of the metric that a row of results names, if it is one. That may be
/// derived from a row of the table.
pub fn describe(name: &str) -> Option<(String, Quantity)> {
    if let Some(metric) = METRICS.iter().find(|metric| metric.name == name) {
        return Some((metric.title.into(), metric.quantity));
    }
    let derived = [
        (name.strip_prefix("transient_"), "in this run"),
        (name.strip_prefix("held_out_"), "on held-out records"),
        (name.strip_suffix("_median"), "median"),
        (name.strip_suffix("_sd"), "standard deviation"),
        (name.strip_suffix("_cv"), "coefficient of variation"),
    ];
    let (base, how) = derived.into_iter().find_map(|(base, how)| Some((base?, how)))?;
    let metric = METRICS.iter().find(|metric| metric.name == base)?;
    let quantity = if name.ends_with("_cv") { Number } else { metric.quantity };
    Some((format!("{}, {how}", metric.title), quantity))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_every_metric() {
        let manual = include_str!("../../../docs/results.md");
        for metric in METRICS {
            assert!(manual.contains(&format!("`{}`", metric.name)), "{}", metric.name);
        }
    }

    #[test]
    fn a_derived_row_has_the_unit_of_its_metric_unless_it_is_a_ratio() {
        let quantity = |name| describe(name).map(|(_, quantity)| quantity);
        assert_eq!(quantity("transient_wait_mean"), Some(Seconds));
        assert_eq!(quantity("held_out_on_time_rate"), Some(Share));
        assert_eq!(quantity("plan_seconds_cv"), Some(Number));
        assert_eq!(quantity("no_such_rate"), None);
    }
}
