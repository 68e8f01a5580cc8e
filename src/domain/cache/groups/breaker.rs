//! A group's record of failed loads since its last success. Each caller brings the rule to judge it by.

use std::collections::BTreeMap;

use super::Claimant;
use crate::domain::limits;
use crate::domain::time::{Instant, Millis};

/// How long a due probe is at least kept for a more promising key that has been asking. For a key that has
/// not failed, it doubles each time it was in vain, so that a busy broken key cannot shut out rare readers.
const KEPT_FOR_OTHERS: Millis = Millis(1_000);
const MOST_DOUBLINGS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BreakerRule {
    pub failures: usize,
    pub pause: Millis,
}

#[derive(Debug, Default)]
pub struct Breaker {
    /// By key: 1 for having failed, and 1 more for each probe that the key was since. The key with
    /// the fewest is the next probe, so that one broken row cannot keep the breaker open.
    strikes: BTreeMap<Claimant, u32>,
    /// When each of those keys first failed, in order.
    failed_at: Vec<Instant>,
    last_probe: Instant,
    /// The fewest strikes among the keys that have asked since the last probe.
    best_asker: Option<u32>,
    kept_in_vain: u32,
}

impl Breaker {
    pub fn failed_keys(&self) -> usize {
        self.failed_at.len()
    }

    /// Records a failure, and says whether the key is a new one.
    pub fn fail(&mut self, key: Claimant, now: Instant) -> bool {
        let is_new =
            self.failed_keys() < *limits::FAILURES.end() as usize && !self.strikes.contains_key(&key);
        if is_new {
            self.strikes.insert(key, 1);
            self.failed_at.push(now);
        }
        is_new
    }

    pub fn is_open(&self, rule: BreakerRule) -> bool {
        self.failed_keys() >= rule.failures
    }

    /// `None` if `key` may be loaded now, else the time until it may.
    pub fn turns_away(&mut self, rule: BreakerRule, key: Claimant, now: Instant) -> Option<Millis> {
        let opened_at = *self.failed_at.get(rule.failures - 1)?;
        let strikes = self.strikes.get(&key).copied().unwrap_or(0);
        let best = *self.best_asker.insert(self.best_asker.map_or(strikes, |best| best.min(strikes)));
        let mut turn = opened_at.max(self.last_probe) + rule.pause;
        if best < strikes {
            let doublings = if best == 0 { self.kept_in_vain } else { 0 };
            turn = turn + rule.pause.max(Millis(KEPT_FOR_OTHERS.0 << doublings));
        }
        (now < turn).then(|| turn - now)
    }

    /// The next probe may go at once.
    pub fn probe_told_nothing(&mut self) {
        self.last_probe = Instant::PAST;
    }

    pub fn probe(&mut self, key: Claimant, now: Instant) {
        self.last_probe = now;
        let best = self.best_asker.take();
        if let Some(strikes) = self.strikes.get_mut(&key) {
            if best == Some(0) {
                self.kept_in_vain = MOST_DOUBLINGS.min(self.kept_in_vain + 1);
            }
            *strikes = strikes.saturating_add(1);
        }
    }
}
