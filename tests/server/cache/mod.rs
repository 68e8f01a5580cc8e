//! The cache commands. What takes a real 30 s or minute is tested in virtual time in `src/domain/cache`.

mod ages;
mod arguments;
mod failure;
mod groups;
mod hot_keys;
mod keep_alive;
mod large_tags;
mod leases;
mod memory;
mod observing;
mod pages;
mod plain;
mod policies;
mod purge;
mod recovery;
mod settle;
mod tag_index;
mod tags;
mod waiting;

use std::ops::RangeInclusive;

use crate::support::{Client, Read, Reply, Server};

/// Longer than any test runs, and than the harness waits: a reader parked for this long must be woken.
const LONG: i64 = 600_000;

/// What can be left of `ms` on a slow machine.
fn about(ms: i64) -> RangeInclusive<i64> {
    ms - 25_000..=ms
}

#[track_caller]
fn assert_about(found: i64, ms: i64) {
    assert!(about(ms).contains(&found), "{found} is not what is left of {ms}");
}

#[track_caller]
fn get(client: &mut Client, key: &str) -> Read {
    client.call(format!("CACHE.GET {key}")).read()
}

#[track_caller]
fn ttl(client: &mut Client, key: &str) -> i64 {
    client.call(format!("PTTL {key}")).int()
}

/// Takes a lease that will not run out.
#[track_caller]
fn lease(client: &mut Client, arguments: &str) -> i64 {
    client.read(&format!("{arguments} LEASE {LONG}")).lease()
}

/// Takes a lease and lets it run out.
#[track_caller]
fn lapsed_lease(client: &mut Client, arguments: &str) -> i64 {
    let lease = client.read(&format!("{arguments} LEASE 1")).lease();
    client.outlast(1);
    lease
}

#[track_caller]
fn fill(client: &mut Client, key: &str, lease: i64, value: &str) -> Reply {
    client.call(format!("CACHE.FILL {key} {lease} {value} {LONG} JITTER 0"))
}

/// Leaves the value `old` under the key, past its freshness.
fn set_stale(client: &mut Client, key: &str) {
    client.ok(format!("CACHE.SET {key} old 1 STALE {LONG}"));
    client.outlast(1);
}

#[track_caller]
fn park(server: &Server, arguments: &str) -> Client {
    server.blocked(format!("CACHE.GETOREXPIRE {arguments} MAXWAIT {LONG}"))
}

/// Sends the command on every connection before it reads any reply.
fn all_at_once(clients: &mut [Client], command: &str) -> Vec<Read> {
    clients.iter_mut().for_each(|client| client.send(command));
    clients.iter_mut().map(|client| client.receive().read()).collect()
}

fn count(reads: &[Read], shown: (&str, Option<&str>)) -> usize {
    reads.iter().filter(|read| read.shown() == shown).count()
}
