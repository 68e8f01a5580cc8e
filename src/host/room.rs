//! The one waiter mechanism, for cache readers, locks and latches.
//!
//! A room has a line for each key that someone waits for or that needs a timer. Whenever the key may have
//! changed, the room calls its family's `recheck`, which looks at the key and answers whom it can. Callbacks
//! in which writing is unsafe (unlink, disconnect, flush) only ask for such a recheck, from a timer.

use std::collections::BTreeMap;

use super::blocked::{self, ClientId, Place};
use super::lookout::Lookout;
use super::{Alarm, Ctx, Event, Global, OwnedStr, Reply, Sight, Str};
use crate::domain::key::{Db, KeyId};
use crate::domain::queue::{Queue, Ticket};
use crate::domain::time::{Instant, Millis};

/// How often a key is tried again while its waiters cannot be served.
const RETRY: Millis = Millis(50);

/// A blocked client and what it asked for.
pub struct Waiter<R> {
    pub request: R,
    client: ClientId,
}

impl<R> Waiter<R> {
    /// Whatever the answer rests on must have been replicated first.
    pub fn answer(self, ctx: &Ctx, answer: impl Reply + 'static) {
        blocked::wake(ctx, self.client, Box::new(answer));
    }
}

impl<R> AsRef<R> for Waiter<R> {
    fn as_ref(&self) -> &R {
        &self.request
    }
}

pub struct Line<R> {
    pub queue: Queue<Waiter<R>>,
    /// When `recheck` is next needed. A line without this and without waiters is dropped.
    pub recheck_at: Instant,
    /// While anybody waits, `recheck` is also needed when the key is no longer this.
    pub sight: Option<Sight>,
    alarm: Alarm,
}

impl<R> Default for Line<R> {
    fn default() -> Self {
        Self { queue: Queue::default(), recheck_at: Instant::NEVER, sight: None, alarm: Alarm::new() }
    }
}

impl<R> Line<R> {
    fn is_needed(&self) -> bool {
        !self.queue.is_empty() || self.recheck_at != Instant::NEVER
    }
}

pub struct WaitingRoom<R> {
    lines: Global<BTreeMap<KeyId, Line<R>>>,
    lookout: Lookout,
    /// Called from a timer with the key's database selected. It must ask `Ctx::may_write` before it writes.
    recheck: fn(&Ctx, &Str),
}

static LAST_TICKET: Global<u64> = Global::new(0);

impl Ctx {
    /// A place behind everyone who waits now.
    pub fn new_ticket(&self) -> Ticket {
        Ticket(LAST_TICKET.with(self, |last| {
            *last += 1;
            *last
        }))
    }
}

