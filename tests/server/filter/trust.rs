//! A filter turns reads away only while it cannot have lost an id.

use super::limits::add_until_refused;
use super::*;
use crate::support::Server;

fn trusted(client: &mut Client, kind: FilterKind, key: &str) {
    kind.fill(client, key, 1000, 1);
    assert_eq!(client.call(format!("CACHE.TRUST {key}")), "OK");
    assert!(turns_away(client, key));
}

/// Whether a read of an id that the filter lacks is answered from it.
fn turns_away(client: &mut Client, key: &str) -> bool {
    let status = client.read(&format!("row FILTER {key} unknown")).status;
    client.ok("DEL row");
    assert_eq!(*client.ok(format!("CACHE.INFO {key}")).field("trusted") == 1, status == "absent");
    status == "absent"
}

#[track_caller]
fn assert_cannot_be_trusted(client: &mut Client, key: &str, why: &str) {
    assert!(!turns_away(client, key));
    let refusal = client.call(format!("CACHE.TRUST {key}"));
    assert!(refusal.error().contains(why), "{refusal:?}");
    assert!(!turns_away(client, key));
}

#[test]
fn unknown_ids_create_keys_for_no_more_than_the_error_rate() {
    const IDS: u64 = 10_000;
    const UNKNOWN: u64 = 100_000;
    let server = Server::start();
    let mut client = server.client();
    let read = |id| format!("CACHE.GETOREXPIRE row:{id} FILTER ids {id}");
    for (kind, rate) in [(BLOOM, 0.01), (CUCKOO, 0.0005), (COUNTING, 0.01)] {
        client.pipeline(["FLUSHALL", "CONFIG RESETSTAT"]);
        let rejected_before = client.counter("filter_rejected");
        kind.fill(&mut client, "ids", IDS, IDS);
        client.ok("CACHE.TRUST ids");
        client.pipeline((IDS..IDS + UNKNOWN).map(read));
        let created = client.ok("DBSIZE").int() - 1;
        assert!(created as f64 <= rate * UNKNOWN as f64, "{kind}: {created}");
        assert_eq!(client.counter("filter_rejected") - rejected_before, UNKNOWN as i64 - created);
        assert!(client.pipeline((0..IDS).map(read)).iter().all(|reply| reply.read().status == "load"));
    }
}

#[test]
fn a_lost_filter_turns_no_id_away_even_when_an_add_brings_it_back() {
    let server = Server::start();
    let mut client = server.client();
    for kind in [BLOOM, CUCKOO] {
        trusted(&mut client, kind, "ids");
        client.ok("DEL ids");
        assert_eq!(client.read(&format!("row:{kind} FILTER ids 0")).status, "load");
        assert!(client.call("CACHE.TRUST ids").error().contains("does not exist"));
        client.ok(format!("{kind}.ADD ids stray"));
        assert_cannot_be_trusted(&mut client, "ids", "made by an add");
        client.ok("DEL ids");
    }
    assert_eq!(client.counter("filter_bypassed"), 6);
    assert_eq!(server.log().matches("reads are passing the filter 'ids' unchecked").count(), 1);
}

#[test]
fn a_filter_is_asked_only_once_trusted_and_only_on_a_miss() {
    let server = Server::start();
    let mut client = server.client();
    for (kind, name) in [(BLOOM, "bloom"), (CUCKOO, "cuckoo"), (COUNTING, "counting")] {
        kind.fill(&mut client, name, 1000, 1);
        assert_eq!(*client.ok(format!("CACHE.INFO {name}")).field("kind"), name);
        assert!(!turns_away(&mut client, name));
        client.ok(format!("CACHE.TRUST {name}"));

        let (before, read) = (server.digest(), client.read(&format!("row FILTER {name} new")));
        assert_eq!((read.shown(), read.lease, read.ms), (("absent", None), None, 0));
        assert_eq!(server.digest(), before);
        client.ok("CACHE.SET cached value 60000");
        assert_eq!(client.read(&format!("cached FILTER {name} new")).status, "hit");
        client.ok(format!("{kind}.ADD {name} new"));
        assert_eq!(client.read(&format!("row:{name} FILTER {name} new")).status, "load");
    }
    for command in ["CACHE.TRUST cached", "CACHE.GETOREXPIRE row FILTER cached 1"] {
        assert!(client.call(command).error().starts_with("WRONGTYPE"));
    }
}

