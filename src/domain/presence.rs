//! Whether a client's connection is still open, as the host last heard.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::time::{Instant, Millis};

/// Asks that a hold or a lease last while its connection is open, and for `max` at most.
#[derive(Clone, Debug)]
pub struct KeepAlive {
    pub max: Millis,
    pub connection: Presence,
}

/// Shared between the host, which ends it, and the holds or leases that last as long as the connection.
/// It is atomic because the server may free a value on another thread.
#[derive(Clone, Debug)]
pub struct Presence(Arc<AtomicU64>);

impl Presence {
    pub fn open() -> Self {
        Self(Arc::new(AtomicU64::new(Instant::NEVER.0)))
    }

    pub fn close(&self, now: Instant) {
        self.0.store(now.0, Relaxed);
    }

    /// For a change of primary, after which nothing more is heard of the connection.
    pub fn disown(&self) {
        self.close(Instant::PAST);
    }

    pub fn is_open(&self) -> bool {
        self.0.load(Relaxed) == Instant::NEVER.0
    }

    /// Whether anybody but the host has a share in it.
    pub fn is_relied_on(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// The latest moment at which the connection may have been open.
    pub fn last_seen(&self, now: Instant) -> Instant {
        match Instant(self.0.load(Relaxed)) {
            Instant::PAST => now,
            closed_at => closed_at.min(now),
        }
    }
}
