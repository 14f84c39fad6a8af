//! Reads `routes`: states that lead to each other by chance.

use super::field::Field;
use super::flow;
use super::parts::Parts;
use super::problem::unknown;
use crate::model::{Flow, Routes, State, limits};
use indexmap::IndexMap;

type States<'a> = IndexMap<&'a str, Field<'a>>;

/// A state is `NAME = NEXT`, which does the activity of that name, or `NAME = { flow = ..., next = NEXT }`.
/// NEXT is a state, or a list of `{ p = ..., to = ... }`; without a state the flow ends. It begins at the first.
pub(super) fn read<'a>(block: Field<'a>, parts: &mut Parts<'a, '_>) -> Option<Flow> {
    let fields: States = block.entries().into_iter().collect();
    if !(1..=limits::STATES).contains(&fields.len()) {
        return block.refuse(format_args!("must have from 1 to {} states", limits::STATES));
    }
    // Every state is read, so that all their problems are found.
    let states: Vec<_> = fields.values().map(|&field| state(field, &fields, parts)).collect();
    match Routes::new(states.into_iter().collect::<Option<_>>()?) {
        Ok(routes) => Some(Flow::Routes(routes)),
        Err(stuck) => fields[stuck].refuse("is in a loop that is never left"),
    }
}

fn state<'a>(field: Field<'a>, all: &States, parts: &mut Parts<'a, '_>) -> Option<State> {
    let (flow, next) = if field.is_table() {
        let table = field.table();
        (table.get("flow"), table.get("next"))
    } else {
        (None, Some(field))
    };
    let flow = match flow {
        Some(flow) => flow::read(flow, parts),
        None => field.found_at_key(parts.activity(field.key)).map(Flow::Step),
    };
    let next = match next {
        Some(next) if next.node.as_text().is_some() => vec![(1.0, Some(named(next, all)?))],
        Some(next) => next.list(|way| way_on(way, all))?,
        None => Vec::new(),
    };
    let sum: f64 = next.iter().map(|(chance, _)| chance).sum();
    if !next.is_empty() && (sum - 1.0).abs() > 1e-6 {
        return field.refuse(format_args!("has probabilities that sum to {sum:.6}, not 1"));
    }
    Some(State { name: field.key.into(), flow: flow?, next })
}

fn way_on(field: Field, all: &States) -> Option<(f64, Option<usize>)> {
    let table = field.table();
    let chance = table.require("p").and_then(Field::share);
    let to = match table.get("to") {
        Some(to) => Some(named(to, all)?),
        None => None,
    };
    Some((chance?, to))
}

/// The index of the state that `field` names.
fn named(field: Field, all: &States) -> Option<usize> {
    let name = field.text()?;
    let index = all.get_index_of(name);
    if index.is_none() {
        field.fail_here(unknown("state of these `routes`:", name, all.keys().copied()));
    }
    index
}
