//! An item is hashed once; every position in every table is drawn from those 128 bits.

use xxhash_rust::xxh3::xxh3_128_with_seed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hash {
    /// Chooses a cache line or a bucket.
    pub(super) place: u64,
    /// Chooses what is stored there: bits, counters or a fingerprint.
    pub(super) pattern: u64,
}

impl Hash {
    #[inline]
    pub(super) fn of(item: &[u8], seed: u64) -> Self {
        let hash = xxh3_128_with_seed(item, seed);
        Self { place: hash as u64, pattern: (hash >> 64) as u64 }
    }

    /// Another hash of the same item, independent of this one and of those for other `n`.
    #[inline]
    pub(super) fn nth(self, n: u64) -> Self {
        let place = mix(self.place ^ mix(self.pattern.wrapping_add(n)));
        Self { place, pattern: mix(self.pattern ^ place) }
    }
}

/// One step of the wyrand generator.
#[inline]
pub(super) fn mix(value: u64) -> u64 {
    let state = value.wrapping_mul(0x2d35_8dcc_aa6c_78a5);
    let product = u128::from(state) * u128::from(state ^ 0x8bb8_4b93_962e_acc9);
    product as u64 ^ (product >> 64) as u64
}

/// Maps a random word to `0..range` by its high bits, without a division.
#[inline]
pub(super) fn scale(word: u64, range: usize) -> usize {
    ((u128::from(word) * range as u128) >> 64) as usize
}
