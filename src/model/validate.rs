//! What makes a model valid.

use super::*;
use std::collections::HashSet;

/// Something wrong with a model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Violation {
    /// Where it is, as the keys that lead there in a scenario file.
    pub path: Vec<String>,
    /// What is wrong, naming the part.
    pub message: String,
}

pub(super) fn sums_to_one(probabilities: impl Iterator<Item = f64> + Clone) -> bool {
    probabilities.clone().all(|p| p >= 0.0) && (probabilities.sum::<f64>() - 1.0).abs() <= 1e-6
}

/// Collects the violations of one named part.
pub(super) struct Check<'a> {
    violations: &'a mut Vec<Violation>,
    subject: String,
    path: Vec<String>,
}

impl<'a> Check<'a> {
    pub(super) fn new(
        violations: &'a mut Vec<Violation>,
        table: &str,
        kind: &str,
        name: &str,
    ) -> Check<'a> {
        Check {
            violations,
            subject: format!("{kind} `{name}`"),
            path: vec![table.into(), name.into()],
        }
    }

    pub(super) fn at(&mut self, keys: &[&str]) -> Check<'_> {
        let path = self.path.iter().cloned().chain(keys.iter().map(|&key| key.into())).collect();
        Check { violations: self.violations, subject: self.subject.clone(), path }
    }

    pub(super) fn fail(&mut self, keys: &[&str], message: impl std::fmt::Display) {
        let path = self.at(keys).path;
        self.violations.push(Violation { path, message: format!("{}: {message}", self.subject) });
    }

    pub(super) fn require(&mut self, holds: bool, key: &str, message: &str) {
        if !holds {
            self.fail(&[key], format_args!("`{key}` {message}"));
        }
    }

    fn scale(&mut self, scale: f64) {
        self.require((1e-9..=1e9).contains(&scale), "scale", "must be from 1e-9 to 1e9");
    }

    fn price(&mut self, key: &str, price: f64) {
        self.require((0.0..=1e100).contains(&price), key, "must be a price from 0 to 1e100");
    }
}

pub(super) fn verdict(violations: Vec<Violation>) -> Result<(), Vec<Violation>> {
    if violations.is_empty() { Ok(()) } else { Err(violations) }
}

pub(super) fn general(key: &str, message: String) -> Violation {
    Violation { path: vec![key.into()], message }
}

/// Names key the draws and the results, so two parts of a kind cannot share one.
pub(super) fn unique<'a>(
    table: &str,
    names: impl Iterator<Item = &'a String>,
    violations: &mut Vec<Violation>,
) {
    let mut seen = HashSet::new();
    for name in names.filter(|&name| !seen.insert(name)) {
        let message = format!("two {table} are named `{name}`");
        violations.push(Violation { path: vec![table.into(), name.clone()], message });
    }
}

impl Model {
    /// Checks that the model can be simulated.
    ///
    /// # Errors
    /// Every violation found.
    pub fn validate(&self) -> Result<(), Vec<Violation>> {
        let mut violations = Vec::new();
        unique("pools", self.pools.iter().map(|part| &part.name), &mut violations);
        unique("services", self.services.iter().map(|part| &part.name), &mut violations);
        unique("activities", self.activities.iter().map(|part| &part.name), &mut violations);
        unique("workflows", self.workflows.iter().map(|part| &part.name), &mut violations);
        for pool in &self.pools {
            let mut check = Check::new(&mut violations, "pools", "pool", &pool.name);
            check.require(pool.servers > 0, "servers", "must be at least 1");
        }
        for service in &self.services {
            self.check_service(
                service,
                Check::new(&mut violations, "services", "service", &service.name),
            );
        }
        for activity in &self.activities {
            let mut check = Check::new(&mut violations, "activities", "activity", &activity.name);
            check.require(!activity.services.is_empty(), "services", "must list at least one");
            let known = activity.services.iter().all(|&service| service < self.services.len());
            check.require(known, "services", "lists a service that does not exist");
            check.price("compensation", activity.compensation);
            check.scale(activity.scale);
            check.require(
                activity.persistence.is_none_or(|share| (0.0..=1.0).contains(&share)),
                "persistence",
                "must be from 0 to 1",
            );
            check.price("escalation_cost", activity.escalation.unwrap_or(0.0));
        }
        for Generator { activities, services, scale, non_idempotent } in &self.generators {
            let fits = |activity: &Activity| activity.services.len() <= services.len();
            let valid =
                self.activities.get(activities.clone()).is_some_and(|all| all.iter().all(fits))
                    && services.iter().all(|&service| {
                        self.services.get(service).is_some_and(|service| service.pool.is_none())
                    })
                    && 1e-9 <= scale.0
                    && scale.0 <= scale.1
                    && scale.1 <= 1e9
                    && (0.0..=1e100).contains(&non_idempotent.1);
            if !valid {
                let message = "a `random` flow needs enough services without servers, a rising `scale` above 0, and a price that is not negative";
                violations.push(general("workflows", message.into()));
            }
        }
        if !(1..=limits::WORKFLOWS).contains(&self.workflows.len()) {
            let message = format!("there must be from 1 to {} workflows", limits::WORKFLOWS);
            violations.push(general("workflows", message));
        }
        for workflow in &self.workflows {
            let mut check = Check::new(&mut violations, "workflows", "workflow", &workflow.name);
            let known = workflow.steps().iter().all(|&activity| activity < self.activities.len());
            check.require(known, "flow", "has an activity that does not exist");
            check_workflow(workflow, &mut check);
        }
        if self.faults.len() > limits::FAULTS {
            violations
                .push(general("faults", format!("there can be at most {} faults", limits::FAULTS)));
        }
        for (index, fault) in self.faults.iter().enumerate() {
            self.check_fault(
                fault,
                Check::new(&mut violations, "faults", "fault", &index.to_string()),
            );
        }
        verdict(violations)
    }

