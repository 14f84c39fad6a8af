//! Confidence intervals, and verdicts from them.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use statrs::function::beta::beta_reg;
use statrs::function::gamma::gamma_lr;
use std::fmt;

/// The chance that a verdict of met, or of missed, is wrong.
pub const RISK: f64 = 0.05;

/// A range of values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

impl Interval {
    /// The smallest interval that holds both.
    pub fn hull(self, other: Interval) -> Interval {
        Interval { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// This interval with both ends kept within `low..=high`.
    pub fn clamp(self, low: f64, high: f64) -> Interval {
        Interval { low: self.low.clamp(low, high), high: self.high.clamp(low, high) }
    }
}

/// One replication's part in a mean: a total, and the number of things it is taken over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
pub struct Ratio {
    /// The numerator.
    pub total: f64,
    /// The denominator.
    pub count: f64,
}

impl Ratio {
    /// `total` over `count`.
    pub fn new(total: f64, count: f64) -> Ratio {
        Ratio { total, count }
    }

    /// A figure that a replication has one of.
    pub fn single(value: f64) -> Ratio {
        Ratio::new(value, 1.0)
    }

    /// The quotient, unless the count is zero.
    pub fn value(self) -> Option<f64> {
        (self.count > 0.0).then(|| self.total / self.count)
    }

    /// Totals over counts.
    pub fn pooled(parts: &[Ratio]) -> Ratio {
        Ratio::new(parts.iter().map(|p| p.total).sum(), parts.iter().map(|p| p.count).sum())
    }
}

/// A figure and, where it is known, its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The figure.
    pub value: f64,
    /// Its 95% interval.
    #[serde(flatten)]
    pub interval: Option<Interval>,
}

impl Estimate {
    /// A figure without an interval.
    pub fn point(value: f64) -> Estimate {
        Estimate { value, interval: None }
    }

    /// The pooled mean of independent replications, with the t interval of a ratio estimator.
    /// There is no mean without a count, and no interval from one replication.
    pub fn mean(replications: &[Ratio]) -> Option<Estimate> {
        let pooled = Ratio::pooled(replications);
        let mut values = replications.iter().filter_map(|part| part.value());
        let first = values.next()?;
        let contributing = 1 + values.clone().count();
        if contributing == 1 {
            return Some(Estimate::point(first));
        }
        // Replications that agree give their value exactly, without the rounding of a sum.
        if values.all(|value| value == first) {
            return Some(Estimate::point(first).within(0.0));
        }
        let value = pooled.value()?;
        let n = replications.len() as f64;
        let squares: f64 = replications.iter().map(|p| (p.total - value * p.count).powi(2)).sum();
        let error = (squares * n / (n - 1.0)).sqrt() / pooled.count;
        Some(Estimate::point(value).within(student_quantile(0.975, contributing - 1) * error))
    }

    /// The median of independent `values`. From six on, two of them bound it whatever their
    /// distribution.
    pub fn median(values: &[f64]) -> Option<Estimate> {
        let (mut sorted, count) = (values.to_vec(), values.len());
        sorted.sort_by(f64::total_cmp);
        let value = sorted.get(count / 2)?.midpoint(sorted[(count - 1) / 2]);
        // The chance that at most `below` of the values are under the true median.
        let rare =
            |&below: &usize| beta_reg((count - below) as f64, below as f64 + 1.0, 0.5) <= 0.025;
        let cut = (0..count / 2).take_while(rare).last();
        Some(Estimate {
            value,
            interval: cut.map(|cut| Interval { low: sorted[cut], high: sorted[count - 1 - cut] }),
        })
    }

    /// This figure, give or take `margin`.
    pub fn within(self, margin: f64) -> Estimate {
        let interval = Interval { low: self.value - margin, high: self.value + margin };
        Estimate { interval: Some(interval), ..self }
    }

