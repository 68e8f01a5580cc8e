use rand::RngExt;

use super::*;

#[test]
fn a_key_has_one_running_lease_and_the_others_pause_no_longer_than_it() {
    let mut node = Node::new();
    node.read(1).unwrap();
    for left in (1..=LEASE.0).rev() {
        let answer = node.read(1).unwrap_err();
        assert!(answer.status == Status::Wait && (1..=left.min(100)).contains(&answer.ms.0));
        node.pass(1);
    }
    assert!(node.read(1).is_ok());
}

#[test]
fn a_lease_that_ran_out_can_fill_for_30_s_and_then_leaves_no_key() {
    let mut node = Node::new();
    let (slow, _abandoned) = (node.read(1).unwrap(), node.read(2).unwrap());
    node.pass(LEASE.0 + 30_000);
    assert!(node.fill(1, slow));
    node.pass(1);
    assert!(!node.keys.contains_key(&2));
}

#[test]
fn a_lease_outlasts_any_number_of_successors_in_bounded_memory() {
    let mut node = Node::new();
    let mut abandon = || (node.read(1).unwrap(), node.pass(LEASE.0)).0;
    let leases: Vec<_> = (0..1_000).map(|_| abandon()).collect();
    assert!(node.keys[&1].0.bytes() < 1_024);
    for filled in [0, 500, 990, 999] {
        assert!(node.fill(1, leases[filled]));
        assert!(leases[..=filled].iter().all(|lease| !node.fill(1, *lease)));
    }
    assert_eq!(node.keys[&1].0.bytes(), 24 + b"row".len());
}

#[test]
fn a_failure_holds_leases_back_for_exactly_the_backoff() {
    let mut node = Node::new();
    let lease = node.read(1).unwrap();
    assert!(node.fail(1, lease, 1_000));
    assert_eq!((node.view(1), node.ttl(1)), (View::Miss, Millis(1_000)));
    node.pass(999);
    assert_eq!(node.read(1), failing(1));
    node.pass(1);
    assert!(node.read(1).is_ok());
}

#[test]
fn a_slow_success_ends_the_backoff_of_a_newer_failure() {
    let mut node = Node::new();
    let slow = node.read(1).unwrap();
    node.pass(LEASE.0);
    let newer = node.read(1).unwrap();
    assert!(node.fail(1, newer, 5_000));
    assert!(node.fill(1, slow));
    assert!(node.refresh(1).is_ok());
}

#[test]
fn full_memory_grants_nothing_and_has_nobody_wait() {
    let mut node = Node::new();
    node.read(1).unwrap();
    node.memory_full = true;
    assert_eq!([node.read(1), node.read(2)], [Err(Answer::bare(Status::NoMemory, Millis::ZERO)); 2]);
}

/// A lease as the model sees it.
struct Loader {
    lease: u64,
    /// The version of the row that it read.
    version: u64,
    until: Instant,
    is_void: bool,
}

/// The row changes and is invalidated in every way, among loaders that are slow, fail or never come back.
#[test]
fn no_old_value_comes_back() {
    let mut endings = [0; 2];
    for (seed, mut rng) in seeds(300) {
        let (mut node, mut loaders) = (Node::new(), Vec::<Loader>::new());
        let (mut version, mut value_end) = (0_u64, Instant::PAST);
        let void_all = |loaders: &mut [Loader]| loaders.iter_mut().for_each(|loader| loader.is_void = true);
        let mut last_lease = 0;
        // In some runs invalidations and fills are rare, so that many leases pile up.
        let choices = if seed % 3 == 0 { 400 } else { 16 };
        for step in 0..600 {
            let written = age(rng.random_range(1..500), rng.random_range(0..3) * 300);
            match rng.random_range(0..choices) {
                0 => {
                    version += 1;
                    void_all(&mut loaders);
                    match rng.random_range(0..3) {
                        0 => node.remove(1),
                        1 => node.mark_stale(1),
                        _ => {
                            node.set(1, &version.to_be_bytes(), written);
                            value_end = node.now + written.fresh + written.stale;
                        }
                    }
                }
                1 => {
                    node.generation += 1;
                    void_all(&mut loaders);
                }
                2..=5 if !loaders.is_empty() => {
                    let ended = loaders.remove(rng.random_range(0..loaders.len()));
                    if rng.random_ratio(1, 3) {
                        let counts = !ended.is_void && ended.lease == last_lease;
                        assert_eq!(node.fail(1, ended.lease, rng.random_range(0..2) * 50), counts);
                        continue;
                    }
                    let row = ended.version.to_be_bytes();
                    let counted = node.store(1, ended.lease, Some(&row), written);
                    assert_eq!(counted, !ended.is_void, "seed {seed}, step {step}");
                    endings[usize::from(counted)] += 1;
                    if counted {
                        value_end = node.now + written.fresh + written.stale;
                        let older = loaders.partition_point(|loader| loader.lease < ended.lease);
                        void_all(&mut loaders[..older]);
                    }
                }
                6 => node.pass(rng.random_range(0..45_000)),
                choice if choice % 2 == 0 => node.pass(rng.random_range(0..150)),
                _ => {
                    let reading = if rng.random() { Reading::Due } else { Reading::Plain };
                    if let Ok(lease) = node.ask(1, &lasting(100), reading) {
                        last_lease = lease;
                        assert!(loaders.iter().all(|other| other.is_void || other.until <= node.now));
                        loaders.push(Loader {
                            lease,
                            version,
                            until: node.now + Millis(100),
                            is_void: false,
                        });
                    }
                }
            }
            if !node.keys.contains_key(&1) {
                let had_its_time = |loader: &Loader| loader.until + Millis(30_000) <= node.now;
                assert!(loaders.iter().all(|loader| loader.is_void || had_its_time(loader)), "seed {seed}");
                void_all(&mut loaders);
            }
            if let View::Fresh { .. } = node.view(1) {
                assert_eq!(node.value(1), version.to_be_bytes(), "seed {seed}, step {step}");
            }
            assert!(node.view(1) == View::Miss || node.now < value_end, "seed {seed}, step {step}");
        }
    }
    assert!(endings.iter().all(|count| *count > 1_000), "{endings:?}");
}
