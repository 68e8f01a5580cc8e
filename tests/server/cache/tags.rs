//! Tags: what a purge finds, which fills it refuses, and how they follow a value.

use super::{LONG, assert_about, get, lease};
use crate::support::{Client, Reply, Server, wait_until};

fn set(client: &mut Client, key: &str, tags: &str) {
    client.ok(format!("CACHE.SET {key} v {LONG} STALE {LONG} TAGS {tags}"));
}

fn tags(client: &mut Client, key: &str) -> Vec<String> {
    client.ok(["CACHE.INFO", key]).field("tags").items().iter().map(Reply::text).collect()
}

#[test]
fn a_purge_takes_each_key_with_one_of_its_tags_once() {
    let server = Server::start();
    let (mut client, mut neighbour) = (server.client(), server.client());
    neighbour.ok("SELECT 1");
    set(&mut neighbour, "a", "1 x");
    for (key, tags) in [("a", "1 x"), ("b", "3 y x x"), ("c", "1 z"), ("d", "0"), ("retagged", "1 x")] {
        set(&mut client, key, tags);
    }
    set(&mut client, "retagged", "1 z");
    let absent = lease(&mut client, "absent");
    client.ok(format!("CACHE.ABSENT absent {absent} TAGS 1 y"));
    assert_eq!(tags(&mut client, "b"), ["x", "y"]);
    assert_eq!(client.call("DBSIZE"), 6, "tags make no key");

    assert_eq!(client.call("CACHE.PURGETAGS 4 x y x unknown"), 3);
    assert_eq!(client.call("EXISTS a b absent"), 0);
    assert_eq!(client.call("EXISTS c d retagged"), 3);
    assert_eq!(get(&mut neighbour, "a").status, "hit");
}

#[test]
fn a_value_has_up_to_1024_tags_of_any_bytes() {
    let server = Server::start();
    let mut client = server.client();
    let odd = [&b""[..], b"\0\r\n\xff", b"SOFT"].map(Vec::from);
    let all = Vec::from_iter(odd.iter().cloned().chain((3..1_024).map(|tag| tag.to_string().into())));
    let start = ["CACHE.SET", "k", "v", "FOREVER", "TAGS", "1024"].map(Vec::from);
    for tag in &odd {
        client.ok([&start[..], &all].concat());
        assert_eq!(client.counter("tags"), 1_024);
        assert_eq!(client.call([b"CACHE.PURGETAGS".as_slice(), b"1", tag]), 1);
        assert_eq!(client.counter("tags"), 0);
    }
}

#[test]
fn a_soft_purge_keeps_the_tags() {
    let server = Server::start();
    let mut client = server.client();
    set(&mut client, "k", "1 t");
    client.ok(format!("CACHE.SET strict v {LONG} TAGS 1 t"));
    assert_eq!(client.call("CACHE.PURGETAGS 1 t SOFT"), 2);
    assert_eq!(client.read("k").shown(), ("refresh", Some("v")));
    assert_eq!(client.call("CACHE.PURGETAGS 1 t"), 1);
    assert_eq!(client.call("DBSIZE"), 0);
}

#[test]
fn a_fill_is_refused_if_one_of_its_tags_was_purged_after_its_lease() {
    let server = Server::start();
    let mut client = server.client();
    for (store, how) in [("CACHE.FILL k # v FOREVER", ""), ("CACHE.ABSENT k #", "SOFT")] {
        let store = |lease: i64, tags| format!("{} TAGS {tags}", store.replace('#', &lease.to_string()));
        let old = lease(&mut client, "k GROUP db 1");
        assert_eq!(client.call(format!("CACHE.PURGETAGS 1 t {how}")), 0);
        assert_eq!(client.call(store(old, "2 s t")), 0);
        assert_eq!(client.call(store(old, "1 s")), 0, "the lease has ended");
        let new = lease(&mut client, "k GROUP db 1");
        client.ok("CACHE.PURGETAGS 1 unrelated");
        assert_eq!(client.call(store(new, "2 s t")), 1);
        client.ok("DEL k");
    }
}

#[test]
fn what_the_record_of_purges_forgets_errs_toward_refusing() {
    let server = Server::start();
    let mut client = server.client();
    let [spared, refused, untagged] = ["spared", "refused", "untagged"].map(|key| lease(&mut client, key));
    client.pipeline((0..100).map(|call| {
        format!("CACHE.PURGETAGS 1000{}", String::from_iter((0..1_000).map(|tag| format!(" {call}.{tag}"))))
    }));
    assert_eq!(client.call(format!("CACHE.FILL spared {spared} v FOREVER TAGS 1 unrelated")), 1);
    client.ok("CACHE.PURGETAGS 1 one-more");
    assert_eq!(client.counter("tag_purges_forgotten"), 1);
    assert_eq!(client.call(format!("CACHE.FILL refused {refused} v FOREVER TAGS 1 unrelated")), 0);
    assert_eq!(client.call(format!("CACHE.FILL untagged {untagged} v FOREVER")), 1);
}

