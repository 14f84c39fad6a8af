//! Files with a record for each call that are no tables: JSON, JMeter's XML and access logs. Each becomes a
//! table with a row for each of its lines, so that one reader judges them all and can name a line.

use super::flatten::Flattener;
use crate::data::xml::{attribute, elements, parse_xml, tag};
use crate::data::{Error, Table, dialect, excerpt};
use indexmap::IndexSet;
use serde_json::Value;
use std::path::Path;

/// The most keys of JSON records.
const KEYS: usize = 2_000;
/// k6's metrics of whole calls end in this.
const K6_METRIC: &str = "_req_duration";

/// The headings of k6's CSV, by the keys of its JSON.
const K6_KEYS: [(&str, &str); 8] = [
    ("metric", "metric_name"),
    ("data.value", "metric_value"),
    ("data.time", "timestamp"),
    ("data.tags.name", "name"),
    ("data.tags.method", "method"),
    ("data.tags.status", "status"),
    ("data.tags.expected_response", "expected_response"),
    ("data.tags.error", "error"),
];

/// A table on its way. Headings are added as they come up.
#[derive(Default)]
struct Rows {
    header: IndexSet<String, rustc_hash::FxBuildHasher>,
    /// Those of the row at hand, and the column after that which was last set.
    cells: Vec<String>,
    next: usize,
    text: String,
    lines: u64,
}

impl Rows {
    fn set(&mut self, heading: &str, cell: &str) {
        // Records mostly have their keys in one order.
        let column = if self.header.get_index(self.next).is_some_and(|own| own == heading) {
            self.next
        } else {
            let known = self.header.get_index_of(heading);
            known.unwrap_or_else(|| self.header.insert_full(heading.into()).0)
        };
        self.next = column + 1;
        self.cells.resize(self.header.len(), String::new());
        if cell.bytes().any(|byte| matches!(byte, b'"' | b'\r' | b'\n')) {
            self.cells[column] = cell.replace(['\r', '\n'], " ").replace('"', "\"\"");
        } else {
            cell.clone_into(&mut self.cells[column]);
        }
    }

    /// Each row has a cell for each key so far, so their number must be bounded.
    fn check_keys(&self) -> Result<(), &'static str> {
        if self.header.len() > KEYS {
            return Err("its records have over 2,000 different keys, which is past the limit");
        }
        Ok(())
    }

    /// Ends the row that stands for this `line`, or for a later one if that has its row.
    fn end(&mut self, line: u64) {
        for _ in self.lines + 1..line {
            self.text.push('\n');
        }
        self.lines = line.max(self.lines + 1);
        // The first cell is empty, so that no row begins like a comment.
        let filled =
            self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        for cell in &mut self.cells[..filled] {
            self.text += ",\"";
            self.text += cell;
            self.text += "\"";
            cell.clear();
        }
        self.next = 0;
        self.text.push('\n');
    }

    fn finish(self, path: &Path) -> Table {
        Table::converted(
            path,
            std::iter::once(String::new()).chain(self.header).collect(),
            self.text,
        )
    }
}

/// Whether a file that begins with `start` is of one of these kinds.
pub(super) fn recognises(start: &str) -> bool {
    let mut marks =
        numbered(start).flat_map(|(_, line)| line.chars()).filter(|c| !c.is_whitespace());
    let first = [marks.next(), marks.next()];
    matches!(first, [Some('{' | '<'), _] | [Some('['), Some('{')]) || log_of(start).is_some()
}

/// The table of a file of one of these kinds.
pub(super) fn table(path: &Path, text: &str) -> Result<Table, Error> {
    let mut rows = Rows::default();
    if let Some(log) = log_of(text) {
        for (number, line) in numbered(text) {
            let fields = fields(line);
            // Other messages can stand between a log's records, and those quote no request.
            match (log.read)(&fields) {
                Some(record) => record.iter().for_each(|(heading, cell)| rows.set(heading, cell)),
                None if !line.contains(" HTTP/") => continue,
                None => {
                    return Err(Error::at(
                        path,
                        number,
                        format_args!("expected a line of {}, found `{}`", log.name, excerpt(line)),
                    ));
                }
            }
            rows.end(number);
        }
        if !rows.header.iter().any(|heading| heading == log.time) {
            return Err(Error::new(
                path,
                format_args!(
                    "it seems to be {} without the time of each request; add `$request_time` to the end of its `log_format`",
                    log.name
                ),
            ));
        }
    } else if text.trim_start().starts_with('<') {
        jmeter_xml(path, text, &mut rows)?;
    } else {
        json(path, text, &mut rows)?;
    }
    Ok(rows.finish(path))
}

