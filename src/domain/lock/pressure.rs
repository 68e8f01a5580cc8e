//! Tells when a server that may evict any key has nothing but locks left, so that putting them back would
//! never end.
//!
//! A round lasts while memory stays over its limit and nearly all that is evicted is locks.

use crate::domain::time::{Instant, Millis};

/// A round is over after this long without the eviction of a lock.
const CALM: Millis = Millis(1_000);

/// How often a round is checked for its end.
const CHECK_EVERY: Millis = Millis(100);

/// The evictions of locks that one of another key makes up for. Were it all of them, a trickle of new keys
/// would keep the server evicting for ever.
const RELIEF: u64 = 4;

/// How often the server may evict each lock in search of its last other keys. One that picks at random has
/// then missed a given key once in 3,000 rounds.
const PASSES: u64 = 8;

/// Evictions that any search is allowed on top. They take milliseconds, and make a miss among few locks rarer.
const SPARE_EVICTIONS: u64 = 1_000;

/// The keys of all databases, and how many of them are locks.
#[derive(Clone, Copy, Debug)]
pub struct Census {
    pub keys: u64,
    /// Too high while the server frees locks in the background.
    pub locks: u64,
}

impl Census {
    pub fn other_keys(self) -> u64 {
        self.keys.saturating_sub(self.locks)
    }
}

/// What becomes of an evicted lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    PutBack,
    SetAside,
}

#[derive(Debug, Default)]
pub struct Pressure {
    /// The evictions of locks that nothing has made up for. Zero between rounds.
    excess: u64,
    /// The other keys at the round's start, less those evicted since. At zero, any that are left count as newcomers.
    others_to_go: u64,
    is_census_exact: bool,
    is_futile: bool,
    calm_at: Instant,
}

impl Pressure {
    pub const fn new() -> Self {
        Self { excess: 0, others_to_go: 0, is_census_exact: false, is_futile: false, calm_at: Instant::PAST }
    }

    pub fn end_round(&mut self) {
        *self = Self::new();
    }

    /// Ends a round that is over. Says when to ask again.
    pub fn pass_time(&mut self, now: Instant, has_room: bool) -> Instant {
        if has_room || self.calm_at <= now {
            self.end_round();
        }
        if self.excess == 0 { Instant::NEVER } else { now + CHECK_EVERY }
    }

    pub fn other_key_evicted(&mut self, has_room: impl FnOnce() -> bool) {
        self.excess = self.excess.saturating_sub(RELIEF);
        self.others_to_go = self.others_to_go.saturating_sub(1);
        if self.excess == 0 || has_room() {
            self.end_round();
        }
    }

    /// `left` no longer counts the lock. `is_exact` is costly, and is not asked again in a round once it holds.
    pub fn lock_evicted(&mut self, now: Instant, left: Census, is_exact: impl FnOnce() -> bool) -> Fate {
        if self.excess == 0 {
            self.others_to_go = left.other_keys();
        }
        self.excess += 1;
        self.calm_at = now + CALM;
        let looks_alone = left.keys == left.locks;
        if looks_alone && !self.is_census_exact {
            self.is_census_exact = is_exact();
        }
        // New keys keep coming as long as the server believes that it frees memory, so once it has evicted as
        // many as it had, and still lacks room, there is no point in a long search for the newcomers.
        let passes = if self.others_to_go == 0 && left.locks < left.keys { 1 } else { PASSES };
        let is_hopeless =
            (looks_alone && self.is_census_exact) || self.excess > SPARE_EVICTIONS + passes * left.locks;
        self.is_futile |= is_hopeless || self.excess > SPARE_EVICTIONS + left.locks;
        if is_hopeless { Fate::SetAside } else { Fate::PutBack }
    }