#[test]
fn rename_and_move_make_a_tagged_value_a_miss() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let mut client = primary.client();
    ["renamed", "moved", "kept"].into_iter().for_each(|key| set(&mut client, key, "1 t"));
    client.ok("RENAME renamed new");
    client.ok("MOVE moved 1");
    assert_eq!(client.call("RENAMENX kept new"), 0);
    replica.catch_up_with(&primary);
    assert_eq!(replica.digest(), primary.digest());
    for mut client in [primary.client(), replica.client()] {
        assert_eq!(get(&mut client, "new").status, "miss");
        assert_eq!(get(&mut client, "kept").status, "hit");
        assert_eq!(client.counter("tagged_keys"), 1);
        client.ok("SELECT 1");
        assert_eq!(get(&mut client, "moved").status, "miss");
    }
    let reload = lease(&mut client, "new");
    assert_eq!(client.call(format!("CACHE.FILL new {reload} w {LONG} TAGS 1 t")), 1);
    assert_eq!(client.call("CACHE.PURGETAGS 1 t"), 2);
}

#[test]
fn a_value_that_is_restored_after_a_purge_is_purged_too() {
    let primary = Server::durable();
    let replica = primary.replica(&[]);
    let mut client = primary.client();
    for (tag, purge, status) in [("a", "a", "miss"), ("b", "b SOFT", "stale"), ("c", "other", "hit")] {
        set(&mut client, tag, &format!("1 {tag}"));
        let dump = client.ok(["DUMP", tag]);
        client.ok(format!("CACHE.PURGETAGS 1 {purge}"));
        // In a transaction no timer can run between the two.
        client.ok("MULTI");
        client.ok([b"RESTORE".as_slice(), tag.as_bytes(), b"0", dump.bytes(), b"REPLACE"]);
        client.ok(["CACHE.GET", tag]);
        assert_eq!(client.ok("EXEC").items()[1].read().status, status);
        replica.catch_up_with(&primary);
        wait_until("the replica agrees", || get(&mut replica.client(), tag).status == status);
    }
    wait_until("the purged key is gone", || client.ok("EXISTS a") == 0);
    client.ok("DEBUG LOADAOF");
    assert_eq!(["a", "b", "c"].map(|key| get(&mut client, key).status), ["miss", "stale", "hit"]);
}

#[test]
fn so_is_a_copy_that_is_made_of_it_at_once_but_no_other() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let mut client = primary.client();
    set(&mut client, "old", "1 t");
    let dump = client.ok("DUMP old");
    client.ok("CACHE.PURGETAGS 1 t");
    set(&mut client, "new", "1 t");
    client.ok("MULTI");
    client.ok([b"RESTORE".as_slice(), b"old", b"0", dump.bytes()]);
    client.pipeline(["COPY old old DB 1", "COPY new copy", "EXEC"]);
    assert_eq!(get(&mut client, "copy").status, "hit");
    replica.catch_up_with(&primary);
    let mut follower = replica.client();
    follower.ok("SELECT 1");
    wait_until("the replica has lost the copy", || follower.ok("DBSIZE") == 0);
}

#[test]
fn a_purge_leaves_the_keys_that_its_caller_may_not_write() {
    let server = Server::start();
    let (mut admin, mut user) = (server.client(), server.client());
    admin.ok("ACL SETUSER shop on nopass +@all ~mine:* %R~*");
    user.ok("AUTH shop any");
    let script = ["EVAL", "return redis.pcall('CACHE.PURGETAGS', 1, 't')", "0"];
    let ways: [&dyn Fn(&mut Client) -> Reply; 3] = [
        &|user| user.call("CACHE.PURGETAGS 1 t"),
        &|user| user.pipeline(["MULTI", "CACHE.PURGETAGS 1 t", "EXEC"])[2].items()[0].clone(),
        &|user| user.call(script),
    ];
    for purge in ways {
        ["mine:1", "theirs", "mine:2"].into_iter().for_each(|key| set(&mut admin, key, "1 t"));
        let reply = purge(&mut user);
        assert!(reply.error().starts_with("NOPERM"), "{reply:?}");
        assert_eq!(admin.call("EXISTS mine:1 mine:2"), 0);
        assert_eq!(get(&mut admin, "theirs").status, "hit");
    }

    let old = lease(&mut admin, "pending");
    set(&mut admin, "mine:1", "1 u");
    assert_eq!(user.call("CACHE.PURGETAGS 1 u SETTLE 60000"), 1);
    assert_eq!(admin.call(format!("CACHE.FILL pending {old} v FOREVER TAGS 1 u")), 0);
    set(&mut admin, "theirs", "1 u");
    assert_about(get(&mut admin, "theirs").ms, 60_000);
}
