//! `hedge`: from a file of latencies to a client's configuration, by way of a scenario.

use super::args::{ClientArgs, ReadingArgs};
use super::console::{Failure, say};
use super::job::{announce, simulate};
use crate::data::{Latencies, LatencySummary, parse_duration, parse_share};
use crate::engine::Time;
use crate::plan::Target;
use crate::report::{
    Advice, Folder, Report, configuration, file_name, latency_table, printable, write_file,
};
use crate::scenario::{Scenario, unknown};
use crate::stats::Verdict;
use crate::study::Settings;
use serde_json::json;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  slackline hedge results.jtl --deadline 300ms --target 99.9% --export grpc
  slackline hedge times.txt --unit ms --deadline 1s --target 99% --scenario mine.toml")]
pub(super) struct HedgeArgs {
    /// A column of numbers, a table, JSON lines, an access log, a histogram, or a load test's results
    latencies: PathBuf,
    /// How long a request may take, such as 300ms
    #[arg(long, value_parser = parse_duration)]
    deadline: Time,
    /// The wanted share on time, such as 99.9%
    #[arg(long, value_parser = parse_share)]
    target: f64,
    /// Plan within what this client can do, and write its configuration
    #[arg(long, value_name = "CLIENT", value_parser = super::args::target())]
    export: Option<Target>,
    /// What to plan for, in a file with several labels; `all` pools them
    #[arg(long)]
    label: Option<String>,
    /// The share of slow requests that would be as slow on any try; a file without times needs it
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    persistence: Option<f64>,
    /// The most calls for one request, the first included
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=11))]
    max_attempts: u32,
    #[command(flatten)]
    reading: ReadingArgs,
    #[command(flatten)]
    client: ClientArgs,
    /// Also write the scenario, to carry on from; it never overwrites a file
    #[arg(long, value_name = "FILE")]
    scenario: Option<PathBuf>,
    /// The folder for the results [default: results/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The root of all random draws
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// Exit with status 1 unless the target is shown to be met
    #[arg(long)]
    require: bool,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    /// Draw no charts
    #[arg(long)]
    no_charts: bool,
}

/// What the plan may do.
#[derive(Clone, Copy)]
enum Freedom {
    NoHedge,
    OneDelay,
    OwnOffsets,
}

impl HedgeArgs {
    /// Offsets of their own are planned by formulas for independent calls, and no client can follow them.
    fn freedom(&self, latencies: &Latencies, label: &str) -> Freedom {
        let is_free = matches!(self.export, None | Some(Target::Json))
            && self.persistence.is_none_or(|share| share == 0.0)
            && latencies.is_plain(label);
        if is_free { Freedom::OwnOffsets } else { Freedom::OneDelay }
    }

    /// Pooling unlike calls would let a slow one draw a quick one's time, so that is never the default.
    fn label<'a>(&'a self, latencies: &'a Latencies) -> Result<&'a str, String> {
        let mut labels = latencies.labels();
        match &self.label {
            Some(label) if latencies.has(label) => Ok(label),
            Some(label) => Err(unknown("label", label, labels.take(1_000))),
            None if labels.len() == 1 => Ok(labels.next().unwrap_or_default()),
            None => Err(format!(
                "{} has {} labels; choose one with --label, or pool them with --label all\n\n{}",
                self.latencies.display(),
                labels.len(),
                latency_table(latencies, self.reading.timeout(), 20)
            )),
        }
    }

    /// The scenario, with this `freedom` for its second policy.
    fn text(&self, label: &str, freedom: Freedom) -> Result<String, Failure> {
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let (path, name) = (
            std::path::absolute(&self.latencies)?,
            self.latencies.file_name().unwrap_or_default().to_string_lossy(),
        );
        let mut text = format!(
            "title = {}\nseed = {}\n\n[data.measured]\npath = {}\nformat = \"latencies\"\n",
            quoted(&name),
            self.seed,
            quoted(&path.to_string_lossy())
        );
        for (key, value) in self.reading.keys() {
            writeln!(text, "{key} = {}", quoted(&value))?;
        }
        if let Some(failures) = self.reading.reading().failures {
            writeln!(text, "failures = {failures}")?;
        }
        // A fixed schedule needs a listed service for each of its calls.
        let extra = (self.max_attempts - 1).min(if self.export == Some(Target::Grpc) {
            4
        } else {
            u32::MAX
        });
        let (copies, invoke) = match freedom {
            Freedom::NoHedge => (1, "\"first\"".into()),
            Freedom::OwnOffsets => (self.max_attempts, "\"staggered\"".into()),
            Freedom::OneDelay => (1, format!("{{ hedge = {{ count = {extra} }} }}")),
        };
        let services = vec![quoted(&format!("measured/{label}")); copies as usize].join(", ");
        let instances = (60.0 / (1.0 - self.target)).clamp(6e4, 1e7).round();
        let persistence = match self.persistence {
            Some(share) => format!("persistence = {share}"),
            None => "# persistence = 0.02".into(),
        };
        write!(
            text,
            "\n[activities.call]\nservices = [{services}]\n{persistence}   # the share of slow requests that would be as slow on any try\n\n\
             [workflows.request]\nflow = \"call\"\ninstances = {instances}\ndeadline = {}\ntarget = {}\n\n\
             [policies.today]\n\n[policies.hedged]\ninvoke = {invoke}\nlosers = \"abort\"\n",
            self.deadline.secs(),
            self.target
        )?;
        Ok(text)
    }
}

