//! The running leases that have a place or a keep-alive, from their grant to each way in which they end.

use std::collections::{BTreeMap, BTreeSet};

use super::{Claim, Claimant, GroupId, Groups, MOST_DONE_AT_ONCE, Woken};
use crate::domain::agenda::Agenda;
use crate::domain::cache::step::Request;
use crate::domain::key::{Db, KeyId};
use crate::domain::presence::Presence;
use crate::domain::time::{Instant, Millis};

/// How long after a batch got its place its calls need no other.
const BATCH_OPEN: Millis = Millis(1_000);

/// How a load ended, as far as its group is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Success,
    Failure,
    /// The fault lay with the key, not with the database.
    KeyOnly,
    /// It was handed back, or ran out for a reason that says nothing of the database.
    Undecided,
}

#[derive(Debug)]
struct Load {
    db: Db,
    key: Box<[u8]>,
    granted_at: Instant,
    due: Instant,
    keeper: Option<Keeper>,
    place: Option<Place>,
}

#[derive(Debug)]
struct Keeper {
    connection: Presence,
    /// How long the lease outlasts the connection.
    length: Millis,
    cap: Instant,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    group: GroupId,
    /// The batch that shares it, with its first lease.
    batch: Option<(Claimant, u64)>,
    is_probe: bool,
}

#[derive(Debug)]
pub struct Batch {
    place: Place,
    since: Instant,
    leases: usize,
    has_failed: bool,
}

#[derive(Debug, Default)]
pub struct Loads {
    by_lease: BTreeMap<u64, Box<Load>>,
    /// Those that have a place, by their key.
    placed: BTreeSet<(GroupId, Claimant, u64)>,
    batches: BTreeMap<(GroupId, (Claimant, u64)), Batch>,
    due: Agenda<u64>,
}

impl Loads {
    #[inline]
    pub fn next_deadline(&self) -> Instant {
        self.due.first_at()
    }

    pub fn of_key(&self, Claim { group, key, .. }: Claim) -> impl Iterator {
        self.placed.range((group, key, 0)..=(group, key, u64::MAX))
    }

    fn of_group(&self, group: GroupId) -> Vec<u64> {
        let placed = self.placed.range((group, Claimant(0), 0)..=(group, Claimant(u64::MAX), u64::MAX));
        placed.map(|(.., lease)| *lease).collect()
    }

    /// The batch whose place the claim may share.
    pub fn open_batch(&self, claim: Claim, now: Instant) -> Option<&Batch> {
        let Claim { group, claimant, .. } = Some(claim).filter(Claim::is_batch)?;
        let (_, newest) =
            self.batches.range((group, (claimant, 0))..=(group, (claimant, u64::MAX))).next_back()?;
        Some(newest).filter(|batch| now < batch.since + BATCH_OPEN)
    }
}

impl Load {
    fn key(&self) -> KeyId {
        KeyId::new(self.db, &self.key)
    }
}

impl Groups {
    /// When a kept-alive lease ends if nothing more is heard of its connection. `None` once it has run out.
    pub fn kept_until(&self, lease: u64, now: Instant) -> Option<Instant> {
        let Keeper { connection, length, cap } = self.loads.by_lease.get(&lease)?.keeper.as_ref()?;
        Some(if connection.is_open() { *cap } else { (connection.last_seen(now) + *length).min(*cap) })
    }

    /// Takes note of a lease that has been granted, and says whether it will be followed to its end.
    pub(in crate::domain::cache) fn start(
        &mut self,
        lease: u64,
        key: &KeyId,
        request: &Request,
        claim: Option<Claim>,
        now: Instant,
    ) -> bool {
        let keeper = request.keep_alive.as_ref().map(|kept| Keeper {
            connection: kept.connection.clone(),
            length: request.lease,
            cap: now + kept.max,
        });
        let is_followed = claim.is_some() || keeper.is_some();
        if is_followed {
            let place = claim.map(|claim| self.take_place(claim, lease, now));
            let due = now + request.lease.min(request.longest());
            let load = Load { db: key.db, key: key.name[..].into(), granted_at: now, due, keeper, place };
            self.loads.by_lease.insert(lease, Box::new(load));
            self.loads.due.add(due, lease);
        }
        is_followed
    }

