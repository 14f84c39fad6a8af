//! Simulated annealing of the boundaries between activities (Bach et al., section IV-C).

use super::curve::Curve;
use crate::analysis::{Span, Timeline};
use crate::engine::{Stream, Time, below, exponential};
use rand::Rng;

/// A boundary moves by this share of the mean time of an activity.
const STEP: f64 = 0.04;
/// The first temperature, as a share of an activity's mean cost, and how far it falls.
const HOT: f64 = 0.3;
const COOLING: f64 = 0.01;

/// When each boundary is, from the start of the instance.
pub(crate) fn place(shares: &[f64], total: Time) -> Vec<Time> {
    shares.iter().map(|share| total.scaled(*share).min(total)).collect()
}

/// When a span ends, given the times of the boundaries.
#[inline(always)]
pub(crate) fn end(span: &Span, time: impl Fn(usize) -> Time) -> Time {
    span.to.iter().map(|&to| time(to)).fold(Time::NEVER, Time::min)
}

/// The time of one visit in a span; `None` if it would end before it begins.
#[inline(always)]
pub(crate) fn length(span: &Span, time: impl Fn(usize) -> Time) -> Option<Time> {
    let length = end(span, &time).0.checked_sub(time(span.from).0)?;
    Some(Time(if span.rounds == 1.0 { length } else { (length as f64 / span.rounds) as u64 }))
}

/// Moves the inner boundaries from `times` so as to lower first the shortfall of the steps that
/// cannot meet their share, and then the cost. `step` gives a step's curve and its expected visits.
///
/// A move shifts a run of neighbouring boundaries by a fixed step. In the paper the run is always of
/// one, but then time has to seep through every activity between the one that gives and the one
/// that gets it, and tight ones stop it.
pub(crate) fn anneal<'a>(
    timeline: &Timeline,
    mut times: Vec<Time>,
    step: impl Fn(usize) -> (&'a Curve, f64),
    moves: usize,
    stream: &mut Stream,
) -> Vec<Time> {
    let (spans, cuts) = (timeline.spans(), times.len() - 1);
    if cuts < 2 {
        return times;
    }
    // The spans across each gap between two boundaries: only they change when a run ends there.
    let mut across = vec![Vec::new(); cuts];
    for (index, span) in spans.iter().enumerate() {
        across[span.from..span.to.iter().copied().fold(0, usize::max)]
            .iter_mut()
            .for_each(|list| list.push(index));
    }
    let value = |span: &Span, length: Time| {
        span.step.map(&step).map_or((0.0, 0.0), |(curve, visits)| {
            let rung = curve.rung(curve.within(length));
            (visits * rung.shortfall, visits * rung.cost)
        })
    };
    let mut values: Vec<(f64, f64)> = spans
        .iter()
        .map(|span| value(span, length(span, |b| times[b]).unwrap_or_default()))
        .collect();
    let mut total = values.iter().fold((0.0, 0.0), |sum, value| (sum.0 + value.0, sum.1 + value.1));
    let (mut best, mut changed) = ((total.1, times.clone()), Vec::new());
    let stride = (times[cuts].0 as f64 * STEP / cuts as f64) as i64;
    let (mut heat, factor) = (HOT / spans.len() as f64, COOLING.powf(1.0 / moves as f64));
    'moves: for _ in 0..moves {
        heat *= factor;
        let (one, other) = (below(cuts, stream), below(cuts - 1, stream));
        let (first, last) = if other < one { (other, one) } else { (one, other + 1) };
        let shift = if stream.next_u64() & 1 == 0 { stride } else { -stride };
        let shifted =
            |boundary: usize| {
                Time(times[boundary].0.wrapping_add_signed(
                    if first < boundary && boundary <= last { shift } else { 0 },
                ))
            };
        let mut rise = (0.0, 0.0);
        changed.clear();
        for &index in across[first]
            .iter()
            .chain(across[last].iter().filter(|&&index| spans[index].from > first))
        {
            let span = &spans[index];
            let inside = span.to.iter().all(|&to| shifted(to) <= times[cuts]);
            let Some(new) =
                length(span, shifted).filter(|_| inside).map(|length| value(span, length))
            else {
                continue 'moves;
            };
            rise = (rise.0 + new.0 - values[index].0, rise.1 + new.1 - values[index].1);
            changed.push((index, new));
        }
        let surer = rise.0 < -1e-15;
        if surer
            || rise.0 <= 1e-15 && (rise.1 <= 0.0 || rise.1 < heat * total.1 * exponential(stream))
        {
            times[first + 1..=last]
                .iter_mut()
                .for_each(|time| time.0 = time.0.wrapping_add_signed(shift));
            changed.iter().for_each(|&(index, new)| values[index] = new);
            total = (total.0 + rise.0, total.1 + rise.1);
            if surer || total.1 < best.0 {
                best.0 = total.1;
                best.1.copy_from_slice(&times);
            }
        }
    }
    best.1
}
