//! Reads the two layouts of the WS-DREAM data sets.
//!
//! Zheng, Zhang and Lyu, "Investigating QoS of Real-World Web Services", IEEE Transactions on
//! Services Computing 7(1), 2014.

use super::dialect::{self, Dialect};
use super::source::{check_size, unreadable, with_text};
use super::trace::{Builder, Layout, Trace};
use super::{Error, excerpt};
use std::io::Read;
use std::path::Path;
use std::sync::mpsc;

/// The tables in the official archives.
pub(super) const NAMES: [&str; 2] = ["rtdata.txt", "rtMatrix.txt"];
const CHUNK: u64 = 1 << 20;
const LINE_LIMIT: usize = 1 << 24;
/// The most text in a trace, after decompression.
const TEXT_LIMIT: u64 = 1 << 31;

impl Trace {
    /// Reads a plain, `.gz` or `.zip` file. Without `layout` it is recognised.
    ///
    /// # Errors
    /// At the first line that is not a record, or if there are no records.
    pub fn read(path: &Path, layout: Option<Layout>) -> Result<Trace, Error> {
        let names: &[&str] = match layout {
            None => &NAMES,
            Some(Layout::Records) => &["rtdata.txt"],
            Some(Layout::Matrix) => &["rtMatrix.txt"],
        };
        check_size(path, TEXT_LIMIT)?;
        // Decompressing takes about as long as parsing, so the two overlap.
        let (sender, chunks) = mpsc::sync_channel(4);
        std::thread::scope(|scope| {
            let parser = scope.spawn(move || parse(path, layout, chunks.into_iter()));
            let read = with_text(path, names, |text| send_lines(path, text, sender));
            let parsed = parser.join().expect("the parser does not panic");
            read.and(parsed)
        })
    }
}

/// Sends the text in chunks of whole lines, until nobody listens.
fn send_lines(
    path: &Path,
    text: &mut dyn Read,
    sender: mpsc::SyncSender<Vec<u8>>,
) -> Result<(), Error> {
    let (mut chunk, mut total) = (Vec::new(), 0);
    loop {
        chunk.reserve(CHUNK as usize);
        let read =
            text.take(CHUNK).read_to_end(&mut chunk).map_err(|error| unreadable(path, error))?;
        total += read as u64;
        if chunk.len() > LINE_LIMIT || total > TEXT_LIMIT {
            return Err(Error::new(path, "it passes the limit of 16 MB a line or 2 GB of text"));
        }
        if (read as u64) < CHUNK {
            chunk.push(b'\n');
            sender.send(chunk).ok();
            return Ok(());
        }
        // A CR at the very end may be half of a CR LF.
        let last = memchr::memrchr(b'\n', &chunk)
            .or_else(|| memchr::memrchr(b'\r', &chunk[..chunk.len() - 1]));
        if let Some(last) = last {
            let rest = chunk.split_off(last + 1);
            if sender.send(std::mem::replace(&mut chunk, rest)).is_err() {
                return Ok(());
            }
        }
    }
}

fn parse(
    path: &Path,
    layout: Option<Layout>,
    mut chunks: impl Iterator<Item = Vec<u8>>,
) -> Result<Trace, Error> {
    let first = chunks.next().unwrap_or_default();
    let head = String::from_utf8_lossy(&first);
    let dialect = Dialect::sniff(&head).filter(|_| !head.contains('\0')).ok_or_else(|| {
        Error::new(path, "it has no lines of `user service slice seconds`; a compressed file's name must end in .gz or .zip")
    })?;
    let synthetic = head[..dialect.skipped.0].to_lowercase().contains("synthetic");
    let rows = &head[dialect.skipped.0..];
    let mut parser = Parser::new(&dialect, layout, rows)
        .map_err(|message| Error::at(path, dialect.skipped.1 + 1, message))?;
    let parsed = parser
        .parse(rows.as_bytes())
        .and_then(|()| chunks.try_for_each(|chunk| parser.parse(&chunk)));
    parsed.map_err(|message| Error::at(path, parser.line, message))?;
    let trace = parser.builder.finish(parser.layout, synthetic);
    match trace.services.is_empty() {
        true => Err(Error::new(path, "it has no measurements: every time is 0 or -1")),
        false => Ok(trace),
    }
}

