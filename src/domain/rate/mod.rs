//! Rate limits by the generic cell rate algorithm (GCRA), and bans.
//!
//! What is kept is the time at which the allowance is whole again, and the rate that it was reckoned by. Sums are
//! done in units of 1/limit nanoseconds, in which one unit of cost is exactly the period, so under one rule
//! nothing is ever rounded and no rate drifts, however high.

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::journal::{self, Damaged, Journaled, UNKNOWN_VERSION};
use super::limits;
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
    /// A further `numerator / limit` of a nanosecond.
    numerator: u64,
    limit: u64,
    banned_until_ns: u64,
    /// Zero if the rule is not known.
    period: Millis,
    burst: u64,
    /// The units in use that a smaller burst had no room for, as the time they take to come back. They count only
    /// under the next rule, or callers who took turns with two rules would have them forgiven again and again.
    beyond_ns: u64,
}

impl Limiter {
    /// Takes `cost` units, at most the burst. A cost of 0 asks about one unit and takes nothing.
    pub fn take(&mut self, rule: &Rule, cost: u64, now: Duration) -> Verdict {
        let now_ns = nanos(now);
        let limit = u128::from(rule.limit);
        let unit = u128::from(rule.period.0 * NS_PER_MS);
        let capacity = unit * u128::from(rule.burst);
        let mut debt = self.debt(now_ns);
        let is_new_rule = (self.limit, self.period, self.burst) != (rule.limit, rule.period, rule.burst);
        if debt > 0 && is_new_rule {
            // Also for a refusal, whose time to retry rests on the new rate.
            let carried = self.carried_over(debt + u128::from(self.beyond_ns) * u128::from(self.limit), rule);
            debt = carried.min(capacity);
            self.beyond_ns = (carried - debt).div_ceil(limit).try_into().unwrap_or(u64::MAX);
            self.owe(debt, rule, now_ns);
        }
        let lacking = (debt + unit * u128::from(cost.max(1))).saturating_sub(capacity);
        let units_left = |debt: u128| (capacity.saturating_sub(debt) / unit) as u64;

        if lacking == 0 && now_ns >= self.banned_until_ns {
            let (was_whole, debt) = (debt == 0, debt + unit * u128::from(cost));
            if cost > 0 {
                self.beyond_ns = if was_whole { 0 } else { self.beyond_ns };
                self.owe(debt, rule, now_ns);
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

    pub fn is_banned(&self, now: Duration) -> bool {
        nanos(now) < self.banned_until_ns
    }

    /// From then on, the limiter answers as a new one would.
    pub fn needed_until(&self) -> Instant {
        Instant(self.whole_at_ns.saturating_add(1).max(self.banned_until_ns).div_ceil(NS_PER_MS))
    }

    /// In units of 1/`self.limit` nanoseconds.
    fn debt(&self, now_ns: u64) -> u128 {
        let left_ns = self.whole_at_ns.checked_sub(now_ns);
        left_ns.map_or(0, |left_ns| u128::from(left_ns) * u128::from(self.limit) + u128::from(self.numerator))
    }

    /// The debt for as many units under `rule`, rounded up. Where the old rule is not known, for as long a time.
    #[cold]
    fn carried_over(&self, debt: u128, rule: &Rule) -> u128 {
        let (old, new) = if self.period == Millis::ZERO {
            (self.limit, rule.limit)
        } else {
            (self.period.0, rule.period.0)
        };
        let (old, new) = (u128::from(old.max(1)), u128::from(new));
        (debt / old).saturating_mul(new).saturating_add((debt % old * new).div_ceil(old))
    }

    fn owe(&mut self, debt: u128, rule: &Rule, now_ns: u64) {
        let whole_ns = debt / u128::from(rule.limit);
        self.whole_at_ns = now_ns.saturating_add(whole_ns as u64);
        self.numerator = (debt - whole_ns * u128::from(rule.limit)) as u64;
        (self.limit, self.period, self.burst) = (rule.limit, rule.period, rule.burst);
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Journaled for Limiter {
    const TAG: u8 = b'r';

    const VERSION: u8 = 2;

    type Change<'a> = Self;

    fn read_older(version: u8, record: &[u8]) -> Result<Self, Damaged> {
        let 1 = version else { return Err(UNKNOWN_VERSION) };
        let (whole_at_ns, numerator, limit, banned_until_ns) = journal::decode(record)?;
        Ok(Self { whole_at_ns, numerator, limit, banned_until_ns, ..Self::default() })
    }

    fn apply(&mut self, change: Self, _: &[u8]) -> Result<(), Damaged> {
        if change.numerator >= change.limit.max(1) {
            return Err(Damaged("a rate limit's fraction is not below one"));
        }
        if change.limit > *limits::RATE.end() {
            return Err(Damaged("a rate limit is too high"));
        }
        *self = change;
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(Self, &[u8])) {
        emit(*self, &[]);
    }
}
