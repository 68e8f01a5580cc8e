//! Arguments, replies, counters and notifications.

use super::{events_of, holder_field, holders};
use crate::support::{Reply, Server};

#[test]
fn a_holder_whose_lock_ran_out_cannot_release_or_renew_its_successors() {
    let server = Server::start();
    let mut client = server.client();
    let first = client.call("LOCK.ACQUIRE l a 10").int();
    client.outlast(10);
    assert!(client.call("LOCK.ACQUIRE l b 600000").int() > first);
    assert_eq!(client.call("LOCK.RELEASE l a"), 0);
    assert_eq!(client.call("LOCK.RENEW l a 1"), 0);
    assert!(holder_field(&mut client, "l", "ttl-ms") > 500_000);
}

#[test]
fn a_retry_is_one_hold_and_a_reentrant_call_is_another() {
    let server = Server::start();
    let mut client = server.client();
    let fence = client.call("LOCK.ACQUIRE l a 600000");
    assert_eq!(client.call("LOCK.ACQUIRE l a 1"), fence);
    assert_eq!(holder_field(&mut client, "l", "holds"), 1);
    assert!(client.call("PTTL l").int() > 500_000);
    assert_eq!(client.call("lock.acquire l a 900000 reentrant MaxWait 0"), fence);
    assert!(client.call("PTTL l").int() > 800_000);
    assert_eq!(client.call("LOCK.RENEW l a 100000"), 1);
    assert!(client.call("PTTL l").int() <= 100_000);
    assert_eq!(client.pipeline(["LOCK.RELEASE l a"; 3]), [1, 1, 0]);
    assert_eq!(client.call("DBSIZE"), 0);
}

#[test]
fn fences_rise_across_release_del_and_flush_and_are_exact_in_lua() {
    let server = Server::start();
    let mut client = server.client();
    let mut last = 0;
    for freeing in ["LOCK.RELEASE l a", "DEL l", "FLUSHALL"].repeat(20) {
        let fence =
            client.call(["EVAL", "return redis.call('LOCK.ACQUIRE', KEYS[1], 'a', 600000)", "1", "l"]).int();
        assert!(last < fence && fence < 1 << 53);
        assert_eq!(holder_field(&mut client, "l", "fence"), fence);
        client.ok(freeing);
        last = fence;
    }
}

#[test]
fn info_describes_each_mode_in_both_protocols() {
    let server = Server::start();
    for (mut client, is_resp3) in [(server.client(), false), (server.client().resp3(), true)] {
        for (option, mode) in [("", "exclusive"), ("READ", "read"), ("PERMITS 2", "permits")] {
            assert_eq!(client.call("LOCK.INFO l"), Reply::Nil);
            let fence = client.call(format!("LOCK.ACQUIRE l z 600000 {option}"));
            let is_shared = client.call(format!("LOCK.ACQUIRE l a 600000 {option}")) != Reply::Nil;
            let mut waiter = server.blocked("LOCK.ACQUIRE l w 600000 MAXWAIT 600000");
            let info = client.call("LOCK.INFO l");
            let oldest = &info.field("holders").items()[0];
            assert!([&info, oldest].iter().all(|map| matches!(map, Reply::Map(_)) == is_resp3));
            assert!(*info.field("mode") == mode && *info.field("waiters") == 1, "{info:?}");
            assert!(*oldest.field("fence") == fence && *oldest.field("holds") == 1, "{info:?}");
            assert!((500_000..=600_000).contains(&oldest.field("ttl-ms").int()));
            assert_eq!(holders(&mut client, "l"), ["z", "a"][..1 + usize::from(mode != "exclusive")]);
            let answers =
                ["LOCK.RELEASE l w", "LOCK.RENEW l z 600000", "LOCK.RELEASE l z", "LOCK.RELEASE l a"];
            assert_eq!(client.pipeline(answers), [0, 1, 1, is_shared.into()]);
            assert_eq!(waiter.receive(), Reply::Nil);
        }
    }
}

#[test]
fn keys_and_tokens_are_any_bytes() {
    let server = Server::start();
    let mut client = server.client();
    for bytes in [&b""[..], b"\0\r\n\xff%s", b"READ", &[7; 5_000]] {
        client.call([b"LOCK.ACQUIRE", bytes, bytes, b"600000"]).int();
        client.ok("DEBUG RELOAD");
        assert_eq!(
            client.call([b"LOCK.INFO", bytes]).field("holders").items()[0].field("token").bytes(),
            bytes
        );
        assert_eq!(client.call([b"LOCK.RELEASE", bytes, &[bytes, b"\0"].concat()]), 0);
        assert_eq!(client.call([b"LOCK.RELEASE", bytes, bytes]), 1);
    }
}

