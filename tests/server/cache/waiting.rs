//! MAXWAIT.

use super::*;

#[test]
fn one_fill_answers_1000_parked_readers() {
    // Many systems allow a process 1,024 open files until it asks for more.
    rlimit::increase_nofile_limit(10_000).unwrap();
    let server = Server::start();
    let client = &mut server.client();
    let lease = lease(client, "k");
    let mut readers = server.clients(1_000);
    readers.iter_mut().for_each(|reader| reader.send(format!("CACHE.GETOREXPIRE k MAXWAIT {LONG}")));
    client.await_waiters(1_000);
    assert_eq!(fill(client, "k", lease, "row"), 1);
    assert!(readers.iter_mut().all(|reader| reader.receive().read().shown() == ("hit", Some("row"))));
    assert_eq!(["loads", "waits", "hits", "waiters"].map(|name| client.counter(name)), [1, 1_000, 1_000, 0]);
}

#[test]
fn parked_readers_get_whatever_answer_becomes_true() {
    let server = Server::start();
    let client = &mut server.client();
    for (write, shown) in [
        ("CACHE.ABSENT k #", ("absent", None)),
        ("CACHE.SET k new 600000", ("hit", Some("new"))),
        ("SET k new", ("hit", Some("new"))),
        ("RENAME other k", ("hit", Some("other"))),
        ("COPY other k REPLACE", ("hit", Some("other"))),
    ] {
        client.pipeline(["FLUSHALL", "CACHE.SET other other FOREVER"]);
        let lease = lease(client, "k").to_string();
        let readers = [park(&server, "k"), park(&server, "k")];
        client.ok(write.replace('#', &lease));
        for mut reader in readers {
            assert_eq!(reader.receive().read().shown(), shown, "{write}");
        }
    }
}

#[test]
fn a_parked_reader_hears_when_the_key_changes_its_type() {
    let server = Server::start();
    let client = &mut server.client();
    lease(client, "k");
    let mut reader = park(&server, "k");
    client.pipeline(["HSET hash f v", "RENAME hash k"]);
    assert!(reader.receive().error().starts_with("WRONGTYPE"));
}

#[test]
fn a_killed_loader_is_replaced_by_one_waiter_without_other_traffic() {
    let server = Server::start();
    let client = &mut server.client();
    let first = lease(client, "k");
    let mut doomed = park(&server, "k LEASE 50");
    let [mut heir, mut last] = [park(&server, "k LEASE 600000"), park(&server, "k")];
    client.ok(format!("CACHE.FAIL k {first} BACKOFF 0"));
    doomed.receive().read().lease();
    drop(doomed);
    let inherited = heir.receive().read();
    assert_eq!((inherited.shown(), inherited.ms), (("load", None), LONG));
    assert_eq!(fill(&mut heir, "k", inherited.lease(), "row"), 1);
    assert_eq!(last.receive().read().shown(), ("hit", Some("row")));
}

#[test]
fn a_removal_during_the_load_makes_the_oldest_waiter_the_loader() {
    let server = Server::start();
    let client = &mut server.client();
    for removal in ["DEL k", "CACHE.MARKSTALE k", "RENAME k away", "PEXPIRE k 1", "SWAPDB 0 1", "FLUSHALL"] {
        client.ok("FLUSHALL");
        let void = lease(client, "k");
        let [mut oldest, mut next] = [park(&server, "k"), park(&server, "k")];
        client.ok(removal);
        let heir = oldest.receive().read().lease();
        assert_eq!(
            [fill(client, "k", void, "before"), fill(client, "k", heir, "after")],
            [0, 1],
            "{removal}"
        );
        assert_eq!(next.receive().read().shown(), ("hit", Some("after")));
    }
}

#[test]
fn a_newcomer_does_not_pass_a_waiter_even_right_after_the_del() {
    let server = Server::start();
    let client = &mut server.client();
    lease(client, "k");
    let mut waiter = park(&server, "k");
    assert_eq!(client.pipeline(["DEL k", "CACHE.GETOREXPIRE k"])[1].read().status, "wait");
    assert_eq!(waiter.receive().read().status, "load");
}

