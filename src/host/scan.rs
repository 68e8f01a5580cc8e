//! A walk over all keys of all databases, in steps.

use std::ffi::c_void;

use redis_module::raw::{RedisModuleCtx, RedisModuleKey, RedisModuleScanCursor, RedisModuleString};

use super::{Ctx, OwnedStr, Str, Value};
use crate::domain::key::Db;

/// About half a millisecond.
const BUCKETS_PER_STEP: usize = 1_000;

pub struct Scan {
    db: Db,
    cursor: *mut RedisModuleScanCursor,
}

impl Scan {
    pub fn new(_: &Ctx) -> Self {
        // SAFETY: it takes no arguments.
        Self { db: 0, cursor: unsafe { api!(RedisModule_ScanCursorCreate)() } }
    }

    /// For a timer: selects a database, and gives its next keys that hold a `T`. `None` after the last database.
    pub fn step<T: Value>(&mut self, ctx: &Ctx) -> Option<Vec<OwnedStr>> {
        unsafe extern "C" fn note<T: Value>(
            _: *mut RedisModuleCtx,
            name: *mut RedisModuleString,
            key: *mut RedisModuleKey,
            found: *mut c_void,
        ) {
            // SAFETY: the name and the key, which may be null, live for the call, and `found` is the list below.
            unsafe {
                if api!(RedisModule_ModuleTypeGetType)(key) == T::data_type().raw() {
                    (*found.cast::<Vec<OwnedStr>>()).push(OwnedStr::new(Str::from_raw(name).bytes()));
                }
            }
        }
        let mut found: Vec<OwnedStr> = ctx.select(self.db).then(Vec::new)?;
        // SAFETY: the context and the cursor are live, and `note` expects this list.
        unsafe {
            let scan = api!(RedisModule_Scan);
            if (0..BUCKETS_PER_STEP)
                .any(|_| scan(ctx.raw, self.cursor, Some(note::<T>), (&raw mut found).cast()) == 0)
            {
                api!(RedisModule_ScanCursorRestart)(self.cursor);
                self.db += 1;
            }
        }
        Some(found)
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        // SAFETY: the cursor is ours, and is not used again.
        unsafe { api!(RedisModule_ScanCursorDestroy)(self.cursor) };
    }
}
