//! Reads `[policies]`.

use super::field::{Field, Table};
use super::parts::Parts;
use super::{client, serving};
use crate::engine::Time;
use crate::model::{
    Annealing, Choice, Client, Invoke, Losers, Method, Planning, PolicySettings, Shift, Strategy,
};

pub(super) fn read(top: &Table, parts: &Parts) -> Vec<PolicySettings> {
    let policies = top.named("policies").into_iter();
    policies.map(|(name, field)| field.part("policies", || policy(name, field, parts))).collect()
}

fn policy(name: &str, field: Field, parts: &Parts) -> PolicySettings {
    let table = field.table(&[
        "select",
        "invoke",
        "losers",
        "discipline",
        "activities",
        "deadlines",
        "slack",
        "soft",
        "escalate",
        "admission",
        "pools",
        "replicas",
        "timeout",
        "retry",
        "budget",
    ]);
    let mut policy = PolicySettings::new(name, Invoke::First);
    policy.select = table.get("select").and_then(super::selection::read);
    table.set(&mut policy.invoke, "invoke", |field| invoke(field, &mut policy.client));
    client::apply(&table, &mut policy.client);
    let losers = [("run", Losers::Run), ("dequeue", Losers::Dequeue), ("abort", Losers::Abort)];
    table.set(&mut policy.losers, "losers", |field| field.word(&losers));
    policy.deadlines = super::deadlines::read(&table, parts);
    policy.in_flight = serving::apply(&table, &mut policy.serving);
    let own = table.named("pools").into_iter().filter_map(|(name, field)| {
        Some((
            field.found_at_key(parts.named_pool(name))?,
            field.table(&["discipline", "admission"]),
        ))
    });
    let listed = parts.pool_tables().map(|(pool, table)| (pool, table.clone()));
    for (pool, table) in listed.chain(own) {
        if serving::apply(
            &table,
            policy.serving_by_pool.entry(pool).or_insert_with(|| policy.serving.clone()),
        )
        .is_some()
        {
            table.get("admission").inspect(|field| {
                field.fail_here(
                    "`in_flight` counts instances, so it belongs to a policy and not to a pool",
                )
            });
        }
    }
    let transits =
        parts.model.activities.iter().enumerate().filter(|(_, activity)| activity.transit);
    for (index, _) in transits {
        policy.invoke_by_activity.insert(index, Invoke::First);
        policy.client_by_activity.insert(index, Client::PLAIN);
    }
    for (name, field) in table.named("activities") {
        let (own, mut client) =
            (field.table(&[&["invoke"], &client::KEYS[..]].concat()), policy.client);
        let invoke = own.get("invoke").and_then(|field| {
            (client.hedge_chance, client.hedge_only_idle) = (1.0, false);
            invoke(field, &mut client)
        });
        client::apply(&own, &mut client);
        let activity = field.found_at_key(parts.named_activity(name));
        policy.invoke_by_activity.extend(activity.zip(invoke));
        policy.client_by_activity.extend(activity.zip(Some(client)));
    }
    policy
}

fn invoke(field: Field, client: &mut Client) -> Option<Invoke> {
    Some(
        match field.kind(&[
            "first",
            "parallel",
            "sequential",
            "schedule",
            "hedge",
            "staggered",
            "dynamic",
            "adaptive",
        ])? {
            ("sequential", Some(settings)) => Invoke::Sequential {
                timeout: settings.table(&["timeout"]).require("timeout")?.duration()?,
            },
            ("sequential", None) => {
                return field
                    .refuse("needs a time-out, as in { sequential = { timeout = \"1s\" } }");
            }
            ("schedule", Some(offsets)) => Invoke::Schedule(
                offsets.list(|f| if f.is("never") { Some(Time::NEVER) } else { f.duration() })?,
            ),
            ("schedule", None) => {
                return field.refuse("needs offsets, as in { schedule = [0, \"300ms\"] }");
            }
            ("hedge", settings) => Invoke::Hedge(client::hedge(settings, client)?),
            ("first", settings) => {
                settings.map(|settings| settings.table(&[]));
                Invoke::First
            }
            (kind, settings) => Invoke::Planned(planning(kind, settings)),
        },
    )
}

fn planning(kind: &str, settings: Option<Field>) -> Planning {
    const KEYS: [&str; 8] =
        ["shortlist", "per_activity", "method", "selection", "shift", "moves", "lambda", "window"];
    let (strategy, keys) = match kind {
        "parallel" => (Strategy::Parallel, &KEYS[..2]),
        "adaptive" => (Strategy::Adaptive, &KEYS[..1]),
        "staggered" => (Strategy::Staggered, &KEYS[..6]),
        _ => (Strategy::Dynamic { lambda: 0.5, window: 5 }, &KEYS[..]),
    };
    let mut planning = Planning::new(strategy);
    let Some(table) = settings.map(|settings| settings.table(keys)) else { return planning };
    table.set(&mut planning.per_activity, "per_activity", Field::flag);
    planning.shortlist = table.get("shortlist").and_then(|field| field.whole(1..=1_000_000));
    if let Strategy::Dynamic { lambda, window } = &mut planning.strategy {
        table.set(lambda, "lambda", Field::share);
        table.set(window, "window", |field| field.whole(1..=1_000_000));
    }
    let mut annealing = Annealing::default();
    let choices = [("temperature", Choice::Temperature), ("fraction", Choice::Fraction)];
    let shifts =
        [("random", Shift::Random), ("fixed", Shift::Fixed), ("temperature", Shift::Temperature)];
    table.set(&mut annealing.choice, "selection", |field| field.word(&choices));
    table.set(&mut annealing.shift, "shift", |field| field.word(&shifts));
    table.set(&mut annealing.moves, "moves", |field| field.whole(1..=100_000_000));
    // These keys belong to the paper's search, and so ask for it.
    if KEYS[3..6].iter().any(|key| table.get(key).is_some()) || planning.per_activity {
        planning.method = Method::Anneal(annealing);
    }
    let methods = [
        ("anneal", Method::Anneal(annealing)),
        ("brute_force", Method::BruteForce),
        ("direct", Method::Direct),
    ];
    let methods = &methods[..if kind == "staggered" { 3 } else { 2 }];
    table.set(&mut planning.method, "method", |field| field.word(methods));
    if let Some(idle) = KEYS[3..6]
        .iter()
        .find_map(|key| table.get(key))
        .filter(|_| !matches!(planning.method, Method::Anneal(_)))
    {
        idle.fail_at_key(format_args!("`{}` is a setting of `method = \"anneal\"`", idle.key));
    }
    planning
}
