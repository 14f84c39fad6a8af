//! Planning one window of activities after another, during the run (Bach et al., section V).

use super::curve::Curve;
use super::proactive;
use crate::analysis::Timeline;
use crate::engine::{Key, Time};
use crate::policy::{Chooser, Schedule, Situation};
use std::sync::{Arc, OnceLock};

/// A window's budget is rounded down to a ladder with this ratio, so that plans can be reused.
const RATIO: f64 = 1.02;
/// The ladder reaches this far below the window's nominal time.
const LEAST: f64 = 0.05;
/// The annealing moves for each activity of a window.
const MOVES: usize = 200;

/// How much time a window has.
#[derive(Clone, Copy)]
pub(super) enum Allowance {
    /// Until this long after the instance's start.
    Until(Time),
    /// In a loop, where nobody knows how many rounds are to come: this share of the time left.
    Share(f64),
}

/// Steps in a row that are planned together when an instance reaches the first.
pub(super) struct Window {
    /// The instants at which services change, and each step's curve before and after each.
    changes: Vec<Time>,
    curves: Vec<Vec<Arc<Curve>>>,
    allowance: Allowance,
    deadline: Time,
    budgets: Vec<Time>,
    /// The rung of each step, by era and budget.
    plans: Vec<OnceLock<Box<[usize]>>>,
    /// The instance's word that remembers its plan.
    word: usize,
    key: Key,
}

impl Window {
    /// `curves` has the steps' curves for each era, and `nominal` is the sum of their times.
    pub fn new(
        (changes, curves): (Vec<Time>, Vec<Vec<Arc<Curve>>>),
        nominal: Time,
        allowance: Allowance,
        deadline: Time,
        word: usize,
        key: Key,
    ) -> Window {
        let rung = |power: i32| nominal.max(Time(1)).scaled(RATIO.powi(power));
        let most = if let Allowance::Until(end) = allowance { end } else { deadline };
        let ladder = ((LEAST.ln() / RATIO.ln()) as i32..)
            .map(rung)
            .take_while(|&budget| budget <= most && budget < Time::LIMIT);
        let budgets: Vec<Time> = [Time::ZERO].into_iter().chain(ladder).collect();
        let plans = (0..curves.len() * budgets.len()).map(|_| OnceLock::new()).collect();
        Window { changes, curves, allowance, deadline, budgets, plans, word, key }
    }

    fn plan_for(&self, now: Time, elapsed: Time) -> usize {
        let budget = match self.allowance {
            Allowance::Until(end) => end - elapsed,
            Allowance::Share(share) => (self.deadline - elapsed).scaled(share),
        };
        let era = self.changes.partition_point(|&change| change <= now);
        era * self.budgets.len() + self.budgets.partition_point(|&rung| rung <= budget) - 1
    }

    fn schedule(&self, plan: usize, position: usize) -> &Schedule {
        let (curves, budget) =
            (&self.curves[plan / self.budgets.len()], self.budgets[plan % self.budgets.len()]);
        let rungs = self.plans[plan].get_or_init(|| {
            let (timeline, stream) =
                (Timeline::chain(0..curves.len()), &mut self.key.with(budget.0).stream());
            let even = proactive::place(&timeline.share(|_| 1.0), budget);
            let times = proactive::anneal(
                &timeline,
                even,
                |step| (&curves[step], 1.0),
                MOVES * curves.len(),
                stream,
            );
            curves
                .iter()
                .zip(times.windows(2))
                .map(|(curve, ends)| curve.within(ends[1] - ends[0]))
                .collect()
        });
        &curves[position].rung(rungs[position]).schedule
    }
}

/// One step of a window.
pub(super) struct WindowStep {
    pub window: Arc<Window>,
    pub position: usize,
}

impl Chooser for WindowStep {
    fn choose(&self, situation: Situation<'_>) -> &Schedule {
        let plan = &mut situation.memory[self.window.word];
        if self.position == 0 {
            *plan = self.window.plan_for(situation.now, situation.elapsed) as u64;
        }
        self.window.schedule(*plan as usize, self.position)
    }
}
