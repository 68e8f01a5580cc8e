//! The countdown latch.

use crate::lock::events_of;
use crate::support::{Reply, Server, wait_until};

#[test]
fn the_last_token_opens_it_for_every_waiter_and_it_stays_open() {
    let server = Server::start();
    for mut client in [server.client(), server.client().resp3()] {
        assert_eq!(client.pipeline(["LATCH.DOWN l a", "LATCH.WAIT l 600000"]), [Reply::Nil, Reply::Nil]);
        assert_eq!(client.pipeline(["LATCH.SET l 2 600000", "LATCH.SET l 9 1"]), [1, 0]);
        let waiters: Vec<_> = (0..5).map(|_| server.blocked("LATCH.WAIT l 600000")).collect();
        assert_eq!(client.pipeline(["LATCH.DOWN l a", "LATCH.DOWN l a", "LATCH.WAIT l 5"]), [1, 1, 0]);
        assert_eq!(client.counter("waiters"), 5);
        assert_eq!(client.call("LATCH.DOWN l b"), 0);
        waiters.into_iter().for_each(|mut waiter| assert_eq!(waiter.receive(), 1));
        assert_eq!(client.pipeline(["LATCH.DOWN l c", "LATCH.SET l 1 1", "LATCH.WAIT l 600000"]), [0, 0, 1]);
        assert!((500_000..=600_000).contains(&client.call("PTTL l").int()));
        client.ok("DEL l");
    }
}

#[test]
fn a_waiter_gets_nil_when_its_latch_vanishes() {
    let server = Server::with(&["maxmemory-policy volatile-lru"]);
    let mut client = server.client();
    for removal in [
        &["DEL l"][..],
        &["FLUSHALL"],
        &["SWAPDB 0 1"],
        &["SET l x"],
        &["RENAME l other"],
        &["PEXPIRE l 5"],
        &["MULTI", "DEL l", "LATCH.SET l 1 600000", "EXEC"],
        &["CONFIG SET maxmemory 1"],
    ] {
        client.pipeline(["FLUSHALL", "LATCH.SET l 1 600000"]);
        let mut waiter = server.blocked("LATCH.WAIT l 600000");
        client.pipeline(removal.iter().copied());
        assert_eq!(waiter.receive(), Reply::Nil, "{removal:?}");
    }
}

#[test]
fn a_waiter_learns_of_the_ttl_without_the_servers_help() {
    let server = Server::start();
    let calls = ["DEBUG SET-ACTIVE-EXPIRE 0", "LATCH.SET l 1 30", "LATCH.WAIT l 600000", "DBSIZE"];
    assert_eq!(server.client().pipeline(calls)[2..], [Reply::Nil, Reply::Int(0)]);
}

#[test]
fn nothing_waits_in_multi_or_a_script_and_a_closed_connection_leaves() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("LATCH.SET l 1 600000");
    assert_eq!(client.pipeline(["MULTI", "LATCH.WAIT l 600000", "EXEC"])[2].items(), [0]);
    assert_eq!(client.call(["EVAL", "return redis.call('LATCH.WAIT', KEYS[1], 600000)", "1", "l"]), 0);
    drop(server.blocked("LATCH.WAIT l 600000"));
    client.await_waiters(0);
    assert_eq!(client.call("LATCH.DOWN l a"), 0);
}

#[test]
fn tokens_count_once_across_a_restart_and_a_failover() {
    let mut server = Server::durable();
    let replica = server.replica(&[]);
    server.client().pipeline(["LATCH.SET l 3 600000", "LATCH.DOWN l a"]);
    replica.promote(&server);
    server.restart();
    assert_eq!(server.digest(), replica.digest());
    server.client().ok("CONFIG SET aof-use-rdb-preamble no");
    server.rewrite_aof();
    server.restart();
    for node in [server, replica] {
        assert_eq!(node.client().pipeline(["LATCH.DOWN l a", "LATCH.DOWN l b"]), [2, 1]);
        assert!((500_000..=600_000).contains(&node.client().call("PTTL l").int()));
    }
}

#[test]
fn a_replica_wakes_its_own_waiters() {
    let server = Server::start();
    let replica = server.replica(&[]);
    server.client().ok("LATCH.SET l 1 600000");
    replica.catch_up_with(&server);
    let mut waiter = replica.blocked("LATCH.WAIT l 600000");
    server.client().ok("LATCH.DOWN l a");
    assert_eq!(waiter.receive(), 1);
}

#[test]
fn full_memory_refuses_only_what_would_take_more() {
    let server = Server::start();
    let mut client = server.client();
    client.pipeline(["LATCH.SET l 3 600000", "LATCH.DOWN l a", "LATCH.SET last 1 600000"]);
    client.ok("CONFIG SET maxmemory 1");
    for call in ["LATCH.SET new 1 600000", "LATCH.DOWN l b"] {
        assert!(client.call(call).error().starts_with("OOM"), "{call}");
    }
    assert_eq!(client.pipeline(["LATCH.DOWN l a", "LATCH.DOWN last a", "LATCH.WAIT last 1"]), [2, 0, 1]);
}

#[test]
fn a_bad_call_names_its_fault_and_changes_nothing() {
    let server = Server::start();
    let mut client = server.client();
    client.pipeline(["SET string x", "LOCK.ACQUIRE lock a 600000"]);
    let before = server.digest();
    for (call, fault) in [
        ("LATCH.SET l -1 600000", "ERR count must be"),
        ("LATCH.SET l 1000000001 600000", "ERR count must be"),
        ("LATCH.SET l 1 0", "ERR ttl-ms must be"),
        ("LATCH.WAIT l 0", "ERR ms must be"),
        ("LATCH.DOWN l", "ERR wrong number of arguments"),
        ("LATCH.SET string 1 600000", "WRONGTYPE"),
        ("LATCH.DOWN lock a", "WRONGTYPE"),
        ("LATCH.WAIT string 600000", "WRONGTYPE"),
    ] {
        assert!(client.call(call).error().starts_with(fault), "{call}");
    }
    assert_eq!(server.digest(), before);
}

#[test]
fn each_write_sends_a_notification_and_the_key_ends_with_its_ttl() {
    let server = Server::start();
    let events = events_of(&server, "l", |client| {
        client.pipeline(["LATCH.SET l 2 600000", "LATCH.SET l 2 1", "LATCH.DOWN l a", "LATCH.DOWN l a"]);
    });
    assert_eq!(events, ["latch.set", "latch.down"]);
    let mut client = server.client();
    assert_eq!(client.call("LATCH.SET short 0 20"), 1);
    wait_until("the key is gone", || client.call("DBSIZE") == 1);
}

#[test]
fn a_waiter_hears_how_its_own_latch_ended_whatever_follows() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let mut client = primary.client();
    for (commands, ending) in [
        (["LATCH.DOWN l a", "DEL l"], Reply::Int(1)),
        (["DEL l", "LATCH.SET l 0 600000"], Reply::Nil),
        (["DEL l", "LATCH.SET l 1 600000"], Reply::Nil),
        (["LATCH.SET open 0 600000", "RENAME open l"], Reply::Nil),
    ] {
        client.pipeline(["DEL l", "LATCH.SET l 1 600000"]);
        replica.catch_up_with(&primary);
        let waiters = [&primary, &replica].map(|server| server.blocked("LATCH.WAIT l 600000"));
        client.pipeline([&["MULTI"], &commands[..], &["EXEC"]].concat());
        waiters.into_iter().for_each(|mut waiter| assert_eq!(waiter.receive(), ending, "{commands:?}"));
    }
}
