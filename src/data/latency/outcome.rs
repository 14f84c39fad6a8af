//! How a column, a key or a label says that a call went well, or how it failed.

use crate::data::dialect::{self, unit_in, words};
use crate::model::Ending;

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    /// Yes for a success.
    Success,
    /// An HTTP status, or a word such as `ok`.
    Http,
    /// A gRPC status, by number or by name.
    Grpc,
    /// Nothing, or no, for a success.
    Error,
    /// A program's exit status, which is 0 for a success; or else an HTTP status.
    Exit,
    /// A status of some kind, under a heading such as `upstream_status`. Only a plain failure counts.
    Status,
}

const SUCCESSES: &str =
    "ok true yes success succeeded pass passed 1xx 2xx 3xx redirection informational unset";
const FAILURES: [&str; 7] = ["error", "fail", "timeout", "timed", "4xx", "5xx", "unavailable"];

/// What the message of a time-out, a lost connection or a server's passing fault has in it.
const PASSING: &str = "timeout timedout deadline connect reset refused socket eof brokenpipe unreachable nonhttp unavailable internal 5xx servererror gateway";

/// How a call that failed has ended, by what each of its columns or labels `said`. Only a failure that is
/// shown to be passing counts as one that a client would repeat.
pub(super) fn failure<'a>(said: impl Iterator<Item = (Outcome, &'a str)>) -> Ending {
    let endings = said.filter_map(|(outcome, cell)| outcome.kind_of_failure(cell));
    endings.max().unwrap_or(Ending::Refusal)
}

/// The code that a status begins with, as in `200 OK` and `200.0`.
fn code(status: &str) -> Option<i32> {
    status.split([' ', '.', ',']).next()?.parse().ok()
}

/// Whether `cell` says that there was nothing.
fn is_nothing(cell: &str) -> bool {
    cell.is_empty()
        || dialect::flag(cell) == Some(false)
        || ["-", "none", "null", "nil", "na", "n/a", "nan", "0.0"]
            .iter()
            .any(|none| cell.eq_ignore_ascii_case(none))
}

fn is_success_word(cell: &str) -> bool {
    // OpenTelemetry spells its statuses `STATUS_CODE_OK`.
    let word = cell.strip_prefix("STATUS_CODE_").unwrap_or(cell);
    SUCCESSES.split(' ').any(|known| word.eq_ignore_ascii_case(known))
}

/// Whether `cell` is an HTTP status, or a word for how a call ended.
pub(super) fn looks_like_one(cell: &str) -> bool {
    code(cell).is_some_and(|code| (100..600).contains(&code))
        || is_success_word(cell)
        || dialect::flag(cell) == Some(false)
        || Outcome::Status.succeeded(cell) == Some(false)
}

/// Whether free text, such as a message or a state, has a word for a failure.
pub(super) fn tells_of_failure(cell: &str) -> bool {
    const STEMS: [&str; 11] = [
        "error",
        "fail",
        "timeout",
        "timed",
        "refus",
        "reset",
        "abort",
        "cancel",
        "denied",
        "unavail",
        "exception",
    ];
    let begins = |word: &str, stem: &str| {
        word.get(..stem.len()).is_some_and(|own| own.eq_ignore_ascii_case(stem))
    };
    let mut words = cell.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| word.len() > 3);
    !cell.starts_with('/') && words.any(|word| STEMS.iter().any(|stem| begins(word, stem)))
}

impl Outcome {
    /// What the column under `heading` says of a call, if anything.
    pub fn headed(heading: &str) -> Option<Outcome> {
        let fillers = ["http", "response", "request", "is", "has", "message", "msg", "count"];
        let words: Vec<String> =
            words(heading).into_iter().filter(|word| !fillers.contains(&word.as_str())).collect();
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
        match words.concat().as_str() {
            "success" | "successful" | "succeeded" | "ok" | "expected" | "expectedresponse" => {
                Some(Outcome::Success)
            }
            "exitcode" | "exitstatus" | "exit" | "returncode" | "rc" | "errno" => {
                Some(Outcome::Exit)
            }
            "grpcstatus" | "grpccode" | "grpcstatuscode" => Some(Outcome::Grpc),
            "status" | "statuscode" | "code" | "responsecode" | "httpstatus" | "httpcode"
            | "outcome" | "result" => Some(Outcome::Http),
            "error" | "errors" | "err" | "iserror" | "errorcode" | "failed" | "failure"
            | "failures" | "timeout" | "timedout" => Some(Outcome::Error),
            _ if unit_in(heading).is_some() => None,
            _ if has(&["grpc"]) && has(&["status", "code"]) => Some(Outcome::Grpc),
            _ if has(&["exception", "error", "failure"]) && !has(&["rate", "budget"]) => {
                Some(Outcome::Error)
            }
            _ if has(&["status", "outcome"]) => Some(Outcome::Status),
            _ => None,
        }
    }

    /// What kind of failure `cell` tells of, if it does.
    fn kind_of_failure(self, cell: &str) -> Option<Ending> {
        match (self, code(cell)) {
            (Outcome::Success, _) | (Outcome::Grpc, Some(0)) => None,
            // DEADLINE_EXCEEDED, INTERNAL and UNAVAILABLE.
            (Outcome::Grpc, Some(4 | 13 | 14)) => Some(Ending::Error),
            (Outcome::Grpc, Some(_)) => Some(Ending::Refusal),
            // 408 and nginx's 499 are time-outs.
            (_, Some(408 | 499 | 500..600)) => Some(Ending::Error),
            (_, Some(400..500)) => Some(Ending::Refusal),
            // Without a status, the connection was lost.
            (Outcome::Http, Some(..=0)) => Some(Ending::Error),
            (_, Some(_)) => None,
            (_, None) => {
                let letters = cell.chars().filter(char::is_ascii_alphanumeric);
                let text = letters.collect::<String>().to_ascii_lowercase();
                PASSING.split(' ').any(|word| text.contains(word)).then_some(Ending::Error)
            }
        }
    }

    /// Whether `cell` tells of a success; `None` if it is nothing that such a column holds.
    pub fn succeeded(self, cell: &str) -> Option<bool> {
        let code = code(cell);
        match self {
            Outcome::Success => dialect::flag(cell),
            Outcome::Error => Some(is_nothing(cell)),
            Outcome::Exit => Some(
                is_nothing(cell)
                    || code.is_some_and(|code| {
                        (200..210).contains(&code) || (300..400).contains(&code)
                    }),
            ),
            // A call that is no gRPC call has no such status.
            Outcome::Grpc => Some(
                code.map_or_else(|| cell.is_empty() || is_success_word(cell), |code| code == 0),
            ),
            Outcome::Http if code.is_some_and(|code| (1..100).contains(&code)) => None,
            Outcome::Http => {
                Some(code.map_or_else(|| is_success_word(cell), |code| (100..400).contains(&code)))
            }
            Outcome::Status => {
                let failure = |word: &&str| cell.to_ascii_lowercase().contains(word);
                Some(code.map_or_else(
                    || !FAILURES.iter().any(failure),
                    |code| !(400..600).contains(&code),
                ))
            }
        }
    }
}
