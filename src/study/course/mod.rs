//! The course of each policy's runs: its warm-ups and lengths, and what pilots found on the way.
//!
//! Pilots have seeds of their own and count effort in events, not seconds. So the study's error rates are
//! those of a run of fixed length, and every thread, shard and machine makes the same choices.

mod collapse;
mod group;
mod memory;
mod pilot;
mod precision;
mod sizing;
mod time_scales;

pub(super) use collapse::Trap;
pub(super) use pilot::BINS;
pub(super) use time_scales::work;

use super::try_each;
use crate::analysis::round_tick;
use crate::engine::Time;
use crate::model::{Experiment, Model, Period};
use crate::policy::Policy;
use crate::sim::{self, Census, Line, Options, Setup, Simulator};
use group::Group;
use rayon::prelude::*;
use serde::Serialize;
use std::borrow::Cow;

/// The effort that a study may choose to spend at one point: see [`Simulator::effort`]. Pilots get
/// shares of it besides.
const EFFORT: f64 = 8e8;
/// The longest run that is chosen. It leaves the clock room for the last calls.
const LONGEST: Time = Time(Time::LIMIT.0 / 4 * 3);

/// The length of one workflow's runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Length {
    /// The seconds that go by before it is measured.
    pub warmup: f64,
    /// The seconds for which it is then measured, if the study chose them.
    pub duration: Option<f64>,
    /// Or the instances that are measured, if the study chose those.
    pub instances: Option<u64>,
    /// Whether the limit on effort kept the run shorter than the pilots asked for.
    pub capped: bool,
}

/// What is known, before the study, of the state that one workflow's group is in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Settling {
    /// There is no state to wait for, or nothing hangs on it.
    #[default]
    Unasked,
    /// It forgets its start in this time.
    Takes(Time),
    /// It had not done so in pilots of this length.
    NotWithin(Time),
}

/// One workflow's part in a course.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Leg {
    pub length: Length,
    /// The duration, to the nanosecond.
    duration: Option<Time>,
    /// For how long it is measured, whoever chose that.
    pub measured_for: Time,
    pub settling: Settling,
    /// Whether its figures are meant for the long run, and not for the run as it is written.
    pub steady: bool,
    /// Whether faults strike its group.
    pub disrupted: bool,
    /// Whether its share depends on a length that the user has not given.
    pub needs_length: bool,
}

/// How one policy is run.
#[derive(Clone, Debug, Default)]
pub(super) struct Course {
    /// By workflow.
    pub legs: Vec<Leg>,
    pub setup: Setup,
    pub traps: Vec<Trap>,
    /// The length of the windows of results over time.
    pub window: Option<Time>,
    horizon: Option<Time>,
}

impl Course {
    /// The course of a policy that is planned and not run.
    pub fn unrun(experiment: &Experiment) -> Course {
        Course { legs: vec![Leg::default(); experiment.model.workflows.len()], ..Course::default() }
    }

    /// `model` with the lengths that were chosen.
    pub fn sized<'a>(&self, model: &'a Model) -> Cow<'a, Model> {
        let mut model = Cow::Borrowed(model);
        for (index, leg) in self.legs.iter().enumerate() {
            if leg.duration.is_some() || leg.length.instances.is_some() {
                let workflow = &mut model.to_mut().workflows[index];
                (workflow.duration, workflow.instances) = (leg.duration, leg.length.instances);
            }
        }
        model
    }

    /// A simulator of a [`Course::sized`] model. The `options` say how it works and what it keeps.
    pub fn simulator<'a>(
        &self,
        model: &'a Model,
        policy: &'a Policy,
        options: Options,
    ) -> Result<Simulator<'a>, sim::Error> {
        let options = Options { horizon: self.horizon, window: self.window, ..options };
        Simulator::with_setup(model, policy, options, self.setup.clone())
    }

    /// Adds `lines` to the unstable ones, and returns whether any is new.
    pub fn add_unstable(&mut self, lines: impl IntoIterator<Item = Line>) -> bool {
        let before = self.setup.unstable.len();
        self.setup.unstable.extend(lines);
        self.setup.unstable.sort_unstable();
        self.setup.unstable.dedup();
        self.setup.unstable.len() > before
    }

    /// When the last measured instance of the workflows that are `wanted` arrives.
    fn end(&self, model: &Model, wanted: impl Fn(usize) -> bool) -> Time {
        let end = |index: usize| {
            let begin = model.workflows[index].start.max(self.setup.periods[index].warmup);
            begin + self.legs[index].measured_for
        };
        (0..self.legs.len()).filter(|&index| wanted(index)).map(end).max().unwrap_or_default()
    }

    /// Watches the backlogs where the study's own runs can still go wrong.
    fn take_census(&mut self, model: &Model) {
        let trapped = |pool: &usize| self.traps.iter().any(|trap| trap.line.pool == *pool);
        let end = self.end(model, |index| {
            let pools = model.pools_of(&model.workflows[index]);
            self.legs[index].disrupted && !pools.is_empty() || pools.iter().any(trapped)
        });
        let bin = Time(end.0 / u64::from(BINS));
        self.setup.census = (bin > Time::ZERO).then_some(Census { bin, bins: BINS });
    }
}

/// Whether the course of one policy can depend on the others.
pub(super) fn needs_all_policies(experiment: &Experiment) -> bool {
    Group::all(experiment, &experiment.model).iter().any(Group::is_shaped_by_policies)
}

/// The course of each of `policies`. `model` is that of the first replication. All stable policies get
/// the same lengths, so that they are compared in pairs.
pub(super) fn choose(
    experiment: &Experiment,
    model: &Model,
    policies: &[&Policy],
) -> Result<Vec<Course>, sim::Error> {
    let groups = Group::all(experiment, model);
    let effort = EFFORT / groups.len() as f64;
    let chosen = try_each(groups.par_iter(), |group| group.choose(policies, effort))?;
    let mut course = Course { horizon: experiment.horizon, ..Course::unrun(experiment) };
    course.setup.periods = vec![Period::as_written(Time::ZERO); model.workflows.len()];
    let mut courses = vec![course; policies.len()];
    for (group, parts) in groups.iter().zip(chosen) {
        for (course, part) in courses.iter_mut().zip(parts) {
            for (position, &index) in group.members.iter().enumerate() {
                course.legs[index] = part.legs[position];
                course.setup.periods[index] = part.periods[position];
            }
            course.add_unstable(part.unstable);
            course.traps.extend(part.traps);
        }
    }
    // With faults, a window is about a hundredth of the run; less, if none would come before them.
    let ends = courses.iter().map(|course| course.end(model, |index| course.legs[index].disrupted));
    let first_fault = model.faults.iter().map(|fault| fault.from).min().unwrap_or_default();
    let window =
        |end: Time| round_tick(Time((first_fault.0 / 2).clamp(end.0 / 1_000, end.0 / 100)));
    let hundredth = ends.max().filter(|&end| end > Time::ZERO).map(window);
    for course in &mut courses {
        course.window = experiment.window.or(hundredth);
        course.take_census(model);
    }
    Ok(courses)
}
