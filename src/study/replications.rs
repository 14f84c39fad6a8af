//! The replications of one policy, kept as a few figures each and one merged tally.

use super::metrics::{Key, Part, measure};
use crate::model::Model;
use crate::plan::Plan;
use crate::sim::{CallTally, Tally, WindowTally};
use crate::stats::{Histogram, Ratio};
use std::time::Duration;

/// What is kept of one replication.
pub(super) struct Sample {
    pub replication: u32,
    /// In the order of [`Replications::keys`].
    pub figures: Vec<Ratio>,
    /// For each pool, the calls of the earlier and of the later instances.
    pub halves: Vec<[CallTally; 2]>,
    /// For each workflow, its instances by their time of arrival.
    pub windows: Vec<Vec<WindowTally>>,
    pub overflowed: bool,
    /// How long it took to plan, and to simulate.
    pub elapsed: [Duration; 2],
}

impl Sample {
    /// The first replication also gives the keys of the figures.
    pub fn new(
        (model, sledge): (&Model, bool),
        plan: &Plan,
        tally: Option<&Tally>,
        replication: u32,
        elapsed: [Duration; 2],
    ) -> (Sample, Vec<Key>) {
        let (mut keys, mut figures) = (Vec::new(), Vec::new());
        let mut keep = |part, metric, figure| {
            keys.extend((replication == 0).then_some((part, metric)));
            figures.push(figure);
        };
        measure(model, plan, tally, &mut keep);
        tally.filter(|_| sledge).inspect(|tally| super::sledge::measure(tally, keep));
        let halves = tally.iter().flat_map(|tally| &tally.pools).map(|pool| pool.halves).collect();
        (
            Sample {
                replication,
                figures,
                halves,
                windows: tally
                    .iter()
                    .flat_map(|tally| &tally.workflows)
                    .map(|counted| counted.windows.clone())
                    .collect(),
                overflowed: tally.is_some_and(|tally| tally.overflowed),
                elapsed,
            },
            keys,
        )
    }
}

/// What is summed over the replications of one workflow. Sums of integers need no fixed order.
#[derive(Clone, Default)]
pub(super) struct Merged {
    pub arrived: u64,
    pub latency: Histogram,
    pub contexts: Vec<[u64; 2]>,
    /// The records behind the step that has fewest. A step has those of its best-measured service.
    pub records: Option<usize>,
}

#[derive(Default)]
pub(super) struct Replications {
    pub keys: Vec<Key>,
    pub samples: Vec<Sample>,
    pub workflows: Vec<Merged>,
}

impl Replications {
    pub fn add(&mut self, model: &Model, sample: Sample, keys: Vec<Key>, tally: Option<&Tally>) {
        self.samples.push(sample);
        self.keys.extend(keys);
        let Some(tally) = tally else { return };
        self.workflows.resize(model.workflows.len(), Merged::default());
        for ((merged, counted), workflow) in
            self.workflows.iter_mut().zip(&tally.workflows).zip(&model.workflows)
        {
            merged.arrived += counted.arrived();
            merged.latency.merge(&counted.latency);
            merged.contexts.resize(counted.contexts.len(), [0; 2]);
            for (sum, [runs, misses]) in merged.contexts.iter_mut().zip(&counted.contexts) {
                *sum = [sum[0] + runs, sum[1] + misses];
            }
            let records =
                workflow.steps().iter().zip(&counted.steps).filter_map(|(&activity, step)| {
                    let called = model.activities[activity]
                        .services
                        .iter()
                        .zip(&step.calls)
                        .filter(|(_, calls)| calls.started > 0);
                    called
                        .filter_map(|(&service, _)| {
                            Some(model.services[service].time.recorded()?.measured)
                        })
                        .max()
                });
            merged.records = records.chain(merged.records).min();
        }
    }

    /// The figure with this place among the keys, in each replication.
    pub fn column(&self, index: usize) -> Vec<Ratio> {
        self.samples.iter().map(|sample| sample.figures[index]).collect()
    }

    /// A workflow's figure in each replication.
    pub fn of_workflow(&self, workflow: usize, metric: &str) -> Vec<Ratio> {
        let index = self.keys.iter().position(|&key| key == (Part::Workflow(workflow), metric));
        index.map(|index| self.column(index)).unwrap_or_default()
    }
}
