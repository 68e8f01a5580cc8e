//! The filter commands, and what the cache asks of a filter.

use crate::counters::FILTER_BYPASSED;
use crate::host::{Command, Ctx, Error, Key, Result, Str};

pub const COMMANDS: &[Command] = &[];

/// Whether the filter under `name` is trusted and lacks `item`. One that is missing or not trusted lets the
/// read through, which is counted.
pub fn rules_out(ctx: &Ctx, name: &Str, _item: &[u8]) -> Result<bool> {
    if ctx.read(name).exists() {
        return Err(Error::WRONG_TYPE);
    }
    FILTER_BYPASSED.add_one();
    Ok(false)
}

/// For CACHE.INFO: the kind of filter under the key, and whether it is trusted.
pub fn describe(_key: &Key) -> Option<(&'static str, bool)> {
    None
}
