//! The policies of one experiment, from their plans to their results.

use super::bounds::Evidence;
use super::course::{self, Course};
use super::differences::differences;
use super::metrics::Part;
use super::replications::{Measured, Replications};
use super::results::PointResult;
use super::summary::{Summary, estimate};
use super::{Error, Settings, Unit, stability, try_each};
use crate::engine::Time;
use crate::model::{Experiment, Half, Model, PolicySettings, limits};
use crate::plan::{Cache, Plan, WorkflowPlan, plan_with};
use crate::sim::{Options, Watch};
use crate::stats::Estimate;
use rayon::prelude::*;
use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// The figures of each workflow that [`Settings::precision`] is about.
const PRECISE: [&str; 3] = ["on_time_rate", "latency_mean", "cost_mean"];

/// Something for each other view of the records that a verdict needs.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct OtherViews<T> {
    /// Only those that the plan has not seen.
    held_out: Option<T>,
    /// Their most hopeful reading.
    best_case: Option<T>,
}

impl<T> OtherViews<T> {
    fn map<U>(&self, each: impl Fn(&T) -> U) -> OtherViews<U> {
        OtherViews {
            held_out: self.held_out.as_ref().map(&each),
            best_case: self.best_case.as_ref().map(&each),
        }
    }
}

struct Contender<'a> {
    settings: &'a PolicySettings,
    /// Its plan and how long that took; for a generated model, in the first replication.
    plan: (Plan, Duration),
    course: Course,
    runs: Mutex<Replications>,
    others: OtherViews<Mutex<Replications>>,
}

impl Contender<'_> {
    fn add(&self, (measured, others): (Measured, OtherViews<Measured>)) {
        let views = [
            Some((&self.runs, measured)),
            self.others.held_out.as_ref().zip(others.held_out),
            self.others.best_case.as_ref().zip(others.best_case),
        ];
        for (runs, measured) in views.into_iter().flatten() {
            runs.lock().expect("no thread panics").add(measured);
        }
    }

    fn evidence<'a>(&'a self, model: &'a Model, runs: &'a Replications) -> Evidence<'a> {
        Evidence::new(model, &self.plan.0.policy, runs, &self.course.setup.unstable)
    }
}

pub(super) struct Contest<'a> {
    point: usize,
    experiment: &'a Experiment,
    settings: Settings<'a>,
    options: Options,
    others: OtherViews<Model>,
    contenders: Vec<Contender<'a>>,
}

fn timed_plan(
    model: &Model,
    policy: &PolicySettings,
    (seed, cache): (u64, &Cache),
    settings: Settings,
) -> Result<(Plan, Duration), Error> {
    let started = Instant::now();
    let mut plan = plan_with(model, policy, seed, cache)?;
    for (_, change) in settings.custom.iter().filter(|custom| custom.0 == policy.name) {
        change(model, &mut plan.policy);
        // The formulas spoke of another policy.
        plan.workflows.iter_mut().for_each(|own| {
            *own = WorkflowPlan { binding: own.binding.take(), ..WorkflowPlan::default() }
        });
    }
    Ok((plan, started.elapsed()))
}

