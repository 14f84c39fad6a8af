//! Cost against the share on time, and what causes the misses.

use crate::model::{Model, Workflow};
use crate::report::Report;
use crate::report::drawing::{Axis, Chart, Guide, Mark, Series, Style, Unit};
use crate::report::text::percent;
use crate::study::{PolicyResult, Scope};

/// The activities of `workflow` by their share of the misses, the highest first.
fn culprits<'a>(
    model: &'a Model,
    workflow: &Workflow,
    policy: &PolicyResult,
) -> Vec<(&'a str, f64)> {
    let own: std::collections::HashMap<&str, &'a str> = workflow
        .steps()
        .iter()
        .map(|&activity| model.activities[activity].name.as_str())
        .map(|name| (name, name))
        .collect();
    let shares =
        policy.rows.iter().filter(|row| row.metric == "miss_share" && row.estimate.value > 0.0);
    let mut shares: Vec<_> = shares
        .filter_map(|row| Some((*own.get(row.scope.parts().1)?, row.estimate.value)))
        .collect();
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    if own.len() > 1 { shares } else { Vec::new() }
}

fn misses_target(workflow: &Workflow, policy: &PolicyResult) -> bool {
    policy
        .judgements
        .iter()
        .any(|judged| judged.workflow == workflow.name && judged.on_time_rate < judged.target)
}

/// Names the activities behind a missed target.
pub(crate) fn causes(model: &Model, workflow: &Workflow, policy: &PolicyResult) -> Option<String> {
    let worst = misses_target(workflow, policy).then(|| culprits(model, workflow, policy))?;
    let named: Vec<String> =
        worst.iter().take(3).map(|(name, share)| format!("{name} {}", percent(*share))).collect();
    (!named.is_empty())
        .then(|| format!("The misses of {} are caused by {}", workflow.name, named.join(", ")))
}

impl Report<'_> {
    /// Every policy's cost and misses. The points of a sweep are joined by lines.
    pub(crate) fn tradeoff(&self, index: usize) -> Option<Chart> {
        let workflow = &self.scenario.points[0].experiment.model.workflows[index];
        let (scope, mut series) = (Scope::workflow(&workflow.name).0, Vec::<Series>::new());
        // A policy without a miss stands at the upper end of its interval.
        let mut bounded = false;
        for (.., policy) in self.policies() {
            let (cost, miss) =
                policy.get(&scope, "cost_mean").zip(policy.get(&scope, "miss_rate"))?;
            let y = if miss.value > 0.0 { miss.value } else { miss.interval?.high };
            bounded |= miss.value == 0.0;
            let place =
                series.iter().position(|series| series.name == policy.name).unwrap_or_else(|| {
                    series.push(Series::new(&policy.name, Vec::new()).numbered(series.len()));
                    series.len() - 1
                });
            series[place].marks.push(Mark {
                x: cost.value,
                y,
                interval: miss.interval.filter(|_| miss.value > 0.0),
            });
        }
        let costs = || series.iter().flat_map(|series| &series.marks).map(|mark| mark.x);
        let (least, most) = (costs().fold(f64::MAX, f64::min), costs().fold(0.0, f64::max));
        let target = crate::report::tables::terminal::constant(
            self.scenario.points.iter().map(|point| point.experiment.model.workflows[index].target),
        )
        .flatten();
        let notes = [format!("workflow {}", workflow.name), "lower left is better".into()];
        (workflow.deadline.is_some() && (2..=16).contains(&series.len()) && most > least).then(
            || Chart {
                title: self.scenario.title.clone(),
                notes: notes
                    .into_iter()
                    .chain(bounded.then(|| "no miss is drawn at its upper bound".into()))
                    .collect(),
                style: Style::Lines,
                x: Axis {
                    label: "Cost per instance".into(),
                    unit: Unit::Plain,
                    log: least > 0.0 && most > 10.0 * least,
                },
                y: Axis { label: "Instances not on time".into(), unit: Unit::Share, log: true },
                categories: Vec::new(),
                series,
                guides: target
                    .into_iter()
                    .map(|target| Guide {
                        on_x: false,
                        value: 1.0 - target,
                        label: "target".into(),
                    })
                    .collect(),
            },
        )
    }

    /// For the policies that miss the target, the activities that cause most of the misses.
    pub(crate) fn causes(&self, index: usize) -> Option<Chart> {
        let model = &self.scenario.points[0].experiment.model;
        let workflow = &model.workflows[index];
        let missing = self
            .policies()
            .filter(|(.., policy)| self.points.len() == 1 && misses_target(workflow, policy));
        let shares: Vec<_> = missing
            .take(4)
            .map(|(.., policy)| (&policy.name, culprits(model, workflow, policy)))
            .collect();
        let worst = (0..8).flat_map(|rank| shares.iter().filter_map(move |(_, all)| all.get(rank)));
        let categories: Vec<String> = worst
            .map(|(name, _)| (*name).into())
            .collect::<indexmap::IndexSet<_>>()
            .into_iter()
            .take(8)
            .collect();
        let series = shares.iter().enumerate().map(|(number, (policy, all))| {
            let share =
                |name: &String| all.iter().find(|one| one.0 == name).map_or(0.0, |one| one.1);
            let marks = categories.iter().enumerate().map(|(x, name)| Mark {
                x: x as f64,
                y: share(name),
                interval: None,
            });
            Series::new(*policy, marks.collect()).numbered(number)
        });
        let alone = (shares.len() == 1).then(|| format!("policy {}", shares[0].0));
        (!categories.is_empty()).then(|| Chart {
            title: self.scenario.title.clone(),
            notes: [format!("workflow {}", workflow.name)].into_iter().chain(alone).collect(),
            style: Style::Bars,
            x: Axis { label: "Activity".into(), unit: Unit::Plain, log: false },
            y: Axis { label: "Share of the misses caused".into(), unit: Unit::Share, log: false },
            series: series.collect(),
            categories: categories.clone(),
            guides: Vec::new(),
        })
    }
}
