//! The server's memory limits as a filter's budget, and the errors for what is refused.

use super::value::Family;
use crate::domain::filter::{MemoryLimits, Refusal};
use crate::host::{Ctx, Error};
use crate::settings::MAX_FILTER_BYTES;

pub fn budget(ctx: &Ctx) -> impl Fn(u64, u64) -> Result<(), Refusal> {
    |total, more| {
        if ctx.is_replaying() {
            return Ok(());
        }
        let limits = MemoryLimits {
            max_filter_bytes: MAX_FILTER_BYTES.get(),
            maxmemory: ctx.maxmemory(),
            used_share: ctx.memory_ratio(),
        };
        limits.allow(total, more, || ctx.may_evict() && !ctx.memory_full())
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
