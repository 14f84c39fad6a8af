//! Sums up the replications of one policy.

use super::Settings;
use super::bounds::Evidence;
use super::course::{Course, Trap};
use super::doubt::Doubt;
use super::evidence::{self, Basis, Circumstances, Judgement};
use super::metrics::{Metric, Part, Quantity, Spread};
use super::over_time::{OverTime, Windows};
use super::replications::{Merged, Replications};
use super::results::{Metastable, PolicyResult, Row, Scope, Tail};
use super::trust::{self, Untrusted};
use super::{recovery, stability};
use crate::model::{Model, PolicySettings};
use crate::plan::Plan;
use crate::stats::{Estimate, Interval, Ratio, Verdict, standard_deviation};
use rustc_hash::FxHashSet;
use std::borrow::Cow;

/// The replications of one policy, and how they were run.
pub(super) struct Summary<'a> {
    pub evidence: Evidence<'a>,
    /// The same on the records that the plan has not seen.
    pub held_out: Option<Evidence<'a>>,
    /// The same on their most hopeful reading.
    pub best_case: Option<Evidence<'a>>,
    pub policy: &'a PolicySettings,
    pub course: &'a Course,
    pub settings: Settings<'a>,
}

/// The figure with this place among the keys.
pub(super) fn estimate(evidence: &Evidence, index: usize) -> Option<Estimate> {
    let runs = evidence.runs;
    let part = runs.keys[index].part;
    let metric = runs.keys[index].metric();
    let mut estimate = Estimate::mean(&runs.column(index))?;
    if metric.is_planned() {
        estimate.interval = estimate.interval.filter(|_| evidence.model.is_generated());
    } else if let Part::Workflow(workflow) = part {
        let latency = &runs.workflows[workflow].latency;
        if let Some(share) = metric.quantile {
            let pooled = Estimate::point(latency.quantiles([share])?[0].secs());
            // With few instances beyond it, a replication's quantile scatters too little.
            let widening = 1.0 + 2.0 / evidence.beyond(workflow, share).max(1.0).sqrt();
            estimate = estimate.margin().map_or(pooled, |margin| pooled.within(margin * widening));
        } else if metric.name == "latency_max" {
            estimate = Estimate::point(latency.max()?.secs());
        } else if metric.name == "on_time_rate" || metric.name == "miss_rate" {
            let missed = |Interval { low, high }| Interval { low: 1.0 - high, high: 1.0 - low };
            let bounds = evidence.long_run_bounds(workflow, 0.025);
            estimate.interval =
                if metric.name == "miss_rate" { bounds.map(missed) } else { bounds };
        }
    }
    let is_share = metric.quantity == Quantity::Share;
    let most = if is_share { estimate.value.max(1.0) } else { f64::INFINITY };
    Some(Estimate {
        interval: estimate.interval.map(|interval| interval.clamp(0.0, most)),
        ..estimate
    })
}

fn with_replications(row: Row, column: &[Ratio], settings: Settings) -> Row {
    let kept = column.iter().filter(|_| settings.keep_replications);
    Row { replications: kept.map(|ratio| ratio.value().unwrap_or(f64::NAN)).collect(), ..row }
}

