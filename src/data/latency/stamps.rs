//! The column that says when each call was made.

use super::layouts::Layout;
use crate::data::clock::{Clock, SPREADSHEET_DAYS, day_and_clock};
use crate::data::dialect::{self, unit_in, words};
use crate::data::{Row, Table};

/// Which moment of a call a stamp gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stamped {
    Start,
    End,
    /// The file does not say.
    Either,
}

/// Headings without their spaces and units, from the most telling on.
const HEADINGS: [(Stamped, &str); 3] = [
    (
        Stamped::Start,
        "start starttime starttimestamp started startedat begin begintime sentat arrival arrivaltime requestcreationtime offset",
    ),
    (Stamped::End, "end endtime endtimestamp ended endedat finish finished finishedat completedat"),
    (Stamped::Either, "timestamp ts unixtime epoch timeiso8601 timelocal datetime time date t"),
];

/// The stamps of a file's calls, in the order of its rows.
#[derive(Clone, Debug)]
pub(super) struct Stamps {
    pub micros: Vec<i64>,
    /// `None` if their unit is not known, so that they give only an order.
    pub stamped: Option<Stamped>,
}

/// Reads a column of dates or numbers. One that cannot be read is passed over, since the latencies are
/// sound without it, and no hedge is then met on the file's word.
pub(super) struct StampReader {
    column: usize,
    stamped: Stamped,
    /// The seconds in the unit of numbers, if the heading or the tool says.
    unit: Option<f64>,
    /// The columns of the day and of the time of day, if they are two.
    apart: Option<(usize, usize)>,
    clock: Clock,
    numbers: Vec<f64>,
    /// Nanoseconds, with the day first and with the month first.
    dates: Vec<[i128; 2]>,
    is_broken: bool,
}

/// The likeliest column of stamps in `table`, other than those that are `taken`.
pub(super) fn find(
    table: &Table,
    layout: Option<&Layout>,
    taken: &[usize],
) -> Option<(usize, Stamped)> {
    let own = layout.and_then(|layout| layout.stamp);
    if let Some(found) = own.and_then(|(name, stamped)| Some((table.column(name)?, stamped))) {
        return Some(found);
    }
    let plain = |heading: &String| -> String {
        words(heading).into_iter().filter(|word| unit_in(word).is_none() && word != "utc").collect()
    };
    let headings: Vec<String> = table.header().iter().map(plain).collect();
    let column = |name: &str| {
        (0..headings.len()).find(|column| headings[*column] == name && !taken.contains(column))
    };
    HEADINGS
        .iter()
        .find_map(|&(stamped, names)| Some((names.split(' ').find_map(column)?, stamped)))
}

impl StampReader {
    pub fn new(table: &Table, (column, stamped): (usize, Stamped), unit: Option<f64>) -> Self {
        StampReader {
            column,
            stamped,
            unit: table.header().get(column).and_then(|heading| unit_in(heading)).or(unit),
            apart: day_and_clock(table, column, &["response", "request", "elapsed"]),
            clock: Clock::new(false),
            numbers: Vec::new(),
            dates: Vec::new(),
            is_broken: false,
        }
    }

    pub fn read(&mut self, row: &Row) {
        if self.is_broken {
            return;
        }
        let is_number = !self.numbers.is_empty()
            || self.dates.is_empty() && dialect::number(row.text(self.column)).is_some();
        let read = if is_number {
            row.number(self.column).map(|number| self.numbers.push(number))
        } else {
            self.clock.read(row, (self.column, self.apart), None).map(|date| self.dates.push(date))
        };
        self.is_broken = read.is_err();
    }

    /// `None` if a cell was no time.
    pub fn finish(self) -> Option<Stamps> {
        if self.is_broken {
            return None;
        } else if self.numbers.is_empty() {
            // Whichever of day and month comes first, calls that are close in time stay so.
            let order = self.clock.any_order();
            let micros: Vec<i64> =
                self.dates.iter().map(|date| (date[order] / 1_000) as i64).collect();
            // Times of day without a date that run past midnight would shuffle the days together.
            const DAY: i64 = 86_400_000_000;
            let wraps = micros.windows(2).any(|pair| pair[0] < DAY && pair[0] - pair[1] > DAY / 2);
            return (!wraps).then_some(Stamps { micros, stamped: Some(self.stamped) });
        }
        let unit = unit_of(&self.numbers, self.unit);
        let scale = unit.unwrap_or(1.0) * 1e6;
        // Beyond this, the nanoseconds between two stamps would not fit a time.
        let micros = |number: &f64| Some((number * scale).round()).filter(|own| own.abs() < 4.5e15);
        let micros = self.numbers.iter().map(|number| Some(micros(number)? as i64));
        Some(Stamps { micros: micros.collect::<Option<_>>()?, stamped: unit.map(|_| self.stamped) })
    }
}

/// The seconds in the unit of stamps. A Unix time of this century shows its unit by its size. Other
/// fractions are taken for seconds: were they finer, hedges would look worse than they are, never better.
fn unit_of(numbers: &[f64], stated: Option<f64>) -> Option<f64> {
    let is_unix = |unit: &f64| (1e9..4e9).contains(&(numbers[0] * unit));
    let has_fractions = numbers.iter().any(|number| number.fract() != 0.0);
    let could_be_days = numbers.iter().all(|&number| SPREADSHEET_DAYS.contains(&(number as i128)));
    let by_size = [1.0, 1e-3, 1e-6, 1e-9].into_iter().find(is_unix);
    stated.or(by_size).or(match (has_fractions, could_be_days) {
        (true, true) => Some(86_400.0),
        (true, false) => Some(1.0),
        (false, _) => None,
    })
}
