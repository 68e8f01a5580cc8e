//! What the host keeps around the cache's steps: a keyspace, parked readers, timers, and a replica that must equal
//! the keyspace after every step. It decides nothing.

use std::collections::BTreeMap;

use crate::domain::cache::*;
use crate::domain::journal;
use crate::domain::key::KeyId;
use crate::domain::queue::{Queue, Ticket};
use crate::domain::sequence::Sequence;
use crate::domain::time::{Instant, Millis};

pub const START: Instant = Instant(1_800_000_000_000);

pub struct Reader {
    pub id: usize,
    pub request: Request,
}

impl AsRef<Request> for Reader {
    fn as_ref(&self) -> &Request {
        &self.request
    }
}

/// An answer, with the value that went with it.
pub type Reply = (Answer, Option<Vec<u8>>);

#[derive(Default)]
struct Line {
    queue: Queue<Reader>,
    recheck_at: Instant,
}

pub struct Node {
    pub now: Instant,
    pub generation: u64,
    pub memory_full: bool,
    /// Timers run, but may not write.
    pub is_paused: bool,
    /// Each entry with its key's expiry.
    pub keys: BTreeMap<u32, (Packed, Instant)>,
    pub cache: Cache,
    /// What the parked readers have been told, each by its id.
    pub answered: Vec<(usize, Reply)>,
    replica: BTreeMap<u32, Packed>,
    lines: BTreeMap<u32, Line>,
    leases: Sequence,
    last_ticket: u64,
}

pub fn id(key: u32) -> KeyId {
    KeyId::new(0, &key.to_be_bytes())
}

fn key_of(id: &KeyId) -> u32 {
    u32::from_be_bytes(id.name[..].try_into().unwrap())
}

impl Node {
    pub fn new() -> Self {
        Self {
            now: START,
            generation: 1,
            memory_full: false,
            is_paused: false,
            keys: BTreeMap::new(),
            cache: Cache::new(1),
            answered: Vec::new(),
            replica: BTreeMap::new(),
            lines: BTreeMap::new(),
            leases: Sequence::new(),
            last_ticket: 0,
        }
    }

    pub fn step<T>(&mut self, key: u32, act: impl FnOnce(&mut Step<Reader>) -> T) -> T {
        let (stored, mut line) = (self.keys.remove(&key), self.lines.remove(&key).unwrap_or_default());
        let exists = stored.is_some();
        let (mut packed, mut expiry) = stored.unwrap_or((Packed::default(), Instant::NEVER));
        let Self { now, generation, memory_full, .. } = *self;
        let found = Found {
            key: &id(key),
            exists,
            expiry,
            frequency: None,
            is_cluster: false,
            memory_full,
            generation,
            now,
        };
        let mut step = Step::begin(found, &mut packed, &mut line.queue, &mut self.cache, &mut self.leases);
        let (result, outcome) = (act(&mut step), step.finish());

        let answers = outcome.answers.into_iter();
        self.answered.extend(answers.map(|(reader, answer)| (reader.id, reply(answer, &packed))));
        if !line.queue.is_empty() {
            self.lines.insert(key, Line { recheck_at: outcome.recheck_at, ..line });
        }
        match outcome.write {
            Some(Write { changed: Changed::Removed, .. }) => {
                self.replica.remove(&key);
                self.release(&packed);
            }
            Some(write) => {
                let is_new = !exists || write.changed == Changed::Value;
                let bytes = if is_new { packed.value() } else { &[] };
                journal::follow(self.replica.entry(key).or_default(), &packed.record(is_new), bytes).unwrap();
                expiry = write.expiry;
            }
            None => {}
        }
        if let Some(copy) = self.replica.get(&key) {
            assert_eq!(journal::stored(copy), journal::stored(&packed), "the replica differs");
            self.keys.insert(key, (packed, expiry));
        }
        self.take_woken();
        result
    }

