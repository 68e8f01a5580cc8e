//! CACHE.PURGE, and what it shares with CACHE.PURGETAGS.

use super::{LONG, fill, get, lease, park};
use crate::support::{Reply, Server};

#[test]
fn it_removes_entries_and_strings_and_voids_leases() {
    let server = Server::start();
    let mut client = server.client();
    client.ok(format!("CACHE.SET entry v {LONG} STALE {LONG}"));
    client.ok("SET string v");
    let old = lease(&mut client, "pending");
    for key in ["entry", "string", "pending"] {
        assert_eq!(client.call(format!("CACHE.PURGE {key}")), 1);
        assert_eq!(client.call(format!("CACHE.PURGE {key}")), 0);
    }
    assert_eq!(fill(&mut client, "pending", old, "old"), 0);
    assert_eq!(client.call("DBSIZE"), 0);
    assert_eq!(client.counter("purges"), 6);

    let old = lease(&mut client, "awaited");
    let mut reader = park(&server, "awaited");
    assert_eq!(client.call("CACHE.PURGE awaited"), 1);
    assert!(reader.receive().read().lease() > old);
}

#[test]
fn soft_is_markstale() {
    let server = Server::start();
    let mut client = server.client();
    client.ok(format!("CACHE.SET lenient v {LONG} STALE {LONG}"));
    client.ok(format!("CACHE.SET strict v {LONG}"));
    client.ok("SET string v");
    let old = lease(&mut client, "lenient REFRESH");
    for key in ["lenient", "strict", "string"] {
        assert_eq!(client.call(format!("CACHE.PURGE {key} soft")), 1);
    }
    assert_eq!(fill(&mut client, "lenient", old, "old"), 0);
    assert_eq!(get(&mut client, "lenient").shown(), ("stale", Some("v")));
    assert_eq!(client.call("DBSIZE"), 1);
}

#[test]
fn ifeq_lets_many_readers_of_a_bad_value_cause_one_load() {
    let server = Server::start();
    let mut client = server.client();
    client.ok(format!("CACHE.SET k bad {LONG}"));
    assert_eq!(client.call("CACHE.PURGE k IFEQ ba"), 0);
    assert_eq!(client.call("CACHE.PURGE k IFEQ bad"), 1);
    let reload = lease(&mut client, "k");
    // Neither a pending miss nor an absent mark shows the empty string.
    assert_eq!(client.call(["CACHE.PURGE", "k", "IFEQ", ""]), 0);
    assert_eq!(client.call("CACHE.PURGE k IFEQ bad SETTLE 60000"), 0);
    assert_eq!(fill(&mut client, "k", reload, "good"), 1);
    assert_eq!(client.call("CACHE.PURGE k IFEQ bad SOFT"), 0);
    assert_eq!(get(&mut client, "k").shown(), ("hit", Some("good")));
    client.ok("CACHE.SET k good FOREVER");
    assert_eq!(get(&mut client, "k").ms, -1, "a refused purge started a settle time");

    let absent = lease(&mut client, "absent");
    client.ok(format!("CACHE.ABSENT absent {absent}"));
    assert_eq!(client.call(["CACHE.PURGE", "absent", "IFEQ", ""]), 0);
    client.ok("SET number 12");
    assert_eq!(client.call("CACHE.PURGE number IFEQ 12"), 1);
}

#[test]
fn ifeq_needs_the_right_to_read() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("SET k secret");
    client.ok("ACL SETUSER writer on nopass +@all %W~*");
    client.ok("AUTH writer any");
    assert!(client.call("CACHE.PURGE k IFEQ secret").error().starts_with("NOPERM"));
    assert_eq!(client.call("CACHE.PURGE k"), 1);
}

