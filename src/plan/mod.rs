//! Offline planning: from a policy's settings to the decisions that the simulator follows.

use crate::model::{Invoke, Model, PolicySettings};
use crate::policy::{Invocation, Policy, Schedule};

/// A policy, ready to run.
#[derive(Clone)]
pub struct Plan {
    /// Its run-time decisions.
    pub policy: Policy,
}

/// Plans `settings` for a valid `model`.
pub fn plan(model: &Model, settings: &PolicySettings) -> Plan {
    let invocation = |&activity: &usize| {
        let services = model.activities[activity].services.len();
        Invocation::Fixed(match settings.invoke_of(activity) {
            Invoke::First => Schedule::parallel([0]),
            Invoke::Parallel => Schedule::parallel(0..services),
            Invoke::Sequential { timeout } => Schedule::sequential(services, *timeout),
            Invoke::Schedule(offsets) => {
                Schedule::staggered(offsets.iter().copied().take(services))
            }
        })
    };
    let invocations = model.workflows.iter().map(|w| w.steps().iter().map(invocation).collect());
    Plan {
        policy: Policy { invocations: invocations.collect(), losers: settings.losers, memory: 0 },
    }
}
