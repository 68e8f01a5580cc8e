//! The way from a tag to the values that have it.
//!
//! A tag goes by a seeded hash, so its name is kept only in its entries. A value may be gone and still be listed
//! for a moment, so whoever follows a link checks that the entry under the name is that member.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use super::list::Tags;
use super::members::{Member, Members};
use super::sorted::SortedSet;
use crate::domain::journal;
use crate::domain::key::{Db, KeyId, hash_in};

/// The number that a database had before any SWAPDB. It stays with the keys.
type Space = Db;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TagId([u32; 2]);

/// What it takes to strike a value from the index after the value is gone.
#[derive(Debug)]
pub struct Membership(pub(in crate::domain::cache) Member, pub(in crate::domain::cache) Box<[u8]>);

#[derive(Debug, Default)]
pub struct TagIndex {
    seed: u64,
    swapped: BTreeMap<Db, Space>,
    /// Each is its space, and then its key's name.
    members: Members,
    links: SortedSet<(TagId, u32)>,
    tags: usize,
}

impl TagIndex {
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// The same tag in two databases counts twice.
    pub fn tags(&self) -> usize {
        self.tags
    }

    pub fn tagged_keys(&self) -> usize {
        self.members.len()
    }

    /// `None` if there are no tags.
    pub(in crate::domain::cache) fn add(&mut self, key: &KeyId, tags: Tags) -> Option<Member> {
        let space = (!tags.is_empty()).then(|| self.space_of(key.db))?;
        let mut place = journal::encode(&space);
        place.extend_from_slice_copy(&key.name);
        let member = self.members.insert(&place);
        for tag in tags.iter() {
            let tag = self.id_in(space, tag);
            let number = member.0.get();
            // The links beside it mostly show whether the tag is new, which saves a search.
            let is_new = match self.links.insert((tag, number)) {
                Some(neighbours) => neighbours.iter().all(|(other, _)| *other != tag),
                None => {
                    self.first_from(tag, 0) == Some(member)
                        && self.first_from(tag, number.saturating_add(1)).is_none()
                }
            };
            self.tags += usize::from(is_new);
        }
        Some(member)
    }

    pub(in crate::domain::cache) fn remove(&mut self, member: Member, tags: Tags) {
        let Some(space) = self.members.remove(member, |place| split(place).0) else { return };
        for tag in tags.iter() {
            let tag = self.id_in(space, tag);
            // The next link mostly shows that the tag lives on, which saves a search.
            let next = self.links.remove((tag, member.0.get()));
            let is_gone = next.is_none_or(|(other, _)| other != tag) && self.first_from(tag, 0).is_none();
            self.tags = self.tags.saturating_sub(is_gone.into());
        }
    }

    pub fn release(&mut self, Membership(member, tags): &Membership) {
        self.remove(*member, Tags::trusted(tags));
    }

    pub fn swap(&mut self, first: Db, second: Db) {
        let swapped = [(first, self.space_of(second)), (second, self.space_of(first))];
        self.swapped.extend(swapped);
    }

    pub(super) fn id_of(&self, db: Db, tag: &[u8]) -> TagId {
        self.id_in(self.space_of(db), tag)
    }

    /// The lowest member with the tag whose number is `from` or higher.
    pub(super) fn first_from(&self, tag: TagId, from: u32) -> Option<Member> {
        let (found, number) = self.links.first_from((tag, from))?;
        NonZeroU32::new(number).filter(|_| found == tag).map(Member)
    }

    pub(super) fn key_of(&self, member: Member) -> Option<KeyId> {
        let (space, name) = split(self.members.get(member)?);
        let db = self.swapped.iter().find(|(_, its_space)| **its_space == space).map_or(space, |(db, _)| *db);
        Some(KeyId::new(db, name))
    }

    pub(super) fn bound(&self) -> u32 {
        self.members.bound()
    }

    fn space_of(&self, db: Db) -> Space {
        self.swapped.get(&db).copied().unwrap_or(db)
    }

    fn id_in(&self, space: Space, tag: &[u8]) -> TagId {
        TagId(bytemuck::cast(hash_in(space, tag, self.seed)))
    }
}

fn split(place: &[u8]) -> (Space, &[u8]) {
    postcard::take_from_bytes(place).expect("`add` wrote it")
}
