//! How a table was saved: its separator, and what stands above its first row.

use super::dates::Dates;

/// The rows that are looked at.
const SAMPLE: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Dialect {
    /// A space stands for any run of blanks.
    pub separator: u8,
    /// The cells of the line above the first row, if there are as many as in a row.
    pub header: Option<Vec<String>>,
    /// The cells in a usual row.
    pub width: usize,
    /// The bytes and the lines above the first row.
    pub skipped: (usize, u64),
}

/// Each line of `text` with its offset. A line ends in LF, CR LF or CR.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (offset, text.get(offset..).filter(|rest| !rest.is_empty())?);
        let line = &rest[..memchr::memchr2(b'\n', b'\r', rest.as_bytes()).unwrap_or(rest.len())];
        offset += line.len() + 1 + usize::from(rest[line.len()..].starts_with("\r\n"));
        Some((start, line))
    })
}

/// The same, but a line break within quotes ends no row. A quote that is not soon closed is text.
fn rows(text: &str) -> impl Iterator<Item = (usize, (usize, &str))> {
    let (mut all, odd) = (lines(text).enumerate(), |line: &str| line.matches('"').count() % 2 == 1);
    std::iter::from_fn(move || {
        let (number, (start, line)) = all.next()?;
        let closing = odd(line)
            .then(|| lines(&text[start..]).skip(1).take(30).position(|(_, line)| odd(line)))
            .flatten();
        let end = closing
            .and_then(|more| all.nth(more))
            .map_or(start + line.len(), |(_, (at, last))| at + last.len());
        Some((number, (start, &text[start..end])))
    })
}

/// A `#` that runs into a word is not a comment: it may be a spreadsheet's `#N/A`.
pub(super) fn is_comment(line: &str) -> bool {
    let rest = line.trim_start().strip_prefix('#');
    line.starts_with("```") || rest.is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}

/// Whether a line is a comment, a rule under the headings, or holds nothing but separators.
pub(super) fn is_blank(line: &str) -> bool {
    let only = |marks: &str| line.chars().all(|c| c.is_whitespace() || marks.contains(c));
    is_comment(line) || only(",;|\"") || line.contains("---") && only("-+|:,;")
}

/// The cells of one line, without quotes, padding, or empty cells at its end.
pub(super) fn cells(line: &str, separator: u8) -> Vec<&str> {
    let mut quoted = false;
    let parts = line.split(|c: char| {
        quoted ^= c == '"';
        !quoted && (c == char::from(separator) || separator == b' ' && c.is_whitespace())
    });
    let parts = parts.filter(|part| separator != b' ' || !part.is_empty());
    let mut cells: Vec<_> = parts.map(|part| part.trim().trim_matches('"').trim()).collect();
    cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
    cells
}

/// A finite number, with a decimal point or a decimal comma.
pub(super) fn number(cell: &str) -> Option<f64> {
    let value = cell.parse().or_else(|_| cell.replacen(',', ".", 1).parse::<f64>());
    value.ok().filter(|value| value.is_finite())
}

/// Whether a cell is a number, a date or a time of day, and so cannot be a heading.
fn is_value(cell: &str) -> bool {
    let letters = cell.chars().filter(|c| c.is_alphabetic()).count();
    let digits = cell.bytes().filter(u8::is_ascii_digit).count();
    let dated =
        || digits >= 4 && letters <= 12 && (cell.contains(':') || digits >= 5) && Dates::any(cell);
    number(cell).is_some()
        || cell.ends_with('s')
            && cell.starts_with(|c: char| c.is_ascii_digit())
            && super::parse_duration(cell).is_ok()
        || super::numbers::ungrouped(cell, None).is_some()
        || super::numbers::ungrouped(cell, Some(',')).is_some()
        || dated()
}

/// Whether a cell says that a call got no reply.
pub(super) fn is_lost(cell: &str) -> bool {
    ["timeout", "timedout", "error", "failed", "inf", "infinity"]
        .contains(&words(cell).concat().as_str())
}

