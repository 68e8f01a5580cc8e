//! The most read keys of the last minute or so, in fixed memory.
//!
//! A HeavyKeeper sketch cannot age, and a weighted add costs it as much as that many adds. So each sketch
//! takes one slice of the traffic, sampled at one rate, and its leaders are then folded into a short table
//! whose counts fade.

use std::collections::HashMap;

use heavykeeper::TopK;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::domain::key::{Db, Name};
use crate::domain::time::{Instant, Millis};

/// A slice ends after this time or this many samples. The sampling rate follows the traffic so that the
/// two coincide, which makes the cost of tracking a constant per second.
const SLICE: Millis = Millis(1_000);
const SAMPLES_PER_SLICE: u64 = 4_096;

const LEADERS_PER_SLICE: usize = 256;
const TABLE_ROWS: usize = 512;

/// Longer names are not tracked, since the memory is fixed.
const LONGEST_NAME: usize = 1_024;

/// The time in which a read's weight falls to 1/e.
const FADE_MS: f64 = 20_000.0;
const FORGET_AFTER: Millis = Millis(60_000);

type Key = (Db, Name);

struct Row {
    faded_reads: f64,
    last_read: Instant,
}

pub struct HotKeys {
    /// Reads until the next sample.
    countdown: u64,
    /// Reads per sample, on average.
    stride: u64,
    samples: u64,
    slice_start: Instant,
    last_sample: Instant,
    sketch: TopK<Key>,
    table: HashMap<Key, Row>,
    /// The moment for which `table` gives the weights.
    faded_to: Instant,
    /// When the traffic that `table` describes began.
    since: Instant,
    rng: SmallRng,
}

impl HotKeys {
    pub fn new(seed: u64) -> Self {
        Self {
            countdown: 1,
            stride: 1,
            samples: 0,
            slice_start: Instant::PAST,
            last_sample: Instant::PAST,
            sketch: sketch(seed),
            table: HashMap::new(),
            faded_to: Instant::PAST,
            since: Instant::PAST,
            rng: SmallRng::seed_from_u64(seed),
        }
    }

    /// Counts a read. If this says so, the caller passes its key to `sample`.
    #[inline]
    pub fn wants_sample(&mut self, now: Instant) -> bool {
        self.countdown = self.countdown.saturating_sub(1);
        self.countdown == 0 || self.slice_is_over(now)
    }

    #[cold]
    pub fn sample(&mut self, db: Db, name: &[u8], now: Instant) {
        if self.slice_is_over(now) || self.samples == SAMPLES_PER_SLICE {
            let wanted =
                self.stride * self.samples * SLICE.0 / SAMPLES_PER_SLICE / (now - self.slice_start).0.max(1);
            self.fold(now);
            // Doubling at most keeps a short burst from blinding the next slice.
            (self.stride, self.samples, self.slice_start) = (wanted.clamp(1, self.stride * 2), 0, now);
        }
        // A random gap cannot fall in step with a pattern in the traffic.
        self.countdown = self.rng.random_range(1..self.stride * 2);
        (self.samples, self.last_sample) = (self.samples + 1, now);
        if name.len() <= LONGEST_NAME {
            self.sketch.add(&(db, Name::from(name)), 1);
        }
    }

    /// The keys of one database with their reads per second, hottest first.
    pub fn hottest(&mut self, db: Db, now: Instant) -> Vec<(Name, u64)> {
        self.fold(now);
        let watched_ms = (now - self.since).max(SLICE).0 as f64;
        let faded_seconds = FADE_MS * (1.0 - (-watched_ms / FADE_MS).exp()) / 1_000.0;
        let mut rows: Vec<_> = self.table.iter().filter(|((in_db, _), _)| *in_db == db).collect();
        rows.sort_by(|a, b| b.1.faded_reads.total_cmp(&a.1.faded_reads).then(a.0.cmp(b.0)));
        let per_second = |row: &Row| (row.faded_reads / faded_seconds).round().max(1.0) as u64;
        rows.into_iter().map(|((_, name), row)| (name.clone(), per_second(row))).collect()
    }

    fn slice_is_over(&self, now: Instant) -> bool {
        now.0.abs_diff(self.slice_start.0) >= SLICE.0
    }

    /// Moves the sketch's leaders into the table.
    fn fold(&mut self, now: Instant) {
        let weight = |at: Instant| (-((now - at).0 as f64) / FADE_MS).exp();
        let (faded, last_read) = (weight(self.faded_to), self.last_sample);
        self.table.values_mut().for_each(|row| row.faded_reads *= faded);
        for leader in std::mem::replace(&mut self.sketch, sketch(self.rng.random())).list() {
            let row = self.table.entry(leader.item).or_insert(Row { faded_reads: 0.0, last_read });
            row.faded_reads += (leader.count * self.stride) as f64 * weight(last_read);
            row.last_read = last_read;
        }
        self.table.retain(|_, row| now - row.last_read < FORGET_AFTER);
        if self.table.len() > TABLE_ROWS {
            let mut rows: Vec<_> = self.table.drain().collect();
            rows.select_nth_unstable_by(TABLE_ROWS, |a, b| b.1.faded_reads.total_cmp(&a.1.faded_reads));
            self.table.extend(rows.into_iter().take(TABLE_ROWS));
        }
        if self.table.is_empty() {
            self.since = now;
        }
        self.faded_to = now;
    }
}

fn sketch(seed: u64) -> TopK<Key> {
    TopK::with_seed(LEADERS_PER_SLICE, 2_048, 2, 0.9, seed)
}
