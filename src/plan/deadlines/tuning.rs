//! Tunes deadlines, and a cap on the instances in flight, by simulation.

use crate::analysis::loads;
use crate::model::{Allocation, Model};
use crate::plan::trials::trial;
use crate::plan::{Error, Plan};
use crate::sim::{Options, Outcome};
use std::collections::BTreeMap;

/// The visits of each trial, and the most trials.
const VISITS: f64 = 1.5e6;
const TRIALS: usize = 40;
/// Undoing as many activities as an instance has counts as this many misses.
const WASTE: f64 = 1.5;
/// How far a setting may fall below the best of UD, ED and BQN, as a share of their instances on time.
const TIE: f64 = 0.005;
/// The caps that can be chosen rise by one, and later by this factor.
const CAPS: f64 = 1.08;

/// A setting, in whole steps: `reserve` in quarters, `pace` in tenths, and the rung of the cap.
type Setting = [i32; 3];
const UNCAPPED: i32 = 150;
const ULTIMATE: Setting = [0, 0, UNCAPPED];
const EFFECTIVE: Setting = [4, 0, UNCAPPED];

/// Both figures are per instance.
struct Trial {
    plan: Plan,
    on_time: f64,
    /// The activities that were finished and then undone, in whole instances.
    waste: f64,
}

fn cap(rung: i32) -> Option<u64> {
    let geometric = (13.0 * CAPS.powi(rung - 12)).round() as u64;
    (rung < UNCAPPED).then_some(if rung < 12 { rung as u64 + 1 } else { geometric })
}

/// `build` gives the plan for an allocation, the arrival rate that it is made for, and a cap.
pub(crate) fn tune(
    model: &Model,
    seed: u64,
    build: impl Fn(Allocation, Option<f64>, Option<u64>) -> Result<Plan, Error>,
) -> Result<Plan, Error> {
    let short = trial::shortened(model, VISITS);
    let sizes: Vec<f64> = model.workflows.iter().map(|w| w.flow().visits().iter().sum()).collect();
    let attempt = |allocation, rate, cap| -> Result<Trial, Error> {
        let (plan, options) =
            (build(allocation, rate, cap)?, Options { sustain_load: true, ..Options::default() });
        let runs = trial::runs(&short, &plan.policy, options, seed);
        let all = || runs.iter().flat_map(|run| run.workflows.iter().zip(&sizes));
        let arrived = all().map(|(one, _)| one.arrived()).sum::<u64>().max(1) as f64;
        let on_time = all().map(|(one, _)| one.count(Outcome::OnTime)).sum::<u64>() as f64;
        let waste: f64 =
            all().map(|(one, size)| one.escalated_activities as f64 / size.max(1.0)).sum();
        Ok(Trial { plan, on_time: on_time / arrived, waste: waste / arrived })
    };
    let shaped = |[reserve, pace, rung]: Setting| {
        let (reserve, pace) = (f64::from(reserve) / 4.0, f64::from(pace) / 10.0);
        attempt(Allocation::Shaped { reserve, pace }, None, cap(rung))
    };
    let mut tried =
        BTreeMap::from([(ULTIMATE, shaped(ULTIMATE)?), (EFFECTIVE, shaped(EFFECTIVE)?)]);
    // BQN has no deadlines for a pool that is overloaded, so it is also made for a load of 0.8.
    let load = loads(model, &tried[&EFFECTIVE].plan.policy)
        .iter()
        .map(|load| load.nominal)
        .fold(0.0, f64::max);
    let rate = model.workflows.iter().filter_map(|w| w.arrivals.mean_rate()).fold(0.0, f64::max);
    let lighter = (load > 0.8).then(|| Some(rate * 0.8 / load)).into_iter();
    let bqn = |rate| attempt(Allocation::Bqn { expected: false }, rate, None).ok();
    let bqn: Vec<Trial> = lighter.chain([None]).filter_map(bqn).collect();
    let floor =
        tried.values().chain(&bqn).map(|trial| trial.on_time).fold(0.0, f64::max) * (1.0 - TIE);
    let merit = |trial: &Trial| {
        trial.on_time - WASTE * trial.waste - 100.0 * (floor - trial.on_time).max(0.0)
    };
    let mut score = |setting @ [reserve, pace, rung]: Setting| -> Result<f64, Error> {
        let valid = reserve >= 0 && (0..=10).contains(&pace) && (0..=UNCAPPED).contains(&rung);
        if valid && !tried.contains_key(&setting) && tried.len() < TRIALS {
            tried.insert(setting, shaped(setting)?);
        }
        Ok(tried.get(&setting).map_or(f64::MIN, merit))
    };

    // Rising caps, until a cap no longer matters or is plainly too loose. Behind a cap, an even pace helps.
    let (mut best, mut last) = ((EFFECTIVE, score(EFFECTIVE)?), f64::MIN);
    let queues = model.workflows.iter().any(|workflow| model.queues(workflow));
    for rung in (2..UNCAPPED).step_by(6).filter(|_| queues) {
        let own = score([4, 4, rung])?;
        best = if own > best.1 { ([4, 4, rung], own) } else { best };
        if own <= std::mem::replace(&mut last, own) {
            break;
        }
    }
    for strides in [[4, 4, 2], [2, 2, 1]] {
        let mut moved = true;
        while std::mem::take(&mut moved) {
            for (axis, sign) in [2, 0, 1].into_iter().flat_map(|axis| [(axis, -1), (axis, 1)]) {
                let mut next = best.0;
                next[axis] += if next[axis] == UNCAPPED { 0 } else { sign * strides[axis] };
                let own = score(next)?;
                if own > best.1 + 0.0005 {
                    (best, moved) = ((next, own), true);
                }
            }
        }
    }
    let best = tried.into_values().chain(bqn).max_by(|a, b| merit(a).total_cmp(&merit(b)));
    Ok(best.expect("UD was tried").plan)
}
