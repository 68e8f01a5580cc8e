//! The hold on one key: getting it, keeping it and giving it up.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use redis::Value;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::line::Line;
use crate::error::{Error, Result, parse};
use crate::net::Delivery;
use crate::support::{command, locked, millis};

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
        let (_turn, mut is_contended) = match queue.as_ref().map(|queue| (queue, queue.try_lock())) {
            Some((queue, Err(_))) => (timeout_at(deadline, queue.lock()).await.ok(), true),
            free => (free.and_then(|(_, turn)| turn.ok()), false),
        };
        loop {
            let delivery = if is_contended { key.wait(deadline).await } else { Delivery::Repeatable };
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
        let (reply, was_resent) = self.key.release().await?;
        self.must_release = false;
        // After a lost reply, a 0 is what the first release left behind.
        if reply == Value::Int(1) || was_resent { Ok(()) } else { Err(Error::LockLost) }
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
        *locked(&self.since)
    }

    fn end(&self) -> Instant {
        self.since() + self.claim.ttl
    }

    /// Prepares to ask again: in the server's queue if a connection is free for that, and otherwise after a pause.
    async fn wait(&self, deadline: Instant) -> Delivery {
        let now = Instant::now();
        let node = self.claim.line.cache().and_then(|shared| shared.router.owner(&self.name).ok());
        match node.and_then(|node| node.waiting_place()) {
            Some(place) if now < deadline => Delivery::Blocking { time: deadline - now, place: Some(place) },
            _ => {
                sleep_until(deadline.min(now + Duration::from_millis(rand::random_range(10..50)))).await;
                Delivery::Repeatable
            }
        }
    }

    /// Safe to repeat: the same token gets the same fence, and still has one hold.
    async fn ask(&self, delivery: &Delivery) -> Result<Option<u64>> {
        let Claim { line, token, mode, ttl, .. } = &*self.claim;
        let mut acquire = command("LOCK.ACQUIRE", &self.name, (token, millis(*ttl)));
        match mode {
            Mode::Exclusive => &mut acquire,
            Mode::Read => acquire.arg("READ"),
            Mode::Permits(count) => acquire.arg(("PERMITS", count)),
        };
        if let Delivery::Blocking { time, .. } = delivery {
            acquire.arg(("MAXWAIT", millis(*time + Duration::from_millis(1))));
        }
        *locked(&self.since) = Instant::now();
        parse(line.send(&self.name, acquire, delivery).await?.0)
    }

    /// Renews the hold until it is lost.
    async fn keep(self: Arc<Self>) {
        let Claim { line, token, ttl, lost, .. } = &*self.claim;
        let mut next = self.since() + *ttl / 4;
        loop {
            let renewal = async {
                sleep_until(next).await;
                let renew = command("LOCK.RENEW", &self.name, (token, millis(*ttl)));
                (Instant::now(), line.send(&self.name, renew, &Delivery::Repeatable).await)
            };
            match timeout_at(self.end(), renewal).await {
                Ok((asked, Ok((Value::Int(1), _)))) => {
                    *locked(&self.since) = asked;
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

    async fn release(&self) -> Result<(Value, bool)> {
        let release = command("LOCK.RELEASE", &self.name, &self.claim.token);
        self.claim.line.send(&self.name, release, &Delivery::Repeatable).await
    }

    async fn release_when_back(self: Arc<Self>) {
        while self.release().await.is_err_and(|error| error.is_outage()) {
            sleep(RETRY_PAUSE).await;
        }
    }
}
