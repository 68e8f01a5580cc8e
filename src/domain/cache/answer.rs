//! What a reader is told.

use super::age::View;
use super::groups::NEAR_PAUSE;
use crate::domain::time::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Hit,
    Stale,
    Refresh,
    Load,
    Absent,
    /// `absent`, on the word of a filter.
    RuledOut,
    Wait,
    /// `wait`, for a batch that lacks only a place.
    Queued,
    Failed,
    Miss,
    /// An error, for a miss that cannot be recorded.
    NoMemory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    pub status: Status,
    pub lease: Option<u64>,
    pub ms: Millis,
}

impl Answer {
    pub fn bare(status: Status, ms: Millis) -> Self {
        Self { status, lease: None, ms }
    }

    /// What there is, for a reader that gets no lease.
    #[inline]
    pub fn of(view: View) -> Self {
        match view {
            View::Fresh { left } => Self::bare(Status::Hit, left),
            View::Stale => Self::bare(Status::Stale, Millis::ZERO),
            View::Absent { left } => Self::bare(Status::Absent, left),
            View::Miss => Self::bare(Status::Miss, Millis::ZERO),
        }
    }

    /// For a parked reader whose time is up, and whose turn may be near by then.
    pub fn on_timeout(self) -> Self {
        Self { ms: self.ms.min(NEAR_PAUSE), ..self }
    }

    /// Whether the key's value goes with it.
    #[inline]
    pub fn has_value(&self) -> bool {
        matches!(self.status, Status::Hit | Status::Stale | Status::Refresh)
    }
}
