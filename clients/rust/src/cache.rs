//! The cache object. Its reads, writes, locks and limits are in their own modules.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::age::Age;
use crate::builder::Builder;
use crate::codec::Json;
use crate::error::Result;
use crate::net::Server;
use crate::shared::Shared;

/// A read-through cache in front of one database, with locks and rate limits.
///
/// Make one for each process. Clones are cheap, and share its connections and limits.
#[derive(Clone)]
pub struct Cache<C = Json> {
    pub(crate) shared: Arc<Shared>,
    pub(crate) age: Age,
    pub(crate) codec: C,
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
        self.shared.close().await;
    }
}

impl<C> fmt::Debug for Cache<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = &self.shared.settings.group;
        f.debug_struct("Cache").field("group", group).field("age", &self.age).finish_non_exhaustive()
    }
}