/// Whether a cell stands in for a value.
fn is_no_value(cell: &str) -> bool {
    is_lost(cell) || ["nan", "na", "null", "div0"].contains(&words(cell).concat().as_str())
}

/// Whether a row gives the units of the headings above it.
pub(super) fn is_units(cells: &[&str]) -> bool {
    let is_unit = |cell: &&str| words(cell).len() == 1 && unit_in(cell).is_some();
    let is_short =
        |cell: &&str| cell.chars().count() <= 5 && !cell.contains(|c: char| c.is_ascii_digit());
    cells.iter().all(|cell| is_unit(cell) || is_short(cell))
        && (cells.iter().any(is_unit) || cells.iter().all(|cell| words(cell).is_empty()))
}

/// `names`, each with its unit unless it has one already.
pub(super) fn with_units<T: AsRef<str>>(names: &[T], units: &[&str]) -> Vec<String> {
    let name = |(column, name): (usize, &T)| match units
        .get(column)
        .filter(|unit| unit_in(unit).is_some() && unit_in(name.as_ref()).is_none())
    {
        Some(unit) => format!("{} {unit}", name.as_ref()),
        None => name.as_ref().into(),
    };
    names.iter().enumerate().map(name).collect()
}

/// Yes or no, as programs and spreadsheets write them.
pub(super) fn flag(cell: &str) -> Option<bool> {
    let is = |words: &[&str]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
    let (yes, no) = (
        ["true", "yes", "y", "1", "ok", "wahr", "vrai"],
        ["false", "no", "n", "0", "ko", "falsch", "faux"],
    );
    is(&yes).then_some(true).or_else(|| is(&no).then_some(false))
}

impl Dialect {
    /// The dialect of a table whose header has one of these headings: of the lines that do, the first
    /// with the most cells.
    pub fn by_heading(text: &str, headings: &[&str]) -> Option<Dialect> {
        let wanted: Vec<String> = headings.iter().map(|heading| words(heading).concat()).collect();
        let splits = lines(text).enumerate().take(SAMPLE).flat_map(|(number, (start, line))| {
            b"\t;|,"
                .map(|separator| (number, start + line.len(), separator, cells(line, separator)))
        });
        let (number, end, separator, header) = splits
            .filter(|(.., cells)| cells.iter().any(|cell| wanted.contains(&words(cell).concat())))
            .min_by_key(|(number, .., cells)| (cells.len() < 2, *number, !cells.len()))?;
        let below = lines(&text[end..])
            .nth(1)
            .map(|(at, line)| (end + at + line.len(), cells(line, separator)));
        let (end, units) = below
            .filter(|(_, units)| units.len() > 1 && is_units(units) && units[0].is_empty())
            .unwrap_or((end, Vec::new()));
        Some(Dialect {
            separator,
            width: header.len(),
            header: Some(with_units(&header, &units)),
            skipped: (end, number as u64),
        })
    }

