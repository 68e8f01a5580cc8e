//! One holder of a lock, and the request that makes one.

use serde::{Deserialize, Serialize};

use crate::domain::key::Name;
use crate::domain::presence::{KeepAlive, Presence};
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

/// The stored part of a holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub fence: u64,
    pub mode: Mode,
    pub holds: u64,
    pub granted_at: Instant,
    /// A keeper's connection makes the hold last longer, without any write.
    pub(super) deadline: Instant,
    /// For a hold that asked for keep-alive, the end that nothing passes, and who keeps it alive until then.
    pub(super) kept: Option<(Instant, Keeper)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Keeper {
    /// A connection to the primary that wrote this. The hold ends `ttl` after it.
    Connection {
        ttl: Millis,
    },
    /// A connection to the node that the lock was moved from. Nobody can tell when that closes, so the hold
    /// lasts until its cap.
    Elsewhere,
    Gone,
}

impl Hold {
    pub fn cap(&self) -> Option<Instant> {
        self.kept.map(|(cap, _)| cap)
    }

    /// The hold's ttl, if a connection keeps it alive.
    pub(super) fn kept_ttl(&self) -> Option<Millis> {
        if let Some((_, Keeper::Connection { ttl })) = self.kept { Some(ttl) } else { None }
    }

    fn set(&mut self, deadline: Instant, keeper: Keeper) {
        self.deadline = deadline.min(self.cap().unwrap_or(Instant::NEVER));
        self.kept = self.cap().map(|cap| (cap, keeper));
    }
}

#[derive(Clone, Debug)]
pub struct Holder {
    pub token: Name,
    pub hold: Hold,
    /// Never stored, so only the node that has the connection has this.
    watch: Option<Watch>,
}

#[derive(Clone, Debug)]
struct Watch {
    connection: Presence,
    look_at: Instant,
}

impl Holder {
    pub(super) fn stored(token: &[u8], hold: Hold) -> Self {
        Self { token: Name::from(token), hold, watch: None }
    }

    pub(super) fn granted(ask: &Ask, fence: u64, now: Instant) -> Self {
        let hold = Hold { fence, mode: ask.mode, holds: 1, granted_at: now, deadline: now, kept: None };
        let mut holder = Self::stored(&ask.token, hold);
        holder.prolong(ask, || None, now);
        holder
    }

    /// When the hold ends if nothing more is heard of it. That keeps moving while its connection may be open.
    pub fn deadline(&self, now: Instant) -> Instant {
        let Some(ttl) = self.hold.kept_ttl() else { return self.due() };
        // The next look can be the later of the two only if the clock has stepped back.
        let watched = |watch: &Watch| watch.look_at.max(watch.connection.last_seen(now) + ttl);
        self.hold.deadline.max(self.watch.as_ref().map_or(now + ttl, watched)).min(self.last_end())
    }

    /// When the holder must next be looked at.
    pub(super) fn due(&self) -> Instant {
        match &self.watch {
            Some(watch) => watch.look_at,
            None if self.is_inherited() || self.is_kept_elsewhere() => self.last_end(),
            None => self.hold.deadline,
        }
    }

    /// The latest that the hold can last without another command.
    pub(super) fn last_end(&self) -> Instant {
        self.hold.cap().unwrap_or(self.hold.deadline)
    }

    /// Whether it is kept alive by a connection that this node never had.
    pub(super) fn is_inherited(&self) -> bool {
        self.watch.is_none() && self.hold.kept_ttl().is_some()
    }

    /// Decides what becomes of an inherited hold. The node that it was moved from lives on, and so may the
    /// connection. A former primary has closed it, or died.
    pub(super) fn take_over(&mut self, was_moved: bool, now: Instant) {
        if was_moved {
            self.hold.set(self.hold.deadline, Keeper::Elsewhere);
        } else {
            self.look(now);
        }
    }

    /// Starts the ttl again, unless that would shorten the hold.
    pub(super) fn prolong(&mut self, ask: &Ask, caller: impl FnOnce() -> Option<Presence>, now: Instant) {
        // A hold that is kept from elsewhere lasts until its cap only for want of a connection.
        let at_least = if self.is_kept_elsewhere() { self.hold.deadline } else { self.deadline(now) };
        if let Some(keep_alive) = &ask.keep_alive {
            self.hold.kept.get_or_insert((at_least.max(now + keep_alive.max), Keeper::Gone));
        }
        let caller = || ask.keep_alive.as_ref().map(|kept| kept.connection.clone()).or_else(caller);
        self.restart(at_least.max(now + ask.ttl), ask.ttl, caller, now);
    }

    /// Makes the hold end `ttl` from now, sooner or later than it would have.
    pub(super) fn renew(&mut self, ttl: Millis, caller: impl FnOnce() -> Option<Presence>, now: Instant) {
        self.restart(now + ttl, ttl, caller, now);
    }

    /// Goes on watching an open connection. Once that is gone, the hold's end is known, and stored.
    pub(super) fn look(&mut self, now: Instant) {
        let (Some(ttl), cap) = (self.hold.kept_ttl(), self.last_end()) else { return };
        match &mut self.watch {
            Some(watch) if watch.connection.is_open() && now < cap => {
                watch.look_at = cap.min(now + (ttl / 3).max(Millis(1)));
            }
            _ => {
                self.hold.set(self.deadline(now), Keeper::Gone);
                self.watch = None;
            }
        }
    }

    /// A keep-alive moves to the caller's connection. A script has none, and leaves it where it is.
    fn restart(
        &mut self,
        deadline: Instant,
        ttl: Millis,
        caller: impl FnOnce() -> Option<Presence>,
        now: Instant,
    ) {
        let watched = self.watch.take().map(|watch| watch.connection);
        match self.hold.kept.and_then(|_| caller()).or(watched) {
            Some(connection) => {
                self.hold.set(deadline, Keeper::Connection { ttl });
                self.watch = Some(Watch { connection, look_at: now });
                self.look(now);
            }
            None if self.is_kept_elsewhere() => {}
            None => self.hold.set(deadline, Keeper::Gone),
        }
    }

    fn is_kept_elsewhere(&self) -> bool {
        matches!(self.hold.kept, Some((_, Keeper::Elsewhere)))
    }
}
