//! How long a group's loads have taken lately, as a histogram that has only the buckets in use.

use crate::domain::time::{Instant, Millis};

/// This period and the one before are counted, which is a minute on average.
const PERIOD: Millis = Millis(40_000);

/// A time is kept to so many leading bits, so the middle of its bucket is off by a sixteenth at most.
const BITS_KEPT: u32 = 4;

#[derive(Debug)]
struct Bucket {
    ms: u32,
    /// In `LoadTimes::period`, and in the period before it.
    counts: [u32; 2],
}

#[derive(Debug, Default)]
pub struct LoadTimes {
    period: u64,
    /// In the order of their times.
    buckets: Vec<Bucket>,
}

impl LoadTimes {
    pub fn record(&mut self, took: Millis, now: Instant) {
        let period = now.0 / PERIOD.0;
        if period != self.period {
            let is_next = period == self.period + 1;
            self.buckets.retain_mut(|bucket| {
                bucket.counts = [0, if is_next { bucket.counts[0] } else { 0 }];
                bucket.counts[1] > 0
            });
            self.buckets.shrink_to_fit();
            self.period = period;
        }
        let ms = u32::try_from(took.0).unwrap_or(u32::MAX);
        let width = 1 << (u32::BITS - ms.leading_zeros()).saturating_sub(BITS_KEPT);
        let ms = (ms & !(width - 1)) + width / 2;
        let at = self.buckets.binary_search_by_key(&ms, |bucket| bucket.ms).unwrap_or_else(|at| {
            self.buckets.insert(at, Bucket { ms, counts: [0; 2] });
            at
        });
        self.buckets[at].counts[0] = self.buckets[at].counts[0].saturating_add(1);
    }

    /// Zero if no load has ended lately.
    pub fn percentile(&self, percent: u64, now: Instant) -> Millis {
        let periods = 2_u64.saturating_sub((now.0 / PERIOD.0).saturating_sub(self.period)) as usize;
        let count = |bucket: &Bucket| bucket.counts[..periods].iter().copied().map(u64::from).sum::<u64>();
        let rank = (self.buckets.iter().map(count).sum::<u64>() * percent).div_ceil(100).max(1);
        let mut seen = 0;
        let reached = self.buckets.iter().find(|bucket| {
            seen += count(bucket);
            seen >= rank
        });
        Millis(reached.map_or(0, |bucket| bucket.ms.into()))
    }

    pub fn bytes(&self) -> usize {
        self.buckets.capacity() * size_of::<Bucket>()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_percentile_is_within_a_sixteenth(mut all in prop::collection::vec(0..100_000_u64, 1..200)) {
            let mut times = LoadTimes::default();
            all.iter().for_each(|ms| times.record(Millis(*ms), Instant(0)));
            all.sort();
            for percent in [50, 99] {
                let exact = all[(all.len() * percent).div_ceil(100) - 1];
                prop_assert!(times.percentile(percent as u64, Instant(0)).0.abs_diff(exact) <= exact / 16);
            }
        }
    }

    #[test]
    fn a_load_counts_in_its_period_and_the_next() {
        let (mut times, period) = (LoadTimes::default(), |number| Instant(number * PERIOD.0));
        times.record(Millis(9), period(1));
        assert_eq!([1, 2, 3].map(|number| times.percentile(99, period(number)).0), [9, 9, 0]);
        times.record(Millis(2), period(2));
        assert_eq!([2, 3, 4].map(|number| times.percentile(99, period(number)).0), [9, 2, 0]);
        times.record(Millis(1), period(4));
        assert_eq!(times.percentile(99, period(4)), Millis(1));
    }
}
