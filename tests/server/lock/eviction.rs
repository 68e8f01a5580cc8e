//! Locks under `maxmemory`.

use super::{await_no_keys, await_same_data, events_of, holders};
use crate::support::{Client, Reply, Server, wait_until};

fn evicting(policy: &str) -> Server {
    Server::with(&[&format!("maxmemory-policy {policy}")])
}

fn on_each(client: &mut Client, locks: usize, call: &str) -> Vec<Reply> {
    client.pipeline((0..locks).map(|lock| call.replace('@', &format!("lock:{lock}"))))
}

fn leave_room_for(client: &mut Client, bytes: i64) {
    let limit = client.statistic("used_memory") - client.statistic("mem_not_counted_for_evict") + bytes;
    client.ok(format!("CONFIG SET maxmemory {limit}"));
}

/// Evicts all that the policy can. Under `allkeys-*` that sets every lock aside, although new keys keep coming.
fn exhaust(client: &mut Client) {
    client.ok("CONFIG SET maxmemory 1");
    wait_until("writes are refused", || client.call("SETRANGE nothing 0 x").is_error());
}

/// Under a `volatile-*` policy, leaves the locks in their keys without a TTL.
fn pin(client: &mut Client) {
    exhaust(client);
    client.ok("CONFIG SET maxmemory 0");
}

#[test]
fn no_held_lock_is_granted_again_under_the_allkeys_policies() {
    overfill(&["allkeys-lru", "allkeys-lfu", "allkeys-random"]);
}

#[test]
fn no_held_lock_is_granted_again_under_the_other_policies() {
    overfill(&["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl", "noeviction"]);
}

fn overfill(policies: &[&str]) {
    const LOCKS: usize = 40;
    for &policy in policies {
        let server = evicting(policy);
        let (replica, mut client) = (server.replica(&[]), server.client());
        let fences = on_each(&mut client, LOCKS, "LOCK.ACQUIRE @ a 600000 PERMITS 2");
        on_each(&mut client, LOCKS / 2, "LOCK.ACQUIRE @ b 600000 PERMITS 2");
        // The backlog fills up to its limit, and would take the room of the keys.
        client.ok("CONFIG SET repl-backlog-size 16384");
        leave_room_for(&mut client, 500_000);
        let value = "v".repeat(4_000);
        for round in 0..30 {
            client.pipeline((0..20).map(|key| format!("SET {round}:{key} {value} PX 900000")));
            if round % 10 == 9 {
                let rivals = on_each(&mut client, LOCKS, "LOCK.ACQUIRE @ rival 600000");
                assert!(rivals.iter().all(|reply| *reply == Reply::Nil), "{policy}: {rivals:?}");
                let rivals = on_each(&mut client, LOCKS, "SET @ rival NX");
                assert!(rivals.iter().all(|reply| *reply != "OK"), "{policy}: {rivals:?}");
            }
        }
        await_same_data(&server, &replica);
        exhaust(&mut client);
        assert_eq!(client.counter("locks_restored") > 0, policy != "noeviction", "{policy}");
        assert_eq!(on_each(&mut client, LOCKS, "LOCK.ACQUIRE @ rival 600000"), vec![Reply::Nil; LOCKS]);
        assert_eq!(on_each(&mut client, LOCKS, "LOCK.ACQUIRE @ a 600000 PERMITS 2"), fences, "{policy}");
        assert_eq!(on_each(&mut client, LOCKS, "LOCK.RENEW @ a 700000"), [1; LOCKS], "{policy}");
        assert_eq!(on_each(&mut client, LOCKS, "LOCK.RELEASE @ a"), [1; LOCKS], "{policy}");
        client.ok("CONFIG SET maxmemory 0");
        wait_until("the locks are back", || on_each(&mut client, LOCKS / 2, "EXISTS @") == [1; LOCKS / 2]);
        await_same_data(&server, &replica);
        assert_eq!(holders(&mut replica.client(), "lock:0"), ["b"], "{policy}");
    }
}

