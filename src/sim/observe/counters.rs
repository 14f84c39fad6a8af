//! The counters of a running replication, for each service at each step.

use super::tally::{CallTally, StateTally, StepTally, Tally};
use crate::engine::Time;
use crate::model::{Pace, Period};
use crate::sim::compile::program::Program;
use crate::sim::instance::Phase;

#[derive(Clone, Copy)]
pub struct SiteCounters {
    calls: CallTally,
    /// The visits that this site's reply ended, and their nanoseconds.
    wins: u64,
    latency: u128,
    period: Period,
    /// The nanoseconds of work and of waiting that lie outside the period.
    work_outside: u128,
    wait_outside: u128,
    /// The nanoseconds for which calls were stalled, were preempted, and waited for a sandbox to start.
    stalled: u128,
    preempted: u128,
    starting: u128,
    /// Those of waits that ended in a rejection, and that the end of the run cut short.
    rejected_wait: u128,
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
            preempted: 0,
            starting: 0,
            rejected_wait: 0,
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

    /// Counts a call that its pool turns away on arrival.
    #[inline(always)]
    pub fn reject(&mut self) {
        self.calls.started += 1;
        self.calls.rejected += 1;
    }

    /// Counts a call from the times at which it entered its pool, started and ended.
    #[inline(always)]
    pub fn served(&mut self, entered: Time, started: Time, ended: Time) {
        let wait = started.0 - entered.0;
        let work = ended.0 - started.0;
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
    pub fn served_in_pieces(&mut self, entered: Time, ended: Time, work: Time, in_period: Time) {
        let present = ended - entered;
        let present_in_period = self.period.overlap(entered, ended);
        let all = work.min(present);
        // A lone instance is always within its period, whatever that of the pool's streams.
        let whole = present_in_period == present;
        let in_period = if whole { all } else { in_period.min(present_in_period).min(all) };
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
    pub fn take_back_stalls(&mut self, started: Time, ended: Time, stalls: &Pace) {
        let all = stalls.stopped(started, ended);
        let in_period = stalls.stopped(started.max(self.period.from), ended.min(self.period.until));
        self.calls.work -= u128::from(all.0);
        self.work_outside -= u128::from((all - in_period).0);
        self.stalled += u128::from(all.0);
    }

    /// A call that has been counted spent this `time` preempted.
    pub fn was_preempted(&mut self, time: Time) {
        self.preempted += u128::from(time.0);
    }

    /// A call that has been counted spent this `time` of its work on the start of its sandbox.
    pub fn started_sandbox(&mut self, time: Time) {
        self.starting += u128::from(time.0);
    }

    /// A call that has been counted was still waiting when the run was cut.
    pub fn left_unserved(&mut self, wait: Time) {
        self.calls.unserved += 1;
        self.calls.delayed -= u64::from(wait > Time::ZERO);
        self.unserved_wait += u128::from(wait.0);
    }

    /// A call that has been counted was turned away when its turn came.
    pub fn rejected_after(&mut self, wait: Time) {
        self.calls.rejected += 1;
        self.calls.delayed -= u64::from(wait > Time::ZERO);
        self.rejected_wait += u128::from(wait.0);
    }

    fn add_states(&self, states: &mut StateTally) {
        states.calls += self.calls.started - self.calls.rejected;
        states.queued += self.calls.wait - self.rejected_wait - self.preempted;
        states.starting += self.starting;
        states.running += self.calls.work + self.stalled - self.starting;
        states.preempted += self.preempted;
    }
}

/// By site and phase.
pub struct Counters {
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
            for &pool in &graph.pools {
                streamed[pool] |= !workflow.arrivals.is_alone();
            }
        }
        for (index, graph) in program.workflows.iter().enumerate() {
            let counted = &mut tally.workflows[index];
            let alone = model.workflows[index].arrivals.is_alone();
            for (number, step) in program.steps[graph.steps.clone()].iter().enumerate() {
                for site in (step.site as usize..).take(step.services) {
                    let all = &self.sites[site];
                    let [both, workflow_only, period_only, _] = all;
                    add_site(&mut counted.steps[number], [both, workflow_only]);
                    let calls = add_site(&mut counted.period.steps[number], [both, period_only]);
                    let Some(pool) = program.sites[site].pool else { continue };

                    if program.pools[pool].keeps_states {
                        let states = &mut tally.states[program.sites[site].service];
                        both.add_states(states);
                        period_only.add_states(states);
                    }
                    calls.work = all.iter().map(|one| one.calls.work - one.work_outside).sum();
                    if streamed[pool] != alone {
                        let pool = &mut tally.pools[pool];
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
        // These waits add to the length of the line, but not to those of the calls that were served.
        calls.wait -= counters.rejected_wait + counters.unserved_wait;
        step.replies += counters.wins;
        step.latency += counters.latency;
    }
    step.calls.push_mut(calls)
}
