//! Where keys live, and commands that touch more than one.

use crate::support::{Cluster, Reply, wait_until};

/// Each way in which braces do or do not make a hash tag, and bytes that are not text.
const ODD_KEYS: [&[u8]; 12] = [
    b"plain",
    b"",
    b"{tag}key",
    b"{}",
    b"{}{tag}",
    b"open{",
    b"a{b",
    b"close}",
    b"}back{",
    b"{{nested}}",
    b"\0\xff\r\n %s",
    b"{\0\xfe}\0cachewall",
];

/// Splits `line` at spaces, with `key` in the place of `@`.
fn on<'a>(key: &'a [u8], line: &'a str) -> Vec<&'a [u8]> {
    line.split(' ').map(|word| if word == "@" { key } else { word.as_bytes() }).collect()
}

#[test]
fn a_cluster_client_reaches_every_family_under_any_name() {
    let cluster = Cluster::start();
    let mut client = cluster.routed();
    for key in ODD_KEYS {
        let mut call = |line: &str| client.ok(on(key, line));
        let lease = call("CACHE.GETOREXPIRE @ GROUP db 2").read().lease();
        assert_eq!(call(&format!("CACHE.FILL @ {lease} row 600000")), 1);
        assert_eq!(call("CACHE.GET @").read().shown(), ("hit", Some("row")));
        assert_eq!(call("CACHE.MARKSTALE @"), 1);

        call("LOCK.ACQUIRE @ a 600000 KEEPALIVE 600000").int();
        assert_eq!(call("LOCK.ACQUIRE @ b 600000 MAXWAIT 1"), Reply::Nil);
        assert_eq!(call("LOCK.RENEW @ a 600000"), 1);
        assert_eq!(call("LOCK.RELEASE @ a"), 1);

        assert_eq!(call("LATCH.SET @ 1 600000"), 1);
        assert_eq!(call("LATCH.DOWN @ a"), 0);
        assert_eq!(call("LATCH.WAIT @ 600000"), 1);
        assert_eq!(call("DEL @"), 1);

        assert_eq!(call("RATE.TAKE @ 1 600000").items()[0], 1);
        assert_eq!(call("RATE.TAKE @ 1 600000").items()[0], 0);
        assert_eq!(call("DEL @"), 1);
    }
}

#[test]
fn waiters_on_any_name_stay_with_their_slot_and_leave_with_it() {
    let cluster = Cluster::start();
    let park = |key: &[u8]| {
        let owner = &cluster.nodes[cluster.owner(key)];
        owner.client().ok(on(key, "LOCK.ACQUIRE @ a 600000"));
        owner.blocked(on(key, "LOCK.ACQUIRE @ b 600000 MAXWAIT 600000"))
    };
    // A waiter that the server took for another slot's would be sent to the wrong node, or never be sent.
    for key in ODD_KEYS {
        let (mut waiter, slot) = (park(key), cluster.next_move(key));
        cluster.move_slot(slot);
        assert_eq!(waiter.receive(), cluster.moved(slot), "{}", key.escape_ascii());
        assert_eq!(cluster.client(slot.to).call(on(key, "LOCK.RELEASE @ a")), 1);
    }
}

#[test]
fn two_keys_of_one_command_must_share_a_slot() {
    let cluster = Cluster::start();
    // Two slots of one node, where the second key could be opened.
    assert_eq!(cluster.owner("{a}"), cluster.owner("{d}"));
    let mut client = cluster.client(cluster.owner("{a}"));
    for command in [
        "CACHE.GETOREXPIRE {a}row FILTER {d}ids 1",
        "CACHE.GETOREXPIRE {a}row GROUP filter 2 lease 100 filter {d}ids 1",
        "CACHE.MARKSTALE {a}row {d}row",
    ] {
        assert!(client.call(command).error().starts_with("CROSSSLOT"), "{command}");
    }
    assert_eq!(client.call("DBSIZE"), 0);
    assert_eq!(client.read("{a}row FILTER {a}ids {d}item").status, "load");
    assert_eq!(client.read("{a}other GROUP filter 2").status, "load");
    client.ok("CACHE.SET {a}row value 600000");
    assert!(client.call("CACHE.GETOREXPIRE {a}row FILTER {d}ids 1").error().starts_with("CROSSSLOT"));
}

