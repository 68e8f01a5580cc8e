//! Full memory, and memory given back.

use super::*;
use crate::support::wait_until;

#[test]
fn with_full_memory_values_are_served_and_nothing_new_is_started() {
    let server = Server::start();
    let client = &mut server.client();
    client.pipeline(["CACHE.SET fresh old FOREVER STALE 600000", "SET plain old"]);
    set_stale(client, "stale");
    let [filling, failing] = ["filling", "failing"].map(|key| lease(client, &format!("{key} GROUP g 2")));
    let mut parked = park(&server, "filling");
    client.ok("CONFIG SET maxmemory 1");

    for (key, status) in [("fresh", "hit"), ("plain", "hit"), ("stale", "stale")] {
        assert_eq!(client.read(&format!("{key} REFRESH")).shown(), (status, Some("old")));
        assert_eq!(get(client, key).status, status);
    }
    for call in ["GETOREXPIRE cold", "GETOREXPIRE failing MAXWAIT 600000", "SET cold v 1000"] {
        assert!(client.call(format!("CACHE.{call}")).error().starts_with("OOM"), "{call}");
    }
    assert_eq!(fill(client, "filling", filling, "v"), 0);
    assert!(parked.receive().error().starts_with("OOM"));
    assert_eq!(client.call(format!("CACHE.FAIL failing {failing} BACKOFF {LONG}")), 1);
    assert_eq!(client.read("failing").status, "failed");
    assert_eq!(client.call("CACHE.MARKSTALE fresh plain"), 2);
    assert_eq!(get(client, "fresh").status, "stale");

    client.ok("CONFIG SET maxmemory 0");
    assert_eq!(fill(client, "filling", filling, "v"), 0, "the refused fill ended its lease");
    assert_eq!(client.read("filling GROUP g 1").status, "load");
}

#[test]
fn a_waiter_whose_turn_comes_with_full_memory_gets_the_error() {
    let server = Server::start();
    let client = &mut server.client();
    lease(client, "k");
    let mut parked = park(&server, "k");
    client.pipeline(["CONFIG SET maxmemory 1", "DEL k"]);
    assert!(parked.receive().error().starts_with("OOM"));
}

#[test]
fn a_cache_that_lives_at_its_limit_by_eviction_refuses_nothing() {
    let server = Server::with(&["maxmemory 4mb", "maxmemory-policy volatile-ttl"]);
    let client = &mut server.client();
    let value = "x".repeat(10_000);
    for key in (0..800).map(|key| key.to_string()) {
        let lease = lease(client, &key);
        // The pending miss has the longest TTL, so it is not the one evicted.
        assert_eq!(fill(client, &key, lease, &value), 1);
    }
    assert!(client.statistic("evicted_keys") > 100);
}

/// Each way to leave something behind, at several times what the bound holds. The keys themselves are flushed.
fn assert_groups_stay_bounded(count: usize) {
    let long = "n".repeat(200);
    let floods = [
        (format!("GROUP {long}# 1 BREAKER 1 600000"), true),
        ("GROUP # 1 BREAKER 1 600000 LEASE 1".into(), false),
        ("GROUP one 1000000 LEASE 1".into(), false),
        ("GROUP full 1".into(), false),
    ];
    for (options, fails) in floods {
        let server = Server::with(&["appendonly no"]);
        let client = &mut server.client();
        lease(client, "held GROUP full 1");
        let (before, mut most) = (client.statistic("used_memory"), 0);
        for keys in Vec::from_iter(0..count).chunks(10_000) {
            let reads = client.pipeline(
                keys.iter()
                    .map(|key| format!("CACHE.GETOREXPIRE # {options}").replace('#', &key.to_string())),
            );
            let failed = keys.iter().zip(reads).filter(|_| fails);
            client.pipeline(failed.map(|(key, read)| format!("CACHE.FAIL {key} {}", read.read().lease())));
            client.ok("FLUSHALL SYNC");
            most = most.max(client.statistic("used_memory") - before);
        }
        println!("{count} of {options:.20}: {most} bytes");
        assert!(most < 18 << 20, "{options}: {most} bytes");
        assert_eq!(client.read("other GROUP full 1").status, "wait", "a running load is never forgotten");
    }
}

#[test]
fn what_groups_remember_is_bounded() {
    assert_groups_stay_bounded(200_000);
}

#[test]
#[ignore = "slow"]
fn a_million_failing_groups_stay_within_the_bound() {
    assert_groups_stay_bounded(1_000_000);
}

#[test]
#[ignore = "slow"]
fn a_million_abandoned_misses_and_one_off_groups_leave_no_memory_behind() {
    for options in ["", "GROUP # 1 BREAKER 1 1000"] {
        let server = Server::start();
        let client = &mut server.client();
        let before = client.statistic("used_memory");
        let misses =
            (0..1_000_000).map(|key| format!("CACHE.GETOREXPIRE # {options}").replace('#', &key.to_string()));
        server.client().pipeline(misses);
        assert_eq!(client.counter("loads"), 1_000_000);
        client.outlast(40_000);
        wait_until("all is forgotten", || client.call("DBSIZE") == 0 && client.counter("groups") == 0);
        wait_until("the memory is back", || client.statistic("used_memory") < before + (2 << 20));
        let [peak, after] = ["used_memory_peak", "used_memory"].map(|field| client.statistic(field));
        println!("with {options:?}: {before} bytes before, {peak} at the peak, {after} after");
    }
}
