//! The policies of one experiment, from their plans to their results.

use super::replications::{Replications, Sample};
use super::results::{self, PointResult};
use super::{Error, Settings, options, try_each, warmup};
use crate::model::{Experiment, Half, Model, PolicySettings};
use crate::plan::{Cache, Plan, plan_with};
use crate::sim::{Options, Simulator, Watch};
use rayon::prelude::*;
use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

struct Contender<'a> {
    settings: &'a PolicySettings,
    /// Its plan and how long that took; for a generated model, in the first replication.
    plan: (Plan, Duration),
    runs: Mutex<Replications>,
    /// Its runs on the records that the plan has not seen, if there are any.
    held_out: Option<Mutex<Replications>>,
}

pub(super) struct Contest<'a> {
    experiment: &'a Experiment,
    settings: Settings<'a>,
    options: Options,
    /// The model with only the records that plans are judged on.
    unseen: Option<Model>,
    contenders: Vec<Contender<'a>>,
}

fn timed_plan(
    model: &Model,
    policy: &PolicySettings,
    seed: u64,
    cache: &Cache,
) -> Result<(Plan, Duration), Error> {
    let started = Instant::now();
    Ok((plan_with(model, policy, seed, cache)?, started.elapsed()))
}

impl<'a> Contest<'a> {
    /// Plans the policies and chooses the warm-up.
    pub fn new(
        experiment: &'a Experiment,
        cache: &Cache,
        settings: Settings<'a>,
    ) -> Result<Self, Error> {
        experiment.validate().map_err(Error::Invalid)?;
        // The pilot sees every policy, so that leaving one out does not change the others' results.
        let piloted = !settings.plan_only && warmup::needs_pilot(experiment);
        let model = experiment.model.generate(experiment.seed, 0);
        let judged =
            |policy: &PolicySettings| !settings.plan_only && policy.is_fitted(&experiment.model);
        let unseen = experiment
            .policies
            .iter()
            .any(judged)
            .then(|| experiment.model.half(Half::HeldOut))
            .flatten();
        let contender = |policy| {
            timed_plan(&model, policy, experiment.seed, cache).map(|plan| Contender {
                settings: policy,
                plan,
                runs: Mutex::default(),
                held_out: (unseen.is_some() && judged(policy)).then(Mutex::default),
            })
        };
        let needed: Vec<_> = experiment
            .policies
            .iter()
            .filter(|policy| piloted || settings.includes(policy))
            .collect();
        let mut contenders = try_each(needed.into_par_iter(), contender)?;
        let policies =
            contenders.iter().filter(|_| piloted).map(|contender| &contender.plan.0.policy);
        let warmup = warmup::choose(experiment, &policies.collect::<Vec<_>>())?;
        contenders.retain(|contender| settings.includes(contender.settings));
        let options = Options { run_ahead: !settings.calendar_only, ..options(experiment, warmup) };
        Ok(Contest { experiment, settings, options, unseen, contenders })
    }

    pub fn replications(&self) -> u32 {
        if self.settings.plan_only && !self.experiment.model.is_generated() {
            1
        } else {
            self.experiment.replications
        }
    }

    /// Runs one replication of every policy.
    pub fn run(&self, replication: u32, cache: &Cache) -> Result<(), Error> {
        if replication >= self.replications() {
            return Ok(());
        }
        let (seed, units) =
            (self.experiment.seed, f64::from(self.replications()) * self.contenders.len() as f64);
        let model = self.experiment.model.generate(seed, replication);
        let expected: f64 =
            model.workflows.iter().filter_map(|workflow| workflow.expected_instances()).sum();
        let run = |contender: &Contender| {
            let own = (replication > 0 && model.is_generated())
                .then(|| timed_plan(&model, contender.settings, seed, cache))
                .transpose()?;
            let ((plan, planning), started, left) =
                (own.as_ref().unwrap_or(&contender.plan), Instant::now(), Cell::new(1.0));
            let advance = |share: f64| {
                let share = share.min(left.replace((left.get() - share).max(0.0)));
                self.settings.progress.inspect(|progress| progress(share / units));
            };
            let simulate = || {
                let measured = |instances: u64| advance(instances as f64 / expected.max(1.0));
                Simulator::new(&model, &plan.policy, self.options)?.watch(
                    seed,
                    replication,
                    Watch { ended: None, progress: Some(&measured) },
                )
            };
            let tally = (!self.settings.plan_only).then(simulate).transpose()?;
            advance(1.0);
            let (sample, keys) = Sample::new(
                (&model, self.experiment.sledge_figures),
                plan,
                tally.as_ref(),
                replication,
                [*planning, started.elapsed()],
            );
            contender.runs.lock().expect("no thread panics").add(
                &model,
                sample,
                keys,
                tally.as_ref(),
            );
            if let Some((unseen, runs)) = self.unseen.as_ref().zip(contender.held_out.as_ref()) {
                let model = unseen.generate(seed, replication);
                let tally =
                    Simulator::new(&model, &plan.policy, self.options)?.run(!seed, replication)?;
                let (sample, keys) = Sample::new(
                    (&model, false),
                    plan,
                    Some(&tally),
                    replication,
                    Default::default(),
                );
                runs.lock().expect("no thread panics").add(&model, sample, keys, Some(&tally));
            }
            Ok(())
        };
        try_each(self.contenders.par_iter(), run).map(drop)
    }

    pub fn finish(self) -> PointResult {
        let sorted = |runs: Mutex<Replications>| {
            let mut runs = runs.into_inner().expect("no thread panics");
            runs.samples.sort_by_key(|sample| sample.replication);
            runs
        };
        let summarise = |Contender { settings, plan, runs, held_out }: Contender| {
            let (runs, held_out) = (sorted(runs), held_out.map(sorted));
            let held_out = self.unseen.as_ref().zip(held_out.as_ref());
            (
                results::summarise(
                    &self.experiment.model,
                    settings,
                    plan.0,
                    &runs,
                    held_out,
                    (self.settings, self.options.window),
                ),
                runs,
            )
        };
        let (policies, runs): (Vec<_>, Vec<_>) = self.contenders.into_iter().map(summarise).unzip();
        let differences = results::differences(&self.experiment.model, &policies, &runs);
        PointResult { values: Vec::new(), warmup: self.options.warmup, policies, differences }
    }
}
