//! The replications of one policy, kept as a few figures each and one merged tally.

use super::metrics::{Part, measure};
use crate::model::Experiment;
use crate::policy::Policy;
use crate::sim::{self, CallTally, Options, Simulator, Tally, Watch};
use crate::stats::{Histogram, Ratio};
use rayon::prelude::*;
use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// What is kept of one replication.
pub(super) struct Sample {
    /// In the order of [`Replications::keys`].
    pub figures: Vec<Ratio>,
    /// For each pool, the calls of the earlier and of the later instances.
    pub halves: Vec<[CallTally; 2]>,
    pub overflowed: bool,
    pub elapsed: Duration,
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
    pub keys: Vec<(Part, &'static str)>,
    pub samples: Vec<Sample>,
    pub workflows: Vec<Merged>,
}

impl Replications {
    /// `progress` is told of each further share of the replications that is done.
    pub fn run(
        experiment: &Experiment,
        policy: &Policy,
        options: Options,
        progress: &(dyn Fn(f64) + Sync),
    ) -> Result<Self, sim::Error> {
        let model = &experiment.model;
        let simulator = Simulator::new(model, policy, options)?;
        let merged = Mutex::new(Replications {
            workflows: vec![Merged::default(); model.workflows.len()],
            ..Self::default()
        });
        let expected: f64 =
            model.workflows.iter().filter_map(|workflow| workflow.expected_instances()).sum();
        let replicate = |replication: u32| {
            let (started, left) = (Instant::now(), Cell::new(1.0));
            let advance = |share: f64| {
                progress(
                    share.min(left.replace((left.get() - share).max(0.0)))
                        / f64::from(experiment.replications),
                )
            };
            let measured = |instances: u64| advance(instances as f64 / expected.max(1.0));
            let tally = simulator.watch(
                experiment.seed,
                replication,
                Watch { ended: None, progress: Some(&measured) },
            )?;
            advance(1.0);
            let (elapsed, mut keys, mut figures) = (started.elapsed(), Vec::new(), Vec::new());
            measure(model, &tally, |part, metric, figure| {
                keys.extend((replication == 0).then_some((part, metric)));
                figures.push(figure);
            });
            let mut merged = merged.lock().expect("no thread panics");
            merged.keys.append(&mut keys);
            merged.merge(experiment, &tally);
            let halves = tally.pools.iter().map(|pool| pool.halves).collect();
            Ok(Sample { figures, halves, overflowed: tally.overflowed, elapsed })
        };
        let samples: Vec<_> =
            (0..experiment.replications).into_par_iter().with_max_len(1).map(replicate).collect();
        Ok(Replications {
            samples: samples.into_iter().collect::<Result<_, _>>()?,
            ..merged.into_inner().expect("no thread panics")
        })
    }

    fn merge(&mut self, experiment: &Experiment, tally: &Tally) {
        let model = &experiment.model;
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
