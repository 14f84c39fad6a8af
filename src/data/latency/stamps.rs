//! The column that says when each call was made.

use super::layouts::Layout;
use crate::data::clock::{Clock, SPREADSHEET_DAYS, day_and_clock};
use crate::data::dialect::{self, unit_in, words};
use crate::data::{Row, Table, excerpt, parse_duration};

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

/// Reads a column of dates or numbers. One that cannot be read is passed over with the reason, since the
/// latencies are sound without it, and no hedge is then met on the file's word.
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
    /// The rows so far, and those of them without a stamp, which take that of the next.
    rows: usize,
    gaps: usize,
    fault: Option<String>,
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
            rows: 0,
            gaps: 0,
            fault: None,
        }
    }

    pub fn read(&mut self, row: &Row) {
        self.rows += 1;
        let cell = row.text(self.column);
        if self.fault.is_some() {
            return;
        } else if !cell.bytes().any(|byte| byte.is_ascii_digit()) {
            self.gaps += 1;
            return;
        }
        let with_unit = cell.ends_with('s').then(|| parse_duration(cell).ok()).flatten();
        let is_number = !self.numbers.is_empty()
            || self.dates.is_empty() && (with_unit.is_some() || dialect::number(cell).is_some());
        let read = if let Some(time) = with_unit.filter(|_| is_number) {
            let unit = *self.unit.get_or_insert(1.0);
            self.numbers.resize(self.rows, time.secs() / unit);
            Ok(())
        } else if is_number {
            row.number(self.column).map(|number| self.numbers.resize(self.rows, number))
        } else {
            let date = self.clock.read(row, (self.column, self.apart), None);
            date.map(|date| self.dates.resize(self.rows, date))
        };
        if let Err(error) = read {
            let line = error.line.unwrap_or_default();
            self.fault = Some(format!("`{}` in line {line} is no time", excerpt(cell)));
        }
    }

    /// # Errors
    /// Why the column is of no use.
    pub fn finish(mut self) -> Result<Stamps, String> {
        if let Some(fault) = self.fault {
            return Err(fault);
        } else if self.gaps > self.rows / 100 || self.rows == 0 {
            return Err(format!("{} of its cells have no time", self.gaps));
        } else if let Some(&last) = self.dates.last() {
            self.dates.resize(self.rows, last);
            // Whichever of day and month comes first, calls that are close in time stay so.
            let order = self.clock.any_order();
            let micros: Vec<i64> =
                self.dates.iter().map(|date| (date[order] / 1_000) as i64).collect();
            // Times of day without a date that run past midnight would shuffle the days together.
            const DAY: i64 = 86_400_000_000;
            let wraps = micros.windows(2).any(|pair| pair[0] < DAY && pair[0] - pair[1] > DAY / 2);
            if wraps {
                return Err("its times of day pass midnight, and have no date".into());
            }
            return Ok(Stamps { micros, stamped: Some(self.stamped) });
        }
        self.numbers.resize(self.rows, self.numbers[self.numbers.len() - 1]);
        let unit = unit_of(&self.numbers, self.unit);
        let scale = unit.unwrap_or(1.0) * 1e6;
        // Beyond this, the nanoseconds between two stamps would not fit a time.
        let micros = |number: &f64| Some((number * scale).round()).filter(|own| own.abs() < 4.5e15);
        let micros = self.numbers.iter().map(|number| Some(micros(number)? as i64));
        let micros = micros.collect::<Option<_>>().ok_or("its numbers are too large for times")?;
        Ok(Stamps { micros, stamped: unit.map(|_| self.stamped) })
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
