//! Latencies with a row for each call, or for each count of like calls.

use super::columns::{Columns, time_columns};
use super::layouts::{HEADINGS, Layout, missing_header};
use super::outcome::{Outcome, looks_like_one, tells_of_failure};
use super::stamps::StampReader;
use super::{COUNT_LIMIT, Latencies, LatencyFormat, Origin, Reading, Run, convert};
use crate::data::dialect::{self, Dialect};
use crate::data::{Error, Row, Table, wsdream};
use indexmap::{IndexMap, IndexSet};
use std::collections::HashSet;
use std::path::Path;

/// The rows that show whether a column that is not used could hold outcomes.
const SAMPLE: u64 = 200;

pub(super) fn recognises(start: &str) -> bool {
    let by_rows = |dialect: Dialect| {
        let numbered =
            dialect.header.is_none() && dialect.width == 4 && numbers_its_rows(start, &dialect);
        let header = dialect.header.unwrap_or_default();
        let is_trace = wsdream::named_columns(&header).is_some();
        !is_trace && (dialect.width == 1 || numbered || !time_columns(&header).is_empty())
    };
    convert::recognises(start)
        || headless(start).is_some()
        || Dialect::by_heading(start, &HEADINGS).is_some()
        || Dialect::sniff(start).is_some_and(by_rows)
}

/// Whether no two of a thousand rows begin alike. In a trace, each user has many.
fn numbers_its_rows(start: &str, dialect: &Dialect) -> bool {
    let rows = dialect::lines(&start[dialect.skipped.0..]).take(1_000);
    let firsts: HashSet<_> = rows
        .filter_map(|(_, row)| dialect::cells(row, dialect.separator).first().copied())
        .collect();
    firsts.len() == 1_000
}

/// The dialect of a tool that writes no header.
fn headless(text: &str) -> Option<Dialect> {
    // Sniffing is slow, and needless where the file starts with its headings.
    let (_, top) = dialect::lines(text).next()?;
    let is_header = Dialect::by_heading(top, &HEADINGS).is_some_and(|dialect| dialect.width > 3);
    if is_header && !top.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let dialect = Dialect::sniff(text).filter(|dialect| dialect.header.is_none())?;
    let (_, first) = dialect::lines(&text[dialect.skipped.0..]).next()?;
    Some(Dialect {
        header: Some(missing_header(&dialect::cells(first, dialect.separator))?),
        ..dialect
    })
}

/// Whether `table` has JMeter's headings. Its times are then in milliseconds.
pub(in crate::data) fn is_jmeter(table: &Table) -> bool {
    Layout::of(table, false).is_some_and(|layout| layout.format == LatencyFormat::Jmeter)
}

/// Watches the columns that are not used, for one that looks like outcomes and has a failure.
#[derive(Default)]
struct Suspects {
    /// The columns of free text, and the first in which a cell has told of a failure.
    texts: Vec<usize>,
    telling: Option<usize>,
    /// Each column that still could, with its successes and its failures.
    columns: Vec<(usize, [u64; 2])>,
    rows: u64,
}

impl Suspects {
    fn see(&mut self, row: &Row) {
        self.rows += 1;
        if self.telling.is_none() {
            self.telling =
                self.texts.iter().copied().find(|&column| tells_of_failure(row.text(column)));
        }
        if self.rows <= SAMPLE {
            self.columns.retain(|&(column, _)| looks_like_one(row.text(column)));
        }
        for (column, counts) in &mut self.columns {
            let cell = row.text(*column);
            let usual = cell.starts_with("20") && cell.len() == 3 || cell.parse::<f64>().is_err();
            let failed = Outcome::Http.succeeded(cell) == Some(false);
            counts[usize::from(failed)] += u64::from(failed || usual);
        }
    }

    /// Sizes can look like statuses, but are seldom 200 half of the time.
    fn likeliest(&self) -> Option<usize> {
        let likely = |[successes, failures]: [u64; 2]| failures > 0 && 2 * successes >= self.rows;
        self.columns
            .iter()
            .find(|(_, counts)| likely(*counts))
            .map(|(column, _)| *column)
            .or(self.telling)
    }
}

/// JMeter writes the parts of a sample after it, as `login-0` and `login-1`. This is the last whole sample.
#[derive(Default)]
struct Parent {
    label: String,
    stamp: Option<f64>,
    millis: f64,
}

impl Parent {
    /// Whether a row is a part of it. One that is not becomes the parent.
    fn has_part(&mut self, label: &str, stamp: Option<f64>, millis: f64) -> bool {
        let numbers =
            label.strip_prefix(self.label.as_str()).and_then(|rest| rest.strip_prefix('-'));
        let numbered =
            numbers.is_some_and(|all| all.split('-').all(|one| one.parse::<u32>().is_ok()));
        let within = stamp
            .zip(self.stamp)
            .is_none_or(|(own, whole)| (own - whole).abs() < self.millis.max(1.0));
        if numbered && within {
            return true;
        }
        label.clone_into(&mut self.label);
        (self.stamp, self.millis) = (stamp, millis);
        false
    }
}

/// Numbers the names in a column, such as its callers. Their names reach no output.
#[derive(Default)]
struct Names(IndexSet<String, rustc_hash::FxBuildHasher>);

impl Names {
    fn number(&mut self, row: &Row, column: Option<usize>) -> u32 {
        let Some(name) = column.map(|column| row.text(column)) else { return 0 };
        // A query tells no calls apart.
        let name = name.split_once('?').map_or(name, |(address, _)| address);
        self.0.get_index_of(name).unwrap_or_else(|| self.0.insert_full(name.into()).0) as u32
    }
}

