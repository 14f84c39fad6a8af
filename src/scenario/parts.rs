//! Reads pools, services and activities, and puts into the model those that a flow reaches.

use super::data::{self, Files, Source};
use super::distribution;
use super::field::{Field, Lookup, Table};
use super::problem::unknown;
use super::registry::Registries;
use crate::data::Latencies;
use crate::engine::Time;
use crate::model::{
    Activity, Change, DataSet, Distribution, Generator, Model, Pool, Service, Workflow,
};
use indexmap::IndexMap;
use std::collections::HashMap;
use std::sync::Arc;

/// A data set's place in `[data]`, and a service's number or label in it.
type Traced = (usize, Result<u32, String>);

#[derive(Clone)]
struct ServiceEntry<'a> {
    service: Service,
    pool: Option<PoolEntry<'a>>,
    traced: Option<Traced>,
}

#[derive(Clone)]
enum PoolEntry<'a> {
    Own(Pool),
    Shared(&'a str),
}

pub(super) struct Parts<'a, 'f> {
    pub model: Model,
    pub files: &'f mut Files,
    /// Whether every table could be read, so that a name which is not found is really unknown.
    complete: bool,
    sources: IndexMap<&'a str, Source<'a>>,
    pools: IndexMap<&'a str, Pool>,
    pool_tables: Vec<(&'a str, Table<'a>)>,
    services: IndexMap<&'a str, ServiceEntry<'a>>,
    registries: Registries<'a>,
    /// With the names of its services, and how many of them each replication draws, if not all.
    activities: IndexMap<&'a str, (Activity, Vec<String>, Option<usize>)>,
    /// Where the parts that are in use stand in the model.
    pool_index: HashMap<&'a str, usize>,
    service_index: HashMap<String, usize>,
    activity_index: HashMap<&'a str, usize>,
    traced: Vec<(usize, Traced)>,
}

fn pool(name: &str, servers: Option<Field>, table: &Table) -> Pool {
    let mut pool = Pool::new(name, servers.and_then(|f| f.whole(0..=u32::MAX)).unwrap_or(1));
    pool.servers = pool
        .servers
        .saturating_mul(table.get("agents").and_then(|f| f.whole(1..=u32::MAX)).unwrap_or(1));
    pool.waiting_room = table.get("waiting_room").and_then(|f| f.whole(0..=u32::MAX));
    pool
}

fn change(field: Field) -> Option<Change> {
    let table = field.table();
    let (time, failure) = (
        table.get("time").and_then(distribution::read),
        table.get("failure").and_then(Field::share),
    );
    let scale = table.get("scale").and_then(Field::positive).unwrap_or(1.0);
    Some(Change { at: table.require("at")?.duration()?, time, scale, failure })
}

fn placeholder(name: &str) -> Service {
    Service::new(name, Distribution::Constant(Time::ZERO))
}

impl<'a, 'f> Parts<'a, 'f> {
    pub fn read(top: &Table<'a>, files: &'f mut Files) -> Self {
        let sources = top
            .named("data")
            .into_iter()
            .map(|(name, field)| (name, data::read(field, files)))
            .collect();
        let mut pool_tables = Vec::new();
        let pools = top.named("pools").into_iter().map(|(name, field)| {
            let table = field.table();
            pool_tables.push((name, table.clone()));
            (name, pool(name, table.require("servers"), &table))
        });
        let mut parts = Parts {
            model: Model::default(),
            registries: Registries::read(top, files),
            files,
            complete: top.is_sound(),
            sources,
            pools: pools.collect(),
            pool_tables,
            services: IndexMap::new(),
            activities: IndexMap::new(),
            pool_index: HashMap::new(),
            service_index: HashMap::new(),
            activity_index: HashMap::new(),
            traced: Vec::new(),
        };
        for (name, field) in top.named("services") {
            let service = field.part("services", || parts.read_service(name, field));
            parts.services.insert(name, service);
        }
        for (name, field) in top.named("activities") {
            let activity = field.part("activities", || parts.read_activity(name, field));
            parts.activities.insert(name, activity);
        }
        parts
    }

