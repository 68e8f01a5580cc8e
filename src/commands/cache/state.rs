//! What this node keeps for the cache beside its keyspace, and the timer that lets time pass for it.

use super::READERS;
use crate::domain::cache::{Cache, HotKeys, Woken};
use crate::domain::time::Instant;
use crate::host::{Alarm, Ctx, Global};

pub struct State {
    cache: Option<Cache>,
    alarm: Alarm,
    /// Made at the first read, so that a server without a cache spends no memory on it.
    pub hot_keys: Option<HotKeys>,
}

pub static STATE: Global<State> = Global::new(State { cache: None, alarm: Alarm::new(), hot_keys: None });

/// Lends out the state. `access` must not open or remove keys.
///
/// A freed place is handed on from a timer, never by the command that freed it: in a cluster, a command can
/// only reach the keys of its own slot.
#[inline]
pub fn with_cache<T>(ctx: &Ctx, access: impl FnOnce(&mut Cache) -> T) -> T {
    let (result, woken) = STATE.with(ctx, |State { cache, alarm, .. }| {
        let cache = cache.get_or_insert_with(|| Cache::new(ctx.random()));
        let result = access(cache);
        alarm.ring_by(ctx, cache.groups.next_deadline(), || pass_time);
        (result, cache.groups.take_woken())
    });
    woken.for_each(|woken| match woken {
        Woken::Readers(key) => READERS.recheck_soon(ctx, key.db, &key.name),
        Woken::Entry(key) => READERS.recheck_by(ctx, &key, Instant::PAST),
    });
    result
}

fn pass_time(ctx: &Ctx) {
    let takes_writes = ctx.takes_writes();
    with_cache(ctx, |cache| cache.groups.pass_time(takes_writes, ctx.now()));
}
