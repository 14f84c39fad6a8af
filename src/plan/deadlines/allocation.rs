//! Static deadlines for the activities of a workflow (Son, Kim and Kim).

use super::slack::Allotment;
use crate::analysis::{
    Calls, Candidates, Fold, Network, Station, Timeline, distances, fold, mean_time,
};
use crate::engine::Time;
use crate::model::{Allocation, DeadlineSettings, Flow, Model, PolicySettings, Replicas, Workflow};
use crate::plan::{Error, Timing, WorkflowPlan};
use crate::policy::Policy;
use std::sync::Arc;

/// Adds mean times to the `plans`, and deadlines to them and to `policy` if `settings` ask for any.
pub(crate) fn allocate(
    model: &Model,
    settings: &PolicySettings,
    plans: &mut [WorkflowPlan],
    policy: &mut Policy,
) -> Result<(), Error> {
    let deadlines = settings.deadlines.as_ref();
    if deadlines.is_none() && model.pools.is_empty() {
        return Ok(());
    }
    let unmodelled = Network::unmodelled(model, policy);
    let fail = |reason: String| Error { policy: settings.name.clone(), reason };
    let rate = |workflow: &Workflow| match workflow.arrivals.mean_rate() {
        own if model.pools_of(workflow).is_empty() => own.or(Some(0.0)),
        own => deadlines
            .and_then(|deadlines| deadlines.rate)
            .or(own)
            .or(workflow.arrivals.is_alone().then_some(0.0)),
    };
    let unknown = model.workflows.iter().find(|workflow| rate(workflow).is_none());
    let rates: Vec<f64> =
        model.workflows.iter().map(|workflow| rate(workflow).unwrap_or(0.0)).collect();
    let calls: Vec<Vec<Calls>> = model
        .workflows
        .iter()
        .zip(&*plans)
        .map(|(workflow, plan)| calls(model, workflow, plan, policy))
        .collect();
    let network = Network::new(
        model,
        &rates,
        &calls,
        deadlines.is_some_and(|deadlines| deadlines.printed_sharing),
    );

    for (index, (workflow, plan)) in model.workflows.iter().zip(plans).enumerate() {
        let stations = &network.stations[index];
        let trouble = match unknown
            .filter(|_| stations.iter().any(|station| station.pool.is_some()))
        {
            Some(other) => Some(format!("the arrivals of workflow `{}` have no rate", other.name)),
            None => stations
                .iter()
                .zip(workflow.steps())
                .find_map(|(station, &activity)| trouble(model, station, activity)),
        };
        // Without mean times, the critical path goes by service times.
        let time = |step: usize| {
            if trouble.is_none() { stations[step].time } else { stations[step].service }
        };
        let distances = distances(workflow.flow(), time);
        let (latest, applies) = (
            workflow.deadline.unwrap_or(Time::NEVER),
            deadlines.filter(|deadlines| deadlines.apply_to(workflow)),
        );
        if let (Some(trouble), Some(DeadlineSettings { allocation: Allocation::Bqn { .. }, .. })) =
            (&trouble, applies)
        {
            return Err(fail(format!(
                "BQN needs the mean times of workflow `{}`, but {trouble}. To plan for an arrival rate of your choice, write `deadlines = {{ bqn = {{ rate = ... }} }}`",
                workflow.name
            )));
        }
        let soft = |step: usize| {
            applies?
                .soft
                .filter(|soft| distances[step] > soft.distance.secs())
                .map(|soft| soft.overrun)
        };
        let mut due = Vec::new();
        if let Some(settings) = applies {
            let allotment;
            (allotment, due) = Allotment::new(
                model,
                workflow,
                settings.slack,
                stations,
                statics(workflow, settings, stations, latest),
                soft,
            );
            policy.deadlines[index] = Some(Arc::new(allotment));
        }
        // BQN's deadlines are made from the mean times, so those are shown whatever they leave out.
        let by_bqn = applies.is_some_and(|own| matches!(own.allocation, Allocation::Bqn { .. }));
        let declines = unmodelled.is_some() && !by_bqn;
        for (step, (own, station)) in plan.steps.iter_mut().zip(stations).enumerate() {
            own.timing = Some(Timing {
                load: station.pool.filter(|_| unknown.is_none() && !declines).map(|(_, load)| load),
                service: station.service,
                time: Some(station.time).filter(|time| {
                    !declines && time.is_finite() && (unknown.is_none() || station.pool.is_none())
                }),
                critical: distances[step] == 0.0,
                deadline: due.get(step).copied().filter(|&due| due != Time::NEVER),
                overrun: soft(step).unwrap_or(0.0),
            });
        }
        let modelled = trouble.is_none() && unmodelled.is_none();
        plan.mean_time = modelled.then(|| mean_time(workflow.flow(), &time, Fold::Expected));
        plan.declined = unmodelled;
        let spread = workflow.steps().iter().any(|&activity| policy.rules(activity).is_some());
        let forks = workflow.flow().forks();
        plan.approximation = unmodelled
            .map(|_| "every call is taken to be served in order of arrival, and to reply")
            .or(spread.then_some("replicas are taken to be chosen at random"))
            .or(network.approximation)
            .or(forks.then_some("branches are taken to be independent and exponential"));
    }
    Ok(())
}