    fn read_service(&self, name: &str, field: Field<'a>) -> ServiceEntry<'a> {
        let table = field.table();
        let mut entry = ServiceEntry { service: placeholder(name), pool: None, traced: None };
        if let Some(time) = table.require("time") {
            match time.node.get("trace") {
                Some(_) => {
                    entry.traced = time.variant().and_then(|f| {
                        f.found(self.traced(f.text()?, "service of a data set", [].into_iter()))
                    })
                }
                None if time.is("recorded") => entry.service.own_time = true,
                None => table.set(&mut entry.service.time, "time", distribution::read),
            }
        }
        if table.get("servers").or(table.get("pool")).is_some() {
            entry.pool = table.one_of(&["servers", "pool"]).and_then(|given| match given.key {
                "servers" => Some(PoolEntry::Own(pool(name, Some(given), &table))),
                _ if self.pools.contains_key(given.text()?) => given.text().map(PoolEntry::Shared),
                _ => given.found(self.unknown("pool", given.text()?, self.pools.keys().copied())),
            });
        }
        if let (Some(room), None, true) = (
            table.get("waiting_room").or(table.get("agents")),
            table.get("servers"),
            table.is_sound(),
        ) {
            room.fail_at_key(format_args!(
                "`{}` goes with `servers`; for a shared pool, set it under `[pools]`",
                room.key
            ));
        }
        table.set(&mut entry.service.cost, "cost", Field::number);
        table.set(&mut entry.service.failure, "failure", Field::share);
        if let Some(error) = table.get("error") {
            let own = error.node.entries().map(|_| error.table());
            let chance = own.as_ref().map_or(Some(error), |own| own.require("chance"));
            entry.service.error = chance.and_then(Field::share).unwrap_or(0.0);
            entry.service.error_time = own.and_then(|own| own.get("after")?.duration());
        }
        entry.service.compensation = table.get("compensation").and_then(Field::number);
        entry.service.estimate = table.get("estimate").and_then(Field::duration);
        entry.service.sandbox = table.get("sandbox").map(super::serving::sandbox);
        if entry.service.sandbox.is_some() && entry.pool.is_none() {
            entry.pool = Some(PoolEntry::Own(Pool::new(name, Pool::UNLIMITED)));
        }
        table.set(&mut entry.service.changes, "changes", |changes| changes.list(change));
        entry
    }

    fn read_activity(
        &mut self,
        name: &str,
        field: Field<'a>,
    ) -> (Activity, Vec<String>, Option<usize>) {
        let table = field.table();
        let services = table.require("services").and_then(|list| {
            if list.is_table() {
                return self
                    .registries
                    .find(list, self.files, |name| self.services.contains_key(name));
            }
            let named = list.items(|item| {
                let (name, known) = (item.text()?, self.services.keys().copied());
                (self.services.contains_key(name)
                    || item.found(self.traced(name, "service", known)).is_some())
                .then(|| name.into())
            });
            Some((named?, None))
        });
        let mut activity = Activity::new(name, Vec::new());
        activity.escalation = table.get("escalation_cost").and_then(Field::number);
        activity.persistence = table.get("persistence").and_then(Field::share);
        table.set(&mut activity.scale, "scale", Field::positive);
        table.set(&mut activity.compensation, "compensation", Field::number);
        let (services, drawn) = services.unwrap_or_default();
        (activity, services, drawn)
    }

    fn unknown<'k, T>(
        &self,
        kind: &str,
        name: &str,
        known: impl Iterator<Item = &'k str> + Clone,
    ) -> Lookup<T> {
        Err(self.complete.then(|| unknown(kind, name, known)))
    }

    fn split(&self, name: &str) -> Option<Traced> {
        let labelled =
            self.sources.iter().enumerate().filter(|(_, (_, source))| source.trace.is_none());
        let mut labelled = labelled.filter_map(|(set, (own, _))| match name.strip_prefix(own)? {
            "" => Some((set, Err(Latencies::ALL.into()))),
            rest => Some((set, Err(rest.strip_prefix('/')?.into()))),
        });
        labelled.next().or_else(|| {
            let (set, number) = name.rsplit_once('/')?;
            Some((self.sources.get_index_of(set)?, Ok(number.parse().ok()?)))
        })
    }

