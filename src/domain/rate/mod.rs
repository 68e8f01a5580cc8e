//! Rate limits by the generic cell rate algorithm (GCRA), and bans.
//!
//! The one number kept is the time at which the allowance is whole again. Sums are done in units of
//! 1/limit nanoseconds, in which one unit of cost is exactly the period, so nothing is ever rounded and no
//! rate drifts, however high.

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::journal::{Damaged, Journaled};
use super::time::{Instant, Millis};

const NS_PER_MS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub limit: u64,
    pub period: Millis,
    pub burst: u64,
    /// How long the first refusal bans for.
    pub ban: Option<Millis>,
}

impl Rule {
    /// Keeps limits exact in Lua and JavaScript, and every product within 128 bits.
    pub const HIGHEST_LIMIT: u64 = 1_000_000_000_000_000;

    /// Whether a whole burst is earned back within the longest duration there is.
    pub fn refills_in_time(&self) -> bool {
        u128::from(self.burst) * u128::from(self.period.0)
            <= u128::from(self.limit) * u128::from(Millis::LONGEST.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub allowed: bool,
    pub remaining: u64,
    pub retry_after: Millis,
}

/// Times are nanoseconds since the Unix epoch: at ten million a second, milliseconds are too coarse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limiter {
    whole_at_ns: u64,
    /// A further `numerator / denominator` of a nanosecond.
    numerator: u64,
    denominator: u64,
    banned_until_ns: u64,
}

impl Limiter {
    /// Takes `cost` units, at most the burst. A cost of 0 asks about one unit and takes nothing.
    pub fn take(&mut self, rule: &Rule, cost: u64, now: Duration) -> Verdict {
        let now_ns = nanos(now);
        let limit = u128::from(rule.limit);
        let unit = u128::from(rule.period.0 * NS_PER_MS);
        let capacity = unit * u128::from(rule.burst);
        let debt = self.whole_at(rule.limit).saturating_sub(u128::from(now_ns) * limit);
        let lacking = (debt + unit * u128::from(cost.max(1))).saturating_sub(capacity);
        let units_left = |debt: u128| (capacity.saturating_sub(debt) / unit) as u64;

        if lacking == 0 && now_ns >= self.banned_until_ns {
            let debt = debt + unit * u128::from(cost);
            if cost > 0 {
                let whole_ns = debt / limit;
                self.whole_at_ns = now_ns.saturating_add(whole_ns as u64);
                (self.numerator, self.denominator) = ((debt - whole_ns * limit) as u64, rule.limit);
            }
            return Verdict { allowed: true, remaining: units_left(debt), retry_after: Millis::ZERO };
        }
        if let Some(ban) = rule.ban.filter(|_| now_ns >= self.banned_until_ns) {
            self.ban(ban, now);
        }
        let banned_ns = self.banned_until_ns.saturating_sub(now_ns);
        let wait_ns = u64::try_from(lacking.div_ceil(limit)).unwrap_or(u64::MAX).max(banned_ns);
        let remaining = if banned_ns > 0 { 0 } else { units_left(debt) };
        Verdict { allowed: false, remaining, retry_after: Millis(wait_ns.div_ceil(NS_PER_MS)) }
    }

    pub fn ban(&mut self, length: Millis, now: Duration) {
        self.banned_until_ns = nanos(now).saturating_add(length.0 * NS_PER_MS);
    }

    /// From then on, the limiter answers as a new one would.
    pub fn needed_until(&self) -> Instant {
        Instant(self.whole_at_ns.saturating_add(1).max(self.banned_until_ns).div_ceil(NS_PER_MS))
    }

    /// In units of 1/`limit` nanoseconds. When the limit has changed, the fraction is rounded up.
    fn whole_at(&self, limit: u64) -> u128 {
        let fraction = if self.denominator == limit || self.numerator == 0 { self.numerator } else { limit };
        u128::from(self.whole_at_ns) * u128::from(limit) + u128::from(fraction)
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Journaled for Limiter {
    const TAG: u8 = b'r';

    type Change = Self;

    fn apply(&mut self, change: Self, _: &[u8]) -> Result<(), Damaged> {
        if change.numerator >= change.denominator.max(1) {
            return Err(Damaged("a rate limit's fraction is not below one"));
        }
        *self = change;
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(Self, &[u8])) {
        emit(*self, &[]);
    }
}
