//! The held locks that are kept outside the keyspace, and when they go back.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use super::Lock;
use crate::domain::key::{Db, KeyId};
use crate::domain::time::{Instant, Millis};

/// The most locks that one sweep looks at.
const BATCH: usize = 250;
const SWEEP_EVERY: Millis = Millis(100);
const SWEEP_EVERY_WHILE_SHRINKING: Millis = Millis(5);

/// No lock goes back for a while after one was set aside. The while doubles each time that they came back in vain.
const SHORTEST_REST: Millis = Millis(200);
const LONGEST_REST: Millis = Millis(6_400);

/// A full cache that takes writes is a little over its limit most of the time.
const FULL_CACHE_RATIO: f64 = 1.01;

/// What must be free where nothing else can make way, or the next client's buffers push the locks out again.
const HEADROOM_BYTES: f64 = 65_536.0;

/// Of a server that evicts.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub limit_bytes: u64,
    /// The share of the limit that is in use.
    pub ratio: f64,
    pub has_other_keys: bool,
}

impl Memory {
    fn has_room_for_locks(self) -> bool {
        if self.has_other_keys {
            self.ratio <= FULL_CACHE_RATIO
        } else {
            (1.0 - self.ratio) * self.limit_bytes as f64 >= HEADROOM_BYTES
        }
    }
}

pub struct Sweep {
    pub returning: Vec<KeyId>,
    pub next_at: Instant,
}

/// A key's database and then its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct PackedKey(Box<[u8]>);

impl PackedKey {
    fn new(key: &KeyId) -> Self {
        Self([&key.db.to_be_bytes()[..], &key.name].concat().into())
    }

    fn unpack(&self) -> KeyId {
        let (db, name) = self.0.split_first_chunk().expect("it starts with a database");
        KeyId::new(Db::from_be_bytes(*db), name)
    }
}

#[derive(Debug)]
pub struct SetAside {
    /// Packed and boxed, so that the tree's empty slots cost little. If a lock took more memory here than under
    /// its key, the table itself could keep memory over the limit.
    locks: BTreeMap<PackedKey, Box<Lock>>,
    /// Sweeps go round, so that locks that cannot go back hold up no others.
    swept_to: Option<PackedKey>,
    len_at_last_sweep: usize,
    rest: Millis,
    last_added_at: Instant,
    /// When the sweeps last brought locks back, unless one was set aside since.
    recalled_at: Option<Instant>,
}

impl Default for SetAside {
    fn default() -> Self {
        Self::new()
    }
}

