//! Calls on their way into and out of pools. Every call that enters is counted once, as it leaves.

use crate::engine::{Handle, Time, When};
use crate::model::Losers;
use crate::sim::compile::program::{Program, Site, WhenLate};
use crate::sim::draw::sampler::Draw;
use crate::sim::event::NONE;
use crate::sim::observe::counters::Counters;
use crate::sim::resource::call::{Admission, Call, CallEnd, CallState, Usage};
use crate::sim::resource::pool::Pool;
use crate::sim::resource::world::World;

pub struct Calls<'a> {
    pub world: World<'a>,
    pub pools: Vec<Pool<'a>>,
    pub counters: Counters,
}

/// What is known of a call that has just been sent.
#[derive(Clone, Copy)]
pub enum Sent {
    Rejected,
    /// It is sure to have replied by this time, which is `NEVER` if nothing is sure.
    Accepted {
        replies_by: Time,
    },
}

impl<'a> Calls<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        Calls {
            world: World::new(program),
            pools: Pool::all(program),
            counters: Counters::new(program),
        }
    }

    /// Sends a new `call` to the pool of its `site`. `draw` is that of its response.
    #[inline(always)]
    pub fn send(&mut self, call: Call, site: &Site, draw: Draw) -> (Handle, Sent) {
        let Call { entered: now, due, end, .. } = call;
        let handle = self.world.calls.insert(call);
        if site.has_sandbox {
            self.world.sandboxes.expect(handle.index(), draw);
        }
        let pool = &mut self.pools[site.resource as usize];
        let Admission::Accepted { ends_by } = pool.request(handle, &mut self.world, now) else {
            let call = &mut self.world.calls[handle.index()];
            call.state = CallState::Left;
            call.is_awaited = false;
            return (handle, Sent::Rejected);
        };
        let may_be_late = site.when_late != WhenLate::Serve && ends_by > due;
        let is_sure = end == CallEnd::Reply && !may_be_late;
        (handle, Sent::Accepted { replies_by: if is_sure { ends_by } else { Time::NEVER } })
    }

    /// Answers the timer that a pool has set for a call. Returns the call if it has done its work, and
    /// has left.
    #[inline(always)]
    pub fn ring(&mut self, handle: Handle, when: When) -> Option<Call> {
        let call = *self.at_pool(handle)?;
        if !self.pools[call.pool as usize].ring(handle.index(), &mut self.world, when) {
            return None;
        }
        self.leave(handle.index(), &call, when.time());
        Some(call)
    }

    /// The call, if it is at its pool.
    #[inline(always)]
    fn at_pool(&self, call: Handle) -> Option<&Call> {
        self.world.calls.get(call).filter(|call| call.state != CallState::Left)
    }

    /// Whether the timer that a pool has set for a call at `when` still stands.
    pub fn has_timer(&self, handle: Handle, when: When) -> bool {
        let Some(call) = self.at_pool(handle) else { return false };
        self.pools[call.pool as usize].has_timer(handle.index(), &self.world, when)
    }

    /// Takes the call in slot `index` out of its pool, finished or not, and counts it. `call` is a copy
    /// of its record.
    #[inline(always)]
    fn leave(&mut self, index: u32, call: &Call, now: Time) {
        self.world.calls[index].state = CallState::Left;
        if !call.is_plain {
            // The call that gets its server may want its sandbox too.
            self.world.give_back_sandbox(index, now);
        }
        let usage = self.pools[call.pool as usize].release(index, call, &mut self.world, now);
        let counters = self.counters.at(call.site, call.phase);
        let work = match usage {
            Usage::Since(started) => {
                counters.served(call.entered, started, now);
                now - started
            }
            Usage::Pieces { work, in_period } => {
                counters.served_in_pieces(call.entered, now, work, in_period);
                counters.was_preempted(now - call.started - work);
                work
            }
        };
        if !call.is_plain {
            self.count_in_full(index, work, now);
        }
    }

    #[inline(never)]
    fn count_in_full(&mut self, index: u32, work: Time, now: Time) {
        let call = &self.world.calls[index];
        let counters = self.counters.at(call.site, call.phase);
        if call.end == CallEnd::Rejected {
            counters.rejected_after(now - call.entered);
        }
        let stalls = &self.world.program.sites[call.site as usize].stalls;
        if !stalls.is_even() {
            // A stalled server is not busy. A pool that can stall never interrupts a call.
            counters.take_back_stalls(now - work, now, stalls);
        }
        counters.started_sandbox(self.world.starting_time(index).min(work));
    }

    /// Takes a call out of its pool if it is in this `state`.
    #[inline(never)]
    pub fn remove_if(&mut self, index: u32, state: CallState, now: Time) {
        let call = self.world.calls[index];
        if call.state == state {
            self.leave(index, &call, now);
        }
    }

    /// Removes a call that nobody waits for, if it is in this `state` and the policy removes such
    /// losers. Work that ends at this very instant is left to reply.
    pub fn abandon_if(&mut self, index: u32, state: CallState, now: Time) {
        let call = &self.world.calls[index];
        if call.state != state {
            return;
        }
        let removes = match self.world.program.policy.losers {
            Losers::Run => false,
            Losers::Dequeue => state == CallState::Waiting,
            Losers::Abort => !self.pools[call.pool as usize].ends_now(index, &self.world, now),
        };
        if removes {
            self.remove_if(index, state, now);
        }
    }

    /// Calls `each` with the calls of a visit, from its `first`.
    #[inline(always)]
    pub fn for_each(&mut self, first: u32, mut each: impl FnMut(&mut Self, u32)) {
        let mut call = first;
        while call != NONE {
            each(self, call);
            call = self.world.calls[call].next_of_visit;
        }
    }

    /// The visit whose `first` call this is has ended. Those that are still at their pools are losers.
    #[inline(always)]
    pub fn disown(&mut self, first: u32, now: Time) {
        let mut index = first;
        let mut losers_are_dealt_with = self.world.program.policy.losers == Losers::Run;
        while index != NONE {
            let call = &mut self.world.calls[index];
            let next = call.next_of_visit;
            if call.state == CallState::Left {
                self.world.calls.remove(index);
            } else if losers_are_dealt_with {
                call.is_awaited = false;
                call.visit = NONE;
            } else {
                self.abandon_from(index, now);
                losers_are_dealt_with = true;
                continue;
            }
            index = next;
        }
    }

    /// Waiting calls go first, so that none takes the server of another.
    #[inline(never)]
    fn abandon_from(&mut self, first: u32, now: Time) {
        for state in [CallState::Waiting, CallState::Working] {
            self.for_each(first, |calls, call| calls.abandon_if(call, state, now));
        }
    }

    /// Takes every call out of its pool, counting the work done so far.
    pub fn cut(&mut self, now: Time) {
        let calls = self.world.calls.live();
        // Waiting calls go first, so that none takes the server of another.
        for &index in &calls {
            let Call { state, site, phase, entered, .. } = self.world.calls[index];
            if state == CallState::Waiting {
                self.remove_if(index, state, now);
                self.counters.at(site, phase).left_unserved(now - entered);
            }
        }
        for index in calls {
            self.remove_if(index, CallState::Working, now);
            if self.world.calls[index].visit == NONE {
                self.world.calls.remove(index);
            }
        }
    }

    /// The site of each call that is at its pool, and when it entered.
    pub fn present(&self) -> impl Iterator<Item = (u32, Time)> {
        let calls = self.world.calls.live().into_iter().map(|index| &self.world.calls[index]);
        calls.filter(|call| call.state != CallState::Left).map(|call| (call.site, call.entered))
    }
}
