//! What the backlog of a queue shows, when it is counted in bins of time over a few independent runs.

use super::standard_deviation;

/// Backlogs that differ by this share of their level are the same.
const SAME: f64 = 0.02;
/// The standard errors by which a backlog must rise. One that only wanders rises by about one.
const RISE: f64 = 6.0;

/// The mean of some values.
pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

/// The middle one of `values`, or the higher of two.
pub fn upper_median(values: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = values.collect();
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len() / 2).copied().unwrap_or(0.0)
}

/// The bins that pass until a run that began with so much `ballast` has come down to the one that began
/// `empty`, on the same draws; `None` if it never does.
pub fn meeting(empty: &[f64], overfull: &[f64], ballast: f64) -> Option<usize> {
    let tolerance = SAME * mean(&empty[empty.len() / 2..]);
    let gaps: Vec<f64> = overfull.iter().zip(empty).map(|(high, low)| high - low).collect();
    // A gap can close for a while, because a pool upstream holds the arrivals back.
    let stays_closed = |bin: usize| mean(&gaps[bin..]) <= tolerance.max(ballast / 10.0);
    (0..gaps.len()).find(|&bin| gaps[bin] <= tolerance && stays_closed(bin))
}

/// The bins in which all `runs` still differ from their later halves.
pub fn drift(runs: &[&[f64]]) -> usize {
    let bins = runs[0].len();
    let later: Vec<f64> = runs.iter().flat_map(|run| &run[bins / 2..]).copied().collect();
    let level = mean(&later);
    let tolerance = SAME * level + 3.0 * standard_deviation(&later).unwrap_or(0.0) + 1e-9;
    let differs = |bin: usize| runs.iter().all(|run| (run[bin] - level).abs() > tolerance);
    (0..bins / 2).rfind(|&bin| differs(bin)).map_or(0, |bin| bin + 1)
}

/// Whether the backlog rises steadily, beyond what chance explains. It takes six bins to show that.
pub fn rises(runs: &[&[f64]]) -> bool {
    let mut steps = Vec::new();
    for run in runs.iter().filter(|run| run.len() >= 6) {
        let blocks: Vec<f64> = run.rchunks_exact(run.len() / 6).take(6).map(mean).collect();
        if blocks[0] < 1.1 * blocks[5] + 5.0 || blocks[0] <= blocks[1] {
            return false;
        }
        steps.extend(blocks.windows(2).map(|pair| pair[0] - pair[1]));
    }
    let error = standard_deviation(&steps).map(|spread| spread / (steps.len() as f64).sqrt());
    error.is_some_and(|error| mean(&steps) > RISE * error)
}

/// Whether a backlog that owes nothing to chance is higher in each eighth of its later half than in the last.
pub fn creeps(run: &[f64]) -> bool {
    let later = &run[run.len() / 2..];
    let blocks: Vec<f64> = later.chunks(later.len().div_ceil(8).max(1)).map(mean).collect();
    blocks.len() > 1 && blocks.windows(2).all(|pair| pair[1] > pair[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_that_opens_again_has_not_closed() {
        let empty = [5.0; 8];
        assert_eq!(meeting(&empty, &[25.0, 15.0, 5.0, 5.0, 5.0, 5.0, 5.0, 5.0], 20.0), Some(2));
        assert_eq!(meeting(&empty, &[25.0, 5.0, 25.0, 20.0, 15.0, 5.0, 5.0, 5.0], 20.0), Some(5));
        assert_eq!(meeting(&empty, &[25.0; 8], 20.0), None);
    }

    #[test]
    fn a_ramp_drifts_until_it_ends_and_rises_only_while_it_lasts() {
        let ramp = |end: u32| (0..32).map(|bin| f64::from(bin.min(end))).collect::<Vec<_>>();
        assert_eq!((drift(&[&ramp(10)]), rises(&[&ramp(10)])), (10, false));
        assert!(rises(&[&ramp(32)]));
        assert_eq!(drift(&[&[3.0; 32]]), 0);
    }
}
