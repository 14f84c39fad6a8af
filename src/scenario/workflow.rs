//! Reads a workflow and its arrivals.

use super::data::Files;
use super::field::Field;
use super::node::Value;
use super::parts::Parts;
use super::problem::unknown;
use super::{distribution, flow};
use crate::data::{Request, RequestColumns, Requests};
use crate::engine::Time;
use crate::model::{Arrivals, Distribution, Flow, RateStep, Workflow, limits};

/// There are several if a trace of arrivals is split by class.
pub(super) fn read<'a>(
    name: &str,
    field: Field<'a>,
    horizon: Option<Time>,
    parts: &mut Parts<'a, '_>,
) -> Vec<Workflow> {
    let table = field.table();
    let flow = table.require("flow").and_then(|field| flow::read(field, parts));
    let mut flow = flow.unwrap_or(Flow::Sequence(Vec::new()));
    if let Some(time) = table.get("message").and_then(distribution::read) {
        flow::delay_messages(&mut flow, parts.transit(format!("{name} message"), time), true);
    }
    let half = Time(table.get("overhead").and_then(Field::duration).unwrap_or_default().0 / 2);
    if half > Time::ZERO {
        let [request, answer] = ["request", "answer"].map(|way| {
            Flow::Step(parts.transit(format!("{name} {way}"), Distribution::Constant(half)))
        });
        flow = Flow::Sequence(vec![request, flow, answer]);
    }
    let mut workflow = Workflow::new(name, flow);
    workflow.answer_time = half;
    table.set(&mut workflow.priority, "priority", |field| {
        field.whole(-1_000_000_000..=1_000_000_000)
    });
    let mut classes = None;
    table.set(&mut workflow.arrivals, "arrivals", |field| {
        let field = field.variant()?;
        if field.key != "trace" {
            return arrivals(field);
        }
        classes = traced(field, parts.files);
        Some(Arrivals::At([Time::ZERO].into()))
    });
    table.set(&mut workflow.start, "start", Field::duration);
    workflow.duration = table.get("duration").and_then(Field::duration);
    workflow.instances =
        table.get("instances").and_then(|field| field.whole(1..=limits::INSTANCES));
    workflow.deadline = table.get("deadline").and_then(Field::duration);
    workflow.target = table.get("target").and_then(Field::share);
    workflow.recover_within = table.get("recover_within").and_then(Field::duration);
    // Under a horizon, a stream that nothing else ends goes on until then.
    if workflow.instances.is_none() && !workflow.arrivals.is_alone() {
        workflow.duration = workflow.duration.or(horizon.filter(|&horizon| horizon > Time::ZERO));
    }
    let own = |(class, requests): (Option<String>, Vec<Request>)| {
        let mut own = workflow.clone();
        own.name.extend(class.map(|class| format!("/{class}")));
        own.arrivals = Arrivals::At(requests.iter().map(|request| request.arrival).collect());
        own.durations = requests.iter().map(|request| request.duration).collect();
        own
    };
    let unread = classes.is_none()
        && table.get("arrivals").is_some_and(|field| field.node.get("trace").is_some());
    let all = classes
        .map_or_else(|| vec![workflow.clone()], |classes| classes.into_iter().map(own).collect());
    if let Some(service) = parts
        .model
        .services_of(&all[0])
        .find(|service| service.own_time && all[0].durations.is_none() && !unread)
    {
        field.fail_here(format_args!("service `{}` takes each request's recorded time, so `{name}` needs a trace of arrivals with a `duration`", service.name));
    }
    all
}

/// The requests of a trace: all together, those of some classes, or each class by itself.
fn traced(field: Field, files: &mut Files) -> Option<Vec<(Option<String>, Vec<Request>)>> {
    if field.node.as_text().is_some() {
        return Some(vec![(None, files.requests(field, RequestColumns::default())?.list.clone())]);
    }
    let table = field.table();
    let [arrival, end, duration, class] = ["column", "end", "duration", "class"]
        .map(|key| table.get(key).map(|field| field.node.plain()));
    let (class, unit) = (
        class.or(table.get("only").map(|_| "class".into())),
        table.get("unit").and_then(super::data::unit),
    );
    let Requests { list, classes } = &*files
        .requests(table.require("path")?, RequestColumns { arrival, end, duration, class, unit })?;
    if let Some(only) = table.get("only") {
        let known = || classes.iter().map(String::as_str).take(1_000);
        let wanted = only.items(|item| {
            item.found(
                classes
                    .get_index_of(&item.node.plain())
                    .ok_or_else(|| Some(unknown("class", &item.node.plain(), known()))),
            )
        })?;
        return Some(vec![(
            None,
            list.iter().copied().filter(|request| wanted.contains(&request.class)).collect(),
        )]);
    } else if classes.len() > limits::WORKFLOWS {
        return field.refuse(format_args!(
            "has {} classes, and each would be a workflow; choose some with `only`",
            classes.len()
        ));
    }
    let mut split: Vec<_> = classes.iter().map(|class| (Some(class.clone()), Vec::new())).collect();
    split.extend(split.is_empty().then_some((None, Vec::new())));
    list.iter().for_each(|request| split[request.class].1.push(*request));
    Some(split)
}

fn arrivals(field: Field) -> Option<Arrivals> {
    Some(match field.key {
        "poisson" => Arrivals::Poisson(field.number()?),
        "every" => Arrivals::Every(field.duration()?),
        "at" => {
            let mut times = field.items(Field::duration)?;
            times.sort_unstable();
            Arrivals::At(times.into())
        }
        "rates" => {
            let (mut steps, mut repeat) = (field, 1);
            if !matches!(field.node.value, Value::List(_)) {
                let table = field.table();
                table.set(&mut repeat, "repeat", |field| field.whole(1..=1_000_000_000));
                steps = table.require("steps")?;
            }
            Arrivals::Rates { steps: steps.list(rate_step)?, repeat }
        }
        _ => {
            let (table, mut think) = (field.table(), Distribution::Constant(Time::ZERO));
            table.set(&mut think, "think", distribution::read);
            Arrivals::Closed {
                clients: table.require("clients")?.whole(1..=limits::CLIENTS)?,
                think,
            }
        }
    })
}

fn rate_step(field: Field) -> Option<RateStep> {
    let table = field.table();
    let (duration, rate) = table
        .require("duration")
        .and_then(Field::duration)
        .zip(table.require("rate").and_then(Field::number))?;
    Some(RateStep { duration, rate })
}
