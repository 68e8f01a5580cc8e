//! Locks over a connection of the application's.

use std::assert_matches;
use std::time::Duration;

use cachewall_client::{Error, LockGuard};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{AsyncConnectionConfig, Cmd, Pipeline, RedisFuture, Value};
use tokio::time::timeout;

use crate::server::{PATIENCE, Server, until};
use crate::{Outcome, builder};

const MINUTE: Duration = Duration::from_mins(1);
const NO_WAIT: Duration = Duration::ZERO;

async fn connect(server: &Server) -> MultiplexedConnection {
    let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    server.client().get_multiplexed_async_connection_with_config(&config).await.unwrap()
}

#[tokio::test]
async fn it_excludes_and_is_excluded_by_the_locks_of_a_cache() -> Outcome {
    let server = Server::start(&[]);
    let (redis, cache) = (connect(&server).await, builder(&server).connect().await?);
    let first = cache.lock("key").ttl(MINUTE).await?;
    assert_matches!(LockGuard::acquire(&redis, "key", MINUTE, NO_WAIT).await, Err(Error::LockBusy));

    let fence = first.fence;
    let (second, released) =
        tokio::join!(LockGuard::acquire(&redis, "key", MINUTE, PATIENCE), first.release());
    released?;
    let second = second?;
    assert!(second.fence > fence);
    assert_matches!(cache.lock("key").wait(NO_WAIT).await, Err(Error::LockBusy));

    drop(second);
    until("the lock is free", async || !server.call::<bool>(("EXISTS", "key"))).await;
    Ok(())
}

#[tokio::test]
async fn a_deleted_lock_is_reported() -> Outcome {
    let server = Server::start(&[]);
    let redis = connect(&server).await;
    let watched = LockGuard::acquire(&redis, "watched", Duration::from_secs(4), NO_WAIT).await?;
    let unwatched = LockGuard::acquire(&redis, "unwatched", MINUTE, NO_WAIT).await?;
    server.call::<()>("FLUSHALL");
    assert_matches!(unwatched.release().await, Err(Error::LockLost));
    timeout(PATIENCE, watched.lost()).await?;
    assert_matches!(watched.release().await, Err(Error::LockLost));
    Ok(())
}

#[tokio::test]
async fn a_connection_that_resends_causes_no_false_loss() -> Outcome {
    let server = Server::start(&[]);
    let guard = LockGuard::acquire(&Resending(connect(&server).await), "key", MINUTE, NO_WAIT).await?;
    guard.release().await?;
    assert!(!server.call::<bool>(("EXISTS", "key")));
    Ok(())
}

/// Sends each command twice, as redis-rs's cluster connection does when a reply is lost.
#[derive(Clone)]
struct Resending(MultiplexedConnection);

impl ConnectionLike for Resending {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async {
            self.0.req_packed_command(command).await?;
            self.0.req_packed_command(command).await
        })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        _: &'a Pipeline,
        _: usize,
        _: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        unreachable!("a lock sends no pipeline")
    }

    fn get_db(&self) -> i64 {
        self.0.get_db()
    }
}
