//! The backlog of each line over time.

use super::counters::Counters;
use super::tally::Backlog;
use crate::engine::Time;
use crate::sim::compile::program::Program;

/// The bins so far.
pub struct Bins {
    pub backlog: Vec<Backlog>,
    /// By line, the nanoseconds for which its calls had been present at the end of the last bin.
    presence: Vec<u128>,
    last_end: Time,
}

impl Bins {
    /// There are no lines to count unless the setup asks for a census.
    pub fn new(program: &Program) -> Bins {
        let lines = if program.setup.census.is_some() { &program.lines[..] } else { &[] };
        Bins {
            backlog: lines.iter().map(|&line| Backlog { line, calls: Vec::new() }).collect(),
            presence: vec![0; lines.len()],
            last_end: Time::ZERO,
        }
    }

    /// Ends a bin. `present` has the site of each call that is at its pool, and when it entered.
    pub fn end_bin(
        &mut self,
        program: &Program,
        counters: &Counters,
        present: impl Iterator<Item = (u32, Time)>,
        now: Time,
    ) {
        let mut presence = vec![0; program.lines.len()];
        for (index, site) in program.sites.iter().enumerate() {
            if let Some(line) = site.line {
                presence[line] += counters.presence(index);
            }
        }
        for (site, entered) in present {
            if let Some(line) = program.sites[site as usize].line {
                presence[line] += u128::from((now - entered).0);
            }
        }
        let length = (now - self.last_end).0 as f64;
        for (line, backlog) in self.backlog.iter_mut().enumerate() {
            backlog.calls.push((presence[line] - self.presence[line]) as f64 / length);
        }
        self.presence = presence;
        self.last_end = now;
    }
}
