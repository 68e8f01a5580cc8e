//! What lies behind an entry's value, if it has tags, slides or is being reloaded.
//!
//! ```text
//! count: 1 | that many words of `Extra`: 8 each | member: 4 | tags
//! ```
//!
//! Every miss writes one and its fill reads it, so it is plain words, which are quicker than a general encoding.

use std::num::NonZeroU32;

use smallvec::SmallVec;

use super::entry::Extra;
use super::leases::{Grant, Leases};
use super::popularity::Popularity;
use super::settling::Cut;
use super::tags::{Member, Tags};
use crate::domain::time::{Instant, Millis};

const MEMBER_BYTES: usize = 4;
const GRANT_WORDS: usize = 6;

/// Enough for one lease.
pub type Words = SmallVec<[u8; 8], 12>;

#[derive(Clone, Copy, Default)]
pub struct Tail<'a> {
    pub words: &'a [[u8; 8]],
    /// `None` until the entry is in the index.
    pub member: Option<Member>,
    pub tags: Tags<'a>,
}

impl<'a> Tail<'a> {
    #[inline]
    pub fn read(bytes: &'a [u8]) -> Self {
        let Some((count, rest)) = bytes.split_first() else { return Self::default() };
        let (words, rest) = rest.split_at(usize::from(*count) * 8);
        let (member, tags) = rest.split_first_chunk().unwrap_or((&[0; MEMBER_BYTES], &[]));
        let member = NonZeroU32::new(u32::from_le_bytes(*member)).map(Member);
        Self { words: words.as_chunks().0, member, tags: Tags::trusted(tags) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        let tagging = if self.tags.is_empty() { 0 } else { MEMBER_BYTES + self.tags.bytes().len() };
        let rest = size_of_val(self.words) + tagging;
        rest + usize::from(rest > 0)
    }

    #[inline]
    pub fn write(&self, block: &mut Vec<u8>) {
        if self.len() > 0 {
            block.push(self.words.len() as u8);
            block.extend_from_slice(self.words.as_flattened());
        }
        if !self.tags.is_empty() {
            block.extend_from_slice(&member_bytes(self.member));
            block.extend_from_slice(self.tags.bytes());
        }
    }

    /// For the bytes of a tail that has tags.
    pub fn set_member(bytes: &mut [u8], member: Member) {
        let at = 1 + size_of_val(Tail::read(bytes).words);
        bytes[at..][..MEMBER_BYTES].copy_from_slice(&member_bytes(Some(member)));
    }
}

fn member_bytes(member: Option<Member>) -> [u8; MEMBER_BYTES] {
    member.map_or(0, |member| member.0.get()).to_le_bytes()
}

impl Extra {
    /// Zeros at the end are left out, so an entry at rest has none, and a sliding one few.
    #[inline]
    pub fn write_words(&self, words: &mut Words) {
        let Self { slide, slide_cut, backoff_until, newest_lease, leases, generation, popularity } = self;
        let popularity = popularity.map_or(0, Popularity::to_word);
        let own = [slide.0, cut_word(*slide_cut), backoff_until.0, *newest_lease, *generation, popularity];
        words.extend(own.map(u64::to_le_bytes));
        for Grant { first, last, at, until, is_kept_alive, is_followed, cut } in &leases.open {
            let kind = 1 | u64::from(*is_kept_alive) << 1 | u64::from(*is_followed) << 2;
            let grant: [_; GRANT_WORDS] = [*first, *last, at.0, until.0, cut_word(*cut), kind];
            words.extend(grant.map(u64::to_le_bytes));
        }
        words.truncate(words.iter().rposition(|word| *word != [0; 8]).map_or(0, |last| last + 1));
    }

    #[inline]
    pub fn from_words(words: &[[u8; 8]]) -> Self {
        let [slide, slide_cut, backoff_until, newest_lease, generation, popularity] =
            std::array::from_fn(|at| words.get(at).map_or(0, |word| u64::from_le_bytes(*word)));
        let grants = words.get(6..).unwrap_or_default().as_chunks::<GRANT_WORDS>().0.iter().map(|grant| {
            let [first, last, at, until, cut, kind] = grant.map(u64::from_le_bytes);
            Grant {
                first,
                last,
                at: Instant(at),
                until: Instant(until),
                is_kept_alive: kind & 2 != 0,
                is_followed: kind & 4 != 0,
                cut: cut_of(cut),
            }
        });
        Self {
            slide: Millis(slide),
            slide_cut: cut_of(slide_cut),
            backoff_until: Instant(backoff_until),
            newest_lease,
            leases: Leases { open: grants.collect() },
            generation,
            popularity: Popularity::from_word(popularity),
        }
    }
}

fn cut_word(cut: Option<Cut>) -> u64 {
    cut.map_or(0, |cut| cut.at.0.min(u64::MAX >> 2) << 2 | 2 | u64::from(cut.is_strict))
}

fn cut_of(word: u64) -> Option<Cut> {
    (word != 0).then_some(Cut { at: Instant(word >> 2), is_strict: word & 1 == 1 })
}