#[test]
fn an_old_lock_keeps_its_key_while_there_is_anything_else_to_evict() {
    let server = evicting("allkeys-lru");
    let mut client = server.client();
    on_each(&mut client, 30, "LOCK.ACQUIRE @ a 600000");
    // The server tells the age of keys to the second.
    client.outlast(1_200);
    client.ok("SETRANGE big 1000000 v");
    client.outlast(1_200);
    client.ok("CONFIG SET maxmemory-samples 64");
    leave_room_for(&mut client, -500_000);
    wait_until("the other key is evicted", || client.call("EXISTS big") == 0);
    assert!(client.counter("locks_restored") >= 30);
    assert_eq!(client.counter("locks_set_aside"), 0);
}

#[test]
fn full_memory_refuses_a_new_hold_but_not_the_holder_or_its_waiter() {
    for policy in ["noeviction", "volatile-lru", "allkeys-lru"] {
        let server = evicting(policy);
        let mut client = server.client();
        client.ok("LOCK.ACQUIRE l a 600000 READ");
        let mut first = server.blocked("LOCK.ACQUIRE l first 30 MAXWAIT 600000");
        let mut second = server.blocked("LOCK.ACQUIRE l second 600000 MAXWAIT 600000");
        exhaust(&mut client);
        assert!(client.call("LOCK.ACQUIRE new a 600000").error().starts_with("OOM"), "{policy}");
        assert_eq!(holders(&mut client, "l"), ["a"]);
        assert_eq!(client.call("LOCK.RELEASE l a"), 1);
        assert!(first.receive().int() < second.receive().int());
    }
}

#[test]
fn locks_alone_cannot_fill_memory_far_past_the_limit() {
    let server = evicting("allkeys-lru");
    let mut client = server.client();
    leave_room_for(&mut client, 200_000);
    let replies = on_each(&mut client, 5_000, "LOCK.ACQUIRE @ a 600000");
    let granted = replies.iter().filter(|reply| !reply.is_error()).count();
    assert!((100..1_200).contains(&granted), "{granted}");
    let released = on_each(&mut client, 5_000, "LOCK.RELEASE @ a");
    assert!(replies.iter().zip(released).all(|(reply, released)| released == i64::from(!reply.is_error())));
    wait_until("a lock is granted again", || !client.call("LOCK.ACQUIRE l a 600000").is_error());
}

#[test]
fn eviction_comes_to_rest_when_only_locks_are_left_even_with_waiters() {
    let server = evicting("allkeys-random");
    let mut client = server.client();
    on_each(&mut client, 200, "LOCK.ACQUIRE @ a 600000");
    let wait = |lock| server.blocked(format!("LOCK.ACQUIRE lock:{lock} b 600000 MAXWAIT 600000"));
    let _waiters: Vec<_> = (0..100).map(wait).collect();
    exhaust(&mut client);
    let evicted = client.statistic("evicted_keys");
    client.outlast(300);
    assert_eq!(client.statistic("evicted_keys"), evicted);
    assert_eq!(client.counter("locks_set_aside"), 200);
}

/// A client that leaves 40 MB of replies unread.
fn slow_client(server: &Server) -> Client {
    let (mut slow, text) = (server.client(), "x".repeat(10_000));
    (0..4_000).for_each(|_| slow.send(["ECHO", &text]));
    slow
}

/// Redis 8 refuses writes before its last keys are gone, and evicts a few more of them with each command.
fn await_set_aside(client: &mut Client, locks: usize) {
    wait_until("the locks are set aside", || {
        client.pipeline(["PING"; 100]);
        client.counter("locks_set_aside") >= locks as i64
    });
}

