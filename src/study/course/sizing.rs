//! Chooses the warm-up and the length of one group of workflows.

use super::collapse::{self, Trap};
use super::group::Group;
use super::memory::{self, Memory};
use super::pilot::Pilot;
use super::precision::{self, RUNS, Request};
use super::{LONGEST, Leg, Length, Settling};
use crate::analysis::loads;
use crate::engine::Time;
use crate::model::{Effect, Model, Period, Warmup, Workflow, limits};
use crate::policy::Policy;
use crate::sim::{self, Line};
use crate::study::try_each;
use rayon::prelude::*;

/// The warm-up and the shortest length, in multiples of the group's memory.
const WARMUP: u64 = 2;
const LENGTH: f64 = 10.0;
/// The shares of the study's effort that pilots may take besides: for the memory, for a collapse, and
/// for the last pilot of the precision. Where no verdict hangs on them, the first two get less.
const FOR_MEMORY: f64 = 0.25;
const FOR_COLLAPSE: f64 = 0.15;
const FOR_PRECISION: f64 = 0.15;
const WITHOUT_VERDICT: f64 = 0.1;
/// The shares of the effort that a queue gets in any case, and that still count as cheap.
const ALWAYS: f64 = 0.004;
const CHEAP: f64 = 0.06;

/// A group's part in the course of one policy, by member.
pub(super) struct Part {
    pub legs: Vec<Leg>,
    pub periods: Vec<Period>,
    pub unstable: Vec<Line>,
    pub traps: Vec<Trap>,
}

/// One policy, and what its pilots found.
struct Piloted {
    pilot: Pilot,
    settling: Settling,
    unstable: Vec<Line>,
    /// The calls a second by which its backlog grows.
    growth: f64,
    traps: Vec<Trap>,
}

/// The times of a replication.
#[derive(Clone, Copy, Default)]
struct Times {
    warmup: Time,
    /// In seconds; for lone instances, in instances.
    length: f64,
    cool_down: Time,
    capped: bool,
}

impl Piloted {
    /// The memory, or as much as is known of it.
    fn memory(&self) -> Time {
        match self.settling {
            Settling::Unasked => Time::ZERO,
            Settling::Takes(time) | Settling::NotWithin(time) => time,
        }
    }
}

