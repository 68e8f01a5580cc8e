//! An entry as it lies in memory: one allocation, with 24 bytes beside the value while it is at rest.
//!
//! ```text
//! the host's 5 bytes | head: 16 | length of the tail: 3 | value | tail
//! ```
//!
//! A hit reads the head and the value. Most entries have no tail (`tail.rs`).

use bitfield_struct::bitfield;
use bytemuck::TransparentWrapper;

use super::age::{Life, View};
use super::entry::{Entry, Extra};
use super::leases::Leases;
use super::tags::{Member, Membership, TagIndex, Tags};
use super::tail::{Tail, Words};
use crate::domain::key::BLOCK_LENGTH_BYTES;
use crate::domain::time::{Instant, Millis};

const HEAD_BYTES: usize = 16;
const TAIL_LENGTH_BYTES: usize = 3;
const VALUE_AT: usize = BLOCK_LENGTH_BYTES + HEAD_BYTES + TAIL_LENGTH_BYTES;

#[bitfield(u128)]
struct Head {
    /// Up to the year 2527.
    #[bits(44)]
    fresh_until: u64,
    /// Up to 139 years.
    #[bits(42)]
    stale: u64,
    /// Up to 17 minutes, and half that.
    #[bits(20)]
    load_time: u64,
    #[bits(19)]
    early: u64,
    has_value: bool,
    slides: bool,
    /// The leases in the tail no longer count.
    is_void: bool,
}

/// All ones stands for "never" and "forever". Any other number that does not fit is lowered, so that no value
/// is served for longer.
fn narrow(number: u64, bits: usize) -> u64 {
    let ones = (1 << bits) - 1;
    if number == u64::MAX { ones } else { number.min(ones - 1) }
}

#[inline]
fn widen(number: u64, bits: usize) -> u64 {
    if number == (1 << bits) - 1 { u64::MAX } else { number }
}

impl Head {
    fn of(Entry { life, extra }: &Entry) -> Self {
        Self::new()
            .with_fresh_until(narrow(life.fresh_until.0, Self::FRESH_UNTIL_BITS))
            .with_stale(narrow(life.stale.0, Self::STALE_BITS))
            .with_load_time(narrow(life.load_time.0, Self::LOAD_TIME_BITS))
            .with_early(narrow(life.early.0, Self::EARLY_BITS))
            .with_has_value(life.has_value)
            .with_slides(extra.slide > Millis::ZERO)
    }

    #[inline]
    fn life(self) -> Life {
        Life {
            has_value: self.has_value(),
            fresh_until: Instant(widen(self.fresh_until(), Self::FRESH_UNTIL_BITS)),
            stale: Millis(widen(self.stale(), Self::STALE_BITS)),
            load_time: Millis(widen(self.load_time(), Self::LOAD_TIME_BITS)),
            early: Millis(widen(self.early(), Self::EARLY_BITS)),
        }
    }
}

/// The parts of a block after the host's bytes. One that is too short is that of a missing key.
#[inline]
fn parts(bytes: &[u8]) -> (Head, &[u8], &[u8]) {
    let split = || {
        let (head, rest) = bytes.split_first_chunk::<HEAD_BYTES>()?;
        let (&[low, middle, high], rest) = rest.split_first_chunk()?;
        let tail_length = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let (value, tail) = rest.split_at_checked(rest.len().checked_sub(tail_length)?)?;
        Some((Head::from_bits(u128::from_le_bytes(*head)), value, tail))
    };
    split().unwrap_or_default()
}

fn write_head(bytes: &mut [u8], head: Head, tail_length: usize) {
    bytes[..HEAD_BYTES].copy_from_slice(&head.into_bits().to_le_bytes());
    bytes[HEAD_BYTES..][..TAIL_LENGTH_BYTES].copy_from_slice(&tail_length.to_le_bytes()[..TAIL_LENGTH_BYTES]);
}

/// Whether a read is served as it is, or takes a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Glance {
    Served(View),
    /// The value is fresh, and to be reloaded all the same.
    Due,
    Slides,
    Stale,
    Miss,
}

/// The default is a missing key, and allocates nothing.
#[derive(Debug, Default, TransparentWrapper)]
#[repr(transparent)]
pub struct Packed(Box<[u8]>);

