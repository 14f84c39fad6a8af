//! Writes results whole or not at all, and never over a file that is not ours.

use crate::data::digest;
use crate::plan::Target;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// This release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A digest of the code that was built. Two builds of one version can give different figures.
pub const BUILD: &str = env!("SLACKLINE_BUILD");

const MANIFEST: &str = "manifest.json";

/// Whether users carry on from a file. Only the command that wrote one replaces it, and none deletes it.
fn is_keepsake(name: &str) -> bool {
    name == "scenario.toml" || Target::ALL.iter().any(|target| target.file() == name)
}

/// Something could not be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write to {}: {cause}", path.display())]
pub struct Error {
    /// Where.
    pub path: PathBuf,
    /// Why.
    pub cause: io::Error,
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |cause| Error { path: path.into(), cause }
}

/// A hidden folder in which files wait until all are whole.
fn staging_in(folder: &Path) -> io::Result<TempDir> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    // The cause alone, without the name of a temporary folder that the user never asked for.
    tempfile::Builder::new()
        .prefix(".slackline-")
        .tempdir_in(folder)
        .map_err(|error| error.kind().into())
}

fn create(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    write(&mut file)?;
    file.flush()
}

/// Writes one file whole, in place of any that is at `path`.
///
/// # Errors
/// If it cannot be written. What was there is then still there.
pub fn write_file(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let staged = fs::create_dir_all(folder).and_then(|()| staging_in(folder)).and_then(|staging| {
        create(&staging.path().join("file"), write)?;
        fs::rename(staging.path().join("file"), path)
    });
    staged.map_err(at(path))
}

/// The results of one run, on their way into a folder.
pub struct Folder {
    path: PathBuf,
    staging: TempDir,
    /// The digest of each file so far.
    files: BTreeMap<String, String>,
}

/// What a [`Folder`] has put in place.
#[derive(Clone, Debug, Default)]
pub struct Written {
    /// The names of the files.
    pub files: Vec<String>,
    /// Files that were in the way and were not an earlier run's own, by their new names.
    pub set_aside: Vec<String>,
}

impl Folder {
    /// Finds out, without leaving a trace, whether results could be written to `path`.
    ///
    /// # Errors
    /// If they could not.
    pub fn check(path: &Path) -> Result<(), Error> {
        let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new(""));
        staging_in(existing).map(drop).map_err(at(path))
    }

    /// Begins to write to `path`. Nothing there changes before [`Folder::commit`].
    ///
    /// # Errors
    /// If the folder cannot be made or written to.
    pub fn open(path: &Path) -> Result<Folder, Error> {
        let staging = fs::create_dir_all(path).and_then(|()| staging_in(path)).map_err(at(path))?;
        Ok(Folder { path: path.into(), staging, files: BTreeMap::new() })
    }

    /// Where its files will be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds a file. `name` must be a bare file name.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn add(
        &mut self,
        name: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        let staged = self.staging.path().join(name);
        let digest =
            create(&staged, write).and_then(|()| digest(&staged).map_err(io::Error::other));
        self.files.insert(name.into(), digest.map_err(at(&self.path.join(name)))?);
        Ok(())
    }

    /// Adds the manifest and moves everything into place. Files that the earlier manifest lists are
    /// replaced or removed, if they are as it says. Any other file is kept, and so are this run's
    /// `inputs` and the exports of another `command`, both as the manifest gives them.
    ///
    /// # Errors
    /// If a file cannot be written or moved.
    pub fn commit(mut self, mut manifest: Value) -> Result<Written, Error> {
        manifest["slackline"] = VERSION.into();
        manifest["build"] = BUILD.into();
        manifest["files"] =
            self.files.iter().map(|(name, digest)| (name, digest.as_str())).collect();
        let mut names: Vec<String> = self.files.keys().cloned().collect();
        self.add(MANIFEST, |out| writeln!(out, "{manifest:#}"))?;
        names.push(MANIFEST.into());

        let (ours, mut set_aside) = (self.earlier_files(&manifest), Vec::new());
        for name in names.iter().filter(|name| !ours.contains(name) && self.has(name)) {
            let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
            let free = (1..)
                .map(|copy| format!("{stem}.kept-{copy}.{extension}"))
                .find(|kept| !self.has(kept));
            let kept = free.expect("the numbers do not run out");
            fs::rename(self.path.join(name), self.path.join(&kept))
                .map_err(at(&self.path.join(name)))?;
            set_aside.push(kept);
        }
        for name in &names {
            fs::rename(self.staging.path().join(name), self.path.join(name))
                .map_err(at(&self.path.join(name)))?;
        }
        for stale in
            ours.iter().filter(|name| !names.contains(name)).map(|name| self.path.join(name))
        {
            fs::remove_file(&stale).map_err(at(&stale))?;
        }
        Ok(Written { files: names, set_aside })
    }

    fn has(&self, name: &str) -> bool {
        self.path.join(name).symlink_metadata().is_ok()
    }

    /// The files of an earlier run that nobody has changed since, and that this `run` may do away with.
    fn earlier_files(&self, run: &Value) -> Vec<String> {
        let manifest = fs::read(self.path.join(MANIFEST))
            .ok()
            .and_then(|text| serde_json::from_slice::<Value>(&text).ok());
        let Some(files) = manifest
            .as_ref()
            .filter(|m| m["slackline"].is_string())
            .and_then(|m| m["files"].as_object())
        else {
            return Vec::new();
        };
        let unchanged = |(name, listed): &(&String, &Value)| {
            Path::new(name).file_name().is_some_and(|bare| bare == name.as_str())
                && digest(&self.path.join(name)).is_ok_and(|digest| **listed == digest)
        };
        let same_command =
            manifest.as_ref().is_some_and(|earlier| earlier["command"] == run["command"]);
        let inputs = run["inputs"].as_array().into_iter().flatten();
        let inputs: Vec<PathBuf> = inputs
            .filter_map(|input| Path::new(input["path"].as_str()?).canonicalize().ok())
            .collect();
        let dispensable = |(name, listed): &(&String, &Value)| {
            // A command that was asked for an export and has none withdraws its old one.
            let again = self.files.contains_key(*name) || run["export"] == name.as_str();
            let replaced =
                again && same_command || self.files.get(*name).is_some_and(|new| **listed == **new);
            let is_input =
                self.path.join(name).canonicalize().is_ok_and(|path| inputs.contains(&path));
            !is_input && (replaced || !is_keepsake(name))
        };
        files
            .iter()
            .filter(unchanged)
            .filter(dispensable)
            .map(|(name, _)| name.clone())
            .chain([MANIFEST.into()])
            .collect()
    }
}
