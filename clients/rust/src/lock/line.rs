//! The way from a lock to the server.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use redis::aio::ConnectionLike;
use redis::{Cmd, RedisResult, Value};

use crate::cache::Shared;
use crate::error::Result;
use crate::net::Delivery;
use crate::support::Tasks;

/// A `MultiplexedConnection`, a `ConnectionManager` or an async `ClusterConnection` of redis-rs.
pub trait Connection: ConnectionLike + Clone + Send + Sync + 'static {}

impl<C: ConnectionLike + Clone + Send + Sync + 'static> Connection for C {}

pub(super) enum Line {
    Cache(Arc<Shared>),
    /// A connection of the application's.
    Borrowed(Box<dyn Fn(Cmd) -> BoxFuture<'static, RedisResult<Value>> + Send + Sync>, Tasks),
}

impl Line {
    pub fn over(redis: &impl Connection) -> Result<Self> {
        let redis = redis.clone();
        let send = move |command: Cmd| -> BoxFuture<'static, _> {
            let mut redis = redis.clone();
            Box::pin(async move { command.query_async(&mut redis).await })
        };
        Ok(Self::Borrowed(Box::new(send), Tasks::on_this_runtime()?))
    }

    pub fn cache(&self) -> Option<&Shared> {
        match self {
            Self::Cache(shared) => Some(shared),
            Self::Borrowed(..) => None,
        }
    }

    pub fn tasks(&self) -> &Tasks {
        match self {
            Self::Cache(shared) => &shared.tasks,
            Self::Borrowed(_, tasks) => tasks,
        }
    }

    /// The reply, and whether the server may have run the command twice.
    pub async fn send(&self, key: &[u8], command: Cmd, delivery: &Delivery) -> Result<(Value, bool)> {
        match self {
            Self::Cache(shared) => shared
                .router
                .send(key, command, delivery)
                .await
                .map(|answer| (answer.value, answer.was_resent)),
            Self::Borrowed(send, _) => Ok((send(command).await?, false)),
        }
    }
}
