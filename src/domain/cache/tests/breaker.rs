use std::ops::Range;

use rand::RngExt;

use super::*;

fn fail_keys(node: &mut Node, db: &Request, keys: Range<u32>) {
    for key in keys {
        let lease = node.read_in(db, key).unwrap();
        assert!(node.fail(key, lease, 1));
        node.pass(1);
    }
}

#[test]
fn it_opens_when_enough_different_keys_have_failed_or_run_out() {
    let (mut node, db) = (Node::new(), with_breaker(10, 3, 500));
    for _ in 0..10 {
        fail_keys(&mut node, &db, 0..2);
        let handed_back = node.read_in(&db, 2).unwrap();
        node.fail(2, handed_back, 0);
    }
    node.read_in(&db, 3).unwrap();
    node.pass(LEASE.0);
    assert_eq!(node.read_in(&db, 4), failing(500));
    assert!(node.read_in(&group(10), 4).is_ok(), "the rule is the caller's");
}

#[test]
fn any_success_closes_it_even_a_void_or_late_one() {
    for delay in [0, LEASE.0 + 30_000] {
        let (mut node, db) = (Node::new(), with_breaker(10, 2, 50_000));
        let lease = node.read_in(&db, 9).unwrap();
        fail_keys(&mut node, &db, 0..2);
        node.flush();
        node.pass(delay);
        assert!(node.read_in(&db, 3).is_err());
        assert!(!node.store(9, lease, None, age(1, 0)));
        fail_keys(&mut node, &db, 3..4);
        assert!(node.read_in(&db, 4).is_ok(), "the count starts again");
    }
}

#[test]
fn opening_wakes_those_who_wait_for_a_place_or_a_load() {
    let (mut node, db) = (Node::new(), with_breaker(2, 1, 500));
    let (lease, _) = (node.read_in(&db, 1).unwrap(), node.read_in(&db, 2).unwrap());
    (2..6).for_each(|key| _ = node.park(&db, key));
    node.fail(1, lease, 1_000);
    assert_eq!(node.woken(), [2, 3, 4, 5].map(|key| (key, failing(500))));
}

#[test]
fn one_probe_goes_out_per_pause_until_one_succeeds() {
    for (seed, mut rng) in seeds(20) {
        let pause = rng.random_range(10..500);
        let (mut node, db) = (Node::new(), with_breaker(10, 3, pause));
        fail_keys(&mut node, &db, 0..3);
        let mut probes = Vec::new();
        for key in 3..5_000 {
            if let Ok(lease) = node.read_in(&db, key) {
                probes.push(node.now);
                node.fail(key, lease, 1_000);
            }
            node.pass(1);
        }
        assert!(
            probes.len() > 5 && probes.windows(2).all(|pair| pair[1] - pair[0] == Millis(pause)),
            "{seed}"
        );
        node.pass(pause);
        let lease = node.read_in(&db, 5_000).unwrap();
        assert_eq!(node.read_in(&db, 1), failing(pause));
        node.fill(5_000, lease);
        assert!(node.read_in(&db, 1).is_ok() && node.read_in(&db, 2).is_ok());
    }
}

#[test]
fn nobody_waits_while_the_probes_hang() {
    let (mut node, db) = (Node::new(), with_breaker(2, 1, 100));
    fail_keys(&mut node, &db, 0..1);
    let mut probes = 0;
    for key in (1..4).cycle().take(LEASE.0 as usize) {
        match node.read_in(&db, key) {
            Ok(_) => probes += 1,
            Err(answer) => assert_eq!(answer.status, Status::Failed),
        }
        node.pass(1);
    }
    assert_eq!(probes, 2, "probes stay under the cap too");
}

