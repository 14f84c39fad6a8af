//! Reads a workflow and its arrivals.

use super::data::Files;
use super::field::Field;
use super::node::Value;
use super::parts::Parts;
use super::{distribution, flow};
use crate::engine::Time;
use crate::model::{Arrivals, Distribution, Flow, RateStep, Workflow, limits};

pub(super) fn read<'a>(
    name: &str,
    field: Field<'a>,
    horizon: Option<Time>,
    parts: &mut Parts<'a, '_>,
) -> Workflow {
    let table = field.table(&[
        "flow",
        "arrivals",
        "instances",
        "start",
        "duration",
        "deadline",
        "target",
        "priority",
        "overhead",
        "message",
    ]);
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
    table.set(&mut workflow.arrivals, "arrivals", |field| arrivals(field, parts.files));
    table.set(&mut workflow.start, "start", Field::duration);
    workflow.duration = table.get("duration").and_then(Field::duration);
    workflow.instances =
        table.get("instances").and_then(|field| field.whole(1..=limits::INSTANCES));
    workflow.deadline = table.get("deadline").and_then(Field::duration);
    workflow.target = table.get("target").and_then(Field::share);
    // Under a horizon, a stream that nothing else ends goes on until then.
    if workflow.instances.is_none() && !workflow.arrivals.is_alone() {
        workflow.duration = workflow.duration.or(horizon.filter(|&horizon| horizon > Time::ZERO));
    }
    workflow
}

fn arrivals(field: Field, files: &mut Files) -> Option<Arrivals> {
    let field = field.variant(&["poisson", "every", "at", "rates", "closed", "trace"])?;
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
                let table = field.table(&["steps", "repeat"]);
                table.set(&mut repeat, "repeat", |field| field.whole(1..=1_000_000_000));
                steps = table.require("steps")?;
            }
            Arrivals::Rates { steps: steps.list(rate_step)?, repeat }
        }
        "closed" => {
            let (table, mut think) =
                (field.table(&["clients", "think"]), Distribution::Constant(Time::ZERO));
            table.set(&mut think, "think", distribution::read);
            Arrivals::Closed {
                clients: table.require("clients")?.whole(1..=limits::CLIENTS)?,
                think,
            }
        }
        _ => Arrivals::At(files.arrivals(field)?),
    })
}

fn rate_step(field: Field) -> Option<RateStep> {
    let table = field.table(&["duration", "rate"]);
    let (duration, rate) = table
        .require("duration")
        .and_then(Field::duration)
        .zip(table.require("rate").and_then(Field::number))?;
    Some(RateStep { duration, rate })
}
