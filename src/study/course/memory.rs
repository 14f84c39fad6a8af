//! How long a group remembers its start, and which of its lines never settle.
//!
//! Pilots start from both ends: empty, and with more calls than the empty ones ever held. They are made
//! longer until the two meet early on, or the backlog is seen to grow, or the effort is spent.

use super::LONGEST;
use super::pilot::{BINS, Pilot};
use crate::analysis::loads;
use crate::engine::Time;
use crate::model::{Arrivals, Distribution, Model, limits};
use crate::sim::{self, Line, Tally};
use crate::stats::settling::{creeps, drift, mean, meeting, rises, upper_median};
use std::collections::{BTreeMap, BTreeSet};

/// The runs from each end.
const RUNS: u32 = 4;
/// The instances of the first pilot, and the factor by which each is longer than the last.
const FIRST: f64 = 1_500.0;
const GROWTH: u64 = 4;
/// Loads within this of 1 are taken as 1.
const ROUNDING: f64 = 1e-9;

/// What the pilots show.
#[derive(Default)]
pub(super) struct Memory {
    /// How long the stable lines take to forget their start; `None` if they were not seen to.
    pub time: Option<Time>,
    /// The length of the last pilot.
    pub tried: Time,
    pub unstable: BTreeSet<Line>,
    /// The calls a second by which the unstable lines grow.
    pub growth: f64,
    /// The most calls that each line usually held.
    pub peaks: BTreeMap<Line, f64>,
    /// A run from empty.
    pub seen: Option<Tally>,
}

/// The lines that the formulas show to be unstable. No run is needed to know that a load above 1 cannot
/// be served.
pub(super) fn overloaded(pilot: &Pilot) -> BTreeSet<Line> {
    let (model, loads) = (&pilot.model, loads(&pilot.model, pilot.policy()));
    let unbounded =
        || pilot.lines.keys().filter(|line| !pilot.policy().turns_away_at(model, line.pool));
    // An overloaded pool throttles those behind it, so only the worst is certain.
    let worst = unbounded().map(|line| loads[line.pool].least).fold(0.0, f64::max);
    let mut last_lines = BTreeMap::new();
    for line in unbounded().filter(|line| loads[line.pool].least >= worst - ROUNDING) {
        if worst > 1.0 + ROUNDING || worst > 1.0 - ROUNDING && is_random(model, line.pool) {
            last_lines.insert(line.pool, *line);
        }
    }
    last_lines.into_values().collect()
}

/// Whether the formulas leave no doubt about which lines are unstable.
pub(super) fn formulas_settle_it(pilot: &Pilot) -> bool {
    let (loads, overloaded) = (loads(&pilot.model, pilot.policy()), overloaded(pilot));
    pilot.lines.keys().all(|line| loads[line.pool].most < 1.0 || overloaded.contains(line))
}

/// At a load of exactly 1, clockwork keeps up and anything random does not.
fn is_random(model: &Model, pool: usize) -> bool {
    let mut users =
        model.workflows.iter().filter(|workflow| model.pools_of(workflow).contains(&pool));
    let fixed =
        |time: &Distribution| matches!(time, Distribution::Constant(_) | Distribution::Cycle(_));
    users.any(|workflow| matches!(workflow.arrivals, Arrivals::Poisson(_)))
        || model.services.iter().any(|service| service.pool == Some(pool) && !fixed(&service.time))
}

/// Whether a limit on the number of calls may yet stop the growth of `line`.
pub(super) fn is_bounded(pilot: &Pilot, line: Line) -> bool {
    let is_open =
        |place: &sim::Place| pilot.model.workflows[place.workflow].arrivals.steady_rate().is_some();
    pilot.policy().turns_away_at(&pilot.model, line.pool)
        || pilot.policy().caps_backlog()
        || !pilot.lines[&line].iter().any(is_open)
}

/// The line that filled a run until it was cut, unless calls in service did.
pub(super) fn flooded(model: &Model, tally: &Tally) -> Option<Line> {
    let pool = tally.flooded_pool(model)?;
    let last = |backlog: &&sim::Backlog| backlog.calls.last().copied().unwrap_or(0.0);
    let lines = tally.backlog.iter().filter(|backlog| backlog.line.pool == pool);
    lines.max_by(|a, b| last(a).total_cmp(&last(b))).map(|backlog| backlog.line)
}

