//! `import`.

use super::console::{Failure, say, warn};
use crate::report::{file_name, write_file};
use crate::scenario::{self, Overrides, Scenario};
use std::path::{Path, PathBuf};

/// The placeholders that are listed one by one.
const LISTED: usize = 60;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  slackline import invoice.bpmn && slackline run invoice.toml")]
pub(super) struct ImportArgs {
    /// A WfFormat JSON, Pegasus DAX or BPMN 2.0 file
    file: PathBuf,
    /// The scenario to write, or - for standard output; it never overwrites a file [default: NAME.toml]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(super) fn import(args: &ImportArgs) -> Result<(), Failure> {
    let name = file_name(&args.file.file_stem().unwrap_or_default().to_string_lossy());
    let path = args.out.clone().unwrap_or_else(|| format!("{name}.toml").into());
    let printed = path == Path::new("-");
    if !printed {
        super::console::require_new(&path, "--out")?;
    }
    let imported = scenario::import(&args.file)?;
    Scenario::parse(&imported.text, &path, &Overrides::default())?;
    let mut list: String =
        imported.placeholders.iter().take(LISTED).map(|what| format!("\n  {what}")).collect();
    list.extend(
        imported
            .placeholders
            .len()
            .checked_sub(LISTED + 1)
            .map(|more| format!("\n  and {} more", more + 1)),
    );
    let list = if list.is_empty() {
        list
    } else {
        format!("The file does not give these, so the scenario has placeholders:{list}\n")
    };
    if printed {
        say(imported.text);
        warn(list.trim_end());
    } else {
        write_file(&path, |file| file.write_all(imported.text.as_bytes()))?;
        say(format_args!("{list}Wrote {0}. Run it with: slackline run {0}\n", path.display()));
    }
    Ok(())
}