/// The first try of a resent purge may have done its work, and not yet have reached the replica.
#[test]
fn wait_covers_a_purge_that_finds_nothing() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let (mut first, mut follower) = (primary.client(), replica.client());
    let purges = ["CACHE.PURGE k", "CACHE.PURGE k SOFT", "CACHE.PURGETAGS 1 t", "CACHE.PURGETAGS 1 t SOFT"];
    for purge in purges {
        first.ok(format!("CACHE.SET k v {LONG} TAGS 1 t"));
        replica.catch_up_with(&primary);
        follower.ok(format!("CLIENT PAUSE {LONG} WRITE"));
        assert_eq!(first.call(purge), 1);
        let (mut second, offset) = (primary.client(), first.statistic("master_repl_offset"));
        assert_eq!(second.call(purge), 0);
        assert!(first.statistic("master_repl_offset") > offset, "{purge} replicated nothing");
        assert_eq!(second.call("WAIT 1 20"), 0, "{purge}");
        follower.ok("CLIENT UNPAUSE");
        assert_eq!(second.call("WAIT 1 0"), 1);
        assert_eq!(follower.call("EXISTS k"), 0);
    }
    let changes = first.statistic("rdb_changes_since_last_save");
    assert_eq!(first.call("CACHE.PURGE k IFEQ v"), 0);
    assert_eq!(first.statistic("rdb_changes_since_last_save"), changes);
}

#[test]
fn a_bad_call_changes_nothing() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("CACHE.SET k v FOREVER TAGS 1 t");
    client.ok("RPUSH list item");
    let (open, digest) = (lease(&mut client, "pending"), server.digest());
    let too_many = format!("CACHE.SET k new 1000 TAGS 1025{}", " t".repeat(1_025));
    for (call, complaint) in [
        ("CACHE.PURGE k SETTLE 60001", "SETTLE"),
        ("CACHE.PURGE k SETTLE -1", "SETTLE"),
        ("CACHE.PURGE k SETTLE 60000 IFEQ", "IFEQ"),
        ("CACHE.PURGE k SOFT SOFT", "SOFT"),
        ("CACHE.PURGE k SETTLE 60000 HARD", "HARD"),
        ("CACHE.PURGE list SETTLE 60000", "WRONGTYPE"),
        ("CACHE.PURGE list SOFT", "WRONGTYPE"),
        ("CACHE.PURGETAGS 0 t", "count"),
        ("CACHE.PURGETAGS 2 t", "count"),
        ("CACHE.PURGETAGS t t", "count"),
        ("CACHE.PURGETAGS 1 t other", "other"),
        ("CACHE.PURGETAGS 1 t IFEQ v", "IFEQ"),
        ("CACHE.PURGETAGS 1 t SETTLE 60001", "SETTLE"),
        ("CACHE.SET k new 1000 SETTLE 60000 TAGS 2 t", "TAGS"),
        ("CACHE.SET k new 1000 TAGS 1 a TAGS 1 b", "TAGS"),
        ("CACHE.SET list new 1000 TAGS 1 a SETTLE 60000", "WRONGTYPE"),
        (&too_many, "1024"),
        (&format!("CACHE.FILL pending {open} v 1000 SETTLE 5"), "SETTLE"),
        (&format!("CACHE.ABSENT pending {open} TAGS -1"), "TAGS"),
        ("CACHE.GETOREXPIRE other BATCH b", "GROUP"),
    ] {
        let reply = client.call(call);
        assert!(reply.error().contains(complaint), "{call}: {reply:?}");
        assert_eq!(server.digest(), digest, "{call}");
    }
    assert_eq!([client.counter("purges"), client.counter("tags"), client.counter("tagged_keys")], [0, 1, 1]);
    assert_eq!(client.call(format!("CACHE.FILL pending {open} v FOREVER TAGS 1 t")), 1);
    client.ok("DEL list");
    for key in ["k", "list"] {
        client.ok(format!("CACHE.SET {key} v FOREVER TAGS 1 t"));
        assert_eq!(get(&mut client, key).ms, -1, "a settle time was started");
    }
}

#[test]
fn cluster_clients_are_told_to_ask_every_shard_and_add_up() {
    let server = Server::start();
    let info = server.client().ok("COMMAND INFO CACHE.PURGETAGS");
    let tips = Vec::from_iter(info.items()[0].items()[7].items().iter().map(Reply::text));
    assert_eq!(tips, ["request_policy:all_shards", "response_policy:agg_sum"]);
}
