use super::*;
use crate::domain::cache::settling::MOST_SETTLING;
use crate::domain::journal::{self, Journaled};

const LONG: u64 = 600_000;

fn strict(settle: u64) -> Purge {
    Purge { is_soft: false, settle: Millis(settle) }
}

fn soft(settle: u64) -> Purge {
    Purge { is_soft: true, settle: Millis(settle) }
}

impl Node {
    fn purge(&mut self, key: u32, purge: Purge) {
        self.step(key, |step| step.purge(purge, Cause::Purge));
    }

    fn fill_tagged(&mut self, key: u32, lease: u64, tag: &[u8]) -> bool {
        let tags = TagList::new([tag]).unwrap();
        self.step(key, |step| {
            step.fill(
                lease,
                Stored {
                    value: Some(b"row"),
                    age: age(LONG, LONG),
                    tags: tags.as_tags(),
                    is_from_snapshot: false,
                },
            )
        })
    }

    fn put(&mut self, key: u32, age: Age, tags: &[&[u8]], settle: u64) {
        let tags = TagList::new(tags.iter().copied()).unwrap();
        self.step(key, |step| {
            step.set(
                Stored { value: Some(b"row"), age, tags: tags.as_tags(), is_from_snapshot: false },
                Millis(settle),
            )
        });
    }

    /// What is left of the freshness and of the stale window.
    fn left(&self, key: u32) -> (u64, u64) {
        let (fresh, stale) = self.entry(key).life.time_left(self.now);
        (fresh.0, stale.0)
    }
}

#[test]
fn overlapping_settle_times_end_with_the_last_strictly_if_any_was() {
    let cases = [
        ([strict(500), soft(100)], (490, 0)),
        ([soft(500), strict(100)], (490, 0)),
        ([soft(100), soft(500)], (500, LONG)),
        ([strict(10), soft(500)], (500, LONG)),
        ([strict(500), soft(0)], (490, 0)),
    ];
    for ((purges, left), by_tag) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
        let mut node = Node::new();
        for (purge, then) in purges.into_iter().zip([10, 0]) {
            if by_tag {
                drop(node.purge_tags(&[b"t"], purge))
            } else {
                node.purge(1, purge)
            }
            node.pass(then);
        }
        node.flush();
        let lease = node.read(1).unwrap();
        assert!(node.fill_tagged(1, lease, b"t"));
        assert_eq!(node.left(1), left, "{purges:?}, by tag: {by_tag}");
        node.put(1, age(LONG, LONG), &[b"t"], 0);
        assert_eq!(node.left(1), left, "{purges:?}, by tag: {by_tag}");
    }
}

#[test]
fn a_lease_from_within_a_settle_time_cannot_fill_after_it_and_the_next_can() {
    for by_tag in [false, true] {
        let mut node = Node::new();
        if by_tag {
            drop(node.purge_tags(&[b"t"], soft(100)))
        } else {
            node.purge(1, soft(100))
        }
        node.pass(99);
        let lease = node.read(1).unwrap();
        node.pass(1);
        assert!(!node.fill_tagged(1, lease, b"t"));
        let lease = node.read(1).unwrap();
        assert!(node.fill_tagged(1, lease, b"t"));
        assert_eq!(node.left(1), (LONG, LONG));
    }
}

#[test]
fn nothing_slides_past_a_settle_time() {
    let mut node = Node::new();
    node.purge(1, strict(1_000));
    node.put(1, Age { sliding: true, ..age(300, 500) }, &[], 0);
    for _ in 0..9 {
        node.pass(100);
        assert_eq!(node.read(1).unwrap_err().status, Status::Hit);
    }
    assert_eq!(node.left(1), (100, 0));
}

#[test]
fn of_two_writers_within_a_settle_time_the_second_shows_only_that_long() {
    let mut node = Node::new();
    node.put(1, age(LONG, 0), &[], 100);
    assert_eq!(node.left(1), (LONG, 0));
    node.pass(99);
    node.put(1, age(LONG, 0), &[], 100);
    assert_eq!(node.left(1), (100, 0));
    node.pass(100);
    node.put(1, age(LONG, 0), &[], 100);
    assert_eq!(node.left(1), (LONG, 0));
}

#[test]
fn too_many_settle_times_only_end_other_values_early() {
    let (mut node, keys) = (Node::new(), MOST_SETTLING as u32 + 50_000);
    for key in 0..keys {
        node.purge(key, strict(60_000));
        node.pass(u64::from(key % 100 == 99));
    }
    let mut left = |key| {
        node.put(key, age(LONG, 0), &[], 0);
        node.left(key).0
    };
    assert!((0..keys).step_by(997).all(|key| left(key) <= u64::from(57_000 + key / 100)));
    let spared = (keys..keys + 1_000).filter(|key| left(*key) == LONG).count();
    assert!((900..1_000).contains(&spared), "{spared}");
    node.flush();
    node.pass(60_000);
    assert_eq!(node.cache.next_deadline(), Instant::NEVER);
}

