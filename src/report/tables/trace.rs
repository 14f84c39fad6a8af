//! A trace's summary, as text.

use crate::data::{Latencies, Layout, ServiceSummary, TraceSummary};
use crate::engine::Time;
use crate::report::text::{counted, grouped, percent, seconds, table};

/// Describes a trace, and lists `services` with their figures.
pub fn trace_table(summary: &TraceSummary, services: &[&ServiceSummary]) -> String {
    let layout = match summary.layout {
        Layout::Records => "records of user, service, slice and seconds",
        Layout::Matrix => "a matrix of users by services",
    };
    let share = |count: u64, of: u64| percent(count as f64 / of as f64);
    let sizes = [
        (summary.users, "user", "users"),
        (summary.services.len(), "service", "services"),
        (summary.slices, "time slice", "time slices"),
    ];
    let within = summary
        .within
        .iter()
        .zip(TraceSummary::MARKS)
        .map(|(&share, mark)| format!("{} within {}", percent(share), seconds(mark)));
    let lines = [
        format!("{} trace, as {layout}", if summary.synthetic { "A synthetic" } else { "A" }),
        sizes.map(|(count, one, many)| counted(count, one, many)).join(", "),
        format!(
            "{} measurements, {} of all combinations",
            grouped(summary.records),
            percent(summary.present)
        ),
        format!(
            "{} of them are time-outs ({}), which count as no reply",
            grouped(summary.timeouts),
            share(summary.timeouts, summary.records)
        ),
        format!(
            "{} more values are 0 or -1, which are not measurements",
            grouped(summary.unmeasured)
        ),
        format!("Replies: {}", within.collect::<Vec<_>>().join(", ")),
    ];
    let row = |service: &&ServiceSummary| {
        let mut row =
            vec![service.service.to_string(), grouped(service.records), seconds(service.mean)];
        row.extend(service.quantiles.map(|time| time.map_or("time-out".into(), seconds)));
        row.extend(
            [service.within[2], service.timeouts].map(|count| share(count, service.records)),
        );
        row
    };
    let header = ["service", "records", "mean", "p50", "p90", "p99", "within 1 s", "time-outs"];
    format!(
        "{}\n\n{}",
        lines.join("\n"),
        table(&header, &services.iter().map(row).collect::<Vec<_>>(), 1)
    )
}

/// Lists the first `most` labels of a file of latencies. Records of `timeout` or more have no reply.
pub fn latency_table(latencies: &Latencies, timeout: Time, most: usize) -> String {
    let row = |label: &str| {
        let own = latencies.summary(label, timeout);
        let times = own
            .quantiles
            .into_iter()
            .chain([own.max])
            .map(|time| time.map_or("no reply".into(), seconds));
        [
            label.replace('\n', " ").chars().take(160).collect(),
            grouped(own.records),
            grouped(own.no_reply),
        ]
        .into_iter()
        .chain(times)
        .collect()
    };
    let mut rows: Vec<Vec<String>> = latencies.labels().take(most).map(row).collect();
    let more = latencies.labels().len() - rows.len();
    rows.extend((more > 0).then(|| vec![format!("({more} more)")]));
    table(&["label", "records", "no reply", "p50", "p90", "p99", "p99.9", "slowest"], &rows, 1)
}
