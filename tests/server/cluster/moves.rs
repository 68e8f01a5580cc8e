//! A slot moves, key by key or as a whole.

use crate::support::{Client, Cluster, Move, Reply, Scene, wait_until};

fn asking(client: &mut Client, command: &str) -> Reply {
    client.pipeline(["ASKING", command]).remove(1)
}

fn assert_scene_moves(cluster: &Cluster, move_slot: impl FnOnce(Move)) {
    let slot = cluster.next_move(Scene::TAG);
    let mut scene = Scene::set_up(&cluster.nodes[slot.from]);
    move_slot(slot);
    scene.assert_waiters_get(&[cluster.moved(slot).error()]);
    scene.assert_moved_to(&cluster.nodes[slot.to]);
    scene.assert_stood_down(&cluster.nodes[slot.from]);
    let mut source = cluster.client(slot.from);
    wait_until("the source has no keys", || source.ok("DBSIZE") == 0);
}

/// To the source, a migrated key looks deleted: free for a lock's waiter, and gone for a latch's.
#[test]
fn a_classic_move_redirects_waiters_and_grants_nothing_meanwhile() {
    let cluster = Cluster::start();
    assert_scene_moves(&cluster, |slot| {
        cluster.open_slot(slot);
        cluster.migrate_keys(slot);
        let mut source = cluster.client(slot.from);
        source.outlast(300);
        assert_eq!((source.counter("waiters"), source.ok("DBSIZE").int()), (5, 0));
        cluster.close_slot(slot);
    });
}

#[test]
fn an_atomic_move_redirects_waiters() {
    let cluster = Cluster::with(&[], &["appendonly yes"]);
    if cluster.has_atomic_moves() {
        assert_scene_moves(&cluster, |slot| cluster.move_slot_atomically(slot));
    }
}

/// Timers write outside any command, so the server has no slot on record for what they replicate.
#[test]
fn what_timers_grant_during_an_atomic_move_arrives_too() {
    let cluster = Cluster::start();
    if !cluster.has_atomic_moves() {
        return;
    }
    let slot = cluster.next_move("{a}");
    let (source, mut client) = (&cluster.nodes[slot.from], cluster.client(slot.from));
    client.ok("LOCK.ACQUIRE {a}l a 600000");
    // A neighbour that does not move, and whose renewals must not be sent along.
    client.ok("LOCK.ACQUIRE {d}l a 30 KEEPALIVE 600000");
    let mut waiter = source.blocked("LOCK.ACQUIRE {a}l b 600000 MAXWAIT 600000");
    client.ok("CONFIG SET rdb-key-save-delay 2000000");
    let forks = client.statistic("total_forks");
    cluster.begin_atomic_move(slot);
    wait_until("the snapshot is taken", || client.statistic("total_forks") > forks);
    client.ok("DEL {a}l");
    let fence = waiter.receive();
    cluster.await_move(slot);

    let mut target = cluster.client(slot.to);
    assert_eq!(target.call("LOCK.ACQUIRE {a}l c 600000"), Reply::Nil);
    assert_eq!(target.call("LOCK.ACQUIRE {a}l b 600000"), fence);
    assert_eq!(target.call("DBSIZE"), 1);
}

#[test]
fn locks_work_on_both_sides_of_an_open_slot() {
    let cluster = Cluster::start();
    let slot = cluster.next_move("{a}");
    let (mut source, mut target) = (cluster.client(slot.from), cluster.client(slot.to));
    let first = source.call("LOCK.ACQUIRE {a}l a 600000").int();
    let mut waiter = cluster.nodes[slot.from].blocked("LOCK.ACQUIRE {a}l b 600000 MAXWAIT 600000");
    cluster.open_slot(slot);
    assert_eq!(source.call("LOCK.RELEASE {a}l a"), 1);
    let second = waiter.receive().int();
    assert!(second > first);

    cluster.migrate_keys(slot);
    assert!(source.call("LOCK.ACQUIRE {a}l c 600000").error().starts_with("ASK"));
    waiter = cluster.client(slot.to);
    waiter.ok("ASKING");
    waiter.send("LOCK.ACQUIRE {a}l c 30 MAXWAIT 600000 KEEPALIVE 600000");
    target.await_waiters(1);
    assert_eq!(asking(&mut target, "LOCK.RELEASE {a}l b"), 1);
    assert!(waiter.receive().int() > second);

    // The importing node's timers cannot write yet, which must not cost the keep-alive its hold.
    target.outlast(100);
    assert_eq!(asking(&mut target, "LOCK.ACQUIRE {a}l d 600000"), Reply::Nil);
    cluster.close_slot(slot);
    assert_eq!(target.call("LOCK.ACQUIRE {a}l d 600000"), Reply::Nil);
    drop(waiter);
    wait_until("the hold ends", || target.ok("EXISTS {a}l") == 0);
}

