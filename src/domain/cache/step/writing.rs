//! The three ways to end a lease, and the writes that need none.

use super::{Cause, Changed, Request, Step};
use crate::domain::cache::age::Age;
use crate::domain::cache::groups::Ending;
use crate::domain::cache::settling::Cut;
use crate::domain::cache::tags::Tags;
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

/// What a write stores.
#[derive(Clone, Copy, Debug)]
pub struct Stored<'a> {
    /// `None` says that there is no such row.
    pub value: Option<&'a [u8]>,
    pub age: Age,
    pub tags: Tags<'a>,
    /// The row may have been read before the lease was granted, and so before a purge that is still settling.
    pub is_from_snapshot: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Purge {
    /// A value that may be stale turns stale, and is not removed.
    pub is_soft: bool,
    pub settle: Millis,
}

impl<W: AsRef<Request>> Step<'_, W> {
    /// Stores what the holder of `lease` found, and says whether the lease counted. Its group hears of the ending
    /// either way: the query is over.
    pub fn fill(&mut self, lease: u64, stored: Stored) -> bool {
        let (key, has_value, now) = (self.found.key, stored.value.is_some(), self.found.now);
        self.cache.groups.end(lease, key, Ending::Success, now);
        self.count_if_expired(lease);
        let Some(grant) = self.entry.open_lease(lease, self.found.generation) else { return false };
        let cut = Cut::overlap(
            self.cache.purges.cut_after(key.db, stored.tags, grant.at).into_iter().chain(grant.cut),
        );
        let may_be_old = self.cache.purges.outdates(key.db, stored.tags, lease)
            || cut.is_some_and(|cut| cut.at <= now || stored.is_from_snapshot);
        let lacks_memory = self.found.memory_full && (has_value || !stored.tags.is_empty());
        if may_be_old || lacks_memory {
            self.give_up(lease, Millis::ZERO);
            return false;
        }
        self.entry.fill(lease, grant, has_value, stored.age, now);
        self.replace(stored, cut, if has_value { Cause::Fill } else { Cause::Absent });
        true
    }

    /// Says whether the lease counted, which only the newest does.
    pub fn fail(&mut self, lease: u64, failure: Failure) -> bool {
        self.cache.groups.end(lease, self.found.key, failure.ending(), self.found.now);
        self.count_if_expired(lease);
        self.entry.open_lease(lease, self.found.generation).is_some() && self.give_up(lease, failure.backoff)
    }

    pub fn set(&mut self, stored: Stored, settle: Millis) {
        let (key, now) = (self.found.key, self.found.now);
        // Its own settle time cuts the value only if another writer's is running, whose value may be the newer one.
        let is_contested = self.cache.settling.cut_for(key, now).is_some();
        self.start_settling(Purge { is_soft: false, settle });
        let own = is_contested.then(|| self.cache.settling.cut_for(key, now)).flatten();
        let cut = Cut::overlap(own.into_iter().chain(self.cache.purges.cut_after(key.db, stored.tags, now)));
        self.entry.clear();
        self.entry.store(stored.value.is_some(), stored.age, now);
        self.replace(stored, cut, Cause::Set);
    }

    /// Says whether there was a key.
    pub fn purge(&mut self, purge: Purge, cause: Cause) -> bool {
        let now = self.found.now;
        self.start_settling(purge);
        if purge.is_soft && self.entry.life.may_be_stale(now) {
            self.change(cause, |entry| entry.mark_stale(now));
        } else if self.found.exists {
            self.entry.clear();
            self.expiry = Instant::PAST;
            self.wrote(Changed::State, cause);
        }
        self.found.exists
    }

    fn start_settling(&mut self, Purge { is_soft, settle }: Purge) {
        if settle > Millis::ZERO {
            let cut = Cut { at: self.found.now + settle, is_strict: !is_soft };
            self.cache.settling.start(self.found.key, cut, self.found.now);
        }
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
    fn replace(&mut self, stored: Stored, cut: Option<Cut>, cause: Cause) {
        self.entry.cut(cut);
        self.expiry = self.entry.needed_until();
        self.cache.groups.give_up_turns(self.found.key);
        self.end_shelter();
        self.wrote(Changed::Value, cause);
        self.repack(stored.value.unwrap_or_default(), stored.tags);
    }
}
