//! The module's commands and types with the rest of the server.

mod acl;
mod clients;
mod keyspace;
mod memory;
mod scripting;
mod transactions;

use crate::support::{Client, Reply, Server};

/// A call of each family that has to wait after `occupy`, for longer than any test takes.
const WAITS: [&str; 3] = [
    "CACHE.GETOREXPIRE row MAXWAIT 600000",
    "LOCK.ACQUIRE lock waiter 600000 MAXWAIT 600000",
    "LATCH.WAIT latch 600000",
];

/// Gives the lease on `row`.
fn occupy(client: &mut Client) -> i64 {
    client.ok("LOCK.ACQUIRE lock holder 600000");
    client.ok("LATCH.SET latch 1 600000");
    client.read("row LEASE 600000").lease()
}

fn park_waiters(server: &Server) -> [Client; 3] {
    WAITS.map(|wait| server.blocked(wait))
}

/// Asserts that these are the replies to `WAITS` when their time is up.
#[track_caller]
fn assert_timed_out(replies: &[Reply]) {
    assert_eq!(replies[0].read().status, "wait");
    assert_eq!(replies[1..], [Reply::Nil, Reply::Int(0)]);
}

/// Asserts that the waiters got what they get when their keys vanish.
#[track_caller]
fn assert_found_keys_gone([reader, seeker, watcher]: &mut [Client; 3]) {
    assert_eq!(reader.receive().read().status, "load");
    assert!(seeker.receive().int() > 0);
    assert_eq!(watcher.receive(), Reply::Nil);
}
