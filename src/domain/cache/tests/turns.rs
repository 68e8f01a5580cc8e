use super::*;

/// A group with one place, which key 0 has, and these keys queued by readers that ask again.
fn queued(keys: std::ops::Range<u32>) -> (Node, Request, u64) {
    let (mut node, db) = (Node::new(), group(1));
    let lease = node.read_in(&db, 0).unwrap();
    keys.for_each(|key| assert!(waits(node.read_in(&db, key))));
    (node, db, lease)
}

#[test]
fn places_go_in_the_order_of_the_first_call_whether_readers_park_or_ask_again() {
    let (mut node, db, lease) = queued(1..2);
    node.park(&db, 2);
    assert!(waits(node.read_in(&db, 3)));
    node.fill(0, lease);
    assert!(node.woken().is_empty() && waits(node.read_in(&db, 3)) && waits(node.read_in(&db, 4)));
    let lease = node.read_in(&db, 1).unwrap();
    node.fill(1, lease);
    assert!(waits(node.read_in(&db, 3)));
    let [(2, Ok(lease))] = node.woken()[..] else { panic!() };
    node.fill(2, lease);
    assert!(waits(node.read_in(&db, 4)) && node.read_in(&db, 3).is_ok());
}

#[test]
fn the_pause_shrinks_as_the_turn_nears() {
    let (mut node, db) = (Node::new(), group(4));
    let pauses: Vec<_> =
        (0..30).filter_map(|key| node.read_in(&db, key).err()).map(|answer| answer.ms.0).collect();
    assert!(pauses.is_sorted() && pauses[3] <= 10 && pauses[4] > 10 && pauses[25] == 100, "{pauses:?}");
}

#[test]
fn a_freed_place_is_kept_for_20_ms_however_many_are_not_there() {
    let (mut node, db, lease) = queued(1..50);
    node.park(&db, 50);
    node.fill(0, lease);
    node.pass(19);
    assert_eq!(node.woken(), []);
    node.pass(1);
    assert!(matches!(node.woken()[..], [(50, Ok(_))]));
}

#[test]
fn an_overdue_reader_holds_up_nobody_but_has_its_turn_back_within_a_second() {
    for (away, has_it_back) in [(1_000, true), (1_100, false)] {
        let (mut node, db, lease) = queued(1..2);
        node.pass(50);
        node.fill(0, lease);
        let lease = node.read_in(&db, 2).unwrap();
        node.park(&db, 3);
        node.pass(away - 50);
        assert!(waits(node.read_in(&db, 1)));
        node.fill(2, lease);
        assert_eq!((node.woken().is_empty(), node.read_in(&db, 1).is_ok()), (has_it_back, has_it_back));
    }
}

#[test]
fn a_parked_reader_whose_time_is_up_keeps_its_turn_if_it_asks_again() {
    let (mut node, db, lease) = queued(0..0);
    let ticket = node.park(&db, 1);
    node.park(&db, 2);
    node.leave(1, ticket);
    node.pass(10);
    node.fill(0, lease);
    assert!(node.woken().is_empty() && node.read_in(&db, 1).is_ok());
}

#[test]
fn a_key_gives_up_its_turn_with_a_value_or_a_lease_and_a_reader_with_a_value_takes_none() {
    let (mut node, db, lease) = queued(1..3);
    node.set(1, b"v", age(1, 1_000));
    node.read(2).unwrap();
    node.pass(1);
    assert_eq!(node.read_in(&db, 1), Err(Answer::bare(Status::Stale, Millis::ZERO)));
    node.fill(0, lease);
    assert!(node.read_in(&db, 3).is_ok());
}

#[test]
fn a_key_gives_up_its_turn_with_a_back_off() {
    let (mut node, db, lease) = queued(0..0);
    let slow = node.ask(1, &lasting(1), Reading::Plain).unwrap();
    node.pass(1);
    assert!(waits(node.read_in(&db, 1)) && node.fail(1, slow, 1_000));
    node.fill(0, lease);
    assert!(node.read_in(&db, 2).is_ok());
}

#[test]
fn no_refresh_takes_a_place_while_a_key_is_queued() {
    let (mut node, db, lease) = queued(1..2);
    node.set(2, b"v", age(1, 1_000));
    node.pass(1);
    node.fill(0, lease);
    assert!(node.read_in(&db, 2).is_err());
    node.pass(30);
    assert!(node.read_in(&db, 2).is_ok());
}
