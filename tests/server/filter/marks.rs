//! A mark travels behind the adds that it covers. The specimens take it through every stored form.

use super::*;
use crate::support::{Server, parse_calls};

/// The chunk that follows `iterator`, with its own iterator.
fn scan(client: &mut Client, iterator: i64) -> (i64, Vec<u8>) {
    let reply = client.ok(format!("BF.SCANDUMP ids {iterator}"));
    (reply.items()[0].int(), reply.items()[1].bytes().to_vec())
}

fn add_and_mark(client: &mut Client, ids: Range<u64>) {
    BLOOM.add(client, "ids", ids.clone());
    client.ok(format!("CACHE.TRUST ids MARK {}", ids.end - 1));
}

#[test]
fn a_dump_outlasts_adds_and_marks_and_has_the_mark_of_its_start() {
    let server = Server::start();
    let (replica, mut client) = (server.replica(&[]), server.client());
    for source in [&server, &replica] {
        client.ok("DEL ids copy");
        marked(&mut client, "ids");
        let (mut iterator, mut rows) = (0, 100);
        loop {
            replica.catch_up_with(&server);
            let chunk = scan(&mut source.client(), iterator);
            iterator = chunk.0;
            if iterator == 0 {
                break;
            }
            assert_eq!(BLOOM.load(&mut client, "copy", &chunk), "OK");
            add_and_mark(&mut client, rows..rows + 100);
            rows += 100;
        }
        assert!(!BLOOM.has_all(&mut client, "copy", 200..300), "the earlier chunks lack later items");
        assert!(info(&mut client, "copy", "mark") == "99" && BLOOM.has_all(&mut client, "copy", 0..100));
    }
}

#[test]
fn a_dump_with_a_mark_does_not_go_on_in_a_filter_that_lost_adds() {
    let server = Server::start();
    let (replica, mut client) = (server.replica(&[]), server.client());
    marked(&mut client, "ids");
    let (payload, older) = (client.ok("DUMP ids"), BLOOM.dump(&mut client, "ids"));
    replica.promote(&server);
    add_and_mark(&mut client, 100..200);
    let opening = scan(&mut client, 0);

    restore(&mut client, "ids", payload.bytes());
    for mut client in [server.client(), replica.client()] {
        BLOOM.add(&mut client, "ids", 1000..1500);
        assert!(client.call(format!("BF.SCANDUMP ids {}", opening.0)).error().contains("has changed"));
    }
    assert_eq!(BLOOM.load(&mut client, "copy", &opening), "OK");
    assert!(BLOOM.load(&mut client, "copy", &older[1]).error().contains("may lack items"));
}

#[test]
fn a_replay_takes_the_mark_only_if_it_took_the_adds() {
    let server = Server::with_plain_aof(&[]);
    let mut client = server.client();
    client.ok("BF.RESERVE ids 0.000000001 100");
    add_and_mark(&mut client, 0..100);
    add_and_mark(&mut client, 100..200);
    let calls = parse_calls(&server.aof());
    assert!(calls.iter().all(|call| call.name() == "SELECT" || call.name().starts_with("CW.")), "{calls:?}");

    // The lower limit lets the filter be made, but not grow.
    for (limit, mark) in [("1gb", "199"), ("1500", "99")] {
        let copy = Server::with(&[&format!("cachewall.max-filter-bytes {limit}")]);
        let mut client = copy.client();
        client.pipeline(&calls);
        assert!(info(&mut client, "ids", "mark") == mark && info(&mut client, "ids", "trusted") == 0);
        assert_eq!(BLOOM.has_all(&mut client, "ids", 0..200), mark == "199");
    }
}

#[test]
fn only_a_call_with_a_mark_is_a_write() {
    let server = Server::with_plain_aof(&[]);
    let (mut client, mut watcher) = (server.client(), server.client());
    BLOOM.fill(&mut client, "ids", 100, 10);
    // A mark takes next to no memory, so it moves when there is none.
    client.ok("CONFIG SET maxmemory 1");
    for (call, is_write) in [("ids", false), ("ids MARK 9 EPOCH 1", false), ("ids MARK 9", true)] {
        let (aof, before) = (server.aof(), digest(&mut client, "ids"));
        watcher.ok("WATCH ids");
        client.call(format!("CACHE.TRUST {call}"));
        let is_aborted = watcher.pipeline(["MULTI", "EXEC"])[1] == Reply::Nil;
        let changes = [is_aborted, server.aof() != aof, digest(&mut client, "ids") != before];
        assert_eq!(changes, [is_write; 3], "{call}");
    }
}
