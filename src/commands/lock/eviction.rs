//! Keeps held locks through eviction, which no module can veto.
//!
//! A lock that leaves its key is copied, and if an `evicted` event for that key follows, it is put back
//! before the next command. When nothing but locks is left to evict, that would spin for ever, so they are
//! then set aside in a table that the lock commands consult, until there is room or they end.

use std::collections::{BTreeMap, BTreeSet};

use super::SEEKERS;
use crate::counters::{LOCKS_RESTORED, LOCKS_SET_ASIDE};
use crate::domain::key::{Db, KeyId};
use crate::domain::lock::{Lock, Pressure};
use crate::domain::time::{Instant, Millis};
use crate::host::{Alarm, Ctx, Event, Global, OwnedStr, Str};

/// The pressure is over after this long without the eviction of a lock.
const CALM: Millis = Millis(1_000);

/// One timer looks after all the locks that are set aside. This is its pace, and the most that it brings back.
const TIDY_EVERY: Millis = Millis(100);
const TIDY_BATCH: usize = 1_000;

struct Unlinked {
    key: KeyId,
    lock: Lock,
    commands_before: Option<u64>,
}

struct Evictions {
    unlinked: Option<Unlinked>,
    pressure: Pressure,
    calm_at: Instant,
    alarm: Alarm,
    set_aside: BTreeMap<KeyId, Lock>,
    /// Back under their keys, but the replicas have only heard of the DEL so far.
    unreplicated: BTreeSet<KeyId>,
}

static EVICTIONS: Global<Evictions> = Global::new(Evictions {
    unlinked: None,
    pressure: Pressure::new(),
    calm_at: Instant::PAST,
    alarm: Alarm::new(),
    set_aside: BTreeMap::new(),
    unreplicated: BTreeSet::new(),
});

/// The server does not say why a value is unlinked. But no command runs between an eviction and its event,
/// while one must if a lock is deleted and something else under its name is evicted.
fn commands_so_far(ctx: &Ctx) -> Option<u64> {
    ctx.server_statistic(c"stats", c"total_commands_processed")
}

fn has_room(ctx: &Ctx) -> bool {
    ctx.memory_ratio() <= 1.0 || !ctx.may_evict()
}

/// Whether memory is full of locks. The server cannot tell, as it counts each one that it evicts as freed.
#[inline]
pub fn is_futile(ctx: &Ctx) -> bool {
    EVICTIONS.with(ctx, |evictions| evictions.pressure.is_futile()) && !has_room(ctx)
}

pub fn note_unlinked(ctx: &Ctx, db: Db, name: &Str, lock: &Lock) {
    if ctx.now() < lock.last_end() && ctx.may_evict() && ctx.is_primary() {
        let (key, commands_before) = (KeyId::new(db, name.bytes()), commands_so_far(ctx));
        EVICTIONS.with(ctx, |evictions| {
            evictions.unlinked = Some(Unlinked { key, lock: lock.clone(), commands_before });
            evictions.alarm.ring_by(ctx, ctx.now() + TIDY_EVERY, || tidy);
        });
    }
}

/// Forgets what is over, and has the locks that are set aside attended to once there is room.
fn tidy(ctx: &Ctx) {
    let (now, batch) = (ctx.now(), if has_room(ctx) { TIDY_BATCH } else { 0 });
    let returning: Vec<_> = EVICTIONS.with(ctx, |evictions| {
        evictions.unlinked = None;
        evictions.set_aside.retain(|_, lock| lock.holders(now).next().is_some());
        if evictions.calm_at <= now {
            evictions.pressure.end_round();
        }
        if now < evictions.calm_at || !evictions.set_aside.is_empty() {
            evictions.alarm.ring_by(ctx, now + TIDY_EVERY, || tidy);
        }
        evictions.set_aside.keys().take(batch).cloned().collect()
    });
    returning.iter().for_each(|key| SEEKERS.visit_by(ctx, key, Instant::PAST));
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
    let Some(Unlinked { key, mut lock, .. }) = unlinked.filter(is_this) else {
        return EVICTIONS.with(ctx, |evictions| evictions.pressure.relieve(|| has_room(ctx)));
    };
    let is_struck_out = EVICTIONS.with(ctx, |evictions| {
        evictions.calm_at = ctx.now() + CALM;
        evictions.pressure.strikes_out(&mut lock.strikes)
    });
    if is_struck_out {
        LOCKS_SET_ASIDE.add_one();
        EVICTIONS.with(ctx, |evictions| evictions.set_aside.insert(key, lock));
        return;
    }
    // It will have no TTL, so from now on it needs a timer.
    SEEKERS.visit_by(ctx, &key, Instant::PAST);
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
    // While a `SET NX` has the name, the lock stays aside: its holder may well outlast that string.
    if !ctx.write(name).exists()
        && let Some(lock) = EVICTIONS.with(ctx, |evictions| evictions.set_aside.remove(&id))
    {
        put_back(ctx, name, lock);
    }
    if EVICTIONS.with(ctx, |evictions| evictions.unreplicated.remove(&id)) {
        ctx.write(name).replicate_whole::<Lock>();
    }
}

/// For a lock that is set aside and would only be evicted again: until when no waiter needs it back.
pub fn stays_aside_until(ctx: &Ctx, name: &Str) -> Option<Instant> {
    let until = read_set_aside(ctx, name, |lock| {
        SEEKERS.with_line(ctx, name, |line| match line.queue.first() {
            None => Instant::NEVER,
            Some((_, first)) if lock.admits(first.request.mode) => Instant::PAST,
            Some(_) => lock.next_due(),
        })
    });
    until.filter(|until| ctx.now() < *until && !has_room(ctx))
}

pub fn read_set_aside<T>(ctx: &Ctx, name: &Str, read: impl FnOnce(&Lock) -> T) -> Option<T> {
    EVICTIONS.with(ctx, |evictions| evictions.set_aside.get(&ctx.key_id(name)).map(read))
}
