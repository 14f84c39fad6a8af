//! Reads disciplines, admission rules and sandboxes.

use super::distribution;
use super::field::{Field, Table};
use crate::engine::Time;
use crate::model::{AdmissionRule, Distribution, Estimator, Order, Sandbox, Serving, Sharing};

/// Overwrites what `table` says of `discipline` and `admission`. Returns its cap on instances.
pub(super) fn apply(table: &Table, serving: &mut Serving) -> Option<u64> {
    if let Some(discipline) = table.get("discipline").and_then(discipline) {
        (serving.order, serving.sharing) = discipline;
    }
    let (field, mut in_flight) = (table.get("admission")?, None);
    let rules = if field.is_off() {
        Some(Vec::new())
    } else {
        field.items(|field| rule(field, &mut in_flight))
    };
    serving.admission = rules?.into_iter().flatten().collect();
    in_flight
}

fn interval(field: Field) -> Option<Time> {
    field.duration().and_then(|time| {
        if time > Time::ZERO { Some(time) } else { field.refuse("must be above zero") }
    })
}

fn discipline(field: Field) -> Option<(Order, Sharing)> {
    let (kind, settings) = field.kind()?;
    let table = settings.map(Field::table);
    let setting = |key: &str| table.as_ref()?.get(key);
    let preempt = |default: bool| {
        Some(if setting("preempt").map_or(Some(default), Field::flag)? {
            Sharing::Preemptive
        } else {
            Sharing::ToCompletion
        })
    };
    Some(match kind {
        "edf" => (Order::Deadline, preempt(true)?),
        "priority" => (Order::Priority, preempt(false)?),
        "sledge" => (
            Order::Deadline,
            Sharing::Tick(setting("tick").map_or(Some(Time::from_millis(1)), interval)?),
        ),
        "round_robin" if table.is_none() => {
            return field.refuse("needs a quantum, as in { round_robin = { quantum = \"5ms\" } }");
        }
        "round_robin" => (Order::Arrival, Sharing::Quantum(interval(table?.require("quantum")?)?)),
        "processor_sharing" => (Order::Arrival, Sharing::Processor),
        "sjf" => (Order::Estimate, Sharing::ToCompletion),
        _ => (Order::Arrival, Sharing::ToCompletion),
    })
}

fn rule(field: Field, in_flight: &mut Option<u64>) -> Option<Option<AdmissionRule>> {
    let (kind, settings) = field.kind()?;
    if kind == "queue" || kind == "in_flight" {
        let Some(most) = settings else {
            return field.refuse(format_args!("needs a number, as in {{ {kind} = 100 }}"));
        };
        let most = most.whole(u32::from(kind == "in_flight")..=u32::MAX)?;
        *in_flight = in_flight.or((kind == "in_flight").then_some(most.into()));
        return Some((kind == "queue").then_some(AdmissionRule::Queue(most)));
    }
    let mut estimator = Estimator { percentile: 50, window: 16 };
    let mut overhead = 0.2;
    let mut margin = Time::ZERO;
    if let Some(table) = settings.map(Field::table).filter(|_| kind != "expired") {
        table.set(&mut estimator.percentile, "percentile", |field| field.whole(1..=99));
        table.set(&mut estimator.window, "window", |field| field.whole(0..=10_000));
        match kind {
            "share" => table.set(&mut overhead, "overhead", Field::share),
            _ => table.set(&mut margin, "margin", Field::duration),
        }
    }
    Some(Some(match kind {
        "share" => AdmissionRule::Share { estimator, overhead },
        "look_ahead" => AdmissionRule::LookAhead { estimator, margin },
        _ => AdmissionRule::Expired,
    }))
}

pub(super) fn sandbox(field: Field) -> Sandbox {
    let table = field.table();
    let cold_time = table.get("cold_time").and_then(distribution::read);
    let mut sandbox =
        Sandbox { start: Distribution::Constant(Time::ZERO), cold_time, keep_alive: Time::ZERO };
    table.set(&mut sandbox.start, "start", distribution::read);
    table.set(&mut sandbox.keep_alive, "keep_alive", |field| {
        if field.is("forever") { Some(Time::NEVER) } else { field.duration() }
    });
    sandbox
}
