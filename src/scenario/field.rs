//! Typed reading of values. A value that does not fit is reported, and reads as `None`.

use super::form::Form;
use super::node::{Entries, Node, Value};
use super::problem::{Place, Problem, unknown};
use crate::data::units::{DURATION, from_seconds, parse_duration, parse_share};
use crate::engine::Time;
use crate::model::Violation;
use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

/// What a name stands for. Without a message, the failure only follows from another problem.
pub(super) type Lookup<T> = Result<T, Option<String>>;

/// Collects the problems of one reading.
#[derive(Default)]
pub(super) struct Reader {
    problems: RefCell<Vec<Problem>>,
    /// The parts that could not be read whole. What validation finds in them may be only an echo.
    broken: RefCell<HashSet<[String; 2]>>,
}

impl Reader {
    pub fn field<'a>(&'a self, node: &'a Node, form: Form) -> Field<'a> {
        Field { node, form, key: "", key_place: &node.place, reader: self }
    }

    pub fn finish(self) -> Result<(), Vec<Problem>> {
        let problems = self.problems.into_inner();
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    fn count(&self) -> usize {
        self.problems.borrow().len()
    }
}

/// A value, the key by which messages call it, and the form that the table of keys gives it.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub node: &'a Node,
    pub key: &'a str,
    form: Form,
    key_place: &'a Place,
    reader: &'a Reader,
}

impl<'a> Field<'a> {
    pub fn fail_here(self, message: impl Display) {
        self.reader.problems.borrow_mut().push(self.node.place.problem(message));
    }

    pub fn fail_at_key(self, message: impl Display) {
        self.reader.problems.borrow_mut().push(self.key_place.problem(message));
    }

    /// Reports a name that was not found.
    pub fn found<T>(self, lookup: Lookup<T>) -> Option<T> {
        lookup.map_err(|message| message.map(|message| self.fail_here(message))).ok()
    }

    /// The same for a name that is this field's key.
    pub fn found_at_key<T>(self, lookup: Lookup<T>) -> Option<T> {
        lookup.map_err(|message| message.map(|message| self.fail_at_key(message))).ok()
    }

    /// Reports that the value breaks a `rule` such as "must be a list".
    pub fn refuse<T>(self, rule: impl Display) -> Option<T> {
        let found = match &self.node.value {
            Value::List(_) => "a list".into(),
            Value::Table(_) => "a table".into(),
            _ => self.node.to_string().chars().take(60).collect::<String>(),
        };
        self.fail_here(format_args!("`{}` {rule}, but it is {found}", self.key));
        None
    }

    /// Reads the part that this field names in the top-level `table`, and notes if it has problems.
    pub fn part<T>(self, table: &str, read: impl FnOnce() -> T) -> T {
        let (before, part) = (self.reader.count(), read());
        if self.reader.count() > before {
            self.reader.broken.borrow_mut().insert([table.into(), self.key.into()]);
        }
        part
    }

    /// Reports a violation of the model at the value nearest to its path from this root.
    pub fn locate(self, Violation { mut path, message }: Violation) {
        // A service's own servers are the pool of its name.
        if path.len() > 1
            && path[0] == "pools"
            && self.node.get("pools").and_then(|p| p.get(&path[1])).is_none()
        {
            path[0] = "services".into();
        }
        if path.first_chunk().is_some_and(|part| self.reader.broken.borrow().contains(part)) {
            return;
        }
        let nearest = path
            .iter()
            .scan(self.node, |node, key| node.get(key).inspect(|&next| *node = next))
            .last();
        Field { node: nearest.unwrap_or(self.node), ..self }.fail_here(message);
    }

    pub fn is(self, word: &str) -> bool {
        self.node.as_text() == Some(word)
    }

    pub fn is_table(self) -> bool {
        self.node.entries().is_some()
    }

    /// Whether it is `false`.
    pub fn is_off(self) -> bool {
        matches!(self.node.value, Value::Bool(false))
    }

