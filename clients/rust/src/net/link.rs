//! One connection.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{Arg, AsyncConnectionConfig, Client, Cmd, ConnectionInfo, Pipeline, RedisResult, Value};
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::error::{Error, Result};
use crate::support::{command, rescued};

/// How long an abandoned request keeps its connection open for the reply.
const DRAIN_TIME: Duration = Duration::from_secs(30);

/// What is sent in one go. The reply to a pipeline is an array.
pub(crate) enum Request {
    One(Cmd),
    Pipeline(Pipeline),
}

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
                Err(_) if self.replies.load(Relaxed) == replies => return Err(timed_out(patience)),
                Err(_) => {}
            }
        }
    }

    /// Sends a command whose outcome changes nothing for the sender.
    pub async fn post(&self, command: Cmd, patience: Duration) {
        let _ = self.exchange(Arc::new(Request::One(command)), patience, ()).await;
    }
}

pub(super) fn timed_out(patience: Duration) -> Error {
    Error::io(io::ErrorKind::TimedOut, format!("Redis gave no answer in {patience:?}"))
}

impl Request {
    async fn send(&self, connection: &mut MultiplexedConnection) -> RedisResult<Value> {
        match self {
            Self::One(command) => connection.send_packed_command(command).await,
            Self::Pipeline(all) => connection.req_packed_commands(all, 0, all.len()).await.map(Value::Array),
        }
    }

    pub fn commands(&self) -> impl Iterator<Item = &Cmd> {
        let (one, many) = match self {
            Self::One(command) => (Some(command), None),
            Self::Pipeline(all) => (None, Some(all.cmd_iter())),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    /// The commands that give back what `reply` granted.
    fn undo(&self, reply: &Value) -> Pipeline {
        let replies = match (self, reply) {
            (Self::Pipeline(_), Value::Array(replies)) => replies.as_slice(),
            _ => std::slice::from_ref(reply),
        };
        let mut undo = Pipeline::new();
        let mut asking = None;
        for (sent, reply) in self.commands().zip(replies) {
            let mut args = sent.args_iter().map(|arg| if let Arg::Simple(bytes) = arg { bytes } else { &[] });
            let ending = match (args.next(), args.next(), args.next(), reply) {
                (Some(b"ASKING"), ..) => {
                    asking = Some(sent);
                    continue;
                }
                (Some(b"LOCK.ACQUIRE"), Some(key), Some(token), Value::Int(_)) => {
                    command("LOCK.RELEASE", key, token)
                }
                (Some(b"CACHE.GETOREXPIRE"), Some(key), _, Value::Array(fields)) => match fields.get(2) {
                    Some(Value::Int(lease)) => command("CACHE.FAIL", key, (lease, "BACKOFF", 0)),
                    _ => continue,
                },
                _ => continue,
            };
            for command in asking.cloned().into_iter().chain([ending]) {
                undo.add_command(command);
            }
        }
        undo
    }
}
