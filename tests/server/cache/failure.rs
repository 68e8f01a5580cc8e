//! FAIL, the back-off and the breaker.

use super::*;
use crate::support::wait_for;
use crate::support::wait_until;

fn fail(client: &mut Client, key: &str, lease: i64, backoff: i64) -> Reply {
    client.call(format!("CACHE.FAIL {key} {lease} BACKOFF {backoff}"))
}

#[test]
fn during_the_backoff_readers_get_the_value_there_is_or_failed() {
    let server = Server::start();
    let client = &mut server.client();
    client.ok("CACHE.SET hit old FOREVER");
    set_stale(client, "stale");
    for (key, value) in [("hit", Some("old")), ("stale", Some("old")), ("failed", None)] {
        let lease = lease(client, &format!("{key} REFRESH"));
        assert_eq!([fail(client, key, lease, LONG), fail(client, key, lease, LONG)], [1, 0]);
        assert_eq!(fill(client, key, lease, "late"), 0);
        assert_eq!(client.read(&format!("{key} REFRESH MAXWAIT {LONG}")).shown(), (key, value));
    }
    assert_eq!(get(client, "failed").status, "miss", "a failure is not an absent mark");
}

#[test]
fn a_failed_miss_is_kept_for_the_backoff_which_is_a_second_by_default() {
    let server = Server::start();
    let client = &mut server.client();
    let lease = lease(client, "k");
    let before = client.now();
    let replies = client.pipeline(["MULTI", &format!("CACHE.FAIL k {lease}"), "PEXPIRETIME k", "EXEC"]);
    assert!((before..=client.now()).contains(&(replies[3].items()[1].int() - 1_000)));
}

#[test]
fn only_the_newest_lease_can_fail() {
    let server = Server::start();
    let client = &mut server.client();
    let (older, newest) = (lapsed_lease(client, "k"), lapsed_lease(client, "k"));
    assert_eq!(fail(client, "k", older, LONG), 0);
    assert_eq!(*client.call("CACHE.INFO k").field("backoff-ms"), 0);
    assert_eq!(fail(client, "k", newest, LONG), 1);
}

#[test]
fn a_failure_answers_every_parked_reader() {
    let server = Server::start();
    let client = &mut server.client();
    let lease = lease(client, "k");
    let readers = [park(&server, "k"), park(&server, "k")];
    fail(client, "k", lease, LONG);
    for mut reader in readers {
        let read = reader.receive().read();
        assert_eq!((read.shown(), read.ms), (("failed", None), LONG));
    }
}

#[test]
fn backoff_0_hands_the_lease_to_the_oldest_waiter_and_is_no_failure() {
    let server = Server::start();
    let client = &mut server.client();
    let arguments = "k GROUP g 1 BREAKER 1 600000";
    let mut held = lease(client, arguments);
    for mut reader in [park(&server, arguments), park(&server, arguments), park(&server, "k")] {
        assert_eq!(fail(client, "k", held, 0), 1);
        held = reader.receive().read().lease();
    }
    assert_eq!(fail(client, "k", held, 0), 1);
    assert_eq!((client.counter("failures"), client.call("DBSIZE").int()), (0, 0));
}

