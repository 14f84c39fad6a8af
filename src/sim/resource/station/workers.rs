//! The servers of a pool that can preempt: who is idle, and who runs the least urgent call.

use crate::sim::event::NONE;
use crate::sim::resource::job::Urgency;

#[derive(Clone)]
pub struct Worker {
    pub running: u32,
    /// Whether it is listed as running without a quantum.
    pub unsliced: bool,
    /// The calls that it has set aside and must resume itself, the most urgent last.
    pub own: Vec<u32>,
}

/// Workers come into being as they are first needed.
pub struct Workers {
    count: u32,
    pub all: Vec<Worker>,
    /// A bit for each idle worker, and a word below which none is set.
    idle: Vec<u64>,
    lowest: usize,
    idlers: usize,
    /// A binary tree of maxima over the running calls' urgencies, with the workers as its leaves and
    /// its root at 1. It is empty if nothing is ever preempted.
    tree: Vec<Urgency>,
}

impl Workers {
    pub fn new(count: u32, preempts: bool) -> Workers {
        Workers {
            count,
            all: Vec::new(),
            idle: Vec::new(),
            lowest: 0,
            idlers: 0,
            tree: vec![0; if preempts { 2 } else { 0 }],
        }
    }

    /// Takes the idle worker with the lowest number.
    #[inline]
    pub fn take_idle(&mut self) -> Option<u32> {
        if self.idlers > 0 {
            while self.idle[self.lowest] == 0 {
                self.lowest += 1;
            }
            let bits = self.idle[self.lowest];
            self.idle[self.lowest] = bits & (bits - 1);
            self.idlers -= 1;
            return Some(self.lowest as u32 * 64 + bits.trailing_zeros());
        }
        let worker = self.all.len();
        let leaves = self.tree.len() / 2;
        if worker == self.count as usize {
            return None;
        }
        self.all.push(Worker { running: NONE, unsliced: false, own: Vec::new() });
        self.idle.resize(worker / 64 + 1, 0);
        if worker == leaves && leaves > 0 {
            let old = std::mem::replace(&mut self.tree, vec![0; 4 * leaves]);
            for (worker, &urgency) in (0..).zip(&old[leaves..]) {
                self.mark(worker, urgency);
            }
        }
        Some(worker as u32)
    }

    #[inline]
    pub fn rest(&mut self, worker: u32) {
        self.all[worker as usize].running = NONE;
        self.mark(worker, 0);
        self.idle[worker as usize / 64] |= 1 << (worker % 64);
        self.lowest = self.lowest.min(worker as usize / 64);
        self.idlers += 1;
    }

    #[cfg(test)]
    pub fn are_all_idle(&self) -> bool {
        self.idlers == self.all.len()
    }

    /// Notes the urgency of what `worker` runs.
    #[inline]
    pub fn mark(&mut self, worker: u32, mut urgency: Urgency) {
        let mut node = self.tree.len() / 2 + worker as usize;
        while !self.tree.is_empty() && node > 0 && self.tree[node] != urgency {
            self.tree[node] = urgency;
            urgency = urgency.max(self.tree[node ^ 1]);
            node /= 2;
        }
    }

    /// The urgency of the least urgent running call.
    #[inline]
    pub fn slackest(&self) -> Urgency {
        self.tree[1]
    }

    /// The first worker from `first` on whose call has at least this `urgency`, which must be above 0.
    pub fn find(&self, first: u32, urgency: Urgency) -> Option<u32> {
        let leaves = self.tree.len() / 2;
        let mut node = if first == 0 {
            1
        } else {
            Some(leaves + first as usize).filter(|&node| node < 2 * leaves)?
        };
        while self.tree[node] < urgency {
            // Up while it is a right child, and then to the right.
            node >>= node.trailing_ones();
            node = Some(node + 1).filter(|_| node > 0)?;
        }
        while node < leaves {
            node = 2 * node + usize::from(self.tree[2 * node] < urgency);
        }
        Some((node - leaves) as u32)
    }
}
