//! What this node keeps for its locks beside its keyspace.

use super::eviction::{self, Evictions};
use super::strays::Search;
use crate::domain::key::KeyId;
use crate::host::{Ctx, Event, Global};

pub struct Locks {
    pub evictions: Evictions,
    pub search: Search,
}

pub static LOCKS: Global<Locks> = Global::new(Locks { evictions: Evictions::new(), search: Search::new() });

pub fn on_event(ctx: &Ctx, event: Event) {
    let rekey =
        |new_key: &dyn Fn(KeyId) -> Option<KeyId>| LOCKS.with(ctx, |locks| locks.evictions.rekey(new_key));
    match event {
        Event::Evicted(name) => eviction::evicted(ctx, name),
        Event::Flushed(db) => rekey(&|key| db.is_some_and(|db| db != key.db).then_some(key)),
        Event::Swapped(first, second) => rekey(&|key| Some(key.swapped(first, second))),
        Event::Cron => {}
        Event::NewGeneration => rekey(&|_| None),
    }
}
