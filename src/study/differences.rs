//! Paired differences between policies.

use super::metrics::Part;
use super::replications::Replications;
use super::results::{Difference, PolicyResult, Row, Scope};
use crate::model::Model;
use crate::stats::{Estimate, Ratio};
use rustc_hash::FxHashMap;

/// With more policies than this, each is compared with the first alone.
const ALL_PAIRS: usize = 12;

pub(super) fn differences(
    model: &Model,
    policies: &[PolicyResult],
    runs: &[Replications],
) -> Vec<Difference> {
    let mut estimates: Vec<FxHashMap<(&str, &str), Estimate>> = Vec::new();
    for policy in policies.iter().filter(|_| policies.len() > 1) {
        let rows = policy.rows.iter().filter(|row| row.scope.parts().0 == "workflow");
        estimates.push(rows.map(|row| ((&*row.scope.0, &*row.metric), row.estimate)).collect());
    }
    let baselines = |later: usize| 0..if policies.len() > ALL_PAIRS { 1 } else { later };
    let pairs =
        (1..policies.len()).flat_map(|later| baselines(later).map(move |earlier| (later, earlier)));
    let mut differences = Vec::new();
    for (later, earlier) in pairs {
        let keys = runs[later].keys.iter().enumerate();
        for (index, key) in keys.take_while(|(_, key)| matches!(key.part, Part::Workflow(_))) {
            let scope = Scope::of(model, key.part);
            let metric = key.metric().name;
            let [Some(own), Some(base)] =
                [later, earlier].map(|policy| estimates[policy].get(&(&*scope.0, metric)).copied())
            else {
                continue;
            };
            let paired = runs[later].column(index).into_iter().zip(runs[earlier].column(index));
            let gaps: Vec<Ratio> = paired
                .filter_map(|(own, base)| Some(Ratio::single(own.value()? - base.value()?)))
                .collect();
            let trusted = own.interval.is_some() && base.interval.is_some();
            let margin = Estimate::mean(&gaps).and_then(Estimate::margin).filter(|_| trusted);
            let gap = Estimate::point(own.value - base.value);
            differences.push(Difference {
                policy: policies[later].name.clone(),
                baseline: policies[earlier].name.clone(),
                row: Row::new(scope, metric, margin.map_or(gap, |margin| gap.within(margin))),
            });
        }
    }
    differences
}