    /// Takes note that the holder of `lease` is done with `key`, whether or not the lease still counted.
    pub fn end(&mut self, lease: u64, key: &KeyId, ending: Ending, now: Instant) {
        if self
            .loads
            .by_lease
            .get(&lease)
            .is_some_and(|load| (load.db, &*load.key) == (key.db, &key.name[..]))
        {
            self.finish(lease, ending, now);
        } else if ending == Ending::Success
            && let Some(group) = self.remembered.take_lapsed(lease, self.claimant_of(key))
        {
            self.close_breaker(group);
        }
    }

    /// Frees all places of a group and closes its breaker. The leases run on. Says whether there is such a group.
    pub fn reset(&mut self, name: &[u8], now: Instant) -> bool {
        let id = self.id_of(name);
        let exists = self.groups.contains_key(&id);
        self.close_breaker(id);
        for lease in self.loads.of_group(id) {
            let Some(load) = self.loads.by_lease.get_mut(&lease) else { continue };
            let (key, granted_at, place) = (load.key(), load.granted_at, load.place.take());
            place
                .into_iter()
                .for_each(|place| self.leave(place, lease, &key, Ending::Undecided, now - granted_at, now));
            self.woken.push(Woken::Readers(key));
        }
        exists
    }

    /// The leases that `pass_time` will look at, with their keys.
    pub fn due_loads(&self, now: Instant) -> Vec<(u64, KeyId)> {
        self.loads
            .due
            .due(now)
            .take(MOST_DONE_AT_ONCE)
            .map(|lease| (*lease, self.loads.by_lease[lease].key()))
            .collect()
    }

    /// Lets the first lease that is due run out, unless its connection keeps it alive. The FILL of a key that has
    /// moved goes to another node, so nothing is gained by waiting for it.
    pub(super) fn look_at_due_load(&mut self, moved: &[u64], now: Instant) {
        let Some((at, lease)) = self.loads.due.take_due(now) else { return };
        let Some(load) = self.loads.by_lease.get_mut(&lease) else { return };
        let has_moved = moved.contains(&lease);
        let mut is_excused = has_moved || self.uptime.excuses(load.granted_at, at);
        if let Some(Keeper { connection, length, cap }) = &load.keeper {
            load.due = (connection.last_seen(now) + *length).min(*cap);
            if now < load.due && !has_moved {
                return self.loads.due.add(load.due, lease);
            }
            is_excused |= !connection.is_open();
        }
        let Some(load) =
            self.finish(lease, if is_excused { Ending::Undecided } else { Ending::Failure }, now)
        else {
            return;
        };
        let key = load.key();
        self.leases_expired += u64::from(!has_moved);
        if let Some(place) = load.place {
            self.remembered.note_lapsed(lease, place.group, self.claimant_of(&key), now);
            self.keep_within_bound(now);
        }
        self.woken.push(if load.keeper.is_some() { Woken::Entry(key) } else { Woken::Readers(key) });
    }

    fn take_place(&mut self, claim: Claim, lease: u64, now: Instant) -> Place {
        self.loads.placed.insert((claim.group, claim.key, lease));
        let place = self.loads.open_batch(claim, now).map(|batch| batch.place);
        let place = place.unwrap_or_else(|| self.new_place(claim, lease, now));
        if let Some(id) = place.batch {
            let new = Batch { place, since: now, leases: 0, has_failed: false };
            self.loads.batches.entry((claim.group, id)).or_insert(new).leases += 1;
        }
        place
    }

