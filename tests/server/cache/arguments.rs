//! What calls may say, and the shapes of the replies.

use super::*;

#[test]
fn every_status_has_its_shape_in_both_protocols() {
    let server = Server::start();
    for mut client in [server.client(), server.client().resp3()] {
        let client = &mut client;
        client.ok("FLUSHALL");
        client.ok("CACHE.SET hit old FOREVER");
        set_stale(client, "stale");
        let (absent, failed) = (lease(client, "absent"), lease(client, "failed"));
        assert_eq!(client.call(format!("CACHE.ABSENT absent {absent} TTL 100000")), 1);
        assert_eq!(client.call(format!("CACHE.FAIL failed {failed} BACKOFF 100000")), 1);
        for (call, status, value, has_lease, ms) in [
            ("GETOREXPIRE hit", "hit", Some("old"), false, -1..=-1),
            ("GETOREXPIRE stale LEASE 70000", "refresh", Some("old"), true, 70_000..=70_000),
            ("GETOREXPIRE stale", "stale", Some("old"), false, 0..=0),
            ("GETOREXPIRE cold", "load", None, true, 10_000..=10_000),
            ("GETOREXPIRE cold", "wait", None, false, 1..=100),
            ("GETOREXPIRE cold MAXWAIT 0", "wait", None, false, 1..=100),
            ("GETOREXPIRE cold MAXWAIT 1", "wait", None, false, 1..=100),
            ("GETOREXPIRE absent", "absent", None, false, about(100_000)),
            ("GETOREXPIRE failed", "failed", None, false, about(100_000)),
            ("GET hit", "hit", Some("old"), false, -1..=-1),
            ("GET stale", "stale", Some("old"), false, 0..=0),
            ("GET absent", "absent", None, false, about(100_000)),
            ("GET cold", "miss", None, false, 0..=0),
            ("GET failed", "miss", None, false, 0..=0),
            ("GET nothing", "miss", None, false, 0..=0),
        ] {
            let read = client.call(format!("CACHE.{call}")).read();
            assert_eq!((read.shown(), read.lease.is_some()), ((status, value), has_lease), "{call}");
            assert!(ms.contains(&read.ms), "{call}: {read:?}");
        }
        assert_eq!(client.call(format!("CACHE.FILL absent {absent} v 1")), 0);
        assert_eq!(client.call("CACHE.SET k v 1"), Reply::Simple("OK".into()));
    }
}

#[test]
fn info_is_a_map_of_what_is_left() {
    let server = Server::start();
    let client = &mut server.client();
    assert_eq!(client.call("CACHE.INFO k"), Reply::Nil);
    client.ok("SET plain v");
    let (kind, string) = (Reply::Bulk("kind".into()), Reply::Bulk("string".into()));
    assert_eq!(client.call("CACHE.INFO plain"), Reply::Array(vec![kind.clone(), string.clone()]));
    assert_eq!(server.client().resp3().call("CACHE.INFO plain"), Reply::Map(vec![(kind, string)]));

    let assert_info = |status: &str, left: [i64; 4], waiters: i64| {
        let info = server.client().resp3().call("CACHE.INFO k");
        assert!(*info.field("kind") == "entry" && *info.field("status") == status, "{info:?}");
        assert_eq!(*info.field("waiters"), waiters);
        for (name, ms) in ["fresh-ms", "stale-ms", "lease-ms", "backoff-ms"].into_iter().zip(left) {
            let allowed = if ms > 0 { about(ms) } else { ms..=ms };
            assert!(allowed.contains(&info.field(name).int()), "{name} in {info:?}");
        }
    };
    let first = lease(client, "k");
    let _parked = [park(&server, "k"), park(&server, "k")];
    assert_info("miss", [0, 0, LONG, 0], 2);
    client.ok(format!("CACHE.FILL k {first} v 100000 STALE 200000 JITTER 0"));
    assert_info("hit", [100_000, 200_000, 0, 0], 0);
    client.ok("CACHE.MARKSTALE k");
    let second = lease(client, "k");
    client.ok(format!("CACHE.FAIL k {second} BACKOFF 300000"));
    assert_info("stale", [0, 200_000, 0, 300_000], 0);
    client.ok("CACHE.SET k v FOREVER STALE FOREVER");
    assert_info("hit", [-1, -1, 0, 0], 0);
}

