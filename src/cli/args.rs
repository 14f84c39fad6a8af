//! The arguments that commands share, and those of the simpler commands.

use crate::data::{Reading, Synth, parse_duration, parse_share};
use crate::engine::Time;
use crate::plan::Target;
use crate::report::file_name;
use crate::study::Shard;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use std::path::PathBuf;

#[derive(Args)]
pub(super) struct CheckArgs {
    /// The scenario, a TOML file
    pub file: PathBuf,
    /// Change a value. KEY is a name from `[parameters]`, or a dotted path such as services.db.servers
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Args)]
pub(super) struct RunArgs {
    /// The scenario, a TOML file
    pub file: PathBuf,
    #[command(flatten)]
    pub study: StudyArgs,
    #[command(flatten)]
    pub scale: ScaleArgs,
    /// Also write events.csv, with a row for every instance, and chart what each server did
    #[arg(long, conflicts_with = "shard")]
    pub events: bool,
    /// Exit with status 1 unless every target is shown to be met
    #[arg(long, conflicts_with = "shard")]
    pub require: bool,
}

#[derive(Args)]
pub(super) struct ReproduceArgs {
    /// A paper, such as bach, or one figure, such as bach-fig9 [default: all]
    pub name: Option<String>,
    /// A WS-DREAM trace to use in place of the synthetic one
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Run at the paper's size, not at the size for a quick look
    #[arg(long)]
    pub full: bool,
    #[command(flatten)]
    pub study: StudyArgs,
    #[command(flatten)]
    pub scale: ScaleArgs,
}

#[derive(Args)]
pub(super) struct StudyArgs {
    /// Change a value. KEY is a name from `[parameters]`, or a dotted path such as services.db.servers
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// The folder for the results [default: results/NAME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The root of all random draws, in place of the scenario's
    #[arg(long)]
    pub seed: Option<u64>,
    /// Run only this policy. Repeat it for several
    #[arg(long, value_name = "NAME")]
    pub policy: Vec<String>,
    #[command(flatten)]
    pub output: OutputArgs,
}

impl StudyArgs {
    /// Where results go: as given, or else to the folder of the scenario with this `name`, or one `inside` it.
    pub fn folder(&self, name: &str, inside: Option<String>) -> PathBuf {
        self.out.clone().unwrap_or_else(|| {
            ["results".into(), file_name(name)].into_iter().chain(inside).collect()
        })
    }
}

#[derive(Args)]
pub(super) struct ScaleArgs {
    /// Run only part I of N, counted from 1, for `merge` to join
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Replicate until the main intervals are within this share of their figures, such as 1%
    #[arg(long, value_name = "SHARE", value_parser = precision, conflicts_with = "shard")]
    pub precision: Option<f64>,
}

fn precision(text: &str) -> Result<f64, &'static str> {
    parse_share(text)
        .ok()
        .filter(|&share| 0.0 < share && share < 1.0)
        .ok_or("must be a share above 0 and below 1, such as 1%")
}

impl ScaleArgs {
    pub fn subfolder(&self) -> Option<String> {
        self.shard.map(|Shard { index, count }| format!("shard-{index}-of-{count}"))
    }
}

#[derive(Args)]
pub(super) struct OutputArgs {
    /// The threads to use; results are the same on any number [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Print the results as JSON, in place of the tables
    #[arg(long)]
    pub json: bool,
    /// Draw no charts
    #[arg(long)]
    pub no_charts: bool,
}

