//! Brute force: all schedules on a grid of offsets that is refined until that gains next to nothing
//! (Bach et al., section VI-A).
//!
//! Schedules are not visited one by one. A box gives each service a range of offsets, and is halved
//! or thrown away by a lower bound on its cost.

use super::problem::{Called, Problem};
use std::fmt;

/// Refining stops when it has twice in a row gained less than this share.
const GAIN: f64 = 1e-3;
/// A box is thrown away unless it could beat the best so far by this share.
const TOLERANCE: f64 = 2e-4;
/// The boxes that may be looked at on one grid.
const BOXES: u32 = 60_000;
/// Once a grid is too fine to search whole, offsets may move this many cells from the best ones.
const REACH: u32 = 3;

/// How far brute force got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    /// The offsets on the finest grid that was searched whole; 0 if none was.
    pub searched: u32,
    /// Whether finer grids were too large, and were searched only around the best schedule.
    pub local: bool,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rest = if self.local {
            "finer ones only near the best"
        } else {
            "where refining no longer gained"
        };
        write!(f, "searched a grid of {} offsets whole, {rest}", self.searched)
    }
}

/// Each service's lowest and highest cell. The last cell leaves it out.
type Ranges = Vec<(u32, u32)>;

struct Search<'a> {
    problem: Problem<'a>,
    /// The ticks in a cell, and the last cell.
    stride: u32,
    last: u32,
    /// For each service and cell, minus the log of the chance of no reply by the deadline.
    gains: Vec<Vec<f64>>,
    boxes: u32,
    best: (f64, Vec<u32>),
    /// For each service and cell, a lower bound on what starting there costs.
    costs: Vec<Vec<f64>>,
    called: Called,
}

/// All services at 0 must be feasible.
pub(crate) fn search(problem: Problem) -> (Vec<u32>, Stop) {
    let (services, mut called) = (problem.services(), Vec::new());
    let mut best = (problem.cost(&vec![0; services], &mut called), vec![0; services]);
    let (mut stop, mut idle) = (Stop { searched: 0, local: false }, 0);
    for stride in (0..=(problem.deadline / 4).max(1).ilog2()).rev().map(|power| 1 << power) {
        let (last, before) = (problem.deadline.div_ceil(stride), best.0);
        let gain = |service: usize, cell: u32| {
            -problem.late(service, problem.deadline.saturating_sub(cell * stride)).max(1e-30).ln()
        };
        let gains = (0..services)
            .map(|service| (0..=last).map(|cell| gain(service, cell)).collect())
            .collect();
        let costs = vec![vec![0.0; last as usize + 1]; services];
        let mut search =
            Search { problem, stride, last, gains, boxes: BOXES, best, costs, called: Vec::new() };
        if !stop.local {
            // Some service is the first to start, at 0.
            for first in 0..services {
                search.explore(
                    (0..services)
                        .map(|service| {
                            (u32::from(service < first), if service == first { 0 } else { last })
                        })
                        .collect(),
                    0.0,
                );
            }
            stop = if search.boxes > 0 {
                Stop { searched: last, local: false }
            } else {
                Stop { local: true, ..stop }
            };
        }
        let mut around = f64::MAX;
        while stop.local
            && search.best.0 < std::mem::replace(&mut around, search.best.0) * (1.0 - TOLERANCE)
        {
            let cells = search.best.1.iter().map(|offset| offset.div_ceil(stride));
            search.boxes = BOXES / 10;
            search.explore(
                cells.map(|cell| (cell.saturating_sub(REACH), (cell + REACH).min(last))).collect(),
                0.0,
            );
        }
        best = search.best;
        idle = if best.0 > before * (1.0 - GAIN) { idle + 1 } else { 0 };
        if idle >= 2 && last >= 64 {
            break;
        }
    }
    (best.1, stop)
}

