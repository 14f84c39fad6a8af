//! The best schedule of one stage: within a miss budget, or under any penalty of its time.

use super::descent::{Descent, Penalty, Position};
use super::stage::{Offsets, Stage};
use crate::engine::Stream;

/// The offsets of the coarse grid that is searched widely, and the kicks that it gets.
const COARSE: usize = 64;
const KICKS: usize = 48;
/// The best that are then taken to the fine grid.
const FINALISTS: usize = 2;
/// Under a penalty: the offsets, and the instants among which the penalty is shared.
const OFFSETS: usize = 128;
const INSTANTS: usize = 24;

/// Moves the price of a miss towards that at which `position` spends the budget: the method of multipliers.
fn reprice(descent: &mut Descent, position: &Position, squarings: u32) {
    if let Penalty::Steep { price, budget, squarings: old } = descent.penalty {
        let factor = (position.miss / budget).clamp(0.01, 2.0).powi(1 << old).clamp(0.3, 3.0);
        descent.penalty = Penalty::Steep { price: price * factor, budget, squarings };
    }
}

/// The cheapest offsets found that leave at most `budget` for no reply by the deadline. All services
/// at once must do so.
pub(super) fn within_budget(stage: &Stage, budget: f64, stream: &mut Stream) -> Offsets {
    let (services, mut coarse) =
        (stage.services.len(), Descent::new(stage, stage.last, COARSE, stage.last));
    let mut current = coarse.place(&stage.at_once());
    let price =
        0.1 * stage.services.iter().map(|service| service.weight).sum::<f64>() / services as f64;
    coarse.penalty =
        Penalty::Steep { price: price.max(1e-9), budget: budget.max(1e-100), squarings: 2 };
    for _ in 0..8 {
        coarse.descend(&mut current, 0, 2);
        reprice(&mut coarse, &current, 2);
    }
    let mut seen = vec![current.clone()];
    for kick in 0..KICKS.min(2 * services * (services - 1)) {
        coarse.kick(&mut current, 3, 0.004, stream);
        if seen.iter().all(|other| other.offsets != current.offsets) {
            seen.push(current.clone());
        }
        if kick % 12 == 11 {
            reprice(&mut coarse, &current, 2);
            coarse.descend(&mut current, 0, 2);
        }
    }
    seen.sort_by(|a, b| coarse.merit(a).total_cmp(&coarse.merit(b)));

    let mut fine = Descent::new(stage, stage.last, usize::MAX, stage.last);
    let mut refine = |start: &Position| {
        let mut position = fine.place(&coarse.offsets(start));
        fine.penalty = coarse.penalty;
        // A few services take little time, and their optimum is worth finding to the last cell.
        for squarings in [2, 4, 6]
            .into_iter()
            .flat_map(|squarings| std::iter::repeat_n(squarings, 1 + 16 / (services * services)))
        {
            fine.descend(&mut position, 0, 2);
            reprice(&mut fine, &position, squarings);
        }
        spend(&mut fine, position, budget)
    };
    let best =
        seen.iter().take(FINALISTS).map(&mut refine).min_by(|a, b| a.cost.total_cmp(&b.cost));
    best.map_or(stage.at_once(), |best| fine.offsets(&best))
}

/// Gets within the budget, and spends what is left of it, each time by the move that is best.
fn spend(fine: &mut Descent, mut position: Position, budget: f64) -> Position {
    fine.penalty = Penalty::Limit(budget);
    for round in 0.. {
        let moved = |index: usize| {
            let mut next = position.clone();
            (fine.shift(&mut next, index), next)
        };
        let moves: Vec<_> = (0..position.offsets.len()).map(moved).collect();
        let (moved, best) = moves
            .into_iter()
            .min_by(|a, b| fine.merit(&a.1).total_cmp(&fine.merit(&b.1)))
            .expect("there is a service");
        position = best;
        if position.miss <= budget && (!moved || round > 0) {
            break;
        } else if !moved {
            // On a joint trace no single move need help.
            position.offsets.fill(0);
            fine.descend(&mut position, 0, 4);
            break;
        }
    }
    position
}

/// The cell by which a good service has given nine in ten of its replies.
fn usual_cells(stage: &Stage) -> usize {
    let nine_tenths = |service: &super::stage::Service| {
        let cells = service.late.partition_point(|&late| late > 0.1 + 0.9 * service.silent);
        cells as f64 / (1.0 - service.silent).max(1e-3)
    };
    // A quick service may be too dear to use, so the cheapest sets the scale as well.
    let cheapest =
        stage.services.iter().map(|service| stage.cost_alone(service)).fold(f64::MAX, f64::min);
    let cheap =
        stage.services.iter().filter(|service| stage.cost_alone(service) <= 1.5 * cheapest + 1e-9);
    cheap.map(nine_tenths).fold(stage.last as f64, f64::min) as usize
}

/// The offsets found, from `start`, to have the least cost plus expected `penalty`. That gives the
/// price of a reply in each cell up to `far`, and at `far + 1` of any later one.
pub(super) fn under_penalty(
    stage: &Stage,
    far: usize,
    penalty: impl Fn(usize) -> f64,
    start: &[usize],
    kicks: usize,
    stream: &mut Stream,
) -> Offsets {
    if stage.services.len() < 2 {
        return stage.at_once();
    }
    let horizon = (12 * usual_cells(stage)).clamp(1, far.max(1));
    let mut descent = Descent::new(stage, horizon, OFFSETS, far);
    let (count, stride) = (descent.count, descent.stride);
    // The instants are closest together early on, where most visits end.
    let mut edges: Vec<usize> =
        (0..=INSTANTS).map(|k| (count * k * (k + 4)).div_ceil(INSTANTS * (INSTANTS + 4))).collect();
    edges.dedup();
    let price = |at: usize| penalty((at * stride).min(far));
    let beyond = (count + count / 4) * stride;
    descent.prices = edges
        .windows(2)
        .map(|ends| {
            let rise = price(ends[1]) - price(ends[0]);
            let before = (ends[0] + 1..ends[1]).map(|at| price(at) - price(ends[0])).sum::<f64>();
            (ends[1] - 1 - ((before / rise).round() as usize).min(ends[1] - 1 - ends[0]), rise)
        })
        .chain([(count, penalty(beyond.min(far)) - price(count))])
        .filter(|&(_, rise)| rise > 0.0)
        .collect();
    descent.penalty = Penalty::Linear((penalty(far + 1) - penalty(beyond.min(far))).max(0.0));
    let mut position = descent.place(start);
    descent.descend(&mut position, 0, 3);
    (0..kicks).for_each(|_| descent.kick(&mut position, 2, 0.0, stream));
    descent.offsets(&position)
}
