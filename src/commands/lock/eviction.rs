//! Keeps held locks through eviction, which no module can veto.
//!
//! A lock that leaves its key is copied, and if an `evicted` event for that key follows, it is put back
//! before the next command. When nothing but locks is left to evict, that would spin for ever, so they are
//! then set aside in a table that the lock commands consult, until there is room or they end.

use std::collections::BTreeSet;

use super::state::LOCKS;
use super::{DATA_TYPE, SEEKERS};
use crate::counters::{LOCKS_RESTORED, LOCKS_SET_ASIDE};
use crate::domain::key::{Db, KeyId};
use crate::domain::lock::{Census, Fate, Lock, Memory, Pressure, SetAside};
use crate::domain::time::{Instant, Millis};
use crate::host::{Alarm, Ctx, Operation, OwnedStr, Str};

/// How soon after a lock left its key the timer sees what has become of the pressure.
const TIDY_AFTER: Millis = Millis(100);

/// The server does not say why a value is unlinked. But an eviction's event comes within the same operation, while
/// a command must end if a lock is deleted and something else under its name is evicted.
struct Unlinked {
    key: KeyId,
    lock: Lock,
    operation: Operation,
}

pub struct Evictions {
    unlinked: Option<Unlinked>,
    pressure: Pressure,
    alarm: Alarm,
    set_aside: SetAside,
    /// Back under their keys, but the replicas have only heard of the DEL so far.
    unreplicated: BTreeSet<KeyId>,
}

impl Evictions {
    pub const fn new() -> Self {
        Self {
            unlinked: None,
            pressure: Pressure::new(),
            alarm: Alarm::new(),
            set_aside: SetAside::new(),
            unreplicated: BTreeSet::new(),
        }
    }

    /// After a flush or a swap: `new_key` says where each key is now, if anywhere.
    pub fn rekey(&mut self, new_key: &dyn Fn(KeyId) -> Option<KeyId>) {
        self.pressure.end_round();
        self.set_aside.rekey(new_key);
        self.unreplicated = std::mem::take(&mut self.unreplicated).into_iter().filter_map(new_key).collect();
    }
}

#[inline]
fn with_evictions<T>(ctx: &Ctx, access: impl FnOnce(&mut Evictions) -> T) -> T {
    LOCKS.with(ctx, |locks| access(&mut locks.evictions))
}

fn has_room(ctx: &Ctx) -> bool {
    ctx.memory_ratio() <= 1.0 || !ctx.may_evict()
}

fn census(ctx: &Ctx) -> Census {
    Census { keys: ctx.keys_in_all_dbs(), locks: DATA_TYPE.values() }
}

fn memory(ctx: &Ctx) -> Option<Memory> {
    let limit_bytes = ctx.maxmemory().filter(|_| ctx.may_evict() && ctx.evicts_any_key())?;
    Some(Memory { limit_bytes, ratio: ctx.memory_ratio(), has_other_keys: census(ctx).other_keys() > 0 })
}

/// Whether memory is full of locks. The server cannot tell, as it counts each one that it evicts as freed.
#[inline]
pub fn is_futile(ctx: &Ctx) -> bool {
    with_evictions(ctx, |evictions| evictions.pressure.is_futile()) && !has_room(ctx)
}

pub fn note_unlinked(ctx: &Ctx, db: Db, name: &Str, lock: &Lock) {
    if ctx.now() < lock.last_end() && ctx.may_evict() && ctx.is_primary() {
        let (key, operation) = (KeyId::new(db, name.bytes()), ctx.running_operation());
        with_evictions(ctx, |evictions| {
            evictions.unlinked = Some(Unlinked { key, lock: lock.clone(), operation });
            evictions.alarm.ring_by(ctx, ctx.now() + TIDY_AFTER, || tidy);
        });
    }
}

/// Forgets what is over, and brings back some of the locks that are set aside once there is room.
fn tidy(ctx: &Ctx) {
    let (now, has_room, memory) = (ctx.now(), has_room(ctx), memory(ctx));
    let returning = with_evictions(ctx, |evictions| {
        evictions.unlinked = None;
        let (look_at, sweep) =
            (evictions.pressure.pass_time(now, has_room), evictions.set_aside.sweep(now, memory));
        evictions.alarm.ring_by(ctx, look_at.min(sweep.next_at), || tidy);
        sweep.returning
    });
    returning.iter().for_each(|key| SEEKERS.recheck(ctx, key));
}

pub fn evicted(ctx: &Ctx, name: &Str) {
    let unlinked = with_evictions(ctx, |evictions| evictions.unlinked.take());
    let is_this =
        |unlinked: &Unlinked| unlinked.key == ctx.key_id(name) && ctx.is_still_in(unlinked.operation);
    let Some(Unlinked { key, lock, .. }) = unlinked.filter(is_this) else {
        return with_evictions(ctx, |evictions| evictions.pressure.other_key_evicted(|| has_room(ctx)));
    };
    if fate(ctx) == Fate::SetAside {
        LOCKS_SET_ASIDE.add_one();
        return with_evictions(ctx, |evictions| evictions.set_aside.add(key, lock, ctx.now()));
    }
    ctx.after_eviction(move |ctx, may_replicate| {
        let name = OwnedStr::new(&key.name);
        put_back(ctx, &name, lock);
        if may_replicate {
            reconcile(ctx, &name);
        }
        // A timer tells the replicas if this could not, and ends a lock that has no TTL.
        if !may_replicate || !ctx.evicts_any_key() {
            SEEKERS.recheck_by(ctx, &key, Instant::PAST);
        }
    });
}

fn fate(ctx: &Ctx) -> Fate {
    // The other policies pass over a lock that was put back.
    if !ctx.evicts_any_key() {
        return Fate::PutBack;
    }
    let (left, is_exact) = (census(ctx), || !ctx.is_freeing_in_background());
    with_evictions(ctx, |evictions| evictions.pressure.lock_evicted(ctx.now(), left, is_exact))
}

fn put_back(ctx: &Ctx, name: &Str, mut lock: Lock) {
    if !ctx.evicts_any_key() {
        lock.pin();
    }
    let (mut key, expiry) = (ctx.write(name), lock.key_expiry());
    key.undo_eviction(lock, expiry);
    LOCKS_RESTORED.add_one();
    with_evictions(ctx, |evictions| evictions.unreplicated.insert(ctx.key_id(name)));
    key.changed([c"lock.restore"]);
}

/// Makes the key and the replicas show a lock that was evicted, before a step relies on them.
#[inline]
pub fn reconcile(ctx: &Ctx, name: &Str) {
    if with_evictions(ctx, |evictions| evictions.set_aside.is_empty() && evictions.unreplicated.is_empty()) {
        return;
    }
    let id = ctx.key_id(name);
    // While a `SET NX` has the name, the lock stays aside: its holder may well outlast that string.
    if !ctx.write(name).exists()
        && let Some(lock) = with_evictions(ctx, |evictions| evictions.set_aside.take(&id))
    {
        put_back(ctx, name, lock);
    }
    if with_evictions(ctx, |evictions| evictions.unreplicated.remove(&id)) {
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
    let until = until.filter(|until| ctx.now() < *until)?;
    let memory = memory(ctx);
    with_evictions(ctx, |evictions| !evictions.set_aside.may_return(ctx.now(), memory)).then_some(until)
}

pub fn read_set_aside<T>(ctx: &Ctx, name: &Str, read: impl FnOnce(&Lock) -> T) -> Option<T> {
    with_evictions(ctx, |evictions| evictions.set_aside.get(&ctx.key_id(name)).map(read))
}