    /// A service of a data set, such as `ws/15`. `others` are what the name could also have been.
    fn traced<'k>(
        &self,
        name: &str,
        kind: &str,
        others: impl Iterator<Item = &'k str>,
    ) -> Lookup<Traced> {
        let Some((set, number)) = self.split(name) else {
            let number =
                name.rsplit_once('/').and_then(|(_, number)| number.parse().ok()).unwrap_or(0u32);
            let examples = self.sources.keys().map(|set| format!("{set}/{number}"));
            let known: Vec<String> = others.take(1_000).map(Into::into).chain(examples).collect();
            return self.unknown(kind, name, known.iter().map(String::as_str));
        };
        let (source, name) = (&self.sources[set], self.sources[set].field.key);
        let number = match (number, &source.latencies) {
            (Ok(number), _) => number,
            (Err(label), Some(latencies)) if !latencies.has(&label) => {
                return Err(Some(format!(
                    "data set `{name}`: {}",
                    unknown("label", &label, latencies.labels().take(1_000))
                )));
            }
            (label, _) => return Ok((set, label)),
        };
        let lacking = source.trace.iter().filter(|trace| !trace.has_service(number));
        match lacking.flat_map(|trace| trace.services()).min_by_key(|other| other.abs_diff(number))
        {
            Some(near) => Err(Some(format!(
                "data set `{name}` has no records of service {number}; the nearest is `{name}/{near}`"
            ))),
            None => Ok((set, Ok(number))),
        }
    }

    /// The activity that a name in a flow stands for.
    pub fn activity(&mut self, name: &'a str) -> Lookup<usize> {
        if let Some(&index) = self.activity_index.get(name) {
            return Ok(index);
        }
        let defined = self.activities.get(name).cloned();
        if defined.is_none() && !self.services.contains_key(name) {
            let _known = self.traced(
                name,
                "activity or service",
                self.activities.keys().chain(self.services.keys()).copied(),
            )?;
        }
        let (mut activity, services, drawn) =
            defined.unwrap_or_else(|| (Activity::new(name, Vec::new()), vec![name.into()], None));
        activity.services = services.iter().map(|service| self.service(service)).collect();
        if let Some(count) = drawn {
            self.model.generators.push(Generator {
                activities: self.model.activities.len()..self.model.activities.len() + 1,
                services: activity.services.clone(),
                scale: (activity.scale, activity.scale),
                non_idempotent: (1.0, activity.compensation),
            });
            activity.services.truncate(count);
        }
        self.model.activities.push(activity);
        self.activity_index.insert(name, self.model.activities.len() - 1);
        Ok(self.model.activities.len() - 1)
    }

    /// The pool that a policy names. One that is defined and not used is passed over.
    pub fn named_pool(&self, name: &str) -> Lookup<usize> {
        match self.model.pools.iter().position(|pool| pool.name == name) {
            Some(index) => Ok(index),
            None if self.pools.contains_key(name) => Err(None),
            None => {
                self.unknown("pool", name, self.model.pools.iter().map(|pool| pool.name.as_str()))
            }
        }
    }

    /// The service that a fault names, or all those of the pool that it names.
    pub fn named_services(&self, name: &str) -> Lookup<Vec<usize>> {
        let Model { services, pools, .. } = &self.model;
        let named = |&index: &usize| {
            services[index].name == name
                || services[index].pool.is_some_and(|pool| pools[pool].name == name)
        };
        let found: Vec<usize> = (0..services.len()).filter(named).collect();
        let known = services
            .iter()
            .map(|service| service.name.as_str())
            .chain(pools.iter().map(|pool| pool.name.as_str()));
        if found.is_empty() {
            self.unknown("service or pool in use", name, known)
        } else {
            Ok(found)
        }
    }

    pub fn named_workflow(&self, name: &str) -> Lookup<usize> {
        let names = self.model.workflows.iter().map(|workflow| workflow.name.as_str());
        names
            .clone()
            .position(|own| own == name)
            .map_or_else(|| self.unknown("workflow", name, names), Ok)
    }

    /// The entries of `[pools]` that are in use and say how they are run.
    pub fn pool_tables(&self) -> impl Iterator<Item = (usize, &Table<'a>)> {
        let ruled = self
            .pool_tables
            .iter()
            .filter(|(_, table)| table.get("discipline").or(table.get("admission")).is_some());
        ruled.filter_map(|(name, table)| Some((*self.pool_index.get(name)?, table)))
    }

    /// An activity that only lets `time` pass.
    pub fn transit(&mut self, name: String, time: Distribution) -> usize {
        self.model.services.push(Service { cost: 0.0, ..Service::new(&name, time) });
        self.model.activities.push(Activity {
            transit: true,
            ..Activity::new(name, vec![self.model.services.len() - 1])
        });
        self.model.activities.len() - 1
    }

    /// Every service of the data set `name`.
    pub fn all_services(&mut self, name: &str) -> Lookup<Vec<usize>> {
        let Some(source) = self.sources.get(name) else {
            return self.unknown("data set", name, self.sources.keys().copied());
        };
        if let Some(latencies) = source.latencies.clone() {
            return Ok(latencies
                .labels()
                .map(|label| self.service(&format!("{name}/{label}")))
                .collect());
        }
        let trace = source.trace.clone().ok_or(None)?;
        Ok(trace.services().map(|number| self.service(&format!("{name}/{number}"))).collect())
    }

    /// The activity that a policy names. One that is defined and not used is passed over.
    pub fn named_activity(&self, name: &str) -> Lookup<usize> {
        match self.activity_index.get(name) {
            Some(&index) => Ok(index),
            None if self.activities.contains_key(name) => Err(None),
            None => self.unknown(
                "activity",
                name,
                self.model.activities.iter().map(|a| a.name.as_str()),
            ),
        }
    }

    fn service(&mut self, name: &str) -> usize {
        if let Some(&index) = self.service_index.get(name) {
            return index;
        }
        let index = self.model.services.len();
        let in_data = || match self.registries.service(name) {
            Some(service) => ServiceEntry { service, pool: None, traced: None },
            None => {
                ServiceEntry { service: placeholder(name), pool: None, traced: self.split(name) }
            }
        };
        let ServiceEntry { mut service, pool, traced } =
            self.services.get(name).cloned().unwrap_or_else(in_data);
        let pools = &mut self.model.pools;
        let mut add = |pool: Pool| {
            pools.push(pool);
            pools.len() - 1
        };
        service.pool = pool.map(|pool| match pool {
            PoolEntry::Own(pool) => add(pool),
            PoolEntry::Shared(name) => {
                *self.pool_index.entry(name).or_insert_with(|| add(self.pools[name].clone()))
            }
        });
        self.traced.extend(traced.map(|traced| (index, traced)));
        self.model.services.push(service);
        self.service_index.insert(name.into(), index);
        index
    }

    /// Gives traced services their records, now that it is known which are replayed together.
    pub fn finish(mut self) -> Model {
        for index in (0..self.model.services.len())
            .filter(|&index| self.model.services[index].own_time)
            .collect::<Vec<_>>()
        {
            let model = &self.model;
            let calls = |workflow: &&Workflow| {
                model
                    .services_of(workflow)
                    .any(|service| std::ptr::eq(service, &model.services[index]))
            };
            let users = model.workflows.iter().filter(calls);
            let all: Vec<Time> = users
                .flat_map(|workflow| workflow.durations.iter().flat_map(|own| own.iter().copied()))
                .collect();
            if !all.is_empty() {
                self.model.services[index].time = Distribution::Samples(all.into());
            }
        }
        for (set, (name, source)) in self.sources.iter().enumerate() {
            let used = || self.traced.iter().filter(|(_, (from, _))| *from == set);
            if let Some(latencies) = source.latencies.as_ref().filter(|_| used().next().is_some()) {
                for (index, label) in used()
                    .filter_map(|(index, (_, own))| Some((*index, own.as_ref().err()?)))
                    .filter(|(_, label)| latencies.has(label))
                {
                    let recorded = latencies.replay(
                        label,
                        source.sampling,
                        source.timeout.from,
                        source.holdout,
                        self.model.data.len(),
                    );
                    self.model.services[index].time = Distribution::Trace(Arc::new(recorded));
                }
                self.model.data.push(DataSet {
                    name: (*name).into(),
                    holdout: source.holdout,
                    latencies: true,
                    unread: latencies.unread.clone(),
                    ..DataSet::default()
                });
            }
            let Some(trace) = &source.trace else { continue };
            let numbered =
                used().filter_map(|(index, (_, own))| Some((*index, *own.as_ref().ok()?)));
            let (indices, numbers): (Vec<usize>, Vec<u32>) =
                numbered.filter(|&(_, number)| trace.has_service(number)).unzip();
            if numbers.is_empty() {
                continue;
            }
            match trace.replay(
                &numbers,
                source.sampling,
                source.timeout,
                source.holdout,
                self.model.data.len(),
            ) {
                Ok(replay) => {
                    self.model.data.push(DataSet { name: (*name).into(), ..replay.data });
                    for (index, recorded) in indices.into_iter().zip(replay.services) {
                        self.model.services[index].time = Distribution::Trace(Arc::new(recorded));
                    }
                }
                Err(reason) => source.field.fail_here(format_args!("data set `{name}`: {reason}")),
            }
        }
        self.model
    }
}
