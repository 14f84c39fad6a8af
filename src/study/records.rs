//! What recorded data can vouch for: how their share scatters over time, and whether they show what a
//! second call would meet.

use super::bounds::{Evidence, student, worth_of};
use super::doubt::Doubt;
use super::evidence::Judgement;
use crate::engine::Time;
use crate::model::{Activity, CallLog, Client, Ending, Model};
use crate::policy::Invocation;
use crate::stats::{Interval, Ratio, Verdict, binomial_interval};
use serde::Serialize;

/// The standard errors by which the halves of a file must differ to be said to.
const BEYOND_CHANCE: f64 = 3.3;

/// The shares on time of the earlier and the later half of a file, where they differ beyond chance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Drift {
    /// On the earlier records.
    pub earlier: f64,
    /// On the later ones.
    pub later: f64,
}

fn shares(blocks: &[[u64; 2]]) -> Vec<Ratio> {
    blocks.iter().map(|&[runs, misses]| Ratio::new((runs - misses) as f64, runs as f64)).collect()
}

/// Bounds on the share of workflow `index` from its scatter between blocks of time, if its logs have any.
/// Where misses come in a few bursts a t interval is too short below, so under a clock it is widened to a binomial
/// interval on as many trials as the blocks are worth.
pub(super) fn block_bounds(evidence: &Evidence, index: usize, risk: f64) -> Option<Interval> {
    let logs = evidence.model.ordered_leads(&evidence.model.workflows[index]);
    let of_log = |((_, log), blocks): (&(usize, &CallLog), &Vec<[u64; 2]>)| {
        let blocks = shares(blocks);
        let share = Ratio::pooled(&blocks).value()?;
        let between = student(&blocks, risk)?;
        let trials = worth_of(&blocks, share * (1.0 - share)).filter(|_| log.clock().is_some());
        Some(trials.map_or(between, |trials| between.hull(binomial_interval(share, trials, risk))))
    };
    logs.iter()
        .zip(&evidence.runs.workflows[index].blocks)
        .filter_map(of_log)
        .reduce(Interval::hull)
}

/// How many measured records the replies of workflow `index` rest on, at the step that has fewest. A record
/// that was filled in is a copy, and each service counts by how often its call is needed.
pub(super) fn measured_contexts(evidence: &Evidence, index: usize) -> Option<usize> {
    let (model, merged) = (evidence.model, &evidence.runs.workflows[index]);
    let of_step = |(&activity, needed): (&usize, &Vec<u64>)| {
        let all = merged.arrived.max(needed.iter().sum()) as f64;
        let weight = |(&service, &needed): (&usize, &u64)| {
            let measured = model.services[service].time.recorded()?.measured;
            Some(needed as f64 / all / (measured as f64).max(0.5))
        };
        let weights: f64 =
            model.activities[activity].services.iter().zip(needed).filter_map(weight).sum();
        (weights > 0.0).then(|| (1.0 / weights).round() as usize)
    };
    model.workflows[index].steps().iter().zip(&merged.needed).filter_map(of_step).min()
}

/// The first drift among the logs of workflow `index`.
pub(super) fn drift(evidence: &Evidence, index: usize) -> Option<Drift> {
    let logs = evidence.model.ordered_leads(&evidence.model.workflows[index]);
    logs.iter().zip(&evidence.runs.workflows[index].blocks).find_map(|((_, log), blocks)| {
        // One stall of a closed loop stands for many records.
        log.clock().is_none_or(|clock| !clock.opened).then_some(())?;
        let blocks = shares(blocks);
        let (earlier, later) = blocks.split_at(blocks.len() / 2);
        let (earlier, later) = (Ratio::pooled(earlier).value()?, Ratio::pooled(later).value()?);
        let all = Ratio::pooled(&blocks);
        let share = all.value()?;
        // Both the records and the instances that drew them are samples.
        let variance =
            4.0 * share * (1.0 - share) * (1.0 / log.calls.len() as f64 + 1.0 / all.count);
        ((earlier - later).abs() > BEYOND_CHANCE * variance.sqrt())
            .then_some(Drift { earlier, later })
    })
}

