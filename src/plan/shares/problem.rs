//! One activity's scheduling problem, on a grid of offsets.

use crate::analysis::{Candidates, round_tick};
use crate::engine::Time;
use crate::policy::Schedule;

/// The chances of some services at multiples of a tick. Offsets and deadlines on that grid need no
/// others, so the search is exact.
pub(crate) struct Tables {
    pub tick: Time,
    /// Each service's place in the activity's list.
    candidates: Vec<usize>,
    /// For each service in turn, `cells` chances of no reply yet. At 0 it is 1, since calls that
    /// start together do not stop each other.
    late: Vec<f64>,
    cells: usize,
    /// What each service costs if it is started and loses.
    pub weights: Vec<f64>,
    prices: Vec<f64>,
    /// The chance that each never replies.
    silent: Vec<f64>,
    one_price: bool,
}

impl Tables {
    /// A round tick of at most `most`, raised to a multiple of any on which every reply falls anyway.
    pub fn tick(all: &Candidates, candidates: &[usize], most: Time) -> Time {
        let lattice =
            candidates.iter().fold(Time::ZERO, |step, &index| all.0[index].law.lattice(step));
        let lattice = lattice.max(Time(1));
        lattice * round_tick(most).0.div_ceil(lattice.0)
    }

    /// Tables that reach to `longest`. Without `compensates`, losers cost nothing more.
    pub fn new(
        all: &Candidates,
        candidates: &[usize],
        compensates: bool,
        tick: Time,
        longest: Time,
    ) -> Tables {
        let (cells, chosen) =
            ((longest.0 / tick.0) as usize + 1, || candidates.iter().map(|&index| &all.0[index]));
        let late = chosen()
            .flat_map(|c| [1.0].into_iter().chain(c.law.table(tick, cells).into_iter().skip(1)));
        let prices: Vec<f64> =
            chosen().map(|c| if compensates { c.compensation } else { 0.0 }).collect();
        let silent: Vec<f64> = chosen().map(|c| c.law.late(Time::NEVER)).collect();
        Tables {
            tick,
            candidates: candidates.into(),
            late: late.collect(),
            cells,
            weights: chosen()
                .zip(&prices)
                .zip(&silent)
                .map(|((c, price), silent)| c.cost + price * (1.0 - silent))
                .collect(),
            one_price: prices.iter().all(|&price| price == prices[0]),
            prices,
            silent,
        }
    }
}

/// The cheapest offsets, in ticks, that leave at most `budget` for no reply by `deadline`. An offset
/// of `deadline` leaves its service out.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub tables: &'a Tables,
    pub deadline: u32,
    pub budget: f64,
}

/// The services that are called, each with its offset.
pub(crate) type Called = Vec<(usize, u32)>;

impl<'a> Problem<'a> {
    pub fn new(tables: &'a Tables, deadline: Time, budget: f64) -> Self {
        Problem { tables, deadline: (deadline.0 / tables.tick.0) as u32, budget }
    }

    pub fn services(&self) -> usize {
        self.tables.weights.len()
    }

    #[inline(always)]
    pub fn late(&self, service: usize, ticks: u32) -> f64 {
        self.tables.late[service * self.tables.cells + ticks as usize]
    }

    #[inline(always)]
    pub fn is_feasible(&self, offsets: &[u32]) -> bool {
        let misses = offsets
            .iter()
            .enumerate()
            .map(|(service, offset)| self.late(service, self.deadline - offset));
        misses.product::<f64>() <= self.budget * (1.0 + 1e-12)
    }

    /// The most that can be saved by the winner's needing no compensation.
    pub fn greatest_saving(&self) -> f64 {
        self.tables.prices.iter().copied().fold(0.0, f64::max)
            * (1.0 - self.tables.silent.iter().product::<f64>())
    }

    /// The expected cost. `called` is room to work in.
    #[inline(always)]
    pub fn cost(&self, offsets: &[u32], called: &mut Called) -> f64 {
        let Tables { late, cells, weights, prices, silent, one_price, .. } = self.tables;
        called.resize(offsets.len(), (0, 0));
        let mut count = 0;
        for (service, &offset) in offsets.iter().enumerate() {
            called[count] = (service, offset);
            count += usize::from(offset < self.deadline);
        }
        called.truncate(count);
        let (mut cost, mut none) = (0.0, 1.0);
        // Two services at a time, so that one's chain of products fills the waits of the other's.
        for pair in called.chunks(2) {
            let ((first, early), (second, later)) = (pair[0], pair[pair.len() - 1]);
            let mut starts = (weights[first], if pair.len() == 2 { weights[second] } else { 0.0 });
            for &(other, from) in &*called {
                let late = |offset: u32| late[other * cells + offset.saturating_sub(from) as usize];
                starts = (starts.0 * late(early), starts.1 * late(later));
            }
            cost += starts.0 + starts.1;
            none *= pair.iter().map(|&(service, _)| silent[service]).product::<f64>();
        }
        cost - if *one_price { prices[0] * (1.0 - none) } else { self.winners_price(called) }
    }

    /// Where prices differ, the search shares the wins between one offset and the next in proportion
    /// to the chances of a reply. The plan's reported cost does not rest on this.
    #[inline(never)]
    fn winners_price(&self, called: &mut Called) -> f64 {
        called.sort_unstable_by_key(|&(service, offset)| (offset, service));
        let late = |&(service, from): &(usize, u32), time: Option<u32>| {
            time.map_or(self.tables.silent[service], |time| {
                self.late(service, time.saturating_sub(from))
            })
        };
        let times =
            || called.iter().map(|&(_, offset)| Some(offset)).chain([Some(self.deadline), None]);
        let stretch = |(from, to): (Option<u32>, Option<u32>)| {
            let (mut before, mut after, mut rates, mut priced) = (1.0, 1.0, f64::MIN_POSITIVE, 0.0);
            for call in &*called {
                let (early, late) = (late(call, from), late(call, to));
                let rate = (early - late) / (early + late + f64::MIN_POSITIVE);
                (before, after, rates, priced) = (
                    before * early,
                    after * late,
                    rates + rate,
                    priced + rate * self.tables.prices[call.0],
                );
            }
            (before - after) * priced / rates
        };
        times().zip(times().skip(1)).map(stretch).sum()
    }

    pub fn schedule(&self, offsets: &[u32]) -> Schedule {
        let called = self
            .tables
            .candidates
            .iter()
            .zip(offsets)
            .filter(|&(_, &offset)| offset < self.deadline);
        Schedule::of(
            called.map(|(&candidate, &offset)| (candidate, self.tables.tick * offset.into())),
        )
    }

    /// The offsets of `schedule`, rounded down.
    pub fn offsets(&self, schedule: &Schedule) -> Vec<u32> {
        let offset = |candidate: &usize| {
            let attempt =
                schedule.attempts().iter().find(|attempt| attempt.candidate == *candidate);
            attempt.map_or(self.deadline, |attempt| {
                (attempt.offset.0 / self.tables.tick.0).min(self.deadline.into()) as u32
            })
        };
        self.tables.candidates.iter().map(offset).collect()
    }
}
