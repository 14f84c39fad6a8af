//! What the study's own runs add to what the pilots found about each line.

use super::course::{BINS, Course, Settling, Trap};
use super::replications::Replications;
use crate::analysis::loads;
use crate::model::Model;
use crate::policy::Policy;
use crate::sim::{Line, Place};
use crate::stats::settling::rises;

/// The first bin of the census that lies after all faults and changes.
fn first_calm_bin(model: &Model, course: &Course) -> usize {
    course.setup.census.map_or(0, |census| model.last_change().0.div_ceil(census.bin.0) as usize)
}

/// The traps that a pilot or a replication fell into. After a fault, only the end of the run counts.
pub(super) fn sprung<'a>(
    model: &'a Model,
    course: &'a Course,
    runs: &'a Replications,
) -> impl Iterator<Item = &'a Trap> {
    let from_bin = match first_calm_bin(model, course) {
        0 => 0,
        calm => calm.max(BINS as usize - 1),
    };
    course.traps.iter().filter(move |trap| {
        trap.sprung || runs.samples.iter().any(|sample| trap.has_caught(&sample.backlog, from_bin))
    })
}

/// The lines that the replications show to be unstable: by a collapse, or by a flood that cut a run.
pub(super) fn unstable_lines(
    model: &Model,
    policy: &Policy,
    course: &Course,
    runs: &Replications,
) -> Vec<Line> {
    let collapsed = sprung(model, course, runs).filter(|trap| trap.grows);
    let mut lines: Vec<Line> = collapsed.map(|trap| trap.line).collect();
    let mut flooded: Vec<usize> = runs.samples.iter().filter_map(|sample| sample.flooded).collect();
    flooded.sort_unstable();
    flooded.dedup();
    let loads = if flooded.is_empty() { Vec::new() } else { loads(model, policy) };
    for pool in flooded {
        let places = (0..model.workflows.len()).flat_map(|index| Place::all(model, policy, index));
        let waiting = places.filter_map(|place| Some((place.line(model, policy)?, place.workflow)));
        let Some((line, workflow)) = waiting.filter(|(line, _)| line.pool == pool).max() else {
            continue;
        };
        // A long fault can flood a line that the pilots know to come back.
        let settles = matches!(course.legs[workflow].settling, Settling::Takes(_));
        if !settles && loads[pool].can_overload()
            || course.traps.iter().any(|trap| trap.line.pool == pool)
        {
            lines.push(line);
        }
    }
    lines
}

/// The pools with a line that is unstable, or whose trap was sprung.
pub(super) fn lost_pools(model: &Model, course: &Course, runs: &Replications) -> Vec<usize> {
    let trapped = sprung(model, course, runs).map(|trap| trap.line);
    trapped.chain(course.setup.unstable.iter().copied()).map(|line| line.pool).collect()
}

/// The pools whose backlog has not come down by the end of a run with faults: it grows, or is trapped.
pub(super) fn backlogged_pools(model: &Model, course: &Course, runs: &Replications) -> Vec<usize> {
    let mut pools = lost_pools(model, course, runs);
    let calm = first_calm_bin(model, course).max(BINS as usize / 2);
    for (index, backlog) in
        runs.samples.iter().take(1).flat_map(|first| first.backlog.iter().enumerate())
    {
        let later =
            runs.samples.iter().filter_map(|sample| sample.backlog.get(index)?.calls.get(calm..));
        if rises(&later.collect::<Vec<_>>()) {
            pools.push(backlog.line.pool);
        }
    }
    pools
}
