//! The main job of each family, once, on a primary and its replica.

use crate::support::{Reply, Server};

#[test]
fn a_fill_answers_the_parked_reader() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let mut loader = server.client();
    let lease = loader.read("k GROUP db 2").lease();
    let mut reader = server.blocked("CACHE.GETOREXPIRE k MAXWAIT 60000 GROUP db 2");
    assert_eq!(loader.call(format!("CACHE.FILL k {lease} row 60000")), 1);
    assert_eq!(reader.receive().read().shown(), ("hit", Some("row")));
    replica.catch_up_with(&server);
    assert_eq!(replica.client().call("CACHE.GET k").read().shown(), ("hit", Some("row")));
    assert_eq!(replica.digest(), server.digest());
}

#[test]
fn a_release_hands_the_lock_to_the_waiter() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let mut holder = server.client();
    let fence = holder.call("LOCK.ACQUIRE l a 60000").int();
    let mut waiter = server.blocked("LOCK.ACQUIRE l b 60000 MAXWAIT 60000");
    assert_eq!(holder.call("LOCK.ACQUIRE l c 60000 MAXWAIT 5"), Reply::Nil);
    assert_eq!(holder.call("LOCK.RELEASE l a"), 1);
    assert!(waiter.receive().int() > fence);
    replica.promote(&server);
    assert_eq!(replica.client().call("LOCK.RELEASE l b"), 1);
}

#[test]
fn a_held_lock_outlasts_eviction() {
    let server = Server::with(&["maxmemory-policy allkeys-lru"]);
    let mut client = server.client();
    let fence = client.call("LOCK.ACQUIRE l a 60000").int();
    client.ok("CONFIG SET maxmemory 1");
    client.pipeline(["PING"; 20]);
    assert_eq!(client.call("LOCK.ACQUIRE l b 60000"), Reply::Nil);
    assert_eq!(client.call("LOCK.ACQUIRE l a 60000"), fence);
    assert!(client.counter("locks_restored") > 0);
}
