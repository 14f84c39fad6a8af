//! Reads a flow.

use super::field::Field;
use super::node::Value;
use super::parts::Parts;
use super::problem::unknown;
use crate::model::{Activity, Flow, Generator, Routes, Task, limits};
use indexmap::IndexMap;

pub(super) fn read<'a>(field: Field<'a>, parts: &mut Parts<'a, '_>) -> Option<Flow> {
    match &field.node.value {
        Value::Text(name) => return field.found(parts.activity(name)).map(Flow::Step),
        Value::List(_) => return field.list(|part| read(part, parts)).map(Flow::Sequence),
        Value::Table(_) => {}
        _ => {
            return field
                .refuse("must be a name, a list, or a table with `and`, `xor`, `loop` or `dag`");
        }
    }
    let block = field.variant()?;
    let mut with_chance = |field: Field<'a>, key: &str| {
        let table = field.table();
        table
            .require(key)
            .and_then(Field::share)
            .zip(table.require("flow").and_then(|flow| read(flow, parts)))
    };
    match block.key {
        "xor" => block.list(|branch| with_chance(branch, "p")).map(Flow::Xor),
        "loop" => with_chance(block, "repeat")
            .map(|(repeat, body)| Flow::Loop { body: Box::new(body), repeat }),
        "any" => block.list(|branch| with_chance(branch, "p")).map(Flow::Any),
        "and" => block.list(|part| read(part, parts)).map(Flow::And),
        "dag" => dag(block, parts),
        "routes" => super::routes::read(block, parts),
        _ => random(block, parts),
    }
}

/// A task is `NAME = [those it waits for]`, which does the activity of that name, or
/// `NAME = { after = [...], flow = ... }`.
fn dag<'a>(block: Field<'a>, parts: &mut Parts<'a, '_>) -> Option<Flow> {
    let entries: IndexMap<&str, Field> = block.entries().into_iter().collect();
    let waited_for = |field: Field| {
        let name = field.text()?;
        let index = entries.get_index_of(name);
        if index.is_none() {
            field.fail_here(unknown("task of this `dag`:", name, entries.keys().copied()));
        }
        index
    };
    let mut task = |name: &'a str, field: Field<'a>| {
        let (after, flow) = match field.node.entries().map(|_| field.table()) {
            Some(table) => (table.get("after"), table.get("flow")),
            None => (Some(field), None),
        };
        let flow = match flow {
            Some(flow) => read(flow, parts),
            None => field.found_at_key(parts.activity(name)).map(Flow::Step),
        };
        let mut after = after.map_or(Some(Vec::new()), |after| after.items(waited_for))?;
        after.sort_unstable();
        after.dedup();
        Some(Task { name: name.into(), flow: flow?, after })
    };
    let tasks: Vec<Option<Task>> = entries.iter().map(|(name, field)| task(name, *field)).collect();
    let cycle = |names: Vec<String>| {
        entries[names[0].as_str()]
            .fail_at_key(format_args!("the `dag` has a cycle: `{}`", names.join("` waits for `")));
    };
    Flow::dag(tasks.into_iter().collect::<Option<_>>()?).map_err(cycle).ok()
}

/// A sequence of activities whose services are drawn from a data set for each replication.
fn random(block: Field, parts: &mut Parts) -> Option<Flow> {
    let table = block.table();
    let (mut count, mut scale, mut share, mut price) = (1, vec![1.0], 1.0, 0.0);
    table.set(&mut count, "activities", |field| field.whole(1..=limits::PLANNED_STEPS));
    table.set(&mut scale, "scale", |field| {
        let ends = field.items(Field::positive)?;
        if (1..=2).contains(&ends.len()) && ends.is_sorted() {
            Some(ends)
        } else {
            field.refuse("must be a factor, or the lowest and the highest")
        }
    });
    table.set(&mut share, "non_idempotent", Field::share);
    table.set(&mut price, "compensation", Field::number);
    let (from, each) = table.require("from").zip(table.require("services"))?;
    let services = from.found(parts.all_services(from.text()?))?;
    let listed = &services[..each.whole(1..=services.len().min(1_000))?];
    let model = &mut parts.model;
    let (activities, set) =
        (model.activities.len()..model.activities.len() + count, model.generators.len() + 1);
    model.activities.extend(
        (1..=count).map(|number| Activity::new(format!("random {set}.{number}"), listed.into())),
    );
    let scale = (scale[0], scale[scale.len() - 1]);
    model.generators.push(Generator {
        activities: activities.clone(),
        services,
        scale,
        non_idempotent: (share, price),
    });
    Some(Flow::Sequence(activities.map(Flow::Step).collect()))
}

/// Puts a visit to `message` before every step but those that an instance begins with. `first` says
/// whether no step can have come before `flow`; returns the same for what follows it.
pub(super) fn delay_messages(flow: &mut Flow, message: usize, first: bool) -> bool {
    let each = |flow: &mut Flow, first: bool| delay_messages(flow, message, first);
    match flow {
        Flow::Step(_) if first => false,
        Flow::Step(step) => {
            *flow = Flow::Sequence(vec![Flow::Step(message), Flow::Step(*step)]);
            false
        }
        Flow::Sequence(parts) => parts.iter_mut().fold(first, |first, part| each(part, first)),
        Flow::And(parts) => parts.iter_mut().fold(first, |all, part| each(part, first) && all),
        Flow::Routes(routes) => delay_messages_of_states(routes, message, first),
        Flow::Xor(branches) | Flow::Any(branches) => {
            branches.iter_mut().fold(first, |all, (_, part)| each(part, first) && all)
        }
        // A loop sends its first step a message from its last, so that step is sent one every time.
        Flow::Loop { body, .. } => each(body, false),
        Flow::Dag(tasks) => tasks
            .iter_mut()
            .fold(first, |all, task| each(&mut task.flow, first && task.after.is_empty()) && all),
    }
}

fn delay_messages_of_states(routes: &mut Routes, message: usize, first: bool) -> bool {
    let ways: Vec<_> = routes.states().iter().map(|state| state.next.clone()).collect();
    let mut is_first = vec![first; ways.len()];
    for stage in routes.stages().iter().filter(|stage| stage.repeat > 0.0) {
        is_first[stage.states.clone()].fill(false);
    }
    let mut ends_first = first;
    for (index, flow) in routes.flows_mut().enumerate() {
        let still_first = delay_messages(flow, message, is_first[index]);
        for &(_, to) in &ways[index] {
            match to {
                Some(to) => is_first[to] &= still_first,
                None => ends_first &= still_first,
            }
        }
    }
    ends_first
}
