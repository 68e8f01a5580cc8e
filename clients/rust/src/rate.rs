use std::time::Duration;

use crate::cache::Cache;
use crate::command::{command, millis};
use crate::error::{Result, parse};
use crate::net::Delivery;

/// A rate limit, and what one call costs under it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Rate {
    limit: u64,
    period: Duration,
    burst: Option<u64>,
    cost: Option<u64>,
    ban: Option<Duration>,
}

impl Rate {
    /// `limit` units in each `period`.
    pub const fn new(limit: u64, period: Duration) -> Self {
        Self { limit, period, burst: None, cost: None, ban: None }
    }

    /// The most units at once. Default: the limit.
    pub const fn burst(self, units: u64) -> Self {
        Self { burst: Some(units), ..self }
    }

    /// The units that a call takes. 0 only asks whether one would pass. Default: 1.
    pub const fn cost(self, units: u64) -> Self {
        Self { cost: Some(units), ..self }
    }

    /// The first refusal refuses everything for this long.
    pub const fn ban(self, time: Duration) -> Self {
        Self { ban: Some(time), ..self }
    }
}

/// The answer of [`Cache::rate_limit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct RateDecision {
    /// Whether the units were taken.
    pub allowed: bool,
    /// How many more could be taken now.
    pub remaining: u64,
    /// When a refused call would pass.
    pub retry_after: Duration,
}

impl<C> Cache<C> {
    /// Takes units from the allowance under `key`.
    ///
    /// # Errors
    ///
    /// A lost reply is an error, since sending the command again could charge twice. So is an outage of Redis.
    pub async fn rate_limit(&self, key: impl AsRef<[u8]>, rate: Rate) -> Result<RateDecision> {
        let key = key.as_ref();
        let mut take = command("RATE.TAKE", key, (rate.limit, millis(rate.period)));
        for (option, value) in [("BURST", rate.burst), ("COST", rate.cost), ("BAN", rate.ban.map(millis))] {
            take.arg(value.map(|value| (option, value)));
        }
        let answer = self.shared.router.send(key, take, &Delivery::Once).await?;
        let (allowed, remaining, retry_after_ms) = parse(answer.value)?;
        Ok(RateDecision { allowed, remaining, retry_after: Duration::from_millis(retry_after_ms) })
    }
}
