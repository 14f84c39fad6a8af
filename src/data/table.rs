//! Tables as people save them: any common separator, quotes, a title above the header, empty rows.

use super::dialect::{self, Dialect};
use super::{Error, excerpt, numbers, read_text};
use std::path::{Path, PathBuf};

/// The most text in a table, after decompression.
const LIMIT: u64 = 400 << 20;

/// A text table.
pub struct Table {
    path: PathBuf,
    text: String,
    dialect: Dialect,
    styles: Vec<numbers::Style>,
}

/// One row of a [`Table`].
pub struct Row<'a> {
    table: &'a Table,
    cells: &'a csv::StringRecord,
}

impl Table {
    /// Reads a plain, `.gz` or `.zip` file.
    ///
    /// # Errors
    /// If it cannot be read, or has no rows.
    pub fn open(path: &Path) -> Result<Table, Error> {
        let text = read_text(path, LIMIT)?;
        let dialect = Dialect::sniff(&text);
        Table::new(path, text, dialect)
    }

    pub(super) fn new(path: &Path, text: String, dialect: Option<Dialect>) -> Result<Table, Error> {
        let dialect = dialect.ok_or_else(|| Error::new(path, why_no_rows(&text)))?;
        let styles = numbers::styles(&text[dialect.skipped.0..], dialect.separator);
        Ok(Table { path: path.into(), text, dialect, styles })
    }

    /// A table that was made from a file of another kind, with commas and decimal points.
    pub(super) fn converted(path: &Path, header: Vec<String>, text: String) -> Table {
        let styles = vec![numbers::Style::POINT; header.len()];
        let dialect =
            Dialect { separator: b',', width: header.len(), header: Some(header), skipped: (0, 0) };
        Table { path: path.into(), text, dialect, styles }
    }

    /// What to call `column` in a sentence.
    pub(super) fn heading(&self, column: usize) -> String {
        match self.header().get(column).filter(|heading| !heading.is_empty()) {
            Some(heading) => format!("`{}`", excerpt(heading)),
            None => format!("column {}", column + 1),
        }
    }

    /// The same for a table that need hold no numbers, and whose header has one of these `headings`.
    ///
    /// # Errors
    /// If it cannot be read, or has no such header.
    pub fn with_heading(path: &Path, headings: &[&str]) -> Result<Table, Error> {
        let text = read_text(path, LIMIT)?;
        let dialect = Dialect::by_heading(&text, headings)
            .ok_or_else(|| Error::new(path, format_args!("it has no column `{}`", headings[0])))?;
        Table::new(path, text, Some(dialect))
    }

    /// The headings, if there are any.
    pub fn header(&self) -> &[String] {
        self.dialect.header.as_deref().unwrap_or_default()
    }

    /// The cells in a usual row.
    pub fn width(&self) -> usize {
        self.dialect.width
    }

    /// The column with this heading, whatever its case, spaces and punctuation.
    pub fn column(&self, name: &str) -> Option<usize> {
        let (header, wanted) = (self.header(), dialect::words(name).concat());
        let exact = header.iter().position(|heading| heading == name);
        exact.or_else(|| {
            header.iter().position(|heading| dialect::words(heading).concat() == wanted)
        })
    }

    /// The column with this heading, or this number from 1.
    ///
    /// # Errors
    /// If there is none.
    pub fn find_column(&self, name: &str) -> Result<usize, Error> {
        let numbered =
            name.parse().ok().filter(|n| (1..=self.width()).contains(n)).map(|n: usize| n - 1);
        self.column(name).or(numbered).ok_or_else(|| {
            self.error(format_args!(
                "it has no column `{name}`; it has: {}",
                self.header().join(", ")
            ))
        })
    }

    /// An error about the table as a whole.
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::new(&self.path, message)
    }

    /// Calls `each` with every row that is not empty or a comment.
    ///
    /// # Errors
    /// The first that `each` returns.
    pub fn rows(&self, mut each: impl FnMut(Row) -> Result<(), Error>) -> Result<(), Error> {
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(self.dialect.separator)
            .from_reader(&self.text.as_bytes()[self.dialect.skipped.0..]);
        let mut cells = csv::StringRecord::new();
        while reader.read_record(&mut cells).map_err(|error| self.error(error))? {
            if cells.iter().any(|cell| !cell.trim().is_empty()) && !dialect::is_comment(&cells[0]) {
                each(Row { table: self, cells: &cells })?;
            }
        }
        Ok(())
    }
}

