//! Reads `[registries]`, and the services that an activity takes from one.

use super::data::Files;
use super::field::{Field, Table};
use super::problem::unknown;
use crate::data::{Criteria, Degree, Ontology, Profile, Registry};
use crate::model::Service;
use indexmap::IndexMap;
use std::collections::HashMap;
use std::sync::Arc;

pub(super) struct Registries<'a> {
    /// `None` if it could not be read, which has been reported.
    all: IndexMap<&'a str, Option<Arc<Registry>>>,
    /// The services that have been found, each with its registry.
    found: HashMap<String, (&'a str, Service)>,
}

fn registry(name: &str, field: Field, files: &mut Files) -> Option<Arc<Registry>> {
    let table = field.table();
    let given = table.one_of(&["path", "synthetic"])?;
    if given.key == "synthetic" {
        let (table, mut seed) = (given.table(), 1);
        table.set(&mut seed, "seed", |field| field.whole(0..=u64::MAX));
        let numbers = 1..=table.require("services")?.whole(1..=100_000)?;
        let profiles =
            numbers.map(|number: u32| Profile::synthetic(format!("{name} {number}"), seed));
        return Some(Arc::new(Registry::new(profiles.collect(), Ontology::default())));
    }
    let paths = (files.path(given)?, table.get("ontologies").and_then(|field| files.path(field)));
    if !files.registries.contains_key(&paths) {
        let registry = Registry::read(&paths.0, paths.1.as_deref())
            .map_err(|error| field.fail_here(error))
            .ok()?;
        files.registries.insert(paths.clone(), Arc::new(registry));
    }
    files.registries.get(&paths).cloned()
}

impl<'a> Registries<'a> {
    pub fn read(top: &Table<'a>, files: &mut Files) -> Self {
        let all = top
            .named("registries")
            .into_iter()
            .map(|(name, field)| (name, registry(name, field, files)));
        Registries { all: all.collect(), found: HashMap::new() }
    }

    pub fn service(&self, name: &str) -> Option<Service> {
        self.found.get(name).map(|(_, service)| service.clone())
    }

    /// The names of the services that `{ match = ... }` or `{ random = ... }` gives, and how many of
    /// them are drawn. One that is `defined` under `[services]` is simulated as it is there.
    pub fn find(
        &mut self,
        field: Field<'a>,
        files: &mut Files,
        defined: impl Fn(&str) -> bool,
    ) -> Option<(Vec<String>, Option<usize>)> {
        let field = field.variant()?;
        let table = field.table();
        let from = if self.all.len() == 1 && table.get("from").is_none() {
            self.all.keys().next().copied()
        } else {
            let from = table.require("from")?;
            let name = from.text()?;
            from.found(
                self.all
                    .contains_key(name)
                    .then_some(name)
                    .ok_or_else(|| Some(unknown("registry", name, self.all.keys().copied()))),
            )
        }?;
        let registry = self.all[from].clone()?;
        let (profiles, drawn) = match field.key {
            "match" => (matches(field, &table, &registry, files)?, None),
            _ => (
                registry.profiles.iter().collect(),
                Some(table.require("count")?.whole(1..=registry.profiles.len())?),
            ),
        };
        for profile in profiles.iter().filter(|profile| !defined(&profile.service)) {
            let name = &profile.service;
            let Some(service) = profile.to_service() else {
                field.fail_here(format_args!("the profile of `{name}` gives no response time; add one, or define the service under `[services]`"));
                return None;
            };
            let (first, _) = self.found.entry(name.clone()).or_insert((from, service));
            if *first != from {
                field.fail_here(format_args!(
                    "registries `{first}` and `{from}` both have a service `{name}`"
                ));
                return None;
            }
        }
        Some((profiles.iter().map(|profile| profile.service.clone()).collect(), drawn))
    }
}

fn matches<'r>(
    field: Field,
    table: &Table,
    registry: &'r Registry,
    files: &mut Files,
) -> Option<Vec<&'r Profile>> {
    let mut request = match table.get("request") {
        Some(file) => {
            Profile::read(&files.path(file)?).map_err(|error| file.fail_here(error)).ok()?
        }
        None => Profile::default(),
    };
    let text = |field: Field| field.text().map(String::from);
    let concept = |field: Field| {
        field
            .found(registry.ontology.doubt(field.text()?).map_or(Ok(()), |doubt| Err(Some(doubt))))
            .and(text(field))
    };
    table.set(&mut request.name, "name", text);
    table.set(&mut request.description, "description", text);
    table.set(&mut request.inputs, "inputs", |field| field.items(concept));
    table.set(&mut request.outputs, "outputs", |field| field.items(concept));
    let (mut criteria, mut top) = (Criteria::default(), usize::MAX);
    table.set(&mut criteria.minimum, "minimum", |field| field.word(&Degree::NAMED));
    table.set(&mut criteria.filter, "filter", |field| field.items(|one| one.word(&Degree::NAMED)));
    table.set(&mut criteria.similarity, "similarity", Field::share);
    table.set(&mut criteria.name_weight, "name_weight", Field::share);
    table.set(&mut top, "top", |field| field.whole(1..=1_000_000));
    let ranking = registry.rank(&request, &criteria);
    let kept: Vec<&Profile> =
        ranking.iter().filter(|one| one.kept).map(|one| one.profile).take(top).collect();
    if kept.is_empty() {
        field.fail_here(format_args!(
            "no service matches; the nearest is `{}`. `slackline match --all` shows why",
            ranking[0].profile.service
        ));
    }
    Some(kept).filter(|kept| !kept.is_empty())
}
