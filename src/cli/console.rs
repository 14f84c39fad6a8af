//! What a command prints, and how it fails.

use crate::report::printable;
use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;

/// Whatever stops a command. Its text is all that is used.
pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Why output was lost. The command still writes its files, and fails at its end.
pub(super) static UNPRINTED: OnceLock<std::io::Error> = OnceLock::new();

/// A reader that has stopped reading is no error.
pub(super) fn print(bytes: &[u8]) {
    let mut out = std::io::stdout();
    if let Err(error) = out.write_all(bytes).and_then(|()| out.flush())
        && error.kind() != std::io::ErrorKind::BrokenPipe
    {
        UNPRINTED.get_or_init(|| error);
    }
}

pub(super) fn say(text: impl Display) {
    print(printable(&text.to_string()).as_bytes());
}

/// Refuses to overwrite what stands at the `path` that `flag` names.
pub(super) fn require_new(path: &std::path::Path, flag: &str) -> Result<(), Failure> {
    match path.symlink_metadata() {
        Ok(_) => {
            Err(format!("{} exists already; give another name with {flag}", path.display()).into())
        }
        Err(_) => Ok(()),
    }
}

pub(super) fn warn(text: impl Display) {
    writeln!(std::io::stderr(), "{}", printable(&text.to_string())).ok();
}
