//! The tail of a service time: how long it takes to build up, and what a run has not met of it.

use crate::model::Distribution;
use statrs::function::erf::erfc;
use statrs::function::gamma::gamma_ur;

/// A run has probably met what it expects to meet this often.
const MET: f64 = 5.0;
/// Servers are full of calls once the longer ones do no more than this share of the work.
const FILLED: f64 = 0.05;

/// The time for which a call holds its server, in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Work<'a> {
    /// Its service's time.
    pub time: &'a Distribution,
    /// The factor on that.
    pub scale: f64,
    /// When it is removed, if it is not done; infinite if it never is.
    pub cap: f64,
}

impl Work<'_> {
    /// The mean of the time raised to `power`, over the calls that would take longer than `seconds`, with
    /// the others counted as 0. Under a cap it is an upper bound.
    fn beyond(&self, seconds: f64, power: i32) -> f64 {
        let of = |power| beyond(self.time, seconds / self.scale, power) * self.scale.powi(power);
        if self.cap.is_infinite() || power == 0 {
            of(power)
        } else if seconds >= self.cap {
            of(0) * self.cap.powi(power)
        } else {
            of(power).min(of(0) * self.cap.powi(power))
        }
    }

    /// The mean of the time raised to `power`, which can be infinite. Under a cap it is an upper bound.
    pub fn moment(&self, power: i32) -> f64 {
        (self.time.moment(power) * self.scale.powi(power)).min(self.cap.powi(power))
    }

    /// The shortest time, to within a hundredth, that is `enough`. Longer ones must be enough too.
    fn shortest(&self, enough: impl Fn(f64) -> bool) -> f64 {
        let mean = self.time.mean() * self.scale;
        let mut high = if mean.is_finite() { mean.max(1e-9) } else { 1e-9 };
        let mut low = 0.0;
        while !enough(high) {
            if high > 1e10 {
                return f64::INFINITY;
            }
            (low, high) = (high, 2.0 * high);
        }
        for _ in 0..7 {
            let middle = f64::midpoint(low, high);
            *if enough(middle) { &mut high } else { &mut low } = middle;
        }
        high
    }

    /// The share of the calls that take longer than so many `seconds`.
    pub fn exceeds(&self, seconds: f64) -> f64 {
        if seconds < self.cap { self.beyond(seconds, 0) } else { 0.0 }
    }

    /// The time that only this `share` of the calls exceed.
    pub fn exceeded_by(&self, share: f64) -> f64 {
        self.shortest(|seconds| self.beyond(seconds, 0) <= share).min(self.cap)
    }

    /// How long it takes until servers that began idle are about as busy as they will be.
    pub fn fill_time(&self) -> f64 {
        let mean = self.time.mean() * self.scale;
        if mean.is_infinite() {
            return self.cap;
        }
        let uncapped = Work { cap: f64::INFINITY, ..*self };
        self.shortest(|seconds| uncapped.beyond(seconds, 1) <= FILLED * mean).min(self.cap)
    }

    /// The part of [`Work::moment`] that a run of so many `calls` may have missed: that of calls which are
    /// longer than `at_least`, and so rare that it may have met none.
    pub fn unmet(&self, calls: f64, at_least: f64, power: i32) -> f64 {
        if self.time.recorded().is_some_and(|all| calls >= MET * all.responses.len() as f64) {
            return 0.0;
        }
        let rare = self.shortest(|seconds| self.beyond(seconds, 0) <= MET / calls);
        if at_least > self.cap || rare.is_infinite() {
            return 0.0;
        }
        let from = rare.max(at_least);
        let whole = self.beyond(from, power);
        // Under a light tail they are hardly longer than calls that were met, and matter as little.
        let excess = whole - rare.min(self.cap).powi(power) * self.beyond(from, 0);
        whole.min(2.0 * excess).max(0.0)
    }
}

