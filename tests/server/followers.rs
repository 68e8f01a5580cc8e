//! A server that nobody follows skips building its replication stream. No write may be lost when that ends.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::support::Server;

/// Writes whose results a replica could not work out from the requests.
fn writes(round: u64) -> [String; 4] {
    [
        format!("CACHE.SET entry:{round} row 600000"),
        format!("LOCK.ACQUIRE lock:{round} token 600000"),
        format!("RATE.TAKE rate:{round} 1 600000"),
        format!("BF.ADD filter:{round} item"),
    ]
}

/// Runs `change` while writes keep coming.
fn under_writes<T>(server: &Server, change: impl FnOnce() -> T) -> T {
    let (mut client, is_over) = (server.client(), AtomicBool::new(false));
    client.pipeline(writes(0));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for round in (1..20_000).take_while(|_| !is_over.load(Relaxed)) {
                assert!(!client.pipeline(writes(round)).iter().any(|reply| reply.is_error()));
            }
        });
        let result = change();
        is_over.store(true, Relaxed);
        result
    })
}

// With one tick of the cron a second, only the fork's own event can end the skipping in time.

#[test]
fn the_first_replica_misses_no_write() {
    for sync in ["repl-diskless-sync yes", "repl-diskless-sync no"] {
        let server = Server::with(&["appendonly no", "hz 1", sync]);
        let replica = under_writes(&server, || server.replica(&[]));
        replica.catch_up_with(&server);
        assert_eq!(replica.digest(), server.digest(), "{sync}");
    }
}

#[test]
fn an_aof_that_is_switched_on_misses_no_write() {
    let mut server = Server::with(&["appendonly no", "hz 1", "appendfsync no"]);
    under_writes(&server, || {
        server.client().ok("CONFIG SET appendonly yes");
        server.rewrite_aof();
    });
    let digest = server.digest();
    server.client().ok("CONFIG REWRITE");
    server.restart();
    assert_eq!(server.digest(), digest);
}

#[test]
fn a_write_that_nobody_hears_still_counts_toward_the_next_save() {
    let server = Server::with(&["appendonly no"]);
    let mut client = server.client();
    for write in writes(0).into_iter().chain(["LOCK.RELEASE lock:0 token".into()]) {
        client.ok("SAVE");
        client.ok(write.as_str());
        assert!(client.statistic("rdb_changes_since_last_save") > 0, "{write}");
    }
}
