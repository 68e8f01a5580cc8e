//! What groups keep beyond their running loads: idle groups, failures, leases that ran out, and turns.
//!
//! None of it can be evicted, so it is bounded as a whole, by forgetting the oldest.

use std::collections::BTreeMap;

use super::{Claimant, GroupId, Groups, MOST_DONE_AT_ONCE};
use crate::domain::agenda::Agenda;
use crate::domain::time::{Instant, Millis};

/// How long an idle group, or a lease that ran out, is remembered.
const MEMORY: Millis = Millis(60_000);

const MOST_BYTES: usize = 16 << 20;

/// Past this many groups, an idle one that has nothing but statistics is forgotten at once.
const MOST_KEPT_FOR_STATISTICS: usize = 1_000;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Group(GroupId),
    Lapsed(u64),
}

#[derive(Debug, Default)]
pub struct Remembered {
    /// A group stands here no later than its last use, and is moved on when it comes up.
    by_age: Agenda<Item>,
    /// The leases that ran out, whose success still closes a breaker.
    lapsed: BTreeMap<u64, (GroupId, Claimant, Instant)>,
    pub busy_groups: usize,
    pub breakers: usize,
    pub failed_keys: usize,
    pub load_time_bytes: usize,
}

impl Remembered {
    #[inline]
    pub fn next_deadline(&self) -> Instant {
        self.by_age.first_at() + MEMORY
    }

    pub fn note_group(&mut self, id: GroupId, now: Instant) {
        self.by_age.add(now, Item::Group(id));
    }

    pub fn note_lapsed(&mut self, lease: u64, group: GroupId, key: Claimant, now: Instant) {
        self.lapsed.insert(lease, (group, key, now));
        self.by_age.add(now, Item::Lapsed(lease));
    }

    pub fn take_lapsed(&mut self, lease: u64, key: Claimant) -> Option<GroupId> {
        let (group, _, at) = *self.lapsed.get(&lease).filter(|(_, its_key, _)| *its_key == key)?;
        self.lapsed.remove(&lease);
        self.by_age.cancel(at, Item::Lapsed(lease));
        Some(group)
    }
}

impl Groups {
    /// An estimate, with the room that B-trees and the allocator leave, and a name of the longest.
    pub fn remembered_bytes(&self) -> usize {
        let Remembered { lapsed, busy_groups, breakers, failed_keys, load_time_bytes, .. } = &self.remembered;
        (self.groups.len() - busy_groups) * 460
            + load_time_bytes
            + breakers * 270
            + failed_keys * 40
            + lapsed.len() * 130
            + self.turns.bytes()
    }

    #[inline]
    pub(super) fn keep_within_bound(&mut self, now: Instant) {
        for _ in 0..MOST_DONE_AT_ONCE {
            if self.remembered_bytes() <= MOST_BYTES {
                break;
            }
            // The turns of readers that are expected back are never the oldest, so they have a bound of their own.
            if self.turns.oldest() < self.remembered.by_age.first_at()
                || self.turns.bytes() > MOST_BYTES / 2 && self.turns.oldest() != Instant::NEVER
            {
                self.turns.forget_oldest();
            } else {
                self.forget_first(true, now);
            }
        }
    }

    pub(super) fn forget_due(&mut self, now: Instant) {
        if self.remembered.next_deadline() <= now {
            self.forget_first(false, now);
        }
    }

    pub(super) fn forget_if_trifling(&mut self, id: GroupId) {
        if self.groups.len() > MOST_KEPT_FOR_STATISTICS
            && self.is_idle(id)
            && self.groups[&id].breaker.is_none()
        {
            self.remembered.by_age.cancel(self.groups[&id].noted_at, Item::Group(id));
            self.remove(id);
        }
    }

    fn remove(&mut self, id: GroupId) {
        self.remembered.load_time_bytes -=
            self.groups.remove(&id).map_or(0, |group| group.load_times.bytes());
    }

    fn is_idle(&self, id: GroupId) -> bool {
        self.groups[&id].running == 0 && self.turns.queued(id) == 0
    }

    /// A group that is in use stays. For lack of memory it loses its failures.
    fn forget_first(&mut self, lacks_memory: bool, now: Instant) {
        match self.remembered.by_age.take_first() {
            None => {}
            Some((_, Item::Lapsed(lease))) => drop(self.remembered.lapsed.remove(&lease)),
            Some((at, Item::Group(id))) => {
                let (last_used, is_idle) = (self.groups[&id].last_used, self.is_idle(id));
                let is_oldest = last_used <= at;
                if is_oldest && (is_idle || lacks_memory) {
                    self.close_breaker(id);
                }
                if is_oldest && is_idle {
                    self.remove(id);
                } else if let Some(group) = self.groups.get_mut(&id) {
                    group.noted_at = if is_oldest { now } else { last_used };
                    self.remembered.note_group(id, group.noted_at);
                }
            }
        }
    }
}
