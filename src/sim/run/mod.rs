//! One replication: arrivals and the event loop.

mod ending;

use super::arrivals::Source;
use super::cohort::Cohort;
use super::counters::Phase;
use super::event::Event;
use super::instance::{Instance, Outcome};
use super::interpreter::Interpreter;
use super::ledger::Ledger;
use super::program::{Graph, Program};
use super::rank::Class;
use super::tally::{PoolTally, Tally};
use super::{Error, Watch};
use crate::engine::{Key, Slab, Time, When};
use crate::model::{Arrivals, limits};

/// Progress is reported once in this many instances of a workflow.
const PROGRESS: u64 = 1 << 15;
/// A cohort has at most this many steps and words in all, to bound its memory.
const COHORT_SIZE: usize = 1 << 18;

/// The state of one workflow.
struct Lane<'a> {
    graph: &'a Graph<'a>,
    source: Source<'a>,
    ledger: Ledger<'a>,
    /// The nanoseconds over which it was measured.
    window: u128,
    last_end: Time,
    /// Where ended instances have left room for words.
    spare_words: Vec<usize>,
    /// The last instant at which a client's cycle took no time, and how often it has.
    spins: (Time, u32),
    in_flight: u64,
    reported: u64,
}

struct Run<'a, 'w> {
    program: &'a Program<'a>,
    lanes: Vec<Lane<'a>>,
    instances: Slab<Instance>,
    interpreter: Interpreter<'a>,
    watch: Watch<'w>,
    /// Nothing happens from here on. It moves to the present when the run must stop.
    end: When,
    /// If the run was cut at the limit on what is in flight, the calls that were at each pool.
    overflow: Option<Vec<u32>>,
    error: Option<Error>,
}

pub(super) fn replicate<'a>(
    program: &'a Program<'a>,
    key: Key,
    watch: Watch,
) -> Result<Tally, Error> {
    let model = program.model;
    let mut run = Run {
        program,
        lanes: (0..model.workflows.len()).map(|index| Lane::new(program, index, key)).collect(),
        instances: Slab::default(),
        interpreter: Interpreter::new(program),
        watch,
        end: program.options.horizon.map_or(When::LAST, |horizon| Class::Arrival.at(horizon, 0)),
        overflow: None,
        error: None,
    };
    let (lone, mut streams): (Vec<usize>, Vec<usize>) =
        (0..model.workflows.len()).partition(|&index| model.workflows[index].arrivals.is_alone());
    let apart = |index: usize| program.workflows[index].apart;
    (0..model.workflows.len()).filter(|&index| apart(index)).for_each(|index| run.run_apart(index));
    lone.into_iter().filter(|&index| !apart(index)).for_each(|index| run.run_alone(index));
    streams.sort_by_key(|&index| apart(index));
    run.interpreter.calls.set_up(key);
    run.run_streams(&streams[..streams.partition_point(|&index| !apart(index))]);
    let (mut pools, ends) = run.windows(&streams);
    (0..run.lanes.len()).for_each(|workflow| run.report(workflow));
    if let Some(error) = run.error {
        return Err(error);
    }
    let workflows = run.lanes.into_iter().map(|lane| lane.ledger.close(lane.window)).collect();
    let (states, stretches) = run.interpreter.calls.stations.finish(&ends);
    for (pool, &present) in pools.iter_mut().zip(run.overflow.iter().flatten()) {
        pool.at_overflow = present;
    }
    let (overflowed, backlog) = (run.overflow.is_some(), run.interpreter.calls.bins.backlog);
    let mut tally = Tally { workflows, pools, states, stretches, overflowed, backlog };
    run.interpreter.calls.counters.finish(program, &mut tally);
    Ok(tally)
}

impl<'a> Lane<'a> {
    fn new(program: &'a Program<'a>, index: usize, key: Key) -> Self {
        let (model, graph) = (program.model, &program.workflows[index]);

        Lane {
            graph,
            source: Source::new(&model.workflows[index], model.surges(index), key, graph.period),
            ledger: Ledger::new(graph),
            window: 0,
            last_end: Time::ZERO,
            spare_words: Vec::new(),
            spins: (Time::NEVER, 0),
            in_flight: 0,
            reported: 0,
        }
    }
}

