//! The faults, in turn. Each is healed before the next, since a write that WAIT saw on two nodes is only
//! promised to outlive one of them.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::work::{Shared, TAGS};
use super::{Memory, keeper};
use crate::support::{Cluster, Move, Reply, Setup, wait_until};

/// The first shard's nodes are never killed, so whatever they leak adds up.
pub const SPARED: [usize; 2] = [0, 3];

/// How long a fault stays in its halfway state, so that the load meets it.
const LINGER: Duration = Duration::from_millis(100);

/// Long enough that a busy machine starts no failover between the faults.
pub const NODE_TIMEOUT: &str = "cluster-node-timeout 10000";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Failover,
    ClassicMove,
    KillAndFailOver,
    DropConnections,
    KillAndRestart,
    PauseWrites,
    AtomicMove,
    Partition,
}

impl Fault {
    /// A kept-alive hold must outlast such a fault. After the others it is promised one ttl at most.
    fn keeps_connections(self) -> bool {
        matches!(self, Self::ClassicMove | Self::AtomicMove | Self::PauseWrites)
    }

    fn loses_a_primary(self) -> bool {
        matches!(self, Self::KillAndFailOver | Self::KillAndRestart | Self::Partition)
    }
}

pub struct Troubles {
    faults: Vec<Fault>,
    struck: usize,
}

impl Troubles {
    pub fn new(cluster: &Cluster, memory: Memory) -> Self {
        use Fault::*;
        let mut faults =
            vec![Failover, ClassicMove, KillAndFailOver, DropConnections, KillAndRestart, PauseWrites];
        faults.extend(cluster.has_atomic_moves().then_some(AtomicMove));
        faults.push(Partition);
        // There an evicted lock is missing from the replica and the AOF for a moment, as docs/locks.md says.
        if memory == Memory::Full && cluster.nodes[0].is_redis_7_0() {
            faults.retain(|fault| !fault.loses_a_primary());
        }
        // With or without a module, the replica of a Valkey 9.1 node that evicts during an import keeps evicted keys.
        if memory == Memory::Full && cluster.nodes[0].is_valkey() {
            faults.retain(|fault| *fault != AtomicMove);
        }
        Self { faults, struck: 0 }
    }

    pub fn has_tried_all(&self) -> bool {
        self.struck >= self.faults.len()
    }

    pub fn strike(&mut self, cluster: &mut Cluster, shared: &Shared) -> Fault {
        let (round, fault) = (self.struck / self.faults.len(), self.faults[self.struck % self.faults.len()]);
        self.struck += 1;
        let (primary, replica) =
            pair(cluster, if fault.loses_a_primary() { 1 + round % 2 } else { round % 3 });
        keep_threads_awake(cluster, primary, "yes");
        let severs = u64::from(!fault.keeps_connections());
        shared.severed.fetch_add(severs, SeqCst);
        if fault.keeps_connections() {
            (0..TAGS.len()).for_each(|key| keeper::await_hold(shared, key));
        }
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
            Fault::Partition => partition(cluster, shared, primary, replica),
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
        shared.severed.fetch_add(severs, SeqCst);
        keep_threads_awake(cluster, primary, "no");
        fault
    }
}

/// Cuts a primary off from the other nodes, but not from the clients, until the cluster has replaced it.
fn partition(cluster: &Cluster, shared: &Shared, primary: usize, replica: usize) {
    let configure = |line| {
        cluster.nodes.iter().for_each(|node| _ = node.client().ok(format!("CONFIG SET {line}")));
    };
    configure("cluster-node-timeout 2000");
    shared.cut_off_port.store(cluster.nodes[primary].port, SeqCst);
    cluster.network().cut_off(primary);
    let (mut old, mut new) = (cluster.client(primary), cluster.client(replica));
    wait_until("the replica takes over", || new.ok("ROLE").items()[0] == "master");
    std::thread::sleep(LINGER);
    assert_eq!(old.ok("ROLE").items()[0], "master", "news reached a node that was cut off");
    cluster.network().heal();
    wait_until("the old primary follows the new", || cluster.primary_of(primary) == Some(replica));
    shared.cut_off_port.store(0, SeqCst);
    cluster.await_agreement();
    configure(NODE_TIMEOUT);
}

/// This load is too light to wake Valkey's I/O threads, and a small machine cannot keep those of six nodes
/// spinning. So they are woken on one primary for the time of each fault.
fn keep_threads_awake(cluster: &Cluster, node: usize, yes_or_no: &str) {
    if Setup::of_this_run() == Setup::Production && cluster.nodes[node].is_valkey() {
        cluster.client(node).ok(format!("CONFIG SET io-threads-always-active {yes_or_no}"));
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
    // On a starved machine waiters give up before a second one comes, so a holder has to do.
    let patient_until = Instant::now() + Duration::from_secs(2);
    wait_until("the lock has a queue", || {
        let lock = client.ok(format!("LOCK.INFO {}lock", TAGS[round % TAGS.len()]));
        lock != Reply::Nil && (lock.field("waiters").int() >= 2 || Instant::now() > patient_until)
    });
}
