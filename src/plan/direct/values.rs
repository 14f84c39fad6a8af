//! Backward induction over a flow and the time left.

use super::stage::{NEGLIGIBLE, Outlook};
use crate::model::{Flow, Routes, Task, chances_to_be_first};
use multiversion::multiversion;
use rayon::prelude::*;

/// The times left that are worked out together, in vectors.
const LANES: usize = 64;
/// In the tail, cells count as the last of a group that spans at most this share of their time, and
/// adds at most this many cells to the mean.
const GROUP: usize = 32;
const DELAY: f64 = 0.004;

/// A schedule on a step's menu.
pub(super) struct Entry {
    /// What a visit adds to each of a [`Value`]'s rows.
    own: [f32; 3],
    /// Rising cells, each with the chance of a reply there.
    replies: Vec<(u32, f32)>,
    /// The chance of a reply after those, and of none.
    later: f32,
    silent: f32,
}

impl Entry {
    /// On a grid that is `coarser` times as coarse, to which times are rounded to the nearest.
    pub fn new(outlook: &Outlook, coarser: usize) -> Entry {
        let cells = (outlook.waiting.len() - 1).div_ceil(coarser) + 1;
        let late = |cell: usize| outlook.late(cell * coarser + (coarser - 1) / 2);
        let (mut replies, mut first, mut before) = (Vec::new(), 0, 1.0);
        for cell in 0..cells {
            let (chance, width) = (before - late(cell), cell + 1 - first);
            if chance < f64::from(NEGLIGIBLE) {
                first = cell + 1;
            } else if width * GROUP > cell || chance * width as f64 > DELAY || cell + 1 == cells {
                replies.push((cell as u32, chance as f32));
                (first, before) = (cell + 1, late(cell));
            }
        }
        let (later, silent) = ((before - outlook.silent).max(0.0) as f32, outlook.silent as f32);
        Entry { own: [outlook.cost as f32, 0.0, outlook.calls as f32], replies, later, silent }
    }

    /// `own` plus the expectation of one row of the next value, from its index `first` on. A failure
    /// ends the instance, which is a miss and costs no more.
    #[inline(always)]
    fn expect(&self, own: f32, row: &[f32], first: usize, failure: f32) -> [f32; LANES] {
        // Each lane is a sum of its own, so the width of the machine's vectors changes no result.
        let mut sums = [self.later * row[0] + self.silent * failure; LANES];
        for &(cell, chance) in &self.replies {
            let values = &row[first - cell as usize..][..LANES];
            for lane in 0..LANES {
                sums[lane] += chance * values[lane];
            }
        }
        for sum in &mut sums {
            *sum = flush(own + *sum);
        }
        sums
    }
}

#[inline(always)]
fn flush(value: f32) -> f32 {
    if value < NEGLIGIBLE { 0.0 } else { value }
}

/// What is still to come, by the time left: cost, the chance of a miss, and if wanted the calls. The
/// first `Induction::margin` places stand for an instance that is already late.
#[derive(Clone)]
pub(super) struct Value(pub Vec<Vec<f32>>);

impl Value {
    fn combine(mut self, other: &Value, with: impl Fn(usize, f32, f32) -> f32) -> Value {
        for (row, (own, other)) in self.0.iter_mut().zip(&other.0).enumerate() {
            own.iter_mut()
                .zip(other)
                .for_each(|(own, &other)| *own = flush(with(row, *own, other)));
        }
        self
    }

    fn zeroed(&self) -> Value {
        Value(self.0.iter().map(|row| vec![0.0; row.len()]).collect())
    }

    /// With a `share` of `other` added.
    fn plus(self, share: f64, other: &Value) -> Value {
        self.combine(other, |_, sum, own| sum + share as f32 * own)
    }

