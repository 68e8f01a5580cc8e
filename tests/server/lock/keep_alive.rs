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
    wait_until("the replica shows the hold", || holders(&mut follower, "l") == ["kept"]);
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
fn a_restart_gives_each_hold_one_new_ttl_but_not_past_its_cap() {
    let mut server = Server::durable();
    let mut keeper = server.client();
    let fence = keeper.call("LOCK.ACQUIRE l kept 400 KEEPALIVE 600000").int();
    keeper.ok("LOCK.ACQUIRE capped kept 400 KEEPALIVE 450");
    keeper.outlast(450);
    let killed_at = keeper.now();
    server.restart();
    let mut client = server.client();
    assert!(holders(&mut client, "capped").is_empty());
    assert!(client.call("LOCK.ACQUIRE l other 600000 MAXWAIT 600000").int() > fence);
    assert!(client.call("PEXPIRETIME l").int() - 600_000 >= killed_at + 400);
}

#[test]
fn the_new_ttl_starts_when_the_node_that_took_over_can_write() {
    let server = Server::start();
    let replica = server.replica(&["min-replicas-to-write 1"]);
    let (_keeper, mut client) = (keeper(&server), replica.client());
    replica.promote(&server);
    client.outlast(150);
    let writable_at = client.now();
    client.ok("CONFIG SET min-replicas-to-write 0");
    client.call("LOCK.ACQUIRE l other 600000 MAXWAIT 600000").int();
    assert!(client.call("PEXPIRETIME l").int() - 600_000 >= writable_at + 50);
}

#[test]
fn after_a_failover_the_holder_resumes_or_the_key_is_removed() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let (mut first, mut second) = (keeper(&server), replica.client());
    let fence = first.call("LOCK.ACQUIRE resumed kept 300000 KEEPALIVE 600000").int();
    replica.promote(&server);
    assert_eq!(second.call("LOCK.RENEW resumed kept 50"), 1);
    wait_until("the other key is removed", || second.call("DBSIZE") == 1);
    second.outlast(150);
    assert_eq!(holder_field(&mut second, "resumed", "fence"), fence);
    drop(second);
    await_no_keys(&replica);
}

#[test]
fn a_demoted_primary_closes_the_connections_that_keep_holds_alive_and_no_others() {
    let (server, successor) = (Server::start(), Server::start());
    let (mut keeper, mut done) = (keeper(&server), server.client());
    done.pipeline([
        "LOCK.ACQUIRE over a 50 KEEPALIVE 600000",
        "LOCK.RELEASE over a",
        "LOCK.ACQUIRE plain a 600000",
    ]);
    server.client().ok(format!("REPLICAOF 127.0.0.1 {}", successor.port));
    assert!(keeper.try_receive().is_err_and(|error| !error.is_timeout()));
    assert_eq!(done.call("ECHO open"), "open");
}

#[test]
fn a_restored_hold_lasts_until_its_cap_also_on_a_replica_that_takes_over() {
    let (source, target) = (Server::start(), Server::start());
    let replica = target.replica(&[]);
    let restore = keeper(&source).restore_call("l", "l").unwrap();
    target.client().ok(&restore);
    assert_still_held(&mut target.client());
    replica.promote(&target);
    let mut client = replica.client();
    assert_still_held(&mut client);
    assert!(holder_field(&mut client, "l", "ttl-ms") > 500_000);
    assert_eq!(client.call("LOCK.RELEASE l kept"), 1);
}

#[test]
fn it_follows_its_lock_through_rename_and_move_on_the_primary_and_after_a_failover() {
    for (relocate, db) in [("RENAME before l", 0), ("MOVE l 9", 9)] {
        let server = Server::start();
        let replica = server.replica(&[]);
        let (mut keeper, mut client) = (server.client(), server.client());
        client.pipeline((0..20_000).map(|key| format!("SET {key} other")));
        keeper.ok(format!("LOCK.ACQUIRE {} kept 50 KEEPALIVE 600000", relocate.split(' ').nth(1).unwrap()));
        client.pipeline([relocate, &format!("SELECT {db}")]);
        client.outlast(150);
        assert_eq!(holders(&mut client, "l"), ["kept"]);
        replica.promote(&server);
        drop(keeper);
        for mut client in [client, replica.client()] {
            client.ok(format!("SELECT {db}"));
            wait_until("a timer removes the key", || client.call("EXISTS l") == 0);
        }
    }
}

#[test]
fn a_renamed_lock_that_eviction_left_without_a_ttl_is_still_removed() {
    let server = Server::with(&["maxmemory-policy volatile-lru"]);
    let mut client = server.client();
    client.pipeline(["LOCK.ACQUIRE l a 600000", "CONFIG SET maxmemory 1"]);
    wait_until("the lock has been put back", || client.call("PTTL l") == -1);
    client.pipeline(["CONFIG SET maxmemory 0", "LOCK.RENEW l a 300", "RENAME l renamed"]);
    await_no_keys(&server);
}

#[test]
fn info_tells_the_age_of_a_hold_and_what_is_left_of_its_keep_alive() {
    let server = Server::start();
    let mut client = keeper(&server);
    client.outlast(100);
    client.ok("LOCK.RENEW l kept 50");
    let holder = client.ok("LOCK.INFO l").field("holders").items()[0].clone();
    let (age, left) = (holder.field("age-ms").int(), holder.field("keepalive-ms").int());
    assert!(age > 100 && age + left == 600_000, "{holder:?}");
    client.ok("LOCK.ACQUIRE plain a 600000");
    assert_eq!(holder_field(&mut client, "plain", "keepalive-ms"), 0);
}