impl Summary<'_> {
    pub fn result(&self, plan: Plan) -> PolicyResult {
        let (model, runs) = (self.evidence.model, self.evidence.runs);
        let over_time = self.over_time();
        let mut unstable: Vec<usize> =
            self.course.setup.unstable.iter().map(|line| line.pool).collect();
        unstable.dedup();
        let mut rows = self.rows();
        rows.extend(self.held_out_rows());
        for (workflow, own) in model.workflows.iter().zip(&over_time) {
            rows.extend(recovery_rows(&workflow.name, own));
        }
        PolicyResult {
            name: self.policy.name.clone(),
            plan,
            rows,
            timing: timing(model, runs, self.settings),
            judgements: (0..runs.workflows.len())
                .filter_map(|index| self.judge(index, over_time.get(index)))
                .collect(),
            unstable: unstable.iter().map(|&pool| model.pools[pool].name.clone()).collect(),
            metastable: self
                .metastable()
                .map(|(pool, tried)| Metastable { pool: model.pools[pool].name.clone(), tried })
                .collect(),
            collapsed: self
                .collapsed()
                .map(|trap| model.pools[trap.line.pool].name.clone())
                .collect(),
            lengths: self.course.legs.iter().map(|leg| leg.length).collect(),
            overflowed: runs.samples.iter().any(|sample| sample.overflowed),
            tails: runs.workflows.iter().map(tail).collect(),
            over_time,
            course: self.course.clone(),
        }
    }

    /// The traps that were sprung by chance. What a fault brings about is judged as recovery.
    fn collapsed(&self) -> impl Iterator<Item = &Trap> {
        let (model, runs) = (self.evidence.model, self.evidence.runs);
        let sprung = stability::sprung(model, self.course, runs);
        sprung.filter(|trap| trap.sprung || model.faults.is_empty())
    }

    /// The pools with a trap that was not sprung, and the instances that were tried.
    fn metastable(&self) -> impl Iterator<Item = (usize, u64)> {
        let (model, runs) = (self.evidence.model, self.evidence.runs);
        let lost = stability::lost_pools(model, self.course, runs);
        let mut calm: Vec<_> =
            self.course.traps.iter().filter(|trap| !lost.contains(&trap.line.pool)).collect();
        calm.dedup_by_key(|trap| trap.line.pool);
        calm.into_iter().map(move |trap| {
            let all = model.workflows.iter().zip(&runs.workflows);
            let users =
                all.filter(|(workflow, _)| model.pools_of(workflow).contains(&trap.line.pool));
            (trap.line.pool, trap.tried + users.map(|(_, merged)| merged.arrived).sum::<u64>())
        })
    }

    /// The metastable pools that one of their own calls would stall for long enough, in a run that is a
    /// hundred times as long as those tried. One call can only if the other servers do not keep up.
    fn triggered(&self) -> impl Iterator<Item = usize> {
        let triggered = |&(pool, tried): &(usize, u64)| {
            let busy = self.evidence.runs.pooled(Part::Pool(pool), "utilization");
            let servers = f64::from(self.evidence.model.pools[pool].servers);
            let traps = self.course.traps.iter().filter(|trap| trap.line.pool == pool);
            let stall = traps.map(|trap| trap.stall).min().unwrap_or_default();
            busy.value().is_some_and(|busy| busy * servers > servers - 1.0)
                && 100.0 * tried as f64 * self.evidence.work(pool).share_longer_than(stall.secs())
                    > 1.0
        };
        self.metastable().filter(triggered).map(|(pool, _)| pool)
    }

    /// The parts that an unstable line holds up.
    fn held_up(&self) -> FxHashSet<Part> {
        let model = self.evidence.model;
        let mut parts: FxHashSet<Part> =
            self.course.setup.unstable.iter().map(|line| Part::Pool(line.pool)).collect();
        for place in (0..model.workflows.len()).flat_map(|index| self.evidence.held_up(index)) {
            parts.extend([Part::Workflow(place.workflow), Part::Activity(place.activity(model))]);
        }
        parts
    }

    /// The parts whose figures are meant for the long run, and whose run is too short for that.
    fn unsettled(&self) -> FxHashSet<Part> {
        let (model, mut parts) = (self.evidence.model, FxHashSet::default());
        for (index, leg) in self.course.legs.iter().enumerate() {
            if !leg.steady || Doubt::of_length(leg, self.evidence.runs.samples.len()).is_none() {
                continue;
            }
            let workflow = &model.workflows[index];
            parts.insert(Part::Workflow(index));
            parts.extend(model.pools_of(workflow).into_iter().map(Part::Pool));
            for &activity in workflow.steps() {
                parts.insert(Part::Activity(activity));
                parts
                    .extend(model.activities[activity].services.iter().copied().map(Part::Service));
            }
        }
        parts
    }

    fn rows(&self) -> Vec<Row> {
        let (model, runs) = (self.evidence.model, self.evidence.runs);
        let (held_up, unsettled) = (self.held_up(), self.unsettled());
        let metastable: Vec<Part> = self.metastable().map(|(pool, _)| Part::Pool(pool)).collect();
        let mut rows = Vec::new();
        for (index, &key) in runs.keys.iter().enumerate() {
            let part = key.part;
            let metric = key.metric();
            let scope = Scope::of(model, part);
            let column = runs.column(index);
            if metric.name == "transient_on_time_rate"
                && column == runs.figure(part, "on_time_rate")
            {
                continue;
            }
            // These figures grow with the length of an unstable run, so they must not pass for steady ones.
            let grows = held_up.contains(&part) && metric.grows_if_unstable;
            let name: Cow<str> = if grows {
                format!("transient_{}", metric.name).into()
            } else {
                metric.name.into()
            };
            if let Some(estimate) = estimate(&self.evidence, index) {
                let mut row = Row::new(scope.clone(), name, estimate);
                let varies = estimate.margin().is_some_and(|margin| margin > 0.0);
                if varies && !grows && !metric.is_planned() {
                    row.untrusted = match unsettled.contains(&part) {
                        true => Some(Untrusted::Unsettled),
                        false => trust::examine(&self.evidence, key, estimate, &column),
                    };
                    row.estimate.interval = estimate.interval.filter(|_| row.untrusted.is_none());
                }
                rows.push(with_replications(row, &column, self.settings));
            }
            if model.is_generated() {
                rows.extend(spreads(&scope, metric, &column));
            }
            if metric.name == "utilization" && metastable.contains(&part) {
                rows.push(Row::new(scope.clone(), "metastable", Estimate::point(1.0)));
            }
            if metric.name == "arrived" || metric.name == "utilization" {
                rows.push(Row::new(
                    scope,
                    "unstable",
                    Estimate::point(held_up.contains(&part).into()),
                ));
            }
        }
        rows
    }

    fn held_out_rows(&self) -> Vec<Row> {
        let Some(unseen) = &self.held_out else { return Vec::new() };
        let mut rows = Vec::new();
        for (index, key) in unseen.runs.keys.iter().enumerate() {
            if key.metric().is_held_out
                && let Some(estimate) = estimate(unseen, index)
            {
                let name = format!("held_out_{}", key.metric().name);
                let row = Row::new(Scope::of(unseen.model, key.part), name, estimate);
                rows.push(with_replications(row, &unseen.runs.column(index), self.settings));
            }
        }
        rows
    }

    fn over_time(&self) -> Vec<OverTime> {
        let (model, runs) = (self.evidence.model, self.evidence.runs);
        let Some(length) = self.course.window else { return Vec::new() };
        let backlogged = stability::backlogged_pools(model, self.course, runs);
        let own = |index: usize| {
            let windows = Windows::new(runs, index, length);
            let rows = windows.rows();
            let pools = model.pools_of(&model.workflows[index]);
            let backlog = pools.iter().any(|pool| backlogged.contains(pool));
            let struck = self.course.legs[index].disrupted && windows.count > 0;
            let recovery = struck.then(|| recovery::judge(model, index, &windows, &rows, backlog));
            OverTime { windows: rows, recovery: recovery.flatten() }
        };
        (0..runs.workflows.len()).map(own).collect()
    }

    fn judge(&self, index: usize, over_time: Option<&OverTime>) -> Option<Judgement> {
        let model = self.evidence.model;
        let workflow = &model.workflows[index];
        workflow.target?;
        let mut traced =
            model.services_of(workflow).filter_map(|service| service.time.recorded()).peekable();
        let basis = if traced.peek().is_none() || !self.policy.is_fitted(model) {
            Basis::Given
        } else if traced.any(|one| one.held_out.is_some()) {
            Basis::HeldOut
        } else {
            Basis::Fitted
        };
        let pools = model.pools_of(workflow);
        let leg = &self.course.legs[index];
        let bounded = self.collapsed().filter(|trap| !trap.grows).map(|trap| trap.line.pool);
        let collapsed = bounded.chain(self.triggered()).find(|pool| pools.contains(pool));
        let around = Circumstances {
            leg,
            basis,
            collapsed: collapsed.map(|pool| model.pools[pool].name.as_str()),
            recovered: over_time.and_then(|own| own.recovery?.in_time),
        };
        let judge =
            |evidence, basis| evidence::judge(evidence, index, &Circumstances { basis, ..around });
        let held_out = self.held_out.as_ref().filter(|_| basis == Basis::HeldOut);
        let mut judgement = judge(held_out.unwrap_or(&self.evidence), basis)?;
        let mut traced = model.services_of(workflow).filter_map(|service| service.time.recorded());
        if held_out.is_some() && traced.any(|one| model.data[one.data].latencies) {
            judgement = judgement.beside_whole(judge(&self.evidence, Basis::Fitted)?);
        }
        if let Some(best_case) = &self.best_case {
            judgement = judgement
                .beside_best_case(judge(best_case, basis)?, model.has_closed_loop(workflow));
        }
        Some(judgement)
    }
}

