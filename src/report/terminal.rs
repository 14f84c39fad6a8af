//! What a person reads in the terminal.

use super::text::{counted, cut, grouped, number, percent, seconds, table};
use super::{Report, plans};
use crate::analysis::loads;
use crate::engine::Time;
use crate::model::{Allocation, DataSet, Workflow};
use crate::plan::Caveats;
use crate::policy::Policy;
use crate::scenario::Scenario;
use crate::sim::Outcome;
use crate::stats::Estimate;
use crate::study::{PointResult, PolicyResult, Scope};
use indexmap::{IndexMap, IndexSet};
use std::fmt;

/// Longer tables are cut; the files have everything.
const ROWS: usize = 60;
const POOL_ROWS: usize = 12;
const WORKFLOWS: usize = 12;

/// Whether every item gives the same.
fn constant<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|first| values.all(|value| value == *first))
}

/// Half an interval, to the two digits that it deserves.
fn margin(estimate: Option<Estimate>, show: fn(f64) -> String) -> String {
    let margin = estimate.and_then(Estimate::margin).filter(|&margin| margin > 0.0);
    margin
        .map(|margin| format!("±{}", show(super::text::significant(margin, 2))))
        .unwrap_or_default()
}

/// Lists at most a few of the places at which something holds.
fn some_of(places: &[String]) -> String {
    match places {
        [only] if only.is_empty() => String::new(),
        [_, _, _, _, _, _, ..] => {
            format!(" ({}; and {} more)", places[..4].join("; "), places.len() - 4)
        }
        _ => format!(" ({})", places.join("; ")),
    }
}

/// The tables and notes of a study.
impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let experiments = || self.scenario.points.iter().map(|point| &point.experiment);
        let mut facts: Vec<String> = Vec::new();
        facts.extend(
            constant(experiments().map(|e| e.replications))
                .map(|n| counted(n as usize, "replication", "replications")),
        );
        facts.extend(constant(experiments().map(|e| e.seed)).map(|seed| format!("seed {seed}")));
        match (
            constant(self.points.iter().map(|p| p.warmup)),
            self.points.iter().map(|p| p.warmup).max(),
        ) {
            (Some(Time::ZERO), _) | (_, None) => {}
            (same, Some(longest)) => facts
                .push(format!("warm-up {}{longest}", if same.is_some() { "" } else { "up to " })),
        }
        match self.is_simulated() {
            true => writeln!(
                f,
                "{}\n{}; ± is half a 95% interval",
                self.scenario.title,
                facts.join(", ")
            )?,
            false => write!(
                f,
                "{}\n\n{}Predictions, without simulation\n",
                self.scenario.title,
                self.plan_tables()
            )?,
        }
        let workflows = &self.scenario.points[0].experiment.model.workflows;
        for index in 0..workflows.len().min(WORKFLOWS) {
            self.write_workflow(f, index)?;
        }
        if workflows.len() > WORKFLOWS {
            writeln!(f, "\n({} more workflows)", workflows.len() - WORKFLOWS)?;
        }
        self.write_pools(f)?;
        let notes = self.notes();
        if !notes.is_empty() {
            writeln!(f, "\n{}", notes.join("\n"))?;
        }
        let claims: String = self.claims().iter().map(ToString::to_string).collect();
        if claims.is_empty() || !self.is_simulated() {
            Ok(())
        } else {
            write!(f, "\nClaims\n{claims}")
        }
    }
}

