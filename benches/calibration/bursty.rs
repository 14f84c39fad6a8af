//! Servers whose slow calls come in bursts: what a load test records of them, what `hedge` makes of that,
//! and what its plan truly gets. The servers share no code with the simulator.

use rand::{Rng, RngExt};
use rand_distr::{Exp1, StandardNormal};
use slackline::internals::Key;
use std::fmt::Write;
use std::ops::Range;
use std::process::Command;

/// In seconds, and calls a second.
const DEADLINE: f64 = 0.3;
const RATE: f64 = 100.0;
const RECORDED: f64 = 600.0;
/// The truth is taken over this much more time, with this many requests.
const TRUE_TIME: f64 = 100_000.0;
const TRUE_REQUESTS: u32 = 1_000_000;

/// Which moment of a call a file gives. Its heading is the same for both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamps {
    Start,
    End,
}

#[derive(Clone, Copy)]
pub struct Server {
    pub name: &'static str,
    pub target: f64,
    /// Each call goes to any one of them.
    replicas: usize,
    /// The pauses of a replica in a second. They last from 0.2 to 1 s.
    pauses: f64,
    /// The share of the calls that are slow by themselves.
    tail: f64,
    /// The load of a queue in which every call waits, if there is one.
    load: f64,
}

const QUIET: Server = Server {
    name: "independent slowness",
    target: 0.999,
    replicas: 1,
    pauses: 0.0,
    tail: 0.02,
    load: 0.0,
};
const PAUSING: Server = Server { pauses: 1.0 / 30.0, tail: 0.0, ..QUIET };

pub const SERVERS: [Server; 6] = [
    Server { name: "pauses", target: 0.992, ..PAUSING },
    Server { name: "pauses on 3 replicas", replicas: 3, pauses: 0.1, target: 0.9995, ..PAUSING },
    Server { name: "pauses on 20 replicas", replicas: 20, pauses: 0.2, target: 0.9995, ..PAUSING },
    Server { name: "pauses and a tail", pauses: 1.0 / 100.0, tail: 0.02, ..PAUSING },
    Server { name: "a queue", load: 0.85, tail: 0.0, target: 0.995, ..QUIET },
    QUIET,
];

/// What became of the plans for one kind of server.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// The true share that misses without a hedge.
    pub unhedged: f64,
    /// The plans that truly miss the target, those of them that are met, and all that are met.
    pub missing: u64,
    pub false_met: u64,
    pub met: u64,
}

/// For each replica, the moments at which it took on work, each with when it would be free again.
struct History(Vec<Vec<(f64, f64)>>);

impl Server {
    pub fn is_independent(&self) -> bool {
        self.pauses == 0.0 && self.load == 0.0
    }

    fn history(&self, seconds: f64, random: &mut impl Rng) -> History {
        let rate = if self.load > 0.0 { RATE } else { self.pauses };
        let replica = |_| {
            let (mut now, mut free, mut work) = (0.0, 0.0f64, vec![(0.0, 0.0)]);
            while rate > 0.0 && now < seconds {
                now += random.sample::<f64, _>(Exp1) / rate;
                free = if self.load > 0.0 {
                    free.max(now) + random.sample::<f64, _>(Exp1) * self.load / RATE
                } else {
                    free.max(now + random.random_range(0.2..1.0))
                };
                work.push((now, free));
            }
            work
        };
        History((0..self.replicas).map(replica).collect())
    }

    /// The seconds that a call takes which is made at `now`.
    fn call(&self, history: &History, now: f64, random: &mut impl Rng) -> f64 {
        let work = &history.0[random.random_range(0..self.replicas)];
        let (_, free) = work[work.partition_point(|&(from, _)| from <= now) - 1];
        let own = 0.025 * (0.4 * random.sample::<f64, _>(StandardNormal)).exp();
        let slow = if random.random_bool(self.tail) { random.random_range(0.3..1.5) } else { 0.0 };
        (free - now).max(0.0) + own + slow
    }

    /// A load test with open arrivals, as JMeter writes it.
    pub fn record(&self, stamps: Stamps, seed: u64) -> String {
        let random = &mut Key::new(seed).named(self.name).stream();
        let history = self.history(RECORDED, random);
        let (mut now, mut calls) = (0.0, Vec::new());
        while now < RECORDED {
            let took = self.call(&history, now, random);
            calls.push((if stamps == Stamps::End { now + took } else { now }, took));
            now += random.sample::<f64, _>(Exp1) / RATE;
        }
        calls.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut text = String::from("timeStamp,elapsed,label,responseCode,success\n");
        for (stamp, took) in calls {
            let _ = writeln!(text, "{:.0},{:.0},get,200,true", 1.7e12 + 1e3 * stamp, 1e3 * took);
        }
        text
    }

    /// The share of the requests that miss, if calls leave at these `offsets`.
    pub fn true_misses(&self, offsets: &[f64]) -> f64 {
        let random = &mut Key::new(0).named("truth").stream();
        let seconds = if self.load > 0.0 { TRUE_TIME / 5.0 } else { TRUE_TIME };
        let history = self.history(seconds + DEADLINE, random);
        let misses = (0..TRUE_REQUESTS).filter(|&request| {
            let now = seconds * f64::from(request) / f64::from(TRUE_REQUESTS);
            offsets
                .iter()
                .all(|offset| offset + self.call(&history, now + offset, random) > DEADLINE)
        });
        misses.count() as f64 / f64::from(TRUE_REQUESTS)
    }

    /// What `hedge` advises on one recording, under default settings.
    pub fn advice(&self, stamps: Stamps, seed: u64) -> serde_json::Value {
        let folder = tempfile::tempdir().expect("there is room for a file");
        std::fs::write(folder.path().join("test.jtl"), self.record(stamps, seed))
            .expect("it is ours");
        let arguments =
            format!("hedge test.jtl --deadline 300ms --target {} --json --no-charts", self.target);
        let mut command = Command::new(env!("CARGO_BIN_EXE_slackline"));
        let output = command.current_dir(folder.path()).args(arguments.split(' ')).output();
        let answer: serde_json::Value =
            serde_json::from_slice(&output.expect("it runs").stdout).expect("it answers in JSON");
        answer["advice"].clone()
    }

    pub fn count(&self, stamps: Stamps, seeds: Range<u64>) -> Counts {
        let mut counts = Counts { unhedged: self.true_misses(&[0.0]), ..Counts::default() };
        for seed in seeds {
            let advice = self.advice(stamps, seed);
            let offsets: Vec<f64> =
                serde_json::from_value(advice["offsets"].clone()).expect("they are numbers");
            let misses = self.true_misses(&offsets) > 1.0 - self.target;
            let met = advice["judgement"]["verdict"] == "met";
            counts.missing += u64::from(misses);
            counts.false_met += u64::from(misses && met);
            counts.met += u64::from(met);
        }
        counts
    }
}
