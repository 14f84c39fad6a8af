//! Traces of requests: when each arrived, and perhaps how long it took and of what class it was.

use super::clock::{Clock, SPREADSHEET_DAYS, day_and_clock, headed};
use super::dialect::{long_unit, unit_in, words};
use super::latency::is_jmeter;
use super::{Error, Row, Table, parse_duration};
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
        let serial =
            |row: &([i128; 2], _, _)| SPREADSHEET_DAYS.contains(&(row.0[0] / 1_000_000_000));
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
