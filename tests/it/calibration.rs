//! A quick, seeded part of the calibration benchmark.

#[expect(dead_code, reason = "the benchmark prints more")]
#[path = "../../benches/calibration/bursty.rs"]
pub mod bursty;
#[expect(dead_code, reason = "the benchmark has more rows")]
#[path = "../../benches/calibration/cases.rs"]
mod cases;
#[path = "../../benches/calibration/exact.rs"]
mod exact;

const SEEDS: u64 = 20;

#[test]
fn default_runs_are_seldom_wrong_and_decide_what_is_clear() {
    let all = [
        cases::mm1(0.8, 0.05),
        cases::mmc(4, 3.2, 0.05),
        cases::loss(10, 7.0),
        cases::aborts(0.9, 10.0),
        cases::lone(0.001),
    ];
    let (mut false_met, mut printed, mut covered) = (0, 0, 0);
    for case in &all {
        let (beyond, clear) = (case.count(0.99, 0..SEEDS), case.count(2.0, SEEDS..2 * SEEDS));
        assert!(clear.met >= SEEDS - 1, "{}: {clear:?}", case.name);
        for figure in (0..3).filter(|&figure| case.knows(figure)) {
            assert!(clear.printed[figure] >= SEEDS - 1, "{}: {clear:?}", case.name);
            printed += beyond.printed[figure] + clear.printed[figure];
            covered += beyond.covered[figure] + clear.covered[figure];
        }
        false_met += beyond.met;
    }
    assert!(20 * false_met <= SEEDS * all.len() as u64, "{false_met}");
    assert!(10 * covered >= 9 * printed && covered < printed, "{covered} of {printed}");
}

/// Without errors or with exponential times, each comes to M/M/1.
#[test]
fn the_exact_answers_agree_where_they_overlap() {
    let truth = (-0.5f64 * 6.0).exp();
    let tails = [
        exact::mg1(0.5, |time| (-time).exp(), 10.0)(6.0),
        exact::feedback(0.5, 0.0)(6.0),
        exact::mmc(1, 0.5).1(6.0),
    ];
    assert!(tails.iter().all(|tail| (tail / truth - 1.0).abs() < 1e-3), "{tails:?}");
    // With errors, the mean is that of a Jackson network.
    let tail = exact::feedback(0.4, 0.2);
    let mean: f64 = (0..1_000).map(|tenth| 0.1 * tail(0.05 + 0.1 * f64::from(tenth))).sum();
    assert!((mean - 2.5).abs() < 1e-3, "{mean}");
}
