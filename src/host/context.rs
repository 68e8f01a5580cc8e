//! One call from the server into the module: its clock, its random draws, its log, and the wall that keeps
//! a panic from reaching the server.

use std::cell::{Cell, LazyCell, OnceCell};
use std::ffi::{CStr, CString};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use rand::RngExt;
use rand::distr::{Distribution, StandardUniform};
use rand::rngs::SmallRng;
use redis_module::raw::RedisModuleCtx;

use super::{API_OK, Global, Str};
use crate::domain::key::{Db, KeyId};
use crate::domain::time::Instant;

/// For the callbacks to which the server gives no context.
static DETACHED: AtomicPtr<RedisModuleCtx> = AtomicPtr::new(null_mut());

static RNG: Global<LazyCell<SmallRng>> = Global::new(LazyCell::new(rand::make_rng));

#[derive(Clone, Copy)]
pub enum Level {
    Notice,
    Warning,
}

pub struct Ctx {
    pub(super) raw: *mut RedisModuleCtx,
    pub(super) has_open_key: Cell<bool>,
    /// As opposed to a timer or an event.
    pub(super) is_command: Cell<bool>,
    clock: OnceCell<Duration>,
}

impl Ctx {
    /// Runs a callback of the server's. After a panic it returns `None`.
    ///
    /// # Safety
    /// The server must have passed `raw` to the callback that is now running.
    #[inline]
    pub(super) unsafe fn enter<R>(raw: *mut RedisModuleCtx, callback: impl FnOnce(&Self) -> R) -> Option<R> {
        shielded(|| {
            callback(&Self {
                raw,
                has_open_key: Cell::new(false),
                is_command: Cell::new(false),
                clock: OnceCell::new(),
            })
        })
    }

    /// Like `enter`, with a context that has no client and must not write.
    ///
    /// # Safety
    /// The caller must hold the server's global lock.
    pub(super) unsafe fn enter_detached<R>(callback: impl FnOnce(&Self) -> R) -> Option<R> {
        // SAFETY: the detached context was made at load and is never freed.
        unsafe { Self::enter(DETACHED.load(Relaxed), callback) }
    }

    pub(super) fn create_detached(&self) {
        // SAFETY: the context is live.
        DETACHED.store(unsafe { api!(RedisModule_GetDetachedThreadSafeContext)(self.raw) }, Relaxed);
    }

    pub(super) fn detached() -> *mut RedisModuleCtx {
        DETACHED.load(Relaxed)
    }

    /// The server's clock as time since the Unix epoch, read once a call.
    #[inline]
    pub fn clock(&self) -> Duration {
        *self.clock.get_or_init(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    #[inline]
    pub fn now(&self) -> Instant {
        Instant(self.clock().as_secs() * 1_000 + u64::from(self.clock().subsec_millis()))
    }

    /// Any integer, or a float from 0 up to 1.
    pub fn random<T>(&self) -> T
    where
        StandardUniform: Distribution<T>,
    {
        RNG.with(self, |rng| rng.random())
    }

    pub fn db(&self) -> Db {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetSelectedDb)(self.raw) }
    }

    /// Only for timers: in a command it would move the client.
    pub fn select(&self, db: Db) -> bool {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_SelectDb)(self.raw, db) == API_OK }
    }

    pub fn key_id(&self, name: &Str) -> KeyId {
        KeyId::new(self.db(), name.bytes())
    }

    /// Users' bytes go through [`printable`](super::printable) first.
    pub fn log(&self, level: Level, message: &str) {
        log(level, message);
    }
}

pub(super) fn log(level: Level, message: &str) {
    let level: &CStr = match level {
        Level::Notice => c"notice",
        Level::Warning => c"warning",
    };
    // SAFETY: the message is an argument of a fixed format, never the format itself. Logging uses only the
    // name of the context's module, so it is safe from any thread.
    unsafe {
        api!(RedisModule_Log)(Ctx::detached(), level.as_ptr(), c"%s".as_ptr(), one_line(message).as_ptr())
    }
}

/// Text for the server's C interface, in which a NUL or a line break could do harm.
pub(super) fn one_line(text: &str) -> CString {
    CString::new(text.replace(['\0', '\r', '\n'], " ")).unwrap_or_default()
}

/// Runs `callback` and turns a panic, which would abort the server, into `None`.
#[inline]
pub(super) fn shielded<R>(callback: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(callback)).ok()
}