#[derive(Args)]
pub(super) struct PlotArgs {
    /// The results: a CSV file, or the folder that has summary.csv
    pub csv: PathBuf,
    /// A swept key, `policy` or `scope`. Numbers give lines, and names give bars
    #[arg(long, value_name = "KEY")]
    pub x: String,
    /// The metric, such as latency_p99 or on_time_rate
    #[arg(long, value_name = "METRIC")]
    pub y: String,
    /// A scope such as pool:db, or a kind such as activity [default: the first kind with the metric]
    #[arg(long)]
    pub scope: Option<String>,
    /// Keep only the rows with these values, such as policy=first,hedged or lambda=4
    #[arg(long, value_name = "KEY=VALUES")]
    pub only: Vec<String>,
    /// Use a log scale for the key
    #[arg(long)]
    pub log_x: bool,
    /// Use a log scale for the metric
    #[arg(long)]
    pub log_y: bool,
    /// The chart's title
    #[arg(long)]
    pub title: Option<String>,
    /// A folder, or a file name that ends in .svg or .png [default: beside the CSV file]
    #[arg(long, value_name = "PATH")]
    pub out: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(super) enum DataCommand {
    /// Describe a file of latencies, or a WS-DREAM trace and its fastest services
    #[command(after_help = "Example:\n  slackline data inspect results.jtl")]
    Inspect {
        /// The trace: plain, .gz or .zip
        path: PathBuf,
        /// List this service. Repeat it for several
        #[arg(long, value_name = "NUMBER")]
        service: Vec<u32>,
        /// How many services to list
        #[arg(long, value_name = "N", default_value_t = 20)]
        top: usize,
        /// Print the description and every service as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        reading: Box<ReadingArgs>,
    },
    /// Write a synthetic trace in the style of WS-DREAM
    #[command(after_help = "Example:\n  slackline data synth --services 16 --out trace.txt.gz")]
    Synth {
        /// The file to write; compressed if its name ends in .gz
        #[arg(long, value_name = "FILE", default_value = "synthetic.txt.gz")]
        out: PathBuf,
        /// The callers
        #[arg(long, value_name = "N", default_value_t = Synth::default().users)]
        users: u32,
        /// The services
        #[arg(long, value_name = "N", default_value_t = Synth::default().services)]
        services: u32,
        /// The time slices
        #[arg(long, value_name = "N", default_value_t = Synth::default().slices)]
        slices: u32,
        /// The root of its random draws
        #[arg(long, default_value_t = Synth::default().seed)]
        seed: u64,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Reading latencies")]
pub(super) struct ReadingArgs {
    /// The unit of the times, where the file does not state it: s, ms, us or ns
    #[arg(long, value_parser = Reading::parse_unit)]
    unit: Option<Time>,
    /// The column of the times, by heading or number [default: found by its heading]
    #[arg(long)]
    column: Option<String>,
    /// The column that says what was called, or `none`
    #[arg(long, value_name = "COLUMN")]
    label_column: Option<String>,
    /// The column that says how a call ended, or `none`
    #[arg(long, value_name = "COLUMN")]
    outcome_column: Option<String>,
    /// The column that says when a call began, or `none`
    #[arg(long, value_name = "COLUMN")]
    start_column: Option<String>,
    /// Or the column that says when it ended
    #[arg(long, value_name = "COLUMN", conflicts_with = "start_column")]
    end_column: Option<String>,
    /// The column that says who called, or `none`
    #[arg(long, value_name = "COLUMN")]
    caller_column: Option<String>,
    /// The failed calls that the file leaves out or does not mark, as hey's and ab's do
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=1_000_000_000_000))]
    failures: Option<u64>,
    /// Count times of this or more as no reply
    #[arg(long, value_parser = parse_duration)]
    pub timeout: Option<Time>,
}

impl ReadingArgs {
    pub fn reading(&self) -> Reading {
        Reading {
            unit: self.unit,
            column: self.column.clone(),
            label_column: self.label_column.clone(),
            outcome_column: self.outcome_column.clone(),
            start_column: self.start_column.clone(),
            end_column: self.end_column.clone(),
            caller_column: self.caller_column.clone(),
            failures: self.failures,
        }
    }

    pub fn timeout(&self) -> Time {
        self.timeout.unwrap_or(Time::NEVER)
    }

    /// The same, as keys of `[data]`.
    pub fn keys(&self) -> impl Iterator<Item = (&'static str, String)> {
        let names = ["ns", "us", "ms", "s", "minutes", "hours"].into_iter();
        let unit = names
            .into_iter()
            .find(|name| Reading::parse_unit(name).ok() == self.unit)
            .map(String::from);
        let keys = [
            ("unit", unit),
            ("column", self.column.clone()),
            ("label_column", self.label_column.clone()),
            ("outcome_column", self.outcome_column.clone()),
            ("start_column", self.start_column.clone()),
            ("end_column", self.end_column.clone()),
            ("caller_column", self.caller_column.clone()),
            ("timeout", self.timeout.map(|time| time.secs().to_string())),
        ];
        keys.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }
}

#[derive(Args)]
#[command(next_help_heading = None)]
pub(super) struct ClientArgs {
    /// What the configuration applies to, as package.Service/Method or package.Service [default: every call]
    #[arg(long)]
    pub method: Option<String>,
}

impl ClientArgs {
    /// What to know before using a configuration. An `unnamed` one has no activity that names a method.
    pub fn remark(&self, target: Target, unnamed: bool) -> String {
        let mut remark = String::new();
        if unnamed && self.method.is_none() && target != Target::Json {
            remark +=
                "It applies to every call, and each must be safe to repeat; --method narrows it.\n";
        }
        remark + target.advice()
    }
}

/// Reads the name of a kind of client.
pub(super) fn target() -> impl TypedValueParser<Value = Target> {
    PossibleValuesParser::new(Target::ALL.map(Target::name)).try_map(|name| {
        Target::ALL.into_iter().find(|one| one.name() == name).ok_or("it is unknown")
    })
}