impl Search<'_> {
    fn late(&self, service: usize, cells: u32) -> f64 {
        self.problem.late(service, (cells * self.stride).min(self.problem.deadline)).max(1e-30)
    }

    fn try_cells(&mut self, cells: impl Iterator<Item = u32>) {
        let offsets: Vec<u32> =
            cells.map(|cell| (cell * self.stride).min(self.problem.deadline)).collect();
        if offsets.iter().any(|&offset| offset < self.problem.deadline)
            && self.problem.is_feasible(&offsets)
        {
            let cost = self.problem.cost(&offsets, &mut self.called);
            if cost < self.best.0 {
                self.best = (cost, offsets);
            }
        }
    }

    /// With `price` for each unit of gain, every service picks its own best cell. Returns the cells,
    /// and their total cost and gain.
    fn relax(&self, ranges: &Ranges, price: f64, cells: &mut [u32]) -> (f64, f64) {
        let (mut cost, mut gain) = (0.0, 0.0);
        for (service, &(low, high)) in ranges.iter().enumerate() {
            let (costs, gains) = (&self.costs[service], &self.gains[service]);
            let values = (low as usize..=high as usize)
                .map(|cell| (costs[cell] - price * gains[cell], cell));
            let (_, cell) =
                values.fold((f64::MAX, 0), |best, next| if next.0 < best.0 { next } else { best });
            (cells[service], cost, gain) = (cell as u32, cost + costs[cell], gain + gains[cell]);
        }
        (cost, gain)
    }

    /// A service is cheapest to start if all the others started as early as the box allows. That
    /// makes the cost a sum over services, and the constraint is priced in as by Lagrange.
    fn explore(&mut self, mut ranges: Ranges, mut price: f64) {
        let needed = -self.problem.budget.max(1e-30).ln() - 1e-9;
        let most: f64 =
            ranges.iter().zip(&self.gains).map(|(range, gains)| gains[range.0 as usize]).sum();
        if self.boxes == 0 || most < needed {
            return;
        }
        self.boxes -= 1;
        for ((low, high), gains) in ranges.iter_mut().zip(&self.gains) {
            while most - gains[*low as usize] + gains[*high as usize] < needed {
                *high -= 1;
            }
        }
        for (service, &(low, high)) in ranges.iter().enumerate() {
            for cell in low..=high {
                let others = ranges
                    .iter()
                    .enumerate()
                    .filter(|&(other, range)| other != service && range.0 < cell);
                let waiting: f64 =
                    others.map(|(other, range)| self.late(other, cell - range.0)).product();
                self.costs[service][cell as usize] = if cell == self.last {
                    0.0
                } else {
                    self.problem.tables.weights[service] * waiting
                };
            }
        }

        // The best price is where the lines of a feasible and an infeasible choice cross.
        let target = self.best.0 * (1.0 - TOLERANCE) + self.problem.greatest_saving();
        let (mut cells, mut chosen): (Vec<u32>, Vec<u32>) =
            (vec![0; ranges.len()], ranges.iter().map(|range| range.0).collect());
        let mut enough = (
            chosen.iter().zip(&self.costs).map(|(&cell, costs)| costs[cell as usize]).sum::<f64>(),
            most,
        );
        let mut short = self.relax(&ranges, 0.0, &mut cells);
        let mut bound = (short.0, 0.0);
        if short.1 >= needed {
            chosen.copy_from_slice(&cells);
        }
        for _ in 0..if short.1 < needed { 6 } else { 0 } {
            let (cost, gain) = self.relax(&ranges, price, &mut cells);
            let value = cost + price * (needed - gain);
            if value >= target {
                return;
            } else if value > bound.0 {
                bound = (value, price);
            }
            if gain >= needed {
                enough = (cost, gain);
                chosen.copy_from_slice(&cells);
            } else {
                short = (cost, gain);
            }
            let crossing = ((enough.0 - short.0) / (enough.1 - short.1)).max(0.0);
            if std::mem::replace(&mut price, crossing) == crossing {
                break;
            }
        }
        if bound.0 >= target {
            return;
        }
        self.try_cells(chosen.iter().copied());

        let before = ranges.clone();
        for (service, (low, high)) in ranges.iter_mut().enumerate() {
            let value = |cell: u32| {
                self.costs[service][cell as usize] - bound.1 * self.gains[service][cell as usize]
            };
            let allowed = (*low..=*high).map(value).fold(f64::MAX, f64::min) + target - bound.0;
            (*low, *high) = (
                (*low..=*high).find(|&c| value(c) <= allowed).unwrap_or(*low),
                (*low..=*high).rfind(|&c| value(c) <= allowed).unwrap_or(*high),
            );
        }
        // The service is halved whose range hides most of the cost of the others, and of itself.
        let doubt = |service: usize| {
            let (low, high) = ranges[service];
            let hidden = |(other, &cell): (usize, &u32)| {
                let [soon, late] = [before[service].0, chosen[service].max(low.midpoint(high + 1))]
                    .map(|from| self.late(service, cell.saturating_sub(from)));
                if other == service {
                    0.0
                } else {
                    self.costs[other][cell as usize] * (late / soon).ln()
                }
            };
            let own =
                (self.costs[service][low as usize] - self.costs[service][high as usize]).abs();
            chosen.iter().enumerate().map(hidden).sum::<f64>() + 0.3 * own
        };
        let open = (0..ranges.len()).filter(|&service| ranges[service].0 < ranges[service].1);
        let Some((service, _)) =
            open.map(|service| (service, doubt(service))).max_by(|a, b| a.1.total_cmp(&b.1))
        else {
            return self.try_cells(ranges.iter().map(|range| range.0));
        };
        let (low, high) = ranges[service];
        let middle = low.midpoint(high);
        let mut halves = [(low, middle), (middle + 1, high)];
        if self.best.1[service].div_ceil(self.stride) > middle {
            halves.reverse();
        }
        for half in halves {
            ranges[service] = half;
            self.explore(ranges.clone(), bound.1);
        }
    }
}
