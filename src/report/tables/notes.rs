//! What a reader must know besides the figures.

use super::{bindings, doubts, plans};
use crate::model::{Allocation, DataSet, Model, Recorded};
use crate::report::Report;
use crate::report::charts::{over_time, tradeoff};
use crate::report::text::{counted, grouped, percent};
use crate::scenario::Scenario;
use crate::sim::Outcome;
use crate::study::Basis;
use indexmap::{IndexMap, IndexSet};

/// The most notes of a kind that are shown.
const NOTES: usize = 12;

/// Lists at most a few of the places at which something holds.
fn some_of(places: &[String]) -> String {
    match places {
        [only] if only.is_empty() => String::new(),
        [_, _, _, _, _, _, ..] => {
            format!(" ({}; and {} more)", places[..4].join("; "), places.len() - 4)
        }
        _ => format!(" ({})", places.join("; ")),
    }
}

impl Report<'_> {
    pub(crate) fn notes(&self) -> Vec<String> {
        // Each note with the places where it holds, or with none if they are plain from the table.
        let mut notes: IndexMap<String, Vec<String>> = IndexMap::new();
        let mut covered = std::collections::HashSet::new();
        let mut plain: IndexSet<String> = IndexSet::new();
        for (experiment, point, policy) in self.policies() {
            let values = self
                .scenario
                .axes
                .iter()
                .zip(&point.values)
                .map(|(key, value)| format!("{key} = {value}"));
            let place = values
                .chain((point.policies.len() > 1).then(|| policy.name.clone()))
                .collect::<Vec<_>>()
                .join(", ");
            let own = experiment.policies.iter().find(|own| own.name == policy.name);
            let tuned = policy
                .plan
                .policy
                .in_flight
                .filter(|&cap| own.is_some_and(|own| own.in_flight != Some(cap)));
            let tuned = tuned.map(|cap| format!("Tuning admits at most {cap} instances in flight"));
            let plans = || experiment.model.workflows.iter().zip(&policy.plan.workflows);
            let short = plans()
                .filter(|_| !experiment.model.is_generated())
                .flat_map(|(workflow, plan)| {
                    [
                        plans::shortfall(
                            workflow,
                            plan,
                            experiment.model.samples_jointly(workflow),
                        ),
                        bindings::breach(workflow, plan),
                    ]
                })
                .flatten();
            let shown = plans().filter(|(_, plan)| {
                plan.infeasible().is_some() || plan.prediction.is_some() && !self.is_simulated()
            });
            plain.extend(
                shown.filter_map(|(workflow, plan)| plans::caveat(&workflow.name, plan.caveats)),
            );
            plain.extend(plans().filter_map(|(workflow, plan)| {
                let unmodelled = plan.declined.filter(|_| !self.is_simulated())?;
                Some(format!("The formulas do not model {unmodelled}, so only a run gives the figures of {}.", workflow.name))
            }));
            let timed =
                plans().filter(|(_, plan)| !self.is_simulated() && plan.mean_time.is_some());
            for (workflow, plan) in timed {
                plain.extend(policy.plan.policy.escalates().then(|| {
                    "Mean times are for the planned arrival rate, with no instance escalated."
                        .into()
                }));
                plain.extend(plan.approximation.map(|reason| {
                    format!("The mean times of {} are approximate: {reason}.", workflow.name)
                }));
            }
            let bqn = experiment
                .policies
                .iter()
                .filter(|own| own.name == policy.name)
                .filter_map(|own| own.deadlines.as_ref());
            if self.is_simulated()
                && bqn
                    .into_iter()
                    .any(|deadlines| matches!(deadlines.allocation, Allocation::Bqn { .. }))
            {
                plain.extend(plans().filter_map(|(workflow, plan)| {
                    Some(format!(
                        "BQN's mean times for {} are approximate: {}.",
                        workflow.name, plan.approximation?
                    ))
                }));
            }
            if experiment.model.is_generated()
                && policy
                    .rows
                    .iter()
                    .any(|row| row.metric == "infeasible_steps" && row.estimate.value > 0.0)
            {
                plain.insert("Some steps of the random workflows cannot meet their share of the target: see infeasible_steps.".into());
            }
            doubts::notes(experiment, policy)
                .into_iter()
                .chain(short)
                .chain(tuned)
.chain((point.precise == Some(false) && policy.name == point.policies[0].name).then(|| format!("The precision was not reached in {} replications; raise `instances`", grouped(point.replications.into()))))
                .chain(experiment.model.workflows.iter().zip(&policy.over_time).filter_map(
                    |(workflow, own)| Some(over_time::recovery(&workflow.name, own.recovery?)),
                ))
                .chain(policy.judgements.iter().filter_map(|judged| {
                    Some(format!(
                        "A verdict on {} needs about {} records",
                        judged.workflow,
                        grouped(judged.records_needed?)
                    ))
                }))
                .chain(plans().filter(|_| self.points.len() == 1).filter_map(|(workflow, _)| {
                    tradeoff::causes(&experiment.model, workflow, policy)
                }))
                .for_each(|note| notes.entry(note).or_default().push(place.clone()));
            let lost = |row: &crate::study::Row| {
                Outcome::ALL[2..].iter().any(|outcome| outcome.name() == row.metric)
                    && row.estimate.value > 0.0
            };
            if policy.rows.iter().any(|row| row.scope.parts().0 == "workflow" && lost(row)) {
                plain.insert(
                    "Some instances did not complete. Latencies cover only those that did.".into(),
                );
            }
            plain.extend(
                policy
                    .judgements
                    .iter()
                    .filter(|judged| {
                        covered.insert((
                            &judged.workflow,
                            std::mem::discriminant(&judged.covers),
                            judged.basis,
                        ))
                    })
                    .map(|judged| {
                        let whose =
                            if judged.basis == Basis::Given { "The" } else { "A planned policy's" };
                        format!("{whose} verdict on {} covers {}.", judged.workflow, judged.scope())
                    }),
            );
            plain.extend(describe_data(&experiment.model));
        }
        let more = notes.len().checked_sub(NOTES + 1).map(|more| {
            format!(
                "There are {} more such notes; verdicts.csv has the reason for each verdict.",
                more + 1
            )
        });
        let placed = notes.into_iter().map(|(note, places)| format!("{note}{}.", some_of(&places)));
        placeholders(self.scenario)
            .into_iter()
            .chain(placed.take(NOTES))
            .chain(more)
            .chain(plain.into_iter().take(NOTES))
            .chain(doubts::untrusted(self.policies().map(|(.., policy)| policy)))
            .collect()
    }
}

