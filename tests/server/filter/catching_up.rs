//! A Bloom filter with a mark is trusted again without a rebuild, but never across a loss.

use super::limits::add_until_refused;
use super::*;
use crate::support::{Cluster, Server};

/// Its rows are in its slot.
const IDS: &str = "{a}ids";

fn epoch(client: &mut Client) -> i64 {
    info(client, IDS, "epoch").int()
}

fn is_turned_away(client: &mut Client, id: u64) -> bool {
    let status = client.read(&format!("{{a}}row FILTER {IDS} {id}")).status;
    client.ok("DEL {a}row");
    status == "absent"
}

/// The call is refused, and changes neither the filter nor what is known of it.
#[track_caller]
fn assert_refused(client: &mut Client, options: &str, why: &str) {
    let state = |client: &mut Client| (digest(client, IDS), client.ok(["CACHE.INFO", IDS]));
    let before = state(client);
    let refusal = client.call(format!("CACHE.TRUST {IDS} {options}"));
    assert!(refusal.error().starts_with("ERR") && refusal.error().contains(why), "{options}: {refusal:?}");
    assert_eq!(state(client), before);
}

/// The table has the rows below 200, and an event has ended the epoch `old`. Gives the new one.
#[track_caller]
fn assert_catches_up(client: &mut Client, old: i64) -> i64 {
    // Before anybody has asked for the new epoch, and after.
    assert!(client.call(format!("CACHE.TRUST {IDS} EPOCH {old}")).error().contains("not current"));
    assert_refused(client, &format!("MARK 500 EPOCH {old}"), "not current");
    assert_refused(client, "MARK 500", "add the rows after its mark");
    assert_refused(client, "", "add the rows after its mark");
    assert!(!is_turned_away(client, 9999));

    let (mark, new) = (info(client, IDS, "mark"), epoch(client));
    assert!(mark == "99" && old < new && new < 1 << 53, "{mark:?} {old} {new}");
    BLOOM.add(client, IDS, 100..200);
    assert_eq!(client.call(format!("CACHE.TRUST {IDS} EPOCH {new}")), "OK");
    assert!(is_turned_away(client, 9999) && (0..200).all(|id| !is_turned_away(client, id)));
    assert!(info(client, IDS, "mark") == "99" && epoch(client) == new);
    new
}

#[test]
fn after_a_restart_that_lost_adds() {
    // An AOF would keep the adds.
    let mut server = Server::with(&["appendonly no"]);
    let mut client = server.client();
    marked(&mut client, IDS);
    client.ok("SAVE");
    BLOOM.add(&mut client, IDS, 100..200);
    client.ok(format!("CACHE.TRUST {IDS} MARK 199"));
    let old = epoch(&mut client);
    server.restart();
    // This catch-up is cut short by another restart.
    let straddled = epoch(&mut server.client());
    assert!(straddled > old);
    BLOOM.add(&mut server.client(), IDS, 100..200);
    server.restart();

    let mut client = server.client();
    assert!(!BLOOM.has_all(&mut client, IDS, 100..200));
    assert_catches_up(&mut client, straddled);
    assert_eq!(client.call(format!("CACHE.TRUST {IDS} MARK 199")), "OK");
    assert_eq!(info(&mut client, IDS, "mark"), "199");
}

#[test]
fn after_a_failover_that_lost_adds() {
    let server = Server::start();
    let (replica, mut client) = (server.replica(&["replica-read-only no"]), server.client());
    marked(&mut client, IDS);
    replica.catch_up_with(&server);
    let mut heir = replica.client();
    assert!(info(&mut heir, IDS, "mark") == "99" && info(&mut heir, IDS, "trusted") == 0);
    let (of_primary, of_replica) = (epoch(&mut client), epoch(&mut heir));
    assert_refused(&mut heir, &format!("EPOCH {of_replica}"), "replica");

    replica.promote(&server);
    BLOOM.add(&mut client, IDS, 100..200);
    assert_refused(&mut heir, &format!("EPOCH {of_primary}"), "not current");
    assert_catches_up(&mut heir, of_replica);

    // Demoted and promoted again before any resynchronisation, so its filter is still the same object.
    client.pipeline(["MULTI", &format!("REPLICAOF 127.0.0.1 {}", replica.port), "REPLICAOF NO ONE", "EXEC"]);
    assert_catches_up(&mut server.client(), of_primary);
}

