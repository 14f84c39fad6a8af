//! The `slackline` command: arguments, progress and exit statuses.

mod args;
mod data;
mod export;
mod hedge;
mod import;
mod job;
mod matching;
mod merge;
mod new;
mod plot;
mod reproduce;
mod run;

use crate::report::printable;
use args::{Cli, Command};
use clap::{CommandFactory, Parser};
use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

/// Whatever stops a command. Its text is all that is used.
type Failure = Box<dyn std::error::Error + Send + Sync>;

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
            std::io::stdout().write_all(&script).ok();
            Ok(ExitCode::SUCCESS)
        }
        Command::Data(command) => done(data::data(command)),
    };
    outcome.unwrap_or_else(|failure| {
        let prefix = if failure.is::<crate::scenario::Error>() { "" } else { "error: " };
        warn(format_args!("{prefix}{failure}"));
        ExitCode::from(2)
    })
}

/// Prints to standard output. A reader that has stopped reading is no error.
fn say(text: impl Display) {
    std::io::stdout().write_all(printable(&text.to_string()).as_bytes()).ok();
}

fn warn(text: impl Display) {
    writeln!(std::io::stderr(), "{}", printable(&text.to_string())).ok();
}
