//! What an activity costs by the time that it is given.

use super::problem::{Problem, Tables};
use super::{anneal, brute};
use crate::analysis::Candidates;
use crate::engine::{Key, Time};
use crate::model::{Losers, Method};
use crate::plan::Stop;
use crate::policy::Schedule;
use std::sync::OnceLock;

/// The cells in a deadline, at least: for one search, and for each of the many along a curve.
const FINE: u64 = 1_000;
const COARSE: u64 = 250;

/// From the tightest time that is feasible, a curve's rungs rise by these factors, so many times each.
const RISING: [(f64, usize); 3] = [(1.02, 35), (1.04, 18), (1.08, 90)];
const FALLING: [(f64, usize); 2] = [(0.98, 20), (0.9, 30)];

/// How an activity is scheduled for a given time.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Recipe {
    Given(Schedule),
    /// The fewest services, at once.
    Fewest,
    Search(Method),
}

/// An activity, and what is asked of it.
pub(crate) struct Task {
    pub all: Candidates,
    /// Those that may be called.
    pub shortlist: Vec<usize>,
    pub recipe: Recipe,
    /// The chance of no reply in time that is allowed.
    pub budget: f64,
    pub losers: Losers,
    pub key: Key,
}

impl Task {
    fn at_once(&self) -> Schedule {
        match &self.recipe {
            Recipe::Given(schedule) => schedule.clone(),
            _ => Schedule::parallel(self.shortlist.iter().copied()),
        }
    }

    fn tables(&self, tick: Time, longest: Time) -> Tables {
        Tables::new(&self.all, &self.shortlist, self.losers != Losers::Abort, tick, longest)
    }

    /// The schedule for `time`. If none keeps to the budget, it calls every service at once.
    pub fn schedule(&self, time: Time) -> (Schedule, Option<Stop>) {
        match self.recipe {
            Recipe::Given(_) => (self.at_once(), None),
            Recipe::Fewest => (self.fewest(time), None),
            Recipe::Search(method) => {
                let tick = Tables::tick(&self.all, &self.shortlist, Time(time.0 / FINE));
                self.search(method, Problem::new(&self.tables(tick, time), time, self.budget), None)
                    .unwrap_or((self.fewest(time), None))
            }
        }
    }

    fn fewest(&self, time: Time) -> Schedule {
        let mut ranked: Vec<(f64, usize)> =
            self.shortlist.iter().map(|&index| (self.all.0[index].law.late(time), index)).collect();
        ranked.sort_by(|a, b| {
            a.0.total_cmp(&b.0).then(self.all.0[a.1].cost.total_cmp(&self.all.0[b.1].cost))
        });
        let mut miss = 1.0;
        let needed = ranked.iter().enumerate().take_while(|&(rank, &(late, _))| {
            let more = rank == 0 || miss > self.budget * (1.0 + 1e-12);
            miss *= late;
            more
        });
        Schedule::parallel(needed.map(|(_, &(_, index))| index))
    }

    fn search(
        &self,
        method: Method,
        problem: Problem,
        near: Option<&Schedule>,
    ) -> Option<(Schedule, Option<Stop>)> {
        if problem.deadline == 0 || !problem.is_feasible(&vec![0; problem.services()]) {
            return None;
        }
        let stream =
            &mut self.key.with(u64::from(problem.deadline) * problem.tables.tick.0).stream();
        let start =
            near.map(|near| problem.offsets(near)).filter(|start| problem.is_feasible(start));
        let (offsets, stop) = match (method, start) {
            (Method::Anneal(settings), Some(start)) => {
                (anneal::reheat(problem, settings, start, stream), None)
            }
            (Method::Anneal(settings), None) => (anneal::anneal(problem, settings, stream), None),
            (Method::Direct, _) => unreachable!("it plans whole workflows"),
            (Method::BruteForce, _) => {
                Some(brute::search(problem)).map(|(offsets, stop)| (offsets, Some(stop)))?
            }
        };
        Some((problem.schedule(&offsets), stop))
    }
}

/// An activity's schedule for one time.
pub(crate) struct Rung {
    pub schedule: Schedule,
    pub stop: Option<Stop>,
    /// By how much its chance of no reply in that time exceeds the budget.
    pub shortfall: f64,
    pub cost: f64,
}

