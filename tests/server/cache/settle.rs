//! Settle times, by key and by tag.

use super::{LONG, assert_about, get, lease, ttl};
use crate::support::{Client, Server, wait_until};

const PURGES: [&str; 2] = ["CACHE.PURGE k", "CACHE.PURGETAGS 1 t"];

/// The longest settle time.
const MINUTE: i64 = 60_000;

/// Runs a test once for each kind of purge, each time on a new server.
fn by_key_and_by_tag(test: impl Fn(&Server, &mut Client, &str)) {
    for purge in PURGES {
        let server = Server::start();
        test(&server, &mut server.client(), purge);
    }
}

fn set(client: &mut Client, options: &str) {
    client.ok(format!("CACHE.SET k v {LONG} STALE {LONG} JITTER 0 TAGS 1 t {options}"));
}

#[test]
fn whatever_is_stored_meanwhile_is_cut_and_replicas_show_it() {
    by_key_and_by_tag(|server, client, purge| {
        let replica = server.replica(&[]);
        assert_eq!(client.call(format!("{purge} SETTLE {MINUTE}")), 0);
        let stores = [
            "CACHE.FILL k # v FOREVER STALE FOREVER TAGS 1 t",
            "CACHE.ABSENT k # TTL 600000 TAGS 1 t",
            "CACHE.SET k v FOREVER TAGS 2 s t",
        ];
        for (store, removal) in stores.into_iter().zip(["DEL k", "FLUSHALL", "UNLINK k"]) {
            let lease = lease(client, "k");
            client.ok(store.replace('#', &lease.to_string()));
            replica.catch_up_with(server);
            assert_about(get(client, "k").ms, MINUTE);
            assert_about(ttl(client, "k"), MINUTE);
            assert_about(get(&mut replica.client(), "k").ms, MINUTE);
            client.ok(removal);
        }
        client.ok("CACHE.SET other v FOREVER TAGS 1 other");
        assert_eq!(get(client, "other").ms, -1);
        client.ok("SELECT 1");
        set(client, "");
        assert_about(get(client, "k").ms, LONG);
    });
}

#[test]
fn a_row_from_a_snapshot_is_stored_only_outside_it() {
    for store in ["CACHE.FILL k # v FOREVER SNAPSHOT TAGS 1 t", "CACHE.ABSENT k # TAGS 1 t snapshot"] {
        by_key_and_by_tag(|_, client, purge| {
            for (settle, is_stored) in [(0, 1), (MINUTE, 0)] {
                client.ok(format!("{purge} SETTLE {settle}"));
                let lease = lease(client, "k");
                assert_eq!(client.call(store.replace('#', &lease.to_string())), is_stored);
            }
            assert_eq!(client.read("k").status, "load");
        });
    }
}

#[test]
fn it_outlasts_the_eviction_of_its_key() {
    by_key_and_by_tag(|_, client, purge| {
        client.ok(format!("{purge} SETTLE {MINUTE}"));
        set(client, "");
        client.ok("CONFIG SET maxmemory-policy allkeys-lru maxmemory 1");
        wait_until("the key is evicted", || client.statistic("evicted_keys") == 1);
        client.ok("CONFIG SET maxmemory 0");
        assert_eq!(get(client, "k").status, "miss");
        set(client, "");
        assert_about(get(client, "k").ms, MINUTE);
    });
}

#[test]
fn at_its_end_a_value_is_gone_or_stale_and_a_late_fill_is_refused() {
    by_key_and_by_tag(|_, client, purge| {
        for (how, status) in [("", "miss"), ("SOFT", "stale")] {
            let store = format!("CACHE.SET k v {LONG} STALE {LONG} TAGS 1 t");
            let purge = format!("{purge} {how} SETTLE 200");
            let reload = format!("CACHE.GETOREXPIRE k REFRESH LEASE {LONG}");
            // Tried again if the machine was too slow for all three to fall within the time.
            let mut late = 0;
            wait_until("a lease is granted within the settle time", || {
                let start = client.now();
                late = client.pipeline([purge.as_str(), &store, &reload])[2].read().lease();
                client.now() < start + 200
            });
            client.outlast(200);
            assert_eq!(get(client, "k").status, status, "{purge}");
            assert_eq!(client.call(format!("CACHE.FILL k {late} old {LONG} TAGS 1 t")), 0, "{purge}");
            let next = lease(client, "k");
            assert_eq!(client.call(format!("CACHE.FILL k {next} new FOREVER TAGS 1 t")), 1);
            assert_eq!(get(client, "k").ms, -1);
        }
    });
}

#[test]
fn nothing_slides_past_it() {
    by_key_and_by_tag(|_, client, purge| {
        client.ok(format!("{purge} SETTLE {MINUTE}"));
        client.ok(format!("CACHE.SET k v {LONG} SLIDING TAGS 1 t"));
        assert_about(client.read("k").ms, MINUTE);
        assert_about(ttl(client, "k"), MINUTE);
    });
}

#[test]
fn overlapping_times_end_with_the_last_and_strictly_if_any_was_strict() {
    by_key_and_by_tag(|_, client, purge| {
        client.ok(format!("{purge} SOFT SETTLE {MINUTE}"));
        set(client, "");
        assert_about(get(client, "k").ms, MINUTE);
        assert_about(ttl(client, "k"), MINUTE + LONG);
        for later in ["SETTLE 30000", "SOFT SETTLE 1", "SETTLE 0"] {
            client.ok(format!("{purge} {later}"));
            set(client, "");
            assert_about(ttl(client, "k"), MINUTE);
        }
    });
}

#[test]
fn of_two_writers_within_the_time_neither_lasts() {
    let server = Server::start();
    let mut client = server.client();
    set(&mut client, "SETTLE 30000");
    assert_about(get(&mut client, "k").ms, LONG);
    set(&mut client, "");
    assert_about(ttl(&mut client, "k"), 30_000);
    set(&mut client, &format!("SETTLE {MINUTE}"));
    assert_about(ttl(&mut client, "k"), MINUTE);
}
