use rand::RngExt;

use super::*;
use crate::domain::cache::HotKeys;
use crate::domain::key::Db;

struct Traffic {
    tracker: HotKeys,
    now: Instant,
    rng: SmallRng,
    samples: u64,
}

impl Traffic {
    fn new(seed: u64) -> Self {
        Self { tracker: HotKeys::new(seed), now: START, rng: SmallRng::seed_from_u64(!seed), samples: 0 }
    }

    fn read(&mut self, db: Db, name: &[u8]) {
        if self.tracker.wants_sample(self.now) {
            self.tracker.sample(db, name, self.now);
            self.samples += 1;
        }
    }

    fn run(&mut self, seconds: u64, per_second: u64, mut pick: impl FnMut(&mut SmallRng) -> u64) {
        let start = self.now;
        for read in 1..=seconds * per_second {
            self.now = start + Millis(read * 1_000 / per_second);
            let key = pick(&mut self.rng);
            self.read(0, &key.to_be_bytes());
        }
    }

    fn hottest(&mut self) -> Vec<(u64, u64)> {
        let rows = self.tracker.hottest(0, self.now).into_iter();
        rows.map(|(name, rate)| (u64::from_be_bytes(name[..].try_into().unwrap()), rate)).collect()
    }
}

/// Keys 0 to 3 get 20, 10, 5 and 2 percent of the reads, and every other key is read once.
fn skewed(rng: &mut SmallRng) -> u64 {
    let percentile = rng.random_range(0..100);
    [20, 30, 35, 37]
        .iter()
        .position(|bound| percentile < *bound)
        .map_or_else(|| rng.random(), |key| key as u64)
}

#[test]
fn the_hottest_keys_are_found_among_one_offs_and_rated_within_15_percent() {
    for (seed, per_second) in [(1, 1_000), (2, 20_000), (3, 300_000)] {
        let mut traffic = Traffic::new(seed);
        traffic.run(20, per_second, skewed);
        for (row, (key, percent)) in traffic.hottest().into_iter().zip([(0, 20), (1, 10), (2, 5), (3, 2)]) {
            let rate = per_second * percent / 100;
            assert!(row.0 == key && row.1.abs_diff(rate) * 100 <= rate * 15, "{row:?} for {key} at {rate}");
        }
    }
}

#[test]
fn the_cost_and_the_table_do_not_grow_with_the_traffic() {
    let mut traffic = Traffic::new(1);
    traffic.run(20, 300_000, |rng| rng.random());
    assert!(traffic.samples < 20 * 6_000, "{} samples", traffic.samples);
    assert!((1..=512).contains(&traffic.hottest().len()));
}

#[test]
fn a_key_fades_and_is_gone_a_minute_after_its_last_read() {
    let mut traffic = Traffic::new(1);
    traffic.run(60, 1_000, |_| 1);
    traffic.run(30, 500, |_| 2);
    let [(2, _), (1, faded)] = traffic.hottest()[..] else { panic!("{:?}", traffic.hottest()) };
    assert!((150..300).contains(&faded), "{faded}");
    traffic.run(32, 500, |_| 2);
    assert!(matches!(traffic.hottest()[..], [(2, 450..=550)]), "{:?}", traffic.hottest());
    traffic.now = traffic.now + Millis(60_000);
    assert_eq!(traffic.hottest(), []);
}

#[test]
fn quiet_traffic_after_a_rush_is_seen_and_not_overrated() {
    let mut traffic = Traffic::new(1);
    traffic.run(3, 500_000, |_| 1);
    traffic.run(70, 5, |_| 2);
    assert!(matches!(traffic.hottest()[..], [(2, 4..=6)]), "{:?}", traffic.hottest());
}

#[test]
fn asking_often_does_not_change_the_answer() {
    let mut traffic = Traffic::new(1);
    for _ in 0..20 {
        traffic.run(1, 100, |_| 1);
        assert!((0..5).all(|_| matches!(traffic.hottest()[..], [(1, 95..=105)])), "{:?}", traffic.hottest());
    }
}

#[test]
fn databases_are_apart_and_very_long_names_are_left_out() {
    let mut traffic = Traffic::new(1);
    traffic.read(1, &[b'x'; 1_024]);
    traffic.read(1, &[b'y'; 1_025]);
    assert_eq!(traffic.hottest(), []);
    assert_eq!(traffic.tracker.hottest(1, START), [(Name::from(&[b'x'; 1_024]), 1)]);
}
