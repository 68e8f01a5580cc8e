//! One holder of a lock, and the request that makes one.

use serde::{Deserialize, Serialize};

use crate::domain::key::Name;
use crate::domain::presence::Presence;
use crate::domain::time::{Instant, Millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Exclusive,
    Read,
    Permits(u32),
}

impl Mode {
    pub fn permits(self) -> Option<u32> {
        if let Self::Permits(permits) = self { Some(permits) } else { None }
    }

    pub(super) fn shares_with(self, other: Self) -> bool {
        matches!((self, other), (Self::Read, Self::Read) | (Self::Permits(_), Self::Permits(_)))
    }
}

#[derive(Clone, Debug)]
pub struct Ask {
    pub token: Name,
    pub ttl: Millis,
    pub mode: Mode,
    pub reentrant: bool,
    pub keep_alive: Option<KeepAlive>,
}

#[derive(Clone, Debug)]
pub struct KeepAlive {
    pub max: Millis,
    pub connection: Presence,
}

/// The stored part of a holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub fence: u64,
    pub mode: Mode,
    pub holds: u64,
    pub(super) deadline: Instant,
    /// For a hold that asked for keep-alive, the end that no renewal passes.
    pub(super) cap: Option<Instant>,
}

#[derive(Clone, Debug)]
pub struct Holder {
    pub token: Name,
    pub hold: Hold,
    /// Never stored, which is how a restart ends the renewing.
    keeper: Option<Keeper>,
}

#[derive(Clone, Debug)]
struct Keeper {
    connection: Presence,
    ttl: Millis,
    renew_at: Instant,
}

impl Holder {
    pub(super) fn stored(token: &[u8], hold: Hold) -> Self {
        Self { token: Name::from_slice(token), hold, keeper: None }
    }

    pub(super) fn granted(ask: &Ask, fence: u64, now: Instant) -> Self {
        let hold = Hold { fence, mode: ask.mode, holds: 1, deadline: now, cap: None };
        let mut holder = Self::stored(&ask.token, hold);
        holder.prolong(ask, || None, now);
        holder
    }

    /// When the hold ends if nothing more is heard of it. For an open connection that keeps moving, even if
    /// a stall or a write pause has kept the stored deadline from following.
    pub fn deadline(&self, now: Instant) -> Instant {
        let kept =
            self.keeper.as_ref().map(|keeper| self.capped(keeper.connection.last_seen(now) + keeper.ttl));
        self.hold.deadline.max(kept.unwrap_or(Instant::PAST))
    }

    /// When the holder must next be looked at, to renew or to end it.
    pub(super) fn due(&self) -> Instant {
        self.keeper.as_ref().map_or(self.hold.deadline, |keeper| keeper.renew_at)
    }

    /// The latest that the hold can last without another command.
    pub(super) fn last_end(&self) -> Instant {
        self.hold.cap.unwrap_or(self.hold.deadline)
    }

    fn is_kept_alive(&self) -> bool {
        self.keeper.as_ref().is_some_and(|keeper| !keeper.connection.is_disowned())
    }

    /// Starts the ttl again, unless that would shorten the hold.
    pub(super) fn prolong(&mut self, ask: &Ask, caller: impl FnOnce() -> Option<Presence>, now: Instant) {
        let deadline = self.deadline(now);
        let connection = match &ask.keep_alive {
            Some(keep_alive) => {
                self.hold.cap.get_or_insert(deadline.max(now + keep_alive.max));
                Some(keep_alive.connection.clone())
            }
            None => self.is_kept_alive().then(caller).flatten(),
        };
        self.restart(deadline.max(now + ask.ttl), ask.ttl, connection, now);
    }

    /// Makes the hold end `ttl` from now, sooner or later than it would have.
    pub(super) fn renew(&mut self, ttl: Millis, caller: impl FnOnce() -> Option<Presence>, now: Instant) {
        self.restart(now + ttl, ttl, self.is_kept_alive().then(caller).flatten(), now);
    }

    /// Brings the stored deadline up to date with the connection.
    pub(super) fn keep_alive(&mut self, now: Instant) {
        let deadline = self.deadline(now);
        self.hold.deadline = deadline;
        if let Some(keeper) = &mut self.keeper {
            // Renewing at a third leaves a promoted replica two thirds of the ttl.
            let can_grow = keeper.connection.last_seen(now) == now && Some(deadline) != self.hold.cap;
            keeper.renew_at =
                if can_grow { deadline.min(now + (keeper.ttl / 3).max(Millis(1))) } else { deadline };
        }
    }

    /// Without a `connection`, a keep-alive stays on the one it has.
    fn restart(&mut self, deadline: Instant, ttl: Millis, connection: Option<Presence>, now: Instant) {
        self.hold.deadline = self.capped(deadline);
        let connection = connection.or(self.keeper.take().map(|keeper| keeper.connection));
        self.keeper = connection.map(|connection| Keeper { connection, ttl, renew_at: now });
        self.keep_alive(now);
    }

    fn capped(&self, deadline: Instant) -> Instant {
        deadline.min(self.hold.cap.unwrap_or(Instant::NEVER))
    }
}
