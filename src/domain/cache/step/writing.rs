//! The three ways to end a lease, and the writes that need none.

use super::{Cause, Changed, Request, Step};
use crate::domain::cache::age::Age;
use crate::domain::cache::groups::Ending;
use crate::domain::cache::packed::Packed;
use crate::domain::time::{Instant, Millis};

#[derive(Clone, Copy, Debug)]
pub struct Failure {
    /// Zero only hands the lease back.
    pub backoff: Millis,
    /// The fault lies with the key, not with the database.
    pub is_key_only: bool,
}

impl Failure {
    pub fn ending(self) -> Ending {
        match self {
            Self { is_key_only: true, .. } => Ending::KeyOnly,
            Self { backoff: Millis::ZERO, .. } => Ending::Undecided,
            _ => Ending::Failure,
        }
    }
}

impl<W: AsRef<Request>> Step<'_, W> {
    /// Stores what the holder of `lease` found: a value, or with `None` that there is no such row. Says whether the
    /// lease counted. Its group hears of the ending either way: the query is over.
    pub fn fill(&mut self, lease: u64, value: Option<&[u8]>, age: Age) -> bool {
        let now = self.found.now;
        self.cache.groups.end(lease, self.found.key, Ending::Success, now);
        let Some(grant) = self.entry.open_lease(lease, self.found.generation) else { return false };
        if value.is_some() && self.found.memory_full {
            self.give_up(lease, Millis::ZERO);
            return false;
        }
        self.entry.fill(lease, grant, value.is_some(), age, now);
        self.replace(value.unwrap_or_default(), if value.is_some() { Cause::Fill } else { Cause::Absent });
        true
    }

    /// Says whether the lease counted, which only the newest does.
    pub fn fail(&mut self, lease: u64, failure: Failure) -> bool {
        self.cache.groups.end(lease, self.found.key, failure.ending(), self.found.now);
        self.entry.open_lease(lease, self.found.generation).is_some() && self.give_up(lease, failure.backoff)
    }

    pub fn set(&mut self, value: &[u8], age: Age) {
        self.entry.clear();
        self.entry.store(true, age, self.found.now);
        self.replace(value, Cause::Set);
    }

    /// Says whether there was a key.
    pub fn mark_stale(&mut self) -> bool {
        let now = self.found.now;
        if self.entry.life.may_be_stale(now) {
            self.change(Cause::MarkStale, |entry| entry.mark_stale(now));
        } else if self.found.exists {
            self.entry.clear();
            self.expiry = Instant::PAST;
            self.wrote(Changed::State, Cause::MarkStale);
        }
        self.found.exists
    }

    /// Ends an open lease that stored nothing. An older one has no say in the back-off.
    fn give_up(&mut self, lease: u64, backoff: Millis) -> bool {
        let (is_newest, now) = (lease == self.entry.newest_lease(), self.found.now);
        if is_newest {
            self.change(Cause::Fail, |entry| entry.fail(backoff, now));
            if backoff > Millis::ZERO {
                self.cache.groups.give_up_turns(self.found.key);
            }
        } else {
            self.entry.extra.leases.end(lease);
            self.is_unpacked = true;
        }
        is_newest
    }

    /// Gives the entry, whose state is already new, its new bytes.
    fn replace(&mut self, value: &[u8], cause: Cause) {
        self.expiry = self.entry.needed_until();
        self.cache.groups.give_up_turns(self.found.key);
        self.end_shelter();
        self.wrote(Changed::Value, cause);
        (*self.packed, self.is_unpacked) = (Packed::new(&self.entry, value), false);
    }
}
