//! What makes an experiment and its policies valid.

use super::validate::{Check, general, unique, verdict};
use super::*;

impl Experiment {
    /// Checks that the experiment can be run.
    ///
    /// # Errors
    /// Every violation found.
    pub fn validate(&self) -> Result<(), Vec<Violation>> {
        let mut violations = self.model.validate().err().unwrap_or_default();
        if !(1..=limits::REPLICATIONS).contains(&self.replications) {
            let message = format!("`replications` must be from 1 to {}", limits::REPLICATIONS);
            violations.push(general("replications", message));
        }
        if let (Warmup::Fixed(warmup), Some(horizon)) = (self.warmup, self.horizon)
            && warmup >= horizon
        {
            violations.push(general("horizon", "`horizon` must come after the warm-up".into()));
        }
        if violations.is_empty() {
            self.check_unmeasured(&mut violations);
            self.check_faults_are_reached(&mut violations);
        }
        let parts =
            self.model.activities.len() + self.model.services.len() + self.model.pools.len();
        if !self.model.is_generated() && parts * self.replications as usize > limits::FIGURES {
            violations.push(general("replications", format!("`replications` times the {parts} activities, services and pools passes the limit of 1e7")));
        }
        if let Some(window) = self.window.filter(|&window| {
            window == Time::ZERO || self.span().unwrap_or_default() > window * limits::WINDOWS
        }) {
            violations.push(general(
                "window",
                format!(
                    "a `window` of {window} cuts the run into more than {} parts",
                    limits::WINDOWS
                ),
            ));
        }
        if self.policies.is_empty() {
            violations.push(general("policies", "there must be at least one policy".into()));
        }
        unique("policies", self.policies.iter().map(|policy| &policy.name), &mut violations);
        for policy in &self.policies {
            let mut check = Check::new(&mut violations, "policies", "policy", &policy.name);
            let activities = &self.model.activities;
            let widest = activities.iter().map(|activity| activity.services.len()).max();
            check_invoke(&policy.invoke, widest.unwrap_or(1), &mut check.at(&["invoke"]));
            self.check_planners(policy, &mut check);
            self.check_clients(policy, &mut check);
            policy.select.inspect(|select| {
                check_select(select, activities.len(), &mut check.at(&["select"]))
            });
            for Serving { sharing, admission, .. } in
                policy.serving_by_pool.values().chain([&policy.serving])
            {
                check.require(
                    !matches!(sharing, Sharing::Tick(Time::ZERO) | Sharing::Quantum(Time::ZERO)),
                    "discipline",
                    "needs a time above zero",
                );
                if let Sharing::Quantum(quantum) = sharing {
                    let mut pooled =
                        self.model.services.iter().filter(|service| service.pool.is_some());
                    let fine = pooled.any(|service| {
                        (limits::QUANTA * quantum.secs()..f64::INFINITY)
                            .contains(&service.time.mean())
                    });
                    check.require(
                        !fine || *quantum == Time::ZERO,
                        "discipline",
                        "cuts a call into over a million quanta; use \"processor_sharing\"",
                    );
                }
                let valid = |rule: &AdmissionRule| match rule {
                    AdmissionRule::Share { estimator, .. }
                    | AdmissionRule::LookAhead { estimator, .. } => estimator.percentile < 100,
                    _ => true,
                };
                check.require(
                    admission.iter().all(valid),
                    "admission",
                    "needs a percentile below 100",
                );
            }
            if let Some(deadlines) = &policy.deadlines {
                let applies =
                    self.model.workflows.iter().any(|workflow| deadlines.apply_to(workflow));
                check.require(applies, "deadlines", "needs a workflow with a `deadline`");
                check.at(&["deadlines"]).require(
                    (0.0..=1e8).contains(&deadlines.rate.unwrap_or(0.0)),
                    "rate",
                    "must be from 0 to 1e8",
                );
                check.at(&["soft"]).require(
                    deadlines.soft.is_none_or(|soft| (0.0..=1e6).contains(&soft.overrun)),
                    "overrun",
                    "must be from 0 to 1e6",
                );
            }
            for (&activity, invoke) in &policy.invoke_by_activity {
                let Some(Activity { name, services, .. }) = activities.get(activity) else {
                    check.fail(&["activities"], "it names an activity that does not exist");
                    continue;
                };
                check_invoke(
                    invoke,
                    services.len(),
                    &mut check.at(&["activities", name, "invoke"]),
                );
            }
        }
        verdict(violations)
    }

