//! Parameters, `--set`, and the grid of a sweep.

use super::Overrides;
use super::node::{Entries, Node, Value};
use super::problem::{Place, Problem, Sources, unknown};
use crate::data::{parse_duration, parse_share};
use crate::model::limits::SWEEP_POINTS;

/// The columns of `summary.csv`, which a swept key cannot share a name with.
const COLUMNS: [&str; 6] = ["policy", "scope", "metric", "value", "low", "high"];
/// The tables whose keys are the user's names. An override cannot add one, since it would be a typo.
const NAMED: [&str; 7] =
    ["parameters", "data", "pools", "services", "activities", "workflows", "policies"];

struct Axis {
    key: String,
    place: Place,
    values: Vec<Node>,
}

/// The grid over which a scenario is run.
pub(super) struct Sweep(Vec<Axis>);

/// Applies the overrides to `root`, and returns its sweep.
pub(super) fn apply(
    root: &mut Node,
    overrides: &Overrides,
    sources: &mut Sources,
) -> Result<Sweep, Vec<Problem>> {
    let mut apply = || {
        let mut argument = |flag: &str, text: &str| {
            let place = Place { source: sources.add(flag, text), span: 0..0 };
            let (key, value) =
                text.split_once('=').ok_or_else(|| place.problem("expected KEY=VALUE"))?;
            Ok((key.trim().to_owned(), value.to_owned(), place))
        };
        if let Some(full) = root.get("full").cloned() {
            let entries =
                full.entries().ok_or_else(|| full.place.problem("`full` must be a table"))?;
            for (key, (place, value)) in entries.iter().filter(|_| overrides.full) {
                set(root, key, place, value.clone())?;
            }
        }
        let mut pinned = Vec::new();
        for text in &overrides.set {
            let (key, value, place) = argument("--set", text)?;
            set(root, &key, &place, Node::parse_value(&value, place.source)?)?;
            pinned.push((full_path(root, &key), key, place));
        }
        let mut axes = Vec::new();
        for text in &overrides.vary {
            let (key, values, place) = argument("--vary", text)?;
            axes.push(Axis { key, values: listed(&values, &place)?, place });
        }
        if axes.is_empty()
            && let Some(sweep) = root.get("sweep")
        {
            read_axes(sweep, "", &mut axes)?;
            axes.retain(|axis| {
                !pinned.iter().any(|(path, ..)| *path == full_path(root, &axis.key))
            });
        }
        check(root, &axes, pinned.iter().map(|(_, key, place)| (key, place)))?;
        record(root, &axes);
        Ok(Sweep(axes))
    };
    apply().map_err(|problem| vec![problem])
}

fn check<'a>(
    root: &Node,
    axes: &'a [Axis],
    set: impl Iterator<Item = (&'a String, &'a Place)>,
) -> Result<(), Problem> {
    for (key, place) in axes.iter().map(|axis| (&axis.key, &axis.place)).chain(set) {
        if let [table, name] = &full_path(root, key)[..]
            && table == "parameters"
            && !mentions(root, &format!("${name}"))
        {
            return Err(place.problem(format_args!(
                "parameter `{name}` changes nothing: no value is \"${name}\""
            )));
        }
    }
    let mut points = 1usize;
    for (index, Axis { key, place, values }) in axes.iter().enumerate() {
        points = points.saturating_mul(values.len());
        let mut labels = std::collections::HashSet::new();
        let fault = if values.is_empty() {
            format!("`{key}` is swept over no values")
        } else if points > SWEEP_POINTS {
            format!("the sweep has more than {SWEEP_POINTS} points")
        } else if COLUMNS.contains(&key.as_str()) {
            format!(
                "`{key}` is a column of the results; sweep it as `parameters.{key}` or rename it"
            )
        } else if axes[..index]
            .iter()
            .any(|other| full_path(root, &other.key) == full_path(root, key))
        {
            format!("`{key}` is swept twice")
        } else if let Some(twice) = values.iter().find(|value| !labels.insert(label(value))) {
            format!("`{key}` takes the value {twice} twice")
        } else {
            continue;
        };
        return Err(place.problem(fault));
    }
    Ok(())
}

/// Makes `[sweep]` say what is swept, for the manifest.
fn record(root: &mut Node, axes: &[Axis]) {
    let Value::Table(entries) = &mut root.value else { return };
    let entry = |value, place: &Place| (place.clone(), Node { value, place: place.clone() });
    let sweep = axes
        .iter()
        .map(|axis| (axis.key.clone(), entry(Value::List(axis.values.clone()), &axis.place)));
    entries.shift_remove("sweep");
    if let Some(first) = axes.first() {
        entries.insert("sweep".into(), entry(Value::Table(sweep.collect()), &first.place));
    }
}

