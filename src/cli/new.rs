//! `new`.

use super::console::{Failure, say};
use crate::report::write_file;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(super) struct NewArgs {
    /// What to start from
    #[arg(value_enum, default_value = "hedging")]
    pub template: Template,
    /// The file to write, or - for standard output [default: TEMPLATE.toml]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Template {
    /// Interchangeable services from a trace, called in parallel, in sequence or staggered
    Hedging,
    /// One queue, to sweep over its arrival rate
    Queue,
    /// A workflow with branches, a loop and shared servers
    Workflow,
}

pub(super) fn new(args: &NewArgs) -> Result<(), Failure> {
    let (name, text) = match args.template {
        Template::Hedging => {
            ("hedging.toml", include_str!("../../scenarios/templates/hedging.toml"))
        }
        Template::Queue => ("queue.toml", include_str!("../../scenarios/templates/queue.toml")),
        Template::Workflow => {
            ("workflow.toml", include_str!("../../scenarios/templates/workflow.toml"))
        }
    };
    let path = args.out.as_deref().unwrap_or(Path::new(name));
    if path == Path::new("-") {
        say(text);
    } else {
        super::console::require_new(path, "--out")?;
        write_file(path, |file| file.write_all(text.as_bytes()))?;
        say(format_args!("Wrote {0}. Run it with: slackline run {0}\n", path.display()));
    }
    Ok(())
}
