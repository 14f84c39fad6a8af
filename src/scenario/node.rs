//! A TOML document in which every key and value knows its place.

use super::problem::{Place, Problem};
use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const VALUES: usize = 1_500_000;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub value: Value,
    pub place: Place,
}

/// Each entry with the place of its key.
pub(super) type Entries = IndexMap<String, (Place, Node)>;

#[derive(Clone, Debug)]
pub(super) enum Value {
    Text(String),
    Integer(i128),
    Float(f64),
    Bool(bool),
    List(Vec<Node>),
    Table(Entries),
}

impl Node {
    pub fn parse(text: &str, source: usize) -> Result<Node, Problem> {
        // Each value takes a few hundred bytes, however short its text.
        if let Some(at) = memchr::memchr2_iter(b',', b'=', text.as_bytes()).nth(VALUES) {
            return Err(Place { source, span: at..at }.problem(
                "a scenario has at most 1,500,000 values; put long lists of times in a file of latencies or of requests",
            ));
        }
        match DeTable::parse(text) {
            Ok(table) => Ok(Node {
                value: entries(table.into_inner(), source),
                place: Place { source, span: 0..0 },
            }),
            Err(error) => {
                let place = Place { source, span: error.span().unwrap_or_default() };
                Err(place.problem(format_args!("this is not valid TOML: {}", error.message())))
            }
        }
    }

    /// A value from the command line. What is not a TOML value is text, so it needs no quotes.
    pub fn parse_value(text: &str, source: usize) -> Result<Node, Problem> {
        let (text, place) = (text.trim(), Place { source, span: 0..0 });
        match DeValue::parse(text) {
            Ok(value) => Ok(convert(value, source)),
            Err(error) if text.starts_with(['[', '{']) => {
                Err(place
                    .problem(format_args!("this is not a valid TOML value: {}", error.message())))
            }
            Err(_) => Ok(Node {
                value: text.parse().map_or(Value::Text(text.into()), Value::Float),
                place,
            }),
        }
    }

    pub fn entries(&self) -> Option<&Entries> {
        match &self.value {
            Value::Table(entries) => Some(entries),
            _ => None,
        }
    }

    /// A table's entry, or a list's item by its index.
    pub fn get(&self, key: &str) -> Option<&Node> {
        match &self.value {
            Value::Table(entries) => entries.get(key).map(|(_, node)| node),
            Value::List(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    /// If this is `{ placeholder = VALUE }`, makes it that value.
    pub fn fill_placeholder(&mut self) -> bool {
        let value = self
            .get("placeholder")
            .filter(|_| self.entries().is_some_and(|entries| entries.len() == 1))
            .cloned();
        value.map(|value| *self = value).is_some()
    }

    /// Does so for all that is inside, and returns the paths of those that were.
    pub fn fill_placeholders(&mut self) -> Vec<String> {
        let mut paths = Vec::new();
        let mut fill =
            |key: &dyn std::fmt::Display, node: &mut Node| match node.fill_placeholder() {
                true => paths.push(key.to_string()),
                false => paths
                    .extend(node.fill_placeholders().iter().map(|path| format!("{key}.{path}"))),
            };
        match &mut self.value {
            Value::List(items) => {
                items.iter_mut().enumerate().for_each(|(index, item)| fill(&index, item))
            }
            Value::Table(entries) => {
                entries.iter_mut().for_each(|(key, (_, node))| fill(key, node))
            }
            _ => {}
        }
        paths
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// As TOML, but text without its quotes.
    pub fn plain(&self) -> String {
        self.as_text().map_or_else(|| self.to_string(), Into::into)
    }

    pub fn as_number(&self) -> Option<f64> {
        match self.value {
            Value::Integer(whole) => Some(whole as f64),
            Value::Float(number) => Some(number),
            _ => None,
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Text(text) => text.as_str().into(),
            Value::Integer(whole) => serde_json::Number::from_i128(*whole).into(),
            Value::Float(number) => (*number).into(),
            Value::Bool(flag) => (*flag).into(),
            Value::List(items) => items.iter().map(Node::to_json).collect(),
            Value::Table(entries) => {
                entries.iter().map(|(key, (_, node))| (key, node.to_json())).collect()
            }
        }
    }
}

/// On one line, as TOML.
impl std::fmt::Display for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.value {
            Value::Text(text) => write!(f, "{text:?}"),
            Value::Integer(whole) => write!(f, "{whole}"),
            Value::Float(number) if number.is_nan() => f.write_str("nan"),
            Value::Float(number) if number.abs() >= 1e16 => write!(f, "{number:e}"),
            Value::Float(number) => write!(f, "{number}"),
            Value::Bool(flag) => write!(f, "{flag}"),
            Value::List(items) => {
                write!(f, "[{}]", items.iter().map(Node::to_string).collect::<Vec<_>>().join(", "))
            }
            Value::Table(entries) => {
                let entries = entries.iter().map(|(key, (_, node))| format!("{key} = {node}"));
                write!(f, "{{ {} }}", entries.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

fn entries(table: DeTable, source: usize) -> Value {
    let entry = |(key, value): (Spanned<_>, _)| {
        let place = Place { source, span: key.span() };
        (String::from(key.into_inner()), (place, convert(value, source)))
    };
    let mut entries: Entries = table.into_iter().map(entry).collect();
    entries.sort_by(|_, (a, _), _, (b, _)| a.span.start.cmp(&b.span.start));
    Value::Table(entries)
}

fn convert(value: Spanned<DeValue>, source: usize) -> Node {
    let place = Place { source, span: value.span() };
    let value = match value.into_inner() {
        DeValue::String(text) => Value::Text(text.into()),
        DeValue::Integer(whole) => i128::from_str_radix(whole.as_str(), whole.radix())
            .map_or(Value::Float(f64::INFINITY), Value::Integer),
        DeValue::Float(number) => Value::Float(number.as_str().parse().unwrap_or(f64::NAN)),
        DeValue::Boolean(flag) => Value::Bool(flag),
        DeValue::Datetime(date) => Value::Text(date.to_string()),
        DeValue::Array(items) => {
            Value::List(items.into_iter().map(|item| convert(item, source)).collect())
        }
        DeValue::Table(table) => entries(table, source),
    };
    Node { value, place }
}
