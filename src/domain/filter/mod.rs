//! Bloom, cuckoo and counting Bloom filters.
//!
//! A filter is a small [`Header`] and a list of tables. Everything it does follows from those and from the
//! items, in integer arithmetic, so a replica that is given the same header and the same accepted items ends
//! with the same bytes. The one outside decision is the [`Budget`], and an add that it refuses changes nothing.
//!
//! Hashing, sizing and placement are part of the stored format: to change them, raise the dump's version.

pub mod bloom;
mod budget;
pub mod counting;
pub mod cuckoo;
pub mod cursor;
pub mod dump;
mod hash;
mod mark;
mod sizing;
mod table;
#[cfg(test)]
mod tests;
pub mod trust;

use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;

pub use budget::{Budget, MemoryLimits, unlimited};
pub use hash::Hash;
pub use mark::Mark;
pub use sizing::{MIN_RATE, Strength};
pub use table::Table;

/// The most items that a filter can be reserved for. It may grow past that.
pub const MAX_CAPACITY: u64 = 1 << 30;
/// The most that each new table can be larger than the one before.
pub const MAX_EXPANSION: u16 = 1 << 15;
/// Items whose cache lines are asked for together, before any of them is read.
const BATCH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterKind {
    Bloom = 1,
    Cuckoo = 2,
    Counting = 3,
}

/// Why a filter was not made, or an item not added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It may not grow, and holds all it can.
    Full,
    /// It has as many tables as a filter of its kind can have.
    TooManyTables,
    /// It would be larger than a filter may be.
    TooLarge,
    /// The server has no memory for it.
    NoMemory,
}

/// All of a filter but its tables.
pub trait Header: Clone + Serialize + DeserializeOwned + Send {
    fn seed(&self) -> u64;

    /// Changes whenever chunks dumped before and after could add up to a filter that has lost an item.
    fn revision(&self) -> u64;

    /// The length of each table in cache lines, or `None` if no filter can have this header.
    fn table_lines(&self) -> Option<Vec<usize>>;

    fn mark(&self) -> Option<&Mark> {
        None
    }

    /// Only for the kinds that catch up.
    fn set_mark(&mut self, _: Mark) {}

    /// Rises with every item that is stored within one revision. Only for the kinds that catch up.
    fn progress(&self) -> u64 {
        0
    }
}

pub trait Filter: Sized + Send + 'static {
    const KIND: FilterKind;
    /// Whether it takes a mark. A kind with deletes cannot: a delete may have outrun the add that was lost.
    const CATCHES_UP: bool = false;
    type Header: Header;

    /// Joins a valid header and tables of the lengths that it gives. It takes them to be empty and does not read
    /// them, so that a new filter of gigabytes is made at once.
    fn with_tables(header: Self::Header, tables: Vec<Table>) -> Self;

    /// Works out from the tables whatever is kept about their content.
    fn recount(&mut self) {}

    fn header(&self) -> &Self::Header;

    /// Only for the kinds that catch up.
    fn set_mark(&mut self, _: Mark) {}

    fn tables(&self) -> &[Table];

    /// Asks the CPU for the memory that a look-up or an add of this item is likely to read.
    fn prefetch(&self, hash: Hash);

    fn contains(&self, hash: Hash) -> bool;

    /// Stores the item. False means that it seemed to be there already, for the kinds that report it.
    fn add(&mut self, hash: Hash, budget: Budget) -> Result<bool, Refusal>;

    /// An empty filter.
    fn create(header: Self::Header, budget: Budget) -> Result<Self, Refusal> {
        let lines = header.table_lines().ok_or(Refusal::TooLarge)?;
        let mut tables = Vec::with_capacity(lines.len());
        for length in lines {
            tables.push(Table::beside(&tables, length, budget)?);
        }
        Ok(Self::with_tables(header, tables))
    }

    /// A filter of loaded tables, whatever bytes they hold.
    fn assemble(header: Self::Header, tables: Vec<Table>) -> Self {
        let mut filter = Self::with_tables(header, tables);
        filter.recount();
        filter
    }

    #[inline]
    fn hash(&self, item: &[u8]) -> Hash {
        Hash::of(item, self.header().seed())
    }

    fn bytes(&self) -> usize {
        let mark = self.header().mark().map_or(0, |mark| mark.bytes().len());
        size_of::<Self>() + size_of_val(self.tables()) + table::bytes(self.tables()) + mark
    }
}

/// A filter that counts each add, so that it can be taken back.
pub trait Deletable: Filter {
    /// Takes back one add; false if the item is not there.
    fn delete(&mut self, hash: Hash) -> bool;

    /// An estimate of how often the item is stored.
    fn count(&self, hash: Hash) -> u64;
}

/// Hashes items a batch ahead of their use, so that their cache misses overlap. It borrows the filter only
/// within each call, which leaves the caller free to change it.
pub struct Lookahead<I> {
    items: I,
    batch: SmallVec<Hash, BATCH>,
    yielded: usize,
}

impl<'a, I: Iterator<Item = &'a [u8]>> Lookahead<I> {
    #[inline]
    pub fn new(items: I) -> Self {
        Self { items, batch: SmallVec::new(), yielded: 0 }
    }

    #[inline]
    pub fn next(&mut self, filter: &impl Filter) -> Option<Hash> {
        if self.yielded == self.batch.len() {
            self.yielded = 0;
            self.batch.clear();
            self.batch.extend(self.items.by_ref().take(BATCH).map(|item| filter.hash(item)));
            // In a loop of their own: the CPU overlaps page-table walks only for prefetches that are close together.
            self.batch.iter().for_each(|&hash| filter.prefetch(hash));
        }
        let hash = *self.batch.get(self.yielded)?;
        self.yielded += 1;
        Some(hash)
    }
}
