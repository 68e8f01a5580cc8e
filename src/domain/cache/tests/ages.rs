use rand::RngExt;

use super::*;

const FOREVER: u64 = Millis::FOREVER.0;

#[test]
fn a_value_is_fresh_then_stale_then_gone() {
    let mut node = Node::new();
    node.set(1, b"v", age(100, 50));
    assert_eq!(node.ttl(1), Millis(150));
    node.pass(99);
    assert_eq!(node.view(1), View::Fresh { left: Millis(1) });
    for step in [1, 49] {
        node.pass(step);
        assert_eq!(node.view(1), View::Stale);
    }
    node.pass(1);
    assert_eq!(node.view(1), View::Miss);
}

#[test]
fn an_absent_mark_is_never_stale_even_over_a_value_that_could_be() {
    let mut node = Node::new();
    node.set(1, b"v", age(100, FOREVER));
    let lease = node.refresh(1).unwrap();
    assert!(node.store(1, lease, None, age(100, 0)));
    node.pass(99);
    assert_eq!(
        (node.refresh(1), node.view(1)),
        (Err(Answer::bare(Status::Absent, Millis(1))), View::Absent { left: Millis(1) })
    );
    node.pass(1);
    assert_eq!(node.view(1), View::Miss);
}

#[test]
fn a_lease_keeps_the_key_but_not_its_value() {
    let mut node = Node::new();
    node.set(1, b"v", age(100, 50));
    let lease = node.refresh(1).unwrap();
    node.pass(150);
    assert_eq!(node.view(1), View::Miss);
    assert!(node.fill(1, lease));
}

#[test]
fn keys_written_together_expire_evenly_over_the_jitter_range() {
    let (mut rng, mut tenths) = (SmallRng::seed_from_u64(1), [0; 10]);
    for _ in 0..10_000 {
        let jittered = age(60_000, 7).jittered(10, rng.random());
        assert!((54_001..=60_000).contains(&jittered.fresh.0) && jittered.stale == Millis(7));
        tenths[(60_000 - jittered.fresh.0) as usize / 600] += 1;
    }
    assert!(tenths.iter().all(|count| (880..1_120).contains(count)), "{tenths:?}");
}

#[test]
fn jitter_leaves_a_millisecond_and_leaves_forever_alone() {
    let highest_draw = 1.0_f64.next_down();
    for fresh in [1, 2, 1_000, Millis::LONGEST.0] {
        assert_eq!(age(fresh, 0).jittered(100, highest_draw).fresh, Millis(1));
        assert_eq!(age(fresh, 0).jittered(0, highest_draw).fresh, Millis(fresh));
    }
    assert_eq!(age(FOREVER, 0).jittered(100, 0.5).fresh, Millis::FOREVER);
}

#[test]
fn sliding_is_due_once_a_tenth_has_passed() {
    let mut node = Node::new();
    node.set(1, b"v", Age { sliding: true, ..age(1_000, 500) });
    assert!(!node.entry(1).due_to_slide(Millis(901)) && node.entry(1).due_to_slide(Millis(900)));
    node.pass(700);
    assert_eq!(node.read(1), Err(Answer::bare(Status::Hit, Millis(1_000))));
    assert_eq!(node.view(1), View::Fresh { left: Millis(1_000) });
    assert_eq!(node.ttl(1), Millis(1_500));

    let lease = node.refresh(1).unwrap();
    assert!(node.fill(1, lease));
    assert!(!node.entry(1).due_to_slide(Millis(1)), "the new writer did not ask for it");
}

#[test]
fn marking_stale_starts_the_window_and_never_moves_the_end_later() {
    for (fresh, marked_after, left) in [(1_000, 200, 500), (1_000, 1_200, 300), (FOREVER, 5_000, 500)] {
        let mut node = Node::new();
        node.set(1, b"v", age(fresh, 500));
        node.pass(marked_after);
        node.mark_stale(1);
        assert_eq!((node.view(1), node.ttl(1)), (View::Stale, Millis(left)));
        node.pass(left - 1);
        node.mark_stale(1);
        node.pass(1);
        assert_eq!(node.view(1), View::Miss);
    }
}

#[test]
fn a_lease_does_not_undo_a_removal_that_was_brought_forward() {
    let mut node = Node::new();
    node.set(1, b"v", age(1_000, FOREVER));
    node.keys.get_mut(&1).unwrap().1 = START + Millis(2_000);
    let lease = node.refresh(1).unwrap();
    node.pass(1_999);
    assert_eq!(node.view(1), View::Stale);
    node.pass(1);
    assert_eq!(node.view(1), View::Miss);
    assert!(node.fill(1, lease));
}

/// Reads one key at random gaps for 100 times its freshness, and gives the loads and the reads that found
/// no value after the first fill.
fn read_steadily(fresh: u64, load: u64, mean_gap: u64, early_refresh: bool) -> (u32, u32) {
    let (mut node, mut rng) = (Node::new(), SmallRng::seed_from_u64(fresh + load));
    let (mut running, mut loads, mut misses) = (None::<(u64, Instant)>, 0, 0);
    while node.now < START + Millis(100 * fresh) {
        let next_read = node.now + Millis(rng.random_range(1..2 * mean_gap));
        if let Some((lease, done)) = running.take_if(|(_, done)| *done <= next_read) {
            node.pass((done - node.now).0);
            assert!(node.store(1, lease, Some(b"v"), age(fresh, 0)));
            loads += 1;
        }
        node.pass((next_read - node.now).0);
        let due = match node.view(1) {
            View::Fresh { left } => early_refresh && node.entry(1).life.due_early(left, || rng.random()),
            _ => {
                misses += u32::from(loads > 0);
                false
            }
        };
        if let Ok(lease) = node.ask(1, &lasting(LEASE.0), if due { Reading::Due } else { Reading::Plain }) {
            assert_eq!(running.replace((lease, node.now + Millis(load))), None);
        }
    }
    (loads, misses)
}

#[test]
fn a_steadily_read_key_almost_never_misses_at_under_1_2_loads_an_expiry() {
    let cases = [(10_000, 100, 5), (10_000, 100, 50), (1_000, 100, 1), (1_000, 400, 10), (1_000, 0, 1)];
    for (fresh, load, gap) in cases {
        let (loads, misses) = read_steadily(fresh, load, gap, true);
        let (_, without) = read_steadily(fresh, load, gap, false);
        println!(
            "{fresh} ms fresh, {load} to load, {gap} between reads: {loads} loads, {misses} misses, else {without}"
        );
        assert!(loads < 120 && misses * 20 < without);
    }
}

#[test]
fn the_chance_of_an_early_refresh_grows_with_the_load_time_and_towards_the_end() {
    let chance = |load, left| {
        let mut node = Node::new();
        let lease = node.read(1).unwrap();
        node.pass(load);
        assert!(node.fill(1, lease));
        assert_eq!(node.entry(1).life.load_time, Millis(load));
        (1..=1_000)
            .filter(|draw| node.entry(1).life.due_early(Millis(left), || f64::from(*draw) / 1_000.0))
            .count()
    };
    let by_load = [10, 100, 200, 400].map(|load| chance(load, 500));
    let by_time_left = [30_000, 500, 300, 100].map(|left| chance(100, left));
    for chances in [by_load, by_time_left] {
        assert!(chances[0] == 0 && chances.is_sorted_by(|a, b| a < b), "{chances:?}");
    }
}
