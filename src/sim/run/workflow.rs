//! The state of one workflow in a replication.

use crate::engine::{Key, Time};
use crate::sim::compile::program::{Graph, Program};
use crate::sim::draw::arrivals::Source;
use crate::sim::observe::ledger::Ledger;
use crate::sim::options::Watch;

/// Progress is reported once in this many instances of a workflow.
pub const PROGRESS: u64 = 1 << 15;

pub struct WorkflowRun<'a> {
    pub graph: &'a Graph<'a>,
    pub source: Source<'a>,
    pub ledger: Ledger<'a>,
    /// The nanoseconds over which it was measured.
    pub measured_time: u128,
    /// When an instance last ended, and when the run was cut, if it was.
    pub last_end: Time,
    pub cut: Option<Time>,
    pub in_flight: u64,
    /// Where ended instances have left room for cells.
    spare_memory: Vec<usize>,
    /// The last instant at which a client's cycle took no time, and how often it has.
    spinning_at: Time,
    spins: u32,
    /// The measured instances that have been reported as progress.
    pub reported: u64,
}

impl<'a> WorkflowRun<'a> {
    pub fn new(program: &'a Program<'a>, index: usize, key: Key) -> Self {
        let model = program.model;
        let graph = &program.workflows[index];
        WorkflowRun {
            graph,
            source: Source::new(&model.workflows[index], model.surges(index), key, graph.period),
            ledger: Ledger::new(graph),
            measured_time: 0,
            last_end: Time::ZERO,
            cut: None,
            in_flight: 0,
            spare_memory: Vec::new(),
            spinning_at: Time::NEVER,
            spins: 0,
            reported: 0,
        }
    }

    /// Finds room in `memory` for the cells of a new instance, and returns where they begin.
    #[inline(always)]
    pub fn take_cells(&mut self, memory: &mut Vec<u64>) -> usize {
        if self.graph.cells == 0 {
            return 0;
        }
        self.spare_memory.pop().unwrap_or_else(|| {
            memory.resize(memory.len() + self.graph.cells, 0);
            memory.len() - self.graph.cells
        })
    }

    /// Takes back the cells from `first` on. A join clears its own, unless the instance was `lost`.
    #[inline(always)]
    pub fn return_cells(&mut self, first: usize, lost: bool, memory: &mut [u64]) {
        if self.graph.cells == 0 {
            return;
        }
        if lost || self.graph.leaves_cells_set {
            memory[first..][..self.graph.cells].fill(0);
        }
        self.spare_memory.push(first);
    }

    /// A client starts over `now`, when its last instance arrived. Returns how often that has happened
    /// at this instant.
    pub fn spin(&mut self, now: Time) -> u32 {
        if self.spinning_at != now {
            self.spinning_at = now;
            self.spins = 0;
        }
        self.spins += 1;
        self.spins
    }

    #[cold]
    pub fn report_progress(&mut self, watch: &Watch) {
        if let Some(progress) = watch.progress {
            progress(self.source.measured - self.reported);
        }
        self.reported = self.source.measured;
    }
}
