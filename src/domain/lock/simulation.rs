//! Random commands, time-outs, disconnects, clock steps, failovers and slot moves against one lock. What it may hold is
//! tracked from the clients' side, out of nothing but their requests and answers.
//!
//! A failure prints its seed, and `CACHEWALL_SEED=n cargo test simulation` replays it.

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::tests::{Node, ask};
use super::*;
use crate::domain::key::Name;
use crate::domain::presence::{KeepAlive, Presence};
use crate::domain::queue::Ticket;
use crate::domain::seeds::with_each_seed;
use crate::domain::time::{Instant, Millis};

const TOKENS: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];
const MODES: [Mode; 5] = [Mode::Exclusive, Mode::Read, Mode::Permits(1), Mode::Permits(2), Mode::Permits(4)];

/// What a client was promised.
struct Promise {
    fence: u64,
    mode: Mode,
    holds: u64,
    until: Instant,
    /// Set if the hold asked for keep-alive, when it may outlast `until`.
    cap: Option<Instant>,
    /// The connection that keeps it alive, up to the cap.
    keeper: Option<Presence>,
}

struct Simulation {
    node: Node,
    rng: SmallRng,
    connections: [Presence; 3],
    promises: BTreeMap<Name, Promise>,
    waiting: BTreeMap<Ticket, Ask>,
    highest_fence: u64,
    hand_offs: usize,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        Self {
            node: Node::new(),
            rng: SmallRng::seed_from_u64(seed),
            connections: std::array::from_fn(|_| Presence::open()),
            promises: BTreeMap::new(),
            waiting: BTreeMap::new(),
            highest_fence: 0,
            hand_offs: 0,
        }
    }

    fn step(&mut self) {
        let token = TOKENS[self.rng.random_range(0..TOKENS.len())];
        let (ttl, connection) = (self.rng.random_range(1..200), self.rng.random_range(0..3));
        self.node.caller = Some(self.connections[connection].clone());
        // Each disturbance meets the next command before any timer has seen it.
        self.disturb(connection);
        self.forget_lapsed();
        match self.rng.random_range(0..10) {
            0..5 => self.acquire(token, ttl),
            5..7 => self.release(token),
            7 => self.renew(token, ttl),
            _ => self.node.step(|_| ()),
        }
        self.hear_waiters(u64::MAX);
        self.check();
    }

    fn disturb(&mut self, connection: usize) {
        let node = &mut self.node;
        match self.rng.random_range(0..100) {
            0..30 => node.now = node.now + Millis(self.rng.random_range(0..40)),
            30..32 => node.now = node.now + Millis(self.rng.random_range(0..1_000)),
            32..34 => node.now = Instant(node.now.0 - self.rng.random_range(0..300)),
            34..42 if !self.waiting.is_empty() => {
                let leaver = self.rng.random_range(0..self.waiting.len());
                let ticket = *self.waiting.keys().nth(leaver).unwrap();
                assert!(self.waiting.remove(&ticket).is_some() && node.queue.remove(ticket).is_some());
            }
            42..47 => std::mem::replace(&mut self.connections[connection], Presence::open()).close(node.now),
            47 | 48 => {
                // DEL, or a SET that takes the key.
                (node.lock, node.replica, node.barred) =
                    (Lock::default(), Lock::default(), self.rng.random());
                self.promises.clear();
            }
            49..60 => node.barred = false,
            60 => {
                // The primary becomes the replica, with what is left of its keep-alives.
                self.connections.iter_mut().for_each(|old| std::mem::replace(old, Presence::open()).disown());
                node.caller = Some(self.connections[connection].clone());
                self.promises.values_mut().for_each(|promise| promise.keeper = None);
                std::mem::swap(&mut node.lock, &mut node.replica);
                node.queue.drain().for_each(drop);
                self.waiting.clear();
            }
            61 => {
                // The slot moves, and the connections to the node that it left stay open.
                self.connections = std::array::from_fn(|_| Presence::open());
                node.caller = Some(self.connections[connection].clone());
                node.lock = node.replica.clone();
                node.lock.was_moved = true;
                node.queue.drain().for_each(drop);
                self.waiting.clear();
            }
            _ => {}
        }
    }

    /// A hold must last as promised and no longer. Only a keep-alive has latitude, up to its cap.
    fn forget_lapsed(&mut self) {
        let (lock, now) = (&self.node.lock, self.node.now);
        self.promises.retain(|token, promise| {
            let is_held = lock.holders(now).any(|holder| holder.token == *token);
            assert!(is_held || promise.until <= now, "a hold ended early");
            let is_kept = promise.keeper.as_ref().is_some_and(Presence::is_open) && Some(now) < promise.cap;
            assert!(is_held || !is_kept, "a hold ended while its connection was open");
            assert!(!is_held || now < promise.cap.unwrap_or(promise.until), "a hold ended late");
            is_held
        });
    }

    fn acquire(&mut self, token: &str, ttl: u64) {
        // Mostly the holders' mode, or shared locks would seldom fill up.
        let popular = self.promises.values().next().map(|promise| promise.mode).filter(|_| self.rng.random());
        let mode = popular.unwrap_or(MODES[self.rng.random_range(0..MODES.len())]);
        let (max, connection) = (Millis(self.rng.random_range(1..600)), self.node.caller.clone().unwrap());
        let keep_alive = self.rng.random_ratio(1, 4).then_some(KeepAlive { max, connection });
        let ask =
            Ask { ttl: Millis(ttl), reentrant: self.rng.random_ratio(1, 5), keep_alive, ..ask(token, mode) };
        let (may_wait, own_place) = (self.rng.random_ratio(2, 3), self.place_of(&ask.token));
        let acquired = self.node.acquire(ask.clone(), may_wait, false);
        if self.promises.contains_key(&ask.token) {
            return self.acquired_again(&ask, acquired);
        }
        let place = own_place.unwrap_or(Ticket(self.node.last_ticket));
        self.hear_waiters(if let Acquired::Fence(fence) = acquired { fence } else { 0 });
        match acquired {
            Acquired::Fence(fence) => self.granted(&ask, place, fence),
            Acquired::Busy(ticket) => {
                assert_eq!(ticket, place, "a waiter lost its place");
                while self.waiting.range(..place).next().is_some() && self.hear_next_waiter(u64::MAX) {}
                assert!(self.waiting.range(..place).next().is_some() || !self.fits(mode), "refused in vain");
                self.waiting.extend(may_wait.then_some((place, ask)));
            }
            _ => panic!("{acquired:?} for a newcomer"),
        }
    }

    fn acquired_again(&mut self, ask: &Ask, acquired: Acquired) {
        let (is_alone, now) = (self.promises.len() == 1, self.node.now);
        let promise = self.promises.get_mut(&ask.token).unwrap();
        match (promise.mode, ask.mode, acquired) {
            (Mode::Read, Mode::Exclusive, Acquired::Fence(fence)) if is_alone => {
                assert!(fence > self.highest_fence, "an upgrade needs a new fence");
                (promise.fence, promise.mode, self.highest_fence) = (fence, Mode::Exclusive, fence);
            }
            (Mode::Exclusive, Mode::Exclusive, _)
            | (Mode::Exclusive | Mode::Read, Mode::Read, _)
            | (Mode::Permits(_), Mode::Permits(_), _) => assert_eq!(acquired, Acquired::Fence(promise.fence)),
            _ => return assert_eq!(acquired, Acquired::Refused),
        }
        promise.holds += u64::from(ask.reentrant);
        promise.cap = promise.cap.or(ask.keep_alive.as_ref().map(|kept| promise.until.max(now + kept.max)));
        promise.keeper = promise.cap.and(self.node.caller.clone());
        promise.until = promise.until.max(now + ask.ttl).min(promise.cap.unwrap_or(Instant::NEVER));
    }

    fn release(&mut self, token: &str) {
        let promise = self.promises.remove_entry(token.as_bytes());
        assert_eq!(self.node.release(token), promise.is_some());
        if let Some((token, promise)) = promise.filter(|(_, promise)| promise.holds > 1) {
            self.promises.insert(token, Promise { holds: promise.holds - 1, ..promise });
        }
        self.hear_waiters(0);
        assert_eq!(self.place_of(token.as_bytes()), None, "a release left its token waiting");
    }

    fn renew(&mut self, token: &str, ttl: u64) {
        let promise = self.promises.get_mut(token.as_bytes());
        assert_eq!(self.node.renew(token, ttl), promise.is_some());
        if let Some(promise) = promise {
            promise.keeper = promise.cap.and(self.node.caller.clone());
            promise.until = (self.node.now + Millis(ttl)).min(promise.cap.unwrap_or(Instant::NEVER));
        }
    }

    /// Takes in the last step's answers to waiters, up to a fence.
    fn hear_waiters(&mut self, up_to: u64) {
        while self.hear_next_waiter(up_to) {}
    }

    fn hear_next_waiter(&mut self, up_to: u64) -> bool {
        if self.node.woken.first().is_none_or(|(_, fence)| *fence > Some(up_to)) {
            return false;
        }
        let (token, fence) = self.node.woken.remove(0);
        let place = self.place_of(&token).expect("only a waiter is answered, and only once");
        let ask = self.waiting.remove(&place).unwrap();
        if let Some(fence) = fence {
            self.granted(&ask, place, fence);
            self.hand_offs += 1;
        }
        true
    }

    fn granted(&mut self, ask: &Ask, place: Ticket, fence: u64) {
        assert!(self.waiting.range(..place).next().is_none(), "a waiter was passed");
        assert!(self.fits(ask.mode), "too many holders");
        assert!(fence > self.highest_fence, "a fence did not rise");
        self.highest_fence = fence;
        let cap = ask.keep_alive.as_ref().map(|kept| self.node.now + kept.max);
        let until = (self.node.now + ask.ttl).min(cap.unwrap_or(Instant::NEVER));
        let keeper = ask.keep_alive.as_ref().map(|kept| kept.connection.clone());
        self.promises
            .insert(ask.token.clone(), Promise { fence, mode: ask.mode, holds: 1, until, cap, keeper });
    }

    fn fits(&self, mode: Mode) -> bool {
        let allows_one_more = |held| match (held, mode) {
            (Mode::Read, Mode::Read) => true,
            (Mode::Permits(theirs), Mode::Permits(mine)) => self.promises.len() < theirs.min(mine) as usize,
            _ => false,
        };
        !self.node.barred && self.promises.values().all(|promise| allows_one_more(promise.mode))
    }

    fn place_of(&self, token: &[u8]) -> Option<Ticket> {
        self.waiting.iter().find(|(_, ask)| *ask.token == *token).map(|(ticket, _)| *ticket)
    }

    fn check(&self) {
        let (lock, now) = (&self.node.lock, self.node.now);
        let held = lock.holders.iter().map(|it| (&it.token, it.hold.fence, it.hold.mode, it.hold.holds));
        let promised = self.promises.iter().map(|(token, it)| (token, it.fence, it.mode, it.holds));
        assert_eq!(held.collect::<Vec<_>>(), promised.collect::<Vec<_>>());
        assert_eq!(self.node.queue.len(), self.waiting.len());
        assert!(self.waiting.values().next().is_none_or(|first| !self.fits(first.mode)), "a waiter was left");
        assert!(now < lock.next_due(), "the timer would spin");
        for holder in lock.holders.iter() {
            assert!(lock.next_due() <= holder.deadline(now), "the timer would miss a deadline");
            assert!(holder.deadline(now) <= lock.key_expiry(), "the key would expire under a holder");
        }
    }
}

#[test]
fn every_seed_keeps_the_rules() {
    with_each_seed(300, |seed| {
        let mut simulation = Simulation::new(seed);
        (0..1_000).for_each(|_| simulation.step());
        assert!(simulation.hand_offs > 20, "the run hardly used the queue");
    });
}
