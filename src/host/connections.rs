//! The connections that something is kept alive for.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::{API_OK, Ctx, Error, Global, Result};
use crate::domain::presence::{KeepAlive, Presence};
use crate::domain::time::Millis;

/// A new primary takes over holds and voids leases, so only a holder has to be told of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keeps {
    Holds,
    Leases,
}

static WATCHED: Global<BTreeMap<(u64, Keeps), Presence>> = Global::new(BTreeMap::new());

impl Ctx {
    /// The caller's connection. A script or another module has none.
    pub fn connection(&self, keeps: Keeps) -> Option<Presence> {
        // On Valkey a script's client can carry the id of a connection.
        if self.is_in_script() {
            return None;
        }
        // SAFETY: the context is live.
        let id = unsafe { api!(RedisModule_GetClientId)(self.raw) };
        WATCHED.with(self, |watched| match watched.entry((id, keeps)) {
            Entry::Occupied(known) => Some(known.get().clone()),
            Entry::Vacant(new) => {
                // SAFETY: a null pointer only asks whether the client exists.
                let exists =
                    unsafe { api!(RedisModule_GetClientInfoById)(std::ptr::null_mut(), id) } == API_OK;
                exists.then(|| new.insert(Presence::open()).clone())
            }
        })
    }

    /// For the option KEEPALIVE.
    pub fn keep_alive(&self, keeps: Keeps, max: Millis) -> Result<KeepAlive> {
        let no_connection = || Error::new("KEEPALIVE needs a connection; it is not allowed from a script");
        Ok(KeepAlive { max, connection: self.connection(keeps).ok_or_else(no_connection)? })
    }
}

/// This only takes note. A write from here would replicate the CLIENT KILL that caused it.
pub(super) fn closed(ctx: &Ctx, id: u64) {
    for keeps in [Keeps::Holds, Keeps::Leases] {
        if let Some(presence) = WATCHED.with(ctx, |watched| watched.remove(&(id, keeps))) {
            presence.close(ctx.now());
        }
    }
}

/// For a new generation. Leases are void then, and their FILLs may go to another node, so they start to run out. A
/// holder whose connection stayed open would go on believing that it is kept alive.
pub(super) fn end_keep_alives(ctx: &Ctx) {
    for ((id, keeps), presence) in WATCHED.with(ctx, std::mem::take) {
        match keeps {
            Keeps::Leases => presence.close(ctx.now()),
            Keeps::Holds => presence.disown(),
        }
        if keeps == Keeps::Holds && presence.is_relied_on() {
            // SAFETY: the context is live. The server closes the connection later, if it still exists.
            unsafe { api!(RedisModule_DeauthenticateAndCloseClient)(ctx.raw, id) };
        }
    }
}