impl<'a> Contest<'a> {
    /// Plans the policies and chooses how long they run.
    pub fn new(
        (point, experiment): (usize, &'a Experiment),
        cache: &Cache,
        settings: Settings<'a>,
    ) -> Result<Self, Error> {
        experiment.validate().map_err(Error::Invalid)?;
        settings.check_names(experiment)?;
        // The pilots see every policy, so that leaving one out does not change the others' results.
        let piloted = !settings.plan_only && course::needs_all_policies(experiment);
        let model = experiment.model.generate(experiment.seed, 0);
        let judged =
            |policy: &PolicySettings| !settings.plan_only && policy.is_fitted(&experiment.model);
        let has_target = experiment.model.workflows.iter().any(|own| own.target.is_some());
        let best_case = experiment.model.best_case().filter(|_| has_target && !settings.plan_only);
        let unseen = experiment
            .policies
            .iter()
            .any(judged)
            .then(|| experiment.model.half(Half::HeldOut))
            .flatten();
        let contender = |policy| {
            timed_plan(&model, policy, (experiment.seed, cache), settings).map(|plan| Contender {
                settings: policy,
                plan,
                course: Course::unrun(experiment),
                runs: Mutex::default(),
                others: OtherViews {
                    held_out: (unseen.is_some() && judged(policy)).then(Mutex::default),
                    best_case: best_case.is_some().then(Mutex::default),
                },
            })
        };
        let needed: Vec<_> = experiment
            .policies
            .iter()
            .filter(|policy| piloted || settings.includes(policy))
            .collect();
        let mut contenders = try_each(needed.into_par_iter(), contender)?;
        if !settings.plan_only {
            let policies: Vec<_> = contenders.iter().map(|one| &one.plan.0.policy).collect();
            let courses = course::choose(experiment, &model, &policies)?;
            for (contender, course) in contenders.iter_mut().zip(courses) {
                contender.course = course;
            }
        }
        contenders.retain(|contender| settings.includes(contender.settings));
        let options = Options { run_ahead: !settings.calendar_only, ..Options::default() };
        let others = OtherViews { held_out: unseen, best_case };
        Ok(Contest { point, experiment, settings, options, others, contenders })
    }

    /// The replications to run at first.
    pub fn replications(&self) -> u32 {
        match self.settings.precision {
            _ if self.settings.plan_only && !self.experiment.model.is_generated() => 1,
            // A few replications could seem precise by luck.
            Some(_) => self.experiment.replications.max(10),
            None => self.experiment.replications,
        }
    }

    fn advance(&self, share: f64) {
        self.settings.progress.inspect(|progress| progress(share / f64::from(self.replications())));
    }

    fn measure(
        &self,
        contender: &Contender,
        model: &Model,
        replication: u32,
        cache: &Cache,
    ) -> Result<(Measured, OtherViews<Measured>), Error> {
        let (seed, course) = (self.experiment.seed, &contender.course);
        let sized = course.sized(model);
        let expected: f64 = sized.workflows.iter().filter_map(|own| own.expected_instances()).sum();
        let own = (replication > 0 && model.is_generated())
            .then(|| timed_plan(model, contender.settings, (seed, cache), self.settings))
            .transpose()?;
        let ((plan, planning), started, left) =
            (own.as_ref().unwrap_or(&contender.plan), Instant::now(), Cell::new(1.0));
        let advance = |share: f64| {
            self.advance(
                share.min(left.replace((left.get() - share).max(0.0)))
                    / self.contenders.len() as f64,
            )
        };
        let simulate = || {
            let measured = |instances: u64| advance(instances as f64 / expected.max(1.0));
            course.simulator(&sized, &plan.policy, self.options)?.watch(
                seed,
                replication,
                Watch { ended: None, progress: Some(&measured) },
            )
        };
        let tally = (!self.settings.plan_only).then(simulate).transpose()?;
        advance(1.0);
        let measured = Measured::new(
            (model, self.experiment.sledge_figures),
            plan,
            tally,
            replication,
            [*planning, started.elapsed()],
        );
        let measure_on = |view: &Model| {
            let model = view.generate(seed, replication);
            let model = course.sized(&model);
            let tally =
                course.simulator(&model, &plan.policy, self.options)?.run(!seed, replication)?;
            Ok::<_, Error>(Measured::new(
                (&model, false),
                plan,
                Some(tally),
                replication,
                Default::default(),
            ))
        };
        let unseen = self.others.held_out.as_ref().filter(|_| contender.others.held_out.is_some());
        let others = OtherViews {
            held_out: unseen.map(measure_on).transpose()?,
            best_case: self.others.best_case.as_ref().map(measure_on).transpose()?,
        };
        Ok((measured, others))
    }

    /// Runs one replication of every policy, unless the journal has it.
    pub fn unit(&self, replication: u32, cache: &Cache) -> Result<Unit, Error> {
        if let Some(unit) =
            self.settings.journal.and_then(|journal| journal.find(self.point, replication))
        {
            self.advance(1.0);
            return Ok(unit);
        }
        let model = self.experiment.model.generate(self.experiment.seed, replication);
        let policies = try_each(self.contenders.par_iter(), |contender| {
            self.measure(contender, &model, replication, cache)
        })?;
        let unit = Unit { point: self.point, replication, policies };
        self.settings.journal.inspect(|journal| journal.keep(&unit));
        Ok(unit)
    }

    pub fn add(&self, unit: Unit) {
        for (contender, measured) in self.contenders.iter().zip(unit.policies) {
            contender.add(measured);
        }
    }

    /// The widest half-interval so far, as a share of its figure.
    fn imprecision(&self) -> f64 {
        let widest = |contender: &Contender| {
            let mut runs = contender.runs.lock().expect("no thread panics");
            runs.sort();
            let evidence = contender.evidence(&self.experiment.model, &runs);
            let figures = (0..runs.workflows.len()).flat_map(|workflow| {
                PRECISE
                    .map(|metric| estimate(&evidence, runs.find(Part::Workflow(workflow), metric)?))
            });
            let share = |estimate: Estimate| {
                estimate
                    .margin()
                    .filter(|_| estimate.value > 0.0)
                    .map(|margin| margin / estimate.value)
            };
            figures.flatten().filter_map(share).fold(0.0, f64::max)
        };
        self.contenders.iter().map(widest).fold(0.0, f64::max)
    }

    /// How many replications there should be in all, now that `done` have been run.
    pub fn wanted(&self, done: u32) -> u32 {
        let ratio = self.settings.precision.map_or(0.0, |precision| self.imprecision() / precision);
        let model = &self.experiment.model;
        let most = (limits::FIGURES
            / (1 + model.activities.len() + model.services.len() + model.pools.len()))
        .min(limits::PRECISE_REPLICATIONS);
        if ratio <= 1.0 {
            done
        } else {
            ((f64::from(done) * (1.05 * ratio * ratio).clamp(1.2, 8.0)).min(most as f64) as u32)
                .max(done)
        }
    }

    /// Runs a policy again if its replications show a line to be unstable that its pilots did not, since
    /// its instances are then judged otherwise.
    fn rerun_if_unstable(&mut self, index: usize, replications: u32) -> Result<(), Error> {
        let (experiment, contender) = (self.experiment, &mut self.contenders[index]);
        let runs = contender.runs.get_mut().expect("no thread panics");
        runs.sort();
        let lines = stability::unstable_lines(
            &experiment.model,
            &contender.plan.0.policy,
            &contender.course,
            runs,
        );
        if !contender.course.add_unstable(lines) {
            return Ok(());
        }
        contender.runs = Mutex::default();
        contender.others = contender.others.map(|_| Mutex::default());
        self.settings.progress = None;
        let contender = &self.contenders[index];
        let again = |replication| {
            let model = experiment.model.generate(experiment.seed, replication);
            let measured = self.measure(contender, &model, replication, &Cache::default())?;
            contender.add(measured);
            Ok(())
        };
        try_each((0..replications).into_par_iter(), again).map(drop)
    }

    pub fn finish(mut self, replications: u32) -> Result<PointResult, Error> {
        for index in 0..self.contenders.len() {
            self.rerun_if_unstable(index, replications)?;
        }
        let precise = self.settings.precision.map(|precision| self.imprecision() <= precision);
        let model = &self.experiment.model;
        let sorted = |runs: &Mutex<Replications>| {
            let mut runs = std::mem::take(&mut *runs.lock().expect("no thread panics"));
            runs.sort();
            runs
        };
        let summarise = |contender: &Contender| {
            let mut runs = sorted(&contender.runs);
            let others = contender.others.map(sorted);
            let unseen = self.others.held_out.as_ref().zip(others.held_out.as_ref());
            let best_case = self.others.best_case.as_ref().zip(others.best_case.as_ref());
            let summary = Summary {
                evidence: contender.evidence(model, &runs),
                held_out: unseen.map(|(model, runs)| contender.evidence(model, runs)),
                best_case: best_case.map(|(model, runs)| contender.evidence(model, runs)),
                policy: contender.settings,
                course: &contender.course,
                settings: self.settings,
            };
            let result = summary.result(contender.plan.0.clone());
            // Differences need no histograms.
            runs.workflows = Vec::new();
            (result, runs)
        };
        let (policies, runs): (Vec<_>, Vec<_>) = self.contenders.par_iter().map(summarise).unzip();
        let lengths = policies.iter().flat_map(|policy| &policy.lengths);
        Ok(PointResult {
            values: Vec::new(),
            warmup: Time::from_secs(lengths.map(|length| length.warmup).fold(0.0, f64::max)),
            replications,
            precise,
            differences: differences(model, &policies, &runs),
            policies,
        })
    }
}
