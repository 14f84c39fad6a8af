//! Counts the instances of one workflow as they end.

use super::escalation::Guard;
use super::instance::{Ended, Instance, Outcome};
use super::program::Graph;
use super::tally::{Phase, StepTally, WindowTally, WorkflowTally};
use crate::engine::Time;
use crate::model::limits;

/// Latencies are recorded in blocks, so that the histogram's cache misses overlap.
const BLOCK: usize = 256;

pub(super) struct Ledger<'a> {
    graph: &'a Graph<'a>,
    tally: WorkflowTally,
    /// Those not yet recorded, with `NEVER` for instances that did not complete, if any were `lost`.
    latencies: Vec<Time>,
    lost: bool,
    /// The price of the escalations, in the graph's unit.
    sunk: u128,
}

impl<'a> Ledger<'a> {
    pub fn new(graph: &'a Graph<'a>) -> Self {
        let contexts = graph.contexts.map_or(0, |picker| picker.contexts.list().len());
        let steps = vec![StepTally::default(); graph.steps.len()];
        let tally =
            WorkflowTally { steps, contexts: vec![[0; 2]; contexts], ..WorkflowTally::default() };
        Ledger { graph, tally, latencies: Vec::new(), lost: false, sunk: 0 }
    }

    /// Counts instances that have ended, all of one phase.
    #[inline(always)]
    pub fn count(
        &mut self,
        instances: &[Instance],
        mut ended: Option<&mut (dyn FnMut(&Ended) + '_)>,
    ) {
        if instances[0].phase == Phase::Unmeasured {
            return;
        }
        let graph = self.graph;
        let outcome = |instance: &Instance| match instance.outcome {
            Outcome::OnTime if instance.latency() > graph.deadline => Outcome::Late,
            outcome => outcome,
        };
        let (mut on_time, mut lost) = (0, false);
        self.latencies.extend(instances.iter().map(|instance| {
            on_time += usize::from(outcome(instance) == Outcome::OnTime);
            lost |= instance.outcome != Outcome::OnTime;
            if instance.outcome == Outcome::OnTime { instance.latency() } else { Time::NEVER }
        }));
        self.tally.outcomes[Outcome::OnTime as usize] += on_time as u64;
        if on_time < instances.len() {
            for instance in instances.iter().filter(|instance| outcome(instance) != Outcome::OnTime)
            {
                self.tally.outcomes[outcome(instance) as usize] += 1;
                if let Some(step) =
                    self.tally.steps.get_mut(instance.cause as usize - graph.steps.start)
                {
                    step.misses += 1;
                }
            }
        }
        self.lost |= lost;
        if self.latencies.len() >= BLOCK {
            self.record_latencies();
        }
        if let Some(picker) = &graph.contexts {
            for instance in instances {
                let [runs, misses] = &mut self.tally.contexts[picker.pick(instance.key)];
                (*runs, *misses) =
                    (*runs + 1, *misses + u64::from(outcome(instance) != Outcome::OnTime));
            }
        }
        if let Some(length) = graph.window {
            instances
                .iter()
                .for_each(|instance| self.count_in_window(instance, outcome(instance), length));
        }
        if let Some(ended) = &mut ended {
            for instance @ &Instance { workflow, number, arrival, end, cause, .. } in instances {
                let outcome = outcome(instance);
                let cause = (outcome != Outcome::OnTime)
                    .then(|| cause as usize - graph.steps.start)
                    .filter(|&step| step < graph.steps.len());
                ended(&Ended { workflow: workflow as usize, number, arrival, end, outcome, cause });
            }
        }
    }

    #[inline(never)]
    fn count_in_window(&mut self, instance: &Instance, outcome: Outcome, length: Time) {
        let (index, windows) = (
            (instance.arrival.0 / length.0).min(limits::WINDOWS) as usize,
            &mut self.tally.windows,
        );
        windows.resize(windows.len().max(index + 1), WindowTally::default());
        let (window, completed) = (&mut windows[index], instance.outcome == Outcome::OnTime);
        window.arrived += 1;
        window.on_time += u64::from(outcome == Outcome::OnTime);
        window.completed += u64::from(completed);
        window.latency += if completed { instance.latency().0.into() } else { 0 };
    }

    /// Counts what is thrown away with an escalated instance.
    pub fn escalate(&mut self, instance: &Instance, guard: &Guard) {
        if instance.phase != Phase::Unmeasured {
            self.tally.steps[instance.cause as usize - self.graph.steps.start].escalated += 1;
            self.tally.escalated_activities += guard.finished;
            self.sunk += guard.sunk;
        }
    }

    #[inline(never)]
    fn record_latencies(&mut self) {
        if std::mem::take(&mut self.lost) {
            self.latencies.retain(|&latency| latency != Time::NEVER);
        }
        self.tally.latency.extend(&self.latencies);
        self.latencies.clear();
    }

    pub fn close(mut self, window: u128) -> WorkflowTally {
        self.record_latencies();
        let escalation_cost = self.sunk as f64 * self.graph.price_unit;
        WorkflowTally { window, escalation_cost, ..self.tally }
    }
}
