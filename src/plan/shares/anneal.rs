//! Simulated annealing of one activity's offsets (Bach et al., section IV-B).
//!
//! The paper gives no temperatures or step sizes. Those here were tuned on random sets of services, with
//! the same number of moves for every neighbourhood.

use super::problem::Problem;
use crate::engine::{Stream, below, exponential};
use crate::model::{Annealing, Choice, Shift};
use rand::Rng;
use std::hint::select_unpredictable;

/// The first temperature, as a share of the current cost, and how far it falls.
const HOT: f64 = 0.015;
const COOLING: f64 = 0.015;
/// The moves are spread over this many coolings, which finds the best first service more surely.
const COOLINGS: u32 = 4;
/// Eq. 10's θ: one in this many services is moved.
const THETA: f64 = 4.0;
/// A fixed shift is this share of the deadline.
const FIXED_SHIFT: f64 = 0.05;
/// The chance that a random move leaves its service out.
const LEAVE_OUT: f64 = 0.2;
/// A search that starts near the answer has this share of the first temperature, and one in this
/// many of the moves.
const WARM: f64 = 0.5;
const BRIEF: u32 = 100;

/// Anneals from all services at 0, which must be feasible.
pub(crate) fn anneal(problem: Problem, settings: Annealing, stream: &mut Stream) -> Vec<u32> {
    let (start, moves) = (vec![0; problem.services()], settings.moves.div_ceil(COOLINGS));
    let runs = (0..COOLINGS).map(|_| cool(problem, settings, start.clone(), 1.0, moves, stream));
    runs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(start.clone(), |(_, offsets)| offsets)
}

/// Anneals briefly, from feasible offsets that were good for a slightly shorter deadline.
pub(crate) fn reheat(
    problem: Problem,
    settings: Annealing,
    start: Vec<u32>,
    stream: &mut Stream,
) -> Vec<u32> {
    cool(problem, settings, start, WARM, settings.moves.div_ceil(BRIEF), stream).1
}

/// `heat` is the paper's T / T_max. Returns the best that was seen, with its cost.
fn cool(
    problem: Problem,
    settings: Annealing,
    mut current: Vec<u32>,
    mut heat: f64,
    moves: u32,
    stream: &mut Stream,
) -> (f64, Vec<u32>) {
    let (services, deadline) = (problem.services(), problem.deadline);
    let (mut called, mut next) = (Vec::new(), current.clone());
    let mut cost = problem.cost(&current, &mut called);
    let mut best = (cost, current.clone());
    let factor = (COOLING / heat).powf(1.0 / f64::from(moves.max(1)));
    for _ in 0..moves {
        heat *= factor;
        let share = if settings.choice == Choice::Temperature { heat } else { 1.0 / THETA };
        let step = f64::from(deadline)
            * if settings.shift == Shift::Temperature { heat } else { FIXED_SHIFT };
        let step = ((step + 0.5) as u32).max(1);
        next.copy_from_slice(&current);
        for _ in 0..((share * services as f64 + 0.999) as usize).max(1) {
            let offset = &mut next[below(services, stream)];
            let step = if settings.shift == Shift::Temperature {
                1 + below(step as usize, stream) as u32
            } else {
                step
            };
            *offset = match settings.shift {
                Shift::Random => {
                    below((f64::from(deadline) / (1.0 - LEAVE_OUT)) as usize + 1, stream) as u32
                }
                _ => select_unpredictable(
                    stream.next_u64() & 1 == 0,
                    offset.saturating_sub(step),
                    *offset + step,
                ),
            }
            .min(deadline);
        }
        // Starting everything sooner by the same time costs nothing, so the first call is at 0.
        let first = next.iter().copied().min().unwrap_or(0);
        if first > 0 {
            next.iter_mut()
                .filter(|offset| **offset < deadline)
                .for_each(|offset| *offset -= first);
        }
        if first == deadline || next == current || !problem.is_feasible(&next) {
            continue;
        }
        // A worse schedule is accepted with probability exp(−rise / T).
        let new = problem.cost(&next, &mut called);
        if new <= cost || new - cost < HOT * heat * cost * exponential(stream) {
            std::mem::swap(&mut current, &mut next);
            cost = new;
            if cost < best.0 {
                best.0 = cost;
                best.1.copy_from_slice(&current);
            }
        }
    }
    best
}
