use std::collections::VecDeque;

use rand::RngExt;

use super::*;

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
    node.pass(30);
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
                    node.pass(30);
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
            assert_eq!(node.running(), loads.len(), "seed {seed}");
            assert!(loads.len() == max_loads || (loads.len() < max_loads && queue.is_empty()), "seed {seed}");
        }
    }
}

#[test]
fn a_group_is_forgotten_after_an_idle_minute_and_never_while_it_is_busy() {
    let (mut node, db) = (Node::new(), Request { lease: Millis(600_000), ..group(1) });
    let lease = node.read_in(&db, 1).unwrap();
    node.pass(500_000);
    assert_eq!(node.running(), 1);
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
    assert_eq!(
        (node.cache.groups.remembered_bytes(), node.cache.groups.next_deadline()),
        (0, Instant::NEVER)
    );
}

#[test]
fn what_is_remembered_is_bounded_by_forgetting_the_oldest_and_never_a_running_load() {
    let rule = Some(BreakerRule { failures: 1, pause: Millis(60_000) });
    let tenant = |key: u32| named(&key.to_be_bytes(), 1, rule);
    type Flood<'a> = &'a dyn Fn(&mut Node, u32);
    let floods: [Flood; 4] = [
        &|node, key| _ = node.read_in(&tenant(key), key).map(|lease| node.fail(key, lease, 1)),
        &|node, key| _ = node.read_in(&Request { lease: Millis(1), ..tenant(key) }, key),
        &|node, key| _ = node.read_in(&Request { lease: Millis(1), ..named(b"one", 1_000, None) }, key),
        &|node, key| assert!(waits(node.read_in(&named(b"kept", 1, None), key))),
    ];
    for (kind, flood) in floods.into_iter().enumerate() {
        let mut node = Node::new();
        let kept = named(b"kept", 1, None);
        node.read_in(&kept, 0).unwrap();
        let mut most = 0;
        for key in 1..150_000 {
            flood(&mut node, key);
            node.flush();
            node.pass(u64::from(key % 500 == 0));
            most = most.max(node.cache.groups.remembered_bytes());
        }
        assert!((15 << 20..=16 << 20).contains(&most), "{kind}: {most}");
        assert!(waits(node.read_in(&kept, 1)), "{kind}");
        if kind == 0 {
            assert!(node.read_in(&tenant(1), 1).is_ok() && node.read_in(&tenant(149_000), 1).is_err());
        }
    }
}

#[test]
fn a_reset_frees_all_places_and_closes_the_breaker_but_ends_no_lease() {
    let (mut node, db) = (Node::new(), with_breaker(2, 1, 60_000));
    let [first, second] = [1, 2].map(|key| node.read_in(&db, key).unwrap());
    node.park(&db, 3);
    assert!(node.cache.groups.reset(b"db", node.now) && !node.cache.groups.reset(b"other", node.now));
    assert!(waits(node.read_in(&db, 1)));
    let [(3, Ok(third))] = node.woken()[..] else { panic!() };
    assert!(node.fill(1, first) && node.fail(2, second, 1));
    assert_eq!(node.running(), 1);
    node.fail(3, third, 1);
    assert_eq!(node.read_in(&db, 4), failing(60_000));
    node.cache.groups.reset(b"db", node.now);
    assert!(node.read_in(&db, 4).is_ok());
}
