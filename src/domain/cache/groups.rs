//! Load groups: a cap on the queries that run at once across keys, with a queue and a breaker.
//!
//! Groups live on one node and outside the keyspace, so that a flush, which is when they matter most, does
//! not reset them. A place stands for a running query: it outlasts the voiding of its lease.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::breaker::{Breaker, BreakerRule};
use super::step::{Decision, Hindrance, Need};
use crate::domain::key::{KeyId, Name};
use crate::domain::queue::Ticket;
use crate::domain::time::{Instant, Millis};

const PLACES_PER_KEY: u8 = 2;

/// How long an idle group, or a lease that ran out, is remembered.
const MEMORY: Millis = Millis(60_000);

/// Past this many groups, an idle one that has nothing but statistics is forgotten at once.
const MOST_KEPT_FOR_STATISTICS: usize = 1_000;

/// Every grant wakes the next in the queue, so this bounds only the work of one step.
const MOST_WOKEN_AT_ONCE: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupAsk {
    pub name: Name,
    pub max_loads: usize,
    pub breaker: Option<BreakerRule>,
}

/// How a load ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Success,
    Failure,
    HandedBack,
}

type GroupName = Rc<[u8]>;

#[derive(Debug, Default)]
pub struct Group {
    pub running: usize,
    pub loads: u64,
    pub failures: u64,
    /// As the last caller gave it.
    pub max_loads: usize,
    rule: Option<BreakerRule>,
    breaker: Breaker,
    /// The keys are behind pointers because a map has room for eleven, even in a group that is used once.
    places: BTreeMap<Rc<KeyId>, u8>,
    /// Each key stands here once, with the ticket and the limit of its oldest waiter.
    queue: BTreeMap<Ticket, (KeyId, usize)>,
    last_used: Instant,
    review_at: Instant,
}

impl Group {
    pub fn queued_keys(&self) -> usize {
        self.queue.len()
    }

    pub fn is_open(&self) -> bool {
        self.rule.is_some_and(|rule| self.breaker.is_open(rule))
    }

    fn is_idle(&self) -> bool {
        self.running == 0 && self.queue.is_empty()
    }

    fn wake_next(&self, woken: &mut Vec<KeyId>) {
        let next = self.queue.values().take(MOST_WOKEN_AT_ONCE).zip(self.running..);
        woken.extend(next.take_while(|((_, max), taken)| taken < max).map(|((key, _), _)| key.clone()));
    }
}

#[derive(Debug)]
struct Load {
    group: GroupName,
    key: Rc<KeyId>,
    /// False once the lease ran out. The load is then remembered a while, as its success still counts.
    has_place: bool,
    due: Instant,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    Load(u64),
    Review(GroupName),
}

#[derive(Debug, Default)]
pub struct Groups {
    groups: BTreeMap<GroupName, Group>,
    loads: BTreeMap<u64, Load>,
    queued: BTreeMap<KeyId, (GroupName, Ticket)>,
    agenda: BTreeSet<(Instant, Due)>,
    woken: Vec<KeyId>,
}

