//! Freshness, staleness, jitter, sliding and early refresh.

use super::*;
use crate::support::wait_for;

#[test]
fn a_value_is_fresh_then_stale_then_gone() {
    let server = Server::start();
    let client = &mut server.client();
    client.ok("CACHE.SET fresh v 100000 STALE 200000 JITTER 0");
    assert_about(get(client, "fresh").ms, 100_000);
    assert_about(client.read("fresh").ms, 100_000);
    assert_about(ttl(client, "fresh"), 300_000);

    set_stale(client, "stale");
    assert_eq!((get(client, "stale").shown(), get(client, "stale").ms), (("stale", Some("old")), 0));

    client.pipeline(["CACHE.SET a v 1 STALE 1", "CACHE.SET b v 1", "CACHE.SET c v 1 STALE 0"]);
    client.outlast(2);
    assert_eq!(client.call("EXISTS a b c"), 0);
}

#[test]
fn either_forever_leaves_no_ttl_also_through_a_lease() {
    let server = Server::start();
    let client = &mut server.client();
    for age in ["FOREVER", "forever STALE 5", "5 STALE forever", "FOREVER STALE FOREVER SLIDING"] {
        client.ok("SET k plain PX 100000");
        client.ok(format!("CACHE.SET k v {age}"));
        assert_eq!(ttl(client, "k"), -1, "{age}");
        let lease = lease(client, "k REFRESH");
        assert_eq!(ttl(client, "k"), -1, "{age}");
        assert_eq!(fill(client, "k", lease, "v"), 1);
        assert_about(ttl(client, "k"), LONG);
    }
    client.ok("CACHE.SET k v FOREVER");
    assert_eq!((client.read("k").ms, get(client, "k").ms), (-1, -1));
}

#[test]
fn nothing_is_served_past_its_end_while_a_script_freezes_the_servers_clock() {
    let server = Server::start();
    let script = "redis.call('CACHE.SET', KEYS[1], 'v', 2)
        while redis.call('CACHE.GET', KEYS[1])[1].ok == 'hit' do end
        return redis.call('CACHE.GETOREXPIRE', KEYS[1])";
    assert_eq!(server.client().call(["EVAL", script, "1", "k"]).read().shown(), ("load", None));
}

#[test]
fn keys_written_together_expire_spread_over_the_jitter_range() {
    const FRESH: i64 = 1_000_000_000;
    let server = Server::start();
    let client = &mut server.client();
    let assert_spread = |client: &mut Client, keys: i64, percent: i64| {
        let mut fifths = [0; 5];
        for ttl in client.pipeline((0..keys).map(|key| format!("PTTL {key}"))) {
            let cut = FRESH - ttl.int();
            assert!((0..FRESH * percent / 100 + 60_000).contains(&cut), "{cut}");
            fifths[(cut * 500 / percent / FRESH).min(4) as usize] += 1;
        }
        assert!(fifths.iter().all(|count| (keys / 8..keys * 2 / 7).contains(count)), "{fifths:?}");
        client.ok("FLUSHALL");
    };
    client.pipeline((0..10_000).map(|key| format!("CACHE.SET {key} v {FRESH}")));
    assert_spread(client, 10_000, 10);
    client.ok("CONFIG SET cachewall.jitter-percent 30");
    for (command, rest, percent) in
        [("FILL", format!("v {FRESH} JITTER 50"), 50), ("ABSENT", format!("TTL {FRESH}"), 30)]
    {
        let reads = client.pipeline((0..2_000).map(|key| format!("CACHE.GETOREXPIRE {key}")));
        let leases = reads.iter().map(|reply| reply.read().lease()).enumerate();
        client.pipeline(leases.map(|(key, lease)| format!("CACHE.{command} {key} {lease} {rest}")));
        assert_spread(client, 2_000, percent);
    }
}

#[test]
fn an_absent_mark_lasts_its_ttl_and_is_never_stale() {
    let server = Server::with(&["cachewall.jitter-percent 0"]);
    let client = &mut server.client();
    let first = lease(client, "a");
    assert_eq!(client.call(format!("CACHE.ABSENT a {first}")), 1);
    assert_eq!(client.read("a REFRESH").shown(), ("absent", None));
    assert_about(get(client, "a").ms, 60_000);
    assert_about(ttl(client, "a"), 60_000);

    set_stale(client, "b");
    let second = lease(client, "b");
    assert_eq!(client.call(format!("CACHE.ABSENT b {second} TTL 1")), 1);
    client.outlast(1);
    assert_eq!(client.read("b").shown(), ("load", None));
}

