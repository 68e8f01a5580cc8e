//! The decoder of entries, locks, latches and rate limits. A refused change alters nothing, and a value made of
//! accepted ones can be used, and is the same after saving and loading.
#![no_main]

use std::time::Duration;

use arbitrary::Arbitrary;
use cachewall::domain::cache::{Age, Entry};
use cachewall::domain::journal::{self, Envelope, Journaled, Reader};
use cachewall::domain::lock::{Ask, Latch, Lock, Mode, Turn};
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

fn use_entry(entry: &mut Entry, call: &Use) {
    let (lease, age) = (entry.newest_lease(), Age::fresh_for(call.duration()));
    let (left, _) = entry.time_left(NOW);
    _ = (entry.view(NOW), entry.due_early(left, || 0.5));
    entry.keeping_removal(Instant(call.number), NOW, |entry| match call.action % 6 {
        0 => entry.grant(call.duration().0, call.duration(), 1, NOW),
        1 => _ = entry.fill(lease, 1, Some(call.bytes), age, NOW),
        2 => _ = entry.fill(lease, 1, None, age, NOW),
        3 => entry.fail(call.duration(), NOW),
        4 if entry.may_be_stale(NOW) => entry.mark_stale(NOW),
        5 if left > Millis::ZERO && entry.due_to_slide(left) => entry.slide(NOW),
        _ => {}
    });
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
    let mut turn = Turn::begin(lock, &mut queue, &mut fences, false, NOW);
    match call.action % 4 {
        0 => _ = turn.release(call.bytes),
        1 => _ = turn.renew(call.bytes, ask.ttl, || None),
        _ => _ = turn.acquire(&ask, Ticket(1), false, || None),
    }
    turn.finish();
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
