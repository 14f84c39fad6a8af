//! Counts the instances of one workflow as they end.

use super::tally::{PeriodTally, Share, StepTally, WindowTally, WorkflowTally};
use crate::engine::Time;
use crate::model::limits;
use crate::sim::compile::program::Graph;
use crate::sim::instance::{Ended, Instance, Outcome, SunkWork};
use crate::stats::Recorder;

/// Latencies are recorded in blocks, so that the histogram's cache misses overlap.
const BLOCK: usize = 256;

pub struct Ledger<'a> {
    graph: &'a Graph<'a>,
    tally: WorkflowTally,
    recorder: Recorder,
    /// Those not yet recorded, with `NEVER` for instances that did not complete, if any were `lost`.
    latencies: Vec<Time>,
    lost: bool,
    /// Whether it takes more than an instance's outcome to judge it.
    judges_each: bool,
    /// Of a workflow that is held up, the instances that completed within the period.
    departed: u64,
    /// The price of the escalations, in the graph's unit.
    sunk: u128,
}

impl<'a> Ledger<'a> {
    pub fn new(graph: &'a Graph<'a>) -> Self {
        let contexts = graph.contexts.map_or(0, |picker| picker.contexts.list().len());
        let steps = vec![StepTally::default(); graph.steps.len()];
        let tally = WorkflowTally {
            period: PeriodTally { steps: steps.clone(), ..PeriodTally::default() },
            steps,
            contexts: vec![[0; 2]; contexts],
            blocks: graph.leads.iter().map(|lead| vec![[0; 2]; lead.log.blocks()]).collect(),
            recoveries: vec![Vec::new(); graph.outages.len()],
            ..WorkflowTally::default()
        };
        Ledger {
            graph,
            tally,
            recorder: Recorder::default(),
            latencies: Vec::new(),
            lost: false,
            judges_each: graph.held_up
                || !graph.outages.is_empty()
                || graph.judged_before != Time::NEVER
                || graph.contexts.is_some()
                || !graph.leads.is_empty(),
            departed: 0,
            sunk: 0,
        }
    }

    #[inline(always)]
    fn outcome(graph: &Graph, instance: &Instance) -> Outcome {
        match instance.outcome {
            Outcome::OnTime if instance.latency() > graph.deadline => Outcome::Late,
            outcome => outcome,
        }
    }