    fn check_clients(&self, policy: &PolicySettings, check: &mut Check) {
        for client in policy.client_by_activity.values().chain([&policy.client]) {
            let (Retry { count, multiplier, jitter: (low, high), .. }, valid) =
                (client.retry, |value: f64| (0.0..=1e9).contains(&value));
            check.require(client.timeout > Time::ZERO, "timeout", "must be above zero");
            check.require(
                count <= limits::TRIES && valid(multiplier) && valid(low) && valid(high - low),
                "retry",
                "is out of range",
            );
            check.require(
                client.budget.is_none_or(|budget| valid(budget.ratio) && valid(budget.burst)),
                "budget",
                "must be from 0 to 1e9",
            );
            check.require(
                (0.0..=1.0).contains(&client.hedge_chance),
                "invoke",
                "needs a `probability` from 0 to 1",
            );
            check.require(
                client.replicas == Replicas::Listed || policy.select.is_none(),
                "replicas",
                "and `select` both choose the service; keep one",
            );
        }
        for fault in &self.model.faults {
            let Effect::Stall(services) = &fault.effect else { continue };
            let mut pools =
                services.iter().filter_map(|&service| self.model.services.get(service)?.pool);
            let shared = pools.any(|pool| {
                policy.serving_by_pool.get(&pool).unwrap_or(&policy.serving).sharing
                    != Sharing::default()
            });
            check.require(
                !shared,
                "discipline",
                "interrupts calls, and a `stall` needs one that does not; use a `slow` fault",
            );
        }
        for workflow in &self.model.workflows {
            let invokes = || workflow.steps().iter().map(|&activity| policy.invoke_of(activity));
            let mixed = invokes().any(|invoke| invoke.planned_hedge().is_some())
                && invokes().any(|invoke| matches!(invoke, Invoke::Planned(_)));
            check.require(
                !mixed,
                "invoke",
                "cannot mix a planned `hedge` with another planner in one workflow",
            );
        }
    }

    fn check_planners(&self, policy: &PolicySettings, check: &mut Check) {
        let (mut needs_target, mut has_target) = (false, false);
        for workflow in &self.model.workflows {
            let planned =
                workflow.steps().iter().filter_map(|&activity| match policy.invoke_of(activity) {
                    Invoke::Planned(planning) => Some((
                        planning,
                        self.model
                            .activities
                            .get(activity)?
                            .services
                            .len()
                            .min(policy.kept(activity)),
                    )),
                    _ => None,
                });
            needs_target |=
                planned.clone().any(|(planning, _)| planning.strategy != Strategy::Parallel);
            let hedges = workflow
                .steps()
                .iter()
                .any(|&activity| policy.invoke_of(activity).planned_hedge().is_some());
            (needs_target, has_target) =
                (needs_target || hedges, has_target || hedges && workflow.target.is_some());
            let mut plannings = planned.clone().map(|(planning, _)| planning);
            let widest = planned
                .map(|(planning, services)| services.min(planning.shortlist.unwrap_or(services)))
                .max();
            let Some(widest) = widest.filter(|_| workflow.target.is_some()) else { continue };
            has_target = true;
            let direct = |planning: &Planning| planning.method == Method::Direct;
            if plannings.clone().any(direct)
                && !plannings.all(|planning| direct(planning) && !planning.per_activity)
            {
                check.fail(&["invoke"], format_args!(
                    "`staggered` and `adaptive` plan all of workflow `{}` at once, so they go with no `per_activity` and no other planner; give `staggered` a `method = \"anneal\"` for that",
                    workflow.name
                ));
            }
            if workflow.steps().len() > limits::PLANNED_STEPS || widest > limits::PLANNED_SERVICES {
                check.fail(&["invoke"], format_args!(
                    "a planner takes at most {} steps, and {} services an activity (see `shortlist`); workflow `{}` has more",
                    limits::PLANNED_STEPS, limits::PLANNED_SERVICES, workflow.name
                ));
            }
        }
        check.require(
            has_target || !needs_target,
            "invoke",
            "needs a workflow with a `deadline` and a `target` to plan for",
        );
    }

