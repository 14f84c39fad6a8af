//! Service registries: profiles of what services do, and finding those that match a request.

mod matching;
mod ontology;
mod owls;
mod plain;
mod profile;
mod text;

pub use matching::{Criteria, Degree, Match, Registry};
pub use ontology::Ontology;
pub use profile::Profile;

use super::Error;
use super::source::unreadable;
use rayon::prelude::*;
use std::path::{Path, PathBuf};

/// The most files in a folder of profiles or of ontologies.
const FILES: usize = 200_000;

/// In lower case, and of a compressed file that of what it holds, where its name shows that.
fn extension(path: &Path) -> String {
    let name = file_name(path).to_lowercase();
    let inner =
        name.strip_suffix(".gz").or(name.strip_suffix(".zip")).filter(|inner| inner.contains('.'));
    inner.unwrap_or(&name).rsplit_once('.').map_or("", |(_, extension)| extension).into()
}

fn is_table(path: &Path) -> bool {
    ["csv", "tsv", "txt", "gz", "zip"].contains(&extension(path).as_str())
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Reads `path`, or if it is a folder, the files in it that have one of the `extensions`.
fn read_each<T: Send>(
    path: &Path,
    extensions: &[&str],
    read: impl Fn(&Path) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    if !path.is_dir() {
        return Ok(vec![read(path)?]);
    }
    let entries = std::fs::read_dir(path)
        .and_then(|all| all.take(FILES + 1).map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| unreadable(path, error))?;
    if files.len() > FILES {
        return Err(Error::new(path, format_args!("it has more than {FILES} files")));
    }
    files.retain(|file| {
        extensions.contains(&extension(file).as_str()) && !file_name(file).starts_with('.')
    });
    files.sort();
    if files.is_empty() {
        return Err(Error::new(
            path,
            format_args!("it has no file that ends in .{}", extensions.join(", .")),
        ));
    }
    files.par_iter().map(|file| read(file)).collect::<Vec<_>>().into_iter().collect()
}

impl Registry {
    /// Reads profiles and class hierarchies, each from a file or a folder of files: OWL-S and OWL, or
    /// CSV, or TOML.
    ///
    /// # Errors
    /// If a file cannot be read, or two services have one name.
    pub fn read(profiles: &Path, ontologies: Option<&Path>) -> Result<Registry, Error> {
        let read_profiles = || {
            read_each(profiles, &["owls", "owl", "rdf", "xml", "csv", "tsv", "toml"], |file| {
                match extension(file).as_str() {
                    "toml" => plain::toml_registry(file),
                    _ if is_table(file) => {
                        Ok((plain::table_profiles(file)?, ontology::Source::default()))
                    }
                    _ => Ok((owls::profiles(file)?, ontology::Source::default())),
                }
            })
        };
        let read_hierarchies = |path: &Path| {
            read_each(path, &["owl", "rdf", "rdfs", "xml", "csv", "tsv", "toml"], |file| {
                match extension(file).as_str() {
                    "toml" => Ok(plain::toml_registry(file)?.1),
                    _ if is_table(file) => plain::table_hierarchy(file),
                    _ => owls::hierarchy(file),
                }
            })
        };
        let (read, sources) =
            rayon::join(read_profiles, || ontologies.map(read_hierarchies).transpose());
        let (all, mut own): (Vec<_>, Vec<_>) = read?.into_iter().unzip();
        own.extend(sources?.into_iter().flatten());
        let (all, mut seen) = (all.concat(), std::collections::HashSet::new());
        if let Some(twice) = all.iter().find(|profile| !seen.insert(&profile.service)) {
            return Err(Error::new(
                profiles,
                format_args!("two services are named `{}`", twice.service),
            ));
        } else if all.is_empty() {
            return Err(Error::new(profiles, "it has no service profile"));
        }
        Ok(Registry::new(all, Ontology::new(&own)))
    }
}

impl Profile {
    /// Reads a request: an OWL-S profile, or a TOML file with a profile's keys.
    ///
    /// # Errors
    /// If the file cannot be read, or does not hold one profile.
    pub fn read(path: &Path) -> Result<Profile, Error> {
        let all = match extension(path).as_str() {
            "toml" => vec![plain::toml_request(path)?],
            _ if is_table(path) => plain::table_profiles(path)?,
            _ => owls::profiles(path)?,
        };
        let [only] = <[Profile; 1]>::try_from(all).map_err(|all| {
            Error::new(path, format_args!("a request is one profile, but it has {}", all.len()))
        })?;
        Ok(only)
    }
}
