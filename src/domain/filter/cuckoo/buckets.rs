//! Where a fingerprint lives in one table of a cuckoo filter.
//!
//! Every table has the first one's number of buckets times a power of two, and a bucket's number is that of
//! its ancestor in the first table followed by more bits. So two items that share a fingerprint and a pair of
//! buckets in one table share them in every smaller table too. That is what makes it safe to delete from the
//! newest table first, and possible to move a fingerprint to an older table without knowing its item.

use prefetch_index::prefetch_index;

use crate::domain::filter::hash::{Hash, mix, scale};
use crate::domain::filter::table::Table;

/// Little-endian, as the table holds it.
type Fingerprint = u16;
const EMPTY: Fingerprint = 0;

/// A bucket in a table of any size.
#[derive(Clone, Copy)]
struct Address {
    ancestor: usize,
    /// A table that is `2^n` times the first uses the highest `n` of these bits.
    suffix: u32,
}

/// A fingerprint and the two buckets that it may be in.
#[derive(Clone, Copy)]
pub struct Entry {
    fingerprint: Fingerprint,
    buckets: [Address; 2],
}

impl Entry {
    #[inline]
    pub fn new(hash: Hash, first_buckets: usize) -> Self {
        let fingerprint = (1 + scale(hash.pattern, Fingerprint::MAX.into()) as Fingerprint).to_le();
        let address = Address { ancestor: scale(hash.place, first_buckets), suffix: hash.pattern as u32 };
        Self::at(fingerprint, address, first_buckets)
    }

    /// Either bucket leads to the other, given the fingerprint.
    #[inline]
    fn at(fingerprint: Fingerprint, here: Address, first_buckets: usize) -> Self {
        let word = mix(Fingerprint::from_le(fingerprint).into());
        let sum = scale(word, first_buckets);
        let ancestor = sum + if sum < here.ancestor { first_buckets } else { 0 } - here.ancestor;
        Self { fingerprint, buckets: [here, Address { ancestor, suffix: here.suffix ^ word as u32 }] }
    }
}

/// The shape of one table.
#[derive(Clone, Copy)]
pub struct Buckets {
    pub first_buckets: usize,
    /// This table is `2^doublings` times the first; 32 at most.
    pub doublings: u32,
    pub bucket_size: usize,
}

impl Buckets {
    pub fn bytes(self) -> u128 {
        (self.first_buckets as u128 * (self.bucket_size * size_of::<Fingerprint>()) as u128) << self.doublings
    }

    pub fn slots(self) -> usize {
        (self.first_buckets * self.bucket_size) << self.doublings
    }

    #[inline]
    fn first_slot(self, address: Address) -> usize {
        let suffix = (u64::from(address.suffix) << self.doublings >> 32) as usize;
        (address.ancestor << self.doublings | suffix) * self.bucket_size
    }

    #[inline]
    fn bucket(self, table: &Table, address: Address) -> &[Fingerprint] {
        &table.cells()[self.first_slot(address)..][..self.bucket_size]
    }

    /// The entry that a fingerprint in this slot stands for, in this table and the smaller ones.
    fn entry(self, slot: usize, fingerprint: Fingerprint) -> Entry {
        let bucket = slot / self.bucket_size;
        let suffix = ((bucket as u64) << (32 - self.doublings)) as u32;
        Entry::at(fingerprint, Address { ancestor: bucket >> self.doublings, suffix }, self.first_buckets)
    }

    pub fn entry_in(self, table: &Table, slot: usize) -> Option<Entry> {
        let fingerprint = table.cells()[slot];
        (fingerprint != EMPTY).then(|| self.entry(slot, fingerprint))
    }

    pub fn occupied(self, table: &Table) -> u64 {
        table.cells::<Fingerprint>()[..self.slots()].iter().filter(|&&slot| slot != EMPTY).count() as u64
    }

    #[inline]
    pub fn prefetch(self, table: &Table, entry: Entry) {
        for address in entry.buckets {
            prefetch_index(table.cells::<Fingerprint>(), self.first_slot(address));
        }
    }

    #[inline]
    pub fn contains(self, table: &Table, entry: Entry) -> bool {
        let holds = |address| {
            let any = |slots: &[Fingerprint]| {
                slots.iter().fold(false, |any, &slot| any | (slot == entry.fingerprint))
            };
            match self.bucket(table, address) {
                // Spelled out, the default size compiles to one vector comparison.
                &[a, b, c, d] => any(&[a, b, c, d]),
                slots => any(slots),
            }
        };
        holds(entry.buckets[0]) | holds(entry.buckets[1])
    }

    #[inline]
    pub fn count(self, table: &Table, entry: Entry) -> u64 {
        if !self.contains(table, entry) {
            return 0;
        }
        let [one, other] = entry.buckets;
        let distinct = if self.first_slot(one) == self.first_slot(other) { 1 } else { 2 };
        let slots = entry.buckets[..distinct].iter().flat_map(|&address| self.bucket(table, address));
        slots.filter(|&&slot| slot == entry.fingerprint).count() as u64
    }

    #[inline]
    fn replace(self, table: &mut Table, address: Address, old: Fingerprint, new: Fingerprint) -> bool {
        let bucket = &mut table.cells_mut()[self.first_slot(address)..][..self.bucket_size];
        bucket.iter_mut().find(|slot| **slot == old).map(|slot| *slot = new).is_some()
    }

    /// Stores the entry if one of its buckets has a free slot.
    #[inline]
    pub fn put(self, table: &mut Table, entry: Entry) -> bool {
        entry.buckets.iter().any(|&address| self.replace(table, address, EMPTY, entry.fingerprint))
    }

    pub fn remove(self, table: &mut Table, entry: Entry) -> bool {
        entry.buckets.iter().any(|&address| self.replace(table, address, entry.fingerprint, EMPTY))
    }

    pub fn clear(table: &mut Table, slot: usize) {
        table.cells_mut()[slot] = EMPTY;
    }

    /// Stores an entry whose buckets are full, by pushing others to their second bucket along a walk that `dice`
    /// decides. If `max_moves` find no free slot, it walks back and leaves the table as it was.
    pub fn push_in(self, table: &mut Table, entry: Entry, max_moves: u16, dice: u64) -> bool {
        let swap = |table: &mut Table, address, fingerprint, step: u16| {
            let slot = self.first_slot(address) + scale(mix(dice ^ u64::from(step)), self.bucket_size);
            std::mem::replace(&mut table.cells_mut()[slot], fingerprint)
        };
        let other = |fingerprint, address| Entry::at(fingerprint, address, self.first_buckets).buckets[1];
        let (mut homeless, mut address) = (entry.fingerprint, entry.buckets[(dice >> 63) as usize]);
        for step in 0..max_moves {
            homeless = swap(table, address, homeless, step);
            address = other(homeless, address);
            if self.replace(table, address, EMPTY, homeless) {
                return true;
            }
        }
        for step in (0..max_moves).rev() {
            address = other(homeless, address);
            homeless = swap(table, address, homeless, step);
        }
        false
    }
}
