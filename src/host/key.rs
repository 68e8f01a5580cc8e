//! An open key, with typed access to its value.

use std::cell::OnceCell;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use prefetch_index::prefetch_index;
use redis_module::raw::{self, RedisModuleKey};

use super::call::CallReply;
use super::layout::{self, Lent};
use super::{Ctx, Error, Result, Sight, Str, Value};
use crate::domain::time::Instant;

/// What is under a key, for the commands that also work on plain strings.
pub enum Held<'a, V> {
    Nothing,
    String(PlainString<'a>),
    Value(V),
}

/// Its bytes cost a call, so they are read only if they are wanted.
#[derive(Clone, Copy)]
pub struct PlainString<'a>(&'a Key<'a>);

impl<'a> PlainString<'a> {
    /// No server packs a longer string.
    const LONGEST_PACKED: usize = 256;

    pub fn bytes(self) -> &'a [u8] {
        self.copied().unwrap_or_else(|| {
            let mut length = 0;
            // SAFETY: the key holds a string, whose bytes stay put from now until the key is written.
            unsafe {
                let bytes =
                    api!(RedisModule_StringDMA)(self.0.raw, &mut length, raw::REDISMODULE_READ as c_int);
                std::slice::from_raw_parts(bytes.cast(), length)
            }
        })
    }

    /// Direct access unpacks a number or a short string for good, which takes more memory. GET does not, so it
    /// is tried first. A timer does without: on Redis 7.0 its clock runs, and GET could expire the open key.
    fn copied(self) -> Option<&'a [u8]> {
        let Key { ctx, name, raw, copy, .. } = self.0;
        // SAFETY: the key is open.
        let may_be_packed = unsafe { api!(RedisModule_ValueLength)(*raw) } <= Self::LONGEST_PACKED;
        let get = || (may_be_packed && ctx.is_command.get()).then(|| ctx.call(c"GET", c"vE", &[name]))?;
        copy.get_or_init(get).as_ref().filter(|reply| reply.is_string()).map(CallReply::bytes)
    }
}