#[test]
fn after_restore_copy_loadchunk_and_reload() {
    let server = Server::start();
    let mut client = server.client();
    marked(&mut client, IDS);
    let (payload, chunks) = (client.ok(["DUMP", IDS]), BLOOM.dump(&mut client, IDS));
    client.ok(["COPY", IDS, "spare"]);
    let mut last = epoch(&mut client);

    restore(&mut client, IDS, payload.bytes());
    last = assert_catches_up(&mut client, last);
    client.ok(["COPY", "spare", IDS, "REPLACE"]);
    last = assert_catches_up(&mut client, last);
    client.ok("DEBUG RELOAD");
    assert_catches_up(&mut client, last);

    client.ok(["DEL", IDS]);
    BLOOM.load(&mut client, IDS, &chunks[0]);
    for chunk in &chunks[1..] {
        last = epoch(&mut client);
        assert_eq!(info(&mut client, IDS, "mark"), Reply::Nil);
        assert_refused(&mut client, &format!("MARK 99 EPOCH {last}"), "RESERVE and fill");
        assert_eq!(BLOOM.load(&mut client, IDS, chunk), "OK");
    }
    assert_catches_up(&mut client, last);
}

#[test]
fn after_each_kind_of_slot_move() {
    let cluster = Cluster::start();
    let mut client = cluster.client(cluster.owner(IDS));
    marked(&mut client, IDS);
    let mut last = epoch(&mut client);
    for is_atomic in [false, cluster.has_atomic_moves()] {
        let slot = cluster.next_move(IDS);
        if is_atomic {
            cluster.move_slot_atomically(slot)
        } else {
            cluster.move_slot(slot)
        }
        last = assert_catches_up(&mut cluster.client(slot.to), last);
    }
}

#[test]
fn a_mark_that_moves_during_an_atomic_slot_move_arrives_behind_its_adds() {
    let cluster = Cluster::start();
    if !cluster.has_atomic_moves() {
        return;
    }
    let slot = cluster.next_move(IDS);
    let mut source = cluster.client(slot.from);
    BLOOM.fill(&mut source, IDS, 1_000_000, 50);
    source.ok(format!("CACHE.TRUST {IDS} MARK 49"));
    source.ok("CONFIG SET rdb-key-save-delay 2000000");
    let (forks, old) = (source.statistic("total_forks"), epoch(&mut source));
    cluster.begin_atomic_move(slot);
    crate::support::wait_until("the snapshot is taken", || source.statistic("total_forks") > forks);
    BLOOM.add(&mut source, IDS, 50..100);
    source.ok(format!("CACHE.TRUST {IDS} MARK 99"));
    cluster.await_move(slot);
    assert_catches_up(&mut cluster.client(slot.to), old);
}

#[test]
fn every_refused_add_ends_the_epoch_and_holds_the_mark_back() {
    let server = Server::start();
    let mut client = server.client();
    client.ok(format!("BF.RESERVE {IDS} 0.000000001 150"));
    BLOOM.add(&mut client, IDS, 0..100);
    client.ok(format!("CACHE.TRUST {IDS} MARK 99"));
    client.ok("CONFIG SET cachewall.max-filter-bytes 1");
    let mut last = 0;
    // First while it is trusted, and then during a catch-up.
    for _ in 0..2 {
        last = epoch(&mut client);
        assert_eq!(add_until_refused(&mut client, BLOOM, IDS, 100).0, 150);
        assert_refused(&mut client, &format!("MARK 199 EPOCH {last}"), "not current");
        assert_refused(&mut client, "MARK 199", "refused an add");
    }
    client.ok("CONFIG SET cachewall.max-filter-bytes 1gb");
    assert_catches_up(&mut client, last);
}

