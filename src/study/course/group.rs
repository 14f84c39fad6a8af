//! A group of workflows, and what kind of run the file asks for it.

use crate::engine::Time;
use crate::model::{Effect, Experiment, Model, Workflow};

/// The most instances that a warm-up takes on to wait for a late `start`.
const BEFORE_START: f64 = 1e6;

/// Streams that are measured together, or one workflow of lone instances.
pub(super) struct Group<'a> {
    pub experiment: &'a Experiment,
    pub model: &'a Model,
    pub members: Vec<usize>,
    /// Whether a fault strikes any of them.
    pub is_disrupted: bool,
    /// Whether anything but a fault makes one time of the run differ from another.
    pub has_timeline: bool,
}

impl<'a> Group<'a> {
    pub fn all(experiment: &'a Experiment, model: &'a Model) -> Vec<Group<'a>> {
        let lone =
            (0..model.workflows.len()).filter(|&index| model.workflows[index].arrivals.is_alone());
        let all = model.groups().into_iter().chain(lone.map(|index| vec![index]));
        let group = |members| {
            let group =
                Group { experiment, model, members, is_disrupted: false, has_timeline: false };
            Group {
                is_disrupted: group.meets_a_fault(),
                has_timeline: group.changes_over_time(),
                ..group
            }
        };
        all.map(group).collect()
    }

    pub fn workflows(&self) -> impl Iterator<Item = &'a Workflow> + Clone {
        self.members.iter().map(|&index| &self.model.workflows[index])
    }

    pub fn is_lone(&self) -> bool {
        self.model.workflows[self.members[0]].arrivals.is_alone()
    }

    pub fn has_target(&self) -> bool {
        self.workflows().any(|workflow| workflow.target.is_some())
    }

    pub fn queues(&self) -> bool {
        self.workflows().any(|workflow| self.model.queues(workflow))
    }

    /// Whether the study chooses the length of `workflow`.
    pub fn is_free(&self, workflow: &Workflow) -> bool {
        !workflow.has_length() && (self.is_lone() || self.experiment.horizon.is_none())
    }

    pub fn has_free(&self) -> bool {
        self.workflows().any(|workflow| self.is_free(workflow))
    }

    pub fn last_start(&self) -> Time {
        self.workflows().map(|own| own.start).max().unwrap_or_default()
    }

    /// When the run is over, if the file says so by the clock.
    pub fn fixed_end(&self) -> Time {
        let warmup = self.experiment.warmup.given();
        let end = |own: &Workflow| own.start.max(warmup) + own.duration.unwrap_or(Time::NEVER);
        self.workflows()
            .map(end)
            .max()
            .unwrap_or(Time::NEVER)
            .min(self.experiment.horizon.unwrap_or(Time::NEVER))
    }

    fn meets_a_fault(&self) -> bool {
        let calls = |service: &usize| {
            let mut activities = self.workflows().flat_map(Workflow::steps);
            activities.any(|&activity| self.model.activities[activity].services.contains(service))
        };
        !self.is_lone()
            && self.model.faults.iter().any(|fault| match &fault.effect {
                Effect::Stall(services) | Effect::Slow(services, _) => services.iter().any(calls),
                Effect::Surge(workflow, _) => self.members.contains(workflow),
            })
    }

    fn changes_over_time(&self) -> bool {
        let changes =
            |workflow| self.model.services_of(workflow).any(|own| !own.changes.is_empty());
        let rate: f64 = self.workflows().map(|workflow| self.model.rate(workflow)).sum();
        let phased = self.last_start() > Time::ZERO
            && (self.workflows().any(Workflow::has_length)
                || rate * self.last_start().secs() > BEFORE_START);
        !self.is_lone()
            && (phased
                || self.workflows().any(|workflow| !workflow.is_endless() || changes(workflow)))
    }

    /// Whether the group has a steady state, and the run waits for it.
    pub fn is_steady(&self) -> bool {
        !self.is_lone()
            && !self.is_disrupted
            && !self.has_timeline
            && self.experiment.horizon.is_none()
            && self.experiment.sustains_load()
    }

    pub fn is_shaped_by_policies(&self) -> bool {
        let budgeted = self.experiment.policies.iter().any(|policy| {
            let mut clients = policy.client_by_activity.values().chain([&policy.client]);
            policy.in_flight.is_some() || clients.any(|client| client.budget.is_some())
        });
        let endless = self.workflows().any(Workflow::is_endless);
        self.has_free() || endless && (self.queues() || budgeted)
    }
}
