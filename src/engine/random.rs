//! Random draws, keyed by what they are for.
//!
//! There is no generator to share or to advance. A draw's key is built from the seed, the
//! replication and its purpose, so nothing else that happens in a run can change it.

use rand::{Rng, TryRng};
use rand_distr::{Distribution, Exp1};
use std::convert::Infallible;

/// The numbers that one key gives: Steele, Lea and Flood's SplitMix64.
///
/// Every draw makes a stream of its own, so making one must cost nothing. A generator from another
/// crate is not inlined unless the user's build optimises at link time.
#[derive(Clone, Debug)]
pub struct Stream(u64);

impl TryRng for Stream {
    type Error = Infallible;

    #[inline(always)]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        Ok(mixed ^ mixed >> 31)
    }

    #[inline(always)]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.next_u64() >> 32) as u32)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand::rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

/// Names a draw, or a family of draws.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(u64);

impl Key {
    /// The key that stands for no draw.
    pub const ZERO: Key = Key(0);

    /// The root of all draws under `seed`.
    pub fn new(seed: u64) -> Key {
        Key(0).with(seed)
    }

    /// An unrelated key for each `part`.
    pub fn with(self, part: u64) -> Key {
        Key(Key(self.stream().next_u64() ^ part).stream().next_u64())
    }

    /// An unrelated key for each `name`. Keys follow names, not positions, so that adding a service
    /// to a model leaves the draws of the others as they were.
    pub fn named(self, name: &str) -> Key {
        name.as_bytes().chunks(8).fold(self.with(name.len() as u64), |key, chunk| {
            key.with(chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
        })
    }

    /// The key of instance `number`. It is cheap because the stream does the mixing.
    #[inline]
    pub fn instance(self, number: u64) -> Key {
        Key(self.0.wrapping_add(number.wrapping_mul(0xd1b5_4a32_d192_ed03)))
    }

    /// The key of a loop's `round`.
    #[inline]
    pub fn round(self, round: u64) -> Key {
        Key(self.0.wrapping_add(round.wrapping_mul(0xaef1_7502_108e_f2d9)))
    }

    /// Combines this key with a `purpose` that was made once by [`Key::with`] or [`Key::named`].
    #[inline]
    pub fn join(self, purpose: Key) -> Key {
        Key(self.0.wrapping_add(purpose.0))
    }

    /// The numbers of this key.
    #[inline]
    pub fn stream(self) -> Stream {
        Stream(self.0)
    }
}

/// A probability, as a threshold on 63 random bits so that 0 and 1 are both exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chance(u64);

impl Chance {
    /// What never happens.
    pub const NONE: Chance = Chance(0);

    /// A chance of `probability`.
    pub fn new(probability: f64) -> Chance {
        Chance((probability * (1u64 << 63) as f64) as u64)
    }

    /// Whether it happens this time.
    #[inline]
    pub fn happens(self, stream: &mut Stream) -> bool {
        stream.next_u64() >> 1 < self.0
    }

    /// The running totals of `weights` as shares of their sum, for [`Chance::pick`].
    pub fn cumulative(weights: impl Iterator<Item = f64> + Clone) -> Vec<Chance> {
        let total: f64 = weights.clone().sum();
        let running = weights.scan(0.0, |sum, weight| {
            *sum += weight;
            Some(Chance::new(*sum / total))
        });
        running.collect()
    }

    /// The index of one alternative.
    #[inline]
    pub fn pick(cumulative: &[Chance], stream: &mut Stream) -> usize {
        let bits = stream.next_u64() >> 1;
        cumulative.partition_point(|chance| chance.0 <= bits)
    }
}

/// A uniform index in `0..count`, from one draw. Its bias is below `count / 2^64`.
#[inline]
pub fn below(count: usize, stream: &mut Stream) -> usize {
    ((u128::from(stream.next_u64()) * count as u128) >> 64) as usize
}

/// An exponential variate with mean 1.
#[inline(always)]
pub fn exponential(stream: &mut Stream) -> f64 {
    Exp1.sample(stream)
}
