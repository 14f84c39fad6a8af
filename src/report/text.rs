//! Numbers, names and tables as text.

use crate::engine::Time;
use comfy_table::{CellAlignment, Table, presets};

/// `value` rounded to `digits` significant digits.
pub(super) fn significant(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse::<f64>().unwrap_or(value) + 0.0
}

/// A count with its thousands marked.
pub(super) fn grouped(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1_000), count % 1_000),
    }
}

/// Four significant digits, or all the whole ones.
pub(super) fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size if !(1e-4..1e12).contains(&size) => format!("{:e}", significant(value, 3)),
        size if size >= 1e3 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, grouped(size.round() as u64))
        }
        _ => significant(value, 4).to_string(),
    }
}

/// A share in percent, with three digits of whichever is smaller: the share or the rest.
pub(super) fn percent(share: f64) -> String {
    let rest = share.min(1.0 - share).abs() * 100.0;
    if rest > 0.0 && rest < 1e-6 {
        return if share < 0.5 { "<0.000001%" } else { ">99.999999%" }.into();
    }
    let decimals =
        if rest > 0.0 { (2.0 - rest.log10().floor()).clamp(0.0, 7.0) as usize } else { 0 };
    let digits = format!("{:.decimals$}", share * 100.0);
    format!(
        "{}%",
        if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits }
    )
}

pub(super) fn seconds(seconds: f64) -> String {
    Time::from_secs(seconds).to_string()
}

/// `count` things, such as `1 policy` or `3 policies`.
pub(super) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{} {}", grouped(count as u64), if count == 1 { one } else { many })
}

/// Users' text without the characters that a terminal would obey or XML would refuse.
pub fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && c != '\n' || matches!(c, '\u{fffe}' | '\u{ffff}'),
        "\u{fffd}",
    )
}

/// Users' text as a name that stays inside its folder on any system.
pub fn file_name(text: &str) -> String {
    let safe = |c: char| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' };
    let name: String = text
        .chars()
        .map(safe)
        .scan(0, |bytes, c| {
            *bytes += c.len_utf8();
            (*bytes <= 150).then_some(c)
        })
        .collect();
    Some(name.trim_matches('.')).filter(|name| !name.is_empty()).unwrap_or("_").replace("..", "_")
}

/// At most `most` rows, the last of which then counts the rest.
pub(super) fn cut(mut rows: Vec<Vec<String>>, most: usize) -> Vec<Vec<String>> {
    if rows.len() > most {
        let more = rows.split_off(most - 1).len();
        rows.push(vec![format!("({} more)", grouped(more as u64))]);
    }
    rows
}

/// A table with a title. The first `left` columns are text, and the others numbers.
pub(super) struct Grid {
    pub title: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub left: usize,
}

impl Grid {
    pub fn used_columns(&self) -> Vec<usize> {
        used_columns(self.header.len(), &self.rows)
    }
}

fn used_columns(count: usize, rows: &[Vec<String>]) -> Vec<usize> {
    (0..count)
        .filter(|&column| {
            rows.iter().any(|row| row.get(column).is_some_and(|cell| !cell.is_empty()))
        })
        .collect()
}

/// Aligned columns under a header. The first `left` are text, and the others numbers. A column with
/// nothing in it is left out.
pub(super) fn table(header: &[impl AsRef<str>], rows: &[Vec<String>], left: usize) -> String {
    let columns = used_columns(header.len(), rows);
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(columns.iter().map(|&column| header[column].as_ref()));
    table.add_rows(
        rows.iter()
            .map(|row| columns.iter().map(|&column| row.get(column).map_or("", String::as_str))),
    );
    for (column, &index) in table.column_iter_mut().zip(&columns) {
        column.set_padding((2, 0));
        column.set_cell_alignment(if index < left {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt() + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_near_one_is_not_rounded_to_one() {
        assert_eq!(
            [0.999_999_5, 0.948_39, 1.0, 0.000_19].map(percent),
            ["99.99995%", "94.84%", "100%", "0.019%"]
        );
    }

    #[test]
    fn file_names_cannot_climb() {
        assert_eq!(["../x", "..", "a/b", "é 1"].map(file_name), ["_x", "_", "a_b", "é_1"]);
    }
}
