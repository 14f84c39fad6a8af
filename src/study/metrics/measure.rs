//! Reads every metric of the table off one replication.

use super::metric::{Metric, Source};
use super::sources::{OfPool, OfWorkflow, of_activities_and_services};
use super::table::METRICS;
use crate::model::Model;
use crate::plan::Plan;
use crate::sim::Tally;
use crate::stats::Ratio;
use serde::{Deserialize, Serialize};

/// A part of the model, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Part {
    Workflow(usize),
    Activity(usize),
    Service(usize),
    Pool(usize),
}

/// Names a figure. Stored units are read only by the build that wrote them, so a place in the table will do.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Key {
    pub part: Part,
    row: usize,
}

impl Key {
    pub fn metric(self) -> &'static Metric {
        &METRICS[self.row]
    }
}

/// Calls `each` with the figure of every metric for which `read` gives one.
fn read_all(part: Part, each: &mut impl FnMut(Key, Ratio), read: impl Fn(Source) -> Option<Ratio>) {
    for (row, metric) in METRICS.iter().enumerate() {
        if let Some(figure) = read(metric.source) {
            each(Key { part, row }, figure);
        }
    }
}

fn planned(value: Option<f64>) -> Ratio {
    value.map_or(Ratio::default(), Ratio::single)
}

/// Calls `each` with every figure. Which figures there are depends on the model alone. Without a
/// `tally`, they are those of the plan.
pub fn measure(
    model: &Model,
    plan: &Plan,
    tally: Option<&Tally>,
    with_sledge: bool,
    mut each: impl FnMut(Key, Ratio),
) {
    for (index, own_plan) in plan.workflows.iter().enumerate() {
        let of = tally.map(|tally| OfWorkflow::new(model, index, tally));
        read_all(Part::Workflow(index), &mut each, |source| match source {
            Source::Workflow(read) => of.as_ref().map(read),
            Source::Plan(read) => Some(planned(read(own_plan, plan.policy.in_flight))),
            _ => None,
        });
    }
    measure_steps(model, plan, &mut each);
    let Some(tally) = tally else { return };
    // Generated activities have other services in each replication.
    if !model.is_generated() {
        measure_calls(model, tally, &mut each);
    }
    for (index, (pool, tally)) in model.pools.iter().zip(&tally.pools).enumerate() {
        read_all(Part::Pool(index), &mut each, |source| match source {
            Source::Pool(read) => Some(read(&OfPool { pool, tally })),
            _ => None,
        });
    }
    if with_sledge {
        for index in 0..model.workflows.len() {
            let of = OfWorkflow::new(model, index, tally);
            read_all(Part::Workflow(index), &mut each, |source| match source {
                Source::Sledge(read) => Some(read(&of)),
                _ => None,
            });
        }
    }
}

/// An activity that stands at several steps has the figures of its first.
fn measure_steps(model: &Model, plan: &Plan, each: &mut impl FnMut(Key, Ratio)) {
    let mut is_seen = vec![false; model.activities.len()];
    for (workflow, plan) in model.workflows.iter().zip(&plan.workflows) {
        for (&activity, step) in workflow.steps().iter().zip(&plan.steps) {
            if let Some(timing) = &step.timing
                && !is_seen[activity]
            {
                read_all(Part::Activity(activity), each, |source| match source {
                    Source::Step(read) => Some(planned(read(timing))),
                    _ => None,
                });
            }
            is_seen[activity] = true;
        }
    }
}

fn measure_calls(model: &Model, tally: &Tally, each: &mut impl FnMut(Key, Ratio)) {
    let (activities, services) = of_activities_and_services(model, tally);
    for (index, of) in activities.iter().enumerate() {
        read_all(Part::Activity(index), each, |source| match source {
            Source::Activity(read) => Some(read(of)),
            _ => None,
        });
    }
    for (index, of) in services.iter().enumerate() {
        read_all(Part::Service(index), each, |source| match source {
            Source::Service(read) => Some(read(of)),
            Source::Sandbox(read) if model.services[index].sandbox.is_some() => Some(read(of)),
            _ => None,
        });
    }
}
