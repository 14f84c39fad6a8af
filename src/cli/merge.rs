//! `merge`: joins shards into the results of one run.

use super::args::OutputArgs;
use super::job::{Job, Source, UNITS, in_pool};
use super::{Failure, reproduce, run};
use crate::data::digest;
use crate::report::{Folder, Units};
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
    files: BTreeMap<String, String>,
}

fn read(folder: &Path, units: &Units) -> Result<Manifest, String> {
    let manifest = fs::read(folder.join("manifest.json"))
        .ok()
        .and_then(|text| serde_json::from_slice::<Manifest>(&text).ok());
    let manifest =
        manifest.ok_or_else(|| format!("{} is not a finished shard", folder.display()))?;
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
        } else if own.fingerprint != first.fingerprint || shard.count != first.shard.count {
            return Err(format!("shard {shard} in {name} does not match shard {} in {place}: their scenario, data, options or version differ", first.shard).into());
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
        if job.fingerprint(&scenarios) != first.fingerprint {
            return Err(format!(
                "the shards were made by Slackline {}, and it or a data file has changed since",
                first.slackline
            )
            .into());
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