/// Runs pilots for at most this `effort`.
pub(super) fn measure(pilot: &mut Pilot, mut effort: f64) -> Result<Memory, sim::Error> {
    let mut memory = Memory { unstable: overloaded(pilot), ..Memory::default() };
    let mut settled = BTreeMap::<Line, Time>::new();
    let fill_time = pilot.fill_time();
    let cost_of_a_second = |pilot: &Pilot, seen: Option<&Tally>| {
        Ok::<_, sim::Error>(f64::from(2 * RUNS) * pilot.census_effort(seen)?)
    };
    let affordable = Time::from_secs(effort / cost_of_a_second(pilot, None)?).min(LONGEST);
    let first = Time::from_secs(FIRST / pilot.rate()).min(affordable.scaled(0.1));
    let mut length = first.max(fill_time * 4).min(affordable).max(Time(BINS.into()));
    loop {
        let empty = pilot.census(length, Vec::new(), "memory", RUNS)?;
        memory.tried = length;
        if let Some(cut) = empty.iter().find(|run| run.overflowed) {
            // One very long call can flood a pool that then catches up.
            let loads = loads(&pilot.model, pilot.policy());
            let line = flooded(&pilot.model, cut);
            memory.unstable.extend(line.filter(|line| loads[line.pool].can_overload()));
            let bins = cut.backlog.first().map_or(0, |backlog| backlog.calls.len());
            let lasted = length.secs() * (bins + 1) as f64 / f64::from(BINS);
            memory.growth = limits::BACKLOG as f64 / lasted;
            break;
        }
        pilot.learn(&empty[0], length)?;
        let floor = fill_time.max(pilot.round_time());
        let filled = length >= floor * 4;
        memory.observe(pilot, &empty, filled && length >= pilot.longest_removal() * 8);
        if filled {
            let times = settling_times(pilot, &empty, &memory)?;
            settled.extend(times.into_iter().map(|(line, time)| (line, time.max(floor))));
        }
        let cost = cost_of_a_second(pilot, Some(&empty[0]))? * length.secs();
        memory.seen = empty.into_iter().next();
        effort -= cost;
        let is_known = |line: &Line| settled.contains_key(line) || memory.unstable.contains(line);
        // A last pilot that is only twice as long is better than none.
        let growth = (effort / cost).min(GROWTH as f64).min(LONGEST.secs() / length.secs());
        if pilot.lines.keys().all(is_known) || growth < 2.0 {
            break;
        }
        length = length.scaled(growth);
    }
    let stable = pilot.lines.keys().filter(|line| !memory.unstable.contains(line));
    let times: Option<Vec<Time>> = stable.map(|line| settled.get(line).copied()).collect();
    memory.time = times
        .map(|times| times.into_iter().fold(pilot.hidden_memory().max(pilot.cycle()), Time::max));
    Ok(memory)
}

/// The backlog of the line with this `index` in each of `runs`.
pub(super) fn series(runs: &[Tally], index: usize) -> Vec<&[f64]> {
    runs.iter().map(|run| &run.backlog[index].calls[..]).collect()
}

impl Memory {
    /// Notes how far each line rose in runs from `empty`. Growth counts only if they were `long_enough`
    /// for whatever could stop it.
    fn observe(&mut self, pilot: &Pilot, empty: &[Tally], long_enough: bool) {
        self.growth = 0.0;
        for (index, &line) in pilot.lines.keys().enumerate() {
            let runs = series(empty, index);
            let peak = upper_median(runs.iter().map(|run| run.iter().copied().fold(0.0, f64::max)));
            self.peaks.insert(line, peak);
            let later: Vec<&[f64]> = runs.iter().map(|run| &run[run.len() / 4..]).collect();
            let waits = peak > f64::from(pilot.model.pools[line.pool].servers);
            if long_enough && waits && !is_bounded(pilot, line) && rises(&later) {
                self.unstable.insert(line);
            }
            if self.unstable.contains(&line) {
                self.growth += peak / self.tried.secs();
            }
        }
    }
}

/// Starts the `empty` runs again overfull, and returns the lines that settle early in them.
fn settling_times(
    pilot: &Pilot,
    empty: &[Tally],
    memory: &Memory,
) -> Result<Vec<(Line, Time)>, sim::Error> {
    let stable =
        || pilot.lines.keys().enumerate().filter(|(_, line)| !memory.unstable.contains(line));
    if stable().next().is_none() {
        return Ok(Vec::new());
    }
    // Enough to fill the servers that were in use, with three times the queue behind them.
    let wanted = |line: &Line| {
        let peak = memory.peaks[line];
        let queue = (peak - f64::from(pilot.model.pools[line.pool].servers)).max(0.0);
        peak + 2.0 * queue + 4.0
    };
    let room = (limits::BACKLOG as f64 - memory.peaks.values().sum::<f64>()) / 2.0;
    let fits = (room / stable().map(|(_, line)| wanted(line)).sum::<f64>()).clamp(0.0, 1.0);
    let ballast =
        stable().flat_map(|(_, line)| pilot.ballast(*line, fits * wanted(line), &empty[0]));
    let overfull = pilot.census(memory.tried, ballast.collect(), "memory", RUNS)?;

    let loads = loads(&pilot.model, pilot.policy());
    let early = BINS as usize / 3;
    let can_tip = pilot.patience() > Time::ZERO;
    let mut times = Vec::new();
    for (index, line) in stable() {
        let (from_empty, ballast) = (series(empty, index), fits * wanted(line));
        let meetings = from_empty.iter().zip(&overfull).map(|(low, run)| {
            let high = &run.backlog[index].calls;
            // Ballast that sets off a collapse shows a second state, and not how long the first takes.
            let tipped = run.overflowed || mean(&high[high.len() / 2..]) > 4.0 * ballast;
            let met = if tipped && can_tip { Some(early) } else { meeting(low, high, ballast) };
            met.map_or(f64::INFINITY, |bin| bin as f64)
        });
        // Clockwork at a load of exactly 1 never works its ballast off, and never gets any either. Above
        // that it creeps up to its bound, however slowly.
        let clockwork = from_empty.iter().all(|run| *run == from_empty[0])
            && !is_random(&pilot.model, line.pool)
            && loads[line.pool].nominal <= 1.0 + ROUNDING
            && !creeps(from_empty[0]);
        let met = if clockwork { 0.0 } else { upper_median(meetings) };
        let bins = met.max(drift(&from_empty) as f64);
        if bins <= early as f64 {
            times.push((*line, memory.tried.scaled(bins / f64::from(BINS))));
        }
    }
    Ok(times)
}
