//! Who gets a lease, and what stands in the way of the others.

use super::{Cause, Step};
use crate::domain::cache::age::View;
use crate::domain::cache::answer::{Answer, Status};
use crate::domain::cache::groups::{Claim, GroupAsk};
use crate::domain::cache::leases::Grant;
use crate::domain::presence::KeepAlive;
use crate::domain::queue::Ticket;
use crate::domain::time::{Instant, Millis};

/// How often a key is looked at while its earlier loads hold all the places that it may have.
const POLL: Millis = Millis(100);

/// The server copies a value for each reader. So a step hands out only about this much of one, and the next
/// waits until readers can have taken that.
const BYTES_AT_ONCE: usize = 1 << 20;
const BYTES_PER_MS: usize = 1 << 19;

/// How a reader would load.
#[derive(Clone, Debug)]
pub struct Request {
    pub lease: Millis,
    pub keep_alive: Option<KeepAlive>,
    pub group: Option<GroupAsk>,
}

impl Request {
    /// The longest that its lease can run.
    pub fn longest(&self) -> Millis {
        self.keep_alive.as_ref().map_or(self.lease, |keep_alive| keep_alive.max)
    }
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
        let claim = self.claim(request);
        self.answer(request, claim, reading).unwrap_or_else(|hindrance| self.turn_away(hindrance, claim))
    }

    pub fn park(&mut self, ticket: Ticket, reader: W) {
        self.readers.insert(ticket, None, reader);
    }

    /// Answers the parked readers, oldest first, until one has to go on waiting. The rest wait behind that one.
    pub(super) fn serve_readers(&mut self) {
        let (key, now) = (self.found.key, self.found.now);
        while let Some((ticket, first)) = self.readers.first() {
            if self.handed_out >= BYTES_AT_ONCE {
                self.outcome.recheck_at = now + Millis((self.handed_out / BYTES_PER_MS) as u64);
                return self.cache.groups.set_parked(key, None, now);
            }
            let request = first.as_ref().clone();
            let claim = self.claim(&request);
            let (recheck_at, queued) = match self.answer(&request, claim, Reading::Plain) {
                Err(Hindrance::Loading { until, .. }) => (until, None),
                Err(Hindrance::KeyBusy) => (now + POLL, None),
                Err(Hindrance::GroupFull) if claim.is_some_and(|claim| !claim.is_batch()) => {
                    (Instant::NEVER, claim)
                }
                answer => {
                    let answer = answer.unwrap_or_else(|hindrance| self.turn_away(hindrance, claim));
                    self.handed_out += if answer.has_value() { self.packed.value().len() } else { 0 };
                    self.outcome.answers.extend(self.readers.remove(ticket).map(|reader| (reader, answer)));
                    continue;
                }
            };
            self.outcome.recheck_at = recheck_at;
            return self.cache.groups.set_parked(key, queued, now);
        }
        self.outcome.recheck_at = Instant::NEVER;
        self.cache.groups.set_parked(key, None, now);
    }

    fn claim<'r>(&self, request: &'r Request) -> Option<Claim<'r>> {
        request.group.as_ref().map(|ask| self.cache.groups.claim(ask, self.found.key))
    }

    /// A lease if the reader needs one and may have it, else the value there is, else why there is neither.
    fn answer(
        &mut self,
        request: &Request,
        claim: Option<Claim>,
        reading: Reading,
    ) -> Result<Answer, Hindrance> {
        let view = self.view();
        let (need, status) = match (view, reading) {
            (View::Miss, _) => (Need::Load, Status::Load),
            (View::Stale, _) | (View::Fresh { .. }, Reading::Due) => (Need::Refresh, Status::Refresh),
            (View::Fresh { .. } | View::Absent { .. }, _) => {
                // It may have come by a plain SET, of which no step knows.
                self.cache.groups.give_up_turns(self.found.key);
                return Ok(Answer::of(view));
            }
        };
        match self.decide(claim, need) {
            Ok(()) => Ok(Answer { status, lease: Some(self.grant(request, claim)), ms: request.longest() }),
            Err(hindrance) if need == Need::Load => Err(hindrance),
            Err(_) => Ok(Answer::of(view)),
        }
    }

    fn decide(&mut self, claim: Option<Claim>, need: Need) -> Result<(), Hindrance> {
        let now = self.found.now;
        if now < self.entry.backoff_until() {
            return Err(Hindrance::Failing { retry_in: self.entry.backoff_until() - now });
        }
        // The breaker comes before a running lease, so that nobody waits on a database that is down.
        if let Some(retry_in) = claim.and_then(|claim| self.cache.groups.turns_away(claim, now)) {
            return Err(Hindrance::Failing { retry_in });
        }
        let has_place = || claim.map_or(Ok(()), |claim| self.cache.groups.admit(claim, need, now));
        // Nor does anybody wait to be the probe: while the database hangs, earlier probes hold the places.
        self.key_is_free().and_then(|()| has_place()).map_err(|hindrance| {
            let open = claim.and_then(|claim| self.cache.groups.open_breaker(claim));
            open.map_or(hindrance, |rule| Hindrance::Failing { retry_in: rule.pause })
        })
    }

    fn key_is_free(&self) -> Result<(), Hindrance> {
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

    fn grant(&mut self, request: &Request, claim: Option<Claim>) -> u64 {
        let (generation, now) = (self.found.generation, self.found.now);
        let lease = self.leases.next(now);
        let cut = self.cache.settling.cut_for(self.found.key, now);
        let mut grant = Grant::new(lease, now, now + request.longest(), request.keep_alive.is_some(), cut);
        grant.is_followed = self.cache.groups.start(lease, self.found.key, request, claim, now);
        self.count_if_expired(self.entry.newest_lease());
        self.cache.groups.give_up_turns(self.found.key);
        self.change(Cause::Lease, |entry| entry.grant(grant, generation));
        lease
    }

    /// The answer for a reader that gets nothing and is not parked. If it lacks only a place, it takes a turn.
    fn turn_away(&mut self, hindrance: Hindrance, claim: Option<Claim>) -> Answer {
        match (hindrance, claim) {
            (Hindrance::Failing { retry_in }, _) => Answer::bare(Status::Failed, retry_in),
            (Hindrance::Loading { pause, .. }, _) => Answer::bare(Status::Wait, pause),
            (Hindrance::MemoryFull, _) => Answer::bare(Status::NoMemory, Millis::ZERO),
            (Hindrance::GroupFull, Some(claim)) => {
                let status = if claim.is_batch() { Status::Queued } else { Status::Wait };
                Answer::bare(status, self.cache.groups.queue(claim, self.found.now))
            }
            (Hindrance::KeyBusy | Hindrance::GroupFull, _) => Answer::bare(Status::Wait, Millis(20)),
        }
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