/// E[S^power; S > x].
fn beyond(time: &Distribution, x: f64, power: i32) -> f64 {
    fn listed(times: impl ExactSizeIterator<Item = f64>, x: f64, power: i32) -> f64 {
        let count = times.len() as f64;
        times.filter(|&time| time > x).map(|time| time.powi(power)).sum::<f64>() / count
    }
    let k = f64::from(power);
    let upper_gamma = |shape: f64, from: f64| gamma_ur(shape, from.clamp(1e-300, 1e300));
    match *time {
        _ if x.is_infinite() => 0.0,
        Distribution::Constant(only) => listed([only.secs()].into_iter(), x, power),
        Distribution::LogNormal { median, sigma: 0.0 } => listed([median].into_iter(), x, power),
        Distribution::Uniform { min, max } if min == max => listed([min].into_iter(), x, power),
        Distribution::Cycle(ref times) | Distribution::Samples(ref times) => {
            listed(times.iter().map(|time| time.secs()), x, power)
        }
        Distribution::Trace(ref recorded) => {
            listed(recorded.responses.iter().map(|response| response.time().secs()), x, power)
        }
        Distribution::Uniform { min, max } => {
            (max.powf(k + 1.0) - x.clamp(min, max).powf(k + 1.0)) / ((k + 1.0) * (max - min))
        }
        Distribution::Exponential { mean } => time.moment(power) * upper_gamma(1.0 + k, x / mean),
        Distribution::Gamma { shape, scale } => {
            time.moment(power) * upper_gamma(shape + k, x / scale)
        }
        Distribution::Weibull { shape, scale } => {
            time.moment(power) * upper_gamma(1.0 + k / shape, (x / scale).powf(shape))
        }
        Distribution::LogNormal { median, sigma } => {
            let deviations = (x / median).ln() / sigma - k * sigma;
            time.moment(power) * erfc(deviations / std::f64::consts::SQRT_2) / 2.0
        }
        Distribution::Pareto { shape, scale } => {
            time.moment(power) * (x / scale).max(1.0).powf(k - shape)
        }
        Distribution::Mixture(ref parts) => {
            let possible = parts.iter().filter(|(p, _)| *p > 0.0);
            possible.map(|(p, part)| p * beyond(part, x, power)).sum()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Law;
    use crate::engine::Time;

    /// E[S^k; S > x] = x^k P(S > x) + the integral from x of k t^(k-1) P(S > t).
    #[test]
    fn partial_moments_agree_with_integrating_the_tail() {
        let all = [
            Distribution::Uniform { min: 1.0, max: 4.0 },
            Distribution::Exponential { mean: 2.0 },
            Distribution::Gamma { shape: 0.5, scale: 3.0 },
            Distribution::Weibull { shape: 0.8, scale: 1.5 },
            Distribution::LogNormal { median: 1.0, sigma: 0.7 },
            Distribution::Pareto { shape: 5.0, scale: 1.0 },
        ];
        for (time, power) in all.iter().flat_map(|time| [(time, 1), (time, 2)]) {
            let law = Law::new(time, 1.0, 0.0);
            let late = |t: f64| law.late(Time::from_secs(t));
            let middles = (0..40_000).map(|step| 2.505 + 0.01 * f64::from(step));
            let rest: f64 =
                middles.map(|t| 0.01 * f64::from(power) * t.powi(power - 1) * late(t)).sum();
            let expected = 2.5f64.powi(power) * late(2.5) + rest;
            assert!((beyond(time, 2.5, power) / expected - 1.0).abs() < 1e-3, "{time:?} {power}");
        }
    }

    #[test]
    fn a_rare_part_of_a_mixture_is_unmet_until_the_run_is_long() {
        let time = |seconds| Distribution::Constant(Time::from_secs(seconds));
        let mixture = Distribution::Mixture(vec![(1.0 - 1e-6, time(1.0)), (1e-6, time(5e4))]);
        let work = Work { time: &mixture, scale: 2.0, cap: f64::INFINITY };
        assert!((work.unmet(1e6, 0.0, 1) - 0.1).abs() < 1e-12);
        assert_eq!(work.unmet(1e7, 0.0, 1), 0.0);
        assert!((Work { cap: 10.0, ..work }.unmet(1e6, 0.0, 1) - 1e-5).abs() < 1e-12);
    }
}