fn calls(model: &Model, workflow: &Workflow, plan: &WorkflowPlan, policy: &Policy) -> Vec<Calls> {
    let step = |(&activity, step): (&usize, &crate::plan::StepPlan)| {
        let spread =
            policy.rules(activity).is_some_and(|client| client.replicas != Replicas::Listed);
        let (activity, attempts) = (&model.activities[activity], step.schedule.attempts());
        let starts = match (attempts.len(), &step.expected) {
            (1, _) => vec![1.0],
            (_, Some(expected)) => expected.starts.clone(),
            _ => Candidates::new(model, activity, Time::ZERO).starts(&step.schedule),
        };
        if spread {
            let each = starts.iter().sum::<f64>() / activity.services.len() as f64;
            return activity.services.iter().map(|&service| (service, each)).collect();
        }
        attempts.iter().map(|attempt| activity.services[attempt.candidate]).zip(starts).collect()
    };
    workflow.steps().iter().zip(&plan.steps).map(step).collect()
}

/// Why a station has no mean time.
fn trouble(model: &Model, station: &Station, activity: usize) -> Option<String> {
    let activity = &model.activities[activity].name;
    Some(match station.pool.map(|(pool, load)| (&model.pools[pool].name, load)) {
        _ if station.time.is_finite() => return None,
        _ if !station.service.is_finite() => format!("activity `{activity}` has no finite mean"),
        Some((pool, load)) if load > 1.0 - 1e-9 => {
            format!("station `{pool}` is overloaded, with a load of {load:.3}")
        }
        Some((pool, _)) if station.time.is_nan() => {
            format!("`shared = \"printed\"` gives a negative rate at station `{pool}`")
        }
        _ => format!("the wait of activity `{activity}` has no finite mean"),
    })
}