#[test]
fn names_and_values_are_any_bytes_and_options_take_any_order_and_case() {
    let server = Server::start();
    let client = &mut server.client();
    let large = vec![0xFE; 3 << 20];
    for bytes in [&b""[..], b"\0\r\n%s\xFF", b"FILTER", b"STALE", &large] {
        let options: [&[u8]; 11] =
            [b"breaker", b"2", b"5", b"Group", bytes, b"1", b"maxwait", b"0", b"refresh", b"lease", b"90000"];
        let read = client.call([&[b"cache.getorexpire", bytes], &options[..]].concat()).read();
        assert_eq!(read.ms, 90_000);
        let lease = read.lease().to_string();
        let age: [&[u8]; 6] = [b"90000", b"sliding", b"jitter", b"0", b"stale", b"1"];
        assert_eq!(client.call([&[b"cache.fill", bytes, lease.as_bytes(), bytes], &age[..]].concat()), 1);
        let read = client.call([b"CACHE.GET", bytes]).read();
        assert!(read.status == "hit" && read.value.as_deref() == Some(bytes));
    }
}

#[test]
fn a_hundred_years_is_allowed_everywhere() {
    const CENTURY: i64 = 3_155_760_000_000;
    let server = Server::start();
    let client = &mut server.client();
    let options = format!("k LEASE {CENTURY} MAXWAIT {CENTURY} GROUP g 1 BREAKER 2 {CENTURY}");
    let first = client.read(&options).lease();
    let mut reader = server.blocked(format!("CACHE.GETOREXPIRE {options}"));
    assert_eq!(client.call(format!("CACHE.FILL k {first} v {CENTURY} STALE {CENTURY} JITTER 0")), 1);
    assert_eq!(reader.receive().read().ms, CENTURY);
    assert_about(ttl(client, "k"), 2 * CENTURY);
}

#[test]
fn a_bad_call_names_its_fault_and_changes_nothing() {
    let server = Server::start();
    let client = &mut server.client();
    let held = lease(client, "k GROUP g 1");
    let before = (server.digest(), client.info("rdb_changes_since_last_save"));
    let mut bad_calls = Vec::new();
    for (call, named) in [
        ("GETOREXPIRE new LEASE ?", "LEASE"),
        ("GETOREXPIRE new GROUP g ?", "max-loads"),
        ("GETOREXPIRE new GROUP g 1 BREAKER ? 1", "failures"),
        ("GETOREXPIRE new GROUP g 1 BREAKER 1 ?", "pause-ms"),
        ("FILL k # v ?", "fresh-ms"),
        ("ABSENT k # TTL ?", "TTL"),
        ("SET k v ?", "fresh-ms"),
    ] {
        bad_calls.extend(["0", "-1", "1.5", "x", "3155760000001"].map(|bad| (call.replace('?', bad), named)));
    }
    bad_calls.extend(
        [
            ("GETOREXPIRE new MAXWAIT -1", "MAXWAIT"),
            ("GETOREXPIRE new LEASE FOREVER", "LEASE"),
            ("GETOREXPIRE new LEASE", "LEASE"),
            ("GETOREXPIRE new LEASE 1 lease 1", "LEASE"),
            ("GETOREXPIRE new REFRESH REFRESH", "REFRESH"),
            ("GETOREXPIRE new NOPE", "NOPE"),
            ("GETOREXPIRE new GROUP g", "max-loads"),
            ("GETOREXPIRE new BREAKER 1 1", "GROUP"),
            ("GETOREXPIRE new FILTER f", "item"),
            ("FILL k 0 v 1", "lease"),
            ("FILL k 9007199254740992 v 1", "lease"),
            ("FILL k # v 1 STALE -1", "STALE"),
            ("FILL k # v 1 JITTER 101", "JITTER"),
            ("FILL k # v 1 SLIDING SLIDING", "SLIDING"),
            ("FILL k # v 1 FOREVER", "FOREVER"),
            ("FILL k # v", "arguments"),
            ("ABSENT k x", "lease"),
            ("ABSENT k # STALE 1", "STALE"),
            ("FAIL k # BACKOFF -1", "BACKOFF"),
            ("FAIL k # BACKOFF 1 BACKOFF 1", "BACKOFF"),
            ("SET k v 1 STALE 99999999999999999999", "STALE"),
            ("GET k k", "arguments"),
            ("INFO k k", "arguments"),
            ("MARKSTALE", "arguments"),
            ("HOTKEYS COUNT 0", "COUNT"),
            ("HOTKEYS 5", "COUNT"),
        ]
        .map(|(call, named)| (call.to_owned(), named)),
    );
    for (call, named) in bad_calls {
        let reply = client.call(format!("CACHE.{}", call.replace('#', &held.to_string())));
        assert!(reply.error().starts_with("ERR ") && reply.error().contains(named), "{call}: {reply:?}");
    }
    assert_eq!((server.digest(), client.info("rdb_changes_since_last_save")), before);
    assert_eq!(client.read("new GROUP g 1").status, "wait");
    assert_eq!(fill(client, "k", held, "v"), 1);
}