#[test]
fn a_reader_that_gives_up_or_disconnects_leaves_the_queue() {
    let server = Server::start();
    let client = &mut server.client();
    let first = lease(client, "k");
    let before = client.now();
    assert_eq!(client.read("k MAXWAIT 30").status, "wait");
    assert!(client.now() - before >= 29);
    let [gone, mut patient] = [park(&server, "k"), park(&server, "k")];
    drop(gone);
    client.await_waiters(1);
    client.ok(format!("CACHE.FAIL k {first} BACKOFF 0"));
    assert_eq!(patient.receive().read().status, "load");
}

#[test]
fn nothing_blocks_inside_multi_or_a_script() {
    let server = Server::start();
    let client = &mut server.client();
    lease(client, "k");
    let replies = client.pipeline(["MULTI", "CACHE.GETOREXPIRE k MAXWAIT 600000", "EXEC"]);
    assert_eq!(replies[2].items()[0].read().status, "wait");
    let script = "return redis.call('CACHE.GETOREXPIRE', KEYS[1], 'MAXWAIT', 600000)";
    assert_eq!(client.call(["EVAL", script, "1", "k"]).read().status, "wait");
}

#[test]
fn a_loader_and_50_readers_on_one_connection_never_stall() {
    let server = Server::start();
    let shared = &mut server.client();
    let lease = shared.read("k").lease();
    let readers = vec!["CACHE.GETOREXPIRE k".to_owned(); 50];
    let replies =
        shared.pipeline([&readers[..], &[format!("CACHE.FILL k {lease} row 60000")], &readers].concat());
    assert!(replies[..50].iter().all(|reply| reply.read().status == "wait"));
    assert!(replies[51..].iter().all(|reply| reply.read().shown() == ("hit", Some("row"))));
}

#[test]
fn readers_of_many_missing_keys_notice_a_plain_set() {
    rlimit::increase_nofile_limit(10_000).unwrap();
    let server = Server::start();
    let client = &mut server.client();
    lease(client, "running GROUP db 1");
    let mut readers = server.clients(1_500);
    for (key, reader) in readers.iter_mut().enumerate() {
        reader.ok(format!("SELECT {}", key % 2));
        reader.send(format!("CACHE.GETOREXPIRE {key} GROUP db 1 MAXWAIT {LONG}"));
    }
    client.await_waiters(1_500);
    let misses = client.statistic("keyspace_misses");
    client.outlast(100);
    assert_eq!(client.statistic("keyspace_misses"), misses);
    for key in [998, 999, 0] {
        client.pipeline([format!("SELECT {}", key % 2), format!("SET {key} plain")]);
        assert_eq!(readers[key].receive().read().shown(), ("hit", Some("plain")));
    }
}

#[test]
fn a_large_value_goes_to_its_parked_readers_in_steps() {
    let server = Server::start();
    let client = &mut server.client();
    let (lease, value) = (lease(client, "k"), "v".repeat(2 << 20));
    let mut readers: Vec<_> = (0..5).map(|_| park(&server, "k")).collect();
    let fill = format!("CACHE.FILL k {lease} {value} {LONG}");
    let replies = client.pipeline(["MULTI", &fill, "CACHE.INFO k", "EXEC"]);
    assert_eq!(*replies[3].items()[1].field("waiters"), 4);
    assert!(readers.iter_mut().all(|reader| reader.receive().read().shown() == ("hit", Some(&value))));
}

#[test]
fn readers_of_a_large_value_get_its_changes_and_on_valkey_share_its_memory() {
    let server = Server::with(&["appendonly no"]);
    let client = &mut server.client();
    for last in ["a", "b"] {
        let value = "v".repeat(1 << 20) + last;
        client.ok(format!("CACHE.SET k {value} {LONG}"));
        let before = client.statistic("used_memory");
        let mut calls = vec!["CACHE.GET k"; 30];
        calls.insert(0, "MULTI");
        calls.extend(["INFO memory", "EXEC"]);
        let replies = client.pipeline(calls).pop().unwrap();
        let (info, reads) = replies.items().split_last().unwrap();
        assert!(reads.iter().all(|read| read.clone().read().shown() == ("hit", Some(&value))));
        let used =
            info.text().lines().find_map(|line| line.strip_prefix("used_memory:")?.parse::<i64>().ok());
        assert!(!server.is_valkey() || used.unwrap() - before < 5 << 20, "{used:?} after {before}");
    }
}
