//! The times that a group's model and policy state themselves, which need no run to be known.

use super::pilot::Pilot;
use crate::analysis::{Fold, Work, mean_time};
use crate::engine::Time;
use crate::model::{Arrivals, Losers, Model, Removal, Workflow};
use crate::policy::Policy;
use crate::policy::needs::{self, Need};
use crate::sim::Place;

/// A sandbox that is kept for longer than a year is kept for good.
const FOR_GOOD: f64 = 3.2e7;

impl Pilot {
    /// The mean time that the slowest workflow takes, waiting aside, in seconds.
    pub fn flow_time(&self) -> f64 {
        let time = |index: usize| {
            let step = |step: usize| {
                let work =
                    work(&self.model, self.policy(), Place { workflow: index, step, candidate: 0 });
                Some(work.moment(1))
                    .filter(|mean| mean.is_finite())
                    .unwrap_or_else(|| work.exceeded_by(0.01))
            };
            mean_time(self.model.workflows[index].flow(), &step, Fold::Expected)
        };
        (0..self.model.workflows.len()).map(time).fold(0.0, f64::max)
    }

    /// How long it takes until calls flow as they will, if none has to wait.
    pub fn fill_time(&self) -> Time {
        let mut longest: f64 = 0.0;
        let mut seen = std::collections::HashSet::new();
        for (index, workflow) in self.model.workflows.iter().enumerate() {
            for place in Place::all(&self.model, self.policy(), index) {
                let (service, work) =
                    (place.service(&self.model), work(&self.model, self.policy(), place));
                if !seen.insert((service, work.scale.to_bits(), work.cap.to_bits())) {
                    continue;
                }
                let service = &self.model.services[service];
                let own =
                    if service.pool.is_some() { work.fill_time() } else { work.exceeded_by(0.01) };
                let start = service.sandbox.as_ref().map_or(0.0, |sandbox| sandbox.start.mean());
                longest =
                    longest.max(own + start).max(service.error_time.unwrap_or_default().secs());
            }
            if let Arrivals::Closed { think, .. } = &workflow.arrivals {
                longest =
                    longest.max(Work { time: think, scale: 1.0, cap: f64::INFINITY }.fill_time());
            }
        }
        Time::from_secs(longest.max(self.flow_time()))
    }

    /// How long it takes until every closed-loop client has had a turn.
    pub fn round_time(&self) -> Time {
        let round = |(workflow, rate): (&Workflow, &f64)| match workflow.arrivals {
            Arrivals::Closed { clients, .. } => Time::from_secs(f64::from(clients) / rate),
            _ => Time::ZERO,
        };
        self.model.workflows.iter().zip(&self.rates).map(round).max().unwrap_or_default()
    }

    /// For how long the model keeps what no backlog shows: idle sandboxes, and the tokens of budgets.
    pub fn hidden_memory(&self) -> Time {
        let mut longest: f64 = 0.0;
        for (index, (workflow, rate)) in self.model.workflows.iter().zip(&self.rates).enumerate() {
            let sandboxes = self.model.services_of(workflow).filter_map(|own| own.sandbox.as_ref());
            let kept = sandboxes.map(|sandbox| sandbox.keep_alive.secs());
            longest = kept.filter(|&kept| kept < FOR_GOOD).fold(longest, f64::max);
            for (step, visits) in workflow.flow().visits().into_iter().enumerate() {
                if let Some(budget) = self.policy().client(workflow.steps()[step]).budget
                    && rate * visits > 0.0
                    && self.can_call_again(index, step)
                {
                    longest = longest.max(budget.burst / budget.ratio.max(0.01) / (rate * visits));
                }
            }
        }
        Time::from_secs(longest)
    }

    /// Whether a visit to this step can hedge or retry, and so spend a token.
    fn can_call_again(&self, workflow: usize, step: usize) -> bool {
        let needs = needs::of_step(&self.model, self.policy(), workflow, step);
        let makes_one_call = Need::TIMES
            | Need::CHANGING
            | Need::DEADLINES
            | Need::Waiting
            | Need::Disciplines
            | Need::Sandboxes
            | Need::Cap
            | Need::Persistence
            | Need::Failures
            | Need::Budgets
            | Need::Replicas
            | Need::HedgeGates;
        let is_told = Need::Errors | Need::Timeouts | Need::WaitingRooms | Need::Admission;
        // A retry needs something to tell the caller, and that needs a retry to follow it.
        !(makes_one_call | Need::Retries).is_superset(needs)
            && !(makes_one_call | is_told).is_superset(needs)
    }

