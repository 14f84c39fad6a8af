//! Planning one window of activities after another, during the run (Bach et al., section V).

use super::curve::Curve;
use super::proactive;
use crate::analysis::Timeline;
use crate::engine::Time;
use crate::policy::{Chooser, Schedule, Situation};
use std::sync::{Arc, LazyLock, OnceLock};

/// A window's budget is rounded down to this ladder, which rises by 2%, so that plans can be reused.
static BUDGETS: LazyLock<Vec<Time>> = LazyLock::new(|| {
    let ladder = std::iter::successors(Some(Time(1_000)), |budget| Some(budget.scaled(1.02)));
    [Time::ZERO].into_iter().chain(ladder.take_while(|&budget| budget < Time(1 << 50))).collect()
});
/// The annealing moves for each activity of a window.
const MOVES: usize = 200;

/// Steps in a row, and how they share each budget. A plan is made when it is first wanted.
pub(crate) struct Row {
    curves: Vec<Arc<Curve>>,
    /// The rung of each step, by budget.
    plans: Vec<OnceLock<Box<[usize]>>>,
}

impl Row {
    pub fn new(curves: Vec<Arc<Curve>>) -> Row {
        Row { curves, plans: BUDGETS.iter().map(|_| OnceLock::new()).collect() }
    }

    fn schedule(&self, budget: usize, position: usize) -> &Schedule {
        let curves = &self.curves;
        let rungs = self.plans[budget].get_or_init(|| {
            let (timeline, stream) = (
                Timeline::chain(0..curves.len()),
                &mut curves[0].task.key.with(budget as u64).stream(),
            );
            let even = proactive::place(&timeline.share(|_| 1.0), BUDGETS[budget]);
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

/// How much time a window has.
#[derive(Clone, Copy)]
pub(crate) enum Allowance {
    /// Until this long after the instance's start.
    Until(Time),
    /// In a loop, where nobody knows how many rounds are to come: this share of the time left.
    Share(f64),
}

/// Steps in a row that are planned together when an instance reaches the first.
pub(crate) struct Window {
    /// The instants at which services change, and the steps before and after each.
    pub changes: Vec<Time>,
    pub eras: Vec<Arc<Row>>,
    pub allowance: Allowance,
    pub deadline: Time,
    /// The instance's word that remembers its era and its budget.
    pub word: usize,
}

/// One step of a window.
pub(crate) struct WindowStep {
    pub window: Arc<Window>,
    pub position: usize,
}

impl Chooser for WindowStep {
    fn choose(&self, Situation { now, elapsed, memory, .. }: Situation<'_>) -> &Schedule {
        let Window { changes, eras, allowance, deadline, word } = &*self.window;
        if self.position == 0 {
            let budget = match *allowance {
                Allowance::Until(end) => end - elapsed,
                Allowance::Share(share) => (*deadline - elapsed).scaled(share),
            };
            let era = changes.partition_point(|&change| change <= now);
            memory[*word] =
                (era as u64) << 32 | (BUDGETS.partition_point(|&rung| rung <= budget) - 1) as u64;
        }
        eras[(memory[*word] >> 32) as usize].schedule(memory[*word] as u32 as usize, self.position)
    }
}
