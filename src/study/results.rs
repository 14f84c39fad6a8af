//! What a study returns, and how it is summed up from the replications.

use super::Settings;
use super::evidence::{self, Basis, Judgement};
use super::metrics::{Part, QUANTILES, is_planned};
use super::over_time::{self, OverTime};
use super::replications::{Merged, Replications};
use super::stability::unstable_pools;
use crate::engine::Time;
use crate::model::{Model, PolicySettings};
use crate::plan::Plan;
use crate::stats::{Estimate, Interval, Ratio, Verdict, standard_deviation};
use serde::Serialize;
use std::borrow::Cow;

/// With more policies than this, each is compared with the first alone.
const ALL_PAIRS: usize = 12;

/// The results at one point of a sweep.
#[derive(Clone)]
pub struct PointResult {
    /// The value of each swept key.
    pub values: Vec<String>,
    /// The warm-up that all policies had.
    pub warmup: Time,
    /// How many replications were run.
    pub replications: u32,
    /// If a precision was asked for, whether it was reached.
    pub precise: Option<bool>,
    /// Each policy's results.
    pub policies: Vec<PolicyResult>,
    /// Paired differences between them.
    pub differences: Vec<Difference>,
}

impl PointResult {
    /// The results of the policy with this name.
    pub fn policy(&self, name: &str) -> Option<&PolicyResult> {
        self.policies.iter().find(|policy| policy.name == name)
    }
}

/// The results of one policy.
#[derive(Clone)]
pub struct PolicyResult {
    /// Its name.
    pub name: String,
    /// What was simulated.
    pub plan: Plan,
    /// Its figures. One that is not defined, such as the latency of no instance, is left out.
    pub rows: Vec<Row>,
    /// Its wall-clock figures.
    pub timing: Vec<Row>,
    /// A verdict for each workflow that has a target.
    pub judgements: Vec<Judgement>,
    /// The pools whose backlog grows without bound, by name.
    pub unstable: Vec<String>,
    /// Whether a replication was cut because too much was in flight.
    pub overflowed: bool,
    /// Each workflow's latency tail.
    pub tails: Vec<Tail>,
    /// Each workflow's results over time, if the experiment has a window or faults.
    pub over_time: Vec<OverTime>,
}

impl PolicyResult {
    /// The figure `metric` of a `scope` such as `workflow:order`.
    pub fn get(&self, scope: &str, metric: &str) -> Option<Estimate> {
        self.rows
            .iter()
            .find(|row| row.metric == metric && row.scope.0 == scope)
            .map(|row| row.estimate)
    }
}

/// Rising times in seconds, each with the share of the arrived instances not completed by then.
pub type Tail = Vec<(f64, f64)>;

/// What a figure is about, as `KIND:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Scope(pub String);

impl Scope {
    /// The scope of a workflow.
    pub fn workflow(name: &str) -> Scope {
        Scope(format!("workflow:{name}"))
    }

    /// The scope of a pool.
    pub fn pool(name: &str) -> Scope {
        Scope(format!("pool:{name}"))
    }

    /// The kind and the name.
    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once(':').unwrap_or((&self.0, &self.0))
    }

    fn of(model: &Model, part: Part) -> Scope {
        match part {
            Part::Workflow(index) => Scope::workflow(&model.workflows[index].name),
            Part::Activity(index) => Scope(format!("activity:{}", model.activities[index].name)),
            Part::Service(index) => Scope(format!("service:{}", model.services[index].name)),
            Part::Pool(index) => Scope::pool(&model.pools[index].name),
        }
    }
}

/// One figure.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    /// What it is about.
    pub scope: Scope,
    /// What it measures.
    pub metric: Cow<'static, str>,
    /// Its value and interval.
    #[serde(flatten)]
    pub estimate: Estimate,
    /// Its value in each replication, NaN where it has none, if those were kept.
    #[serde(skip)]
    pub replications: Vec<f64>,
}

