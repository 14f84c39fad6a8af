//! The calls with which a pilot starts overfull.

use crate::engine::{Key, Time};
use crate::sim::core::calls::{Calls, Sent};
use crate::sim::draw::sampler::Draw;
use crate::sim::event::{NONE, Token};
use crate::sim::instance::Phase;
use crate::sim::resource::call::{Call, CallState, Ticket};

/// Sends the setup's ballast to its pools. Nobody waits for the replies.
pub fn load(calls: &mut Calls, replication: Key) {
    let program = calls.world.program;
    for &(place, count) in &program.setup.ballast {
        let step = &program.steps[program.workflows[place.workflow].steps.start + place.step];
        let site_index = step.site + place.candidate as u32;
        let site = &program.sites[site_index as usize];
        let key = replication.named("ballast").with(place.workflow as u64);
        for number in 0..u64::from(count) {
            let draw = Draw::new(key.instance(number), number);
            let (response, ending) = site.responder.respond_after(draw, Time::ZERO, &mut None);
            let call = Call {
                state: CallState::Waiting,
                end: ending.into(),
                work: response.time(),
                site: site_index,
                pool: site.resource,
                is_plain: site.is_plain,
                rank: 0,
                phase: Phase::Neither,
                due: step.deadline,
                entered: Time::ZERO,
                started: Time::NEVER,
                ticket: Ticket::default(),
                visit: NONE,
                token: Token::new(NONE, NONE),
                next_of_visit: NONE,
                is_awaited: false,
                has_timeout: false,
            };
            if let (call, Sent::Rejected) = calls.send(call, site, draw) {
                calls.world.calls.remove(call.index());
            }
        }
    }
}