fn mentions(node: &Node, text: &str) -> bool {
    match &node.value {
        Value::List(items) => items.iter().any(|item| mentions(item, text)),
        Value::Table(entries) => entries.values().any(|(_, node)| mentions(node, text)),
        _ => node.as_text() == Some(text),
    }
}

/// TOML reads an unquoted dotted key as nested tables, so those are flattened again.
fn read_axes(table: &Node, prefix: &str, axes: &mut Vec<Axis>) -> Result<(), Problem> {
    let entries =
        table.entries().ok_or_else(|| table.place.problem("`sweep` must be a table of lists"))?;
    for (key, (place, node)) in entries {
        let key = format!("{prefix}{key}");
        let values = match &node.value {
            Value::Table(_) => {
                read_axes(node, &format!("{key}."), axes)?;
                continue;
            }
            Value::List(values) => values.clone(),
            Value::Text(text) if text.contains(':') => range(text, &node.place)?,
            _ => {
                return Err(node.place.problem(format_args!(
                    "`{key}` must be a list, or a range such as \"2:10:2\""
                )));
            }
        };
        axes.push(Axis { key, place: place.clone(), values });
    }
    Ok(())
}

/// Values and ranges, separated by the commas that are outside brackets and quotes.
fn listed(text: &str, place: &Place) -> Result<Vec<Node>, Problem> {
    let (mut depth, mut quoted, mut values) = (0, false, Vec::new());
    let separates = |c: char| {
        quoted ^= c == '"';
        depth += i32::from(!quoted) * (i32::from("[{".contains(c)) - i32::from("]}".contains(c)));
        c == ',' && depth == 0 && !quoted
    };
    for item in text.split(separates).map(str::trim).filter(|item| !item.is_empty()) {
        match item.contains(':')
            && item.starts_with(|c: char| c.is_ascii_digit() || "-.".contains(c))
        {
            true => values.extend(range(item, place)?),
            false => values.push(Node::parse_value(item, place.source)?),
        }
    }
    Ok(values)
}

/// `FROM:TO:STEP`, with its end. Values are rounded to 12 digits, so that 0.1 + 0.2 is 0.3.
fn range(text: &str, place: &Place) -> Result<Vec<Node>, Problem> {
    let number =
        |part: &str| part.trim().parse().ok().or(parse_duration(part).ok().map(|time| time.secs()));
    let numbers: Option<Vec<f64>> =
        text.split(':').map(|part| number(part).filter(|n| n.is_finite())).collect();
    let (from, to, step) = match numbers.as_deref() {
        Some(&[from, to]) => (from, to, 1.0),
        Some(&[from, to, step]) => (from, to, step),
        _ => {
            return Err(place
                .problem(format_args!("`{text}` is not a range such as 2:10:2 (from, to, step)")));
        }
    };
    let steps = (to - from) / step;
    if steps < 0.0 || step == 0.0 {
        return Err(place.problem(format_args!("steps of {step} never lead from {from} to {to}")));
    }
    if steps >= SWEEP_POINTS as f64 {
        return Err(place.problem(format_args!("the sweep has more than {SWEEP_POINTS} points")));
    }
    let decimals = (12.0 - from.abs().max(to.abs()).log10()).clamp(0.0, 30.0) as usize;
    let node = |index: u32| {
        let value =
            format!("{:.decimals$}", from + step * f64::from(index)).parse().unwrap_or(f64::NAN);
        Node { value: Value::Float(value + 0.0), place: place.clone() }
    };
    Ok((0..=(steps + 1e-9) as u32).map(node).collect())
}

/// The keys that lead to `key`. A name with a dot in it is matched whole where the file has it.
fn full_path(root: &Node, key: &str) -> Vec<String> {
    if root.get("parameters").is_some_and(|parameters| parameters.get(key).is_some()) {
        return vec!["parameters".into(), key.into()];
    }
    let (mut path, mut node, mut rest) = (Vec::new(), Some(root), key);
    while !rest.is_empty() {
        let mut ends = rest.match_indices('.').map(|(end, _)| end).chain([rest.len()]);
        let known = ends.clone().find(|&end| {
            node.is_some_and(|node| node.get(rest[..end].trim_matches('"')).is_some())
        });
        let end = known.or(ends.next()).unwrap_or(rest.len());
        path.push(rest[..end].trim_matches('"').to_owned());
        node = node.and_then(|node| node.get(&path[path.len() - 1]));
        rest = rest.get(end + 1..).unwrap_or("");
    }
    path
}

