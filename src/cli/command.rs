//! The list of commands, and the exit status of each.

use super::args::{CheckArgs, DataCommand, PlotArgs, ReproduceArgs, RunArgs, StudyArgs};
use super::console::{Failure, UNPRINTED, print, say, warn};
use super::{data, export, hedge, import, matching, merge, new, plot, reproduce, run};
use clap::{CommandFactory, Parser, Subcommand};
use std::path::PathBuf;
use std::process::ExitCode;

/// Which policy gets a workflow of services done by its deadline, how surely, and at what cost?
#[derive(Parser)]
#[command(
    name = "slackline",
    version,
    after_help = "\
Examples:
  slackline new && slackline run hedging.toml
  slackline hedge results.jtl --deadline 300ms --target 99.9% --export grpc
  slackline new queue && slackline sweep queue.toml --vary lambda=0.1:0.9:0.1"
)]
struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate every policy of a scenario, over its `[sweep]` if it has one
    #[command(
        after_help = "Example:\n  slackline run order.toml --set services.db.servers=2 --precision 1%"
    )]
    Run(RunArgs),
    /// Simulate a scenario over a grid of values
    #[command(after_help = "Example:\n  slackline sweep queue.toml --vary lambda=0.1:0.9:0.1")]
    Sweep {
        /// A key and its values: a,b,c or FROM:TO:STEP, with its end. Repeat it for a grid
        #[arg(long, value_name = "KEY=VALUES", required = true)]
        vary: Vec<String>,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Plan every policy and predict its figures, without simulating
    #[command(after_help = "Example:\n  slackline plan hedging.toml --policy planned")]
    Plan {
        /// The scenario, a TOML file
        file: PathBuf,
        #[command(flatten)]
        study: StudyArgs,
    },
    /// Find the cheapest hedging for a file of measured latencies, and configure a client
    Hedge(hedge::HedgeArgs),
    /// Write a policy as a client's configuration, and simulate what the client will do
    Export(export::ExportArgs),
    /// Turn a WfFormat, Pegasus DAX or BPMN file into a scenario
    Import(import::ImportArgs),
    /// Run the papers' figures and judge their claims
    #[command(after_help = "Example:\n  slackline reproduce son")]
    Reproduce(ReproduceArgs),
    /// List every problem of a scenario, and show each pool's load
    #[command(after_help = "Example:\n  slackline check order.toml")]
    Check(CheckArgs),
    /// Chart a metric from summary.csv or timing.csv
    #[command(
        after_help = "Example:\n  slackline plot results/queue --x lambda --y latency_p99 --log-y"
    )]
    Plot(PlotArgs),
    /// Rank the services of a registry by how well they match a request
    Match(matching::MatchArgs),
    /// Write a commented scenario to start from
    #[command(after_help = "Example:\n  slackline new workflow --out order.toml")]
    New(new::NewArgs),
    /// Describe a trace, or make a synthetic one
    #[command(subcommand)]
    Data(DataCommand),
    /// Join the shards of a run
    Merge(merge::MergeArgs),
    /// Print a JSON Schema of scenario files, for editors
    #[command(after_help = "Example:\n  slackline schema > scenario.schema.json")]
    Schema,
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(slackline completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process's arguments name. The exit status is 0 when it is done, 1 under
/// `--require` if a target is not shown to be met, and 2 for bad input.
pub fn main() -> ExitCode {
    let done = |result: Result<(), Failure>| result.map(|()| ExitCode::SUCCESS);
    let outcome = match Cli::parse().command {
        Command::Run(args) => run::run(&args, &[]),
        Command::Sweep { vary, run } => run::run(&run, &vary),
        Command::Plan { file, study } => done(run::plan_only(&file, &study)),
        Command::Hedge(args) => hedge::hedge(&args),
        Command::Export(args) => done(export::export(&args)),
        Command::Import(args) => done(import::import(&args)),
        Command::Reproduce(args) => done(reproduce::reproduce(&args)),
        Command::Check(args) => done(run::check(&args)),
        Command::Plot(args) => done(plot::plot(args)),
        Command::Match(args) => done(matching::find(args)),
        Command::New(args) => done(new::new(&args)),
        Command::Merge(args) => done(merge::merge(&args)),
        Command::Schema => {
            say(format_args!("{:#}\n", crate::scenario::schema()));
            Ok(ExitCode::SUCCESS)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "slackline", &mut script);
            print(&script);
            Ok(ExitCode::SUCCESS)
        }
        Command::Data(command) => done(data::data(command)),
    };
    let printed = |code| match UNPRINTED.get() {
        Some(error) => Err(format!("standard output cannot be written: {error}").into()),
        None => Ok(code),
    };
    outcome.and_then(printed).unwrap_or_else(|failure| {
        let prefix = if failure.is::<crate::scenario::Error>() { "" } else { "error: " };
        warn(format_args!("{prefix}{failure}"));
        ExitCode::from(2)
    })
}
