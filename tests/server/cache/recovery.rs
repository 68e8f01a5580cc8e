//! After kill -9 with an AOF, and on a promoted replica, all is the same except that leases are void.

use super::*;

/// Leaves a key in every state, and gives the leases of `pending` and `refreshing`.
fn write_every_state(client: &mut Client) -> [i64; 2] {
    client.pipeline(["CACHE.SET forever v FOREVER", "SET adopted v PX 600000", "CACHE.SET deleted v 600000"]);
    client.pipeline(["CACHE.SET marked v FOREVER STALE 600000", "CACHE.MARKSTALE marked deleted"]);
    let [filled, absent, failed, _] =
        ["filled", "absent", "failed", "adopted REFRESH"].map(|key| lease(client, key));
    client.ok(format!("CACHE.FILL filled {filled} v {LONG} STALE {LONG} JITTER 50 SLIDING"));
    client.ok(format!("CACHE.ABSENT absent {absent} TTL {LONG}"));
    client.ok(format!("CACHE.FAIL failed {failed} BACKOFF {LONG}"));
    set_stale(client, "refreshing");
    [lease(client, "pending GROUP g 1"), lease(client, "refreshing")]
}

/// The digest says whether a key has a TTL, but not which.
fn state(server: &Server) -> (Reply, Vec<Reply>) {
    let keys = ["forever", "adopted", "marked", "filled", "absent", "failed", "pending", "refreshing"];
    (server.digest(), server.client().pipeline(keys.map(|key| ["PEXPIRETIME", key])))
}

fn assert_carries_on(server: &Server, [pending, refreshing]: [i64; 2]) {
    let client = &mut server.client();
    let statuses = ["forever", "adopted", "filled", "marked", "absent", "failed", "deleted"];
    let statuses = statuses.map(|key| client.read(key).status);
    assert_eq!(statuses, ["hit", "hit", "hit", "refresh", "absent", "failed", "load"]);
    assert_eq!([fill(client, "pending", pending, "v"), fill(client, "refreshing", refreshing, "v")], [0, 0]);

    let mut readers = server.clients(20);
    let reads = all_at_once(&mut readers, "CACHE.GETOREXPIRE refreshing");
    assert_eq!((count(&reads, ("refresh", Some("old"))), count(&reads, ("stale", Some("old")))), (1, 19));
    let slow = lapsed_lease(client, "pending");
    assert!(slow > refreshing);
    assert_eq!([fill(client, "pending", pending, "v"), fill(client, "pending", slow, "v")], [0, 1]);

    let reads = client.pipeline((0..10).map(|key| format!("CACHE.GETOREXPIRE {key} GROUP g 3")));
    assert_eq!(reads.iter().filter(|reply| reply.read().lease.is_some()).count(), 3);
}

#[test]
fn after_kill_9_with_an_aof_however_it_was_written() {
    for rewritten_with_preamble in [None, Some("yes"), Some("no")] {
        let mut server = Server::durable();
        let leases = write_every_state(&mut server.client());
        if let Some(preamble) = rewritten_with_preamble {
            server.client().ok(format!("CONFIG SET aof-use-rdb-preamble {preamble}"));
            server.rewrite_aof();
        }
        let before = state(&server);
        server.restart();
        assert_eq!(state(&server), before);
        assert_carries_on(&server, leases);
    }
}

#[test]
fn on_a_promoted_replica() {
    let server = Server::start();
    let streamed = server.replica(&[]);
    let leases = write_every_state(&mut server.client());
    for replica in [streamed, server.replica(&[])] {
        replica.promote(&server);
        assert_eq!(state(&replica), state(&server));
        assert_carries_on(&replica, leases);
    }
}

#[test]
fn a_primary_that_was_demoted_for_a_moment_has_voided_its_leases() {
    let (server, other) = (Server::start(), Server::with(&["repl-diskless-sync-delay 1000"]));
    let client = &mut server.client();
    let held = lease(client, "k");
    client.pipeline([format!("REPLICAOF 127.0.0.1 {}", other.port), "REPLICAOF NO ONE".into()]);
    assert_eq!((client.call("EXISTS k").int(), fill(client, "k", held, "v").int()), (1, 0));
}
