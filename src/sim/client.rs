//! Visits under a client's rules: replicas, gates on hedges, fast errors, retries and budgets.

use super::call::Closed;
use super::calls::Calls;
use super::event::Event;
use super::rank::{Class, Ranks};
use crate::engine::{Chance, Handle, Key, Stream, Time, below};
use crate::model::{Client, Replicas};
use crate::policy::Attempt;
use rand::RngExt;

/// What a visit under rules keeps besides.
#[derive(Clone, Default)]
struct Progress {
    /// When its next call is due.
    next: Time,
    /// The attempts of its schedule that are behind it, and the retries.
    placed: usize,
    retries: u32,
    /// Where each of its calls went.
    called: Vec<usize>,
    /// The calls that have ended in an error, and so cannot time out.
    erred: Vec<u64>,
}

/// What all visits to one step share.
#[derive(Clone, Default)]
struct Shared {
    /// The tokens that are missing from a full budget.
    spent: f64,
    turn: usize,
}

/// By visit, and by step. Both grow as they are needed.
#[derive(Default)]
pub(super) struct Clients {
    visits: Vec<Progress>,
    steps: Vec<Shared>,
}

impl Clients {
    /// Voids the time-out of the call with this `rank`.
    pub fn void(&mut self, visit: u32, rank: u64) {
        self.visits[visit as usize].erred.push(rank & Ranks::attempt(u32::MAX));
    }

    pub fn is_void(&self, visit: u32, attempt: u32) -> bool {
        self.visits[visit as usize].erred.contains(&Ranks::attempt(attempt))
    }
}

impl<'a> Calls<'a> {
    fn rules(&self, visit: u32) -> (&'a Client, usize) {
        let step = self.visits[visit].waiter.step as usize;
        (self.program.steps[step].client.expect("the visit is under rules"), step)
    }

    /// The numbers for one kind of decision of a visit.
    fn chances(&self, visit: u32, purpose: &str, number: u32) -> Stream {
        let opening = self.visits[visit].opening;
        let purpose: Key = self.program.sites[opening.site as usize].visit.named(purpose);
        opening.draw.stream(purpose.with(number.into()))
    }

    /// Readies a visit whose first call is `due`.
    #[inline(never)]
    pub fn begin_ruled(&mut self, visit: u32, due: Time) {
        let Clients { visits, steps } = &mut self.clients;
        visits.resize(visits.len().max(visit as usize + 1), Progress::default());
        steps.resize(self.program.steps.len(), Shared::default());
        let progress = &mut visits[visit as usize];
        (progress.next, progress.placed, progress.retries) = (due, 0, 0);
        progress.called.clear();
        progress.erred.clear();
    }

    /// Takes a token from the step's budget, if it has one to give.
    fn affords(&mut self, visit: u32) -> bool {
        let (client, step) = self.rules(visit);
        let spent = &mut self.clients.steps[step].spent;
        let affords = client.budget.is_none_or(|budget| *spent + 1.0 <= budget.burst + 1e-9);
        *spent += f64::from(affords && client.budget.is_some());
        affords
    }

    /// The calls per server at a candidate's pool; 0 where calls never wait.
    fn crowding(&self, visit: u32, candidate: usize) -> f64 {
        let pool =
            self.program.sites[self.visits[visit].opening.site as usize + candidate].pool as usize;
        let servers = self.program.model.pools.get(pool).map(|pool| f64::from(pool.servers));
        servers.map_or(0.0, |servers| f64::from(self.present(pool)) / servers)
    }

    /// Where the next call goes, if the schedule would send it to `listed`. With `idle`, only a service
    /// with a free server will do.
    fn choose(&mut self, visit: u32, listed: usize, idle: bool) -> Option<usize> {
        let (client, step) = self.rules(visit);
        let fits = |this: &Self, candidate: usize| !idle || this.crowding(visit, candidate) < 1.0;
        if client.replicas == Replicas::Listed {
            return fits(self, listed).then_some(listed);
        }
        let (count, called) =
            (self.program.steps[step].services, &self.clients.visits[visit as usize].called);
        let start = match (client.replicas, called.last()) {
            (Replicas::RoundRobin, Some(last)) => last + 1,
            (Replicas::RoundRobin, None) | (Replicas::Rotation, _) => {
                let turn = &mut self.clients.steps[step].turn;
                *turn = *turn % count + 1;
                *turn - 1
            }
            _ => 0,
        };
        let called = &self.clients.visits[visit as usize].called;
        let avoids = !matches!(client.replicas, Replicas::Rotation | Replicas::Independent);
        let fresh = if avoids { &called[called.len() - called.len() % count..] } else { &[] };
        let open = (start..start + count)
            .map(|at| at % count)
            .filter(|at| !fresh.contains(at) && fits(self, *at));
        let load = |&at: &usize| {
            if client.replicas == Replicas::LeastLoaded { self.crowding(visit, at) } else { 0.0 }
        };
        let least = open.clone().map(|at| load(&at)).reduce(f64::min)?;
        let mut best = open.filter(|at| load(at) == least);
        match client.replicas {
            Replicas::RoundRobin | Replicas::Rotation => best.next(),
            _ => best.nth(below(
                best.clone().count(),
                &mut self.chances(visit, "replica", called.len() as u32),
            )),
        }
    }

