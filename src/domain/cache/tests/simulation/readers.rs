//! The clients: what each asks, and what it does with the answer.

use super::*;
use crate::domain::cache::tests::node::Reply;
use crate::domain::presence::{KeepAlive, Presence};

const LEASE_MS: u64 = 60;

#[derive(Clone, Copy, PartialEq)]
enum Patience {
    Blocks,
    Polls,
    /// Gives up after its second try.
    Quits,
}

pub struct Client {
    connection: Presence,
    request: Request,
    patience: Patience,
    /// The keys that it still wants, and its calls for them so far.
    wanted: Vec<u32>,
    tries: usize,
    parked: Option<(u32, Ticket)>,
    /// Each key with its lease and the version that the query read.
    loading: Vec<(u32, u64, u64)>,
    acts_at: Instant,
}

impl Client {
    pub fn new() -> Self {
        let (connection, request) = (Presence::open(), lasting(LEASE_MS));
        Self {
            connection,
            request,
            patience: Patience::Polls,
            wanted: Vec::new(),
            tries: 0,
            parked: None,
            loading: Vec::new(),
            acts_at: START,
        }
    }
}

impl Simulation {
    pub(super) fn act(&mut self, id: usize) {
        let client = &self.clients[id];
        let is_mortal = client.request.keep_alive.is_some() || !self.is_healthy;
        if is_mortal && self.rng.random_ratio(1, 1_500) {
            self.hang_up(id);
        } else if self.node.now < client.acts_at {
        } else if client.parked.is_some() {
            self.stop_waiting(id);
        } else if !client.loading.is_empty() {
            self.end_loads(id);
        } else {
            if client.wanted.is_empty() || (client.patience == Patience::Quits && client.tries == 2) {
                self.want_something(id);
            }
            self.ask(id);
        }
    }

    /// It dies, and another takes its place.
    pub(super) fn hang_up(&mut self, id: usize) {
        self.stop_waiting(id);
        self.clients[id].connection.close(self.node.now);
        self.clients[id] = Client::new();
    }

    pub(super) fn hear_parked_readers(&mut self) {
        for (id, reply) in std::mem::take(&mut self.node.answered) {
            let (key, _) =
                self.clients[id].parked.take().expect("only a parked reader is answered, and only once");
            self.clients[id].acts_at = self.node.now;
            self.hear(id, key, reply);
            self.places.unpark(key, self.node.now);
        }
    }

    fn stop_waiting(&mut self, id: usize) {
        // So that `places` has seen whether its key has a turn.
        self.run_timers();
        if let Some((key, ticket)) = self.clients[id].parked.take() {
            self.clients[id].acts_at = self.node.now + Millis(self.rng.random_range(1..=10));
            self.node.leave(key, ticket);
            self.places.unpark(key, self.node.now);
            self.run_timers();
        }
    }

    fn want_something(&mut self, id: usize) {
        let (rng, client) = (&mut self.rng, &mut self.clients[id]);
        let (first, is_page) = (rng.random_range(0..KEYS), rng.random_ratio(1, 6));
        let batch = is_page.then(|| Name::from(&rng.random::<u64>().to_be_bytes()));
        let breaker = Some(BreakerRule { failures: if self.is_healthy { 1 } else { 3 }, pause: Millis(30) });
        let max = Millis(if self.is_healthy { 60_000 } else { 250 });
        client.request = Request {
            lease: Millis(LEASE_MS),
            keep_alive: rng
                .random_bool(0.5)
                .then(|| KeepAlive { max, connection: client.connection.clone() }),
            group: Some(GroupAsk { name: Name::from(b"db"), max_loads: self.places.cap, breaker, batch }),
        };
        client.patience = [Patience::Polls, Patience::Quits, Patience::Blocks]
            [rng.random_range(0..if is_page { 2 } else { 3 })];
        client.wanted = (first..first + if is_page { 5 } else { 1 }).map(|key| key % KEYS).collect();
        client.tries = 0;
    }

    fn ask(&mut self, id: usize) {
        let (request, now) = (self.clients[id].request.clone(), self.node.now);
        let park_as = (self.clients[id].patience == Patience::Blocks).then_some(id);
        self.clients[id].tries += 1;
        self.clients[id].acts_at = now + Millis(self.rng.random_range(0..10));
        for key in self.clients[id].wanted.clone() {
            let reading = if self.rng.random_ratio(1, 20) { Reading::Due } else { Reading::Plain };
            let called = self.node.call(key, &request, reading, park_as);
            self.hear_parked_readers();
            match called {
                Ok(reply) => self.hear(id, key, reply),
                Err(ticket) => {
                    self.clients[id].parked = Some((key, ticket));
                    self.clients[id].acts_at = now + Millis(self.rng.random_range(1..500));
                    self.places.park(key, now);
                }
            }
        }
    }

    fn hear(&mut self, id: usize, key: u32, (answer, value): Reply) {
        let (now, is_being_swept) = (self.node.now, self.is_being_swept(key));
        let client = &mut self.clients[id];
        if !is_being_swept {
            self.rows.assert_not_old(key, answer.status, value, now);
        }
        match answer.status {
            Status::Wait | Status::Queued => {
                assert!((1..=100).contains(&answer.ms.0));
                self.places.told_to_wait(key, &client.request, answer, now);
                if client.loading.is_empty() {
                    client.acts_at = now + answer.ms + Millis(self.rng.random_range(0..3));
                }
                return;
            }
            Status::Failed => assert!(
                !self.is_healthy || self.rows.is_backing_off(key, now),
                "a healthy database is shut out"
            ),
            _ => {}
        }
        client.wanted.retain(|wanted| *wanted != key);
        if let Some(lease) = answer.lease {
            self.places.granted(key, lease, &client.request, answer.status, now);
            client.loading.push((key, lease, self.rows.read(key, now)));
            let may_be_slow = client.request.keep_alive.is_some() || !self.is_healthy;
            let longest =
                if may_be_slow && self.rng.random_ratio(1, 8) { 5 * LEASE_MS } else { LEASE_MS / 2 };
            client.acts_at = now + Millis(self.rng.random_range(1..longest));
        }
    }

    fn end_loads(&mut self, id: usize) {
        let now = self.node.now;
        for (key, lease, version) in std::mem::take(&mut self.clients[id].loading) {
            self.places.end(lease, now);
            let (roll, tags) = (self.rng.random_range(0..20), tags_of(key));
            if roll < 3 {
                let backoff = Millis(if roll == 0 { 0 } else { 40 });
                if self.node.step(key, |step| {
                    step.fail(lease, Failure { backoff, is_key_only: self.is_healthy || roll == 1 })
                }) && roll > 0
                {
                    self.rows.back_off(key, now + backoff);
                    self.places.give_up_turn(key);
                }
            } else {
                let (row, exists) = (version.to_be_bytes(), roll > 4);
                let age = Age {
                    sliding: exists && roll < 10,
                    ..age(self.rng.random_range(20..400), if exists { roll % 2 * 200 } else { 0 })
                };
                let stored = Stored {
                    value: exists.then_some(&row),
                    age,
                    tags: tags.as_tags(),
                    is_from_snapshot: false,
                };
                if self.node.step(key, |step| step.fill(lease, stored)) {
                    self.places.filled(key, lease);
                    self.rows.filled(key, version, age, now);
                }
            }
            self.hear_parked_readers();
        }
    }
}
