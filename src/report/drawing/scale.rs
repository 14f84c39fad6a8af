//! An axis's range, ticks and labels.

use super::{Axis, Unit};
use crate::report::text::{grouped, significant};

pub(super) struct Scale {
    pub label: String,
    pub ticks: Vec<(f64, String)>,
    pub low: f64,
    pub high: f64,
    log: bool,
}

/// The round step that cuts `span` into at most `most` parts.
fn round_step(span: f64, most: f64) -> f64 {
    let power = 10f64.powf((span / most).log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|step| step * power)
        .find(|step| span / step <= most)
        .unwrap_or(10.0 * power)
}

fn linear(low: f64, high: f64, tight: bool) -> (f64, f64, Vec<f64>) {
    let flat = high - low <= 1e-9 * high.abs();
    let margin = if high == 0.0 { 1.0 } else { high.abs() / 10.0 };
    let (low, high) = if flat {
        (if low == 0.0 { 0.0 } else { low - margin }, high + margin)
    } else {
        (low, high)
    };
    let step = round_step(high - low, 8.0);
    let (low, high) = match tight {
        true => (low - (high - low) * 0.03, high + (high - low) * 0.03),
        false => ((low / step + 1e-9).floor() * step, (high / step - 1e-9).ceil() * step),
    };
    let ticks = (low / step - 1e-9).ceil() as i64..=(high / step + 1e-9).floor() as i64;
    (low, high, ticks.map(|index| index as f64 * step).collect())
}

fn logarithmic(low: f64, high: f64) -> (f64, f64, Vec<f64>) {
    let decades = (high / low).log10();
    let steps: &[f64] = if decades > 2.7 { &[1.0] } else { &[1.0, 2.0, 5.0] };
    let powers = (low.log10().floor() as i32 - 1..=high.log10().ceil() as i32 + 1)
        .map(|power| 10f64.powi(power));
    let all: Vec<f64> =
        powers.flat_map(|power| steps.iter().map(move |step| step * power)).collect();
    let first = all.iter().rposition(|&tick| tick <= low * (1.0 + 1e-9)).unwrap_or(0);
    let last = all
        .iter()
        .position(|&tick| tick >= high * (1.0 - 1e-9))
        .unwrap_or(all.len() - 1)
        .max(first + 1);
    let ticks =
        all[first..=last].iter().rev().step_by((last - first).div_ceil(10)).copied().collect();
    (all[first], all[last], ticks)
}

impl Scale {
    /// A scale that holds `values`. A `tight` one ends near them, not at round numbers.
    pub fn new(axis: &Axis, values: impl Iterator<Item = f64>, tight: bool) -> Scale {
        let drawable = values.filter(|&value| value.abs() < 1e200 && (!axis.log || value > 1e-200));
        let (low, high) =
            drawable.fold((f64::MAX, f64::MIN), |(low, high), v| (low.min(v), high.max(v)));
        let (low, high) = if low > high { (0.1, 1.0) } else { (low, high) };
        // From three hours on, times are in hours, as in tables. Ticks must be round in those.
        let hours = axis.unit == Unit::Seconds && !axis.log && high >= 10_800.0;
        let per = if hours { 3600.0 } else { 1.0 };
        let (low, mut top, mut ticks) =
            if axis.log { logarithmic(low, high) } else { linear(low / per, high / per, tight) };
        if axis.unit == Unit::Share && high <= 1.0 && low < 1.0 {
            top = top.min(1.0);
            ticks.retain(|&tick| tick <= 1.0 + 1e-9);
        }
        let (factor, unit) = match axis.unit {
            Unit::Seconds if high < 1e-3 => (1e6, " (µs)"),
            Unit::Seconds if high < 1.0 => (1e3, " (ms)"),
            Unit::Seconds => (1.0, if hours { " (h)" } else { " (s)" }),
            Unit::Share => (100.0, " (%)"),
            Unit::Plain => (1.0, ""),
        };
        let shown: Vec<f64> = ticks.iter().map(|tick| significant(tick * factor, 12)).collect();
        // One style for the whole axis, with the same decimals all along a linear one.
        let plain = shown.iter().all(|&tick| tick == 0.0 || (1e-6..1e10).contains(&tick.abs()));
        let decimals =
            |tick: f64| tick.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let most = shown.iter().map(|&tick| decimals(tick)).max().unwrap_or(0);
        let text = |tick: f64| match tick {
            _ if !plain => format!("{tick:e}"),
            1e3.. if axis.log || most == 0 => grouped(tick as u64),
            _ if axis.log => tick.to_string(),
            _ => format!("{tick:.most$}"),
        };
        let ticks =
            ticks.into_iter().map(|tick| tick * per).zip(shown.into_iter().map(text)).collect();
        Scale {
            label: format!("{}{unit}", axis.label),
            ticks,
            low: low * per,
            high: top * per,
            log: axis.log,
        }
    }

    /// Whether `value` has a place. Zero has none on a log scale.
    pub fn shows(&self, value: f64) -> bool {
        value.is_finite() && (!self.log || value > 0.0)
    }

    /// The pixel of `value` on an axis that runs from one pixel to another, kept within its ends.
    pub fn pixel(&self, value: f64, (from, to): (i32, i32)) -> i32 {
        let warp = |value: f64| if self.log { value.ln() } else { value };
        let share = (warp(value.clamp(self.low, self.high)) - warp(self.low))
            / (warp(self.high) - warp(self.low));
        from + (share * f64::from(to - from)).round() as i32
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn holds_its_values_under_distinct_labels(a in -12.0..12.0f64, gap in -16.0..6.0f64, log: bool, tight: bool) {
            let values = [10f64.powf(a), 10f64.powf(a) * (1.0 + 10f64.powf(gap))];
            let scale = Scale::new(&Axis { label: String::new(), unit: Unit::Plain, log }, values.into_iter(), tight);
            prop_assert!(scale.low <= values[0] * (1.0 + 1e-8) && values[1] <= scale.high * (1.0 + 1e-8));
            prop_assert!((2..=12).contains(&scale.ticks.len()));
            prop_assert!(scale.ticks.windows(2).all(|pair| pair[0].1 != pair[1].1));
        }
    }
}