impl Run<'_, '_> {
    /// Runs a workflow that meets no other and needs no calendar, a cohort at a time.
    fn run_apart(&mut self, workflow: usize) {
        let graph = self.lanes[workflow].graph;
        let alone = self.program.model.workflows[workflow].arrivals.is_alone();
        let most = (COHORT_SIZE / (1 + graph.steps.len() + graph.words)).max(1);
        let (mut cohort, mut members) = (Cohort::new(self.program), Vec::new());
        while self.error.is_none() {
            let lane = &mut self.lanes[workflow];
            let Source { key, number, .. } = lane.source;
            let Some((phase, arrivals)) = lane.source.next_cohort(most) else { break };
            members.clear();
            members.extend(arrivals.iter().enumerate().map(|(index, &arrival)| {
                Instance::new(
                    workflow,
                    key,
                    number + index as u64,
                    arrival,
                    phase,
                    index * graph.words,
                )
            }));
            lane.source.number += members.len() as u64;
            self.interpreter.words.resize(members.len() * graph.words, 0);
            cohort.advance(&mut self.interpreter, &mut members, graph.entry);
            self.interpreter.words.clear();
            lane.ledger.count(&members, self.watch.ended.as_deref_mut());
            lane.last_end = members.iter().fold(lane.last_end, |last, member| last.max(member.end));
            if alone {
                lane.window += members.iter().map(|member| u128::from(member.end.0)).sum::<u128>();
            }
            if lane.last_end >= Time::LIMIT {
                self.abort(workflow, Error::Clock);
            } else if lane.source.measured - lane.reported >= PROGRESS {
                self.report(workflow);
            }
        }
    }

    /// Runs each instance from time zero on an empty system.
    fn run_alone(&mut self, workflow: usize) {
        let graph = self.lanes[workflow].graph;
        while self.error.is_none()
            && let Some(phase) = self.lanes[workflow].source.admit(Time::ZERO)
        {
            (self.interpreter.calls.now, self.interpreter.calls.bound) = (Time::ZERO, self.end);
            self.start(workflow, Time::ZERO, phase);
            self.drain();
            let (lane, pools) = (&mut self.lanes[workflow], &mut self.interpreter.calls.pools);
            let pools = graph.pools.iter().map(|&pool| {
                pools[pool].clear_by = Time::ZERO;
                std::mem::take(&mut pools[pool].last_end)
            });
            let end = pools.fold(std::mem::take(&mut lane.last_end), Time::max);
            lane.window += u128::from(end.0);
            if self.program.managed.contains(&true) {
                self.interpreter.calls.stations.restart(end);
            }
        }
    }

    /// Runs the workflows that share the calendar.
    fn run_streams(&mut self, streams: &[usize]) {
        let workflows = &self.program.model.workflows;
        let rate = |index: usize| workflows[index].arrivals.mean_rate().unwrap_or(0.0);
        let open = streams.iter().copied().filter(|&index| rate(index) > 0.0);
        // The busiest stream's next arrival is kept outside the calendar, which saves two operations.
        let busiest = open.max_by(|&a, &b| rate(a).total_cmp(&rate(b)));
        for &index in streams.iter().filter(|&&index| Some(index) != busiest) {
            if let Arrivals::Closed { clients, .. } = workflows[index].arrivals {
                let warms_up = self.lanes[index].graph.period.warmup > Time::ZERO;
                let thinks = warms_up || self.program.setup.clients_think_first;
                for client in 0..u64::from(clients) {
                    // No instance has a number this high.
                    let think =
                        self.lanes[index].source.think(u64::MAX - client).filter(|_| thinks);
                    self.schedule_arrival(
                        index,
                        workflows[index].start + think.unwrap_or_default(),
                    );
                }
            } else if let Some(first) = self.lanes[index].source.next() {
                self.schedule_arrival(index, first);
            }
        }
        if let Some(workflow) = busiest {
            self.run_busiest(workflow);
        }
        self.drain();
    }

    #[inline(never)]
    fn run_busiest(&mut self, workflow: usize) {
        let rank = self.program.ranks.arrival(workflow as u32);
        let mut next = self.lanes[workflow].source.next();
        while let Some(time) = next {
            let when = Class::Arrival.at(time, rank);
            self.handle_events(when);
            if when >= self.end {
                return;
            }
            // The stream's next arrival comes after all that this instance does now.
            (self.interpreter.calls.now, self.interpreter.calls.bound) = (time, self.end);
            next = self.arrive(workflow, time);
        }
    }

    #[inline(always)]
    fn handle_events(&mut self, before: When) {
        self.interpreter.calls.bound = before.min(self.end);
        while let Some((when, event)) =
            self.interpreter.calls.calendar.pop_before(before.min(self.end))
        {
            let (now, calls) = (when.time(), &mut self.interpreter.calls);
            calls.now = now;
            let closed = match event.unpack() {
                Event::Completion(call) => calls.complete(call, now),
                Event::Entry(call) => calls.enter_single(call, now),
                Event::Launch(visit) => calls.launch(visit, now),
                Event::Timeout(visit, attempt) => calls.time_out(visit, attempt, now),
                Event::Deadline(slot, time) => {
                    if calls.guards[slot as usize].timer == time {
                        self.ring(slot, when);
                    }
                    None
                }
                Event::Turn(waiter) => {
                    self.take_turn(waiter, now);
                    None
                }
                Event::Job(station, job, _) => calls.ring_job(station, job, now),
                Event::Tick(station) => {
                    calls.tick(station, now);
                    None
                }
                Event::Census => {
                    calls.take_census(now);
                    None
                }
                Event::Arrival(workflow) => {
                    self.arrive_from_calendar(workflow as usize, now);
                    None
                }
            };
            if let Some(closed) = closed {
                self.resume(closed);
            }
        }
    }

