//! Blocked clients, each of which gets exactly one reply.
//!
//! A client is blocked "on keys", because only then does the server redirect it when its slot moves, and only
//! then can Redis 7.0 not lose a reply that races a time-out. But the queues are ours: waking one client runs
//! its time-out callback, which sends whatever answer was left for it.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr::without_provenance_mut;

use redis_module::raw::{RedisModuleBlockedClient, RedisModuleCtx, RedisModuleString};

use super::timer::Timer;
use super::{API_ERR, API_OK, Ctx, Global, OwnedStr, Reply, Room};
use crate::domain::key::{KeyId, hash_tag};
use crate::domain::queue::Ticket;
use crate::domain::time::Instant;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ClientId(usize);

/// Where a client stands while it has no answer.
pub(super) struct Place {
    pub room: &'static dyn Room,
    pub key: KeyId,
    pub ticket: Ticket,
}

struct Blocked {
    handle: *mut RedisModuleBlockedClient,
    /// At first, what the client gets if its time runs out.
    answer: Box<dyn Reply>,
    waiting: Option<(Place, Timer)>,
}

/// A client is here from when it blocks until it has its reply or is gone, and its handle lives that long.
static BLOCKED: Global<BTreeMap<ClientId, Blocked>> = Global::new(BTreeMap::new());
static LAST_ID: Global<usize> = Global::new(0);

pub(super) fn count(ctx: &Ctx) -> usize {
    BLOCKED.with(ctx, |blocked| blocked.len())
}

/// The caller has checked `Ctx::can_block`.
pub(super) fn block(ctx: &Ctx, place: Place, until: Instant, on_timeout: Box<dyn Reply>) -> ClientId {
    let id = ClientId(LAST_ID.with(ctx, |last| {
        *last += 1;
        *last
    }));
    let stand_in = stand_in(ctx, &place.key.name);
    // SAFETY: the context is a command's, the server keeps its own reference to the name, and the private
    // data is only a number.
    let handle = unsafe {
        let (block, private) = (api!(RedisModule_BlockClientOnKeys), without_provenance_mut(id.0));
        let handle =
            block(ctx.raw, Some(decline), Some(send_answer), None, 0, &mut stand_in.raw(), 1, private);
        api!(RedisModule_SetDisconnectCallback)(handle, Some(disconnected));
        handle
    };
    let timer = Timer::at(ctx, until, move |ctx| time_out(ctx, id));
    BLOCKED.with(ctx, |blocked| {
        blocked.insert(id, Blocked { handle, answer: on_timeout, waiting: Some((place, timer)) })
    });
    id
}

/// Wakes a client that its room has let go.
pub(super) fn wake(ctx: &Ctx, id: ClientId, answer: Box<dyn Reply>) {
    let woken = BLOCKED.with(ctx, |blocked| {
        let client = blocked.get_mut(&id)?;
        client.waiting.take()?;
        client.answer = answer;
        Some(client.handle)
    });
    if let Some(handle) = woken {
        // SAFETY: the handle is live, as the client is in the table. Some servers call `send_answer` from in
        // here, so the table is not borrowed.
        unsafe { api!(RedisModule_UnblockClient)(handle, without_provenance_mut(id.0)) };
    }
}

/// The client's slot may have left, and Redis 7.0 would then add its redirect to a reply sent from the
/// time-out callback. So this reply goes to the handle's own buffer, which the server drops if it redirects.
fn time_out(ctx: &Ctx, id: ClientId) {
    let Some(Blocked { handle, answer, .. }) = remove(ctx, id) else { return };
    // SAFETY: the handle is live, as the client was in the table, and its context is freed once.
    unsafe {
        let buffer = api!(RedisModule_GetThreadSafeContext)(handle);
        Ctx::enter(buffer, |buffer| answer.send(buffer));
        api!(RedisModule_FreeThreadSafeContext)(buffer);
        api!(RedisModule_UnblockClient)(handle, without_provenance_mut(id.0));
    }
}

/// A name in the key's slot that nobody writes. Blocking on the key itself would make the server offer it to
/// every waiter, each time that it is created.
fn stand_in(ctx: &Ctx, key: &[u8]) -> OwnedStr {
    const SUFFIX: &[u8] = b"\0cachewall";
    let parts: &[&[u8]] = if !ctx.is_cluster() {
        &[SUFFIX]
    } else if hash_tag(key).is_some() {
        &[key, SUFFIX]
    } else if key.is_empty() || key.contains(&b'}') {
        &[key]
    } else {
        &[b"{", key, b"}", SUFFIX]
    };
    OwnedStr::new(&parts.concat())
}

/// Takes a client out of the table, and out of its queue if it is still there.
fn remove(ctx: &Ctx, id: ClientId) -> Option<Blocked> {
    let mut client = BLOCKED.with(ctx, |blocked| blocked.remove(&id))?;
    if let Some((place, _)) = client.waiting.take() {
        place.room.leave(ctx, &place.key, place.ticket);
    }
    Some(client)
}

fn remove_caller(ctx: &Ctx) -> Option<Blocked> {
    // SAFETY: the context is that of a blocked client's callback.
    remove(ctx, ClientId(unsafe { api!(RedisModule_GetBlockedClientPrivateData)(ctx.raw) }.addr()))
}

extern "C" fn decline(_: *mut RedisModuleCtx, _: *mut *mut RedisModuleString, _: c_int) -> c_int {
    API_ERR
}

/// Runs after `wake` and `time_out`, and for CLIENT UNBLOCK.
unsafe extern "C" fn send_answer(
    raw: *mut RedisModuleCtx,
    _: *mut *mut RedisModuleString,
    _: c_int,
) -> c_int {
    // SAFETY: the server passes its context.
    unsafe { Ctx::enter(raw, |ctx| remove_caller(ctx).map(|client| client.answer.send(ctx))) };
    API_OK
}

/// Runs when the client closes, and when the server answers it with a redirect or an error.
unsafe extern "C" fn disconnected(raw: *mut RedisModuleCtx, _: *mut RedisModuleBlockedClient) {
    // SAFETY: the server passes its context.
    unsafe { Ctx::enter(raw, remove_caller) };
}
