//! What the nodes of a flow do with a token, besides making calls.

use crate::engine::{Chance, Time};
use crate::policy::{Invocation, Progress, Schedule, Situation};
use crate::sim::compile::program::{Escalation, Gateway, Program, Step};
use crate::sim::draw::sampler::Draw;
use crate::sim::event::NONE;
use crate::sim::instance::Instance;

/// The draw of an instance at a node. `round` is the cell of the innermost loop there, or `NONE`.
#[inline(always)]
pub fn draw(instance: &Instance, memory: &[u64], round: u32) -> Draw {
    let round = if round == NONE { 0 } else { memory[instance.memory + round as usize] };
    Draw { key: instance.key, number: instance.number, round, arrival: instance.arrival }
}

/// Takes a token through a gateway at `time`, and calls `send` with the node and the time of each
/// token that leaves it. A fork sends its last branch first.
#[inline(always)]
pub fn pass(
    gateway: &Gateway,
    instance: &mut Instance,
    memory: &mut [u64],
    time: Time,
    mut send: impl FnMut(&mut Instance, u32, Time),
) {
    match *gateway {
        Gateway::Fork { ref targets } => {
            instance.tokens += targets.len() as u32 - 1;
            for &target in targets.iter().rev() {
                send(instance, target, time);
            }
        }
        Gateway::Join { cell, branches, next } => {
            if let Some(latest) = join(cell, branches, instance, memory, time) {
                send(instance, next, latest);
            }
        }
        Gateway::Choice { purpose, round, ref chances, ref targets } => {
            let branch = Chance::pick(chances, &mut draw(instance, memory, round).stream(purpose));
            send(instance, targets[branch], time);
        }
        Gateway::Any { purpose, round, ref firsts, ref targets, join } => {
            let stream = &mut draw(instance, memory, round).stream(purpose);
            let first = Chance::pick(firsts, stream);
            instance.tokens += targets.len() as u32 - 1;
            for (branch, &(chance, target)) in targets.iter().enumerate() {
                let is_taken = branch == first || branch > first && chance.happens(stream);
                send(instance, if is_taken { target } else { join }, time);
            }
        }
        Gateway::EndRound { round, next } => {
            memory[instance.memory + round as usize] += 1;
            send(instance, next, time);
        }
        Gateway::Repeat { purpose, round, again, body, next } => {
            let repeats = again.happens(&mut draw(instance, memory, round).stream(purpose));
            memory[instance.memory + round as usize] += 1;
            send(instance, if repeats { body } else { next }, time);
        }
    }
}

/// A token comes to a join at `time`. If it is the last of the `branches`, returns the latest of
/// their times, which need not be its own: tokens run ahead.
#[inline(always)]
pub fn join(
    cell: u32,
    branches: u64,
    instance: &mut Instance,
    memory: &mut [u64],
    time: Time,
) -> Option<Time> {
    let cells = &mut memory[instance.memory + cell as usize..][..2];
    let seen = cells[0] + 1;
    let latest = cells[1].max(time.0);
    if seen < branches {
        cells.copy_from_slice(&[seen, latest]);
        instance.retire_token(time);
        return None;
    }
    cells.fill(0);
    Some(Time(latest))
}

/// The schedule of a visit that begins `now`.
#[inline(always)]
pub fn schedule<'a>(
    program: &Program,
    step: &Step<'a>,
    instance: &Instance,
    memory: &mut [u64],
    now: Time,
) -> &'a Schedule {
    match step.invocation {
        Invocation::Fixed(schedule) => schedule,
        Invocation::Chosen(chooser) => chooser.choose(Situation {
            now,
            elapsed: now - instance.arrival,
            round: draw(instance, memory, step.round).round,
            memory: &mut memory[instance.memory..][..program.policy.memory],
        }),
    }
}

/// The deadline, on the clock, of a visit that begins `now`. `present` counts the calls at a pool.
#[inline(always)]
pub fn deadline(
    step: &Step,
    instance: &Instance,
    memory: &[u64],
    present: impl Fn(usize) -> u32,
    now: Time,
) -> Time {
    let allowed = match &step.escalation {
        None => step.deadline,
        Some(Escalation { fixed: Some(fixed), .. }) => *fixed,
        Some(escalation) => ask_for_deadline(escalation, instance, memory, &present, now),
    };
    instance.arrival + allowed
}

#[inline(never)]
fn ask_for_deadline(
    escalation: &Escalation,
    instance: &Instance,
    memory: &[u64],
    present: &dyn Fn(usize) -> u32,
    now: Time,
) -> Time {
    let is_repeating = |&cell: &u32| memory[instance.memory + cell as usize] > 0;
    escalation.deadlines.due(Progress {
        step: escalation.step,
        elapsed: now - instance.arrival,
        repeating: escalation.loops.iter().position(is_repeating),
        present,
    })
}
