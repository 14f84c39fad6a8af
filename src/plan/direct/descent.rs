//! Improves one schedule by moving one service at a time to its best offset.
//!
//! Cost and every penalty of time are sums of weights times the chance of still waiting at certain
//! instants. For one service, each such term is a shifted copy of its table, so all its offsets are
//! scored at once, in loops that vectorise.

use super::stage::{OUT, Offsets, Stage};
use crate::engine::{Stream, below};
use multiversion::multiversion;

/// What a miss costs, by its chance.
#[derive(Clone, Copy)]
pub(super) enum Penalty {
    /// This price.
    Linear(f64),
    /// `price` times (miss / `budget`) to the power k, over k, where k is 2 to the `squarings`.
    Steep { price: f64, budget: f64, squarings: u32 },
    /// Nothing within this budget, and above it more than any cost.
    Limit(f64),
}

impl Penalty {
    #[inline(always)]
    fn of(self, miss: f64) -> f64 {
        match self {
            Penalty::Linear(price) => price * miss,
            Penalty::Steep { price, budget, squarings } => {
                // Far above the budget it grows only linearly, and so never overflows.
                let ratio = miss * (1.0 / budget);
                let (near, k) = (if ratio < 2.0 { ratio } else { 2.0 }, f64::from(1 << squarings));
                let steep = (0..squarings)
                    .fold(if near > 0.01 { near } else { 0.01 }, |power, _| power * power);
                price * steep * (1.0 / k + (ratio - near))
            }
            Penalty::Limit(budget) if miss <= budget => 0.0,
            Penalty::Limit(_) => 1e200 * miss,
        }
    }
}

/// A stage on a coarser grid of offsets, each `stride` cells. Offset number `count` leaves out.
pub(super) struct Descent<'a> {
    stage: &'a Stage,
    pub stride: usize,
    pub count: usize,
    /// By service: the chance of no reply after each offset's time, the same backwards, and that of
    /// none by the cell `far`, by the offset at which it starts.
    tables: Vec<[Vec<f64>; 3]>,
    /// On a joint trace, by service: each context's reply, in offsets.
    replies: Vec<Vec<u32>>,
    far: usize,
    /// Further instants at which still waiting has a price.
    pub prices: Vec<(usize, f64)>,
    pub penalty: Penalty,
    /// Room to work in: the others' chance of still waiting, and cost and miss, by offset.
    rows: [Vec<f64>; 3],
    ends: [Vec<u32>; 2],
}

/// Offsets on a descent's grid, and what they come to.
#[derive(Clone)]
pub(super) struct Position {
    pub offsets: Vec<usize>,
    pub cost: f64,
    pub miss: f64,
}

impl<'a> Descent<'a> {
    /// Offsets go up to the cell `horizon`, in about `most` steps. A miss is no reply by the cell `far`.
    pub fn new(stage: &'a Stage, horizon: usize, most: usize, far: usize) -> Self {
        let stride = horizon.div_ceil(most).max(1);
        let count = horizon.div_ceil(stride).max(1);
        let tables = stage.services.iter().map(|service| {
            let late: Vec<f64> =
                (0..=count).map(|at| service.late[(at * stride).min(stage.last)]).collect();
            let missed = (0..=count).map(|at| {
                if at < count { service.late[far.saturating_sub(at * stride)] } else { 1.0 }
            });
            let back = late.iter().rev().copied().collect();
            [late, back, missed.collect()]
        });
        let replies = stage.services.iter().map(|service| {
            service.replies.iter().map(|reply| reply.div_ceil(stride as u32)).collect()
        });
        let (rows, ends) = ([(); 3].map(|()| vec![0.0; count + 1]), Default::default());
        let (tables, replies) = (tables.collect(), replies.collect());
        Descent {
            stage,
            stride,
            count,
            tables,
            replies,
            far,
            prices: Vec::new(),
            penalty: Penalty::Linear(0.0),
            rows,
            ends,
        }
    }

    /// `offsets`, rounded down to this grid, and still to be scored.
    pub fn place(&self, offsets: &[usize]) -> Position {
        let place = |&offset: &usize| {
            if offset == OUT { self.count } else { (offset / self.stride).min(self.count - 1) }
        };
        Position { offsets: offsets.iter().map(place).collect(), cost: f64::MAX, miss: 1.0 }
    }