impl Report<'_> {
    fn header(&self, columns: &[&str]) -> Vec<String> {
        self.scenario
            .axes
            .iter()
            .cloned()
            .chain(["policy"].iter().chain(columns).map(|&name| name.into()))
            .collect()
    }

    fn keys(point: &PointResult, policy: &PolicyResult) -> Vec<String> {
        point.values.iter().chain([&policy.name]).cloned().collect()
    }

    fn write_workflow(&self, f: &mut fmt::Formatter<'_>, index: usize) -> fmt::Result {
        let versions = || {
            self.scenario
                .points
                .iter()
                .filter_map(|point| point.experiment.model.workflows.get(index))
        };
        let Some(Workflow { name, .. }) = versions().next() else { return Ok(()) };
        let scope = Scope::workflow(name).0;
        let arrived = self
            .policies()
            .map(|(.., policy)| policy.get(&scope, "arrived").map(|arrived| arrived.value));
        let mut facts: Vec<String> = constant(arrived)
            .flatten()
            .map(|count| format!("{} instances a replication", number(count)))
            .into_iter()
            .collect();
        facts.extend(
            constant(versions().map(|w| w.deadline))
                .flatten()
                .map(|deadline| format!("deadline {deadline}")),
        );
        facts.extend(
            constant(versions().map(|w| w.target))
                .flatten()
                .map(|target| format!("target {}", percent(target))),
        );
        writeln!(
            f,
            "\nWorkflow {name}{}{}",
            if facts.is_empty() { "" } else { ": " },
            facts.join(", ")
        )?;

        let has_deadline = versions().any(|workflow| workflow.deadline.is_some());
        let row = |(_, point, policy): (_, &PointResult, &PolicyResult)| {
            let get = |metric: &str| policy.get(&scope, metric);
            let show = |metric: &str, show: fn(f64) -> String| {
                get(metric).map(|estimate| show(estimate.value)).unwrap_or_default()
            };
            let count = |metric: &str| get(metric).map_or(0.0, |count| count.value);
            let mut row = Report::keys(point, policy);
            let on_time = get("on_time_rate").filter(|_| has_deadline);
            row.extend([
                on_time.map(|rate| percent(rate.value)).unwrap_or_default(),
                margin(on_time, percent),
            ]);
            row.push(
                policy
                    .judgements
                    .iter()
                    .filter(|judged| judged.workflow == *name)
                    .map(|judged| judged.verdict.to_string())
                    .collect(),
            );
            let lost = |outcome: &Outcome| {
                (count(outcome.name()) > 0.0)
                    .then(|| percent(count(outcome.name()) / count("arrived")))
            };
            row.extend(Outcome::ALL[2..].iter().map(|outcome| lost(outcome).unwrap_or_default()));
            row.push(if count("unstable") > 0.0 {
                "unstable".into()
            } else {
                show("latency_mean", seconds)
            });
            row.push(margin(get("latency_mean"), seconds));
            row.extend(
                ["latency_p50", "latency_p99", "latency_p999"].map(|metric| show(metric, seconds)),
            );
            row.push(if count("escalated") > 0.0 {
                show("escalated_activities", number)
            } else {
                String::new()
            });
            row.extend(["calls_mean", "cost_mean"].map(|metric| show(metric, number)));
            // Beside a simulation, a prediction is of interest only where a planner relied on it.
            let plan = &policy.plan.workflows[index];
            if plan.infeasible().is_some() || !self.is_simulated() {
                let bound = if count("prediction_is_lower_bound") > 0.0 { "≥" } else { "" };
                let mark = if plan.caveats == Caveats::default() { "" } else { "*" };
                let predicted = [
                    ("predicted_on_time_rate", bound, percent as fn(f64) -> String),
                    ("predicted_calls", "", number),
                    ("predicted_cost", "", number),
                ];
                let cells = predicted.map(|(metric, bound, show)| {
                    get(metric).map(|figure| format!("{bound}{}{mark}", show(figure.value)))
                });
                row.extend(
                    cells
                        .into_iter()
                        .take(if self.is_simulated() { 1 } else { 3 })
                        .map(Option::unwrap_or_default),
                );
            }
            if !self.is_simulated() {
                row.resize(point.values.len() + 19, String::new());
                row.push(show("analytic_latency_mean", seconds));
            }
            row
        };
        let columns = [
            "on time",
            "",
            "verdict",
            "escalated",
            "rejected",
            "failed",
            "unfinished",
            "mean",
            "",
            "p50",
            "p99",
            "p99.9",
            "activities undone",
            "calls",
            "cost",
            if self.is_simulated() { "predicted" } else { "on time" },
            "calls",
            "cost",
            "mean latency",
        ];
        let rows = cut(self.policies().map(row).collect(), ROWS);
        f.write_str(&table(&self.header(&columns), &rows, self.scenario.axes.len() + 1))
    }

    /// The busiest pools of each policy, as many as fit.
    fn write_pools(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = (POOL_ROWS / self.policies().count()).max(1);
        let (mut rows, mut all) = (Vec::new(), true);
        for (experiment, point, policy) in self.policies() {
            let used = policy.rows.iter().filter(|row| row.metric == "utilization");
            let mut pools: Vec<(&Scope, f64)> =
                used.map(|row| (&row.scope, row.estimate.value)).collect();
            if pools.len() > each {
                all = false;
                pools.sort_by(|a, b| b.1.total_cmp(&a.1));
            }
            for (scope, utilization) in pools.into_iter().take(each) {
                let name = scope.parts().1;
                let servers = experiment
                    .model
                    .pools
                    .iter()
                    .filter(|pool| pool.name == name)
                    .map(|pool| grouped(pool.servers.into()));
                let show = |metric, show: fn(f64) -> String| match policy
                    .unstable
                    .iter()
                    .any(|pool| pool == name)
                {
                    true => "unstable".into(),
                    false => policy
                        .get(&scope.0, metric)
                        .map(|estimate| show(estimate.value))
                        .unwrap_or_default(),
                };
                let cells = [
                    name.into(),
                    servers.collect(),
                    format!("{:.1}%", utilization * 100.0),
                    show("queue_length_mean", number),
                    show("wait_mean", seconds),
                ];
                rows.push([&Report::keys(point, policy)[..], &cells].concat());
            }
        }
        if rows.is_empty() {
            return Ok(());
        }
        let header = self.header(&["pool", "servers", "busy", "mean queue", "mean wait"]);
        write!(
            f,
            "\n{}\n{}",
            if all { "Pools" } else { "Busiest pools" },
            table(&header, &cut(rows, ROWS), self.scenario.axes.len() + 2)
        )
    }

    fn notes(&self) -> Vec<String> {
        // Each note with the places where it holds, or with none if they are plain from the table.
        let mut notes: IndexMap<String, Vec<String>> = IndexMap::new();
        let mut covered = std::collections::HashSet::new();
        let mut plain: IndexSet<String> = IndexSet::new();
        for (experiment, point, policy) in self.policies() {
            let values = self
                .scenario
                .axes
                .iter()
                .zip(&point.values)
                .map(|(key, value)| format!("{key} = {value}"));
            let place = values
                .chain((point.policies.len() > 1).then(|| policy.name.clone()))
                .collect::<Vec<_>>()
                .join(", ");
            let unstable = policy.unstable.iter().map(|pool| format!("Pool {pool} is unstable: its backlog grows without bound, so there is no steady state"));
            let cut = policy.overflowed.then(|| {
                format!(
                    "Runs were cut at the limit of {} instances or calls in flight",
                    grouped(crate::model::limits::IN_FLIGHT as u64)
                )
            });
            let plans = || experiment.model.workflows.iter().zip(&policy.plan.workflows);
            let short = plans()
                .filter(|_| !experiment.model.is_generated())
                .filter_map(|(workflow, plan)| plans::shortfall(workflow, plan));
            let shown = plans().filter(|(_, plan)| {
                plan.infeasible().is_some() || plan.prediction.is_some() && !self.is_simulated()
            });
            plain.extend(
                shown.filter_map(|(workflow, plan)| plans::caveat(&workflow.name, plan.caveats)),
            );
            let timed =
                plans().filter(|(_, plan)| !self.is_simulated() && plan.mean_time.is_some());
            for (workflow, plan) in timed {
                plain.extend(policy.plan.policy.escalates().then(|| {
                    "Mean times are for the planned arrival rate, with no instance escalated."
                        .into()
                }));
                plain.extend(plan.approximation.map(|reason| {
                    format!("The mean times of {} are approximate: {reason}.", workflow.name)
                }));
            }
            let bqn = experiment
                .policies
                .iter()
                .filter(|own| own.name == policy.name)
                .filter_map(|own| own.deadlines.as_ref());
            if self.is_simulated()
                && bqn
                    .into_iter()
                    .any(|deadlines| matches!(deadlines.allocation, Allocation::Bqn { .. }))
            {
                plain.extend(plans().filter_map(|(workflow, plan)| {
                    Some(format!(
                        "BQN's mean times for {} are approximate: {}.",
                        workflow.name, plan.approximation?
                    ))
                }));
            }
            if experiment.model.is_generated()
                && policy
                    .rows
                    .iter()
                    .any(|row| row.metric == "infeasible_steps" && row.estimate.value > 0.0)
            {
                plain.insert("Some steps of the random workflows cannot meet their share of the target: see infeasible_steps.".into());
            }
            unstable
                .chain(cut)
                .chain(short)
                .for_each(|note| notes.entry(note).or_default().push(place.clone()));
            let lost = |row: &crate::study::Row| {
                Outcome::ALL[2..].iter().any(|outcome| outcome.name() == row.metric)
                    && row.estimate.value > 0.0
            };
            if policy.rows.iter().any(|row| row.scope.parts().0 == "workflow" && lost(row)) {
                plain.insert(
                    "Some instances did not complete. Latencies cover only those that did.".into(),
                );
            }
            plain.extend(
                policy
                    .judgements
                    .iter()
                    .filter(|judged| {
                        covered.insert((&judged.workflow, std::mem::discriminant(&judged.covers)))
                    })
                    .map(|judged| {
                        format!("The verdict on {} covers {}.", judged.workflow, judged.covers)
                    }),
            );
            plain.extend(experiment.model.data.iter().map(describe_data));
        }
        let placed = notes.into_iter().map(|(note, places)| format!("{note}{}.", some_of(&places)));
        placed.take(12).chain(plain.into_iter().take(12)).collect()
    }
}

