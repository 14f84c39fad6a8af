//! What each tool calls its columns. A new tool that writes a row for each call is one more entry.

use super::LatencyFormat;
use super::outcome::Outcome;
use super::stamps::Stamped;
use crate::data::{Table, dialect};

/// The columns of one tool.
pub(super) struct Layout {
    pub format: LatencyFormat,
    /// The headings by which it is known, besides those of its times.
    known_by: &'static [&'static str],
    /// Whether it is known only by the keys of JSON lines, which other programs may use too. Its unit
    /// then gives way to the user's.
    pub keys_only: bool,
    /// The columns whose sum is a call's time, and the seconds in their unit.
    pub times: &'static [&'static str],
    pub unit: f64,
    /// Where its outcomes are, unless their headings say so.
    pub outcomes: &'static [(&'static str, Outcome)],
    /// Whether it leaves failed calls out, or writes them as any other.
    pub hides_failures: bool,
    /// The column that says when a call was made, unless its heading does.
    pub stamp: Option<(&'static str, Stamped)>,
}

const fn layout(
    format: LatencyFormat,
    times: &'static [&'static str],
    unit: f64,
    known_by: &'static [&'static str],
) -> Layout {
    Layout {
        format,
        known_by,
        keys_only: false,
        times,
        unit,
        outcomes: &[],
        hides_failures: false,
        stamp: None,
    }
}

impl Layout {
    const fn stamped(self, column: &'static str, stamped: Stamped) -> Layout {
        Layout { stamp: Some((column, stamped)), ..self }
    }
}

const ALB_TIMES: [&str; 3] =
    ["request_processing_time", "target_processing_time", "response_processing_time"];

const LAYOUTS: [Layout; 13] = {
    use LatencyFormat::*;
    use Stamped::{End, Start};
    [
        layout(Jmeter, &["elapsed"], 1e-3, &["timeStamp", "label"]),
        layout(Jmeter, &["elapsed"], 1e-3, &["timeStamp", "responseCode"]),
        layout(Jmeter, &["elapsed"], 1e-3, &["timeStamp", "threadName"]),
        layout(K6, &["metric_value"], 1e-3, &["metric_name"]).stamped("timestamp", End),
        Layout { hides_failures: true, ..layout(Hey, &["response-time"], 1.0, &["DNS+dialup"]) },
        Layout {
            hides_failures: true,
            ..layout(Ab, &["ttime"], 1e-3, &["ctime", "dtime"]).stamped("seconds", Start)
        },
        layout(Vegeta, &["latency"], 1e-9, &["attack", "seq", "bytes_out"])
            .stamped("timestamp", Start),
        Layout {
            outcomes: &[("elb_status_code", Outcome::Http)],
            ..layout(Alb, &ALB_TIMES, 1.0, &["elb_status_code"]).stamped("time", End)
        },
        layout(Haproxy, &["Ta"], 1e-3, &["haproxy"]),
        layout(Ghz, &["latency"], 1e-9, &["ghz"]),
        Layout { keys_only: true, ..layout(Envoy, &["duration"], 1e-3, &["response_code"]) },
        Layout {
            keys_only: true,
            ..layout(Nginx, &["request_time"], 1.0, &["status"]).stamped("msec", End)
        },
        Layout {
            outcomes: &[("status", Outcome::Http)],
            ..layout(Nginx, &["request_time"], 1.0, &["status", "remote_addr"]).stamped("msec", End)
        },
    ]
};

impl Layout {
    /// The tool that wrote `table`, whose headings may be the `keys` of its records.
    pub fn of(table: &Table, keys: bool) -> Option<&'static Layout> {
        LAYOUTS.iter().find(|layout| {
            let mut headings = layout.times.iter().chain(layout.known_by);
            (keys || !layout.keys_only) && headings.all(|heading| table.column(heading).is_some())
        })
    }
}

/// The headings that one of these tools' tables has somewhere in its first lines.
pub(super) const HEADINGS: [&str; 4] =
    ["elapsed", "metric_value", "ttime", "target_processing_time"];

/// The headings of a tool that writes none, given the first row of its file.
pub(super) fn missing_header(cells: &[&str]) -> Option<Vec<String>> {
    let within = |cell: &str, low: f64, high: f64| {
        dialect::number(cell).is_some_and(|own| (low..high).contains(&own))
    };
    let is_flag = |cell: &str| ["true", "false"].iter().any(|word| cell.eq_ignore_ascii_case(word));
    let header = match *cells {
        [millis, _, _, _, _, _, _, success, ..]
            if within(millis, 1e12, 1e13) && is_flag(success) =>
        {
            "timeStamp elapsed label responseCode responseMessage threadName dataType success"
        }
        [nanos, code, _, _, _, _, _, _, _, ..]
            if within(nanos, 1e18, 1e19) && within(code, 0.0, 600.0) =>
        {
            "timestamp code latency bytes_out bytes_in error body attack seq method url"
        }
        _ => return None,
    };
    Some(header.split(' ').map(String::from).collect())
}
