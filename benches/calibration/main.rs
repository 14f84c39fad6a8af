//! How often default runs are right, on models with exact answers: `cargo bench --bench calibration`.
//!
//! After `--`, a number is the count of seeds, and other text picks the rows that have it in their names.

mod bursty;
mod cases;
mod exact;

use bursty::Stamps;
use cases::{Case, Counts, FIGURES};
use std::process::ExitCode;
use std::time::Instant;

/// The miss budget of a target that is just beyond the truth, and of one that is clearly met.
const BEYOND: f64 = 0.99;
const CLEAR: f64 = 2.0;
const BURSTY_SEEDS: u64 = 30;

fn all() -> Vec<Case> {
    vec![
        cases::mm1(0.5, 0.01),
        cases::mm1(0.8, 0.01),
        cases::mm1(0.9, 0.01),
        cases::mm1(0.97, 0.1),
        cases::mm1(0.98, 0.1),
        cases::mm1(0.99, 0.1),
        cases::mmc(4, 3.6, 0.05),
        cases::mmc(100, 95.0, 0.01),
        cases::loss(10, 7.0),
        cases::loss(1_000, 1_000.0),
        cases::lognormal(2.0, 0.01),
        cases::pareto(2.2, 0.01),
        cases::retries(0.8, 0.01),
        cases::aborts(0.9, 10.0),
        cases::mm1(0.3, 0.0001),
        cases::lone(0.0001),
    ]
}

/// Rows that take as long as all the others together, and are run only by name.
fn slow() -> Vec<Case> {
    let mut case = cases::pareto(2.2, 0.001);
    case.name += ", rare misses";
    vec![case]
}

/// The promises that the two sets of runs of a case break.
fn broken(case: &Case, seeds: u64, beyond: Counts, clear: Counts) -> Vec<String> {
    let mut broken = Vec::new();
    if 10 * beyond.met > seeds {
        broken.push("a target beyond the truth is met in over 10% of the runs".into());
    }
    if case.must_decide && 10 * clear.met < 9 * seeds {
        broken.push("a clear truth is met in under 90% of the runs".into());
    }
    for (index, figure) in FIGURES.iter().enumerate().filter(|(index, _)| case.knows(*index)) {
        let printed = beyond.printed[index] + clear.printed[index];
        if 10 * (beyond.covered[index] + clear.covered[index]) < 9 * printed {
            broken.push(format!("the intervals of {figure} cover under 90% of the time"));
        }
        if case.must_decide && 10 * beyond.printed[index].min(clear.printed[index]) < 9 * seeds {
            broken.push(format!("{figure} has an interval in under 90% of the runs"));
        }
    }
    broken.into_iter().map(|promise: String| format!("{}: {promise}", case.name)).collect()
}

/// Prints how often `hedge` is met on each kind of server, and returns the promises that are broken.
fn hedges(seeds: u64) -> Vec<String> {
    println!(
        "\n| Server | Stamps | Misses, unhedged | Plans that miss | Of those, met | Met in all |"
    );
    println!("|---|---|---|---|---|---|");
    let (mut missing, mut false_met, mut broken) = (0, 0, Vec::new());
    for server in bursty::SERVERS {
        for stamps in [Stamps::Start, Stamps::End] {
            let counts = server.count(stamps, 0..seeds);
            println!(
                "| {} | {stamps:?} | {:.2}% | {} | {} | {} of {seeds} |",
                server.name,
                100.0 * counts.unhedged,
                counts.missing,
                counts.false_met,
                counts.met
            );
            missing += counts.missing;
            false_met += counts.false_met;
            if server.is_independent() && 10 * counts.met < 9 * seeds {
                broken.push(format!("{}: met in under 90% of the runs", server.name));
            }
        }
    }
    println!("\nFalse met: {false_met} of {missing} plans that miss.");
    if 20 * false_met > missing {
        broken.push("a hedge that misses is met in over 5% of the runs".into());
    }
    broken
}

fn main() -> ExitCode {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|one| !one.starts_with('-')).collect();
    let seeds = arguments.iter().find_map(|one| one.parse().ok()).unwrap_or(200);
    let mut wanted = arguments.iter().filter(|one| one.parse::<u64>().is_err());
    let wanted = wanted.next().map_or("", String::as_str);
    println!(
        "| Model | Misses | False met | Clear, met | Miss rate | Mean | p99 | Seconds a run |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let (mut runs, mut false_met, mut failures) = (0, 0, Vec::new());
    let began = Instant::now();
    let mut cases = all();
    if wanted == "rare misses" {
        cases.extend(slow());
    }
    for case in cases.iter().filter(|case| case.name.contains(wanted)) {
        let started = Instant::now();
        let (beyond, clear) = (case.count(BEYOND, 0..seeds), case.count(CLEAR, seeds..2 * seeds));
        let coverage = [0, 1, 2].map(|index| match beyond.printed[index] + clear.printed[index] {
            _ if !case.knows(index) => String::new(),
            0 => "left out".into(),
            printed => format!("{} of {printed}", beyond.covered[index] + clear.covered[index]),
        });
        println!(
            "| {} | {}% | {} | {} | {} | {:.2} |",
            case.name,
            (1e4 * case.miss_rate()).round() / 100.0,
            beyond.met,
            clear.met,
            coverage.join(" | "),
            started.elapsed().as_secs_f64() / (2 * seeds) as f64
        );
        runs += seeds;
        false_met += beyond.met;
        failures.extend(broken(case, seeds, beyond, clear));
    }
    println!(
        "\nFalse met: {false_met} of {runs} runs. It took {:.0} s.",
        began.elapsed().as_secs_f64()
    );
    if "bursty".contains(wanted) {
        failures.extend(hedges(seeds.min(BURSTY_SEEDS)));
    }
    if 20 * false_met > runs {
        failures.push("a target beyond the truth is met in over 5% of all runs".into());
    }
    failures.iter().for_each(|failure| println!("Broken: {failure}"));
    ExitCode::from(u8::from(!failures.is_empty()))
}
