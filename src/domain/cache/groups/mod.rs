//! Load groups: a cap on the queries that run at once across keys, with a queue and a breaker.
//!
//! Groups live on one node and outside the keyspace, so that a flush, which is when they matter most, does
//! not reset them. A place stands for a running query: it outlasts the voiding of its lease.
//!
//! This file decides who may load. `loads.rs` follows a lease to its end, `turns.rs` keeps the queues, and
//! `remembered.rs` bounds what is kept afterwards.

mod breaker;
mod load_times;
mod loads;
mod remembered;
mod turns;
mod uptime;

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use breaker::Breaker;
pub use breaker::BreakerRule;
use load_times::LoadTimes;
pub use loads::Ending;
use loads::Loads;
use remembered::Remembered;
pub(super) use turns::NEAR_PAUSE;
use turns::{Pace, Turns};
use uptime::Uptime;

use super::step::{Hindrance, Need};
use crate::domain::key::{KeyId, Name, hash_in};
use crate::domain::time::{Instant, Millis};

const PLACES_PER_KEY: usize = 2;

/// What INFO shows of a name is all that is kept of it.
const LONGEST_NAME_KEPT: usize = 128;

/// What one call does of the work that is due. The timer does the rest, and a late place is never a wrong one.
const MOST_DONE_AT_ONCE: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupAsk {
    pub name: Name,
    pub max_loads: usize,
    pub breaker: Option<BreakerRule>,
    /// Calls with the same token are one load.
    pub batch: Option<Name>,
}

/// Groups, keys and batches go by a seeded hash, so that what is kept of them has a fixed size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct GroupId(u64);

/// Whom a turn or a place is for: a key, or a batch of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Claimant(u64);

/// One reader's `GroupAsk` for one key.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    ask: &'a GroupAsk,
    group: GroupId,
    key: Claimant,
    claimant: Claimant,
}

impl Claim<'_> {
    pub fn is_batch(&self) -> bool {
        self.ask.batch.is_some()
    }
}

#[derive(Debug)]
pub struct Group {
    pub name: Box<[u8]>,
    pub running: usize,
    pub loads: u64,
    pub failures: u64,
    pub load_times: LoadTimes,
    /// As the last caller gave it.
    pub max_loads: usize,
    rule: Option<BreakerRule>,
    /// Only while loads have failed since the last success.
    breaker: Option<Box<Breaker>>,
    pace: Pace,
    last_used: Instant,
    /// Where it stands among what is remembered.
    noted_at: Instant,
}

impl Group {
    pub fn is_open(&self) -> bool {
        self.is_open_by(self.rule)
    }

    fn is_open_by(&self, rule: Option<BreakerRule>) -> bool {
        self.breaker.as_ref().zip(rule).is_some_and(|(breaker, rule)| breaker.is_open(rule))
    }
}

/// A key that needs a step.
#[derive(Debug, PartialEq, Eq)]
pub enum Woken {
    /// Its parked readers, if it has any, may now get another answer.
    Readers(KeyId),
    /// A kept-alive lease has run out, which the entry cannot tell by itself.
    Entry(KeyId),
}

#[derive(Debug, Default)]
pub struct Groups {
    seed: u64,
    groups: BTreeMap<GroupId, Group>,
    loads: Loads,
    turns: Turns,
    remembered: Remembered,
    uptime: Uptime,
    woken: Vec<Woken>,
    /// Since the host last took the count.
    pub leases_expired: u64,
}

