//! The cache's rules in virtual time, on a keyspace that expires keys as the server does.

mod ages;
mod breaker;
mod groups;
mod hot_keys;
mod leases;

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::{Age, BreakerRule, Ending, Entry, GroupAsk, Groups, Hindrance, Need, Reading, View};
use crate::domain::key::{KeyId, Name};
use crate::domain::queue::Ticket;
use crate::domain::time::{Instant, Millis};

const START: Instant = Instant(1_800_000_000_000);
const LEASE: Millis = Millis(10_000);

/// A lease, or why there is none: `None` if the reader needs none.
type Bid = Result<u64, Option<Hindrance>>;

struct Node {
    now: Instant,
    term: u64,
    last_lease: u64,
    lease_length: Millis,
    memory_full: bool,
    /// Each entry with its key's expiry.
    keys: BTreeMap<u32, (Entry, Instant)>,
    groups: Groups,
}

impl Node {
    fn new() -> Self {
        Self {
            now: START,
            term: 1,
            last_lease: 0,
            lease_length: LEASE,
            memory_full: false,
            keys: BTreeMap::new(),
            groups: Groups::default(),
        }
    }

    fn pass(&mut self, ms: u64) {
        self.now = self.now + Millis(ms);
        self.keys.retain(|_, (_, expiry)| self.now <= *expiry);
        self.groups.advance(self.now);
    }

    fn view(&self, key: u32) -> View<'_> {
        self.keys.get(&key).map_or(View::Miss, |(entry, _)| entry.view(self.now))
    }

    fn entry(&self, key: u32) -> &Entry {
        &self.keys[&key].0
    }

    fn ttl(&self, key: u32) -> Millis {
        self.keys[&key].1 - self.now
    }

    fn read(&mut self, key: u32) -> Bid {
        self.bid(key, false, None, Ticket::LAST)
    }

    fn refresh(&mut self, key: u32) -> Bid {
        self.bid(key, true, None, Ticket::LAST)
    }

    fn read_in(&mut self, group: &GroupAsk, key: u32) -> Bid {
        self.bid(key, false, Some(group), Ticket::LAST)
    }

    fn bid(&mut self, key: u32, due: bool, group: Option<&GroupAsk>, ticket: Ticket) -> Bid {
        let need = Need::of(self.view(key), due).ok_or(None)?;
        let Self { now, term, memory_full, lease_length, .. } = *self;
        let reading = Reading { key: &id(key), need, group, ticket, memory_full, term, now };
        let missing = Entry::default();
        reading.decide(self.keys.get(&key).map_or(&missing, |(entry, _)| entry), &mut self.groups)?;
        self.last_lease += 1;
        let (entry, expiry) = self.keys.entry(key).or_insert((missing, Instant::NEVER));
        *expiry = entry.keeping_removal(*expiry, now, |entry| {
            reading.grant(entry, &mut self.groups, self.last_lease, lease_length);
        });
        Ok(self.last_lease)
    }

    fn store(&mut self, key: u32, lease: u64, value: Option<&[u8]>, age: Age) -> bool {
        self.groups.end(lease, &id(key), Ending::Success, self.now);
        let Some((entry, expiry)) = self.keys.get_mut(&key) else { return false };
        let counted = entry.fill(lease, self.term, value, age, self.now);
        if counted {
            *expiry = entry.needed_until();
        }
        counted
    }

    fn fill(&mut self, key: u32, lease: u64) -> bool {
        self.store(key, lease, Some(b"row"), age(60_000, 0))
    }

    fn fail(&mut self, key: u32, lease: u64, backoff: u64) -> bool {
        let Self { now, term, .. } = *self;
        let ending = if backoff == 0 { Ending::HandedBack } else { Ending::Failure };
        self.groups.end(lease, &id(key), ending, now);
        if !self.keys.get(&key).is_some_and(|(entry, _)| entry.is_newest(lease, term)) {
            self.keys.entry(key).and_modify(|(entry, _)| entry.end_lease(lease));
            return false;
        }
        self.change(key, |entry| entry.fail(Millis(backoff), now));
        true
    }

    fn set(&mut self, key: u32, value: &[u8], age: Age) {
        let entry = Entry::new(value, age, self.now);
        let expiry = entry.needed_until();
        self.keys.insert(key, (entry, expiry));
    }

    fn mark_stale(&mut self, key: u32) {
        let now = self.now;
        if self.keys.get(&key).is_some_and(|(entry, _)| entry.may_be_stale(now)) {
            self.change(key, |entry| entry.mark_stale(now));
        } else {
            self.keys.remove(&key);
        }
    }

    fn change(&mut self, key: u32, change: impl FnOnce(&mut Entry)) {
        let (entry, expiry) = self.keys.get_mut(&key).unwrap();
        *expiry = entry.keeping_removal(*expiry, self.now, change);
        if *expiry <= self.now {
            self.keys.remove(&key);
        }
    }
}

fn id(key: u32) -> KeyId {
    KeyId::new(0, &key.to_be_bytes())
}

fn age(fresh: u64, stale: u64) -> Age {
    Age { fresh: Millis(fresh), stale: Millis(stale), sliding: false }
}

fn group(max_loads: usize) -> GroupAsk {
    GroupAsk { name: Name::from_slice(b"db"), max_loads, breaker: None }
}

fn with_breaker(max_loads: usize, failures: usize, pause: u64) -> GroupAsk {
    GroupAsk { breaker: Some(BreakerRule { failures, pause: Millis(pause) }), ..group(max_loads) }
}

fn failing(retry_in: u64) -> Bid {
    Err(Some(Hindrance::Failing { retry_in: Millis(retry_in) }))
}

/// A generator for each seed, with the seed to name in a failure.
fn seeds(count: u64) -> impl Iterator<Item = (u64, SmallRng)> {
    (0..count).map(|seed| (seed, SmallRng::seed_from_u64(seed)))
}
