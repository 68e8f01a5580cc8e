//! Blocking, polling, quitting, slow and dying readers of rows and pages, among updates, pauses and changes of
//! primary. They drive the steps that the commands do. What must hold is tracked from the clients' side, out of
//! nothing but their requests and answers: places and turns in `places.rs`, values in `rows.rs`.
//!
//! A failure prints its seed, and `CACHEWALL_SEED=n cargo test simulation` replays it.

mod places;
mod readers;
mod rows;

use std::collections::BTreeSet;

use rand::RngExt;

use super::*;
use crate::domain::seeds::with_each_seed;
use places::Places;
use readers::Client;
use rows::{Rows, tags_of};

const KEYS: u32 = 24;
const TAGS: u32 = 4;
const CLIENTS: usize = 12;

struct Simulation {
    node: Node,
    rng: SmallRng,
    clients: Vec<Client>,
    places: Places,
    rows: Rows,
    /// The tag purges that are under way.
    sweeps: Vec<(u32, Sweep, Purge)>,
    /// No query fails or outlasts its lease, so nothing may open the breaker.
    is_healthy: bool,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let (places, is_healthy) = (Places::new(rng.random_range(1..6)), rng.random());
        let clients = (0..CLIENTS).map(|_| Client::new()).collect();
        Self {
            node: Node::new(),
            rng,
            clients,
            places,
            rows: Rows::default(),
            sweeps: Vec::new(),
            is_healthy,
        }
    }

    fn millisecond(&mut self) {
        self.node.stall(1);
        // A disturbance meets the next command before any timer has seen it, half the time.
        self.disturb();
        for client in 0..CLIENTS {
            if self.rng.random() {
                self.run_timers();
            }
            self.act(client);
            self.hear_parked_readers();
        }
        self.go_on_sweeping();
        self.run_timers();
        self.check();
    }

    fn run_timers(&mut self) {
        self.node.pass(0);
        self.hear_parked_readers();
        self.places.catch_up(self.node.now);
    }

    fn disturb(&mut self) {
        let (key, now) = (self.rng.random_range(0..KEYS), self.node.now);
        let lag = Millis(if self.rng.random() { self.rng.random_range(1..80) } else { 0 });
        let purge = Purge { is_soft: self.rng.random(), settle: lag };
        match self.rng.random_range(0..2_000) {
            0..60 => {
                self.rows.commit(key, purge, now);
                self.places.void(key);
                self.node.step(key, |step| step.purge(purge, Cause::Purge));
            }
            60..80 => {
                let tag = key % TAGS;
                (0..KEYS).filter(|key| key % TAGS == tag).for_each(|key| self.rows.commit(key, purge, now));
                let sweep = self.node.purge_tags(&[&tag.to_be_bytes()], purge);
                self.sweeps.push((tag, sweep, Purge { settle: Millis::ZERO, ..purge }));
            }
            80..110 => {
                self.places.void(key);
                self.node.remove(key);
            }
            110..116 => {
                (0..KEYS).for_each(|key| self.places.void(key));
                self.node.flush();
            }
            116 | 117 => {
                (0..KEYS).for_each(|key| self.places.void(key));
                self.node.change_generation();
            }
            118 => {
                self.places.reset(now);
                self.node.cache.groups.reset(b"db", now);
            }
            119 => self.node.stall(self.rng.random_range(101..400)),
            120 => {
                self.node.is_paused = true;
                for _ in 0..self.rng.random_range(30..400) {
                    self.node.pass(1);
                    self.places.pass_time(self.node.now);
                }
                self.node.unpause();
            }
            _ => {}
        }
        self.hear_parked_readers();
    }

    /// One key a millisecond, so that much happens meanwhile.
    fn go_on_sweeping(&mut self) {
        let Some((tag, mut sweep, purge)) = self.sweeps.pop() else { return };
        let Some((member, key)) = self.node.next_of(&mut sweep) else { return };
        self.places.void(key);
        assert!(
            self.node.step(key, |step| step.is(member) && step.purge(purge, Cause::Purge)),
            "a link leads nowhere"
        );
        self.sweeps.insert(0, (tag, sweep, purge));
    }

    fn is_being_swept(&self, key: u32) -> bool {
        self.sweeps.iter().any(|(tag, ..)| *tag == key % TAGS)
    }

    fn check(&self) {
        self.places.assert_none_idle(self.node.now);
        assert_eq!(self.node.running(), self.places.taken(), "the group has lost count");
        let tagged =
            || self.node.keys.values().map(|(packed, _)| packed.tags()).filter(|tags| !tags.is_empty());
        let tags: BTreeSet<_> = tagged().flat_map(Tags::iter).collect();
        let index = &self.node.cache.index;
        assert_eq!(
            (index.tagged_keys(), index.tags()),
            (tagged().count(), tags.len()),
            "the index differs from a scan"
        );
        assert!(self.node.keys.values().all(|(packed, _)| packed.bytes() < 1_000), "an entry grows");
        assert!(self.node.cache.groups.remembered_bytes() < 100_000, "the groups grow");
    }

    /// Everybody leaves, and in time so does all that they left.
    fn assert_nothing_stays(mut self) {
        (0..CLIENTS).for_each(|client| self.hang_up(client));
        self.node.pass(120_000);
        let Node { keys, cache, .. } = &self.node;
        assert_eq!((keys.len(), cache.index.tagged_keys(), cache.groups.remembered_bytes()), (0, 0, 0));
        assert_eq!(cache.next_deadline(), Instant::NEVER);
    }
}

#[test]
fn every_seed_keeps_the_rules() {
    with_each_seed(150, |seed| {
        let mut simulation = Simulation::new(seed);
        (0..3_000).for_each(|_| simulation.millisecond());
        let (turns, checked) = (simulation.places.turns_served, simulation.rows.checked);
        assert!(
            checked > 50 && (turns > 5 || simulation.places.cap > 3),
            "too little happened: {turns}, {checked}"
        );
        simulation.assert_nothing_stays();
    });
}