impl Row {
    /// A row without its replications.
    pub fn new(scope: Scope, metric: impl Into<Cow<'static, str>>, estimate: Estimate) -> Row {
        Row { scope, metric: metric.into(), estimate, replications: Vec::new() }
    }

    fn with(self, column: &[Ratio], settings: Settings) -> Row {
        let kept = column.iter().filter(|_| settings.keep_replications);
        Row { replications: kept.map(|ratio| ratio.value().unwrap_or(f64::NAN)).collect(), ..self }
    }
}

/// A figure of one policy, less that of another on the same draws.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// The policy.
    pub policy: String,
    /// The policy that is subtracted.
    pub baseline: String,
    /// The difference.
    #[serde(flatten)]
    pub row: Row,
}

/// The parts that an unstable pool holds up.
fn held_up(model: &Model, plan: &Plan, pools: &[usize]) -> Vec<Part> {
    let mut parts: Vec<Part> = pools.iter().map(|&pool| Part::Pool(pool)).collect();
    for (index, workflow) in
        model.workflows.iter().enumerate().filter(|(_, w)| !pools.is_empty() && model.queues(w))
    {
        for (step, &activity) in workflow.steps().iter().enumerate() {
            let services = &model.activities[activity].services;
            let mut called = plan
                .policy
                .candidates(model, index, step)
                .into_iter()
                .map(|candidate| services[candidate]);
            if called.any(|service| {
                model.services[service].pool.is_some_and(|pool| pools.contains(&pool))
            }) {
                parts.extend([Part::Workflow(index), Part::Activity(activity)]);
            }
        }
    }
    parts
}

fn estimate(model: &Model, runs: &Replications, index: usize) -> Option<Estimate> {
    let (part, metric, column) = (runs.keys[index].0, &*runs.keys[index].1, runs.column(index));
    let mut estimate = Estimate::mean(&column)?;
    if is_planned(metric) {
        estimate.interval = estimate.interval.filter(|_| model.is_generated());
    } else if let Part::Workflow(workflow) = part {
        let latency = &runs.workflows[workflow].latency;
        if let Some(&(_, share)) = QUANTILES.iter().find(|&&(name, _)| name == metric) {
            let pooled = Estimate::point(latency.quantiles([share])?[0].secs());
            estimate = estimate.margin().map_or(pooled, |margin| pooled.within(margin));
        } else if metric == "latency_max" {
            estimate = Estimate::point(latency.max()?.secs());
        } else if metric == "on_time_rate" || metric == "miss_rate" {
            let missed = |Interval { low, high }| Interval { low: 1.0 - high, high: 1.0 - low };
            let bounds = evidence::on_time_bounds(model, runs, workflow, 0.025);
            estimate.interval = if metric == "miss_rate" { bounds.map(missed) } else { bounds };
        }
    }
    let is_share =
        metric.ends_with("_rate") || metric.ends_with("_share") || metric == "utilization";
    let most = if is_share { estimate.value.max(1.0) } else { f64::INFINITY };
    Some(Estimate {
        interval: estimate.interval.map(|interval| interval.clamp(0.0, most)),
        ..estimate
    })
}

pub(super) fn of_workflow(
    model: &Model,
    runs: &Replications,
    workflow: usize,
    metric: &str,
) -> Option<Estimate> {
    estimate(
        model,
        runs,
        runs.keys.iter().position(|key| key.0 == Part::Workflow(workflow) && key.1 == metric)?,
    )
}

