//! A response-time trace in memory.

use super::replay::Cache;
use std::collections::{BTreeMap, HashMap};

/// The most users, and the most time slices, in a trace.
pub(super) const AXIS_LIMIT: usize = 1 << 16;
const SERVICE_LIMIT: usize = 1_000_000;
pub(super) const RECORD_LIMIT: u64 = 200_000_000;

/// The two layouts of WS-DREAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    /// A line for each record: user, service, time slice, seconds.
    Records,
    /// A line for each user and a column for each service.
    Matrix,
}

/// One measurement. User and slice are indices into the trace's lists.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Record {
    pub user: u16,
    pub slice: u16,
    pub micros: u32,
}

/// Response times by user, service and time slice, at eight bytes a record.
pub struct Trace {
    pub(super) layout: Layout,
    pub(super) synthetic: bool,
    /// The values that stood for no measurement.
    pub(super) unmeasured: u64,
    /// The numbers that the file gives its users and slices, in order of appearance.
    pub(super) users: Vec<u32>,
    pub(super) slices: Vec<u32>,
    pub(super) services: BTreeMap<u32, Vec<Record>>,
    pub(super) cache: Cache,
}

impl Trace {
    /// The numbers of the services that have a record, in rising order.
    pub fn services(&self) -> impl ExactSizeIterator<Item = u32> {
        self.services.keys().copied()
    }

    /// Whether `service` has a record.
    pub fn has_service(&self, service: u32) -> bool {
        self.services.contains_key(&service)
    }
}

/// Gives the numbers in a file dense indices.
#[derive(Default)]
struct Numbering {
    numbers: Vec<u32>,
    /// One more than the index of each small number.
    small: Vec<u32>,
    large: HashMap<u32, u32>,
}

impl Numbering {
    #[inline(always)]
    fn index(&mut self, number: u32) -> usize {
        match self.small.get(number as usize) {
            Some(&place) if place > 0 => place as usize - 1,
            _ => self.index_slowly(number),
        }
    }

    #[cold]
    fn index_slowly(&mut self, number: u32) -> usize {
        let place = if number < 1 << 20 {
            self.small.resize(self.small.len().max(number as usize + 1), 0);
            &mut self.small[number as usize]
        } else {
            self.large.entry(number).or_default()
        };
        if *place == 0 {
            self.numbers.push(number);
            *place = self.numbers.len() as u32;
        }
        *place as usize - 1
    }
}

#[derive(Clone, Copy, Default)]
struct Batch {
    len: usize,
    records: [Record; 15],
}

impl Batch {
    fn flush(&mut self, records: &mut Vec<Record>) {
        if records.len() + self.len > records.capacity() {
            // Doubling would leave up to half of a large trace's memory unused.
            records.reserve_exact(records.len() / 4 + self.len);
        }
        records.extend_from_slice(&self.records[..std::mem::take(&mut self.len)]);
    }
}

#[derive(Default)]
pub(super) struct Builder {
    users: Numbering,
    slices: Numbering,
    services: Numbering,
    records: Vec<Vec<Record>>,
    /// Each service's latest records. Files interleave thousands of services, and writing single
    /// records to as many distant pages would take longer than parsing them.
    batches: Vec<Batch>,
    count: u64,
    unmeasured: u64,
}

impl Builder {
    /// Adds the record of a user, a service and a slice. A time of zero is not a measurement.
    #[inline(always)]
    pub fn add(
        &mut self,
        [user, service, slice]: [u32; 3],
        micros: u32,
    ) -> Result<(), &'static str> {
        if micros == 0 {
            self.unmeasured += 1;
            return Ok(());
        }
        let (user, slice, service) =
            (self.users.index(user), self.slices.index(slice), self.services.index(service));
        self.count += 1;
        if user.max(slice) >= AXIS_LIMIT || service >= SERVICE_LIMIT || self.count > RECORD_LIMIT {
            return Err(
                "the trace passes the limit of 65,536 users or slices, 1e6 services or 2e8 records",
            );
        }
        if service == self.records.len() {
            self.records.push(Vec::new());
            self.batches.push(Batch::default());
        }
        let batch = &mut self.batches[service];
        batch.records[batch.len] = Record { user: user as u16, slice: slice as u16, micros };
        batch.len += 1;
        if batch.len == batch.records.len() {
            batch.flush(&mut self.records[service]);
        }
        Ok(())
    }

    pub fn finish(mut self, layout: Layout, synthetic: bool) -> Trace {
        self.batches
            .iter_mut()
            .zip(&mut self.records)
            .for_each(|(batch, records)| batch.flush(records));
        Trace {
            layout,
            synthetic,
            unmeasured: self.unmeasured,
            users: self.users.numbers,
            slices: self.slices.numbers,
            services: self.services.numbers.into_iter().zip(self.records).collect(),
            cache: Cache::default(),
        }
    }
}
