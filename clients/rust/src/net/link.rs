//! One connection.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, ConnectionInfo, Value};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::request::Request;
use crate::error::{Error, Result};
use crate::tasks::rescued;

/// How long an abandoned request keeps its connection open for the reply.
const DRAIN_TIME: Duration = Duration::from_secs(30);

/// The socket closes with the last `Arc<Link>`, and so do the leases that came over it.
pub(crate) struct Link {
    connection: MultiplexedConnection,
    replies: AtomicU64,
    runtime: Handle,
}

impl Link {
    pub async fn open(node: &ConnectionInfo) -> Result<Arc<Self>> {
        // redis-rs would give up after 500 ms, also on a command that is meant to block.
        let config = AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
        let client = Client::open(node.clone())?;
        let connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(Arc::new(Self { connection, replies: AtomicU64::new(0), runtime: Handle::current() }))
    }

    /// Whether the server is known to have closed it. redis-rs tells only by failing a command at once; on an
    /// open connection it discards the abandoned command, or sends it to no effect.
    pub fn is_closed(&self) -> bool {
        let (mut connection, ping) = (self.connection.clone(), redis::cmd("PING"));
        matches!(connection.send_packed_command(&ping).now_or_never(), Some(Err(_)))
    }

    /// Gives up once the connection has been silent for `patience`. The server's refusals are values.
    ///
    /// If nobody is left to take the reply, a task takes it, and gives back any lease or hold in it. `guard` lives
    /// until the reply is in.
    pub async fn exchange(
        &self,
        request: Arc<Request>,
        patience: Duration,
        guard: impl Send + 'static,
    ) -> Result<Value> {
        let mut connection = self.connection.clone();
        let sending = async move {
            let reply = request.send(&mut connection).await;
            drop(guard);
            (reply, request, connection)
        };
        let mut replying = pin!(rescued(sending, |rest| {
            self.runtime.spawn(async move {
                if let Ok((Ok(reply), request, mut connection)) = timeout(DRAIN_TIME, rest).await {
                    // An empty pipeline fails without being sent.
                    let _ = timeout(DRAIN_TIME, request.undo(&reply).exec_async(&mut connection)).await;
                }
            });
        }));
        loop {
            // Replies come in order, so while others arrive the server is only busy.
            let replies = self.replies.load(Relaxed);
            match timeout(patience, &mut replying).await {
                Ok((reply, ..)) => {
                    self.replies.fetch_add(1, Relaxed);
                    return Ok(reply?);
                }
                Err(_) if self.replies.load(Relaxed) == replies => return Err(Error::timed_out(patience)),
                Err(_) => {}
            }
        }
    }

    /// Sends a command whose outcome changes nothing for the sender.
    pub async fn post(&self, command: Cmd, patience: Duration) {
        let _ = self.exchange(Arc::new(Request::One(command)), patience, ()).await;
    }
}