/// The records, and those that failed.
fn counts(summary: &LatencySummary) -> String {
    let percent = |count: u64| 100.0 * count as f64 / summary.records as f64;
    let mut text =
        format!("{} record{}", summary.records, if summary.records == 1 { "" } else { "s" });
    if summary.no_reply > 0 {
        text += &format!("; {:.2}% have no reply", percent(summary.no_reply));
    }
    if summary.refused > 0 {
        text += &format!(
            ", and {:.2}% failed in a way that no client repeats",
            percent(summary.refused)
        );
    }
    text
}

pub(super) fn hedge(args: &HedgeArgs) -> Result<ExitCode, Failure> {
    let name = file_name(&args.latencies.file_stem().unwrap_or_default().to_string_lossy());
    let out = args.out.clone().unwrap_or_else(|| Path::new("results").join(&name));
    Folder::check(&out)?;
    if args.target == 0.0 || args.deadline == Time::ZERO {
        return Err("--deadline and --target must be above zero".into());
    } else if let Some(path) = &args.scenario {
        super::console::require_new(path, "--scenario")?;
    }
    let latencies = Arc::new(Latencies::read(&args.latencies, &args.reading.reading())?);
    let label = args.label(&latencies)?;
    let load = |text: &str| {
        Scenario::with_latencies(text, Path::new(&format!("{name}.toml")), latencies.clone())
    };
    let mut text = args.text(label, args.freedom(&latencies, label))?;
    let mut scenario = load(&text)?;
    if Advice::needs_no_hedge(&scenario.points[0].experiment.model) {
        text = args.text(label, Freedom::NoHedge)?;
        scenario = load(&text)?;
    }
    let (points, model) =
        (simulate(&mut scenario, Settings::default())?, &scenario.points[0].experiment.model);
    let report = Report::new(&scenario, &points);
    let advice = report.advice().ok_or("nothing could be planned")?;
    let exported = args.export.filter(|_| advice.feasible).map(|target| {
        configuration(
            target,
            model,
            &points[0].policies[1].plan,
            args.client.method.as_deref(),
            false,
        )
        .map(|config| (target, config))
    });
    let exported = exported.transpose()?;

    let mut folder = Folder::open(&out)?;
    report.add_tables(&mut folder)?;
    folder.add("scenario.toml", |file| file.write_all(text.as_bytes()))?;
    if let Some((target, config)) = &exported {
        folder.add(target.file(), |file| writeln!(file, "{config:#}"))?;
    }
    report.add_page(
        report
            .usual_charts()
            .into_iter()
            .filter(|chart| !args.no_charts && chart.0 == "latency_tail")
            .collect(),
        &mut folder,
    )?;
    let mut manifest = report.manifest();
    manifest["command"] = "hedge".into();
    manifest["export"] = args.export.map(Target::file).into();
    let written = folder.commit(manifest)?;
    args.scenario
        .iter()
        .try_for_each(|path| write_file(path, |file| file.write_all(text.as_bytes())))?;

    let summary = latencies.summary(label, args.reading.timeout());
    if args.json {
        let config = exported.as_ref().map(|exported| &exported.1);
        say(format_args!(
            "{:#}\n",
            json!({ "format": latencies.format, "label": label, "records": summary.records, "taken": latencies.taken, "advice": advice, "configuration": config })
        ));
    } else {
        let read = format!(
            "{} ({}, label {label}): {}",
            scenario.title,
            latencies.format,
            counts(&summary)
        );
        say(format_args!(
            "{}\n{}\n\n{advice}",
            printable(&read),
            printable(&latencies.taken.to_string())
        ));
        match &exported {
            Some((target, config)) => {
                say(format_args!("\n{config:#}\n{}", args.client.remark(*target, true)))
            }
            None if args.export.is_some() => {
                say("\nNo configuration is written. Try a later --deadline or a lower --target.\n");
            }
            None => {}
        }
    }
    announce(&out, &written, args.json);
    Ok(ExitCode::from(u8::from(args.require && advice.judgement.verdict != Verdict::Met)))
}
