//! TF-IDF cosines between a request and every profile.

use crate::data::dialect::words;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::hash::Hash;

/// The words of `text`, without their commonest English endings.
pub(super) fn stems(text: &str) -> Vec<String> {
    let stem = |word: &str| {
        let bare =
            ["ies", "ing", "es", "s", "e", "y"].iter().find_map(|ending| word.strip_suffix(ending));
        bare.filter(|_| word.len() > 3).unwrap_or(word).to_owned()
    };
    words(text)
        .iter()
        .flat_map(|word| word.split(char::is_numeric))
        .filter(|word| !word.is_empty())
        .map(stem)
        .collect()
}

/// For each term, the documents that have it and its weight in each.
pub(super) struct Index<T> {
    postings: FxHashMap<T, Vec<(usize, f64)>>,
    documents: usize,
}

impl<T: Clone + Hash + Ord> Index<T> {
    pub fn new(documents: &[Vec<T>]) -> Self {
        let mut index = Index { postings: FxHashMap::default(), documents: documents.len() };
        for (number, terms) in documents.iter().enumerate() {
            for term in terms {
                let postings = index.postings.entry(term.clone()).or_default();
                postings.extend(
                    postings.last().is_none_or(|last| last.0 != number).then_some((number, 0.0)),
                );
            }
        }
        for (number, terms) in documents.iter().enumerate() {
            for (term, weight) in index.vector(terms) {
                let postings = index.postings.get_mut(term).expect("it was added");
                let place = postings.partition_point(|posting| posting.0 < number);
                postings[place].1 = weight;
            }
        }
        index
    }

    /// The weights of `terms`, of length 1.
    fn vector<'a>(&self, terms: &'a [T]) -> BTreeMap<&'a T, f64> {
        let mut weights = BTreeMap::new();
        terms.iter().for_each(|term| *weights.entry(term).or_default() += 1.0);
        for (term, weight) in &mut weights {
            let having = self.postings.get(*term).map_or(0, Vec::len) as f64;
            *weight =
                (1.0 + f64::ln(*weight)) * ((self.documents as f64 + 1.0) / (having + 0.5)).ln();
        }
        let length = weights.values().map(|weight| weight * weight).sum::<f64>().sqrt();
        weights.values_mut().for_each(|weight| *weight /= length);
        weights
    }

    /// The cosine of `terms` with each document.
    pub fn cosines(&self, terms: &[T]) -> Vec<f64> {
        let mut cosines = vec![0.0; self.documents];
        for (term, weight) in self.vector(terms) {
            self.postings
                .get(term)
                .into_iter()
                .flatten()
                .for_each(|&(document, own)| cosines[document] += weight * own);
        }
        cosines
    }
}
