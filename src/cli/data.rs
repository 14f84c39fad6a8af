//! `data inspect` and `data synth`.

use super::args::DataCommand;
use super::console::{Failure, say};
use crate::data::{Latencies, Reading, Synth, Timeout, Trace, TraceSummary};
use crate::report::{latency_table, printable, trace_table, write_file};
use flate2::Compression;
use flate2::write::GzEncoder;
use std::path::Path;

pub(super) fn data(command: DataCommand) -> Result<(), Failure> {
    match command {
        DataCommand::Inspect { path, top, json, reading, .. }
            if reading.reading() != Reading::default() || Latencies::recognises(&path) =>
        {
            let (latencies, timeout) =
                (Latencies::read(&path, &reading.reading())?, reading.timeout());
            let labels = || {
                latencies
                    .labels()
                    .map(|label| latencies.summary(label, timeout))
                    .collect::<Vec<_>>()
            };
            say(match json {
                true => format!(
                    "{:#}\n",
                    serde_json::json!({ "format": latencies.format, "taken": latencies.taken, "unread": latencies.unread, "labels": labels() })
                ),
                false => format!(
                    "Latencies: {}\n{}\n\n{}{}",
                    latencies.format,
                    printable(&latencies.taken.to_string()),
                    latency_table(&latencies, timeout, top),
                    latencies.unread.as_ref().map_or(String::new(), |unread| printable(&format!(
                        "\nNo target can be met yet: {unread}.\n"
                    )))
                ),
            });
            Ok(())
        }
        DataCommand::Inspect { path, service, top, json, reading } => inspect(
            &path,
            &service,
            top,
            json,
            reading.timeout.map_or(Timeout::WSDREAM, |time| Timeout { from: time, cap: time }),
        ),
        DataCommand::Synth { out, users, services, slices, seed, force } => {
            synth(Synth { users, services, slices, seed }, &out, force)
        }
    }
}

fn inspect(
    path: &Path,
    chosen: &[u32],
    top: usize,
    json: bool,
    timeout: Timeout,
) -> Result<(), Failure> {
    let trace = Trace::read(path, None)?;
    if let Some(service) = chosen.iter().find(|&&service| !trace.has_service(service)) {
        return Err(format!("{} has no records of service {service}", path.display()).into());
    }
    let summary = TraceSummary::new(&trace, timeout);
    if json {
        say(serde_json::to_string_pretty(&summary)? + "\n");
        return Ok(());
    }
    let mut services: Vec<_> = summary
        .services
        .iter()
        .filter(|s| chosen.is_empty() || chosen.contains(&s.service))
        .collect();
    services.sort_by(|a, b| a.mean.total_cmp(&b.mean));
    let shown = if chosen.is_empty() { top.min(services.len()) } else { services.len() };
    say(trace_table(&summary, &services[..shown]));
    if shown < services.len() {
        say(format_args!(
            "These have the lowest means. Use --top or --service for the other {}.\n",
            services.len() - shown
        ));
    }
    Ok(())
}

fn synth(synth: Synth, out: &Path, force: bool) -> Result<(), Failure> {
    synth.check()?;
    if out.exists() && !force {
        return Err(format!("{} exists already; use --force to replace it", out.display()).into());
    }
    match out.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("zip") => return Err("a trace is written plain or as .gz, not as .zip".into()),
        Some("gz") => write_file(out, |file| {
            let mut compressed = GzEncoder::new(file, Compression::new(3));
            synth.write(&mut compressed)?;
            compressed.try_finish()
        })?,
        _ => write_file(out, |file| synth.write(file))?,
    }
    say(format_args!("Wrote a synthetic trace to {}\n", out.display()));
    Ok(())
}