    pub fn offsets(&self, position: &Position) -> Offsets {
        position
            .offsets
            .iter()
            .map(|&at| if at == self.count { OUT } else { at * self.stride })
            .collect()
    }

    pub fn merit(&self, position: &Position) -> f64 {
        position.cost + self.penalty.of(position.miss)
    }

    /// Moves service `index` to its best offset, and says whether that is another.
    pub fn shift(&mut self, position: &mut Position, index: usize) -> bool {
        if self.stage.is_joint() {
            score_joint(self, &position.offsets, index)
        } else {
            score(self, &position.offsets, index)
        }
        let ([merits, costs, misses], own) = (&mut self.rows, position.offsets[index]);
        let alone = position
            .offsets
            .iter()
            .enumerate()
            .all(|(other, &at)| other == index || at == self.count);
        let best = if alone { 0 } else { lowest(self.penalty, merits, costs, misses) };
        let at =
            if alone || merits[best] < merits[own] - 1e-9 * merits[own].abs() { best } else { own };
        (position.offsets[index], position.cost, position.miss) = (at, costs[at], misses[at]);
        at != own
    }

    /// Moves services, from number `first` on, until none gains or `sweeps` are done.
    pub fn descend(&mut self, position: &mut Position, first: usize, sweeps: usize) {
        let (services, mut still) = (position.offsets.len(), 0);
        for index in (first..).take(sweeps * services).map(|index| index % services) {
            // Starting everything sooner by the same time costs nothing.
            let earliest = position.offsets.iter().copied().min().unwrap_or(0) % self.count;
            position
                .offsets
                .iter_mut()
                .filter(|at| **at < self.count)
                .for_each(|at| *at -= earliest);
            still = if self.shift(position, index) || earliest > 0 { 1 } else { still + 1 };
            if still > services {
                break;
            }
        }
    }