    pub fn text(self) -> Option<&'a str> {
        self.node.as_text().or_else(|| self.refuse("must be text in quotes"))
    }

    pub fn flag(self) -> Option<bool> {
        if let Value::Bool(flag) = self.node.value {
            Some(flag)
        } else {
            self.refuse("must be true or false")
        }
    }

    pub fn number(self) -> Option<f64> {
        self.node
            .as_number()
            .filter(|number| number.is_finite())
            .or_else(|| self.refuse("must be a finite number"))
    }

    pub fn positive(self) -> Option<f64> {
        self.number().and_then(|number| {
            if number > 0.0 { Some(number) } else { self.refuse("must be above zero") }
        })
    }

    /// A count, which may be written as `1e6`.
    pub fn whole<T: TryFrom<i128> + PartialOrd + Display>(
        self,
        range: RangeInclusive<T>,
    ) -> Option<T> {
        let whole = match self.node.value {
            Value::Integer(whole) => Some(whole),
            Value::Float(number) if number.fract() == 0.0 => Some(number as i128),
            _ => None,
        };
        let whole =
            whole.and_then(|whole| T::try_from(whole).ok()).filter(|whole| range.contains(whole));
        whole.or_else(|| {
            self.refuse(format_args!(
                "must be a whole number from {} to {}",
                range.start(),
                range.end()
            ))
        })
    }

    pub fn share(self) -> Option<f64> {
        parse_share(&self.node.plain()).map_or_else(|rule| self.refuse(rule), Some)
    }

    pub fn duration(self) -> Option<Time> {
        let time =
            self.node.as_text().map(parse_duration).or(self.node.as_number().map(from_seconds));
        time.unwrap_or(Err(DURATION)).map_or_else(|rule| self.refuse(rule), Some)
    }

    /// A duration that is a parameter of a distribution, and so need not be whole nanoseconds.
    pub fn seconds(self) -> Option<f64> {
        self.duration().map(|time| self.node.as_number().unwrap_or(time.secs()))
    }

    /// One of some words, each with its meaning.
    pub fn word<T: Copy>(self, words: &[(&str, T)]) -> Option<T> {
        let is_declared = |(word, _): &(&str, T)| self.form.words().contains(word);
        debug_assert!(
            words.iter().all(is_declared),
            "the table of keys lacks a word of `{}`",
            self.key
        );
        let text = self.text()?;
        let found = words.iter().find(|(word, _)| *word == text).map(|&(_, meaning)| meaning);
        if found.is_none() {
            self.fail_here(unknown(
                &format!("`{}`", self.key),
                text,
                words.iter().map(|&(word, _)| word),
            ));
        }
        found
    }

    /// Reads every item, so that all their problems are found.
    pub fn list<T>(self, read: impl FnMut(Field<'a>) -> Option<T>) -> Option<Vec<T>> {
        let Value::List(items) = &self.node.value else {
            return self.refuse("must be a list in [ ]");
        };
        let read: Vec<Option<T>> = items
            .iter()
            .map(|node| Field { node, form: self.form.item(), ..self })
            .map(read)
            .collect();
        read.into_iter().collect()
    }

    /// A list, or one item that stands for a list of it.
    pub fn items<T>(self, mut read: impl FnMut(Field<'a>) -> Option<T>) -> Option<Vec<T>> {
        match self.node.value {
            Value::List(_) => self.list(read),
            _ => read(self).map(|item| vec![item]),
        }
    }

    fn child(self, (key, (key_place, node)): (&'a String, &'a (Place, Node))) -> Field<'a> {
        Field { node, key, form: self.form.entry(key), key_place, ..self }
    }

    /// The entries of a table whose keys are names.
    pub fn entries(self) -> Vec<(&'a str, Field<'a>)> {
        let entries =
            self.node.entries().or_else(|| self.refuse("must be a table")).into_iter().flatten();
        entries.map(|entry| (entry.0.as_str(), self.child(entry))).collect()
    }

    fn key_names(self) -> impl Iterator<Item = &'static str> + Clone {
        self.form.keys().iter().map(|key| key.name)
    }

    /// A table that may have only the keys of its form.
    pub fn table(self) -> Table<'a> {
        let before = self.reader.count();
        for (key, field) in self.entries() {
            if !self.key_names().any(|name| name == key) {
                field.fail_at_key(unknown("key", key, self.key_names()));
            }
        }
        Table { field: self, entries: self.node.entries(), sound: self.reader.count() == before }
    }

    /// A table with one of the keys of its form. Returns that key's value.
    pub fn variant(self) -> Option<Field<'a>> {
        let rule = || {
            let kinds: Vec<&str> = self.key_names().collect();
            format!("must be a table with one of the keys `{}`", kinds.join("`, `"))
        };
        let Some(entries) = self.node.entries() else { return self.refuse(rule()) };
        if !self.table().sound {
            return None;
        }
        if entries.len() != 1 {
            let count = entries.len();
            self.fail_here(format_args!("`{}` {}, but it has {count} of them", self.key, rule()));
            return None;
        }
        entries.first().map(|entry| self.child(entry))
    }

    /// A variant that may also be written as the bare word. Returns the kind and its settings.
    pub fn kind(self) -> Option<(&'a str, Option<Field<'a>>)> {
        let Some(word) = self.node.as_text() else {
            return self.variant().map(|settings| (settings.key, Some(settings)));
        };
        if !self.key_names().any(|name| name == word) {
            self.fail_here(unknown(&format!("`{}`", self.key), word, self.key_names()));
            return None;
        }
        Some((word, None))
    }
}

/// A table whose keys have been checked.
#[derive(Clone)]
pub(super) struct Table<'a> {
    field: Field<'a>,
    entries: Option<&'a Entries>,
    sound: bool,
}

impl<'a> Table<'a> {
    /// Whether it is a table without unknown keys. If not, a key that seems missing may be misspelt.
    pub fn is_sound(&self) -> bool {
        self.sound
    }

    /// Whether the table of keys allows `key` here.
    pub fn allows(&self, key: &str) -> bool {
        self.field.key_names().any(|name| name == key)
    }

    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        debug_assert!(self.allows(key), "the table of keys lacks `{key}` in `{}`", self.field.key);
        self.entries?.get_key_value(key).map(|entry| self.field.child(entry))
    }

    pub fn require(&self, key: &str) -> Option<Field<'a>> {
        self.one_of(&[key])
    }

    /// The only one of `keys` that is given.
    pub fn one_of(&self, keys: &[&str]) -> Option<Field<'a>> {
        match keys.iter().filter_map(|key| self.get(key)).collect::<Vec<_>>()[..] {
            [only] => return Some(only),
            [first, second, ..] => second
                .fail_at_key(format_args!("give `{}` or `{}`, not both", first.key, second.key)),
            [] if self.sound => self.field.fail_here(format_args!(
                "`{}` needs `{}`",
                self.field.key,
                keys.join("` or `")
            )),
            [] => {}
        }
        None
    }

    /// Overwrites a default if `key` is given and can be read.
    pub fn set<T>(&self, default: &mut T, key: &str, read: impl FnOnce(Field<'a>) -> Option<T>) {
        if let Some(value) = self.get(key).and_then(read) {
            *default = value;
        }
    }

    /// The entries of the table of names under `key`.
    pub fn named(&self, key: &str) -> Vec<(&'a str, Field<'a>)> {
        self.get(key).map(Field::entries).unwrap_or_default()
    }
}
