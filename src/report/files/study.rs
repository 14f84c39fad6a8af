//! The files of a study.

use super::folder::{Error, Folder};
use super::tidy::{self, Csv, FIGURE, cell};
use crate::model::{Experiment, Point};
use crate::report::ClaimRow;
use crate::report::charts::figures;
use crate::report::drawing::Chart;
use crate::report::text::file_name;
use crate::scenario::Scenario;
use crate::study::{self, Frame, PointResult, PolicyResult};
use indexmap::IndexMap;
use rayon::prelude::*;
use serde_json::{Value, json};
use std::io::{self, Write};

/// A scenario and its results, ready to be shown and written.
pub struct Report<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) points: &'a [PointResult],
    pub(crate) summary: Frame,
}

impl<'a> Report<'a> {
    /// `points` are the results at the scenario's points, in their order.
    pub fn new(scenario: &'a Scenario, points: &'a [PointResult]) -> Self {
        Report {
            scenario,
            points,
            summary: Frame::new(&scenario.axes, points, |policy| &policy.rows),
        }
    }

    /// Every policy at every point.
    pub(crate) fn policies(
        &self,
    ) -> impl Iterator<Item = (&'a Experiment, &'a PointResult, &'a PolicyResult)> + Clone {
        let points = self.scenario.points.iter().zip(self.points);
        points.flat_map(|(Point { experiment, .. }, point)| {
            point.policies.iter().map(move |policy| (experiment, point, policy))
        })
    }

    /// Whether any data is generated rather than measured.
    pub(crate) fn is_synthetic(&self) -> bool {
        let registries = self.scenario.resolved["registries"].as_object().into_iter().flatten();
        let mut traces = self.scenario.points.iter().flat_map(|point| &point.experiment.model.data);
        traces.any(|data| data.synthetic)
            || registries.into_iter().any(|(_, registry)| registry["synthetic"].is_object())
    }

    fn timing(&self) -> Frame {
        Frame::new(&self.scenario.axes, self.points, |policy| &policy.timing)
    }

    /// Whether the policies were simulated, and not only planned.
    pub(crate) fn is_simulated(&self) -> bool {
        self.policies().any(|(.., policy)| !policy.tails.is_empty())
    }

    /// The scenario's claims, judged on these results.
    pub fn claims(&self) -> Vec<ClaimRow> {
        if self.scenario.claims.is_empty() {
            return Vec::new();
        }
        let frame = self.summary.clone().joined(self.timing());
        self.scenario
            .claims
            .iter()
            .map(|claim| ClaimRow::new(&self.scenario.name, claim, study::judge(claim, &frame)))
            .collect()
    }

    /// Adds the CSV files and the plans.
    ///
    /// # Errors
    /// If one cannot be written.
    pub fn add_tables(&self, folder: &mut Folder) -> Result<(), Error> {
        folder.add("summary.csv", |out| tidy::write_frame(out, &self.summary))?;
        folder.add("timing.csv", |out| tidy::write_frame(out, &self.timing()))?;
        folder.add("plans.csv", |out| self.write_plans(out))?;
        let steps = self
            .policies()
            .flat_map(|(.., policy)| &policy.plan.workflows)
            .flat_map(|plan| &plan.steps);
        if steps.into_iter().any(|step| step.by_time_left.is_some()) {
            folder.add("adaptive.csv", |out| self.write_adaptive(out))?;
        }
        if self.policies().any(|(.., policy)| !policy.over_time.is_empty()) {
            folder.add("over_time.csv", |out| self.write_over_time(out))?;
        }
        if self.points.iter().any(|point| !point.differences.is_empty()) {
            folder.add("differences.csv", |out| self.write_differences(out))?;
        }
        if self.policies().any(|(.., policy)| !policy.judgements.is_empty()) {
            folder.add("verdicts.csv", |out| self.write_verdicts(out))?;
        }
        Ok(())
    }

    fn write_differences(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut csv =
            Csv::new(out, &self.scenario.axes, &[&["policy", "baseline"], &FIGURE[..]].concat())?;
        for point in self.points {
            for difference in &point.differences {
                let policies = [difference.policy.clone(), difference.baseline.clone()];
                csv.row(&point.values, &[&policies[..], &tidy::figure(&difference.row)].concat())?;
            }
        }
        csv.finish()
    }

    fn write_verdicts(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = [
            "policy",
            "workflow",
            "target",
            "on_time_rate",
            "low",
            "high",
            "verdict",
            "covers",
            "reason",
        ];
        let mut csv = Csv::new(out, &self.scenario.axes, &columns)?;
        for (_, point, policy) in self.policies() {
            for judged in &policy.judgements {
                let (low, high) = judged.bounds.map(|bounds| (bounds.low, bounds.high)).unzip();
                let shares = [Some(judged.target), Some(judged.on_time_rate), low, high].map(cell);
                let (names, verdict) = (
                    [policy.name.clone(), judged.workflow.clone()],
                    [
                        judged.verdict.to_string(),
                        judged.scope(),
                        judged.reason.iter().map(ToString::to_string).collect(),
                    ],
                );
                csv.row(&point.values, &[&names[..], &shares, &verdict].concat())?;
            }
        }
        csv.finish()
    }

