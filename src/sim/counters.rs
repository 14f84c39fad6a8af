//! The counters of a running replication, for each service at each step.

use super::program::{NONE, Program};
use super::tally::{CallTally, StepTally, Tally};
use crate::engine::Time;
use crate::model::Period;

/// Which figures an instance counts towards, by the time of its arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Phase {
    /// Those of its workflow, and those of the period: of pools, services and activities.
    Both,
    Workflow,
    Period,
    Neither,
}

impl Phase {
    #[inline(always)]
    pub fn new(measured: bool, in_period: bool) -> Phase {
        match (measured, in_period) {
            (true, true) => Phase::Both,
            (true, false) => Phase::Workflow,
            (false, true) => Phase::Period,
            (false, false) => Phase::Neither,
        }
    }

    #[inline(always)]
    pub fn is_measured(self) -> bool {
        matches!(self, Phase::Both | Phase::Workflow)
    }

    #[inline(always)]
    pub fn in_period(self) -> bool {
        matches!(self, Phase::Both | Phase::Period)
    }
}

/// A length of time, and the part of it that is within the period.
#[derive(Clone, Copy, Default)]
pub(super) struct Spent {
    pub all: Time,
    pub in_period: Time,
}

#[derive(Clone, Copy)]
pub(super) struct SiteCounters {
    calls: CallTally,
    /// The visits that this site's reply ended, and their nanoseconds.
    wins: u64,
    latency: u128,
    period: Period,
    /// The nanoseconds of work and of waiting that lie outside the period.
    work_outside: u128,
    wait_outside: u128,
    /// The nanoseconds for which calls were stalled, and those of waits that the end of the run cut short.
    stalled: u128,
    unserved_wait: u128,
}

impl SiteCounters {
    fn new(period: Period) -> SiteCounters {
        SiteCounters {
            calls: CallTally::default(),
            wins: 0,
            latency: 0,
            period,
            work_outside: 0,
            wait_outside: 0,
            stalled: 0,
            unserved_wait: 0,
        }
    }

    #[inline(always)]
    pub fn win_if(&mut self, wins: bool, latency: Time) {
        self.wins += u64::from(wins);
        self.latency += u128::from(std::hint::select_unpredictable(wins, latency.0, 0));
    }

    #[inline(always)]
    pub fn surplus(&mut self, surplus: bool) {
        self.calls.surplus += u64::from(surplus);
    }

    pub fn reject(&mut self) {
        self.calls.started += 1;
        self.calls.rejected += 1;
    }

    /// Counts a call from the times at which it entered its pool, started and ended.
    #[inline(always)]
    pub fn served(&mut self, [entered, started, ended]: [Time; 3]) {
        let (wait, work) = (started.0 - entered.0, ended.0 - started.0);
        self.work(Time(work));
        self.calls.delayed += u64::from(wait > 0);
        self.calls.wait += u128::from(wait);
        if entered < self.period.from || ended > self.period.until {
            std::hint::cold_path();
            self.wait_outside += u128::from(wait - self.period.overlap(entered, started).0);
            self.work_outside += u128::from(work - self.period.overlap(started, ended).0);
        }
    }

    /// Counts a call whose `work` may have come in pieces. The time between them counts as waiting.
    pub fn served_in_pieces(&mut self, entered: Time, ended: Time, work: Spent) {
        let (present, present_in_period) = (ended - entered, self.period.overlap(entered, ended));
        let all = work.all.min(present);
        // A lone instance is always within its period, whatever that of the pool's streams.
        let whole = present_in_period == present;
        let in_period = if whole { all } else { work.in_period.min(present_in_period).min(all) };
        let wait = present - all;
        self.work(all);
        self.calls.delayed += u64::from(wait > Time::ZERO);
        self.calls.wait += u128::from(wait.0);
        self.work_outside += u128::from((all - in_period).0);
        self.wait_outside += u128::from((wait - (present_in_period - in_period)).0);
    }

