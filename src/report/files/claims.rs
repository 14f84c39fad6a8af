//! Claims with their verdicts, as text and as CSV.

use super::folder::{Error, Folder};
use super::tidy::Csv;
use crate::model::Claim;
use crate::report::text::{number, significant};
use crate::stats::Estimate;
use crate::study::{Finding, Judged};
use serde::Serialize;
use std::fmt;

/// One row of `claims.csv`.
#[derive(Clone, Debug, Serialize)]
pub struct ClaimRow {
    /// The scenario that makes it.
    pub figure: String,
    /// The statement.
    pub claim: String,
    /// What its source gives.
    pub paper: String,
    /// What the run gives, with 95% intervals.
    pub measured: String,
    /// What follows.
    pub verdict: Finding,
    /// Whether an input was chosen to make it hold.
    pub fitted: bool,
}

impl ClaimRow {
    pub(crate) fn new(figure: &str, claim: &Claim, judged: Judged) -> ClaimRow {
        let show = |(label, Estimate { value, interval }): &(String, Estimate), alone: bool| {
            let plain = |value: f64| number(significant(value, 4)).replace(',', "");
            let range = interval.filter(|range| alone && plain(range.low) != plain(range.high));
            let range = range
                .map(|range| format!(" ({} to {})", plain(range.low), plain(range.high)))
                .unwrap_or_default();
            format!("{label}{}{}{range}", if label.is_empty() { "" } else { ": " }, plain(*value))
        };
        let measured = match judged.measured {
            Ok(figures) => figures
                .iter()
                .map(|figure| show(figure, figures.len() == 1))
                .collect::<Vec<_>>()
                .join("; "),
            Err(reason) => format!("not measured: {reason}"),
        };
        ClaimRow {
            figure: claim.figure.as_deref().unwrap_or(figure).into(),
            claim: format!(
                "{}{}",
                claim.text,
                if claim.fitted { " [calibrated or fitted]" } else { "" }
            ),
            fitted: claim.fitted,
            paper: claim.paper.clone(),
            measured,
            verdict: judged.finding,
        }
    }

    /// Counts the verdicts of the claims that test the model, and apart from them those of the others.
    pub fn tally(rows: &[ClaimRow]) -> String {
        let counts = |fitted: bool| {
            let own = || rows.iter().filter(|row| row.fitted == fitted);
            let count = |verdict: &str| own().filter(|row| row.verdict.name() == verdict).count();
            let [holds, differs, undecided] = ["holds", "differs", "undecided"].map(count);
            (own().count(), format!("{holds} hold, {differs} differ and {undecided} are undecided"))
        };
        let (testing, fitted) = (counts(false), counts(true));
        let mut text = format!("Of {} claims that test the model, {}.", testing.0, testing.1);
        if fitted.0 > 0 {
            text += &format!(
                " Of {} more, to which inputs were calibrated or fitted, {}.",
                fitted.0, fitted.1
            );
        }
        text
    }

    /// Adds `claims.csv`.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn add_all(rows: &[ClaimRow], folder: &mut Folder) -> Result<(), Error> {
        folder.add("claims.csv", |out| {
            let mut csv = Csv::new(out, &[], &["figure", "claim", "paper", "measured", "verdict"])?;
            rows.iter().try_for_each(|row| {
                csv.row(
                    &[],
                    &[&row.figure, &row.claim, &row.paper, &row.measured, row.verdict.name()],
                )
            })?;
            csv.finish()
        })
    }
}

impl fmt::Display for ClaimRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paper =
            if self.paper.is_empty() { String::new() } else { format!("paper: {}; ", self.paper) };
        writeln!(
            f,
            "  {:9}  {}\n             {paper}measured: {}",
            self.verdict.name(),
            self.claim,
            self.measured
        )
    }
}
