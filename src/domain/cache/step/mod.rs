//! One atomic step of a cache key, its parked readers and its group: a command, or a timer that only lets time pass.
//!
//! A step begins, reads (`reading.rs`) or writes (`writing.rs`), and finishes by answering the parked readers, so
//! none is left behind that could have been served, unless the value is large. Its outcome is all that the host has to carry out.

mod reading;
mod writing;

use smallvec::SmallVec;

pub(super) use reading::{Hindrance, Need};
pub use reading::{Reading, Request};
pub use writing::{Failure, Purge, Stored};

use super::Cache;
use super::age::View;
use super::answer::Answer;
use super::entry::Entry;
use super::packed::Packed;
use super::popularity::Popularity;
use super::tags::{Member, Tags};
use crate::domain::key::KeyId;
use crate::domain::queue::Queue;
use crate::domain::sequence::Sequence;
use crate::domain::time::Instant;

/// What the host has found out about a key and the server.
pub struct Found<'a> {
    pub key: &'a KeyId,
    pub exists: bool,
    pub expiry: Instant,
    /// The key's LFU counter, under such a policy.
    pub frequency: Option<u8>,
    pub memory_full: bool,
    pub is_cluster: bool,
    pub generation: u64,
    pub now: Instant,
}

/// Why a change was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Lease,
    /// A kept-alive lease ran out, so its key need not stay until the cap.
    Lapse,
    Slide,
    Fill,
    Absent,
    Fail,
    Set,
    MarkStale,
    Purge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changed {
    /// The value is as it was, or there is none.
    State,
    Value,
    /// Nothing is left that needs a key.
    Removed,
}

/// A change of the key that replicas and subscribers must hear of.
pub struct Write {
    pub changed: Changed,
    pub expiry: Instant,
    pub causes: SmallVec<Cause, 2>,
}

/// What a step leaves for the host to do.
pub struct Outcome<W> {
    pub write: Option<Write>,
    /// The LFU counter to give the key.
    pub frequency: Option<u8>,
    /// The parked readers to answer. A value goes with an answer as the key now has it.
    pub answers: Vec<(W, Answer)>,
    /// When the key needs its next step, for the sake of the readers that stay parked.
    pub recheck_at: Instant,
}

pub struct Step<'a, W> {
    found: Found<'a>,
    packed: &'a mut Packed,
    /// The key's state and expiry so far. `packed` catches up at the finish, or with a new value.
    entry: Entry,
    expiry: Instant,
    is_unpacked: bool,
    readers: &'a mut Queue<W>,
    /// Bytes of the value, to parked readers.
    handed_out: usize,
    cache: &'a mut Cache,
    leases: &'a mut Sequence,
    outcome: Outcome<W>,
}

impl<'a, W: AsRef<Request>> Step<'a, W> {
    #[inline(always)]
    pub fn begin(
        found: Found<'a>,
        packed: &'a mut Packed,
        readers: &'a mut Queue<W>,
        cache: &'a mut Cache,
        leases: &'a mut Sequence,
    ) -> Self {
        cache.groups.catch_up(found.is_cluster, found.now);
        let outcome =
            Outcome { write: None, frequency: None, answers: Vec::new(), recheck_at: Instant::NEVER };
        let (entry, expiry) = (packed.entry(), found.expiry);
        let mut step = Self {
            found,
            packed,
            entry,
            expiry,
            is_unpacked: false,
            readers,
            handed_out: 0,
            cache,
            leases,
            outcome,
        };
        step.end_lease_of_closed_connection();
        step
    }

    #[inline(always)]
    pub fn finish(mut self) -> Outcome<W> {
        self.serve_readers();
        if let Some(write) = &mut self.outcome.write {
            write.expiry = self.expiry;
            if self.expiry <= self.found.now {
                write.changed = Changed::Removed;
                return self.outcome;
            }
            self.shelter();
        }
        if self.is_unpacked && self.entry.life.end() == Instant::PAST && self.packed.member().is_some() {
            // The tags go with the value or mark.
            self.repack(&[], Tags::default());
        } else if self.is_unpacked {
            self.packed.update(&self.entry);
        }
        self.outcome
    }

    /// Whether the key still holds the value that a sweep has found.
    pub fn is(&self, member: Member) -> bool {
        self.packed.member() == Some(member)
    }

    /// Whether a reader would be given exactly this value.
    pub fn shows(&self, value: &[u8]) -> bool {
        matches!(self.view(), View::Fresh { .. } | View::Stale) && self.packed.value() == value
    }

    fn repack(&mut self, value: &[u8], tags: Tags) {
        let (index, mut member) = (&mut self.cache.index, self.packed.member());
        // Comparing two empty slices is surprisingly slow.
        if (member.is_some() || !tags.is_empty()) && tags != self.packed.tags() {
            member.into_iter().for_each(|old| index.remove(old, self.packed.tags()));
            member = index.add(self.found.key, tags);
        }
        (*self.packed, self.is_unpacked) = (Packed::new(&self.entry, value, tags, member), false);
    }

    fn view(&self) -> View {
        self.entry.life.view(self.found.now)
    }

    fn end_lease_of_closed_connection(&mut self) {
        let now = self.found.now;
        if let Some(grant) = self.entry.running_lease(self.found.generation, now)
            && grant.is_kept_alive
            && self.cache.groups.kept_until(grant.lease(), now).is_none()
        {
            self.change(Cause::Lapse, |entry| entry.extra.leases.run_out(now));
        }
    }

    /// For a lease that is ended or succeeded. Without a place or a keep-alive, no timer has seen it run out.
    fn count_if_expired(&mut self, lease: u64) {
        let newest = self
            .entry
            .open_lease(lease, self.found.generation)
            .filter(|_| lease == self.entry.newest_lease());
        self.cache.groups.leases_expired +=
            u64::from(newest.is_some_and(|grant| !grant.is_followed && grant.until <= self.found.now));
    }

    /// Changes the entry's state and keeps its value.
    fn change(&mut self, cause: Cause, change: impl FnOnce(&mut Entry)) {
        self.expiry = self.entry.keeping_removal(self.expiry, self.found.now, change);
        self.wrote(Changed::State, cause);
    }

    fn wrote(&mut self, changed: Changed, cause: Cause) {
        let write =
            self.outcome.write.get_or_insert(Write { changed, expiry: self.expiry, causes: SmallVec::new() });
        write.changed = write.changed.max(changed);
        write.causes.push(cause);
        self.is_unpacked = true;
    }

    /// LFU would evict a pending miss first, so it has the highest frequency until it holds something.
    fn shelter(&mut self) {
        if self.view() == View::Miss {
            self.entry.extra.popularity.get_or_insert(Popularity::new(self.found.frequency));
            self.outcome.frequency = Some(u8::MAX);
        } else {
            self.end_shelter();
        }
    }

    fn end_shelter(&mut self) {
        if let Some(popularity) = self.entry.extra.popularity.take() {
            self.outcome.frequency = Some(popularity.counter());
        }
    }
}
