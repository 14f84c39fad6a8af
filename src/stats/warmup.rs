//! How long a series takes to forget its start.

/// How many leading bins to discard, given the same series from several independent `runs`.
///
/// It is the larger of twice White's MSER truncation point, which sees a slow drift, and five
/// autocorrelation times, which covers a start that the noise hides from MSER.
pub fn settling_bins(runs: &[Vec<f64>]) -> f64 {
    let bins = runs.iter().map(Vec::len).min().unwrap_or(0);
    let mean_at = |bin: usize| runs.iter().map(|run| run[bin]).sum::<f64>() / runs.len() as f64;
    let average: Vec<f64> = (0..bins).map(mean_at).collect();
    let cut = mser(&average);
    (2.0 * cut as f64).max(5.0 * correlation_time(runs, cut, mean(&average[cut..])))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The cut, in the first half, that leaves the smallest standard error.
fn mser(series: &[f64]) -> usize {
    let error = |cut: usize| {
        let (rest, centre) = (&series[cut..], mean(&series[cut..]));
        rest.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / rest.len().pow(2) as f64
    };
    let errors = (0..=series.len() / 2).map(|cut| (cut, error(cut)));
    errors.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(cut, _)| cut)
}

/// The integrated autocorrelation time, summed until the correlation first vanishes.
fn correlation_time(runs: &[Vec<f64>], cut: usize, centre: f64) -> f64 {
    let covariance = |lag: usize| -> f64 {
        let pairs =
            runs.iter().flat_map(|run| run.iter().skip(cut).zip(run.iter().skip(cut + lag)));
        pairs.map(|(a, b)| (a - centre) * (b - centre)).sum()
    };
    let variance = covariance(0);
    if variance <= 1e-18 * centre * centre {
        return 0.0;
    }
    1.0 + 2.0 * (1..).map(|lag| covariance(lag) / variance).take_while(|&r| r > 0.05).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ramp_is_discarded_and_a_constant_is_not() {
        let ramp: Vec<f64> = (0..100).map(|bin| f64::from(bin.min(20))).collect();
        assert_eq!(settling_bins(&[ramp]), 40.0);
        assert_eq!(settling_bins(&[vec![3.0; 100]]), 0.0);
    }
}