fn numbered(text: &str) -> impl Iterator<Item = (u64, &str)> {
    (1..)
        .zip(dialect::lines(text))
        .map(|(number, (_, line))| (number, line.trim()))
        .filter(|(_, line)| !line.is_empty() && !dialect::is_comment(line))
}

fn jmeter_xml(path: &Path, text: &str, rows: &mut Rows) -> Result<(), Error> {
    let headings = [
        ("ts", "timeStamp"),
        ("t", "elapsed"),
        ("lb", "label"),
        ("tn", "threadName"),
        ("rc", "responseCode"),
        ("s", "success"),
    ];
    parse_xml(path, text, |root| {
        if tag(root) != "testResults" {
            return Err(Error::new(
                path,
                format_args!(
                    "it is XML, of `{}`; the only XML with latencies that is read is JMeter's `testResults`",
                    excerpt(tag(root))
                ),
            ));
        }
        let (mut line, mut counted) = (1, 0);
        // Samples within samples are parts of them.
        for sample in elements(root) {
            for (name, heading) in headings {
                attribute(sample, name).inspect(|cell| rows.set(heading, cell));
            }
            let start = sample.range().start;
            line += root.document().input_text()[counted..start].matches('\n').count() as u64;
            counted = start;
            rows.end(line);
        }
        Ok(())
    })
}

fn json(path: &Path, text: &str, rows: &mut Rows) -> Result<(), Error> {
    let broken = |line: u64, error: serde_json::Error| {
        Error::at(path, line, format_args!("it is not valid JSON: {error}"))
    };
    let mut json = Flattener::default();
    let first: Option<Value> =
        numbered(text).next().and_then(|(_, line)| serde_json::from_str(line).ok());
    let is_record = |line: &Value| line.is_object() && !line["details"].is_array();
    let Some(first) = first.filter(is_record) else {
        let whole: Value =
            serde_json::from_str(text).map_err(|error| broken(error.line() as u64, error))?;
        let records = whole.as_array().or(whole["details"].as_array()).ok_or_else(|| {
            Error::new(path, "it is JSON without a record for each call, as a summary is; export the calls, as with `k6 --out json`, `ghz --format json` or `vegeta encode`")
        })?;
        for record in records {
            if whole.is_object() {
                rows.set("ghz", "");
            }
            let cells =
                json.cells(&record.to_string(), &mut |heading, cell| rows.set(heading, cell));
            cells.map_err(|error| broken(1, error))?;
            rows.check_keys().map_err(|limit| Error::new(path, limit))?;
            rows.end(0);
        }
        return Ok(());
    };
    let is_k6 = first["metric"].is_string() && first["data"].is_object();
    let is_k6_call = |line: &str| line.contains(K6_METRIC) && line.contains("\"Point\"");
    for (number, line) in numbered(text).filter(|(_, line)| !is_k6 || is_k6_call(line)) {
        let mut set = |key: &str, cell: &str| {
            if !is_k6 {
                rows.set(key, cell);
            } else if let Some((_, heading)) = K6_KEYS.iter().find(|(own, _)| *own == key) {
                rows.set(heading, cell);
            }
        };
        json.cells(line, &mut set).map_err(|error| broken(number, error))?;
        rows.check_keys().map_err(|limit| Error::at(path, number, limit))?;
        rows.end(number);
    }
    Ok(())
}

/// A line's cells, each with its heading.
type Record<'a> = Vec<(&'static str, &'a str)>;

/// An access log in its server's usual form.
struct Log {
    name: &'static str,
    /// The heading of its time.
    time: &'static str,
    read: for<'a> fn(&[&'a str]) -> Option<Record<'a>>,
}

const LOGS: [Log; 4] = [
    Log { name: "an access log of Envoy", time: "duration", read: envoy },
    Log { name: "an access log of HAProxy", time: "Ta", read: haproxy },
    Log {
        name: "an access log of an AWS load balancer",
        time: "target_processing_time",
        read: alb,
    },
    Log { name: "an access log of nginx", time: "request_time", read: nginx },
];

fn log_of(text: &str) -> Option<&'static Log> {
    let lines = numbered(text)
        .take(50)
        .filter(|(_, line)| line.contains(" HTTP/") && !line.starts_with(['{', '<']));
    lines
        .map(|(_, line)| fields(line))
        .find_map(|fields| LOGS.iter().find(|log| (log.read)(&fields).is_some()))
}

