//! How often each step is reached, where visits can fail.

use crate::model::{Flow, chance_of_any};
use std::collections::BTreeSet;

/// The expected visits to each step, given each visit's chance of `success`. A branch ends at its
/// first failure.
pub fn reach(flow: &Flow, success: &[f64]) -> Vec<f64> {
    let mut visits = Vec::new();
    walk(flow, success, &mut visits);
    visits
}

/// Appends the visits for each entry to `flow`, and returns the chance of getting through it.
fn walk(flow: &Flow, success: &[f64], visits: &mut Vec<f64>) -> f64 {
    if let Flow::Step(step) = flow {
        visits.push(1.0);
        return success[*step];
    }
    let mut steps_of_parts = Vec::new();
    let mut through_parts = Vec::new();
    for part in flow.parts() {
        let first = visits.len();
        through_parts.push(walk(part, success, visits));
        steps_of_parts.push(first..visits.len());
    }
    let (entries, through) = entries(flow, &through_parts);
    for (steps, entries) in steps_of_parts.into_iter().zip(entries) {
        for visits in &mut visits[steps] {
            *visits *= entries;
        }
    }
    through
}

/// How often each part of a block is entered, and the chance of getting through the block, given that
/// of getting `through` each part.
fn entries(block: &Flow, through: &[f64]) -> (Vec<f64>, f64) {
    let through_all = through.iter().product();
    match block {
        Flow::Step(_) | Flow::And(_) => (block.entries_of_parts(), through_all),
        Flow::Sequence(_) => {
            let mut entries = Vec::new();
            let mut alive = 1.0;
            for chance in through {
                entries.push(alive);
                alive *= chance;
            }
            (entries, alive)
        }
        Flow::Xor(branches) => {
            let mixed = branches.iter().zip(through).map(|((chance, _), through)| chance * through);
            (block.entries_of_parts(), mixed.sum())
        }
        Flow::Any(branches) => {
            let failing =
                branches.iter().zip(through).map(|((chance, _), through)| chance * (1.0 - through));
            let fails = -failing.map(|chance| (-chance).ln_1p()).sum::<f64>().exp_m1();
            (block.entries_of_parts(), (1.0 - fails / chance_of_any(branches)).max(0.0))
        }
        Flow::Loop { repeat, .. } => {
            let rounds = 1.0 / (1.0 - repeat * through[0]);
            (vec![rounds], through[0] * (1.0 - repeat) * rounds)
        }
        Flow::Dag(tasks) => {
            let mut ancestors: Vec<BTreeSet<usize>> = Vec::new();
            for task in tasks {
                let before = task.after.iter();
                let own = before.flat_map(|&task| ancestors[task].iter().copied().chain([task]));
                ancestors.push(own.collect());
            }
            let alive = |own: &BTreeSet<usize>| own.iter().map(|&task| through[task]).product();
            (ancestors.iter().map(alive).collect(), through_all)
        }
        Flow::Routes(routes) => {
            let visits = routes.visits_with(through);
            let through = routes.completion(through, &visits);
            (visits, through)
        }
    }
}
