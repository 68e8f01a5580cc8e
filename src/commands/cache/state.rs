//! What this node keeps for the cache beside its keyspace, and the timer that lets time pass for it.

use std::cell::LazyCell;

use super::READERS;
use crate::domain::cache::Cache;
use crate::host::{Alarm, Ctx, Global};

static CACHE: Global<(LazyCell<Cache>, Alarm)> = Global::new((LazyCell::new(Cache::default), Alarm::new()));

/// Lends out the state. `access` must not open or remove keys.
///
/// A freed place is handed on from a timer, never by the command that freed it: in a cluster, a command can
/// only reach the keys of its own slot.
#[inline]
pub fn with_cache<T>(ctx: &Ctx, access: impl FnOnce(&mut Cache) -> T) -> T {
    let (result, woken) = CACHE.with(ctx, |(cache, alarm)| {
        let result = access(cache);
        alarm.ring_by(ctx, cache.groups.next_deadline(), || pass_time);
        (result, cache.groups.take_woken())
    });
    woken.iter().for_each(|key| READERS.visit_soon(ctx, key.db, &key.name));
    result
}

fn pass_time(ctx: &Ctx) {
    with_cache(ctx, |cache| cache.groups.advance(ctx.now()));
}
