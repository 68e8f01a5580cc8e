//! The filter commands. Rates and sizes are tested without a server, beside the filters' own code.

mod catching_up;
mod dumps;
mod durability;
mod limits;
mod marks;
mod names;
mod replies;
mod trust;

use std::ops::Range;

use crate::support::{Client, Reply};

/// A kind of filter, by the prefix of its commands.
#[derive(Clone, Copy, Debug, PartialEq)]
struct FilterKind(&'static str);

const BLOOM: FilterKind = FilterKind("BF");
const CUCKOO: FilterKind = FilterKind("CF");
const COUNTING: FilterKind = FilterKind("CBF");
const KINDS: [FilterKind; 3] = [BLOOM, CUCKOO, COUNTING];

impl std::fmt::Display for FilterKind {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.0)
    }
}

impl FilterKind {
    fn reserve(self, key: &str, capacity: u64) -> String {
        format!("CW.{self}.RESERVE {key} {} {capacity}", if self == CUCKOO { "" } else { "0.01" })
    }

    /// One reply for each id, unless the filter filled up.
    fn try_add(self, client: &mut Client, key: &str, ids: Range<u64>) -> Vec<Reply> {
        let command = if self == CUCKOO { format!("INSERT {key} ITEMS") } else { format!("MADD {key}") };
        in_batches(client, &format!("CW.{self}.{command}"), ids)
    }

    #[track_caller]
    fn add(self, client: &mut Client, key: &str, ids: Range<u64>) {
        assert!(self.try_add(client, key, ids).iter().all(|reply| *reply == 0 || *reply == 1));
    }

    /// Reserves a filter and adds the ids below `count`.
    #[track_caller]
    fn fill(self, client: &mut Client, key: &str, capacity: u64, count: u64) {
        client.ok(self.reserve(key, capacity));
        self.add(client, key, 0..count);
    }

    #[track_caller]
    fn has_all(self, client: &mut Client, key: &str, ids: Range<u64>) -> bool {
        in_batches(client, &format!("CW.{self}.MEXISTS {key}"), ids).iter().all(|reply| *reply == 1)
    }

    /// Each iterator with its chunk.
    fn dump(self, client: &mut Client, key: &str) -> Vec<(i64, Vec<u8>)> {
        let mut iterator = 0;
        let next = || {
            let reply = client.ok(format!("CW.{self}.SCANDUMP {key} {iterator}"));
            iterator = reply.items()[0].int();
            (iterator != 0).then(|| (iterator, reply.items()[1].bytes().to_vec()))
        };
        std::iter::from_fn(next).collect()
    }

    fn load(self, client: &mut Client, key: &str, (iterator, chunk): &(i64, Vec<u8>)) -> Reply {
        let (command, iterator) = (format!("CW.{self}.LOADCHUNK"), iterator.to_string());
        client.call([command.as_bytes(), key.as_bytes(), iterator.as_bytes(), chunk])
    }
}

#[track_caller]
fn in_batches(client: &mut Client, command: &str, ids: Range<u64>) -> Vec<Reply> {
    let ids: Vec<_> = ids.map(|id| id.to_string()).collect();
    let replies = client.pipeline(ids.chunks(500).map(|batch| format!("{command} {}", batch.join(" "))));
    replies.iter().flat_map(Reply::items).cloned().collect()
}

fn digest(client: &mut Client, key: &str) -> Reply {
    client.ok(format!("DEBUG DIGEST-VALUE {key}"))
}

/// A trusted Bloom filter of the ids below 100, with the mark `99`. Its tables take several chunks.
fn marked(client: &mut Client, key: &str) {
    BLOOM.fill(client, key, 1_000_000, 100);
    client.ok(format!("CACHE.TRUST {key} MARK 99"));
}

fn info(client: &mut Client, key: &str, field: &str) -> Reply {
    client.ok(["CACHE.INFO", key]).field(field).clone()
}

fn restore(client: &mut Client, key: &str, payload: &[u8]) -> Reply {
    client.call([b"RESTORE", key.as_bytes(), b"0", payload, b"REPLACE"])
}
