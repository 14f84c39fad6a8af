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
const TIMES: [&str; 9] = [
    " %H:%M:%S%.f",
    " %H:%M:%S%.f %z",
    " %H:%M:%S%.f %:z",
    " %H:%M",
    " %I:%M:%S%.f %p",
    " %I:%M %p",
    ":%H:%M:%S %z",
    "T%H:%M:%S%.f%z",
    "",
];

/// Reads dates in one order of day and month. It tries the spelling that last worked first.
pub(super) struct Dates {
    formats: Vec<String>,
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
        Dates { formats: all.filter(|format: &String| !format.is_empty()).collect() }
    }

    /// Whether `text` is a date or a time of day in either order.
    pub fn any(text: &str) -> bool {
        thread_local!(static BOTH: std::cell::RefCell<[Dates; 2]> = [false, true].map(Dates::new).into());
        BOTH.with_borrow_mut(|both| both.iter_mut().any(|dates| dates.read(text).is_some()))
    }

    /// The nanoseconds since 1970. A date without an offset is taken as it stands, with no change of
    /// clocks, and a time without a date is on that first day.
    pub fn read(&mut self, text: &str) -> Option<i128> {
        let text = text.trim_end_matches(" UTC").trim_end_matches(" GMT");
        let civil = || text.parse().ok().and_then(|civil| Offset::UTC.to_timestamp(civil).ok());
        if let Some(instant) = text.parse::<jiff::Timestamp>().ok().or_else(civil) {
            return Some(instant.as_nanosecond());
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
        Some(instant.as_nanosecond())
    }
}
