//! The hold on one key: getting it, keeping it and giving it up.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::line::Line;
use crate::command::{command, millis};
use crate::error::{Error, Result, parse};
use crate::net::Delivery;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) enum Mode {
    Exclusive,
    Read,
    Permits(u32),
}

/// What the holds of one guard share.
pub(super) struct Claim {
    pub line: Line,
    pub token: String,
    pub mode: Mode,
    pub ttl: Duration,
    pub lost: CancellationToken,
}

/// It exists before the lock is asked for, so that dropping it also ends a wait or a grant that is on its way.
pub(super) struct Hold {
    key: Arc<Key>,
    fence: u64,
    renewer: Option<AbortOnDropHandle<()>>,
    /// Whether the server may know the token.
    must_release: bool,
}

struct Key {
    claim: Arc<Claim>,
    name: Vec<u8>,
    /// When the last confirmed grant or renewal was asked for. The server's ttl began no earlier.
    since: Mutex<Instant>,
}

impl Hold {
    pub async fn acquire(claim: &Arc<Claim>, name: Vec<u8>, deadline: Instant) -> Result<Self> {
        let key = Arc::new(Key { claim: claim.clone(), name, since: Mutex::new(Instant::now()) });
        let mut hold = Self { key: key.clone(), fence: 0, renewer: None, must_release: false };
        // The callers of this process queue here, so that a key blocks one connection and not one for each.
        let queue = claim.line.cache().map(|shared| shared.lock_queues.get(&key.name));
        let (_turn, mut is_contended) = match &queue {
            Some(queue) if let Ok(turn) = queue.try_lock() => (Some(turn), false),
            // A caller whose time runs out here still asks once.
            Some(queue) => (timeout_at(deadline, queue.lock()).await.ok(), true),
            None => (None, false),
        };
        loop {
            let delivery =
                if is_contended { claim.line.wait(&key.name, deadline).await } else { Delivery::Repeatable };
            hold.must_release = true;
            match key.ask(&delivery).await? {
                // After a long wait, little of the ttl is certain until it has been started again.
                Some(_) if key.since().elapsed() > claim.ttl / 4 && is_contended => is_contended = false,
                Some(fence) => {
                    hold.fence = fence;
                    let renewer = claim.line.tasks().runtime.spawn(key.clone().keep());
                    hold.renewer = Some(AbortOnDropHandle::new(renewer));
                    return Ok(hold);
                }
                None => {
                    hold.must_release = false;
                    if Instant::now() >= deadline {
                        return Err(Error::LockBusy);
                    }
                    is_contended = true;
                }
            }
        }
    }

    pub fn key(&self) -> &[u8] {
        &self.key.name
    }

    pub fn fence(&self) -> u64 {
        self.fence
    }

    pub fn has_run_out(&self) -> bool {
        Instant::now() >= self.key.end()
    }

    pub async fn release(mut self) -> Result<()> {
        self.renewer = None;
        let was_held = self.key.release().await?;
        self.must_release = false;
        was_held.ok_or(Error::LockLost)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if !self.must_release {
            return;
        }
        let (key, was_granted) = (self.key.clone(), self.fence != 0);
        let tasks = self.key.claim.line.tasks();
        tasks.spawn(async move {
            if key.release().await.is_err_and(|error| error.is_outage()) && was_granted {
                // Shutdown does not wait for this, as the ttl ends the hold anyway.
                tokio::spawn(timeout_at(key.end(), key.release_when_back()));
            }
        });
    }
}

impl Key {
    fn since(&self) -> Instant {
        *self.since.lock()
    }

    fn end(&self) -> Instant {
        self.since() + self.claim.ttl
    }

    /// Safe to repeat: the same token gets the same fence, and still has one hold.
    async fn ask(&self, delivery: &Delivery) -> Result<Option<u64>> {
        let Claim { line, token, mode, ttl, .. } = &*self.claim;
        let mut acquire = command("LOCK.ACQUIRE", &self.name, (token, millis(*ttl), delivery.max_wait()));
        match mode {
            Mode::Exclusive => &mut acquire,
            Mode::Read => acquire.arg("READ"),
            Mode::Permits(count) => acquire.arg(("PERMITS", count)),
        };
        *self.since.lock() = Instant::now();
        parse(line.send(&self.name, acquire, delivery).await?)
    }

    /// Renews the hold until it is lost.
    async fn keep(self: Arc<Self>) {
        let Claim { line, token, ttl, lost, .. } = &*self.claim;
        let mut next = self.since() + *ttl / 4;
        loop {
            let renewal = async {
                sleep_until(next).await;
                (Instant::now(), line.renew(&self.name, token, *ttl).await)
            };
            match timeout_at(self.end(), renewal).await {
                Ok((asked, Ok(true))) => {
                    *self.since.lock() = asked;
                    next = asked + *ttl / 4;
                }
                Ok((_, Err(error))) if Instant::now() < self.end() => {
                    log::debug!("could not renew the lock {}: {error}", self.name.escape_ascii());
                    next = Instant::now() + RETRY_PAUSE.min(*ttl / 4);
                }
                _ => break,
            }
        }
        log::warn!("lost the lock {}", self.name.escape_ascii());
        lost.cancel();
    }

    async fn release(&self) -> Result<bool> {
        self.claim.line.release(&self.name, &self.claim.token, self.claim.ttl).await
    }

    async fn release_when_back(self: Arc<Self>) {
        while self.release().await.is_err_and(|error| error.is_outage()) {
            sleep(RETRY_PAUSE).await;
        }
    }
}
