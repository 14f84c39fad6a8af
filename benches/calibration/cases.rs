//! Models with exact answers, and how default runs of them do over many seeds.

use super::exact;
use rayon::prelude::*;
use slackline::scenario::{Overrides, Scenario};
use slackline::stats::Verdict;
use slackline::study::{self, PolicyResult, Settings};

const EXPONENTIAL: &str = "{ exponential = { mean = 1 } }";
/// The figures whose intervals are checked.
pub const FIGURES: [&str; 3] = ["miss_rate", "latency_mean", "latency_p99"];

/// A model of one workflow `w`, without its target.
pub struct Case {
    pub name: String,
    text: String,
    /// The true values of the [`FIGURES`], where they are known.
    truth: [Option<f64>; 3],
    /// Whether its intervals must be printed, and a clear truth decided.
    pub must_decide: bool,
}

/// What the runs of one case and one target came to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub met: u64,
    /// For each of the [`FIGURES`], the intervals that were printed, and those that held the truth.
    pub printed: [u64; 3],
    pub covered: [u64; 3],
}

impl Case {
    pub fn knows(&self, figure: usize) -> bool {
        self.truth[figure].is_some()
    }

    pub fn miss_rate(&self) -> f64 {
        self.truth[0].expect("every case has one")
    }

    /// Runs it under default settings, with a miss budget of `factor` times the true miss rate.
    pub fn count(&self, factor: f64, seeds: std::ops::Range<u64>) -> Counts {
        let target = 1.0 - factor * self.miss_rate();
        let run = |seed: u64| {
            let text = format!("seed = {seed}\nworkflows.w.target = {target}\n{}", self.text);
            let scenario = Scenario::parse(&text, "case.toml".as_ref(), &Overrides::default());
            let experiment = &scenario.expect("it is valid").points[0].experiment;
            study::compare(experiment, Settings::default()).expect("it runs").policies.remove(0)
        };
        let results: Vec<PolicyResult> = seeds.into_par_iter().map(run).collect();
        let mut counts = Counts::default();
        for result in results {
            counts.met += u64::from(result.judgements[0].verdict == Verdict::Met);
            for (index, (metric, truth)) in FIGURES.iter().zip(self.truth).enumerate() {
                let interval = result.get("workflow:w", metric).and_then(|figure| figure.interval);
                if let Some((interval, truth)) = interval.zip(truth) {
                    counts.printed[index] += 1;
                    counts.covered[index] +=
                        u64::from((interval.low..=interval.high).contains(&truth));
                }
            }
        }
        counts
    }
}

fn text(service: &str, rate: f64, deadline: f64, rest: &str) -> String {
    format!(
        "workflows.w.flow = 's'\nworkflows.w.arrivals.poisson = {rate}\nworkflows.w.deadline = {deadline}
         services.s = {{ {service} }}\n{rest}"
    )
}

/// A queue whose latency has this `mean` and `tail`, with the deadline that so many `miss`.
fn queue(
    name: String,
    (service, rate, rest): (&str, f64, &str),
    (mean, tail): (f64, &dyn Fn(f64) -> f64),
    (miss, most): (f64, f64),
) -> Case {
    let [deadline, p99] = [miss, 0.01].map(|share| exact::solve(tail, share, most));
    let text = text(service, rate, deadline, rest);
    Case { name, text, truth: [Some(miss), Some(mean), Some(p99)], must_decide: true }
}

pub fn mm1(load: f64, miss: f64) -> Case {
    let service = format!("time = {EXPONENTIAL}, servers = 1");
    let latency = (1.0 / (1.0 - load), &(|time: f64| (-(1.0 - load) * time).exp()) as _);
    let case = queue(format!("M/M/1, load {load}"), (&service, load, ""), latency, (miss, 1e5));
    Case { must_decide: load <= 0.98, ..case }
}

pub fn mmc(servers: u32, rate: f64, miss: f64) -> Case {
    let name = format!("M/M/{servers}, load {}", rate / f64::from(servers));
    let (mean, tail) = exact::mmc(servers, rate);
    let service = format!("time = {EXPONENTIAL}, servers = {servers}");
    queue(name, (&service, rate, ""), (mean, &tail), (miss, 1e4))
}

pub fn loss(servers: u32, rate: f64) -> Case {
    let service = format!("time = {EXPONENTIAL}, servers = {servers}, waiting_room = 0");
    Case {
        name: format!("{servers} servers and no waiting room, load {}", rate / f64::from(servers)),
        text: text(&service, rate, 100.0, ""),
        truth: [Some(exact::erlang_b(servers, rate)), Some(1.0), Some(100f64.ln())],
        must_decide: true,
    }
}

pub fn lognormal(sigma: f64, miss: f64) -> Case {
    let service = format!("time = {{ lognormal = {{ mean = 1, sigma = {sigma} }} }}, servers = 1");
    let most = 10.0 * (sigma * sigma).exp();
    let latency =
        (1.0 + (sigma * sigma).exp() / 2.0, &exact::mg1(0.5, exact::lognormal(sigma), most) as _);
    let name = format!("M/G/1, log-normal σ = {sigma}, load 0.5");
    Case { must_decide: false, ..queue(name, (&service, 0.5, ""), latency, (miss, most)) }
}

pub fn pareto(shape: f64, miss: f64) -> Case {
    let service = format!("time = {{ pareto = {{ mean = 1, shape = {shape} }} }}, servers = 1");
    let square = (shape - 1.0).powi(2) / (shape * (shape - 2.0));
    let latency = (1.0 + square / 2.0, &exact::mg1(0.5, exact::pareto(shape), 150.0) as _);
    let name = format!("M/G/1, Pareto {shape}, load 0.5");
    Case { must_decide: false, ..queue(name, (&service, 0.5, ""), latency, (miss, 150.0)) }
}

pub fn retries(load: f64, miss: f64) -> Case {
    let (service, rate) = (format!("time = {EXPONENTIAL}, servers = 1, error = 0.2"), 0.8 * load);
    let latency = (1.0 / (0.8 - rate), &exact::feedback(rate, 0.2) as _);
    let name = format!("M/M/1, 20% errors that are retried, load {load}");
    queue(name, (&service, rate, "policies.p.retry = 40"), latency, (miss, 100.0))
}

pub fn aborts(load: f64, timeout: f64) -> Case {
    let service = format!("time = {EXPONENTIAL}, servers = 1");
    let policy = format!("policies.p = {{ timeout = {timeout}, losers = 'abort' }}");
    let beyond = (-(1.0 - load) * timeout).exp();
    Case {
        name: format!("M/M/1, aborted after {timeout}, load {load}"),
        text: text(&service, load, timeout, &policy),
        truth: [Some((1.0 - load) * beyond / (1.0 - load * beyond)), None, None],
        must_decide: true,
    }
}

pub fn lone(miss: f64) -> Case {
    Case {
        name: "Lone instances, exponential".into(),
        text: format!(
            "workflows.w.flow = 's'\nworkflows.w.deadline = {}\nservices.s.time = {EXPONENTIAL}",
            -miss.ln()
        ),
        truth: [Some(miss), Some(1.0), Some(100f64.ln())],
        must_decide: true,
    }
}
