//! Error rates and sizes. `--nocapture` prints the figures.

use super::*;

const MILLION: u64 = 1_000_000;

fn measured_rate(filter: &impl Filter, probes: u64) -> f64 {
    let found = (0..probes).filter(|&probe| filter.contains(id(filter, u64::MAX - probe))).count();
    found as f64 / probes as f64
}

fn assert_holds(name: &str, filter: &impl Filter, items: u64, max_rate: f64, max_bits: f64) {
    let (rate, bits) = (measured_rate(filter, MILLION), filter.bytes() as f64 * 8.0 / items as f64);
    println!("{name}: {:.4}%, {bits:.2} bits an item", rate * 100.0);
    assert!(rate <= max_rate && bits <= max_bits, "{name}: rate {rate}, {bits} bits an item");
    let mut checked = (0..items).step_by((items / MILLION) as usize);
    assert!(checked.all(|number| filter.contains(id(filter, number))), "{name} lost an item");
}

#[test]
fn bloom_filters_of_a_million_items_meet_their_rate_and_size() {
    for (name, rate, capacity, expansion, max_bits) in [
        ("Bloom 0.01, non-scaling", 0.01, MILLION, 0, 10.5),
        ("Bloom 0.001, reserved", 0.001, MILLION, 2, 17.4),
        ("Bloom 0.001, grown from 100", 0.001, 100, 2, 54.0),
        ("Bloom 0.01, grown from 100", 0.01, 100, 2, 46.0),
    ] {
        assert_holds(name, &fill(bloom(1, rate, capacity, expansion), MILLION), MILLION, rate, max_bits);
    }
}

#[test]
fn cuckoo_filters_of_a_million_items_meet_their_rate_and_size() {
    let reserved = fill(cuckoo(1, sized(MILLION, 2)), MILLION);
    assert_eq!(reserved.table_count(), 1);
    assert_holds("cuckoo, reserved", &reserved, MILLION, 0.0005, 2.3 * 8.0);
    assert_holds("cuckoo, grown", &fill(cuckoo(1, Shape::default()), MILLION), MILLION, 0.005, 40.0);
}

#[test]
fn a_counting_filter_of_a_million_items_meets_its_rate_and_size() {
    assert_holds("counting 0.01", &fill(counting(1, 0.01, MILLION), MILLION), MILLION, 0.01, 43.0);
}

/// Adds items until the filter refuses one.
fn fill_up<F: Filter>(mut filter: F) -> (F, u64) {
    let taken = (0..).take_while(|&number| filter.add(id(&filter, number), &unlimited).is_ok()).count();
    (filter, taken as u64)
}

#[test]
fn every_full_bloom_filter_is_under_its_rate_however_small() {
    for rate in [0.9, 0.25, 0.17, 0.1, 0.05, 0.01, 0.0045, 1e-3, 1e-4, 2e-5, 1e-6, 1e-9, MIN_RATE] {
        for capacity in [1, 2, 5, 10, 20, 33, 40, 50, 85, 100, 130, 300, 1000, 20_000] {
            for seed in 0..(2000 / capacity).clamp(1, 30) {
                let (filter, _) = fill_up(bloom(seed, rate, capacity, 0));
                assert_eq!(filter.items(), capacity);
                assert!(filter.exact_rate() <= rate, "{} at {rate}, {capacity}, {seed}", filter.exact_rate());
            }
        }
    }
}

#[test]
fn a_bloom_filter_is_under_its_rate_however_far_it_has_grown() {
    for (capacity, expansion, items) in [(1, 2, 65_535), (20, 1, 5_000), (500, 1, 20_000), (3, 10, 33_333)] {
        for rate in [0.1, 0.01, 1e-6] {
            let filter = fill(bloom(7, rate, capacity, expansion), items);
            assert!(filter.exact_rate() <= rate, "{} at {rate}, {capacity}", filter.exact_rate());
        }
    }
}

#[test]
fn a_counting_filter_takes_its_capacity_and_is_under_its_rate_when_it_refuses() {
    for rate in [0.25, 0.1, 0.035, 0.01, 0.0012] {
        for capacity in [1, 10, 100, 1000, 50_000] {
            let (filter, taken) = fill_up(counting(3, rate, capacity));
            let measured = measured_rate(&filter, (500.0 / rate) as u64);
            assert!(taken >= capacity && measured <= rate, "{measured} at {rate}: {taken} of {capacity}");
        }
    }
}

#[test]
fn the_rate_holds_for_the_ids_that_applications_have() {
    let forms: [fn(u64) -> String; 3] = [
        |n| n.to_string(),
        |n| format!("{:08x}-7c1e-4a5b-9d2f-{:012x}", hash::mix(n) as u32, n / 7),
        |n| format!("{}{n}", "tenant/eu-west/catalogue/".repeat(if n % 2 == 0 { 3 } else { 10 })),
    ];
    const ITEMS: u64 = 20_000;
    for form in forms {
        let ids: Vec<String> = (0..ITEMS + 500_000).map(form).collect();
        let (present, absent) = ids.split_at(ITEMS as usize);
        for rate in [0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6] {
            let mut filter = bloom(11, rate, ITEMS, 0);
            for id in present {
                filter.add(filter.hash(id.as_bytes()), &unlimited).unwrap();
            }
            let found = absent.iter().filter(|id| filter.contains(filter.hash(id.as_bytes()))).count();
            let expected = filter.exact_rate() * absent.len() as f64;
            assert!(filter.exact_rate() <= rate);
            assert!((found as f64 - expected).abs() <= 4.0 * expected.sqrt() + 1.0, "{found} at {rate}");
        }
    }
}

#[test]
fn probes_spread_over_a_table_of_more_than_2_to_the_32_bits() {
    let geometry = sizing::Geometry::new(&sizing::BITS, MAX_CAPACITY, strength(1e-6)).unwrap();
    assert!(geometry.lines * 512 > 1 << 34);
    for step in 0..geometry.lines_per_item {
        let (mut by_region, mut by_low_bits) = ([0; 16], [0; 16]);
        for number in 0..16_000_u64 {
            let (line, _) = geometry.locate(Hash::of(&number.to_le_bytes(), 5), step);
            by_region[line * 16 / geometry.lines] += 1;
            by_low_bits[line % 16] += 1;
        }
        assert!(by_region.iter().chain(&by_low_bits).all(|hits| (850..1150).contains(hits)));
    }
}

#[test]
#[ignore = "takes 620 MB and minutes"]
fn a_filter_of_more_than_2_to_the_32_bits_meets_its_rate() {
    const ITEMS: u64 = 480 * MILLION;
    let mut filter = bloom(1, 0.01, ITEMS, 0);
    assert!(filter.bytes() * 8 > 1 << 32);
    for first in (0..ITEMS).step_by(1000) {
        let ids: Vec<_> = (first..first + 1000).map(u64::to_le_bytes).collect();
        let mut ahead = Lookahead::new(ids.iter().map(|id| &id[..]));
        while let Some(hash) = ahead.next(&filter) {
            filter.add(hash, &unlimited).unwrap();
        }
    }
    assert_holds("Bloom 0.01, 480 million items", &filter, ITEMS, 0.01, 10.5);
}

#[test]
fn rates_that_no_filter_can_have_are_refused() {
    for rate in [0.0, 1.0, -0.1, f64::NAN, f64::INFINITY, 1e-300] {
        assert_eq!(Strength::for_rate(rate), None);
    }
}
