//! After any mix of writes and upheavals, each node's tag index is what a scan of its keys finds.

use std::collections::BTreeSet;

use rand::RngExt;

use crate::support::calls::{Calls, LASTING};
use crate::support::{Client, Reply, Server, wait_until};

const DATABASES: usize = 3;
const KEYS: usize = 40;
const TAGS: usize = 12;
const STEPS: usize = 200;

#[derive(Clone, Copy, Debug)]
enum Upheaval {
    Eviction,
    Flush(&'static str),
    /// With the replica's `repl-diskless-load`.
    FullResync(&'static str),
    Reload,
    /// Whether from a rewritten AOF.
    Restart(bool),
}

#[test]
fn it_equals_a_scan_of_the_keys() {
    use Upheaval::*;
    let mut primary = Server::with(&["appendonly yes", "appendfsync no"]);
    let replica = primary.replica(&[]);
    let mut calls = Calls::new(&primary, LASTING);
    let flushes = ["FLUSHDB SYNC", "FLUSHDB ASYNC", "FLUSHALL SYNC", "FLUSHALL ASYNC"].map(Flush);
    let others =
        [Eviction, FullResync("disabled"), FullResync("swapdb"), Reload, Restart(false), Restart(true)];
    for upheaval in flushes.into_iter().chain(others) {
        write_at_random(&mut primary.client(), &mut calls);
        strike(upheaval, &mut primary, &replica);
        write_at_random(&mut primary.client(), &mut calls);
        // Timers have the last word: on flushed values, and on restored ones that had missed a purge.
        let mut last_seen = String::new();
        wait_until("both indexes equal a scan", || {
            replica.catch_up_with(&primary);
            let (links, followed, found) =
                (scan(&primary), scan(&replica), [&primary, &replica].map(counters));
            let (differing, expected) =
                (Vec::from_iter(links.symmetric_difference(&followed)), counted(&links));
            let seen =
                format!("after {upheaval:?}: {found:?} for {expected:?}; on one node only: {differing:?}");
            if seen != last_seen {
                println!("{seen}");
                last_seen = seen;
            }
            differing.is_empty() && found == [expected; 2]
        });
    }

    replica.promote(&primary);
    for node in [&primary, &replica] {
        let (mut client, mut links) = (node.client(), scan(node));
        assert!(!links.is_empty());
        while let Some((db, _, tag)) = links.first().cloned() {
            let has_it = |link: &&Link| link.0 == db && link.2 == tag;
            let keys = Vec::from_iter(links.iter().filter(has_it).map(|link| link.1.clone()));
            client.ok(format!("SELECT {db}"));
            assert_eq!(client.call(["CACHE.PURGETAGS", "1", &tag]), keys.len() as i64);
            links.retain(|link| link.0 != db || !keys.contains(&link.1));
            assert_eq!(scan(node), links);
        }
        assert_eq!(counters(node), [0, 0]);
    }
}

fn write_at_random(client: &mut Client, calls: &mut Calls) {
    for _ in 0..STEPS {
        let [key, other] = [(); 2].map(|()| format!("k{}", calls.rng.random_range(0..KEYS)));
        let [db, other_db] = [(); 2].map(|()| calls.rng.random_range(0..DATABASES));
        let [tag, other_tag] = [(); 2].map(|()| calls.rng.random_range(0..TAGS));
        let tags = calls.pick(&["TAGS 0", "TAGS 1 #", "TAGS 2 # %", "TAGS 2 # %"]);
        let tags = tags.replace('#', &tag.to_string()).replace('%', &other_tag.to_string());
        let age = calls.pick(&["2", "2 STALE 600000", "FOREVER", "600000 STALE 600000", "600000 SLIDING"]);
        client.ok(format!("SELECT {db}"));
        let command = match calls.rng.random_range(0..32) {
            0..12 => format!("CACHE.SET {key} v {age} {tags}"),
            12..18 => match (
                client.read(&format!("{key} REFRESH LEASE 600000")).lease,
                calls.rng.random_range(0..6),
            ) {
                (Some(lease), 0..3) => format!("CACHE.FILL {key} {lease} w {age} {tags}"),
                (Some(lease), 3) => format!("CACHE.ABSENT {key} {lease} TTL 600000 {tags}"),
                (Some(lease), 4) => format!("CACHE.FAIL {key} {lease} BACKOFF 0"),
                _ => continue,
            },
            18..21 => {
                if let Reply::Bulk(dump) = client.ok(["DUMP", &key]) {
                    // The last loads the value, and frees it at once as expired.
                    let how = calls.pick(&["0", "0 REPLACE", "2 REPLACE", "1 REPLACE ABSTTL"]);
                    let mut words =
                        Vec::from_iter(["RESTORE", &other].into_iter().chain(how.split(' ')).map(Vec::from));
                    words.insert(3, dump);
                    client.call(words);
                }
                continue;
            }
            21..24 => format!("COPY {key} {other} DB {other_db} {}", calls.pick(&["", "REPLACE"])),
            24 => format!("SWAPDB {db} {other_db}"),
            25 => format!("RENAME {key} {other}"),
            26 => format!("MOVE {key} {other_db}"),
            27 => format!("CACHE.PURGETAGS 1 {tag} {}", calls.pick(&["", "SOFT"])),
            28 => format!("CACHE.PURGE {key} {}", calls.pick(&["", "SOFT"])),
            _ => calls
                .pick(&["DEL #", "UNLINK #", "SET # plain", "PEXPIRE # 1", "PEXPIRE # 0"])
                .replace('#', &key),
        };
        let reply = client.call(command.as_str());
        assert!(!reply.is_error() || !command.starts_with("CACHE"), "{command}: {reply:?}");
    }
    client.outlast(2);
}

fn strike(upheaval: Upheaval, primary: &mut Server, replica: &Server) {
    let mut client = primary.client();
    match upheaval {
        Upheaval::Flush(command) => _ = client.ok(command),
        Upheaval::Eviction => {
            client.ok("CONFIG SET maxmemory-policy volatile-random maxmemory 1");
            wait_until("keys are evicted", || client.statistic("evicted_keys") > 0);
            client.ok("CONFIG SET maxmemory 0");
        }
        Upheaval::FullResync(how) => {
            let resyncs = client.statistic("sync_full");
            replica.client().ok(format!("CONFIG SET repl-diskless-load {how}"));
            client.ok("DEBUG CHANGE-REPL-ID");
            client.ok("CLIENT KILL TYPE replica");
            wait_until("the replica starts anew", || client.statistic("sync_full") > resyncs);
            replica.catch_up_with(primary);
        }
        Upheaval::Reload => {
            // The server would drop expired keys without telling its replica. Reading them does tell it.
            scan(primary);
            client.ok("DEBUG RELOAD");
        }
        Upheaval::Restart(is_rewritten) => {
            if is_rewritten {
                primary.rewrite_aof();
            }
            primary.restart();
            wait_until("the replica is back", || primary.client().statistic("connected_slaves") == 1);
        }
    }
}

/// A database, a key and one of its tags.
type Link = (usize, String, String);

fn scan(node: &Server) -> BTreeSet<Link> {
    let (mut client, mut links) = (node.client(), BTreeSet::new());
    for db in 0..DATABASES {
        client.ok(format!("SELECT {db}"));
        for (key, info) in
            client.pipeline((0..KEYS).map(|key| format!("CACHE.INFO k{key}"))).iter().enumerate()
        {
            if *info != Reply::Nil && *info.field("kind") == "entry" {
                links
                    .extend(info.field("tags").items().iter().map(|tag| (db, format!("k{key}"), tag.text())));
            }
        }
    }
    links
}

fn counters(node: &Server) -> [usize; 2] {
    ["tags", "tagged_keys"].map(|name| node.client().counter(name) as usize)
}

fn counted(links: &BTreeSet<Link>) -> [usize; 2] {
    let tags = BTreeSet::from_iter(links.iter().map(|(db, _, tag)| (db, tag)));
    let keys = BTreeSet::from_iter(links.iter().map(|(db, key, _)| (db, key)));
    [tags.len(), keys.len()]
}

/// Such a load fills spare databases, to which servers before 7.4 give no numbers.
#[test]
fn it_knows_each_keys_database_after_a_diskless_load() {
    let primary = Server::start();
    primary.client().pipeline(["SELECT 1", "CACHE.SET k v FOREVER TAGS 1 t"]);
    let replica = primary.replica(&["repl-diskless-load swapdb"]);
    replica.promote(&primary);
    assert_eq!(replica.client().pipeline(["SELECT 1", "CACHE.PURGETAGS 1 t"])[1], 1);
}
