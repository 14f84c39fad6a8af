//! Mean times in a network of FIFO queues, and the critical path.
//!
//! After Son, Kim and Kim, "Deadline Allocation in a Time-Constrained Workflow". The traffic equations
//! give each pool its arrivals, which are taken to be Poisson, and no instance is taken to be lost.

use super::Timeline;
use crate::model::{Arrivals, Distribution, Flow, Model, chance_of_any};
use crate::policy::Policy;
use crate::policy::needs::{self, Need, Needs};
use enumset::enum_set;

/// What the formulas support, if only approximately. No instance is taken to be escalated.
const SUPPORTED: Needs = enum_set!(
    Need::Waiting
        | Need::ROUTING
        | Need::LongRoutes
        | Need::TIMES
        | Need::DEADLINES
        | Need::Persistence
        | Need::Replicas
        | Need::Schedules
        | Need::ChosenSchedules
);

/// The calls that a visit makes: each service by its index in the model, with the chance that it is
/// called. The visit is timed by the first.
pub type Calls = Vec<(usize, f64)>;

/// What the formulas say of one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Station {
    /// The mean time of a visit's first call, waiting aside, in seconds.
    pub service: f64,
    /// That call's pool, and the load on it.
    pub pool: Option<(usize, f64)>,
    /// The mean time of a visit, waiting included. It is infinite at an overloaded pool.
    pub time: f64,
}

/// The mean times of every workflow's steps.
#[derive(Clone, Debug)]
pub struct Network {
    /// By workflow and step.
    pub stations: Vec<Vec<Station>>,
    /// Why those times are not exact, if they are not.
    pub approximation: Option<&'static str>,
}

/// The calls that one service sends to a pool: their rate, and the mean and mean square of their work.
#[derive(Clone, Copy)]
struct Class {
    rate: f64,
    mean: f64,
    square: f64,
}

/// The chance that an arrival has to wait at an M/M/c queue with `offered` erlangs.
fn erlang_c(servers: u32, offered: f64) -> f64 {
    let mut blocked = 1.0;
    for count in (1..=servers).map(f64::from) {
        blocked = offered * blocked / (count + offered * blocked);
        if blocked < 1e-300 {
            return 0.0;
        }
    }
    blocked / (1.0 - offered / f64::from(servers) * (1.0 - blocked))
}

/// The load and the mean wait. With one server this is Pollaczek and Khinchine's exact result for any
/// mix of classes; with more it is exact for one exponential time, and else Lee and Longton's rule.
fn queue(servers: u32, classes: &[Class]) -> (f64, f64) {
    let total = |part: fn(&Class) -> f64| {
        classes.iter().filter(|c| c.rate > 0.0).map(|c| c.rate * part(c)).sum::<f64>()
    };
    let (offered, servers_f) = (total(|class| class.mean), f64::from(servers));
    let wait = match offered {
        0.0 => 0.0,
        _ if offered > servers_f * (1.0 - 1e-9) => f64::INFINITY,
        _ => {
            erlang_c(servers, offered) * total(|class| class.square)
                / (2.0 * offered * (servers_f - offered))
        }
    };
    (offered / servers_f, wait)
}

/// The paper's rule for an agent that several activities share (section 7.1): every other class is
/// replaced by one with the `own` service rate and its old mean time. `None` if that makes a rate
/// negative, as it can.
fn printed_time(own: &Class, classes: &[Class]) -> Option<f64> {
    let rates = classes.iter().map(|other| 1.0 / own.mean - 1.0 / other.mean + other.rate);
    let total: f64 = rates.clone().sum();
    rates.clone().all(|rate| rate >= 0.0).then(|| 1.0 / (1.0 / own.mean - total).max(0.0))
}

