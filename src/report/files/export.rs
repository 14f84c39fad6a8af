//! A plan as a client's configuration.

use crate::engine::Time;
use crate::model::{Activity, Client, Model, Replicas, Workflow};
use crate::plan::{Plan, StepPlan, Target};
use crate::policy::Schedule;
use indexmap::IndexMap;
use serde_json::{Value, json};

/// The errors after which another call may succeed.
const TRANSIENT: [&str; 4] = ["UNAVAILABLE", "INTERNAL", "UNKNOWN", "ABORTED"];
/// Envoy counts hedges as retries, and by default allows 3 at a time. This is its default for requests.
const CONCURRENT: u32 = 1_024;

/// One activity, as a client calls it.
struct Route<'a> {
    workflow: &'a Workflow,
    activity: &'a Activity,
    step: &'a StepPlan,
    client: Client,
    /// `package.Service` and `Method`, each if it is known.
    name: (Option<&'a str>, Option<&'a str>),
}

/// A duration as Protocol Buffers write it in JSON.
fn duration(time: Time) -> String {
    let digits = format!("{}.{:09}", time.0 / 1_000_000_000, time.0 % 1_000_000_000);
    format!("{}s", digits.trim_end_matches('0').trim_end_matches('.'))
}

impl Route<'_> {
    /// The extra calls and the gap between them.
    fn hedge(&self) -> Option<(usize, Time)> {
        let attempts = self.step.schedule.attempts();
        attempts.get(1).map(|second| (attempts.len() - 1, second.offset))
    }

    fn grpc(&self) -> Value {
        let (mut config, retry) = (json!({ "name": [{}] }), self.client.retry);
        self.name.0.inspect(|service| config["name"][0]["service"] = json!(service));
        self.name.1.inspect(|method| config["name"][0]["method"] = json!(method));
        // A `timeout` is left out: grpc-js reads "0.3s" as 3 ns, and grpcio fails calls under "0.9s" at once.
        if let Some((count, delay)) = self.hedge() {
            config["hedgingPolicy"] = json!({ "maxAttempts": count + 1, "hedgingDelay": duration(delay), "nonFatalStatusCodes": TRANSIENT });
        } else if retry.count > 0 {
            config["retryPolicy"] = json!({
                "maxAttempts": retry.count + 1,
                "initialBackoff": duration(retry.backoff),
                "maxBackoff": duration(retry.max_backoff),
                "backoffMultiplier": retry.multiplier,
                "retryableStatusCodes": TRANSIENT,
            });
        }
        config
    }

    fn envoy(&self) -> Value {
        let (retry, millisecond) = (self.client.retry, Time::from_millis(1));
        // A hedge waits for the retry's back-off too; the shortest leaves no jitter.
        let (count, timeout, backoff) = match self.hedge() {
            Some((count, delay)) => (count, delay.max(millisecond), [millisecond; 2]),
            None => (retry.count as usize, self.client.timeout, [retry.backoff, retry.max_backoff]),
        };
        // Left out, the time-out would be 15 s.
        let mut action = json!({ "cluster": self.activity.name, "timeout": duration(self.workflow.deadline.unwrap_or_default()) });
        if count > 0 {
            action["retry_policy"] = json!({
                "retry_on": "5xx,unavailable,internal",
                "num_retries": count,
                "retry_back_off": { "base_interval": duration(backoff[0]), "max_interval": duration(backoff[1]) },
                "retry_host_predicate": [{
                    "name": "envoy.retry_host_predicates.previous_hosts",
                    "typed_config": { "@type": "type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate" },
                }],
                "host_selection_retry_max_attempts": 3,
            });
        }
        if timeout != Time::NEVER {
            action["retry_policy"]["per_try_timeout"] = json!(duration(timeout));
        }
        if self.hedge().is_some() {
            action["hedge_policy"] = json!({ "hedge_on_per_try_timeout": true });
        }
        let matched = match self.name {
            (Some(service), Some(method)) => json!({ "path": format!("/{service}/{method}") }),
            // Without the last slash, `/shop.Cart` would catch `/shop.CartAdmin` too.
            (Some(service), None) => json!({ "prefix": format!("/{service}/") }),
            (None, _) => json!({ "prefix": "/" }),
        };
        json!({ "match": matched, "route": action })
    }

    fn plain(&self, model: &Model) -> Value {
        let seconds = |time: Time| (time != Time::NEVER).then(|| time.secs());
        let calls = |schedule: &Schedule| -> Value {
            let service =
                |candidate: usize| &model.services[self.activity.services[candidate]].name;
            let all = schedule.attempts().iter();
            all.map(|one| json!({ "service": service(one.candidate), "offset": one.offset.secs(), "timeout": seconds(one.timeout.min(self.client.timeout)) })).collect()
        };
        let Client { replicas, retry, budget, hedge_chance, hedge_only_idle, .. } = self.client;
        let table = self.step.by_time_left.as_ref();
        let rows = table.map(|table| {
            table
                .rows
                .iter()
                .map(|(left, own)| json!({ "least_time_left": left.secs(), "calls": calls(own) }))
                .collect::<Value>()
        });
        json!({
            "workflow": self.workflow.name,
            "activity": self.activity.name,
            "deadline": self.workflow.deadline.map(Time::secs),
            "calls": calls(table.map_or(&self.step.schedule, |table| &table.late)),
            "by_time_left": rows,
            "replicas": (["listed", "random", "round_robin", "least_loaded", "rotation", "independent"][replicas as usize]),
            "hedge_probability": hedge_chance,
            "hedge_only_idle": hedge_only_idle,
            "retry": (retry.count > 0).then(|| json!({
                "count": retry.count, "backoff": retry.backoff.secs(), "multiplier": retry.multiplier,
                "max_backoff": seconds(retry.max_backoff), "jitter": retry.jitter,
            })),
            "budget": budget.map(|budget| json!({ "ratio": budget.ratio, "burst": budget.burst })),
        })
    }
}

