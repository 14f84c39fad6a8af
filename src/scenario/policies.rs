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
    let table = field.table();
    let mut policy = PolicySettings::new(name, Invoke::First);
    policy.select = table.get("select").and_then(super::selection::read);
    table.set(&mut policy.invoke, "invoke", |field| invoke(field, &mut policy.client));
    client::apply(&table, &mut policy.client);
    let losers = [("run", Losers::Run), ("dequeue", Losers::Dequeue), ("abort", Losers::Abort)];
    table.set(&mut policy.losers, "losers", |field| field.word(&losers));
    policy.deadlines = super::deadlines::read(&table, parts);
    policy.in_flight = serving::apply(&table, &mut policy.serving);
    let own = table.named("pools").into_iter().filter_map(|(name, field)| {
        Some((field.found_at_key(parts.named_pool(name))?, field.table()))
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
        let (own, mut client) = (field.table(), policy.client);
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
    Some(match field.kind()? {
        ("sequential", Some(settings)) => {
            Invoke::Sequential { timeout: settings.table().require("timeout")?.duration()? }
        }
        ("sequential", None) => {
            return field.refuse("needs a time-out, as in { sequential = { timeout = \"1s\" } }");
        }
        ("schedule", Some(offsets)) => Invoke::Schedule(
            offsets.list(|f| if f.is("never") { Some(Time::NEVER) } else { f.duration() })?,
        ),
        ("schedule", None) => {
            return field.refuse("needs offsets, as in { schedule = [0, \"300ms\"] }");
        }
        ("hedge", settings) => Invoke::Hedge(client::hedge(settings, client)?),
        ("first", settings) => {
            settings.map(|settings| settings.table());
            Invoke::First
        }
        (kind, settings) => Invoke::Planned(planning(kind, settings)),
    })
}

fn planning(kind: &str, settings: Option<Field>) -> Planning {
    let mut planning = Planning::new(match kind {
        "parallel" => Strategy::Parallel,
        "adaptive" => Strategy::Adaptive,
        "staggered" => Strategy::Staggered,
        _ => Strategy::Dynamic { lambda: 0.5, window: 5 },
    });
    let Some(table) = settings.map(Field::table) else { return planning };
    planning.shortlist = table.get("shortlist").and_then(|field| field.whole(1..=1_000_000));
    if table.allows("per_activity") {
        table.set(&mut planning.per_activity, "per_activity", Field::flag);
    }
    if let Strategy::Dynamic { lambda, window } = &mut planning.strategy {
        table.set(lambda, "lambda", Field::share);
        table.set(window, "window", |field| field.whole(1..=1_000_000));
    }
    if table.allows("method") {
        search(&table, &mut planning);
    } else if planning.per_activity {
        planning.method = Method::Anneal(Annealing::default());
    }
    planning
}

/// Reads how a planner searches for its schedules.
fn search(table: &Table, planning: &mut Planning) {
    let mut annealing = Annealing::default();
    let choices = [("temperature", Choice::Temperature), ("fraction", Choice::Fraction)];
    let shifts =
        [("random", Shift::Random), ("fixed", Shift::Fixed), ("temperature", Shift::Temperature)];
    table.set(&mut annealing.choice, "selection", |field| field.word(&choices));
    table.set(&mut annealing.shift, "shift", |field| field.word(&shifts));
    table.set(&mut annealing.moves, "moves", |field| field.whole(1..=100_000_000));
    // These keys belong to the paper's search, and so ask for it.
    let of_annealing = ["selection", "shift", "moves"].into_iter().find_map(|key| table.get(key));
    if of_annealing.is_some() || planning.per_activity {
        planning.method = Method::Anneal(annealing);
    }
    let mut methods =
        vec![("anneal", Method::Anneal(annealing)), ("brute_force", Method::BruteForce)];
    if planning.strategy == Strategy::Staggered {
        methods.push(("direct", Method::Direct));
    }
    table.set(&mut planning.method, "method", |field| field.word(&methods));
    if let Some(idle) = of_annealing
        && !matches!(planning.method, Method::Anneal(_))
    {
        idle.fail_at_key(format_args!("`{}` is a setting of `method = \"anneal\"`", idle.key));
    }
}
