//! A column of instants: dates, or numbers in some unit.

use super::dates::{self, Dates};
use super::dialect::words;
use super::{Error, Row, Table, excerpt};
use crate::engine::Time;
use std::ops::Range;

/// A spreadsheet counts days from 1900, which gives such numbers for the years 2000 to 2050.
pub(super) const SPREADSHEET_DAYS: Range<i128> = 36_526..55_000;

/// The columns whose heading has a word that begins with one of `starts`, and none of the `others`.
pub(super) fn headed(table: &Table, starts: &[&str], others: &[&str]) -> Vec<usize> {
    let has = |heading: &String, starts: &[&str]| {
        words(heading).iter().any(|word| starts.iter().any(|start| word.starts_with(start)))
    };
    (0..table.header().len())
        .filter(|&column| {
            has(&table.header()[column], starts) && !has(&table.header()[column], others)
        })
        .collect()
}

/// The columns of a day and of a time of day, if `column` is one of such a pair.
pub(super) fn day_and_clock(
    table: &Table,
    column: usize,
    others: &[&str],
) -> Option<(usize, usize)> {
    // The plain heading goes first, so that `timezone` or a weekday leaves no doubt.
    let only = |starts: &[&str]| {
        let found = headed(table, starts, others);
        let partner = table.column(starts[0]).or((found.len() == 1).then(|| found[0]));
        partner.filter(|&partner| partner != column)
    };
    match headed(table, &["date", "day"], &[]).contains(&column) {
        true => Some((column, only(&["time", "clock"])?)),
        false => Some((only(&["date", "day"])?, column)),
    }
}

/// Reads instants, with the day first and with the month first, for as long as each order can be right.
pub(super) struct Clock {
    pub dated: Option<bool>,
    /// Whether the heading speaks of dates, so that 20240131 is one.
    compact: bool,
    orders: [Option<Dates>; 2],
    /// What to say if both can, and differ.
    doubt: Option<Error>,
}

impl Clock {
    pub fn new(compact: bool) -> Clock {
        Clock {
            compact,
            dated: None,
            orders: [false, true].map(|month_first| Some(Dates::new(month_first))),
            doubt: None,
        }
    }

    pub fn read(
        &mut self,
        row: &Row,
        (column, apart): (usize, Option<(usize, usize)>),
        unit: Option<Time>,
    ) -> Result<[i128; 2], Error> {
        let cell = row.text(column);
        let is_date = || {
            (row.number(column).is_err() || self.compact && unit.is_none() && cell.len() == 8)
                && Dates::any(cell)
        };
        if !*self.dated.get_or_insert_with(is_date) {
            return count(row, column, unit).map(|nanos| [nanos; 2]);
        }
        let belong = |&(day, clock): &(&str, &str)| {
            !day.contains(':') && clock.find(':').is_some_and(|hours| hours <= 2)
        };
        let joined = apart
            .map(|(day, clock)| (row.text(day), row.text(clock)))
            .filter(belong)
            .map(|(day, clock)| format!("{day} {clock}"));
        let text = joined.as_deref().unwrap_or(cell);
        if text.as_bytes().get(4) == Some(&b'-')
            && let Some(instant) = dates::iso(text)
        {
            return Ok([instant; 2]);
        }
        let read = self
            .orders
            .each_mut()
            .map(|order| order.as_mut()?.read(text).or_else(|| order.take().and(None)));
        if read[0] != read[1] && self.doubt.is_none() {
            self.doubt = Some(row.error(format_args!(
                "`{}` could have the day or the month first; save dates as 2024-01-31 12:00:00",
                excerpt(text)
            )));
        }
        let any = read[0]
            .or(read[1])
            .ok_or_else(|| row.unexpected(column, "a date such as 2024-01-31 12:00:00"))?;
        Ok(read.map(|own| own.unwrap_or(any)))
    }

    /// An order in which all dates could be read.
    pub fn any_order(&self) -> usize {
        usize::from(self.orders[0].is_none())
    }

    /// The order to take. Where both give the same gaps, it does not matter.
    pub fn order(self, all: impl Iterator<Item = [i128; 2]>) -> Result<usize, Error> {
        let mut shifts = all.map(|[one, other]| one - other);
        let any = self.any_order();
        match (&self.orders, self.doubt, shifts.next()) {
            ([Some(_), Some(_)], Some(doubt), Some(first))
                if shifts.any(|shift| shift != first) =>
            {
                Err(doubt)
            }
            _ => Ok(any),
        }
    }
}

/// Whole units and their fraction are scaled apart, so that a Unix time keeps its nanoseconds.
fn count(row: &Row, column: usize, unit: Option<Time>) -> Result<i128, Error> {
    let (value, text) = (row.number(column)?, row.text(column));
    if !(0.0..1e20).contains(&value) {
        return Err(row.unexpected(column, "a time from 0 to 1e20"));
    } else if unit.is_none() && value >= 1e11 {
        return Err(row.error(format_args!(
            "`{}` is too large to be seconds; set `unit` to ms, us or ns",
            excerpt(text)
        )));
    }
    let nanos = unit.map_or(1e9, |unit| unit.0 as f64);
    let (whole, fraction) = text.split_at(text.find(['.', ',']).unwrap_or(text.len()));
    let parts = whole
        .parse::<i128>()
        .ok()
        .zip(format!("0.{}", fraction.get(1..).unwrap_or("")).parse::<f64>().ok());
    Ok(
        match parts
            .filter(|&(whole, fraction)| (whole as f64 + fraction - value).abs() <= 1e-12 * value)
        {
            Some((whole, fraction)) => whole * nanos as i128 + (fraction * nanos).round() as i128,
            None => (value * nanos).round() as i128,
        },
    )
}
