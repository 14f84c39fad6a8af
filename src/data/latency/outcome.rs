//! How a column, a key or a label says that a call went well.

use crate::data::dialect::{self, unit_in, words};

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
    /// A status of some kind, under a heading such as `upstream_status`. Only a plain failure counts.
    Status,
}

const SUCCESSES: &str =
    "ok true yes success succeeded pass passed 1xx 2xx 3xx redirection informational unset";
const FAILURES: [&str; 7] = ["error", "fail", "timeout", "timed", "4xx", "5xx", "unavailable"];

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

    /// Whether `cell` tells of a success; `None` if it is nothing that such a column holds.
    pub fn succeeded(self, cell: &str) -> Option<bool> {
        let code = code(cell);
        match self {
            Outcome::Success => dialect::flag(cell),
            Outcome::Error => Some(is_nothing(cell)),
            // A call that is no gRPC call has no such status.
            Outcome::Grpc => {
                Some(code.map_or(cell.is_empty() || is_success_word(cell), |code| code == 0))
            }
            Outcome::Http if code.is_some_and(|code| (1..100).contains(&code)) => None,
            Outcome::Http => {
                Some(code.map_or(is_success_word(cell), |code| (100..400).contains(&code)))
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
