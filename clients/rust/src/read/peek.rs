//! `CACHE.MGET`, which takes no lease.

use std::collections::HashMap;

use redis::cluster_routing::Slot;
use redis::{Cmd, Value};

use super::ask::fields;
use crate::error::{Error, Result};
use crate::shared::Shared;

pub(super) enum Peek {
    Fresh(Vec<u8>),
    /// Stale, or due for an early refresh.
    Due(Vec<u8>),
    Absent,
    /// Only `CACHE.GETOREXPIRE` can say more.
    Unknown,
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

/// What each key holds, in one round trip.
pub(super) async fn peek(shared: &Shared, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Peek>> {
    let (router, layout) = (&shared.router, shared.router.layout());
    let key = |index: usize| keys[index].as_ref();
    let trusted = (0..keys.len()).filter(|&index| shared.backlog.trusted_owner(&layout, key(index)).is_ok());
    let groups: Vec<Vec<usize>> = if router.is_cluster() {
        let mut by_slot = HashMap::<_, Vec<_>>::new();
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
