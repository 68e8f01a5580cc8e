//! Exact counts for the adds that have no place in a cuckoo filter's buckets.
//!
//! It is a hash table with linear probing, kept in a [`Table`] so that it is allocated, dumped and compared like
//! the rest of the filter. It is empty for most filters, and at most three quarters full. Every walk is bounded
//! all the same, since a loaded table may hold any bytes.

use crate::domain::filter::hash::scale;
use crate::domain::filter::table::{LINE_BYTES, Table};

/// A key and its count, little-endian. A count of 0 marks a free slot.
type Slot = [u64; 2];

fn home(slots: &[Slot], key: u64) -> usize {
    scale(key, slots.len())
}

fn walk(from: usize, length: usize) -> impl Iterator<Item = usize> {
    (from..length).chain(0..from)
}

/// The slot that holds the key, or the free one that it would take.
fn find(table: &Table, key: u64) -> Option<usize> {
    let slots = table.cells::<Slot>();
    walk(home(slots, key), slots.len()).find(|&at| slots[at][1] == 0 || slots[at][0] == key.to_le())
}

pub fn keys(table: &Table) -> u64 {
    table.cells::<Slot>().iter().filter(|slot| slot[1] != 0).count() as u64
}

/// The lines that a stash needs for this many keys.
pub fn lines_for(keys: u64) -> usize {
    let slots_per_line = LINE_BYTES / size_of::<Slot>();
    (keys as usize * 4).div_ceil(3 * slots_per_line).next_power_of_two()
}

pub fn count(table: &Table, key: u64) -> u64 {
    find(table, key).map_or(0, |at| u64::from_le(table.cells::<Slot>()[at][1]))
}

/// The table must have the key or a free slot.
pub fn add(table: &mut Table, key: u64, count: u64) {
    let at = find(table, key).expect("a free slot in the stash");
    let slot = &mut table.cells_mut::<Slot>()[at];
    *slot = [key.to_le(), u64::from_le(slot[1]).saturating_add(count).to_le()];
}

/// Takes one from the key's count, and returns what is left; `None` if the key is not there.
pub fn take(table: &mut Table, key: u64) -> Option<u64> {
    let left = count(table, key).checked_sub(1)?;
    let mut gap = find(table, key)?;
    let slots = table.cells_mut::<Slot>();
    slots[gap][1] = left.to_le();
    if left == 0 {
        // Later keys move up, or the gap would hide them from a walk that starts before it.
        let length = slots.len();
        let distance = |from: usize, to: usize| (to + length - from) % length;
        for at in walk(gap, length).skip(1) {
            if slots[at][1] == 0 {
                break;
            }
            if distance(home(slots, u64::from_le(slots[at][0])), at) >= distance(gap, at) {
                slots[gap] = slots[at];
                gap = at;
            }
        }
        slots[gap] = [0, 0];
    }
    Some(left)
}

pub fn copy_into(from: &Table, to: &mut Table) {
    for &[key, count] in from.cells::<Slot>().iter().filter(|slot| slot[1] != 0) {
        add(to, u64::from_le(key), u64::from_le(count));
    }
}
