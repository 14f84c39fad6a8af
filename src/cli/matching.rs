//! `match`.

use super::console::{Failure, say, warn};
use crate::data::{Criteria, Degree, Profile, Registry, parse_share};
use crate::report::match_table;
use crate::scenario::unknown;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  slackline match \"card payment\" --registry services.csv --input Order --output Receipt
  slackline match request.owls --registry services/ --ontologies ontology/ --all --json")]
pub(super) struct MatchArgs {
    /// The request: an OWL-S or TOML file, or words that describe the service
    #[arg(required_unless_present_any = ["input", "output"])]
    query: Option<String>,
    /// The profiles: an OWL-S, CSV or TOML file, or a folder of them
    #[arg(long, value_name = "PATH")]
    registry: PathBuf,
    /// The class hierarchies: an OWL, CSV or TOML file, or a folder of them
    #[arg(long, value_name = "PATH")]
    ontologies: Option<PathBuf>,
    /// A concept that is on offer. Repeat it for several
    #[arg(long, value_name = "CONCEPT")]
    input: Vec<String>,
    /// A concept that is wanted. Repeat it for several
    #[arg(long, value_name = "CONCEPT")]
    output: Vec<String>,
    /// The lowest degree to keep: exact, plug-in, subsumes, subsumed-by or fail [default: subsumed-by]
    #[arg(long, value_name = "DEGREE", value_parser = degree)]
    minimum: Option<Degree>,
    /// The degrees that are kept whatever their text score [default: exact,plug-in,subsumes]
    #[arg(long, value_name = "DEGREES", value_parser = degree, value_delimiter = ',')]
    filter: Option<Vec<Degree>>,
    /// The lowest text score to keep at any other degree
    #[arg(long, value_name = "SCORE", value_parser = parse_share, default_value_t = Criteria::default().similarity)]
    similarity: f64,
    /// The name's share of the text score; the rest is the description's
    #[arg(long, value_name = "SHARE", value_parser = parse_share, default_value_t = Criteria::default().name_weight)]
    name_weight: f64,
    /// Rank every service, also those that would not be kept
    #[arg(long)]
    all: bool,
    /// Print the ranking as JSON
    #[arg(long)]
    json: bool,
}

fn degree(text: &str) -> Result<Degree, String> {
    let found = Degree::NAMED.iter().find(|(name, _)| *name == text);
    found
        .map(|&(_, degree)| degree)
        .ok_or_else(|| unknown("degree", text, Degree::NAMED.map(|(name, _)| name)))
}

pub(super) fn find(args: MatchArgs) -> Result<(), Failure> {
    let query = args.query.unwrap_or_default();
    let is_file = Path::new(&query).is_file()
        || Path::new(&query).extension().is_some() && !query.contains(' ');
    let mut request = match is_file {
        true => Profile::read(query.as_ref())?,
        false => Profile { name: query.clone(), description: query, ..Profile::default() },
    };
    request.inputs.extend(args.input);
    request.outputs.extend(args.output);
    let registry = Registry::read(&args.registry, args.ontologies.as_deref())?;
    let doubts = request
        .inputs
        .iter()
        .chain(&request.outputs)
        .filter_map(|concept| registry.ontology.doubt(concept));
    doubts.for_each(|doubt| warn(format_args!("note: {doubt}")));
    let usual = Criteria::default();
    let criteria = Criteria {
        minimum: args.minimum.unwrap_or(usual.minimum),
        filter: args.filter.unwrap_or(usual.filter),
        similarity: args.similarity,
        name_weight: args.name_weight,
    };
    let mut ranking = registry.rank(&request, &criteria);
    ranking.retain(|one| one.kept || args.all);
    say(if args.json {
        serde_json::to_string_pretty(&ranking)? + "\n"
    } else {
        match_table(&ranking, registry.profiles.len())
    });
    Ok(())
}
