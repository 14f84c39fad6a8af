//! Traces of requests: when each arrived, and perhaps how long it took and of what class it was.

use super::dates::Dates;
use super::dialect::{long_unit, unit_in, words};
use super::latency::is_jmeter;
use super::{Error, Row, Table, excerpt, parse_duration};
use crate::engine::Time;
use indexmap::IndexSet;
use std::path::Path;

/// What a user may have to say about a trace. A column is given by its heading, or its number from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RequestColumns {
    /// When each request arrived.
    pub arrival: Option<String>,
    /// Or when it ended; it then arrived its duration earlier.
    pub end: Option<String>,
    /// How long it took.
    pub duration: Option<String>,
    /// Its class.
    pub class: Option<String>,
    /// The unit of numbers whose heading names none; by default seconds.
    pub unit: Option<Time>,
}

/// One row of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// When it arrived, from the earliest.
    pub arrival: Time,
    /// How long it took, if the trace says.
    pub duration: Option<Time>,
    /// Its place among [`Requests::classes`].
    pub class: usize,
}

/// A trace of requests.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    /// In order of arrival.
    pub list: Vec<Request>,
    /// In order of appearance. There are none without a column for them.
    pub classes: IndexSet<String>,
}

/// The columns whose heading has a word that begins with one of `starts`, and none of the `others`.
fn headed(table: &Table, starts: &[&str], others: &[&str]) -> Vec<usize> {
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
fn day_and_clock(table: &Table, column: usize, others: &[&str]) -> Option<(usize, usize)> {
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

const ENDS: [&str; 3] = ["end", "finish", "complet"];
const DURATIONS: [&str; 7] =
    ["duration", "elapsed", "latency", "runtime", "response", "service", "exec"];

impl Requests {
    /// Reads a table whose rows are in any order. Times are dates or numbers.
    ///
    /// # Errors
    /// If a column, a unit or a date is in doubt, or a cell is not a time.
    pub fn read(path: &Path, columns: &RequestColumns) -> Result<Requests, Error> {
        let table = Table::open(path)?;
        let given =
            |name: &Option<String>| name.as_ref().map(|name| table.find_column(name)).transpose();
        let only = |found: Vec<usize>| found.first().copied().filter(|_| found.len() == 1);
        let duration =
            given(&columns.duration)?.or_else(|| only(headed(&table, &DURATIONS[..4], &[])));
        let (end, others) = (given(&columns.end)?, [&ENDS[..], &DURATIONS].concat());
        let named = ["arriv", "start", "timestamp", "date", "time"]
            .iter()
            .map(|word| headed(&table, &[word], &others))
            .find(|found| !found.is_empty())
            .map(|found| match found[..] {
                [day, clock] if day_and_clock(&table, day, &others) == Some((day, clock)) => {
                    vec![day]
                }
                _ => found,
            });
        let arrival = given(&columns.arrival)?.or(named
            .and_then(only)
            .or((table.width() == 1).then_some(0))
            .filter(|_| end.is_none()));
        let (time, ended) = match (
            arrival,
            end.or_else(|| only(headed(&table, &ENDS, &["endpoint"]))),
            duration,
        ) {
            (Some(arrival), ..) => (arrival, false),
            (None, Some(end), Some(_)) => (end, true),
            _ => {
                return Err(table.error(format_args!(
                    "it has {} columns (or decimal commas), and no heading says which holds the arrival times; set `column` to its name or number, or `end` and `duration`",
                    table.width()
                )));
            }
        };
        let apart = day_and_clock(&table, time, if ended { &DURATIONS } else { &others });
        let stated = |column: usize| {
            let heading = table.header().get(column).map_or("", String::as_str);
            let named = unit_in(heading).or_else(|| long_unit(words(heading).last()?));
            named.or(is_jmeter(&table).then_some(1e-3)).map(Time::from_secs).or(columns.unit)
        };
        let (units, class) = ([stated(time), duration.and_then(stated)], given(&columns.class)?);
        let (mut all, mut clocks, mut rows) = (
            Requests::default(),
            Clock::new(headed(&table, &["date"], &[]).contains(&time)),
            Vec::new(),
        );
        table.rows(|row| {
            row.refuse_total()?;
            if !row.repeats_header(time) {
                let took = duration.map(|column| length(&row, column, units[1])).transpose()?;
                let when = clocks
                    .read(&row, (time, apart), units[0])?
                    .map(|when| when - i128::from(took.filter(|_| ended).unwrap_or_default().0));
                let class = class.map_or(0, |column| {
                    all.classes
                        .get_index_of(row.text(column))
                        .unwrap_or_else(|| all.classes.insert_full(row.text(column).into()).0)
                });
                rows.push((when, took, class));
            }
            Ok(())
        })?;
        let dated = clocks.dated == Some(true);
        let order = clocks.order(rows.iter().map(|row| row.0))?;
        let first = rows.iter().map(|row| row.0[order]).min().unwrap_or(0);
        // A spreadsheet counts days from 1900, which gives such numbers for the years 2000 to 2050.
        let serial =
            |row: &([i128; 2], _, _)| (36_526..55_000).contains(&(row.0[0] / 1_000_000_000));
        if !dated && units[0].is_none() && rows.iter().all(serial) && !rows.is_empty() {
            return Err(table.error(
                "its times could be seconds, or a spreadsheet's dates; set `unit` to s or days",
            ));
        }
        let request = |(when, duration, class): ([i128; 2], _, _)| {
            Some(Request {
                arrival: u64::try_from(when[order] - first)
                    .ok()
                    .map(Time)
                    .filter(|&time| time < Time::LIMIT)?,
                duration,
                class,
            })
        };
        all.list = rows
            .into_iter()
            .map(request)
            .collect::<Option<_>>()
            .ok_or_else(|| table.error("its times span more than 292 years; set `unit`"))?;
        all.list.sort_by_key(|request| request.arrival);
        Ok(all)
    }
}

/// Reads instants, with the day first and with the month first, for as long as each order can be right.
struct Clock {
    dated: Option<bool>,
    /// Whether the heading speaks of dates, so that 20240131 is one.
    compact: bool,
    orders: [Option<Dates>; 2],
    /// What to say if both can, and differ.
    doubt: Option<Error>,
}

impl Clock {
    fn new(compact: bool) -> Clock {
        Clock {
            compact,
            dated: None,
            orders: [false, true].map(|month_first| Some(Dates::new(month_first))),
            doubt: None,
        }
    }

    fn read(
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

    /// The order to take. Where both give the same gaps, it does not matter.
    fn order(self, all: impl Iterator<Item = [i128; 2]>) -> Result<usize, Error> {
        let mut shifts = all.map(|[one, other]| one - other);
        match (&self.orders, self.doubt, shifts.next()) {
            ([Some(_), Some(_)], Some(doubt), Some(first))
                if shifts.any(|shift| shift != first) =>
            {
                Err(doubt)
            }
            (orders, ..) => Ok(usize::from(orders[0].is_none())),
        }
    }
}

fn length(row: &Row, column: usize, unit: Option<Time>) -> Result<Time, Error> {
    let value = match row.number(column) {
        Ok(value) => value,
        Err(error) if row.text(column).ends_with(char::is_numeric) => return Err(error),
        Err(error) => return parse_duration(row.text(column)).map_err(|_| error),
    };
    let time = unit.unwrap_or(Time::from_secs(1.0)).scaled(value.max(0.0));
    if value >= 0.0 && time < Time::LIMIT {
        Ok(time)
    } else {
        Err(row.unexpected(column, "a duration from 0 to 292 years"))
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