/// The configuration that makes a `target` follow `plan`, which must be one that it can express.
/// `method` is the `package.Service/Method` of a model with one activity; by default that is any.
///
/// # Errors
/// If a step is planned during the run, one activity is called in two ways, or unless `repeats` allows
/// it, an activity with compensation could be called twice.
pub fn configuration(
    target: Target,
    model: &Model,
    plan: &Plan,
    method: Option<&str>,
    repeats: bool,
) -> Result<Value, String> {
    let (mut routes, alone) =
        (Vec::new(), model.activities.iter().filter(|activity| !activity.transit).count() == 1);
    if method.is_some() && !alone {
        return Err(
            "--method is for one activity; name each of several as `package.Service/Method`".into(),
        );
    }
    for ((workflow, own), invocations) in
        model.workflows.iter().zip(&plan.workflows).zip(&plan.policy.invocations)
    {
        for ((&index, step), invocation) in workflow.steps().iter().zip(&own.steps).zip(invocations)
        {
            let (activity, client) =
                (&model.activities[index], plan.policy.rules(index).copied().unwrap_or_default());
            let priced = activity
                .services
                .iter()
                .any(|&service| activity.compensation_of(&model.services[service]) > 0.0);
            if invocation.fixed().is_none() && step.by_time_left.is_none() {
                return Err("a `dynamic` plan is made during the run and cannot be exported; use `adaptive`".into());
            } else if priced
                && !repeats
                && (invocation.fixed().is_none()
                    || step.schedule.attempts().len() > 1
                    || client.retry.count > 0)
            {
                return Err(format!(
                    "activity `{}` has compensation, so a second call may do its work twice, and a client undoes nothing; give --allow-compensation if yours does",
                    activity.name
                ));
            }
            let name = method
                .or((!alone || activity.name.contains('/')).then_some(&activity.name))
                .map(|name| name.trim_start_matches('/'));
            let name = name.map_or((None, None), |name| {
                name.split_once('/')
                    .map_or((Some(name), None), |(service, method)| (Some(service), Some(method)))
            });
            routes.extend((!activity.transit).then_some(Route {
                workflow,
                activity,
                step,
                client,
                name,
            }));
        }
    }
    if target == Target::Envoy {
        // The first route that matches is taken, so a method goes before its whole service.
        routes.sort_by_key(|route| route.name.1.is_none());
    }
    let distinct = |entry: &dyn Fn(&Route) -> Value| {
        let mut all: IndexMap<&str, Value> = IndexMap::new();
        for route in &routes {
            if *all.entry(&route.activity.name).or_insert_with(|| entry(route)) != entry(route) {
                return Err(format!(
                    "activity `{}` stands at steps with different plans or deadlines, and a client has one for it",
                    route.activity.name
                ));
            }
        }
        Ok(all.into_values().collect::<Value>())
    };
    Ok(match target {
        Target::Grpc => {
            let mut config = json!({ "methodConfig": distinct(&|route| route.grpc())? });
            if routes.iter().any(|route| route.client.replicas != Replicas::Listed) {
                config["loadBalancingConfig"] = json!([{ "round_robin": {} }]);
            }
            config
        }
        Target::Envoy => json!({
            "routes": distinct(&|route| route.envoy())?,
            "clusters": distinct(&|route| json!({ "name": route.activity.name, "circuit_breakers": { "thresholds": [{ "max_retries": CONCURRENT }] } }))?,
        }),
        Target::Json => {
            json!({ "format": 1, "steps": routes.iter().map(|route| route.plain(model)).collect::<Value>() })
        }
    })
}
