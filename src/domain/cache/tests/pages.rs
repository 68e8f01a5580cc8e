use super::*;

fn batch(token: &[u8], mut request: Request) -> Request {
    request.group.as_mut().unwrap().batch = Some(Name::from(token));
    request
}

fn status(leased: Leased) -> Status {
    leased.map_or_else(|answer| answer.status, |_| Status::Load)
}

#[test]
fn a_batch_has_one_place_until_its_last_lease_ends_and_one_turn() {
    let (mut node, [first, second]) = (Node::new(), [b"a", b"b"].map(|token| batch(token, group(1))));
    let leases = [1, 2, 3].map(|key| node.read_in(&first, key).unwrap());
    assert_eq!(
        [3, 4, 5].map(|key| status(node.read_in(&second, key))),
        [Status::Wait, Status::Queued, Status::Queued]
    );
    assert_eq!(node.cache.groups.iter().map(|(group, queued)| (group.running, queued)).next(), Some((1, 1)));
    node.park(&group(1), 6);
    assert!(node.fill(1, leases[0]) && node.fail(3, leases[2], 0));
    assert_eq!(status(node.read_in(&second, 4)), Status::Queued);
    node.fill(2, leases[1]);
    assert_eq!(node.woken(), []);
    assert!([5, 3, 4].iter().all(|key| node.read_in(&second, *key).is_ok()), "the turn is the token's");
}

#[test]
fn its_calls_need_no_other_place_for_a_second() {
    let (mut node, page) = (Node::new(), batch(b"a", group(1)));
    node.read_in(&page, 1).unwrap();
    node.set(9, b"v", age(1, 5_000));
    node.pass(999);
    assert!(node.read_in(&page, 2).is_ok() && node.read_in(&page, 9).is_ok(), "nor does a refresh");
    node.pass(1);
    assert_eq!(status(node.read_in(&page, 3)), Status::Queued);
}

#[test]
fn a_batch_is_one_failure_and_one_probe() {
    let (mut node, db) = (Node::new(), with_breaker(5, 2, 500));
    for (token, keys) in [(b"a", 0..5), (b"b", 5..10)] {
        let leases: Vec<_> =
            keys.map(|key| (key, node.read_in(&batch(token, db.clone()), key).unwrap())).collect();
        leases.into_iter().for_each(|(key, lease)| assert!(node.fail(key, lease, 1)));
    }
    assert_eq!(node.read_in(&db, 10), failing(500));
    node.pass(500);
    assert!((10..15).all(|key| node.read_in(&batch(b"probe", db.clone()), key).is_ok()));
    assert_eq!(node.read_in(&batch(b"other", db), 15), failing(500));
}

#[test]
fn a_parked_call_of_a_batch_is_answered_once_it_lacks_only_a_place() {
    let mut node = Node::new();
    node.read_in(&group(1), 1).unwrap();
    node.park(&batch(b"a", group(1)), 1);
    node.remove(1);
    assert!(matches!(node.woken()[..], [(1, Err(Answer { status: Status::Queued, .. }))]));
}