#[test]
fn a_bad_call_names_its_fault_and_changes_nothing() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("LOCK.ACQUIRE l a 600000");
    client.ok("LPUSH list x");
    client.ok("LATCH.SET latch 1 600000");
    client.ok("CACHE.SET entry a 600000");
    let before = server.digest();
    for (call, fault) in [
        ("LOCK.ACQUIRE l a", "wrong number of arguments"),
        ("LOCK.ACQUIRE l a 0", "ttl-ms must be whole milliseconds from 1"),
        ("LOCK.ACQUIRE l a -1", "ttl-ms"),
        ("LOCK.ACQUIRE l a 1.5", "ttl-ms"),
        ("LOCK.ACQUIRE l a 3155760000001", "100 years"),
        ("LOCK.ACQUIRE l a 900000 MAXWAIT", "MAXWAIT ms is missing"),
        ("LOCK.ACQUIRE l a 900000 MAXWAIT soon", "MAXWAIT ms must be"),
        ("LOCK.ACQUIRE l a 900000 PERMITS 0", "PERMITS n must be an integer from 1"),
        ("LOCK.ACQUIRE l a 900000 PERMITS 4294967297", "PERMITS n"),
        ("LOCK.ACQUIRE l a 900000 READ PERMITS 2", "READ and PERMITS"),
        ("LOCK.ACQUIRE l a 900000 PERMITS 2 READ", "READ and PERMITS"),
        ("LOCK.ACQUIRE l a 900000 KEEPALIVE 0", "KEEPALIVE max-ms"),
        ("LOCK.ACQUIRE l a 900000 REENTRANT reentrant", "REENTRANT is given twice"),
        ("LOCK.ACQUIRE l a 900000 REENTRANT NX", "unknown option 'NX'"),
        ("LOCK.RENEW l a 0", "ttl-ms"),
        ("LOCK.RELEASE l a b", "wrong number of arguments"),
    ] {
        let reply = client.call(call);
        assert!(reply.error().starts_with("ERR") && reply.error().contains(fault), "{call}: {reply:?}");
    }
    for key in ["list", "latch", "entry"] {
        for call in
            ["LOCK.ACQUIRE @ a 1 MAXWAIT 600000", "LOCK.RELEASE @ a", "LOCK.RENEW @ a 1", "LOCK.INFO @"]
        {
            assert!(client.call(call.replace('@', key)).error().starts_with("WRONGTYPE"), "{call} {key}");
        }
    }
    assert_eq!(server.digest(), before);
}

#[test]
fn a_refusal_is_not_a_write() {
    let server = Server::start();
    let (mut client, mut watcher) = (server.client(), server.client());
    client.ok("LOCK.ACQUIRE l a 600000");
    watcher.ok("WATCH l");
    let before = client.statistic("rdb_changes_since_last_save");
    client.pipeline(["LOCK.ACQUIRE l b 1 MAXWAIT 1", "LOCK.RELEASE l b", "LOCK.RENEW l b 1", "LOCK.INFO l"]);
    assert_eq!(client.statistic("rdb_changes_since_last_save"), before);
    assert_ne!(watcher.pipeline(["MULTI", "PING", "EXEC", "WATCH l"])[2], Reply::Nil);
    client.ok("LOCK.RENEW l a 700000");
    assert_eq!(watcher.pipeline(["MULTI", "PING", "EXEC"])[2], Reply::Nil);
}

#[test]
fn counters_count_each_answer_once() {
    let server = Server::start();
    let mut client = server.client();
    client.pipeline(["LOCK.ACQUIRE l a 600000", "LOCK.ACQUIRE l b 1", "LOCK.ACQUIRE l b 1 MAXWAIT 1"]);
    let mut waiter = server.blocked("LOCK.ACQUIRE l c 600000 MAXWAIT 600000");
    client.ok("LOCK.RELEASE l a");
    waiter.receive().int();
    assert_eq!(["locks_granted", "locks_refused", "waiters"].map(|name| client.counter(name)), [2, 2, 0]);
}

#[test]
fn each_write_sends_a_notification() {
    let server = Server::start();
    let events = events_of(&server, "l", |client| {
        client.pipeline(["LOCK.ACQUIRE l a 600000", "LOCK.ACQUIRE l b 1", "LOCK.RENEW l a 600000"]);
        let mut waiter = server.blocked("LOCK.ACQUIRE l b 600000 READ MAXWAIT 600000");
        client.ok("LOCK.RELEASE l a");
        waiter.receive().int();
        client.ok("LOCK.ACQUIRE l c 1 READ");
        client.outlast(1);
        client.ok("LOCK.RELEASE l b");
    });
    let expected =
        "lock.acquire lock.renew lock.release lock.acquire lock.acquire lock.expire lock.release del";
    assert_eq!(events.join(" "), expected);
}

#[test]
fn holds_that_run_out_are_counted_on_the_primary() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let mut client = server.client();
    client.pipeline([
        "LOCK.ACQUIRE alone a 1",
        "LOCK.ACQUIRE capped a 1 KEEPALIVE 2",
        "LOCK.ACQUIRE shared a 1 READ",
        "LOCK.ACQUIRE shared b 600000 READ",
        "LOCK.ACQUIRE deleted a 600000",
        "DEL deleted",
    ]);
    client.outlast(3);
    assert_eq!(client.pipeline(["LOCK.RELEASE shared b", "EXISTS alone capped shared"]), [1, 0]);
    assert_eq!(client.counter("locks_expired"), 3);
    super::await_same_data(&server, &replica);
    assert_eq!(replica.client().counter("locks_expired"), 0);
}
