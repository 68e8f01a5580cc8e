//! Points and spans of time in milliseconds. Arithmetic saturates, so "never" stays never and no stored
//! number can overflow.

use std::ops::{Add, Div, Sub};

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch, by the server's clock. A deadline has passed once `now` reaches it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Instant(pub u64);

impl Instant {
    pub const PAST: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Millis(pub u64);

impl Millis {
    pub const ZERO: Self = Self(0);
    /// 100 years: the longest duration that a caller may give.
    pub const LONGEST: Self = Self(36_525 * 86_400_000);
    pub const FOREVER: Self = Self(u64::MAX);
}

impl Add<Millis> for Instant {
    type Output = Self;

    fn add(self, span: Millis) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

/// The time from `earlier` to `self`: zero if that has passed, forever if it never comes.
impl Sub for Instant {
    type Output = Millis;

    fn sub(self, earlier: Self) -> Millis {
        if self == Self::NEVER { Millis::FOREVER } else { Millis(self.0.saturating_sub(earlier.0)) }
    }
}

impl Div<u64> for Millis {
    type Output = Self;

    fn div(self, parts: u64) -> Self {
        Self(self.0 / parts)
    }
}
