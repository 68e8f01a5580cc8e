//! One cache key: a value, an absent mark or a pending miss, with the state of its reloading.
//!
//! What an entry answers is judged by its own deadlines. The key's TTL only cleans up, because the server
//! freezes its clock during MULTI and scripts.

use serde::{Deserialize, Serialize};

use super::age::Age;
use super::leases::{Grant, Leases};
use crate::domain::journal::{Damaged, Journaled};
use crate::domain::time::{Instant, Millis};

/// What a reader finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View<'a> {
    Fresh { value: &'a [u8], left: Millis },
    Stale { value: &'a [u8] },
    Absent { left: Millis },
    Miss,
}

impl<'a> View<'a> {
    pub fn value(self) -> Option<&'a [u8]> {
        match self {
            Self::Fresh { value, .. } | Self::Stale { value } => Some(value),
            Self::Absent { .. } | Self::Miss => None,
        }
    }
}

/// 48 bytes, and nothing more beside the value while it is at rest.
#[derive(Debug, Default)]
pub struct Entry {
    /// `None` is an absent mark until `fresh_until`, and a pending miss after it.
    value: Option<Box<[u8]>>,
    fresh_until: Instant,
    stale: Millis,
    /// The time from lease to fill of the last load.
    load_ms: u32,
    /// How long before `fresh_until` a reader may be asked to refresh.
    early_ms: u32,
    extra: Option<Box<Extra>>,
}

/// What only a sliding or reloading entry needs.
#[derive(Debug, Default)]
struct Extra {
    slide: Millis,
    backoff_until: Instant,
    newest_lease: u64,
    leases: Leases,
    /// The host's term in which `leases` were granted.
    term: u64,
}

impl Entry {
    pub fn new(value: &[u8], age: Age, now: Instant) -> Self {
        let mut entry = Self::default();
        entry.store(Some(value), age, now);
        entry
    }

    /// Takes over a plain string, which is fresh for as long as it exists.
    pub fn from_string(value: &[u8], expiry: Instant) -> Self {
        Self { value: Some(value.into()), fresh_until: expiry, ..Self::default() }
    }

