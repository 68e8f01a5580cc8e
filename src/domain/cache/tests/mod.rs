//! The cache's rules in virtual time. This file has the words that the tests are written in.

mod ages;
mod breaker;
mod groups;
mod hot_keys;
mod keep_alive;
mod leases;
mod node;
mod pages;
mod purges;
mod simulation;
mod turns;

use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::entry::Entry;
use super::*;
use crate::domain::key::Name;
use crate::domain::queue::Ticket;
use crate::domain::time::{Instant, Millis};
use node::{Node, START};

const LEASE: Millis = Millis(10_000);

/// A lease, or the answer without one.
type Leased = Result<u64, Answer>;

impl Node {
    fn view(&self, key: u32) -> View {
        self.keys.get(&key).map_or(View::Miss, |(packed, _)| packed.life().view(self.now))
    }

    fn value(&self, key: u32) -> &[u8] {
        self.keys[&key].0.value()
    }

    fn entry(&self, key: u32) -> Entry {
        self.keys[&key].0.entry()
    }

    fn ttl(&self, key: u32) -> Millis {
        self.keys[&key].1 - self.now
    }

    fn ask(&mut self, key: u32, request: &Request, reading: Reading) -> Leased {
        let (answer, _) = self.call(key, request, reading, None).unwrap();
        answer.lease.ok_or(answer)
    }

    fn read(&mut self, key: u32) -> Leased {
        self.ask(key, &lasting(LEASE.0), Reading::Plain)
    }

    fn refresh(&mut self, key: u32) -> Leased {
        self.ask(key, &lasting(LEASE.0), Reading::Due)
    }

    fn read_in(&mut self, group: &Request, key: u32) -> Leased {
        self.ask(key, group, Reading::Plain)
    }

    /// The reader's id is its key.
    #[track_caller]
    fn park(&mut self, group: &Request, key: u32) -> Ticket {
        self.call(key, group, Reading::Plain, Some(key as usize)).unwrap_err()
    }

    /// What the parked readers are told once the timers that are due have run.
    fn woken(&mut self) -> Vec<(u32, Leased)> {
        self.pass(0);
        self.answered.drain(..).map(|(id, (answer, _))| (id as u32, answer.lease.ok_or(answer))).collect()
    }

    fn store(&mut self, key: u32, lease: u64, value: Option<&[u8]>, age: Age) -> bool {
        self.step(key, |step| {
            step.fill(lease, Stored { value, age, tags: Tags::default(), is_from_snapshot: false })
        })
    }

    fn fill(&mut self, key: u32, lease: u64) -> bool {
        self.store(key, lease, Some(b"row"), age(60_000, 0))
    }

    fn fail(&mut self, key: u32, lease: u64, backoff: u64) -> bool {
        self.step(key, |step| step.fail(lease, Failure { backoff: Millis(backoff), is_key_only: false }))
    }

    fn fail_key_only(&mut self, key: u32, lease: u64) -> bool {
        self.step(key, |step| step.fail(lease, Failure { backoff: Millis(1_000), is_key_only: true }))
    }

    fn running(&self) -> usize {
        self.cache.groups.iter().map(|(group, _)| group.running).sum()
    }

    fn set(&mut self, key: u32, value: &[u8], age: Age) {
        self.step(key, |step| {
            step.set(
                Stored { value: Some(value), age, tags: Tags::default(), is_from_snapshot: false },
                Millis::ZERO,
            )
        });
    }

    fn mark_stale(&mut self, key: u32) {
        self.step(key, |step| step.purge(Purge { is_soft: true, settle: Millis::ZERO }, Cause::MarkStale));
    }
}

fn age(fresh: u64, stale: u64) -> Age {
    Age { fresh: Millis(fresh), stale: Millis(stale), sliding: false }
}

fn lasting(lease: u64) -> Request {
    Request { lease: Millis(lease), keep_alive: None, group: None }
}

fn named(name: &[u8], max_loads: usize, breaker: Option<BreakerRule>) -> Request {
    Request {
        group: Some(GroupAsk { name: Name::from(name), max_loads, breaker, batch: None }),
        ..lasting(LEASE.0)
    }
}

fn group(max_loads: usize) -> Request {
    named(b"db", max_loads, None)
}

fn with_breaker(max_loads: usize, failures: usize, pause: u64) -> Request {
    named(b"db", max_loads, Some(BreakerRule { failures, pause: Millis(pause) }))
}

fn failing(retry_in: u64) -> Leased {
    Err(Answer::bare(Status::Failed, Millis(retry_in)))
}

fn waits(leased: Leased) -> bool {
    leased.is_err_and(|answer| answer.status == Status::Wait)
}

/// A generator for each seed, with the seed to name in a failure.
fn seeds(count: u64) -> impl Iterator<Item = (u64, SmallRng)> {
    (0..count).map(|seed| (seed, SmallRng::seed_from_u64(seed)))
}
