//! Traces of arrival times.

use super::dialect::{self, unit_in, words};
use super::{Error, Row, Table};
use crate::engine::Time;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use std::path::Path;

/// Reads arrival times, in any order, and returns them sorted and counted from the earliest.
///
/// They are dates, or numbers in the unit that the heading names, else seconds. Without `column`,
/// the table must have one column, or one whose heading says that it holds the arrivals.
///
/// # Errors
/// If the column is in doubt, or a cell is not a time.
pub fn read_arrivals(path: &Path, column: Option<&str>) -> Result<Vec<Time>, Error> {
    let table = Table::open(path)?;
    let column = find_column(&table, column)?;
    let unit = table.header().get(column).and_then(|heading| unit_in(heading)).unwrap_or(1.0);
    let (mut nanos, mut dated) = (Vec::new(), None);
    table.rows(|row| {
        if ["total", "sum", "grand total"].iter().any(|word| row.text(0).eq_ignore_ascii_case(word))
        {
            return Err(row.error("this row is a total, not an arrival; remove it"));
        }
        let dated = *dated.get_or_insert_with(|| dialect::number(row.text(column)).is_none());
        nanos.push(if dated { date(&row, column)? } else { count(&row, column, unit)? });
        Ok(())
    })?;
    nanos.sort_unstable();
    let span = |time: &i128| {
        u64::try_from(time - nanos[0]).ok().map(Time).filter(|&time| time < Time::LIMIT)
    };
    let times = nanos.iter().map(span).collect::<Option<_>>();
    times.ok_or_else(|| {
        table.error("its times span more than 292 years; is the unit in the heading?")
    })
}

fn find_column(table: &Table, name: Option<&str>) -> Result<usize, Error> {
    let header = table.header();
    if let Some(name) = name {
        let numbered =
            name.parse().ok().filter(|n| (1..=table.width()).contains(n)).map(|n: usize| n - 1);
        let missing = || {
            table.error(format_args!("it has no column `{name}`; it has: {}", header.join(", ")))
        };
        return table.column(name).or(numbered).ok_or_else(missing);
    }
    if table.width() == 1 {
        return Ok(0);
    }
    let says = |heading: &String, word: &str| {
        let words = words(heading);
        let other = |w: &String| ["end", "response", "service", "finish"].contains(&w.as_str());
        words.iter().any(|w| w.starts_with(word)) && !words.iter().any(other)
    };
    for word in ["arriv", "start", "timestamp", "date", "time"] {
        match (0..header.len()).filter(|&column| says(&header[column], word)).collect::<Vec<_>>()[..]
        {
            [only] => return Ok(only),
            [] => {}
            _ => break,
        }
    }
    Err(table.error(format_args!(
        "it has {} columns, and no heading says which holds the arrival times; set `column` to its name or number",
        table.width()
    )))
}

/// Whole units and their fraction are scaled apart, so that a Unix time keeps its nanoseconds.
fn count(row: &Row, column: usize, unit: f64) -> Result<i128, Error> {
    let value = row.number(column)?;
    if !(0.0..1e20).contains(&value) {
        return Err(row.unexpected(column, "a time from 0 to 1e20"));
    }
    let (text, nanos) = (row.text(column), (unit * 1e9).round());
    let (whole, fraction) = text.split_at(text.find(['.', ',']).unwrap_or(text.len()));
    let fraction = dialect::number(&format!("0{fraction}")).filter(|_| !text.contains(['e', 'E']));
    Ok(match whole.parse::<i128>().ok().zip(fraction) {
        Some((whole, fraction)) => whole * nanos as i128 + (fraction * nanos).round() as i128,
        None => (value * nanos).round() as i128,
    })
}

/// Dates without an offset are taken as they stand, with no change of clocks.
fn date(row: &Row, column: usize) -> Result<i128, Error> {
    let text = row.text(column).trim_end_matches(" UTC");
    if let Ok(instant) = text.parse::<jiff::Timestamp>() {
        return Ok(instant.as_nanosecond());
    }
    let formats =
        ["%Y/%m/%d %H:%M:%S%.f", "%d.%m.%Y %H:%M:%S%.f", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M"];
    let spelt = || formats.iter().find_map(|format| DateTime::strptime(format, text).ok());
    let instant =
        text.parse().ok().or_else(spelt).and_then(|civil| Offset::UTC.to_timestamp(civil).ok());
    instant.map(|instant| instant.as_nanosecond()).ok_or_else(|| match text.find('/') {
        Some(1 | 2) => row.error(format_args!(
            "`{}` could have the day or the month first; save dates as 2024-01-31 12:00:00",
            super::excerpt(text)
        )),
        _ => row.unexpected(column, "a number or a date such as 2024-01-31 12:00:00"),
    })
}
