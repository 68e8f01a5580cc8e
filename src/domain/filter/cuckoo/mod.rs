//! A cuckoo filter of 16-bit fingerprints that grows by adding tables.
//!
//! Two kinds of add go to a stash of exact counts instead of a bucket: further copies of an item, which would
//! crowd other items out of its two buckets, and the unlucky item that finds no slot while the filter is still
//! under its capacity. So neither makes the filter refuse an item or add a table.

mod buckets;
mod stash;

use serde::{Deserialize, Serialize};

use self::buckets::{Buckets, Entry};
use super::hash::mix;
use super::table::{self, MAX_LINES};
use super::{
    Budget, Deletable, Filter, FilterKind, Hash, Header, MAX_CAPACITY, MAX_EXPANSION, Refusal, Table,
};

/// With buckets of four, each full table adds 0.012% to the error rate.
const MAX_TABLES: usize = 32;
const COMPACTION_MOVES: u16 = 500;
/// Bounds the time of an add that finds no slot, whatever the bucket size and number of moves asked for.
const MOST_SLOTS_SEARCHED: u16 = 8192;

/// What a cuckoo filter is made with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// Of the first table.
    pub capacity: u64,
    pub bucket_size: u8,
    /// How many fingerprints an add may move to free a slot.
    pub max_moves: u16,
    /// How much larger each table is than the one before, a power of two; 0 if there is never a second.
    pub expansion: u16,
}

