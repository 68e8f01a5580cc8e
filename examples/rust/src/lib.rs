//! A read-through cache and a lock guard for cachewall, on redis-rs and tokio. Copy this file.
//!
//! It takes a `MultiplexedConnection`, a `ConnectionManager` or an async `ClusterConnection`. Those share
//! one socket among all their callers, so nothing here sends MAXWAIT, which would block them all.

use std::time::Duration;

use redis::{Cmd, RedisError, RedisResult, aio::ConnectionLike};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

pub trait Connection: ConnectionLike + Clone + Send + Sync + 'static {}
impl<C: ConnectionLike + Clone + Send + Sync + 'static> Connection for C {}

/// A row, or `None` if the database has no such row.
pub type Row = Option<Vec<u8>>;
pub type LoadError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no value, and the database is failing or busy")]
    Unavailable,
    #[error("the load failed")]
    Load(#[source] LoadError),
    #[error("another caller holds the lock")]
    LockBusy,
    #[error("the lock was lost, so another caller may have held it")]
    LockLost,
    #[error(transparent)]
    Redis(#[from] RedisError),
}

fn command(name: &str, key: &str, args: impl redis::ToRedisArgs) -> Cmd {
    let mut command = redis::cmd(name);
    command.arg(key).arg(args);
    command
}

/// The rows of one database. All callers that name the same `group` share its `max_loads`.
#[derive(Clone)]
pub struct Cache<C> {
    pub redis: C,
    pub group: String,
    pub max_loads: u32,
    pub fresh_ms: u64,
    pub stale_ms: u64,
    /// How long a reader waits for another's load.
    pub wait: Duration,
}

impl<C: Connection> Cache<C> {
    /// Dropping the future hands its lease to the next reader.
    pub async fn get_or_load<F>(&self, key: &str, load: impl FnOnce() -> F) -> Result<Row, Error>
    where
        F: Future<Output = Result<Row, LoadError>> + Send + 'static,
    {
        let deadline = Instant::now() + self.wait;
        loop {
            // In a task, so that a lease which arrives after the caller has gone is still handed back.
            let reading = tokio::spawn(self.clone().read(key.to_owned()));
            let (status, value, lease, ms) = reading.await.expect("a read does not panic")?;
            match (status.as_str(), lease) {
                ("hit" | "stale" | "absent", _) => return Ok(value),
                ("load", Some(lease)) => return lease.end_with(load()).await.map_err(Error::Load),
                ("refresh", Some(lease)) => {
                    tokio::spawn(lease.end_with(load()));
                    return Ok(value);
                }
                ("wait", _) if Instant::now() < deadline => sleep(Duration::from_millis(ms as u64)).await,
                // `failed`, or the wait is over.
                _ => return Err(Error::Unavailable),
            }
        }
    }

    async fn read(mut self, key: String) -> RedisResult<(String, Row, Option<Lease<C>>, i64)> {
        let options = (("GROUP", &self.group, self.max_loads), ("BREAKER", 5, 1000));
        let read = command("CACHE.GETOREXPIRE", &key, options);
        let (status, value, lease, ms): (_, _, Option<u64>, _) = read.query_async(&mut self.redis).await?;
        Ok((status, value, lease.map(|id| Lease { cache: self, key, id, is_ended: false }), ms))
    }
}

struct Lease<C: Connection> {
    cache: Cache<C>,
    key: String,
    id: u64,
    is_ended: bool,
}

impl<C: Connection> Lease<C> {
    async fn end_with(
        mut self,
        load: impl Future<Output = Result<Row, LoadError>>,
    ) -> Result<Row, LoadError> {
        let row = load.await;
        let age = (self.cache.fresh_ms, "STALE", self.cache.stale_ms);
        let ending = match &row {
            Ok(Some(value)) => command("CACHE.FILL", &self.key, (self.id, value, age)),
            Ok(None) => command("CACHE.ABSENT", &self.key, self.id),
            Err(error) => {
                log::warn!("could not load {}: {error}", self.key);
                command("CACHE.FAIL", &self.key, self.id)
            }
        };
        // An answer of 0 is normal: the row changed meanwhile, and the next reader loads it again.
        try_to_send(ending, self.cache.redis.clone()).await;
        self.is_ended = true;
        row
    }
}

impl<C: Connection> Drop for Lease<C> {
    fn drop(&mut self) {
        if !self.is_ended {
            send_later(command("CACHE.FAIL", &self.key, (self.id, "BACKOFF", 0)), &self.cache.redis);
        }
    }
}

/// An exclusive lock that is renewed until it is released or dropped.
pub struct LockGuard<C: Connection> {
    /// Rises with every grant. Have the database refuse writes with an older one.
    pub fence: u64,
    redis: C,
    /// `None` once it has been sent.
    release: Option<Cmd>,
    /// The renewing task holds the other end for as long as it holds the lock.
    held: watch::Sender<()>,
}

impl<C: Connection> LockGuard<C> {
    pub async fn acquire(redis: &C, key: &str, ttl: Duration, wait: Duration) -> Result<Self, Error> {
        let token = format!("{:032x}", rand::random::<u128>());
        let hold = (&token, ttl.as_millis() as u64);
        let (held, holding) = watch::channel(());
        // Made before asking, so that a grant which arrives after the caller has gone is released.
        let release = Some(command("LOCK.RELEASE", key, &token));
        let mut guard = Self { fence: 0, redis: redis.clone(), release, held };
        let deadline = Instant::now() + wait;
        loop {
            let asked = Instant::now();
            if let Some(fence) = command("LOCK.ACQUIRE", key, hold).query_async(&mut guard.redis).await? {
                guard.fence = fence;
                tokio::spawn(keep(command("LOCK.RENEW", key, hold), redis.clone(), asked, ttl, holding));
                return Ok(guard);
            }
            if Instant::now() >= deadline {
                return Err(Error::LockBusy);
            }
            sleep(Duration::from_millis(rand::random_range(10..50))).await;
        }
    }

    /// Completes once the lock is lost, or may be. Race the work against it in `tokio::select!`.
    pub async fn lost(&self) {
        self.held.closed().await;
    }

    /// Fails with `LockLost` unless the lock was held all along.
    pub async fn release(mut self) -> Result<(), Error> {
        let release = self.release.as_ref().expect("only this method takes the command");
        let was_held: bool = release.query_async(&mut self.redis).await?;
        self.release = None;
        if was_held { Ok(()) } else { Err(Error::LockLost) }
    }
}

impl<C: Connection> Drop for LockGuard<C> {
    fn drop(&mut self) {
        if let Some(release) = self.release.take() {
            send_later(release, &self.redis);
        }
    }
}

/// Renews until the guard is gone or the lock is. A hold is counted from when it was asked for.
async fn keep(
    renew: Cmd,
    mut redis: impl Connection,
    mut renewed: Instant,
    ttl: Duration,
    mut holding: watch::Receiver<()>,
) {
    loop {
        let attempt = timeout_at(renewed + ttl, async {
            sleep(ttl / 4).await;
            (Instant::now(), renew.query_async(&mut redis).await)
        });
        tokio::select! {
            _ = holding.changed() => return,
            answer = attempt => match answer {
                Ok((asked, Ok(true))) => renewed = asked,
                Ok((_, Err(error))) => log::warn!("could not renew a lock: {error}"),
                Ok((_, Ok(false))) | Err(_) => return,
            },
        }
    }
}

/// For the end of a lease or a hold, which runs out by itself if this fails.
async fn try_to_send(command: Cmd, mut redis: impl Connection) {
    if let Err(error) = command.exec_async(&mut redis).await {
        log::warn!("could not end a lease or a hold: {error}");
    }
}

fn send_later(command: Cmd, redis: &impl Connection) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(try_to_send(command, redis.clone()));
    }
}
