//! What happens to the server, and the generations into which that divides its life.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};

use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent, RedisModuleString};

use super::load::module;
use super::timer::Timer;
use super::{API_OK, Ctx, Error, Global, Result, Str, connections, followers, memory};
use crate::domain::key::Db;
use crate::domain::time::Instant;

/// The context that comes with these must not write, except through [`Ctx::after_eviction`].
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// One database, or all.
    Flushed(Option<Db>),
    Swapped(Db, Db),
    /// The node changed its role, or loaded its data anew.
    NewGeneration,
    /// The server's cron, as a rule ten times a second.
    Cron,
    /// A key of any type, in the context's database.
    Evicted(&'a Str),
}

struct Generations {
    latest: u64,
    of_node: u64,
    of_swapped: BTreeMap<Db, u64>,
}

static GENERATIONS: Global<Generations> =
    Global::new(Generations { latest: 1, of_node: 1, of_swapped: BTreeMap::new() });

impl Ctx {
    /// A number, never 0, that changes when the node changes its role or loads its data anew. What was
    /// noted in one generation may have missed writes by the next.
    pub fn generation(&self) -> u64 {
        GENERATIONS.with(self, |generations| generations.of_node)
    }

    /// Like `generation`, but it also changes when the selected database is swapped.
    pub fn db_generation(&self) -> u64 {
        GENERATIONS.with(self, |generations| {
            generations.of_swapped.get(&self.db()).copied().unwrap_or(generations.of_node)
        })
    }

    /// During `Event::Evicted`, runs `job` before the next command. Its second argument says whether it may
    /// replicate: Redis 7.0 has to run it at once, before the server has replicated its own DEL.
    pub fn after_eviction<F: FnOnce(&Self, bool) + 'static>(&self, job: F) {
        unsafe extern "C" fn run<F: FnOnce(&Ctx, bool)>(raw: *mut RedisModuleCtx, job: *mut c_void) {
            // SAFETY: the server passes its context and the job that it was given.
            unsafe { Ctx::enter(raw, |ctx| (*job.cast::<Option<F>>()).take().map(|job| job(ctx, true))) };
        }
        unsafe extern "C" fn free<F>(job: *mut c_void) {
            // SAFETY: the server frees the job once, after it ran.
            drop(unsafe { Box::from_raw(job.cast::<Option<F>>()) });
        }
        // SAFETY: the context is live, and the callbacks expect this box.
        unsafe {
            let Some(add_job) = raw::RedisModule_AddPostNotificationJob else { return job(self, false) };
            add_job(self.raw, Some(run::<F>), Box::into_raw(Box::new(Some(job))).cast(), Some(free::<F>));
        }
    }
}

pub(super) fn subscribe(ctx: &Ctx) -> Result {
    let events = [
        raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED,
        raw::REDISMODULE_EVENT_LOADING,
        raw::REDISMODULE_EVENT_FLUSHDB,
        raw::REDISMODULE_EVENT_SWAPDB,
        raw::REDISMODULE_EVENT_CLIENT_CHANGE,
        raw::REDISMODULE_EVENT_CONFIG,
        raw::REDISMODULE_EVENT_FORK_CHILD,
        raw::REDISMODULE_EVENT_CRON_LOOP,
    ];
    // SAFETY: the context is that of the load.
    let is_subscribed = unsafe {
        let subscribe = api!(RedisModule_SubscribeToServerEvent);
        events.into_iter().all(|id| subscribe(ctx.raw, RedisModuleEvent { id, dataver: 1 }, Some(on_event)) == API_OK)
            // Evictions only. With a wider subscription, Valkey's MOVE leaves its client in the wrong database.
            && api!(RedisModule_SubscribeToKeyspaceEvents)(ctx.raw, raw::REDISMODULE_NOTIFY_EVICTED, Some(on_evicted))
                == API_OK
    };
    if !is_subscribed {
        return Err(Error::new("the server refused a subscription to its events"));
    }
    // No event tells of the configuration that the server starts with.
    Timer::at(ctx, Instant::PAST, memory::config_changed).detach();
    Ok(())
}

unsafe extern "C" fn on_event(
    raw: *mut RedisModuleCtx,
    event: RedisModuleEvent,
    subevent: u64,
    data: *mut c_void,
) {
    if event.id != raw::REDISMODULE_EVENT_CLIENT_CHANGE {
        // SAFETY: the server passes its context.
        unsafe { Ctx::enter(raw, followers::forget) };
    }
    // SAFETY: the server passes its context, and `data` is the structure that belongs to the event.
    unsafe {
        Ctx::enter(raw, |ctx| match (event.id, subevent) {
            (raw::REDISMODULE_EVENT_CLIENT_CHANGE, raw::REDISMODULE_SUBEVENT_CLIENT_CHANGE_DISCONNECTED) => {
                connections::closed(ctx, (*data.cast::<raw::RedisModuleClientInfo>()).id);
            }
            (raw::REDISMODULE_EVENT_FLUSHDB, raw::REDISMODULE_SUBEVENT_FLUSHDB_END) => {
                let db = (*data.cast::<raw::RedisModuleFlushInfo>()).dbnum;
                announce(ctx, Event::Flushed((db >= 0).then_some(db)));
            }
            (raw::REDISMODULE_EVENT_SWAPDB, _) => {
                let swap = &*data.cast::<raw::RedisModuleSwapDbInfo>();
                swapped(ctx, swap.dbnum_first, swap.dbnum_second);
            }
            (raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED, _)
            | (raw::REDISMODULE_EVENT_LOADING, raw::REDISMODULE_SUBEVENT_LOADING_ENDED) => {
                new_generation(ctx)
            }
            (raw::REDISMODULE_EVENT_CONFIG, _) => memory::config_changed(ctx),
            (raw::REDISMODULE_EVENT_CRON_LOOP, _) => tell_families(ctx, Event::Cron),
            _ => {}
        });
    }
}

unsafe extern "C" fn on_evicted(
    raw: *mut RedisModuleCtx,
    _: c_int,
    _: *const c_char,
    key: *mut RedisModuleString,
) -> c_int {
    // SAFETY: the server passes its context and the key's name, which live for the call.
    unsafe { Ctx::enter(raw, |ctx| tell_families(ctx, Event::Evicted(Str::from_raw(key)))) };
    API_OK
}

fn swapped(ctx: &Ctx, first: Db, second: Db) {
    if first != second {
        GENERATIONS.with(ctx, |generations| {
            generations.latest += 1;
            generations.of_swapped.extend([(first, generations.latest), (second, generations.latest)]);
        });
        announce(ctx, Event::Swapped(first, second));
    }
}

fn new_generation(ctx: &Ctx) {
    GENERATIONS.with(ctx, |generations| {
        *generations = Generations {
            latest: generations.latest + 1,
            of_node: generations.latest + 1,
            of_swapped: BTreeMap::new(),
        };
    });
    connections::end_keep_alives(ctx);
    announce(ctx, Event::NewGeneration);
}

fn tell_families(ctx: &Ctx, event: Event) {
    module().on_event.iter().for_each(|on_event| on_event(ctx, event));
}

/// For an event that changes many keys.
fn announce(ctx: &Ctx, event: Event) {
    tell_families(ctx, event);
    module().rooms.iter().for_each(|room| room.keys_changed(ctx, event));
}
