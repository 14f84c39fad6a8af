//! A waiting line in order of urgency, which any job can leave.

use crate::sim::event::NONE;
use crate::sim::resource::job::Urgency;
use priority_queue::PriorityQueue;
use rustc_hash::FxBuildHasher;
use std::cmp::Reverse;
use std::collections::VecDeque;

/// A line longer than this uses lanes.
const SHORT: usize = 32;

#[derive(Default)]
pub struct Line {
    /// A job that is ahead of all the rest. Urgent jobs mostly come and go by way of this alone.
    front: Option<(u32, Urgency)>,
    ranked: PriorityQueue<u32, Reverse<Urgency>, FxBuildHasher>,
    /// Jobs that came in order. Those of one class mostly do, and a long heap misses the cache at
    /// every level. One that leaves from the middle leaves `NONE` in its place.
    lanes: [VecDeque<(u32, Urgency)>; 6],
    in_lanes: usize,
}

impl Line {
    #[inline(always)]
    pub fn first(&self) -> Option<(u32, Urgency)> {
        self.front.or_else(|| Some(self.first_of_rest()?.1))
    }

    /// With its lane, if it is in one.
    #[inline(always)]
    fn first_of_rest(&self) -> Option<(Option<usize>, (u32, Urgency))> {
        let ranked = self.ranked.peek().map(|(&job, &Reverse(urgency))| (None, (job, urgency)));
        if self.in_lanes == 0 {
            return ranked;
        }
        let heads = self
            .lanes
            .iter()
            .enumerate()
            .filter_map(|(lane, jobs)| Some((Some(lane), *jobs.front()?)));
        heads.chain(ranked).min_by_key(|(_, (_, urgency))| *urgency)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.front.is_none() && self.ranked.is_empty() && self.in_lanes == 0
    }

    #[inline(always)]
    pub fn push(&mut self, job: u32, urgency: Urgency) {
        let leads = self.first().is_none_or(|(_, first)| urgency < first);
        if !leads {
            self.push_behind(job, urgency);
        } else if let Some((former, urgency)) = self.front.replace((job, urgency)) {
            self.push_behind(former, urgency);
        }
    }

    /// The lane that fits most tightly leaves the others free for other classes.
    fn push_behind(&mut self, job: u32, urgency: Urgency) {
        let last = |lane: &VecDeque<(u32, Urgency)>| lane.back().map(|&(_, last)| last);
        if self.ranked.len() + self.in_lanes > SHORT {
            let fitting = self.lanes.iter_mut().filter(|lane| last(lane) <= Some(urgency));
            if let Some(lane) = fitting.max_by_key(|lane| last(lane)) {
                lane.push_back((job, urgency));
                self.in_lanes += 1;
                return;
            }
        }
        self.ranked.push(job, Reverse(urgency));
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<u32> {
        if let Some((job, _)) = self.front.take() {
            return Some(job);
        }
        let (Some(lane), _) = self.first_of_rest()? else { return Some(self.ranked.pop()?.0) };
        Some(self.take(lane, 0))
    }

    fn take(&mut self, lane: usize, place: usize) -> u32 {
        let lane = &mut self.lanes[lane];
        let job = std::mem::replace(&mut lane[place].0, NONE);
        while lane.pop_front_if(|(job, _)| *job == NONE).is_some() {}
        while lane.pop_back_if(|(job, _)| *job == NONE).is_some() {}
        self.in_lanes -= 1;
        job
    }

    /// Returns whether the job, which has this `urgency`, was in the line.
    pub fn remove(&mut self, job: u32, urgency: Urgency) -> bool {
        if self.front.take_if(|(front, _)| *front == job).is_some()
            || self.ranked.remove(&job).is_some()
        {
            return true;
        }
        let found = self.lanes.iter().enumerate().find_map(|(index, lane)| {
            let from = lane.partition_point(|&(_, other)| other < urgency);
            let mut equals = lane.range(from..).take_while(|&&(_, other)| other == urgency);
            Some((index, from + equals.position(|&(other, _)| other == job)?))
        });
        found.map(|(lane, place)| self.take(lane, place)).is_some()
    }

    pub fn jobs(&self) -> impl Iterator<Item = u32> {
        let others = self
            .front
            .iter()
            .chain(self.lanes.iter().flatten())
            .map(|(job, _)| *job)
            .filter(|&job| job != NONE);
        others.chain(self.ranked.iter().map(|(&job, _)| job))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn agrees_with_a_sorted_list(operations in prop::collection::vec((0..7u8, 0..10u32), 0..600)) {
            let (mut line, mut sorted) = (Line::default(), Vec::<(Urgency, u32)>::new());
            for (job, (operation, rank)) in (0..).zip(operations) {
                if operation > 1 {
                    let urgency = Urgency::from(rank) << 64 | Urgency::from(job);
                    line.push(job, urgency);
                    sorted.insert(sorted.partition_point(|other| other.0 < urgency), (urgency, job));
                } else if !sorted.is_empty() {
                    let (urgency, job) = sorted.remove(usize::from(operation) * sorted.len() * rank as usize / 10);
                    let left = if operation == 0 { line.pop() == Some(job) } else { line.remove(job, urgency) };
                    prop_assert!(left);
                }
                prop_assert_eq!(line.first(), sorted.first().map(|&(urgency, job)| (job, urgency)));
                prop_assert_eq!(line.jobs().count(), sorted.len());
            }
        }
    }
}
