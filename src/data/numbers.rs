//! Numbers as spreadsheets save them, with a decimal comma or with their thousands marked.

use super::dialect;

/// The rows that are looked at.
const SAMPLE: usize = 2_000;
const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];

/// The value of digits in groups of three, such as `1,234.5`. The decimal `mark` is a point by default.
pub(super) fn ungrouped(cell: &str, mark: Option<char>) -> Option<f64> {
    let (mark, other) = if mark == Some(',') { (',', '.') } else { ('.', ',') };
    let (whole, fraction) = cell.split_once(mark).unwrap_or((cell, "0"));
    let mut groups = whole.split(|c| c == other || SPACES.contains(&c));
    let (first, digits) =
        (groups.next()?, |text: &str| text.bytes().all(|byte| byte.is_ascii_digit()));
    let grouped = (1..=3).contains(&first.len())
        && first.len() < whole.len()
        && !first.starts_with('0')
        && digits(first);
    let valid = grouped
        && groups.clone().all(|group| group.len() == 3 && digits(group))
        && digits(fraction);
    valid.then(|| format!("{first}{}.{fraction}", groups.collect::<String>()).parse().ok())?
}

/// Whether `cell` is a number under both decimal marks, as `1,234` is.
fn is_ambiguous(cell: &str) -> bool {
    let one_mark = cell.matches([',', '.']).count() == 1 && !cell.contains(SPACES);
    one_mark && ungrouped(cell, Some(if cell.contains(',') { '.' } else { ',' })).is_some()
}

/// The decimal mark that `cell` shows beyond doubt.
fn mark(cell: &str) -> Option<char> {
    let last = cell.chars().rfind(|c| [',', '.'].contains(c)).filter(|_| !is_ambiguous(cell))?;
    (dialect::number(cell).is_some() || ungrouped(cell, Some(last)).is_some()).then_some(last)
}

/// How a column's numbers are written, as far as the first rows show.
#[derive(Clone, Copy, Default)]
pub(super) struct Style {
    /// The decimal mark.
    pub mark: Option<char>,
    /// Whether it has a whole number of two or three digits and none of more, as where thousands are marked.
    hundreds: bool,
}

impl Style {
    /// As programs write numbers.
    pub const POINT: Style = Style { mark: Some('.'), hundreds: false };

    /// Whether the mark in `cell` could be for decimals or for thousands.
    #[inline]
    pub fn is_in_doubt(self, cell: &str) -> bool {
        self.mark.is_none()
            && (cell.contains(',') || self.hundreds && cell.contains('.'))
            && is_ambiguous(cell)
    }
}

/// Each column's style. Its decimal mark is as its own numbers show it, or else as the others do.
pub(super) fn styles(rows: &str, separator: u8) -> Vec<Style> {
    let mut seen = Vec::new();
    for (_, line) in dialect::lines(rows).take(SAMPLE) {
        let cells = dialect::cells(line, separator);
        seen.resize(seen.len().max(cells.len()), (None, false, 0));
        for ((known, commas, digits), cell) in seen.iter_mut().zip(cells) {
            (*known, *commas) = (known.or_else(|| mark(cell)), *commas || cell.contains(','));
            if cell.bytes().all(|byte| byte.is_ascii_digit()) {
                *digits = cell.len().max(*digits);
            }
        }
    }
    let shared = seen.iter().find_map(|column| column.0);
    // Semicolons are what a spreadsheet separates by where the comma marks decimals. But among whole numbers
    // there would then be some with one or two decimals.
    let style = |(own, commas, digits): (Option<char>, bool, usize)| Style {
        mark: own.or(shared).or((commas && digits == 0 && separator == b';').then_some(',')),
        hundreds: (2..=3).contains(&digits),
    };
    seen.into_iter().map(style).collect()
}
