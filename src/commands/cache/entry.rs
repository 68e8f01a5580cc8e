//! An entry under its key.

use std::ffi::CStr;

use super::READERS;
use crate::commands::NUMBERS;
use crate::domain::cache::Entry;
use crate::domain::key::Db;
use crate::domain::time::Instant;
use crate::host::{Arrival, Beside, Ctx, Defrag, Key, Kind, Str, Value};

pub static KIND: Kind = Kind::journaled::<Entry>(c"cw-entry-");

impl Value for Entry {
    #[inline]
    fn kind() -> &'static Kind {
        &KIND
    }

    fn heap_bytes(&self) -> usize {
        self.heap_bytes()
    }

    fn arrived(&mut self, ctx: &Ctx, db: Db, name: &Str, _: Arrival) {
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
pub fn commit(key: Key, written: Written, expiry: Instant, event: &'static CStr) {
    let head =
        key.get::<Entry>().ok().flatten().map(|entry| entry.head(matches!(written, Written::Value(_))));
    match written {
        _ if expiry <= key.ctx().now() => key.commit_removal([event]),
        Written::Head => key.commit::<Entry>(expiry, head.map(|head| (head, Beside::Bytes(&[]))), [event]),
        Written::Value(value) => {
            key.commit::<Entry>(expiry, head.map(|head| (head, Beside::Argument(value))), [event])
        }
        Written::Whole => key.commit_whole::<Entry>(expiry, [event]),
    }
}
