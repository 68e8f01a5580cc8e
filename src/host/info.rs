//! The module's section of INFO.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use redis_module::raw::RedisModuleInfoCtx;

use super::Ctx;
use super::context::one_line;
use super::load::module;

pub struct Counter {
    pub name: &'static str,
    pub help: &'static str,
    count: AtomicU64,
}

impl Counter {
    pub const fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, count: AtomicU64::new(0) }
    }

    /// Commands run one at a time, so this needs no locked instruction.
    #[inline]
    pub fn add(&self, count: u64) {
        self.count.store(self.count.load(Relaxed) + count, Relaxed);
    }

    #[inline]
    pub fn add_one(&self) {
        self.add(1);
    }
}

/// Takes the lines of the section. The server puts `cachewall_` before each name.
pub struct Info(*mut RedisModuleInfoCtx);

impl Info {
    pub fn line(&self, name: &str, value: impl ToString) {
        let (name, value) = (one_line(name), one_line(&value.to_string()));
        // SAFETY: an `Info` exists only during the INFO callback, and the server copies the C strings.
        unsafe { api!(RedisModule_InfoAddFieldCString)(self.0, name.as_ptr(), value.as_ptr()) };
    }
}

pub(super) unsafe extern "C" fn write_section(raw: *mut RedisModuleInfoCtx, for_crash_report: c_int) {
    // SAFETY: the server passed `raw`. An empty name gives the section the module's own.
    if unsafe { api!(RedisModule_InfoAddSection)(raw, c"".as_ptr()) } != super::API_OK {
        return;
    }
    let info = Info(raw);
    module().counters.iter().for_each(|counter| info.line(counter.name, counter.count.load(Relaxed)));
    // A crash report can come from any thread, in the middle of anything.
    if for_crash_report == 0 {
        // SAFETY: INFO runs under the server's global lock.
        unsafe {
            Ctx::enter_detached(|ctx| {
                info.line("waiters", super::blocked::count(ctx));
                (module().more_info)(ctx, &info);
            })
        };
    }
}
