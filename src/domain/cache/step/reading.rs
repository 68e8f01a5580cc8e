//! Who gets a lease, and what stands in the way of the others.

use super::{Cause, Step};
use crate::domain::cache::age::View;
use crate::domain::cache::answer::{Answer, Status};
use crate::domain::cache::groups::GroupAsk;
use crate::domain::cache::leases::Grant;
use crate::domain::queue::Ticket;
use crate::domain::time::{Instant, Millis};

/// How often a key is looked at while its readers wait for their group. The key may not exist then, and the
/// server tells nobody when a plain SET creates it.
const POLL: Millis = Millis(100);

/// The terms on which a reader would load.
#[derive(Clone, Debug)]
pub struct Request {
    pub lease: Millis,
    pub group: Option<GroupAsk>,
}

/// How a read regards a fresh value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Plain,
    /// It is to be reloaded all the same.
    Due,
}

/// What a reader would do with a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Nobody can be served until it is done.
    Load,
    /// There is a value to serve meanwhile.
    Refresh,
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

pub type Decision = Result<(), Hindrance>;

impl Hindrance {
    fn answer(self) -> Answer {
        match self {
            Self::Failing { retry_in } => Answer::bare(Status::Failed, retry_in),
            Self::Loading { pause, .. } => Answer::bare(Status::Wait, pause),
            Self::GroupFull | Self::KeyBusy => Answer::bare(Status::Wait, Millis(20)),
            Self::MemoryFull => Answer::bare(Status::NoMemory, Millis::ZERO),
        }
    }
}

impl<W: AsRef<Request>> Step<'_, W> {
    /// A caller that is told to wait may `park`.
    pub fn read(&mut self, request: &Request, reading: Reading) -> Answer {
        // Those who were here first go first, even if their timer has not fired yet.
        self.serve_readers();
        self.count_read();
        if let (View::Fresh { left }, Reading::Plain) = (self.view(), reading)
            && self.entry.due_to_slide(left)
        {
            // Like a new write, sliding overrides a PEXPIRE that had brought the removal forward.
            let now = self.found.now;
            self.expiry = self.expiry.max(self.entry.life.end());
            self.change(Cause::Slide, |entry| entry.slide(now));
        }
        self.answer(request, reading, Ticket::LAST).unwrap_or_else(Hindrance::answer)
    }

    pub fn park(&mut self, ticket: Ticket, reader: W) {
        self.readers.insert(ticket, None, reader);
    }

    /// Answers the parked readers, oldest first, until one has to go on waiting. The rest wait behind that one.
    pub(super) fn serve_readers(&mut self) {
        let (key, now) = (self.found.key, self.found.now);
        while let Some((ticket, first)) = self.readers.first() {
            let request = first.as_ref().clone();
            let answer = match self.answer(&request, Reading::Plain, ticket) {
                Ok(answer) => answer,
                Err(hindrance) if hindrance.answer().status != Status::Wait => hindrance.answer(),
                Err(hindrance) => {
                    self.outcome.recheck_at =
                        if let Hindrance::Loading { until, .. } = hindrance { until } else { now + POLL };
                    let group = request.group.as_ref().filter(|_| hindrance == Hindrance::GroupFull);
                    return self.cache.groups.set_queued(key, group.map(|group| (group, ticket)), now);
                }
            };
            self.outcome.answers.extend(self.readers.remove(ticket).map(|reader| (reader, answer)));
        }
        self.outcome.recheck_at = Instant::NEVER;
        self.cache.groups.set_queued(key, None, now);
    }

    /// A lease if the reader needs one and may have it, else the value there is, else why there is neither.
    fn answer(&mut self, request: &Request, reading: Reading, ticket: Ticket) -> Result<Answer, Hindrance> {
        let view = self.view();
        let (need, status) = match (view, reading) {
            (View::Miss, _) => (Need::Load, Status::Load),
            (View::Stale, _) | (View::Fresh { .. }, Reading::Due) => (Need::Refresh, Status::Refresh),
            (View::Fresh { .. } | View::Absent { .. }, _) => return Ok(Answer::of(view)),
        };
        match self.decide(request, need, ticket) {
            Ok(()) => Ok(Answer { status, lease: Some(self.grant(request)), ms: request.lease }),
            Err(hindrance) if need == Need::Load => Err(hindrance),
            Err(_) => Ok(Answer::of(view)),
        }
    }

    fn decide(&mut self, request: &Request, need: Need, ticket: Ticket) -> Decision {
        let (key, now, group) = (self.found.key, self.found.now, request.group.as_ref());
        if now < self.entry.backoff_until() {
            return Err(Hindrance::Failing { retry_in: self.entry.backoff_until() - now });
        }
        // The breaker comes before a running lease, so that nobody waits on a database that is down.
        if let Some(retry_in) = group.and_then(|ask| self.cache.groups.turns_away(ask, key, now)) {
            return Err(Hindrance::Failing { retry_in });
        }
        let place = || group.map_or(Ok(()), |ask| self.cache.groups.admit(ask, key, need, ticket));
        // Nor does anybody wait to be the probe: while the database hangs, earlier probes hold the places.
        self.key_is_free().and_then(|()| place()).map_err(|hindrance| {
            let open = group.and_then(|ask| self.cache.groups.open_breaker(ask));
            open.map_or(hindrance, |rule| Hindrance::Failing { retry_in: rule.pause })
        })
    }

    fn key_is_free(&self) -> Decision {
        let now = self.found.now;
        // A running lease is not worth waiting for either, since its fill would be refused.
        if self.found.memory_full {
            return Err(Hindrance::MemoryFull);
        }
        let Some(lease) = self.entry.running_lease(self.found.generation, now) else { return Ok(()) };
        // Ask again when the load should be done; once it is overdue, ever less often.
        let expected = lease.at + self.entry.life.load_time - now;
        let pause = expected.max((now - lease.at) / 4).clamp(Millis(5), Millis(100));
        Err(Hindrance::Loading { until: lease.until, pause: pause.min(lease.until - now) })
    }

    fn grant(&mut self, request: &Request) -> u64 {
        let (generation, now) = (self.found.generation, self.found.now);
        let (lease, until) = (self.leases.next(now), now + request.lease);
        self.change(Cause::Lease, |entry| entry.grant(Grant::new(lease, now, until), generation));
        if let Some(ask) = &request.group {
            self.cache.groups.take_place(ask, self.found.key, lease, until, now);
        }
        lease
    }

    /// The server cannot count the reads of a key whose frequency is at its top.
    fn count_read(&mut self) {
        if let Some(popularity) =
            self.entry.extra.popularity.as_mut().filter(|_| self.found.frequency.is_some())
        {
            popularity.count_read();
            self.is_unpacked = true;
        }
    }
}
