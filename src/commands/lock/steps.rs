//! Runs a step of the lock's state machine against the key, and carries out its outcome.

use std::ffi::CStr;

use super::{eviction, strays};
use crate::commands::{NUMBERS, draw_numbers};
use crate::counters::{LOCKS_EXPIRED, LOCKS_GRANTED, LOCKS_REFUSED};
use crate::domain::key::{Db, KeyId};
use crate::domain::lock::{Ask, Cause, Lock, Step};
use crate::domain::time::Instant;
use crate::host::{
    Arrival, Beside, Ctx, DataType, Held, PlainString, Reply, Result, Sight, Str, Value, Waiter, WaitingRoom,
};

pub static DATA_TYPE: DataType = DataType::journaled::<Lock>(c"cw-lock--");

pub static SEEKERS: WaitingRoom<Ask> = WaitingRoom::new(recheck);

impl Value for Lock {
    #[inline]
    fn data_type() -> &'static DataType {
        &DATA_TYPE
    }

    fn heap_bytes(&self) -> usize {
        self.heap_bytes()
    }

    fn allocations(&self) -> usize {
        self.len()
    }

    fn arrived(&mut self, ctx: &Ctx, db: Db, name: &Str, arrival: Arrival) {
        self.was_moved = arrival == Arrival::Moved;
        NUMBERS.with(ctx, |numbers| numbers.observe(self.highest_fence()));
        SEEKERS.recheck_soon(ctx, db, name.bytes());
        if let Some(due) = due(ctx, self) {
            SEEKERS.recheck_by(ctx, &KeyId::new(db, name.bytes()), due);
        }
    }

    fn unlinked(&mut self, ctx: &Ctx, db: Db, name: &Str) {
        // An empty lock is being deleted by the step that emptied it.
        if !self.is_empty() {
            // Most holds end with their key's TTL, and no step.
            if self.last_end() <= ctx.now() && ctx.is_primary() {
                LOCKS_EXPIRED.add(self.len() as u64);
            }
            self.found();
            eviction::note_unlinked(ctx, db, name, self);
            strays::note_unlinked(ctx, self);
            SEEKERS.recheck_soon(ctx, db, name.bytes());
        }
    }
}

/// When a lock needs a step even if nobody waits.
fn due(ctx: &Ctx, lock: &Lock) -> Option<Instant> {
    let is_urgent = || lock.awaits_takeover() && ctx.is_primary();
    lock.needs_tending().then(|| if is_urgent() { Instant::PAST } else { lock.next_due() })
}

/// The answer to an ACQUIRE.
pub struct Fence(pub Option<u64>);

impl Reply for Fence {
    fn send(&self, ctx: &Ctx) {
        if self.0.is_some() { &LOCKS_GRANTED } else { &LOCKS_REFUSED }.add_one();
        ctx.reply(self.0);
    }
}

/// `act` also gets the token of the `SET NX` lock that holds the key, if one does.
#[inline]
pub fn take_step<T>(
    ctx: &Ctx,
    name: &Str,
    act: impl FnOnce(&mut Step<Waiter<Ask>>, Option<PlainString>) -> T,
) -> Result<T> {
    eviction::reconcile(ctx, name);
    let now = ctx.now();
    let mut key = ctx.write(name);
    let mut created = None;
    let (result, outcome, expiry) = key.edit(|held| {
        let (lock, string) = match held {
            Held::Value(lock) => (lock, None),
            Held::String(token) => (created.insert(Lock::default()), Some(token)),
            Held::Nothing => (created.insert(Lock::default()), None),
        };
        SEEKERS.with_line(ctx, name, |line| {
            let (result, outcome) = draw_numbers(ctx, |fences| {
                let mut step = Step::begin(lock, &mut line.queue, fences, string.is_some(), now);
                (act(&mut step, string), step.finish())
            });
            let is_needed = !line.queue.is_empty() || lock.needs_tending();
            line.recheck_at = if is_needed { lock.next_due() } else { Instant::NEVER };
            line.sight = string.map(|_| Sight::String);
            (result, outcome, (!lock.is_empty()).then(|| lock.key_expiry()))
        })
    })?;
    LOCKS_EXPIRED.add(outcome.expired);
    let events = outcome.changes.iter().map(|(.., cause)| event(*cause));
    match expiry {
        _ if outcome.changes.is_empty() => drop(key),
        None => key.commit_removal(events),
        Some(expiry) => {
            created.into_iter().for_each(|lock| key.put(lock));
            let changes = outcome.changes.iter().map(|(change, token, _)| (*change, Beside::Bytes(token)));
            key.commit::<Lock>(expiry, changes, events);
        }
    }
    outcome.woken.into_iter().for_each(|(waiter, fence)| waiter.answer(ctx, Fence(fence)));
    Ok(result)
}

fn event(cause: Cause) -> &'static CStr {
    match cause {
        Cause::Acquire => c"lock.acquire",
        Cause::Release => c"lock.release",
        Cause::Renew => c"lock.renew",
        Cause::Expire => c"lock.expire",
    }
}

/// Lets time pass for a lock: ends and renews holds, and hands it on.
pub fn pass_time(ctx: &Ctx, name: &Str) {
    if let Err(error) = take_step(ctx, name, |_, _| ()) {
        SEEKERS.answer_all(ctx, name, error);
    }
}

fn recheck(ctx: &Ctx, name: &Str) {
    if let Some(until) = eviction::stays_aside_until(ctx, name) {
        return SEEKERS.recheck_by(ctx, &ctx.key_id(name), until);
    }
    if ctx.may_write(name) {
        return pass_time(ctx, name);
    }
    let facts = |lock: &Lock| (lock.was_moved && lock.awaits_takeover(), due(ctx, lock));
    let (has_just_arrived, due) = ctx.read(name).get::<Lock>().ok().flatten().map(facts).unwrap_or_default();
    // Its slot is still being imported. A restart or a failover meanwhile must find it kept from elsewhere.
    if has_just_arrived && ctx.takes_writes() {
        return pass_time(ctx, name);
    }
    // A replica keeps its timers too, for the day that it is promoted.
    SEEKERS.try_again(ctx, name, due.is_some_and(|due| due <= ctx.now()));
    if let Some(due) = due.filter(|due| ctx.now() < *due) {
        SEEKERS.recheck_by(ctx, &ctx.key_id(name), due);
    }
}
