//! A column of dates, however they are spelt.

use jiff::civil::Date;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

const DAYS: [&str; 13] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d/%b/%Y",
    "%b %d %Y",
    "%d %B %Y",
    "%B %d %Y",
    "%a %d %b %Y",
    "%d/%m/%Y",
    "%d-%m-%Y",
    "",
];
/// These stand in for the day-first spellings above, where the month comes first.
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m-%d-%Y"];
const TIMES: [&str; 10] = [
    " %H:%M:%S%.f",
    " %H:%M:%S%.f %z",
    " %H:%M:%S%.f %:z",
    " %H:%M",
    " %I:%M:%S%.f %p",
    " %I:%M %p",
    ":%H:%M:%S %z",
    ":%H:%M:%S%.f",
    "T%H:%M:%S%.f%z",
    "",
];

/// Those of a date, a time with its fraction, and an offset.
const MOST_NUMBERS: usize = 9;

/// Reads dates in one order of day and month. It tries the spelling that last worked first.
pub(super) struct Dates {
    formats: Vec<String>,
    /// The last text that needed one, and its instant. A log has many calls a second.
    last: Option<(String, i128)>,
}

impl Dates {
    pub fn new(month_first: bool) -> Dates {
        let days = DAYS
            .iter()
            .filter(|day| !month_first || !["%d/%m/%Y", "%d-%m-%Y"].contains(day))
            .chain(MONTH_FIRST.iter().filter(|_| month_first));
        // With a year of two digits, only those that put it last.
        let short =
            days.clone().filter(|day| day.ends_with("%Y")).map(|day| day.replace("%Y", "%y"));
        let all = days
            .map(|&day| day.into())
            .chain(short)
            .flat_map(|day: String| TIMES.map(|time| format!("{day}{time}").trim().into()));
        Dates { formats: all.filter(|format: &String| !format.is_empty()).collect(), last: None }
    }

    /// Whether `text` is a date or a time of day in either order.
    pub fn any(text: &str) -> bool {
        thread_local!(static BOTH: std::cell::RefCell<[Dates; 2]> = [false, true].map(Dates::new).into());
        // Trying every spelling is slow, and a whole row is often taken for a cell on trial.
        let numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
        // The only comma that a date has before a digit is the decimal one of its seconds.
        let parts = text.split(',').skip(1);
        let commas = parts.filter(|part| part.starts_with(|c: char| c.is_ascii_digit())).count();
        if numbers.count() > MOST_NUMBERS || commas > 1 {
            return false;
        } else if text.get(10..11) == Some("T") && text.get(4..5) == Some("-") {
            return iso(text.trim_end_matches(" UTC")).is_some();
        }
        BOTH.with_borrow_mut(|both| both.iter_mut().any(|dates| dates.read(text).is_some()))
    }

    /// The nanoseconds since 1970. A date without an offset is taken as it stands, with no change of
    /// clocks, and a time without a date is on that first day.
    pub fn read(&mut self, text: &str) -> Option<i128> {
        let text = text.strip_suffix(" UTC").or(text.strip_suffix(" GMT")).unwrap_or(text);
        let (whole, nanos) = split_fraction(text);
        if let Some((known, instant)) = &self.last
            && known == whole
        {
            return Some(instant + nanos);
        }
        if let Some(instant) = iso(text) {
            return Some(instant);
        }
        let text = text.replace(['\u{a0}', '\u{202f}'], " ").replace(", ", " ").replace(',', ".");
        let read = |format: &String| {
            let parts = BrokenDownTime::parse(format, &text)
                .ok()
                .filter(|parts| parts.year().is_none_or(|year| year > 999))?;
            let date = if parts.year().is_some() {
                parts.to_date().ok()?
            } else {
                Date::constant(1970, 1, 1)
            };
            parts
                .offset()
                .unwrap_or(Offset::UTC)
                .to_timestamp(date.to_datetime(parts.to_time().ok()?))
                .ok()
        };
        let (place, instant) = self
            .formats
            .iter()
            .enumerate()
            .find_map(|(place, format)| Some((place, read(format)?)))?;
        self.formats.swap(0, place);
        self.last = Some((whole.into(), instant.as_nanosecond() - nanos));
        Some(instant.as_nanosecond())
    }
}

/// The nanoseconds since 1970 of a date in ISO 8601, in which the order of day and month is never in doubt.
pub(super) fn iso(text: &str) -> Option<i128> {
    let civil = || text.parse().ok().and_then(|civil| Offset::UTC.to_timestamp(civil).ok());
    let has_offset = text.ends_with(['Z', 'z', ']'])
        || text.bytes().skip("2024-01-31".len()).any(|byte| matches!(byte, b'+' | b'-'));
    let instant = if has_offset {
        text.parse().ok().or_else(civil)
    } else {
        civil().or_else(|| text.parse().ok())
    };
    instant.map(jiff::Timestamp::as_nanosecond)
}

/// A date without the fraction of a second at its end, and the nanoseconds of that.
fn split_fraction(text: &str) -> (&str, i128) {
    let split = text.rsplit_once('.').and_then(|(whole, digits)| {
        let has_seconds = whole.bytes().filter(|&byte| byte == b':').count() >= 2;
        let scale = 10i128.pow(9u32.checked_sub(digits.len() as u32)?);
        let fraction =
            digits.parse::<u32>().ok().filter(|_| has_seconds && !digits.starts_with('+'))?;
        Some((whole, i128::from(fraction) * scale))
    });
    split.unwrap_or((text, 0))
}
