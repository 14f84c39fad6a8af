//! Prepares a trace's records for replay, jointly or independently.

use super::trace::{Record, Trace};
use crate::engine::Time;
use crate::model::{Context, Contexts, DataSet, Holdout, Recorded, Response};
use rayon::prelude::*;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

/// The most contexts, and the most pairs of a user and a service, that joint sampling takes.
const JOINT_LIMIT: usize = 50_000_000;
/// The most users among whom gaps are filled.
const FILL_LIMIT: usize = 5_000;

/// How the calls of an instance draw records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sampling {
    /// All from one user and one time slice.
    Joint(Missing),
    /// Each on its own.
    Independent,
}

/// What joint sampling does where a context lacks a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Missing {
    /// Takes it from the most similar user who has it.
    Fill,
    /// Leaves the context out.
    Drop,
}

/// Which records are calls without a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Timeout {
    /// Those of at least this time.
    pub from: Time,
    /// How long such a call takes.
    pub cap: Time,
}

impl Timeout {
    /// WS-DREAM's: its callers gave up after 20 s, which was recorded as 19.9 s or more.
    pub const WSDREAM: Timeout =
        Timeout { from: Time::from_millis(19_900), cap: Time::from_millis(20_000) };

    pub(super) fn response(self, micros: u32) -> Response {
        let time = Time(u64::from(micros) * 1_000);
        if time >= self.from { Response::silence(self.cap) } else { Response::reply(time) }
    }
}

/// Some services of a trace, ready for a model.
pub struct Replay {
    /// The data set, still without its name.
    pub data: DataSet,
    /// The records of each service that was asked for.
    pub services: Vec<Recorded>,
}

/// A service's responses, how many were measured, and under independent sampling which are held out.
type Responses = (Arc<[Response]>, usize, Option<Arc<[bool]>>);

/// What the points of a sweep would otherwise each work out again.
#[derive(Default)]
pub(super) struct Cache {
    grid: OnceLock<Grid>,
    similar: OnceLock<Vec<Vec<u16>>>,
    responses: Mutex<HashMap<(u32, Sampling, Timeout, Holdout), Responses>>,
}

/// The contexts that have any record.
struct Grid {
    contexts: Arc<Contexts>,
    /// The indices of each one's user and slice.
    cells: Vec<(usize, usize)>,
}

