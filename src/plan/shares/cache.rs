//! Planning work that several plans can share.

use super::curve::{Curve, Task};
use super::dynamic::Row;
use crate::model::Distribution;
use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

/// A store that has this many entries starts afresh, so that a long sweep does not fill the memory.
const ENTRIES: usize = 512;

/// Each activity's cost by the time that it is given, and the plans of dynamic windows.
#[derive(Default)]
pub struct Cache {
    /// With the distributions that the key knows by their addresses, and must keep alive.
    curves: Store<(Arc<Curve>, Vec<Distribution>)>,
    rows: Store<Arc<Row>>,
}

type Store<T> = Mutex<HashMap<String, T>>;

/// The lock is not held while making an entry, which takes a while.
fn get_or_make<T: Clone>(store: &Store<T>, key: String, make: impl FnOnce() -> T) -> T {
    let entries = || store.lock().expect("no thread panics");
    let known = entries().get(&key).cloned();
    known.unwrap_or_else(|| {
        let (made, mut entries) = (make(), entries());
        if entries.len() >= ENTRIES {
            entries.clear();
        }
        entries.entry(key).or_insert(made).clone()
    })
}

impl Cache {
    /// `settings` must tell apart all tasks that differ in more than their services' `times`.
    pub(crate) fn curve(
        &self,
        settings: impl Debug,
        times: &[&Distribution],
        task: impl FnOnce() -> Task,
    ) -> Arc<Curve> {
        let name = |time: &&Distribution| {
            time.recorded()
                .map_or_else(|| format!("{time:?}"), |trace| format!("{:p}", trace.responses))
        };
        let key = format!("{settings:?} {:?}", times.iter().map(name).collect::<Vec<_>>());
        get_or_make(&self.curves, key, || {
            (Arc::new(Curve::new(task())), times.iter().map(|&time| time.clone()).collect())
        })
        .0
    }

    pub(crate) fn row(&self, curves: Vec<Arc<Curve>>) -> Arc<Row> {
        let key = format!("{:?}", curves.iter().map(Arc::as_ptr).collect::<Vec<_>>());
        get_or_make(&self.rows, key, || Arc::new(Row::new(curves)))
    }
}
