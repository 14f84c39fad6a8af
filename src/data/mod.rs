//! Files in: response-time traces, measured latencies, arrival times and service registries.

mod arrivals;
mod clock;
mod dates;
mod dialect;
mod latency;
mod numbers;
mod registry;
mod replay;
mod source;
mod summary;
mod synth;
mod table;
mod trace;
pub(crate) mod units;
mod wsdream;
pub(crate) mod xml;

pub use arrivals::{Request, RequestColumns, Requests};
pub use latency::{Latencies, LatencySummary, Reading};
pub use registry::{Criteria, Degree, Match, Ontology, Profile, Registry};
pub use replay::{Missing, Sampling, Timeout};
pub(crate) use source::head;
pub use source::{digest, read_text};
pub use summary::{ServiceSummary, TraceSummary};
pub use synth::Synth;
pub use table::{Row, Table};
pub use trace::{Layout, Trace};
pub use units::{parse_duration, parse_share};

use std::fmt;
use std::path::{Path, PathBuf};

/// A file that cannot be read, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// The line, counted from 1, if one is at fault.
    pub line: Option<u64>,
    /// What is wrong.
    pub message: String,
}

impl Error {
    pub(crate) fn new(path: &Path, message: impl fmt::Display) -> Error {
        Error { path: path.into(), line: None, message: message.to_string() }
    }

    pub(crate) fn at(path: &Path, line: u64, message: impl fmt::Display) -> Error {
        Error { line: Some(line), ..Error::new(path, message) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", self.message)
    }
}

/// The start of a piece of input, safe to show in a message.
fn excerpt(text: &str) -> String {
    let mut shown: String = text.chars().take(40).flat_map(char::escape_debug).collect();
    if text.chars().nth(40).is_some() {
        shown.push('…');
    }
    shown
}