pub(super) fn read(
    path: &Path,
    text: String,
    reading: &Reading,
    all: &mut Latencies,
) -> Result<(), Error> {
    let keys = convert::recognises(&text);
    let table = if keys {
        convert::table(path, &text)?
    } else {
        let headed = || Dialect::by_heading(&text, &HEADINGS).filter(|dialect| dialect.width > 3);
        let dialect = headless(&text).or_else(headed).or_else(|| Dialect::sniff(&text));
        Table::new(path, text, dialect)?
    };
    let columns = Columns::find(&table, keys, reading)?;
    all.format = columns.format;
    all.taken = columns.taken(&table);
    let watched = !columns.has_outcomes() && reading.outcome_column.is_none();
    let unused = (0..table.width()).filter(|&column| {
        watched && !columns.times.contains(&column) && Some(column) != columns.count
    });
    let named = [
        columns.label,
        columns.caller,
        columns.thread,
        columns.kind[0],
        columns.stamp.map(|own| own.0),
    ];
    let mut suspects = Suspects {
        texts: unused.clone().filter(|&column| !named.contains(&Some(column))).collect(),
        columns: unused.map(|column| (column, [0; 2])).collect(),
        ..Suspects::default()
    };
    // hey counts seconds from the start of its test.
    let stamp_unit = (columns.format == LatencyFormat::Hey).then_some(1.0);
    let mut stamps = columns.stamp.map(|stamp| StampReader::new(&table, stamp, stamp_unit));
    let mut kinds = [Names::default(), Names::default()];
    let (mut unit, mut callers, mut threads) = (None, Names::default(), Names::default());
    let (mut parent, mut name, mut total) = (Parent::default(), String::new(), 0.0);
    table.rows(|row| {
        let is_call =
            |metric| ["http_req_duration", "grpc_req_duration"].contains(&row.text(metric));
        if !columns.metric.is_none_or(is_call) || row.repeats_header(columns.times[0]) {
            return Ok(());
        }
        if !keys {
            row.refuse_total()?;
        }
        let unit =
            unit.get_or_insert_with(|| reading.unit(columns.unit, row.text(columns.times[0])));
        let (nanos, ending) = columns.call(&row, unit)?;
        let stamp = || columns.stamp.and_then(|(column, _)| dialect::number(row.text(column)));
        let mut label = columns.label.map_or(Latencies::ALL, |label| row.text(label));
        if columns.format == LatencyFormat::Jmeter && parent.has_part(label, stamp(), nanos / 1e6) {
            return Ok(());
        }
        if columns.is_address {
            label = label.split(['?', '#']).next().unwrap_or(label);
        }
        if let Some(method) = columns.method {
            name.clear();
            name.extend([row.text(method), "\n", label]);
            label = &name;
        }
        let count = columns.count.map_or(Ok(1.0), |count| row.number(count))?;
        total += count;
        if let Some(column) =
            columns.count.filter(|_| count < 0.0 || count.fract() > 0.0 || total > COUNT_LIMIT)
        {
            return Err(row.unexpected(column, "a whole number of calls, and at most 1e15 in all"));
        }
        suspects.see(&row);
        let number = all.origins.len() as u32;
        let series = all.series(label).map_err(|limit| row.error(limit))?;
        series.runs.push(Run::new(nanos, ending, count as u64));
        if columns.count.is_none() {
            series.rows.push(number);
            let kind = [0, 1].map(|part| kinds[part].number(&row, columns.kind[part]));
            let caller = callers.number(&row, columns.caller);
            all.origins.push(Origin { caller, kind, thread: threads.number(&row, columns.thread) });
        }
        if let Some(stamps) = &mut stamps {
            stamps.read(&row);
        }
        Ok(())
    })?;
    match stamps.map(StampReader::finish) {
        Some(Ok(stamps)) => {
            if stamps.stamped.is_none() {
                all.taken.stamp[0] += " (only their order, since its heading names no unit)";
            }
            all.stamps = Some(stamps);
        }
        Some(Err(reason)) => all.taken.stamp[0] += &format!(" (not used: {reason})"),
        None => {}
    }
    if columns.method.is_some() {
        name_methods(all);
    }
    if columns.hides_failures && reading.failures.is_none() {
        all.unread = Some(format!(
            "{} does not mark failed calls in this file. Give their number from its summary, or 0, as `--failures` or as `failures` in a scenario",
            columns.format
        ));
    } else if let Some(column) = suspects.likeliest() {
        all.unread = Some(format!(
            "{} looks like outcomes, and has failures that were not counted. Give it, or `none`, as `--outcome-column` or as `outcome_column` in a scenario",
            table.heading(column)
        ));
    }
    Ok(())
}

/// Each series has its method on a line before its label. It stays in the name only where it tells two
/// series apart: a slow POST must never draw a quick GET's time.
fn name_methods(all: &mut Latencies) {
    let parts = |name: &'_ str| {
        name.split_once('\n')
            .map(|(method, label)| (method.to_owned(), label.to_owned()))
            .unwrap_or_default()
    };
    let mut methods = IndexMap::<String, usize>::new();
    for name in all.series.keys() {
        *methods.entry(parts(name).1).or_default() += 1;
    }
    for (name, series) in std::mem::take(&mut all.series) {
        let (method, label) = parts(&name);
        let mut name = match (methods[&label], label.is_empty()) {
            (1, true) => "unlabelled".into(),
            (1, false) => label,
            _ => format!("{method} {label}"),
        };
        while all.series.contains_key(&name) {
            name.push('\'');
        }
        all.series.insert(name, series);
    }
}
