//! What a reader must know about how far a policy's runs can be trusted.

use crate::engine::Time;
use crate::model::{Experiment, limits};
use crate::report::text::{grouped, percent};
use crate::study::{Drift, Length, PolicyResult, Quantity, Scope, Untrusted, describe};
use indexmap::{IndexMap, IndexSet};

/// How long a workflow was run, where the study chose that, as items of a list.
pub(crate) fn chosen_length(length: Length) -> Vec<String> {
    let duration = length.duration.map(|seconds| format!("run for {}", Time::from_secs(seconds)));
    let capped = length.capped.then(|| "as long as a default run may be".into());
    duration.into_iter().chain(capped).collect()
}

pub(crate) fn drifts(Drift { earlier, later }: Drift) -> String {
    format!(
        "the earlier records give {} on time and the later {}, a drift beyond chance",
        percent(earlier),
        percent(later)
    )
}

/// Notes on the pools and the verdicts of `policy`, each without its full stop.
pub(crate) fn notes(experiment: &Experiment, policy: &PolicyResult) -> Vec<String> {
    let mut notes = Vec::new();
    for pool in &policy.unstable {
        notes.push(format!("Pool {pool} is unstable: its backlog grows without bound, so in the long run every instance that needs its reply is late"));
    }
    let is_burst = |workflow: &&crate::model::Workflow| {
        let pools = experiment.model.pools_of(workflow);
        workflow.duration.is_some()
            && workflow.arrivals.steady_rate().is_some()
            && pools
                .iter()
                .any(|&pool| policy.unstable.contains(&experiment.model.pools[pool].name))
    };
    let undisturbed = experiment.model.workflows.iter().filter(|_| !experiment.model.changes());
    for workflow in undisturbed.filter(is_burst).take(1) {
        let rate = workflow.arrivals.steady_rate().unwrap_or_default();
        let seconds = workflow.duration.unwrap_or_default().secs();
        notes.push(format!(
            "A steady stream is judged in the long run, whatever its `duration`. If {} is a burst that ends, write `arrivals = {{ rates = [{{ duration = {seconds}, rate = {rate} }}] }}`",
            workflow.name
        ));
    }
    for pool in &policy.collapsed {
        notes.push(format!("Pool {pool} collapses by chance, without a fault: a backlog sets off the hedges or retries that keep it going. Its own figures may be from before that"));
    }
    for own in &policy.metastable {
        notes.push(format!(
            "Pool {} is metastable: it did not collapse in {} instances, but after a long enough stall or surge, hedges or retries would keep it overloaded",
            own.pool,
            grouped(own.tried)
        ));
    }
    if policy.overflowed {
        notes.push(format!(
            "Runs were cut at a backlog of {} calls, or at {} instances or calls in flight",
            grouped(limits::BACKLOG as u64),
            grouped(limits::IN_FLIGHT as u64)
        ));
    }
    for judged in &policy.judgements {
        if let Some(reason) = &judged.reason {
            notes.push(format!(
                "The verdict on {} is {}: {reason}",
                judged.workflow, judged.verdict
            ));
        }
        if let Some(drift) = judged.drift {
            notes.push(format!("For {}, {}", judged.workflow, drifts(drift)));
        }
    }
    for workflow in
        experiment.model.workflows.iter().filter(|_| !experiment.model.faults.is_empty())
    {
        if let Some(allowed) = workflow.recover_within
            && let Some(misses) = policy.get(&Scope::workflow(&workflow.name).0, "fault_misses")
        {
            notes.push(format!(
                "The share of {} leaves out each fault and {allowed} after it, in which {} instances a replication miss",
                workflow.name,
                grouped(misses.value.round() as u64)
            ));
        }
    }
    notes
}

/// Says which intervals are left out, and why, for all `policies` together.
pub(crate) fn untrusted<'a>(policies: impl Iterator<Item = &'a PolicyResult>) -> Vec<String> {
    let mut metrics = IndexMap::<Untrusted, IndexSet<&str>>::new();
    for row in policies.flat_map(|policy| &policy.rows) {
        // Counts of rare events are in no table, and would crowd the notes.
        let in_a_table =
            || matches!(describe(&row.metric), Some((_, Quantity::Seconds | Quantity::Number)));
        if let Some(reason) =
            row.untrusted.filter(|&why| why != Untrusted::FewEvents || in_a_table())
        {
            metrics.entry(reason).or_default().insert(&row.metric);
        }
    }
    let note = |(reason, metrics): (Untrusted, IndexSet<&str>)| {
        let mut names = metrics.iter().take(4).copied().collect::<Vec<_>>().join(", ");
        if metrics.len() > 4 {
            names += " and others";
        }
        match reason {
            Untrusted::Unsettled => format!("Intervals are left out where {reason}."),
            _ => format!("Intervals of {names} are left out where {reason}."),
        }
    };
    metrics.into_iter().map(note).collect()
}
