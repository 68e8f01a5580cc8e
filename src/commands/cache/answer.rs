//! The reply of the reads: `[status, value, lease, ms]`.

use std::ffi::CStr;

use prefetch_index::prefetch_index;

use crate::counters;
use crate::domain::cache::{Answer, Status};
use crate::host::{Bulk, Counter, Ctx, Error, Reply, Simple};

const PREFETCHED_BYTES: usize = 512;

/// An answer, and the key's value. That is borrowed for the caller, and shared among parked readers.
pub struct Answered<V>(pub Answer, pub V);

pub fn text(status: Status) -> &'static CStr {
    match status {
        Status::Hit => c"hit",
        Status::Stale => c"stale",
        Status::Refresh => c"refresh",
        Status::Load => c"load",
        Status::Absent | Status::RuledOut => c"absent",
        Status::Wait => c"wait",
        Status::Queued => c"queued",
        Status::Failed => c"failed",
        Status::Miss | Status::NoMemory => c"miss",
    }
}

fn counter(status: Status) -> Option<&'static Counter> {
    Some(match status {
        Status::Hit => &counters::HITS,
        Status::Stale => &counters::STALE_HITS,
        Status::Refresh => &counters::REFRESHES,
        Status::Load => &counters::LOADS,
        Status::Absent => &counters::ABSENT_HITS,
        Status::RuledOut => &counters::FILTER_REJECTED,
        Status::Failed => &counters::FAILED_READS,
        Status::Miss => &counters::MISSES,
        // A wait is counted when it starts, since a parked reader may end with any answer.
        Status::Wait | Status::Queued | Status::NoMemory => return None,
    })
}

impl<V: AsRef<[u8]>> Reply for Answered<V> {
    #[inline]
    fn send(&self, ctx: &Ctx) {
        let (answer, value) = (self.0, self.0.has_value().then(|| self.1.as_ref()));
        if answer.status == Status::NoMemory {
            return ctx.reply(Error::OUT_OF_MEMORY);
        }
        // The start of the value is fetched while the status is being written.
        if let Some(value) = value {
            (0..value.len().min(PREFETCHED_BYTES)).step_by(64).for_each(|at| prefetch_index(value, at));
        }
        counter(answer.status).into_iter().for_each(Counter::add_one);
        ctx.reply_array(4);
        ctx.reply(Simple(text(answer.status)));
        ctx.reply(value.map(Bulk));
        ctx.reply(answer.lease);
        ctx.reply(answer.ms);
    }
}
