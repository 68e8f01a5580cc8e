//! What this node keeps for the cache beside its keyspace, and the timer that lets time pass for it.

use std::sync::{Mutex, PoisonError};

use super::READERS;
use super::groups::group_lines;
use super::sweeps::Sweeps;
use crate::counters::LEASES_EXPIRED;
use crate::domain::cache::{Cache, HotKeys, Membership, Woken};
use crate::domain::key::KeyId;
use crate::domain::time::Instant;
use crate::host::{Alarm, Ctx, Event, Global, Info, OwnedStr};

pub struct State {
    pub cache: Option<Cache>,
    alarm: Alarm,
    pub sweeps: Sweeps,
    /// Made at the first read, so that a server without a cache spends no memory on it.
    pub hot_keys: Option<HotKeys>,
}

pub static STATE: Global<State> =
    Global::new(State { cache: None, alarm: Alarm::new(), sweeps: Sweeps::new(), hot_keys: None });

/// The tagged values that were freed without leaving their keys first, as in a flush. That can be on any thread,
/// so a timer strikes them from the index.
pub static FREED: Mutex<Vec<Membership>> = Mutex::new(Vec::new());

const FREED_AT_ONCE: usize = 100;

/// Lends out the state. `access` must not open or remove keys.
///
/// A freed place is handed on from a timer, never by the command that freed it: in a cluster, a command can
/// only reach the keys of its own slot.
#[inline]
pub fn with_cache<T>(ctx: &Ctx, access: impl FnOnce(&mut Cache) -> T) -> T {
    let (result, woken) = STATE.with(ctx, |State { cache, alarm, .. }| {
        let cache = cache.get_or_insert_with(|| Cache::new(ctx.random()));
        let result = access(cache);
        LEASES_EXPIRED.add(std::mem::take(&mut cache.groups.leases_expired));
        alarm.ring_by(ctx, cache.next_deadline(), || pass_time);
        (result, cache.groups.take_woken())
    });
    woken.for_each(|woken| match woken {
        Woken::Readers(key) => READERS.recheck_soon(ctx, key.db, &key.name),
        Woken::Entry(key) => READERS.recheck_by(ctx, &key, Instant::PAST),
    });
    result
}

fn pass_time(ctx: &Ctx) {
    let (takes_writes, moved, freed) = (ctx.takes_writes(), loads_of_moved_keys(ctx), take_freed());
    with_cache(ctx, |cache| {
        cache.pass_time(takes_writes, &moved, ctx.now());
        freed.iter().for_each(|membership| cache.index.release(membership));
    });
    look_for_freed(ctx);
}

/// A key of a slot that is still being imported is here, though a timer is not allowed to reach it.
fn loads_of_moved_keys(ctx: &Ctx) -> Vec<u64> {
    let due = if ctx.is_cluster() {
        with_cache(ctx, |cache| cache.groups.due_loads(ctx.now()))
    } else {
        Vec::new()
    };
    let has_moved = |key: &KeyId| {
        let name = OwnedStr::new(&key.name);
        ctx.select(key.db) && !ctx.may_read(&name) && !ctx.read(&name).exists()
    };
    due.into_iter().filter_map(|(lease, key)| has_moved(&key).then_some(lease)).collect()
}

fn take_freed() -> Vec<Membership> {
    let mut freed = FREED.lock().unwrap_or_else(PoisonError::into_inner);
    let left = freed.len().saturating_sub(FREED_AT_ONCE);
    if left == 0 { std::mem::take(&mut freed) } else { freed.split_off(left) }
}

fn look_for_freed(ctx: &Ctx) {
    if FREED.lock().is_ok_and(|freed| !freed.is_empty()) {
        STATE.with(ctx, |state| state.alarm.ring_by(ctx, Instant::PAST, || pass_time));
    }
}

/// Leases and turns need nothing here: the former are stamped with the generation, and groups outlast a flush.
pub fn on_event(ctx: &Ctx, event: Event) {
    match event {
        Event::Swapped(first, second) => with_cache(ctx, |cache| cache.index.swap(first, second)),
        Event::Flushed(_) | Event::NewGeneration | Event::Cron => look_for_freed(ctx),
        Event::Evicted(_) => {}
    }
}

pub fn info_lines(ctx: &Ctx, info: &Info) {
    with_cache(ctx, |cache| {
        info.line("tags", cache.index.tags());
        info.line("tagged_keys", cache.index.tagged_keys());
        info.line("tag_purges_forgotten", cache.purges.forgotten());
        group_lines(&cache.groups, info, ctx.now());
    });
}
