//! Living with plain commands.

use super::*;

#[test]
fn a_plain_string_is_a_hit_and_stays_as_it_is() {
    let server = Server::start();
    let client = &mut server.client();
    for value in ["", "12345", "short", &"long".repeat(100)] {
        client.ok(["SET", "k", value, "PX", "100000"]);
        for read in [get(client, "k"), client.read("k")] {
            assert_eq!(read.shown(), ("hit", Some(value)));
            assert_about(read.ms, 100_000);
        }
        assert_eq!(client.call("GET k"), value);
        assert_about(ttl(client, "k"), 100_000);
    }
    client.ok("SET k 1");
    assert_eq!((client.read("k").ms, client.call("INCR k").int()), (-1, 2));
}

#[test]
fn refresh_takes_a_plain_string_over_with_its_end() {
    let server = Server::start();
    let client = &mut server.client();
    client.ok("SET k old PX 100000");
    let refresh = client.read("k REFRESH LEASE 600000");
    assert_eq!(refresh.shown(), ("refresh", Some("old")));
    assert_about(get(client, "k").ms, 100_000);
    assert_eq!(fill(client, "k", refresh.lease(), "new"), 1);
}

#[test]
fn plain_commands_work_on_an_entry_except_get() {
    let server = Server::start();
    let client = &mut server.client();
    client.ok("CACHE.SET k v 100000 JITTER 0");
    assert!(client.call("GET k").error().starts_with("WRONGTYPE"));
    assert_eq!(client.call("EXISTS k"), 1);
    assert!((75..=100).contains(&client.call("TTL k").int()));
    client.ok("SET k plain");
    assert_eq!((client.call("GET k").text(), ttl(client, "k")), ("plain".into(), -1));
    client.ok("CACHE.SET k v 100000");
    assert_eq!(client.pipeline(["DEL k", "EXISTS k"]), [1, 0]);
}

#[test]
fn pexpire_and_persist_move_the_removal_and_not_the_freshness() {
    let server = Server::start();
    let client = &mut server.client();
    for (command, removal) in
        [("PERSIST k", -1), ("PEXPIRE k 900000", 900_000), ("PEXPIRE k 200000", 200_000)]
    {
        client.pipeline(["CACHE.SET k v 100000 STALE 400000 JITTER 0", command]);
        let lease = client.read("k REFRESH").lease();
        client.ok(format!("CACHE.FAIL k {lease}"));
        assert_about(get(client, "k").ms, 100_000);
        assert_about(ttl(client, "k"), removal);
        assert_eq!(ttl(client, "k") == -1, removal == -1);
    }
    client.pipeline(["MULTI", "CACHE.SET k v 1", "PERSIST k", "EXEC"]);
    client.outlast(1);
    assert_eq!(get(client, "k").status, "miss");
}

#[test]
fn a_key_of_another_type_is_refused_and_kept() {
    let server = Server::start();
    let client = &mut server.client();
    for create in ["HSET k f v", "RPUSH k v", "LOCK.ACQUIRE k t 600000", "RATE.BAN k 600000", "CW.BF.ADD k v"]
    {
        client.ok("DEL k");
        let lease = lease(client, "k");
        client.pipeline(["DEL k", create]);
        let before = server.digest();
        for call in ["GETOREXPIRE k", "GET k", "SET k v 1000", "FILL k # v 1000", "ABSENT k #", "FAIL k #"] {
            let reply = client.call(format!("CACHE.{}", call.replace('#', &lease.to_string())));
            assert!(reply.error().starts_with("WRONGTYPE"), "{create}, {call}: {reply:?}");
        }
        assert_eq!(server.digest(), before);
    }
}

#[test]
fn get_works_wherever_writes_are_refused() {
    let server = Server::start();
    let client = &mut server.client();
    client.ok("CACHE.SET k v FOREVER");
    let replica = server.replica(&[]);
    assert!(replica.client().call("CACHE.GETOREXPIRE k").error().starts_with("READONLY"));
    assert_eq!(get(&mut replica.client(), "k").status, "hit");
    assert_eq!(
        client.call(["EVAL_RO", "return redis.call('CACHE.GET', 'k')", "1", "k"]).read().status,
        "hit"
    );
    client.ok("CONFIG SET min-replicas-to-write 2");
    assert!(client.call("CACHE.GETOREXPIRE k").error().starts_with("NOREPLICAS"));
    assert_eq!(get(client, "k").status, "hit");
    client.ok(format!("CLIENT PAUSE {LONG} WRITE"));
    assert_eq!(get(client, "k").status, "hit");
}
