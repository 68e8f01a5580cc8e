//! GROUP: the cap and its queue.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;
use crate::support::Call;

#[test]
fn of_200_readers_over_1000_keys_at_most_20_load_at_once_through_flushes() {
    let server = Server::start();
    let [running, most, served] = [const { AtomicUsize::new(0) }; 3];
    let start = Barrier::new(200);
    let read_through = |client: &mut Client, key: usize| {
        let read = client.read(&format!("{key} LEASE {LONG} MAXWAIT {LONG} GROUP db 20"));
        if let Some(lease) = read.lease {
            most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            // The query: it takes a while, and the first ones last until every place is taken.
            client.outlast(2);
            crate::support::wait_until("the cap is reached", || most.load(SeqCst) >= 20);
            running.fetch_sub(1, SeqCst);
            fill(client, &key.to_string(), lease, &format!("row{key}"));
        } else {
            assert_eq!(read.shown(), ("hit", Some(&*format!("row{key}"))));
        }
        if served.fetch_add(1, SeqCst) % 300 == 299 {
            client.ok("FLUSHALL");
        }
    };
    std::thread::scope(|scope| {
        for (reader, mut client) in server.clients(200).into_iter().enumerate() {
            let (start, read_through) = (&start, &read_through);
            scope.spawn(move || {
                start.wait();
                (0..10).for_each(|turn| read_through(&mut client, (reader * 5 + turn) % 1_000));
            });
        }
    });
    assert_eq!((most.load(SeqCst), served.load(SeqCst)), (20, 2_000));
    assert!(server.client().info("cachewall_group0").starts_with("name=db,running=0,max_loads=20,queued=0,"));
}

#[test]
fn the_cap_is_the_callers_own_and_spans_databases() {
    let server = Server::start();
    let client = &mut server.client();
    lease(client, "a GROUP g 1");
    client.ok("SELECT 1");
    let refused = client.read("b GROUP g 1");
    assert!(refused.status == "wait" && (1..=100).contains(&refused.ms));
    assert_eq!(client.call("DBSIZE"), 0, "a reader without a lease writes nothing");
    for arguments in ["b GROUP g 2", "c GROUP G 1", "d"] {
        assert_eq!(client.read(arguments).status, "load");
    }
}

#[test]
fn every_ending_hands_the_place_on_first_come_first_served() {
    let server = Server::start();
    let client = &mut server.client();
    let mut held = lease(client, "0 GROUP g 1");
    let endings = ["FILL ? # v 1000", "ABSENT ? #", "FAIL ? #", "FAIL ? # BACKOFF 0"];
    let readers = [1, 2, 3, 4].map(|key| park(&server, &format!("{key} GROUP g 1 LEASE {LONG}")));
    assert_eq!(client.read("newcomer GROUP g 100").status, "wait");
    for (key, (ending, mut reader)) in endings.into_iter().zip(readers).enumerate() {
        if key % 2 == 0 {
            client.ok("FLUSHALL");
        }
        assert_eq!(client.counter("loads"), key as i64 + 1);
        client.ok(format!("CACHE.{ending}").replace('?', &key.to_string()).replace('#', &held.to_string()));
        held = reader.receive().read().lease();
    }
}

#[test]
fn a_lease_that_runs_out_frees_its_place_without_other_traffic() {
    let server = Server::start();
    let client = &mut server.client();
    let first = lease(client, "a GROUP g 1");
    let [mut doomed, mut next] = [park(&server, "b GROUP g 1 LEASE 30"), park(&server, "c GROUP g 1")];
    fill(client, "a", first, "v");
    assert_eq!([doomed.receive().read().status, next.receive().read().status], ["load"; 2]);
}

#[test]
fn queued_readers_of_one_key_share_one_load() {
    let server = Server::start();
    let client = &mut server.client();
    let first = lease(client, "a GROUP g 1");
    let [mut loader, mut other, mut sharer] =
        ["b", "c", "b"].map(|key| park(&server, &format!("{key} GROUP g 1")));
    fill(client, "a", first, "v");
    fill(client, "b", loader.receive().read().lease(), "row");
    assert_eq!(sharer.receive().read().shown(), ("hit", Some("row")));
    assert_eq!(other.receive().read().status, "load");
}

#[test]
fn a_queued_reader_that_leaves_or_is_answered_holds_up_nobody() {
    let server = Server::start();
    let client = &mut server.client();
    lease(client, "a GROUP g 1");
    assert_eq!(client.read("timed-out GROUP g 1 MAXWAIT 1").status, "wait");
    let [gone, mut plain, mut set] =
        ["gone", "plain", "set"].map(|key| park(&server, &format!("{key} GROUP g 1")));
    let mut last = park(&server, "last GROUP g 2");
    drop(gone);
    client.pipeline(["SET plain v", "CACHE.SET set v FOREVER"]);
    assert_eq!([plain.receive().read().status, set.receive().read().status], ["hit"; 2]);
    assert_eq!(last.receive().read().status, "load");
}

