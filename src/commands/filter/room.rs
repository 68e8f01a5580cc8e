//! How much memory a filter may take.

use super::value::Family;
use crate::domain::filter::Refusal;
use crate::host::{Ctx, Error};
use crate::settings::MAX_FILTER_BYTES;

/// It is asked only when a filter is made or grows, so other adds work when memory is full.
pub fn room(ctx: &Ctx) -> impl Fn(u64, u64) -> Result<(), Refusal> {
    |total, more| {
        if ctx.is_replaying() {
            return Ok(());
        }
        if total > MAX_FILTER_BYTES.get() {
            return Err(Refusal::TooLarge);
        }
        let Some(maxmemory) = ctx.maxmemory() else { return Ok(()) };
        let is_free = more as f64 <= maxmemory as f64 * (1.0 - ctx.memory_ratio());
        // A cache that evicts is always full, and its filters must still grow, but not push out everything else.
        let can_be_freed = || total <= maxmemory / 2 && ctx.may_evict() && !ctx.memory_full();
        if is_free || can_be_freed() { Ok(()) } else { Err(Refusal::NoMemory) }
    }
}

#[cold]
pub fn refused<F: Family>(refusal: Refusal) -> Error {
    match refusal {
        Refusal::Full => F::FULL,
        Refusal::TooManyTables => Error::verbatim("Maximum expansions reached"),
        Refusal::TooLarge => Error::new(format!(
            "Insufficient memory: the filter would be larger than cachewall.max-filter-bytes, {}",
            MAX_FILTER_BYTES.get()
        )),
        Refusal::NoMemory => {
            Error::verbatim("OOM Insufficient memory: the filter does not fit in 'maxmemory' or the machine")
        }
    }
}
