//! A ranking of services, as a table.

use crate::data::{Degree, Match};
use crate::report::text::{counted, number, percent, seconds, table};

/// The table of `ranking`, which is drawn from a registry of this many `services`.
pub fn match_table(ranking: &[Match], services: usize) -> String {
    let row = |one: &Match| {
        let degree = Degree::NAMED
            .iter()
            .filter(|(_, degree)| Some(*degree) == one.degree)
            .map(|(name, _)| *name);
        let names = [
            one.profile.service.clone(),
            degree.collect(),
            if one.kept { "" } else { "not kept" }.into(),
        ];
        let scores =
            [one.score, one.text, one.semantic, one.overlap].map(|score| format!("{score:.3}"));
        let qos = [
            one.profile.time.map(seconds),
            one.profile.cost.map(number),
            one.profile.reliability.map(percent),
        ];
        [&names[..], &scores, &qos.map(Option::unwrap_or_default)].concat()
    };
    let header = [
        "service",
        "degree",
        "",
        "score",
        "text",
        "semantic",
        "overlap",
        "time",
        "cost",
        "reliability",
    ];
    let (kept, all) =
        (ranking.iter().filter(|one| one.kept).count(), counted(services, "service", "services"));
    match ranking {
        [] => format!("None of {all} is kept; --all ranks them anyway.\n"),
        _ => format!(
            "{kept} of {all} kept\n{}",
            table(&header, &ranking.iter().map(row).collect::<Vec<_>>(), 3)
        ),
    }
}