impl Packed {
    pub(super) fn new(entry: &Entry, value: &[u8], tags: Tags, member: Option<Member>) -> Self {
        let mut words = Words::new();
        entry.extra.write_words(&mut words);
        let tail = Tail { words: &words, member, tags };
        let mut block = Vec::with_capacity(VALUE_AT + value.len() + tail.len());
        block.extend_from_slice(&[0; VALUE_AT]);
        write_head(&mut block[BLOCK_LENGTH_BYTES..], Head::of(entry), tail.len());
        if !value.is_empty() {
            block.extend_from_slice(value);
        }
        tail.write(&mut block);
        Self(block.into())
    }

    /// Takes over a plain string, which is fresh for as long as it exists.
    pub fn from_string(value: &[u8], expiry: Instant) -> Self {
        let life = Life { has_value: true, fresh_until: expiry, ..Life::default() };
        Self::new(&Entry { life, extra: Extra::default() }, value, Tags::default(), None)
    }

    /// Keeps the tags, and the value if the entry still has one.
    pub(super) fn update(&mut self, entry: &Entry) {
        let ((_, stored, tail), mut words) = (self.parts(), Words::new());
        let (value, tail_length, tail) =
            (if entry.life.has_value { self.value() } else { &[] }, tail.len(), Tail::read(tail));
        entry.extra.write_words(&mut words);
        // A soft purge changes only the head, and must not copy a large value.
        if !self.0.is_empty() && value.len() == stored.len() && tail.words.iter().eq(&words) {
            write_head(&mut self.0[BLOCK_LENGTH_BYTES..], Head::of(entry), tail_length);
        } else {
            *self = Self::new(entry, value, tail.tags, tail.member);
        }
    }

    #[inline]
    fn parts(&self) -> (Head, &[u8], &[u8]) {
        parts(self.0.get(BLOCK_LENGTH_BYTES..).unwrap_or_default())
    }

    #[inline]
    pub fn life(&self) -> Life {
        self.parts().0.life()
    }

    /// Empty if there is none.
    #[inline]
    pub fn value(&self) -> &[u8] {
        let (head, value, _) = self.parts();
        if head.has_value() { value } else { &[] }
    }

    #[inline]
    pub fn entry(&self) -> Entry {
        let head = self.parts().0;
        let mut entry = Entry { life: head.life(), extra: Extra::from_words(self.tail().words) };
        if head.is_void() {
            entry.extra.leases = Leases::default();
        }
        entry
    }

    #[inline]
    fn tail(&self) -> Tail<'_> {
        Tail::read(self.parts().2)
    }

    pub fn tags(&self) -> Tags<'_> {
        self.tail().tags
    }

    pub fn member(&self) -> Option<Member> {
        self.tail().member
    }

    pub fn membership(&self) -> Option<Membership> {
        Some(Membership(self.member()?, self.tags().bytes().into()))
    }

    pub(super) fn set_member(&mut self, member: Option<Member>) {
        let tail_at = self.0.len() - self.parts().2.len();
        member.into_iter().for_each(|member| Tail::set_member(&mut self.0[tail_at..], member));
    }

    /// `draw` is for early refresh, unless that is off.
    #[inline]
    pub fn glance(&self, draw: Option<impl FnOnce() -> f64>, now: Instant) -> Glance {
        let head = self.parts().0;
        match head.life().view(now) {
            View::Fresh { left } if head.slides() && self.entry().due_to_slide(left) => Glance::Slides,
            View::Fresh { left } if draw.is_some_and(|draw| head.life().due_early(left, draw)) => Glance::Due,
            View::Stale => Glance::Stale,
            View::Miss => Glance::Miss,
            view => Glance::Served(view),
        }
    }

    /// Whether `glance` would serve the value whatever it drew.
    #[inline]
    pub fn is_plain_hit(&self, refreshes_early: bool, now: Instant) -> bool {
        matches!(self.glance(refreshes_early.then_some(|| 0.0), now), Glance::Served(View::Fresh { .. }))
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// For the block of an entry that leaves its key. After RENAME or MOVE it lives on, and may even come back, so
    /// its leases end. With tags it becomes a miss, since no purge could find it under its new name.
    pub fn unlink(bytes: &mut [u8], index: &mut TagIndex) {
        let (head, _, tail) = parts(bytes);
        let (tail_length, tail) = (tail.len(), Tail::read(tail));
        if let Some(member) = tail.member {
            index.remove(member, tail.tags);
            write_head(bytes, Head::new(), 0);
        } else if tail_length > 0 {
            write_head(bytes, head.with_is_void(true), tail_length);
        }
    }
}
