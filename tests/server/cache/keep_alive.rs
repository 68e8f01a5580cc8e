//! KEEPALIVE on a read.

use super::*;
use crate::support::wait_until;

const KEPT: &str = "k LEASE 50 KEEPALIVE 600000 GROUP db 1 BREAKER 1 600000";

#[test]
fn a_slow_loader_stays_the_only_one_through_a_stall_and_a_pause() {
    let server = Server::start();
    let (mut loader, mut client) = (server.client(), server.client());
    let read = loader.read(KEPT);
    assert_eq!((read.status.as_str(), read.ms), ("load", LONG));
    let mut waiter = park(&server, KEPT);
    for delay in ["BLPOP nothing 0.2", "DEBUG SLEEP 0.2", "CLIENT PAUSE 200 WRITE"] {
        let replies = client.pipeline([delay, "CACHE.GETOREXPIRE k", "CACHE.GETOREXPIRE other GROUP db 1"]);
        assert_eq!([replies[1].read().status, replies[2].read().status], ["wait"; 2], "{delay}");
    }
    assert_eq!(fill(&mut loader, "k", read.lease(), "row"), 1);
    assert_eq!(waiter.receive().read().shown(), ("hit", Some("row")));
}

#[test]
fn a_killed_loader_is_replaced_after_its_lease_and_opens_no_breaker() {
    let server = Server::start();
    let (mut loader, mut client) = (server.client(), server.client());
    loader.read(KEPT).lease();
    let mut heir = park(&server, "k LEASE 600000 GROUP db 1 BREAKER 1 600000");
    client.outlast(120);
    let killed_at = client.now();
    drop(loader);
    heir.receive().read().lease();
    let granted_at = client.call("PEXPIRETIME k").int() - LONG - 30_000;
    assert!(granted_at >= killed_at + 50);
}

#[test]
fn the_miss_of_a_killed_loader_does_not_stay_until_the_cap() {
    let server = Server::start();
    let replica = server.replica(&[]);
    server.client().read("k LEASE 20 KEEPALIVE 600000").lease();
    for mut client in [server.client(), replica.client()] {
        wait_until("the key's TTL is cut", || (1..=30_000).contains(&ttl(&mut client, "k")));
    }
}

#[test]
fn the_cap_ends_the_lease_of_an_open_connection() {
    let server = Server::start();
    let mut loader = server.client();
    let first = loader.read("k LEASE 20 KEEPALIVE 100").lease();
    assert!(server.client().read("k MAXWAIT 600000").lease() > first);
}

#[test]
fn a_parked_reader_is_kept_alive_from_its_grant() {
    let server = Server::start();
    let mut client = server.client();
    lease(&mut client, "k");
    let mut heir = park(&server, KEPT);
    client.ok("DEL k");
    heir.receive().read().lease();
    client.outlast(150);
    assert_eq!(client.read("k").status, "wait");
    drop(heir);
    client.read("k MAXWAIT 600000").lease();
}

#[test]
fn it_is_an_error_from_a_script_and_a_demotion_leaves_its_connection_open() {
    let (server, successor) = (Server::start(), Server::start());
    let mut client = server.client();
    let script = "return redis.call('CACHE.GETOREXPIRE', KEYS[1], 'KEEPALIVE', 600000)";
    assert!(client.call(["EVAL", script, "1", "k"]).error().contains("KEEPALIVE needs a connection"));
    assert_eq!(client.call("DBSIZE"), 0);
    client.read(KEPT).lease();
    server.client().ok(format!("REPLICAOF 127.0.0.1 {}", successor.port));
    server.catch_up_with(&successor);
    assert_eq!(client.call("ECHO open"), "open");
}

#[test]
fn the_miss_of_a_loader_that_dies_in_a_write_pause_does_not_stay_either() {
    let server = Server::durable();
    let (mut loader, mut client) = (server.client(), server.client());
    loader.read("k LEASE 20 KEEPALIVE 600000").lease();
    client.ok("CLIENT PAUSE 600000 WRITE");
    drop(loader);
    client.outlast(150);
    client.ok("CLIENT UNPAUSE");
    wait_until("the key's TTL is cut", || (1..=30_000).contains(&ttl(&mut client, "k")));
}

#[test]
fn a_change_of_primary_frees_its_place() {
    let server = Server::start();
    let (replica, mut loader) = (server.replica(&[]), server.client());
    loader.read(KEPT).lease();
    loader.pipeline([format!("REPLICAOF 127.0.0.1 {}", replica.port), "REPLICAOF NO ONE".into()]);
    assert_eq!(loader.read("other MAXWAIT 600000 GROUP db 1 BREAKER 1 600000").status, "load");
}
