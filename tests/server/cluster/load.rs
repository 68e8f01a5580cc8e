//! A slot moves round the shards while cluster clients contend for its keys.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use crate::support::{Cluster, Move, Routed, wait_until};

const CLIENTS: usize = 4;

#[derive(Default)]
struct Shared {
    is_over: AtomicBool,
    is_held: AtomicBool,
    fence: AtomicI64,
    /// The database's one row, which is the number of holds so far.
    row: AtomicI64,
    /// The latest row whose DEL has been answered.
    invalidated: AtomicI64,
}

/// Writes the row under the lock. No hold runs out, so one that was lost or doubled shows.
fn write(client: &mut Routed, token: &str, shared: &Shared) {
    let fence = client.ok(format!("LOCK.ACQUIRE {{a}}lock {token} 600000 MAXWAIT 600000")).int();
    assert!(!shared.is_held.swap(true, SeqCst), "two holders");
    assert!(shared.fence.swap(fence, SeqCst) < fence, "a fence fell");
    let row = shared.row.fetch_add(1, SeqCst) + 1;
    client.ok("DEL {a}row");
    shared.invalidated.store(row, SeqCst);
    shared.is_held.store(false, SeqCst);
    assert_eq!(client.ok(format!("LOCK.RELEASE {{a}}lock {token}")), 1);
}

fn read(client: &mut Routed, shared: &Shared) {
    let oldest = shared.invalidated.load(SeqCst);
    let reply = client.ok("CACHE.GETOREXPIRE {a}row LEASE 600000 MAXWAIT 600000");
    if let Some(lease) = reply.read().lease {
        client.ok(format!("CACHE.FILL {{a}}row {lease} {} FOREVER", shared.row.load(SeqCst)));
    } else {
        let row: i64 = reply.items()[1].text().parse().unwrap();
        assert!(row >= oldest, "row {row} came back after {oldest}");
    }
}

fn contend_while(cluster: &Cluster, move_slot: impl Fn(Move) + Send) {
    let shared = &Shared::default();
    std::thread::scope(|scope| {
        for index in 0..CLIENTS {
            let mut client = cluster.routed();
            scope.spawn(move || {
                while !shared.is_over.load(SeqCst) {
                    write(&mut client, &index.to_string(), shared);
                    read(&mut client, shared);
                }
            });
        }
        let await_progress = || {
            let before = shared.row.load(SeqCst);
            wait_until("the lock goes round", || shared.row.load(SeqCst) > before + 20);
        };
        let mover = scope.spawn(move || {
            for _ in 0..3 {
                await_progress();
                move_slot(cluster.next_move("{a}"));
            }
            await_progress();
        });
        let moved = mover.join();
        shared.is_over.store(true, SeqCst);
        moved.unwrap();
    });
}

#[test]
fn classic_moves_never_give_two_holders_or_an_old_row() {
    let cluster = Cluster::start();
    contend_while(&cluster, |slot| cluster.move_slot(slot));
}

#[test]
fn atomic_moves_never_give_two_holders_or_an_old_row() {
    let cluster = Cluster::start();
    if cluster.has_atomic_moves() {
        contend_while(&cluster, |slot| cluster.move_slot_atomically(slot));
    }
}
