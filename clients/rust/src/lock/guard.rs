//! A lock that is held.

use std::fmt;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::hold::{Claim, Hold};
use crate::error::{Error, Result};

/// A lock that is renewed until it is released or dropped.
#[must_use = "the lock is released when its guard is dropped"]
pub struct LockGuard {
    /// Rises with every grant. Have the database refuse writes with an older one. With several keys it is that of
    /// the first in sorted order; see [`fence_of`](Self::fence_of).
    pub fence: u64,
    claim: Arc<Claim>,
    holds: Vec<Hold>,
}

impl LockGuard {
    /// Takes all of `keys`, in their order, or none.
    pub(super) async fn take(claim: Arc<Claim>, keys: Vec<Vec<u8>>, deadline: Instant) -> Result<Self> {
        let mut guard = Self { fence: 0, claim, holds: Vec::with_capacity(keys.len()) };
        for key in keys {
            match Hold::acquire(&guard.claim, key, deadline).await {
                Ok(hold) => guard.holds.push(hold),
                Err(error) => return guard.abandon(error).await,
            }
        }
        if guard.is_lost() {
            return guard.abandon(Error::LockLost).await;
        }
        guard.fence = guard.holds.first().map_or(0, Hold::fence);
        Ok(guard)
    }

    /// The fence of one of the keys.
    pub fn fence_of(&self, key: impl AsRef<[u8]>) -> Option<u64> {
        self.holds.iter().find(|hold| hold.key() == key.as_ref()).map(Hold::fence)
    }

    /// The holder's name in `LOCK.INFO`.
    pub fn token(&self) -> &str {
        &self.claim.token
    }

    /// Whether a renewal was refused, or none was confirmed within the ttl.
    pub fn is_lost(&self) -> bool {
        self.claim.lost.is_cancelled() || self.holds.iter().any(Hold::has_run_out)
    }

    /// Completes once the lock is lost, or may be. Race the work against it in `tokio::select!`.
    pub async fn lost(&self) {
        self.claim.lost.cancelled().await;
    }

    /// Fails with [`Error::LockLost`] unless the lock was held all along. Dropping the guard also releases it, but
    /// in the background and without telling.
    pub async fn release(self) -> Result<()> {
        let was_lost = self.is_lost();
        let released = join_all(self.holds.into_iter().map(Hold::release)).await;
        if was_lost || released.iter().any(|outcome| matches!(outcome, Err(Error::LockLost))) {
            return Err(Error::LockLost);
        }
        released.into_iter().collect()
    }

    /// Frees the keys that were granted before the caller hears that the rest were not.
    async fn abandon(self, error: Error) -> Result<Self> {
        let _ = self.release().await;
        Err(error)
    }
}

impl fmt::Debug for LockGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LockGuard")
            .field("fence", &self.fence)
            .field("token", &self.token())
            .finish_non_exhaustive()
    }
}
