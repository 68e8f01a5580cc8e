//! Who gets a lease, and what stands in the way of the others.

use super::entry::{Entry, View};
use super::groups::{GroupAsk, Groups};
use crate::domain::key::KeyId;
use crate::domain::queue::Ticket;
use crate::domain::time::{Instant, Millis};

/// What a reader would do with a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Nobody can be served until it is done.
    Load,
    /// There is a value to serve meanwhile.
    Refresh,
}

impl Need {
    /// `due` says whether a fresh value is to be reloaded all the same.
    pub fn of(view: View, due: bool) -> Option<Self> {
        match view {
            View::Miss => Some(Self::Load),
            View::Stale { .. } => Some(Self::Refresh),
            View::Fresh { .. } if due => Some(Self::Refresh),
            View::Fresh { .. } | View::Absent { .. } => None,
        }
    }
}

/// Why a reader gets no lease. It then gets the value there is; these decide the reply without one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hindrance {
    /// The key is backing off, or the group's breaker is open.
    Failing {
        retry_in: Millis,
    },
    /// Another reader's lease is running.
    Loading {
        until: Instant,
        pause: Millis,
    },
    /// The group has no place free, or others are queued for it.
    GroupFull,
    /// The key has taken all the places that one key may. It must not hold up the group's queue.
    KeyBusy,
    MemoryFull,
}

impl Hindrance {
    /// How long a reader that does not park should wait before it asks again.
    pub fn pause(self) -> Millis {
        if let Self::Loading { pause, .. } = self { pause } else { Millis(20) }
    }
}

pub type Decision = Result<(), Hindrance>;

/// One reader's bid for a lease.
pub struct Reading<'a> {
    pub key: &'a KeyId,
    pub need: Need,
    pub group: Option<&'a GroupAsk>,
    /// The reader's place if it has been waiting, else `Ticket::LAST`.
    pub ticket: Ticket,
    pub memory_full: bool,
    pub term: u64,
    pub now: Instant,
}

impl Reading<'_> {
    pub fn decide(&self, entry: &Entry, groups: &mut Groups) -> Decision {
        let now = self.now;
        if now < entry.backoff_until() {
            return Err(Hindrance::Failing { retry_in: entry.backoff_until() - now });
        }
        // The breaker comes before a running lease, so that nobody waits on a database that is down.
        if let Some(retry_in) = self.group.and_then(|ask| groups.turns_away(ask, self.key, now)) {
            return Err(Hindrance::Failing { retry_in });
        }
        // Nor does anybody wait to be the probe: while the database hangs, earlier probes hold the places.
        self.find_room(entry, groups).map_err(|hindrance| {
            let open = self.group.and_then(|ask| groups.open_breaker(ask));
            open.map_or(hindrance, |rule| Hindrance::Failing { retry_in: rule.pause })
        })
    }

    fn find_room(&self, entry: &Entry, groups: &Groups) -> Decision {
        let now = self.now;
        // A running lease is not worth waiting for either, since its fill would be refused.
        if self.memory_full {
            return Err(Hindrance::MemoryFull);
        }
        if let Some(lease) = entry.running_lease(self.term, now) {
            // Ask again when the load should be done; once it is overdue, ever less often.
            let expected = lease.at + entry.load_time() - now;
            let pause = expected.max((now - lease.at) / 4).clamp(Millis(5), Millis(100));
            return Err(Hindrance::Loading { until: lease.until, pause: pause.min(lease.until - now) });
        }
        self.group.map_or(Ok(()), |ask| groups.admit(ask, self.key, self.need, self.ticket))
    }

    /// Carries out a decision in the reader's favour.
    pub fn grant(&self, entry: &mut Entry, groups: &mut Groups, lease: u64, length: Millis) {
        entry.grant(lease, length, self.term, self.now);
        if let Some(ask) = self.group {
            groups.take_place(ask, self.key, lease, self.now + length, self.now);
        }
    }
}
