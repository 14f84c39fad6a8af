//! What a trace holds, in a few figures.

use super::Timeout;
use super::trace::{Layout, Record, Trace};
use rayon::prelude::*;
use serde::Serialize;

/// A trace as a whole.
#[derive(Clone, Debug, Serialize)]
pub struct TraceSummary {
    /// How the file is laid out.
    pub layout: Layout,
    /// Whether it says that it was generated.
    pub synthetic: bool,
    /// The measurements, time-outs included.
    pub records: u64,
    /// The values of 0 or -1, which are not measurements.
    pub unmeasured: u64,
    /// The calls without a reply.
    pub timeouts: u64,
    /// The users that have a record.
    pub users: usize,
    /// The time slices that have a record.
    pub slices: usize,
    /// The share of all combinations of user, service and slice that have a record.
    pub present: f64,
    /// The share of calls with a reply within each of [`TraceSummary::MARKS`].
    pub within: [f64; 4],
    /// Each service.
    pub services: Vec<ServiceSummary>,
}

/// One service of a trace.
#[derive(Clone, Debug, Serialize)]
pub struct ServiceSummary {
    /// Its number.
    pub service: u32,
    /// Its measurements, time-outs included.
    pub records: u64,
    /// Its calls without a reply.
    pub timeouts: u64,
    /// Its calls with a reply within each of [`TraceSummary::MARKS`].
    pub within: [u64; 4],
    /// The mean in seconds, a time-out counting as the cap.
    pub mean: f64,
    /// The median, the 90th and the 99th percentile in seconds; none where it is a time-out.
    pub quantiles: [Option<f64>; 3],
}

impl TraceSummary {
    /// The times, in seconds, at which replies are counted.
    pub const MARKS: [f64; 4] = [0.1, 0.3, 1.0, 5.0];

    /// Describes `trace`.
    pub fn new(trace: &Trace, timeout: Timeout) -> TraceSummary {
        let services: Vec<_> = trace
            .services
            .par_iter()
            .map(|(&service, records)| describe(service, records, timeout))
            .collect();
        let total =
            |count: &dyn Fn(&ServiceSummary) -> u64| services.iter().map(count).sum::<u64>();
        let (records, users, slices) =
            (total(&|service| service.records), trace.users.len(), trace.slices.len());
        TraceSummary {
            layout: trace.layout,
            synthetic: trace.synthetic,
            records,
            unmeasured: trace.unmeasured,
            timeouts: total(&|service| service.timeouts),
            users,
            slices,
            present: records as f64 / (users * slices * services.len()) as f64,
            within: std::array::from_fn(|mark| {
                total(&|service| service.within[mark]) as f64 / records as f64
            }),
            services,
        }
    }
}

fn describe(service: u32, records: &[Record], timeout: Timeout) -> ServiceSummary {
    let mut times: Vec<u32> = records.iter().map(|record| record.micros).collect();
    let within = TraceSummary::MARKS.map(|mark| {
        let mark = ((mark * 1e6) as u64).min(timeout.from.0.saturating_sub(1) / 1_000) as u32;
        times.iter().filter(|&&time| time <= mark).count() as u64
    });
    let responses = records.iter().map(|record| timeout.response(record.micros));
    let mut from = 0;
    let quantiles = [50, 90, 99].map(|percent| {
        let rank = (records.len() * percent).div_ceil(100) - 1;
        let response = timeout.response(*times[from..].select_nth_unstable(rank - from).1);
        from = rank;
        response.replies().then(|| response.time().secs())
    });
    ServiceSummary {
        service,
        records: records.len() as u64,
        timeouts: responses.clone().filter(|response| !response.replies()).count() as u64,
        within,
        mean: responses.map(|response| u128::from(response.time().0)).sum::<u128>() as f64
            / 1e9
            / records.len() as f64,
        quantiles,
    }
}
