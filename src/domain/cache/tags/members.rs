//! The names of the tagged values, each under a small number.
//!
//! The number belongs to the value, not to its name: RESTORE loads a new value before it removes the old one, and
//! may load one that never gets under its key.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use slab::Slab;

/// One slab would stall the server when it grows, and could not shrink below its last item.
const PAGE: u32 = 1_024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member(pub(in crate::domain::cache) NonZeroU32);

#[derive(Debug, Default)]
pub struct Members {
    /// By the number of the page, from 1.
    pages: BTreeMap<u32, Slab<Box<[u8]>>>,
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
        self.pages.get(&(number.get() / PAGE))?.get((number.get() % PAGE) as usize).map(Box::as_ref)
    }

    pub fn insert(&mut self, name: Box<[u8]>) -> Member {
        let page = self.with_room.first().copied().unwrap_or(self.last_page() + 1);
        let slab = self.pages.entry(page).or_default();
        let index = slab.insert(name) as u32;
        if index == 0 {
            self.with_room.insert(page);
        }
        if slab.len() == PAGE as usize {
            self.with_room.remove(&page);
        }
        self.len += 1;
        Member(
            page.checked_mul(PAGE)
                .and_then(|first| NonZeroU32::new(first + index))
                .expect("fewer than 2^32 keys"),
        )
    }

    pub fn remove(&mut self, Member(number): Member) -> Option<Box<[u8]>> {
        let page = number.get() / PAGE;
        let slab = self.pages.get_mut(&page)?;
        let name = slab.try_remove((number.get() % PAGE) as usize)?;
        self.len -= 1;
        self.with_room.insert(page);
        if slab.is_empty() {
            self.pages.remove(&page);
            self.with_room.split_off(&(self.last_page() + 1));
        }
        Some(name)
    }

    fn last_page(&self) -> u32 {
        self.pages.last_key_value().map_or(0, |(page, _)| *page)
    }
}
