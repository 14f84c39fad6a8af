//! Models with two states, in which a backlog sets off the hedges and retries that keep it going.
//!
//! A probe begins with a backlog that outlasts every client's patience. If it never comes back, the pool
//! is metastable, and long runs from empty show whether it also gets there by chance.

use super::LONGEST;
use super::memory::{Memory, flooded, series};
use super::pilot::Pilot;
use crate::analysis::loads;
use crate::engine::Time;
use crate::model::limits;
use crate::sim::{self, Backlog, Line, Tally};
use crate::stats::settling::mean;

/// The runs of a probe, and of each trial from empty.
const PROBES: u32 = 2;
const TRIALS: u32 = 8;
/// The ballast of a probe makes calls wait this many times their clients' patience.
const DEPTH: f64 = 4.0;

/// Where a long wait is likelier than this, a collapse may be just out of sight, and the trials get so many
/// times the effort.
const NEAR: f64 = 1e-11;
const NEAR_EFFORT: f64 = 4.0;

/// A line that does not come back from a long backlog.
#[derive(Clone, Copy, Debug)]
pub(in crate::study) struct Trap {
    pub line: Line,
    /// A backlog from which it is lost.
    pub depth: f64,
    /// A stall that builds such a backlog.
    pub stall: Time,
    /// Whether the backlog then grows without bound.
    pub grows: bool,
    /// Whether it got there by itself.
    pub sprung: bool,
    /// The instances that were tried from empty.
    pub tried: u64,
}

impl Trap {
    /// Whether a run was caught in it, in a bin from this one on.
    pub fn has_caught(&self, backlogs: &[Backlog], from_bin: usize) -> bool {
        let own = backlogs.iter().filter(|backlog| backlog.line == self.line);
        own.flat_map(|backlog| backlog.calls.iter().skip(from_bin)).any(|&calls| calls > self.depth)
    }
}

/// Finds the traps of a group that has settled, for about this `effort`.
pub(super) fn find(pilot: &Pilot, memory: &Memory, effort: f64) -> Result<Vec<Trap>, sim::Error> {
    let Some(seen) = memory.seen.as_ref().filter(|_| pilot.patience() > Time::ZERO) else {
        return Ok(Vec::new());
    };
    let cost_of_a_second = pilot.census_effort(Some(seen))?;
    let mut traps = probe(pilot, memory, seen, effort / cost_of_a_second)?;
    let near = traps.iter().any(|trap| chance_of_a_long_wait(pilot, trap.line, seen) > NEAR);
    let effort = if near { NEAR_EFFORT * effort } else { effort };
    let longest = Time::from_secs(effort / cost_of_a_second / f64::from(TRIALS)).min(LONGEST);
    // Most collapses come soon, so short trials go first.
    for length in [0.01, 0.1, 0.89].map(|share| longest.scaled(share)) {
        if traps.is_empty() || traps.iter().any(|trap| trap.sprung) {
            break;
        }
        for run in pilot.census(length, Vec::new(), "collapse", TRIALS)? {
            for trap in &mut traps {
                trap.tried += run.workflows.iter().map(|own| own.arrived()).sum::<u64>();
                trap.sprung |= trap.has_caught(&run.backlog, 0)
                    || flooded(&pilot.model, &run) == Some(trap.line);
            }
        }
    }
    Ok(traps)
}

/// Roughly, the chance that a call waits for half of its client's patience, if waits fall off exponentially.
fn chance_of_a_long_wait(pilot: &Pilot, line: Line, seen: &Tally) -> f64 {
    let calls = seen.pools[line.pool].calls;
    let usual = calls.wait as f64 / calls.delayed.max(1) as f64;
    calls.delayed as f64 / calls.started.max(1) as f64
        * (-0.5 * pilot.patience().0 as f64 / usual).exp()
}

/// The ballast that outlasts all patience at `line`, if extra calls can overload its pool.
fn depth(pilot: &Pilot, line: Line, seen: &Tally) -> f64 {
    let calls = seen.pools[line.pool].calls;
    let served = (calls.started - calls.rejected) as f64;
    let first = super::work(&pilot.model, pilot.policy(), pilot.lines[&line][0]);
    let work = if calls.work > 0 { calls.work as f64 / 1e9 / served } else { first.moment(1) };
    let servers = f64::from(pilot.model.pools[line.pool].servers);
    servers * (1.0 + DEPTH * pilot.patience().secs() / work.max(1e-9)) + 100.0
}

/// Probes for at most so many simulated `seconds` in all.
fn probe(
    pilot: &Pilot,
    memory: &Memory,
    seen: &Tally,
    seconds: f64,
) -> Result<Vec<Trap>, sim::Error> {
    let loads = loads(&pilot.model, pilot.policy());
    // Closed-loop clients, whose load the formulas leave out, can be trapped too.
    let at_risk = |line: &&Line| {
        let load = loads[line.pool];
        let limited = pilot.model.pools[line.pool].servers != crate::model::Pool::UNLIMITED;
        limited && load.can_overload() && !memory.unstable.contains(line)
    };
    let depths: Vec<(Line, f64)> = pilot
        .lines
        .keys()
        .filter(at_risk)
        .map(|&line| (line, depth(pilot, line, seen).max(4.0 * memory.peaks[&line])))
        .collect();
    let total: f64 = depths.iter().map(|(_, depth)| depth).sum();
    let fits = (0.4 * limits::BACKLOG as f64 / total).min(1.0);
    if depths.is_empty() || fits < 1.0 / DEPTH {
        return Ok(Vec::new());
    }
    let ballast: Vec<_> =
        depths.iter().flat_map(|&(line, depth)| pilot.ballast(line, fits * depth, seen)).collect();
    let mut length = pilot.patience().scaled(10.0 * DEPTH).max(memory.tried).min(LONGEST);
    loop {
        let runs = pilot.census(length, ballast.clone(), "probe", PROBES)?;
        let mut traps = Vec::new();
        let mut draining = false;
        for &(line, depth) in &depths {
            let index = pilot.lines.keys().position(|&own| own == line).expect("it is a line");
            let (depth, calm) = (fits * depth, memory.peaks[&line]);
            let stall = pilot.patience().scaled(DEPTH);
            let trap = |depth, grows| Trap { line, depth, stall, grows, sprung: false, tried: 0 };
            for (run, calls) in runs.iter().zip(series(&runs, index)) {
                if run.overflowed {
                    traps.extend(
                        (flooded(&pilot.model, run) == Some(line)).then(|| trap(depth, true)),
                    );
                    continue;
                }
                let quarter = calls.len() / 4;
                let (before, last) =
                    (mean(&calls[quarter..2 * quarter]), mean(&calls[3 * quarter..]));
                if calls[quarter..].iter().any(|&calls| calls <= 1.5 * calm + 1.0) {
                    continue;
                } else if last < 0.97 * before {
                    draining = true;
                } else {
                    let grows = last > 1.1 * before && !super::memory::is_bounded(pilot, line);
                    traps.push(trap(depth.min(f64::midpoint(calm, last)), grows));
                }
            }
        }
        traps.dedup_by_key(|trap| trap.line);
        length = length * 4;
        let affordable = length.secs() * f64::from(PROBES) <= seconds && length <= LONGEST;
        if !traps.is_empty() || !draining || !affordable {
            return Ok(traps);
        }
    }
}
