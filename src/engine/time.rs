//! Integer time.

use std::fmt;
use std::ops::{Add, Mul, Sub};

/// An instant or a duration, in nanoseconds.
///
/// Arithmetic saturates. A sum past [`Time::LIMIT`] therefore stays past it, where the simulator
/// reports it, and never wraps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    /// The start of a run.
    pub const ZERO: Time = Time(0);
    /// The first instant that the clock cannot show, after about 292 years.
    pub const LIMIT: Time = Time(i64::MAX as u64);
    /// Later than every instant.
    pub const NEVER: Time = Time(u64::MAX);

    /// The time nearest to `seconds`, clamped to `ZERO..=LIMIT`.
    pub fn from_secs(seconds: f64) -> Time {
        Time(((seconds * 1e9).round() as i64).max(0) as u64)
    }

    /// A whole number of milliseconds.
    pub const fn from_millis(millis: u64) -> Time {
        Time(millis.saturating_mul(1_000_000))
    }

    /// The time nearest to a non-negative random draw, at most `LIMIT`.
    #[inline]
    pub fn from_nanos(nanos: f64) -> Time {
        debug_assert!(nanos >= 0.0);
        // Adding 2^52 leaves the rounded value in the low bits, far faster than `round` or a cast.
        const SHIFT: f64 = (1u64 << 52) as f64;
        if nanos < SHIFT {
            return Time((nanos + SHIFT).to_bits() - SHIFT.to_bits());
        }
        std::hint::cold_path();
        Time(nanos as i64 as u64)
    }

    /// This time multiplied by a non-negative `factor`.
    #[inline]
    pub fn scaled(self, factor: f64) -> Time {
        if factor == 1.0 { self } else { Time::from_nanos(self.0 as f64 * factor) }
    }

    /// This time in seconds.
    pub fn secs(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

impl Add for Time {
    type Output = Time;

    #[inline]
    fn add(self, other: Time) -> Time {
        Time(self.0.saturating_add(other.0))
    }
}

impl Sub for Time {
    type Output = Time;

    #[inline]
    fn sub(self, other: Time) -> Time {
        Time(self.0.saturating_sub(other.0))
    }
}

impl Mul<u64> for Time {
    type Output = Time;

    fn mul(self, factor: u64) -> Time {
        Time(self.0.saturating_mul(factor))
    }
}

/// Four significant digits, in the unit that suits the size.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, nanos) = match self.0 {
            0 => return f.pad("0 s"),
            u64::MAX => return f.pad("never"),
            1..1_000_000 => ("µs", 1e3),
            1_000_000..1_000_000_000 => ("ms", 1e6),
            1_000_000_000..1_000_000_000_000 => ("s", 1e9),
            1_000_000_000_000..10_800_000_000_000 => ("min", 6e10),
            _ => ("h", 3.6e12),
        };
        let value = self.0 as f64 / nanos;
        let scale = 10f64.powi((3 - value.log10().floor() as i32).max(0));
        f.pad(&format!("{} {unit}", (value * scale).round() / scale))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_past_the_limit_stay_past_it() {
        assert!(Time::LIMIT + Time::LIMIT + Time::LIMIT > Time::LIMIT);
        assert_eq!(Time::from_nanos(f64::INFINITY), Time::LIMIT);
    }

    #[test]
    fn shows_a_unit_that_suits() {
        let shown = [0.0, 0.0006, 0.25, 10.0049, 1800.0].map(|s| Time::from_secs(s).to_string());
        assert_eq!(shown, ["0 s", "600 µs", "250 ms", "10 s", "30 min"]);
    }
}
