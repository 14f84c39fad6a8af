//! The queueing models in odem-rs, the fastest Rust simulation crate that we know of. They are
//! written its fastest way, with a job for each station rather than for each customer, and keep
//! nothing but a mean.

use odem_rs::core::ops::waker;
use odem_rs::prelude::*;
use rand::RngExt;
use slackline::internals::{Key, Stream, exponential};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::task::Waker;

/// Single servers with exponential service of mean 1, in tandem or side by side.
#[derive(Clone, Copy)]
pub struct Network {
    pub rate: f64,
    pub stations: usize,
    pub side_by_side: bool,
}

#[derive(Default)]
struct Station {
    /// The arrival times of the customers that are here.
    line: RefCell<VecDeque<f64>>,
    asleep: Cell<Option<Waker>>,
    served: Cell<u64>,
}

impl Station {
    fn join(&self, arrival: f64) {
        self.line.borrow_mut().push_back(arrival);
        self.asleep.take().into_iter().for_each(Waker::wake);
    }
}

pub struct Draws(RefCell<Stream>);

impl Draws {
    pub fn exponential(&self) -> f64 {
        exponential(&mut self.0.borrow_mut())
    }

    pub fn toss(&self) -> bool {
        self.0.borrow_mut().random()
    }
}

impl Default for Draws {
    fn default() -> Draws {
        Draws(RefCell::new(Key::new(1).stream()))
    }
}

#[derive(Config, Default)]
struct Shared {
    stations: [Station; 10],
    draws: Draws,
    total: Cell<f64>,
}

struct Serve(Network, usize);

impl Behavior<Shared> for Serve {
    type Output = ();

    async fn actions(&self, sim: &Sim<Shared>) {
        let (Serve(network, index), shared) = (self, sim.global());
        let station = &shared.stations[*index];
        loop {
            if station.line.borrow().is_empty() {
                station.asleep.set(Some(waker().await));
                sleep().await;
            }
            sim.advance(shared.draws.exponential()).await;
            let arrival = station.line.borrow_mut().pop_front().expect("somebody was being served");
            station.served.set(station.served.get() + 1);
            if !network.side_by_side && index + 1 < network.stations {
                shared.stations[index + 1].join(arrival);
            } else if !network.side_by_side
                || shared.stations[1 - index].served.get() >= station.served.get()
            {
                shared.total.set(shared.total.get() + sim.now() - arrival);
            }
        }
    }
}

/// The mean time in the network.
pub fn mean_latency(network: Network, customers: u64) -> f64 {
    let shared: Shared = simulation(async |sim: &Sim<Shared>| {
        let shared = sim.global();
        for index in 0..network.stations {
            sim.spawn(Serve(network, index));
        }
        let entrances = &shared.stations[..if network.side_by_side { 2 } else { 1 }];
        for _ in 0..customers {
            sim.advance(shared.draws.exponential() / network.rate).await;
            entrances.iter().for_each(|station| station.join(sim.now()));
        }
        sim.advance(1e6).await;
        shared.stations.iter().for_each(|station| drop(station.asleep.take()));
    })
    .expect("the model runs");
    shared.total.get() / customers as f64
}