    #[inline(never)]
    fn arrive_from_calendar(&mut self, workflow: usize, now: Time) {
        if let Some(next) = self.arrive(workflow, now) {
            self.schedule_arrival(workflow, next);
        }
    }

    fn schedule_arrival(&mut self, workflow: usize, time: Time) {
        let when = Class::Arrival.at(time, self.program.ranks.arrival(workflow as u32));
        self.interpreter.calls.calendar.push(when, Event::Arrival(workflow as u32).pack());
    }

    /// Starts an instance, and returns when the stream's next one arrives.
    #[inline(always)]
    fn arrive(&mut self, workflow: usize, now: Time) -> Option<Time> {
        let phase = self.lanes[workflow].source.admit(now)?;
        self.start(workflow, now, phase);
        self.lanes[workflow].source.next()
    }

    #[inline(always)]
    fn start(&mut self, workflow: usize, now: Time, phase: Phase) {
        let lane = &mut self.lanes[workflow];
        let (graph, number) = (lane.graph, lane.source.number);
        lane.source.number += 1;
        let words = &mut self.interpreter.words;
        let words =
            if graph.words == 0 { Some(0) } else { lane.spare_words.pop() }.unwrap_or_else(|| {
                words.resize(words.len() + graph.words, 0);
                words.len() - graph.words
            });
        let slot = self
            .instances
            .insert(Instance::new(workflow, lane.source.key, number, now, phase, words))
            .index();
        if graph.escalates {
            self.interpreter.calls.reset_guard(slot);
        }
        lane.in_flight += 1;
        if self.program.policy.in_flight.is_some_and(|most| lane.in_flight > most) {
            self.instances[slot].lose(graph.steps.start as u32, now, Outcome::Rejected);
        } else {
            self.interpreter.advance(&mut self.instances[slot], slot, graph.entry, now);
        }
        self.finish_if_done(slot);
        // The words of a large flow's joins take room too.
        let load = self
            .instances
            .peak()
            .max(self.interpreter.calls.peak())
            .max(self.interpreter.words.len() / 32);
        if load > limits::IN_FLIGHT && self.instances.peak() > 1 {
            self.cut_at_overflow(now);
        }
        if number % PROGRESS == 0 {
            self.report(workflow);
        }
    }

    #[cold]
    fn cut_at_overflow(&mut self, now: Time) {
        let pools = 0..self.program.model.pools.len();
        self.overflow = Some(pools.map(|pool| self.interpreter.calls.present(pool)).collect());
        self.end = self.end.min(When::new(now, 0));
    }

    #[cold]
    fn abort(&mut self, workflow: usize, error: fn(String) -> Error) {
        self.error
            .get_or_insert_with(|| error(self.program.model.workflows[workflow].name.clone()));
        self.end = When::new(Time::ZERO, 0);
    }

    /// Handles the remaining events, and ends whatever is in flight if the run is cut.
    #[inline(never)]
    fn drain(&mut self) {
        self.handle_events(When::LAST);
        if self.end == When::LAST || self.error.is_some() {
            return;
        }
        let now = self.end.time();
        for waiter in self.interpreter.calls.cut(now) {
            self.instances[waiter.instance].lose(waiter.step, now, Outcome::Unfinished);
            self.finish_if_done(waiter.instance);
        }
    }

    /// Each pool's window, and when that ends.
    fn windows(&mut self, streams: &[usize]) -> (Vec<PoolTally>, Vec<Time>) {
        let mut spans = vec![(Time::NEVER, Time::ZERO); self.program.model.pools.len()];
        let cut = (self.end != When::LAST).then(|| self.end.time());
        for &workflow in streams {
            let lane = &mut self.lanes[workflow];
            let graph = lane.graph;
            // A stream that runs apart is over before the calendar can be cut.
            let cut = cut.filter(|_| !graph.apart);
            let end_after = |drained: Time| match graph.period.until {
                Time::NEVER => drained.max(cut.unwrap_or_default()),
                until => until.min(cut.unwrap_or(Time::NEVER)),
            };
            let from = if graph.period.until == Time::NEVER {
                lane.source.from
            } else {
                graph.period.from
            };
            let last_end = lane.last_end;
            lane.window = (end_after(last_end) - from).0.into();
            for &pool in &graph.pools {
                let drained = last_end.max(self.interpreter.calls.pools[pool].last_end);
                spans[pool] = (spans[pool].0.min(from), spans[pool].1.max(end_after(drained)));
                if drained >= Time::LIMIT {
                    self.abort(workflow, Error::Clock);
                }
            }
        }
        let tally = |(from, end): (Time, Time)| PoolTally {
            window: (end - from).0.into(),
            ..PoolTally::default()
        };
        spans.into_iter().map(|span| (tally(span), span.1)).unzip()
    }

    #[cold]
    fn report(&mut self, workflow: usize) {
        let lane = &mut self.lanes[workflow];
        let fresh =
            lane.source.measured - std::mem::replace(&mut lane.reported, lane.source.measured);
        self.watch.progress.inspect(|progress| progress(fresh));
    }
}
