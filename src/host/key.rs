//! An open key, with typed access to its value.

use std::ffi::{CStr, c_int};

use redis_module::raw::{self, RedisModuleKey};

use super::{Ctx, Error, Result, Str, Value};
use crate::domain::time::Instant;

/// What is under a key, for the commands that also work on plain strings.
pub enum Held<'a, V> {
    Nothing,
    String(&'a [u8]),
    Value(V),
}

/// A call has one key open at a time, so no two references can reach one value.
///
/// Neither opening nor changing a key tells anybody. A command that writes replicates what it did, and
/// closes the key with [`Key::changed`].
pub struct Key<'a> {
    ctx: &'a Ctx,
    name: &'a Str,
    /// Null for a missing key that was opened to read, which the server's functions allow.
    raw: *mut RedisModuleKey,
    is_writable: bool,
}

impl Ctx {
    #[inline]
    pub fn read<'a>(&'a self, name: &'a Str) -> Key<'a> {
        self.open(name, raw::REDISMODULE_READ)
    }

    #[inline]
    pub fn write<'a>(&'a self, name: &'a Str) -> Key<'a> {
        self.open(name, raw::REDISMODULE_READ | raw::REDISMODULE_WRITE)
    }

    #[inline]
    fn open<'a>(&'a self, name: &'a Str, mode: u32) -> Key<'a> {
        assert!(!self.has_open_key.replace(true), "another key is still open");
        // SAFETY: the context and the name are live.
        let raw = unsafe { api!(RedisModule_OpenKey)(self.raw, name.raw(), mode as c_int) };
        Key { ctx: self, name, raw, is_writable: mode & raw::REDISMODULE_WRITE != 0 }
    }
}

