//! Reads a policy's `deadlines`, `slack`, `soft` and `escalate`.

use super::field::{Field, Table};
use super::parts::Parts;
use crate::engine::Time;
use crate::model::{Allocation, DeadlineSettings, Removal, Slack, Soft};

const SLACK: [(&str, Slack); 7] = [
    ("tsl", Slack::Total),
    ("none", Slack::None),
    ("pex", Slack::Execution),
    ("pes", Slack::Escalation),
    ("plo", Slack::Load),
    ("eqs", Slack::Equal),
    ("eqf", Slack::Flexibility),
];

pub(super) fn read(policy: &Table, parts: &Parts) -> Option<DeadlineSettings> {
    let slack = policy.get("slack").and_then(|field| field.word(&SLACK));
    let own = matches!(slack, Some(Slack::Equal | Slack::Flexibility));
    let mut settings = match policy.get("deadlines").filter(|field| !field.is_off()) {
        Some(field) => allocation(field, parts)?,
        None if own => DeadlineSettings::default(),
        None => {
            let idle = ["slack", "soft", "escalate"].into_iter().find_map(|key| policy.get(key))?;
            idle.fail_at_key(format_args!("`{}` needs `deadlines`", idle.key));
            return None;
        }
    };
    if let Some((slack, field)) = slack.zip(policy.get("slack")) {
        if settings.slack != Slack::Total || own && settings.allocation != Allocation::Ultimate {
            field.fail_here("`eqs` and `eqf` share out the whole deadline, so they go with no other `deadlines` or `slack`");
        }
        settings.slack = slack;
    }
    let removals =
        [("deadline", Removal::AtDeadline), ("start", Removal::AtStart), ("end", Removal::AtEnd)];
    policy.set(&mut settings.removal, "escalate", |field| field.word(&removals));
    settings.soft = policy.get("soft").and_then(|field| {
        let table = field.table();
        let distance = table.get("distance").and_then(Field::duration).unwrap_or(Time::ZERO);
        let overrun = table.require("overrun")?;
        Some(Soft {
            distance,
            overrun: if overrun.node.as_text().is_some() {
                overrun.share()?
            } else {
                overrun.number()?
            },
        })
    });
    Some(settings)
}

fn allocation(field: Field, parts: &Parts) -> Option<DeadlineSettings> {
    let (kind, table) = field.kind()?;
    let mut settings = DeadlineSettings::default();
    if kind == "given" {
        let Some(table) = table else {
            return field.refuse("needs times, as in { given = { check = \"1s\" } }");
        };
        let time = |(name, field): (&str, Field)| {
            field.found_at_key(parts.named_activity(name)).zip(field.duration())
        };
        settings.allocation =
            Allocation::Given(table.entries().into_iter().filter_map(time).collect());
        return Some(settings);
    }
    let mut expected = false;
    if let Some(table) = table.map(|table| table.table()) {
        settings.rate = table.get("rate").and_then(Field::number);
        table.set(&mut settings.printed_sharing, "shared", |field| {
            field.word(&[("exact", false), ("printed", true)])
        });
        if kind == "bqn" {
            table.set(&mut expected, "blocks", |field| {
                field.word(&[("longest", false), ("expected", true)])
            });
        }
    }
    match kind {
        "tuned" => settings.allocation = Allocation::Tuned,
        "ed" => settings.allocation = Allocation::Effective,
        "bqn" => settings.allocation = Allocation::Bqn { expected },
        "eqs" => settings.slack = Slack::Equal,
        "eqf" => settings.slack = Slack::Flexibility,
        _ => {}
    }
    Some(settings)
}
