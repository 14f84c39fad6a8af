//! Reads `[policies]`.

use super::field::{Field, Table};
use super::parts::Parts;
use crate::engine::Time;
use crate::model::{Invoke, Losers, PolicySettings};

pub(super) fn read(top: &Table, parts: &Parts) -> Vec<PolicySettings> {
    let policies = top.named("policies").into_iter();
    policies.map(|(name, field)| field.part("policies", || policy(name, field, parts))).collect()
}

fn policy(name: &str, field: Field, parts: &Parts) -> PolicySettings {
    let table = field.table(&["invoke", "losers", "discipline", "activities"]);
    let mut policy = PolicySettings::new(name, Invoke::First);
    table.set(&mut policy.invoke, "invoke", invoke);
    let losers = [("run", Losers::Run), ("dequeue", Losers::Dequeue), ("abort", Losers::Abort)];
    table.set(&mut policy.losers, "losers", |field| field.word(&losers));
    table.get("discipline").map(|field| field.word(&[("fifo", ())]));
    for (name, field) in table.named("activities") {
        let invoke = field.table(&["invoke"]).require("invoke").and_then(invoke);
        policy
            .invoke_by_activity
            .extend(field.found_at_key(parts.named_activity(name)).zip(invoke));
    }
    policy
}

fn invoke(field: Field) -> Option<Invoke> {
    Some(match field.kind(&["first", "parallel", "sequential", "schedule"])? {
        ("sequential", Some(settings)) => Invoke::Sequential {
            timeout: settings.table(&["timeout"]).require("timeout")?.duration()?,
        },
        ("sequential", None) => {
            return field.refuse("needs a time-out, as in { sequential = { timeout = \"1s\" } }");
        }
        ("schedule", Some(offsets)) => Invoke::Schedule(
            offsets.list(|f| if f.is("never") { Some(Time::NEVER) } else { f.duration() })?,
        ),
        ("schedule", None) => {
            return field.refuse("needs offsets, as in { schedule = [0, \"300ms\"] }");
        }
        (kind, settings) => {
            settings.map(|settings| settings.table(&[]));
            if kind == "first" { Invoke::First } else { Invoke::Parallel }
        }
    })
}
