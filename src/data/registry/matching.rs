//! Ranks a registry's services by how well they match a request, in words and in concepts.

use super::Profile;
use super::ontology::{Ancestry, Ontology};
use super::text::{Index, stems};
use indexmap::IndexSet;
use serde::Serialize;

/// What is left of a similarity after one step in the hierarchy.
const STEP: f64 = 0.85;
/// Concepts of which neither is a kind of the other are this many steps further apart.
const TURN: u32 = 4;

/// How well a concept that is supplied serves for one that is needed, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Degree {
    /// Neither is a kind of the other.
    Fail,
    /// It is more general, and so may not do.
    SubsumedBy,
    /// It is a kind of the needed one.
    Subsumes,
    /// It is one step below the needed one.
    PlugIn,
    /// They are equivalent.
    Exact,
}

impl Degree {
    /// Each with its name.
    pub const NAMED: [(&str, Degree); 5] = [
        ("fail", Degree::Fail),
        ("subsumed-by", Degree::SubsumedBy),
        ("subsumes", Degree::Subsumes),
        ("plug-in", Degree::PlugIn),
        ("exact", Degree::Exact),
    ];
}

/// Which services are kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Criteria {
    /// The lowest degree.
    pub minimum: Degree,
    /// The degrees at which the text does not matter.
    pub filter: Vec<Degree>,
    /// The lowest text score at any other: the paper's Sim0.
    pub similarity: f64,
    /// The name's share of the text score, λa / (λa + λb).
    pub name_weight: f64,
}

impl Default for Criteria {
    fn default() -> Criteria {
        let filter = vec![Degree::Exact, Degree::PlugIn, Degree::Subsumes];
        Criteria { minimum: Degree::SubsumedBy, filter, similarity: 0.1, name_weight: 0.5 }
    }
}

/// How one service matches a request.
#[derive(Clone, Debug, Serialize)]
pub struct Match<'a> {
    /// The service.
    #[serde(flatten)]
    pub profile: &'a Profile,
    /// What it is ranked by: the mean of the next three, each from 0 to 1.
    pub score: f64,
    /// How alike the names and the descriptions are.
    pub text: f64,
    /// How near its outputs are to those wanted, times how near the inputs are to each other.
    pub semantic: f64,
    /// How many rare classes its inputs and outputs have in common with the request's.
    pub overlap: f64,
    /// The lower of its degrees for inputs and outputs; none for a request without concepts.
    pub degree: Option<Degree>,
    /// Whether it meets the criteria.
    pub kept: bool,
}

/// Service profiles, indexed for matching.
pub struct Registry {
    /// The profiles.
    pub profiles: Vec<Profile>,
    /// The concepts that they use.
    pub ontology: Ontology,
    /// Each profile's inputs and outputs, as places in `used`.
    signatures: Vec<[Vec<usize>; 2]>,
    used: Vec<Ancestry>,
    /// Of names and descriptions, and of the classes of inputs and outputs.
    words: [Index<String>; 2],
    classes: [Index<usize>; 2],
}

/// A request's concept against one of a service: their similarity, and the steps up from the first
/// to the second and from the second to the first.
#[derive(Clone, Copy, Default)]
struct Kinship(f64, [Option<u32>; 2]);

fn kinship(one: &Ancestry, other: &Ancestry) -> Kinship {
    let (mut nearest, mut ups) = (None::<u32>, [None::<u32>; 2]);
    let lower = |least: &mut Option<u32>, steps: u32| {
        *least = Some(least.map_or(steps, |least| least.min(steps)))
    };
    for (own, theirs) in one.iter().filter_map(|(class, &own)| Some((own, *other.get(class)?))) {
        lower(&mut nearest, own + theirs + if own == 0 || theirs == 0 { 0 } else { TURN });
        [(theirs, own), (own, theirs)]
            .into_iter()
            .zip(&mut ups)
            .filter(|((level, _), _)| *level == 0)
            .for_each(|((_, steps), up)| lower(up, steps));
    }
    Kinship(nearest.map_or(0.0, |steps| STEP.powi(steps as i32)), ups)
}

/// `up` leads from the supplied concept to the needed one, and `down` back.
fn degree(up: Option<u32>, down: Option<u32>) -> Degree {
    match (up, down) {
        (Some(_), Some(_)) => Degree::Exact,
        (Some(1), None) => Degree::PlugIn,
        (Some(_), None) => Degree::Subsumes,
        (None, Some(_)) => Degree::SubsumedBy,
        (None, None) => Degree::Fail,
    }
}