#[test]
fn a_slow_client_costs_each_lock_one_eviction_and_one_return() {
    const LOCKS: usize = 10_000;
    for policy in ["allkeys-lru", "allkeys-lfu", "allkeys-random"] {
        let server = evicting(policy);
        let mut client = server.client();
        // Locks that have come and gone must not count as present, whichever way they went.
        client.pipeline([
            "LOCK.ACQUIRE l a 600000",
            "COPY l copy DB 3",
            "DEBUG RELOAD",
            "RENAME l m",
            "DEL m",
        ]);
        on_each(&mut client, LOCKS - 1, "LOCK.ACQUIRE @ a 600000");
        leave_room_for(&mut client, 5_000_000);
        let slow = slow_client(&server);
        await_set_aside(&mut client, LOCKS);
        assert_eq!((client.statistic("evicted_keys"), client.counter("locks_restored")), (LOCKS as i64, 0));
        drop(slow);
        wait_until("the locks are back", || client.counter("locks_restored") >= LOCKS as i64);
        assert_eq!(client.call("DBSIZE"), LOCKS as i64 - 1);
        assert_eq!(client.statistic("evicted_keys"), LOCKS as i64, "{policy}");
        assert!(client.call("PTTL lock:0").int() > 0);
        assert_eq!(on_each(&mut client, LOCKS - 1, "LOCK.ACQUIRE @ rival 1"), vec![Reply::Nil; LOCKS - 1]);
    }
}

#[test]
fn writes_that_keep_coming_do_not_keep_the_locks_going_round() {
    const LOCKS: usize = 3_000;
    let server = evicting("allkeys-lru");
    let mut client = server.client();
    on_each(&mut client, LOCKS, "LOCK.ACQUIRE @ a 600000");
    let writes = (0..20_000).map(|key| format!("SET {key} v"));
    let replies = client.pipeline(["CONFIG SET maxmemory 1".to_owned()].into_iter().chain(writes));
    assert!(replies.last().unwrap().error().starts_with("OOM"));
    await_set_aside(&mut client, LOCKS);
    assert!(client.counter("locks_restored") < 5 * LOCKS as i64, "{}", client.counter("locks_restored"));
}

#[test]
fn a_key_in_another_database_is_evicted_before_any_lock_is_set_aside() {
    let server = evicting("allkeys-random");
    let mut client = server.client();
    on_each(&mut client, 300, "LOCK.ACQUIRE @ a 600000");
    client.ok("SELECT 9");
    client.pipeline((0..100).map(|key| format!("SETRANGE {key} 20000 v")));
    leave_room_for(&mut client, -1_000_000);
    // INFO's own memory and the AOF's buffer can keep `used_memory` over the limit, so the keys are counted.
    wait_until("most of that is evicted", || client.call("DBSIZE").int() < 70);
    assert!(client.counter("locks_restored") > 0);
    assert_eq!(client.counter("locks_set_aside"), 0);
}

#[test]
fn locks_that_barely_fitted_all_come_back_and_stay() {
    const LOCKS: usize = 20_000;
    let server = evicting("allkeys-lru");
    let mut client = server.client();
    on_each(&mut client, LOCKS, "LOCK.ACQUIRE @ a 600000");
    let limit = client.statistic("used_memory") + 400_000;
    client.ok("CONFIG SET maxmemory 1");
    await_set_aside(&mut client, LOCKS);
    client.ok(format!("CONFIG SET maxmemory {limit}"));
    wait_until("the locks are back", || client.call("DBSIZE") == LOCKS as i64);
    assert_eq!(client.counter("locks_set_aside"), LOCKS as i64);
}

#[test]
fn a_reader_behind_a_writer_that_leaves_gets_a_lock_that_is_set_aside() {
    let server = evicting("allkeys-lru");
    let mut client = server.client();
    client.ok("LOCK.ACQUIRE l a 600000 READ");
    let writer = server.blocked("LOCK.ACQUIRE l writer 600000 MAXWAIT 600000");
    let mut reader = server.blocked("LOCK.ACQUIRE l b 600000 READ MAXWAIT 600000");
    exhaust(&mut client);
    drop(writer);
    reader.receive().int();
}