    /// Branches that run side by side. Their miss is between the highest and the sum of theirs; this
    /// is an estimate, and simulation corrects it.
    fn beside(self, other: &Value) -> Value {
        self.combine(
            other,
            |row, a, b| if row == 1 { (a * a + b * b).sqrt().min(1.0) } else { a.max(b) },
        )
    }
}

/// One pass, at one price of a miss.
pub(super) struct Induction<'a> {
    menus: &'a [Vec<Entry>],
    price: f32,
    /// The cells up to the deadline, and how many share one choice.
    cells: usize,
    block: usize,
    pub margin: usize,
    /// By step: its entry for each block of time left, and lastly when late.
    pub choices: Vec<Vec<u8>>,
    /// By step: cost plus the price of a miss, of all that follows it.
    pub stakes: Vec<Vec<f32>>,
}

impl<'a> Induction<'a> {
    /// The pass, and the figures of an instance with all of `cells` left, as `rows` of a [`Value`].
    pub fn run(
        flow: &Flow,
        menus: &'a [Vec<Entry>],
        price: f64,
        (cells, block): (usize, usize),
        rows: usize,
    ) -> (Self, Vec<f64>) {
        let longest = menus
            .iter()
            .flatten()
            .filter_map(|entry| entry.replies.last())
            .map(|last| last.0)
            .max();
        let margin = longest.unwrap_or(0) as usize + 1;
        let (choices, stakes) = (vec![Vec::new(); menus.len()], vec![Vec::new(); menus.len()]);
        let mut pass =
            Induction { menus, price: price as f32, cells, block, margin, choices, stakes };
        let mut end = Value(vec![vec![0.0; margin + cells.next_multiple_of(LANES)]; rows]);
        end.0[1][..margin].fill(1.0);
        let start = pass.before(flow, end);
        (pass, start.0.iter().map(|row| row[margin + cells - 1].into()).collect())
    }

    fn before(&mut self, flow: &Flow, next: Value) -> Value {
        let side_by_side = |all: Vec<Value>| all.into_iter().reduce(|all, one| all.beside(&one));
        match flow {
            Flow::Step(step) => self.visit(*step, &next),
            Flow::Sequence(parts) => {
                parts.iter().rev().fold(next, |next, part| self.before(part, next))
            }
            Flow::And(parts) => {
                side_by_side(parts.iter().map(|part| self.before(part, next.clone())).collect())
                    .unwrap_or(next)
            }
            Flow::Xor(branches) => {
                let mut sum = next.zeroed();
                for (chance, branch) in branches {
                    sum = sum.plus(*chance, &self.before(branch, next.clone()));
                }
                sum
            }
            Flow::Any(branches) => self.before_any(branches, &next),
            Flow::Routes(routes) => self.before_routes(routes, &next),
            Flow::Loop { body, repeat } => {
                // The rounds beyond these are too unlikely to matter.
                let (mut start, repeat) = (next.clone(), *repeat as f32);
                for _ in 0..(1e-8f32.ln() / repeat.ln()).ceil().max(1.0) as usize {
                    start = self.before(
                        body,
                        start.combine(&next, |_, again, done| {
                            repeat * again + (1.0 - repeat) * done
                        }),
                    );
                }
                start
            }
            Flow::Dag(tasks) => {
                let mut starts = vec![None; tasks.len()];
                for (index, successors) in Task::successors(tasks).iter().enumerate().rev() {
                    let after = side_by_side(
                        successors.iter().filter_map(|&task| starts[task].clone()).collect(),
                    );
                    starts[index] = Some(
                        self.before(&tasks[index].flow, after.unwrap_or_else(|| next.clone())),
                    );
                }
                let first = starts.into_iter().zip(tasks).filter(|(_, task)| task.after.is_empty());
                side_by_side(first.filter_map(|(start, _)| start).collect()).unwrap_or(next)
            }
        }
    }