#[test]
fn sliding_restarts_the_freshness_once_a_tenth_has_passed() {
    let server = Server::start();
    let client = &mut server.client();
    client.ok(format!("CACHE.SET young v {LONG} SLIDING JITTER 0"));
    client.ok("CACHE.SET k v 5000 STALE 100000 SLIDING JITTER 0");
    let ends =
        |client: &mut Client| ["young", "k"].map(|key| client.call(format!("PEXPIRETIME {key}")).int());
    let before = ends(client);
    client.outlast(500);
    assert!(get(client, "k").ms < 4_500);
    assert_eq!(ends(client), before, "CACHE.GET does not slide");
    assert_eq!(client.read("young").status, "hit");
    let slid = client.read("k");
    assert_eq!((slid.shown(), slid.ms), (("hit", Some("v")), 5_000));
    let after = ends(client);
    assert!(after[0] == before[0] && after[1] >= before[1] + 500, "{before:?} {after:?}");
}

#[test]
fn one_reader_refreshes_early_unless_that_is_turned_off() {
    let server = Server::start();
    let client = &mut server.client();
    // Gives the last moment's reads of a value that took a while to load.
    let mut last_reads = |setting: &str| {
        client.pipeline([format!("CONFIG SET cachewall.early-refresh {setting}"), "DEL k".into()]);
        let lease = lease(client, "k");
        client.outlast(200);
        client.ok(format!("CACHE.FILL k {lease} v 400 JITTER 0"));
        assert!(client.call("CACHE.INFO k").field("load-ms").int() > 200);
        client.outlast(200);
        let reads = client.pipeline(["CACHE.GETOREXPIRE k"; 10]);
        let reads: Vec<_> = reads.iter().map(Reply::read).collect();
        // A stalled machine can miss the moment.
        reads.iter().all(|read| read.value.is_some()).then_some(reads)
    };
    let reads = wait_for("the value is read in time", || last_reads("yes"));
    assert_eq!((reads[0].shown(), count(&reads, ("hit", Some("v")))), (("refresh", Some("v")), 9));
    let reads = wait_for("the value is read in time", || last_reads("no"));
    assert_eq!(count(&reads, ("hit", Some("v"))), 10);
}

#[test]
fn refresh_makes_a_fresh_value_due_for_one_caller() {
    let server = Server::start();
    let client = &mut server.client();
    client.ok(format!("CACHE.SET k old {LONG}"));
    let refresh = client.read("k REFRESH LEASE 77000");
    assert_eq!((refresh.shown(), refresh.ms), (("refresh", Some("old")), 77_000));
    assert_eq!(client.read("k REFRESH").shown(), ("hit", Some("old")));
    assert_eq!(client.read("k").shown(), ("hit", Some("old")));
    assert_eq!(fill(client, "k", refresh.lease(), "new"), 1);
    assert_eq!(client.read("k").shown(), ("hit", Some("new")));
    assert_eq!(client.read("cold REFRESH").shown(), ("load", None));
}

#[test]
fn markstale_keeps_only_values_that_were_written_with_stale() {
    let server = Server::start();
    let client = &mut server.client();
    client.ok("CACHE.SET soft v FOREVER STALE 100000");
    client.ok("CACHE.SET strict v FOREVER");
    let (absent, _) = (lease(client, "absent"), lease(client, "pending"));
    client.pipeline([format!("CACHE.ABSENT absent {absent}"), "SET plain v".into(), "HSET hash f v".into()]);
    client.pipeline(["LOCK.ACQUIRE lock t 600000", "RATE.BAN rate 600000"]);
    assert_eq!(client.call("CACHE.MARKSTALE hash soft strict absent pending plain lock rate missing"), 5);
    assert_eq!((client.call("EXISTS soft hash lock rate").int(), client.call("DBSIZE").int()), (4, 4));
    assert_eq!(get(client, "soft").shown(), ("stale", Some("v")));
    assert_about(ttl(client, "soft"), 100_000);

    let end = client.call("PEXPIRETIME soft");
    client.outlast(2);
    assert_eq!(client.read("soft").shown(), ("refresh", Some("v")));
    assert_eq!(client.call("CACHE.MARKSTALE soft"), 1);
    assert_eq!(client.call("PEXPIRETIME soft"), end);
}

#[test]
fn markstale_counts_a_key_once() {
    let server = Server::start();
    let client = &mut server.client();
    client.pipeline(["CACHE.SET a row 600000 STALE 600000", "CACHE.SET b row 600000"]);
    assert_eq!(client.call("CACHE.MARKSTALE a b a b"), 2);
}
