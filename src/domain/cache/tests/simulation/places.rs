//! The leases that are running, the group's places, and who has waited for one since when.

use std::collections::BTreeMap;

use super::*;
use crate::domain::presence::Presence;

const KEPT_FOR: Millis = Millis(20);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Claimant {
    Key(u32),
    Batch(Name),
}

struct Lease {
    key: u32,
    /// The first lease of its place, and when that was granted. A reset leaves it none.
    place: Option<(u64, Claimant, Instant)>,
    length: Millis,
    cap: Instant,
    keeper: Option<Presence>,
    is_void: bool,
}

struct Turn {
    since: Instant,
    /// Unless a reader is parked.
    due_by: Instant,
}

pub struct Places {
    pub cap: usize,
    pub turns_served: usize,
    running: BTreeMap<u64, Lease>,
    /// Since when each free place has been so, oldest first.
    free: Vec<Instant>,
    turns: BTreeMap<Claimant, Turn>,
    parked: BTreeMap<u32, usize>,
}

fn claimant(key: u32, request: &Request) -> Claimant {
    request.group.as_ref().unwrap().batch.clone().map_or(Claimant::Key(key), Claimant::Batch)
}

impl Lease {
    fn end(&self, now: Instant) -> Instant {
        self.keeper.as_ref().map_or(self.cap, |keeper| self.cap.min(keeper.last_seen(now) + self.length))
    }
}

impl Places {
    pub fn new(cap: usize) -> Self {
        Self {
            cap,
            turns_served: 0,
            running: BTreeMap::new(),
            free: vec![START; cap],
            turns: BTreeMap::new(),
            parked: BTreeMap::new(),
        }
    }

    pub fn taken(&self) -> usize {
        self.cap - self.free.len()
    }

    pub fn granted(&mut self, key: u32, lease: u64, request: &Request, status: Status, now: Instant) {
        self.pass_time(now);
        assert!(!self.is_loading(key), "a second loader");
        assert!(self.places_of(key) < 2, "a key takes a third place");
        let claimant = claimant(key, request);
        let place = self.place_to_share(&claimant, now).unwrap_or_else(|| {
            self.take_place(&claimant, status, now);
            (lease, claimant, now)
        });
        self.give_up_turn(key);
        let keeper = request.keep_alive.as_ref().map(|kept| kept.connection.clone());
        let (length, cap) = (request.lease, now + request.longest());
        self.running.insert(lease, Lease { key, place: Some(place), length, cap, keeper, is_void: false });
    }

    pub fn told_to_wait(&mut self, key: u32, request: &Request, answer: Answer, now: Instant) {
        self.pass_time(now);
        let (claimant, lacks_only_a_place) = (claimant(key, request), self.lacks_only_a_place(key));
        assert_eq!(answer.status == Status::Queued, lacks_only_a_place && claimant != Claimant::Key(key));
        if lacks_only_a_place {
            assert!(self.place_to_share(&claimant, now).is_none(), "a batch waits for a second place");
            assert!(
                !self.parked.is_empty() || !self.has_idle_place(now),
                "a place is idle, and a reader turned away"
            );
            let turn = self.turns.entry(claimant).or_insert(Turn { since: now, due_by: now });
            turn.due_by = turn.due_by.max(now + answer.ms + KEPT_FOR);
        }
    }

    pub fn park(&mut self, key: u32, now: Instant) {
        *self.parked.entry(key).or_default() += 1;
        self.pass_time(now);
        self.queue_if_it_lacks_a_place(key, now);
    }

    pub fn unpark(&mut self, key: u32, now: Instant) {
        *self.parked.get_mut(&key).unwrap() -= 1;
        self.parked.retain(|_, readers| *readers > 0);
        // Its next call comes within the shortest kind of pause.
        self.turns.entry(Claimant::Key(key)).and_modify(|turn| turn.due_by = now + Millis(10) + KEPT_FOR);
    }

    pub fn give_up_turn(&mut self, key: u32) {
        self.turns.remove(&Claimant::Key(key));
    }