/// A released lock has no key to carry its fence along, so only the clock orders the two nodes' numbers.
#[test]
fn numbers_rise_when_the_next_grant_is_on_the_importing_node() {
    let cluster = Cluster::start();
    let slot = cluster.next_move("{a}");
    let (mut source, mut target) = (cluster.client(slot.from), cluster.client(slot.to));
    source.pipeline((0..200).map(|key| format!("LOCK.ACQUIRE {{a}}{key} a 600000 READ")));
    cluster.open_slot(slot);
    for key in 0..200 {
        let last = ["LOCK.ACQUIRE @ b 600000 READ", "LOCK.RELEASE @ a", "LOCK.RELEASE @ b"];
        let last = source.pipeline(last.map(|line| line.replace('@', &format!("{{a}}{key}"))))[0].int();
        let next = asking(&mut target, &format!("LOCK.ACQUIRE {{a}}{key} c 600000")).int();
        assert!(next > last, "{next} came after {last}");
    }
}

/// A primary that gives away its last slot turns into a replica, and a replica trusts what it reads.
#[test]
fn waiters_are_turned_away_when_their_node_loses_its_last_slot() {
    let cluster = Cluster::start();
    let slot = cluster.next_move(Scene::TAG);
    assert_eq!(slot.from, 0);
    let rest = format!("0 {} {} 5460", slot.slot - 1, slot.slot + 1);
    (0..3).for_each(|node| _ = cluster.client(node).ok(format!("CLUSTER DELSLOTSRANGE {rest}")));
    wait_until("another node has the other slots", || {
        cluster.client(slot.to).call(format!("CLUSTER DELSLOTSRANGE {rest}"));
        !cluster.client(slot.to).call(format!("CLUSTER ADDSLOTSRANGE {rest}")).is_error()
    });
    cluster.client(slot.to).ok("CLUSTER BUMPEPOCH");
    cluster.await_agreement();

    let mut source = cluster.client(slot.from);
    source.ok("CONFIG SET cluster-allow-replica-migration yes");
    let mut scene = Scene::set_up(&cluster.nodes[slot.from]);
    cluster.open_slot(slot);
    cluster.migrate_keys(slot);
    let mut target = cluster.client(slot.to);
    let id = target.ok("CLUSTER MYID").text();
    target.ok(format!("CLUSTER SETSLOT {} NODE {id}", slot.slot));
    scene.assert_waiters_get(&["UNBLOCKED", "MOVED"]);
    scene.assert_moved_to(&cluster.nodes[slot.to]);
    scene.assert_stood_down(&cluster.nodes[slot.from]);
}

#[test]
fn the_loads_of_a_slot_that_has_left_neither_keep_their_places_nor_open_the_breaker() {
    let cluster = Cluster::start();
    let (slot, group) = (cluster.next_move("{a}"), "GROUP db 2 BREAKER 1 600000");
    let mut loader = cluster.client(slot.from);
    loader.read(&format!("{{a}}kept LEASE 50 KEEPALIVE 600000 {group}")).lease();
    cluster.open_slot(slot);
    loader.read(&format!("{{d}}first LEASE 600000 {group}")).lease();
    cluster.migrate_keys(slot);
    cluster.close_slot(slot);
    assert_eq!(loader.read(&format!("{{d}}next MAXWAIT 600000 {group}")).status, "load");
}

#[test]
fn a_kept_alive_hold_outlasts_a_restart_of_the_node_that_is_importing_it() {
    let mut cluster = Cluster::with(&[], &["appendonly yes", "appendfsync always"]);
    let slot = cluster.next_move("{a}");
    let mut keeper = cluster.client(slot.from);
    keeper.ok("LOCK.ACQUIRE {a}l a 50 KEEPALIVE 600000");
    cluster.open_slot(slot);
    cluster.migrate_keys(slot);
    let mut target = cluster.client(slot.to);
    wait_until("the hold is taken over", || {
        asking(&mut target, "LOCK.INFO {a}l").field("holders").items()[0].field("ttl-ms").int() > 50
    });
    cluster.nodes[slot.to].restart();
    cluster.close_slot(slot);
    let mut target = cluster.client(slot.to);
    target.outlast(300);
    assert_eq!(target.call("LOCK.ACQUIRE {a}l b 1"), Reply::Nil);
}