pub(crate) fn placeholders(scenario: &Scenario) -> Option<String> {
    let left = &scenario.placeholders;
    let count = counted(left.len(), "placeholder is", "placeholders are");
    (!left.is_empty())
        .then(|| format!("{count} left, so the results rest on made-up values{}.", some_of(left)))
}

/// How each data set is replayed.
pub(crate) fn describe_data(model: &Model) -> Vec<String> {
    let describe = |(index, data): (usize, &DataSet)| {
        if !data.latencies {
            return describe_trace(data);
        }
        let recorded = model.services.iter().filter_map(|service| service.time.recorded());
        let ways: IndexSet<String> =
            recorded.filter(|own| own.data == index).map(|own| replayed(own)).collect();
        format!("Data set {} is replayed {}.", data.name, Vec::from_iter(ways).join("; or "))
    };
    model.data.iter().enumerate().map(describe).collect()
}

/// How measured latencies are replayed, to follow that word in a sentence.
pub(crate) fn replayed(recorded: &Recorded) -> String {
    let by_caller = recorded.log.as_ref().is_some_and(|log| log.by_caller);
    let Some(clock) = recorded.log.as_ref().and_then(|log| log.clock()) else {
        return if by_caller {
            "by caller, without times"
        } else {
            "as independent draws, without times"
        }
        .into();
    };
    let mut text = format!(
        "by {}, with its stamps as the {} of calls",
        if by_caller { "caller and time" } else { "time" },
        if clock.stamps_are_ends { "ends" } else { "starts" }
    );
    if clock.opened {
        text += ", and for arrivals that do not wait: it is from a closed loop, which sent little while the server was slow";
    }
    text
}

fn describe_trace(data: &DataSet) -> String {
    let kind = if data.synthetic { " is synthetic, and" } else { "" };
    let Some(contexts) = &data.contexts else {
        return format!(
            "Data set {}{kind} is sampled independently, which hides callers who find every service slow.",
            data.name
        );
    };
    let gaps = match (data.filled, data.dropped) {
        (0.0, 0.0) => String::new(),
        (filled, 0.0) => {
            format!("; {} of its records were filled in from similar users", percent(filled))
        }
        (_, dropped) => {
            format!("; {} of its contexts were dropped as incomplete", percent(dropped))
        }
    };
    let (count, users) = (
        counted(contexts.list().len(), "context", "contexts"),
        counted(contexts.users(), "user", "users"),
    );
    format!("Data set {}{kind} is sampled jointly from {count} of {users}{gaps}.", data.name)
}
