//! One atomic step of a lock and its queue: a command, or a timer that only lets time pass.
//!
//! Every step starts by ending the holds whose time is up and finishes by handing the lock on, so no
//! waiter is ever left behind that could have been served.

use smallvec::SmallVec;

use super::holder::{Ask, Holder, Mode};
use super::state::{Change, Lock};
use crate::domain::key::Name;
use crate::domain::presence::Presence;
use crate::domain::queue::{Queue, Ticket};
use crate::domain::sequence::Sequence;
use crate::domain::time::{Instant, Millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acquired {
    Fence(u64),
    /// Waiting would not help: the token's own hold is in the way.
    Refused,
    /// The caller may wait at this place.
    Busy(Ticket),
    NoMemory,
}

/// Why a change was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Acquire,
    Release,
    Renew,
    Expire,
}

/// What a step leaves for the host to do.
pub struct Outcome<W> {
    /// To be replicated, each with its token.
    pub changes: SmallVec<(Change, Name, Cause), 2>,
    /// To be answered, with a fence or with nil.
    pub woken: Vec<(W, Option<u64>)>,
    /// How many holds ran out.
    pub expired: u64,
}

pub struct Step<'a, W> {
    lock: &'a mut Lock,
    queue: &'a mut Queue<W>,
    fences: &'a mut Sequence,
    /// A plain string holds the key, so nobody is admitted.
    barred: bool,
    now: Instant,
    outcome: Outcome<W>,
}

impl<'a, W: AsRef<Ask>> Step<'a, W> {
    pub fn begin(
        lock: &'a mut Lock,
        queue: &'a mut Queue<W>,
        fences: &'a mut Sequence,
        barred: bool,
        now: Instant,
    ) -> Self {
        let outcome = Outcome { changes: SmallVec::new(), woken: Vec::new(), expired: 0 };
        let mut step = Self { lock, queue, fences, barred, now, outcome };
        if step.lock.has_inherited {
            step.take_over();
        }
        step.pass_time();
        step
    }

    /// `ticket` is the place that a newcomer would take; `caller` gives its connection, if it has one.
    pub fn acquire(
        &mut self,
        ask: &Ask,
        ticket: Ticket,
        memory_full: bool,
        caller: impl FnOnce() -> Option<Presence>,
    ) -> Acquired {
        let ticket = self.cancel_wait(&ask.token).unwrap_or(ticket);
        if self.lock.holders.get(&ask.token).is_some() {
            return self.acquire_again(ask, caller);
        }
        self.hand_on(ticket);
        if !self.admits(ask) || self.queue.first().is_some_and(|(first, _)| first < ticket) {
            Acquired::Busy(ticket)
        } else if memory_full {
            Acquired::NoMemory
        } else {
            Acquired::Fence(self.grant(ask))
        }
    }

    /// Queues a caller that was told `Busy(ticket)`.
    pub fn wait(&mut self, ticket: Ticket, waiter: W) {
        self.queue.insert(ticket, Some(waiter.as_ref().token.clone()), waiter);
    }

    pub fn release(&mut self, token: &[u8]) -> bool {
        let Some(mut holder) = self.lock.holders.remove(token) else {
            self.cancel_wait(token);
            return false;
        };
        if holder.hold.holds > 1 {
            holder.hold.holds -= 1;
            self.put(holder, Cause::Release);
        } else {
            self.outcome.changes.push((Change::Released, holder.token, Cause::Release));
        }
        true
    }

    pub fn renew(&mut self, token: &[u8], ttl: Millis, caller: impl FnOnce() -> Option<Presence>) -> bool {
        let Some(mut holder) = self.lock.holders.remove(token) else { return false };
        holder.renew(ttl, caller, self.now);
        self.put(holder, Cause::Renew);
        true
    }

    pub fn finish(mut self) -> Outcome<W> {
        self.hand_on(Ticket::LAST);
        self.outcome
    }

    fn acquire_again(&mut self, ask: &Ask, caller: impl FnOnce() -> Option<Presence>) -> Acquired {
        let is_alone = self.lock.len() == 1;
        let Some(mut holder) = self.lock.holders.remove(&ask.token) else { return Acquired::Refused };
        match (holder.hold.mode, ask.mode) {
            (Mode::Exclusive, Mode::Exclusive | Mode::Read) => {}
            (held, asked) if held.shares_with(asked) => {}
            // Queueing behind writers, who wait for this very reader, would be a deadlock.
            (Mode::Read, Mode::Exclusive) if is_alone => {
                (holder.hold.mode, holder.hold.fence) = (Mode::Exclusive, self.fences.next(self.now));
            }
            _ => {
                self.lock.insert(holder);
                return Acquired::Refused;
            }
        }
        holder.hold.holds = holder.hold.holds.saturating_add(ask.reentrant.into());
        holder.prolong(ask, caller, self.now);
        let fence = holder.hold.fence;
        self.put(holder, Cause::Acquire);
        Acquired::Fence(fence)
    }

    /// A step runs only where the lock can be written, so an inherited hold's last ttl starts with the first.
    #[cold]
    fn take_over(&mut self) {
        let inherited = self.lock.holders.iter().filter(|holder| holder.is_inherited());
        for mut holder in inherited.cloned().collect::<Vec<_>>() {
            self.lock.holders.remove(&holder.token);
            holder.take_over(self.lock.was_moved, self.now);
            self.put(holder, Cause::Renew);
        }
        self.lock.has_inherited = false;
    }

    /// Looks at the keep-alives that are due, and ends the holds whose time is up.
    fn pass_time(&mut self) {
        let mut any_lapsed = false;
        while let Some(mut holder) = self.lock.holders.remove_due(self.now) {
            let before = holder.hold;
            holder.look(self.now);
            let is_over = holder.due() <= self.now;
            self.outcome.expired += u64::from(is_over);
            match (is_over, holder.hold != before) {
                (false, false) => self.lock.insert(holder),
                (false, true) => self.put(holder, Cause::Renew),
                (true, false) => any_lapsed = true,
                // Replicas take it for kept alive, so they cannot tell its end by its deadline.
                (true, true) => self.outcome.changes.push((Change::Released, holder.token, Cause::Expire)),
            }
        }
        if any_lapsed {
            self.outcome.changes.push((Change::Lapsed(self.now), Name::new(), Cause::Expire));
        }
    }

    /// Grants the lock down the queue, as far as it admits and no further than `before`.
    fn hand_on(&mut self, before: Ticket) {
        while let Some((ticket, first)) = self.queue.first()
            && ticket < before
            && self.admits(first.as_ref())
            && let Some(waiter) = self.queue.remove(ticket)
        {
            let fence = self.grant(waiter.as_ref());
            self.outcome.woken.push((waiter, Some(fence)));
        }
    }

    fn cancel_wait(&mut self, token: &[u8]) -> Option<Ticket> {
        let (ticket, waiter) = self.queue.remove_named(token)?;
        self.outcome.woken.push((waiter, None));
        Some(ticket)
    }

    fn admits(&self, ask: &Ask) -> bool {
        // A waiter's token can be among the holders if RESTORE or RENAME replaced the lock.
        !self.barred && self.lock.admits(ask.mode) && self.lock.holders.get(&ask.token).is_none()
    }

    fn grant(&mut self, ask: &Ask) -> u64 {
        let fence = self.fences.next(self.now);
        self.put(Holder::granted(ask, fence, self.now), Cause::Acquire);
        fence
    }

    fn put(&mut self, holder: Holder, cause: Cause) {
        self.outcome.changes.push((Change::Held(holder.hold), holder.token.clone(), cause));
        self.lock.insert(holder);
    }
}
