//! What the eviction policies do to keys that are new and seldom read.

use super::*;
use crate::support::wait_until;

const EACH: usize = 300;

/// Fills the server several times over with values that are each read a few times.
fn churn(client: &mut Client) {
    let value = "v".repeat(2_000);
    for round in 0..60 {
        let key = |key| format!("filler:{round}:{key}");
        client.pipeline((0..100).flat_map(|index| {
            [format!("SET {} {value} EX 900", key(index)), format!("STRLEN {}", key(index))]
        }));
    }
    assert!(client.statistic("evicted_keys") > 2_000);
}

#[test]
fn lfu_spares_pending_misses_bans_and_shut_latches() {
    for policy in ["allkeys-lfu", "volatile-lfu"] {
        let server = Server::with(&["maxmemory 8mb", &format!("maxmemory-policy {policy}")]);
        let mut client = server.client();
        let calls =
            ["CACHE.GETOREXPIRE miss:# LEASE 600000", "RATE.BAN ban:# 600000", "LATCH.SET latch:# 1 600000"];
        client.pipeline((0..EACH).flat_map(|key| calls.map(|call| call.replace('#', &key.to_string()))));
        churn(&mut client);
        for kind in ["miss", "ban", "latch"] {
            assert_eq!(client.ok(format!("KEYS {kind}:*")).items().len(), EACH, "{policy}: {kind}");
        }
    }
}

#[test]
fn a_ban_and_a_latch_are_spared_on_a_replica_and_after_restore_too() {
    let lfu = ["maxmemory-policy allkeys-lfu"];
    let server = Server::with(&lfu);
    let (replica, mut client) = (server.replica(&lfu), server.client());
    client.pipeline([
        "RATE.TAKE ban 1 600000 BAN 600000",
        "RATE.TAKE ban 1 600000 BAN 600000",
        "LATCH.SET latch 1 600000",
        "RATE.TAKE plain 5 600000",
    ]);
    let restore = client.restore_call("ban", "restored").unwrap();
    client.ok(&restore);
    replica.catch_up_with(&server);
    for mut client in [client, replica.client()] {
        for key in ["ban", "latch", "restored"] {
            wait_until("the key is spared", || client.ok(["OBJECT", "FREQ", key]).int() > 250);
        }
        assert!(client.ok("OBJECT FREQ plain").int() < 10);
    }
}

#[test]
fn a_filled_value_has_the_frequency_that_its_reads_earned() {
    let server = Server::with(&["maxmemory-policy allkeys-lfu", "lfu-decay-time 0"]);
    let client = &mut server.client();
    let frequency = |client: &mut Client| client.ok("OBJECT FREQ k").int();
    for (reads, earned) in [(0, 5..=6), (1_000, 15..=25)] {
        client.ok("DEL k");
        let lease = lease(client, "k");
        client.pipeline((0..reads).map(|_| "CACHE.GETOREXPIRE k"));
        assert_eq!(frequency(client), 255);
        fill(client, "k", lease, "row");
        assert!(earned.contains(&frequency(client)), "{reads} reads: {}", frequency(client));
    }
    let before = frequency(client);
    let refresh = lease(client, "k REFRESH");
    fill(client, "k", refresh, "row");
    assert!((before..before + 4).contains(&frequency(client)), "a refresh keeps it");
    client.pipeline(["DEL k", "SET k plain"].into_iter().chain(["GET k"; 1_000]));
    let refresh = lease(client, "k REFRESH");
    fill(client, "k", refresh, "row");
    assert!(frequency(client) > 12, "and so does a plain string that becomes an entry");
}

#[test]
fn the_log_warns_of_volatile_ttl_once() {
    let warnings = |server: &Server| server.log().matches("volatile-ttl evicts pending misses").count();
    let (from_start, later) = (Server::with(&["maxmemory-policy volatile-ttl"]), Server::start());
    wait_until("the log has the warning", || warnings(&from_start) == 1);
    assert_eq!(warnings(&later), 0);
    later.client().pipeline(
        ["volatile-ttl", "allkeys-lru", "volatile-ttl"]
            .map(|policy| format!("CONFIG SET maxmemory-policy {policy}")),
    );
    assert_eq!(warnings(&later), 1);
}
