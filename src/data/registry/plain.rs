//! Profiles and class hierarchies as CSV or TOML.

use super::Profile;
use super::ontology::{Link, Source};
use super::profile::{TIMES, is_deviation, property};
use crate::data::dialect::{unit_in, words};
use crate::data::{Error, Row, Table, excerpt, read_text};
use indexmap::IndexMap;
use serde::Deserialize;
use std::path::Path;
use toml::{Spanned, Value};

const LIMIT: u64 = 1 << 26;

/// Columns that are no property of a profile are passed over, unless they look like one that is missing.
pub(super) fn table_profiles(path: &Path) -> Result<Vec<Profile>, Error> {
    let (table, mut profiles) =
        (Table::with_heading(path, &["name", "service", "service name", "id"])?, Vec::new());
    let mut headings = table.header().to_vec();
    let time = headings.iter().find(|heading| TIMES.contains(&property(heading).concat().as_str()));
    let unit = time.and_then(|time| words(time).into_iter().find(|word| unit_in(word).is_some()));
    if let Some(unit) = unit
        && let Some(deviation) = headings
            .iter_mut()
            .find(|one| is_deviation(&property(one).concat()) && unit_in(one).is_none())
    {
        *deviation += &format!(" ({unit})");
    }
    table.rows(|row| {
        row.refuse_total()?;
        let (mut profile, mut unknown) = (Profile::default(), Vec::new());
        for (column, heading) in headings.iter().enumerate() {
            if !profile.set(heading, &row.plain(column)?).map_err(|message| row.error(message))? {
                unknown.push(heading);
            }
        }
        if let Some((heading, key)) = unknown.iter().find_map(|one| Some((one, profile.lacking(one)?))) {
            return Err(row.error(format_args!(
                "the column `{heading}` is not read, and this service has no `{key}`; head it `{key}`, or add that column"
            )));
        }
        profile.inputs.iter().chain(&profile.outputs).try_for_each(|one| check_spelling(&row, one))?;
        match (profile.service.is_empty(), profile.name.is_empty()) {
            (true, true) => return Err(row.error("this service has no name")),
            (true, false) => profile.service.clone_from(&profile.name),
            (false, true) => profile.name.clone_from(&profile.service),
            (false, false) => {}
        }
        profiles.push(profile);
        Ok(())
    })?;
    Ok(profiles)
}

/// A concept that has lost a letter would match nothing.
fn check_spelling(row: &Row, concept: &str) -> Result<(), Error> {
    match concept.contains(char::REPLACEMENT_CHARACTER) {
        true => Err(row
            .error(format_args!("`{}` is not in UTF-8; save the file as UTF-8", excerpt(concept)))),
        false => Ok(()),
    }
}

pub(super) fn table_hierarchy(path: &Path) -> Result<Source, Error> {
    let (table, mut source) = (Table::with_heading(path, &["concept"])?, Source::default());
    let (concept, parent) = table
        .column("concept")
        .zip(table.column("parent"))
        .ok_or_else(|| table.error("it needs the columns `concept` and `parent`"))?;
    let columns = [(Some(parent), Link::Below), (table.column("equivalent"), Link::Same)];
    table.rows(|row| {
        [concept, parent]
            .into_iter()
            .try_for_each(|column| check_spelling(&row, row.text(column)))?;
        for (column, link) in columns {
            let others =
                column.into_iter().flat_map(|column| row.text(column).split([' ', ',', ';', '|']));
            source.links.extend(
                others
                    .filter(|other| !other.is_empty())
                    .map(|other| (row.text(concept).into(), link, other.into())),
            );
        }
        Ok(())
    })?;
    Ok(source)
}

type Keys = IndexMap<String, Spanned<Value>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    services: IndexMap<String, Keys>,
    concepts: Keys,
    equivalent: Keys,
}

/// A TOML file's text, to say on which line an offset is.
struct Text<'a>(&'a Path, String);

impl Text<'_> {
    fn error(&self, offset: usize, message: impl std::fmt::Display) -> Error {
        Error::at(
            self.0,
            self.1.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u64 + 1,
            message,
        )
    }

    fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.1)
            .map_err(|error| self.error(error.span().map_or(0, |span| span.start), error.message()))
    }

    fn profile(&self, name: &str, keys: &Keys) -> Result<Profile, Error> {
        let mut profile = Profile { service: name.into(), name: name.into(), ..Profile::default() };
        for (key, value) in keys {
            match profile.set(key, &items(value.get_ref()).join("\n")) {
                Ok(true) => {}
                Ok(false) => {
                    return Err(self.error(
                        value.span().start,
                        format_args!("unknown key `{key}`; a profile has: {}", Profile::KEYS),
                    ));
                }
                Err(message) => return Err(self.error(value.span().start, message)),
            }
        }
        Ok(profile)
    }
}

fn items(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(all) => all.iter().flat_map(items).collect(),
        other => vec![other.to_string()],
    }
}

pub(super) fn toml_registry(path: &Path) -> Result<(Vec<Profile>, Source), Error> {
    let text = Text(path, read_text(path, LIMIT)?);
    let (file, mut source): (File, _) = (text.parse()?, Source::default());
    for (keys, link) in [(&file.concepts, Link::Below), (&file.equivalent, Link::Same)] {
        for (concept, others) in keys {
            source.links.extend(
                items(others.get_ref()).into_iter().map(|other| (concept.clone(), link, other)),
            );
        }
    }
    let profiles = file.services.iter().map(|(name, keys)| text.profile(name, keys));
    Ok((profiles.collect::<Result<_, _>>()?, source))
}

pub(super) fn toml_request(path: &Path) -> Result<Profile, Error> {
    let text = Text(path, read_text(path, LIMIT)?);
    text.profile("", &text.parse()?)
}
