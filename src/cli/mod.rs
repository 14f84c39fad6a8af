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
use std::sync::OnceLock;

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

/// Why output was lost. The command still writes its files, and fails at its end.
static UNPRINTED: OnceLock<std::io::Error> = OnceLock::new();

/// A reader that has stopped reading is no error.
fn print(bytes: &[u8]) {
    let mut out = std::io::stdout();
    if let Err(error) = out.write_all(bytes).and_then(|()| out.flush())
        && error.kind() != std::io::ErrorKind::BrokenPipe
    {
        UNPRINTED.get_or_init(|| error);
    }
}

fn say(text: impl Display) {
    print(printable(&text.to_string()).as_bytes());
}

/// Refuses to overwrite what stands at the `path` that `flag` names.
fn require_new(path: &std::path::Path, flag: &str) -> Result<(), Failure> {
    match path.symlink_metadata() {
        Ok(_) => {
            Err(format!("{} exists already; give another name with {flag}", path.display()).into())
        }
        Err(_) => Ok(()),
    }
}

fn warn(text: impl Display) {
    writeln!(std::io::stderr(), "{}", printable(&text.to_string())).ok();
}