    /// Whether eviction only goes round in circles, though the server believes that it frees memory.
    pub fn is_futile(&self) -> bool {
        self.is_futile
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::domain::lock::tests::START;

    /// Evicts at random, without ever making room, until no lock is left. A new key comes with every
    /// `new_key_every`th eviction. Gives the locks put back, and the other keys left when the first was not.
    fn drain(mut locks: u64, mut others: u64, new_key_every: u64) -> (u64, u64) {
        let (mut pressure, mut rng) = (Pressure::new(), SmallRng::seed_from_u64(1));
        let (mut evictions, mut put_back, mut others_left) = (0, 0, None);
        while locks > 0 {
            evictions += 1;
            others += u64::from(evictions % new_key_every == 0);
            if rng.random_range(0..locks + others) < others {
                others -= 1;
                pressure.other_key_evicted(|| false);
                continue;
            }
            match pressure.lock_evicted(START, Census { keys: locks - 1 + others, locks: locks - 1 }, || true)
            {
                Fate::PutBack => put_back += 1,
                Fate::SetAside => {
                    locks -= 1;
                    others_left.get_or_insert(others);
                }
            }
        }
        (put_back, others_left.unwrap())
    }

    #[test]
    fn with_nothing_else_to_evict_no_lock_is_put_back() {
        assert_eq!(drain(100_000, 0, u64::MAX), (0, 0));
    }

    #[test]
    fn other_keys_go_first() {
        for (locks, others) in [(1, 1), (30, 1), (30, 1_000), (10_000, 5)] {
            assert_eq!(drain(locks, others, u64::MAX).1, 0, "{locks} locks, {others} others");
        }
    }

    #[test]
    fn a_trickle_of_new_keys_does_not_keep_the_locks_going_round() {
        let (put_back, _) = drain(10_000, 0, 100);
        assert!(put_back < 13_000, "{put_back}");
    }

    #[test]
    fn a_key_that_the_server_never_picks_delays_the_end_but_new_holds_are_refused_sooner() {
        let (mut pressure, left) = (Pressure::new(), Census { keys: 5_001, locks: 5_000 });
        let mut futile_after = None;
        let put_back = (1..).take_while(|eviction| {
            let fate = pressure.lock_evicted(START, left, || true);
            futile_after = futile_after.or(pressure.is_futile().then_some(*eviction));
            fate == Fate::PutBack
        });
        assert_eq!((put_back.count(), futile_after), (41_000, Some(6_001)));
        pressure.other_key_evicted(|| true);
        assert!(!pressure.is_futile());
        assert_eq!(pressure.lock_evicted(START, left, || true), Fate::PutBack);
    }

    #[test]
    fn a_stream_of_other_keys_keeps_every_lock_in_its_key() {
        let (mut pressure, left) = (Pressure::new(), Census { keys: 130, locks: 100 });
        for _ in 0..10_000 {
            assert!((0..3).all(|_| pressure.lock_evicted(START, left, || true) == Fate::PutBack));
            pressure.other_key_evicted(|| false);
        }
    }

    #[test]
    fn a_census_that_may_count_freed_locks_is_not_believed_and_an_exact_one_is_checked_once() {
        let (mut pressure, left) = (Pressure::new(), Census { keys: 9, locks: 9 });
        assert_eq!(pressure.lock_evicted(START, Census { keys: 9, locks: 50 }, || true), Fate::PutBack);
        assert_eq!(pressure.lock_evicted(START, left, || false), Fate::PutBack);
        assert_eq!(pressure.lock_evicted(START, left, || true), Fate::SetAside);
        assert_eq!(pressure.lock_evicted(START, left, || unreachable!()), Fate::SetAside);
    }

    #[test]
    fn room_or_calm_ends_a_round() {
        for (now, has_room, is_over) in
            [(START, false, false), (START, true, true), (START + CALM, false, true)]
        {
            let mut pressure = Pressure::new();
            pressure.lock_evicted(START, Census { keys: 0, locks: 0 }, || true);
            assert_eq!(pressure.pass_time(now, has_room) == Instant::NEVER, is_over);
            assert_eq!(pressure.is_futile(), !is_over);
        }
    }
}
