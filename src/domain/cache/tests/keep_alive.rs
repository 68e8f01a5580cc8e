use super::*;
use crate::domain::presence::{KeepAlive, Presence};

/// A lease of 100 ms in a group with one place, whose breaker one failure opens.
fn kept(connection: &Presence, max: u64) -> Request {
    let keep_alive = Some(KeepAlive { max: Millis(max), connection: connection.clone() });
    Request { lease: Millis(100), keep_alive, ..with_breaker(1, 1, 60_000) }
}

#[test]
fn the_lease_and_its_place_last_until_a_lease_after_the_connection_closes() {
    let (mut node, connection) = (Node::new(), Presence::open());
    let (answer, _) = node.call(1, &kept(&connection, 600_000), Reading::Plain, None).unwrap();
    assert_eq!((answer.status, answer.ms), (Status::Load, Millis(600_000)));
    node.park(&lasting(100), 1);
    node.park(&with_breaker(1, 1, 60_000), 2);
    node.pass(5_033);
    node.stall(5_000);
    assert!(waits(node.read(1)));
    node.pass(1_017);
    let left = |node: &Node| node.cache.lease_left(&node.entry(1), node.generation, node.now).0;
    assert_eq!(left(&node), 600_000 - 11_050);
    connection.close(node.now);
    node.pass(99);
    assert_eq!(left(&node), 1);
    assert_eq!(node.woken(), []);
    node.pass(1);
    assert!(matches!(node.woken()[..], [(1, Ok(_)), (2, Ok(_))]), "and the breaker learns nothing");
    assert!(node.fill(1, answer.lease.unwrap()));
}

#[test]
fn the_cap_ends_it_on_an_open_connection_as_a_failure() {
    for max in [30, 1_050] {
        let mut node = Node::new();
        node.read_in(&kept(&Presence::open(), max), 1).unwrap();
        node.pass(max - 1);
        assert!(waits(node.read(1)));
        node.pass(1);
        assert!(node.read(1).is_ok());
        assert_eq!(node.read_in(&with_breaker(1, 1, 500), 2), failing(500));
    }
}

#[test]
fn the_miss_of_a_dead_loader_leaves_no_key_30_s_after_its_lease() {
    let (mut node, connection) = (Node::new(), Presence::open());
    node.read_in(&Request { group: None, ..kept(&connection, 3_600_000) }, 1).unwrap();
    connection.close(node.now);
    node.pass(100);
    assert_eq!(node.ttl(1), Millis(30_000));
}

#[test]
fn a_reset_leaves_the_lease_running() {
    let (mut node, connection) = (Node::new(), Presence::open());
    node.read_in(&kept(&connection, 600_000), 1).unwrap();
    node.cache.groups.reset(b"db", node.now);
    node.pass(1_000);
    assert!(waits(node.read(1)) && node.running() == 0);
    connection.close(node.now);
    node.pass(100);
    assert!(node.read(1).is_ok());
}