pub(super) fn summarise(
    model: &Model,
    policy: &PolicySettings,
    plan: Plan,
    runs: &Replications,
    held_out: Option<(&Model, &Replications)>,
    (settings, window): (Settings, Option<Time>),
) -> PolicyResult {
    let unstable =
        if settings.plan_only { Vec::new() } else { unstable_pools(model, &plan.policy, runs) };
    let held_up = held_up(model, &plan, &unstable);
    let mut rows = Vec::new();
    for (index, &(part, ref name)) in runs.keys.iter().enumerate() {
        let metric = name.as_ref();
        // These figures grow with the length of an unstable run, so they must not pass for steady ones.
        let grows =
            ["latency_", "wait_mean", "queue_"].iter().any(|start| metric.starts_with(start));
        let name: Cow<str> = if grows && held_up.contains(&part) {
            format!("transient_{metric}").into()
        } else {
            name.clone()
        };
        let (scope, column) = (Scope::of(model, part), runs.column(index));
        rows.extend(
            estimate(model, runs, index)
                .map(|estimate| Row::new(scope.clone(), name, estimate).with(&column, settings)),
        );
        if model.is_generated()
            && ["predicted_calls", "predicted_cost", "cost_mean"].contains(&metric)
        {
            let values: Vec<f64> = column.iter().filter_map(|ratio| ratio.value()).collect();
            rows.extend(
                Estimate::median(&values)
                    .map(|median| Row::new(scope.clone(), format!("{metric}_median"), median)),
            );
            rows.extend(
                standard_deviation(&values)
                    .map(|sd| Row::new(scope.clone(), format!("{metric}_sd"), Estimate::point(sd))),
            );
        }
        if model.is_generated() && metric == "fitness" {
            let values: Vec<f64> = column.iter().filter_map(|ratio| ratio.value()).collect();
            rows.extend(variation(&values).map(|cv| Row::new(scope.clone(), "fitness_cv", cv)));
        }
        if metric == "arrived" || metric == "utilization" {
            rows.push(Row::new(scope, "unstable", Estimate::point(held_up.contains(&part).into())));
        }
    }
    for (unseen, runs) in held_out.iter() {
        let shown = runs.keys.iter().enumerate().filter(|(_, key)| {
            matches!(
                (key.0, &*key.1),
                (Part::Workflow(_), "on_time_rate" | "cost_mean" | "calls_mean")
            )
        });
        for (index, &(part, ref metric)) in shown {
            let row = |estimate| {
                Row::new(Scope::of(model, part), format!("held_out_{metric}"), estimate)
                    .with(&runs.column(index), settings)
            };
            rows.extend(estimate(unseen, runs, index).map(row));
        }
    }
    let timed = |length| {
        (0..runs.workflows.len()).map(move |index| over_time::summarise(model, runs, index, length))
    };
    let over_time: Vec<OverTime> = window.into_iter().flat_map(timed).collect();
    for (workflow, recovery) in model
        .workflows
        .iter()
        .zip(&over_time)
        .filter_map(|(workflow, own)| Some((workflow, own.recovery?)))
    {
        let recovered = (recovery.verdict != Verdict::Undecided)
            .then(|| f64::from(recovery.verdict == Verdict::Met));
        let figures = [
            ("recovered", recovered),
            ("recovery_time", recovery.time),
            ("on_time_rate_before", recovery.before),
            ("on_time_rate_after", recovery.after),
        ];
        rows.extend(figures.into_iter().filter_map(|(metric, value)| {
            Some(Row::new(Scope::workflow(&workflow.name), metric, Estimate::point(value?)))
        }));
    }
    let judge = |index: usize| {
        let traced = model
            .services_of(&model.workflows[index])
            .filter_map(|service| service.time.recorded());
        let basis = match (
            policy.is_fitted(model) && traced.clone().next().is_some(),
            traced.clone().any(|one| one.held_out.is_some()),
        ) {
            (false, _) => Basis::Given,
            (true, false) => Basis::Fitted,
            (true, true) => Basis::HeldOut,
        };
        let (model, runs) = held_out.filter(|_| basis == Basis::HeldOut).unwrap_or((model, runs));
        evidence::judge(model, runs, index, held_up.contains(&Part::Workflow(index)), basis)
    };
    PolicyResult {
        name: policy.name.clone(),
        plan,
        rows,
        timing: timing(model, runs, settings),
        judgements: (0..runs.workflows.len()).filter_map(judge).collect(),
        unstable: unstable.iter().map(|&pool| model.pools[pool].name.clone()).collect(),
        overflowed: runs.samples.iter().any(|sample| sample.overflowed),
        tails: runs.workflows.iter().map(tail).collect(),
        over_time,
    }
}

