//! What others see of the cache: WATCH, client tracking, notifications and INFO.

use super::*;

/// Commands that prepare `k`, and a call that then changes nothing.
const READS_THAT_WRITE_NOTHING: &[(&[&str], &str)] = &[
    (&["CACHE.SET k v 600000"], "CACHE.GETOREXPIRE k GROUP g 1"),
    (&["CACHE.SET k v 600000 SLIDING"], "CACHE.GETOREXPIRE k"),
    (&["SET k 12"], "CACHE.GETOREXPIRE k"),
    (&["CACHE.SET k v 600000", "CACHE.GETOREXPIRE k REFRESH LEASE 600000"], "CACHE.GETOREXPIRE k REFRESH"),
    (
        &["CACHE.SET k v 600000 STALE 600000", "CACHE.MARKSTALE k", "CACHE.GETOREXPIRE k LEASE 600000"],
        "CACHE.GETOREXPIRE k",
    ),
    (&["CACHE.GETOREXPIRE k LEASE 600000"], "CACHE.GETOREXPIRE k"),
    (&["CACHE.GETOREXPIRE k LEASE 600000"], "CACHE.FILL k 1 v 1000"),
    (&["CACHE.SET k v 600000"], "CACHE.INFO k"),
];

/// A client that watches and tracks `k`.
struct Observer(Client);

impl Observer {
    fn of(server: &Server) -> Self {
        let mut client = server.client().resp3();
        client.pipeline(["CLIENT TRACKING ON", "CACHE.GET k", "WATCH k"]);
        Self(client)
    }

    /// Whether it was sent an invalidation, and whether its transaction is aborted.
    fn was_told(mut self) -> (bool, bool) {
        let is_invalidated = matches!(self.0.call("MULTI"), Reply::Push(_));
        if is_invalidated {
            self.0.receive();
        }
        (is_invalidated, self.0.call("EXEC") == Reply::Nil)
    }
}

#[test]
fn a_read_without_a_lease_is_not_replicated_and_tells_nobody() {
    let server = Server::with(&["appendonly yes", "appendfsync no"]);
    let client = &mut server.client();
    for (setup, read) in READS_THAT_WRITE_NOTHING {
        client.pipeline([&["DEL k"], *setup].concat());
        let (observer, written) = (Observer::of(&server), client.info("aof_current_size"));
        client.ok(*read);
        assert_eq!(observer.was_told(), (false, false), "{setup:?} {read}");
        assert_eq!(client.info("aof_current_size"), written, "{setup:?} {read}");
    }
}

#[test]
fn every_change_reaches_tracking_watch_and_subscribers() {
    let server = Server::with(&["notify-keyspace-events KA"]);
    let (client, mut subscriber) = (&mut server.client(), server.client());
    subscriber.ok("SUBSCRIBE __keyspace@0__:k");
    let mut held = String::new();
    for (change, events) in [
        ("CACHE.GETOREXPIRE k", &["cache.lease"][..]),
        ("CACHE.FAIL k # BACKOFF 0", &["cache.fail", "del"]),
        ("CACHE.GETOREXPIRE k", &["cache.lease"]),
        ("CACHE.FILL k # v 600000 STALE 600000", &["cache.fill"]),
        ("CACHE.MARKSTALE k", &["cache.markstale"]),
        ("CACHE.GETOREXPIRE k", &["cache.lease"]),
        ("CACHE.ABSENT k #", &["cache.absent"]),
        ("CACHE.SET k v 600000", &["cache.set"]),
        ("CACHE.GETOREXPIRE k REFRESH", &["cache.lease"]),
        ("CACHE.FAIL k #", &["cache.fail"]),
        ("CACHE.MARKSTALE k", &["cache.markstale", "del"]),
        ("CACHE.SET k v 5000 SLIDING", &["cache.set"]),
        ("CACHE.GETOREXPIRE k", &["cache.slide"]),
    ] {
        if events == ["cache.slide"] {
            client.outlast(500);
        }
        let observer = Observer::of(&server);
        let reply = client.ok(change.replace('#', &held));
        if events == ["cache.lease"] {
            held = reply.read().lease().to_string();
        }
        assert_eq!(observer.was_told(), (true, true), "{change}");
        events.iter().for_each(|event| assert_eq!(subscriber.receive().items()[2], *event, "{change}"));
    }
}

#[test]
fn a_client_that_tracks_a_replica_hears_of_the_primarys_changes() {
    let server = Server::start();
    let (client, replica) = (&mut server.client(), server.replica(&[]));
    for change in ["CACHE.SET k v 600000 STALE 600000", "CACHE.MARKSTALE k", "CACHE.SET k new 600000"] {
        let observer = Observer::of(&replica);
        client.ok(change);
        replica.catch_up_with(&server);
        assert!(observer.was_told().0, "{change}");
    }
}

