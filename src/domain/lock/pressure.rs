//! Tells when the server has nothing but locks left to evict, so that putting them back would never end.
//!
//! A round lasts while memory stays over its limit and nearly all that is evicted is locks. Each lock carries
//! its own count, so nothing outlives it.

/// More than the 16 stale candidates that the server's eviction pool can hold for one key. A random policy
/// with one lock and one other key to choose from gets this far once in a million rounds.
const MOST_STRIKES: u8 = 20;

/// The evictions of locks that one of another key makes up for. Were it all of them, a trickle of new keys
/// would keep the server evicting for ever.
const RELIEF: u32 = 4;

/// A round with this many repeated evictions has next to nothing else to choose from.
const MOST_REPEATS: u32 = 64;

/// How often one lock was evicted in a round.
#[derive(Clone, Copy, Debug, Default)]
pub struct Strikes {
    round: u32,
    count: u8,
}

#[derive(Debug, Default)]
pub struct Pressure {
    round: u32,
    repeats: u32,
    /// The evictions of locks that nothing has made up for.
    excess: u32,
}

impl Pressure {
    pub const fn new() -> Self {
        Self { round: 0, repeats: 0, excess: 0 }
    }

    pub fn end_round(&mut self) {
        *self = Self { round: self.round.wrapping_add(1), ..Self::new() };
    }

    /// Counts the eviction of another kind of key.
    pub fn relieve(&mut self, has_room: impl FnOnce() -> bool) {
        self.excess = self.excess.saturating_sub(RELIEF);
        if self.excess == 0 || has_room() {
            self.end_round();
        }
    }

    /// Counts the eviction of a lock, and says whether to stop putting it back.
    pub fn strikes_out(&mut self, strikes: &mut Strikes) -> bool {
        let before = if strikes.round == self.round { strikes.count } else { 0 };
        *strikes = Strikes { round: self.round, count: before.saturating_add(1) };
        self.repeats = self.repeats.saturating_add((before > 0).into());
        self.excess = self.excess.saturating_add(1);
        strikes.count >= MOST_STRIKES
    }

    /// Whether eviction only goes round in circles, though the server believes that it frees memory.
    pub fn is_futile(&self) -> bool {
        self.repeats >= MOST_REPEATS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_strikes_out_only_within_one_round() {
        let (mut pressure, mut strikes) = (Pressure::new(), Strikes::default());
        for _ in 0..3 {
            pressure.relieve(|| true);
            assert!((1..MOST_STRIKES).all(|_| !pressure.strikes_out(&mut strikes)));
        }
        assert!((0..300).all(|_| pressure.strikes_out(&mut strikes)));
    }

    #[test]
    fn a_trickle_of_other_keys_does_not_end_a_round_but_a_stream_does() {
        for (locks_for_each_other_key, strikes_out) in [(3, false), (15, true)] {
            let (mut pressure, mut locks) = (Pressure::new(), [Strikes::default(); 100]);
            let any_out = (1..10_000).any(|eviction| {
                if eviction % locks_for_each_other_key == 0 {
                    pressure.relieve(|| false);
                }
                pressure.strikes_out(&mut locks[eviction % 100])
            });
            assert_eq!(any_out, strikes_out);
        }
    }

    #[test]
    fn eviction_is_futile_when_the_same_locks_keep_coming_round() {
        let (mut pressure, mut locks) = (Pressure::new(), [Strikes::default(); 1_000]);
        for is_second_pass in [false, true] {
            assert!(locks.iter_mut().all(|strikes| !pressure.strikes_out(strikes)));
            assert_eq!(pressure.is_futile(), is_second_pass);
        }
        pressure.end_round();
        assert!(!pressure.is_futile());
    }
}