#[test]
fn so_do_too_many_settle_times_of_tags() {
    let (mut node, tags) = (Node::new(), MOST_SETTLING as u32 + 50_000);
    for tag in 0..tags {
        node.purge_tags(&[&tag.to_be_bytes()], strict(60_000));
        node.pass(u64::from(tag % 100 == 99));
    }
    let mut left = |tag: u32| {
        let lease = node.read(tag).unwrap();
        assert!(node.fill_tagged(tag, lease, &tag.to_be_bytes()));
        node.left(tag).0
    };
    assert!((0..tags).step_by(997).all(|tag| left(tag) <= u64::from(57_000 + tag / 100)));
    let spared = (tags..tags + 1_000).filter(|tag| left(*tag) == LONG).count();
    assert!((900..1_000).contains(&spared), "{spared}");
    let slow = [1, 2].map(|key| node.ask(key, &lasting(LONG), Reading::Plain).unwrap());
    for (key, lease, ms) in [(1, slow[0], 57_000), (2, slow[1], 10_000)] {
        node.pass(ms);
        assert!(!node.fill_tagged(key, lease, &0_u32.to_be_bytes()), "after the forgotten time");
    }
}

#[test]
fn the_record_of_purges_holds_100_000_tags_and_then_errs_toward_refusing() {
    let mut node = Node::new();
    let leases = [1, 2, 3, 4].map(|key| node.read(key).unwrap());
    (0..100_000_u32).for_each(|tag| drop(node.purge_tags(&[&tag.to_be_bytes()], strict(0))));
    assert!(
        !node.fill_tagged(1, leases[0], &0_u32.to_be_bytes()) && node.fill_tagged(2, leases[1], b"other")
    );
    assert!(node.read(1).is_ok(), "the refused fill ended its lease");
    node.purge_tags(&[b"one more"], strict(0));
    assert!(!node.fill_tagged(3, leases[2], b"other") && node.fill(4, leases[3]));
    assert_eq!(node.cache.purges.forgotten(), 1);
    let lease = node.read(3).unwrap();
    assert!(node.fill_tagged(3, lease, b"other"));
}

#[test]
fn a_sweep_meets_each_value_with_one_of_its_tags_once_while_others_come_and_go() {
    use rand::RngExt;
    for (seed, mut rng) in seeds(5) {
        let (mut node, tags) = (Node::new(), [&b"a"[..], b"b", b"c", b"d"]);
        let some_tags =
            |key: u32| Vec::from_iter((0..4).filter(|bit| key >> bit & 1 == 1).map(|bit| tags[bit]));
        (0..3_000).for_each(|key| node.put(key, age(LONG, 0), &some_tags(key), 0));
        let (mut sweep, mut met) = (node.purge_tags(&tags[..3], soft(0)), Vec::new());
        while let Some((_, key)) = node.next_of(&mut sweep) {
            met.push(key);
            node.remove(rng.random_range(2_000..9_000));
            node.put(rng.random_range(3_000..9_000), age(LONG, 0), &tags, 0);
        }
        met.retain(|key| *key < 2_000);
        met.sort();
        assert_eq!(met, Vec::from_iter((0..2_000).filter(|key| key % 8 != 0)), "seed {seed}");
    }
}

#[test]
fn a_value_that_arrives_within_a_minute_of_a_purge_of_its_tag_is_purged() {
    let mut source = Node::new();
    source.put(1, age(LONG, LONG), &[b"t", b"u"], 0);
    for (purge, after, view) in [
        (strict(0), 59_999, View::Miss),
        (soft(0), 59_999, View::Stale),
        (strict(0), 60_000, View::Fresh { left: Millis(540_000) }),
    ] {
        let (mut node, mut arrived) = (Node::new(), Packed::default());
        node.purge_tags(&[b"u"], purge);
        node.pass(after);
        source.keys[&1]
            .0
            .snapshot(&mut |change, bytes| journal::follow(&mut arrived, &change, bytes).unwrap());
        node.cache.enrol(&node::id(1), &mut arrived);
        let to_replicate = node
            .cache
            .catch_up(0, &mut arrived, node.now)
            .and_then(|(mut sweep, _)| node.next_of(&mut sweep));
        assert_eq!((arrived.life().view(node.now), to_replicate.is_some()), (view, after < 60_000));
    }
}