fn why_no_rows(text: &str) -> String {
    let mut lines = dialect::lines(text).map(|line| line.1).filter(|line| !dialect::is_blank(line));
    match lines.nth(1) {
        Some(line) if line.contains('\0') => {
            "it is not text, or is UTF-16 without a byte-order mark; save it as UTF-8".into()
        }
        Some(line) => format!(
            "it has no rows with a number, or a date such as 2024-01-31 12:00:00+01:00; one is `{}`",
            excerpt(line)
        ),
        None => "it has no rows with a number or a date".into(),
    }
}

impl Row<'_> {
    /// The text in `column`; empty if the row is shorter.
    pub fn text(&self, column: usize) -> &str {
        match self.table.dialect.separator {
            b' ' => self.cells.iter().filter(|cell| !cell.is_empty()).nth(column),
            _ => self.cells.get(column),
        }
        .map_or("", str::trim)
    }

    /// The number in `column`.
    ///
    /// # Errors
    /// If there is none.
    pub fn number(&self, column: usize) -> Result<f64, Error> {
        let style = self.table.styles.get(column).copied().unwrap_or_default();
        let (cell, mark) = (self.text(column), style.mark);
        if style.is_in_doubt(cell) {
            return Err(self.error(format_args!(
                "the mark in `{}` could be for decimals or thousands; save numbers without thousands separators",
                excerpt(cell)
            )));
        }
        let plain = (mark != Some(','))
            .then(|| cell.parse::<f64>().ok().filter(|value| value.is_finite()))
            .flatten();
        plain
            .or_else(|| numbers::ungrouped(cell, mark))
            .or_else(|| dialect::number(cell))
            .ok_or_else(|| self.unexpected(column, "a number"))
    }

    /// The text in `column`; if it is a number with its thousands marked, without those marks.
    ///
    /// # Errors
    /// If a comma in it could mark either thousands or decimals.
    pub fn plain(&self, column: usize) -> Result<String, Error> {
        let grouped = [None, Some(',')]
            .into_iter()
            .any(|mark| numbers::ungrouped(self.text(column), mark).is_some());
        if grouped {
            self.number(column).map(|number| number.to_string())
        } else {
            Ok(self.text(column).into())
        }
    }

    /// Whether this is the header again, as where two files were joined.
    pub fn repeats_header(&self, column: usize) -> bool {
        self.table.header().get(column).is_some_and(|heading| heading == self.text(column))
    }

    /// # Errors
    /// If this row sums the others up.
    pub fn refuse_total(&self) -> Result<(), Error> {
        let first = self.text(0).trim_end_matches(':');
        match ["total", "sum", "grand total", "average", "mean"]
            .iter()
            .any(|word| first.eq_ignore_ascii_case(word))
        {
            true => Err(self.error("this row is a total, not a record; remove it")),
            false => Ok(()),
        }
    }

    /// An error that says what `column` holds in place of what was `expected`.
    pub fn unexpected(&self, column: usize, expected: &str) -> Error {
        match self.text(column) {
            "" => self.error(format_args!(
                "expected {expected} in column {}, which is empty",
                column + 1
            )),
            found => self.error(format_args!("expected {expected}, found `{}`", excerpt(found))),
        }
    }

    /// An error at this row.
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        // The reader's position is the end of the row before, and its line count ignores a bare CR.
        let Table { path, text, dialect, .. } = self.table;
        let after = dialect.skipped.0 + self.cells.position().map_or(0, |at| at.byte() as usize);
        let before = &text[..text.len() - text[after..].trim_start_matches(['\r', '\n']).len()];
        let breaks = before.matches(['\r', '\n']).count() - before.matches("\r\n").count();
        Error::at(path, breaks as u64 + 1, message)
    }
}
