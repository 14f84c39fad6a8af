//! Reads `[source]`, `[charts]` and `[[claims]]`.

use super::field::{Field, Table};
use crate::model::{ChartSettings, Claim, Quantity, Reduce, Selection, Source, Test};

fn text(table: &Table, key: &str) -> Option<String> {
    table.get(key)?.text().map(Into::into)
}

/// The keys `scope`, `policy` and `at` of a table, with its metric under `metric`.
fn selection(table: &Table, metric: &str) -> Option<Selection> {
    let values = |field: Field| field.items(|value| Some(value.node.plain()));
    let filters =
        table.get("policy").map(|policy| ("policy", policy)).into_iter().chain(table.named("at"));
    let only =
        filters.map(|(key, field)| Some((key.into(), values(field)?))).collect::<Option<_>>()?;
    Some(Selection {
        metric: table.require(metric)?.text()?.into(),
        scope: text(table, "scope"),
        only,
    })
}

pub(super) fn chart((name, field): (&str, Field)) -> Option<ChartSettings> {
    let table = field.table();
    let [log_x, log_y] =
        ["log_x", "log_y"].map(|key| table.get(key).and_then(Field::flag).unwrap_or(false));
    let (x, y) = table.require("x").and_then(Field::text).zip(selection(&table, "y"))?;
    Some(ChartSettings {
        name: name.into(),
        title: text(&table, "title"),
        x: x.into(),
        x_label: text(&table, "x_label"),
        y,
        log_x,
        log_y,
        note: text(&table, "note"),
    })
}

fn quantity(field: Field) -> Option<Quantity> {
    let (table, mut over) = (field.table(), Reduce::Mean);
    let words = [
        ("mean", Reduce::Mean),
        ("sum", Reduce::Sum),
        ("lowest", Reduce::Lowest),
        ("highest", Reduce::Highest),
    ];
    table.set(&mut over, "over", |field| field.word(&words));
    Some(Quantity { selection: selection(&table, "metric")?, over })
}

pub(super) fn source(field: Field) -> Option<Source> {
    let table = field.table();
    let caveats =
        table.get("caveats").and_then(|list| list.items(|item| item.text().map(String::from)));
    Some(Source {
        citation: table.require("citation")?.text()?.into(),
        tolerance: table.get("tolerance").and_then(Field::share),
        caveats: caveats.unwrap_or_default(),
    })
}

/// A `value` that the claim gives may be missed by the share `tolerance`.
pub(super) fn claim(field: Field, tolerance: Option<f64>) -> Option<Claim> {
    const KINDS: [&str; 4] = ["near", "order", "ratio", "minimum"];
    let table = field.table();
    let (statement, given) =
        table.require("claim").and_then(Field::text).zip(table.one_of(&KINDS))?;
    let mut value = None;
    let mut ranged = || {
        let table = given.table();
        let [mut min, mut max] = ["min", "max"].map(|key| table.get(key).and_then(Field::number));
        match (table.get("value"), table.get("min").or(table.get("max")), tolerance) {
            (None, None, _) => drop(table.one_of(&["value", "min", "max"])),
            (None, Some(_), _) => {}
            (Some(given), Some(_), _) => {
                given.fail_here("a `value` takes the place of `min` and `max`")
            }
            (Some(given), None, None) => {
                given.fail_here("a `value` needs a `tolerance` under `[source]`")
            }
            (Some(given), None, Some(tolerance)) => {
                value = given.number();
                [min, max] =
                    [-1.0, 1.0].map(|side| value.map(|own| own + side * tolerance * own.abs()));
            }
        }
        Some((
            table.require("of").and_then(quantity)?,
            (min.unwrap_or(f64::NEG_INFINITY), max.unwrap_or(f64::INFINITY)),
            table,
        ))
    };
    let test = match given.key {
        "order" => match given.list(|group| group.items(quantity))? {
            groups if groups.len() > 1 && groups.iter().all(|group| !group.is_empty()) => {
                Test::Order(groups)
            }
            _ => return given.refuse("needs at least two quantities"),
        },
        "near" => ranged().map(|(of, range, _)| Test::Near { of, range })?,
        "ratio" => {
            let (of, range, table) = ranged()?;
            Test::Ratio { of, to: quantity(table.require("to")?)?, range }
        }
        _ => {
            let (of, range, table) = ranged()?;
            Test::Minimum { of: of.selection, along: table.require("along")?.text()?.into(), range }
        }
    };
    Some(Claim {
        figure: text(&table, "figure"),
        text: statement.into(),
        paper: text(&table, "paper").or(value.map(|value| value.to_string())).unwrap_or_default(),
        value,
        fitted: table.get("fitted").and_then(Field::flag).unwrap_or(false),
        test,
    })
}
