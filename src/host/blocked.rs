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
use crate::domain::key::KeyId;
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
    let timer = Timer::at(ctx, until, move |ctx| wake(ctx, id, None));
    BLOCKED.with(ctx, |blocked| {
        blocked.insert(id, Blocked { handle, answer: on_timeout, waiting: Some((place, timer)) })
    });
    id
}

/// Wakes a client with an answer, after its room has let it go, or with `None` because its time is up.
pub(super) fn wake(ctx: &Ctx, id: ClientId, answer: Option<Box<dyn Reply>>) {
    let timed_out = answer.is_none();
    let woken = BLOCKED.with(ctx, |blocked| {
        let client = blocked.get_mut(&id)?;
        let (place, _) = client.waiting.take()?;
        if let Some(answer) = answer {
            client.answer = answer;
        }
        Some((client.handle, place))
    });
    let Some((handle, place)) = woken else { return };
    if timed_out {
        place.room.leave(ctx, &place.key, place.ticket);
    }
    // SAFETY: the handle is live, as the client was in the table. Some servers call `send_answer` from in
    // here, so the table is not borrowed.
    unsafe { api!(RedisModule_UnblockClient)(handle, without_provenance_mut(id.0)) };
}

/// A name in the key's slot that nobody writes. Blocking on the key itself would make the server offer it to
/// every waiter, each time that it is created.
fn stand_in(ctx: &Ctx, key: &[u8]) -> OwnedStr {
    const SUFFIX: &[u8] = b"\0cachewall";
    let mut after_brace = key.iter().skip_while(|byte| **byte != b'{').skip(1);
    let has_hash_tag = after_brace.position(|byte| *byte == b'}').is_some_and(|length| length > 0);
    let parts: &[&[u8]] = if !ctx.is_cluster() {
        &[SUFFIX]
    } else if has_hash_tag {
        &[key, SUFFIX]
    } else if key.is_empty() || key.contains(&b'}') {
        &[key]
    } else {
        &[b"{", key, b"}", SUFFIX]
    };
    OwnedStr::new(&parts.concat())
}

/// Takes the calling client out of the table, and out of its queue if it is still there.
fn remove(ctx: &Ctx) -> Option<Box<dyn Reply>> {
    // SAFETY: the context is that of a blocked client's callback.
    let id = ClientId(unsafe { api!(RedisModule_GetBlockedClientPrivateData)(ctx.raw) }.addr());
    let client = BLOCKED.with(ctx, |blocked| blocked.remove(&id))?;
    if let Some((place, _)) = client.waiting {
        place.room.leave(ctx, &place.key, place.ticket);
    }
    Some(client.answer)
}

extern "C" fn decline(_: *mut RedisModuleCtx, _: *mut *mut RedisModuleString, _: c_int) -> c_int {
    API_ERR
}

/// Runs after `wake`, and for CLIENT UNBLOCK.
unsafe extern "C" fn send_answer(
    raw: *mut RedisModuleCtx,
    _: *mut *mut RedisModuleString,
    _: c_int,
) -> c_int {
    // SAFETY: the server passes its context.
    unsafe { Ctx::enter(raw, |ctx| remove(ctx).map(|answer| answer.send(ctx))) };
    API_OK
}

/// Runs when the client closes, and when the server answers it with a redirect or an error.
unsafe extern "C" fn disconnected(raw: *mut RedisModuleCtx, _: *mut RedisModuleBlockedClient) {
    // SAFETY: the server passes its context.
    unsafe { Ctx::enter(raw, remove) };
}
