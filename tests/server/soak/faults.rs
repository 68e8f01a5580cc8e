//! The faults, in turn. Each is healed before the next, since a write that WAIT saw on two nodes is only
//! promised to outlive one of them.

use std::time::Duration;

use super::work::TAGS;
use crate::support::{Cluster, Move, Reply, wait_until};

/// The first shard's nodes are never killed, so whatever they leak adds up.
pub const SPARED: [usize; 2] = [0, 3];

/// How long a fault stays in its halfway state, so that the load meets it.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Failover,
    ClassicMove,
    KillAndFailOver,
    DropConnections,
    KillAndRestart,
    PauseWrites,
    AtomicMove,
}

pub struct Troubles {
    faults: Vec<Fault>,
    struck: usize,
}

impl Troubles {
    pub fn new(cluster: &Cluster) -> Self {
        use Fault::*;
        let mut faults =
            vec![Failover, ClassicMove, KillAndFailOver, DropConnections, KillAndRestart, PauseWrites];
        faults.extend(cluster.has_atomic_moves().then_some(AtomicMove));
        Self { faults, struck: 0 }
    }

    pub fn has_tried_all(&self) -> bool {
        self.struck >= self.faults.len()
    }

    pub fn strike(&mut self, cluster: &mut Cluster) -> Fault {
        let (round, fault) = (self.struck / self.faults.len(), self.faults[self.struck % self.faults.len()]);
        self.struck += 1;
        let is_kill = matches!(fault, Fault::KillAndFailOver | Fault::KillAndRestart);
        let (primary, replica) = pair(cluster, if is_kill { 1 + round % 2 } else { round % 3 });
        match fault {
            Fault::Failover => cluster.promote(replica, ""),
            Fault::ClassicMove => {
                let slot = next_move(cluster, round);
                await_queue(cluster, slot.from, round);
                cluster.open_slot(slot);
                cluster.migrate_keys(slot);
                std::thread::sleep(LINGER);
                cluster.close_slot(slot);
            }
            Fault::AtomicMove => cluster.move_slot_atomically(next_move(cluster, round + 1)),
            Fault::DropConnections => _ = cluster.client(primary).ok("CLIENT KILL TYPE normal"),
            Fault::PauseWrites => _ = cluster.client(primary).ok("CLIENT PAUSE 300 WRITE"),
            Fault::KillAndRestart => cluster.nodes[primary].restart(),
            Fault::KillAndFailOver => {
                // A replica that cannot log in misses the last writes, which the failover then loses.
                let mut cut_off = cluster.client(replica);
                cut_off.ok("CONFIG SET masteruser nobody masterauth wrong");
                cut_off.ok("CLIENT KILL TYPE master");
                std::thread::sleep(LINGER);
                cluster.nodes[primary].kill();
                cut_off.ok(["CONFIG", "SET", "masteruser", "", "masterauth", ""]);
                cluster.promote(replica, "FORCE");
                cluster.nodes[primary].restart();
            }
        }
        cluster.await_agreement();
        for (primary, replica) in (0..3).map(|shard| pair(cluster, shard)) {
            cluster.nodes[replica].catch_up_with(&cluster.nodes[primary]);
        }
        fault
    }
}

/// A shard's primary and its replica.
fn pair(cluster: &Cluster, shard: usize) -> (usize, usize) {
    if cluster.primary_of(shard).is_none() { (shard, shard + 3) } else { (shard + 3, shard) }
}

fn next_move(cluster: &Cluster, round: usize) -> Move {
    let slot = cluster.next_move(TAGS[round % TAGS.len()]);
    Move { to: pair(cluster, slot.to).0, ..slot }
}

/// A lock without a queue would be released, and taken anew on the other node, before it could be migrated.
fn await_queue(cluster: &Cluster, node: usize, round: usize) {
    let mut client = cluster.client(node);
    wait_until("the lock has a queue", || {
        let lock = client.ok(format!("LOCK.INFO {}lock", TAGS[round % TAGS.len()]));
        lock != Reply::Nil && lock.field("waiters").int() >= 2
    });
}
