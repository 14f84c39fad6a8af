//! The replications of one policy, kept as a few figures each and one merged tally.

use super::metrics::{Key, Part, describe, measure};
use crate::model::{Model, Workflow};
use crate::plan::Plan;
use crate::sim::{Backlog, Share, Tally, WindowTally, WorkflowTally};
use crate::stats::{Histogram, Ratio};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What is kept of one replication.
#[derive(Serialize, Deserialize)]
pub(super) struct Sample {
    pub replication: u32,
    /// In the order of [`Replications::keys`].
    pub figures: Vec<Ratio>,
    /// The census, if one was taken.
    pub backlog: Vec<Backlog>,
    /// For each workflow, the slots after each of its outages.
    pub recoveries: Vec<Vec<Vec<Share>>>,
    /// For each workflow, its instances by their time of arrival.
    pub windows: Vec<Vec<WindowTally>>,
    pub overflowed: bool,
    /// The pool whose backlog made it overflow.
    pub flooded: Option<usize>,
    /// How long it took to plan, and to simulate.
    pub elapsed: [Duration; 2],
}

/// What is summed over the replications of one workflow. Sums of integers need no fixed order.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Merged {
    pub arrived: u64,
    pub latency: Histogram,
    pub contexts: Vec<[u64; 2]>,
    pub blocks: Vec<Vec<[u64; 2]>>,
    /// The records behind the step that has fewest. A step has those of its best-measured service.
    pub records: Option<usize>,
    /// On a joint trace, the calls to each service of each step, less those whose reply was surplus.
    pub needed: Vec<Vec<u64>>,
}

impl Merged {
    fn new(model: &Model, workflow: &Workflow, counted: WorkflowTally) -> Merged {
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
        let steps = counted.steps.iter().filter(|_| !counted.contexts.is_empty());
        let needed = steps
            .map(|step| {
                step.calls.iter().map(|calls| calls.started.saturating_sub(calls.surplus)).collect()
            })
            .collect();
        Merged {
            needed,
            arrived: counted.arrived(),
            records: records.min(),
            latency: counted.latency,
            contexts: counted.contexts,
            blocks: counted.blocks,
        }
    }

    fn add(&mut self, other: &Merged) {
        self.arrived += other.arrived;
        self.latency.merge(&other.latency);
        let sums = self.contexts.iter_mut().chain(self.blocks.iter_mut().flatten());
        for (sum, [runs, misses]) in
            sums.zip(other.contexts.iter().chain(other.blocks.iter().flatten()))
        {
            *sum = [sum[0] + runs, sum[1] + misses];
        }
        for (sum, needed) in self.needed.iter_mut().flatten().zip(other.needed.iter().flatten()) {
            *sum += needed;
        }
        self.records = self.records.into_iter().chain(other.records).min();
    }
}

/// One replication of one policy.
#[derive(Serialize, Deserialize)]
pub(super) struct Measured {
    sample: Sample,
    /// What the figures are. Only the first replication says.
    keys: Vec<Key>,
    workflows: Vec<Merged>,
}

impl Measured {
    pub fn new(
        (model, sledge): (&Model, bool),
        plan: &Plan,
        tally: Option<Tally>,
        replication: u32,
        elapsed: [Duration; 2],
    ) -> Measured {
        let mut keys = Vec::new();
        let mut figures = Vec::new();
        measure(model, plan, tally.as_ref(), sledge, |key, figure| {
            if replication == 0 {
                keys.push(key);
            }
            figures.push(figure);
        });
        let flooded = tally.as_ref().and_then(|tally| tally.flooded_pool(model));
        let (overflowed, backlog, mut counted) = tally
            .map(|tally| (tally.overflowed, tally.backlog, tally.workflows))
            .unwrap_or_default();
        let recoveries =
            counted.iter_mut().map(|counted| std::mem::take(&mut counted.recoveries)).collect();
        let windows =
            counted.iter_mut().map(|counted| std::mem::take(&mut counted.windows)).collect();
        let workflows = model
            .workflows
            .iter()
            .zip(counted)
            .map(|(workflow, counted)| Merged::new(model, workflow, counted))
            .collect();
        Measured {
            sample: Sample {
                replication,
                figures,
                backlog,
                recoveries,
                windows,
                overflowed,
                flooded,
                elapsed,
            },
            keys,
            workflows,
        }
    }
}

#[derive(Default)]
pub(super) struct Replications {
    pub keys: Vec<Key>,
    /// The places of each part's figures among the keys.
    places: FxHashMap<Part, Vec<usize>>,
    pub samples: Vec<Sample>,
    pub workflows: Vec<Merged>,
}

impl Replications {
    pub fn add(&mut self, Measured { sample, keys, workflows }: Measured) {
        self.samples.push(sample);
        for key in keys {
            self.places.entry(key.part).or_default().push(self.keys.len());
            self.keys.push(key);
        }
        if self.workflows.is_empty() {
            self.workflows = workflows;
        } else {
            self.workflows.iter_mut().zip(&workflows).for_each(|(sum, one)| sum.add(one));
        }
    }

    /// Puts the samples in a fixed order, which sums of floats need.
    pub fn sort(&mut self) {
        self.samples.sort_by_key(|sample| sample.replication);
    }

    /// The figure with this place among the keys, in each replication.
    pub fn column(&self, index: usize) -> Vec<Ratio> {
        self.samples.iter().map(|sample| sample.figures[index]).collect()
    }

    /// The place of a figure among the keys.
    pub fn find(&self, part: Part, metric: &str) -> Option<usize> {
        debug_assert!(describe(metric).is_some(), "the table of metrics lacks `{metric}`");
        self.places
            .get(&part)?
            .iter()
            .copied()
            .find(|&index| self.keys[index].metric().name == metric)
    }

    /// A figure in each replication.
    pub fn figure(&self, part: Part, metric: &str) -> Vec<Ratio> {
        self.find(part, metric).map(|index| self.column(index)).unwrap_or_default()
    }

    /// The same figure over all replications together.
    pub fn pooled(&self, part: Part, metric: &str) -> Ratio {
        Ratio::pooled(&self.figure(part, metric))
    }
}
