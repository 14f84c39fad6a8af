//! The papers' figures, which are scenarios built into the command.

use super::console::Failure;
use crate::scenario::{Overrides, Scenario, unknown};
use std::path::Path;

macro_rules! figures {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../scenarios/papers/", $name, ".toml")))),*]
    };
}

/// A figure's name begins with its paper's.
const FIGURES: &[(&str, &str)] = &figures![
    "bach-fig8",
    "bach-fig9",
    "bach-fig10",
    "bach-fig11",
    "bach-fig12",
    "son-fig10",
    "son-order",
    "son-branches",
    "cheng-fig5",
    "sledge-scheduling",
    "sledge-admission",
    "sledge-fig6"
];

pub(super) fn paper(figure: &str) -> &str {
    figure.split_once('-').map_or(figure, |(paper, _)| paper)
}

/// The figures of the paper with this `name`, or the one figure, or without a name all.
pub(super) fn load(
    name: Option<&str>,
    data: Option<&Path>,
    full: bool,
    set: &[String],
) -> Result<Vec<Scenario>, Failure> {
    let figures: Vec<_> = FIGURES
        .iter()
        .filter(|(own, _)| name.is_none_or(|name| name == *own || name == paper(own)))
        .collect();
    if let Some(name) = name.filter(|_| figures.is_empty()) {
        let known: indexmap::IndexSet<&str> =
            FIGURES.iter().flat_map(|&(name, _)| [paper(name), name]).collect();
        return Err(unknown("paper or figure", name, known).into());
    }
    let load = |&(name, text): &(&str, &str)| {
        let data = data.filter(|_| text.contains("[data.ws]")).map(|path| {
            format!("data.ws.path={}", toml::Value::from(path.to_string_lossy().as_ref()))
        });
        let overrides = Overrides {
            set: data.into_iter().chain(set.iter().cloned()).collect(),
            full,
            ..Overrides::default()
        };
        Ok(Scenario::parse(text, Path::new(&format!("{name}.toml")), &overrides)?)
    };
    figures.into_iter().map(load).collect()
}
