//! A policy of one's own: hedge only when the instance is behind.

use slackline::engine::Time;
use slackline::model::{Activity, Distribution, Flow, Model, Service, Workflow};
use slackline::policy::{Invocation, Policy, Schedule, Situation};
use slackline::sim::{Options, Outcome, Simulator};
use std::sync::Arc;

fn main() -> Result<(), slackline::sim::Error> {
    let mut model = Model::default();
    model.services.push(Service::new("search", Distribution::Exponential { mean: 0.1 }));
    model.activities.push(Activity::new("look up", vec![0, 0]));
    let mut page = Workflow::new("page", Flow::Sequence(vec![Flow::Step(0); 5]));
    (page.deadline, page.instances) = (Some(Time::from_secs(1.0)), Some(1_000_000));
    model.workflows.push(page);

    let mut own = Policy::first(&model);
    for (step, invocation) in (1..).zip(&mut own.invocations[0]) {
        let schedules = vec![Schedule::parallel([0]), Schedule::parallel([0, 1])];
        let behind = move |now: Situation| usize::from(now.elapsed > Time::from_millis(120) * step);
        *invocation = Invocation::Chosen(Arc::new((schedules, behind)));
    }

    for (name, policy) in [("never hedge", Policy::first(&model)), ("hedge when behind", own)] {
        let tally = &Simulator::new(&model, &policy, Options::default())?.run(1, 0)?.workflows[0];
        let calls: u64 =
            tally.steps.iter().flat_map(|step| &step.calls).map(|calls| calls.started).sum();
        let each = |count: u64| count as f64 / tally.arrived() as f64;
        println!(
            "{name}: {:.2}% late, {:.2} calls",
            100.0 * each(tally.count(Outcome::Late)),
            each(calls)
        );
    }
    Ok(())
}