impl Trace {
    /// Prepares `services`, which must all have records, as data set number `index` of a model.
    ///
    /// # Errors
    /// If the trace cannot be sampled jointly, with the reason and the way out.
    pub fn replay(
        &self,
        services: &[u32],
        sampling: Sampling,
        timeout: Timeout,
        holdout: Holdout,
        index: usize,
    ) -> Result<Replay, String> {
        let mut data = DataSet { synthetic: self.synthetic, holdout, ..DataSet::default() };
        let widest = self.slices.len().max(self.services.len());
        if sampling != Sampling::Independent && self.users.len() * widest > JOINT_LIMIT
            || sampling == Sampling::Joint(Missing::Fill) && self.users.len() > FILL_LIMIT
        {
            return Err(format!(
                "its {} users are too many to sample jointly; set `sampling = \"independent\"`",
                self.users.len()
            ));
        }
        let each = |prepare: &(dyn Fn(&[Record]) -> Responses + Sync)| -> Vec<Responses> {
            let cached = |&service: &u32| {
                let cache = || self.cache.responses.lock().expect("no thread panics");
                let known = cache().get(&(service, sampling, timeout, holdout)).cloned();
                let responses = known.unwrap_or_else(|| prepare(&self.services[&service]));
                cache().insert((service, sampling, timeout, holdout), responses.clone());
                responses
            };
            services.par_iter().map(cached).collect()
        };
        let responses = match sampling {
            Sampling::Independent => {
                let users = self.users.iter().map(|&user| Context { user, slice: self.slices[0] });
                let slices =
                    self.slices.iter().map(|&slice| Context { user: self.users[0], slice });
                let rule = holdout.rule(users.chain(slices));
                each(&|records| {
                    let held_out = |record: &Record| {
                        let (user, slice) = (
                            self.users[usize::from(record.user)],
                            self.slices[usize::from(record.slice)],
                        );
                        rule.as_ref().is_some_and(|rule| rule(Context { user, slice }))
                    };
                    let mut marked: Vec<_> = records
                        .iter()
                        .map(|record| (timeout.response(record.micros), held_out(record)))
                        .collect();
                    marked.sort_unstable();
                    let (responses, marks): (Vec<_>, Vec<_>) = marked.into_iter().unzip();
                    let split = marks.contains(&true) && marks.contains(&false);
                    (responses.into(), records.len(), split.then(|| marks.into()))
                })
            }
            Sampling::Joint(Missing::Fill) => {
                let (grid, similar) =
                    (self.grid(), self.cache.similar.get_or_init(|| self.rank_similar_users()));
                let filled = each(&|records| self.fill(records, grid, similar, timeout));
                let measured: usize = filled.iter().map(|(_, measured, _)| measured).sum();
                data.filled =
                    1.0 - measured as f64 / (grid.cells.len() * services.len()).max(1) as f64;
                data.contexts = Some(grid.contexts.clone());
                filled
            }
            Sampling::Joint(Missing::Drop) => self.complete(services, timeout, &mut data)?,
        };
        let joint = data.contexts.as_ref().and_then(|contexts| {
            let all = contexts.list().iter().copied();
            holdout.rule(all.clone()).map(|rule| all.map(rule).collect::<Arc<[bool]>>())
        });
        let filled = joint.as_ref().filter(|_| sampling == Sampling::Joint(Missing::Fill));
        let recorded = |((responses, measured, own), service): (Responses, &u32)| Recorded {
            measured,
            measured_held_out: filled.map(|marks| self.count_marked(*service, marks)),
            held_out: own.or(joint.clone()),
            ..Recorded::new(index, responses)
        };
        Ok(Replay { data, services: responses.into_iter().zip(services).map(recorded).collect() })
    }

    /// The contexts with a mark in which `service` was measured.
    fn count_marked(&self, service: u32, marks: &[bool]) -> usize {
        let table = self.by_context(&self.services[&service]);
        let cells = self.grid().cells.iter().zip(marks);
        cells.filter(|&(&(user, slice), &mark)| mark && table[slice][user] > 0).count()
    }

    fn grid(&self) -> &Grid {
        self.cache.grid.get_or_init(|| {
            let (users, slices) = (self.users.len(), self.slices.len());
            let mut seen = vec![false; users * slices];
            for record in self.services.values().flatten() {
                seen[usize::from(record.user) * slices + usize::from(record.slice)] = true;
            }
            let mut cells: Vec<_> = (0..seen.len())
                .filter(|&at| seen[at])
                .map(|at| (at / slices, at % slices))
                .collect();
            let context = |&(user, slice): &(usize, usize)| Context {
                user: self.users[user],
                slice: self.slices[slice],
            };
            cells.sort_unstable_by_key(context);
            Grid { contexts: Arc::new(Contexts::new(cells.iter().map(context).collect())), cells }
        })
    }

    /// A service's microseconds by slice and user, zero where there are none. Of two records for
    /// one context, the first counts.
    fn by_context(&self, records: &[Record]) -> Vec<Vec<u32>> {
        let mut table = vec![vec![0; self.users.len()]; self.slices.len()];
        for record in records.iter().rev() {
            table[usize::from(record.slice)][usize::from(record.user)] = record.micros;
        }
        table
    }