    /// A call that never waits.
    #[inline(always)]
    pub fn work(&mut self, work: Time) {
        self.calls.started += 1;
        self.calls.work += u128::from(work.0);
    }

    /// Takes back the part of a call's work, `started..ended`, in which it made no progress.
    /// `stalled` gives how much of a stretch of time that is.
    #[cold]
    pub fn take_back_stall(
        &mut self,
        started: Time,
        ended: Time,
        stalled: impl Fn(Time, Time) -> Time,
    ) {
        let all = stalled(started, ended);
        let in_period = stalled(started.max(self.period.from), ended.min(self.period.until));
        self.calls.work -= u128::from(all.0);
        self.work_outside -= u128::from((all - in_period).0);
        self.stalled += u128::from(all.0);
    }

    /// Takes back the `wait` of a call that was counted when the run was cut, and never began.
    pub fn take_back_wait(&mut self, wait: Time) {
        self.calls.unserved += 1;
        self.calls.delayed -= u64::from(wait > Time::ZERO);
        self.unserved_wait += u128::from(wait.0);
    }
}

/// By site and phase.
pub(super) struct Counters {
    sites: Vec<[SiteCounters; 4]>,
}

impl Counters {
    pub fn new(program: &Program) -> Counters {
        let mut sites = Vec::with_capacity(program.sites.len());
        for graph in &program.workflows {
            sites.resize(graph.sites.end, [SiteCounters::new(graph.period); 4]);
        }
        Counters { sites }
    }

    #[inline(always)]
    pub fn at(&mut self, site: u32, phase: Phase) -> &mut SiteCounters {
        &mut self.sites[site as usize][phase as usize]
    }

    /// The nanoseconds for which the ended calls of `site` were at their pool.
    pub fn presence(&self, site: usize) -> u128 {
        self.sites[site].iter().map(|own| own.calls.wait + own.calls.work + own.stalled).sum()
    }

    /// Adds the sites' counts to their steps and pools. A pool that streams use does not count lone
    /// instances, which run on a system of their own.
    pub fn finish(&self, program: &Program, tally: &mut Tally) {
        let model = program.model;
        let mut streamed = vec![false; model.pools.len()];
        for (workflow, graph) in model.workflows.iter().zip(&program.workflows) {
            graph.pools.iter().for_each(|&pool| streamed[pool] |= !workflow.arrivals.is_alone());
        }
        for (index, graph) in program.workflows.iter().enumerate() {
            let counted = &mut tally.workflows[index];
            let alone = model.workflows[index].arrivals.is_alone();
            for (number, step) in program.steps[graph.steps.clone()].iter().enumerate() {
                for site in (step.site as usize..).take(step.services) {
                    let all @ [both, own, period, _] = &self.sites[site];
                    add_site(&mut counted.steps[number], [both, own]);
                    let calls = add_site(&mut counted.period.steps[number], [both, period]);
                    let pool = program.sites[site].pool;
                    if pool == NONE {
                        continue;
                    }
                    calls.work = all.iter().map(|one| one.calls.work - one.work_outside).sum();
                    if streamed[pool as usize] != alone {
                        let pool = &mut tally.pools[pool as usize];
                        pool.calls += *calls;
                        for one in all {
                            pool.queued += one.calls.wait - one.wait_outside;
                        }
                    }
                }
            }
            for &pool in graph.pools.iter().filter(|&&pool| !streamed[pool]) {
                tally.pools[pool].window += counted.period.length;
            }
        }
    }
}

/// Adds the next of a step's services, from the counters of two phases, and returns its calls.
fn add_site<'a>(step: &'a mut StepTally, phases: [&SiteCounters; 2]) -> &'a mut CallTally {
    let mut calls = CallTally::default();
    for counters in phases {
        calls += counters.calls;
        calls.wait -= counters.unserved_wait;
        step.replies += counters.wins;
        step.latency += counters.latency;
    }
    step.calls.push_mut(calls)
}
