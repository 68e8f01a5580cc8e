//! The connections that something is kept alive for.

use std::collections::BTreeMap;

use super::{API_OK, Ctx, Global};
use crate::domain::presence::Presence;

static WATCHED: Global<BTreeMap<u64, Presence>> = Global::new(BTreeMap::new());

impl Ctx {
    /// The caller's connection. A script or another module has none.
    pub fn connection(&self) -> Option<Presence> {
        // SAFETY: the context is live, and a null pointer only asks whether the client exists.
        let (id, is_connected) = unsafe {
            let id = api!(RedisModule_GetClientId)(self.raw);
            (id, api!(RedisModule_GetClientInfoById)(std::ptr::null_mut(), id) == API_OK)
        };
        // Valkey runs a script under its caller's id.
        (is_connected && !self.is_in_script())
            .then(|| WATCHED.with(self, |watched| watched.entry(id).or_insert_with(Presence::open).clone()))
    }
}

/// This only takes note. A write from here would replicate the CLIENT KILL that caused it.
pub(super) fn closed(ctx: &Ctx, id: u64) {
    if let Some(presence) = WATCHED.with(ctx, |watched| watched.remove(&id)) {
        presence.close(ctx.now());
    }
}

/// For a new generation. A holder whose connection stayed open would go on believing that it is kept alive.
pub(super) fn disown_all(ctx: &Ctx) {
    for (id, presence) in WATCHED.with(ctx, std::mem::take) {
        presence.disown();
        if presence.is_relied_on() {
            // SAFETY: the context is live. The server closes the connection later, if it still exists.
            unsafe { api!(RedisModule_DeauthenticateAndCloseClient)(ctx.raw, id) };
        }
    }
}