    fn check_fault(&self, Fault { from, to, effect }: &Fault, mut check: Check) {
        check.require(from < to, "to", "must come after `from`");
        let streams = self.workflows.iter().any(|workflow| !workflow.arrivals.is_alone());
        check.require(
            streams,
            "from",
            "needs a workflow with `arrivals`, since lone instances all start at 0",
        );
        if let Effect::Slow(_, factor) | Effect::Surge(_, factor) = effect {
            check.require((1e-6..=1e6).contains(factor), "factor", "must be from 1e-6 to 1e6");
        }
        if let Effect::Surge(workflow, factor) = *effect {
            let rate =
                self.workflows.get(workflow).and_then(|workflow| workflow.arrivals.steady_rate());
            check.require(rate.is_some(), "surge", "needs `poisson` or `every` arrivals");
            check.require(
                rate.unwrap_or(0.0) * factor <= 1e8,
                "factor",
                "gives over 1e8 arrivals a second",
            );
        }
    }

    fn check_service(&self, service: &Service, mut check: Check) {
        if let Some(fault) = service.time.fault() {
            check.fail(&["time"], format_args!("`time` is not valid: {fault}"));
        }
        if let Some(recorded) = service.time.recorded() {
            let fits = |contexts: &Contexts| contexts.list().len() == recorded.responses.len();
            let data = self.data.get(recorded.data);
            let matches = data.is_some_and(|data| data.contexts.as_deref().is_none_or(fits));
            check.require(matches, "time", "does not match its data set");
        }
        check.require(service.pool.is_none_or(|p| p < self.pools.len()), "pool", "does not exist");
        check.require((0.0..=1.0).contains(&service.failure), "failure", "must be from 0 to 1");
        check.require((0.0..=1.0).contains(&service.error), "error", "must be from 0 to 1");
        check.require(
            service.changes.is_sorted_by(|a, b| a.at < b.at),
            "changes",
            "must be in rising order of `at`",
        );
        for (index, change) in service.changes.iter().enumerate() {
            let mut check = check.at(&["changes", &index.to_string()]);
            if let Some(fault) = change.time.as_ref().and_then(Distribution::fault_without_trace) {
                check.fail(&["time"], format_args!("`time` is not valid: {fault}"));
            }
            check.scale(change.scale);
            check.require(
                (0.0..=1.0).contains(&change.failure.unwrap_or(0.0)),
                "failure",
                "must be from 0 to 1",
            );
        }
        if let Some(Sandbox { start, cold_time, .. }) = &service.sandbox {
            check.require(service.pool.is_some(), "sandbox", "needs `servers` or a `pool`");
            for fault in
                cold_time.iter().chain([start]).filter_map(Distribution::fault_without_trace)
            {
                check.fail(
                    &["sandbox"],
                    format_args!("a time of its `sandbox` is not valid: {fault}"),
                );
            }
        }
        check.price("cost", service.cost);
        check.price("compensation", service.compensation.unwrap_or(0.0));
    }
}

fn check_workflow(workflow: &Workflow, check: &mut Check) {
    let before = check.violations.len();
    if workflow.flow().depth() > limits::NESTING {
        return check.fail(
            &["flow"],
            format_args!("its blocks are nested more than {} deep", limits::NESTING),
        );
    }
    check_flow(workflow.flow(), &mut check.at(&["flow"]));
    if workflow.steps().len() > limits::STEPS {
        check.fail(&["flow"], format_args!("it has more than {} steps", limits::STEPS));
    }
    let mut entries = 0.0;
    workflow.flow().traffic(1.0, &mut |_, count| entries += count);
    if check.violations.len() == before && (entries > limits::VISITS || entries.is_nan()) {
        let limit = limits::VISITS;
        check.fail(&["flow"], format_args!("its loops make an instance take over {limit:e} steps"));
    }

    let before = check.violations.len();
    check_arrivals(&workflow.arrivals, &mut check.at(&["arrivals"]));
    check.require(workflow.instances != Some(0), "instances", "must be at least 1");
    let too_many = workflow.expected_instances().is_some_and(|n| n > limits::INSTANCES as f64);
    if check.violations.len() == before && too_many {
        let limit = limits::INSTANCES as f64;
        check.fail(
            &["instances"],
            format_args!("it has more than {limit:e} instances a replication"),
        );
    }
    if workflow.arrivals.is_alone() {
        check.require(workflow.duration.is_none(), "duration", "needs `arrivals`");
        check.require(workflow.start == Time::ZERO, "start", "needs `arrivals`");
    }
    check.require(workflow.duration != Some(Time::ZERO), "duration", "must be above zero");
    if let Some(target) = workflow.target {
        let hint = "must be above 0 and at most 1, such as 0.999 or \"99.9%\"";
        check.require(target > 0.0 && target <= 1.0, "target", hint);
        check.require(workflow.deadline.is_some(), "target", "needs a `deadline`");
    }
    if workflow.recover_within.is_some() {
        check.require(workflow.target.is_some(), "recover_within", "needs a `target`");
        check.require(!workflow.arrivals.is_alone(), "recover_within", "needs `arrivals`");
    }
}