    /// Counts instances that have ended, all of one phase.
    #[inline(always)]
    pub fn count(
        &mut self,
        instances: &[Instance],
        mut ended: Option<&mut (dyn FnMut(&Ended) + '_)>,
    ) {
        let graph = self.graph;
        let phase = instances[0].phase;
        if graph.held_up {
            let period = graph.period.from..graph.period.until;
            let departs =
                |one: &&Instance| one.outcome == Outcome::OnTime && period.contains(&one.end);
            self.departed += instances.iter().filter(departs).count() as u64;
        }
        if !phase.is_measured() {
            return self.count_outcomes(instances, 0);
        }
        let mut on_time = 0;
        let mut lost = false;
        self.latencies.extend(instances.iter().map(|instance| {
            on_time += usize::from(Self::outcome(graph, instance) == Outcome::OnTime);
            lost |= instance.outcome != Outcome::OnTime;
            if instance.outcome == Outcome::OnTime { instance.latency() } else { Time::NEVER }
        }));
        self.count_outcomes(instances, on_time);
        self.lost |= lost;
        if self.latencies.len() >= BLOCK {
            self.record_latencies();
        }
        if self.judges_each {
            for instance in instances {
                self.judge(instance);
            }
        }
        if let Some(length) = graph.window {
            for instance in instances {
                self.count_in_window(instance, length);
            }
        }
        if let Some(ended) = &mut ended {
            for instance @ &Instance { workflow, number, arrival, end, cause, .. } in instances {
                let outcome = Self::outcome(graph, instance);
                let cause = (outcome != Outcome::OnTime)
                    .then(|| cause as usize - graph.steps.start)
                    .filter(|&step| step < graph.steps.len());
                ended(&Ended { workflow: workflow as usize, number, arrival, end, outcome, cause });
            }
        }
    }

    /// If all the instances are `known_on_time`, none has to be looked at.
    #[inline(always)]
    fn count_outcomes(&mut self, instances: &[Instance], known_on_time: usize) {
        let graph = self.graph;
        let phase = instances[0].phase;
        let [measured, in_period] = [phase.is_measured(), phase.in_period()].map(u64::from);
        let mut on_time = instances.len() as u64;
        if known_on_time < instances.len() && measured + in_period > 0 {
            for instance in instances {
                let outcome = Self::outcome(graph, instance);
                if outcome == Outcome::OnTime {
                    continue;
                }
                on_time -= 1;
                self.tally.outcomes[outcome as usize] += measured;
                self.tally.period.outcomes[outcome as usize] += in_period;
                let step = instance.cause as usize - graph.steps.start;
                if step < graph.steps.len() {
                    self.tally.steps[step].misses += measured;
                    self.tally.period.steps[step].misses += in_period;
                }
            }
        }
        self.tally.outcomes[Outcome::OnTime as usize] += on_time * measured;
        self.tally.period.outcomes[Outcome::OnTime as usize] += on_time * in_period;
    }

    /// Counts an instance towards its workflow's target, unless it is excused.
    #[inline(always)]
    fn judge(&mut self, instance: &Instance) {
        let graph = self.graph;
        let arrival = instance.arrival;
        if arrival >= graph.judged_before {
            return;
        }
        let in_time = Self::outcome(graph, instance) == Outcome::OnTime;
        let begun = graph.outages.partition_point(|outage| outage.from <= arrival);
        if let Some(index) = begun.checked_sub(1) {
            let outage = graph.outages[index];
            if arrival >= outage.over {
                let slot = graph.slots.index(arrival - outage.over);
                let slots = &mut self.tally.recoveries[index];
                slots.resize(slots.len().max(slot + 1), Share::default());
                slots[slot].arrived += 1;
                slots[slot].on_time += u64::from(in_time);
            }
            if arrival < outage.until {
                self.tally.outage_misses += u64::from(!in_time);
                return;
            }
        }
        // Without a deadline, no wait is too long.
        let on_time = in_time && !(instance.held_up && graph.deadline != Time::NEVER);
        self.tally.judged.arrived += 1;
        self.tally.judged.on_time += u64::from(on_time);
        if let Some(picker) = &graph.contexts {
            let [runs, misses] = &mut self.tally.contexts[picker.pick(instance.key)];
            *runs += 1;
            *misses += u64::from(!on_time);
        }
        for (lead, blocks) in graph.leads.iter().zip(&mut self.tally.blocks) {
            let block = lead.block(instance.key, blocks.len());
            blocks[block][0] += 1;
            blocks[block][1] += u64::from(!on_time);
        }
    }

    #[inline(never)]
    fn count_in_window(&mut self, instance: &Instance, length: Time) {
        let index = (instance.arrival.0 / length.0).min(limits::WINDOWS) as usize;
        let windows = &mut self.tally.windows;
        windows.resize(windows.len().max(index + 1), WindowTally::default());
        let window = &mut windows[index];
        let completed = instance.outcome == Outcome::OnTime;
        window.arrived += 1;
        window.on_time += u64::from(Self::outcome(self.graph, instance) == Outcome::OnTime);
        window.completed += u64::from(completed);
        window.latency += if completed { instance.latency().0.into() } else { 0 };
    }

    /// Counts what is thrown away with an escalated instance.
    pub fn escalate(&mut self, instance: &Instance, sunk: SunkWork) {
        let step = instance.cause as usize - self.graph.steps.start;
        self.tally.period.steps[step].escalated += u64::from(instance.phase.in_period());
        if instance.phase.is_measured() {
            self.tally.steps[step].escalated += 1;
            self.tally.escalated_activities += sunk.visits;
            self.sunk += sunk.price;
        }
    }

    #[inline(never)]
    fn record_latencies(&mut self) {
        if std::mem::take(&mut self.lost) {
            self.latencies.retain(|&latency| latency != Time::NEVER);
        }
        self.recorder.extend(&self.latencies);
        self.latencies.clear();
    }

    /// `length` is the nanoseconds of the period.
    pub fn close(mut self, length: u128) -> WorkflowTally {
        self.record_latencies();
        let mut tally = self.tally;
        tally.latency = self.recorder.finish();
        tally.escalation_cost = self.sunk as f64 * self.graph.price_unit;
        if !self.judges_each {
            tally.judged =
                Share { arrived: tally.arrived(), on_time: tally.count(Outcome::OnTime) };
        }
        // In a steady state, as many complete in the period as arrive in it and complete.
        let [on_time, late, ..] = tally.period.outcomes;
        tally.period.completed = if self.graph.held_up { self.departed } else { on_time + late };
        tally.period.length = length;
        tally
    }
}
