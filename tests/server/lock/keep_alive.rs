//! KEEPALIVE.

use super::{await_no_keys, await_same_data, holder_field, holders};
use crate::support::{Client, Reply, Server, wait_until};

/// A connection that keeps the lock alive, with a ttl of 50 ms.
fn keeper(server: &Server) -> Client {
    let mut keeper = server.client();
    keeper.call("LOCK.ACQUIRE l kept 50 KEEPALIVE 600000").int();
    keeper
}

#[track_caller]
fn assert_still_held(client: &mut Client) {
    client.outlast(150);
    assert_eq!(client.call("LOCK.ACQUIRE l other 1"), Reply::Nil);
    assert_eq!(holders(client, "l"), ["kept"]);
}

#[test]
fn the_hold_lasts_until_a_ttl_after_the_connection_closes() {
    let server = Server::start();
    let (keeper, mut client) = (keeper(&server), server.client());
    assert_still_held(&mut client);
    let closed_at = client.now();
    drop(keeper);
    client.call("LOCK.ACQUIRE l other 600000 MAXWAIT 600000").int();
    let granted_at = client.call("PEXPIRETIME l").int() - 600_000;
    assert!(granted_at >= closed_at + 50);
}

#[test]
fn the_key_is_removed_from_primary_and_replica_after_the_close() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let (keeper, mut follower) = (keeper(&server), replica.client());
    follower.outlast(150);
    wait_until("a renewal reaches the replica", || holders(&mut follower, "l") == ["kept"]);
    drop(keeper);
    await_no_keys(&server);
    await_same_data(&server, &replica);
}

#[test]
fn the_hold_survives_a_stall() {
    let server = Server::start();
    let (_keeper, mut client) = (keeper(&server), server.client());
    let replies = client.pipeline(["DEBUG SLEEP 0.2", "LOCK.ACQUIRE l other 1", "SET l other NX"]);
    assert_eq!(replies[1..], [Reply::Nil, Reply::Nil]);
    assert_still_held(&mut client);
}

#[test]
fn the_hold_survives_a_write_pause_and_refused_writes() {
    let server = Server::durable();
    let (_keeper, mut client) = (keeper(&server), server.client());
    let _waiter = server.blocked("LOCK.ACQUIRE l waiter 600000 MAXWAIT 600000");
    for (start, end) in [
        ("CLIENT PAUSE 600000 WRITE", "CLIENT UNPAUSE"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"),
    ] {
        client.ok(start);
        client.outlast(150);
        assert_eq!(holders(&mut client, "l"), ["kept"]);
        client.ok(end);
        assert_still_held(&mut client);
    }
}

#[test]
fn the_cap_ends_the_hold_of_an_open_connection() {
    let server = Server::start();
    let mut client = server.client();
    let asked_at = client.now();
    client.call("LOCK.ACQUIRE l kept 20 KEEPALIVE 200").int();
    client.ok("LOCK.RENEW l kept 600000");
    server.client().call("LOCK.ACQUIRE l other 600000 MAXWAIT 600000").int();
    assert!(client.call("PEXPIRETIME l").int() - 600_000 >= asked_at + 200);
    client.ok("DEL l");
    client.call("LOCK.ACQUIRE l kept 20 KEEPALIVE 100").int();
    await_no_keys(&server);
}

#[test]
fn renew_or_a_retry_moves_it_to_the_calling_connection() {
    let server = Server::start();
    for call in ["LOCK.RENEW l kept 50", "LOCK.ACQUIRE l kept 50", "LOCK.ACQUIRE l kept 50 KEEPALIVE 600000"]
    {
        let (first, mut second) = (keeper(&server), server.client());
        assert!(second.call(call).int() > 0);
        drop(first);
        assert_still_held(&mut server.client());
        let mut third = server.client();
        assert!(third.call(call).int() > 0);
        drop(third);
        await_no_keys(&server);
    }
}

#[test]
fn a_waiter_is_kept_alive_from_its_grant() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("LOCK.ACQUIRE l holder 600000");
    let mut keeper = server.blocked("LOCK.ACQUIRE l kept 50 KEEPALIVE 600000 MAXWAIT 600000");
    client.ok("DEL l");
    keeper.receive().int();
    assert_still_held(&mut client);
    drop(keeper);
    await_no_keys(&server);
}

#[test]
fn a_script_can_neither_start_it_nor_take_it_over() {
    let server = Server::start();
    let mut client = server.client();
    let script = "return redis.call('LOCK.ACQUIRE', KEYS[1], 'kept', 50, 'KEEPALIVE', 600000)";
    assert!(client.call(["EVAL", script, "1", "l"]).error().contains("KEEPALIVE needs a connection"));
    assert_eq!(client.call("DBSIZE"), 0);
    let keeper = keeper(&server);
    assert_eq!(client.call(["EVAL", "return redis.call('LOCK.RENEW', KEYS[1], 'kept', 50)", "1", "l"]), 1);
    assert_still_held(&mut client);
    drop(keeper);
    await_no_keys(&server);
}

#[test]
fn it_follows_its_lock_through_swapdb() {
    let server = Server::start();
    let (keeper, mut client) = (keeper(&server), server.client());
    client.pipeline(["SWAPDB 0 1", "SELECT 1"]);
    assert_still_held(&mut client);
    drop(keeper);
    wait_until("the key is removed", || client.call("DBSIZE") == 0);
}

#[test]
fn a_restart_ends_the_renewing_and_the_key_is_removed() {
    let mut server = Server::durable();
    let mut keeper = server.client();
    let fence = keeper.call("LOCK.ACQUIRE l kept 300000 KEEPALIVE 600000").int();
    keeper.ok("LOCK.ACQUIRE short kept 300 KEEPALIVE 600000");
    server.restart();
    let mut client = server.client();
    assert_eq!(holder_field(&mut client, "l", "fence"), fence);
    assert_eq!(client.call("LOCK.RENEW l kept 50"), 1);
    await_no_keys(&server);
}

#[test]
fn a_failover_ends_the_renewing_and_the_key_is_removed() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let _keeper = keeper(&server);
    replica.catch_up_with(&server);
    assert_eq!(replica.client().call("DBSIZE"), 1);
    replica.promote(&server);
    await_no_keys(&replica);
}
