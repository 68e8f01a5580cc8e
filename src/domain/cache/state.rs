//! What one node keeps for the cache beside its keyspace. None of it is stored or replicated.

use super::entry::Entry;
use super::groups::Groups;
use super::packed::Packed;
use super::purge_log::PurgeLog;
use super::settling::Settling;
use super::step::Purge;
use super::tags::{Sweep, TagIndex};
use crate::domain::key::{Db, KeyId};
use crate::domain::sequence::Sequence;
use crate::domain::time::{Instant, Millis};

pub struct Cache {
    pub groups: Groups,
    pub index: TagIndex,
    pub purges: PurgeLog,
    pub(super) settling: Settling,
}

impl Cache {
    pub fn new(seed: u64) -> Self {
        Self {
            groups: Groups::new(seed),
            index: TagIndex::new(seed),
            purges: PurgeLog::new(seed),
            settling: Settling::new(seed),
        }
    }

    /// When `pass_time` next has work.
    #[inline]
    pub fn next_deadline(&self) -> Instant {
        self.groups
            .next_deadline()
            .min(self.settling.next_deadline())
            .min(self.purges.settling.next_deadline())
    }

    pub fn pass_time(&mut self, takes_writes: bool, moved: &[u64], now: Instant) {
        self.groups.pass_time(takes_writes, moved, now);
        self.settling.pass_time(now);
        self.purges.settling.pass_time(now);
    }

    /// What is left of the entry's running lease.
    pub fn lease_left(&self, entry: &Entry, generation: u64, now: Instant) -> Millis {
        let until = entry.running_lease(generation, now).and_then(|grant| {
            if grant.is_kept_alive { self.groups.kept_until(grant.lease(), now) } else { Some(grant.until) }
        });
        until.map_or(Millis::ZERO, |until| until - now)
    }

    /// From now on no fill brings back what these tags stand for. The caller purges each key of the sweep.
    pub fn purge_tags(
        &mut self,
        db: Db,
        tags: &[&[u8]],
        purge: Purge,
        numbers: &mut Sequence,
        now: Instant,
    ) -> Sweep {
        let number = numbers.next(now);
        tags.iter().for_each(|tag| self.purges.record(db, tag, number, purge.is_soft, purge.settle, now));
        Sweep::of_tags(&self.index, db, tags.iter().copied())
    }

    /// Lists an entry that has come from outside under its tags, unless it is listed.
    pub fn enrol(&mut self, key: &KeyId, packed: &mut Packed) {
        if packed.member().is_none() {
            packed.set_member(self.index.add(key, packed.tags()));
        }
    }

    /// For an enrolled entry that may have missed a purge of one of its tags. If it has, it is no longer served as
    /// it was, and the caller purges it as soon as it can write, which tells the replicas.
    pub fn catch_up(&self, db: Db, packed: &mut Packed, now: Instant) -> Option<(Sweep, Purge)> {
        self.purge_arrival(db, packed, self.purges.catches(db, packed.tags(), now)?, now)
    }

    /// Like `catch_up`, for an entry that is known to have missed a purge.
    pub fn purge_arrival(
        &self,
        db: Db,
        packed: &mut Packed,
        is_soft: bool,
        now: Instant,
    ) -> Option<(Sweep, Purge)> {
        let (member, mut entry) = (packed.member()?, packed.entry());
        if is_soft && entry.life.may_be_stale(now) {
            entry.mark_stale(now)
        } else {
            entry.clear()
        }
        packed.update(&entry);
        Some((
            Sweep::of_member(member, &self.index, db, packed.tags().iter()),
            Purge { is_soft, settle: Millis::ZERO },
        ))
    }
}