impl<'a> Key<'a> {
    pub fn ctx(&self) -> &'a Ctx {
        self.ctx
    }

    pub fn name(&self) -> &'a Str {
        self.name
    }

    pub fn exists(&self) -> bool {
        self.server_type() != raw::REDISMODULE_KEYTYPE_EMPTY
    }

    /// The value, a plain string or nothing. Anything else is `WRONGTYPE`.
    #[inline]
    pub fn held<T: Value>(&self) -> Result<Held<'_, &T>> {
        // SAFETY: the value lives until it is removed, which takes `&mut self`.
        self.find(|value| unsafe { &*value })
    }

    #[inline]
    pub fn held_mut<T: Value>(&mut self) -> Result<Held<'_, &mut T>> {
        // SAFETY: as in `held`, and no other key is open through which to reach the value.
        self.find(|value| unsafe { &mut *value })
    }

    /// The value or nothing. Anything else is `WRONGTYPE`.
    #[inline]
    pub fn get<T: Value>(&self) -> Result<Option<&T>> {
        // SAFETY: as in `held`.
        Ok(self.pointer::<T>()?.map(|value| unsafe { &*value }))
    }

    #[inline]
    pub fn get_mut<T: Value>(&mut self) -> Result<Option<&mut T>> {
        // SAFETY: as in `held_mut`.
        Ok(self.pointer::<T>()?.map(|value| unsafe { &mut *value }))
    }

    /// Replaces whatever is under the key, and clears its expiry.
    pub fn insert<T: Value>(&mut self, value: T) -> &mut T {
        assert!(self.is_writable);
        let value = Box::into_raw(Box::new(value));
        // SAFETY: the key is open to write, so the server takes the box, and keeps it until it is removed.
        unsafe {
            api!(RedisModule_ModuleTypeSetValue)(self.raw, T::kind().raw(), value.cast());
            &mut *value
        }
    }

    pub fn expiry(&self) -> Instant {
        // Redis 8 crashes when asked about a missing key.
        if !self.exists() {
            return Instant::NEVER;
        }
        // SAFETY: the key is open.
        u64::try_from(unsafe { api!(RedisModule_GetAbsExpire)(self.raw) }).map_or(Instant::NEVER, Instant)
    }

    pub fn set_expiry(&mut self, expiry: Instant) {
        assert!(self.is_writable);
        // The server adds to and subtracts from expiries, so one that is absurdly far off is none.
        let at = if expiry.0 < 1 << 62 { expiry.0.max(1) as i64 } else { raw::REDISMODULE_NO_EXPIRE.into() };
        // SAFETY: the key is open to write.
        unsafe { api!(RedisModule_SetAbsExpire)(self.raw, at) };
    }

    /// Makes the key the last choice of the LFU eviction policies. Under others it does nothing.
    pub fn mark_hottest(&mut self) {
        assert!(self.is_writable);
        // SAFETY: the key is open to write.
        unsafe { api!(RedisModule_SetLFU)(self.raw, 255) };
    }

    /// Closes the key and tells WATCH, client tracking and keyspace subscribers of the change.
    pub fn changed(self, events: impl IntoIterator<Item = &'static CStr>) {
        let (ctx, name) = (self.ctx, self.name);
        // Another module's subscriber may run any command, so the key must be closed first.
        drop(self);
        // SAFETY: the context and the name are live.
        unsafe { api!(RedisModule_SignalModifiedKey)(ctx.raw, name.raw()) };
        events.into_iter().for_each(|event| notify(ctx, raw::REDISMODULE_NOTIFY_MODULE, event, name));
    }

    /// Deletes the key and replicates that. Subscribers hear `events` and then `del`.
    pub fn delete(self, events: impl IntoIterator<Item = &'static CStr>) {
        assert!(self.is_writable);
        let (ctx, name) = (self.ctx, self.name);
        // SAFETY: the key is open to write, and taking `self` ended every borrow of its value.
        unsafe { api!(RedisModule_DeleteKey)(self.raw) };
        ctx.replicate_removal(name);
        self.changed(events);
        notify(ctx, raw::REDISMODULE_NOTIFY_GENERIC, c"del", name);
    }

    #[inline]
    fn server_type(&self) -> isize {
        // SAFETY: the key is open or null.
        unsafe { api!(RedisModule_KeyType)(self.raw) as isize }
    }

    #[inline]
    fn pointer<T: Value>(&self) -> Result<Option<*mut T>> {
        // SAFETY: the key is open or null. The value is taken for a `T` only if it has `T`'s type.
        unsafe {
            if api!(RedisModule_ModuleTypeGetType)(self.raw) == T::kind().raw() {
                return Ok(Some(api!(RedisModule_ModuleTypeGetValue)(self.raw).cast()));
            }
        }
        if self.exists() { Err(Error::WRONG_TYPE) } else { Ok(None) }
    }

    #[inline]
    fn find<T: Value, V>(&self, borrow: impl FnOnce(*mut T) -> V) -> Result<Held<'_, V>> {
        match self.pointer::<T>() {
            Ok(Some(value)) => Ok(Held::Value(borrow(value))),
            Ok(None) => Ok(Held::Nothing),
            Err(_) if self.server_type() == raw::REDISMODULE_KEYTYPE_STRING => {
                let mut length = 0;
                // SAFETY: the key holds a string. The first call may decode it; after that its bytes stay
                // put until the key is written.
                Ok(Held::String(unsafe {
                    let bytes =
                        api!(RedisModule_StringDMA)(self.raw, &mut length, raw::REDISMODULE_READ as c_int);
                    std::slice::from_raw_parts(bytes.cast(), length)
                }))
            }
            Err(error) => Err(error),
        }
    }
}

impl Drop for Key<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the key is open or null, and is not used again.
        unsafe { api!(RedisModule_CloseKey)(self.raw) };
        self.ctx.has_open_key.set(false);
    }
}

fn notify(ctx: &Ctx, class: c_int, event: &CStr, name: &Str) {
    // SAFETY: the context and the name are live, and the event is a C string.
    unsafe { api!(RedisModule_NotifyKeyspaceEvent)(ctx.raw, class, event.as_ptr(), name.raw()) };
}
