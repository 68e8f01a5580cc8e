//! What is sent to a node, how, and what comes back.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{Arg, Cmd, Pipeline, RedisResult, ToRedisArgs, Value};
use tokio::sync::OwnedSemaphorePermit;

use super::Link;
use crate::command::{command, millis};

pub(crate) enum Delivery {
    /// Sent again after a broken connection.
    Repeatable,
    /// The same, but avoids a connection that is known to be closed, so that `was_resent` means a real doubt.
    Careful,
    /// Careful, and never sent again.
    Once,
    /// Repeatable, by a waiter that has one of the few turns for asking again.
    Polling { _turn: OwnedSemaphorePermit },
    /// Repeatable, on a connection that nothing else uses for up to `time`.
    Blocking { time: Duration, place: Option<Arc<OwnedSemaphorePermit>> },
}

impl Delivery {
    /// `MAXWAIT ms`, rounded up, if the command may block.
    pub fn max_wait(&self) -> impl ToRedisArgs {
        match self {
            Self::Blocking { time, .. } => Some(("MAXWAIT", millis(*time + Duration::from_micros(999)))),
            _ => None,
        }
    }
}

pub(crate) struct Answer {
    pub value: Value,
    pub link: Arc<Link>,
    /// The server may have run the command twice.
    pub was_resent: bool,
}

/// What is sent in one go. The reply to a pipeline is an array.
pub(crate) enum Request {
    One(Cmd),
    Pipeline(Pipeline),
}

impl Request {
    pub(super) async fn send(&self, connection: &mut MultiplexedConnection) -> RedisResult<Value> {
        match self {
            Self::One(command) => connection.send_packed_command(command).await,
            Self::Pipeline(all) => connection.req_packed_commands(all, 0, all.len()).await.map(Value::Array),
        }
    }

    pub(super) fn commands(&self) -> impl Iterator<Item = &Cmd> {
        let (one, many) = match self {
            Self::One(command) => (Some(command), None),
            Self::Pipeline(all) => (None, Some(all.cmd_iter())),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    /// The part of `reply` for each command.
    pub(super) fn replies<'a>(&self, reply: &'a Value) -> &'a [Value] {
        match (self, reply) {
            (Self::Pipeline(_), Value::Array(replies)) => replies,
            _ => std::slice::from_ref(reply),
        }
    }

    /// The commands that give back the leases and holds in `reply`.
    pub(super) fn undo(&self, reply: &Value) -> Pipeline {
        let (mut undo, mut asking) = (Pipeline::new(), None);
        for (sent, reply) in self.commands().zip(self.replies(reply)) {
            let mut args = sent.args_iter().map(|arg| if let Arg::Simple(bytes) = arg { bytes } else { &[] });
            let ending = match (args.next(), args.next(), args.next(), reply) {
                (Some(b"LOCK.ACQUIRE"), Some(key), Some(token), Value::Int(_)) => {
                    command("LOCK.RELEASE", key, token)
                }
                (Some(b"CACHE.GETOREXPIRE"), Some(key), _, Value::Array(fields))
                    if let [_, _, Value::Int(lease), _] = fields[..] =>
                {
                    command("CACHE.FAIL", key, (lease, "BACKOFF", 0))
                }
                (Some(b"ASKING"), ..) => {
                    asking = Some(sent);
                    continue;
                }
                _ => continue,
            };
            if let Some(asking) = asking {
                undo.add_command(asking.clone());
            }
            undo.add_command(ending);
        }
        undo
    }
}
