//! MEMORY USAGE, lazy free, defragmentation and full memory.

use super::{WAITS, occupy};
use crate::support::calls::{Calls, LASTING, LASTING_DEFAULTS};
use crate::support::{Call, Client, Reply, SPECIMENS, Server, wait_until};

/// Commands that make `key` take a megabyte or more, for each type that can.
fn large_values() -> [Vec<String>; 6] {
    let each = |command: &'static str| {
        (0..10_000).map(move |number| command.replace('*', &format!("{:0>100}", u32::reverse_bits(number))))
    };
    [
        vec![format!("CACHE.SET key {} 600000", "x".repeat(4 << 20))],
        each("LOCK.ACQUIRE key * 600000 READ").collect(),
        ["LATCH.SET key 1000000 600000".to_owned()].into_iter().chain(each("LATCH.DOWN key *")).collect(),
        vec!["BF.RESERVE key 0.001 2000000".into()],
        vec!["CF.RESERVE key 2000000".into()],
        vec!["CBF.RESERVE key 0.001 500000".into()],
    ]
}

/// On a connection of its own, whose buffers go with it.
fn store(server: &Server, client: &mut Client, commands: Vec<String>) {
    assert!(!server.client().pipeline(commands).iter().any(Reply::is_error));
    wait_until("the connection is gone", || client.statistic("connected_clients") == 1);
}

/// The server's own slow log and latency tables would count too.
const QUIET: [&str; 2] = ["slowlog-log-slower-than -1", "latency-tracking no"];

#[test]
fn memory_usage_is_what_the_server_counts_and_deleting_gives_it_back() {
    let server = Server::with(&QUIET);
    let mut client = server.client();
    for commands in large_values() {
        let before = client.statistic("used_memory");
        store(&server, &mut client, commands);
        let (taken, usage) = (client.statistic("used_memory") - before, client.ok("MEMORY USAGE key").int());
        let kind = client.ok("TYPE key");
        assert!((taken * 2 / 3..taken * 5 / 4).contains(&usage), "{kind:?} reports {usage} of {taken}");
        client.ok("DEL key");
        wait_until("the memory is back", || client.statistic("used_memory") < before + taken / 10);
    }
    client.make_specimens();
    for specimen in SPECIMENS {
        assert!(
            (32..8_192).contains(&client.ok(["MEMORY", "USAGE", specimen.key]).int()),
            "{}",
            specimen.key
        );
    }
}

#[test]
fn values_of_many_parts_are_freed_on_another_thread() {
    let server = Server::with(&QUIET);
    let mut client = server.client();
    let [_, lock, latch, ..] = large_values();
    for (freed, commands) in (1..).zip([lock, latch, vec!["BF.RESERVE key 0.001 30000000".into()]]) {
        let before = client.statistic("used_memory");
        store(&server, &mut client, commands);
        client.ok("UNLINK key");
        wait_until("it is freed lazily", || client.statistic("lazyfreed_objects") == freed);
        assert!(client.statistic("used_memory") < before + 200_000);
    }
}

#[test]
fn a_lazy_flush_frees_every_type_while_its_connections_come_and_go() {
    let server = Server::start();
    for _ in 0..20 {
        let mut client = server.client();
        client.make_specimens();
        client.pipeline((0..100).map(|token| format!("LOCK.ACQUIRE crowd {token} 3 READ KEEPALIVE 600000")));
        client.ok("FLUSHALL ASYNC");
    }
    let mut client = server.client();
    wait_until("all is freed", || client.statistic("lazyfree_pending_objects") == 0);
    assert!(client.statistic("lazyfreed_objects") >= 20 * SPECIMENS.len() as i64);
    assert_eq!(client.call("DBSIZE"), 0);
}