/// An activity's schedules for a ladder of times, each made when it is first wanted. A search starts
/// from the schedule of the rung below, so the cost never rises with the time, and no rung depends
/// on which others are wanted.
pub(crate) struct Curve {
    pub task: Task,
    /// Each rung's time, and the tables that it uses.
    times: Vec<Time>,
    uses: Vec<usize>,
    rungs: Vec<OnceLock<Rung>>,
    /// Each tick with the longest time that uses it.
    tables: Vec<(Time, Time, OnceLock<Tables>)>,
}

impl Curve {
    pub fn new(task: Task) -> Curve {
        // An activity that is never feasible has its ladder where more time stops helping much.
        let at_once = task.at_once();
        let floor = task.all.waiting(&at_once, Time::NEVER);
        let wanted = if floor <= task.budget { task.budget } else { 1.05 * floor }.max(1e-15)
            * (1.0 + 1e-12);
        let (mut short, mut tightest) = (0, Time::LIMIT.0 >> 16);
        while tightest - short > 1 {
            let middle = short.midpoint(tightest);
            *if task.all.waiting(&at_once, Time(middle)) <= wanted {
                &mut tightest
            } else {
                &mut short
            } = middle;
        }
        let ladder = |steps: &[(f64, usize)]| -> Vec<u64> {
            let factors =
                steps.iter().flat_map(|&(factor, count)| std::iter::repeat_n(factor, count));
            let times = factors.scan(tightest as f64, |time, factor| {
                *time *= factor;
                Some(*time as u64)
            });
            times.collect()
        };
        let lattice = Tables::tick(&task.all, &task.shortlist, Time::ZERO);
        let tick = |time: u64| {
            crate::analysis::round_tick(Time(time / COARSE)).0.div_ceil(lattice.0) * lattice.0
        };
        let all = ladder(&FALLING).into_iter().chain([0, tightest]).chain(ladder(&RISING));
        let mut rungs: Vec<(u64, u64)> =
            all.map(|time| (time.next_multiple_of(tick(time)), tick(time))).collect();
        rungs.sort_unstable();
        rungs.dedup_by_key(|rung| rung.0);
        let (mut tables, mut uses) = (Vec::new(), Vec::new());
        for group in rungs.chunk_by(|a, b| a.1 == b.1) {
            uses.extend(std::iter::repeat_n(tables.len(), group.len()));
            tables.push((Time(group[0].1), Time(group[group.len() - 1].0), OnceLock::new()));
        }
        let times: Vec<Time> = rungs.iter().map(|rung| Time(rung.0)).collect();
        Curve { task, rungs: times.iter().map(|_| OnceLock::new()).collect(), times, uses, tables }
    }

    /// The highest rung that is within `time`.
    #[inline]
    pub fn within(&self, time: Time) -> usize {
        self.times.partition_point(|&rung| rung <= time) - 1
    }

    #[inline]
    pub fn rung(&self, index: usize) -> &Rung {
        self.rungs[index].get_or_init(|| self.make(index))
    }

    fn make(&self, index: usize) -> Rung {
        let (task, time) = (&self.task, self.times[index]);
        let mut shortfall = task.all.waiting(&task.at_once(), time) - task.budget;
        if shortfall <= task.budget * 1e-12 {
            shortfall = 0.0;
        }
        let (schedule, stop) = match task.recipe {
            Recipe::Search(method) if shortfall == 0.0 && index > 0 => {
                let (tick, longest, tables) = &self.tables[self.uses[index]];
                let problem = Problem::new(
                    tables.get_or_init(|| task.tables(*tick, *longest)),
                    time,
                    task.budget,
                );
                let below =
                    matches!(method, Method::Anneal(_)).then(|| &self.rung(index - 1).schedule);
                task.search(method, problem, below).unwrap_or((task.fewest(time), None))
            }
            Recipe::Given(ref schedule) => (schedule.clone(), None),
            _ => (task.fewest(time), None),
        };
        Rung { cost: task.all.rough_cost(&schedule, task.losers), schedule, stop, shortfall }
    }
}
