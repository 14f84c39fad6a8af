//! Class hierarchies.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// How one concept stands to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Link {
    Below,
    Above,
    Same,
}

/// What one file says, and the two names by which addresses can mean that file.
#[derive(Default)]
pub(super) struct Source {
    pub file: String,
    pub base: String,
    pub links: Vec<(String, Link, String)>,
}

/// Concepts, and which are kinds of which.
#[derive(Default)]
pub struct Ontology {
    /// The file that a base address or a file name stands for.
    files: FxHashMap<String, String>,
    concepts: IndexSet<String>,
    /// Each concept's parents, one step away, and its equivalents, none.
    parents: Vec<Vec<(usize, u32)>>,
    /// The concept that a bare name means, unless several have that name.
    bare: FxHashMap<String, Option<usize>>,
}

/// A concept and all above it, each with the steps to it.
pub(super) type Ancestry = FxHashMap<usize, u32>;

/// A concept's name without its ontology's address.
pub(super) fn local_name(concept: &str) -> &str {
    concept.rsplit(['#', '/']).next().unwrap_or(concept)
}

impl Ontology {
    pub(super) fn new(sources: &[Source]) -> Ontology {
        let mut ontology = Ontology::default();
        for Source { file, base, .. } in sources.iter().filter(|source| !source.file.is_empty()) {
            ontology.files.extend([base, file].map(|name| (name.clone(), file.clone())));
        }
        // Everything is a Thing, so being one says nothing.
        let links = sources.iter().flat_map(|source| &source.links);
        for (concept, link, other) in links.filter(|(.., other)| !other.ends_with("/owl#Thing")) {
            let (concept, other) = (ontology.add(concept), ontology.add(other));
            if *link != Link::Above {
                ontology.parents[concept].push((other, u32::from(*link == Link::Below)));
            }
            if *link != Link::Below {
                ontology.parents[other].push((concept, u32::from(*link == Link::Above)));
            }
        }
        ontology
    }

    /// An address whose last part names one of the files means that file, on whatever host.
    fn canonical(&self, concept: &str) -> String {
        let Some((address, name)) = concept.rsplit_once('#') else { return concept.to_lowercase() };
        let file = self.files.get(address).or_else(|| self.files.get(local_name(address)));
        format!("{}#{name}", file.map_or(address, String::as_str))
    }

    pub(super) fn add(&mut self, concept: &str) -> usize {
        self.find(concept).unwrap_or_else(|| {
            let index = self.concepts.insert_full(self.canonical(concept)).0;
            self.bare
                .entry(local_name(concept).to_lowercase())
                .and_modify(|only| *only = None)
                .or_insert(Some(index));
            self.parents.push(Vec::new());
            index
        })
    }

    pub(super) fn find(&self, concept: &str) -> Option<usize> {
        let canonical = self.canonical(concept);
        // A plain hierarchy has bare names, where OWL-S profiles have addresses.
        let plain = || self.concepts.get_index_of(&local_name(concept).to_lowercase());
        self.concepts
            .get_index_of(&canonical)
            .or_else(|| *self.bare.get(&canonical)?)
            .or_else(plain)
    }

    /// Why `concept` cannot be matched with any other, if so.
    pub fn doubt(&self, concept: &str) -> Option<String> {
        let name = local_name(concept).to_lowercase();
        let namesakes =
            self.concepts.iter().filter(|other| local_name(other).to_lowercase() == name);
        self.find(concept).is_none().then(|| {
            match &namesakes.take(5).cloned().collect::<Vec<_>>()[..] {
                [] => format!("no profile or ontology has the concept `{concept}`"),
                others => format!(
                    "the concept `{concept}` is not known by that name; write one of: {}",
                    others.join(", ")
                ),
            }
        })
    }

    pub(super) fn ancestry(&self, concept: usize) -> Ancestry {
        let (mut found, mut open) = (Ancestry::default(), VecDeque::from([(concept, 0)]));
        while let Some((concept, steps)) = open.pop_front() {
            if *found.entry(concept).or_insert(steps + 1) <= steps {
                continue;
            }
            found.insert(concept, steps);
            for &(parent, step) in &self.parents[concept] {
                if step == 0 {
                    open.push_front((parent, steps))
                } else {
                    open.push_back((parent, steps + 1))
                }
            }
        }
        found
    }
}
