//! The cache object. Its reads, writes, locks and limits are in their own modules.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::{RedisWrite, ToRedisArgs};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::builder::{Builder, Settings};
use crate::codec::Json;
use crate::error::{Error, Result};
use crate::keeper;
use crate::net::{Router, Server};
use crate::read::Rounds;
use crate::support::{CENTURY, PerKey, Tasks, millis, require};
use crate::write::Backlog;

/// A read-through cache in front of one database, with locks and rate limits.
///
/// Make one for each process. Clones are cheap, and share its connections and limits.
#[derive(Clone)]
pub struct Cache<C = Json> {
    pub(crate) shared: Arc<Shared>,
    pub(crate) age: Age,
    pub(crate) codec: C,
}

pub(crate) struct Shared {
    pub settings: Settings,
    pub router: Arc<Router>,
    pub backlog: Arc<Backlog>,
    pub tasks: Tasks,
    /// The callers that wait for a key, or for its query while Redis is down. Reads from inside loaders are
    /// kept apart, since the others may be waiting for the very place that those loaders hold.
    pub waiting: PerKey<Rounds>,
    pub waiting_nested: PerKey<Rounds>,
    pub bypassing: PerKey<Rounds>,
    pub lock_queues: PerKey<Mutex<()>>,
    pub closed: CancellationToken,
    outage_loads: Semaphore,
    refreshes: Arc<Semaphore>,
    _keeper: AbortOnDropHandle<()>,
}

impl Shared {
    pub fn place_for_refresh(&self) -> Option<OwnedSemaphorePermit> {
        self.refreshes.clone().try_acquire_owned().ok()
    }

    pub async fn place_for_outage_load(&self, deadline: Instant) -> Result<SemaphorePermit<'_>> {
        timeout_at(deadline, self.outage_loads.acquire())
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or(Error::Unavailable)
    }
}

impl Cache<Json> {
    /// A cache with the default settings. See [`Builder::connect`].
    pub async fn connect(server: impl Into<Server>) -> Result<Self> {
        Self::builder(server).connect().await
    }

    /// Takes a [`redis::Client`], a [`SentinelClient`](redis::sentinel::SentinelClient) or a [`Server::cluster`].
    pub fn builder(server: impl Into<Server>) -> Builder {
        Builder::new(server.into())
    }

    pub(crate) async fn start(server: Server, settings: Settings, age: Age) -> Result<Self> {
        let tasks = Tasks::on_this_runtime()?;
        let router = Arc::new(Router::connect(server, settings.timeout).await?);
        let backlog = Arc::new(Backlog::new(router.clone(), &settings));
        let places = |count: u32| Semaphore::new((count as usize).min(Semaphore::MAX_PERMITS));
        let shared = Shared {
            _keeper: AbortOnDropHandle::new(tokio::spawn(keeper::run(router.clone(), backlog.clone()))),
            outage_loads: places(settings.outage_loads()),
            refreshes: Arc::new(places(settings.max_refreshes)),
            waiting: PerKey::default(),
            waiting_nested: PerKey::default(),
            bypassing: PerKey::default(),
            lock_queues: PerKey::default(),
            closed: CancellationToken::new(),
            settings,
            router,
            backlog,
            tasks,
        };
        Ok(Self { shared: Arc::new(shared), age, codec: Json })
    }
}

impl<C> Cache<C> {
    /// The same cache with another [`Codec`](crate::Codec).
    #[must_use]
    pub fn with_codec<D>(&self, codec: D) -> Cache<D> {
        Cache { shared: self.shared.clone(), age: self.age, codec }
    }

    /// The same cache, storing values with another [`fresh`](Builder::fresh) and [`stale`](Builder::stale) time.
    pub fn with_age(&self, fresh: Duration, stale: Duration) -> Result<Self>
    where
        C: Clone,
    {
        let age = Age { fresh, stale };
        age.check().map(|()| Self { age, ..self.clone() })
    }

    /// Call this before the process exits. It stops keeping filters, waits for background refreshes for as long as
    /// a reader would, and tries once more to deliver the purges that are kept.
    pub async fn close(&self) {
        let shared = &self.shared;
        shared.closed.cancel();
        shared.refreshes.close();
        let patience = shared.settings.wait().max(shared.settings.max_load_time);
        if timeout(patience, shared.tasks.wait()).await.is_err() {
            log::warn!("closed with background refreshes still running");
        }
        if !shared.backlog.is_empty() {
            keeper::repair(&shared.router, &shared.backlog).await;
            shared.backlog.report_undelivered();
        }
    }
}

impl<C> fmt::Debug for Cache<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = &self.shared.settings.group;
        f.debug_struct("Cache").field("group", group).field("age", &self.age).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Age {
    pub fresh: Duration,
    pub stale: Duration,
}

impl Age {
    pub fn check(self) -> Result<()> {
        require(self.fresh.as_millis() > 0, "fresh must be at least 1 ms")
    }
}

impl ToRedisArgs for Age {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        let write = |time: Duration, out: &mut W| match time {
            time if time < CENTURY => millis(time).write_redis_args(out),
            _ => out.write_arg(b"FOREVER"),
        };
        write(self.fresh, out);
        if self.fresh < CENTURY && !self.stale.is_zero() {
            out.write_arg(b"STALE");
            write(self.stale, out);
        }
    }
}
