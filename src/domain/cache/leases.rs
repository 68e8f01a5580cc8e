//! The leases of one key that may still fill it.

use smallvec::SmallVec;

use super::settling::Cut;
use crate::domain::time::{Instant, Millis};

/// How long a key is kept after a lease ran out, so that a slow query can still fill it.
pub const GRACE: Millis = Millis(30_000);

/// Beyond this many open leases the oldest are remembered as one range, which bounds a key's memory
/// without turning away a very slow loader.
const MOST_KEPT_APART: usize = 16;

/// One lease, or a range of old ones.
#[derive(Clone, Copy, Debug)]
pub struct Grant {
    pub(super) first: u64,
    pub(super) last: u64,
    pub at: Instant,
    pub until: Instant,
    /// It runs out before `until` if its connection closes.
    pub is_kept_alive: bool,
    /// The groups will notice if it runs out.
    pub is_followed: bool,
    /// The end of the key's settle time in which it was granted.
    pub cut: Option<Cut>,
}

impl Grant {
    pub fn new(lease: u64, at: Instant, until: Instant, is_kept_alive: bool, cut: Option<Cut>) -> Self {
        Self { first: lease, last: lease, at, until, is_kept_alive, is_followed: false, cut }
    }

    pub fn lease(&self) -> u64 {
        self.last
    }
}

#[derive(Debug, Default)]
pub struct Leases {
    /// Oldest first.
    pub(super) open: SmallVec<Grant, 1>,
}

impl Leases {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn add(&mut self, grant: Grant) {
        if self.open.len() == MOST_KEPT_APART {
            let second = self.open.remove(1);
            let oldest = &mut self.open[0];
            let cut = Cut::harshest(oldest.cut.into_iter().chain(second.cut));
            *oldest = Grant { last: second.last, until: oldest.until.max(second.until), cut, ..*oldest };
        }
        self.open.push(grant);
    }

    pub fn find(&self, lease: u64) -> Option<Grant> {
        self.open.iter().find(|grant| (grant.first..=grant.last).contains(&lease)).copied()
    }

    /// For the newest lease, whose connection is gone.
    pub fn run_out(&mut self, now: Instant) {
        if let Some(newest) = self.open.last_mut() {
            (newest.until, newest.is_kept_alive) = (now, false);
        }
    }

    /// Ends one lease and leaves the others open.
    pub fn end(&mut self, lease: u64) {
        self.open.retain(|grant| (grant.first, grant.last) != (lease, lease));
    }

    /// Voids a lease and all older ones: what they read may be older than what it stored.
    pub fn void_through(&mut self, lease: u64) {
        self.open.retain(|grant| grant.last > lease);
        if let Some(oldest) = self.open.first_mut() {
            oldest.first = oldest.first.max(lease + 1);
        }
    }

    /// Until when the key must exist for the sake of its leases.
    pub fn needed_until(&self) -> Instant {
        self.open.iter().map(|grant| grant.until + GRACE).max().unwrap_or(Instant::PAST)
    }
}
