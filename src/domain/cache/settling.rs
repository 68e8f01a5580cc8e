//! Settle times: for a while after a commit the old row can still be read, so what is stored then must not last.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::domain::agenda::Agenda;
use crate::domain::key::KeyId;
use crate::domain::time::Instant;

/// About 14 MB.
pub const MOST_SETTLING: usize = 250_000;

/// 4 MB, while any forgotten time runs.
const CELLS: usize = 1 << 20;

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
    /// Of the times that did not fit: when they end, and by key hash the second by which the last has ended.
    forgotten_ends: BTreeSet<Instant>,
    forgotten_cells: Vec<u32>,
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
        if self.by_key.len() > MOST_SETTLING {
            self.forget_first(now);
        }
    }

    /// Where the life of what is stored under the key from now on is cut.
    #[inline]
    pub fn cut_for(&self, key: &KeyId, now: Instant) -> Option<Cut> {
        if self.by_key.is_empty() && self.forgotten_ends.is_empty() {
            return None;
        }
        let hash = self.hash(key);
        let known = self.by_key.get(&hash).copied().filter(|cut| now < cut.at);
        // Any of the forgotten times may be this key's, so the first to end counts.
        let is_suspect = self
            .forgotten_cells
            .get(hash as usize % CELLS)
            .is_some_and(|second| now.0 < u64::from(*second) * 1_000);
        let forgotten = self.forgotten_ends.range(Instant(now.0 + 1)..).next().filter(|_| is_suspect);
        Cut::harshest(known.into_iter().chain(forgotten.map(|&at| Cut { at, is_strict: true })))
    }

    #[inline]
    pub fn next_deadline(&self) -> Instant {
        self.ends.first_at().min(self.forgotten_ends.first().copied().unwrap_or(Instant::NEVER))
    }

    /// Drops some of the times that are over.
    pub fn pass_time(&mut self, now: Instant) {
        for (_, hash) in std::iter::from_fn(|| self.ends.take_due(now)).take(256) {
            self.by_key.remove(&hash);
        }
        self.forgotten_ends = self.forgotten_ends.split_off(&Instant(now.0 + 1));
        if self.forgotten_ends.is_empty() {
            self.forgotten_cells = Vec::new();
        }
    }

    fn forget_first(&mut self, now: Instant) {
        let Some((at, hash)) = self.ends.take_first() else { return };
        self.by_key.remove(&hash);
        if now < at {
            self.forgotten_ends.insert(at);
            if self.forgotten_cells.is_empty() {
                self.forgotten_cells = vec![0; CELLS];
            }
            let cell = &mut self.forgotten_cells[hash as usize % CELLS];
            *cell = at.0.div_ceil(1_000).try_into().unwrap_or(u32::MAX).max(*cell);
        }
    }

    fn hash(&self, key: &KeyId) -> u64 {
        xxh3_64_with_seed(&key.name, self.seed.wrapping_add(key.db as u64))
    }
}
