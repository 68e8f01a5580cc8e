//! A lock as a value: its holders, its admission rule and its stored form.

use std::sync::{Arc, Weak};

use serde::{Deserialize, Serialize};

use super::holder::{Hold, Holder, Mode};
use super::holders::Holders;
use crate::domain::journal::{Damaged, Journaled};
use crate::domain::time::{Instant, Millis};

#[derive(Clone, Debug, Default)]
pub struct Lock {
    pub(super) holders: Holders,
    /// A `volatile-*` policy evicted this lock once. Its key has had no TTL since, so that those policies
    /// pass it over.
    pinned: bool,
    highest_fence: u64,
    /// Some holders may be inherited, and this node has yet to decide about them.
    pub(super) has_inherited: bool,
    /// It came by a slot move or RESTORE, not from a former primary.
    pub was_moved: bool,
    /// Lives for as long as the lock is somewhere that its timer does not know.
    astray: Option<Arc<()>>,
}

/// Each is about the token beside it, if any, and none grows with the number of holders.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Change {
    /// Starts a snapshot: there are no holders.
    Reset {
        pinned: bool,
    },
    Held(Hold),
    Released,
    /// Every hold whose deadline had passed by then is over.
    Lapsed(Instant),
}

impl Lock {
    /// The number of holders, counting any whose time is up but who have not been removed yet.
    pub fn len(&self) -> usize {
        self.holders.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn holders(&self, now: Instant) -> impl Iterator<Item = &Holder> {
        self.holders.iter().filter(move |holder| now < holder.deadline(now))
    }

    pub fn highest_fence(&self) -> u64 {
        self.highest_fence
    }

    /// When a hold next has to be renewed or ended.
    pub fn next_due(&self) -> Instant {
        self.holders.first_due().map_or(Instant::NEVER, Holder::due)
    }

    /// The latest that the lock can be held without another command.
    pub fn last_end(&self) -> Instant {
        self.holders.last_end().unwrap_or(Instant::PAST)
    }

    /// The expiry for the lock's key. It lies at a keep-alive's cap, so that a stall cannot cost the hold.
    pub fn key_expiry(&self) -> Instant {
        if self.pinned { Instant::NEVER } else { self.last_end() }
    }

    /// Whether the lock needs a timer even when nobody waits, because its key's TTL will not do.
    pub fn needs_tending(&self) -> bool {
        !self.is_empty() && (self.pinned || self.holders.any_capped())
    }

    /// Whether a step is needed as soon as this node may write.
    pub fn awaits_takeover(&self) -> bool {
        self.has_inherited
    }

    /// The result is dead once the lock is freed or `found`.
    pub fn mark_astray(&mut self) -> Weak<()> {
        Arc::downgrade(self.astray.insert(Arc::new(())))
    }

    /// Says whether it was astray.
    pub fn found(&mut self) -> bool {
        self.astray.take().is_some()
    }

    pub fn pin(&mut self) {
        self.pinned = true;
    }

    pub fn heap_bytes(&self) -> usize {
        self.holders.heap_bytes()
    }

    pub fn admits(&self, mode: Mode) -> bool {
        let permits = mode.permits().into_iter().chain(self.holders.fewest_permits()).min();
        self.can_share(mode) && permits.is_none_or(|permits| self.len() < permits as usize)
    }

    fn can_share(&self, mode: Mode) -> bool {
        self.holders.first_due().is_none_or(|holder| holder.hold.mode.shares_with(mode))
    }

    pub(super) fn insert(&mut self, holder: Holder) {
        self.highest_fence = self.highest_fence.max(holder.hold.fence);
        self.has_inherited |= holder.is_inherited();
        self.holders.insert(holder);
    }
}

impl Journaled for Lock {
    const TAG: u8 = b'l';

    const VERSION: u8 = 2;

    type Change<'a> = Change;

    fn read_older(version: u8, record: &[u8]) -> Result<Change, Damaged> {
        super::older::read(version, record)
    }

    fn number(change: &Change) -> u64 {
        if let Change::Held(hold) = change { hold.fence } else { 0 }
    }

    fn apply(&mut self, change: Change, token: &[u8]) -> Result<(), Damaged> {
        match change {
            Change::Reset { pinned } => *self = Self { pinned, ..Self::default() },
            Change::Released => drop(self.holders.remove(token)),
            Change::Lapsed(now) => {
                while let Some(holder) = self.holders.remove_due(now) {
                    // A former primary still watches its keep-alives, which come due before their deadlines.
                    let stored = Holder::stored(&holder.token, holder.hold);
                    if now < stored.due() {
                        self.insert(stored);
                    }
                }
            }
            Change::Held(hold) => {
                let is_endless = hold.cap().unwrap_or(hold.deadline) == Instant::NEVER;
                let is_past_cap = hold.cap().is_some_and(|cap| cap < hold.deadline);
                if hold.fence == 0
                    || hold.holds == 0
                    || hold.mode == Mode::Permits(0)
                    || hold.kept_ttl() == Some(Millis::ZERO)
                    || is_endless
                    || is_past_cap
                {
                    return Err(Damaged("a hold is impossible"));
                }
                let is_alone = self.len() == 1 && self.holders.get(token).is_some();
                if !is_alone && !self.can_share(hold.mode) {
                    return Err(Damaged("a lock's holders exclude each other"));
                }
                self.holders.remove(token);
                self.insert(Holder::stored(token, hold));
            }
        }
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(Change, &[u8])) {
        emit(Change::Reset { pinned: self.pinned }, &[]);
        self.holders.iter().for_each(|holder| emit(Change::Held(holder.hold), &holder.token));
    }
}
