//! Settle times: for a while after a commit the old row can still be read, so what is stored then must not last.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::forgotten::Forgotten;
use crate::domain::agenda::Agenda;
use crate::domain::key::{KeyId, hash_in};
use crate::domain::time::Instant;

/// About 14 MB.
pub const MOST_SETTLING: usize = 250_000;

/// The end of a settle time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut {
    pub at: Instant,
    /// A value is gone then. Otherwise it turns stale.
    pub is_strict: bool,
}

impl Cut {
    /// Overlapping times end with the last, strictly if any was strict.
    pub fn overlap(cuts: impl IntoIterator<Item = Self>) -> Option<Self> {
        cuts.into_iter().reduce(|one, other| Self {
            at: one.at.max(other.at),
            is_strict: one.is_strict || other.is_strict,
        })
    }

    /// For when it is not known which of them holds.
    pub fn harshest(cuts: impl IntoIterator<Item = Self>) -> Option<Self> {
        cuts.into_iter().reduce(|one, other| Self {
            at: one.at.min(other.at),
            is_strict: one.is_strict || other.is_strict,
        })
    }
}

/// The settle times of keys that are running.
#[derive(Debug, Default)]
pub struct Settling {
    seed: u64,
    by_key: BTreeMap<u64, Cut>,
    ends: Agenda<u64>,
    forgotten: Forgotten,
}

impl Settling {
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    pub fn start(&mut self, key: &KeyId, cut: Cut, now: Instant) {
        let hash = self.hash(key);
        let old = self.by_key.remove(&hash).inspect(|old| self.ends.cancel(old.at, hash));
        let cut = Cut::overlap(old.filter(|old| now < old.at).into_iter().chain([cut])).unwrap_or(cut);
        self.by_key.insert(hash, cut);
        self.ends.add(cut.at, hash);
        if self.by_key.len() > MOST_SETTLING
            && let Some((end, hash)) = self.ends.take_first()
        {
            self.by_key.remove(&hash);
            self.forgotten.note(hash, end, now);
        }
    }

    /// Where the life of what is stored under the key from now on is cut.
    #[inline]
    pub fn cut_for(&self, key: &KeyId, now: Instant) -> Option<Cut> {
        if self.by_key.is_empty() && !self.forgotten.is_running() {
            return None;
        }
        let hash = self.hash(key);
        let known = self.by_key.get(&hash).copied().filter(|cut| now < cut.at);
        Cut::harshest(known.into_iter().chain(self.forgotten.cut_after(hash, now)))
    }

    #[inline]
    pub fn next_deadline(&self) -> Instant {
        self.ends.first_at().min(self.forgotten.next_deadline())
    }

    /// Drops some of the times that are over.
    pub fn pass_time(&mut self, now: Instant) {
        for (_, hash) in std::iter::from_fn(|| self.ends.take_due(now)).take(256) {
            self.by_key.remove(&hash);
        }
        self.forgotten.pass_time(now);
    }

    fn hash(&self, key: &KeyId) -> u64 {
        hash_in(key.db, &key.name, self.seed)
    }
}
