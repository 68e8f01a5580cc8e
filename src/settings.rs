//! Every setting, once. `module.conf` and the manual's table are made from this.

use crate::domain::time::Millis;
use crate::host::{Setting, ShortNames, Values};

const DURATION: Values = Values::Integer(1, Millis::LONGEST.0);

pub static LEASE_MS: Setting = Setting::new(
    "lease-ms",
    DURATION,
    10_000,
    "How long a loader has before another reader is given the load, unless the call says LEASE.",
);

pub static ABSENT_TTL_MS: Setting = Setting::new(
    "absent-ttl-ms",
    DURATION,
    60_000,
    "How long CACHE.ABSENT remembers that a row does not exist, unless the call says TTL.",
);

pub static BACKOFF_MS: Setting = Setting::new(
    "backoff-ms",
    Values::Integer(0, Millis::LONGEST.0),
    1_000,
    "How long a key gets no new lease after CACHE.FAIL, unless the call says BACKOFF.",
);

pub static JITTER_PERCENT: Setting = Setting::new(
    "jitter-percent",
    Values::Integer(0, 100),
    10,
    "The most by which freshness is shortened at random, unless the call says JITTER.",
);

pub static EARLY_REFRESH: Setting = Setting::new(
    "early-refresh",
    Values::YesNo,
    1,
    "Whether one reader is asked to reload a value shortly before its freshness ends.",
);

pub static HOT_KEYS: Setting =
    Setting::new("hot-keys", Values::YesNo, 1, "Whether a sample of the reads is counted for CACHE.HOTKEYS.");

pub static MAX_FILTER_BYTES: Setting = Setting::new(
    "max-filter-bytes",
    Values::Bytes(1, 1 << 40),
    4 << 30,
    "The most memory that one filter may take. No filter grows past maxmemory either.",
);

pub static SHORT_FILTER_NAMES: Setting = Setting::new(
    "short-filter-names",
    Values::YesNoAtStart,
    1,
    "Whether to take the names BF.*, CF.* and CBF.* where they are free. The CW. names always work.",
);

pub static SHORT_BF_NAMES: Setting = Setting::new(
    "short-bf-names",
    Values::YesNoAtStart,
    1,
    "Like short-filter-names, for BF.* alone. It turns to no by itself if another module has such a name.",
);

pub static SHORT_CF_NAMES: Setting = Setting::new(
    "short-cf-names",
    Values::YesNoAtStart,
    1,
    "Like short-filter-names, for CF.* alone. It turns to no by itself if another module has such a name.",
);

pub static SHORT_CBF_NAMES: Setting = Setting::new(
    "short-cbf-names",
    Values::YesNoAtStart,
    1,
    "Like short-filter-names, for CBF.* alone. It turns to no by itself if another module has such a name.",
);

pub static SHORT_NAMES: ShortNames = ShortNames {
    all: &SHORT_FILTER_NAMES,
    families: &[("BF.", &SHORT_BF_NAMES), ("CF.", &SHORT_CF_NAMES), ("CBF.", &SHORT_CBF_NAMES)],
};

pub static ALL: &[&Setting] = &[
    &LEASE_MS,
    &ABSENT_TTL_MS,
    &BACKOFF_MS,
    &JITTER_PERCENT,
    &EARLY_REFRESH,
    &HOT_KEYS,
    &MAX_FILTER_BYTES,
    &SHORT_FILTER_NAMES,
    &SHORT_BF_NAMES,
    &SHORT_CF_NAMES,
    &SHORT_CBF_NAMES,
];
