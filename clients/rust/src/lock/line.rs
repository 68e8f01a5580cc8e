//! The way from a lock to the server.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use redis::aio::ConnectionLike;
use redis::{Cmd, RedisResult, Value};
use tokio::time::{Instant, sleep_until};

use crate::command::{command, millis};
use crate::error::Result;
use crate::net::Delivery;
use crate::shared::Shared;
use crate::tasks::Tasks;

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
        let send = move |command: Cmd| {
            let mut redis = redis.clone();
            async move { command.query_async(&mut redis).await }.boxed()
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

    /// How to ask again: in the server's queue if a connection is free for that, and otherwise after a pause.
    pub async fn wait(&self, key: &[u8], deadline: Instant) -> Delivery {
        let pause = Duration::from_millis(rand::random_range(10..50));
        match self {
            Self::Cache(shared) => shared.router.wait(key, pause, deadline).await,
            Self::Borrowed(..) => {
                sleep_until(deadline.min(Instant::now() + pause)).await;
                Delivery::Repeatable
            }
        }
    }

    pub async fn send(&self, key: &[u8], command: Cmd, delivery: &Delivery) -> Result<Value> {
        match self {
            Self::Cache(shared) => Ok(shared.router.send(key, command, delivery).await?.value),
            Self::Borrowed(send, _) => Ok(send(command).await?),
        }
    }

    /// Whether the token holds the lock.
    pub async fn renew(&self, key: &[u8], token: &str, ttl: Duration) -> Result<bool> {
        let renew = command("LOCK.RENEW", key, (token, millis(ttl)));
        Ok(self.send(key, renew, &Delivery::Repeatable).await? == Value::Int(1))
    }

    /// Whether the token held the lock. The 0 of a release that was sent twice does not say that it did not.
    pub async fn release(&self, key: &[u8], token: &str, ttl: Duration) -> Result<bool> {
        let release = command("LOCK.RELEASE", key, token);
        match self {
            Self::Cache(shared) => {
                let answer = shared.router.send(key, release, &Delivery::Careful).await?;
                Ok(answer.value == Value::Int(1) || answer.was_resent)
            }
            // It may resend without telling, so ask first with a command that can be repeated.
            Self::Borrowed(send, _) => {
                let was_held = self.renew(key, token, ttl).await?;
                send(release).await?;
                Ok(was_held)
            }
        }
    }
}
