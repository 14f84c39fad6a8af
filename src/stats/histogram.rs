//! A log-linear histogram of durations.

use crate::engine::Time;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Each doubling is split into 2^10 buckets, so a bucket is under 0.1% wide.
const PRECISION: u32 = 10;
const OCTAVE: usize = 1 << PRECISION;
/// Up to this many durations take less room as they are than whole octaves of buckets would.
const FEW: usize = 4_096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Bucket {
    count: u64,
    largest: u64,
}

/// Durations, in bounded memory.
///
/// The mean and the maximum are exact. A quantile is a duration that was recorded, at most 0.1%
/// above the true one. All sums are integers, so the order of records and merges has no effect.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// The occupied buckets, in rising order.
    buckets: Vec<Bucket>,
    sum: u128,
}

/// Collects durations at speed, for a [`Histogram`].
#[derive(Default)]
pub struct Recorder {
    /// The first durations.
    few: Vec<Time>,
    /// The later ones, in the whole octaves from the lowest to the highest.
    buckets: Vec<Bucket>,
    first: usize,
    sum: u128,
}

/// It is stored as its sum and its buckets, each by its distance from the one before.
impl Serialize for Histogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let gaps = self
            .bins()
            .scan(0, |last, (time, count)| Some((time.0 - std::mem::replace(last, time.0), count)));
        (self.sum, gaps.collect::<Vec<_>>()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Histogram {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Histogram, D::Error> {
        let (sum, gaps): (u128, Vec<(u64, u64)>) = Deserialize::deserialize(deserializer)?;
        let mut buckets = Vec::with_capacity(gaps.len());
        let mut largest = 0u64;
        for (gap, count) in gaps {
            largest = largest.saturating_add(gap);
            buckets.push(Bucket { count, largest });
        }
        Ok(Histogram { buckets, sum })
    }
}

#[inline(always)]
fn index(nanos: u64) -> usize {
    let shift = (nanos | OCTAVE as u64).ilog2() - PRECISION;
    ((shift as usize) << PRECISION) + (nanos >> shift) as usize
}

impl Recorder {
    /// Adds `times`.
    pub fn extend(&mut self, times: &[Time]) {
        self.sum += times.iter().map(|time| u128::from(time.0)).sum::<u128>();
        if self.few.len() < FEW {
            return self.few.extend(times);
        }
        // Finding the buckets first keeps that work off the chain of stores.
        for times in times.chunks(64) {
            let mut indices = [0; 64];
            indices.iter_mut().zip(times).for_each(|(slot, time)| *slot = index(time.0));
            indices.iter().zip(times).for_each(|(&index, time)| self.add(index, time.0));
        }
    }

    #[inline(always)]
    fn add(&mut self, index: usize, nanos: u64) {
        let bucket = match self.buckets.get_mut(index.wrapping_sub(self.first)) {
            Some(bucket) => bucket,
            None => self.grow(index),
        };
        bucket.count += 1;
        bucket.largest = bucket.largest.max(nanos);
    }

    #[cold]
    fn grow(&mut self, index: usize) -> &mut Bucket {
        let octave = index / OCTAVE * OCTAVE;
        if self.buckets.is_empty() {
            self.first = octave;
        }
        if octave < self.first {
            self.buckets.splice(..0, std::iter::repeat_n(Bucket::default(), self.first - octave));
            self.first = octave;
        } else {
            self.buckets.resize(octave + OCTAVE - self.first, Bucket::default());
        }
        &mut self.buckets[index - self.first]
    }

    /// All that was added.
    pub fn finish(mut self) -> Histogram {
        for time in std::mem::take(&mut self.few) {
            self.add(index(time.0), time.0);
        }
        self.buckets.retain(|bucket| bucket.count > 0);
        // A copy, so that the whole of the large buffer is free for the next recorder.
        Histogram { buckets: self.buckets.clone(), sum: self.sum }
    }
}

impl Histogram {
    /// Adds all of `other`.
    pub fn merge(&mut self, other: &Histogram) {
        self.sum += other.sum;
        let mut all = [&self.buckets[..], &other.buckets].concat();
        all.sort_by_key(|bucket| bucket.largest);
        all.dedup_by(|later, kept| {
            let same = index(later.largest) == index(kept.largest);
            if same {
                *kept = Bucket { count: kept.count + later.count, largest: later.largest };
            }
            same
        });
        all.shrink_to_fit();
        self.buckets = all;
    }

    /// Each occupied bucket's largest duration and its count, in rising order.
    pub fn bins(&self) -> impl DoubleEndedIterator<Item = (Time, u64)> {
        self.buckets.iter().map(|bucket| (Time(bucket.largest), bucket.count))
    }

    /// How many durations were recorded.
    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|bucket| bucket.count).sum()
    }

    /// Their sum, in seconds.
    pub fn total(&self) -> f64 {
        self.sum as f64 / 1e9
    }

    /// Their variance, in seconds squared, to the precision of the buckets.
    pub fn variance(&self) -> f64 {
        let count = self.count() as f64;
        let mean = self.bins().map(|(time, n)| time.secs() * n as f64).sum::<f64>() / count;
        self.bins().map(|(time, n)| (time.secs() - mean).powi(2) * n as f64).sum::<f64>() / count
    }

    /// The longest.
    pub fn max(&self) -> Option<Time> {
        self.bins().next_back().map(|(time, _)| time)
    }

    /// For each of the rising `shares`, the shortest duration that at least this share do not exceed.
    pub fn quantiles<const N: usize>(&self, shares: [f64; N]) -> Option<[Time; N]> {
        let count = self.count();
        let (mut bins, mut seen, mut time) = (self.bins(), 0, Time::ZERO);
        (count > 0).then(|| {
            shares.map(|share| {
                // The factor keeps a product such as 0.07 * 100 from rounding up to the next rank.
                let rank = ((share * count as f64 * (1.0 - 1e-15)).ceil() as u64).max(1);
                while seen < rank
                    && let Some(bin) = bins.next()
                {
                    (time, seen) = (bin.0, seen + bin.1);
                }
                time
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn agrees_with_sorting(values in prop::collection::vec((0..1u64 << 62, 0..62u32), 1..200), cut in 0..200usize) {
            let mut values: Vec<u64> = values.iter().map(|(bits, shift)| bits >> shift).collect();
            let [mut whole, mut left, mut right] = [(); 3].map(|()| Recorder::default());
            // With these, the recorders go on in buckets.
            let many = vec![Time(values[0]); FEW * (cut % 2)];
            whole.extend(&many);
            left.extend(&many);
            for (position, &value) in values.iter().enumerate() {
                whole.extend(&[Time(value)]);
                if position < cut { &mut left } else { &mut right }.extend(&[Time(value)]);
            }
            let [whole, left, mut right] = [whole, left, right].map(Recorder::finish);
            right.merge(&left);
            prop_assert_eq!(&right, &whole);

            values.extend(many.iter().map(|time| time.0));
            values.sort_unstable();
            let [median] = whole.quantiles([0.5]).unwrap();
            let exact = values[(values.len() - 1) / 2];
            prop_assert!((exact..=exact + exact / 1024).contains(&median.0));
            prop_assert_eq!(whole.max(), values.last().map(|&value| Time(value)));
        }
    }
}
