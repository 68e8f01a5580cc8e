//! `CACHE.GETOREXPIRE` and `CACHE.MGET`, and what their replies mean.

use std::sync::Arc;
use std::time::Duration;

use redis::cluster_routing::Slot;
use redis::{Cmd, Value};
use tokio::time::{Instant, sleep_until};

use super::lease::Lease;
use crate::cache::Shared;
use crate::error::{Error, Result};
use crate::net::{Answer, Delivery};
use crate::support::{command, millis};

/// How long a killed process delays a key.
const LEASE_MS: &str = "1000";
const LONGEST_BLOCK: Duration = Duration::from_secs(1);
/// How long a read from inside a loader waits. The loader that it waits for may be waiting for its own.
const NESTED_WAIT: Duration = Duration::from_secs(1);
/// After this many stored values that it could not decode, a read stops purging them.
pub(super) const MAX_UNDECODABLE: u8 = 3;

pub(super) enum Reply {
    /// Fresh or stale. With a lease, it is this caller's to reload.
    Value(Vec<u8>, Option<Lease>),
    Absent,
    Load(Lease),
    /// Another caller is loading the key, or it lacks a place. Ask again after the pause.
    Wait(Duration),
    /// The batch lacks a place.
    Queued(Duration),
    Failed,
    /// The cache cannot be used for this key now.
    Bypass(Error),
}

/// An element of `CACHE.MGET`'s reply.
pub(super) enum Peek {
    Fresh(Vec<u8>),
    /// Stale, or due for an early refresh.
    Due(Vec<u8>),
    Absent,
    /// Only `CACHE.GETOREXPIRE` can say more.
    Unknown,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Ask<'a> {
    /// A read from inside a loader takes no place in the group, since that loader has one.
    pub is_nested: bool,
    pub refresh: bool,
    pub filter: Option<(&'a [u8], &'a [u8])>,
    pub batch: Option<&'a str>,
}

impl Ask<'_> {
    /// When a wait that begins now ends.
    pub fn deadline(&self, shared: &Shared) -> Instant {
        let wait = shared.settings.wait();
        Instant::now() + if self.is_nested { wait.min(NESTED_WAIT) } else { wait }
    }

    fn command(&self, shared: &Shared, key: &[u8], max_loads: u32) -> Cmd {
        let settings = &shared.settings;
        let lease = ("LEASE", LEASE_MS, "KEEPALIVE", millis(settings.max_load_time));
        let mut command = command("CACHE.GETOREXPIRE", key, lease);
        if !self.is_nested {
            let (failures, pause) = settings.breaker;
            command.arg(("GROUP", &settings.group, max_loads, "BREAKER", failures, millis(pause)));
            command.arg(self.batch.map(|token| ("BATCH", token)));
        }
        command.arg(self.refresh.then_some("REFRESH"));
        command.arg(self.filter.map(|(filter, item)| ("FILTER", filter, item)));
        command
    }

    pub async fn send(&self, shared: &Arc<Shared>, key: &[u8]) -> Result<Reply> {
        self.deliver(shared, key, &Delivery::Read).await
    }

    /// Prepares to ask again for a key that must be waited for: blocking if a connection is free for that, and
    /// otherwise after the pause.
    pub async fn wait(shared: &Shared, key: &[u8], pause: Duration, deadline: Instant) -> Delivery {
        let now = Instant::now();
        match shared.router.owner(key).ok().and_then(|node| node.waiting_place()) {
            Some(place) => {
                Delivery::Blocking { time: (deadline - now).min(LONGEST_BLOCK), place: Some(place) }
            }
            None => {
                sleep_until(deadline.min(now + pause)).await;
                Delivery::Read
            }
        }
    }

    pub async fn deliver(&self, shared: &Arc<Shared>, key: &[u8], delivery: &Delivery) -> Result<Reply> {
        let layout = shared.router.layout();
        let node = match shared.backlog.trusted_owner(&layout, key) {
            Ok(node) => node,
            Err(error) => return Ok(Reply::Bypass(error)),
        };
        let mut command = self.command(shared, key, layout.share_of(shared.settings.max_loads));
        if let Delivery::Blocking { time, .. } = delivery {
            command.arg(("MAXWAIT", millis(*time) + 1));
        }
        let answer = shared.router.send_via(node, key, command, delivery).await;
        or_bypass(answer.and_then(|answer| Reply::parse(shared, key, answer)))
    }

    /// A reply for each key, in one round trip.
    pub async fn send_all(&self, shared: &Arc<Shared>, keys: &[&[u8]]) -> Result<Vec<Reply>> {
        let layout = shared.router.layout();
        let max_loads = layout.share_of(shared.settings.max_loads);
        let distrust: Vec<_> =
            keys.iter().map(|key| shared.backlog.trusted_owner(&layout, key).err()).collect();
        let trusted = keys.iter().zip(&distrust).filter(|(_, distrust)| distrust.is_none());
        let commands = trusted.map(|(&key, _)| (key, self.command(shared, key, max_loads))).collect();
        let replies = shared.router.send_all(commands, |key, answer| Reply::parse(shared, key, answer)).await;
        let mut replies = replies.into_iter();
        let merge = |distrust: Option<Error>| distrust.map(Err).or_else(|| replies.next());
        distrust.into_iter().filter_map(merge).map(or_bypass).collect()
    }
}

