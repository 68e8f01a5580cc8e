//! The reply of both reads: `[status, value, lease, ms]`.

use std::ffi::CStr;

use prefetch_index::prefetch_index;

use crate::counters;
use crate::domain::cache::View;
use crate::domain::time::Millis;
use crate::host::{Bulk, Counter, Ctx, Reply, Simple};

const PREFETCHED_BYTES: usize = 512;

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
    Failed,
    Miss,
}

impl Status {
    pub fn text(self) -> &'static CStr {
        match self {
            Self::Hit => c"hit",
            Self::Stale => c"stale",
            Self::Refresh => c"refresh",
            Self::Load => c"load",
            Self::Absent | Self::RuledOut => c"absent",
            Self::Wait => c"wait",
            Self::Failed => c"failed",
            Self::Miss => c"miss",
        }
    }

    fn counter(self) -> Option<&'static Counter> {
        Some(match self {
            Self::Hit => &counters::HITS,
            Self::Stale => &counters::STALE_HITS,
            Self::Refresh => &counters::REFRESHES,
            Self::Load => &counters::LOADS,
            Self::Absent => &counters::ABSENT_HITS,
            Self::RuledOut => &counters::FILTER_REJECTED,
            Self::Failed => &counters::FAILED_READS,
            Self::Miss => &counters::MISSES,
            // A wait is counted when it starts, since a parked reader may end with any answer.
            Self::Wait => return None,
        })
    }
}

/// The value is borrowed from the key for the caller, and shared among waiters.
#[derive(Clone, Debug)]
pub struct Answer<V> {
    pub status: Status,
    pub value: Option<V>,
    pub lease: Option<u64>,
    pub ms: Millis,
}

impl Answer<&'static [u8]> {
    pub fn bare(status: Status, ms: Millis) -> Self {
        Self { status, value: None, lease: None, ms }
    }
}

impl<'a> Answer<&'a [u8]> {
    /// What there is, for a reader that gets no lease.
    #[inline]
    pub fn of(view: View<'a>) -> Self {
        let (status, ms) = match view {
            View::Fresh { left, .. } => (Status::Hit, left),
            View::Stale { .. } => (Status::Stale, Millis::ZERO),
            View::Absent { left } => (Status::Absent, left),
            View::Miss => (Status::Miss, Millis::ZERO),
        };
        Self { status, value: view.value(), lease: None, ms }
    }

    pub fn leased(value: Option<&'a [u8]>, lease: u64, ms: Millis) -> Self {
        Self {
            status: if value.is_some() { Status::Refresh } else { Status::Load },
            value,
            lease: Some(lease),
            ms,
        }
    }

    pub fn owned<V: From<&'a [u8]>>(self) -> Answer<V> {
        Answer { status: self.status, value: self.value.map(V::from), lease: self.lease, ms: self.ms }
    }
}

impl<V: AsRef<[u8]>> Reply for Answer<V> {
    #[inline]
    fn send(&self, ctx: &Ctx) {
        // The start of the value is fetched while the status is being written.
        if let Some(value) = self.value.as_ref().map(V::as_ref) {
            (0..value.len().min(PREFETCHED_BYTES)).step_by(64).for_each(|at| prefetch_index(value, at));
        }
        self.status.counter().into_iter().for_each(Counter::add_one);
        ctx.reply_array(4);
        ctx.reply(Simple(self.status.text()));
        ctx.reply(self.value.as_ref().map(|value| Bulk(value.as_ref())));
        ctx.reply(self.lease);
        ctx.reply(self.ms);
    }
}
