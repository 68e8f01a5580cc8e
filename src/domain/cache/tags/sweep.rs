//! A walk over the values that have one of some tags. It can be left and taken up again while they come and go.
//!
//! It meets each value that is there from its start to its end once, as it goes by their members' numbers.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::index::{TagId, TagIndex};
use super::members::Member;
use crate::domain::key::{Db, KeyId};

#[derive(Debug)]
pub struct Sweep {
    /// For each tag, a number that none of its members which are still to come is below.
    next: BinaryHeap<Reverse<(u32, TagId)>>,
    /// New values must not keep it going.
    numbers: Range<u32>,
}

impl Sweep {
    pub fn of_tags<'a>(index: &TagIndex, db: Db, tags: impl Iterator<Item = &'a [u8]>) -> Self {
        Self::within(0..index.bound(), index, db, tags)
    }

    /// Meets one value, if it still has one of the tags by then.
    pub fn of_member<'a>(
        Member(number): Member,
        index: &TagIndex,
        db: Db,
        tags: impl Iterator<Item = &'a [u8]>,
    ) -> Self {
        Self::within(number.get()..number.get().saturating_add(1), index, db, tags)
    }

    fn within<'a>(
        numbers: Range<u32>,
        index: &TagIndex,
        db: Db,
        tags: impl Iterator<Item = &'a [u8]>,
    ) -> Self {
        Self { next: tags.map(|tag| Reverse((numbers.start, index.id_of(db, tag)))).collect(), numbers }
    }

    /// Whether it has yet to meet this value.
    pub fn awaits(&self, member: Member, index: &TagIndex) -> bool {
        let has = |Reverse((_, tag)): &Reverse<(u32, TagId)>| {
            index.first_from(*tag, member.0.get()) == Some(member)
        };
        self.numbers.contains(&member.0.get()) && self.next.iter().any(has)
    }

    pub fn next(&mut self, index: &TagIndex) -> Option<(Member, KeyId)> {
        loop {
            let Reverse((_, tag)) = self.next.pop()?;
            let found = index.first_from(tag, self.numbers.start);
            let Some(member) = found.filter(|member| self.numbers.contains(&member.0.get())) else {
                continue;
            };
            let number = member.0.get();
            let is_lowest = self.next.peek().is_none_or(|Reverse((other, _))| number <= *other);
            self.next.push(Reverse((number + u32::from(is_lowest), tag)));
            if is_lowest {
                self.numbers.start = number + 1;
                return Some((member, index.key_of(member)?));
            }
        }
    }
}