impl<R: 'static> WaitingRoom<R> {
    pub const fn new(recheck: fn(&Ctx, &Str)) -> Self {
        Self { lines: Global::new(BTreeMap::new()), lookout: Lookout::new(), recheck }
    }

    pub fn waiters(&self, ctx: &Ctx, name: &Str) -> usize {
        self.lines.with(ctx, |lines| {
            if lines.is_empty() { 0 } else { lines.get(&ctx.key_id(name)).map_or(0, |line| line.queue.len()) }
        })
    }

    /// The request of the key's newest waiter.
    pub fn newest_request(&self, ctx: &Ctx, db: Db, name: &Str) -> Option<R>
    where
        R: Clone,
    {
        self.lines
            .with(ctx, |lines| Some(lines.get(&KeyId::new(db, name.bytes()))?.queue.last()?.request.clone()))
    }

    /// Lends out a key's line, an empty one if it has none. `change` must not open or remove keys.
    #[inline]
    pub fn with_line<T>(&'static self, ctx: &Ctx, name: &Str, change: impl FnOnce(&mut Line<R>) -> T) -> T {
        self.change_line(ctx, || ctx.key_id(name), change)
    }

    /// Blocks the calling client for up to `patience`. The caller puts the waiter in the key's queue, at `ticket`.
    pub fn block(
        &'static self,
        ctx: &Ctx,
        name: &Str,
        ticket: Ticket,
        request: R,
        patience: Millis,
        on_timeout: impl Reply + 'static,
    ) -> Waiter<R> {
        let place = Place { room: self, key: ctx.key_id(name), ticket };
        Waiter { request, client: blocked::block(ctx, place, ctx.now() + patience, Box::new(on_timeout)) }
    }

    /// Has the key rechecked by `at`, whether or not anybody waits.
    pub fn recheck_by(&'static self, ctx: &Ctx, key: &KeyId, at: Instant) {
        self.change_line(ctx, || key.clone(), |line| line.recheck_at = line.recheck_at.min(at));
    }

    /// Has the key rechecked after the running command, if it has a line.
    pub fn recheck_soon(&'static self, ctx: &Ctx, db: Db, name: &[u8]) {
        let key = self.lines.with(ctx, |lines| {
            (!lines.is_empty()).then(|| KeyId::new(db, name)).filter(|key| lines.contains_key(key))
        });
        if let Some(key) = key {
            self.recheck_by(ctx, &key, Instant::PAST);
        }
    }

    /// For `recheck` when the key is out of bounds for now: has it tried again while anybody waits, or if its step
    /// `is_needed` for another reason.
    pub fn try_again(&'static self, ctx: &Ctx, name: &Str, is_needed: bool) {
        self.with_line(ctx, name, |line| {
            line.recheck_at =
                if is_needed || !line.queue.is_empty() { ctx.now() + RETRY } else { Instant::NEVER };
        });
    }

    /// Gives all the waiters of a key the same answer.
    pub fn answer_all(&'static self, ctx: &Ctx, name: &Str, answer: impl Reply + Clone + 'static) {
        let waiters = self.with_line(ctx, name, |line| {
            line.recheck_at = Instant::NEVER;
            line.queue.drain()
        });
        waiters.for_each(|waiter| waiter.answer(ctx, answer.clone()));
    }

    #[inline]
    fn change_line<T>(
        &'static self,
        ctx: &Ctx,
        key: impl Fn() -> KeyId,
        change: impl FnOnce(&mut Line<R>) -> T,
    ) -> T {
        self.lines.with(ctx, |lines| {
            let mut unlisted = Line::default();
            let listed = if lines.is_empty() { None } else { lines.get_mut(&key()) };
            let was_listed = listed.is_some();
            let line = listed.unwrap_or(&mut unlisted);
            let watched = line.sight;
            let result = change(line);
            line.sight = line.sight.filter(|_| !line.queue.is_empty());
            if line.sight != watched {
                self.lookout.watch(ctx, self, key(), line.sight);
            }
            if line.is_needed() {
                line.alarm.ring_by(ctx, line.recheck_at, || {
                    let key = key();
                    move |ctx: &Ctx| self.recheck(ctx, &key)
                });
                if !was_listed {
                    lines.insert(key(), unlisted);
                }
            } else if was_listed {
                lines.remove(&key());
            }
            result
        })
    }

    /// Has the key rechecked at once. Only for timers.
    pub fn recheck(&'static self, ctx: &Ctx, key: &KeyId) {
        self.change_line(ctx, || key.clone(), |line| line.recheck_at = Instant::NEVER);
        if ctx.select(key.db) {
            (self.recheck)(ctx, &OwnedStr::new(&key.name));
        }
    }
}

/// A waiting room of any family.
pub trait Room: Sync {
    /// A waiter gave up or is gone.
    fn leave(&'static self, ctx: &Ctx, key: &KeyId, ticket: Ticket);

    /// The key is no longer what its line's `sight` says.
    fn has_changed(&'static self, ctx: &Ctx, key: &KeyId);

    /// Many keys changed at once, without a callback for each.
    fn keys_changed(&'static self, ctx: &Ctx, event: Event);
}

impl<R: 'static> Room for WaitingRoom<R> {
    fn leave(&'static self, ctx: &Ctx, key: &KeyId, ticket: Ticket) {
        self.change_line(
            ctx,
            || key.clone(),
            |line| {
                // Only the first in line can have held up anybody.
                if line.queue.first().is_some_and(|(first, _)| first == ticket) {
                    line.recheck_at = Instant::PAST;
                }
                line.queue.remove(ticket);
            },
        );
    }

    fn has_changed(&'static self, ctx: &Ctx, key: &KeyId) {
        self.recheck_by(ctx, key, Instant::PAST);
    }

    fn keys_changed(&'static self, ctx: &Ctx, event: Event) {
        for key in self.lines.with(ctx, |lines| lines.keys().cloned().collect::<Vec<_>>()) {
            match event {
                Event::Flushed(Some(db)) if db != key.db => continue,
                Event::Swapped(first, second) if first != key.db && second != key.db => continue,
                // Waiters stay with their database, while a timer follows the value.
                Event::Swapped(first, second) => {
                    self.recheck_by(ctx, &key.swapped(first, second), Instant::PAST)
                }
                _ => {}
            }
            self.recheck_by(ctx, &key, Instant::PAST);
        }
    }
}
