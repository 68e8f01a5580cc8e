//! A Bloom filter of fixed size with a four-bit counter in place of each bit.
//!
//! A counter that reaches 15 stays there: it no longer knows how many items need it.

use prefetch_index::prefetch_index;
use serde::{Deserialize, Serialize};

use super::sizing::{Geometry, NIBBLES};
use super::{Budget, Deletable, Filter, FilterKind, Hash, Header, MAX_CAPACITY, Refusal, Strength, Table};

const SATURATED: u8 = 15;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CountingHeader {
    seed: u64,
    strength: Strength,
    capacity: u64,
    /// Adds less deletes.
    items: u64,
    writes: u64,
}

impl CountingHeader {
    pub fn new(seed: u64, strength: Strength, capacity: u64) -> Self {
        Self { seed, strength, capacity, items: 0, writes: 0 }
    }

    fn geometry(&self) -> Option<Geometry> {
        let valid = self.strength.is_valid() && (1..=MAX_CAPACITY).contains(&self.capacity);
        valid.then(|| Geometry::new(&NIBBLES, self.capacity, self.strength))?
    }
}

impl Header for CountingHeader {
    fn seed(&self) -> u64 {
        self.seed
    }

    fn revision(&self) -> u64 {
        self.writes
    }

    fn table_lines(&self) -> Option<Vec<usize>> {
        Some(vec![self.geometry()?.lines])
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Counting {
    header: CountingHeader,
    geometry: Geometry,
    /// Counters above zero. These, not the adds, make the error rate, so repeats of an item use up no capacity.
    in_use: u64,
    in_use_when_full: u64,
    table: Table,
}

/// Where a counter is: its line, its byte in the line, and its shift in the byte.
type Counter = (usize, usize, usize);

#[inline]
fn counters(geometry: Geometry, hash: Hash, step: u32) -> impl Iterator<Item = Counter> {
    let (line, pattern) = geometry.locate(hash, step);
    geometry.cells(&NIBBLES, pattern).map(move |cell| (line, cell / 2, cell % 2 * 4))
}

impl Counting {
    pub fn capacity(&self) -> u64 {
        self.header.capacity
    }

    pub fn items(&self) -> u64 {
        self.header.items
    }

    #[inline]
    fn read(&self, (line, byte, shift): Counter) -> u8 {
        self.table.0[line].0[byte] >> shift & SATURATED
    }

    #[inline]
    fn least_in_line(&self, hash: Hash, step: u32) -> u8 {
        counters(self.geometry, hash, step).fold(SATURATED, |least, counter| least.min(self.read(counter)))
    }

    #[inline]
    fn shift_counters(&mut self, hash: Hash, by: i8) {
        for step in 0..self.geometry.lines_per_item {
            for counter @ (line, byte, shift) in counters(self.geometry, hash, step) {
                let old = self.read(counter);
                let new = if old == SATURATED { old } else { old.saturating_add_signed(by) };
                self.table.0[line].0[byte] ^= (old ^ new) << shift;
                self.in_use = self.in_use + u64::from(new > 0) - u64::from(old > 0);
            }
        }
        self.header.items = self.header.items.saturating_add_signed(by.into());
        self.header.writes = self.header.writes.wrapping_add(1);
    }
}

impl Filter for Counting {
    const KIND: FilterKind = FilterKind::Counting;
    type Header = CountingHeader;

    fn with_tables(header: CountingHeader, mut tables: Vec<Table>) -> Self {
        let (geometry, table) = header.geometry().zip(tables.pop()).expect("a valid header and its table");
        let in_use_when_full = geometry.cells_when_full(&NIBBLES, header.capacity, header.strength);
        Self { header, geometry, in_use: 0, in_use_when_full, table }
    }

    fn recount(&mut self) {
        let pairs = self.table.cells::<u8>().iter();
        self.in_use = pairs.map(|pair| u64::from(pair & SATURATED > 0) + u64::from(pair >> 4 > 0)).sum();
    }

    fn header(&self) -> &CountingHeader {
        &self.header
    }

    fn tables(&self) -> &[Table] {
        std::slice::from_ref(&self.table)
    }

    #[inline]
    fn prefetch(&self, hash: Hash) {
        for step in 0..self.geometry.lines_per_item {
            prefetch_index(&self.table.0, self.geometry.locate(hash, step).0);
        }
    }

    #[inline]
    fn contains(&self, hash: Hash) -> bool {
        (0..self.geometry.lines_per_item).all(|step| self.least_in_line(hash, step) > 0)
    }

    #[inline]
    fn add(&mut self, hash: Hash, _: Budget) -> Result<bool, Refusal> {
        let is_new = !self.contains(hash);
        if is_new && self.in_use >= self.in_use_when_full && self.header.items >= self.header.capacity {
            return Err(Refusal::Full);
        }
        self.shift_counters(hash, 1);
        Ok(is_new)
    }
}

impl Deletable for Counting {
    fn delete(&mut self, hash: Hash) -> bool {
        let found = self.contains(hash);
        if found {
            self.shift_counters(hash, -1);
        }
        found
    }

    fn count(&self, hash: Hash) -> u64 {
        (0..self.geometry.lines_per_item).map(|step| self.least_in_line(hash, step)).min().unwrap_or(0).into()
    }
}
