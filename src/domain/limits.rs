//! The range of every argument, once. The checks and the manual both read this.

use std::ops::RangeInclusive;

use super::filter::{MAX_CAPACITY, MAX_EXPANSION, Mark};
use super::sequence;
use super::time::Millis;

pub type Limit = RangeInclusive<u64>;

macro_rules! limits {
    ($($limit:ident = $range:expr, $what:literal;)*) => {
        $(pub const $limit: Limit = $range;)*
        pub const ALL: &[(&str, Limit)] = &[$(($what, $limit)),*];
    };
}

limits! {
    DURATION = 1..=Millis::LONGEST.0, "a duration in ms (100 years); `MAXWAIT`, `STALE` and `BACKOFF` also take 0";
    NUMBER = 1..=sequence::HIGHEST, "a lease, a fence or an epoch";
    JITTER = 0..=100, "`JITTER`";
    VALUE_TAGS = 0..=1_024, "the tags of a value";
    TAG_BYTES = 0..=4 << 20, "the bytes of a value's tags together";
    PURGED_TAGS = 1..=10_000, "the tags of one `CACHE.PURGETAGS`";
    SETTLE = 0..=60_000, "`SETTLE` in ms";
    MAX_LOADS = 1..=1_000_000_000, "`GROUP` max-loads";
    FAILURES = 1..=100_000, "`BREAKER` failures";
    PERMITS = 1..=1_000_000_000, "`PERMITS`";
    LATCH_COUNT = 0..=1_000_000_000, "`LATCH.SET` count";
    // Keeps limits exact in Lua and JavaScript, and every product within 128 bits.
    RATE = 1..=1_000_000_000_000_000, "`RATE.TAKE` limit and `BURST`; a whole burst must refill within 100 years";
    CAPACITY = 1..=MAX_CAPACITY, "a new filter's capacity; for a cuckoo filter, at least twice its bucket size";
    EXPANSION = 0..=MAX_EXPANSION as u64, "`EXPANSION`";
    BUCKET_SIZE = 1..=u8::MAX as u64, "`BUCKETSIZE`";
    ITERATIONS = 1..=u16::MAX as u64, "`MAXITERATIONS`";
    MARK_BYTES = 0..=Mark::MAX_BYTES as u64, "the bytes of a `MARK`";
}
