//! Tag purges in a cluster, where each primary hears of one at another moment, and slots move in between.

use crate::support::{Client, Cluster, Move, Reply, wait_until};

/// Of each tag, in the slot that moves.
const KEYS: i64 = 8;

/// When a node gets a purge.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Before,
    During,
    After,
}

const PHASES: [Phase; 3] = [Phase::Before, Phase::During, Phase::After];

/// Each has a tag and keys of its own.
struct Case {
    at_source: Phase,
    at_target: Phase,
    /// SOFT, or nothing.
    how: &'static str,
}

impl Case {
    fn all() -> impl Iterator<Item = Self> {
        let pairs = PHASES.into_iter().flat_map(|source| PHASES.map(|target| (source, target)));
        pairs.flat_map(|(at_source, at_target)| ["", "SOFT"].map(|how| Self { at_source, at_target, how }))
    }

    fn tag(&self) -> String {
        format!("{:?}-{:?}-{}", self.at_source, self.at_target, self.how)
    }
}

/// The first two shards have a replica each, and `{b}` moves from the first to the second.
struct Stage {
    cluster: Cluster,
    slot: Move,
}

impl Stage {
    fn set_up(value: &str) -> Self {
        let cluster = Cluster::with(&[0, 1], &["appendonly yes", "appendfsync no", "rdbcompression no"]);
        let slot = cluster.next_move("{b}");
        assert_eq!((slot.from, slot.to), (0, 1));
        for tag in Case::all().map(|case| case.tag()).chain(["spared".into()]) {
            let set = |key: String| format!("CACHE.SET {key} {value} 600000 STALE 600000 TAGS 1 {tag}");
            (0..KEYS).for_each(|key| _ = cluster.client(0).ok(set(format!("{{b}}{tag}{key}"))));
            // So that each purge also writes in a slot that stays.
            cluster.client(0).ok(set(format!("{{f}}{tag}")));
            cluster.client(1).ok(set(format!("{{c}}{tag}")));
        }
        Self { cluster, slot }
    }

    fn purge(&self, phase: Phase) {
        let mut nodes = [self.slot.from, self.slot.to].map(|node| self.cluster.client(node));
        for case in Case::all() {
            for (client, due) in nodes.iter_mut().zip([case.at_source, case.at_target]) {
                if due == phase {
                    client.ok(format!("CACHE.PURGETAGS 1 {} {}", case.tag(), case.how));
                }
            }
        }
        nodes.iter_mut().for_each(|client| assert_eq!(client.call("WAIT 1 0"), 1));
    }

    fn assert_purged(&self) {
        let nodes = &self.cluster.nodes;
        for node in [1, 4] {
            let mut client = self.cluster.client(node);
            client.ok("READONLY");
            let expected =
                Case::all().map(|case| (case.tag(), if case.how.is_empty() { "miss" } else { "stale" }));
            for (tag, status) in expected.chain([("spared".into(), "hit")]) {
                let reads = client.pipeline((0..KEYS).map(|key| format!("CACHE.GET {{b}}{tag}{key}")));
                let found = Vec::from_iter(reads.iter().map(|read| read.read().status));
                assert_eq!(found, [status; KEYS as usize], "{tag} on node {node}");
            }
        }
        let tags_left = Case::all().count() as i64 / 2 + 1;
        for (primary, replica, keys) in [(0, 3, tags_left), (1, 4, tags_left * (KEYS + 1))] {
            for mut client in [primary, replica].map(|node| nodes[node].client()) {
                wait_until("only the keys that are left are listed", || {
                    client.counter("tagged_keys") == keys
                });
                assert_eq!(client.call("DBSIZE"), keys);
            }
            assert_eq!(nodes[replica].digest(), nodes[primary].digest());
        }
    }
}

#[test]
fn no_value_outruns_a_purge_in_a_classic_move() {
    let stage = Stage::set_up("v");
    let Stage { cluster, slot } = &stage;
    stage.purge(Phase::Before);
    cluster.open_slot(*slot);
    let half = Case::all().flat_map(|case| (0..KEYS / 2).map(move |key| format!("{{b}}{}{key}", case.tag())));
    let port = cluster.nodes[slot.to].port;
    cluster.client(slot.from).ok(format!("MIGRATE 127.0.0.1 {port} {{b}}spared0 0 60000"));
    cluster.client(slot.from).pipeline(half.map(|key| format!("MIGRATE 127.0.0.1 {port} {key} 0 60000")));
    stage.purge(Phase::During);
    cluster.migrate_keys(*slot);
    cluster.close_slot(*slot);
    stage.purge(Phase::After);
    stage.assert_purged();
}

#[test]
fn no_value_outruns_a_purge_in_an_atomic_move() {
    // Large, so that no buffer holds the first keys back until the last are written.
    let stage = Stage::set_up(&"v".repeat(40_000));
    let Stage { cluster, slot } = &stage;
    if !cluster.has_atomic_moves() {
        return;
    }
    stage.purge(Phase::Before);
    cluster.client(slot.from).ok("CONFIG SET rdb-key-save-delay 20000");
    let mut target = cluster.client(slot.to);
    let own = target.counter("tagged_keys");
    cluster.begin_atomic_move(*slot);
    wait_until("many keys have arrived", || target.counter("tagged_keys") > own + 4 * KEYS);
    stage.purge(Phase::During);
    cluster.await_move(*slot);
    stage.purge(Phase::After);
    stage.assert_purged();
}

#[test]
fn a_large_tag_spans_slots_and_a_failover_cuts_its_purge_short() {
    let cluster = Cluster::with(&[0], &["appendonly yes", "appendfsync no"]);
    let fill = |client: &mut Client| {
        let sets = client.pipeline((0..60_000).map(|key| format!("CACHE.SET {key} v FOREVER TAGS 1 t")));
        sets.iter().filter(|reply| !reply.is_error()).count() as i64
    };
    let (mut caller, mut admin) = (cluster.client(0), cluster.client(0));
    let keys = fill(&mut caller);
    let in_transaction = caller.pipeline(["MULTI", "CACHE.PURGETAGS 1 t", "EXEC"])[2].items()[0].clone();
    let in_script = caller.call(["EVAL", "return redis.pcall('CACHE.PURGETAGS', 1, 't')", "0"]);
    assert!([in_transaction, in_script].iter().all(|reply| reply.error().contains("in a cluster")));
    assert_eq!((admin.counter("purges"), admin.ok("DBSIZE")), (0, Reply::Int(keys)));

    let mut heir = cluster.client(3);
    cluster.nodes[0].interrupt(&mut caller, "CACHE.PURGETAGS 1 t", &[]);
    cluster.nodes[3].catch_up_with(&cluster.nodes[0]);
    cluster.promote(3, "TAKEOVER");
    assert!(caller.receive().is_error());
    admin.ok("CLIENT UNPAUSE");
    cluster.await_agreement();
    let left = heir.ok("DBSIZE").int();
    assert!((1..keys).contains(&left));
    assert_eq!(heir.call("CACHE.PURGETAGS 1 t"), left);
    cluster.nodes[0].catch_up_with(&cluster.nodes[3]);
    assert_eq!((admin.ok("DBSIZE").int(), admin.counter("tagged_keys")), (0, 0));
}
