use std::collections::VecDeque;

use rand::Rng;

use super::*;

fn running(node: &Node) -> usize {
    node.cache.groups.iter().map(|(_, group)| group.running).sum()
}

#[test]
fn a_voided_lease_keeps_its_place_until_it_is_ended_or_runs_out() {
    let (mut node, db) = (Node::new(), group(2));
    let (first, _) = (node.read_in(&db, 1).unwrap(), node.read_in(&db, 2).unwrap());
    node.flush();
    node.pass(LEASE.0 - 1);
    assert!(!node.fill(2, first), "a lease is ended under its own key");
    assert!(waits(node.read_in(&db, 3)));
    assert!(!node.fill(1, first));
    assert!(node.read_in(&db, 3).is_ok());
    assert!(!node.fill(1, first), "and only once");
    assert!(waits(node.read_in(&db, 4)));
    node.pass(1);
    assert!(node.read_in(&db, 4).is_ok());
}

#[test]
fn one_key_takes_two_places_at_most() {
    let (mut node, db) = (Node::new(), group(10));
    let first = node.read_in(&db, 1).unwrap();
    node.flush();
    node.read_in(&db, 1).unwrap();
    node.flush();
    node.park(&db, 1);
    assert!(node.read_in(&db, 2).is_ok(), "and holds up nobody");
    node.fill(1, first);
    assert!(matches!(node.woken()[..], [(1, Ok(_))]));
}

#[test]
fn refreshes_take_half_the_places_rounded_up() {
    for (max_loads, half) in [(1, 1), (2, 1), (5, 3), (20, 10)] {
        let (mut node, db) = (Node::new(), group(max_loads));
        (0..30).for_each(|key| node.set(key, b"v", age(1, 1_000)));
        node.pass(1);
        assert_eq!((0..30).filter(|key| node.read_in(&db, *key).is_ok()).count(), half);
        assert_eq!((30..60).filter(|key| node.read_in(&db, *key).is_ok()).count(), max_loads - half);
    }
}

#[test]
fn no_newcomer_passes_the_queue_whatever_its_limit_or_key() {
    let (mut node, db) = (Node::new(), group(1));
    node.read_in(&db, 1).unwrap();
    let ticket = node.park(&db, 2);
    assert!(waits(node.read_in(&group(9), 2)) && waits(node.read_in(&group(9), 3)));
    node.leave(2, ticket);
    node.pass(0);
    assert!(node.read_in(&group(9), 3).is_ok());
}

/// A lost wake-up shows as a free place.
#[test]
fn the_cap_holds_and_the_queue_is_served_in_order() {
    for (seed, mut rng) in seeds(30) {
        let max_loads = rng.random_range(1..50);
        let (mut node, db) = (Node::new(), group(max_loads));
        let (mut loads, mut queue) = (Vec::new(), VecDeque::new());
        for key in 0..300 {
            match rng.random_range(0..20) {
                0 => node.flush(),
                1 => node.pass(rng.random_range(0..200)),
                2 if !queue.is_empty() => {
                    let (gone, ticket) = queue.remove(rng.random_range(0..queue.len())).unwrap();
                    node.leave(gone, ticket);
                }
                3..=6 if !loads.is_empty() => {
                    let (key, lease) = loads.swap_remove(rng.random_range(0..loads.len()));
                    _ = if rng.random() { node.fill(key, lease) } else { node.fail(key, lease, 5) };
                }
                _ => match node.call(key, &db, Reading::Plain, Some(key as usize)) {
                    Ok((answer, _)) => loads.push((key, answer.lease.unwrap())),
                    Err(ticket) => queue.push_back((key, ticket)),
                },
            }
            for (key, leased) in node.woken() {
                assert_eq!(queue.pop_front().unwrap().0, key, "seed {seed}");
                loads.push((key, leased.unwrap()));
            }
            assert_eq!(running(&node), loads.len(), "seed {seed}");
            assert!(loads.len() == max_loads || (loads.len() < max_loads && queue.is_empty()), "seed {seed}");
        }
    }
}

#[test]
fn a_group_is_forgotten_after_an_idle_minute_and_never_while_it_is_busy() {
    let (mut node, db) = (Node::new(), Request { lease: Millis(600_000), ..group(1) });
    let lease = node.read_in(&db, 1).unwrap();
    node.pass(500_000);
    assert_eq!(running(&node), 1);
    node.fill(1, lease);
    node.pass(59_999);
    assert_eq!(node.cache.groups.iter().count(), 1);
    node.pass(1);
    assert_eq!((node.cache.groups.iter().count(), node.cache.groups.next_deadline()), (0, Instant::NEVER));
}

#[test]
fn a_million_one_off_groups_leave_nothing_behind() {
    let mut node = Node::new();
    for key in 0..1_000_000_u32 {
        let one_off = named(&key.to_be_bytes(), 1, Some(BreakerRule { failures: 1, pause: Millis(1_000) }));
        let lease = node.read_in(&one_off, key).unwrap();
        node.flush();
        match key % 100 {
            0 => node.pass(100),
            1 => _ = node.fail(key, lease, 1_000),
            _ => _ = node.fill(key, lease),
        }
    }
    assert!(node.cache.groups.iter().count() < 3_000, "only failures are worth a minute");
    node.pass(LEASE.0 + 60_000);
    assert_eq!(format!("{:?}", node.cache.groups), format!("{:?}", Groups::default()));
}