/// A call has one key open at a time, so no two references can reach one value.
///
/// Neither opening nor changing a key tells anybody: a write ends with [`Key::commit`] or its kin.
pub struct Key<'a> {
    ctx: &'a Ctx,
    name: &'a Str,
    /// Null for a missing key that was opened to read, which the server's functions allow.
    raw: *mut RedisModuleKey,
    is_writable: bool,
    /// Of a plain string.
    copy: OnceCell<Option<CallReply>>,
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

    /// `None` for any other type. It counts as no use of the key, and as no read in the server's statistics.
    pub(super) fn glimpse(&self, name: &Str) -> Option<Sight> {
        match self.open(name, raw::REDISMODULE_WRITE | raw::REDISMODULE_OPEN_KEY_NOTOUCH).server_type() {
            raw::REDISMODULE_KEYTYPE_EMPTY => Some(Sight::Nothing),
            raw::REDISMODULE_KEYTYPE_STRING => Some(Sight::String),
            _ => None,
        }
    }

    #[inline]
    fn open<'a>(&'a self, name: &'a Str, mode: u32) -> Key<'a> {
        assert!(!self.has_open_key.replace(true), "another key is still open");
        // SAFETY: the context and the name are live.
        let raw = unsafe { api!(RedisModule_OpenKey)(self.raw, name.raw(), mode as c_int) };
        Key { ctx: self, name, raw, is_writable: mode & raw::REDISMODULE_WRITE != 0, copy: OnceCell::new() }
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
    pub fn held<T: Value>(&self) -> Result<Held<'_, Lent<'_, T>>> {
        // SAFETY: the value stays as it is until it is changed or removed, which takes `&mut self`.
        self.find::<T, _>(|value| unsafe { layout::lend(value) })
    }

    /// Asks the CPU for the start of a module's value, which `held` reads.
    #[inline]
    pub fn prefetch(&self) {
        // SAFETY: the key is open or null. The address is never read, and a slice of `()` covers no memory.
        let start = unsafe { api!(RedisModule_ModuleTypeGetValue)(self.raw).cast::<[(); 1]>().as_ref() };
        start.into_iter().for_each(|start| prefetch_index(start, 0));
    }

    /// Like `held`, to change the value.
    #[inline]
    pub fn edit<T: Value, R>(&mut self, change: impl FnOnce(Held<&mut T>) -> R) -> Result<R> {
        assert!(self.is_writable);
        let value = match self.find::<T, _>(|value| value)? {
            Held::Nothing => return Ok(change(Held::Nothing)),
            Held::String(string) => return Ok(change(Held::String(string))),
            Held::Value(value) => value,
        };
        // SAFETY: no other key is open through which to reach the value. The key is open to write and has the
        // type, so the server exchanges the pointer, and frees nothing.
        Ok(unsafe {
            layout::edit(
                value,
                |value| change(Held::Value(value)),
                |moved| {
                    api!(RedisModule_ModuleTypeReplaceValue)(
                        self.raw,
                        T::data_type().raw(),
                        moved,
                        null_mut(),
                    );
                },
            )
        })
    }

    /// The value or nothing. Anything else is `WRONGTYPE`.
    #[inline]
    pub fn get<T: Value>(&self) -> Result<Option<&T>> {
        const { assert!(T::LAYOUT.is_boxed()) };
        // SAFETY: as in `held`, and the pointer is that of a `Box<T>`.
        Ok(self.pointer::<T>()?.map(|value| unsafe { &*value.cast() }))
    }

    #[inline]
    pub fn get_mut<T: Value>(&mut self) -> Result<Option<&mut T>> {
        const { assert!(T::LAYOUT.is_boxed()) };
        // SAFETY: as in `get`, and no other key is open through which to reach the value.
        Ok(self.pointer::<T>()?.map(|value| unsafe { &mut *value.cast() }))
    }

    /// Replaces whatever is under the key, and clears its expiry.
    pub fn insert<T: Value>(&mut self, value: T) -> &mut T {
        const { assert!(T::LAYOUT.is_boxed()) };
        // SAFETY: as in `get_mut`.
        unsafe { &mut *self.put_raw(value).cast() }
    }

    /// Like `insert`, for any layout.
    pub fn put<T: Value>(&mut self, value: T) {
        self.put_raw(value);
    }

    fn put_raw<T: Value>(&mut self, value: T) -> *mut c_void {
        assert!(self.is_writable);
        let value = super::data_type::hand_over(value);
        // SAFETY: the key is open to write, so the server takes the value, and keeps it until it is removed.
        unsafe { api!(RedisModule_ModuleTypeSetValue)(self.raw, T::data_type().raw(), value) };
        value
    }

    pub fn expiry(&self) -> Instant {
        // Redis 8 crashes when asked about a missing key.
        if !self.exists() {
            return Instant::NEVER;
        }
        // SAFETY: the key is open.
        u64::try_from(unsafe { api!(RedisModule_GetAbsExpire)(self.raw) }).map_or(Instant::NEVER, Instant)
    }

    pub(super) fn set_expiry(&mut self, expiry: Instant) {
        assert!(self.is_writable);
        // The server adds to and subtracts from expiries, so one that is absurdly far off is none.
        let at = if expiry.0 < 1 << 62 { expiry.0.max(1) as i64 } else { raw::REDISMODULE_NO_EXPIRE.into() };
        // SAFETY: the key is open to write.
        unsafe { api!(RedisModule_SetAbsExpire)(self.raw, at) };
    }

    /// Says whether the key existed.
    pub(super) fn remove(&mut self) -> bool {
        assert!(self.is_writable);
        let existed = self.exists();
        // SAFETY: the key is open to write, and `&mut self` ended every borrow of its value.
        unsafe { api!(RedisModule_DeleteKey)(self.raw) };
        existed
    }

    pub(super) fn raw(&self) -> *mut RedisModuleKey {
        self.raw
    }

    #[inline]
    fn server_type(&self) -> isize {
        // SAFETY: the key is open or null.
        unsafe { api!(RedisModule_KeyType)(self.raw) as isize }
    }

    #[inline]
    fn pointer<T: Value>(&self) -> Result<Option<*mut c_void>> {
        // SAFETY: the key is open or null. The value is taken for a `T` only if it has `T`'s type.
        unsafe {
            if api!(RedisModule_ModuleTypeGetType)(self.raw) == T::data_type().raw() {
                return Ok(Some(api!(RedisModule_ModuleTypeGetValue)(self.raw)));
            }
        }
        if self.exists() { Err(Error::WRONG_TYPE) } else { Ok(None) }
    }

    #[inline]
    fn find<T: Value, V>(&self, borrow: impl FnOnce(*mut c_void) -> V) -> Result<Held<'_, V>> {
        match self.pointer::<T>() {
            Ok(Some(value)) => Ok(Held::Value(borrow(value))),
            Ok(None) => Ok(Held::Nothing),
            Err(_) if self.server_type() == raw::REDISMODULE_KEYTYPE_STRING => {
                Ok(Held::String(PlainString(self)))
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
