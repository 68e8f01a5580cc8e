//! No item is lost, and a refusal changes nothing.

use std::collections::BTreeMap;
use std::fmt::Debug;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::*;

fn no_memory(_: u64, _: u64) -> Result<(), Refusal> {
    Err(Refusal::NoMemory)
}

/// Adds, deletes and reloads at random beside an exact count of each item. A replica is told only of the adds
/// that were accepted, and must end the same.
fn churn<F: Deletable + PartialEq + Debug>(mut filter: F, ids: u64, seed: u64, tidy: fn(&mut F)) {
    let mut random = SmallRng::seed_from_u64(seed);
    let mut replica = copy(&filter);
    let mut stored = BTreeMap::<u64, u64>::new();
    for step in 0..6000 {
        let number = random.random_range(0..ids) >> random.random_range(0..3);
        let (hash, count) = (id(&filter, number), stored.entry(number).or_default());
        if random.random_bool(if step / 1500 % 2 == 0 { 0.8 } else { 0.1 }) {
            let budget: Budget = if random.random_bool(0.3) { &no_memory } else { &unlimited };
            if filter.add(hash, budget).is_ok() {
                replica.add(hash, &unlimited).unwrap();
                *count += 1;
            }
        } else if *count > 0 {
            assert!(filter.delete(hash) && replica.delete(hash));
            *count -= 1;
        }
        if step % 500 == 499 {
            tidy(&mut filter);
            tidy(&mut replica);
            filter = whole(load(Image::Whole(filter).dump()));
            assert!(filter == replica, "seed {seed}");
            for (&number, &count) in &stored {
                assert!(filter.count(id(&filter, number)) >= count.min(15), "seed {seed}, item {number}");
                assert!(count == 0 || filter.contains(id(&filter, number)));
            }
        }
    }
}

#[test]
fn a_cuckoo_filter_of_any_shape_loses_nothing() {
    let mut random = SmallRng::seed_from_u64(1);
    for seed in 0..120 {
        let shape = Shape {
            capacity: random.random_range(4..200),
            bucket_size: [1, 2, 3, 4, 4, 9, 255][random.random_range(0..7)],
            max_moves: [1, 20, 100][random.random_range(0..3)],
            expansion: random.random_range(0..5),
        };
        churn(cuckoo(seed, shape), [30, 600, 5000][seed as usize % 3], seed, Cuckoo::compact);
    }
}

#[test]
fn a_counting_filter_loses_nothing_even_with_saturated_counters() {
    for seed in 0..40 {
        let filter = counting(seed, [0.25, 0.01, 1e-6][seed as usize % 3], [5, 300][seed as usize % 2]);
        churn(filter, [10, 100, 400, 3000][seed as usize / 10], seed, |_| {});
    }
}

#[test]
fn deleting_from_a_grown_cuckoo_filter_and_compacting_it_keeps_the_other_items() {
    // With this many items in tables grown from 3 buckets, hundreds share a fingerprint and a bucket.
    const ITEMS: u64 = 300_000;
    let mut filter = fill(cuckoo(2, sized(10, 2)), ITEMS);
    let (tables, bytes) = (filter.table_count(), filter.bytes());
    let kept =
        |filter: &Cuckoo, step| (0..ITEMS).step_by(step).all(|number| filter.contains(id(filter, number)));
    assert!((1..ITEMS).step_by(2).all(|number| filter.delete(id(&filter, number))));
    assert!(kept(&filter, 2));
    assert!((2..ITEMS).step_by(4).all(|number| filter.delete(id(&filter, number))));
    filter.compact();
    assert!(kept(&filter, 4));
    assert_eq!((filter.table_count(), filter.items(), filter.deletes()), (tables - 2, ITEMS / 4, 0));
    assert!(filter.bytes() < bytes / 3);
    assert!((0..ITEMS).step_by(4).all(|number| filter.delete(id(&filter, number))));
    assert!(filter.tables().iter().all(|table| table.cells::<u8>().iter().all(|&byte| byte == 0)));
}