#[test]
fn a_filter_of_any_name_has_the_slot_that_the_server_gives_it() {
    let cluster = Cluster::start();
    // The last two have no hash tag, and share a slot by chance.
    let twins: [&[u8]; 6] = [b"{plain}", b"tag", b"{a{b}", b"{nested", b"123456789", b"26349"];
    let names = [&ODD_KEYS[..], &twins].concat();
    for key in &names {
        let (slot, mut client) = (cluster.slot(key), cluster.client(cluster.owner(key)));
        for filter in names.iter().filter(|filter| *filter != key) {
            client.ok(on(key, "SET @ value"));
            let reply = client.call([on(key, "CACHE.GETOREXPIRE @"), on(filter, "FILTER @ item")].concat());
            assert_eq!(reply.is_error(), slot != cluster.slot(filter), "{key:?} {filter:?}");
        }
    }
}

#[test]
fn a_filter_on_the_other_side_of_an_open_slot_counts_as_missing() {
    let cluster = Cluster::start();
    let slot = cluster.next_move("{a}");
    let (mut source, mut target) = (cluster.client(slot.from), cluster.client(slot.to));
    source.pipeline(["CW.BF.RESERVE {a}ids 0.001 100", "CACHE.TRUST {a}ids"]);
    cluster.open_slot(slot);
    let read = target.pipeline(["ASKING", "CACHE.GETOREXPIRE {a}row FILTER {a}ids 1"])[1].read();
    assert_eq!((read.status.as_str(), target.counter("filter_bypassed")), ("load", 1));
}

#[test]
fn a_group_spans_the_slots_of_a_node() {
    let cluster = Cluster::with(&[2], &[]);
    let (primary, replica) = (&cluster.nodes[2], &cluster.nodes[3]);
    assert_eq!(
        [cluster.owner("a"), cluster.owner("d"), cluster.owner("e"), cluster.owner("b")],
        [2, 2, 2, 0]
    );
    let mut client = primary.client();
    let lease = client.read("a LEASE 600000 GROUP db 1").lease();
    let mut second = primary.blocked("CACHE.GETOREXPIRE d LEASE 600000 MAXWAIT 600000 GROUP db 1");
    let mut third = primary.blocked("CACHE.GETOREXPIRE e LEASE 600000 MAXWAIT 600000 GROUP db 1");
    assert_eq!(cluster.client(0).read("b GROUP db 1").status, "load", "each node has its own places");

    assert_eq!(client.call(format!("CACHE.FILL a {lease} row 600000")), 1);
    let lease = second.receive().read().lease();
    assert_eq!(second.call(format!("CACHE.FILL d {lease} row 600000")), 1);
    let lease = third.receive().read().lease();
    assert_eq!(third.call(format!("CACHE.ABSENT e {lease}")), 1);
    for key in ["a", "d", "e"] {
        assert_eq!(client.call(format!("CLUSTER COUNTKEYSINSLOT {}", cluster.slot(key))), 1);
    }
    replica.catch_up_with(primary);
    assert_eq!(replica.digest(), primary.digest());
}

/// The server evicts on the way to a command of another slot, in which the lock must not end up.
#[test]
fn an_evicted_lock_is_put_back_in_its_own_slot() {
    let cluster = Cluster::with(&[2], &["maxmemory-policy allkeys-random"]);
    let (primary, replica) = (&cluster.nodes[2], &cluster.nodes[3]);
    let mut client = primary.client();
    let fence = client.call("LOCK.ACQUIRE a holder 600000").int();
    let limit = client.statistic("used_memory") + (4 << 20);
    client.ok(format!("CONFIG SET maxmemory {limit}"));
    let mut fillers = (0..).map(|key| format!("SETRANGE {{d}}{key} 100000 x"));
    wait_until("the lock is evicted", || {
        client.pipeline(fillers.by_ref().take(20));
        client.counter("locks_restored") > 0
    });
    client.ok("CONFIG SET maxmemory 0");
    assert_eq!(client.call("LOCK.ACQUIRE a holder 600000"), fence);
    assert_eq!(client.call(format!("CLUSTER COUNTKEYSINSLOT {}", cluster.slot("a"))), 1);
    replica.catch_up_with(primary);
    assert_eq!(replica.digest(), primary.digest());
}
