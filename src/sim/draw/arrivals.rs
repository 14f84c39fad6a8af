//! The arrivals of one workflow in one replication.

use super::sampler::{Draw, Sampler};
use crate::engine::{Key, Stream, Time, exponential};
use crate::model::{Arrivals, Pace, Period, RateStep, Workflow};
use crate::sim::instance::Phase;

/// How many arrivals of an open stream are drawn at a time.
const BLOCK: usize = 128;

#[repr(u8)]
enum Process<'a> {
    Alone,
    /// The mean gap in nanoseconds.
    Poisson(f64),
    Every(Time),
    At(std::slice::Iter<'a, Time>),
    Rates(RateCursor<'a>),
    Closed(Sampler<'a>),
}

/// A place in a rate schedule.
struct RateCursor<'a> {
    steps: &'a [RateStep],
    /// The steps begun so far, and how many there are in all repeats.
    begun: u64,
    total: u64,
    rate: f64,
    step_end: Time,
}

impl RateCursor<'_> {
    /// The time at which `needed` arrivals have been expected since `time`.
    fn spend(&mut self, mut time: Time, mut needed: f64) -> Option<Time> {
        loop {
            let expected = self.rate * (self.step_end - time).secs();
            if needed < expected {
                return Some(
                    (time + Time::from_secs(needed / self.rate)).min(self.step_end - Time(1)),
                );
            }
            if self.begun == self.total {
                self.rate = 0.0;
                return None;
            }
            let step = self.steps[(self.begun % self.steps.len() as u64) as usize];
            (needed, time) = (needed - expected, self.step_end);
            (self.begun, self.rate, self.step_end) =
                (self.begun + 1, step.rate, time + step.duration);
        }
    }
}

pub struct Source<'a> {
    process: Process<'a>,
    stream: Stream,
    /// The latest arrivals drawn, and how many of them have been taken.
    block: Vec<Time>,
    taken: usize,
    start: Time,
    surges: Pace,
    /// The root of its instances' keys.
    pub key: Key,
    /// The number of the next instance.
    pub number: u64,
    pub measured: u64,
    limit: u64,
    /// Instances that arrive in `from..until` are measured.
    pub from: Time,
    until: Time,
    period: Period,
}

impl<'a> Source<'a> {
    pub fn new(workflow: &'a Workflow, surges: Pace, replication: Key, period: Period) -> Self {
        let (key, start) = (replication.named(&workflow.name), workflow.start);
        let process = match &workflow.arrivals {
            Arrivals::Alone => Process::Alone,
            Arrivals::Poisson(rate) => Process::Poisson(1e9 / rate),
            Arrivals::Every(gap) => Process::Every(*gap),
            Arrivals::At(times) => Process::At(times.iter()),
            Arrivals::Rates { steps, repeat } => {
                let total = steps.len() as u64 * repeat;
                Process::Rates(RateCursor { steps, begun: 0, total, rate: 0.0, step_end: start })
            }
            Arrivals::Closed { think, .. } => Process::Closed(Sampler::new(think, &[], false)),
        };
        let from = start.max(period.warmup);
        Source {
            process,
            stream: key.named("arrivals").stream(),
            block: Vec::new(),
            taken: 0,
            start,
            surges,
            key,
            number: 0,
            measured: 0,
            limit: workflow.instance_limit(),
            from,
            until: workflow.duration.map_or(Time::NEVER, |duration| from + duration),
            period,
        }
    }

    /// The next arrival of an open stream.
    #[inline(always)]
    pub fn next(&mut self) -> Option<Time> {
        let next = self.coming().first().copied();
        self.taken += 1;
        next
    }

    #[inline(always)]
    fn coming(&mut self) -> &[Time] {
        if self.taken >= self.block.len() {
            self.draw_block();
        }
        &self.block[self.taken..]
    }

    #[inline(never)]
    fn draw_block(&mut self) {
        let mut time = self.block.last().copied().unwrap_or(self.start);
        let mut last = (time, time);
        let (block, first, mut stream) = (&mut self.block, self.taken == 0, self.stream.clone());
        block.clear();
        match &mut self.process {
            Process::Alone => block.resize(BLOCK, Time::ZERO),
            &mut Process::Poisson(gap) => block.extend((0..BLOCK).map(|_| {
                time = time + Time::from_nanos(gap * exponential(&mut stream));
                time
            })),
            Process::Every(gap) => {
                block.extend(
                    (0..BLOCK as u64).map(|index| time + *gap * (index + u64::from(!first))),
                );
            }
            Process::At(times) => block.extend(times.take(BLOCK).map(|&time| self.start + time)),
            Process::Rates(cursor) => block.extend((0..BLOCK).map_while(|_| {
                time = cursor.spend(time, exponential(&mut stream))?;
                Some(time)
            })),
            Process::Closed(_) => {}
        }
        // A surge shortens the gaps.
        for time in block.iter_mut().take(if self.surges.is_even() { 0 } else { BLOCK }) {
            last = (*time, last.1 + self.surges.stretch(last.1, *time - last.0));
            *time = last.1;
        }
        (self.stream, self.taken) = (stream, 0);
    }

    /// The next arrivals of an open stream, up to `most` of one phase.
    pub fn next_cohort(&mut self, most: usize) -> Option<(Phase, &[Time])> {
        let first = *self.coming().first()?;
        let phase = self.admit(first)?;
        let edges =
            [self.from, self.until, self.period.from, self.period.until, self.period.sustained];
        let end = edges.into_iter().filter(|&edge| edge > first).min().unwrap_or(Time::NEVER);
        let room = if phase.is_measured() { self.limit - self.measured } else { u64::MAX };
        let coming = &self.block[self.taken..];
        let more = coming[1..].partition_point(|&time| time < end).min(most - 1).min(room as usize);
        self.taken += 1 + more;
        self.measured += if phase.is_measured() { more as u64 } else { 0 };
        Some((phase, &coming[..=more]))
    }

    /// For closed-loop clients, the pause after instance `number`.
    #[inline(always)]
    pub fn think(&self, number: u64) -> Option<Time> {
        let Process::Closed(think) = &self.process else { return None };
        let draw = Draw::new(self.key.instance(number), number);
        Some(think.sample(draw, &mut draw.stream(Key::new(0))).time())
    }

    /// The phase of an instance that arrives at `time`; `None` once the stream is over.
    #[inline(always)]
    pub fn admit(&mut self, time: Time) -> Option<Phase> {
        let over = self.measured == self.limit || time >= self.until;
        if over && time >= self.period.sustained {
            return None;
        }
        let measured = !over && time >= self.from;
        self.measured += u64::from(measured);
        let in_period = match self.period.until {
            Time::NEVER => measured,
            until => (self.period.from..until).contains(&time),
        };
        Some(Phase::new(measured, in_period))
    }
}
