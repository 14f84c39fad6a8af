//! `replicas.toml` and `bqn.toml` in odem-rs. Each has a job for each station rather than for each
//! customer, sets a timer only where it must, and keeps nothing but one figure.

use super::odem::Draws;
use odem_rs::core::ops::waker;
use odem_rs::prelude::*;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::task::Waker;

#[derive(Clone, Copy)]
struct Customer {
    number: usize,
    arrival: f64,
}

#[derive(Default)]
struct Station {
    line: RefCell<VecDeque<Customer>>,
    asleep: Cell<Option<Waker>>,
    /// Whom it serves, and how to stop that.
    abort: Cell<Option<(usize, Waker)>>,
}

impl Station {
    fn join(&self, customer: Customer) {
        self.line.borrow_mut().push_back(customer);
        self.asleep.take().into_iter().for_each(Waker::wake);
    }

    async fn next(&self) -> Customer {
        if self.line.borrow().is_empty() {
            self.asleep.set(Some(waker().await));
            sleep().await;
        }
        self.line.borrow_mut().pop_front().expect("it was woken by an arrival")
    }
}

#[derive(Config, Default)]
struct Shared {
    stations: [Station; 11],
    draws: Draws,
    /// By customer: whether it has its reply, or one of its two parallel branches is done.
    done: RefCell<Vec<bool>>,
    total: Cell<f64>,
}

impl Shared {
    async fn feed(&self, sim: &Sim<Shared>, rate: f64, customers: usize, entrances: &[usize]) {
        self.done.borrow_mut().resize(customers, false);
        for number in 0..customers {
            sim.advance(self.draws.exponential() / rate).await;
            entrances.iter().for_each(|&station| {
                self.stations[station].join(Customer { number, arrival: sim.now() })
            });
        }
        sim.advance(1e6).await;
        self.stations
            .iter()
            .for_each(|station| drop((station.asleep.take(), station.abort.take())));
    }
}

const DELAY: f64 = 2.0;

/// The primary, the standby, or the timers, which ring in order of arrival.
struct Replica(usize);

impl Behavior<Shared> for Replica {
    type Output = ();

    async fn actions(&self, sim: &Sim<Shared>) {
        let (shared, own) = (sim.global(), &sim.global().stations[self.0]);
        loop {
            let customer @ Customer { number, arrival } = own.next().await;
            if shared.done.borrow()[number] {
                continue;
            } else if self.0 == 2 {
                sim.advance((arrival + DELAY - sim.now()).max(0.0)).await;
                (!shared.done.borrow()[number]).then(|| shared.stations[1].join(customer));
                continue;
            }
            let work = shared.draws.exponential();
            if sim.now() + work <= arrival + DELAY {
                sim.advance(work).await;
            } else {
                let aborted = async {
                    own.abort.set(Some((number, waker().await)));
                    sleep().await;
                };
                let served = async {
                    sim.advance(work).await;
                    drop(own.abort.take());
                };
                sim.fork(aborted).or(served).await;
            }
            if !std::mem::replace(&mut shared.done.borrow_mut()[number], true) {
                shared.total.set(shared.total.get() + sim.now() - arrival);
                let other = &shared.stations[1 - self.0].abort;
                match other.take() {
                    Some((serving, waker)) if serving == number => waker.wake(),
                    rest => other.set(rest),
                }
            }
        }
    }
}

/// The mean latency of `replicas.toml`.
pub fn hedged_latency(customers: usize) -> f64 {
    let shared: Shared = simulation(async |sim: &Sim<Shared>| {
        (0..3).for_each(|index| drop(sim.spawn(Replica(index))));
        sim.global().feed(sim, 0.8, customers, &[0, 2]).await;
    })
    .expect("the model runs");
    shared.total.get() / customers as f64
}

const MEANS: [f64; 11] = [0.05, 0.2, 0.1, 0.2, 0.05, 0.1, 0.1, 0.1, 0.2, 0.1, 0.2];

/// An activity of `bqn.toml`, with its deadline. A customer who is overdue leaves when its turn comes,
/// which needs no timer and changes nobody else's time.
struct Activity(usize, f64);

impl Behavior<Shared> for Activity {
    type Output = ();

    async fn actions(&self, sim: &Sim<Shared>) {
        let (&Activity(index, deadline), shared) = (self, sim.global());
        loop {
            let customer = shared.stations[index].next().await;
            let left = customer.arrival + deadline - sim.now();
            if left <= 0.0 {
                continue;
            }
            let work = shared.draws.exponential() * MEANS[index];
            sim.advance(work.min(left)).await;
            let send = |station: usize| shared.stations[station].join(customer);
            match index {
                _ if work > left => {}
                0 => send(1 + usize::from(shared.draws.toss())),
                1 => send(3),
                5 => [6, 7].into_iter().for_each(send),
                6 | 7
                    if std::mem::replace(&mut shared.done.borrow_mut()[customer.number], true) =>
                {
                    send(8)
                }
                6 | 7 => {}
                9 => send(9 + usize::from(shared.draws.toss())),
                10 => shared.total.set(shared.total.get() + 1.0),
                _ => send(index + 1),
            }
        }
    }
}

/// The share on time of `bqn.toml` at `rate`, under these `deadlines`.
pub fn share_on_time(rate: f64, deadlines: [f64; 11], customers: usize) -> f64 {
    let shared: Shared = simulation(async |sim: &Sim<Shared>| {
        deadlines
            .into_iter()
            .enumerate()
            .for_each(|(index, deadline)| drop(sim.spawn(Activity(index, deadline))));
        sim.global().feed(sim, rate, customers, &[0]).await;
    })
    .expect("the model runs");
    shared.total.get() / customers as f64
}
