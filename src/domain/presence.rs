//! Whether a client's connection is still open, as the host last heard.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::time::Instant;

/// Shared between the host, which ends it, and the holds that last as long as the connection.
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

    /// Ends the renewing for good, as a change of primary does.
    pub fn disown(&self) {
        self.close(Instant::PAST);
    }

    pub fn is_disowned(&self) -> bool {
        self.0.load(Relaxed) == Instant::PAST.0
    }

    /// The latest moment at which the connection is known to have been open.
    pub fn last_seen(&self, now: Instant) -> Instant {
        now.min(Instant(self.0.load(Relaxed)))
    }
}
