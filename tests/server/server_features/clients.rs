//! CLIENT KILL and CLIENT UNBLOCK.

use super::{WAITS, assert_timed_out, occupy};
use crate::support::{Client, Reply, Server, wait_until};

/// The waiters of `WAITS`, each with its client id.
fn park_with_ids(server: &Server) -> [(Client, i64); 3] {
    let waiters = WAITS.map(|wait| {
        let mut client = server.client();
        let id = client.ok("CLIENT ID").int();
        client.send(wait);
        (client, id)
    });
    server.client().await_waiters(3);
    waiters
}

/// Asserts that no waiter is left to be given anything.
fn assert_nobody_waits(client: &mut Client, lease: i64) {
    client.await_waiters(0);
    assert_eq!(client.call("LOCK.RELEASE lock holder"), 1);
    assert_eq!(client.call(format!("CACHE.FAIL row {lease} BACKOFF 0")), 1);
    assert_eq!(client.call("LOCK.INFO lock"), Reply::Nil);
    assert_eq!(client.read("row").status, "load");
    assert_eq!(client.statistic("blocked_clients"), 0);
}

#[test]
fn unblock_ends_a_wait_as_its_time_would() {
    let server = Server::start();
    let mut client = server.client();
    let lease = occupy(&mut client);
    let mut waiters = park_with_ids(&server);
    assert_timed_out(&waiters.each_mut().map(|(waiter, id)| {
        assert_eq!(client.call(format!("CLIENT UNBLOCK {id}")), 1);
        waiter.receive()
    }));
    assert_nobody_waits(&mut client, lease);
    waiters.iter_mut().for_each(|(waiter, _)| assert_eq!(waiter.call("PING"), "PONG"));
}

#[test]
fn unblock_with_an_error_ends_a_wait() {
    let server = Server::start();
    let mut client = server.client();
    let lease = occupy(&mut client);
    for (mut waiter, id) in park_with_ids(&server) {
        assert_eq!(client.call(format!("CLIENT UNBLOCK {id} ERROR")), 1);
        assert!(waiter.receive().error().starts_with("UNBLOCKED"));
        assert_eq!(waiter.call("PING"), "PONG");
    }
    assert_nobody_waits(&mut client, lease);
}

#[test]
fn a_killed_waiter_leaves_its_queue() {
    let server = Server::start();
    let mut client = server.client();
    let lease = occupy(&mut client);
    for (mut waiter, id) in park_with_ids(&server) {
        assert_eq!(client.call(format!("CLIENT KILL ID {id}")), 1);
        assert!(waiter.try_receive().is_err());
    }
    assert_nobody_waits(&mut client, lease);
}

/// Some servers send a woken client's reply later, which leaves a moment to unblock or kill it as well.
#[test]
fn a_waiter_that_is_woken_and_unblocked_at_once_gets_one_reply() {
    let server = Server::start();
    let mut client = server.client();
    // Redis 7.0 itself adds the error to the reply that any module has just sent.
    let endings = ["UNBLOCK *", "KILL ID *", "UNBLOCK * ERROR"];
    for ending in &endings[..if server.is_redis_7_0() { 2 } else { 3 }] {
        let fill = format!("CACHE.FILL row {} found 600000", occupy(&mut client));
        let wakes = [fill.as_str(), "LOCK.RELEASE lock holder", "LATCH.DOWN latch part"];
        for ((mut waiter, id), wake) in park_with_ids(&server).into_iter().zip(wakes) {
            let end = format!("CLIENT {}", ending.replace('*', &id.to_string()));
            assert!(!client.pipeline(["MULTI", wake, &end, "EXEC"]).iter().any(Reply::is_error));
            if !ending.starts_with("KILL") {
                let reply = waiter.receive();
                assert!(reply != Reply::Nil && reply != 0, "{wake}, then {end}: {reply:?}");
                assert_eq!(waiter.call("PING"), "PONG");
            }
        }
        client.await_waiters(0);
        client.ok("FLUSHALL");
    }
}

#[test]
fn killing_a_keep_alives_connection_frees_its_lock_and_kills_nobody_on_the_replica() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let (mut keeper, mut client, mut reader) = (server.client(), server.client(), replica.client());
    keeper.ok("LOCK.ACQUIRE lock holder 20 KEEPALIVE 600000");
    client.ok("CLIENT KILL TYPE normal");
    wait_until("the lock is gone", || client.call("EXISTS lock") == 0);
    replica.catch_up_with(&server);
    assert_eq!(reader.call("EXISTS lock"), 0);
}