impl Default for Shape {
    fn default() -> Self {
        Self { capacity: 1024, bucket_size: 4, max_moves: 500, expansion: 2 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CuckooHeader {
    seed: u64,
    shape: Shape,
    tables: usize,
    stash_lines: usize,
    /// Adds less deletes.
    items: u64,
    /// Since the last compaction.
    deletes: u64,
    writes: u64,
}

impl CuckooHeader {
    /// Rounds the expansion up to a power of two.
    pub fn new(seed: u64, mut shape: Shape) -> Self {
        if shape.expansion > 0 {
            shape.expansion = shape.expansion.min(MAX_EXPANSION).next_power_of_two();
        }
        Self { seed, shape, tables: 1, stash_lines: 0, items: 0, deletes: 0, writes: 0 }
    }

    fn first_table(&self) -> Buckets {
        // A few points under the load at which adds start to fail.
        let load_percent = match self.shape.bucket_size {
            1 => 45,
            2 => 83,
            3 => 89,
            _ => 92,
        };
        let bucket_size = usize::from(self.shape.bucket_size);
        let first_buckets = (self.shape.capacity * 100).div_ceil(load_percent * bucket_size as u64) as usize;
        Buckets { first_buckets, doublings: 0, bucket_size }
    }

    #[inline]
    fn doublings(&self, index: usize) -> u32 {
        index as u32 * self.shape.expansion.trailing_zeros()
    }

    fn lines(&self, index: usize) -> Option<usize> {
        let doublings = Some(self.doublings(index)).filter(|&doublings| doublings <= u32::BITS)?;
        table::lines_for(Buckets { doublings, ..self.first_table() }.bytes())
    }
}

impl Header for CuckooHeader {
    fn seed(&self) -> u64 {
        self.seed
    }

    fn revision(&self) -> u64 {
        self.writes
    }

    fn table_lines(&self) -> Option<Vec<usize>> {
        let Shape { capacity, bucket_size, max_moves, expansion } = self.shape;
        let max_tables = if expansion == 0 { 1 } else { MAX_TABLES };
        let valid = (1..=MAX_CAPACITY).contains(&capacity)
            && bucket_size > 0
            && max_moves > 0
            && expansion.count_ones() <= 1
            && (1..=max_tables).contains(&self.tables)
            && self.stash_lines as u64 <= MAX_LINES;
        let lines = (0..self.tables).map(|index| self.lines(index));
        valid.then(|| std::iter::once(Some(self.stash_lines)).chain(lines).collect())?
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Cuckoo {
    header: CuckooHeader,
    first_buckets: usize,
    /// The stash, then the tables of buckets from the oldest.
    tables: Vec<Table>,
    /// The fingerprints in each table of buckets.
    occupied: Vec<u64>,
    stashed_keys: u64,
}

const STASH: usize = 0;

impl Cuckoo {
    pub fn shape(&self) -> Shape {
        self.header.shape
    }

    /// In the first table.
    pub fn buckets(&self) -> usize {
        self.first_buckets
    }

    pub fn table_count(&self) -> usize {
        self.header.tables
    }

    pub fn items(&self) -> u64 {
        self.header.items
    }

    pub fn deletes(&self) -> u64 {
        self.header.deletes
    }

    /// Frees the newest tables for as long as their fingerprints fit into the older ones.
    pub fn compact(&mut self) {
        while self.header.tables > 1 && self.fits_in(self.header.tables - 1) && self.drain_newest() {
            self.tables.pop();
            self.occupied.pop();
            self.header.tables -= 1;
        }
        if self.stashed_keys == 0 {
            self.tables[STASH] = Table::default();
            self.header.stash_lines = 0;
        }
        self.header.deletes = 0;
        self.wrote(0);
    }

    #[inline]
    fn layout(&self, index: usize) -> Buckets {
        let bucket_size = self.header.shape.bucket_size.into();
        Buckets { first_buckets: self.first_buckets, doublings: self.header.doublings(index), bucket_size }
    }

    #[inline]
    fn newest_first(&self) -> impl Iterator<Item = (Buckets, &Table)> {
        self.tables[1..].iter().enumerate().rev().map(|(index, table)| (self.layout(index), table))
    }

    #[inline]
    fn entry(&self, hash: Hash) -> Entry {
        Entry::new(hash, self.first_buckets)
    }

    fn capacity(&self, index: usize) -> u64 {
        self.header.shape.capacity << self.header.doublings(index)
    }

    fn spare_capacity(&self, tables: usize) -> Option<u64> {
        (0..tables).map(|index| self.capacity(index)).sum::<u64>().checked_sub(self.occupied.iter().sum())
    }

    fn fits_in(&self, tables: usize) -> bool {
        self.spare_capacity(tables).is_some()
    }

    fn wrote(&mut self, items: i64) {
        self.header.items = self.header.items.saturating_add_signed(items);
        self.header.writes = self.header.writes.wrapping_add(1);
    }

    /// Stores the entry in one of the oldest `tables`: in a free slot, or else by moving others in the newest
    /// table that is under its capacity, or failing that in the newest.
    #[inline]
    fn place(&mut self, entry: Entry, tables: usize, max_moves: u16, dice: u64) -> bool {
        let max_moves = max_moves.min(MOST_SLOTS_SEARCHED / u16::from(self.header.shape.bucket_size));
        let free = (0..tables).find(|&index| self.layout(index).put(&mut self.tables[1 + index], entry));
        let index = free.or_else(|| {
            let under_capacity = (0..tables).rfind(|&index| self.occupied[index] < self.capacity(index));
            let index = under_capacity.unwrap_or(tables - 1);
            self.layout(index).push_in(&mut self.tables[1 + index], entry, max_moves, dice).then_some(index)
        });
        index.map(|index| self.occupied[index] += 1).is_some()
    }

    fn drain_newest(&mut self) -> bool {
        let newest = self.header.tables - 1;
        let layout = self.layout(newest);
        for slot in 0..layout.slots() {
            let Some(entry) = layout.entry_in(&self.tables[1 + newest], slot) else { continue };
            if !self.place(entry, newest, COMPACTION_MOVES, mix(self.header.seed ^ slot as u64)) {
                return false;
            }
            Buckets::clear(&mut self.tables[1 + newest], slot);
            self.occupied[newest] -= 1;
        }
        true
    }

    #[inline]
    fn stashed(&self, hash: Hash) -> u64 {
        if self.stashed_keys == 0 { 0 } else { stash::count(&self.tables[STASH], hash.place) }
    }

    #[cold]
    fn stash(&mut self, hash: Hash, budget: Budget) -> Result<(), Refusal> {
        if self.stashed(hash) == 0 {
            let lines = stash::lines_for(self.stashed_keys + 1);
            if lines > self.header.stash_lines {
                let mut larger = Table::beside(&self.tables[1..], lines, budget)?;
                stash::copy_into(&self.tables[STASH], &mut larger);
                self.stashed_keys = stash::keys(&larger);
                self.tables[STASH] = larger;
                self.header.stash_lines = lines;
            }
            self.stashed_keys += 1;
        }
        stash::add(&mut self.tables[STASH], hash.place, 1);
        Ok(())
    }

    #[cold]
    fn grow_for(&mut self, entry: Entry, budget: Budget) -> Result<(), Refusal> {
        let index = self.header.tables;
        if self.header.shape.expansion == 0 {
            return Err(Refusal::Full);
        }
        if index == MAX_TABLES {
            return Err(Refusal::TooManyTables);
        }
        let mut table =
            Table::beside(&self.tables, self.header.lines(index).ok_or(Refusal::TooLarge)?, budget)?;
        self.occupied.push(self.layout(index).put(&mut table, entry).into());
        self.tables.push(table);
        self.header.tables += 1;
        Ok(())
    }
}

impl Filter for Cuckoo {
    const KIND: FilterKind = FilterKind::Cuckoo;
    type Header = CuckooHeader;

    fn with_tables(header: CuckooHeader, tables: Vec<Table>) -> Self {
        let (first_buckets, occupied) = (header.first_table().first_buckets, vec![0; header.tables]);
        Self { header, first_buckets, tables, occupied, stashed_keys: 0 }
    }

    fn recount(&mut self) {
        self.stashed_keys = stash::keys(&self.tables[STASH]);
        for index in 0..self.header.tables {
            self.occupied[index] = self.layout(index).occupied(&self.tables[1 + index]);
        }
    }

    fn header(&self) -> &CuckooHeader {
        &self.header
    }

    fn tables(&self) -> &[Table] {
        &self.tables
    }

    #[inline(always)]
    fn prefetch(&self, hash: Hash) {
        let entry = self.entry(hash);
        self.newest_first().for_each(|(layout, table)| layout.prefetch(table, entry));
    }

    #[inline]
    fn contains(&self, hash: Hash) -> bool {
        let entry = self.entry(hash);
        self.newest_first().any(|(layout, table)| layout.contains(table, entry)) || self.stashed(hash) > 0
    }

    #[inline]
    fn add(&mut self, hash: Hash, budget: Budget) -> Result<bool, Refusal> {
        let (entry, tables) = (self.entry(hash), self.header.tables);
        let Shape { bucket_size, max_moves, .. } = self.header.shape;
        if self.count(hash) >= bucket_size.min(2).into() {
            self.stash(hash, budget)?;
        } else if !self.place(entry, tables, max_moves, mix(hash.place)) {
            match self.spare_capacity(tables) {
                Some(1..) => self.stash(hash, budget)?,
                _ => self.grow_for(entry, budget)?,
            }
        }
        self.wrote(1);
        Ok(true)
    }
}

impl Deletable for Cuckoo {
    fn delete(&mut self, hash: Hash) -> bool {
        // The stash comes first: what it holds is certainly this item's, and a fingerprint may be another's.
        if let Some(left) = stash::take(&mut self.tables[STASH], hash.place) {
            self.stashed_keys -= u64::from(left == 0);
        } else {
            let entry = self.entry(hash);
            let mut indices = 0..self.header.tables;
            let found = indices.rfind(|&index| self.layout(index).remove(&mut self.tables[1 + index], entry));
            let Some(index) = found else { return false };
            self.occupied[index] -= 1;
        }
        self.header.deletes = self.header.deletes.saturating_add(1);
        self.wrote(-1);
        true
    }

    #[inline]
    fn count(&self, hash: Hash) -> u64 {
        let entry = self.entry(hash);
        let in_buckets: u64 = self.newest_first().map(|(layout, table)| layout.count(table, entry)).sum();
        in_buckets.saturating_add(self.stashed(hash))
    }
}