/// Whether the policy repeats calls of workflow `index` whose records cannot show what a repeat would meet.
pub(super) fn blind_repeat(evidence: &Evidence, index: usize) -> Option<Doubt> {
    let (model, policy) = (evidence.model, evidence.policy);
    let workflow = &model.workflows[index];
    let leads = model.leads(workflow);
    let mut known = Vec::new();
    for (step, &activity) in workflow.steps().iter().enumerate() {
        let own = &model.activities[activity];
        let repeats = repeats(model, own, &policy.invocations[index][step], policy.rules(activity));
        for Repeat { first, second, delay, pause } in
            repeats.into_iter().filter(|_| own.persistence.is_none())
        {
            let Some(log) = model.log_of(second).filter(|log| log.clock().is_some()) else {
                return Some(Doubt::Untimed);
            };
            // Calls that leave together overlap in time, so neighbours within a part of a call speak for them.
            let responses = &model.services[second].time.recorded()?.responses;
            let usual = responses[responses.len() / 2].time();
            let delay = delay.max(usual.scaled(0.25));
            if known.contains(&(first, second, delay)) {
                continue;
            } else if leads.get(&first) != leads.get(&second)
                || !log.resolves(delay.min(Time::LIMIT))
            {
                return Some(Doubt::Sparse(delay));
            }
            let budget = 1.0 - workflow.target?;
            let after_error = error_time(log, 0.1 * budget).map(|time| time + pause);
            if let Some(delay) = after_error
                .filter(|&delay| Some(delay.max(usual)) < log.clock().map(|own| own.resolution))
            {
                return Some(Doubt::Sparse(delay));
            }
            known.push((first, second, delay));
        }
    }
    None
}

/// Two calls of a visit to services of one file of latencies, and the least time between them.
struct Repeat {
    first: usize,
    second: usize,
    delay: Time,
    /// That between an error of the first and the second.
    pause: Time,
}

/// The median time of the errors in `log`, if they are more than this `share` of it.
fn error_time(log: &CallLog, share: f64) -> Option<Time> {
    let errors = log.calls.iter().filter(|call| call.ending == Ending::Error);
    let mut times: Vec<Time> = errors.map(|call| call.response.time()).collect();
    times.sort_unstable();
    (times.len() as f64 > share * log.calls.len() as f64).then(|| times[times.len() / 2])
}

fn repeats(
    model: &Model,
    activity: &Activity,
    invocation: &Invocation,
    rules: Option<&Client>,
) -> Vec<Repeat> {
    let file = |service: usize| {
        let data = model.services[service].time.recorded()?.data;
        model.data[data].latencies.then_some(data)
    };
    // A schedule that is chosen during the run may call any service at any time.
    let calls: Vec<(usize, Time)> = match invocation.fixed() {
        Some(schedule) => schedule
            .attempts()
            .iter()
            .map(|own| (activity.services[own.candidate], own.offset))
            .collect(),
        None => activity.services.iter().map(|&service| (service, Time::ZERO)).collect(),
    };
    let mut repeats = Vec::new();
    for (place, &(second, offset)) in calls.iter().enumerate() {
        if file(second).is_none() {
            continue;
        }
        if let Some(&(first, before)) =
            calls[..place].iter().rfind(|call| file(call.0) == file(second))
        {
            repeats.push(Repeat { first, second, delay: offset - before, pause: Time::ZERO });
        }
        if let Some(client) = rules.filter(|client| client.retry.count > 0) {
            let pause = client.retry.backoff;
            // Without a time-out only an error is retried, and no slow call.
            let delay =
                if client.timeout == Time::NEVER { Time::NEVER } else { client.timeout + pause };
            repeats.push(Repeat { first: second, second, delay, pause });
        }
    }
    repeats
}

impl Judgement {
    /// Weighs a verdict on held-out records against that on the `whole` file. A plan does best on the
    /// records that it was fitted to, so what they count against it stands.
    pub(super) fn beside_whole(self, whole: Judgement) -> Judgement {
        let is_worse = match self.verdict {
            Verdict::Met => whole.verdict != Verdict::Met,
            Verdict::Undecided => {
                whole.verdict == Verdict::Missed
                    || whole.on_time_rate < self.on_time_rate.min(self.target)
            }
            Verdict::Missed => false,
        };
        if is_worse { whole } else { Judgement { drift: whole.drift, ..self } }
    }

    /// Weighs a verdict on the cautious reading of a histogram or a closed loop against that on the `best`.
    pub(super) fn beside_best_case(self, best: Judgement, is_closed_loop: bool) -> Judgement {
        let (least, most) = (self.on_time_rate, best.on_time_rate);
        let straddles = least < self.target && self.target <= most;
        if self.verdict == Verdict::Met || self.verdict == best.verdict && !straddles {
            return self;
        }
        Judgement {
            verdict: Verdict::Undecided,
            reason: Some(if is_closed_loop {
                Doubt::ClosedLoop { least, most }
            } else {
                Doubt::Buckets { least, most }
            }),
            bounds: self.bounds.zip(best.bounds).map(|(own, other)| own.hull(other)),
            records_needed: None,
            ..self
        }
    }
}