/// Fails five leases, which must come `pace` ms apart, and then lets the database recover.
fn assert_outage_is_paced(mut arguments: impl FnMut() -> (String, &'static str), backoff: i64, pace: i64) {
    let server = Server::start();
    let client = &mut server.client();
    let mut next_lease = |client: &mut Client| {
        wait_for("a lease is granted", || {
            let (key, options) = arguments();
            let read = client.read(&format!("{key} MAXWAIT {LONG} {options}"));
            assert!(read.status == "load" || (read.status == "failed" && read.ms <= pace), "{read:?}");
            read.lease.map(|lease| (key, lease))
        })
    };
    let start = client.now();
    for _ in 0..5 {
        let (key, lease) = next_lease(client);
        fail(client, &key, lease, backoff);
    }
    let (key, lease) = next_lease(client);
    assert!(client.now() - start >= 5 * pace);
    assert_eq!(fill(client, &key, lease, "back"), 1);
    let (key, options) = arguments();
    assert_ne!(client.read(&format!("{key} {options}")).status, "failed");
}

#[test]
fn a_failing_key_sees_one_query_per_backoff_and_recovers_by_itself() {
    assert_outage_is_paced(|| ("k".into(), ""), 40, 40);
}

#[test]
fn a_failing_group_sees_one_probe_per_pause_and_recovers_by_itself() {
    let mut keys = 0..;
    assert_outage_is_paced(|| (keys.next().unwrap().to_string(), "GROUP g 9 BREAKER 1 40"), LONG, 40);
}

#[test]
fn an_opening_breaker_answers_the_waiters_and_a_void_fill_closes_it() {
    const GROUP: &str = "GROUP g 3 BREAKER 2 600000";
    let server = Server::start();
    let client = &mut server.client();
    set_stale(client, "stale");
    lapsed_lease(client, &format!("ran-out {GROUP}"));
    let [slow, _, broken] = ["slow", "hung", "broken"].map(|key| lease(client, &format!("{key} {GROUP}")));
    let readers = [park(&server, &format!("slow {GROUP}")), park(&server, &format!("queued {GROUP}"))];
    fail(client, "broken", broken, 1);
    for mut reader in readers {
        assert_eq!(reader.receive().read().status, "failed");
    }
    assert_about(client.read(&format!("cold {GROUP}")).ms, LONG);
    assert_eq!(client.read(&format!("stale {GROUP}")).shown(), ("stale", Some("old")));
    assert!(client.info("cachewall_group0").contains(",open=1,"));

    client.ok("DEL slow");
    assert_eq!(client.call(format!("CACHE.ABSENT slow {slow}")), 0);
    assert_eq!(client.read(&format!("cold {GROUP}")).status, "load");
}

#[test]
fn nobody_is_parked_behind_a_probe_that_hangs() {
    const GROUP: &str = "GROUP g 1 BREAKER 1 1 MAXWAIT 600000";
    let server = Server::start();
    let client = &mut server.client();
    lapsed_lease(client, &format!("ran-out {GROUP}"));
    client.outlast(1);
    lease(client, &format!("probe {GROUP}"));
    client.outlast(1);
    for key in ["probe", "other"] {
        assert_eq!(client.read(&format!("{key} {GROUP}")).status, "failed");
    }
}

#[test]
fn one_key_that_always_fails_does_not_harm_its_group() {
    const GROUP: &str = "GROUP g 1 BREAKER 2 600000";
    let server = Server::start();
    let client = &mut server.client();
    for _ in 0..10 {
        let lease = lease(client, &format!("broken {GROUP}"));
        fail(client, "broken", lease, 1);
        client.outlast(1);
    }
    assert_eq!(client.read(&format!("healthy {GROUP}")).status, "load");
}

#[test]
fn malformed_ids_do_not_open_the_breaker() {
    let server = Server::start();
    let client = &mut server.client();
    let group = "GROUP db 10 BREAKER 2 600000";
    for key in 0..5 {
        let lease = lease(client, &format!("{key} {group}"));
        assert_eq!(client.call(format!("CACHE.FAIL {key} {lease} keyonly BACKOFF {LONG}")), 1);
        assert_eq!(client.read(&format!("{key} {group}")).status, "failed");
    }
    assert_eq!(client.read(&format!("good {group}")).status, "load");
}

#[test]
fn a_write_pause_or_a_stall_opens_no_breaker() {
    for outage in ["CLIENT PAUSE 1000 WRITE", "DEBUG SLEEP 1"] {
        let server = Server::durable();
        let client = &mut server.client();
        let group = "GROUP db 10 BREAKER 1 600000";
        let held = (0..10).map(|key| lease(client, &format!("held{key} {group}"))).collect::<Vec<_>>();
        let _next: Vec<_> =
            (0..10).map(|key| park(&server, &format!("short{key} LEASE 500 {group}"))).collect();
        let waiters: Vec<_> =
            (0..10).map(|key| park(&server, &format!("{key} LEASE {LONG} {group}"))).collect();
        client
            .pipeline(held.iter().enumerate().map(|(key, lease)| format!("CACHE.ABSENT held{key} {lease}")));
        wait_until("the short leases are granted", || client.counter("loads") >= 20);
        client.ok(outage);
        for mut waiter in waiters {
            assert_eq!(waiter.receive().read().status, "load", "{outage}");
        }
    }
}