fn or_bypass(reply: Result<Reply>) -> Result<Reply> {
    match reply {
        Err(error) if error.is_outage() || error.has_code("OOM") => Ok(Reply::Bypass(error)),
        reply => reply,
    }
}

/// The four fields of a read's reply.
fn fields(reply: Value) -> Option<(String, Value, Value, i64)> {
    match <[Value; 4]>::try_from(reply.into_sequence().ok()?).ok()? {
        [Value::SimpleString(status), value, lease, Value::Int(ms)] => Some((status, value, lease, ms)),
        _ => None,
    }
}

impl Reply {
    fn parse(shared: &Arc<Shared>, key: &[u8], answer: Answer) -> Result<Self> {
        let unexpected = || Error::unexpected_reply("CACHE.GETOREXPIRE");
        let (status, value, lease, ms) = fields(answer.value).ok_or_else(unexpected)?;
        let lease =
            if let Value::Int(id) = lease { Some(Lease::new(shared, key, id, answer.link)) } else { None };
        let pause = || Duration::from_millis(ms.clamp(1, 100).unsigned_abs());
        Ok(match (status.as_str(), value, lease) {
            ("hit" | "stale" | "refresh", Value::BulkString(bytes), lease) => Self::Value(bytes, lease),
            ("absent", ..) => Self::Absent,
            ("load", _, Some(lease)) => Self::Load(lease),
            ("wait", ..) => Self::Wait(pause()),
            ("queued", ..) => Self::Queued(pause()),
            ("failed", ..) => Self::Failed,
            _ => return Err(unexpected()),
        })
    }
}

impl From<Value> for Peek {
    fn from(element: Value) -> Self {
        match element {
            Value::BulkString(bytes) => Self::Fresh(bytes),
            element => match fields(element) {
                Some((_, Value::BulkString(bytes), ..)) => Self::Due(bytes),
                Some((status, ..)) if status == "absent" => Self::Absent,
                _ => Self::Unknown,
            },
        }
    }
}

/// What each key holds, in one round trip and without taking a lease.
pub(super) async fn peek(shared: &Shared, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Peek>> {
    let (router, layout) = (&shared.router, shared.router.layout());
    let key = |index: usize| keys[index].as_ref();
    let trusted = (0..keys.len()).filter(|&index| shared.backlog.trusted_owner(&layout, key(index)).is_ok());
    let groups: Vec<Vec<usize>> = if router.is_cluster() {
        let mut by_slot = std::collections::HashMap::<_, Vec<_>>::new();
        trusted.for_each(|index| by_slot.entry(Slot::for_key(key(index))).or_default().push(index));
        by_slot.into_values().collect()
    } else {
        std::iter::once(trusted.collect()).filter(|all: &Vec<_>| !all.is_empty()).collect()
    };
    let commands = groups.iter().map(|group| {
        let size = group.iter().map(|&index| key(index).len()).sum::<usize>();
        let mut command = Cmd::with_capacity(group.len() + 1, size + 10);
        command.arg("CACHE.MGET");
        for &index in group {
            command.arg(key(index));
        }
        (key(group[0]), command)
    });
    let replies = router.send_all(commands.collect(), |_, answer| Ok(answer.value)).await;
    let mut peeks: Vec<_> = keys.iter().map(|_| Peek::Unknown).collect();
    for (group, reply) in groups.iter().zip(replies) {
        match reply {
            Ok(Value::Array(elements)) if elements.len() == group.len() => {
                group.iter().zip(elements).for_each(|(&index, element)| peeks[index] = element.into());
            }
            Ok(_) => return Err(Error::unexpected_reply("CACHE.MGET")),
            Err(error) if error.is_outage() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(peeks)
}

/// Purges a value that cannot be decoded, unless it has been replaced. So many readers cause one load.
pub(super) async fn discard(shared: &Shared, key: &[u8], bytes: &[u8], why: &crate::LoadError) -> Result<()> {
    log::warn!("purging {}, which cannot be decoded: {why}", key.escape_ascii());
    match shared.router.call(key, command("CACHE.PURGE", key, ("IFEQ", bytes))).await {
        Err(error) if !error.is_outage() => Err(error),
        _ => Ok(()),
    }
}
