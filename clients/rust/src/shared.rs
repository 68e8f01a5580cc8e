//! What the clones of a cache share: connections, limits, queues and background work.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::builder::Settings;
use crate::error::{Error, Result};
use crate::keeper;
use crate::net::{Router, Server};
use crate::per_key::PerKey;
use crate::read::Rounds;
use crate::tasks::Tasks;
use crate::write::Backlog;

pub(crate) struct Shared {
    pub settings: Settings,
    pub router: Arc<Router>,
    pub backlog: Arc<Backlog>,
    pub tasks: Tasks,
    /// The callers that wait for a key.
    pub waiting: PerKey<Rounds>,
    /// Those inside loaders. The others may be waiting for the very places that these loaders hold.
    pub waiting_nested: PerKey<Rounds>,
    /// The callers that wait for a key's query while Redis is down.
    pub bypassing: PerKey<Rounds>,
    pub lock_queues: PerKey<Mutex<()>>,
    pub closed: CancellationToken,
    outage_loads: Semaphore,
    refreshes: Arc<Semaphore>,
    _keeper: AbortOnDropHandle<()>,
}

impl Shared {
    pub async fn start(server: Server, settings: Settings) -> Result<Self> {
        let tasks = Tasks::on_this_runtime()?;
        let router = Arc::new(Router::connect(server, settings.timeout).await?);
        let backlog = Arc::new(Backlog::new(router.clone(), &settings));
        let places = |count: u32| Semaphore::new((count as usize).min(Semaphore::MAX_PERMITS));
        Ok(Self {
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
        })
    }

    pub async fn close(&self) {
        self.closed.cancel();
        self.refreshes.close();
        let patience = self.settings.wait().max(self.settings.max_load_time);
        if timeout(patience, self.tasks.wait()).await.is_err() {
            log::warn!("closed with background refreshes still running");
        }
        if !self.backlog.is_empty() {
            keeper::repair(&self.router, &self.backlog).await;
            self.backlog.report_undelivered();
        }
    }

    pub fn place_for_refresh(&self) -> Option<OwnedSemaphorePermit> {
        self.refreshes.clone().try_acquire_owned().ok()
    }

    pub async fn place_for_outage_load(&self, deadline: Instant) -> Result<SemaphorePermit<'_>> {
        match timeout_at(deadline, self.outage_loads.acquire()).await {
            Ok(Ok(place)) => Ok(place),
            _ => Err(Error::Unavailable),
        }
    }
}
