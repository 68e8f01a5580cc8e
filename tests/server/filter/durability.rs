//! Filters come back the same from replicas, the AOF, snapshots, DUMP and COPY.

use super::*;
use crate::support::Server;

const KEPT: Range<u64> = 0..1000;

/// Grows, deletes, compacts, repeats and is refused. Each key but the last three keeps the ids in `KEPT`.
fn work(client: &mut Client) {
    BLOOM.add(client, "BF", 0..5000);
    CUCKOO.fill(client, "CF", 50, 5000);
    COUNTING.fill(client, "CBF", 5000, 5000);
    for kind in [CUCKOO, COUNTING] {
        client.pipeline((0..40).map(|_| format!("CW.{kind}.ADD {kind} 7")));
        let deletes =
            client.pipeline((1000..5000).chain([7; 40]).map(|id| format!("CW.{kind}.DEL {kind} {id}")));
        assert!(deletes.iter().all(|reply| *reply == 1));
    }
    client.pipeline([
        "CW.CF.COMPACT CF",
        "CW.CF.INSERTNX CF ITEMS 1 new new",
        "CW.CF.ADDNX CF 2",
        "PEXPIRE BF 9000000",
    ]);

    client.ok("CW.BF.INSERT full-BF CAPACITY 50 NONSCALING ITEMS a");
    client.ok("CW.CF.RESERVE full-CF 50 EXPANSION 0");
    client.ok("CW.CBF.RESERVE full-CBF 0.01 50");
    for kind in KINDS {
        let last = kind.try_add(client, &format!("full-{kind}"), 0..300);
        assert!(last.iter().any(|reply| reply.is_error() || *reply == -1));
    }
}

#[track_caller]
fn assert_same(server: &Server, expected: &Reply) {
    assert_eq!(server.digest(), *expected);
    assert!(KINDS.iter().all(|kind| kind.has_all(&mut server.client(), kind.0, KEPT)));
}

#[test]
fn replicas_stay_identical_whatever_their_own_settings() {
    let server = Server::start();
    let strict = ["cachewall.max-filter-bytes 1", "cachewall.short-filter-names no", "maxmemory 1"];
    let mut replica = server.replica(&[&strict[..], &["appendonly yes", "appendfsync always"]].concat());
    replica.rewrite_aof();
    work(&mut server.client());
    let late = server.replica(&strict);
    replica.promote(&server);
    assert_same(&replica, &server.digest());
    assert_same(&late, &server.digest());

    let expected = server.digest();
    drop((late, server));
    replica.restart();
    assert_same(&replica, &expected);
}

#[test]
fn a_refusal_by_the_primarys_limit_is_not_undone_on_a_replica() {
    let server = Server::with(&["cachewall.max-filter-bytes 4000"]);
    let replica = server.replica(&[]);
    for kind in [BLOOM, CUCKOO] {
        let replies = kind.try_add(&mut server.client(), kind.0, 0..3000);
        assert!(replies.iter().filter(|reply| reply.is_error() || **reply == -1).count() > 1000);
    }
    replica.catch_up_with(&server);
    assert_eq!(replica.digest(), server.digest());
}

#[test]
fn filters_survive_a_crash_and_each_kind_of_rewrite_under_a_lower_limit() {
    for preamble in ["aof-use-rdb-preamble no", "aof-use-rdb-preamble yes"] {
        let mut server =
            Server::with(&["appendonly yes", "appendfsync always", preamble, "cachewall.max-filter-bytes 1"]);
        server.client().ok("CONFIG SET cachewall.max-filter-bytes 1mb");
        work(&mut server.client());
        let expected = server.digest();
        server.restart();
        assert_same(&server, &expected);
        server.rewrite_aof();
        server.restart();
        assert_same(&server, &expected);
        assert!(server.client().ok("PTTL BF").int() > 0);
    }
}

#[test]
fn a_filter_larger_than_the_bulk_limit_survives_a_rewrite() {
    let mut server = Server::with(&["appendonly yes", "aof-use-rdb-preamble no", "proto-max-bulk-len 1mb"]);
    for kind in KINDS {
        kind.fill(&mut server.client(), kind.0, 2_000_000, 1000);
        assert!(server.client().ok(format!("MEMORY USAGE {kind}")).int() > 2 << 20);
    }
    let expected = server.digest();
    server.rewrite_aof();
    server.restart();
    assert_same(&server, &expected);
}

#[test]
fn reload_restore_and_copy_keep_every_byte() {
    let server = Server::start();
    let mut client = server.client();
    work(&mut client);
    let expected = server.digest();
    client.ok("CONFIG SET cachewall.max-filter-bytes 1");
    client.ok("DEBUG RELOAD");
    assert_same(&server, &expected);
    for kind in [CUCKOO, COUNTING] {
        let (original, payload) = (digest(&mut client, kind.0), client.ok(format!("DUMP {kind}")));
        assert_eq!(restore(&mut client, "restored", payload.bytes()), "OK");
        client.ok(format!("COPY {kind} copy REPLACE"));
        assert_eq!(
            [digest(&mut client, "restored"), digest(&mut client, "copy")],
            [original.clone(), original.clone()]
        );
        client.ok(format!("{kind}.DEL copy 1"));
        assert_ne!(digest(&mut client, "copy"), original);
        assert_eq!(digest(&mut client, kind.0), original);
    }
}

#[test]
fn each_filter_has_its_own_seed() {
    let server = Server::start();
    let mut client = server.client();
    for kind in KINDS {
        client.ok("FLUSHALL");
        ["a", "b"].iter().for_each(|key| kind.fill(&mut client, key, 100, 100));
        assert_ne!(kind.dump(&mut client, "a")[1].1[9..100], kind.dump(&mut client, "b")[1].1[9..100]);
    }
}

/// DUMP payloads of format version 1, from Redis 7.0, each holding the ids below 300.
#[test]
fn filters_stored_by_the_first_release_load() {
    let server = Server::start();
    let mut client = server.client();
    for (kind, payload) in [
        (BLOOM, &include_bytes!("../../fixtures/bf-v1.dump")[..]),
        (CUCKOO, include_bytes!("../../fixtures/cf-v1.dump")),
        (COUNTING, include_bytes!("../../fixtures/cbf-v1.dump")),
    ] {
        assert_eq!(restore(&mut client, kind.0, payload), "OK");
        assert!(kind.has_all(&mut client, kind.0, 0..300) && !kind.has_all(&mut client, kind.0, 300..310));
    }
    assert_eq!(client.call("CF.COUNT CF 7"), 4);
}
