//! Keeps every primary's memory full, so that it evicts all the time.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::router::Router;
use super::work::Shared;
use crate::support::{Cluster, wait_until};

/// With one sample the choice is all but random, so busy locks, rows and filters are evicted too.
pub const CONFIG: [&str; 4] =
    ["maxmemory 12mb", "maxmemory-policy allkeys-lru", "maxmemory-samples 1", "repl-backlog-size 1mb"];

/// One on each shard, in slots that never move.
pub const FIXED_TAGS: [&str; 3] = ["{f}", "{g}", "{d}"];

/// Fills memory at once, and waits until the clients' locks are being evicted.
pub fn await_eviction(cluster: &Cluster) {
    let mut primaries = FIXED_TAGS.map(|tag| (tag, cluster.client(cluster.owner(tag))));
    wait_until("a lock is evicted", || {
        let mut restored = 0;
        for (tag, client) in &mut primaries {
            client.pipeline((0..250).map(|step| write(tag, step)));
            restored += client.counter("locks_restored");
        }
        restored > 0
    });
}

pub fn fill(shared: &Shared) {
    let mut router = Router::new(shared);
    for step in (0_u64..).take_while(|_| !shared.is_over.load(SeqCst)) {
        for tag in FIXED_TAGS {
            router.call(tag, write(tag, step).as_str());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// It takes much memory, but little of the AOF and the replication stream.
fn write(tag: &str, step: u64) -> String {
    format!("SETRANGE {tag}{step} 60000 x")
}
