//! What the contexts of a joint trace say of a period, or of callers, that it has not seen.

use crate::model::{Contexts, DataSet, Holdout};
use crate::stats::{Interval, Ratio, binomial_interval, standard_deviation, student_quantile};

/// The slices of a trace are cut into this many consecutive blocks.
const BLOCKS: usize = 8;

/// Bounds on the `share` on time of what is still to come, with `risk` at each end. `counts` are the instances
/// and the misses in each of the `contexts`. They do not depend on any target.
pub fn later_bounds(
    data: &DataSet,
    contexts: &Contexts,
    counts: &[[u64; 2]],
    share: f64,
    risk: f64,
) -> Interval {
    if data.holdout == Holdout::Users {
        // Misses cluster by user, and users are few: this bound is taken at the two-sided level.
        return binomial_interval(share, contexts.users() as f64, risk / 2.0);
    }
    let sampled = binomial_interval(share, contexts.list().len() as f64, risk);
    let blocks = by_block(contexts, counts);
    let Some(scatter) = standard_deviation(&blocks) else { return sampled };
    // Services stay better or worse for long, so a later period averages out no more than one block does.
    // This is the prediction interval of one further block.
    let margin = student_quantile(1.0 - risk, blocks.len() - 1)
        * scatter
        * (1.0 + 1.0 / blocks.len() as f64).sqrt();
    sampled.hull(Interval { low: share - margin, high: share + margin }.clamp(0.0, 1.0))
}

/// The share on time in each block of consecutive slices. Contexts count alike, however often each was drawn.
fn by_block(contexts: &Contexts, counts: &[[u64; 2]]) -> Vec<f64> {
    let slices = contexts.slices();
    let mut blocks = [Ratio::default(); BLOCKS];
    for (context, &[runs, misses]) in
        contexts.list().iter().zip(counts).filter(|(_, counts)| counts[0] > 0)
    {
        let block = &mut blocks
            [slices.partition_point(|&slice| slice < context.slice) * BLOCKS / slices.len()];
        block.total += (runs - misses) as f64 / runs as f64;
        block.count += 1.0;
    }
    blocks.into_iter().filter_map(Ratio::value).collect()
}
