//! `CACHE.GETOREXPIRE`, and what its replies mean.

use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, Value};
use tokio::time::Instant;

use super::lease::Lease;
use super::nesting::is_nested;
use super::peek::{Peek, peek};
use crate::command::{command, millis};
use crate::error::{Error, LoadError, Result};
use crate::filter::IdFilter;
use crate::net::{Answer, Delivery, Layout};
use crate::shared::Shared;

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

/// The options of one read.
#[derive(Clone, Copy)]
pub(super) struct Ask<'a> {
    pub shared: &'a Arc<Shared>,
    /// A read from inside a loader takes no place in the group, since that loader has one.
    pub is_nested: bool,
    pub refresh: bool,
    /// The filter's name, and the id.
    pub filter: Option<(&'a [u8], &'a [u8])>,
    pub batch: Option<&'a str>,
}

impl<'a> Ask<'a> {
    pub fn new(shared: &'a Arc<Shared>, is_nested: bool) -> Self {
        Self { shared, is_nested, refresh: false, filter: None, batch: None }
    }

    /// Fails inside the loader of one of `keys`.
    pub fn for_keys(shared: &'a Arc<Shared>, keys: &[impl AsRef<[u8]>]) -> Result<Self> {
        Ok(Self::new(shared, is_nested(shared, keys)?))
    }

    /// When a wait that begins now ends.
    pub fn deadline(&self) -> Instant {
        let wait = self.shared.settings.wait();
        Instant::now() + if self.is_nested { wait.min(NESTED_WAIT) } else { wait }
    }

    fn command(&self, key: &[u8], layout: &Layout) -> Cmd {
        let settings = &self.shared.settings;
        let lease = ("LEASE", LEASE_MS, "KEEPALIVE", millis(settings.max_load_time));
        let mut command = command("CACHE.GETOREXPIRE", key, lease);
        if !self.is_nested {
            let (max_loads, (failures, pause)) = (layout.share_of(settings.max_loads), settings.breaker);
            command.arg(("GROUP", &settings.group, max_loads, "BREAKER", failures, millis(pause)));
            command.arg(self.batch.map(|token| ("BATCH", token)));
        }
        command.arg(self.refresh.then_some("REFRESH"));
        command.arg(self.filter.map(|(filter, id)| ("FILTER", filter, id)));
        command
    }

    pub async fn send(&self, key: &[u8]) -> Result<Reply> {
        self.deliver(key, &Delivery::Repeatable).await
    }

    pub async fn deliver(&self, key: &[u8], delivery: &Delivery) -> Result<Reply> {
        let (shared, layout) = (self.shared, self.shared.router.layout());
        let node = match shared.backlog.trusted_owner(&layout, key) {
            Ok(node) => node,
            Err(error) => return Ok(Reply::Bypass(error)),
        };
        let mut command = self.command(key, &layout);
        command.arg(delivery.max_wait());
        let answer = shared.router.send_via(node, key, command, delivery).await;
        or_bypass(answer.and_then(|answer| Reply::parse(shared, key, answer)))
    }

    /// A miss is `Absent` if `filter` lacks `id`.
    pub async fn send_filtered(&self, key: &[u8], filter: &IdFilter, id: &[u8]) -> Result<Reply> {
        if !self.shared.router.is_cluster() {
            return Ask { filter: Some((filter.name(), id)), ..*self }.send(key).await;
        }
        // The filter is in another slot, so the key's node cannot ask it.
        match peek(self.shared, &[key]).await?.pop() {
            Some(Peek::Fresh(bytes)) => Ok(Reply::Value(bytes, None)),
            Some(Peek::Absent) => Ok(Reply::Absent),
            Some(Peek::Unknown) if filter.rules_out(id).await? => Ok(Reply::Absent),
            _ => self.send(key).await,
        }
    }

    /// A reply for each key, in one round trip.
    pub async fn send_all(&self, keys: &[&[u8]]) -> Result<Vec<Reply>> {
        let (shared, layout) = (self.shared, self.shared.router.layout());
        let distrust: Vec<_> =
            keys.iter().map(|key| shared.backlog.trusted_owner(&layout, key).err()).collect();
        let trusted = keys.iter().zip(&distrust).filter(|(_, distrust)| distrust.is_none());
        let commands = trusted.map(|(&key, _)| (key, self.command(key, &layout))).collect();
        let replies = shared.router.send_all(commands, |key, answer| Reply::parse(shared, key, answer)).await;
        let mut replies = replies.into_iter();
        let merge = |distrust: Option<Error>| distrust.map(Err).or_else(|| replies.next());
        distrust.into_iter().filter_map(merge).map(or_bypass).collect()
    }

    /// How to ask again after `Wait`.
    pub async fn wait(&self, key: &[u8], pause: Duration, deadline: Instant) -> Delivery {
        self.shared.router.wait(key, pause, deadline.min(Instant::now() + LONGEST_BLOCK)).await
    }

    /// Purges a value that cannot be decoded, unless it has been replaced. So many readers cause one load.
    pub async fn discard(&self, key: &[u8], bytes: &[u8], why: LoadError) -> Result<()> {
        log::warn!("purging {}, which cannot be decoded: {:?}", key.escape_ascii(), why.to_string());
        match self.shared.router.call(key, command("CACHE.PURGE", key, ("IFEQ", bytes))).await {
            Err(error) if !error.is_outage() => Err(error),
            _ => Ok(()),
        }
    }
}

fn or_bypass(reply: Result<Reply>) -> Result<Reply> {
    match reply {
        Err(error) if error.is_outage() || error.has_code("OOM") => Ok(Reply::Bypass(error)),
        reply => reply,
    }
}

/// The four fields of a read's reply.
pub(super) fn fields(reply: Value) -> Option<(String, Value, Value, i64)> {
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