/// The words of a line. What stands in quotes or brackets is one.
fn fields(line: &str) -> Vec<&str> {
    let (mut closing, mut escaped) = (None, false);
    let (mut fields, mut start) = (Vec::with_capacity(32), 0);
    for (place, byte) in line.bytes().enumerate() {
        match (closing, byte) {
            (None, b'"') => closing = Some(b'"'),
            (None, b'[') => closing = Some(b']'),
            (None, b' ') => {
                fields.push(&line[start..place]);
                start = place + 1;
            }
            (Some(mark), _) if mark == byte && !escaped => closing = None,
            _ => {}
        }
        escaped = byte == b'\\' && !escaped;
    }
    fields.push(&line[start..]);
    fields.retain(|field| !field.is_empty());
    fields
}

fn unbracketed(field: &str) -> &str {
    field.trim_matches(['[', ']'])
}

fn without_port(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host)
}

fn is_number(field: &str) -> bool {
    field.parse::<f64>().is_ok()
}

/// The method and the path of `"GET /a?b HTTP/1.1"`. A query can be private, and tells no calls apart.
fn request(field: &str) -> Option<Record<'_>> {
    let mut words = field.strip_prefix('"')?.trim_end_matches('"').split(' ');
    let mut record = Record::with_capacity(10);
    record.extend([("method", words.next()?), ("path", words.next().unwrap_or(""))]);
    Some(record)
}

fn envoy<'a>(fields: &[&'a str]) -> Option<Record<'a>> {
    let [start, called, code, flags, rest @ ..] = fields else { return None };
    // Istio puts three more fields before the sizes.
    let [_, _, duration, ..] = rest[rest.iter().position(|field| is_number(field))?..] else {
        return None;
    };
    let mut record = request(called).filter(|_| start.starts_with('[') && is_number(code))?;
    // A delay that was injected is no failure.
    record.extend([
        ("start_time", unbracketed(start)),
        ("duration", duration),
        ("response_code", code),
        ("error", if *flags == "DI" { "" } else { flags }),
    ]);
    Some(record)
}

fn haproxy<'a>(fields: &[&'a str]) -> Option<Record<'a>> {
    let is_timers = |field: &&str| field.split('/').count() == 5 && field.split('/').all(is_number);
    let (before, after) = fields.split_at(fields.iter().position(is_timers)?);
    let [timers, status, _, _, _, state, ..] = *after else { return None };
    let mut record = request(fields.last()?)?;
    if let [.., client, date, _, _] = *before {
        record.extend([("client", without_port(client)), ("start_time", unbracketed(date))]);
    }
    // The state begins with a letter if the session was cut, or was answered locally.
    let error = if state.starts_with(['-', 'L']) { "" } else { state };
    record.extend([
        ("haproxy", ""),
        ("Ta", timers.rsplit('/').next()?),
        ("status", status),
        ("error", error),
    ]);
    Some(record)
}

fn alb<'a>(fields: &[&'a str]) -> Option<Record<'a>> {
    let &[_, time, _, client, _, inbound, target, outbound, status, _, _, _, called, ..] = fields
    else {
        return None;
    };
    let mut record =
        request(called).filter(|_| [inbound, target, outbound].into_iter().all(is_number))?;
    record.extend([
        ("time", time),
        ("client", without_port(client)),
        ("request_processing_time", inbound),
        ("target_processing_time", target),
        ("response_processing_time", outbound),
        ("elb_status_code", status),
    ]);
    Some(record)
}

fn nginx<'a>(fields: &[&'a str]) -> Option<Record<'a>> {
    let [client, _, _, date, called, status, rest @ ..] = fields else { return None };
    let mut record = request(called).filter(|_| date.starts_with('[') && is_number(status))?;
    let named = rest
        .iter()
        .find_map(|field| field.strip_prefix("rt=").or(field.strip_prefix("request_time=")));
    // Of its numbers, only times have three decimals, and the request's comes before the upstream's.
    let has_millis = |field: &&str| {
        is_number(field) && field.rsplit_once('.').is_some_and(|(_, rest)| rest.len() == 3)
    };
    let times = || rest.iter().map(|field| field.trim_matches('"')).filter(has_millis);
    // `$msec` is one too: the Unix time of the request's end.
    let is_unix = |field: &&str| field.len() == "1700000000.000".len();
    let time = named.or_else(|| times().find(|field| !is_unix(field)));
    let end = times().find(is_unix).unwrap_or(unbracketed(date));
    record.extend([("status", *status), ("client", client), ("end_time", end)]);
    record.extend(time.map(|time| ("request_time", time.trim_matches('"'))));
    Some(record)
}
