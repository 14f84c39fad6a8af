//! Reads a policy's `select`.

use super::field::Field;
use crate::model::{Breeding, Qos, Selecting, Selector};

const QUALITIES: [&str; 3] = ["time", "cost", "reliability"];

pub(super) fn read(field: Field) -> Option<Selecting> {
    let (kind, settings) = field.kind()?;
    let selector = match kind {
        "best" => Selector::BEST,
        "genetic" => Selector::Genetic(Breeding::default()),
        "sjfr" => Selector::Sjfr,
        _ => Selector::Exhaustive,
    };
    let mut select = Selecting::new(selector);
    let Some(table) = settings.map(|settings| settings.table()) else {
        return Some(select);
    };
    if let Some(weights) = table.get("weights").map(|field| field.table()) {
        select.weights = QUALITIES
            .map(|key| weights.get(key).map_or(Some(0.0), Field::number).unwrap_or(1.0))
            .into();
    }
    if let Some(limits) = table.get("limits").map(|field| field.table()) {
        select.limits = Qos {
            time: limits.get("time").and_then(Field::seconds),
            cost: limits.get("cost").and_then(Field::number),
            reliability: limits.get("reliability").and_then(Field::share),
        };
    }
    table.set(&mut select.per_task, "objective", |field| {
        field.word(&[("workflow", false), ("per_task", true)])
    });
    table.set(&mut select.shortlist, "shortlist", |field| field.whole(1..=1_000_000));
    match &mut select.selector {
        Selector::Best { gap } => table.set(gap, "gap", Field::share),
        Selector::Genetic(Breeding { population, generations, crossover, mutation }) => {
            table.set(population, "population", |field| field.whole(2..=1_000_000));
            table.set(generations, "generations", |field| field.whole(0..=10_000_000));
            table.set(crossover, "crossover", Field::share);
            table.set(mutation, "mutation", Field::share);
        }
        Selector::Sjfr | Selector::Exhaustive => {}
    }
    Some(select)
}