    /// Instances that are not measured take as long to simulate as the others.
    fn check_unmeasured(&self, violations: &mut Vec<Violation>) {
        let model = &self.model;
        let warmup = self.warmup.given();
        // A stream without a length gets one that the run can afford.
        let mut given = model.workflows.clone();
        for workflow in given.iter_mut().filter(|workflow| !workflow.has_length()) {
            workflow.instances = Some(1);
        }
        let periods = Model { workflows: given, ..model.clone() }.sustained_periods(warmup);
        for (workflow, period) in model.workflows.iter().zip(periods) {
            let rate = workflow.arrivals.steady_rate().unwrap_or(0.0);
            let sustained = if self.sustains_load() { period.sustained } else { Time::ZERO };
            let end = sustained.max(warmup).min(self.horizon.unwrap_or(Time::NEVER));
            let unmeasured = end - workflow.start - workflow.length(rate);
            if rate * unmeasured.secs() > limits::INSTANCES as f64 {
                Check::new(violations, "workflows", "workflow", &workflow.name).fail(&["arrivals"], format_args!(
                    "over {:e} instances would arrive during the warm-up and while the workflows that share its pools are measured",
                    limits::INSTANCES as f64
                ));
            }
        }
    }

    /// A run that ends before a fault would say nothing of it.
    fn check_faults_are_reached(&self, violations: &mut Vec<Violation>) {
        let model = &self.model;
        let warmup = self.warmup.given();
        let mut end = Time::ZERO;
        for workflow in model.workflows.iter().filter(|workflow| !workflow.arrivals.is_alone()) {
            // Only the run shows when a backlog has drained, or how long clients take over their count.
            let known = workflow.duration.is_some() && workflow.is_endless()
                || workflow.instances.is_some() && workflow.arrivals.steady_rate().is_some();
            let last_arrival = workflow.start.max(warmup) + workflow.length(model.rate(workflow));
            let work: f64 = workflow.steps().iter().map(|&step| model.usual_time(step)).sum();
            end = end.max(if known { last_arrival + Time::from_secs(work) } else { Time::NEVER });
        }
        let end = end.min(self.horizon.unwrap_or(Time::NEVER));
        for (index, fault) in model.faults.iter().enumerate().filter(|(_, one)| one.from >= end) {
            Check::new(violations, "faults", "fault", &index.to_string()).fail(&["from"], format_args!(
                "it begins at {}, and the run is over at about {end}; move it, or raise or remove `instances`, `duration` and `horizon`",
                fault.from
            ));
        }
    }
}

fn check_invoke(invoke: &Invoke, services: usize, check: &mut Check) {
    match invoke {
        Invoke::First => {}
        Invoke::Hedge(Hedge { count, delay }) => {
            let valid = !matches!(delay, Delay::Quantile(share) if !(0.0..1.0).contains(share));
            check.require(
                *count <= limits::TRIES && valid,
                "hedge",
                "needs a `count` of at most 100, and a `quantile` below 1",
            );
        }
        Invoke::Planned(Planning { strategy, shortlist, .. }) => {
            check.require(*shortlist != Some(0), "shortlist", "must be at least 1");
            if let Strategy::Dynamic { lambda, window } = strategy {
                check.require((0.0..=1.0).contains(lambda), "lambda", "must be from 0 to 1");
                check.require(*window > 0, "window", "must be at least 1");
            }
        }
        Invoke::Sequential { timeout } => {
            check.at(&["sequential"]).require(
                *timeout > Time::ZERO,
                "timeout",
                "must be above zero",
            );
        }
        Invoke::Schedule(offsets) => {
            let starts = offsets.iter().any(|&offset| offset != Time::NEVER);
            check.require(starts, "schedule", "must start at least one service");
            let hint = format!(
                "has {} offsets, but there are only {services} listed services to start; \
                 to call a service twice, list it twice in the activity's `services`",
                offsets.len()
            );
            check.require(offsets.len() <= services.max(1), "schedule", &hint);
        }
    }
}

fn check_select(select: &Selecting, tasks: usize, check: &mut Check) {
    let (weights, valid) =
        (select.weights.into_array(), |value: &f64| (0.0..=1e100).contains(value));
    let counts = weights.iter().all(valid) && weights.iter().any(|&weight| weight > 0.0);
    check.require(counts, "weights", "cannot be negative, or all zero");
    check.require(
        select.limits.into_array().iter().flatten().all(valid),
        "limits",
        "cannot be negative",
    );
    check.require(select.shortlist > 0, "shortlist", "must be at least 1");
    if let Selector::Genetic(Breeding { population, generations, .. }) = select.selector {
        let genes = population as f64 * tasks as f64;
        let fits = population > 1 && genes <= 1e7 && genes * generations as f64 <= limits::GENES;
        check.require(fits, "population", "must be at least 2; times the activities at most 1e7, and times `generations` too at most 1e9");
    }
}