fn set(root: &mut Node, key: &str, place: &Place, value: Node) -> Result<(), Problem> {
    let path = full_path(root, key);
    let names = |table: &str| {
        root.get(table)
            .and_then(Node::entries)
            .into_iter()
            .flat_map(|e| e.keys().map(String::as_str))
    };
    match &path[..] {
        [] => return Err(place.problem("expected KEY=VALUE")),
        [top, ..] if !top_keys().any(|key| key == top) => {
            return Err(place.problem(unknown(
                "parameter or key",
                top,
                names("parameters").chain(top_keys()),
            )));
        }
        [table, name, ..]
            if NAMED.contains(&table.as_str()) && !names(table).any(|known| known == name)
            // A file without policies has the policy `default`.
            && (table.as_str(), name.as_str(), names(table).count()) != ("policies", "default", 0) =>
        {
            return Err(place.problem(unknown(
                &format!("name under `{table}`:"),
                name,
                names(table),
            )));
        }
        _ => {}
    }
    let empty = || Node { value: Value::Table(Entries::new()), place: place.clone() };
    let mut node = root;
    for part in path {
        node.fill_placeholder();
        if !matches!(node.value, Value::Table(_) | Value::List(_)) {
            *node = empty();
        }
        node = match &mut node.value {
            Value::List(items) => {
                let (count, item) =
                    (items.len(), part.parse().ok().and_then(|index: usize| items.get_mut(index)));
                item.ok_or_else(|| {
                    place.problem(format_args!(
                        "`{part}` is not an index into a list of {count}, counted from 0"
                    ))
                })?
            }
            Value::Table(entries) => {
                &mut entries.entry(part).or_insert_with(|| (place.clone(), empty())).1
            }
            _ => unreachable!("a plain value was just replaced"),
        };
    }
    *node = value;
    Ok(())
}

/// Replaces each `"$name"`. A parameter may stand for one that is defined above it.
fn substitute(node: &mut Node, parameters: &Entries, problems: &mut Vec<Problem>) {
    match &mut node.value {
        Value::List(items) => {
            items.iter_mut().for_each(|item| substitute(item, parameters, problems))
        }
        Value::Table(entries) => {
            entries.values_mut().for_each(|(_, node)| substitute(node, parameters, problems))
        }
        Value::Text(text) if text.starts_with('$') => match parameters.get(&text[1..]) {
            Some((_, value)) => *node = value.clone(),
            None => problems.push(node.place.problem(unknown(
                "parameter",
                &text[1..],
                parameters.keys().map(String::as_str),
            ))),
        },
        _ => {}
    }
}

/// How a swept value appears in results: times in seconds, shares as numbers, text without quotes.
fn label(value: &Node) -> String {
    let Some(text) = value.as_text() else { return value.to_string() };
    let number = parse_duration(text).map(|time| time.secs()).or_else(|_| parse_share(text));
    number.map_or(text.into(), |number| number.to_string())
}

impl Sweep {
    pub fn keys(&self) -> Vec<String> {
        self.0.iter().map(|axis| axis.key.clone()).collect()
    }

    /// Each point, as an index into every axis. The last axis changes fastest.
    pub fn choices(&self) -> Vec<Vec<usize>> {
        self.0.iter().fold(vec![Vec::new()], |points, axis| {
            let extend = |point: Vec<usize>| {
                (0..axis.values.len()).map(move |index| [&point[..], &[index]].concat())
            };
            points.into_iter().flat_map(extend).collect()
        })
    }

    pub fn labels(&self, choice: &[usize]) -> Vec<String> {
        self.0.iter().zip(choice).map(|(axis, &index)| label(&axis.values[index])).collect()
    }

    /// The document at one point, with its parameters filled in.
    pub fn tree(&self, root: &Node, choice: &[usize]) -> Result<Node, Vec<Problem>> {
        let entries = root.entries().into_iter().flatten().filter(|(key, _)| *key != "sweep");
        let entries = entries.map(|(key, entry)| (key.clone(), entry.clone())).collect();
        let mut tree = Node { value: Value::Table(entries), place: root.place.clone() };
        for (axis, &index) in self.0.iter().zip(choice) {
            set(&mut tree, &axis.key, &axis.place, axis.values[index].clone())
                .map_err(|problem| vec![problem])?;
        }
        let (mut parameters, mut problems) = (Entries::new(), Vec::new());
        if let Some(table) = tree.get("parameters") {
            let entries = table
                .entries()
                .ok_or_else(|| vec![table.place.problem("`parameters` must be a table")])?;
            for (name, (place, mut value)) in entries.clone() {
                // Only a bare reference is followed, so that parameters cannot multiply each other's size.
                if value.as_text().is_some() {
                    substitute(&mut value, &parameters, &mut problems);
                }
                parameters.insert(name, (place, value));
            }
        }
        if let Value::Table(entries) = &mut tree.value {
            let plain = |key: &str| ["parameters", "title"].contains(&key);
            for (_, (_, node)) in entries.iter_mut().filter(|(key, _)| !plain(key)) {
                substitute(node, &parameters, &mut problems);
            }
        }
        if problems.is_empty() { Ok(tree) } else { Err(problems) }
    }
}

fn top_keys<'k>() -> impl Iterator<Item = &'k str> + Clone {
    super::keys::SCENARIO.keys().iter().map(|key| key.name)
}