    fn complete(
        &self,
        services: &[u32],
        timeout: Timeout,
        data: &mut DataSet,
    ) -> Result<Vec<Responses>, String> {
        let grid = self.grid();
        let tables = || services.iter().map(|service| self.by_context(&self.services[service]));
        let mut kept: Vec<_> = grid.cells.iter().zip(grid.contexts.list()).collect();
        tables().for_each(|table| kept.retain(|&(&(user, slice), _)| table[slice][user] > 0));
        if kept.is_empty() {
            return Err("no user measured all of the services in one time slice; remove `missing = \"drop\"`".into());
        }
        data.dropped = 1.0 - kept.len() as f64 / grid.cells.len() as f64;
        data.contexts =
            Some(Arc::new(Contexts::new(kept.iter().map(|&(_, &context)| context).collect())));
        let responses = |table: Vec<Vec<u32>>| {
            kept.iter().map(|&(&(user, slice), _)| timeout.response(table[slice][user])).collect()
        };
        Ok(tables().map(|table| (responses(table), kept.len(), None)).collect())
    }

    /// Where nobody has the record in a slice, the nearest slice in which somebody does stands in.
    fn fill(
        &self,
        records: &[Record],
        grid: &Grid,
        similar: &[Vec<u16>],
        timeout: Timeout,
    ) -> Responses {
        let table = self.by_context(records);
        let known: Vec<usize> =
            (0..table.len()).filter(|&slice| table[slice].iter().any(|&time| time > 0)).collect();
        let nearest = |slice: usize| {
            let distance = |&&other: &&usize| {
                (self.slices[other].abs_diff(self.slices[slice]), self.slices[other])
            };
            known
                .binary_search(&slice)
                .map_or_else(|_| *known.iter().min_by_key(distance).unwrap_or(&slice), |_| slice)
        };
        let rows: Vec<&[u32]> = (0..table.len()).map(|slice| &table[nearest(slice)][..]).collect();
        let response = |&(user, slice): &(usize, usize)| {
            let mut times = similar[user].iter().map(|&other| rows[slice][usize::from(other)]);
            timeout.response(times.find(|&time| time > 0).unwrap_or(0))
        };
        let measured = grid.cells.iter().filter(|&&(user, slice)| table[slice][user] > 0).count();
        (grid.cells.iter().map(response).collect(), measured, None)
    }

    /// For each user, all users from the most similar on, beginning with itself. The distance is the
    /// mean squared difference of mean log times, over the services that both measured.
    fn rank_similar_users(&self) -> Vec<Vec<u16>> {
        let users = self.users.len();
        let mean_logs = |records: &Vec<Record>| -> Vec<f32> {
            let mut sums = vec![(0.0, 0.0); users];
            for record in records {
                let (sum, count) = &mut sums[usize::from(record.user)];
                (*sum, *count) = (*sum + f64::from((record.micros as f32).ln()), *count + 1.0);
            }
            sums.iter().map(|(sum, count)| (sum / count) as f32).collect()
        };
        let services: Vec<Vec<f32>> =
            self.services.par_iter().map(|(_, records)| mean_logs(records)).collect();
        let ranking = |user: usize| {
            let (mut squares, mut common) = (vec![0f32; users], vec![0f32; users]);
            for means in services.iter().filter(|means| !means[user].is_nan()) {
                for ((square, common), other) in squares.iter_mut().zip(&mut common).zip(means) {
                    let gap = other - means[user];
                    *square += if gap.is_nan() { 0.0 } else { gap * gap };
                    *common += if gap.is_nan() { 0.0 } else { 1.0 };
                }
            }
            let distance = |other: usize| {
                if common[other] > 0.0 { squares[other] / common[other] } else { f32::INFINITY }
            };
            let mut others: Vec<usize> = (0..users).collect();
            // The bits of non-negative floats sort as the floats do.
            others.sort_by_key(|&other| {
                (other != user, distance(other).to_bits(), self.users[other])
            });
            others.into_iter().map(|other| other as u16).collect()
        };
        (0..users).into_par_iter().map(ranking).collect()
    }
}
