//! A model in code, and an invocation policy of one's own against the adaptive planner.

use slackline::engine::Time;
use slackline::model::*;
use slackline::policy::{Invocation, Policy, Schedule, Situation};
use slackline::study::{self, Settings};
use std::sync::Arc;

/// Calls twice at once whenever the instance is behind an even pace.
fn hedge_when_behind(_: &Model, policy: &mut Policy) {
    for (step, invocation) in (1..).zip(&mut policy.invocations[0]) {
        let schedules = vec![Schedule::parallel([0]), Schedule::parallel([0, 1])];
        let behind = move |now: Situation| usize::from(now.elapsed > Time::from_millis(100) * step);
        *invocation = Invocation::Chosen(Arc::new((schedules, behind)));
    }
}

fn main() -> Result<(), study::Error> {
    let mut model = Model::default();
    model.services.push(Service::new("search", Distribution::Exponential { mean: 0.1 }));
    model.activities.push(Activity::new("look up", vec![0, 0]));
    let mut page = Workflow::new("page", Flow::Sequence(vec![Flow::Step(0); 5]));
    (page.deadline, page.target) = (Some(Time::from_secs(1.0)), Some(0.99));
    model.workflows.push(page);

    let mut experiment = Experiment::new(model);
    experiment.policies.push(PolicySettings::new("adaptive", Invoke::planned(Strategy::Adaptive)));
    experiment.policies.push(PolicySettings::new("own", Invoke::First));
    let settings = Settings { custom: &[("own", &hedge_when_behind)], ..Settings::default() };
    for policy in study::compare(&experiment, settings)?.policies {
        let figure =
            |metric| policy.get("workflow:page", metric).map_or(f64::NAN, |figure| figure.value);
        println!(
            "{:9} {:.2}% late, {:.2} calls",
            policy.name,
            100.0 * figure("miss_rate"),
            figure("calls_mean")
        );
    }
    Ok(())
}