#[test]
fn each_answer_moves_its_own_counter() {
    let server = Server::start();
    let client = &mut server.client();
    set_stale(client, "old");
    let counters = |client: &mut Client| {
        let names =
            "hits stale_hits absent_hits misses loads refreshes waits failures failed_reads fills_refused";
        names.split(' ').map(|name| (name, client.counter(name))).collect::<Vec<_>>()
    };
    let (mut expected, mut held) = (counters(client), String::new());
    for (call, counter) in [
        ("GET a", "misses"),
        ("GETOREXPIRE a", "loads"),
        ("GETOREXPIRE a", "waits"),
        ("GETOREXPIRE a MAXWAIT 1", "waits"),
        ("FILL a # v 600000", ""),
        ("FILL a # v 600000", "fills_refused"),
        ("ABSENT a #", "fills_refused"),
        ("FAIL a #", ""),
        ("GETOREXPIRE a", "hits"),
        ("GET a", "hits"),
        ("GETOREXPIRE old", "refreshes"),
        ("GETOREXPIRE old", "stale_hits"),
        ("ABSENT old #", ""),
        ("GETOREXPIRE old", "absent_hits"),
        ("GETOREXPIRE b", "loads"),
        ("FAIL b # BACKOFF 600000", "failures"),
        ("GETOREXPIRE b", "failed_reads"),
    ] {
        let reply = client.ok(format!("CACHE.{}", call.replace('#', &held)));
        if ["loads", "refreshes"].contains(&counter) {
            held = reply.read().lease().to_string();
        }
        expected.iter_mut().filter(|(name, _)| *name == counter).for_each(|(_, count)| *count += 1);
        assert_eq!(counters(client), expected, "{call}");
    }
}

#[test]
fn group_lines_are_escaped_and_bounded_with_the_busiest_first() {
    let server = Server::start();
    let client = &mut server.client();
    client.pipeline((0..300).map(|key| format!("CACHE.GETOREXPIRE {key} LEASE {LONG} GROUP {key} 1")));
    let name = "z\r\n#a:b,c=\0%";
    let failed = lease(client, &format!("a GROUP {name} 1"));
    client.ok(format!("CACHE.FAIL a {failed}"));
    lease(client, &format!("b GROUP {name} 1"));
    let _queued = park(&server, &format!("c GROUP {name} 1"));
    let figures =
        "name=z%0D%0A%23a%3Ab%2Cc%3D%00%25,running=1,max_loads=1,queued=1,open=0,loads=2,failures=1";
    assert_eq!(client.info("cachewall_group0").split_once(",load_p50_ms=").unwrap().0, figures);
    assert_eq!(client.counter("groups"), 301);
    assert_eq!(client.call("INFO cachewall").text().matches(":name=").count(), 100);
}

#[test]
fn a_group_shows_how_long_its_loads_take() {
    let server = Server::start();
    let client = &mut server.client();
    let slow = lease(client, "slow GROUP db 9");
    assert!(client.info("cachewall_group0").ends_with(",load_p50_ms=0,load_p99_ms=0"));
    for key in ["a", "b"] {
        let quick = lease(client, &format!("{key} GROUP db 9"));
        fill(client, key, quick, "row");
    }
    client.outlast(200);
    fill(client, "slow", slow, "row");
    let line = client.info("cachewall_group0");
    let figure = |name: &str| line.split(',').find_map(|field| field.strip_prefix(name)?.parse::<i64>().ok());
    let (p50, p99) = (figure("load_p50_ms=").unwrap(), figure("load_p99_ms=").unwrap());
    assert!(p50 < p99 && p99 >= 180, "{line}");
}

#[test]
fn a_lease_that_runs_out_is_counted_once() {
    let server = Server::start();
    let client = &mut server.client();
    let mut expected = 0;
    for options in ["", "GROUP db 9", "KEEPALIVE 1"] {
        for next in ["CACHE.GETOREXPIRE k LEASE 600000", "CACHE.FILL k # row 600000", "CACHE.FAIL k #"] {
            client.ok("FLUSHALL");
            let lapsed = lapsed_lease(client, &format!("k {options}"));
            client.ok(next.replace('#', &lapsed.to_string()));
            fill(client, "k", lapsed, "late");
            let timely = lease(client, "other");
            fill(client, "other", timely, "row");
            expected += 1;
            assert_eq!(client.counter("leases_expired"), expected, "{options}, {next}");
        }
    }
    lapsed_lease(client, "abandoned GROUP db 9");
    crate::support::wait_until("the timer sees it", || client.counter("leases_expired") == expected + 1);
}
