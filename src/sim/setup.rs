//! What a study decides for a run after its pilots: what is measured, and how the run begins.

use crate::engine::Time;
use crate::model::{Model, Period};
use crate::policy::{Job, Policy};

/// The calls at a pool that get their turn together. A pool has one line, unless it keeps classes apart
/// for good, as priorities do: one class can then starve while another does well.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Line {
    /// The pool.
    pub pool: usize,
    /// A higher rank gives way to a lower one.
    pub rank: u64,
}

/// One of the services that a step of a workflow lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The workflow.
    pub workflow: usize,
    /// Its step.
    pub step: usize,
    /// The service's position in the list of the step's activity.
    pub candidate: usize,
}

impl Place {
    /// The index of its activity in the model.
    pub fn activity(self, model: &Model) -> usize {
        model.workflows[self.workflow].steps()[self.step]
    }

    /// The index of its service in the model.
    pub fn service(self, model: &Model) -> usize {
        model.activities[self.activity(model)].services[self.candidate]
    }

    /// The places that `policy` can call in `workflow`, each once.
    pub fn all<'a>(
        model: &'a Model,
        policy: &'a Policy,
        workflow: usize,
    ) -> impl Iterator<Item = Place> + 'a {
        (0..model.workflows[workflow].steps().len()).flat_map(move |step| {
            let mut candidates = policy.candidates(model, workflow, step);
            candidates.sort_unstable();
            candidates.dedup();
            candidates.into_iter().map(move |candidate| Place { workflow, step, candidate })
        })
    }

    /// The line in which its calls wait. Lone instances have a system to themselves, and so no line.
    pub fn line(self, model: &Model, policy: &Policy) -> Option<Line> {
        let workflow = &model.workflows[self.workflow];
        let service = &model.services[self.service(model)];
        let pool = service.pool.filter(|_| !workflow.arrivals.is_alone())?;
        let Some(ranking) = &policy.pools[pool].ranking else {
            return Some(Line { pool, rank: 0 });
        };
        let allowed = workflow.deadline.unwrap_or(Time::NEVER);
        let estimate = service.estimate_or_mean();
        let rank_at = |arrival: Time| {
            ranking.rank(&Job {
                class: 0,
                arrival,
                due: arrival + allowed,
                allowed,
                overhead: workflow.answer_time,
                estimate: estimate.scaled(model.activities[self.activity(model)].scale),
                priority: workflow.priority,
                used: Time::ZERO,
            })
        };
        // Calls whose rank follows the clock all get their turn in the end.
        let rank = rank_at(Time::ZERO);
        Some(Line { pool, rank: if rank == rank_at(Time(1 << 60)) { rank } else { 0 } })
    }
}

/// Counts the calls in each line, bin by bin from the start of the run.
#[derive(Clone, Copy, Debug)]
pub struct Census {
    /// The length of a bin.
    pub bin: Time,
    /// How many bins there are.
    pub bins: u32,
}

/// The default is the run that [`crate::sim::Options`] alone describe.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// By workflow, in place of [`crate::sim::Options::warmup`] and [`crate::sim::Options::sustain_load`].
    pub periods: Vec<Period>,
    /// The lines whose backlog grows without bound, in rising order. An instance that needs a reply
    /// from one is judged as late, as it would be in the long run.
    pub unstable: Vec<Line>,
    /// Calls that are at their pools when the run begins. Nobody waits for their replies.
    pub ballast: Vec<(Place, u32)>,
    /// Whether closed-loop clients think before their first instance, as they do where there is a warm-up.
    /// All starting at once is a burst, which the long run does not have.
    pub clients_think_first: bool,
    /// If set, [`crate::sim::Tally::backlog`] is filled.
    pub census: Option<Census>,
}
