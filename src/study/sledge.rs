//! Figures as the SledgeEDF paper's scripts define them, to set beside its tables.

use super::metrics::Part;
use crate::sim::{Outcome, Tally};
use crate::stats::Ratio;

/// Its analysis divides every count by 15 s, however long the run was.
const SECONDS: u64 = 15;

pub(super) fn measure(tally: &Tally, mut each: impl FnMut(Part, &'static str, Ratio)) {
    for (index, counted) in tally.workflows.iter().enumerate() {
        let mut each = |metric, ratio| each(Part::Workflow(index), metric, ratio);
        let completed = counted.latency.count();
        // The rank is rounded down, where ours is rounded up.
        for (metric, percent) in [
            ("sledge_latency_p50", 50),
            ("sledge_latency_p90", 90),
            ("sledge_latency_p99", 99),
            ("sledge_latency_p100", 100),
        ] {
            let time =
                counted.latency.quantiles([(completed * percent / 100) as f64 / completed as f64]);
            each(metric, time.map_or(Ratio::default(), |[time]| Ratio::single(time.secs())));
        }
        each("sledge_accepted", Ratio::single(completed as f64));
        each("sledge_throughput", Ratio::single((completed / SECONDS) as f64));
        each(
            "sledge_on_time_rate",
            Ratio::new(counted.count(Outcome::OnTime) as f64, completed as f64),
        );
    }
}
