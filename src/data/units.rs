//! Durations and shares as people write them.

use crate::engine::Time;

/// A duration such as `250ms`, `1.5s` or `1h 30min`, or a bare number of seconds.
///
/// # Errors
/// What is wrong with it, to follow its name in a sentence.
pub fn parse_duration(text: &str) -> Result<Time, &'static str> {
    if let Ok(seconds) = text.trim().parse() {
        return from_seconds(seconds);
    }
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if duration.as_nanos() < Time::LIMIT.0.into() => {
            Ok(Time(duration.as_nanos() as u64))
        }
        Ok(_) => from_seconds(f64::MAX),
        Err(_) if text.trim().starts_with('-') => from_seconds(-1.0),
        Err(_) => Err(DURATION),
    }
}

pub(crate) const DURATION: &str = "must be a number of seconds or a duration such as \"250ms\"";

pub(crate) fn from_seconds(seconds: f64) -> Result<Time, &'static str> {
    match Time::from_secs(seconds) {
        _ if !seconds.is_finite() => Err("must be a finite time"),
        _ if seconds < 0.0 => Err("cannot be a negative time"),
        Time::LIMIT => Err("must be within the clock's range of 292 years"),
        time => Ok(time),
    }
}

/// A share from 0 to 1, written as `0.999` or `99.9%`.
///
/// # Errors
/// What is wrong with it, to follow its name in a sentence.
pub fn parse_share(text: &str) -> Result<f64, &'static str> {
    // Moving the exponent is exact, where dividing by 100 is not.
    let number = text
        .trim()
        .strip_suffix('%')
        .map_or(text.trim().into(), |percent| format!("{}e-2", percent.trim()));
    let share = number.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("must be a share from 0 to 1, such as 0.999 or \"99.9%\"")
}
