//! The source of leases and fences.
//!
//! Numbers follow the clock, so they keep rising after a restart that kept no data, and they pass every
//! number seen in loaded or replicated data, so they keep rising where the clock is behind.

use std::time::Duration;

use super::time::{Instant, Millis};

/// More than a server can grant in a millisecond, so numbers never run ahead of the clock. At this
/// pace they stay below `HIGHEST` for the whole century.
const PER_MS: u64 = 2_000;

/// Lua and JavaScript hold integers up to this exactly.
pub const HIGHEST: u64 = (1 << 53) - 1;

/// Neither a wild clock nor a damaged file may push numbers past this, which leaves years of grants.
const HIGHEST_JUMP: u64 = HIGHEST - (1 << 48);

#[derive(Debug, Default)]
pub struct Sequence {
    last: u64,
}

impl Sequence {
    pub const fn new() -> Self {
        Self { last: 0 }
    }

    pub fn next(&mut self, now: Instant) -> u64 {
        self.observe(now.0.saturating_mul(PER_MS));
        self.last += 1;
        self.last
    }

    /// Follows the clock within its millisecond, for a key that moves to another node in less than that.
    #[inline]
    pub fn catch_up(&mut self, since_epoch: Duration) {
        let within_second = u64::from(since_epoch.subsec_nanos()) / (1_000_000 / PER_MS);
        self.observe(since_epoch.as_secs().saturating_mul(1_000 * PER_MS).saturating_add(within_second));
    }

    pub fn observe(&mut self, number: u64) {
        self.last = self.last.max(number.min(HIGHEST_JUMP));
    }
}

/// When a number was drawn, unless the sequence was ahead of the clock.
pub fn drawn_at(number: u64) -> Instant {
    Instant(number / PER_MS)
}

/// The highest number that a client may send in stored data: that of a clock which is ten years ahead. Later
/// grants must pass it, and the bound follows the clock, so no number of calls can use the sequence up.
pub fn horizon(now: Instant) -> u64 {
    (now + Millis::LONGEST / 10).0.saturating_mul(PER_MS).min(HIGHEST_JUMP)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Instant = Instant(1_800_000_000_000);

    #[test]
    fn numbers_rise_when_the_clock_steps_back() {
        let mut numbers = Sequence::new();
        let first = numbers.next(NOW);
        assert!(numbers.next(Instant(NOW.0 - 60_000)) > first);
    }

    #[test]
    fn a_new_sequence_passes_a_busy_one_a_millisecond_later() {
        let mut old = Sequence::new();
        let last = (0..1_999).map(|_| old.next(NOW)).max();
        assert!(Some(Sequence::new().next(Instant(NOW.0 + 1))) > last);
    }

    #[test]
    fn another_node_passes_a_number_of_the_same_millisecond() {
        let grant_at = |micros| {
            let mut numbers = Sequence::new();
            numbers.catch_up(Duration::from_micros(NOW.0 * 1_000 + micros));
            numbers.next(NOW)
        };
        assert!(grant_at(0) < grant_at(1));
        assert!(grant_at(999) < Sequence::new().next(Instant(NOW.0 + 1)));
    }

    #[test]
    fn numbers_pass_those_observed() {
        let ahead = Sequence::new().next(Instant(NOW.0 + 3_600_000));
        let mut numbers = Sequence::new();
        numbers.observe(ahead);
        assert!(numbers.next(NOW) > ahead);
    }

    #[test]
    fn nothing_exhausts_the_numbers() {
        let mut numbers = Sequence::new();
        numbers.observe(HIGHEST);
        assert!(numbers.next(Instant::NEVER) < HIGHEST - (1 << 47));
    }
}
