//! One cache key, but for its bytes: a value, an absent mark or a pending miss, and the state of its reloading.

use super::age::{Age, Life};
use super::leases::{Grant, Leases};
use super::popularity::Popularity;
use super::settling::Cut;
use crate::domain::time::{Instant, Millis};

#[derive(Debug, Default)]
pub struct Entry {
    pub life: Life,
    pub(super) extra: Extra,
}

/// What only a sliding or reloading entry needs.
#[derive(Debug, Default)]
pub(super) struct Extra {
    pub slide: Millis,
    /// The settle time that no slide may pass.
    pub slide_cut: Option<Cut>,
    pub backoff_until: Instant,
    pub newest_lease: u64,
    pub leases: Leases,
    /// The host's generation in which `leases` were granted.
    pub generation: u64,
    pub popularity: Option<Popularity>,
}

impl Entry {
    pub fn backoff_until(&self) -> Instant {
        self.extra.backoff_until
    }

    pub fn newest_lease(&self) -> u64 {
        self.extra.newest_lease
    }

    /// Only the newest lease can be running, since it was granted after the others ran out.
    pub fn running_lease(&self, generation: u64, now: Instant) -> Option<Grant> {
        self.open_lease(self.extra.newest_lease, generation).filter(|grant| now < grant.until)
    }

    /// A lease that may still fill the key.
    pub(super) fn open_lease(&self, lease: u64, generation: u64) -> Option<Grant> {
        self.extra.leases.find(lease).filter(|_| self.extra.generation == generation)
    }

    /// Whether a hit should start the freshness again. That is a write, so it waits for a tenth to pass.
    pub(super) fn due_to_slide(&self, left: Millis) -> bool {
        let slide = self.extra.slide;
        let can_grow = self.extra.slide_cut.is_none_or(|cut| self.life.fresh_until < cut.at);
        can_grow && left < slide && left.0 <= slide.0 - slide.0 / 10
    }

    pub(super) fn slide(&mut self, now: Instant) {
        self.life.fresh_until = now + self.extra.slide;
        self.cut(self.extra.slide_cut);
    }

    /// For a value that was stored within a settle time.
    pub(super) fn cut(&mut self, cut: Option<Cut>) {
        cut.into_iter().for_each(|cut| self.life.cut(cut));
        self.extra.slide_cut = cut.filter(|_| self.extra.slide > Millis::ZERO);
    }

    pub(super) fn grant(&mut self, grant: Grant, generation: u64) {
        if grant.at >= self.life.end() {
            self.life = Life { load_time: self.life.load_time, ..Life::default() };
        }
        if self.extra.generation != generation {
            (self.extra.leases, self.extra.generation) = (Leases::default(), generation);
        }
        self.extra.newest_lease = grant.lease();
        self.extra.leases.add(grant);
    }

    /// Takes what the holder of an open lease found: a value, or that there is no such row.
    pub(super) fn fill(&mut self, lease: u64, grant: Grant, has_value: bool, age: Age, now: Instant) {
        self.extra.leases.void_through(lease);
        // No load takes no time, and one that is measured so would never be started early.
        self.life.load_time = (now - grant.at).max(Millis(1));
        self.store(has_value, age, now);
        if has_value && !age.sliding {
            self.life.allow_early_refresh(age.fresh);
        }
    }

    pub(super) fn store(&mut self, has_value: bool, age: Age, now: Instant) {
        let (fresh_until, load_time) = (now + age.fresh, self.life.load_time);
        self.life = Life { has_value, fresh_until, stale: age.stale, load_time, early: Millis::ZERO };
        if self.extra.leases.is_empty() {
            self.clear_extra();
        }
        self.extra.backoff_until = Instant::PAST;
        self.extra.slide = if age.sliding && age.fresh != Millis::FOREVER { age.fresh } else { Millis::ZERO };
    }

    /// Ends the newest lease, which stored nothing.
    pub(super) fn fail(&mut self, backoff: Millis, now: Instant) {
        self.extra.leases.end(self.extra.newest_lease);
        self.extra.backoff_until = if backoff == Millis::ZERO { Instant::PAST } else { now + backoff };
    }

    /// The stale window starts now, unless it has started. So the value's end never moves later.
    pub(super) fn mark_stale(&mut self, now: Instant) {
        self.extra.leases = Leases::default();
        self.life.fresh_until = self.life.fresh_until.min(now);
    }

    /// Leaves what a missing key has.
    pub(super) fn clear(&mut self) {
        self.life = Life::default();
        self.clear_extra();
    }

    fn clear_extra(&mut self) {
        self.extra = Extra { popularity: self.extra.popularity, ..Extra::default() };
    }

    /// Until when the key is of any use.
    pub(super) fn needed_until(&self) -> Instant {
        self.life.end().max(self.extra.backoff_until).max(self.extra.leases.needed_until())
    }

    /// Runs a change that keeps the value, and gives the key's expiry after it. `expiry` is the one before:
    /// if a user moved that with PEXPIRE or PERSIST, the value still goes when the user said.
    pub(super) fn keeping_removal(
        &mut self,
        expiry: Instant,
        now: Instant,
        change: impl FnOnce(&mut Self),
    ) -> Instant {
        let (needed, end) = (self.needed_until(), self.life.end());
        change(self);
        if expiry < end {
            self.life.end_by(expiry);
        }
        let moved_later = expiry > needed && now < self.life.end();
        if moved_later { expiry.max(self.needed_until()) } else { self.needed_until() }
    }
}
