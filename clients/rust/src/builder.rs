//! The settings, their defaults and their ranges.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::age::Age;
use crate::cache::Cache;
use crate::codec::Json;
use crate::command::CENTURY;
use crate::error::{Result, require};
use crate::net::Server;
use crate::outage::OutageTest;
use crate::shared::Shared;

pub(crate) struct Settings {
    pub group: String,
    pub max_loads: u32,
    pub breaker: (u32, Duration),
    pub max_load_time: Duration,
    pub wait: Option<Duration>,
    pub settle: Duration,
    pub timeout: Duration,
    pub outage_loads: Option<u32>,
    pub max_refreshes: u32,
    pub max_kept_purges: usize,
    pub outage_tests: Vec<OutageTest>,
}

impl Settings {
    pub fn wait(&self) -> Duration {
        self.wait.unwrap_or(self.max_load_time + Duration::from_secs(5))
    }

    pub fn outage_loads(&self) -> u32 {
        self.outage_loads.unwrap_or((self.max_loads / 5).max(1))
    }

    fn check(&self) -> Result<()> {
        let is_set = |duration: Duration| duration.as_millis() > 0;
        require(self.max_loads > 0, "max_loads must be at least 1")?;
        require(self.outage_loads() > 0, "outage_loads must be at least 1")?;
        require(self.breaker.0 > 0, "the breaker's failures must be at least 1")?;
        require(is_set(self.breaker.1), "the breaker's pause must be at least 1 ms")?;
        require(self.max_load_time.as_secs() > 0, "max_load_time must be at least 1 s")?;
        require(is_set(self.timeout), "timeout must be at least 1 ms")?;
        require(self.settle <= Duration::from_secs(60), "settle must be at most 60 s")
    }
}

/// The settings of a [`Cache`], from [`Cache::builder`]. Each has a safe default.
#[must_use]
pub struct Builder {
    server: Server,
    settings: Settings,
    age: Age,
}

impl Builder {
    pub(crate) fn new(server: Server) -> Self {
        let second = Duration::from_secs(1);
        let settings = Settings {
            group: "default".to_owned(),
            max_loads: 20,
            breaker: (5, second),
            max_load_time: 30 * second,
            wait: None,
            settle: second,
            timeout: second,
            outage_loads: None,
            max_refreshes: 16,
            max_kept_purges: 10_000,
            outage_tests: Vec::new(),
        };
        Self { server, settings, age: Age { fresh: 60 * second, stale: Duration::ZERO } }
    }

    /// Names the database. All processes that give the same name share its cap and breaker. Default: `default`.
    pub fn group(mut self, name: impl Into<String>) -> Self {
        self.settings.group = name.into();
        self
    }

    /// The most loads at once in the whole fleet. Default: 20.
    pub fn max_loads(mut self, count: u32) -> Self {
        self.settings.max_loads = count;
        self
    }

    /// How long a value is fresh, less the server's jitter. `Duration::MAX` is for ever. Default: 60 s.
    pub fn fresh(mut self, time: Duration) -> Self {
        self.age.fresh = time;
        self
    }

    /// How long a value is still served after that, while it is reloaded. Default: not at all.
    pub fn stale(mut self, time: Duration) -> Self {
        self.age.stale = time;
        self
    }

    /// After outages on `failures` keys, only one load per `pause` is tried. Default: 5 keys, 1 s.
    pub fn breaker(mut self, failures: u32, pause: Duration) -> Self {
        self.settings.breaker = (failures, pause);
        self
    }

    /// Makes more of the loaders' errors count for the breaker. `test` sees the error and each of its sources.
    pub fn outage_if(
        mut self,
        test: impl Fn(&(dyn std::error::Error + 'static)) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.settings.outage_tests.push(Box::new(test));
        self
    }

    /// How long a slow loader stays the only one of its key. Default: 30 s.
    pub fn max_load_time(mut self, time: Duration) -> Self {
        self.settings.max_load_time = time.min(CENTURY);
        self
    }

    /// How long a reader waits for another's load or for its turn. Default: 5 s more than `max_load_time`.
    pub fn wait(mut self, time: Duration) -> Self {
        self.settings.wait = Some(time.min(CENTURY));
        self
    }

    /// How long an old row can still be read after a commit, as from a lagging replica. Default: 1 s.
    pub fn settle(mut self, time: Duration) -> Self {
        self.settings.settle = time;
        self
    }

    /// A node that is silent for this long counts as down. Default: 1 s.
    pub fn timeout(mut self, time: Duration) -> Self {
        self.settings.timeout = time.min(CENTURY);
        self
    }

    /// The most loads at once in this process while Redis is down. Default: a fifth of `max_loads`, at least 1.
    pub fn outage_loads(mut self, count: u32) -> Self {
        self.settings.outage_loads = Some(count);
        self
    }

    /// The most background refreshes at once in this process. Default: 16.
    pub fn max_refreshes(mut self, count: u32) -> Self {
        self.settings.max_refreshes = count;
        self
    }

    /// The most purges that are kept for a Redis that does not answer. Default: 10,000.
    pub fn max_kept_purges(mut self, count: usize) -> Self {
        self.settings.max_kept_purges = count;
        self
    }

    /// Fails on a bad setting, a wrong password or a server without the module. A server that is down is no
    /// error: reads go to the database until it is back.
    pub async fn connect(self) -> Result<Cache<Json>> {
        self.settings.check()?;
        self.age.check()?;
        let shared = Arc::new(Shared::start(self.server, self.settings).await?);
        Ok(Cache { shared, age: self.age, codec: Json })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("group", &self.settings.group).finish_non_exhaustive()
    }
}
