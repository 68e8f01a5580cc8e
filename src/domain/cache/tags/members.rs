//! The names of the tagged values, each under a small number.
//!
//! The number belongs to the value, not to its name: RESTORE loads a new value before it removes the old one, and
//! may load one that never gets under its key.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::ops::Range;

use crate::domain::journal;

/// Few enough to search a page from its start, and to move its bytes at every change.
const PAGE: u32 = u32::BITS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member(pub(in crate::domain::cache) NonZeroU32);

#[derive(Debug, Default)]
pub struct Members {
    /// By the number of the page, from 1.
    pages: BTreeMap<u32, Page>,
    /// The pages up to the last that are not full, or are gone.
    with_room: BTreeSet<u32>,
    len: usize,
}

impl Members {
    pub fn len(&self) -> usize {
        self.len
    }

    /// No member is as high.
    pub fn bound(&self) -> u32 {
        (self.last_page() + 1).saturating_mul(PAGE)
    }

    pub fn get(&self, Member(number): Member) -> Option<&[u8]> {
        self.pages.get(&(number.get() / PAGE))?.get(number.get() % PAGE)
    }

    pub fn insert(&mut self, name: &[u8]) -> Member {
        let number = self.with_room.first().copied().unwrap_or_else(|| self.last_page() + 1);
        let page = self.pages.entry(number).or_default();
        let slot = page.insert(name);
        if page.is_full() {
            self.with_room.remove(&number);
        } else if slot == 0 {
            self.with_room.insert(number);
        }
        self.len += 1;
        Member(
            number
                .checked_mul(PAGE)
                .and_then(|first| NonZeroU32::new(first + slot))
                .expect("fewer than 2^32 keys"),
        )
    }

    /// Gives what `read` makes of the name.
    pub fn remove<T>(&mut self, Member(member): Member, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let (number, slot) = (member.get() / PAGE, member.get() % PAGE);
        let page = self.pages.get_mut(&number)?;
        let result = read(page.get(slot)?);
        if page.is_full() {
            self.with_room.insert(number);
        }
        page.remove(slot);
        self.len -= 1;
        if page.taken == 0 {
            self.pages.remove(&number);
            self.with_room.split_off(&(self.last_page() + 1));
        }
        Some(result)
    }

    fn last_page(&self) -> u32 {
        self.pages.last_key_value().map_or(0, |(page, _)| *page)
    }
}

/// Names share an allocation, since one each, with its pointer, would take more than most names do.
#[derive(Debug, Default)]
struct Page {
    /// A bit for each slot.
    taken: u32,
    /// In the order of their slots, and each behind its length.
    names: Vec<u8>,
}

impl Page {
    fn is_full(&self) -> bool {
        self.taken == u32::MAX
    }

    fn get(&self, slot: u32) -> Option<&[u8]> {
        (self.taken & 1 << slot != 0).then(|| &self.names[self.name_at(self.start_of(slot))])
    }

    fn insert(&mut self, name: &[u8]) -> u32 {
        let slot = self.taken.trailing_ones();
        let (start, record) = (self.start_of(slot), journal::encode(&name));
        self.names.extend_from_slice(&record);
        self.names[start..].rotate_right(record.len());
        self.taken |= 1 << slot;
        if self.is_full() {
            self.names.shrink_to_fit();
        }
        slot
    }

    fn remove(&mut self, slot: u32) {
        let start = self.start_of(slot);
        self.names.drain(start..self.name_at(start).end);
        self.taken &= !(1 << slot);
        if self.names.capacity() > 4 * self.names.len() {
            self.names.shrink_to_fit();
        }
    }

    fn start_of(&self, slot: u32) -> usize {
        let earlier = self.taken & ((1 << slot) - 1);
        if earlier == self.taken {
            return self.names.len();
        }
        (0..earlier.count_ones()).fold(0, |start, _| self.name_at(start).end)
    }

    fn name_at(&self, start: usize) -> Range<usize> {
        let (length, rest) = postcard::take_from_bytes::<usize>(&self.names[start..]).expect("we wrote it");
        let at = self.names.len() - rest.len();
        at..at + length
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn each_name_stays_under_its_number_and_nothing_is_left() {
        let (mut rng, mut members, mut model) = (SmallRng::seed_from_u64(1), Members::default(), Vec::new());
        for step in 0..40_000 {
            // It fills up and runs dry, again and again.
            if rng.random_ratio(if step / 2_000 % 2 == 0 { 70 } else { 25 }, 100) {
                let name = Vec::from_iter((0..rng.random_range(0..200)).map(|_| rng.random::<u8>()));
                model.push((members.insert(&name), name));
            } else if !model.is_empty() {
                let (member, name) = model.swap_remove(rng.random_range(0..model.len()));
                assert!(member.0.get() < members.bound());
                assert_eq!(members.remove(member, <[u8]>::to_vec), Some(name), "step {step}");
                assert_eq!(members.get(member), None);
            }
            assert_eq!(members.len(), model.len());
        }
        model.into_iter().for_each(|(member, _)| _ = members.remove(member, |_| ()));
        assert!(members.pages.is_empty() && members.with_room.is_empty());
    }
}
