//! The end of every write: the key's expiry, replication, and word to whoever watches the key.
//!
//! A handler refuses what it must before it changes a value, and then calls one of these. Nothing in them can
//! fail, so a write happens whole or not at all.

use std::ffi::{CStr, c_int};

use redis_module::raw;

use super::replication::APPLY_NAME;
use super::{Held, Key, OwnedStr, Str, Value};
use crate::domain::journal::{Envelope, Journaled, KeyChange};
use crate::domain::time::Instant;

/// The user's bytes that a change is about.
#[derive(Clone, Copy)]
pub enum Beside<'a> {
    Bytes(&'a [u8]),
    /// An argument of the call, which may be large and is not copied.
    Argument(&'a Str),
}

pub type Emit<'a, T> = &'a mut dyn FnMut(<T as Journaled>::Change<'_>, Beside);

/// The names of keyspace notifications.
pub trait Events: IntoIterator<Item = &'static CStr> {}

impl<I: IntoIterator<Item = &'static CStr>> Events for I {}

impl Key<'_> {
    /// For a value that has been through these changes.
    #[inline]
    pub fn commit<'c, T: Value + Journaled>(
        self,
        expiry: Instant,
        changes: impl IntoIterator<Item = (T::Change<'c>, Beside<'c>)>,
        events: impl Events,
    ) {
        self.commit_with::<T>(expiry, events, |_, emit| {
            changes.into_iter().for_each(|(change, beside)| emit(change, beside))
        });
    }

    /// For a value of which replicas know nothing.
    pub fn commit_whole<T: Value + Journaled>(self, expiry: Instant, events: impl Events) {
        self.commit_with::<T>(expiry, events, whole);
    }

    /// For a value that tells its changes, if anybody is there to take them.
    #[inline]
    pub fn commit_with<T: Value + Journaled>(
        mut self,
        expiry: Instant,
        events: impl Events,
        changes: impl FnOnce(&T, Emit<T>),
    ) {
        self.set_expiry(expiry);
        self.shelter::<T>();
        self.replicate_changes(expiry, changes);
        self.changed(events);
    }

    /// Moves the expiry of a key of any type.
    pub fn commit_expiry(mut self, expiry: Instant, events: impl Events) {
        self.set_expiry(expiry);
        self.replicate_key_change(KeyChange::Expires(expiry));
        self.changed(events);
    }

    /// Removes a key of any type. Subscribers hear `events` and then `del`.
    pub fn commit_removal(mut self, events: impl Events) {
        self.remove();
        self.replicate_key_change(KeyChange::Removed);
        self.removed(events);
    }

    /// Replicates the key's whole value, with the expiry that the key has now.
    pub fn replicate_whole<T: Value + Journaled>(&self) {
        self.replicate_changes::<T>(self.expiry(), whole);
    }

    /// Closes the key and tells WATCH, client tracking and keyspace subscribers of the change.
    pub fn changed(self, events: impl Events) {
        let (ctx, name) = (self.ctx(), self.name());
        // Another module's subscriber may run any command, so the key must be closed first.
        drop(self);
        // SAFETY: the context and the name are live.
        unsafe { api!(RedisModule_SignalModifiedKey)(ctx.raw, name.raw()) };
        events.into_iter().for_each(|event| ctx.notify(raw::REDISMODULE_NOTIFY_MODULE, event, name));
    }

    pub(super) fn removed(self, events: impl Events) {
        let (ctx, name) = (self.ctx(), self.name());
        self.changed(events);
        ctx.notify(raw::REDISMODULE_NOTIFY_GENERIC, c"del", name);
    }

    #[inline]
    fn replicate_changes<T: Value + Journaled>(&self, expiry: Instant, changes: impl FnOnce(&T, Emit<T>)) {
        self.ctx().if_followed(|_| {
            if let Ok(Held::Value(value)) = self.held::<T>() {
                changes(&value, &mut |change, beside| {
                    self.propagate(&Envelope::seal::<T>(&change, Some(expiry)), beside)
                });
            }
        });
    }

    fn replicate_key_change(&self, change: KeyChange) {
        self.ctx().if_followed(|_| self.propagate(&change.seal(), Beside::Bytes(&[])));
    }

    fn propagate(&self, record: &[u8], beside: Beside) {
        let (name, record) = (self.name(), OwnedStr::new(record));
        match beside {
            Beside::Bytes([]) => self.ctx().propagate(APPLY_NAME, &[name, &record]),
            Beside::Bytes(bytes) => self.ctx().propagate(APPLY_NAME, &[name, &record, &OwnedStr::new(bytes)]),
            Beside::Argument(bytes) => self.ctx().propagate(APPLY_NAME, &[name, &record, bytes]),
        }
    }
}

fn whole<T: Journaled>(value: &T, emit: Emit<T>) {
    value.snapshot(&mut |change, bytes| emit(change, Beside::Bytes(bytes)));
}

impl super::Ctx {
    fn notify(&self, class: c_int, event: &CStr, name: &Str) {
        // SAFETY: the context and the name are live, and the event is a C string.
        unsafe { api!(RedisModule_NotifyKeyspaceEvent)(self.raw, class, event.as_ptr(), name.raw()) };
    }
}
