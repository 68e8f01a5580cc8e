use std::collections::VecDeque;

use rand::Rng;

use super::*;

const FULL: Bid = Err(Some(Hindrance::GroupFull));

fn running(node: &Node) -> usize {
    node.groups.iter().map(|(_, group)| group.running).sum()
}

#[test]
fn a_voided_lease_keeps_its_place_until_it_is_ended_or_runs_out() {
    let (mut node, db) = (Node::new(), group(2));
    let (first, _) = (node.read_in(&db, 1).unwrap(), node.read_in(&db, 2).unwrap());
    node.keys.clear();
    node.pass(LEASE.0 - 1);
    assert!(!node.fill(2, first), "a lease is ended under its own key");
    assert_eq!(node.read_in(&db, 3), FULL);
    assert!(!node.fill(1, first));
    assert!(node.read_in(&db, 3).is_ok());
    assert!(!node.fill(1, first), "and only once");
    assert_eq!(node.read_in(&db, 4), FULL);
    node.pass(1);
    assert!(node.read_in(&db, 4).is_ok());
}

#[test]
fn one_key_takes_two_places_at_most() {
    let (mut node, db) = (Node::new(), group(10));
    let first = node.read_in(&db, 1).unwrap();
    node.keys.clear();
    node.read_in(&db, 1).unwrap();
    node.keys.clear();
    assert_eq!(node.read_in(&db, 1), Err(Some(Hindrance::KeyBusy)));
    node.fill(1, first);
    assert_eq!(node.groups.take_woken(), [id(1)]);
    assert!(node.read_in(&db, 1).is_ok());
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
    node.groups.set_queued(&id(2), Some((&db, Ticket(1))), node.now);
    assert_eq!([node.read_in(&group(9), 2), node.read_in(&group(9), 3)], [FULL; 2]);
    node.groups.set_queued(&id(2), None, node.now);
    assert!(node.read_in(&group(9), 3).is_ok());
}

/// Only the keys that the group wakes are tried again, so a lost wake-up shows as a free place.
#[test]
fn the_cap_holds_and_the_queue_is_served_in_order() {
    for (seed, mut rng) in seeds(100) {
        let (mut node, db) = (Node::new(), group(rng.random_range(1..50)));
        let (mut loads, mut queue) = (Vec::new(), VecDeque::new());
        for key in 0..1_000 {
            let ticket = |key: u32| Ticket(key.into());
            match rng.random_range(0..20) {
                0 => node.keys.clear(),
                1 => node.pass(rng.random_range(0..LEASE.0 / 2)),
                2 if !queue.is_empty() => {
                    let gone = queue.remove(rng.random_range(0..queue.len())).unwrap();
                    node.groups.set_queued(&id(gone), None, node.now);
                }
                3..=6 if !loads.is_empty() => {
                    let (key, lease, _) = loads.swap_remove(rng.random_range(0..loads.len()));
                    _ = if rng.random() { node.fill(key, lease) } else { node.fail(key, lease, 5) };
                }
                _ => match node.read_in(&db, key) {
                    Ok(lease) => loads.push((key, lease, node.now + LEASE)),
                    Err(_) => {
                        queue.push_back(key);
                        node.groups.set_queued(&id(key), Some((&db, ticket(key))), node.now);
                    }
                },
            }
            let mut woken = node.groups.take_woken();
            while let Some(next) = woken.pop() {
                if let Some(key) = queue.iter().copied().find(|key| id(*key) == next)
                    && let Ok(lease) = node.bid(key, false, Some(&db), ticket(key))
                {
                    assert_eq!(queue.pop_front(), Some(key), "seed {seed}");
                    loads.push((key, lease, node.now + LEASE));
                    node.groups.set_queued(&next, None, node.now);
                    woken.extend(node.groups.take_woken());
                }
            }
            let taken = loads.iter().filter(|(.., until)| node.now < *until).count();
            assert_eq!(running(&node), taken, "seed {seed}");
            assert!(taken == db.max_loads || (taken < db.max_loads && queue.is_empty()), "seed {seed}");
        }
    }
}

#[test]
fn a_group_is_forgotten_after_an_idle_minute_and_never_while_it_is_busy() {
    let (mut node, db) = (Node::new(), group(1));
    node.lease_length = Millis(600_000);
    let lease = node.read_in(&db, 1).unwrap();
    node.pass(500_000);
    assert_eq!(running(&node), 1);
    node.fill(1, lease);
    node.pass(59_999);
    assert_eq!(node.groups.iter().count(), 1);
    node.pass(1);
    assert_eq!((node.groups.iter().count(), node.groups.next_deadline()), (0, Instant::NEVER));
}

#[test]
fn a_million_one_off_groups_leave_nothing_behind() {
    let mut node = Node::new();
    for key in 0..1_000_000_u32 {
        let one_off = GroupAsk { name: Name::from_slice(&key.to_be_bytes()), ..with_breaker(1, 1, 1_000) };
        let lease = node.read_in(&one_off, key).unwrap();
        node.keys.clear();
        match key % 100 {
            0 => node.pass(100),
            1 => _ = node.fail(key, lease, 1_000),
            _ => _ = node.fill(key, lease),
        }
        node.groups.take_woken();
    }
    assert!(node.groups.iter().count() < 3_000, "only failures are worth a minute");
    node.pass(LEASE.0 + 60_000);
    node.groups.take_woken();
    assert_eq!(format!("{:?}", node.groups), format!("{:?}", Groups::default()));
}