#[test]
fn a_filter_that_is_made_anew_has_no_mark_and_another_epoch() {
    let server = Server::start();
    let mut client = server.client();
    for (create, why) in [("BF.ADD @ stray", "made by an add"), ("BF.RESERVE @ 0.01 100", "has none")] {
        marked(&mut client, IDS);
        let old = epoch(&mut client);
        client.ok(["DEL", IDS]);
        assert_refused(&mut client, &format!("MARK 1 EPOCH {old}"), "does not exist");
        client.ok(create.replace('@', IDS));
        let new = epoch(&mut client);
        assert!(new > old && info(&mut client, IDS, "mark") == Reply::Nil);
        for options in [format!("EPOCH {old}"), format!("EPOCH {new}"), format!("MARK 1 EPOCH {new}")] {
            assert_refused(&mut client, &options, why);
        }
        client.ok(["DEL", IDS]);
    }
}

#[test]
fn the_epoch_outlasts_growth_rename_and_marks() {
    let server = Server::start();
    let mut client = server.client();
    BLOOM.fill(&mut client, "new", 10, 5);
    let first = info(&mut client, "new", "epoch").int();
    client.ok("CACHE.TRUST new MARK 4");
    BLOOM.add(&mut client, "new", 5..100);
    client.ok(["RENAME", "new", IDS]);
    assert_eq!(client.call(format!("CACHE.TRUST {IDS} epoch {first} mark 99")), "OK");
    assert_eq!(client.call(["CACHE.TRUST", IDS]), "OK");
    assert!(info(&mut client, IDS, "mark") == "99" && epoch(&mut client) == first);
    assert!(client.ok("LOCK.ACQUIRE lock a 1000").int() > first);
}

#[test]
fn the_kinds_with_deletes_cannot_catch_up() {
    let server = Server::start();
    let mut client = server.client();
    for kind in [CUCKOO, COUNTING] {
        kind.fill(&mut client, IDS, 100, 10);
        let current = epoch(&mut client);
        assert_eq!(info(&mut client, IDS, "mark"), Reply::Nil);
        assert_refused(&mut client, "MARK 9", "only for Bloom");
        assert_refused(&mut client, &format!("EPOCH {current}"), "only for Bloom");
        client.ok(["DEL", IDS]);
    }
}

#[test]
fn a_bad_call_trusts_nothing_and_a_mark_is_any_bytes_up_to_its_limit() {
    let server = Server::start();
    let mut client = server.client();
    BLOOM.fill(&mut client, IDS, 100, 10);
    for (options, why) in [
        (format!("MARK {}", "x".repeat(257)).as_str(), "at most 256"),
        ("MARK", "MARK bytes is missing"),
        ("MARK 1 EPOCH", "EPOCH n is missing"),
        ("MARK 1 MARK 2", "given twice"),
        ("MARK 1 NOW", "unknown option"),
        ("EPOCH 0", "EPOCH n must be an integer"),
        ("EPOCH -1", "EPOCH n must be an integer"),
        ("EPOCH 9007199254740992", "EPOCH n must be an integer"),
    ] {
        assert_refused(&mut client, options, why);
    }
    for mark in [Vec::from_iter(0..=255), Vec::new()] {
        client.ok([b"CACHE.TRUST", IDS.as_bytes(), b"MARK", &mark]);
        client.ok("DEBUG RELOAD");
        assert_eq!(info(&mut client, IDS, "mark"), Reply::Bulk(mark));
        let current = epoch(&mut client);
        client.ok(format!("CACHE.TRUST {IDS} EPOCH {current}"));
    }
}