impl Groups {
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &Group)> {
        self.groups.iter().map(|(name, group)| (&**name, group))
    }

    pub fn is_empty(&self) -> bool {
        self.agenda.is_empty()
    }

    /// When `advance` next has work.
    pub fn next_deadline(&self) -> Instant {
        self.agenda.first().map_or(Instant::NEVER, |(at, _)| *at)
    }

    /// The keys whose waiters may now get another answer.
    pub fn take_woken(&mut self) -> Vec<KeyId> {
        std::mem::take(&mut self.woken)
    }

    /// `None` if the breaker lets a load of `key` through, else the time until it would.
    pub(super) fn turns_away(&mut self, ask: &GroupAsk, key: &KeyId, now: Instant) -> Option<Millis> {
        let group = self.groups.get_mut(&ask.name[..])?;
        (group.last_used, group.rule) = (now, ask.breaker.or(group.rule));
        group.breaker.turns_away(ask.breaker?, key, now)
    }

    /// The caller's rule, if the breaker is open by it.
    pub(super) fn open_breaker(&self, ask: &GroupAsk) -> Option<BreakerRule> {
        let group = self.groups.get(&ask.name[..])?;
        ask.breaker.filter(|rule| group.breaker.is_open(*rule))
    }

    pub(super) fn admit(&self, ask: &GroupAsk, key: &KeyId, need: Need, ticket: Ticket) -> Decision {
        let Some(group) = self.groups.get(&ask.name[..]) else { return Ok(()) };
        if group.places.get(key).is_some_and(|places| *places >= PLACES_PER_KEY) {
            return Err(Hindrance::KeyBusy);
        }
        // Refreshes leave half the places to readers that have nothing to show.
        let limit = if need == Need::Load { ask.max_loads } else { ask.max_loads.div_ceil(2) };
        // A waiter's own key may still stand ahead of it, under the ticket of one who has left.
        let is_first =
            group.queue.range(..ticket).all(|(_, (queued, _))| queued == key && ticket != Ticket::LAST);
        if group.running < limit && is_first { Ok(()) } else { Err(Hindrance::GroupFull) }
    }

    pub(super) fn take_place(
        &mut self,
        ask: &GroupAsk,
        key: &KeyId,
        lease: u64,
        until: Instant,
        now: Instant,
    ) {
        let (name, group) = self.group(ask, now);
        if ask.breaker.is_some_and(|rule| group.breaker.is_open(rule)) {
            group.breaker.probe(key, now);
        }
        group.running += 1;
        group.loads += 1;
        let key = Rc::new(key.clone());
        *group.places.entry(key.clone()).or_default() += 1;
        self.loads.insert(lease, Load { group: name, key, has_place: true, due: until });
        self.agenda.insert((until, Due::Load(lease)));
    }

    /// Says which group, if any, the oldest waiter of `key` is queued in.
    pub fn set_queued(&mut self, key: &KeyId, waiter: Option<(&GroupAsk, Ticket)>, now: Instant) {
        if self.queued.get(key).map(|(_, ticket)| *ticket) == waiter.map(|(_, ticket)| ticket) {
            return;
        }
        let left = self.queued.remove(key);
        if let Some((ask, ticket)) = waiter {
            let (name, group) = self.group(ask, now);
            group.queue.insert(ticket, (key.clone(), ask.max_loads));
            self.queued.insert(key.clone(), (name, ticket));
        }
        if let Some((name, ticket)) = left
            && let Some(group) = self.groups.get_mut(&name)
        {
            group.queue.remove(&ticket);
            group.wake_next(&mut self.woken);
        }
    }

    /// Takes note that the holder of `lease` is done with `key`, whether or not the lease still counted.
    pub fn end(&mut self, lease: u64, key: &KeyId, ending: Ending, now: Instant) {
        if self.loads.get(&lease).is_some_and(|load| *load.key == *key)
            && let Some(load) = self.loads.remove(&lease)
        {
            self.agenda.remove(&(load.due, Due::Load(lease)));
            // A load that ran out has been counted as failed already.
            if load.has_place || ending == Ending::Success {
                self.account(&load, ending, now);
            }
        }
    }

    /// Frees the places of leases that ran out, and forgets what is no longer needed.
    pub fn advance(&mut self, now: Instant) {
        while self.next_deadline() <= now
            && let Some((at, due)) = self.agenda.pop_first()
        {
            match due {
                Due::Load(lease) => self.run_out(lease, at),
                Due::Review(name) => self.review(name, now),
            }
        }
    }

    fn run_out(&mut self, lease: u64, at: Instant) {
        if let Some(load) = self.loads.remove(&lease).filter(|load| load.has_place) {
            self.account(&load, Ending::Failure, at);
            self.loads.insert(lease, Load { has_place: false, due: at + MEMORY, ..load });
            self.agenda.insert((at + MEMORY, Due::Load(lease)));
        }
    }

    fn review(&mut self, name: GroupName, now: Instant) {
        let Some(group) = self.groups.get_mut(&name) else { return };
        group.review_at = if group.is_idle() { group.last_used } else { now } + MEMORY;
        if group.review_at <= now {
            self.groups.remove(&name);
        } else {
            self.agenda.insert((group.review_at, Due::Review(name)));
        }
    }

    fn account(&mut self, load: &Load, ending: Ending, now: Instant) {
        let crowded = self.groups.len() > MOST_KEPT_FOR_STATISTICS;
        let Some(group) = self.groups.get_mut(&load.group) else { return };
        group.last_used = group.last_used.max(now);
        if load.has_place {
            group.running -= 1;
            match group.places.get_mut(&load.key) {
                Some(places) if *places > 1 => *places -= 1,
                _ => drop(group.places.remove(&load.key)),
            }
            group.wake_next(&mut self.woken);
            self.woken.push(KeyId::clone(&load.key));
        }
        match ending {
            Ending::Success => group.breaker = Breaker::default(),
            Ending::HandedBack => {}
            Ending::Failure => {
                group.failures += 1;
                let is_new = group.breaker.fail(&load.key, now);
                if is_new && group.rule.is_some_and(|rule| rule.failures == group.breaker.failed_keys()) {
                    let queued = group.queue.values().map(|(key, _)| key);
                    self.woken.extend(queued.chain(group.places.keys().map(Rc::as_ref)).cloned());
                }
            }
        }
        if crowded && group.is_idle() && group.breaker.failed_keys() == 0 {
            self.agenda.remove(&(group.review_at, Due::Review(load.group.clone())));
            self.groups.remove(&load.group);
        }
    }

    fn group(&mut self, ask: &GroupAsk, now: Instant) -> (GroupName, &mut Group) {
        let known = self.groups.get_key_value(&ask.name[..]).map(|(name, _)| name.clone());
        let name = known.unwrap_or_else(|| ask.name[..].into());
        let group = self.groups.entry(name.clone()).or_insert_with(|| {
            self.agenda.insert((now + MEMORY, Due::Review(name.clone())));
            Group { review_at: now + MEMORY, ..Group::default() }
        });
        (group.last_used, group.max_loads, group.rule) = (now, ask.max_loads, ask.breaker.or(group.rule));
        (name, group)
    }
}
