//! Problems with a scenario, shown with the line that has them.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use std::fmt;
use std::ops::Range;

/// The most problems that are shown.
const SHOWN: usize = 50;

/// Why a scenario cannot be used. It displays as one or more messages that begin with `error:`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    messages: Vec<String>,
    hidden: usize,
}

impl Error {
    /// How many problems were found.
    pub fn count(&self) -> usize {
        self.messages.len() + self.hidden
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.messages.join("\n\n"))?;
        match self.hidden {
            0 => Ok(()),
            hidden => write!(f, "\n\n... and {hidden} more"),
        }
    }
}

impl std::error::Error for Error {}

impl From<crate::data::Error> for Error {
    fn from(error: crate::data::Error) -> Error {
        Error { messages: vec![format!("error: {error}")], hidden: 0 }
    }
}

/// Some bytes of the file or of a command-line argument.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    /// 0 is the file.
    pub source: usize,
    pub span: Range<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Problem {
    pub place: Place,
    pub message: String,
}

impl Place {
    pub fn problem(&self, message: impl fmt::Display) -> Problem {
        Problem { place: self.clone(), message: message.to_string() }
    }
}

/// The name and the text of the file and of each override.
#[derive(Default)]
pub(super) struct Sources(Vec<(String, String)>);

impl Sources {
    pub fn add(&mut self, name: &str, text: &str) -> usize {
        self.0.push((name.into(), text.into()));
        self.0.len() - 1
    }

    pub fn report(&self, mut problems: Vec<Problem>) -> Error {
        problems.sort_by_key(|problem| (problem.place.source, problem.place.span.start));
        problems.dedup();
        let render = |Problem { place, message }: &Problem| {
            let (name, text) = &self.0[place.source];
            if place.source > 0 {
                return format!("error: {message}\n --> {name} {text}");
            }
            if place.span == (0..0) {
                return format!("error: {name}: {message}");
            }
            let mark = AnnotationKind::Primary.span(place.span.clone());
            let snippet = Snippet::source(text).path(name).annotation(mark);
            Renderer::plain().render(&[Level::ERROR.primary_title(message).element(snippet)])
        };
        let messages = problems.iter().take(SHOWN).map(render).collect();
        Error { messages, hidden: problems.len().saturating_sub(SHOWN) }
    }
}

/// The one of `known` that `name` is likeliest a misspelling of.
fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name: String = name.to_lowercase().chars().take(100).collect();
    let scored = known.into_iter().map(|known| {
        let lower = known.to_lowercase();
        let begins = name.len().min(lower.len()) >= 3
            && (lower.starts_with(&name) || name.starts_with(&lower));
        (strsim::damerau_levenshtein(&name, &lower), begins, known)
    });
    let near = scored.filter(|&(distance, begins, _)| begins || distance <= name.len().div_ceil(3));
    near.min_by_key(|&(distance, ..)| distance).map(|(.., known)| known)
}

/// `unknown KIND`, with the nearest name or else the choices.
pub(crate) fn unknown<'a>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str> + Clone,
) -> String {
    let choices: Vec<_> =
        known.clone().into_iter().take(21).map(|name| format!("`{name}`")).collect();
    match nearest(name, known.into_iter().take(10_000)) {
        Some(near) => format!("unknown {kind} `{name}`; did you mean `{near}`?"),
        None if (1..=20).contains(&choices.len()) => {
            format!("unknown {kind} `{name}`; expected {}", choices.join(", "))
        }
        None => format!("unknown {kind} `{name}`"),
    }
}