#[test]
fn a_lock_that_is_set_aside_follows_swapdb_and_flush_and_its_keep_alive() {
    let server = evicting("allkeys-lru");
    let (mut client, mut keeper) = (server.client(), server.client());
    client.ok("LOCK.ACQUIRE l a 600000");
    keeper.ok("LOCK.ACQUIRE kept a 20 KEEPALIVE 600000");
    exhaust(&mut client);
    client.outlast(250);
    assert_eq!(client.call("LOCK.ACQUIRE kept b 1"), Reply::Nil);
    drop(keeper);
    wait_until("the keep-alive ends", || holders(&mut client, "kept").is_empty());
    client.pipeline(["SWAPDB 0 1", "FLUSHDB"]);
    assert!(holders(&mut client, "l").is_empty());
    client.ok("SELECT 1");
    assert_eq!(holders(&mut client, "l"), ["a"]);
    client.pipeline(["FLUSHDB", "CONFIG SET maxmemory 0"]);
    client.call("LOCK.ACQUIRE l b 600000").int();
}

#[test]
fn a_set_nx_that_takes_the_name_of_a_lock_set_aside_does_not_free_it() {
    let server = evicting("allkeys-lru");
    let mut client = server.client();
    client.ok("LOCK.ACQUIRE l a 600000");
    exhaust(&mut client);
    let calls =
        ["CONFIG SET maxmemory 0", "SET l old NX", "LOCK.ACQUIRE l b 1", "DEL l", "LOCK.ACQUIRE l b 1"];
    assert_eq!(client.pipeline(calls)[4], Reply::Nil);
    assert_eq!(client.call("LOCK.RELEASE l a"), 1);
}

#[test]
fn a_deleted_lock_never_comes_back() {
    let server = evicting("allkeys-lru");
    let mut client = server.client();
    for removal in ["DEL l", "UNLINK l", "SET l x", "LOCK.RELEASE l a", "FLUSHALL"] {
        // The string that takes the lock's name is evicted straight away.
        let calls = [
            "CONFIG SET maxmemory 1gb",
            "LOCK.ACQUIRE l a 600000",
            removal,
            "SET l x",
            "CONFIG SET maxmemory 1",
        ];
        assert!(client.pipeline(calls).iter().all(|reply| !reply.is_error()));
        await_no_keys(&server);
        assert_eq!(client.call("LOCK.INFO l"), Reply::Nil, "{removal}");
    }
    assert_eq!((client.statistic("evicted_keys"), client.counter("locks_restored")), (5, 0));
}

#[test]
fn del_frees_a_lock_that_was_put_back() {
    let server = evicting("volatile-lru");
    let replica = server.replica(&[]);
    let events = events_of(&server, "l", |client| {
        client.ok("LOCK.ACQUIRE l a 600000");
        assert_eq!(client.pipeline(["CONFIG SET maxmemory 1", "DEL l"])[1], 1);
        client.outlast(150);
        assert_eq!(client.call("LOCK.INFO l"), Reply::Nil);
    });
    assert_eq!(events, ["lock.acquire", "lock.restore", "del"]);
    await_same_data(&server, &replica);
}

#[test]
fn a_key_that_lost_its_ttl_is_removed_on_the_primary_after_a_reload_and_after_a_promotion() {
    let mut server = Server::with(&["maxmemory-policy volatile-ttl", "appendonly yes", "appendfsync always"]);
    for event in ["none", "reload", "restart", "promotion"] {
        let replica = (event == "promotion").then(|| server.replica(&[]));
        let mut client = server.client();
        client.ok("LOCK.ACQUIRE l a 600000");
        pin(&mut client);
        assert_eq!(client.call("LOCK.RENEW l a 500"), 1);
        assert!(client.call("PTTL l").int() < 0);
        match event {
            "reload" => drop(client.ok("DEBUG RELOAD")),
            "restart" => server.restart(),
            _ => replica.iter().for_each(|replica| replica.promote(&server)),
        }
        await_no_keys(replica.as_ref().unwrap_or(&server));
    }
}