    /// Makes the calls that are due, if any still are.
    #[inline(never)]
    pub fn launch_ruled(&mut self, handle: Handle, now: Time) -> Option<Closed> {
        let (visit, (client, step)) = (handle.index(), self.rules(handle.index()));
        if self.clients.visits[visit as usize].next != now {
            return None;
        }
        let (attempts, progress) =
            (self.visits[visit].schedule.attempts(), &mut self.clients.visits[visit as usize]);
        let (planned, first) = (attempts.get(progress.placed), progress.called.is_empty());
        // A retry goes through the schedule's services again.
        let attempt =
            planned.unwrap_or_else(|| &attempts[(progress.retries as usize - 1) % attempts.len()]);
        progress.placed += usize::from(planned.is_some());
        progress.next = attempts
            .get(progress.placed)
            .map_or(Time::NEVER, |next| now + (next.offset - attempt.offset));
        if let Some(budget) = client.budget.filter(|_| first) {
            let spent = &mut self.clients.steps[step].spent;
            *spent = (*spent - budget.ratio).max(0.0);
        }
        let (extra, hedge) = (!first && planned.is_some(), self.visits[visit].hopes > 0);
        let wanted = !hedge
            || Chance::new(client.hedge_chance).happens(&mut self.chances(visit, "hedge", 0));
        let chosen = wanted
            .then(|| self.choose(visit, attempt.candidate, hedge && client.hedge_only_idle))
            .flatten();
        let mut refused = false;
        if let Some(candidate) = chosen.filter(|_| !extra || self.affords(visit)) {
            let (called, hopes) =
                (&mut self.clients.visits[visit as usize].called, self.visits[visit].hopes);
            let repeat = called.iter().filter(|&&other| other == candidate).count() as u32;
            called.push(candidate);
            let timeout = attempt.timeout.min(client.timeout);
            self.call(handle, &Attempt { candidate, timeout, offset: attempt.offset }, repeat, now);
            refused = self.visits[visit].hopes == hopes;
        }
        self.go_on(handle, refused, true, now)
    }

    /// Decides what follows a call that was made or skipped, or has ended without a reply. After an
    /// `error` the next call of the schedule leaves at once. A caller who is not `told` cannot retry.
    #[inline(never)]
    pub fn go_on(&mut self, handle: Handle, error: bool, told: bool, now: Time) -> Option<Closed> {
        let (visit, retry) = (handle.index(), self.rules(handle.index()).0.retry);
        let Progress { mut next, retries, .. } = self.clients.visits[visit as usize];
        let error = error
            && self.clients.visits[visit as usize].placed
                < self.visits[visit].schedule.attempts().len();
        if next != Time::NEVER {
            next = if error { now } else { next };
        } else if self.visits[visit].hopes > 0 {
            return None;
        } else if told && retries < retry.count && self.affords(visit) {
            let pause = retry
                .backoff
                .scaled(retry.multiplier.powi(retries as i32).min(1e18))
                .min(retry.max_backoff);
            let (low, high) = retry.jitter;
            next = now
                + pause.scaled(
                    low + (high - low) * self.chances(visit, "jitter", retries).random::<f64>(),
                );
            self.clients.visits[visit as usize].retries += 1;
        } else {
            return Some(self.give_up(visit, now));
        }
        // An earlier event for the visit finds another time here, and does nothing.
        self.clients.visits[visit as usize].next = next.min(Time::LIMIT);
        self.calendar.push(
            Class::Arrival.at(next.min(Time::LIMIT), self.visits[visit].rank),
            Event::Launch(handle).pack(),
        );
        self.sweep();
        None
    }
}