    fn new_place(&mut self, claim: Claim, lease: u64, now: Instant) -> Place {
        let group = self.group(claim, now);
        let is_probe = group.is_open_by(claim.ask.breaker);
        if let Some(breaker) = group.breaker.as_mut().filter(|_| is_probe) {
            breaker.probe(claim.key, now);
        }
        let running = group.running;
        (group.running, group.loads) = (running + 1, group.loads + 1);
        self.remembered.busy_groups += usize::from(running == 0);
        self.turns.place_taken(claim, claim.ask.max_loads.saturating_sub(running), now);
        Place { group: claim.group, batch: claim.is_batch().then_some((claim.claimant, lease)), is_probe }
    }

    fn finish(&mut self, lease: u64, ending: Ending, now: Instant) -> Option<Box<Load>> {
        let load = self.loads.by_lease.remove(&lease)?;
        self.loads.due.cancel(load.due, lease);
        if let Some(place) = load.place {
            self.leave(place, lease, &load.key(), ending, now - load.granted_at, now);
        }
        Some(load)
    }

    /// The place is free once its last lease has left it.
    fn leave(&mut self, place: Place, lease: u64, key: &KeyId, ending: Ending, took: Millis, now: Instant) {
        let key = self.claimant_of(key);
        self.loads.placed.remove(&(place.group, key, lease));
        let (had_failed, is_last) = self.leave_batch(place, ending);
        match ending {
            Ending::Success => self.close_breaker(place.group),
            Ending::Failure if !had_failed => self.count_failure(place.group, key, now),
            _ => {}
        }
        if is_last && let Some(group) = self.groups.get_mut(&place.group) {
            if ending != Ending::Undecided {
                group.pace.learn(took);
                self.remembered.load_time_bytes -= group.load_times.bytes();
                group.load_times.record(took, now);
                self.remembered.load_time_bytes += group.load_times.bytes();
            }
            if let Some(breaker) = &mut group.breaker
                && place.is_probe
                && ending == Ending::KeyOnly
                && !had_failed
            {
                breaker.probe_told_nothing();
            }
            (group.running, group.last_used) = (group.running - 1, now);
            self.remembered.busy_groups -= usize::from(group.running == 0);
            self.turns.place_freed(place.group, now);
            self.forget_if_trifling(place.group);
        }
        self.keep_within_bound(now);
    }

    /// Says whether another lease of the place had failed, and whether this was its last.
    fn leave_batch(&mut self, place: Place, ending: Ending) -> (bool, bool) {
        let id = place.batch.map(|batch| (place.group, batch));
        let Some((id, batch)) = id.and_then(|id| Some((id, self.loads.batches.get_mut(&id)?))) else {
            return (false, true);
        };
        let (had_failed, is_last) = (batch.has_failed, batch.leases == 1);
        batch.has_failed |= ending == Ending::Failure;
        batch.leases -= 1;
        if is_last {
            self.loads.batches.remove(&id);
        }
        (had_failed, is_last)
    }

    fn count_failure(&mut self, id: GroupId, key: Claimant, now: Instant) {
        let Some(group) = self.groups.get_mut(&id) else { return };
        let was_open = group.is_open();
        group.failures += 1;
        self.remembered.breakers += usize::from(group.breaker.is_none());
        self.remembered.failed_keys += usize::from(group.breaker.get_or_insert_default().fail(key, now));
        // Nobody waits on a database that is down, for a place or for a load.
        if group.is_open() && !was_open {
            self.turns.wake_all(id);
            let loading = self.loads.of_group(id).into_iter().map(|lease| self.loads.by_lease[&lease].key());
            self.woken.extend(loading.map(Woken::Readers));
        }
    }

    pub(super) fn close_breaker(&mut self, id: GroupId) {
        if let Some(breaker) = self.groups.get_mut(&id).and_then(|group| group.breaker.take()) {
            self.remembered.breakers -= 1;
            self.remembered.failed_keys -= breaker.failed_keys();
        }
    }
}
