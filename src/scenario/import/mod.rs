//! Foreign workflow formats to scenario text: WfFormat, Pegasus DAX and BPMN 2.0.

mod bpmn;
mod gateways;
mod tasks;

use crate::data::xml::{fault, tag, with_xml};
use crate::data::{Error, head};
use std::collections::HashSet;
use std::fmt::Write;
use std::path::Path;
use toml::Value;

/// A scenario that was made from a foreign file.
#[derive(Clone, Debug)]
pub struct Imported {
    /// Its TOML.
    pub text: String,
    /// What the file does not give, and stands in the scenario as `{ placeholder = ... }`.
    pub placeholders: Vec<String>,
}

/// Reads a WfFormat, DAX or BPMN file, plain, `.gz` or `.zip`.
///
/// # Errors
/// If it is none of those, has a value that cannot be, or an element that is not supported.
pub fn import(path: &Path) -> Result<Imported, Error> {
    let mut draft = Draft::default();
    let format = match head(path, &[])?.trim_start().chars().next() {
        Some('{') => tasks::wfformat(path, &mut draft).map(|()| "WfFormat")?,
        Some('<') => with_xml(path, |root| match tag(root) {
            "adag" => tasks::dax(path, root, &mut draft).map(|()| "Pegasus DAX"),
            "definitions" => bpmn::read(path, root, &mut draft).map(|()| "BPMN"),
            other => Err(fault(
                path,
                root,
                format_args!("its root is `{other}`, not DAX's `adag` or BPMN's `definitions`"),
            )),
        })?,
        _ => return Err(Error::new(path, "it is not WfFormat JSON, Pegasus DAX or BPMN 2.0")),
    };
    let title = Value::from(path.file_stem().unwrap_or_default().to_string_lossy().as_ref());
    let mut text = format!(
        "# Imported from {format}. A value written as {{ placeholder = X }} is made up: replace it with your own.\ntitle = {title}\n"
    );
    for (table, lines) in [("pools", &draft.pools), ("services", &draft.services)] {
        text.extend((!lines.is_empty()).then(|| format!("\n[{table}]\n{lines}")));
    }
    Ok(Imported { text: text + &draft.workflows, placeholders: draft.placeholders })
}

/// A scenario as it is being written.
#[derive(Default)]
struct Draft {
    pools: String,
    services: String,
    workflows: String,
    placeholders: Vec<String>,
    names: HashSet<String>,
}

/// `name` as a TOML string, which also serves as a key.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))
}

impl Draft {
    /// A name that nothing else has, on one line, and that cannot be taken for a parameter.
    fn name(&mut self, wanted: &str, id: &str) -> String {
        let plain = |text: &str| {
            let words: Vec<&str> = text
                .split(|c: char| c.is_whitespace() || c.is_control())
                .filter(|word| !word.is_empty())
                .collect();
            words.join(" ").trim_start_matches('$').to_owned()
        };
        let (wanted, id) = (plain(wanted), plain(id));
        let wanted = if wanted.is_empty() { id.clone() } else { wanted };
        let numbered = (self.names.len()..).map(|number| format!("{wanted} ({number})"));
        let mut all =
            [wanted.clone(), format!("{wanted} ({})", id.chars().take(12).collect::<String>())]
                .into_iter()
                .chain(numbered);
        let name = all
            .find(|name| !name.is_empty() && name != "placeholder" && !self.names.contains(name))
            .expect("the numbers do not run out");
        self.names.insert(name.clone());
        name
    }

    fn placeholder(&mut self, what: String, value: impl std::fmt::Display) -> String {
        self.placeholders.push(what);
        format!("{{ placeholder = {value} }}")
    }

    fn pool(&mut self, name: &str, servers: usize) {
        let servers = self.placeholder(format!("the servers of `{name}`"), servers);
        writeln!(self.pools, "{} = {{ servers = {servers} }}", quoted(name)).ok();
    }

    fn service(&mut self, name: &str, seconds: Option<f64>, pool: Option<&str>) {
        let time = seconds.map_or_else(
            || self.placeholder(format!("the time of `{name}`"), "\"1min\""),
            |seconds| Value::from(seconds).to_string(),
        );
        let pool = pool.map(|pool| format!(", pool = {}", quoted(pool))).unwrap_or_default();
        writeln!(self.services, "{} = {{ time = {time}{pool} }}", quoted(name)).ok();
    }
}