struct Parser {
    builder: Builder,
    layout: Layout,
    separator: u8,
    width: usize,
    /// Where user, service, slice and time stand in a record.
    columns: [usize; 4],
    /// The seconds in a unit of time.
    unit: f64,
    line: u64,
    /// The rows of a matrix so far.
    rows: u32,
    /// Whether a matrix's next row numbers its services.
    numbers_services: bool,
    /// Whether its first column numbers its users.
    numbers_users: bool,
}

const USUAL_COLUMNS: [usize; 4] = [0, 1, 2, 3];

/// The columns of user, service, slice and time, if the headings name them.
pub(super) fn named_columns(header: &[String]) -> Option<[usize; 4]> {
    let mut left: Vec<(usize, String)> =
        header.iter().map(|h| dialect::words(h).concat()).enumerate().collect();
    let mut take = |names: &[&str]| {
        let place = names
            .iter()
            .find_map(|name| left.iter().position(|(_, heading)| heading.contains(name)))?;
        Some(left.remove(place).0)
    };
    let (user, service) = (take(&["user", "caller", "client"])?, take(&["service", "ws"])?);
    let values = ["response", "second", "latency", "rt", "time", "value", "ms"];
    match take(&["slice", "slot", "timeid", "interval", "period"]) {
        Some(slice) => Some([user, service, slice, take(&values)?]),
        // A bare `time` is the slice, if another column has the value.
        None => {
            let value = take(&["response", "latency", "rt", "value"])?;
            Some([user, service, left.iter().find(|(_, heading)| heading == "time")?.0, value])
        }
    }
}

/// The number of a user, a service or a slice, also if it is written as `3.0`.
fn whole_number(cell: &str) -> Option<u32> {
    dialect::number(cell).filter(|&n| f64::from(n as u32) == n).map(|n| n as u32)
}

/// Whether `cells` count up from 0 or 1, as the labels of a matrix do.
fn counts_up<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let numbers: Vec<_> = cells.map(|cell| cell.parse::<usize>().ok()).collect();
    numbers.len() > 2
        && [0, 1].iter().any(|&from| (from..).zip(&numbers).all(|(n, &own)| own == Some(n)))
}

impl Parser {
    fn new(dialect: &Dialect, layout: Option<Layout>, rows: &str) -> Result<Parser, String> {
        let header = dialect.header.as_deref().unwrap_or_default();
        // Headings of several words that only spaces separate can show no more than their order.
        let run_on = dialect.separator == b' ' && header.len() > dialect.width;
        let named = named_columns(header).filter(|columns| !run_on || !columns.is_sorted());
        let sample = rows.split(['\n', '\r']).filter(|line| !dialect::is_blank(line)).take(20);
        let sample: Vec<_> = sample.map(|line| dialect::cells(line, dialect.separator)).collect();
        let whole = |cell: &&str| whole_number(cell).is_some();
        let numbered =
            |row: &&Vec<&str>| row.len() > 1 && row[..row.len().min(4) - 1].iter().all(whole);
        let mostly_numbered = 2 * sample.iter().filter(numbered).count() >= sample.len();
        let numbers_services =
            counts_up(sample[0].iter().copied().skip_while(|cell| dialect::number(cell).is_none()));
        let layout = match layout {
            Some(layout) => layout,
            None if named.is_some() || mostly_numbered && dialect.width <= 5 => Layout::Records,
            None if numbers_services => Layout::Matrix,
            None if dialect.width > 1
                && sample[0].iter().filter(|cell| dialect::number(cell).is_none()).count()
                    <= dialect.width / 5 =>
            {
                Layout::Matrix
            }
            None if dialect.width == 4 => Layout::Records,
            None => {
                return Err(
                    "it is no trace of `user service slice seconds`, nor a matrix of users by services, and no heading speaks of latency; if a column holds that, name or number it as `--column`, or as `column` in a scenario"
                        .into(),
                );
            }
        };
        let columns = named.unwrap_or(USUAL_COLUMNS);
        let heading = if run_on { header.last() } else { header.get(columns[3]) };
        let unit = heading.and_then(|heading| dialect::unit_in(heading)).unwrap_or(1.0);

        let users =
            sample.iter().skip(numbers_services.into()).filter_map(|row| row.first().copied());
        let numbers_users = counts_up(users);
        let width = if layout == Layout::Records && named.is_none() { 4 } else { dialect.width };
        let (separator, line) = (dialect.separator, dialect.skipped.1);
        Ok(Parser {
            builder: Builder::default(),
            layout,
            separator,
            width,
            columns,
            unit,
            line,
            rows: 0,
            numbers_services,
            numbers_users,
        })
    }