/// The standard deviation, as a share of the mean.
fn variation(values: &[f64]) -> Option<Estimate> {
    let share = standard_deviation(values)? * values.len() as f64 / values.iter().sum::<f64>();
    share.is_finite().then(|| Estimate::point(share))
}

fn timing(model: &Model, runs: &Replications, settings: Settings) -> Vec<Row> {
    let row = |metric, estimate| Row::new(Scope("all".into()), metric, estimate);
    let plans = runs.samples.iter().take(if model.is_generated() { usize::MAX } else { 1 });
    let plans: Vec<Ratio> =
        plans.map(|sample| Ratio::single(sample.elapsed[0].as_secs_f64())).collect();
    let mut rows = Vec::from_iter(
        Estimate::mean(&plans).map(|mean| row("plan_seconds", mean).with(&plans, settings)),
    );
    let seconds: Vec<f64> = plans.iter().map(|plan| plan.total).collect();
    rows.extend(variation(&seconds).map(|cv| row("plan_seconds_cv", cv)));
    if !settings.plan_only {
        let seconds: f64 = runs.samples.iter().map(|sample| sample.elapsed[1].as_secs_f64()).sum();
        let instances: u64 = runs.workflows.iter().map(|workflow| workflow.arrived).sum();
        rows.push(row("simulate_seconds", Estimate::point(seconds)));
        rows.push(row("instances_per_second", Estimate::point(instances as f64 / seconds)));
    }
    rows
}

/// Keeps a point wherever the time or the share has moved by a visible step.
fn tail(merged: &Merged) -> Tail {
    let (mut left, mut points) = (merged.arrived, Tail::new());
    let longest = merged.latency.max();
    for (time, count) in merged.latency.bins() {
        left -= count;
        let point = (time.secs(), left as f64 / merged.arrived as f64);
        let moved = |last: &(f64, f64)| {
            point.1 < last.1 * 0.97 || point.0 > last.0 * 1.03 && point.1 < last.1 * 0.998
        };
        if points.last().is_none_or(moved) || Some(time) == longest {
            points.push(point);
        }
    }
    points
}

pub(super) fn differences(
    model: &Model,
    policies: &[PolicyResult],
    runs: &[Replications],
) -> Vec<Difference> {
    let baselines = |later: usize| 0..if policies.len() > ALL_PAIRS { 1 } else { later };
    let pairs =
        (1..policies.len()).flat_map(|later| baselines(later).map(move |earlier| (later, earlier)));
    let mut differences = Vec::new();
    for (later, earlier) in pairs {
        for (index, &(part, ref metric)) in runs[later]
            .keys
            .iter()
            .enumerate()
            .take_while(|(_, key)| matches!(key.0, Part::Workflow(_)))
        {
            let scope = Scope::of(model, part);
            let [Some(own), Some(base)] =
                [later, earlier].map(|policy| policies[policy].get(&scope.0, metric))
            else {
                continue;
            };
            let paired = runs[later].column(index).into_iter().zip(runs[earlier].column(index));
            let gaps: Vec<Ratio> = paired
                .filter_map(|(own, base)| Some(Ratio::single(own.value()? - base.value()?)))
                .collect();
            let margin =
                Estimate::mean(&gaps).and_then(Estimate::margin).filter(|_| own.interval.is_some());
            let gap = Estimate::point(own.value - base.value);
            let row =
                Row::new(scope, metric.clone(), margin.map_or(gap, |margin| gap.within(margin)));
            differences.push(Difference {
                policy: policies[later].name.clone(),
                baseline: policies[earlier].name.clone(),
                row,
            });
        }
    }
    differences
}
