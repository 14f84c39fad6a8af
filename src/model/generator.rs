//! Activities that are drawn afresh for each replication.

use super::Model;
use crate::engine::{Key, below};
use rand::RngExt;
use std::borrow::Cow;
use std::ops::Range;

/// Fills some activities with services that are picked at random.
#[derive(Clone, Debug)]
pub struct Generator {
    /// The activities. Each keeps its number of services.
    pub activities: Range<usize>,
    /// The services to pick from. No activity gets one twice.
    pub services: Vec<usize>,
    /// The range within which each activity's `scale` is uniform.
    pub scale: (f64, f64),
    /// The share of the activities that are not idempotent, and their price of compensation.
    pub non_idempotent: (f64, f64),
}

impl Model {
    /// Whether each replication has a model of its own.
    pub fn is_generated(&self) -> bool {
        !self.generators.is_empty()
    }

    /// The model of one replication. A change to one setting of a generator leaves the other draws
    /// as they were, so the points of a sweep see the same workflows.
    pub fn generate(&self, seed: u64, replication: u32) -> Cow<'_, Model> {
        let (mut model, key) =
            (Cow::Borrowed(self), Key::new(seed).with(replication.into()).named("generator"));
        for Generator { activities, services, scale, non_idempotent: (share, price) } in
            &self.generators
        {
            let (mut left, mut ranks) = (services.clone(), Vec::new());
            let activities = &mut model.to_mut().activities[activities.clone()];
            for (index, activity) in activities.iter_mut().enumerate() {
                let stream = &mut key.named(&activity.name).stream();
                activity.scale = scale.0 + (scale.1 - scale.0) * stream.random::<f64>();
                ranks.push((stream.random::<u64>(), index));
                left.copy_from_slice(services);
                for (taken, service) in activity.services.iter_mut().enumerate() {
                    let pick = taken + below(left.len() - taken, stream);
                    left.swap(taken, pick);
                    *service = left[taken];
                }
            }
            ranks.sort_unstable();
            let count = (share * ranks.len() as f64).round() as usize;
            for (rank, (_, index)) in ranks.into_iter().enumerate() {
                activities[index].compensation = if rank < count { *price } else { 0.0 };
            }
        }
        model
    }
}
