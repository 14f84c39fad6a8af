//! Reads a client's rules, hedges, and `[[faults]]`.

use super::field::{Field, Table};
use super::parts::Parts;
use crate::engine::Time;
use crate::model::{Budget, Client, Delay, Effect, Fault, Hedge, Replicas, Retry, limits};

/// Changes `client` by the rules that `table` has. `false` turns a rule off.
pub(super) fn apply(table: &Table, client: &mut Client) {
    let replicas = [
        ("listed", Replicas::Listed),
        ("random", Replicas::Random),
        ("round_robin", Replicas::RoundRobin),
        ("least_loaded", Replicas::LeastLoaded),
    ];
    table.set(&mut client.replicas, "replicas", |field| field.word(&replicas));
    table.set(&mut client.timeout, "timeout", |field| {
        if field.is_off() { Some(Time::NEVER) } else { field.duration() }
    });
    table.set(&mut client.retry, "retry", retry);
    table.set(&mut client.budget, "budget", |field| {
        if field.is_off() { Some(None) } else { budget(field).map(Some) }
    });
}

fn retry(field: Field) -> Option<Retry> {
    let count = |field: Field| field.whole(0..=limits::TRIES);
    if !field.is_table() {
        return Some(Retry::immediate(if field.is_off() { 0 } else { count(field)? }));
    }
    let table = field.table();
    let mut retry = Retry::immediate(table.require("count").and_then(count).unwrap_or(0));
    table.set(&mut retry.backoff, "backoff", Field::duration);
    table.set(&mut retry.multiplier, "multiplier", Field::positive);
    table.set(&mut retry.max_backoff, "max_backoff", Field::duration);
    table.set(&mut retry.jitter, "jitter", |field| match field.is("full") {
        true => Some((0.0, 1.0)),
        false => field.share().map(|share| (1.0 - share, 1.0 + share)),
    });
    Some(retry)
}

fn budget(field: Field) -> Option<Budget> {
    let mut budget = Budget { ratio: 0.0, burst: 10.0 };
    if !field.is_table() {
        return Some(Budget { ratio: field.share()?, ..budget });
    }
    let table = field.table();
    table.set(&mut budget.burst, "burst", Field::number);
    Some(Budget { ratio: table.require("ratio")?.share()?, ..budget })
}

/// Without a `delay` or a `quantile` it is planned. Its gates go into `client`.
pub(super) fn hedge(settings: Option<Field>, client: &mut Client) -> Option<Hedge> {
    let mut hedge = Hedge { count: 4, delay: Delay::Planned(Time::from_millis(1)) };
    let Some(settings) = settings else { return Some(hedge) };
    let table = settings.table();
    let timings = ["delay", "quantile", "step"];
    if timings.iter().any(|key| table.get(key).is_some()) {
        let field = table.one_of(&timings)?;
        hedge = match field.key {
            "delay" => Hedge { count: 1, delay: Delay::Fixed(field.duration()?) },
            "quantile" => Hedge { count: 1, delay: Delay::Quantile(field.share()?) },
            _ => Hedge { delay: Delay::Planned(field.duration()?), ..hedge },
        };
    }
    table.set(&mut hedge.count, "count", |field| field.whole(0..=limits::TRIES));
    table.set(&mut client.hedge_chance, "probability", Field::share);
    table.set(&mut client.hedge_only_idle, "idle", Field::flag);
    Some(hedge)
}

pub(super) fn fault(field: Field, parts: &Parts) -> Option<Fault> {
    let table = field.table();
    let [from, to] = ["from", "to"].map(|key| table.require(key).and_then(Field::duration));
    let (subject, factor) =
        (table.one_of(&["stall", "slow", "surge"])?, || table.require("factor")?.positive());
    let services = || subject.found(parts.named_services(subject.text()?));
    let effect = match subject.key {
        "slow" => Effect::Slow(services()?, factor()?),
        "surge" => Effect::Surge(subject.found(parts.named_workflow(subject.text()?))?, factor()?),
        _ => {
            table.get("factor").inspect(|factor| factor.fail_at_key("a stall has no `factor`"));
            Effect::Stall(services()?)
        }
    };
    Some(Fault { from: from?, to: to?, effect })
}