    /// Takes whole lines.
    fn parse(&mut self, mut text: &[u8]) -> Result<(), String> {
        let usual = self.layout == Layout::Records
            && (self.width, self.columns, self.unit) == (4, USUAL_COLUMNS, 1.0);
        while !text.is_empty() {
            self.line += 1;
            let length = match plain_record(text, self.separator).filter(|_| usual) {
                Some((numbers, micros, length)) => {
                    self.builder.add(numbers, micros).map(|()| length)?
                }
                None => {
                    let length = memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len());
                    self.parse_line(&String::from_utf8_lossy(&text[..length])).map(|()| length)?
                }
            };
            text = match &text[length..] {
                [b'\r', b'\n', rest @ ..] | [_, rest @ ..] => rest,
                [] => &[],
            };
        }
        Ok(())
    }

    #[inline(never)]
    fn parse_line(&mut self, line: &str) -> Result<(), String> {
        if dialect::is_blank(line) {
            return Ok(());
        }
        let cells = dialect::cells(line, self.separator);
        if self.layout == Layout::Matrix {
            if std::mem::take(&mut self.numbers_services) {
                return Ok(());
            } else if cells.len() != self.width {
                return Err(format!(
                    "this row has {} values, and the others have {}",
                    cells.len(),
                    self.width
                ));
            }
            for (service, cell) in (0..).zip(&cells[self.numbers_users.into()..]) {
                self.builder.add([self.rows, service, 0], micros(cell, self.unit)?)?;
            }
            self.rows += 1;
            return Ok(());
        }
        if cells.len() > self.width || self.columns.iter().any(|&column| column >= cells.len()) {
            return Err(format!(
                "expected `user service slice seconds`, found `{}`",
                excerpt(line)
            ));
        }
        let whole = |index: usize| {
            let cell = cells[self.columns[index]];

            let kind = ["user", "service", "slice"][index];
            whole_number(cell).ok_or_else(|| {
                format!("expected the number of a {kind}, found `{}`", excerpt(cell))
            })
        };
        let numbers = [whole(0)?, whole(1)?, whole(2)?];
        Ok(self.builder.add(numbers, micros(cells[self.columns[3]], self.unit)?)?)
    }
}

/// A time in microseconds; zero for 0 and -1, which mark a record that is not a measurement.
fn micros(cell: &str, unit: f64) -> Result<u32, String> {
    match dialect::number(cell) {
        Some(0.0 | -1.0) => Ok(0),
        Some(time) if time < 0.0 => {
            Err(format!("the response time `{}` is negative", excerpt(cell)))
        }
        Some(time) if time * unit > 4_000.0 => Err(format!(
            "the response time `{}` is above the limit of 4,000 s; times are in seconds",
            excerpt(cell)
        )),
        Some(time) => Ok(((time * unit * 1e6).round() as u32).max(1)),
        None => Err(format!("expected a response time in seconds, found `{}`", excerpt(cell))),
    }
}

/// The numbers, the microseconds and the length of a line written the official way.
#[inline(always)]
fn plain_record(text: &[u8], separator: u8) -> Option<([u32; 3], u32, usize)> {
    let digits = |from: usize, most: usize| {
        let (mut value, mut end) = (0, from);
        while let digit @ 0..=9 = text.get(end)?.wrapping_sub(b'0') {
            (value, end) = (u32::wrapping_mul(value, 10).wrapping_add(digit.into()), end + 1);
        }
        (1..=most).contains(&(end - from)).then_some((value, end))
    };
    let (mut numbers, mut at) = ([0; 3], 0);
    for number in &mut numbers {
        let (value, end) = digits(at, 9).filter(|&(_, end)| text[end] == separator)?;
        (*number, at) = (value, end + 1);
    }
    let (seconds, mut end) = digits(at, 3)?;
    let mut micros = seconds * 1_000_000;
    if text[end] == b'.' {
        let (fraction, last) = digits(end + 1, 6)?;
        micros += fraction * [100_000, 10_000, 1_000, 100, 10, 1][last - end - 2];
        end = last;
    }
    end += usize::from(text[end] == b' ' || text[end] == b'\t');
    matches!(text.get(end), Some(b'\n' | b'\r')).then_some((numbers, micros, end))
}