    pub fn view(&self, now: Instant) -> View<'_> {
        match self.value.as_deref() {
            Some(value) if now < self.fresh_until => View::Fresh { value, left: self.fresh_until - now },
            Some(value) if now < self.end() => View::Stale { value },
            None if now < self.fresh_until => View::Absent { left: self.fresh_until - now },
            _ => View::Miss,
        }
    }

    /// When the value or mark is gone.
    pub fn end(&self) -> Instant {
        self.fresh_until + self.stale
    }

    /// What is left of the freshness, and of the stale window after it.
    pub fn time_left(&self, now: Instant) -> (Millis, Millis) {
        (self.fresh_until - now, self.stale.min(self.end() - now))
    }

    pub fn load_time(&self) -> Millis {
        Millis(self.load_ms.into())
    }

    pub fn backoff_until(&self) -> Instant {
        self.extra.as_ref().map_or(Instant::PAST, |extra| extra.backoff_until)
    }

    pub fn newest_lease(&self) -> u64 {
        self.extra.as_ref().map_or(0, |extra| extra.newest_lease)
    }

    /// Only the newest lease can be running, since it was granted after the others ran out.
    pub fn running_lease(&self, term: u64, now: Instant) -> Option<Grant> {
        self.open_lease(self.newest_lease(), term).filter(|grant| now < grant.until)
    }

    /// Whether a FAIL with this lease counts.
    pub fn is_newest(&self, lease: u64, term: u64) -> bool {
        lease == self.newest_lease() && self.open_lease(lease, term).is_some()
    }

    fn open_lease(&self, lease: u64, term: u64) -> Option<Grant> {
        self.extra.as_ref().filter(|extra| extra.term == term)?.leases.find(lease)
    }

    /// XFetch: a fresh value is due once what is left of it falls under the load time, stretched by an
    /// exponential draw. The stretch is never negative, so that even a rarely read key reloads in time.
    pub fn due_early(&self, left: Millis, draw: impl FnOnce() -> f64) -> bool {
        left.0 <= self.early_ms.into() && left.0 as f64 <= f64::from(self.load_ms) * (1.0 - draw().ln())
    }

    /// Whether a hit should start the freshness again. That is a write, so it waits for a tenth to pass.
    pub fn due_to_slide(&self, left: Millis) -> bool {
        self.extra
            .as_ref()
            .is_some_and(|extra| left < extra.slide && left.0 <= extra.slide.0 - extra.slide.0 / 10)
    }

    pub fn slide(&mut self, now: Instant) {
        if let Some(extra) = &self.extra {
            self.fresh_until = now + extra.slide;
        }
    }

    pub fn grant(&mut self, lease: u64, length: Millis, term: u64, now: Instant) {
        if now >= self.end() {
            self.value = None;
            (self.fresh_until, self.stale) = (Instant::PAST, Millis::ZERO);
        }
        let extra = self.extra.get_or_insert_default();
        if extra.term != term {
            (extra.leases, extra.term) = (Leases::default(), term);
        }
        extra.newest_lease = lease;
        extra.leases.grant(lease, now, now + length);
    }

    /// Stores what the holder of `lease` found: a value, or with `None` that there is no such row.
    /// Says whether the lease counted.
    pub fn fill(&mut self, lease: u64, term: u64, value: Option<&[u8]>, age: Age, now: Instant) -> bool {
        let (Some(grant), Some(extra)) = (self.open_lease(lease, term), &mut self.extra) else {
            return false;
        };
        extra.leases.void_through(lease);
        // No load takes no time, and one that is measured so would never be started early.
        let load_ms = (now - grant.at).0.max(1);
        self.load_ms = load_ms.try_into().unwrap_or(u32::MAX);
        self.store(value, age, now);
        if value.is_some() && !age.sliding {
            // A busy key draws so often that it would reload long before its time. Starting at most a
            // tenth of the freshness sooner than the load needs keeps that under 1.2 loads an expiry.
            let window = (load_ms + age.fresh.0 / 10).min(age.fresh.0 / 2).min(load_ms.saturating_mul(20));
            self.early_ms = window.try_into().unwrap_or(u32::MAX);
        }
        true
    }

    fn store(&mut self, value: Option<&[u8]>, age: Age, now: Instant) {
        self.value = value.map(Box::from);
        (self.fresh_until, self.stale, self.early_ms) = (now + age.fresh, age.stale, 0);
        self.extra = self.extra.take().filter(|extra| !extra.leases.is_empty());
        if let Some(extra) = &mut self.extra {
            (extra.slide, extra.backoff_until) = (Millis::ZERO, Instant::PAST);
        }
        if age.sliding && age.fresh != Millis::FOREVER {
            self.extra.get_or_insert_default().slide = age.fresh;
        }
    }

    /// Ends the newest lease, which stored nothing.
    pub fn fail(&mut self, backoff: Millis, now: Instant) {
        if let Some(extra) = &mut self.extra {
            extra.leases.end(extra.newest_lease);
            extra.backoff_until = if backoff == Millis::ZERO { Instant::PAST } else { now + backoff };
        }
    }

    /// Ends an older lease, which stored nothing and has no say in the back-off.
    pub fn end_lease(&mut self, lease: u64) {
        if let Some(extra) = &mut self.extra {
            extra.leases.end(lease);
        }
    }

    /// Whether there is a value that its writer allowed to be served stale.
    pub fn may_be_stale(&self, now: Instant) -> bool {
        self.stale > Millis::ZERO && now < self.end()
    }

    /// The stale window starts now, unless it has started. So the value's end never moves later.
    pub fn mark_stale(&mut self, now: Instant) {
        self.void_leases();
        self.fresh_until = self.fresh_until.min(now);
    }

    pub fn void_leases(&mut self) {
        if let Some(extra) = &mut self.extra {
            extra.leases = Leases::default();
        }
    }

    /// Until when the key is of any use.
    pub fn needed_until(&self) -> Instant {
        let reloading = self.extra.as_ref().map(|extra| extra.backoff_until.max(extra.leases.needed_until()));
        self.end().max(reloading.unwrap_or(Instant::PAST))
    }

    /// Runs a change that keeps the value, and gives the key's expiry after it. `expiry` is the one before:
    /// if a user moved that with PEXPIRE or PERSIST, the value still goes when the user said.
    pub fn keeping_removal(
        &mut self,
        expiry: Instant,
        now: Instant,
        change: impl FnOnce(&mut Self),
    ) -> Instant {
        let (needed, end) = (self.needed_until(), self.end());
        change(self);
        if expiry < end && expiry < self.end() {
            self.fresh_until = self.fresh_until.min(expiry);
            self.stale = expiry - self.fresh_until;
        }
        let moved_later = expiry > needed && now < self.end();
        if moved_later { expiry.max(self.needed_until()) } else { self.needed_until() }
    }

    /// The value's allocation, for the server's defragmenter to move.
    pub fn value_allocation(&mut self) -> Option<&mut Box<[u8]>> {
        self.value.as_mut()
    }

    pub fn heap_bytes(&self) -> usize {
        let extra = self.extra.as_ref().map_or(0, |extra| size_of::<Extra>() + extra.leases.heap_bytes());
        self.value.as_ref().map_or(0, |value| value.len()) + extra
    }

    /// The change that tells a replica of this entry. With `value_changed`, the value travels beside it.
    pub fn head(&self, value_changed: bool) -> Head {
        Head {
            value: match self.value {
                None => Carried::Nothing,
                Some(_) if value_changed => Carried::Beside,
                Some(_) => Carried::Unchanged,
            },
            fresh_until: self.fresh_until,
            stale: self.stale,
            load_ms: self.load_ms,
            early_ms: self.early_ms,
            slide: self.extra.as_ref().map_or(Millis::ZERO, |extra| extra.slide),
            backoff_until: self.backoff_until(),
            newest_lease: self.newest_lease(),
        }
    }
}

