//! What a person reads in the terminal.

use crate::engine::Time;
use crate::model::Workflow;
use crate::plan::Caveats;
use crate::report::Report;
use crate::report::text::{Grid, counted, cut, grouped, number, percent, seconds, table};
use crate::sim::Outcome;
use crate::stats::Estimate;
use crate::study::{PointResult, PolicyResult, Scope};
use std::fmt;

/// Longer tables are cut; the files have everything.
const ROWS: usize = 60;
const WORKFLOWS: usize = 12;

/// Whether every item gives the same.
pub(crate) fn constant<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|first| values.all(|value| value == *first))
}

/// Half an interval, to the two digits that it deserves.
fn margin(estimate: Option<Estimate>, show: fn(f64) -> String) -> String {
    let margin = estimate.and_then(Estimate::margin).filter(|&margin| margin > 0.0);
    margin
        .map(|margin| format!("±{}", show(crate::report::text::significant(margin, 2))))
        .unwrap_or_default()
}

/// The tables and notes of a study.
impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_simulated() {
            true => writeln!(f, "{}\n{}", self.scenario.title, self.facts())?,
            false => write!(
                f,
                "{}\n\n{}Predictions, without simulation\n",
                self.scenario.title,
                self.plan_tables()
            )?,
        }
        for Grid { title, header, rows, left } in self.grids(ROWS) {
            write!(
                f,
                "\n{title}\n{}",
                if rows.is_empty() { String::new() } else { table(&header, &rows, left) }
            )?;
        }
        f.write_str(&self.binding_tables())?;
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
    /// How the study was run.
    pub(crate) fn facts(&self) -> String {
        let experiments = || self.scenario.points.iter().map(|point| &point.experiment);
        let mut facts: Vec<String> = Vec::new();
        let (fewest, most) = experiments().fold((u32::MAX, 0), |(fewest, most), one| {
            (fewest.min(one.replications), most.max(one.replications))
        });
        facts.push(format!(
            "{}{}",
            if fewest < most { format!("{fewest} to ") } else { String::new() },
            counted(most as usize, "replication", "replications")
        ));
        facts.extend(constant(experiments().map(|e| e.seed)).map(|seed| format!("seed {seed}")));
        let lengths = || self.policies().flat_map(|(.., policy)| &policy.lengths);
        let warmups = || lengths().map(|length| Time::from_secs(length.warmup));
        if let Some(longest) = warmups().max().filter(|&longest| longest > Time::ZERO) {
            let bound = if constant(warmups()).is_some() { "" } else { "up to " };
            facts.push(format!("warm-up {bound}{longest}"));
        }
        facts.join(", ") + "; ± is half a 95% interval"
    }

    /// The table of each workflow, and that of the pools, of at most so many `rows`.
    pub(in crate::report) fn grids(&self, rows: usize) -> Vec<Grid> {
        let workflows = self.scenario.points[0].experiment.model.workflows.len();
        let mut all: Vec<Grid> =
            (0..workflows.min(WORKFLOWS)).map(|index| self.workflow_grid(index, rows)).collect();
        all.extend((workflows > WORKFLOWS).then(|| Grid {
            title: format!("({} more workflows)", workflows - WORKFLOWS),
            header: Vec::new(),
            rows: Vec::new(),
            left: 0,
        }));
        all.extend(self.pool_grid(rows));
        all
    }

    pub(crate) fn header(&self, columns: &[&str]) -> Vec<String> {
        self.scenario
            .axes
            .iter()
            .cloned()
            .chain(["policy"].iter().chain(columns).map(|&name| name.into()))
            .collect()
    }

    pub(crate) fn keys(point: &PointResult, policy: &PolicyResult) -> Vec<String> {
        point.values.iter().chain([&policy.name]).cloned().collect()
    }

    fn workflow_grid(&self, index: usize, most: usize) -> Grid {
        let versions = || {
            self.scenario
                .points
                .iter()
                .filter_map(|point| point.experiment.model.workflows.get(index))
        };
        let Workflow { name, .. } = &self.scenario.points[0].experiment.model.workflows[index];
        let scope = Scope::workflow(name).0;
        let arrived = self
            .policies()
            .map(|(.., policy)| policy.get(&scope, "arrived").map(|arrived| arrived.value));
        let mut facts: Vec<String> = constant(arrived)
            .flatten()
            .map(|count| {
                format!(
                    "{} instance{} a replication",
                    number(if count >= 100.0 { count.round() } else { count }),
                    if count == 1.0 { "" } else { "s" }
                )
            })
            .into_iter()
            .collect();
        let lengths =
            || self.policies().filter_map(|(.., policy)| policy.lengths.get(index).copied());
        match constant(lengths().map(|length| (length.duration, length.capped))) {
            Some(_) => facts
                .extend(lengths().take(1).flat_map(crate::report::tables::doubts::chosen_length)),
            None => facts.extend(
                lengths()
                    .filter_map(|length| length.duration)
                    .reduce(f64::max)
                    .map(|most| format!("run for up to {}", Time::from_secs(most))),
            ),
        }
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
        let title = format!(
            "Workflow {name}{}{}",
            if facts.is_empty() { "" } else { ": " },
            facts.join(", ")
        );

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
                get("held_out_on_time_rate")
                    .filter(|_| has_deadline)
                    .map(|rate| percent(rate.value))
                    .unwrap_or_default(),
            );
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
                row.resize(point.values.len() + 20, String::new());
                row.push(show("analytic_latency_mean", seconds));
            }
            row
        };
        let columns = [
            "on time",
            "",
            "held out",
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
        Grid {
            title,
            header: self.header(&columns),
            rows: cut(self.policies().map(row).collect(), most),
            left: self.scenario.axes.len() + 1,
        }
    }

    /// The busiest pools of each policy, as many as fit.
    fn pool_grid(&self, most: usize) -> Option<Grid> {
        let each = (most / 5 / self.policies().count()).max(1);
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
        let header = self.header(&["pool", "servers", "busy", "mean queue", "mean wait"]);
        let title = if all { "Pools" } else { "Busiest pools" }.into();
        (!rows.is_empty()).then(|| Grid {
            title,
            header,
            rows: cut(rows, most),
            left: self.scenario.axes.len() + 2,
        })
    }
}