    /// Reads the dialect from the start of a file. `None` if no row there holds a value.
    pub fn sniff(text: &str) -> Option<Dialect> {
        let numbered = rows(text).filter(|(_, (_, line))| !is_blank(line));
        let sample: Vec<(usize, (usize, &str))> = numbered.take(SAMPLE).collect();
        let texts = || sample.iter().map(|(_, (_, line))| *line);
        let values = |cells: &[&str]| cells.iter().filter(|cell| is_value(cell)).count();
        // The separator that yields the most values; of equals, the first. Rarer ones come first,
        // because a comma may be a decimal comma and a space may be part of a date.
        let score = |separator: u8| {
            texts()
                .map(|line| {
                    let cells = cells(line, separator);
                    let count = values(&cells);
                    let timed = separator == b' ' && cells.iter().any(|cell| cell.contains(':'));
                    (
                        if timed { 0 } else { count },
                        usize::from(cells.len() > 1 && separator != b' '),
                    )
                })
                .fold((0, 0), |sum, (values, splits)| (sum.0 + values, sum.1 + splits))
        };
        let mut separator = b" ,|;\t".iter().copied().max_by_key(|&separator| score(separator))?;
        // Under a heading without a comma, `0,25` is one number. So is `1 250`, also beside `980`.
        let (one_value, split) = (|line: &&str| is_value(line.trim()), char::from(separator));
        let (heading, below) = (
            texts().take_while(|line| !one_value(line)).last(),
            texts().skip_while(|line| !one_value(line)),
        );
        let whole = |line: &str| !line.trim().contains(split);
        if [',', ' '].contains(&split)
            && texts().any(|line| one_value(&line))
            && below.clone().filter(|line| !whole(line)).all(|line| one_value(&line))
            && (heading.is_some_and(whole) || split == ' ' && below.clone().any(whole))
        {
            separator = b'\t';
        }

        let rows: Vec<Vec<&str>> = texts().map(|line| cells(line, separator)).collect();
        let mut widths: Vec<usize> =
            rows.iter().filter(|row| values(row) > 0).map(Vec::len).collect();
        widths.sort_unstable();
        let width = *widths.get(widths.len() / 2)?;
        let is_row = |row: &Vec<&str>| match values(row) {
            0 => false,
            count => {
                count == row.len() || row.len() >= width && (separator != b' ' || 2 * count > width)
            }
        };
        let valued = rows.iter().position(is_row)?;
        // The first calls may have timed out, and so have no value to show that they are rows.
        let lacks_values = |row: &&Vec<&str>| {
            row.len() == rows[valued].len()
                && rows[valued]
                    .iter()
                    .zip(*row)
                    .all(|(below, cell)| !is_value(below) || is_no_value(cell))
        };
        let first = valued - rows[..valued].iter().rev().take_while(lacks_values).count();
        let above = first.checked_sub(1).map(|index| &rows[index]).filter(|row| row.len() >= width);
        let (lines, (bytes, _)) = sample[first];
        let header = match rows[..first] {
            [.., ref names, ref units]
                if names.len() >= width
                    && is_units(units)
                    && (width > 1 || unit_in(names[0]).is_none()) =>
            {
                Some(with_units(names, units))
            }
            // R writes no heading above its row names.
            [ref names]
                if names.len() + 1 == width
                    && texts().take(2).all(|line| line.starts_with('"')) =>
            {
                Some([""].iter().chain(names).map(|&cell| cell.into()).collect())
            }
            _ => above.map(|row| row.iter().map(|&cell| cell.into()).collect()),
        };
        Some(Dialect { separator, header, width, skipped: (bytes, lines as u64) })
    }
}

/// The words of a heading, in lower case: `Response Time (ms)` and `responseTime_ms` give the same.
pub(super) fn words(heading: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, c) in std::iter::once(' ').chain(heading.chars()).zip(heading.chars()) {
        if before.is_lowercase() && c.is_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
    }
    spaced
        .split(|c: char| !c.is_alphanumeric() && c != char::REPLACEMENT_CHARACTER)
        .filter(|word| !word.is_empty())
        .map(Into::into)
        .collect()
}

/// The seconds in the unit that a heading names. `min` and `h` could be anything, unless in brackets.
pub(super) fn unit_in(heading: &str) -> Option<f64> {
    let words = words(heading);
    let plain = words.iter().rev().find_map(|word| match word.as_str() {
        "s" | "sec" | "secs" | "second" | "seconds" => Some(1.0),
        "ms" | "msec" | "millis" | "milliseconds" => Some(1e-3),
        // The last is what another program leaves of a µs that it could not decode.
        "us" | "µs" | "μs" | "usec" | "micros" | "microseconds" | "\u{fffd}s" => Some(1e-6),
        "ns" | "nanos" | "nanoseconds" => Some(1e-9),
        "mins" | "minutes" => Some(60.0),
        "hrs" | "hours" => Some(3600.0),
        "days" => Some(86_400.0),
        _ => None,
    });
    plain.or_else(|| long_unit(words.last().filter(|_| heading.ends_with([')', ']']))?))
}

/// The seconds in a unit above a second, by its symbol.
pub(super) fn long_unit(word: &str) -> Option<f64> {
    match word {
        "min" => Some(60.0),
        "h" | "hr" => Some(3600.0),
        _ => None,
    }
}