    pub fn filled(&mut self, key: u32, lease: u64) {
        self.give_up_turn(key);
        self.running.range_mut(..lease).for_each(|(_, older)| older.is_void |= older.key == key);
    }

    pub fn void(&mut self, key: u32) {
        self.running.values_mut().for_each(|lease| lease.is_void |= lease.key == key);
    }

    pub fn end(&mut self, lease: u64, now: Instant) {
        let place = self.running.remove(&lease).and_then(|lease| lease.place);
        if place.is_some() && self.running.values().all(|other| other.place != place) {
            self.free.push(now);
        }
    }

    pub fn reset(&mut self, now: Instant) {
        self.running.values_mut().for_each(|lease| lease.place = None);
        self.free.resize(self.cap, now);
    }

    /// For when the timers have run, which queue the parked readers of a key whose lease is gone.
    pub fn catch_up(&mut self, now: Instant) {
        self.pass_time(now);
        self.parked.clone().into_keys().for_each(|key| self.queue_if_it_lacks_a_place(key, now));
    }

    pub fn assert_none_idle(&self, now: Instant) {
        let is_awaited = self.parked.keys().any(|key| self.lacks_only_a_place(*key));
        assert!(!is_awaited || !self.has_idle_place(now), "a place is idle, and a reader parked for it");
    }

    fn take_place(&mut self, claimant: &Claimant, status: Status, now: Instant) {
        assert!(!self.free.is_empty(), "more loads than the cap");
        assert!(status == Status::Load || self.taken() < self.cap.div_ceil(2), "refreshes take over half");
        let own = self.turns.remove(claimant);
        self.turns_served += usize::from(own.is_some());
        // The order within a millisecond is not known here.
        let since = own.map_or(now, |turn| turn.since);
        let ahead = || self.turns.iter().filter(|(_, turn)| turn.since < since);
        assert!(!ahead().any(|(other, _)| self.is_parked(other)), "a parked reader was passed");
        let expected = ahead().filter(|(_, turn)| now < turn.due_by).count();
        assert!(
            expected < self.free.len() || self.has_idle_place(now),
            "a reader that asks again was passed"
        );
        self.free.remove(0);
    }

    pub fn pass_time(&mut self, now: Instant) {
        let over = self.running.iter().filter(|(_, lease)| lease.end(now) <= now).map(|(lease, _)| *lease);
        over.collect::<Vec<_>>().into_iter().for_each(|lease| self.end(lease, now));
        let parked = &self.parked;
        self.turns.retain(|claimant, turn| {
            now < turn.due_by + Millis(1_000)
                || matches!(claimant, Claimant::Key(key) if parked.contains_key(key))
        });
    }

    fn queue_if_it_lacks_a_place(&mut self, key: u32, now: Instant) {
        if self.lacks_only_a_place(key) {
            self.turns.entry(Claimant::Key(key)).or_insert(Turn { since: now, due_by: now });
        }
    }

    fn place_to_share(&self, claimant: &Claimant, now: Instant) -> Option<(u64, Claimant, Instant)> {
        let mut places = self.running.values().filter_map(|lease| lease.place.clone());
        places.find(|(_, owner, since)| {
            matches!(owner, Claimant::Batch(_)) && owner == claimant && now < *since + Millis(1_000)
        })
    }

    fn has_idle_place(&self, now: Instant) -> bool {
        self.free.first().is_some_and(|since| *since + KEPT_FOR <= now)
    }

    fn is_parked(&self, claimant: &Claimant) -> bool {
        matches!(claimant, Claimant::Key(key) if self.parked.contains_key(key))
    }

    fn lacks_only_a_place(&self, key: u32) -> bool {
        !self.is_loading(key) && self.places_of(key) < 2
    }

    fn is_loading(&self, key: u32) -> bool {
        self.running.values().any(|lease| lease.key == key && !lease.is_void)
    }

    fn places_of(&self, key: u32) -> usize {
        self.running.values().filter(|lease| lease.key == key && lease.place.is_some()).count()
    }
}
