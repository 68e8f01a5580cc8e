//! The decoder of entries, locks, latches and rate limits. A refused change alters nothing, and a value made of
//! accepted ones can be used, and is the same after saving and loading.
#![no_main]

use std::time::Duration;

use arbitrary::Arbitrary;
use cachewall::domain::cache::{
    self, Age, Cache, Cause, Failure, Found, Packed, Purge, Reading, Request, Stored, TagList,
};
use cachewall::domain::journal::{self, Envelope, Journaled, Reader};
use cachewall::domain::key::KeyId;
use cachewall::domain::lock::{self, Ask, Latch, Lock, Mode};
use cachewall::domain::queue::{Queue, Ticket};
use cachewall::domain::rate::{Limiter, Rule};
use cachewall::domain::sequence::{self, Sequence};
use cachewall::domain::time::{Instant, Millis};

const NOW: Instant = Instant(1_800_000_000_000);

#[derive(Arbitrary, Debug)]
enum Step<'a> {
    /// The two last arguments of CW.APPLY.
    Change(&'a [u8], &'a [u8]),
    Use(Use<'a>),
}

/// A valid call, which each type reads in its own way.
#[derive(Arbitrary, Debug)]
struct Use<'a> {
    action: u8,
    number: u64,
    bytes: &'a [u8],
}

impl Use<'_> {
    fn duration(&self) -> Millis {
        Millis(self.number.clamp(1, Millis::LONGEST.0))
    }
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    run(&steps, use_entry);
    run(&steps, use_lock);
    run(&steps, use_limiter);
    run(&steps, |latch: &mut Latch, call| _ = latch.down(call.bytes));
});

fn run<T: Journaled>(steps: &[Step], call: impl Fn(&mut T, &Use)) {
    let mut value = T::default();
    for step in steps {
        match step {
            Step::Use(arguments) => call(&mut value, arguments),
            Step::Change(record, bytes) => {
                let Ok((envelope, change)) = Envelope::open(record) else { continue };
                let before = stored(&value);
                if reader(envelope.version).replay(&mut value, change, bytes).is_err() {
                    assert_eq!(stored(&value), before, "a refused change altered the value");
                }
            }
        }
        let (saved, mut loaded) = (stored(&value), T::default());
        for (record, bytes) in &saved {
            reader(T::VERSION).replay(&mut loaded, Envelope::open(record).unwrap().1, bytes).unwrap();
        }
        assert_eq!(stored(&loaded), saved);
    }
}

fn reader(version: u8) -> Reader {
    Reader { version, highest_number: sequence::HIGHEST }
}

fn stored<T: Journaled>(value: &T) -> Vec<(journal::Record, Vec<u8>)> {
    let mut changes = Vec::new();
    value.snapshot(&mut |change, bytes| {
        changes.push((Envelope::seal::<T>(&change, Some(Instant::NEVER)), bytes.to_vec()));
    });
    changes
}

struct Parked(Request);

impl AsRef<Request> for Parked {
    fn as_ref(&self) -> &Request {
        &self.0
    }
}

fn use_entry(packed: &mut Packed, call: &Use) {
    let (mut queue, mut cache, mut leases) = (Queue::<Parked>::default(), Cache::new(0), Sequence::new());
    let (lease, age) = (packed.entry().newest_lease(), Age::fresh_for(call.duration()));
    leases.observe(lease);
    packed.glance(Some(|| 0.5), NOW);
    let (key, expiry) = (&KeyId::new(0, b"key"), Instant(call.number));
    let found = Found {
        key,
        exists: true,
        expiry,
        frequency: Some(call.action),
        memory_full: false,
        is_cluster: false,
        generation: 1,
        now: NOW,
    };
    cache.enrol(key, packed);
    let mut step = cache::Step::begin(found, packed, &mut queue, &mut cache, &mut leases);
    let request = Request { lease: call.duration(), keep_alive: None, group: None };
    let tags = TagList::new(call.bytes.chunks(3).take(9)).unwrap();
    let stored = Stored { value: Some(call.bytes), age, tags: tags.as_tags(), is_from_snapshot: false };
    match call.action % 6 {
        0 => _ = step.read(&request, Reading::Due),
        1 => _ = step.read(&request, Reading::Plain),
        2 => _ = step.fill(lease, stored),
        3 => step.set(stored, Millis(call.number % 60_000)),
        4 => _ = step.fail(lease, Failure { backoff: call.duration(), is_key_only: false }),
        _ => _ = step.purge(Purge { is_soft: call.action > 127, settle: Millis::ZERO }, Cause::Purge),
    }
    step.finish();
}

struct Waiter(Ask);

impl AsRef<Ask> for Waiter {
    fn as_ref(&self) -> &Ask {
        &self.0
    }
}

fn use_lock(lock: &mut Lock, call: &Use) {
    let (mut queue, mut fences) = (Queue::<Waiter>::default(), Sequence::new());
    fences.observe(lock.highest_fence());
    let mode = [Mode::Exclusive, Mode::Read, Mode::Permits(3)][usize::from(call.action / 4 % 3)];
    let ask = Ask { token: call.bytes.into(), ttl: call.duration(), mode, reentrant: true, keep_alive: None };
    let mut step = lock::Step::begin(lock, &mut queue, &mut fences, false, NOW);
    match call.action % 4 {
        0 => _ = step.release(call.bytes),
        1 => _ = step.renew(call.bytes, ask.ttl, || None),
        _ => _ = step.acquire(&ask, Ticket(1), false, || None),
    }
    step.finish();
    assert!(lock.next_due() > NOW, "the lock's timer would spin");
}

fn use_limiter(limiter: &mut Limiter, call: &Use) {
    let limit = 10_u64.pow((call.action % 16).into());
    let rule = Rule {
        limit,
        period: call.duration(),
        burst: limit,
        ban: (call.action > 127).then(|| call.duration()),
    };
    limiter.take(&rule, limit.min(call.bytes.len() as u64), Duration::from_millis(NOW.0));
    limiter.needed_until();
}