/// How well each of `needed` things is served by the best of `supplied`: the mean and the worst.
fn cover(
    needed: usize,
    supplied: usize,
    fit: impl Fn(usize, usize) -> (f64, Degree),
) -> (f64, Degree) {
    let best = |need| {
        (0..supplied)
            .map(|supply| fit(need, supply))
            .fold((0.0, Degree::Fail), |a, b| (b.0.max(a.0), a.1.max(b.1)))
    };
    let (sum, worst) =
        (0..needed).map(best).fold((0.0, Degree::Exact), |a, b| (a.0 + b.0, a.1.min(b.1)));
    (if needed == 0 { 1.0 } else { sum / needed as f64 }, worst)
}

fn classes<'a>(ancestries: impl Iterator<Item = &'a Ancestry>) -> Vec<usize> {
    let all: std::collections::BTreeSet<usize> =
        ancestries.flat_map(|one| one.keys().copied()).collect();
    all.into_iter().collect()
}

impl Registry {
    /// Indexes `profiles`.
    pub fn new(profiles: Vec<Profile>, mut ontology: Ontology) -> Registry {
        let mut used = IndexSet::new();
        let mut places = |concepts: &Vec<String>| {
            concepts.iter().map(|concept| used.insert_full(ontology.add(concept)).0).collect()
        };
        let signatures: Vec<[Vec<usize>; 2]> =
            profiles.iter().map(|p| [&p.inputs, &p.outputs].map(&mut places)).collect();
        let used: Vec<Ancestry> =
            used.into_iter().map(|concept| ontology.ancestry(concept)).collect();
        let words = [0, 1].map(|k| {
            Index::new(
                &profiles.iter().map(|p| stems([&p.name, &p.description][k])).collect::<Vec<_>>(),
            )
        });
        let classes = [0, 1].map(|k| {
            Index::new(
                &signatures
                    .iter()
                    .map(|own| classes(own[k].iter().map(|&at| &used[at])))
                    .collect::<Vec<_>>(),
            )
        });
        Registry { profiles, ontology, signatures, used, words, classes }
    }

    /// Every service, the best match first.
    pub fn rank(&self, request: &Profile, criteria: &Criteria) -> Vec<Match<'_>> {
        let ancestry = |concept: &String| {
            self.ontology.find(concept).map(|c| self.ontology.ancestry(c)).unwrap_or_default()
        };
        let asked = [&request.inputs, &request.outputs]
            .map(|all| all.iter().map(ancestry).collect::<Vec<_>>());
        let kin = asked.each_ref().map(|all| {
            all.iter()
                .map(|one| self.used.iter().map(|other| kinship(one, other)).collect())
                .collect::<Vec<Vec<_>>>()
        });
        let words =
            [0, 1].map(|k| self.words[k].cosines(&stems([&request.name, &request.description][k])));
        let overlaps = [0, 1].map(|k| self.classes[k].cosines(&classes(asked[k].iter())));
        let (offered, wanted) = (asked[0].len(), asked[1].len());
        let judge = |(index, (profile, [inputs, outputs])): (usize, (_, &[Vec<usize>; 2]))| {
            let input = |need: usize, offer: usize| {
                let Kinship(similarity, [up, down]) = kin[0][offer][inputs[need]];
                (similarity, degree(up, down))
            };
            let output = |want: usize, supply: usize| {
                let Kinship(similarity, [down, up]) = kin[1][want][outputs[supply]];
                (similarity, degree(up, down))
            };
            let (fed, served) =
                (cover(inputs.len(), offered, input), cover(wanted, outputs.len(), output));
            // A service that ignores what is offered is usable, but seldom what was meant.
            let used = cover(offered, inputs.len(), |offer, need| input(need, offer));
            let degree = (offered + wanted > 0).then(|| fed.1.min(served.1));
            let semantic = degree.map_or(0.0, |_| served.0 * fed.0.midpoint(used.0));
            let text = criteria.name_weight * words[0][index]
                + (1.0 - criteria.name_weight) * words[1][index];
            let overlap = overlaps[0][index].midpoint(overlaps[1][index]);
            let kept = degree.is_none_or(|degree| degree >= criteria.minimum)
                && (degree.is_some_and(|degree| criteria.filter.contains(&degree))
                    || text >= criteria.similarity);
            Match {
                profile,
                score: (text + semantic + overlap) / 3.0,
                text,
                semantic,
                overlap,
                degree,
                kept,
            }
        };
        let mut all: Vec<Match> =
            self.profiles.iter().zip(&self.signatures).enumerate().map(judge).collect();
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        all
    }
}