    /// Leaves a local minimum: two services change places, or one is put somewhere at random. The
    /// result replaces `position` if after a descent it is better, or at most `slack` times worse.
    pub fn kick(
        &mut self,
        position: &mut Position,
        sweeps: usize,
        slack: f64,
        stream: &mut Stream,
    ) {
        let (mut next, services) = (position.clone(), position.offsets.len());
        // Early calls decide most of the cost, so they are picked most often.
        let mut order: Vec<usize> = (0..services).collect();
        order.sort_by_key(|&index| next.offsets[index]);
        let called = order.iter().filter(|&&index| next.offsets[index] < self.count).count();
        let early = below(called, stream).min(below(called, stream));
        let near = (early + 1 + below(services, stream).min(below(services, stream))) % services;
        let (one, other) = (order[early], order[near]);
        match below(4, stream) {
            0 => next.offsets[one] = below(self.count, stream),
            _ => next.offsets.swap(one, other),
        }
        self.descend(&mut next, one + 1, sweeps);
        if self.merit(&next) < self.merit(position) + slack * position.cost {
            *position = next;
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn lowest(penalty: Penalty, merits: &mut [f64], costs: &[f64], misses: &[f64]) -> usize {
    let all = merits.iter_mut().zip(costs).zip(misses);
    // With the power known in each arm, its loop is vectorised.
    match penalty {
        Penalty::Steep { price, budget, squarings: 2 } => {
            all.for_each(|((merit, cost), &miss)| {
                *merit = cost + Penalty::Steep { price, budget, squarings: 2 }.of(miss)
            });
        }
        _ => all.for_each(|((merit, cost), &miss)| *merit = cost + penalty.of(miss)),
    }
    let (mut least, (chunks, rest)) = ([f64::INFINITY; 8], merits.as_chunks::<8>());
    for chunk in chunks {
        least
            .iter_mut()
            .zip(chunk)
            .for_each(|(least, &merit)| *least = if merit < *least { merit } else { *least });
    }
    let least = least.iter().chain(rest).copied().fold(f64::INFINITY, f64::min);
    merits.iter().rposition(|&merit| merit == least).unwrap_or(0)
}

/// Fills in the cost and the miss of each offset of service `index`, for independent calls.
#[multiversion(targets("x86_64+avx2"))]
fn score(descent: &mut Descent<'_>, offsets: &[usize], index: usize) {
    let Descent { stage, count, tables, prices, rows: [others, costs, misses], .. } = descent;
    let called =
        offsets.iter().copied().enumerate().filter(|&(other, at)| other != index && at < *count);
    let (mut miss, mut silent) = (1.0, 1.0);
    others.fill(1.0);
    for (other, at) in called.clone() {
        others[at..].iter_mut().zip(&tables[other][0]).for_each(|(all, late)| *all *= late);
        (miss, silent) = (miss * tables[other][2][at], silent * stage.services[other].silent);
    }
    let ([_, back, missed], own) = (&tables[index], &stage.services[index]);
    costs.iter_mut().zip(&*others).for_each(|(cost, waiting)| *cost = own.weight * waiting);
    costs[*count] = stage.saving * silent * (1.0 - own.silent);
    let mut fixed = stage.saving * (silent * own.silent - 1.0);
    for (at, price) in
        called.map(|(other, at)| (at, stage.services[other].weight)).chain(prices.iter().copied())
    {
        let price = price * others[at];
        fixed += price;
        if price > 1e-9 * own.weight {
            costs[..at]
                .iter_mut()
                .zip(&back[*count - at..])
                .for_each(|(cost, late)| *cost += price * (late - 1.0));
        }
    }
    costs.iter_mut().for_each(|cost| *cost += fixed);
    misses.iter_mut().zip(missed).for_each(|(all, own)| *all = miss * own);
}

/// The same by counting contexts. Each row first holds the changes from one offset to the next.
#[multiversion(targets("x86_64+avx2"))]
fn score_joint(descent: &mut Descent<'_>, offsets: &[usize], index: usize) {
    let Descent {
        stage,
        stride,
        count,
        replies,
        far,
        prices,
        rows: [_, costs, misses],
        ends: [ends, exact],
        ..
    } = descent;
    let (count, own) = (*count, &stage.services[index]);
    let called =
        offsets.iter().copied().enumerate().filter(|&(other, at)| other != index && at < count);
    for row in [&mut *ends, &mut *exact] {
        row.clear();
        row.resize(own.replies.len(), Stage::NEVER);
    }
    for (other, at) in called.clone() {
        ends.iter_mut()
            .zip(&replies[other])
            .for_each(|(end, reply)| *end = (*end).min(reply + at as u32));
        exact
            .iter_mut()
            .zip(&stage.services[other].replies)
            .for_each(|(end, reply)| *end = (*end).min(reply + (at * *stride) as u32));
    }
    let mut instants: Vec<_> = called
        .map(|(other, at)| (at, stage.services[other].weight))
        .chain(prices.iter().copied())
        .collect();
    instants.sort_by_key(|instant| instant.0);
    // Waiting at the start is the same in every context.
    let (first, later) = instants.split_at(instants.partition_point(|instant| instant.0 == 0));
    let contexts = own.replies.len() as f64;
    costs.fill(0.0);
    misses.fill(0.0);
    costs[0] =
        contexts * (own.weight - stage.saving + first.iter().map(|instant| instant.1).sum::<f64>());
    for (((&end, &exact), &reply), &cell) in
        ends.iter().zip(&*exact).zip(&replies[index]).zip(&own.replies)
    {
        costs[(end as usize).min(count)] -= own.weight;
        for &(at, price) in later.iter().take_while(|instant| instant.0 < end as usize) {
            costs[(at + 1).saturating_sub(reply as usize)] += price;
        }
        if exact as usize > *far {
            misses[(*far + 1).saturating_sub(cell as usize).div_ceil(*stride).min(count)] += 1.0;
            costs[if cell == Stage::NEVER { 0 } else { count }] +=
                if exact == Stage::NEVER { stage.saving } else { 0.0 };
        }
    }
    for row in [costs, misses] {
        let mut sum = 0.0;
        for entry in row {
            sum += *entry;
            *entry = sum / contexts;
        }
    }
}
