//! Runs a step of the cache's machine against a key, and carries out its outcome.

use std::ffi::CStr;
use std::rc::Rc;

use super::answer::Answered;
use super::state::with_cache;
use crate::commands::draw_numbers;
use crate::domain::cache::{Answer, Cause, Changed, Found, Outcome, Packed, Request, Step, Write};
use crate::host::{Beside, Ctx, Held, Key, Result, Sight, Str, Waiter, WaitingRoom};

pub static READERS: WaitingRoom<Request> = WaitingRoom::new(recheck);

pub type KeyStep<'a> = Step<'a, Waiter<Request>>;

/// A call that ends in a reply to its own caller.
pub struct Call<'a> {
    pub name: &'a Str,
    /// The value that the call may store. It may be large, and is replicated without a copy.
    pub value: Option<&'a Str>,
}

impl<'a> From<&'a Str> for Call<'a> {
    fn from(name: &'a Str) -> Self {
        Self { name, value: None }
    }
}

/// For a write.
#[inline]
pub fn take_step<'a, T>(
    ctx: &Ctx,
    call: impl Into<Call<'a>>,
    act: impl FnOnce(&mut KeyStep) -> T,
) -> Result<T> {
    run(ctx, call.into(), act, |result, _| result)
}

/// For a read: replies with the answer, if `act` gives one.
#[inline]
pub fn answer_by_step(ctx: &Ctx, name: &Str, act: impl FnOnce(&mut KeyStep) -> Option<Answer>) -> Result {
    run(ctx, name.into(), act, |answer, value| {
        answer.into_iter().for_each(|answer| ctx.reply(Answered(answer, value)))
    })
}

/// `conclude` also gets the key's value after the step.
#[inline]
fn run<T, R>(
    ctx: &Ctx,
    call: Call,
    act: impl FnOnce(&mut KeyStep) -> T,
    conclude: impl FnOnce(T, &[u8]) -> R,
) -> Result<R> {
    let (id, memory_full, now) = (ctx.key_id(call.name), ctx.memory_full(), ctx.now());
    let mut key = ctx.write(call.name);
    let (exists, expiry, frequency) = (key.exists(), key.expiry(), key.frequency());
    let found = Found {
        key: &id,
        exists,
        expiry,
        frequency,
        memory_full,
        is_cluster: ctx.is_cluster(),
        generation: ctx.db_generation(),
        now,
    };
    let mut created = None;
    let (result, outcome, value) = key.edit(|held| {
        let packed = match held {
            Held::Value(packed) => packed,
            Held::String(string) => created.insert(Packed::from_string(string.bytes(), expiry)),
            Held::Nothing => created.insert(Packed::default()),
        };
        let (result, outcome) = with_cache(ctx, |cache| {
            READERS.with_line(ctx, call.name, |line| {
                draw_numbers(ctx, |leases| {
                    let mut step = Step::begin(found, packed, &mut line.queue, cache, leases);
                    let (result, outcome) = (act(&mut step), step.finish());
                    let is_left =
                        outcome.write.as_ref().map_or(exists, |write| write.changed != Changed::Removed);
                    (line.recheck_at, line.sight) =
                        (outcome.recheck_at, (!is_left).then_some(Sight::Nothing));
                    (result, outcome)
                })
            })
        });
        let value =
            outcome.answers.iter().any(|(_, answer)| answer.has_value()).then(|| Rc::from(packed.value()));
        (conclude(result, packed.value()), outcome, value)
    })?;
    // An entry that replaces a plain string is a new key to the server.
    let frequency = outcome.frequency.or(frequency.filter(|_| created.is_some()));
    let Outcome { write, answers, .. } = outcome;
    match write {
        Some(write) => commit(key, write, created, frequency, call.value),
        None => drop(key),
    }
    for (reader, answer) in answers {
        reader.answer(ctx, Answered(answer, value.clone().unwrap_or_default()));
    }
    Ok(result)
}

fn commit(mut key: Key, write: Write, created: Option<Packed>, frequency: Option<u8>, value: Option<&Str>) {
    let events = write.causes.into_iter().map(event);
    if write.changed == Changed::Removed {
        return key.commit_removal(events);
    }
    let is_new_to_replicas = created.is_some() || write.changed == Changed::Value;
    created.into_iter().for_each(|packed| key.put(packed));
    frequency.into_iter().for_each(|counter| key.set_frequency(counter));
    key.commit_with::<Packed>(write.expiry, events, |packed, emit| {
        let beside = match value {
            _ if !is_new_to_replicas => Beside::Bytes(&[]),
            Some(argument) if write.changed == Changed::Value => Beside::Argument(argument),
            _ => Beside::Bytes(packed.value()),
        };
        emit(packed.record(is_new_to_replicas), beside);
    });
}

fn event(cause: Cause) -> &'static CStr {
    match cause {
        Cause::Lease => c"cache.lease",
        Cause::Lapse => c"cache.lapse",
        Cause::Slide => c"cache.slide",
        Cause::Fill => c"cache.fill",
        Cause::Absent => c"cache.absent",
        Cause::Fail => c"cache.fail",
        Cause::Set => c"cache.set",
        Cause::Purge => c"cache.purge",
        Cause::MarkStale => c"cache.markstale",
    }
}

fn recheck(ctx: &Ctx, name: &Str) {
    let may_write = ctx.may_write(name);
    if may_write {
        match take_step(ctx, name, |_| ()) {
            Ok(()) => return,
            Err(error) => READERS.answer_all(ctx, name, error),
        }
    }
    // While no key can be written, this one holds up nobody and keeps its turn. Its step is only put off.
    let is_put_off = !may_write && ctx.is_primary() && ctx.may_read(name);
    if !is_put_off || READERS.waiters(ctx, name) == 0 {
        with_cache(ctx, |cache| cache.groups.set_parked(&ctx.key_id(name), None, ctx.now()));
    }
    READERS.try_again(ctx, name, is_put_off);
}