fn recovery_rows(workflow: &str, over_time: &OverTime) -> Vec<Row> {
    let Some(recovery) = over_time.recovery else { return Vec::new() };
    let decided = recovery.verdict != Verdict::Undecided;
    let figures = [
        ("recovered", decided.then(|| f64::from(recovery.verdict == Verdict::Met))),
        ("recovery_time", recovery.time),
        ("on_time_rate_before", recovery.before),
        ("on_time_rate_after", recovery.after),
    ];
    let row = |(metric, value): (&'static str, Option<f64>)| {
        Some(Row::new(Scope::workflow(workflow), metric, Estimate::point(value?)))
    };
    figures.into_iter().filter_map(row).collect()
}

/// How a figure varies from one generated workflow to the next.
fn spreads(scope: &Scope, metric: &Metric, column: &[Ratio]) -> Vec<Row> {
    let values: Vec<f64> = column.iter().filter_map(|ratio| ratio.value()).collect();
    let figures = match metric.spread {
        Spread::MedianAndDeviation => vec![
            ("median", Estimate::median(&values)),
            ("sd", standard_deviation(&values).map(Estimate::point)),
        ],
        Spread::Variation => vec![("cv", variation(&values))],
        Spread::None => Vec::new(),
    };
    let row = |(kind, estimate): (&str, Option<Estimate>)| {
        Some(Row::new(scope.clone(), format!("{}_{kind}", metric.name), estimate?))
    };
    figures.into_iter().filter_map(row).collect()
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
        Estimate::mean(&plans)
            .map(|mean| with_replications(row("plan_seconds", mean), &plans, settings)),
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
