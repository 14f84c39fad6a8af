//! Runs the workflows of one replication in their batches, and sums them up.

use super::ballast;
use super::event_loop::Run;
use super::workflow::PROGRESS;
use crate::engine::{Key, Time, When};
use crate::model::Arrivals;
use crate::sim::compile::program::Program;
use crate::sim::event::Class;
use crate::sim::fast::cohort::Cohort;
use crate::sim::instance::Instance;
use crate::sim::observe::tally::{PoolTally, Tally};
use crate::sim::options::{Error, Watch};

/// A cohort has at most this many steps and cells in all, to bound its memory.
const COHORT_SIZE: usize = 1 << 18;

/// Workflows that cannot meet are run one after another, each batch from time zero. A backlog that
/// cuts the watched streams therefore leaves the others whole.
pub fn replicate<'a>(program: &'a Program<'a>, key: Key, watch: Watch) -> Result<Tally, Error> {
    let mut run = Run::new(program, key, watch);
    let mut streams = Vec::new();
    let mut watched_streams = Vec::new();
    for (index, graph) in program.workflows.iter().enumerate() {
        if graph.runs_in_cohorts {
            run_in_cohorts(&mut run, index);
        } else if program.model.workflows[index].arrivals.is_alone() {
            run_alone(&mut run, index);
        } else if graph.is_watched {
            watched_streams.push(index);
        } else {
            streams.push(index);
        }
    }
    run_streams(&mut run, &streams);
    ballast::load(&mut run.interpreter.visits.calls, key);
    run.schedule_census(Time::ZERO);
    run_streams(&mut run, &watched_streams);
    sum_up(run)
}

/// Readies a run whose last batch is over for the next. Returns false if it has failed.
fn begin_batch(run: &mut Run) -> bool {
    if run.error.is_some() {
        return false;
    }
    let horizon = run.program.options.horizon;
    run.end = horizon.map_or(When::LAST, |horizon| Class::Arrival.at(horizon, 0));
    run.interpreter.now = Time::ZERO;
    run.interpreter.bound = run.end;
    true
}

/// Runs a workflow that meets no other and needs no calendar, a cohort at a time.
fn run_in_cohorts(run: &mut Run, workflow: usize) {
    let graph = run.workflows[workflow].graph;
    let alone = run.program.model.workflows[workflow].arrivals.is_alone();
    let most = (COHORT_SIZE / (1 + graph.steps.len() + graph.cells)).max(1);
    let mut cohort = Cohort::new(run.program);
    while run.error.is_none() {
        let own = &mut run.workflows[workflow];
        let key = own.source.key;
        let first = own.source.number;
        let Some((phase, arrivals)) = own.source.next_cohort(most) else { break };
        cohort.members.clear();
        cohort.members.extend(arrivals.iter().enumerate().map(|(place, &arrival)| {
            Instance::new(workflow, key, first + place as u64, arrival, phase, place * graph.cells)
        }));
        own.source.number += cohort.members.len() as u64;
        let interpreter = &mut run.interpreter;
        let counters = &mut interpreter.visits.calls.counters;
        cohort.advance(graph.entry, graph.cells, &mut interpreter.servers, counters);
        let members = &cohort.members;
        own.ledger.count(members, run.watch.ended.as_deref_mut());
        own.last_end = members.iter().fold(own.last_end, |last, member| last.max(member.end));
        if alone {
            own.measured_time += members.iter().map(|one| u128::from(one.end.0)).sum::<u128>();
        }
        if own.last_end >= Time::LIMIT {
            run.abort(workflow, Error::Clock);
        } else if own.source.measured - own.reported >= PROGRESS {
            own.report_progress(&run.watch);
        }
    }
}

/// Runs each instance from time zero on an empty system.
fn run_alone(run: &mut Run, workflow: usize) {
    while begin_batch(run)
        && let Some(phase) = run.workflows[workflow].source.admit(Time::ZERO)
    {
        run.start(workflow, phase, Time::ZERO);
        run.drain();
        let own = &mut run.workflows[workflow];
        let calls = &mut run.interpreter.visits.calls;
        let mut end = std::mem::take(&mut own.last_end);
        for &pool in &own.graph.pools {
            end = end.max(calls.pools[pool].last_end());
            calls.pools[pool].restart();
        }
        calls.world.sandboxes.clear(|_| end);
        own.measured_time += u128::from(end.0);
    }
}