fn describe_data(data: &DataSet) -> String {
    let kind = if data.synthetic { " is synthetic, and" } else { "" };
    let Some(contexts) = &data.contexts else {
        return format!(
            "Data set {}{kind} is sampled independently, which hides callers who find every service slow.",
            data.name
        );
    };
    let gaps = match (data.filled, data.dropped) {
        (0.0, 0.0) => String::new(),
        (filled, 0.0) => {
            format!("; {} of its records were filled in from similar users", percent(filled))
        }
        (_, dropped) => {
            format!("; {} of its contexts were dropped as incomplete", percent(dropped))
        }
    };
    let (count, users) = (
        counted(contexts.list().len(), "context", "contexts"),
        counted(contexts.users(), "user", "users"),
    );
    format!("Data set {}{kind} is sampled jointly from {count} of {users}{gaps}.", data.name)
}

/// What a valid scenario holds, and the load that its arrivals offer to each pool. `policies` has
/// the policies of each point, planned.
pub fn load_table(scenario: &Scenario, policies: &[Vec<(String, Policy)>]) -> String {
    let experiment = &scenario.points[0].experiment;
    let model = &experiment.model;
    let counts = [
        counted(model.workflows.len(), "workflow", "workflows"),
        counted(model.activities.len(), "activity", "activities"),
        counted(model.services.len(), "service", "services"),
        counted(model.pools.len(), "pool", "pools"),
        counted(experiment.policies.len(), "policy", "policies"),
        counted(scenario.points.len(), "point", "points"),
    ];
    let mut text = format!("{}\nValid: {}\n", scenario.title, counts.join(", "));
    let mut rows = Vec::new();
    for (index, point) in scenario
        .points
        .iter()
        .enumerate()
        .filter(|(_, point)| !point.experiment.model.pools.is_empty())
    {
        let model = &point.experiment.model;
        let mut loads: Vec<_> = policies[index]
            .iter()
            .map(|(name, policy)| (name.clone(), loads(model, policy)))
            .collect();
        if constant(loads.iter().map(|(_, loads)| {
            loads.iter().map(|load| (load.nominal, load.most.max(load.nominal))).collect::<Vec<_>>()
        }))
        .is_some()
        {
            loads.truncate(1);
            loads[0].0.clear();
        }
        for (policy, loads) in loads {
            for (pool, load) in model.pools.iter().zip(loads) {
                let most = if load.most > load.nominal * (1.0 + 1e-9) {
                    number(load.most)
                } else {
                    String::new()
                };
                let remark = match load {
                    _ if load.nominal > 1.0 - 1e-9 => "overloaded",
                    _ if load.most > 1.0 - 1e-9 => "hedges or cold starts can overload it",
                    _ if load.partial => "plus instances without a rate",
                    _ => "",
                };
                let cells = [
                    policy.clone(),
                    pool.name.clone(),
                    grouped(pool.servers.into()),
                    number(load.nominal),
                    most,
                    remark.into(),
                ];
                rows.push([&point.values[..], &cells].concat());
            }
        }
    }
    if !rows.is_empty() {
        let columns = ["policy", "pool", "servers", "load", "at most", ""].map(String::from);
        text += &format!(
            "\n{}",
            table(
                &[&scenario.axes[..], &columns].concat(),
                &cut(rows, 200),
                scenario.axes.len() + 2
            )
        );
    }
    model.data.iter().fold(text, |text, data| format!("{text}\n{}\n", describe_data(data)))
}
