//! Locks that renew themselves.

mod guard;
mod hold;
mod line;

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::guard::LockGuard;
use self::hold::{Claim, Mode};
pub use self::line::Connection;
use self::line::Line;
use crate::cache::Cache;
use crate::command::{CENTURY, owned, random_token};
use crate::error::{Result, require};

const DEFAULT_TTL: Duration = Duration::from_secs(10);

impl<C> Cache<C> {
    /// Asks for the exclusive lock `key` when awaited.
    pub fn lock(&self, key: impl AsRef<[u8]>) -> LockRequest {
        self.lock_all([key])
    }

    /// Asks for all of `keys` or none. They are taken in sorted order, so two such callers cannot deadlock.
    pub fn lock_all(&self, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> LockRequest {
        LockRequest::new(Line::Cache(self.shared.clone()), owned(keys))
    }
}

impl LockGuard {
    /// Takes an exclusive lock over a connection of the application's, without a [`Cache`].
    ///
    /// That connection is shared, so this waits by asking again. [`Cache::lock`] waits in the server's fair queue.
    pub async fn acquire(
        redis: &impl Connection,
        key: impl AsRef<[u8]>,
        ttl: Duration,
        wait: Duration,
    ) -> Result<Self> {
        LockRequest::new(Line::over(redis)?, owned([key])).ttl(ttl).wait(wait).await
    }
}

/// A lock that has not been asked for yet. Awaiting it gives a [`LockGuard`], [`LockBusy`](crate::Error::LockBusy), or
/// [`Redis`](crate::Error::Redis): there is no falling back to "no lock". Dropping the future gives up any hold or wait.
#[must_use = "a lock is taken only when this is awaited"]
pub struct LockRequest {
    line: Line,
    keys: Vec<Vec<u8>>,
    mode: Mode,
    ttl: Duration,
    wait: Option<Duration>,
}

impl LockRequest {
    fn new(line: Line, keys: Vec<Vec<u8>>) -> Self {
        Self { line, keys, mode: Mode::Exclusive, ttl: DEFAULT_TTL, wait: None }
    }

    /// How long the lock outlives a holder that has died. A living one renews it. Default: 10 s.
    pub fn ttl(self, time: Duration) -> Self {
        Self { ttl: time.min(CENTURY), ..self }
    }

    /// How long to wait for it; zero tries once. Default: 5 s more than the ttl, which outlasts a dead holder.
    pub fn wait(self, time: Duration) -> Self {
        Self { wait: Some(time.min(CENTURY)), ..self }
    }

    /// Shares the lock with other readers.
    pub fn read(self) -> Self {
        Self { mode: Mode::Read, ..self }
    }

    /// Shares the lock among up to `count` holders.
    pub fn permits(self, count: u32) -> Self {
        Self { mode: Mode::Permits(count), ..self }
    }

    async fn acquire(self) -> Result<LockGuard> {
        let Self { line, mut keys, mode, ttl, wait } = self;
        require(!keys.is_empty(), "a lock needs at least one key")?;
        require(ttl.as_millis() > 0, "a lock's ttl must be at least 1 ms")?;
        require(!matches!(mode, Mode::Permits(0)), "permits must be at least 1")?;
        keys.sort_unstable();
        keys.dedup();
        let deadline = Instant::now() + wait.unwrap_or(ttl + Duration::from_secs(5));
        let claim = Arc::new(Claim { line, token: new_token(), mode, ttl, lost: CancellationToken::new() });
        LockGuard::take(claim, keys, deadline).await
    }
}

impl IntoFuture for LockRequest {
    type Output = Result<LockGuard>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.acquire())
    }
}

/// `host:pid:random`, so that `LOCK.INFO` shows who holds a lock.
fn new_token() -> String {
    static PROCESS: LazyLock<String> = LazyLock::new(|| {
        format!("{}:{}", hostname::get().unwrap_or_default().to_string_lossy(), std::process::id())
    });
    format!("{}:{}", *PROCESS, random_token())
}

impl fmt::Debug for LockRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LockRequest")
            .field("ttl", &self.ttl)
            .field("wait", &self.wait)
            .finish_non_exhaustive()
    }
}