    /// CACHE.GETOREXPIRE. With `park_as`, a reader that has to wait is parked, and gets a ticket to leave by.
    pub fn call(
        &mut self,
        key: u32,
        request: &Request,
        reading: Reading,
        park_as: Option<usize>,
    ) -> Result<Reply, Ticket> {
        self.last_ticket += 1;
        let ticket = Ticket(self.last_ticket);
        let answer = self.step(key, |step| match (step.read(request, reading), park_as) {
            (Answer { status: Status::Wait, .. }, Some(id)) => {
                step.park(ticket, Reader { id, request: request.clone() });
                Err(ticket)
            }
            (answer, _) => Ok(answer),
        })?;
        Ok(reply(answer, self.keys.get(&key).map_or(&Packed::default(), |(packed, _)| packed)))
    }

    /// A parked reader gives up or is gone.
    pub fn leave(&mut self, key: u32, ticket: Ticket) {
        self.lines.get_mut(&key).unwrap().queue.remove(ticket).unwrap();
        self.recheck_soon(key);
    }

    /// DEL, expiry or eviction.
    pub fn remove(&mut self, key: u32) {
        self.keys.remove(&key).into_iter().for_each(|(packed, _)| self.release(&packed));
        self.replica.remove(&key);
        self.recheck_soon(key);
    }

    pub fn flush(&mut self) {
        std::mem::take(&mut self.keys).values().for_each(|(packed, _)| self.release(packed));
        self.replica.clear();
        self.recheck_all();
    }

    pub fn change_generation(&mut self) {
        self.generation += 1;
        self.recheck_all();
    }

    pub fn unpause(&mut self) {
        self.is_paused = false;
        self.recheck_all();
    }

    pub fn purge_tags(&mut self, tags: &[&[u8]], purge: Purge) -> Sweep {
        self.cache.purge_tags(0, tags, purge, &mut self.leases, self.now)
    }

    pub fn next_of(&self, sweep: &mut Sweep) -> Option<(Member, u32)> {
        sweep.next(&self.cache.index).map(|(member, id)| (member, key_of(&id)))
    }

    fn release(&mut self, packed: &Packed) {
        packed.membership().iter().for_each(|membership| self.cache.index.release(membership));
    }

    fn recheck_all(&mut self) {
        self.lines.values_mut().for_each(|line| line.recheck_at = self.now);
    }

    /// Lets time pass, with every timer going off when it is due.
    pub fn pass(&mut self, ms: u64) {
        let until = self.now + Millis(ms);
        self.take_woken();
        loop {
            let line = self.lines.iter().map(|(key, line)| (line.recheck_at, *key)).min();
            let next = line.map_or(Instant::NEVER, |(at, _)| at).min(self.cache.next_deadline());
            self.move_clock(next.min(until));
            match line {
                _ if next > until => return,
                Some((at, key)) if at == next => self.recheck(key),
                _ => {
                    self.cache.pass_time(!self.is_paused, &[], self.now);
                    self.take_woken();
                }
            }
        }
    }

    /// Time passes, and no timer runs.
    pub fn stall(&mut self, ms: u64) {
        self.move_clock(self.now + Millis(ms));
    }

    fn recheck(&mut self, key: u32) {
        if self.is_paused {
            self.lines.entry(key).or_default().recheck_at = self.now + Millis(50);
        } else {
            self.step(key, |_| ());
        }
    }

    fn move_clock(&mut self, to: Instant) {
        if to > self.now {
            self.now = to;
            let expired = self.keys.iter().filter(|(_, (_, expiry))| *expiry < to).map(|(key, _)| *key);
            expired.collect::<Vec<_>>().into_iter().for_each(|key| self.remove(key));
        }
    }

    fn take_woken(&mut self) {
        for woken in self.cache.groups.take_woken() {
            match woken {
                Woken::Readers(id) => self.recheck_soon(key_of(&id)),
                Woken::Entry(id) => self.lines.entry(key_of(&id)).or_default().recheck_at = self.now,
            }
        }
    }

    fn recheck_soon(&mut self, key: u32) {
        self.lines.entry(key).and_modify(|line| line.recheck_at = line.recheck_at.min(self.now));
    }
}

fn reply(answer: Answer, packed: &Packed) -> Reply {
    (answer, answer.has_value().then(|| packed.value().to_vec()))
}
