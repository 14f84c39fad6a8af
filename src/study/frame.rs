//! Results as one tidy table, and selections from it.

use super::{PointResult, PolicyResult, Row};
use crate::data::parse_duration;
use crate::model::Selection;
use crate::scenario::unknown;
use indexmap::IndexSet;
use std::sync::Arc;

/// One figure of one policy at one point.
#[derive(Clone, Debug)]
pub struct Record {
    /// The value of each swept key, and then the policy.
    pub keys: Arc<[String]>,
    /// The figure.
    pub row: Row,
}

impl Record {
    /// Its value in one of [`Frame::columns`].
    pub fn cell(&self, column: usize) -> &str {
        self.keys.get(column).unwrap_or(&self.row.scope.0)
    }
}

/// The rows of `summary.csv` or `timing.csv`.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// The swept keys.
    pub axes: Vec<String>,
    /// The figures.
    pub records: Vec<Record>,
}

/// Whether two cells are the same text, the same number or the same duration.
fn same(a: &str, b: &str) -> bool {
    let number =
        |text: &str| text.parse().ok().or(parse_duration(text).ok().map(|time| time.secs()));
    a == b || number(a).is_some_and(|a: f64| Some(a) == number(b))
}

impl Frame {
    /// The `rows` of every policy at every point.
    pub fn new(
        axes: &[String],
        points: &[PointResult],
        rows: fn(&PolicyResult) -> &[Row],
    ) -> Frame {
        let mut records = Vec::new();
        for (point, policy) in
            points.iter().flat_map(|point| point.policies.iter().map(move |policy| (point, policy)))
        {
            let keys: Arc<[String]> = point.values.iter().chain([&policy.name]).cloned().collect();
            records.extend(
                rows(policy).iter().map(|row| Record { keys: keys.clone(), row: row.clone() }),
            );
        }
        Frame { axes: axes.to_vec(), records }
    }

    /// The same table with the rows of `other` too.
    pub fn joined(mut self, other: Frame) -> Frame {
        self.records.extend(other.records);
        self
    }

    /// The columns that tell rows of one metric apart: the swept keys, `policy` and `scope`.
    pub fn columns(&self) -> Vec<&str> {
        self.axes.iter().map(String::as_str).chain(["policy", "scope"]).collect()
    }

    /// The place of `name` among the columns.
    ///
    /// # Errors
    /// A message that suggests the nearest.
    pub fn column(&self, name: &str) -> Result<usize, String> {
        let columns = self.columns();
        columns
            .iter()
            .position(|&column| column == name)
            .ok_or_else(|| unknown("column", name, columns))
    }

    /// The selected rows; at least one.
    ///
    /// # Errors
    /// A message that names what matches nothing.
    pub fn select(
        &self,
        Selection { metric, scope, only }: &Selection,
    ) -> Result<Vec<&Record>, String> {
        let mut records: Vec<&Record> =
            self.records.iter().filter(|record| record.row.metric == *metric).collect();
        let Some(first) = records.first() else {
            let metrics: IndexSet<&str> =
                self.records.iter().map(|record| &*record.row.metric).collect();
            return Err(unknown("metric", metric, metrics));
        };
        let scope = scope.as_deref().unwrap_or(first.row.scope.parts().0);
        let scopes: IndexSet<&str> = records.iter().map(|record| &*record.row.scope.0).collect();
        records.retain(|record| record.row.scope.0 == scope || record.row.scope.parts().0 == scope);
        if records.is_empty() {
            return Err(unknown(&format!("scope of `{metric}`:"), scope, scopes));
        }
        for (name, values) in only {
            let column = self.column(name)?;
            let known: IndexSet<&str> =
                self.records.iter().map(|record| record.cell(column)).collect();
            let find = |value: &String| {
                known.iter().copied().find(|known| same(known, value)).ok_or_else(|| {
                    unknown(&format!("value of `{name}`:"), value, known.iter().copied())
                })
            };
            let wanted = values.iter().map(find).collect::<Result<Vec<_>, _>>()?;
            records.retain(|record| wanted.contains(&record.cell(column)));
        }
        if records.is_empty() {
            Err(format!("none of the selected rows has `{metric}`"))
        } else {
            Ok(records)
        }
    }
}
