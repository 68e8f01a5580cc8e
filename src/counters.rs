//! Every counter of `INFO cachewall`, once. The manual's table is made from this.

use crate::host::Counter;

macro_rules! counters {
    ($($counter:ident = $name:literal: $help:literal,)*) => {
        $(pub static $counter: Counter = Counter::new($name, $help);)*
        pub static ALL: &[&Counter] = &[$(&$counter),*];
    };
}

counters! {
    HITS = "hits": "Reads answered `hit`.",
    STALE_HITS = "stale_hits": "Reads answered `stale`.",
    ABSENT_HITS = "absent_hits": "Reads answered `absent` from an absent mark.",
    MISSES = "misses": "Calls of CACHE.GET answered `miss`, and keys that CACHE.MGET answered nil.",
    LOADS = "loads": "Leases granted as `load`.",
    REFRESHES = "refreshes": "Leases granted as `refresh`.",
    WAITS = "waits": "Reads that were parked or answered `wait` or `queued`.",
    FAILURES = "failures": "Loads that CACHE.FAIL ended with a back-off.",
    FAILED_READS = "failed_reads": "Reads answered `failed`.",
    FILLS_REFUSED = "fills_refused": "Calls of CACHE.FILL and CACHE.ABSENT answered 0.",
    LEASES_EXPIRED = "leases_expired": "Leases that ran out before their holder ended them. One without GROUP or KEEPALIVE counts when its key is next loaded or filled.",
    PURGES = "purges": "Calls of CACHE.PURGE and CACHE.PURGETAGS, but for those that IFEQ refused.",
    FILTER_REJECTED = "filter_rejected": "Reads answered `absent` from a filter.",
    FILTER_BYPASSED = "filter_bypassed": "Reads let through because their filter was missing or not trusted.",
    LOCKS_GRANTED = "locks_granted": "Calls of LOCK.ACQUIRE answered with a fence.",
    LOCKS_REFUSED = "locks_refused": "Calls of LOCK.ACQUIRE answered nil.",
    LOCKS_EXPIRED = "locks_expired": "Holds that ran out before their holder released them.",
    LOCKS_RESTORED = "locks_restored": "Held locks put back after the server evicted them.",
    LOCKS_SET_ASIDE = "locks_set_aside": "Held locks kept outside the keyspace because nothing else was left to evict.",
    RATE_REFUSED = "rate_refused": "Calls of RATE.TAKE that were not allowed.",
}