    /// An `any` is a choice of the first branch to be taken, beside which each later one is taken or not.
    fn before_any(&mut self, branches: &[(f64, Flow)], next: &Value) -> Value {
        let mut sum = next.zeroed();
        let mut later: Option<Value> = None;
        for ((chance, branch), first) in branches.iter().zip(chances_to_be_first(branches)).rev() {
            let taken = self.before(branch, next.clone());
            let mut maybe = next.zeroed().plus(*chance, &taken).plus(1.0 - chance, next);
            let mut with_later = taken;
            if let Some(later) = &later {
                with_later = with_later.beside(later);
                maybe = maybe.beside(later);
            }
            sum = sum.plus(first, &with_later);
            later = Some(maybe);
        }
        sum
    }

    fn before_routes(&mut self, routes: &Routes, next: &Value) -> Value {
        let mut starts = vec![next.clone(); routes.states().len()];
        for stage in routes.stages().iter().rev() {
            for _ in 0..stage.rounds {
                for index in stage.states.clone().rev() {
                    let state = &routes.states()[index];
                    let mut after = next.zeroed();
                    for &(chance, to) in &state.next {
                        after = after.plus(chance, to.map_or(next, |to| &starts[to]));
                    }
                    starts[index] = self.before(&state.flow, after);
                }
            }
        }
        starts.swap_remove(0)
    }

    fn visit(&mut self, step: usize, next: &Value) -> Value {
        let (menu, margin, block, price) =
            (&self.menus[step][..], self.margin, self.block, self.price);
        let stake: Vec<f32> =
            next.0[0].iter().zip(&next.0[1]).map(|(cost, miss)| cost + price * miss).collect();
        let starts: Vec<usize> = (margin..stake.len()).step_by(LANES).chain([margin - 1]).collect();
        let batch = |&start: &usize| {
            work_out(menu, (next, &stake, price), start, if start < margin { 1 } else { block })
        };
        let mut batches: Vec<_> = starts.par_iter().with_min_len(8).map(batch).collect();
        let late = batches.pop().expect("it was added");
        let row = |row: usize| {
            let mut all = vec![late.1[row][0]; margin];
            batches.iter().for_each(|batch| all.extend(batch.1[row]));
            all
        };
        let choices = batches.iter().flat_map(|batch| batch.0.into_iter().step_by(block));
        self.choices[step] = choices.take(self.cells.div_ceil(block)).chain([late.0[0]]).collect();
        let value = Value((0..next.0.len()).map(row).collect());
        self.stakes[step] = stake;
        self.stakes[step].truncate(margin + self.cells);
        value
    }
}

/// For the places from `first` on: the best entry, the same throughout each `block`, and each row of
/// the value that follows.
#[multiversion(targets("x86_64+avx2"))]
fn work_out(
    menu: &[Entry],
    stakes: (&Value, &[f32], f32),
    first: usize,
    block: usize,
) -> ([u8; LANES], [[f32; LANES]; 3]) {
    let ((next, stake, price), mut least, mut best) =
        (stakes, [f32::INFINITY; LANES], [0u32; LANES]);
    for (index, entry) in menu.iter().enumerate().filter(|_| menu.len() > 1) {
        let totals = entry.expect(entry.own[0], stake, first, price);
        for lane in 0..LANES {
            best[lane] = if totals[lane] < least[lane] { index as u32 } else { best[lane] };
            least[lane] = if totals[lane] < least[lane] { totals[lane] } else { least[lane] };
        }
    }
    let choices: [u8; LANES] =
        std::array::from_fn(|lane| best[lane - lane % block + (block - 1) / 2] as u8);
    let mut values = [[0.0; LANES]; 3];
    for (index, entry) in
        menu.iter().enumerate().filter(|&(index, _)| choices.contains(&(index as u8)))
    {
        for (row, next) in next.0.iter().enumerate() {
            let own = entry.expect(entry.own[row], next, first, f32::from(row == 1));
            for lane in 0..LANES {
                values[row][lane] =
                    if choices[lane] == index as u8 { own[lane] } else { values[row][lane] };
            }
        }
    }
    (choices, values)
}