impl Group<'_> {
    /// The part of each of `policies`, for about this `effort` in all.
    pub fn choose(&self, policies: &[&Policy], effort: f64) -> Result<Vec<Part>, sim::Error> {
        // A stream that is over before the last one starts has no part in the long run.
        let last_start = self.last_start();
        let goes_on = |&index: &usize| {
            let own = &self.model.workflows[index];
            !own.arrivals.is_finite()
                && own.duration.is_none_or(|length| own.start + length > last_start)
        };
        let piloted: Vec<usize> = self.members.iter().copied().filter(goes_on).collect();
        let end = self.fixed_end();
        let share = effort / self.experiment.policies.len() as f64;
        let all = try_each(policies.par_iter(), |policy| {
            self.explore(
                Pilot::new(self.model, policy, &piloted, end, self.experiment.seed)?,
                share,
            )
        })?;
        let own = try_each(all.par_iter(), |one| self.wanted_times(one, share))?;
        let stable = || all.iter().zip(&own).filter(|(one, _)| one.unstable.is_empty());
        let mut common = Times::default();
        for (_, times) in stable() {
            common.warmup = common.warmup.max(times.warmup);
            common.length = common.length.max(times.length);
            common.cool_down = common.cool_down.max(times.cool_down);
        }
        let cost: f64 = stable().map(|(one, _)| one.pilot.effort()).sum();
        let part = |(one, &own): (&Piloted, &Times)| {
            // An unstable run has no state to share with the others, and must not flood.
            let times = if one.unstable.is_empty() {
                self.afford(common, &one.pilot, share * stable().count() as f64 / cost)
            } else {
                self.afford(own, &one.pilot, share / one.pilot.effort())
            };
            self.part(one, &piloted, times)
        };
        Ok(all.iter().zip(&own).map(part).collect())
    }

    /// Finds out whether and how soon the group settles under one policy.
    fn explore(&self, mut pilot: Pilot, effort: f64) -> Result<Piloted, sim::Error> {
        let mut memory = Memory { unstable: memory::overloaded(&pilot), ..Memory::default() };
        let mut traps = Vec::new();
        let mut settling = Settling::Unasked;
        let matters = self.has_target() || self.has_free();
        if self.is_lone() || pilot.model.workflows.is_empty() {
            // There is no state to carry over.
        } else if pilot.lines.is_empty() {
            // A cap on instances makes them meet, as servers without a waiting room would.
            let filling = if pilot.can_reach_cap() { pilot.fill_time() } else { Time::ZERO };
            let time = pilot.hidden_memory().max(filling);
            settling = if time > Time::ZERO { Settling::Takes(time) } else { Settling::Unasked };
        } else if matters || self.is_steady() || !memory::formulas_settle_it(&pilot) {
            let scale = if matters { 1.0 } else { WITHOUT_VERDICT };
            memory = memory::measure(&mut pilot, scale * FOR_MEMORY * effort)?;
            settling = memory.time.map_or(Settling::NotWithin(memory.tried), Settling::Takes);
            let scale = if self.has_target() { 1.0 } else { WITHOUT_VERDICT };
            traps = collapse::find(&pilot, &memory, scale * FOR_COLLAPSE * effort)?;
        }
        let collapsed = traps.iter().filter(|trap| trap.sprung && trap.grows);
        memory.unstable.extend(collapsed.map(|trap| trap.line));
        let unstable = memory.unstable.into_iter().collect();
        Ok(Piloted { pilot, settling, unstable, growth: memory.growth, traps })
    }

    /// The shortest length of a run that sizes itself.
    fn shortest(&self, pilot: &Pilot) -> f64 {
        Workflow::DEFAULT_INSTANCES as f64 / pilot.rate()
    }

    /// The times that one policy asks for.
    fn wanted_times(&self, one: &Piloted, effort: f64) -> Result<Times, sim::Error> {
        let (pilot, memory) = (&one.pilot, one.memory());
        let deadlines: Option<Vec<Time>> = self.workflows().map(|own| own.deadline).collect();
        let longest_deadline = deadlines.and_then(|all| all.into_iter().max());
        let mut times = Times {
            warmup: (memory * WARMUP).min(LONGEST.scaled(0.3)),
            cool_down: memory.min(longest_deadline.unwrap_or(Time::NEVER)).min(LONGEST.scaled(0.1)),
            ..Times::default()
        };
        // The backlog of an unstable run stays well below the limit on calls in flight.
        let flood = 0.4 * limits::BACKLOG as f64 / one.growth;
        times.warmup = times.warmup.min(Time::from_secs(flood / 4.0));
        times.cool_down = times.cool_down.min(times.warmup);
        if !self.has_free() {
            return Ok(times);
        }
        let affordable = effort / pilot.effort() / f64::from(RUNS);
        let mut length = self.shortest(pilot).max(LENGTH * memory.secs());
        if self.queues() && self.is_steady() {
            length = length.max(ALWAYS * affordable);
        }
        let overhead = (times.warmup + times.cool_down).secs();
        let most = (FOR_PRECISION * affordable).min(flood / 2.0);
        let most = most.min(self.clock(times)) - overhead;
        let first = (self.shortest(pilot) / 5.0).max(LENGTH / 2.0 * memory.secs());
        let request = Request {
            warmup: times.warmup,
            cool_down: times.cool_down,
            unstable: &one.unstable,
            first: if most >= memory.secs() && most > 0.0 { first.min(most) } else { first },
            most,
            cheap: CHEAP * affordable,
        };
        let judged = self.workflows().any(|own| own.target.is_some() && !self.needs_length(own));
        let asks = judged || self.queues() && self.is_steady();
        if asks && !self.experiment.model.is_generated() {
            // A pilot that is too dear leaves the study to spend all that it may.
            let needed = match request.first <= request.most {
                true => precision::needed(pilot, &request)?,
                false => f64::MAX,
            };
            let fewer = f64::from(RUNS) / f64::from(self.experiment.replications.clamp(2, RUNS));
            length = length.max(needed) * fewer;
        }
        times.length = length.min(flood).min(1e18);
        if !self.is_steady() && !self.is_lone() {
            // The start is measured too, so it must be a small part.
            times.length =
                self.span(one) + times.length.max(3.0 * LENGTH * memory.secs().min(flood));
        }
        Ok(times)
    }

    /// The seconds that cover the group's timeline and faults, with their aftermath.
    fn span(&self, one: &Piloted) -> f64 {
        let ends = self.workflows().filter(|own| own.has_length());
        let mut span =
            ends.map(|own| own.start + own.length(self.model.rate(own))).max().unwrap_or_default();
        if self.is_disrupted || self.has_timeline {
            span = span.max(self.model.last_change());
        }
        if !self.is_disrupted {
            return span.secs();
        }
        let loads = loads(&one.pilot.model, one.pilot.policy());
        let load =
            loads.iter().map(|load| load.nominal).filter(|&load| load < 1.0).fold(0.0, f64::max);
        let mut aftermath = one.pilot.fill_time().secs();
        for fault in &self.model.faults {
            let seconds = (fault.to - fault.from).secs();
            let (held_back, longest_call) = match fault.effect {
                Effect::Stall(_) => (1.0, 0.0),
                Effect::Slow(_, factor) => (factor, factor * one.pilot.fill_time().secs()),
                Effect::Surge(_, factor) => (factor, 0.0),
            };
            // The spare capacity works off what the fault left undone.
            aftermath += (seconds * held_back * load / (1.0 - load)).max(seconds).max(longest_call);
        }
        let allowed =
            self.workflows().filter_map(|own| own.recover_within).max().unwrap_or_default();
        span.secs() + 3.0 * aftermath.max(allowed.secs())
    }

    fn needs_length(&self, workflow: &Workflow) -> bool {
        let excused = workflow.recover_within.is_some();
        self.is_free(workflow) && (self.has_timeline || self.is_disrupted && !excused)
    }

    /// The longest length that the clock, and the number of windows over time, allow.
    fn clock(&self, times: Times) -> f64 {
        if self.is_lone() {
            return limits::INSTANCES as f64;
        }
        let windows = self.experiment.window.map_or(LONGEST, |window| window * limits::WINDOWS);
        (windows.min(LONGEST) - times.warmup - times.cool_down)
            .secs()
            .max(windows.min(LONGEST).secs() / 2.0)
    }

    /// Settles the warm-up, and cuts the `times` down to so many simulated `seconds` in all replications.
    fn afford(&self, mut times: Times, pilot: &Pilot, seconds: f64) -> Times {
        let replications = f64::from(self.experiment.replications);
        // More replications than usual are asked for, and keep at least the shortest length.
        let shortest = self.shortest(pilot).min(seconds / replications.min(RUNS.into()));
        let each = seconds / replications;
        let fixed = self.workflows().filter(|own| own.has_length());
        let fixed = fixed.map(|own| own.length(self.model.rate(own))).max().unwrap_or_default();
        let most = Time::from_secs(each.max(shortest) / 4.0).max(fixed);
        times.cool_down = times.cool_down.min(most.scaled(0.25));
        times.warmup = match self.experiment.warmup {
            Warmup::Fixed(warmup) => warmup,
            Warmup::Auto if self.is_steady() => round_up(times.warmup.min(most)),
            Warmup::Auto => Time::ZERO,
        };
        let spent = if self.experiment.warmup == Warmup::Auto { times.warmup } else { Time::ZERO };
        let longest =
            (each - (spent + times.cool_down).secs()).max(shortest).min(self.clock(times));
        times.capped = times.length > longest;
        times.length = times.length.min(longest);
        times
    }

    /// `piloted` are the members that the pilot has.
    fn part(&self, one: &Piloted, piloted: &[usize], mut times: Times) -> Part {
        let mut rates = vec![0.0; self.model.workflows.len()];
        for (&index, &rate) in piloted.iter().zip(&one.pilot.rates) {
            rates[index] = rate;
        }
        if self.is_steady() && self.experiment.warmup == Warmup::Auto {
            times.warmup = times.warmup + self.last_start();
        }
        // The duration of a steady stream is the length of the run, for those that meet it too.
        let given =
            self.workflows().filter_map(|own| own.duration).max().filter(|_| !self.has_timeline);
        // Otherwise a stream is measured for at least as long as it is needed as the others' load.
        let counts = self.members.iter().map(|&index| (&self.model.workflows[index], rates[index]));
        let counts = counts.filter(|(own, _)| own.is_endless() && own.instances.is_some());
        let lengths = counts.map(|(own, rate)| own.length(rate));
        let chosen = lengths.fold(Time::from_secs(times.length).max(Time(1)), Time::max);
        let duration = given.unwrap_or_else(|| {
            // Whole cycles, so that each of their phases counts alike.
            let cycle = one.pilot.cycle();
            if (Time(1)..=chosen).contains(&cycle) {
                cycle * round_up(chosen).0.div_ceil(cycle.0)
            } else {
                round_up(chosen)
            }
        });
        let counted =
            self.is_lone() || self.members.len() == 1 && !self.queues() && self.is_steady();
        let mut sized = Model { workflows: Vec::new(), ..one.pilot.model.clone() };
        let mut legs = Vec::new();
        for (&index, workflow) in self.members.iter().zip(self.workflows()) {
            let mut leg = Leg {
                settling: if piloted.contains(&index) || workflow.arrivals.is_finite() {
                    one.settling
                } else {
                    Settling::Unasked
                },
                steady: self.is_steady(),
                disrupted: self.is_disrupted,
                needs_length: self.needs_length(workflow) && given.is_none(),
                ..Leg::default()
            };
            let mut own = workflow.clone();
            if self.is_free(workflow) && counted {
                own.instances =
                    Some(round_up(Time((times.length * one.pilot.rate()).round() as u64)).0.max(1));
                leg.length.instances = own.instances;
            } else if self.is_free(workflow) {
                own.duration = Some(duration);
                leg.duration = own.duration;
            }
            let warmup = if self.is_lone() { Time::ZERO } else { times.warmup };
            let left = self.experiment.horizon.unwrap_or(Time::NEVER) - warmup.max(own.start);
            leg.measured_for = own.length(rates[index]).min(left);
            leg.length = Length {
                warmup: warmup.secs(),
                duration: leg.duration.map(Time::secs),
                capped: times.capped && self.is_free(workflow) && given.is_none(),
                ..leg.length
            };
            legs.push(leg);
            sized.workflows.push(own);
        }
        let periods = if self.is_lone() || !self.experiment.sustains_load() {
            vec![Period::as_written(Time::ZERO); legs.len()]
        } else {
            let rates: Vec<f64> = self.members.iter().map(|&index| rates[index]).collect();
            sized.periods(
                &(0..legs.len()).collect::<Vec<_>>(),
                &rates,
                times.warmup,
                times.cool_down,
            )
        };
        Part { legs, periods, unstable: one.unstable.clone(), traps: one.traps.clone() }
    }
}

/// Up to two significant digits, which are all that a pilot can vouch for.
fn round_up(time: Time) -> Time {
    let unit = 10u64.pow(time.0.max(1).ilog10().saturating_sub(1));
    Time(time.0.div_ceil(unit).saturating_mul(unit))
}
