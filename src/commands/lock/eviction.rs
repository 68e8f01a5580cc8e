//! Keeps held locks through eviction, which no module can veto.
//!
//! A lock that leaves its key is copied, and if an `evicted` event for that key follows, it is put back
//! before the next command. When nothing but locks is left to evict, that would spin for ever, so they are
//! then set aside in a table that the lock commands consult.

use std::collections::{BTreeMap, BTreeSet};

use super::SEEKERS;
use crate::counters::{LOCKS_RESTORED, LOCKS_SET_ASIDE};
use crate::domain::key::{Db, KeyId};
use crate::domain::lock::Lock;
use crate::domain::time::{Instant, Millis};
use crate::host::{Alarm, Ctx, Event, Global, OwnedStr, Str};

/// A lock is set aside when it is evicted this often while no other kind of key is.
const MOST_STRIKES: u8 = 8;

/// The copy and the strikes are dropped after this long without a lock leaving its key.
const CALM: Millis = Millis(1_000);

struct Unlinked {
    key: KeyId,
    lock: Lock,
    commands_before: u64,
}

struct Evictions {
    unlinked: Option<Unlinked>,
    strikes: BTreeMap<KeyId, u8>,
    calm_at: Instant,
    alarm: Alarm,
    set_aside: BTreeMap<KeyId, Lock>,
    /// Back under their keys, but the replicas have only heard of the DEL so far.
    unreplicated: BTreeSet<KeyId>,
}

static EVICTIONS: Global<Evictions> = Global::new(Evictions {
    unlinked: None,
    strikes: BTreeMap::new(),
    calm_at: Instant::PAST,
    alarm: Alarm::new(),
    set_aside: BTreeMap::new(),
    unreplicated: BTreeSet::new(),
});

/// The server does not say why a value is unlinked. But no command runs between an eviction and its event,
/// while one must if a lock is deleted and something else under its name is evicted.
fn commands_so_far(ctx: &Ctx) -> u64 {
    ctx.server_statistic(c"stats", c"total_commands_processed")
}

pub fn note_unlinked(ctx: &Ctx, db: Db, name: &Str, lock: &Lock) {
    if ctx.now() < lock.last_end() && ctx.may_evict() && ctx.is_primary() {
        let (key, commands_before) = (KeyId::new(db, name.bytes()), commands_so_far(ctx));
        EVICTIONS.with(ctx, |evictions| {
            evictions.unlinked = Some(Unlinked { key, lock: lock.clone(), commands_before });
            evictions.calm_at = ctx.now() + CALM;
        });
        forget_when_calm(ctx);
    }
}

fn forget_when_calm(ctx: &Ctx) {
    EVICTIONS.with(ctx, |evictions| {
        if ctx.now() < evictions.calm_at {
            evictions.alarm.ring_by(ctx, evictions.calm_at, || forget_when_calm);
        } else {
            evictions.unlinked = None;
            evictions.strikes.clear();
        }
    });
}

pub fn on_event(ctx: &Ctx, event: Event) {
    match event {
        Event::Evicted(name) => evicted(ctx, name),
        Event::Flushed(db) => rekey(ctx, |key| db.is_some_and(|db| db != key.db).then_some(key)),
        Event::Swapped(first, second) => rekey(ctx, |key| Some(key.swapped(first, second))),
        Event::NewTerm => rekey(ctx, |_| None),
    }
}

fn rekey(ctx: &Ctx, new_key: impl Fn(KeyId) -> Option<KeyId>) {
    EVICTIONS.with(ctx, |Evictions { set_aside, unreplicated, .. }| {
        *set_aside = std::mem::take(set_aside)
            .into_iter()
            .filter_map(|(key, lock)| Some((new_key(key)?, lock)))
            .collect();
        *unreplicated = std::mem::take(unreplicated).into_iter().filter_map(&new_key).collect();
    });
}

fn evicted(ctx: &Ctx, name: &Str) {
    let unlinked = EVICTIONS.with(ctx, |evictions| evictions.unlinked.take());
    let is_this = |unlinked: &Unlinked| {
        unlinked.key == ctx.key_id(name) && unlinked.commands_before == commands_so_far(ctx)
    };
    let Some(Unlinked { key, lock, .. }) = unlinked.filter(is_this) else {
        return EVICTIONS.with(ctx, |evictions| evictions.strikes.clear());
    };
    SEEKERS.visit_by(ctx, &key, Instant::PAST);
    let is_struck_out = EVICTIONS.with(ctx, |evictions| {
        let strikes = evictions.strikes.entry(key.clone()).or_default();
        *strikes = strikes.saturating_add(1);
        *strikes >= MOST_STRIKES
    });
    if is_struck_out {
        LOCKS_SET_ASIDE.add_one();
        EVICTIONS.with(ctx, |evictions| evictions.set_aside.insert(key, lock));
        return;
    }
    ctx.after_eviction(move |ctx, may_replicate| {
        let name = OwnedStr::new(&key.name);
        put_back(ctx, &name, lock);
        if may_replicate {
            reconcile(ctx, &name);
        }
    });
}

fn put_back(ctx: &Ctx, name: &Str, mut lock: Lock) {
    let mut key = ctx.write(name);
    lock.pin();
    key.insert(lock);
    key.mark_hottest();
    LOCKS_RESTORED.add_one();
    EVICTIONS.with(ctx, |evictions| evictions.unreplicated.insert(ctx.key_id(name)));
    key.changed([c"lock.restore"]);
}

/// Makes the key and the replicas show a lock that was evicted, before a turn relies on them.
#[inline]
pub fn reconcile(ctx: &Ctx, name: &Str) {
    if EVICTIONS.with(ctx, |evictions| evictions.set_aside.is_empty() && evictions.unreplicated.is_empty()) {
        return;
    }
    let id = ctx.key_id(name);
    // A write that took the name meanwhile has replaced the lock, as it would have under its key.
    if let Some(lock) = EVICTIONS.with(ctx, |evictions| evictions.set_aside.remove(&id))
        && !ctx.write(name).exists()
    {
        put_back(ctx, name, lock);
    }
    if EVICTIONS.with(ctx, |evictions| evictions.unreplicated.remove(&id)) {
        ctx.write(name).replicate_whole::<Lock>();
    }
}

pub fn read_set_aside<T>(ctx: &Ctx, name: &Str, read: impl FnOnce(&Lock) -> T) -> Option<T> {
    EVICTIONS.with(ctx, |evictions| evictions.set_aside.get(&ctx.key_id(name)).map(read))
}
