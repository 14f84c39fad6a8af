//! The adaptive planner against the best setting of the paper's dynamic policy, both judged on later
//! records: `SLACKLINE_DATA=FOLDER cargo bench --bench baselines`.
//!
//! The rival's setting is chosen with the later records in view, which favours it. Ours has no setting.

use rand::seq::{SliceRandom, index::sample};
use slackline::internals::Key;
use slackline::scenario::{Overrides, Scenario};
use slackline::study::{self, Settings};
use std::fmt::Write;
use std::path::{Path, PathBuf};

const TARGET: f64 = 0.999;
/// The rival's settings: the part of the deadline that is shared evenly, the window, and what is asked
/// of each activity.
const LAMBDAS: [f64; 4] = [0.0, 0.2, 0.5, 0.8];
const WINDOWS: [u32; 3] = [1, 2, 5];
const PER_ACTIVITY: [f64; 4] = [0.998, 0.999, 0.9995, 0.9998];

/// A sequence of 100 activities with 18 of the trace's 300 services each, half of them not idempotent.
fn activities(seed: u64) -> String {
    let (mut stream, mut text) = (Key::new(seed).stream(), String::new());
    let mut prices = [[0, 100]; 50].concat();
    prices.shuffle(&mut stream);
    for (index, price) in prices.into_iter().enumerate() {
        let services: Vec<String> = sample(&mut stream, 300, 18)
            .iter()
            .map(|service| format!("ws/{}", 15 * service))
            .collect();
        let _ = writeln!(
            text,
            "activities.a{index} = {{ services = {services:?}, compensation = {price} }}"
        );
    }
    text
}

/// The share on time and the cost on the later records, for each of the `policies` at each of the `targets`.
fn later(
    trace: &Path,
    activities: &str,
    policies: &str,
    targets: &[f64],
) -> Vec<(String, f64, f64)> {
    let flow: Vec<String> = (0..100).map(|index| format!("a{index}")).collect();
    let text = format!(
        "replications = 2\nparameters.target = 0.9\nsweep.target = {targets:?}
         data.ws = {{ path = {trace:?}, sampling = 'independent' }}
         workflows.w = {{ flow = {flow:?}, instances = 20_000, deadline = 30, target = '$target' }}
         {activities}{policies}"
    );
    let scenario = Scenario::parse(&text, Path::new("baselines.toml"), &Overrides::default());
    let scenario = scenario.unwrap_or_else(|error| panic!("{error}"));
    let mut figures = Vec::new();
    for (point, target) in
        study::sweep(&scenario.points, Settings::default()).expect("it runs").iter().zip(targets)
    {
        for policy in &point.policies {
            let figure =
                |metric| policy.get("workflow:w", metric).expect("the trace is split").value;
            let name = format!("{}, {}%", policy.name, (1e6 * target).round() / 1e4);
            figures.push((name, figure("held_out_on_time_rate"), figure("held_out_cost_mean")));
        }
    }
    figures
}

fn main() {
    let Some(folder) = std::env::var_os("SLACKLINE_DATA") else {
        return println!("This needs the real trace: set SLACKLINE_DATA.");
    };
    let trace = PathBuf::from(folder).join("wsdream/rtdata-300.txt.gz");
    let mut rivals = String::new();
    for lambda in LAMBDAS {
        for window in WINDOWS {
            let settings = format!("per_activity = true, lambda = {lambda}, window = {window}");
            let _ = writeln!(
                rivals,
                "policies.'λ {lambda}, window {window}'.invoke.dynamic = {{ {settings} }}"
            );
        }
    }
    println!(
        "| Workflow | Adaptive: on time | cost | Cheapest dynamic that reaches 99.9% | on time | cost | Ratio |"
    );
    println!("|---|---|---|---|---|---|---|");
    for seed in 1..=3 {
        let activities = activities(seed);
        let (_, share, cost) =
            later(&trace, &activities, "policies.a.invoke = 'adaptive'", &[TARGET]).remove(0);
        let reaching = later(&trace, &activities, &rivals, &PER_ACTIVITY)
            .into_iter()
            .filter(|own| own.1 >= TARGET);
        let rival = match reaching.min_by(|a, b| a.2.total_cmp(&b.2)) {
            Some((name, own_share, own_cost)) => {
                format!(
                    "{name} | {:.3}% | {own_cost:.0} | {:.2}",
                    100.0 * own_share,
                    cost / own_cost
                )
            }
            None => "none | | |".into(),
        };
        println!("| {seed} | {:.3}% | {cost:.0} | {rival} |", 100.0 * share);
    }
}
