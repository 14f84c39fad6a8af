//! A paper's values, for the charts that show ours.

use crate::model::{ChartSettings, Claim, Test};
use crate::report::drawing::{Guide, Series};
use crate::study::{Frame, Record};

/// For each of the `drawn` records, the value that a claim gives for it alone.
pub(crate) fn values(frame: &Frame, drawn: &[&Record], claims: &[Claim]) -> Vec<Option<f64>> {
    let mut values = vec![None; drawn.len()];
    for claim in claims {
        let (Test::Near { of, .. }, Some(value)) = (&claim.test, claim.value) else { continue };
        let meant = frame.select(&of.selection).unwrap_or_default();
        let is_meant =
            |place: &usize| meant.iter().any(|record| std::ptr::eq(*record, drawn[*place]));
        if let [only] = (0..drawn.len()).filter(is_meant).collect::<Vec<_>>()[..] {
            values[only] = Some(value);
        }
    }
    values
}

/// An empty series in the colour of `ours`, but dashed or paler.
pub(crate) fn series_beside(ours: &Series) -> Series {
    let name = if ours.name == "ours" { "paper".into() } else { format!("{}: paper", ours.name) };
    Series { name, marks: Vec::new(), pattern: ours.pattern + 2, ..*ours }
}

/// Where claims put the lowest point of the chart.
pub(crate) fn guides(chart: &ChartSettings, claims: &[Claim]) -> Vec<Guide> {
    let guide = |claim: &Claim| match &claim.test {
        Test::Minimum { of, along, .. } if *along == chart.x && of.metric == chart.y.metric => {
            Some(Guide { on_x: true, value: claim.value?, label: "the paper's lowest".into() })
        }
        _ => None,
    };
    claims.iter().filter_map(guide).collect()
}
