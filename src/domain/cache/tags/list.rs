//! The tags of one value: sorted, each once, and each behind its length.

use smallvec::SmallVec;

use crate::domain::journal::{self, Damaged, Record};
use crate::domain::limits;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tags<'a>(&'a [u8]);

#[derive(Clone, Debug, Default)]
pub struct TagList(Record);

impl TagList {
    /// `None` if they are longer together than a value's tags may be.
    pub fn new<'a>(tags: impl IntoIterator<Item = &'a [u8]>) -> Option<Self> {
        let mut tags: SmallVec<_, 8> = tags.into_iter().collect();
        if !limits::TAG_BYTES.contains(&tags.iter().map(|tag| tag.len() as u64).sum()) {
            return None;
        }
        tags.sort_unstable();
        tags.dedup();
        let mut list = Record::new();
        for tag in tags {
            list.extend_from_slice_copy(&journal::encode(&tag.len()));
            list.extend_from_slice_copy(tag);
        }
        Some(Self(list))
    }

    pub fn as_tags(&self) -> Tags<'_> {
        Tags(&self.0)
    }
}

impl<'a> Tags<'a> {
    /// For bytes that came from `bytes`.
    pub(in crate::domain::cache) fn trusted(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub(in crate::domain::cache) fn checked(bytes: &'a [u8]) -> Result<Self, Damaged> {
        let tags = Self(bytes);
        let is_sound = bytes.is_empty()
            || tags.iter().nth(*limits::VALUE_TAGS.end() as usize).is_none()
                && TagList::new(tags.iter()).is_some_and(|list| list.as_tags() == tags);
        if is_sound { Ok(tags) } else { Err(Damaged("an entry's tags are malformed")) }
    }

    pub(in crate::domain::cache) fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            rest.first()?;
            let tag;
            (tag, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(tag)
        })
    }
}
