//! The unit of work, one replication of every policy at one point, and how units are shared out and kept.

use super::contest::OtherViews;
use super::replications::Measured;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// All that is kept of a unit. Results that are summed up from stored units are the same to the last bit.
#[derive(Serialize, Deserialize)]
pub struct Unit {
    /// The point's place in its sweep.
    pub point: usize,
    /// The replication, from 0.
    pub replication: u32,
    /// For each policy that is run: its run, and that on held-out records.
    pub(super) policies: Vec<(Measured, OtherViews<Measured>)>,
}

/// A store of finished units. It is called from any thread.
pub trait Journal: Sync {
    /// The unit, if it need not be run.
    fn find(&self, point: usize, replication: u32) -> Option<Unit>;

    /// Takes a unit that has just been run.
    fn keep(&self, unit: &Unit);
}

/// One of several parts of a study, written as `2/8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Which part, from 1.
    pub index: u32,
    /// Of how many.
    pub count: u32,
}

impl Shard {
    /// Whether it has unit number `unit` of `units`. Runs of units go together, to share their plans.
    pub fn has(self, unit: u64, units: u64) -> bool {
        unit * u64::from(self.count) / units + 1 == u64::from(self.index)
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Shard, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        let shard = numbers.map(|(index, count)| Shard { index, count });
        shard
            .filter(|shard| (1..=shard.count).contains(&shard.index) && shard.count <= 100_000)
            .ok_or("must be I/N, with I from 1 to N and N at most 100,000")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