    /// Whether the cap on instances is within reach of those that are in flight where none has to wait.
    pub fn can_reach_cap(&self) -> bool {
        let steps = self.model.workflows.iter().map(|own| own.flow().visits().iter().sum::<f64>());
        let retries = self.policy().clients.iter().map(|client| client.retry);
        // Pauses that grow can be of any length.
        if retries.clone().any(|retry| retry.count > 0 && retry.backoff > Time::ZERO) {
            return self.policy().in_flight.is_some();
        }
        let tries = 1.0 + f64::from(retries.map(|retry| retry.count).max().unwrap_or(0));
        let each_call = (self.fill_time() + self.patience()).secs();
        let usual = self.rate() * steps.fold(1.0, f64::max) * tries * each_call;
        self.policy().in_flight.is_some_and(|cap| (cap as f64) < 100.0 * (usual + 10.0))
    }

    /// After how long streams that arrive by the clock do the same again, where they meet others.
    pub fn cycle(&self) -> Time {
        let mut cycle = 0;
        for workflow in self.model.workflows.iter().filter(|_| self.model.workflows.len() > 1) {
            let Arrivals::Every(Time(gap)) = workflow.arrivals else { continue };
            let (mut divisor, mut rest) = (gap, cycle);
            while rest > 0 {
                (divisor, rest) = (rest, divisor % rest);
            }
            cycle = (cycle / divisor).max(1).saturating_mul(gap).min(Time::LIMIT.0);
        }
        Time(cycle)
    }

    /// The longest that a client waits before it calls again or gives up; zero if none does.
    pub fn patience(&self) -> Time {
        let mut longest = Time::ZERO;
        for (workflow, invocations) in self.model.workflows.iter().zip(&self.policy().invocations) {
            for (&activity, invocation) in workflow.steps().iter().zip(invocations) {
                let client = self.policy().rules(activity).copied().unwrap_or_default();
                let mut timers = vec![client.timeout, client.retry.backoff];
                match invocation.fixed() {
                    Some(schedule) => {
                        let attempts = schedule.attempts().iter();
                        timers.extend(attempts.flat_map(|one| [one.offset, one.timeout]));
                    }
                    None => timers.extend(workflow.deadline),
                }
                longest = timers
                    .into_iter()
                    .filter(|&timer| timer != Time::NEVER)
                    .fold(longest, Time::max);
            }
        }
        longest
    }

    /// The longest that a call can wait before something takes it out of its line; zero if nothing does.
    pub fn longest_removal(&self) -> Time {
        let policy = self.policy();
        let escalated = self.model.workflows.iter().zip(&policy.deadlines);
        let deadlines = escalated.filter_map(|(workflow, own)| own.as_ref().and(workflow.deadline));
        let abandoned = if policy.losers == Losers::Run { Time::ZERO } else { self.patience() };
        deadlines.fold(abandoned, Time::max)
    }
}

/// The work of a call at `place`, with its service as that ends up.
pub(in crate::study) fn work<'a>(model: &'a Model, policy: &Policy, place: Place) -> Work<'a> {
    let (workflow, activity) = (&model.workflows[place.workflow], place.activity(model));
    let (time, scale, _) = model.services[place.service(model)].behaviour_at(Time::NEVER);
    let mut cap = Time::NEVER;
    if policy.losers == Losers::Abort {
        let schedule = policy.invocations[place.workflow][place.step].fixed();
        let timeouts = schedule.iter().flat_map(|own| own.attempts()).map(|one| one.timeout);
        let client = policy.rules(activity).map_or(Time::NEVER, |client| client.timeout);
        cap = timeouts.max().unwrap_or(Time::NEVER).min(client);
    }
    if policy.deadlines[place.workflow].is_some() && policy.removal == Removal::AtDeadline {
        cap = cap.min(workflow.deadline.unwrap_or(Time::NEVER));
    }
    Work {
        time,
        scale: scale * model.activities[activity].scale,
        cap: if cap == Time::NEVER { f64::INFINITY } else { cap.secs() },
    }
}
