//! Sizes and rates that cannot be had get an error, and the server goes on.

use super::*;
use crate::support::Server;

#[test]
fn impossible_filters_are_refused() {
    let server = Server::start();
    let mut client = server.client();
    for capacity in ["1000000000000000000", "0", "-1"] {
        for command in [
            "BF.RESERVE k 0.01 #",
            "CBF.RESERVE k 0.01 #",
            "CF.RESERVE k #",
            "BF.INSERT k CAPACITY # ITEMS a",
        ] {
            assert!(client.call(command.replace('#', capacity)).error().contains("apacity"));
        }
    }
    for rate in ["0", "1", "NaN", "1e-300"] {
        for command in ["BF.RESERVE k # 100", "CBF.RESERVE k # 100", "BF.INSERT k ERROR # ITEMS a"] {
            assert!(client.call(command.replace('#', rate)).error().contains("error rate"));
        }
    }
    for command in ["BF.RESERVE k 1e-20 1073741824", "CBF.RESERVE k 0.001 1073741824"] {
        assert!(client.call(command).error().contains("max-filter-bytes"));
    }
    assert_eq!(client.call("DBSIZE"), 0);
}

/// Adds ids one at a time from `first` until one is refused, and gives that id and the error.
pub fn add_until_refused(client: &mut Client, kind: FilterKind, key: &str, first: u64) -> (u64, String) {
    let refusal =
        |id| Some((id, client.call(format!("{kind}.ADD {key} {id}")))).filter(|(_, reply)| reply.is_error());
    let (id, reply) = (first..first + 20_000).find_map(refusal).expect("an add is refused");
    (id, reply.error().into())
}

#[test]
fn growth_stops_at_a_limit_and_goes_on_when_it_is_raised() {
    for (limit, named) in [("cachewall.max-filter-bytes", "max-filter-bytes"), ("maxmemory", "OOM")] {
        let server = Server::with(&[&format!("{limit} 10mb")]);
        let mut client = server.client();
        for (kind, size) in [(BLOOM, "0.01 500"), (CUCKOO, "500")] {
            client.ok(format!("CONFIG SET {limit} 10mb"));
            assert!(client.call(kind.reserve("k", 10_000_000)).error().contains(named));
            client.ok(format!("{kind}.RESERVE k {size} EXPANSION 32768"));
            let (refused, error) = add_until_refused(&mut client, kind, "k", 0);
            assert!(refused >= 500 && error.contains(named), "{error}");

            let before = digest(&mut client, "k");
            assert!(client.call(format!("{kind}.ADD k {refused}")).is_error());
            assert_eq!(digest(&mut client, "k"), before);
            client.ok(format!("CONFIG SET {limit} 100mb"));
            assert_eq!(client.call(format!("{kind}.ADD k {refused}")), 1);
            assert!(kind.has_all(&mut client, "k", 0..refused + 1));
            client.ok("DEL k");
            crate::support::wait_until("the filter is freed", || client.statistic("used_memory") < 5 << 20);
        }
    }
}

#[test]
fn with_memory_full_only_what_needs_more_is_refused() {
    let server = Server::start();
    let mut client = server.client();
    KINDS.iter().for_each(|kind| kind.fill(&mut client, kind.0, 1000, 10));
    client.ok("CONFIG SET maxmemory 1");
    for kind in KINDS {
        kind.add(&mut client, kind.0, 10..500);
        assert!(client.call(kind.reserve("new", 10)).error().starts_with("OOM"));
    }
    for command in ["BF.ADD new a", "CF.INSERT new ITEMS a"] {
        assert!(client.call(command).error().starts_with("OOM"));
    }
    assert_eq!((client.call("CF.DEL CF 1").int(), client.call("DBSIZE").int()), (1, 3));
}

#[test]
fn a_full_cache_makes_way_for_a_filter_of_up_to_half_its_memory() {
    let server = Server::with(&["maxmemory 10mb", "maxmemory-policy allkeys-lru"]);
    let mut client = server.client();
    client.pipeline((0..300).map(|key| format!("SETRANGE {key} 50000 x")));
    assert!(client.statistic("evicted_keys") > 0);
    assert!(client.call(BLOOM.reserve("k", 5_000_000)).error().starts_with("OOM"));
    assert_eq!(client.call(BLOOM.reserve("k", 1_000_000)), "OK");
}

#[test]
fn a_header_alone_takes_no_memory_and_is_held_to_the_limit() {
    let server = Server::start();
    let mut client = server.client();
    client.ok(BLOOM.reserve("from", 100_000_000));
    let header = (1, client.ok("BF.SCANDUMP from 0").items()[1].bytes().to_vec());
    assert_eq!(BLOOM.load(&mut client, "to", &header), "OK");
    let payload = client.ok("DUMP to");
    assert_eq!(restore(&mut client, "restored", payload.bytes()), "OK");
    assert!(["to", "restored"].iter().all(|key| client.ok(format!("MEMORY USAGE {key}")).int() < 1000));
    client.ok("CONFIG SET cachewall.max-filter-bytes 1mb");
    assert!(BLOOM.load(&mut client, "again", &header).error().contains("max-filter-bytes"));
}

#[test]
fn a_cut_or_altered_payload_is_refused_by_restore() {
    let server = Server::with(&["rdbcompression no"]);
    let mut client = server.client();
    client.ok("DEBUG SET-SKIP-CHECKSUM-VALIDATION 1");
    for kind in KINDS {
        kind.fill(&mut client, kind.0, 10, 10);
        let payload = client.ok(format!("DUMP {kind}")).bytes().to_vec();
        // The server's own part: the type before the value, and the version and checksum after it.
        let (start, end) = (10, payload.len() - 10);
        let first_chunk = payload.windows(3).position(|bytes| bytes == b"CWF").unwrap();
        for at in start..end - 3 {
            assert!(
                restore(&mut client, "k", &[&payload[..at], &payload[end..]].concat()).is_error(),
                "{at}"
            );
        }
        for at in (first_chunk..first_chunk + 20).chain(end - 60..end - 3) {
            let mut altered = payload.clone();
            altered[at] ^= 1;
            assert!(restore(&mut client, "k", &altered).is_error(), "{at}");
        }
    }
}
