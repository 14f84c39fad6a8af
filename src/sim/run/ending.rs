//! What follows the end of a visit: the instance moves on, is escalated, or ends.

use super::Run;
use crate::engine::{Time, When};
use crate::model::Arrivals;
use crate::sim::Error;
use crate::sim::call::{Closed, Waiter};
use crate::sim::instance::{Instance, Outcome};
use crate::sim::rank::Class;

/// How often closed-loop clients may start over without time passing, beyond once each.
const SPINS: u32 = 1_000;

impl Run<'_, '_> {
    #[inline(always)]
    pub(super) fn resume(&mut self, Closed { waiter, start, due, reply, site }: Closed) {
        let (instance, step) =
            (&mut self.instances[waiter.instance], &self.program.steps[waiter.step as usize]);
        if !self.program.setup.unstable.is_empty() {
            instance.held_up |=
                self.program.sites.get(site as usize).is_some_and(|site| site.unstable);
        }
        if let Some(watched) = &step.watched {
            let guard = &mut self.interpreter.calls.guards[waiter.instance as usize];
            if let Err((time, outcome)) =
                guard.judge(watched, reply, due, self.program.policy.removal)
            {
                return self.give_up(waiter.instance, waiter.step, time, outcome);
            }
        }
        if let Some(end) = instance.conclude(waiter.step, step, start, reply) {
            self.interpreter.advance(instance, waiter.instance, step.next, end);
        }
        self.finish_if_done(waiter.instance);
    }

    /// A token enters the pool for which it has waited on the calendar, and runs ahead again.
    #[inline(never)]
    pub(super) fn take_turn(&mut self, Waiter { instance: slot, step: node }: Waiter, now: Time) {
        self.interpreter.take_turn(&mut self.instances[slot], slot, node, now);
        self.finish_if_done(slot);
    }

    #[inline(never)]
    pub(super) fn ring(&mut self, slot: u32, when: When) {
        let Instance { workflow, number, .. } = self.instances[slot];
        let (now, rank) = (when.time(), self.program.ranks.instance(workflow, number));
        // An earlier instance in this slot may have left a timer for the same instant, out of turn.
        if when == Class::Deadline.at(now, rank)
            && let Some(step) = self.interpreter.calls.ring(slot, now, rank)
        {
            self.remove(slot, step, now, Outcome::Escalated);
        }
    }

    #[cold]
    fn give_up(&mut self, slot: u32, step: u32, now: Time, outcome: Outcome) {
        self.remove(slot, step, now, outcome);
    }

    /// Ends an instance that has deadlines at `step`, and all its other branches with it.
    #[inline(always)]
    fn remove(&mut self, slot: u32, step: u32, now: Time, outcome: Outcome) {
        let (calls, instance) = (&mut self.interpreter.calls, &mut self.instances[slot]);
        calls.cancel_all(slot, now);
        instance.tokens = 1;
        instance.lose(step, now, outcome);
        self.finish_if_done(slot);
    }

    #[inline(always)]
    pub(super) fn finish_if_done(&mut self, slot: u32) {
        let instance = &self.instances[slot];
        if instance.tokens > 0 {
            return;
        }
        let (workflow, Instance { number, arrival, end, outcome, .. }) =
            (instance.workflow as usize, *instance);
        let lane = &mut self.lanes[workflow];
        let graph = lane.graph;
        lane.last_end = lane.last_end.max(end);
        lane.in_flight -= 1;
        if graph.words > 0 {
            // A join clears its own words, unless a branch never reached it.
            if graph.remembers || outcome != Outcome::OnTime {
                self.interpreter.words[instance.words..][..graph.words].fill(0);
            }
            lane.spare_words.push(instance.words);
        }
        lane.ledger.count(std::slice::from_ref(instance), self.watch.ended.as_deref_mut());
        if graph.escalates {
            let guard = &mut self.interpreter.calls.guards[slot as usize];
            guard.timer = Time::NEVER;
            if outcome == Outcome::Escalated {
                lane.ledger.escalate(instance, guard);
            }
        }
        self.instances.remove(slot);
        if end >= Time::LIMIT {
            self.abort(workflow, Error::Clock);
        } else if let Some(think) = lane.source.think(number) {
            let answer = if outcome == Outcome::OnTime {
                Time::ZERO
            } else {
                self.program.model.workflows[workflow].answer_time
            };
            self.come_back(workflow, arrival, end + answer + think);
        }
    }

    /// Schedules a closed-loop client's next instance.
    #[inline(never)]
    fn come_back(&mut self, workflow: usize, arrival: Time, next: Time) {
        if next == arrival
            && let Arrivals::Closed { clients, .. } =
                self.program.model.workflows[workflow].arrivals
        {
            let spins = &mut self.lanes[workflow].spins;
            *spins = (next, if spins.0 == next { spins.1 + 1 } else { 1 });
            if spins.1 > SPINS + clients {
                return self.abort(workflow, Error::Spinning);
            }
        }
        self.schedule_arrival(workflow, next);
    }
}
