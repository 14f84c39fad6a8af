//! CSV files.

use crate::data::{Error, Table};
use crate::report::text::significant;
use crate::stats::{Estimate, Interval};
use crate::study::{Frame, Record, Row, Scope};
use std::borrow::Cow;
use std::io;
use std::path::Path;

pub(crate) const FIGURE: [&str; 5] = ["scope", "metric", "value", "low", "high"];

/// What makes a spreadsheet read a cell as a formula.
const FORMULA: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Writes rows of text. A cell that would pass for a formula gets a leading apostrophe.
pub(crate) struct Csv<W: io::Write>(csv::Writer<W>);

impl<W: io::Write> Csv<W> {
    pub fn new(out: W, axes: &[String], columns: &[&str]) -> io::Result<Self> {
        let mut csv = Csv(csv::Writer::from_writer(out));
        csv.row(axes, columns)?;
        Ok(csv)
    }

    pub fn row(&mut self, keys: &[String], cells: &[impl AsRef<str>]) -> io::Result<()> {
        for cell in keys.iter().map(String::as_str).chain(cells.iter().map(AsRef::as_ref)) {
            let formula = cell.starts_with(FORMULA) && !cell.parse().is_ok_and(f64::is_finite);
            let cell: Cow<str> = if formula { format!("'{cell}").into() } else { cell.into() };
            self.0.write_field(cell.as_bytes())?;
        }
        Ok(self.0.write_record(None::<&[u8]>)?)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Twelve digits, which hides the rounding of sums and is more than any run can resolve.
pub(crate) fn cell(value: Option<f64>) -> String {
    value.map(|value| significant(value, 12).to_string()).unwrap_or_default()
}

/// The cells under [`FIGURE`].
pub(crate) fn figure(Row { scope, metric, estimate, .. }: &Row) -> [String; 5] {
    let (low, high) = estimate.interval.map(|interval| (interval.low, interval.high)).unzip();
    [scope.0.clone(), metric.to_string(), cell(Some(estimate.value)), cell(low), cell(high)]
}

pub(crate) fn write_frame(out: impl io::Write, frame: &Frame) -> io::Result<()> {
    let mut csv = Csv::new(out, &frame.axes, &[&["policy"], &FIGURE[..]].concat())?;
    frame.records.iter().try_for_each(|record| csv.row(&record.keys, &figure(&record.row)))?;
    csv.finish()
}

/// Reads `summary.csv` or `timing.csv`, also after a spreadsheet has saved it.
///
/// # Errors
/// If a column is missing or a value is not a number.
pub fn read_frame(path: &Path) -> Result<Frame, Error> {
    let table = Table::open(path)?;
    let column = |name| {
        table.column(name).ok_or_else(|| {
            table.error(format_args!("it has no column `{name}`, as summary.csv has"))
        })
    };
    let fixed = ["policy", "scope", "metric", "value", "low", "high"]
        .map(column)
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
    let axes: Vec<usize> = (0..table.header().len())
        .filter(|c| !fixed.contains(c) && !table.header()[*c].is_empty())
        .collect();
    let plain = |text: &str| {
        text.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA)).unwrap_or(text).to_owned()
    };
    let mut records = Vec::new();
    table.rows(|row| {
        let key = |&column: &usize| match row.text(column) {
            text if text.contains(',') => {
                row.number(column).map_or(plain(text), |number| number.to_string())
            }
            text => plain(text),
        };
        let interval = match row.text(fixed[4]) {
            "" => None,
            _ => Some(Interval { low: row.number(fixed[4])?, high: row.number(fixed[5])? }),
        };
        let estimate = Estimate { value: row.number(fixed[3])?, interval };
        let figure =
            Row::new(Scope(row.text(fixed[1]).into()), row.text(fixed[2]).to_owned(), estimate);
        records
            .push(Record { keys: axes.iter().chain(&fixed[..1]).map(key).collect(), row: figure });
        Ok(())
    })?;
    Ok(Frame { axes: axes.iter().map(|&column| plain(&table.header()[column])).collect(), records })
}
