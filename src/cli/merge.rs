//! `merge`: joins shards into the results of one run.

use super::args::OutputArgs;
use super::console::{Failure, warn};
use super::job::{Job, Source, UNITS, in_pool};
use super::{reproduce, run};
use crate::data::digest;
use crate::report::{BUILD, Folder, Units};
use crate::study::{Settings, Shard};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  slackline run big.toml --shard 1/2 --out parts/1
  slackline run big.toml --shard 2/2 --out parts/2
  slackline merge parts/* --out results/big")]
pub(super) struct MergeArgs {
    /// The folder of every shard, in any order
    #[arg(value_name = "DIR", required = true)]
    shards: Vec<PathBuf>,
    /// The folder for the results
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Deserialize)]
struct Manifest {
    shard: Shard,
    fingerprint: String,
    job: Job,
    slackline: String,
    /// The first release did not state its build.
    build: Option<String>,
    files: BTreeMap<String, String>,
}

impl Manifest {
    fn is_of_this_build(&self) -> bool {
        self.build.as_deref() == Some(BUILD)
    }

    /// The fingerprints of two builds need not agree, so their jobs are compared.
    fn is_of_the_same_run(&self, other: &Manifest) -> bool {
        let same = if self.build == other.build && self.slackline == other.slackline {
            self.fingerprint == other.fingerprint
        } else {
            let [own, other] = [&self.job, &other.job];
            own.source == other.source && own.set == other.set && own.policies == other.policies
        };
        same && self.shard.count == other.shard.count
    }
}

/// Takes the shard's units as finished, unless another build made them.
fn read(folder: &Path, units: &Units) -> Result<Manifest, String> {
    let manifest = fs::read(folder.join("manifest.json"))
        .ok()
        .and_then(|text| serde_json::from_slice::<Manifest>(&text).ok());
    let manifest =
        manifest.ok_or_else(|| format!("{} is not a finished shard", folder.display()))?;
    if !manifest.is_of_this_build() {
        return Ok(manifest);
    }
    let whole = digest(&folder.join(UNITS)).ok().as_ref() == manifest.files.get(UNITS);
    let bytes = fs::read(folder.join(UNITS)).ok().filter(|_| whole);
    units.load(&bytes.ok_or_else(|| {
        format!("shard {} in {} is damaged; run it again", manifest.shard, folder.display())
    })?);
    Ok(manifest)
}

pub(super) fn merge(args: &MergeArgs) -> Result<(), Failure> {
    Folder::check(&args.out)?;
    let (units, mut seen) = (Units::open(None, false), BTreeMap::new());
    let all = args
        .shards
        .iter()
        .map(|folder| Ok((read(folder, &units)?, folder)))
        .collect::<Result<Vec<_>, String>>()?;
    let (first, place) = (&all[0].0, all[0].1.display());
    for (own, folder) in &all {
        let (shard, name) = (own.shard, folder.display());
        if args.out.canonicalize().ok() == folder.canonicalize().ok() {
            return Err(format!("--out is the folder of shard {shard}; give another").into());
        } else if !own.is_of_the_same_run(first) {
            return Err(format!("shard {shard} in {name} does not match shard {} in {place}: their scenario, data or options differ", first.shard).into());
        } else if let Some(other) = seen.insert(shard.index, folder) {
            return Err(format!(
                "shard {shard} is given twice: in {} and in {name}",
                other.display()
            )
            .into());
        }
    }
    let missing: Vec<String> = (1..=first.shard.count)
        .filter(|index| !seen.contains_key(index))
        .map(|index| Shard { index, ..first.shard }.to_string())
        .collect();
    if !missing.is_empty() {
        let more = if missing.len() > 30 {
            format!(" and {} more", missing.len() - 30)
        } else {
            String::new()
        };
        return Err(format!(
            "these shards are missing: {}{more}",
            missing[..missing.len().min(30)].join(", ")
        )
        .into());
    }
    // Data files are looked for where the shards found them, or else from here.
    let (job, out) = (
        &first.job,
        if first.job.folder == std::env::current_dir()? {
            args.out.clone()
        } else {
            std::path::absolute(&args.out)?
        },
    );
    std::env::set_current_dir(&job.folder).ok();
    in_pool(args.output.threads, || {
        let mut scenarios = job.load()?;
        for (own, folder) in &all {
            // The papers' scenarios are part of a build, and change with it.
            let comparable = own.is_of_this_build() || matches!(job.source, Source::File { .. });
            if comparable && job.fingerprint(&scenarios, &own.slackline) != own.fingerprint {
                let (shard, name) = (own.shard, folder.display());
                return Err(format!(
                    "a data file has changed since shard {shard} in {name} was run"
                )
                .into());
            }
        }
        let foreign = all.iter().filter(|(own, _)| !own.is_of_this_build());
        let foreign: Vec<String> = foreign.map(|(own, _)| own.shard.to_string()).collect();
        if !foreign.is_empty() {
            warn(format_args!(
                "note: another build of Slackline made {} of the {} shards ({}{}), so their units are run again",
                foreign.len(),
                all.len(),
                foreign[..foreign.len().min(5)].join(", "),
                if foreign.len() > 5 { ", ..." } else { "" }
            ));
        }
        match job.source {
            Source::File { .. } => run::conclude(
                &mut scenarios[0],
                Settings { journal: Some(&units.of(0)), ..job.settings() },
                &args.output,
                &out,
                false,
            )
            .map(drop),
            Source::Papers { .. } => {
                reproduce::conclude(job, scenarios, (&units, None), &args.output, &out)
            }
        }
    })
}