impl Network {
    /// What `model` or `policy` has that the formulas leave out, if anything. The times then mean little.
    pub fn unmodelled(model: &Model, policy: &Policy) -> Option<&'static str> {
        let workflows = 0..model.workflows.len();
        let mut needs: Needs =
            workflows.map(|index| needs::under_policy(model, policy, index)).sum();
        if model.services.iter().any(|service| super::replies(&service.time).1 < 1.0) {
            needs |= Need::Failures;
        }
        needs::declined(needs, SUPPORTED)
    }

    /// The network at these arrival `rates`, with each step's `calls`, both by workflow. With
    /// `printed`, a single server that is shared follows the paper's rule; where that gives a negative
    /// rate, the time is NaN.
    pub fn new(model: &Model, rates: &[f64], calls: &[Vec<Calls>], printed: bool) -> Network {
        let moments: Vec<[f64; 2]> = model
            .services
            .iter()
            .map(|service| [1, 2].map(|power| service.time.moment(power)))
            .collect();
        let class = |activity: usize, service: usize, rate: f64| {
            let (scale, [mean, square]) = (model.activities[activity].scale, moments[service]);
            Class { rate, mean: mean * scale, square: square * scale * scale }
        };
        let mut classes = vec![Vec::new(); model.pools.len()];
        for ((workflow, rate), calls) in model.workflows.iter().zip(rates).zip(calls) {
            for ((&activity, visits), calls) in
                workflow.steps().iter().zip(workflow.flow().visits()).zip(calls)
            {
                for &(service, chance) in calls {
                    if let Some(pool) = model.services[service].pool {
                        classes[pool].push(class(activity, service, rate * visits * chance));
                    }
                }
            }
        }
        let queues: Vec<_> = model
            .pools
            .iter()
            .zip(&classes)
            .map(|(pool, classes)| queue(pool.servers, classes))
            .collect();
        let station = |(&activity, calls): (&usize, &Calls)| {
            let (own, pool) = (class(activity, calls[0].0, 0.0), model.services[calls[0].0].pool);
            let time = match pool {
                Some(pool)
                    if printed && model.pools[pool].servers == 1 && classes[pool].len() > 1 =>
                {
                    printed_time(&own, &classes[pool]).unwrap_or(f64::NAN)
                }
                _ => own.mean + pool.map_or(0.0, |pool| queues[pool].1),
            };
            Station { service: own.mean, pool: pool.map(|pool| (pool, queues[pool].0)), time }
        };
        let stations = model
            .workflows
            .iter()
            .zip(calls)
            .map(|(workflow, calls)| workflow.steps().iter().zip(calls).map(station).collect());
        let shared = printed && classes.iter().any(|classes| classes.len() > 1);
        let approximation = shared
            .then_some("shared agents follow the paper's rule")
            .or_else(|| approximation(model, calls, &classes));
        Network { stations: stations.collect(), approximation }
    }
}

/// The means are exact in a Jackson network, and for single servers that are entered on arrival.
fn approximation(
    model: &Model,
    calls: &[Vec<Calls>],
    classes: &[Vec<Class>],
) -> Option<&'static str> {
    let workflows =
        || model.workflows.iter().filter(|workflow| !model.pools_of(workflow).is_empty());
    let pooled = || model.services.iter().filter(|service| service.pool.is_some());
    let jackson = pooled().all(|service| matches!(service.time, Distribution::Exponential { .. }))
        && classes.iter().all(|classes| classes.iter().all(|class| class.mean == classes[0].mean));
    let first_only = model.pools.iter().all(|pool| pool.servers == 1)
        && workflows()
            .all(|workflow| workflow.steps().len() == 1 && workflow.flow().loop_edges().is_empty());
    let reasons = [
        (
            calls.iter().flatten().any(|calls| calls.len() > 1),
            "a hedged step is timed by its first call, and its hedges add load as if no call waited",
        ),
        (
            workflows().any(|w| !matches!(w.arrivals, Arrivals::Poisson(_) | Arrivals::Alone)),
            "arrivals are taken to be Poisson",
        ),
        (
            !jackson && !first_only,
            "times that are not one exponential count by their mean and variance, and leave a pool as a Poisson stream",
        ),
        (
            workflows().any(|workflow| workflow.flow().forks()),
            "instances are taken to leave a join as a Poisson stream",
        ),
    ];
    reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}

