//! What real clients can express.

use crate::engine::Time;
use crate::model::{
    Client, Delay, Hedge, Invoke, Losers, Model, PolicySettings, Replicas, Retry, Strategy,
};
use indexmap::IndexSet;

const MILLISECOND: Time = Time::from_millis(1);

/// A kind of client configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A gRPC service config: up to 4 hedges at one delay, or up to 4 retries
    Grpc,
    /// Envoy routes and clusters: hedges at one delay, or retries with a time-out
    Envoy,
    /// Any plan, as plain JSON
    Json,
}

impl Target {
    /// Every kind of client.
    pub const ALL: [Target; 3] = [Target::Grpc, Target::Envoy, Target::Json];

    /// The name of its file.
    pub fn file(self) -> &'static str {
        ["grpc.json", "envoy.json", "plan.json"][self as usize]
    }

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        ["grpc", "envoy", "json"][self as usize]
    }

    /// Which clients obey its configuration, and what their user must still set, in whole lines.
    pub fn advice(self) -> &'static str {
        match self {
            Target::Grpc => {
                "Set the deadline on each call yourself: several clients misread one in a service config.\n\
                 Java, .NET and Node hedge. Go, Python and the other clients built on C neither hedge nor retry under a hedgingPolicy.\n"
            }
            Target::Envoy => {
                "Merge `routes` into a virtual host and `clusters` into yours, whose hosts are to take turns.\n\
                 Envoy repeats no call that ends in UNKNOWN, ABORTED or 429, and hedges none whose body passes its buffer or whose headers have come.\n"
            }
            Target::Json => "",
        }
    }

    /// Where the client's calls go, if that is not as `client` has it. `concurrent` is whether the model
    /// says what other calls the client makes meanwhile.
    fn balancing(
        self,
        client: &Client,
        hedges: bool,
        concurrent: bool,
    ) -> Option<(Replicas, &'static str)> {
        match self {
            Target::Envoy => Some((
                Replicas::RoundRobin,
                "calls go to an activity's services in turn, as a cluster sends them",
            )),
            // Without a balancer, a channel stays with its first address.
            Target::Grpc if !hedges && client.replicas == Replicas::Listed => None,
            Target::Grpc if concurrent => Some((
                Replicas::Rotation,
                "every call takes the next service in turn, so a repeat can return to the same one",
            )),
            Target::Grpc => Some((
                Replicas::Independent,
                "every call goes to any service, so a repeat can return to the same one",
            )),
            Target::Json => None,
        }
        .filter(|(replicas, _)| *replicas != client.replicas)
    }

    /// The nearest policy to `settings` that this client can follow, and what had to change. What it
    /// cannot follow as given is planned afresh, as uniform hedging.
    ///
    /// # Errors
    /// If that needs a target and the workflow has none, or would drop a guard against overload.
    pub fn nearest(
        self,
        model: &Model,
        settings: &PolicySettings,
    ) -> Result<(PolicySettings, Vec<String>), String> {
        let (mut nearest, mut changes) = (settings.clone(), IndexSet::new());
        for workflow in model.workflows.iter().filter(|_| self != Target::Json) {
            let steps = workflow.steps().iter().copied();
            for activity in steps.filter(|&activity| !model.activities[activity].transit) {
                let (given, listed) =
                    (settings.invoke_of(activity), model.activities[activity].services.len());
                let mut client = *settings.client_of(activity);
                if client.budget.is_some() || client.hedge_only_idle {
                    return Err(format!(
                        "{} has no such `budget` or `idle` as guards the calls of `{}`, and without it they may overload the servers; set it to false to export them unguarded",
                        self.name(),
                        model.activities[activity].name
                    ));
                }
                let invoke = self.invoke(given, listed, workflow.target.is_some(), &mut client).ok_or_else(|| {
                    format!("{} cannot follow the calls of `{}` as given, and workflow `{}` has no `target` to plan others for", self.name(), model.activities[activity].name, workflow.name)
                })?;
                if invoke.planned_hedge().is_some() && given.planned_hedge().is_none() {
                    changes
                        .insert("its calls are planned afresh, as a count of hedges and one delay");
                } else if matches!((&invoke, given), (Invoke::Hedge(new), Invoke::Hedge(old)) if new != old)
                {
                    changes.insert(
                        "hedges are at most as many as the client allows, whole milliseconds apart",
                    );
                }
                let hedges = invoke != Invoke::First;
                let balancing = self.balancing(&client, hedges, !workflow.arrivals.is_alone());
                if let Some((replicas, change)) =
                    balancing.filter(|_| listed > 1 && settings.select.is_none())
                {
                    client.replicas = replicas;
                    changes.insert(change);
                }
                self.limit(&mut client, hedges, &mut changes);
                nearest.invoke_by_activity.insert(activity, invoke);
                nearest.client_by_activity.insert(activity, client);
            }
        }
        // A client cancels its losers, but only the scenario knows whether the server then stops.
        let simple = model.pools.is_empty()
            && model.activities.iter().all(|activity| activity.compensation == 0.0);
        nearest.losers = if simple
            && self != Target::Json
            && model.services.iter().all(|s| s.compensation.is_none())
        {
            Losers::Abort
        } else {
            nearest.losers
        };
        Ok((nearest, changes.into_iter().map(Into::into).collect()))
    }

    fn most(self) -> u32 {
        if self == Target::Grpc { 4 } else { crate::model::limits::TRIES }
    }

    fn invoke(
        self,
        given: &Invoke,
        listed: usize,
        aimed: bool,
        client: &mut Client,
    ) -> Option<Invoke> {
        // Envoy hedges on a time-out, which cannot be zero.
        let least = u64::from(self == Target::Envoy);
        let fixed = |count: u32, delay: Time| {
            let delay = Delay::Fixed(
                MILLISECOND * ((delay.0 + MILLISECOND.0 / 2) / MILLISECOND.0).max(least),
            );
            if count == 0 {
                Invoke::First
            } else {
                Invoke::Hedge(Hedge { count: count.min(self.most()), delay })
            }
        };
        let planned = |count: u32, step: Time| {
            Invoke::Hedge(Hedge {
                count: count.min(self.most()),
                delay: Delay::Planned(MILLISECOND * step.0.div_ceil(MILLISECOND.0)),
            })
        };
        match given {
            Invoke::First => Some(Invoke::First),
            &Invoke::Hedge(Hedge { count, delay: Delay::Fixed(delay) }) => {
                Some(fixed(count, delay))
            }
            &Invoke::Hedge(Hedge { count, delay: Delay::Planned(step) }) => {
                Some(planned(count, step))
            }
            &Invoke::Hedge(Hedge { count, delay }) => {
                Some(Invoke::Hedge(Hedge { count: count.min(self.most()), delay }))
            }
            Invoke::Schedule(offsets)
                if offsets.iter().zip(0..).all(|(&offset, place)| {
                    offset != Time::NEVER
                        && offset == *offsets.get(1).unwrap_or(&Time::ZERO) * place
                }) =>
            {
                Some(fixed(offsets.len() as u32 - 1, *offsets.get(1).unwrap_or(&Time::ZERO)))
            }
            &Invoke::Sequential { timeout } if self == Target::Envoy => {
                (client.timeout, client.retry.count) =
                    (timeout, client.retry.count + listed as u32 - 1);
                Some(Invoke::First)
            }
            Invoke::Planned(planning) if planning.strategy == Strategy::Parallel && !aimed => {
                Some(fixed(listed as u32 - 1, Time::ZERO))
            }
            _ => aimed.then(|| planned(4, MILLISECOND)),
        }
    }

    fn limit(self, client: &mut Client, hedges: bool, changes: &mut IndexSet<&'static str>) {
        let given = *client;
        let Retry { count, backoff, max_backoff, .. } = given.retry;
        let backoff = MILLISECOND * backoff.0.div_ceil(MILLISECOND.0).max(1);
        let max_backoff =
            if max_backoff == Time::NEVER { backoff * 1_000 } else { max_backoff.max(backoff) };
        client.retry = match self {
            _ if hedges || count == 0 => Retry::immediate(0),
            Target::Grpc => Retry {
                count: count.min(self.most()),
                backoff,
                max_backoff,
                jitter: (0.8, 1.2),
                ..given.retry
            },
            _ => Retry { count, backoff, max_backoff, multiplier: 2.0, jitter: (0.0, 1.0) },
        };
        client.timeout = if hedges || self == Target::Grpc { Time::NEVER } else { given.timeout };
        client.hedge_chance = 1.0;
        let notes = [
            (hedges && count > 0, "a call that is hedged is not retried as well"),
            (
                !hedges && count > 0 && client.retry != given.retry,
                "retries have the client's own jitter and limits, and a back-off of at least 1 ms",
            ),
            (client.timeout != given.timeout, "single calls have no time-out"),
            (given.hedge_chance < 1.0, "every hedge that is due is sent"),
        ];
        changes.extend(notes.into_iter().filter_map(|(changed, note)| changed.then_some(note)));
    }
}