fn check_flow(flow: &Flow, check: &mut Check) {
    match flow {
        Flow::Step(_) => {}
        Flow::Sequence(parts) | Flow::And(parts) => {
            let mut check = check.at(if let Flow::And(_) = flow { &["and"] } else { &[] });
            for (index, part) in parts.iter().enumerate() {
                check_flow(part, &mut check.at(&[&index.to_string()]));
            }
        }
        Flow::Xor(branches) => {
            let probabilities = branches.iter().map(|(p, _)| *p);
            if probabilities.clone().any(|p| p < 0.0) {
                check.fail(&["xor"], "the probabilities of an `xor` cannot be negative");
            } else if !sums_to_one(probabilities.clone()) {
                let sum = (probabilities.sum::<f64>() * 1e9).round() / 1e9 + 0.0;
                check.fail(
                    &["xor"],
                    format_args!("the probabilities of an `xor` sum to {sum}, not 1"),
                );
            }
            for (index, (_, branch)) in branches.iter().enumerate() {
                check_flow(branch, &mut check.at(&["xor", &index.to_string(), "flow"]));
            }
        }
        Flow::Any(branches) => {
            let are_chances = branches.iter().all(|(chance, _)| (0.0..=1.0).contains(chance));
            if !are_chances || branches.iter().all(|(chance, _)| *chance == 0.0) {
                check.fail(&["any"], "an `any` needs each `p` from 0 to 1, and one above 0");
            }
            for (index, (_, branch)) in branches.iter().enumerate() {
                check_flow(branch, &mut check.at(&["any", &index.to_string(), "flow"]));
            }
        }
        Flow::Routes(routes) => {
            check.require(!routes.states().is_empty(), "routes", "needs a state");
            for state in routes.states() {
                check_flow(&state.flow, &mut check.at(&["routes", &state.name, "flow"]));
            }
        }
        Flow::Loop { body, repeat } => {
            let hint = "must be at least 0 and below 1: a loop that always repeats never ends";
            check.at(&["loop"]).require((0.0..1.0).contains(repeat), "repeat", hint);
            check_flow(body, &mut check.at(&["loop", "flow"]));
        }
        Flow::Dag(tasks) => {
            for (index, task) in tasks.iter().enumerate() {
                if task.after.iter().any(|&before| before >= index) {
                    check.fail(&["dag"], format_args!("`{}` waits for a later task", task.name));
                }
                check_flow(&task.flow, &mut check.at(&["dag", &task.name, "flow"]));
            }
        }
    }
}

fn check_arrivals(arrivals: &Arrivals, check: &mut Check) {
    // Gaps are whole nanoseconds, which would distort a faster stream.
    let possible = |rate: f64| (0.0..=1e8).contains(&rate);
    match arrivals {
        Arrivals::Alone => {}
        Arrivals::Poisson(rate) => {
            let hint = "must be a rate above 0 and at most 1e8 a second";
            check.require(*rate > 0.0 && possible(*rate), "poisson", hint);
        }
        Arrivals::Every(gap) => check.require(*gap > Time::ZERO, "every", "must be above zero"),
        Arrivals::At(times) => {
            check.require(!times.is_empty(), "at", "needs at least one time");
            check.require(times.is_sorted(), "at", "must be in rising order");
        }
        Arrivals::Rates { steps, repeat } => {
            let valid = steps.iter().all(|step| possible(step.rate));
            check.require(valid, "rates", "must be from 0 to 1e8 a second");
            let any = steps.iter().any(|step| step.rate > 0.0 && step.duration > Time::ZERO);
            check.require(any || !valid, "rates", "needs a step with a rate and a duration");
            let hint = "must be at least 1, and give at most 1e9 steps in all";
            let total = repeat.saturating_mul(steps.len().max(1) as u64);
            check.at(&["rates"]).require((1..=1_000_000_000).contains(&total), "repeat", hint);
        }
        Arrivals::Closed { clients, think } => {
            let mut check = check.at(&["closed"]);
            let hint = format!("must be from 1 to {}", limits::CLIENTS);
            check.require((1..=limits::CLIENTS).contains(clients), "clients", &hint);
            if let Some(fault) = think.fault_without_trace() {
                check.fail(&["think"], format_args!("`think` is not valid: {fault}"));
            }
        }
    }
}