/// Runs until key 1 is loaded, and says how many probes the broken key 0 got after key 1 first asked.
fn broken_probes_before_recovery(pause: u64, healthy_gap: u64) -> u32 {
    let (mut node, db) = (Node::new(), with_breaker(10, 1, pause));
    fail_keys(&mut node, &db, 0..1);
    let mut wasted = 0;
    for ms in 0..10 * healthy_gap.max(pause) {
        if let Ok(lease) = node.read_in(&db, 0) {
            node.fail(0, lease, 1);
            wasted += 1;
        }
        if ms % healthy_gap == 0 && node.read_in(&db, 1).is_ok() {
            return wasted;
        }
        node.pass(1);
    }
    panic!("the broken key keeps the breaker open");
}

#[test]
fn a_key_that_failed_is_not_the_probe_while_others_ask() {
    for (pause, healthy_gap) in [(100, 7), (100, 900), (5_000, 4_000)] {
        assert_eq!(broken_probes_before_recovery(pause, healthy_gap), 0);
    }
}

#[test]
fn a_busy_broken_key_cannot_shut_out_readers_who_come_seldom() {
    for healthy_gap in [3_050, 20_050] {
        assert!(broken_probes_before_recovery(100, healthy_gap) > 0);
    }
}

#[test]
fn a_key_that_failed_is_the_probe_once_the_others_are_gone() {
    let (mut node, db) = (Node::new(), with_breaker(10, 1, 100));
    fail_keys(&mut node, &db, 0..1);
    assert_eq!(node.read_in(&db, 1), failing(99));
    assert_eq!(node.read_in(&db, 0), failing(1_099));
    node.pass(1_099);
    assert!(node.read_in(&db, 0).is_ok());
}

#[test]
fn a_fault_of_the_key_backs_it_off_and_teaches_the_breaker_nothing() {
    let (mut node, db) = (Node::new(), with_breaker(10, 2, 500));
    fail_keys(&mut node, &db, 0..1);
    for key in 1..10 {
        let lease = node.read_in(&db, key).unwrap();
        assert!(node.fail_key_only(key, lease));
        assert_eq!(node.read_in(&db, key), failing(1_000));
    }
    fail_keys(&mut node, &db, 10..11);
    assert_eq!(node.read_in(&db, 11), failing(499), "nor was it a success");
    node.pass(499);
    let probe = node.read_in(&db, 11).unwrap();
    node.fail_key_only(11, probe);
    assert!(node.read_in(&db, 12).is_ok(), "the next probe goes at once");
    assert_eq!(node.read_in(&db, 13), failing(500));
}

#[test]
fn a_lease_that_runs_out_while_the_server_is_stalled_or_refuses_writes_is_not_counted() {
    let outages: [fn(&mut Node); 3] = [
        // A script that is busy with other keys.
        |node| {
            for _ in 0..100 {
                node.stall(10);
                node.set(9, b"v", age(1, 0));
            }
        },
        |node| node.stall(1_000),
        |node| {
            node.is_paused = true;
            node.pass(1_000);
            node.is_paused = false;
        },
    ];
    // The second lease runs out just after the outage, before its FILL has had time to arrive.
    for (outage, lease) in outages.into_iter().flat_map(|outage| [(outage, 500), (outage, 1_010)]) {
        let (mut node, db) = (Node::new(), Request { lease: Millis(lease), ..with_breaker(1, 1, 500) });
        node.read_in(&db, 1).unwrap();
        outage(&mut node);
        node.pass(10);
        assert!(node.read_in(&db, 2).is_ok());
        node.pass(lease);
        assert_eq!(node.read_in(&db, 3), failing(500), "but the next one is");
    }
}

#[test]
fn nor_is_one_whose_fill_may_have_been_refused_long_before_its_end() {
    let (mut node, db) = (Node::new(), with_breaker(1, 1, 500));
    node.read_in(&db, 1).unwrap();
    node.is_paused = true;
    node.pass(100);
    node.unpause();
    node.pass(LEASE.0);
    assert!(node.read_in(&db, 2).is_ok());
}