#[test]
fn defragmentation_moves_values_and_changes_none() {
    let server = Server::with(&[
        "active-defrag-ignore-bytes 1",
        "active-defrag-threshold-lower 0",
        "active-defrag-cycle-min 25",
        "hz 100",
    ]);
    let mut client = server.client();
    if client.call("CONFIG SET activedefrag yes").is_error() {
        return eprintln!("this server was built without defragmentation");
    }
    client.ok("CONFIG SET activedefrag no");
    client.pipeline((0..20_000).map(|number| format!("CACHE.SET {number} {number:0>300} FOREVER")));
    client.make_specimens();
    let lease = occupy(&mut client);
    let mut waiter = server.blocked(WAITS[1]);
    client.pipeline((0..20_000).filter(|number| number % 10 != 0).map(|number| format!("DEL {number}")));
    // The values took 6 MB, and nine tenths of that now lies between those that are left.
    wait_until("the server has measured it", || client.statistic("allocator_frag_bytes") > 5 << 20);
    let (digest, wasted) = (server.digest(), client.statistic("allocator_active"));

    client.ok("CONFIG SET activedefrag yes");
    wait_until("the values are packed", || client.statistic("allocator_active") < wasted - (4 << 20));
    assert_eq!(server.digest(), digest);
    client.check_specimens();
    assert_eq!(client.call(format!("CACHE.FILL row {lease} found 60000")), 1);
    assert_eq!(client.call("LOCK.RELEASE lock holder"), 1);
    assert!(waiter.receive().int() > 0);
}

#[test]
fn with_full_memory_no_command_makes_a_key() {
    let server = Server::with(&["maxmemory 1"]);
    let (mut client, mut calls) = (server.client(), Calls::new(&server, LASTING));
    for _ in 0..2_000 {
        // Without keys there is nothing to wait for.
        let call = calls.any();
        let replies = client.pipeline([&call, &Call::of("DBSIZE")]);
        assert_eq!(replies[1], 0, "{call:?} got {:?}", replies[0]);
    }
}

#[test]
fn with_full_memory_what_is_there_is_served_and_can_be_given_up() {
    let server = Server::start();
    let mut client = server.client();
    client.make_specimens();
    let (lease, failing) = (occupy(&mut client), client.read("failing").lease());
    let fence = client.ok("LOCK.ACQUIRE lock holder 600000");
    client.ok("CONFIG SET maxmemory 1");

    client.check_specimens();
    assert_eq!(client.read("CACHE:stale").shown(), ("stale", Some("old")));
    assert!(client.call("CACHE.GETOREXPIRE missing").error().starts_with("OOM"));
    assert_eq!(client.call(format!("CACHE.FILL row {lease} found 60000")), 0);
    assert_eq!(client.call(format!("CACHE.FAIL failing {failing}")), 1);
    assert_eq!(client.call("CACHE.MARKSTALE CACHE:filled"), 1);
    assert_eq!(client.call("LOCK.ACQUIRE lock holder 600000"), fence);
    assert_eq!(client.call("LOCK.RENEW lock holder 600000"), 1);
    assert_eq!(client.call("LOCK.RELEASE lock holder"), 1);
    assert_eq!(client.call("LATCH.DOWN latch part"), 0);
}

#[test]
fn a_replica_follows_whatever_its_own_limits_are() {
    let server = Server::start();
    let replica = server.replica(&["maxmemory 1", "cachewall.max-filter-bytes 1"]);
    server.client().make_specimens();
    replica.catch_up_with(&server);
    replica.contents().assert_same_as(&server.contents(), "replica");
}

#[test]
fn a_replica_follows_while_every_type_is_evicted() {
    for policy in ["allkeys-lru", "volatile-ttl"] {
        let server = Server::with(&[
            &format!("maxmemory-policy {policy}"),
            "repl-backlog-size 16kb",
            LASTING_DEFAULTS,
        ]);
        let replica = server.replica(&[]);
        let (mut client, mut calls) = (server.client(), Calls::new(&server, LASTING));
        let limit = client.statistic("used_memory") + (2 << 20);
        client.ok(format!("CONFIG SET maxmemory {limit}"));
        for round in 0..1_000 {
            client.at_once(&calls.any());
            client.call(format!("SET ballast-{round} {} PX 4000000000", "x".repeat(20_000)));
        }
        assert!(client.statistic("evicted_keys") > 100);
        client.ok("CONFIG SET maxmemory 0");
        // Locks that were evicted last return from a timer.
        client.outlast(200);
        client.ok("CLIENT PAUSE 600000 WRITE");
        replica.catch_up_with(&server);
        replica.contents().assert_same_as(&server.contents(), policy);
    }
}