#[test]
fn refreshes_leave_half_the_places_to_readers_without_a_value() {
    let server = Server::start();
    let client = &mut server.client();
    ["a", "b", "c"].into_iter().for_each(|key| set_stale(client, key));
    client.ok("CACHE.SET fresh v FOREVER");
    let statuses = ["a", "b", "c", "fresh REFRESH", "d", "e"]
        .map(|key| client.read(&format!("{key} GROUP g 3 LEASE {LONG}")).status);
    assert_eq!(statuses, ["refresh", "refresh", "stale", "hit", "load", "wait"]);
}

#[test]
fn a_key_that_is_deleted_faster_than_it_loads_does_not_harm_its_group() {
    let server = Server::start();
    let client = &mut server.client();
    let [first, _] = [(); 2].map(|()| (lease(client, "churn GROUP g 3"), client.ok("DEL churn")).0);
    let mut third = park(&server, "churn GROUP g 3");
    assert_eq!(client.read("other GROUP g 3").status, "load");
    assert_eq!(fill(client, "churn", first, "v"), 0);
    assert_eq!(third.receive().read().status, "load");
}

#[test]
fn the_queue_keeps_its_order_through_a_write_pause() {
    let server = Server::start();
    let client = &mut server.client();
    let lease = client.read(&format!("first LEASE {LONG} GROUP g 1")).lease();
    let queue = |key| (key, server.blocked(format!("CACHE.GETOREXPIRE {key} MAXWAIT {LONG} GROUP g 1")));
    let readers: Vec<_> = (0..8).map(queue).collect();
    client.ok(format!("CLIENT PAUSE {LONG} WRITE"));
    // Long enough for every key's timer to find that it may not write.
    client.outlast(250);
    assert!(client.info("cachewall_group0").contains("queued=8"));
    client.ok("CLIENT UNPAUSE");
    fill(client, "first", lease, "row");
    for (key, mut reader) in readers {
        let lease = reader.receive().read().lease();
        assert_eq!(client.counter("waiters"), 7 - key);
        fill(client, &key.to_string(), lease, "row");
    }
}

#[test]
fn readers_that_ask_again_and_parked_ones_share_one_queue() {
    let server = Server::start();
    let client = &mut server.client();
    let first = lease(client, "a GROUP g 1");
    let mut parked = park(&server, "b GROUP g 1");
    // A transaction, so that no machine is slow enough to make anybody overdue.
    let polls = ["c", "d"].map(|key| Call::of(format!("CACHE.GETOREXPIRE {key} LEASE {LONG} GROUP g 1")));
    let statuses = |replies: Vec<Reply>| {
        Vec::from_iter(replies[replies.len() - 2..].iter().map(|reply| reply.read().status))
    };
    assert_eq!(statuses(client.atomically(&[&polls[0], &polls[1]]).unwrap()), ["wait"; 2]);
    fill(client, "a", first, "v");
    let end = Call::of(format!("CACHE.ABSENT b {}", parked.receive().read().lease()));
    let replies = client.atomically(&[&polls[0], &polls[1], &end, &polls[1], &polls[0]]).unwrap();
    assert_eq!(statuses(replies), ["wait", "load"]);
}

#[test]
fn a_reset_frees_a_place_that_a_huge_lease_took_and_closes_the_breaker() {
    let server = Server::start();
    let client = &mut server.client();
    let group = "GROUP g 1 BREAKER 1 600000";
    assert_eq!(client.call("CACHE.GROUPRESET g"), 0);
    client.read(&format!("a LEASE 3000000000000 {group}")).lease();
    let mut parked = park(&server, &format!("b {group}"));
    assert_eq!(client.call("CACHE.GROUPRESET g"), 1);
    client.ok(format!("CACHE.FAIL b {}", parked.receive().read().lease()));
    assert_eq!(client.read(&format!("c {group}")).status, "failed");
    assert_eq!(client.call("CACHE.GROUPRESET g"), 1);
    assert_eq!(client.read(&format!("c {group}")).status, "load");
}

#[test]
fn a_lease_whose_key_another_type_has_taken_still_frees_its_place() {
    let server = Server::start();
    let client = &mut server.client();
    let first = lease(client, "a GROUP g 1");
    client.pipeline(["DEL a", "LPUSH a item"]);
    assert!(fill(client, "a", first, "v").error().starts_with("WRONGTYPE"));
    assert_eq!(client.read("b GROUP g 1").status, "load");
}