impl Groups {
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// Each with the number of keys and batches in its queue.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Group, usize)> {
        self.groups.iter().map(|(id, group)| (group, self.turns.queued(*id)))
    }

    /// When `pass_time` next has work.
    #[inline]
    pub fn next_deadline(&self) -> Instant {
        let check = if self.remembered.busy_groups > 0 { self.uptime.next_check() } else { Instant::NEVER };
        self.next_due().min(check)
    }

    #[inline]
    fn next_due(&self) -> Instant {
        self.loads.next_deadline().min(self.turns.next_deadline()).min(self.remembered.next_deadline())
    }

    /// For the timer: ends the leases and turns whose time is up, and forgets what is no longer needed. Of
    /// `due_loads`, those in `moved` are of keys that this node no longer has.
    pub fn pass_time(&mut self, takes_writes: bool, moved: &[u64], now: Instant) {
        self.uptime.look_for_stall(self.remembered.busy_groups > 0, now);
        self.uptime.check(takes_writes, now);
        self.do_what_is_due(Some(moved), now);
    }

    /// For a step, which must not wait for the timer. But in a cluster only that can ask where a key is.
    #[inline]
    pub(super) fn catch_up(&mut self, is_cluster: bool, now: Instant) {
        self.uptime.look_for_stall(self.remembered.busy_groups > 0, now);
        if self.next_due() <= now {
            self.do_what_is_due((!is_cluster).then_some(&[]), now);
        }
    }

    fn do_what_is_due(&mut self, moved: Option<&[u64]>, now: Instant) {
        for _ in 0..MOST_DONE_AT_ONCE {
            moved.into_iter().for_each(|moved| self.look_at_due_load(moved, now));
            self.turns.pass_time(now);
            self.forget_due(now);
            if now < self.next_due() {
                break;
            }
        }
    }

    #[inline]
    pub fn take_woken(&mut self) -> impl Iterator<Item = Woken> + use<> {
        std::mem::take(&mut self.woken)
            .into_iter()
            .chain(self.turns.take_woken().into_iter().map(Woken::Readers))
    }

    pub(super) fn claim<'a>(&self, ask: &'a GroupAsk, key: &KeyId) -> Claim<'a> {
        let (group, key) = (self.id_of(&ask.name), self.claimant_of(key));
        let batch = ask.batch.as_ref().map(|token| Claimant(xxh3_64_with_seed(token, !self.seed)));
        Claim { ask, group, key, claimant: batch.unwrap_or(key) }
    }

    /// `None` if the breaker lets the load through, else the time until it would.
    pub(super) fn turns_away(&mut self, claim: Claim, now: Instant) -> Option<Millis> {
        let group = self.groups.get_mut(&claim.group)?;
        (group.last_used, group.rule) = (now, claim.ask.breaker.or(group.rule));
        let (breaker, rule) = (group.breaker.as_mut()?, claim.ask.breaker?);
        // A batch is one probe.
        self.loads.open_batch(claim, now).is_none().then(|| breaker.turns_away(rule, claim.key, now))?
    }

    /// The caller's rule, if the breaker is open by it.
    pub(super) fn open_breaker(&self, claim: Claim) -> Option<BreakerRule> {
        claim.ask.breaker.filter(|_| {
            self.groups.get(&claim.group).is_some_and(|group| group.is_open_by(claim.ask.breaker))
        })
    }

    pub(super) fn admit(&self, claim: Claim, need: Need, now: Instant) -> Result<(), Hindrance> {
        let Some(group) = self.groups.get(&claim.group) else { return Ok(()) };
        if self.loads.of_key(claim).count() >= PLACES_PER_KEY {
            return Err(Hindrance::KeyBusy);
        }
        let has_place = self.loads.open_batch(claim, now).is_some()
            || match need {
                Need::Load => self.turns.has_come(claim, group.running, now),
                // Refreshes leave half the places to readers that have nothing to show.
                Need::Refresh => {
                    group.running < claim.ask.max_loads.div_ceil(2) && self.turns.queued(claim.group) == 0
                }
            };
        if has_place { Ok(()) } else { Err(Hindrance::GroupFull) }
    }

    /// Gives a turn to a reader that will ask again, or keeps the one it has. Says when to ask.
    pub(super) fn queue(&mut self, claim: Claim, now: Instant) -> Millis {
        let pace = self.group(claim, now).pace;
        let pause = self.turns.expect_back(claim, pace, now);
        self.keep_within_bound(now);
        pause
    }

    /// Says in which group, if any, the oldest parked reader of `key` waits for a place.
    #[inline]
    pub fn set_parked(&mut self, key: &KeyId, claim: Option<Claim>, now: Instant) {
        if claim.is_some() || !self.turns.is_empty() {
            self.turns.set_parked(self.claimant_of(key), key, claim, now);
        }
    }

    /// For a key that has got a value, a lease or a back-off.
    #[inline]
    pub(super) fn give_up_turns(&mut self, key: &KeyId) {
        if !self.turns.is_empty() {
            self.turns.give_up_all(self.claimant_of(key));
        }
    }

    fn id_of(&self, name: &[u8]) -> GroupId {
        GroupId(xxh3_64_with_seed(name, self.seed))
    }

    fn claimant_of(&self, key: &KeyId) -> Claimant {
        Claimant(hash_in(key.db, &key.name, self.seed))
    }

    fn group(&mut self, Claim { ask, group: id, .. }: Claim, now: Instant) -> &mut Group {
        let group = self.groups.entry(id).or_insert_with(|| {
            self.remembered.note_group(id, now);
            Group {
                name: ask.name[..ask.name.len().min(LONGEST_NAME_KEPT)].into(),
                running: 0,
                loads: 0,
                failures: 0,
                load_times: LoadTimes::default(),
                max_loads: 0,
                rule: None,
                breaker: None,
                pace: Pace::default(),
                last_used: now,
                noted_at: now,
            }
        });
        (group.last_used, group.max_loads, group.rule) = (now, ask.max_loads, ask.breaker.or(group.rule));
        group
    }
}