#[test]
fn trust_follows_rename_but_no_copy() {
    let server = Server::start();
    let mut client = server.client();
    for kind in KINDS {
        client.ok("FLUSHALL");
        trusted(&mut client, kind, "new");
        client.ok("RENAME new ids");
        client.ok("COPY ids copy");
        for chunk in kind.dump(&mut client, "ids") {
            kind.load(&mut client, "loaded", &chunk);
        }
        assert!(turns_away(&mut client, "ids"));
        let payload = client.ok("DUMP ids");
        restore(&mut client, "ids", payload.bytes());
        ["copy", "loaded", "ids"]
            .iter()
            .for_each(|key| assert_cannot_be_trusted(&mut client, key, "RESTORE"));
    }
}

#[test]
fn a_restart_or_reload_ends_trust() {
    let mut server = Server::durable();
    KINDS.iter().for_each(|&kind| trusted(&mut server.client(), kind, kind.0));
    server.restart();
    let mut client = server.client();
    KINDS.iter().for_each(|kind| assert_cannot_be_trusted(&mut client, kind.0, "restart"));
    trusted(&mut client, BLOOM, "ids");
    client.ok("DEBUG RELOAD");
    assert_cannot_be_trusted(&mut client, "ids", "restart");
}

#[test]
fn a_change_of_primary_ends_trust_on_both_sides() {
    let server = Server::start();
    let (replica, mut client) = (server.replica(&[]), server.client());
    KINDS.iter().for_each(|&kind| trusted(&mut client, kind, kind.0));
    replica.promote(&server);
    KINDS.iter().for_each(|kind| assert_cannot_be_trusted(&mut replica.client(), kind.0, "another server"));
    trusted(&mut replica.client(), BLOOM, "rebuilt");

    // Demoted and promoted again before any resynchronisation, so its filters are still the same objects.
    client.pipeline(["MULTI", &format!("REPLICAOF 127.0.0.1 {}", replica.port), "REPLICAOF NO ONE", "EXEC"]);
    KINDS
        .iter()
        .for_each(|kind| assert_cannot_be_trusted(&mut server.client(), kind.0, "primary has changed"));
}

#[test]
fn a_refused_add_ends_trust_and_growth_does_not() {
    let server = Server::start();
    let mut client = server.client();
    for (kind, reserve, limit) in [
        (BLOOM, "0.000000001 10 NONSCALING", "maxmemory 0"),
        (CUCKOO, "10 EXPANSION 0", "maxmemory 0"),
        (COUNTING, "0.000000001 10", "maxmemory 0"),
        (BLOOM, "0.000000001 10", "maxmemory 1"),
        (CUCKOO, "10", "maxmemory 1"),
        (BLOOM, "0.000000001 10", "cachewall.max-filter-bytes 200"),
    ] {
        client.pipeline(["DEL ids", &format!("{kind}.RESERVE ids {reserve}"), "CACHE.TRUST ids"]);
        client.ok(format!("CONFIG SET {limit}"));
        add_until_refused(&mut client, kind, "ids", 0);
        client.ok("CONFIG SET maxmemory 0 cachewall.max-filter-bytes 1gb");
        assert_cannot_be_trusted(&mut client, "ids", "refused an add");
    }
    client.pipeline(["BF.RESERVE grown 0.000000001 10", "CACHE.TRUST grown"]);
    BLOOM.add(&mut client, "grown", 0..1000);
    assert!(turns_away(&mut client, "grown"));
}