    /// Half the width of the interval.
    pub fn margin(self) -> Option<f64> {
        self.interval.map(|interval| (interval.high - interval.low) / 2.0)
    }
}

/// The sample standard deviation of two or more `values`.
pub fn standard_deviation(values: &[f64]) -> Option<f64> {
    let (count, mean) = (values.len() as f64, values.iter().sum::<f64>() / values.len() as f64);
    (count > 1.0).then(|| {
        (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt()
    })
}

/// The quantile of Student's t with `freedom` (at least 1) degrees of freedom.
pub fn student_quantile(probability: f64, freedom: usize) -> f64 {
    // statrs loses accuracy at millions of degrees, where t is normal to four digits anyway.
    match StudentsT::new(0.0, 1.0, freedom as f64) {
        Ok(student) if freedom <= 100_000 => student.inverse_cdf(probability),
        _ => Normal::standard().inverse_cdf(probability),
    }
}

/// The exact (Clopper-Pearson) interval for a share seen in `trials`, with `risk` at each end.
/// The counts may be fractional, as effective sample sizes are.
pub fn binomial_interval(share: f64, trials: f64, risk: f64) -> Interval {
    if share > 0.5 {
        let others = binomial_interval(1.0 - share, trials, risk);
        return Interval { low: 1.0 - others.high, high: 1.0 - others.low };
    }
    let hits = share * trials;
    if hits > 10_000.0 {
        return wilson(share, trials, risk);
    }
    let low = if hits > 0.0 { beta_quantile(risk, hits, trials - hits + 1.0) } else { 0.0 };
    Interval { low, high: beta_quantile(1.0 - risk, hits + 1.0, trials - hits) }
}

/// Equal to the exact interval to within its own rounding when both counts are large.
fn wilson(share: f64, trials: f64, risk: f64) -> Interval {
    let z = Normal::standard().inverse_cdf(1.0 - risk);
    let pull = z * z / trials;
    let centre = (share + pull / 2.0) / (1.0 + pull);
    let margin = (pull * share * (1.0 - share) + pull * pull / 4.0).sqrt() / (1.0 + pull);
    Interval { low: centre - margin, high: centre + margin }
}

/// By bisection, because the library's inverse does not return for a rare event in many trials.
fn beta_quantile(probability: f64, a: f64, b: f64) -> f64 {
    // The beta function loses digits when b is huge, and there its gamma limit is as good.
    let cdf = |x: f64| match b > 1e7 {
        true => gamma_lr(a, -(b + (a - 1.0) / 2.0) * (-x).ln_1p()),
        false => beta_reg(a, b, x),
    };
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..80 {
        let middle: f64 = (low + high) / 2.0;
        *if middle < 1.0 && cdf(middle) < probability { &mut low } else { &mut high } = middle;
    }
    high
}

/// What the evidence says about a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The whole interval reaches the target.
    Met,
    /// The whole interval is below it.
    Missed,
    /// The interval holds it, or there is no interval.
    Undecided,
}

impl Verdict {
    /// Judges whether a share within `bounds` is at least `target`.
    pub fn of(bounds: Option<Interval>, target: f64) -> Verdict {
        match bounds {
            Some(bounds) if bounds.high < target => Verdict::Missed,
            Some(bounds) if bounds.low >= target => Verdict::Met,
            _ => Verdict::Undecided,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::Met => "met",
            Verdict::Missed => "missed",
            Verdict::Undecided => "undecided",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_miss_has_the_closed_form_bound() {
        for trials in [1.0, 36.0, 2995.0, 1e7, 1e11] {
            let exact = -(0.05f64.ln() / trials).exp_m1();
            let bound = binomial_interval(0.0, trials, 0.05).high;
            assert!((bound / exact - 1.0).abs() < 1e-5, "{trials}: {bound} against {exact}");
        }
    }

    #[test]
    fn each_end_leaves_the_risk_in_the_binomial_tail() {
        let at_most = |hits: i32, p: f64| -> f64 {
            let ways =
                |k: i32| (0..k).map(|i| f64::from(20 - i) / f64::from(i + 1)).product::<f64>();
            (0..=hits).map(|k| ways(k) * p.powi(k) * (1.0 - p).powi(20 - k)).sum()
        };
        for hits in [3, 17] {
            let interval = binomial_interval(f64::from(hits) / 20.0, 20.0, 0.025);
            assert!((at_most(hits, interval.high) - 0.025).abs() < 1e-9);
            assert!((at_most(hits - 1, interval.low) - 0.975).abs() < 1e-9);
        }
    }

    #[test]
    fn the_approximations_join_the_exact_interval() {
        for (hits, trials) in [(9_999.0, 20_000.0), (9_999.0, 9e6), (9_999.0, 1e9)] {
            let exact = binomial_interval(hits / trials, trials, 0.025);
            let near = wilson(hits / trials, trials, 0.025);
            assert!((exact.high - near.high).abs() < 0.01 * (near.high - near.low), "{trials}");
        }
    }

    #[test]
    fn a_median_has_the_interval_of_the_sign_test() {
        let values: Vec<f64> = (1..=10).rev().map(f64::from).collect();
        assert_eq!(
            Estimate::median(&values),
            Some(Estimate { value: 5.5, interval: Some(Interval { low: 2.0, high: 9.0 }) })
        );
        assert_eq!(Estimate::median(&values[5..]), Some(Estimate::point(3.0)));
    }

    #[test]
    fn a_mean_has_the_t_interval() {
        let estimate = Estimate::mean(&[1.0, 2.0, 3.0].map(Ratio::single)).unwrap();
        assert_eq!(estimate.value, 2.0);
        assert!((estimate.margin().unwrap() - 4.302_653 / 3f64.sqrt()).abs() < 1e-5);
        assert_eq!(Estimate::mean(&[Ratio::single(1.0)]), Some(Estimate::point(1.0)));
    }
}