/// Runs streams that share the calendar.
fn run_streams(run: &mut Run, streams: &[usize]) {
    if !begin_batch(run) {
        return;
    }
    let workflows = &run.program.model.workflows;
    let rate = |index: usize| workflows[index].arrivals.mean_rate().unwrap_or(0.0);
    let open = streams.iter().copied().filter(|&index| rate(index) > 0.0);
    let busiest = open.max_by(|&a, &b| rate(a).total_cmp(&rate(b)));
    for &index in streams.iter().filter(|&&index| Some(index) != busiest) {
        if let Arrivals::Closed { clients, .. } = workflows[index].arrivals {
            schedule_clients(run, index, clients);
        } else if let Some(first) = run.workflows[index].source.next() {
            run.schedule_arrival(index, first);
        }
    }
    if let Some(workflow) = busiest {
        run.run_open_stream(workflow);
    }
    run.drain();
    let cut = (run.end != When::LAST).then(|| run.end.time());
    for &index in streams {
        run.workflows[index].cut = cut;
    }
}

/// Schedules the first instance of each closed-loop client.
fn schedule_clients(run: &mut Run, workflow: usize, clients: u32) {
    let start = run.program.model.workflows[workflow].start;
    let warms_up = run.workflows[workflow].graph.period.warmup > Time::ZERO;
    let thinks_first = warms_up || run.program.setup.clients_think_first;
    for client in 0..u64::from(clients) {
        // No instance has a number this high.
        let think = run.workflows[workflow].source.think(u64::MAX - client);
        run.schedule_arrival(workflow, start + think.filter(|_| thinks_first).unwrap_or_default());
    }
}

/// The stretch of time over which a pool was measured.
#[derive(Clone, Copy)]
struct Span {
    from: Time,
    until: Time,
}

/// Sets the time over which each stream was measured, and returns that of each pool.
fn measured_spans(run: &mut Run) -> Vec<Span> {
    let model = run.program.model;
    let mut spans = vec![Span { from: Time::NEVER, until: Time::ZERO }; model.pools.len()];
    for index in
        (0..model.workflows.len()).filter(|&index| !model.workflows[index].arrivals.is_alone())
    {
        let own = &mut run.workflows[index];
        let graph = own.graph;
        let cut = own.cut;
        let last_end = own.last_end;
        let drains = graph.period.until == Time::NEVER;
        let from = if drains { own.source.from } else { graph.period.from };
        let until = |drained: Time| {
            if drains {
                drained.max(cut.unwrap_or_default())
            } else {
                graph.period.until.min(cut.unwrap_or(Time::NEVER))
            }
        };
        own.measured_time = (until(last_end) - from).0.into();
        for &pool in &graph.pools {
            let drained = last_end.max(run.interpreter.visits.calls.pools[pool].last_end());
            spans[pool].from = spans[pool].from.min(from);
            spans[pool].until = spans[pool].until.max(until(drained));
            if drained >= Time::LIMIT {
                run.abort(index, Error::Clock);
            }
        }
    }
    spans
}

fn sum_up(mut run: Run) -> Result<Tally, Error> {
    let program = run.program;
    let spans = measured_spans(&mut run);
    for own in &mut run.workflows {
        own.report_progress(&run.watch);
    }
    if let Some(error) = run.error {
        return Err(error);
    }
    #[cfg(test)]
    assert_nothing_is_left(&run);
    let mut calls = run.interpreter.visits.calls;
    let pool_of = |service: usize| program.model.services[service].pool;
    calls
        .world
        .sandboxes
        .clear(|service| pool_of(service).map_or(Time::ZERO, |pool| spans[pool].until));
    let pool_tally = |(pool, span): (usize, &Span)| PoolTally {
        window: (span.until - span.from).0.into(),
        at_overflow: run.overflow.as_ref().map_or(0, |present| present[pool]),
        ..PoolTally::default()
    };
    let workflows = run.workflows.into_iter();
    let pools = calls.pools.into_iter().take(spans.len());
    let mut tally = Tally {
        workflows: workflows.map(|own| own.ledger.close(own.measured_time)).collect(),
        pools: spans.iter().enumerate().map(pool_tally).collect(),
        states: calls.world.sandboxes.states,
        stretches: pools.map(|pool| pool.into_stretches()).collect(),
        overflowed: run.overflow.is_some(),
        backlog: run.bins.backlog,
    };
    calls.counters.finish(program, &mut tally);
    Ok(tally)
}

/// Every run of the library's own tests checks that each instance has ended, and each server is back.
#[cfg(test)]
fn assert_nothing_is_left(run: &Run) {
    let visits = &run.interpreter.visits;
    assert!(run.scopes.live().is_empty(), "an instance has not ended");
    assert!(visits.records.live().is_empty(), "a visit has not ended");
    assert!(visits.calls.world.calls.live().is_empty(), "a call has not ended");
    assert!(visits.calls.pools.iter().all(|pool| pool.is_idle()), "a server was not returned");
}
