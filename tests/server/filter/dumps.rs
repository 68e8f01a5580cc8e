//! SCANDUMP and LOADCHUNK.

use super::*;
use crate::support::Server;

const LARGE: u64 = 1_000_000;

#[test]
fn a_dump_round_trips_in_bounded_chunks() {
    let server = Server::start();
    let (replica, mut client) = (server.replica(&[]), server.client());
    for (kind, capacity) in [(BLOOM, LARGE), (BLOOM, 10), (CUCKOO, LARGE), (CUCKOO, 10), (COUNTING, LARGE)] {
        client.ok("DEL from to");
        kind.fill(&mut client, "from", capacity, 2000);
        let chunks = kind.dump(&mut client, "from");
        assert!(chunks.len() > 3);
        for chunk in &chunks {
            assert!(chunk.0 < 1 << 53 && chunk.1.len() < 600_000);
            assert_eq!(kind.load(&mut client, "to", chunk), "OK");
        }
        assert_eq!(digest(&mut client, "to"), digest(&mut client, "from"));
        replica.catch_up_with(&server);
        assert!(kind.has_all(&mut replica.client(), "to", 0..2000));
    }
}

#[test]
fn a_damaged_or_misplaced_chunk_is_refused_and_changes_nothing() {
    let server = Server::start();
    let mut client = server.client();
    for kind in KINDS {
        client.ok("FLUSHALL");
        ["from", "other"].iter().for_each(|key| kind.fill(&mut client, key, LARGE, 100));
        let (chunks, others) = (kind.dump(&mut client, "from"), kind.dump(&mut client, "other"));
        for (at, chunk @ (iterator, data)) in chunks.iter().enumerate().take(3) {
            let mut flipped = data.clone();
            flipped[data.len() / 2] ^= 1;
            let mut bad = vec![(*iterator, flipped), (*iterator, data[..data.len() - 1].to_vec())];
            bad.extend([(iterator + 1, data.clone()), chunks[at + 1].clone()]);
            bad.extend((at > 0).then(|| [others[at].clone(), chunks[at - 1].clone()]).into_iter().flatten());
            let before = digest(&mut client, "to");
            assert!(bad.iter().all(|chunk| kind.load(&mut client, "to", chunk).is_error()));
            assert_eq!(digest(&mut client, "to"), before);
            assert_eq!(kind.load(&mut client, "to", chunk), "OK");
        }
    }
}

#[test]
fn a_half_loaded_filter_answers_nothing_and_can_be_finished_after_a_restart() {
    let mut server = Server::with(&["appendonly yes", "appendfsync always", "aof-use-rdb-preamble no"]);
    for kind in KINDS {
        let mut client = server.client();
        client.ok("FLUSHALL");
        kind.fill(&mut client, "from", LARGE, 100);
        let chunks = kind.dump(&mut client, "from");
        chunks[..2].iter().for_each(|chunk| assert_eq!(kind.load(&mut client, "to", chunk), "OK"));
        client.ok("DEBUG RELOAD");
        server.rewrite_aof();
        server.restart();

        let mut client = server.client();
        for command in ["EXISTS to 1", "MEXISTS to 1 2", "ADD to 1", "SCANDUMP to 0"] {
            assert!(client.call(format!("{kind}.{command}")).error().contains("partly loaded"));
        }
        assert_eq!(client.read("row FILTER to 1").status, "load");
        chunks[2..].iter().for_each(|chunk| assert_eq!(kind.load(&mut client, "to", chunk), "OK"));
        assert_eq!(digest(&mut client, "to"), digest(&mut client, "from"));
    }
}

#[test]
fn a_change_that_would_spoil_a_dump_stops_it() {
    let server = Server::start();
    let mut client = server.client();
    // A Bloom filter's dump outlasts adds until they make it grow.
    for (kind, harmless, harmful) in
        [(BLOOM, 10..50, 50..200), (CUCKOO, 0..0, 10..11), (COUNTING, 0..0, 10..11)]
    {
        kind.fill(&mut client, kind.0, 100, 10);
        let iterator = client.ok(format!("{kind}.SCANDUMP {kind} 0")).items()[0].int();
        let go_on = format!("{kind}.SCANDUMP {kind} {iterator}");
        kind.add(&mut client, kind.0, harmless);
        client.ok(go_on.as_str());
        kind.add(&mut client, kind.0, harmful);
        assert!(client.call(go_on).error().contains("has changed"));
    }
}

#[test]
fn redisblooms_own_dump_is_refused_by_name() {
    let server = Server::start();
    // The first chunks that RedisBloom 8.8 gave after `BF.ADD k a` and `CF.ADD k a`.
    let bloom = "01000000000000000100000005000000020000009000000000000000800400000000000001\
                 000000000000007b14ae47e17a743fe9862fb2350e264008000000640000000000000000";
    let cuckoo = "0100000000000000000200000000000000000000000000000100000000000000020014000100";
    for (kind, hex) in [(BLOOM, bloom), (CUCKOO, cuckoo)] {
        let header = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
        assert!(kind.load(&mut server.client(), "k", &(1, header.collect())).error().contains("RedisBloom"));
    }
}
