//! An entry under its key.

use std::ffi::CStr;

use super::READERS;
use crate::commands::NUMBERS;
use crate::domain::cache::Entry;
use crate::domain::key::Db;
use crate::domain::time::Instant;
use crate::host::{Ctx, Defrag, Key, Kind, Str, Value};

pub static KIND: Kind = Kind::journaled::<Entry>(c"cw-entry-");

impl Value for Entry {
    #[inline]
    fn kind() -> &'static Kind {
        &KIND
    }

    fn heap_bytes(&self) -> usize {
        self.heap_bytes()
    }

    fn arrived(&self, ctx: &Ctx, db: Db, name: &Str) {
        NUMBERS.with(ctx, |numbers| numbers.observe(self.newest_lease()));
        READERS.visit_soon(ctx, db, name.bytes());
    }

    fn unlinked(&mut self, ctx: &Ctx, db: Db, name: &Str) {
        // After RENAME or MOVE the entry lives on, and may even come back.
        self.void_leases();
        READERS.visit_soon(ctx, db, name.bytes());
    }

    fn defrag(&mut self, defrag: &Defrag) {
        self.value_allocation().into_iter().for_each(|value| defrag.bytes(value));
    }
}

/// What a replica needs in order to follow a change.
pub enum Written<'a> {
    /// The value is as it was, or there is none.
    Head,
    /// The value is this argument.
    Value(&'a Str),
    Whole,
}

/// Completes a change to the entry under `key`, which is needed until `expiry`.
pub fn commit(mut key: Key, written: Written, expiry: Instant, event: &'static CStr) {
    if expiry <= key.ctx().now() {
        return key.delete([event]);
    }
    key.set_expiry(expiry);
    if let Ok(Some(entry)) = key.get::<Entry>() {
        match written {
            Written::Head => key.replicate::<Entry>(&entry.head(false), &[]),
            Written::Value(value) => key.replicate_shared::<Entry>(&entry.head(true), value),
            Written::Whole => key.replicate_whole::<Entry>(),
        }
    }
    key.changed([event]);
}