#[test]
fn a_cuckoo_filter_of_any_shape_holds_its_capacity_without_growing() {
    for (bucket_size, max_moves) in [(1, 1), (1, 500), (2, 20), (3, 500), (4, 1), (4, 500), (255, 500)] {
        for capacity in (4..120).chain([1000, 30_000]) {
            let filter =
                fill(cuckoo(capacity, Shape { capacity, bucket_size, max_moves, expansion: 0 }), capacity);
            assert!((0..capacity).all(|number| filter.contains(id(&filter, number))));
        }
    }
}

#[test]
fn one_item_added_many_times_takes_no_slots_from_the_others() {
    for (capacity, expansion) in [(4, 0), (100, 0), (1000, 2)] {
        let mut filter = cuckoo(4, sized(capacity, expansion));
        let (hot, empty) = (filter.hash(b"hot"), filter.bytes());
        assert!((0..50_000).all(|_| filter.add(hot, &unlimited) == Ok(true)));
        assert_eq!((filter.count(hot), filter.bytes()), (50_000, empty + 64));
        let mut filter = fill(filter, capacity - 1);
        assert_eq!(filter.table_count(), 1);
        assert!((0..50_000).all(|_| filter.delete(hot)));
        assert!(!filter.contains(hot));
    }
}

#[test]
fn repeats_use_up_none_of_a_counting_filters_capacity() {
    let filter = fill(fill(fill(counting(5, 0.01, 1000), 500), 500), 1000);
    assert_eq!(filter.items(), 2000);
}

#[test]
fn a_refused_add_changes_nothing() {
    fn check<F: Filter + PartialEq + Debug>(mut filter: F, budget: Budget, expected: Refusal) {
        let mut refused = 0;
        for number in 0..1500 {
            let before = copy(&filter);
            if let Err(refusal) = filter.add(id(&filter, number), budget) {
                assert!(refusal == expected && filter == before, "{refusal:?}");
                refused += 1;
            }
        }
        assert!(refused > 100);
    }
    check(bloom(1, 0.01, 100, 0), &unlimited, Refusal::Full);
    check(bloom(1, 0.01, 100, 2), &no_memory, Refusal::NoMemory);
    check(bloom(1, 0.01, 1, 1), &unlimited, Refusal::TooManyTables);
    check(counting(1, 0.01, 100), &unlimited, Refusal::Full);
    check(cuckoo(1, sized(100, 0)), &unlimited, Refusal::Full);
    check(cuckoo(1, sized(100, 2)), &no_memory, Refusal::NoMemory);
    check(cuckoo(1, sized(8, 1)), &unlimited, Refusal::TooManyTables);
}

#[test]
fn looking_ahead_yields_each_items_hash_in_order() {
    let filter = bloom(1, 1e-6, 10, 2);
    for length in [0, 1, BATCH - 1, BATCH, BATCH + 1, 3 * BATCH] {
        let items: Vec<[u8; 8]> = (0..length as u64).map(u64::to_le_bytes).collect();
        let mut ahead = Lookahead::new(items.iter().map(|item| &item[..]));
        assert!(std::iter::from_fn(|| ahead.next(&filter)).eq(items.iter().map(|item| filter.hash(item))));
    }
}

#[test]
fn a_search_for_a_slot_is_bounded_however_many_moves_are_asked_for() {
    let filled = |max_moves| {
        let shape = Shape { capacity: 2_000, bucket_size: 255, max_moves, expansion: 0 };
        let mut filter = Cuckoo::create(CuckooHeader::new(1, shape), &unlimited).unwrap();
        let added: Vec<_> =
            (0..3_000_u32).map(|item| filter.add(filter.hash(&item.to_le_bytes()), &unlimited)).collect();
        assert!(added.contains(&Err(Refusal::Full)));
        (added, filter.tables().iter().map(|table| table.cells::<u8>().to_vec()).collect::<Vec<_>>())
    };
    assert!(filled(u16::MAX) == filled(8192 / 255));
}
