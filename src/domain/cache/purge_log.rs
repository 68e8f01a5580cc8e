//! The latest purge of each tag. A loader names its tags only when it fills, so a purge cannot void its lease,
//! and the fill is checked against this instead.

use std::collections::{BTreeMap, BTreeSet};

use super::forgotten::Forgotten;
use super::settling::{Cut, MOST_SETTLING};
use super::tags::Tags;
use crate::domain::key::{Db, hash_in};
use crate::domain::time::{Instant, Millis};

/// More are kept while their settle times run.
const TAGS_KEPT: usize = 100_000;

/// How long after a purge a value with the tag may still arrive from a node that had not heard of it.
const IN_TRANSIT: Millis = Millis(60_000);

#[derive(Clone, Copy, Debug, Default)]
struct Purged {
    /// From the sequence of the leases, so it tells those before it from those after.
    number: u64,
    at: Instant,
    /// Until when a value that arrives is purged strictly.
    strict_until: Instant,
    settled_at: Instant,
    settles_strictly: bool,
}

impl Purged {
    fn cut_after(&self, instant: Instant) -> Option<Cut> {
        (instant < self.settled_at).then_some(Cut { at: self.settled_at, is_strict: self.settles_strictly })
    }
}

#[derive(Debug, Default)]
pub struct PurgeLog {
    seed: u64,
    by_tag: BTreeMap<u64, Purged>,
    by_number: BTreeSet<(u64, u64)>,
    /// The latest of each that has been forgotten. It stands for every tag.
    floor: Purged,
    forgotten: u64,
    pub(super) settling: Forgotten,
}

impl PurgeLog {
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    pub fn forgotten(&self) -> u64 {
        self.forgotten
    }

    pub fn record(&mut self, db: Db, tag: &[u8], number: u64, is_soft: bool, settle: Millis, now: Instant) {
        let hash = self.hash(db, tag);
        let purged = self.by_tag.entry(hash).or_default();
        self.by_number.remove(&(purged.number, hash));
        self.by_number.insert((number, hash));
        let new = (settle > Millis::ZERO).then_some(Cut { at: now + settle, is_strict: !is_soft });
        if let Some(cut) = Cut::overlap(purged.cut_after(now).into_iter().chain(new)) {
            (purged.settled_at, purged.settles_strictly) = (cut.at, cut.is_strict);
        }
        (purged.number, purged.at) = (number, now);
        if !is_soft {
            purged.strict_until = now + IN_TRANSIT;
        }
        // Two, so that it shrinks again after a burst.
        (0..2).for_each(|_| self.forget_oldest(now));
    }

    /// Whether a lease was granted before a purge of one of the tags, as far as is known.
    pub fn outdates(&self, db: Db, tags: Tags, lease: u64) -> bool {
        self.with_floor(db, tags).any(|purged| lease < purged.number)
    }

    /// Where the life of a value with these tags is cut if it was read at `instant`. That may have passed.
    pub fn cut_after(&self, db: Db, tags: Tags, instant: Instant) -> Option<Cut> {
        let known = Cut::overlap(self.of(db, tags).filter_map(|purged| purged.cut_after(instant)));
        let forgotten = tags.iter().filter_map(|tag| self.settling.cut_after(self.hash(db, tag), instant));
        Cut::harshest(known.into_iter().chain(forgotten))
    }

    /// If a value with these tags that arrives now is to be purged, whether softly.
    pub fn catches(&self, db: Db, tags: Tags, now: Instant) -> Option<bool> {
        let recent = self.with_floor(db, tags).filter(|purged| now < purged.at + IN_TRANSIT);
        recent.map(|purged| purged.strict_until <= now).reduce(|one, other| one && other)
    }

    fn with_floor(&self, db: Db, tags: Tags) -> impl Iterator<Item = &Purged> {
        self.of(db, tags).chain((!tags.is_empty()).then_some(&self.floor))
    }

    fn of(&self, db: Db, tags: Tags) -> impl Iterator<Item = &Purged> {
        tags.iter().filter_map(move |tag| self.by_tag.get(&self.hash(db, tag)))
    }

    fn forget_oldest(&mut self, now: Instant) {
        let Some(&(number, hash)) = self.by_number.first().filter(|_| self.by_tag.len() > TAGS_KEPT) else {
            return;
        };
        let (oldest, floor) = (self.by_tag[&hash], &mut self.floor);
        if oldest.settled_at <= now || self.by_tag.len() > MOST_SETTLING {
            (floor.number, floor.at) = (number, floor.at.max(oldest.at));
            floor.strict_until = floor.strict_until.max(oldest.strict_until);
            self.settling.note(hash, oldest.settled_at, now);
            self.by_tag.remove(&hash);
            self.by_number.pop_first();
            self.forgotten += 1;
        }
    }

    fn hash(&self, db: Db, tag: &[u8]) -> u64 {
        hash_in(db, tag, self.seed)
    }
}