/// How a block of branches is folded into one mean time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// As its longest branch.
    Longest,
    /// As the expectation: of an `and`, with exponential branches. A `dag` takes its longest path.
    Expected,
}

/// The mean time of `flow`, given those of the flows directly inside it.
pub fn fold(flow: &Flow, parts: &[f64], how: Fold) -> f64 {
    let longest = parts.iter().copied().fold(0.0, f64::max);
    let is_finite = longest > 0.0 && longest.is_finite();
    match (flow, how) {
        (Flow::Loop { repeat, .. }, _) => parts[0] / (1.0 - repeat),
        (Flow::Step(_) | Flow::Sequence(_), _) => parts.iter().sum(),
        (Flow::Dag(tasks), _) => Timeline::of_tasks(tasks).paths(|task| parts[task])[0].1,
        (Flow::Xor(_) | Flow::Routes(_), Fold::Expected) => {
            let entered = flow.entries_of_parts().into_iter().zip(parts);
            entered
                .filter(|(entries, _)| *entries > 0.0)
                .map(|(entries, time)| entries * time)
                .sum()
        }
        (Flow::Routes(routes), Fold::Longest) => fold_outline(&routes.outline(Flow::Step), parts),
        (Flow::And(_), Fold::Expected) if is_finite => {
            mean_of_last(parts.iter().map(|&mean| (1.0, mean)), longest)
        }
        (Flow::Any(branches), Fold::Expected) if is_finite => {
            let taken = branches.iter().zip(parts).map(|((chance, _), &mean)| (*chance, mean));
            mean_of_last(taken, longest) / chance_of_any(branches)
        }
        (Flow::And(_) | Flow::Any(_) | Flow::Xor(_), _) => longest,
    }
}

/// The longest path through an outline of `routes`, given the `times` of its states.
fn fold_outline(outline: &Flow, times: &[f64]) -> f64 {
    if let Flow::Step(state) = outline {
        return times[*state];
    }
    let parts: Vec<f64> = outline.parts().iter().map(|part| fold_outline(part, times)).collect();
    fold(outline, &parts, Fold::Longest)
}

/// The mean of the last of independent exponential times. Each of the `branches` has a chance of being
/// taken and a mean, of which this is the `longest`.
fn mean_of_last(branches: impl Iterator<Item = (f64, f64)> + Clone, longest: f64) -> f64 {
    // ∫ 1 − Π (1 − p exp(−t / W)) dt by the trapezoid rule in log t, which converges very fast.
    let mut integral = 0.0;
    for time in (-100..25).map(|index| longest * (0.2 * f64::from(index)).exp()) {
        let log_ended = |(chance, mean): (f64, f64)| (-chance * (-time / mean.abs()).exp()).ln_1p();
        integral -= 0.2 * time * branches.clone().map(log_ended).sum::<f64>().exp_m1();
    }
    integral
}

/// The mean time of a whole flow, given each step's.
pub fn mean_time(flow: &Flow, time: &impl Fn(usize) -> f64, how: Fold) -> f64 {
    match flow {
        Flow::Step(step) => time(*step),
        _ => fold(
            flow,
            &flow.parts().into_iter().map(|part| mean_time(part, time, how)).collect::<Vec<_>>(),
            how,
        ),
    }
}

/// For each step, by how much the longest path through it is shorter than the critical path. This is
/// what the paper's ICSF finds by taking the longest branch of the innermost structure first.
pub fn distances(flow: &Flow, time: impl Fn(usize) -> f64) -> Vec<f64> {
    let timeline = Timeline::new(flow, &|repeat| 1.0 / (1.0 - repeat));
    let paths = timeline.paths(&time);
    let distance = |span: &super::Span| {
        let through =
            paths[span.from].0 + time(span.step?) * span.rounds + Timeline::after(span, &paths);
        Some(if paths[0].1 - through < 1e-9 * through { 0.0 } else { paths[0].1 - through })
    };
    timeline.spans().iter().filter_map(distance).collect()
}