/// Each step's deadline in a loop's first round, from the instance's start.
fn statics(
    workflow: &Workflow,
    settings: &DeadlineSettings,
    stations: &[Station],
    latest: Time,
) -> Vec<Time> {
    match &settings.allocation {
        Allocation::Ultimate => vec![latest; stations.len()],
        Allocation::Given(times) => workflow
            .steps()
            .iter()
            .map(|activity| times.get(activity).copied().unwrap_or(latest))
            .collect(),
        Allocation::Effective | Allocation::Shaped { .. } | Allocation::Tuned => {
            let (reserve, pace) = if let Allocation::Shaped { reserve, pace } = settings.allocation
            {
                (reserve, pace)
            } else {
                (1.0, 0.0)
            };
            let timeline = Timeline::new(workflow.flow(), &|_| 1.0);
            let paths = timeline.paths(|step| stations[step].service);
            let due = |span| {
                let after = Timeline::after(span, &paths);
                let behind = pace * latest.secs() * (after / paths[0].1).clamp(0.0, 1.0);
                latest
                    - Time::from_secs(
                        (1.0 - pace) * reserve * after + if behind > 0.0 { behind } else { 0.0 },
                    )
            };
            timeline.steps().map(due).collect()
        }
        Allocation::Bqn { expected } => {
            let block = Block::new(
                workflow.flow(),
                stations,
                if *expected { Fold::Expected } else { Fold::Longest },
            );
            let mut ends = Vec::new();
            block.unfold(0.0, latest.secs(), &mut ends);
            ends.into_iter()
                .map(|end| if end >= latest.secs() { latest } else { Time::from_secs(end) })
                .collect()
        }
    }
}

/// A flow, folded into one activity.
struct Block {
    parts: Vec<Block>,
    layout: Layout,
    /// Its longest path of mean service times, with loops counted once, and its mean time.
    service: f64,
    time: f64,
}

/// How a block's time is shared among its parts.
enum Layout {
    Step,
    /// Each part has all of it.
    SideBySide,
    Along(Timeline),
}

impl Block {
    fn new(flow: &Flow, stations: &[Station], how: Fold) -> Self {
        let layout = match flow {
            Flow::Step(step) => {
                let Station { service, time, .. } = stations[*step];
                return Block { parts: Vec::new(), layout: Layout::Step, service, time };
            }
            Flow::Routes(_) => {
                let time = mean_time(flow, &|step| stations[step].time, how);
                return Block { time, ..Block::new(&flow.outline(), stations, how) };
            }
            Flow::Sequence(parts) => Layout::Along(Timeline::chain(0..parts.len())),
            Flow::Dag(tasks) => Layout::Along(Timeline::of_tasks(tasks)),
            Flow::And(_) | Flow::Xor(_) | Flow::Any(_) | Flow::Loop { .. } => Layout::SideBySide,
        };
        let parts: Vec<Block> =
            flow.parts().into_iter().map(|part| Block::new(part, stations, how)).collect();
        let services: Vec<f64> = parts.iter().map(|part| part.service).collect();
        let times: Vec<f64> = parts.iter().map(|part| part.time).collect();
        let service = match flow {
            Flow::Loop { .. } => services[0],
            _ => fold(flow, &services, Fold::Longest),
        };
        Block { parts, layout, service, time: fold(flow, &times, how) }
    }

    /// Shares the time from `start` to `end` out, and appends each step's deadline to `ends`. Each part
    /// gets its service time, and slack in proportion to its mean time. Where there is no slack, the
    /// service times are shrunk alike.
    fn unfold(&self, start: f64, end: f64, ends: &mut Vec<f64>) {
        let timeline = match &self.layout {
            Layout::Step => return ends.push(end),
            Layout::Along(timeline) => timeline,
            Layout::SideBySide => {
                for part in &self.parts {
                    part.unfold(start, end, ends);
                }
                return;
            }
        };
        let slack = (end - start - self.service).max(0.0);
        let shrink = if self.service > end - start { (end - start) / self.service } else { 1.0 };
        let places = timeline
            .paths(|part| self.parts[part].service)
            .into_iter()
            .zip(timeline.share(|part| self.parts[part].time));
        let times: Vec<f64> = places
            .map(|((served, _), share)| {
                if share >= 1.0 { end } else { (start + served * shrink + slack * share).min(end) }
            })
            .collect();
        for (span, part) in timeline.steps().zip(&self.parts) {
            part.unfold(
                times[span.from],
                span.to.iter().map(|&to| times[to]).fold(end, f64::min),
                ends,
            );
        }
    }
}
