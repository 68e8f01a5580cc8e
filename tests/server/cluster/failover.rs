//! A shard changes its primary.

use crate::support::{Cluster, Scene};

/// The shard that has the scene's slot, and its replica.
const PRIMARY: usize = 0;
const REPLICA: usize = 3;

fn start() -> (Cluster, Scene) {
    let cluster = Cluster::with(&[PRIMARY], &["appendonly yes"]);
    assert_eq!(cluster.owner(Scene::TAG), PRIMARY);
    let scene = Scene::set_up(&cluster.nodes[PRIMARY]);
    (cluster, scene)
}

fn assert_rejoined(cluster: &Cluster) {
    cluster.await_agreement();
    cluster.nodes[PRIMARY].catch_up_with(&cluster.nodes[REPLICA]);
    assert_eq!(cluster.nodes[PRIMARY].digest(), cluster.nodes[REPLICA].digest());
}

#[test]
fn cluster_failover_hands_everything_to_the_replica() {
    let (cluster, mut scene) = start();
    cluster.promote(REPLICA, "");
    scene.assert_waiters_get(&["UNBLOCKED", "MOVED"]);
    scene.assert_carried_on(&cluster.nodes[REPLICA]);
    assert_rejoined(&cluster);
    scene.assert_stood_down(&cluster.nodes[PRIMARY]);
}

#[test]
fn a_replica_takes_over_from_a_dead_primary() {
    let (mut cluster, scene) = start();
    cluster.nodes[REPLICA].catch_up_with(&cluster.nodes[PRIMARY]);
    cluster.nodes[PRIMARY].kill();
    cluster.promote(REPLICA, "FORCE");
    scene.assert_carried_on(&cluster.nodes[REPLICA]);
    cluster.nodes[PRIMARY].restart();
    assert_rejoined(&cluster);
}