impl SetAside {
    pub const fn new() -> Self {
        Self {
            locks: BTreeMap::new(),
            swept_to: None,
            len_at_last_sweep: 0,
            rest: SHORTEST_REST,
            last_added_at: Instant::PAST,
            recalled_at: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.locks.is_empty()
    }

    pub fn get(&self, key: &KeyId) -> Option<&Lock> {
        if self.is_empty() { None } else { self.locks.get(&PackedKey::new(key)).map(Box::as_ref) }
    }

    pub fn take(&mut self, key: &KeyId) -> Option<Lock> {
        self.locks.remove(&PackedKey::new(key)).map(|lock| *lock)
    }

    pub fn add(&mut self, key: KeyId, lock: Lock, now: Instant) {
        if let Some(recalled_at) = self.recalled_at.take() {
            let was_in_vain = now - recalled_at < LONGEST_REST;
            self.rest = if was_in_vain { Millis(2 * self.rest.0).min(LONGEST_REST) } else { SHORTEST_REST };
        }
        self.last_added_at = now;
        self.locks.insert(PackedKey::new(&key), Box::new(lock));
    }

    /// Moves each lock to its new key, or drops it.
    pub fn rekey(&mut self, new_key: impl Fn(KeyId) -> Option<KeyId>) {
        let locks = std::mem::take(&mut self.locks).into_iter();
        self.locks =
            locks.filter_map(|(key, lock)| Some((PackedKey::new(&new_key(key.unpack())?), lock))).collect();
    }

    /// Whether a lock that went back now could be expected to stay. `memory` is `None` if nothing is evicted.
    pub fn may_return(&self, now: Instant, memory: Option<Memory>) -> bool {
        // A clock that stepped back must not prolong the rest.
        let is_resting = (self.last_added_at..self.last_added_at + self.rest).contains(&now);
        memory.is_none_or(|memory| !is_resting && memory.has_room_for_locks())
    }

    /// Looks at the next few locks and forgets those that are over. It names the others only if they may go back.
    pub fn sweep(&mut self, now: Instant, memory: Option<Memory>) -> Sweep {
        let after = self.swept_to.take().map_or(Unbounded, Excluded);
        let mut batch: Vec<_> =
            self.locks.range((after, Unbounded)).take(BATCH).map(|(key, _)| key.clone()).collect();
        self.swept_to = batch.get(BATCH - 1).cloned();
        batch.retain(|key| self.locks[key].holders(now).next().is_some() || self.locks.remove(key).is_none());
        if !self.may_return(now, memory) {
            batch.clear();
        } else if !batch.is_empty() {
            self.recalled_at = Some(now);
        }
        let len_before = std::mem::replace(&mut self.len_at_last_sweep, self.locks.len());
        let next_at = match self.locks.len() {
            0 => Instant::NEVER,
            len if len < len_before && self.may_return(now, memory) => now + SWEEP_EVERY_WHILE_SHRINKING,
            _ => now + SWEEP_EVERY,
        };
        Sweep { returning: batch.iter().map(PackedKey::unpack).collect(), next_at }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::domain::key::Name;
    use crate::domain::lock::tests::{Node, START};
    use crate::domain::lock::{Ask, Mode};

    const ROOMY: Option<Memory> = memory(0.5, false);
    const OVERFULL: Option<Memory> = memory(2.0, false);

    const fn memory(ratio: f64, has_other_keys: bool) -> Option<Memory> {
        Some(Memory { limit_bytes: 10_000_000, ratio, has_other_keys })
    }

    fn held_for(ttl: Millis) -> Lock {
        let (mut node, token) = (Node::new(), Name::from(b"a"));
        node.acquire(
            Ask { token, ttl, mode: Mode::Exclusive, reentrant: false, keep_alive: None },
            false,
            false,
        );
        node.lock
    }

    fn table(locks: usize, ttl: Millis) -> SetAside {
        let (mut table, lock) = (SetAside::new(), held_for(ttl));
        (0..locks).for_each(|name| table.add(KeyId::new(0, &name.to_be_bytes()), lock.clone(), START));
        table
    }

    #[test]
    fn a_sweep_forgets_a_bounded_number_of_ended_locks_and_no_held_one() {
        let mut table = table(3 * BATCH, Millis(10));
        assert!((0..8).all(|_| table.sweep(START + Millis(9), OVERFULL).returning.is_empty()));
        for left in [2 * BATCH, BATCH, 0] {
            let next_at = table.sweep(START + Millis(10), OVERFULL).next_at;
            assert_eq!((table.locks.len(), next_at == Instant::NEVER), (left, left == 0));
        }
    }

    #[test]
    fn locks_that_cannot_go_back_hold_up_no_others_and_only_progress_quickens_the_sweeps() {
        let (mut table, now) = (table(2 * BATCH + 1, Millis::LONGEST), START + SHORTEST_REST);
        let mut named = BTreeSet::new();
        for _ in 0..3 {
            let Sweep { returning, next_at } = table.sweep(now, ROOMY);
            assert!(returning.len() <= BATCH && next_at == now + SWEEP_EVERY);
            named.extend(returning);
        }
        assert_eq!(named.len(), 2 * BATCH + 1);
        table.take(named.first().unwrap());
        assert_eq!(table.sweep(now, ROOMY).next_at, now + SWEEP_EVERY_WHILE_SHRINKING);
    }

    #[test]
    fn locks_go_back_where_they_can_stay() {
        let (table, rested) = (table(1, Millis::LONGEST), START + SHORTEST_REST);
        assert!(table.may_return(START, None) && !table.may_return(START, ROOMY));
        assert!(table.may_return(Instant(START.0 - 1), ROOMY));
        for (ratio, has_other_keys, expected) in
            [(0.99, false, true), (0.999, false, false), (1.001, true, true), (1.1, true, false)]
        {
            assert_eq!(table.may_return(rested, memory(ratio, has_other_keys)), expected, "{ratio}");
        }
    }

    #[test]
    fn locks_that_come_back_in_vain_rest_longer_until_they_have_stayed() {
        let (mut table, mut now) = (table(1, Millis::LONGEST), START);
        let rests = [0, 0, 0, 0, 0, 0, 10_000, 0].map(|stay_ms| {
            let added_at = now;
            let key = loop {
                now = now + SWEEP_EVERY;
                if let Some(key) = table.sweep(now, ROOMY).returning.pop() {
                    break key;
                }
            };
            let (lock, rest) = (table.take(&key).unwrap(), now - added_at);
            now = now + Millis(stay_ms);
            table.add(key, lock, now);
            rest.0
        });
        assert_eq!(rests, [200, 400, 800, 1_600, 3_200, 6_400, 6_400, 200]);
    }
}