    /// Adds `events.csv`, a row for every measured instance. The runs are repeated to write it, so
    /// that it never has to be held in memory.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn add_events(&self, folder: &mut Folder) -> Result<(), Error> {
        let columns = [
            "policy",
            "replication",
            "workflow",
            "instance",
            "arrival",
            "end",
            "latency",
            "outcome",
            "cause",
        ];
        folder.add("events.csv", |out| {
            let (mut csv, mut written) = (Csv::new(out, &self.scenario.axes, &columns)?, Ok(()));
            for (experiment, point, policy) in self.policies() {
                let model = &experiment.model;
                study::instances(experiment, policy, |replication, ended| {
                    let workflow = &model.workflows[ended.workflow];
                    let [arrival, end, latency] =
                        [ended.arrival, ended.end, ended.end - ended.arrival]
                            .map(|time| time.secs().to_string());
                    let cause = ended
                        .cause
                        .map_or("", |step| &model.activities[workflow.steps()[step]].name);
                    let (replication, number) = (replication.to_string(), ended.number.to_string());
                    let cells = [
                        &policy.name,
                        &replication,
                        &workflow.name,
                        &number,
                        &arrival,
                        &end,
                        &latency,
                        ended.outcome.name(),
                        cause,
                    ];
                    if written.is_ok() {
                        written = csv.row(&point.values, &cells);
                    }
                })
                .map_err(io::Error::other)?;
            }
            written.and_then(|()| csv.finish())
        })
    }

    /// The usual charts, by name: of the results, or of the plans if nothing was simulated.
    pub fn usual_charts(&self) -> Vec<(String, Chart)> {
        let usual = if self.is_simulated() { figures::standard(self) } else { self.timelines() };
        [usual, self.fronts()].concat()
    }

    /// The charts that the scenario asks for, by name, and why any of them cannot be drawn.
    pub fn declared_charts(&self) -> (Vec<(String, Chart)>, Vec<String>) {
        let (mut charts, mut problems, timing) = (Vec::new(), Vec::new(), self.timing());
        for settings in &self.scenario.charts {
            let timed = timing.records.iter().any(|record| record.row.metric == settings.y.metric);
            match figures::chart_with_claims(
                if timed { &timing } else { &self.summary },
                settings,
                &self.scenario.title,
                &self.scenario.claims,
            ) {
                Ok(chart) => charts.push((file_name(&settings.name), chart)),
                Err(reason) => {
                    problems.push(format!("note: chart `{}` is not drawn: {reason}", settings.name))
                }
            }
        }
        (charts, problems)
    }

    /// Adds `charts`, each as SVG and PNG, and returns the SVG.
    ///
    /// # Errors
    /// If one cannot be written.
    #[cfg(feature = "charts")]
    pub(crate) fn add_charts(
        &self,
        charts: Vec<(String, Chart)>,
        folder: &mut Folder,
    ) -> Result<Vec<String>, Error> {
        let synthetic = self.is_synthetic();
        let files = charts.into_par_iter().map(|(name, mut chart)| {
            chart.notes.extend(synthetic.then(|| "synthetic data".into()));
            chart.notes.extend(
                (!self.scenario.placeholders.is_empty()).then(|| "rests on placeholders".into()),
            );
            chart.files(&name)
        });
        let files: Vec<_> = files.collect();
        files
            .iter()
            .flatten()
            .try_for_each(|(name, bytes)| folder.add(name, |out| out.write_all(bytes)))?;
        Ok(files.iter().map(|[svg, _]| String::from_utf8_lossy(&svg.1).into()).collect())
    }

    /// What was run, on which inputs.
    pub fn manifest(&self) -> Value {
        let point = |(Point { experiment, .. }, point): (&Point, &PointResult)| {
            let data = experiment.model.data.iter().map(|data| {
                let contexts = data.contexts.as_ref().map(|contexts| contexts.list().len());
                json!({ "name": data.name, "synthetic": data.synthetic, "contexts": contexts, "filled": data.filled, "dropped": data.dropped })
            });
            let lengths: IndexMap<_, _> =
                point.policies.iter().map(|own| (&own.name, &own.lengths)).collect();
            json!({ "at": self.place(point), "warmup": point.warmup.secs(), "replications": point.replications, "lengths": lengths, "data": data.collect::<Value>() })
        };
        json!({
            "format": 1,
        "synthetic": self.is_synthetic(),
            "title": self.scenario.title,
            "seed": self.scenario.points[0].experiment.seed,
            "scenario": self.scenario.resolved,
            "inputs": self.scenario.inputs,
            "placeholders": self.scenario.placeholders,
            "points": self.scenario.points.iter().zip(self.points).map(point).collect::<Value>(),
        })
    }

    fn place(&self, point: &PointResult) -> IndexMap<&'a String, Value> {
        let value = |text: &String| {
            text.parse::<serde_json::Number>().map_or(text.as_str().into(), Value::Number)
        };
        self.scenario.axes.iter().zip(point.values.iter().map(value)).collect()
    }

    /// All results, for programs.
    pub fn json(&self) -> Value {
        let policy = |policy: &PolicyResult| json!({ "policy": policy.name, "summary": policy.rows, "verdicts": policy.judgements, "unstable_pools": policy.unstable, "metastable_pools": policy.metastable, "lengths": policy.lengths, "over_time": policy.over_time });
        let point = |point: &PointResult| {
            let policies: Value = point.policies.iter().map(policy).collect();
            json!({ "at": self.place(point), "warmup": point.warmup.secs(), "policies": policies, "differences": point.differences })
        };
        json!({ "title": self.scenario.title, "synthetic": self.is_synthetic(), "placeholders": self.scenario.placeholders, "claims": self.claims(), "points": self.points.iter().map(point).collect::<Value>() })
    }
}