/// The stored form of an entry, but for the bytes of its value.
#[derive(Debug, Serialize, Deserialize)]
pub struct Head {
    value: Carried,
    fresh_until: Instant,
    stale: Millis,
    load_ms: u32,
    early_ms: u32,
    slide: Millis,
    backoff_until: Instant,
    /// Not a valid lease anywhere else: it travels so that later numbers rise past it.
    newest_lease: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Carried {
    Nothing,
    Beside,
    Unchanged,
}

impl Journaled for Entry {
    const TAG: u8 = b'e';

    const VERSION: u8 = 1;

    type Change<'a> = Head;

    fn number(head: &Head) -> u64 {
        head.newest_lease
    }

    fn apply(&mut self, head: Head, bytes: &[u8]) -> Result<(), Damaged> {
        let Head {
            mut fresh_until, mut stale, load_ms, early_ms, slide, backoff_until, newest_lease, ..
        } = head;
        if head.value != Carried::Beside && !bytes.is_empty() {
            return Err(Damaged("an entry has bytes but no value"));
        }
        if head.value == Carried::Nothing && stale > Millis::ZERO {
            return Err(Damaged("an absent mark has a stale window"));
        }
        let value = match head.value {
            Carried::Nothing => None,
            Carried::Beside => Some(bytes.into()),
            Carried::Unchanged => self.value.take(),
        };
        // An AOF replayed by a client loses keys to expiry on the way. A lost value is no absent mark.
        if head.value == Carried::Unchanged && value.is_none() {
            (fresh_until, stale) = (Instant::PAST, Millis::ZERO);
        }
        let extra = ((slide, backoff_until, newest_lease) != (Millis::ZERO, Instant::PAST, 0))
            .then(|| Box::new(Extra { slide, backoff_until, newest_lease, ..Extra::default() }));
        *self = Self { value, fresh_until, stale, load_ms, early_ms, extra };
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(Head, &[u8])) {
        emit(self.head(true), self.value.as_deref().unwrap_or_default());
    }
}
