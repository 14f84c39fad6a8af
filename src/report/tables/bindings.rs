//! What `select` chose: tables, and the trade-off of time and cost.

use crate::model::{Model, Qos, Workflow};
use crate::plan::{Binding, WorkflowPlan, front};
use crate::report::Report;
use crate::report::drawing::{Axis, Chart, Guide, Mark, Series, Style, Unit};
use crate::report::text::{cut, file_name, number, percent, seconds, table};
use indexmap::IndexSet;

/// The most rows of a table, and the most workflows that get one.
const ROWS: usize = 40;
const WORKFLOWS: usize = 6;

fn describe(qos: Qos) -> String {
    format!(
        "time {}, cost {}, reliability {}",
        seconds(qos.time),
        number(qos.cost),
        percent(qos.reliability)
    )
}

/// Says that a binding breaks its limits, and what can be reached.
pub(crate) fn breach(workflow: &Workflow, plan: &WorkflowPlan) -> Option<String> {
    let binding = plan.binding.as_ref().filter(|binding| !binding.feasible)?;
    let (name, own, ideal) = (&workflow.name, describe(binding.qos), describe(binding.ideal));
    Some(match binding.hopeless {
        true => format!(
            "Infeasible: no binding of {name} keeps to the limits. The nearest found has {own}. Each alone can reach: {ideal}"
        ),
        false => format!(
            "Infeasible as selected: this binding of {name} breaks the limits, with {own}. Each alone can reach: {ideal}"
        ),
    })
}

/// The activities, by the depth at which they first stand, with the services that are bound to them.
fn groups(model: &Model, workflow: &Workflow, bindings: &[(&str, &Binding)]) -> String {
    let mut tasks: Vec<(usize, usize)> =
        workflow.flow().depths().into_iter().zip(workflow.steps().iter().copied()).collect();
    tasks.sort_by_key(|&(depth, _)| depth);
    let row = |(depth, activity): (usize, usize)| {
        let own = &model.activities[activity];
        let bound = bindings.iter().map(|(_, binding)| {
            model.services[own.services[binding.ranked[&activity][0]]].name.clone()
        });
        [depth.to_string(), own.name.clone(), own.services.len().to_string()]
            .into_iter()
            .chain(bound)
            .collect()
    };
    let rows = tasks.into_iter().collect::<IndexSet<_>>().into_iter().map(row).collect();
    let header: Vec<&str> = ["group", "activity", "candidates"]
        .into_iter()
        .chain(bindings.iter().map(|(name, _)| *name))
        .collect();
    table(&header, &cut(rows, ROWS), header.len())
}

impl Report<'_> {
    /// The policies that bind the workflow, if there is one model to show them on.
    fn only_bindings(&self, workflow: usize) -> Vec<(&str, &Binding)> {
        let single = self
            .policies()
            .filter(|(experiment, ..)| self.points.len() == 1 && !experiment.model.is_generated());
        single
            .filter_map(|(.., policy)| {
                Some((policy.name.as_str(), policy.plan.workflows[workflow].binding.as_ref()?))
            })
            .collect()
    }

    pub(crate) fn binding_tables(&self) -> String {
        let (model, mut text) = (&self.scenario.points[0].experiment.model, String::new());
        for (index, workflow) in model.workflows.iter().enumerate().take(WORKFLOWS) {
            let scope = crate::study::Scope::workflow(&workflow.name).0;
            let row = |(_, point, policy): (_, _, &crate::study::PolicyResult)| {
                let show = |metric, show: fn(f64) -> String| {
                    policy.get(&scope, metric).map(|figure| show(figure.value))
                };
                let figures = [
                    Some(show("fitness", |fitness| format!("{fitness:.4}"))?),
                    show("fitness_gap", |gap| {
                        if gap > 0.0 {
                            format!("within {}", percent(gap))
                        } else {
                            "optimal".into()
                        }
                    }),
                    show("binding_time", seconds),
                    show("binding_cost", number),
                    show("binding_reliability", percent),
                    show("binding_within_limits", |share| {
                        if share < 1.0 { "breaks the limits" } else { "" }.into()
                    }),
                    show("bindings", number),
                ];
                Some(
                    [&Report::keys(point, policy)[..], &figures.map(Option::unwrap_or_default)]
                        .concat(),
                )
            };
            let rows: Vec<_> = self.policies().filter_map(row).collect();
            if rows.is_empty() {
                continue;
            }
            let header =
                self.header(&["fitness", "proven", "time", "cost", "reliability", "", "bindings"]);
            text += &format!(
                "\nBindings of {}, by mean times\n{}",
                workflow.name,
                table(&header, &cut(rows, ROWS), self.scenario.axes.len() + 1)
            );
            let bindings = self.only_bindings(index);
            text.extend(
                (!bindings.is_empty()).then(|| format!("\n{}", groups(model, workflow, &bindings))),
            );
        }
        text
    }

    /// For each workflow that is bound, the cheapest binding by time, with each policy's choice.
    pub(crate) fn fronts(&self) -> Vec<(String, Chart)> {
        let experiment = &self.scenario.points[0].experiment;
        let limits = |limit: fn(Qos<Option<f64>>) -> Option<f64>| {
            crate::report::tables::terminal::constant(
                experiment.policies.iter().filter_map(|policy| Some(limit(policy.select?.limits))),
            )
            .flatten()
        };
        let chart = |(index, workflow): (usize, &Workflow)| {
            let bindings = Some(self.only_bindings(index)).filter(|all| !all.is_empty())?;
            let mark = |qos: &Qos| Mark { x: qos.time, y: qos.cost, interval: None };
            let line = Series::new(
                "cheapest found",
                front(&experiment.model, workflow, None).iter().map(mark).collect(),
            );
            let mut chosen: Vec<(Qos, String)> = Vec::new();
            for (name, binding) in bindings {
                match chosen.iter_mut().find(|(qos, _)| *qos == binding.qos) {
                    Some((_, names)) => *names += &format!(", {name}"),
                    None => chosen.push((binding.qos, name.into())),
                }
            }
            let chosen = chosen
                .iter()
                .zip(1..)
                .map(|((qos, names), n)| Series::new(names, vec![mark(qos)]).numbered(n));
            let guides =
                [(true, limits(|limits| limits.time)), (false, limits(|limits| limits.cost))];
            let chart = Chart {
                title: self.scenario.title.clone(),
                notes: vec![
                    format!("workflow {}", workflow.name),
                    "a binding above the line may be more reliable".into(),
                ],
                style: Style::Lines,
                x: Axis {
                    label: "Response time, by mean times".into(),
                    unit: Unit::Seconds,
                    log: false,
                },
                y: Axis { label: "Cost per instance".into(), unit: Unit::Plain, log: false },
                categories: Vec::new(),
                series: [line].into_iter().chain(chosen).collect(),
                guides: guides
                    .into_iter()
                    .filter_map(|(on_x, value)| {
                        Some(Guide { on_x, value: value?, label: "limit".into() })
                    })
                    .collect(),
            };
            let several = experiment.model.workflows.len() > 1;
            Some((
                if several {
                    format!("{}-{}-front", index + 1, file_name(&workflow.name))
                } else {
                    "front".into()
                },
                chart,
            ))
        };
        experiment.model.workflows.iter().enumerate().take(WORKFLOWS).filter_map(chart).collect()
    }
}
