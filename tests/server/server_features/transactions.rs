//! MULTI and WATCH.

use super::{WAITS, assert_timed_out, occupy};
use crate::support::calls::{Calls, LASTING, LASTING_DEFAULTS};
use crate::support::{Call, Reply, Server, parse_calls};

#[test]
fn nothing_waits_in_a_transaction() {
    let server = Server::start();
    let mut client = server.client();
    occupy(&mut client);
    assert_timed_out(&client.atomically(&WAITS.map(Call::of).each_ref()).unwrap());
    assert_eq!(client.counter("waiters"), 0);
}

#[test]
fn a_transaction_does_not_pass_the_waiters() {
    for frees in ["LOCK.RELEASE lock holder", "DEL lock", "FLUSHALL"] {
        let server = Server::start();
        let mut client = server.client();
        occupy(&mut client);
        let mut waiter = server.blocked(WAITS[1]);
        let replies =
            client.atomically(&[&Call::of(frees), &Call::of("LOCK.ACQUIRE lock late 600000")]).unwrap();
        assert_eq!(replies[1], Reply::Nil, "after {frees}");
        assert!(waiter.receive().int() > 0);
    }
}

#[test]
fn a_transaction_and_the_grants_that_it_causes_replicate_as_one() {
    let server = Server::with_plain_aof(&[]);
    let mut client = server.client();
    occupy(&mut client);
    let mut waiter = server.blocked(WAITS[1]);
    let before = parse_calls(&server.aof()).len();
    client.atomically(&[&Call::of("SET work done"), &Call::of("LOCK.RELEASE lock holder")]).unwrap();
    waiter.receive();
    let names: Vec<_> =
        parse_calls(&server.aof())[before..].iter().map(|call| call.name().to_uppercase()).collect();
    assert_eq!(names, ["MULTI", "SET", "CW.APPLY", "CW.APPLY", "EXEC"]);
}

#[test]
fn a_call_aborts_a_watch_if_and_only_if_it_replicates_and_every_change_does() {
    let server = Server::with(&[LASTING_DEFAULTS]);
    let (mut client, mut calls) = (server.client(), Calls::new(&server, LASTING));
    let (mut watcher, mut aborts) = (server.client(), 0);
    for round in 0..2_500 {
        let call = calls.any();
        let words = || call.0[1..].iter().cloned();
        let keys = Call(words().filter(|word| word.contains(&b':')).chain([b"none".into()]).collect());
        let (digest, changes) = (keys.after("DEBUG DIGEST-VALUE"), Call::of("INFO persistence"));
        watcher.ok(&keys.after("WATCH"));
        let replies = client.atomically(&[&digest, &changes, &call, &changes, &digest]).unwrap();
        calls.learn(&call, &replies[2]);
        let count =
            |info: &Reply| info.text().lines().find(|line| line.starts_with("rdb_changes")).map(String::from);
        let (is_changed, is_replicated) =
            (replies[0] != replies[4], count(&replies[1]) != count(&replies[3]));
        let is_aborted = watcher.pipeline(["MULTI", "EXEC"])[1] == Reply::Nil;
        // A purge replicates even if it finds nothing, and one by tag does not name its keys.
        let is_exempt = call.name() == "CACHE.PURGETAGS" || (call.name() == "CACHE.PURGE" && replies[2] == 0);
        assert_eq!(is_aborted, is_replicated && !is_exempt, "{call:?} got {:?}", replies[2]);
        assert!(is_replicated || !is_changed, "{call:?} changed a key in secret");
        let is_write = calls.commands.iter().any(|command| command.name == call.name() && command.is_write);
        assert!(is_write || !is_replicated, "{call:?} is declared read-only");
        aborts += usize::from(is_aborted);
        if round % 100 == 0 {
            client.ok("FLUSHALL");
        }
    }
    assert!(aborts > 250, "only {aborts} calls wrote");
}

#[test]
fn a_grant_by_a_timer_aborts_a_watch() {
    let server = Server::start();
    let mut client = server.client();
    occupy(&mut client);
    let mut waiter = server.blocked(WAITS[1]);
    client.pipeline(["DEL lock", "WATCH lock"]);
    waiter.receive();
    assert_eq!(client.pipeline(["MULTI", "EXEC"])[1], Reply::Nil);
}
